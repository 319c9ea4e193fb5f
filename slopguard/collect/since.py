"""Compares a scan with that of an earlier commit, and leaves only what is new."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slopguard.collect.requirement_sets import changed_sets
from slopguard.core.inventory import Inventory, group_by_name
from slopguard.core.model import (
    Import,
    LockedFile,
    Mention,
    Name,
    Problem,
    Requirement,
    Use,
    declarations_among,
    requirements_among,
)
from slopguard.core.settings import Settings
from slopguard.store.disk import display

if TYPE_CHECKING:
    from slopguard.collect.snapshot import Snapshot


class Terms(NamedTuple):
    """What a mention asks for, however it is spelt."""

    versions: frozenset[str]
    url: str | None
    indexes: frozenset[str]
    file_hosts: frozenset[str]
    files: frozenset[LockedFile]
    hashes: frozenset[str]


class Earlier(NamedTuple):
    """The scan of an earlier commit."""

    snapshot: Snapshot
    found: Inventory

    def path_today(self, path: str | Path) -> Path:
        return self.snapshot.root / os.path.relpath(path, self.snapshot.folder)

    def shown_today(self, path: str) -> str:
        return display(self.path_today(path))


def read_earlier(
    snapshot: Snapshot,
    targets: Sequence[str],
    settings: Settings,
    collect: Callable[[Sequence[str], Settings], Inventory],
) -> Earlier:
    """The whole tree, since a line may have moved from anywhere, and targets that it skips."""
    there = replace(settings, root=snapshot.folder)
    twins = (snapshot.twin(Path(given)) for given in targets if given != "-")
    paths = [snapshot.folder]
    paths += (twin for twin in twins if twin and _is_plain(twin))
    return Earlier(snapshot, collect(list(map(str, dict.fromkeys(paths))), there))


def _is_plain(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)


def terms_of(mention: Mention) -> Terms:
    return Terms(
        frozenset(filter(None, "".join(mention.specifier.split()).split(","))),
        mention.url,
        frozenset(index.rstrip("/") for index in mention.indexes),
        frozenset(mention.file_hosts if isinstance(mention, Requirement) else ()),
        frozenset(mention.files if isinstance(mention, Requirement) else ()),
        frozenset(mention.hashes.split() if isinstance(mention, Requirement) else ()),
    )


def accessed_path(mention: Mention) -> tuple[str, ...]:
    return mention.access.path if isinstance(mention, Use) else ()


def fingerprint(path: str | Path) -> str | None:
    """Of the content, but for the line ends that a checkout may change. None if unreadable."""
    digest = hashlib.sha256()
    try:
        if os.path.islink(path):
            digest.update(b"link " + os.fsencode(os.readlink(path)))
            # What lies behind it may be outside the tree, and is not to be opened.
            if os.path.isfile(path):
                digest.update(b" %d" % os.path.getsize(path))
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                while chunk := file.readline(1 << 20):
                    digest.update(chunk.replace(b"\r\n", b"\n"))
        else:
            return None
    except (OSError, ValueError):
        return None
    return digest.hexdigest()


def added(found: Inventory, earlier: Earlier, settings: Settings) -> Inventory:
    new = set(map(_identity, _new_mentions(found, earlier, settings)))
    # Another release may lack what old code uses.
    repinned = frozenset(name for name, _ in _versions(found) - _versions(earlier.found))
    new.update(_identity(e) for e in found.mentions if isinstance(e, Use) and e.name in repinned)
    old = [each for each in found.mentions if _identity(each) not in new]
    before = (code for program in earlier.found.programs for code in program.reported)
    old_lines = frozenset(line for code in before for line in code.stripped_lines)
    old_excluded = {(each.name, each.specifier) for each in earlier.found.excluded}
    return replace(
        found,
        excluded=[e for e in found.excluded if (e.name, e.specifier) not in old_excluded],
        programs=[
            each.changed(lambda code: code._replace(old_lines=old_lines, repinned=repinned))
            for each in found.programs
        ],
        mentions=[each for each in found.mentions if _identity(each) in new],
        context=[*found.context, *declarations_among(old)],
        problems=_new_problems(found, earlier),
        to_resolve=list(changed_sets(found.to_resolve, earlier.found.to_resolve)),
    )


def _versions(found: Inventory) -> set[tuple[Name, frozenset[str]]]:
    """Those that manifests and locks ask for. An install command in a README does not count."""
    required = requirements_among([*found.mentions, *found.context])
    return {(e.name, terms_of(e).versions) for e in required if e.location.kind != "command"}


def _identity(mention: Mention) -> object:
    return mention.name, mention.location, accessed_path(mention)


def _new_mentions(found: Inventory, earlier: Earlier, settings: Settings) -> Iterator[Mention]:
    before = group_by_name(earlier.found.mentions, earlier.found.context)
    # A name that was accepted in one place is new in any other.
    bound = {approval.name for approval in settings.approvals if approval.paths}
    pulled_in = _newly_included(found, earlier)
    for name, group in group_by_name(found.mentions, found.context).items():
        # Thousands of imports of one project are a few different requests.
        olds = {_unplaced(each) for each in before.get(name, ())}
        places = {
            earlier.shown_today(each.location.path)
            for each in before.get(name, ())
            if name in bound
        }
        for mention in group:
            path = mention.location.path
            if (
                path in pulled_in
                or (name in bound and path not in places)
                or not any(_covers(old, mention) for old in olds)
            ):
                yield mention


def _newly_included(found: Inventory, earlier: Earlier) -> set[str]:
    """Files that lay there before, and are now pulled into an install.

    One that is itself new may hold moved lines, which are compared one by one.
    """

    def today(paths: set[Path]) -> set[Path]:
        return set(map(earlier.path_today, paths))

    lay_apart = today(earlier.found.files) - today(earlier.found.included)
    return set(map(display, found.included & lay_apart))


def _unplaced(mention: Mention) -> Mention:
    nowhere = replace(mention.location, path="", line=0, column=0, text="", cell=None)
    if isinstance(mention, Use):
        return replace(mention, location=nowhere, access=mention.access._replace(location=nowhere))
    return replace(mention, location=nowhere)


def _covers(old: Mention, new: Mention) -> bool:
    """Whether the old mention already had every consequence that the new one has."""
    if accessed_path(old) != accessed_path(new):
        return False
    was, now = terms_of(old), terms_of(new)
    if (was.url, was.indexes) != (now.url, now.indexes) or not old.ignores <= new.ignores:
        return False
    if isinstance(new, Import):
        return _is_needed(old) or new.excuse is not None
    return (
        isinstance(old, Requirement)
        and isinstance(new, Requirement)
        and was.versions == now.versions
        and was.file_hosts >= now.file_hosts
        and was.files >= now.files
        and was.hashes == now.hashes  # With one fewer, the installer may take another file.
        and set(old.extras) >= set(new.extras)
        and old.declares >= new.declares
    )


def _is_needed(mention: Mention) -> bool:
    if isinstance(mention, Import):
        return mention.excuse is None
    return isinstance(mention, Requirement) and mention.declares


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
