"""Places as a code host wants them: from the repository's top, in lines of the file itself."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from slopguard.core.model import Location, Problem

NO_FILE = ("<command line>", "<stdin>", "")


class Region(NamedTuple):
    line: int
    column: int
    end_column: int
    """Exclusive."""


def region(at: Location | Problem) -> Region:
    """A notebook's lines count within a cell, which a code host does not know: it gets line 1."""
    if at.cell or at.line < 1:
        return Region(1, 1, 2)
    column = max(at.column, 1)
    return Region(at.line, column, column + max(at.length if isinstance(at, Location) else 1, 1))


def first_in_each_file(places: Iterable[Location | Problem]) -> list[Location | Problem]:
    first: dict[str, Location | Problem] = {}
    for at in places:
        first.setdefault(at.path, at)
    return list(first.values())


class RepositoryPaths:
    """Turns a scan's paths, which start at the working folder, into the repository's."""

    def __init__(self) -> None:
        self._here = Path(os.path.realpath(os.curdir))
        self._top = _work_tree(self._here)
        self._known: dict[str, str] = {}

    def of(self, path: str) -> str:
        """Absolute only for a file outside both the working folder and any repository."""
        if path in NO_FILE or "\0" in path or "://" in path:
            return path
        if path not in self._known:
            self._known[path] = self._resolved(Path(os.path.realpath(path)))
        return self._known[path]

    def _resolved(self, real: Path) -> str:
        if self._top and real.is_relative_to(self._top):
            return real.relative_to(self._top).as_posix()
        top = _work_tree(real.parent) or self._here
        return (real.relative_to(top) if real.is_relative_to(top) else real).as_posix()


def _work_tree(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if os.path.exists(top / ".git")), None)
