"""Takes away the effect of ignore comments that the trusted side did not write."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slopguard.collect.changes.earlier import Earlier, fingerprint, request_of
from slopguard.collect.scanning import Inventory
from slopguard.collect.tree.walk import form_in, form_of_script
from slopguard.core.model import Problem, Reference
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, display, read_regular_file

_MARKER, _DEFACED = "slopguard:", "slopguard_"


def without_comments(found: Inventory) -> Inventory:
    return replace(
        found,
        references=[replace(each, ignores=frozenset()) for each in found.references],
        problems=[*found.problems, *(each for path in found.files for each in _quieted(path))],
    )


def with_earlier_comments(found: Inventory, earlier: Earlier) -> Inventory:
    """Each old comment quiets one line: in its own file, asking for just what it did."""
    granted: dict[object, list[frozenset[str]]] = {}
    for old in earlier.found.references:
        if old.ignores:
            key = _line_of(old, earlier.shown_today(old.location.path))
            granted.setdefault(key, []).append(old.ignores)
    references = []
    for each in found.references:
        left = granted.get(_line_of(each, each.location.path)) if each.ignores else None
        references.append(replace(each, ignores=left.pop(0) if left else frozenset()))
    problems = list(found.problems)
    for path in found.files:
        if quieted := list(_quieted(path)):
            problems += _not_quieted_before(quieted, path, earlier)
    return replace(found, references=references, problems=problems)


def _line_of(reference: Reference, path: str) -> object:
    return (
        (path, reference.location.kind, reference.name, reference.module, reference.excuse is None),
        (request_of(reference), frozenset(reference.extras), reference.declares),
        reference.use and reference.use.path,
    )


def _not_quieted_before(quieted: list[Problem], path: Path, earlier: Earlier) -> list[Problem]:
    twin = earlier.snapshot.twin(path)
    if twin not in earlier.found.files:
        return quieted
    if fingerprint(twin) == fingerprint(path):
        return []
    before = {(each.message, *each.text.split()) for each in _quieted(twin)}
    return [each for each in quieted if (each.message, *each.text.split()) not in before]


def _quieted(path: Path) -> Iterator[Problem]:
    """Readers drop the problems that a comment covers; a second reading brings them back."""
    with suppress(UnreadableError):
        data = defaced = read_regular_file(path)
        for encoding in ("utf-8", "utf-16-le", "utf-32-le"):
            marker, other = (word.encode(encoding).rstrip(b"\0") for word in (_MARKER, _DEFACED))
            defaced = defaced.replace(marker, other)
        if defaced == data:
            return
        name, form = display(path), form_in(path.parent, path.name) or form_of_script(path)
        said = {(p.cell, p.line) for p in formats.read(name, data, form=form).problems}
        for problem in formats.read(name, defaced, form=form).problems:
            if (problem.cell, problem.line) not in said:
                yield replace(problem, text=problem.text.replace(_DEFACED, _MARKER))
