"""What the repository asks for in git's HEAD. The work tree may be the agent's writing."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from slopguard.collect.changes.snapshot import committed_files
from slopguard.collect.tree.git import read_git
from slopguard.collect.tree.recognition import format_of_file
from slopguard.core.model import Name, Reading, Requirement, is_valid_name
from slopguard.core.sources import comes_from_index
from slopguard.readers import formats


class Committed:
    """Empty outside a repository, before its first commit, and if git fails."""

    def __init__(self, root: Path, requirement_files: Collection[str]) -> None:
        """`requirement_files` are paths from the root that are such, whatever their names."""
        self._root = root
        self._is_repository = os.path.exists(root / ".git")
        self._requirement_files = requirement_files

    def declarations(self) -> list[Requirement]:
        """The entries of all manifests and locks, but for the tree's own projects."""
        readings = list(self._read(None))
        own = {name for each in readings for name in (*each.own_projects, *each.local_projects)}
        return [each for r in readings for each in _from_index(r) if each.name not in own]

    def named_among(self, words: Collection[str]) -> tuple[set[Name], set[str]]:
        """The projects named and the modules imported in the files that hold any of the words."""
        # Such a word holds nothing else that a pattern gives a meaning to.
        patterns = [word.replace("-", "[-_.]+") for word in words if is_valid_name(word)]
        if not (patterns and self._is_repository):
            return set(), set()
        search = ("grep", "-l", "-z", "-i", "-I", "-E", "--no-textconv", "-e", "|".join(patterns))
        listing = os.fsdecode(read_git(self._root, *search, "HEAD", "--") or b"")
        paths = {each.removeprefix("HEAD:") for each in listing.split("\0") if each}
        readings = list(self._read(paths)) if paths else []
        return (
            {each.name for reading in readings for each in _from_index(reading)},
            {each.module for reading in readings for each in reading.imports},
        )

    def _read(self, paths: Collection[str] | None) -> Iterator[Reading]:
        """With None, the manifests and locks."""

        def is_wanted(path: str) -> bool:
            if paths is None:
                return formats.is_manifest(self._format(path))
            return path in paths and self._format(path) is not None

        if self._is_repository:
            for path, data in committed_files(self._root, is_wanted):
                if format := self._format(path, data):
                    yield formats.read(f"HEAD:{path}", data, format=format)

    def _format(self, path: str, data: bytes | None = None) -> str | None:
        """Today's content only picks the files to fetch. What was committed decides."""
        format = format_of_file(self._root / path, data)
        return format or ("requirements" if path in self._requirement_files else None)


def _from_index(reading: Reading) -> list[Requirement]:
    """A name that was taken from a checkout says nothing of the index's project."""
    return [each for each in reading.mentions if comes_from_index(each)]
