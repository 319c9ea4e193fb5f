"""Undoes what a change does to get itself accepted: new comments, claimed names, hidden files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from slopguard.collect.git import listed_paths
from slopguard.collect.gitignore import Patterns, exclusions, ignore_file, leaves_out
from slopguard.collect.recognition import format_in, format_of_file
from slopguard.collect.since import Earlier, accessed_path, fingerprint, terms_of
from slopguard.collect.snapshot import IGNORE_FILE, Snapshot
from slopguard.collect.walk import is_excluded, is_never_walked, walk
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Code, Inventory, Program
from slopguard.core.model import Import, Location, Mention, Name, Problem, Requirement
from slopguard.core.settings import Settings
from slopguard.readers import formats
from slopguard.readers.decoding import Undecodable
from slopguard.store.disk import UnreadableError, display, read_regular_file, real_path

_MARKER, _DEFACED = "slopguard:", "slopguard_"


def without_comments(found: Inventory) -> Inventory:
    return replace(
        found,
        mentions=[replace(each, ignores=frozenset()) for each in found.mentions],
        programs=_with_trusted_lines(found, {}),
        problems=[
            *found.problems,
            *(each for path in found.files for each in _quieted_problems(path)),
        ],
    )


def _with_trusted_lines(found: Inventory, before: Mapping[str, Code]) -> list[Program]:
    def restricted(code: Code) -> Code:
        old = before.get(code.path)
        return code._replace(trusted_lines=old.stripped_lines if old else frozenset())

    return [program.changed(restricted) for program in found.programs]


def _quieted_problems(path: Path) -> Iterator[Problem]:
    """Readers drop the problems that a comment covers; a second reading brings them back."""
    with suppress(UnreadableError, Undecodable):  # The first reading reports these.
        format = format_of_file(path)
        text = formats.decode(read_regular_file(path), format)
        if _MARKER not in text:
            return
        name = display(path)
        said = {(p.cell, p.line) for p in formats.read_text(name, text, format).problems}
        for problem in formats.read_text(name, text.replace(_MARKER, _DEFACED), format).problems:
            if (problem.cell, problem.line) not in said:
                yield replace(problem, text=problem.text.replace(_DEFACED, _MARKER))


def with_earlier_comments(found: Inventory, earlier: Earlier) -> Inventory:
    """Each old comment quiets one line: in its own file, asking for just what it did."""
    granted: dict[object, list[frozenset[str]]] = {}
    for old in earlier.found.mentions:
        if old.ignores:
            key = _line_of(old, earlier.shown_today(old.location.path))
            granted.setdefault(key, []).append(old.ignores)
    mentions = []
    for each in found.mentions:
        left = granted.get(_line_of(each, each.location.path)) if each.ignores else None
        mentions.append(replace(each, ignores=left.pop(0) if left else frozenset()))
    problems = list(found.problems)
    for path in found.files:
        if quieted := list(_quieted_problems(path)):
            problems += _not_quieted_before(quieted, path, earlier)
    before = (code for program in earlier.found.programs for code in program.reported)
    programs = _with_trusted_lines(found, {earlier.shown_today(code.path): code for code in before})
    return replace(found, mentions=mentions, problems=problems, programs=programs)


def _line_of(mention: Mention, path: str) -> object:
    details: object = None
    if isinstance(mention, Import):
        details = mention.module, mention.excuse is None, accessed_path(mention)
    elif isinstance(mention, Requirement):
        details = frozenset(mention.extras), mention.declares
    return path, mention.location.kind, mention.name, terms_of(mention), details


def _not_quieted_before(quieted: list[Problem], path: Path, earlier: Earlier) -> list[Problem]:
    twin = earlier.snapshot.twin(path)
    if twin not in earlier.found.files:
        return quieted
    if fingerprint(twin) == fingerprint(path):
        return []
    before = {(each.message, *each.text.split()) for each in _quieted_problems(twin)}
    return [each for each in quieted if (each.message, *each.text.split()) not in before]


def new_claims(found: Inventory, earlier: Earlier) -> list[Requirement]:
    """Names that the change declares as its own projects. The index's namesakes are judged."""
    known = earlier.found.own | _claims(earlier.found.files).keys()
    return [
        Requirement(name, location, declares=False, is_claim=True)
        for name, location in _claims(found.files).items()
        if name not in known
    ]


def _claims(files: Iterable[Path]) -> dict[Name, Location]:
    claims: dict[Name, Location] = {}
    for path in sorted(files):
        format = format_in(path.parent, path.name)
        if format in ("pyproject", "setup-py", "setup-cfg"):
            with suppress(UnreadableError):
                data = read_regular_file(path)
                reading = formats.read(display(path), data, format=format)
                for name in (*reading.own_projects, *reading.local_projects):
                    claims.setdefault(name, _first_mention(name, path, data))
    return claims


def _first_mention(name: Name, path: Path, data: bytes) -> Location:
    spelling = "[-_.]++".join(map(re.escape, name.split("-")))
    pattern = re.compile(rf"(?<![\w.-]){spelling}(?![\w.-])", re.IGNORECASE)
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        if found := pattern.search(line):
            column, length = found.start() + 1, len(found[0])
            return Location(display(path), number, column, "requirement", length, line.rstrip())
    return Location(display(path), 1, 1, "requirement")


def hidden_files(
    targets: Sequence[str], found: Inventory, earlier: Earlier, settings: Settings
) -> list[str]:
    """A new .gitignore line, a stray pyvenv.cfg or a folder called dist/ must hide nothing."""
    snapshot, root = earlier.snapshot, earlier.snapshot.root
    folders = [real_path(Path(given)) for given in targets if os.path.isdir(given)]
    if not folders:
        return []
    excluded = exclusions(root, settings.exclude)

    def is_missed(path: Path) -> bool:
        return (
            path not in found.files
            and any(map(path.is_relative_to, folders))
            and format_of_file(path) is not None
            and os.path.isfile(path)
            and not is_excluded(path, root, excluded)
        )

    def was_skipped_as_it_is(path: Path) -> bool:
        twin = snapshot.counterpart(path)
        return twin not in earlier.found.files and fingerprint(twin) == fingerprint(path)

    tracked = filter(is_missed, _listed(root, "--cached"))
    missed = [path for path in tracked if not was_skipped_as_it_is(path)]
    missed += filter(is_missed, _newly_ignored(snapshot, excluded))
    return list(map(str, missed))


def _listed(root: Path, *which: str) -> list[Path]:
    names = listed_paths(root, "ls-files", "-z", *which, timeout=120)
    if names is None:
        raise UsageError(f"git cannot list the files of {root}; `git status` says why")
    return [root / name for name in names]


def _newly_ignored(snapshot: Snapshot, excluded: tuple[Patterns, ...]) -> Iterator[Path]:
    """Untracked files that today's .gitignore leaves out, and the snapshot's would not."""
    root = snapshot.root
    local = ignore_file(root, ".git/info/exclude")

    @cache
    def patterns_in(folder: Path) -> tuple[Patterns, ...]:
        above = patterns_in(folder.parent) if folder != snapshot.folder else ()
        return above + ignore_file(folder, IGNORE_FILE)

    def was_ignored(path: Path) -> bool:
        twin, is_folder = snapshot.counterpart(path), os.path.isdir(path)
        return leaves_out(local, path, is_folder) or leaves_out(
            patterns_in(twin.parent), twin, is_folder
        )

    for path in _listed(root, "--others", "--ignored", "--exclude-standard", "--directory"):
        if was_ignored(path) or any(map(is_never_walked, _folders_of(path, root))):
            continue
        if os.path.islink(path) or not os.path.isdir(path):
            yield path
        else:
            inside = (source.path for source in walk(path, root, excluded).sources)
            yield from (each for each in inside if not was_ignored(each))


def _folders_of(path: Path, root: Path) -> list[Path]:
    return [each for each in (path, *path.parents) if root in each.parents and os.path.isdir(each)]


def newly_reached(found: Inventory, earlier: Earlier, settings: Settings) -> list[str]:
    """Excluded files that a change puts to use, by a path requirement or a link to a folder."""
    snapshot, root = earlier.snapshot, earlier.snapshot.root
    if not settings.exclude:
        return []
    tracked = _listed(root, "--cached")
    twin = snapshot.counterpart
    links = (path for path in tracked if os.path.islink(path) and os.path.isdir(path))
    linked = {real_path(path) for path in links if fingerprint(path) != fingerprint(twin(path))}
    required = {
        real_path(start / written)
        for path in found.files.intersection(tracked)
        if fingerprint(path) != fingerprint(twin(path))
        for written in _local_paths(path) - _local_paths(twin(path))
        for start in (path.parent, root)
    }
    excluded = exclusions(root, settings.exclude)
    return [
        str(path)
        for path in tracked
        if (path.parent in required or not linked.isdisjoint(path.parents))
        and format_of_file(path) not in (None, "python")
        and os.path.isfile(path)
        and is_excluded(path, root, excluded)
    ]


def _local_paths(path: Path) -> set[str]:
    with suppress(UnreadableError):
        if not os.path.islink(path):
            format = format_of_file(path) or "requirements"
            reading = formats.read(display(path), read_regular_file(path), format=format)
            return {each for each in reading.local_paths if "\0" not in each}
    return set()
