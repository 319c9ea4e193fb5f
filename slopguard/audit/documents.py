"""What the readers of SBOMs and of pip's lists fill in: releases, problems, and their places."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from slopguard.audit.releases import (
    InstalledPackages,
    InstalledRelease,
    Provenance,
    corrected_origin,
)
from slopguard.core.model import Location, Problem, is_valid_name, normalise
from slopguard.readers.source import MAX_MENTIONS, OverLimit, Source, as_clause, quoted

_NOT_BLANK = re.compile(r"\S")
_LONGEST_SHOWN = 500  # Minified JSON is a single line.


class DamagedDocument(Exception):
    """Ends the reading. Line 0 stands for the whole document."""

    def __init__(self, message: str, line: int = 0, column: int = 1) -> None:
        super().__init__(message)
        self.line, self.column = line, column


class ReleaseList:
    """One document's text, and the releases and problems that a reader finds in it."""

    def __init__(self, label: str, text: str) -> None:
        self.source = Source(label, text)
        self.text = self.source.text
        self.notes: list[str] = []
        self._listed: list[tuple[int | None, int, InstalledRelease]] = []
        """Each after the offset and the length of its name."""
        self._faults: list[tuple[int | None, str]] = []
        self._offsets: dict[str, dict[str, deque[int]]] = {}

    def offset_of(self, pattern: str, value: str) -> int | None:
        """Where the pattern's first group holds it. A value that recurs gets its places in turn."""
        if pattern not in self._offsets:
            self._offsets[pattern] = defaultdict(deque)
            for found in re.finditer(pattern, self.text):
                self._offsets[pattern][found[1]].append(found.start(1))
        offsets = self._offsets[pattern].get(value)
        return offsets.popleft() if offsets else None

    def json(self) -> Any:
        try:
            return json.loads(self.text)
        except json.JSONDecodeError as error:
            message = f"this is not valid JSON: {as_clause(error.msg.removesuffix(' at'))}"
            raise DamagedDocument(message, error.lineno, error.colno) from None
        except (RecursionError, ValueError):
            message = "this JSON is nested too deeply, or holds too long a number"
            raise DamagedDocument(message) from None

    def json_values(self) -> list[Any]:
        """Tools that fetch attestations print one a line, or one after another."""
        values, end = [], 0
        with suppress(RecursionError, ValueError):
            while found := _NOT_BLANK.search(self.text, end):
                value, end = json.JSONDecoder().raw_decode(self.text, found.start())
                values.append(value)
            return values
        return [self.json()]  # It says what is wrong, and where.

    def add(
        self,
        name: str,
        version: str,
        offset: int | None,
        origin: Provenance = "index",
        url: str | None = None,
        requires: Iterable[str] = (),
        folder: str = "",
        index_url: str = "",
    ) -> None:
        """As the document spells it. `folder` is its site-packages, if there may be several."""
        if not is_valid_name(name):
            self.problem(offset, f"{quoted(name)} is not a project's name, so it was not checked")
            return
        self._check_room()
        path, project, version = self.source.path, normalise(name), version.strip()
        release = InstalledRelease(
            project,
            version,
            Location(path, 0, 1, "installed"),
            f"{path}:{folder}" if folder else path,
            corrected_origin(origin, project, version),
            url,
            tuple(dict.fromkeys(map(normalise, requires))),
            index_url,
        )
        self._listed.append((offset, len(name), release))

    def problem(self, offset: int | None, message: str) -> None:
        self._check_room()
        self._faults.append((offset, message))

    def finish(self) -> InstalledPackages:
        # In the text's order, so that counting its lines takes one pass.
        placed = Source(self.source.path, self.text)
        releases = [
            release._replace(location=_locate(placed, offset, length))
            for offset, length, release in sorted(self._listed, key=lambda each: each[0] or 0)
        ]
        problems = self.source.problems
        for offset, message in sorted(self._faults, key=lambda each: each[0] or 0):
            at = _locate(placed, offset, 0)
            problems.append(Problem(at.path, at.line, message, column=at.column, text=at.text))
        if not (releases or problems or self.notes):
            self.source.problem(None, "this document lists no package, so nothing was checked")
        return InstalledPackages(releases, list(self.source.reading().problems), self.notes)

    def _check_room(self) -> None:
        if len(self._listed) + len(self._faults) >= MAX_MENTIONS:
            raise OverLimit(MAX_MENTIONS, "releases and problems")


def _locate(source: Source, offset: int | None, length: int) -> Location:
    if offset is None:
        return Location(source.path, 0, 1, "installed")
    location = source.locate(offset, length, "installed")
    return replace(location, text="") if len(location.text) > _LONGEST_SHOWN else location


def tables(parent: Any, key: str) -> list[dict[str, Any]]:
    """The list of objects under a key, which may be left out."""
    found = parent.get(key) or []
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise DamagedDocument(f"{quoted(key)} should be a list of objects")
    return found
