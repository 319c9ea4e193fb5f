"""Leaves in an inventory only what an earlier one did not ask for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from slopguard.collect.changes.earlier import Earlier, fingerprint, request_of
from slopguard.collect.scanning import Inventory
from slopguard.core.model import Problem, Reference
from slopguard.core.settings import Settings
from slopguard.core.sources import group_by_name
from slopguard.store.disk import display


def added(found: Inventory, earlier: Earlier, settings: Settings) -> Inventory:
    new = list(_new_references(found, earlier, settings))
    reported = {(each.name, each.location, each.use) for each in new}
    old = [
        each for each in found.references if (each.name, each.location, each.use) not in reported
    ]
    return replace(
        found,
        references=[
            each for each in found.references if (each.name, each.location, each.use) in reported
        ],
        context=found.context + [r for r in old if r.declares and r.location.kind != "import"],
        problems=_new_problems(found, earlier),
    )


def _new_references(found: Inventory, earlier: Earlier, settings: Settings) -> Iterator[Reference]:
    before = group_by_name(earlier.found.references, earlier.found.context)
    # A name that was accepted in one place is new in any other.
    bound = {approval.name for approval in settings.approvals if approval.paths}
    pulled_in = _newly_included(found, earlier)
    for name, group in group_by_name(found.references, found.context).items():
        # Thousands of imports of one project are a few different requests.
        olds = {_unplaced(each) for each in before.get(name, ())}
        places = {
            earlier.shown_today(each.location.path)
            for each in before.get(name, ())
            if name in bound
        }
        for reference in group:
            path = reference.location.path
            if (
                path in pulled_in
                or (name in bound and path not in places)
                or not any(_covers(old, reference) for old in olds)
            ):
                yield reference


def _unplaced(reference: Reference) -> Reference:
    nowhere = replace(reference.location, path="", line=0, column=0, text="", cell=None)
    use = reference.use and replace(reference.use, location=nowhere)
    return replace(reference, location=nowhere, use=use)


def _covers(old: Reference, new: Reference) -> bool:
    """Whether the old reference already had every consequence that the new one has."""
    if (old.use and old.use.path) != (new.use and new.use.path):
        return False
    was, now = request_of(old), request_of(new)
    if (was.url, was.indexes) != (now.url, now.indexes) or not old.ignores <= new.ignores:
        return False
    if new.location.kind == "import":
        was_needed = old.declares and old.excuse is None
        return was_needed or new.excuse is not None
    return (
        old.location.kind != "import"
        and was.versions == now.versions
        and was.file_hosts >= now.file_hosts
        and set(old.extras) >= set(new.extras)
        and old.declares >= new.declares
    )


def _newly_included(found: Inventory, earlier: Earlier) -> set[str]:
    """Files that lay there before, and are now pulled into an install.

    One that is itself new may hold moved lines, which are compared one by one.
    """

    def today(paths: set[Path]) -> set[Path]:
        return set(map(earlier.path_today, paths))

    lay_apart = today(earlier.found.files) - today(earlier.found.included)
    return set(map(display, found.included & lay_apart))


def _new_problems(found: Inventory, earlier: Earlier) -> list[Problem]:
    """A change may hide in what could not be read, so only an untouched file is let off."""
    content_of = cache(fingerprint)
    known = {(content_of(p.path), p.line, p.message) for p in earlier.found.problems}
    return [
        problem
        for problem in found.problems
        if (content := content_of(problem.path)) is None
        or (content, problem.line, problem.message) not in known
        # This one stands at the `-r` line, and says nothing of whether its target has changed.
        or (problem.line and "it is larger than" in problem.message)
    ]
