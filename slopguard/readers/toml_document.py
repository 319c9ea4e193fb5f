"""A TOML manifest: typed access that reports, with a position, what has the wrong shape."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from slopguard.readers.entries import Entry
from slopguard.readers.ignores import NO_IGNORES, read_ignores
from slopguard.readers.pep508 import odd_character
from slopguard.readers.source import Source, as_clause, quoted
from slopguard.readers.toml_positions import KeyPath, TomlPositions, TooDeep

T = TypeVar("T")

_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_TYPE_NAMES = {
    str: "a string",
    list: "an array",
    dict: "a table",
    bool: "a boolean",
    int: "a number",
    float: "a number",
}


class TomlDocument:
    def __init__(self, source: Source, text: str | None = None) -> None:
        """`text` stands in for the source's, offset for offset."""
        text = source.text if text is None else text
        self.source = source
        self.broken = True
        self._data: dict[str, Any] = {}
        self.positions = TomlPositions("")
        try:
            self.positions = TomlPositions(text)
            self._data = tomllib.loads(text)
            self.broken = False
        except TooDeep as error:
            source.problem(error.offset, f"cannot read this TOML: {error}")
        except (ValueError, RecursionError) as error:
            self._report(text, str(error))
            self._data = self.positions.salvage()
        self._ignores = {
            source.locate(start, 0, "requirement").line: read_ignores(source, start, end)
            for start, end in self.positions.comments
            if source.text.find("slopguard", start, end) >= 0
        }

    def _report(self, text: str, error: str) -> None:
        offset = len(text.rstrip())
        position = _POSITION.search(error)
        if position and position[1]:
            before = text.split("\n")[: int(position[1]) - 1]
            offset = sum(len(line) + 1 for line in before) + int(position[2]) - 1
        reason = odd_character(text[offset : offset + 1].strip("\n")) or as_clause(
            _POSITION.sub("", error)
        )
        self.source.problem(offset, f"invalid TOML, so some entries may be unchecked: {reason}")

    def peek(self, *path: str | int) -> Any:
        """The value, of whatever type, or None."""
        value: Any = self._data
        for step in path:
            if isinstance(value, dict):
                value = value.get(step)
            elif isinstance(value, list) and isinstance(step, int) and step < len(value):
                value = value[step]
            else:
                return None
        return value

    def get(self, path: KeyPath, expected: type[T]) -> T | None:
        """The value if it has that type. One of another type is a problem."""
        value = self.peek(*path)
        if value is None or isinstance(value, expected):
            return value
        found = _TYPE_NAMES.get(type(value), "a date or time")
        self.problem(path, f"should be {_TYPE_NAMES[expected]}, not {found}")
        return None

    def children(self, path: KeyPath) -> list[KeyPath]:
        return [(*path, key) for key in self.get(path, dict) or ()]

    def items(self, path: KeyPath) -> Iterator[KeyPath]:
        """The paths of an array's items. A lone string is a problem, but is still given."""
        if isinstance(self.peek(*path), str):
            yield path
        for index in range(len(self.get(path, list) or ())):
            yield (*path, index)

    def entry(self, path: KeyPath) -> Entry | None:
        text = self.get(path, str)
        if text is None:
            return None
        entry = Entry(self.source, text, lambda at: self.positions.offset_in_string(path, at))
        return entry._replace(ignores=self._ignores_at(self.positions.offset(path)))

    def key(self, path: KeyPath) -> Entry:
        """The last key of the path, where a table is keyed by project name."""
        start = self.positions.keys.get(path, self.positions.offset(path))
        start += self.source.text.startswith(("'", '"'), start)
        ignores = self._ignores_at(start)
        return Entry(self.source, str(path[-1]), lambda at: start + at, ignores=ignores)

    def _ignores_at(self, offset: int) -> frozenset[str]:
        if not self._ignores:
            return NO_IGNORES
        return self._ignores.get(self.source.locate(offset, 0, "requirement").line, NO_IGNORES)

    def entries(self, path: KeyPath) -> Iterator[Entry]:
        """Of an array of strings."""
        return filter(None, map(self.entry, self.items(path)))

    def tables(self, path: KeyPath) -> list[dict[str, Any]]:
        """Of an array of tables."""
        return [table for item in self.items(path) if (table := self.get(item, dict))]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """In a broken file, whatever else looks wrong may only follow from the first mistake."""
        known = len(self.source.problems)
        yield
        if self.broken:
            del self.source.problems[known:]

    def problem(self, path: KeyPath, predicate: str) -> None:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        self.source.problem(self.positions.offset(path), f"{quoted(name[1:])} {predicate}")
