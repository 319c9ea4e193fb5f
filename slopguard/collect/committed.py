"""What the last commit already asked for."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from slopguard.collect.git import listed_paths
from slopguard.collect.recognition import format_of_file
from slopguard.collect.snapshot import committed_files
from slopguard.core.inventory import comes_from_index
from slopguard.core.model import Name, Reading, Requirement, is_valid_name
from slopguard.readers import formats

_INSTALLER_FILES = ("uv.toml", "pdm.toml")


class Committed:
    """What HEAD asks for: nothing outside a repository, before a commit, or if git fails."""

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
        # A valid name needs no escaping in a pattern.
        patterns = [word.replace("-", "[-_.]+") for word in words if is_valid_name(word)]
        if not (patterns and self._is_repository):
            return set(), set()
        paths = self._files_with("|".join(patterns))
        readings = list(self._read(paths)) if paths else []
        return (
            {each.name for reading in readings for each in _from_index(reading)},
            {each.module for reading in readings for each in reading.imports},
        )

    def names_index(self, address: str) -> bool:
        """Whether a manifest, a lock or an installer's settings have it, outside a comment."""
        if not self._is_repository:
            return False
        literal = re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", address.rstrip("/"))
        pattern = f"""^[^#]*["'=[:space:]]{literal}/?(["'[:space:]]|$)"""
        return any(
            formats.is_manifest(self._format(path)) or os.path.basename(path) in _INSTALLER_FILES
            for path in self._files_with(pattern)
        )

    def _files_with(self, pattern: str) -> set[str]:
        search = ("grep", "-l", "-z", "-i", "-I", "-E", "--no-textconv", "-e", pattern)
        found = listed_paths(self._root, *search, "HEAD", "--") or ()
        return {each.removeprefix("HEAD:") for each in found}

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
