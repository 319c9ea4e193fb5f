"""The files that a change has put out of a folder scan's sight."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from slopguard.collect.changes.earlier import Earlier, fingerprint
from slopguard.collect.changes.snapshot import IGNORE_FILE, Snapshot
from slopguard.collect.tree.git import read_git
from slopguard.collect.tree.patterns import Patterns, exclusions, ignore_file, leaves_out
from slopguard.collect.tree.recognition import format_of_file
from slopguard.collect.tree.walk import is_excluded, is_never_walked, walk
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.settings import Settings
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, display, read_regular_file, real_path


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
        twin = snapshot.folder / path.relative_to(root)
        return twin not in earlier.found.files and fingerprint(twin) == fingerprint(path)

    tracked = filter(is_missed, _listed(root, "--cached"))
    missed = [path for path in tracked if not was_skipped_as_it_is(path)]
    missed += filter(is_missed, _newly_ignored(snapshot, excluded))
    return list(map(str, missed))


def newly_reached(found: Inventory, earlier: Earlier, settings: Settings) -> list[str]:
    """Excluded files that a change puts to use, by a path requirement or a link to a folder."""
    snapshot, root = earlier.snapshot, earlier.snapshot.root
    if not settings.exclude:
        return []
    tracked = _listed(root, "--cached")

    def twin(path: Path) -> Path:
        return snapshot.folder / path.relative_to(root)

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


def _newly_ignored(snapshot: Snapshot, excluded: tuple[Patterns, ...]) -> Iterator[Path]:
    """Untracked files that today's .gitignore leaves out, and the snapshot's would not."""
    root = snapshot.root
    local = ignore_file(root, ".git/info/exclude")

    @cache
    def patterns_in(folder: Path) -> tuple[Patterns, ...]:
        above = patterns_in(folder.parent) if folder != snapshot.folder else ()
        return above + ignore_file(folder, IGNORE_FILE)

    def was_ignored(path: Path) -> bool:
        twin, is_folder = snapshot.folder / path.relative_to(root), os.path.isdir(path)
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


def _listed(root: Path, *which: str) -> list[Path]:
    listing = read_git(root, "ls-files", "-z", *which, timeout=120)
    if listing is None:
        raise UsageError(f"git cannot list the files of {root}; `git status` says why")
    return [root / name for name in os.fsdecode(listing).split("\0") if name]
