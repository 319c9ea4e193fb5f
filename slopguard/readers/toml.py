"""TOML with positions, so that a finding or a fault can name its line.

tomllib decides what is valid, but gives no positions. A scan of our own finds those. It carries on
past mistakes, so it also tells what can be saved from a broken file.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from slopguard.readers.entries import Entry, odd_character
from slopguard.readers.source import (
    MAX_DEPTH,
    MAX_TOKENS,
    NO_IGNORES,
    OverLimit,
    Source,
    as_clause,
    quoted,
    read_ignores,
)

KeyPath = tuple[str | int, ...]

_BASIC = r'"(?:[^"\\\n]++|\\.)*+'
_PART = rf"""[\w-]++|{_BASIC}"|'[^'\n]*+'"""
_DOTTED = rf"(?:{_PART})(?:[ \t]*+\.[ \t]*+(?:{_PART}))*+"
_KEY_PART = re.compile(_PART)
_KEY = re.compile(rf"({_DOTTED})[ \t]*+=(?!=)")
_HEADER = re.compile(rf"\[(\[)?[ \t]*+({_DOTTED})[ \t]*+(?:\]\]?|$)", re.MULTILINE)
# Even unfinished, such a key would cost both this scan and tomllib quadratic time.
_ENDLESS_KEY = re.compile(rf"\[{{0,2}}(?:[ \t]*+(?:{_PART})[ \t]*+\.){{{MAX_DEPTH}}}")
_NOT_AN_ARRAY = re.compile(r"\[\[?(?!(?:true|false|inf|nan)\b)[A-Za-z]")
_SPACE = re.compile(r"\s*+")
_TOKEN = re.compile(
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    rf"""|{_BASIC}"?|'[^'\n]*+'?|#.*+|[^\s"'#,\[\]{{}}][^\n"'#,\[\]{{}}]*+|."""
)

T = TypeVar("T")

_ERROR_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_TYPE_NAMES = {
    str: "a string",
    list: "an array",
    dict: "a table",
    bool: "a boolean",
    int: "a number",
    float: "a number",
}


class TooDeep(ValueError):
    def __init__(self, offset: int) -> None:
        super().__init__(f"it is nested over the limit of {MAX_DEPTH} levels")
        self.offset = offset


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
        position = _ERROR_POSITION.search(error)
        if position and position[1]:
            offset = self.source.offset_at(int(position[1]), int(position[2]))
        reason = odd_character(text[offset : offset + 1].strip("\n")) or as_clause(
            _ERROR_POSITION.sub("", error)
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

    def one_or_more(self, path: KeyPath) -> list[KeyPath]:
        """The paths of an array's items, or else the path itself."""
        return list(self.items(path)) if isinstance(self.peek(*path), list) else [path]

    def version_at(self, path: KeyPath) -> str:
        """Of a dependency that is a string, or a table with a `version`. Empty if it has none."""
        is_table = isinstance(self.peek(*path), dict)
        return self.get((*path, "version") if is_table else path, str) or ""

    def entry_if_string(self, path: KeyPath) -> Entry | None:
        """A value of another type is no problem."""
        return self.entry(path) if isinstance(self.peek(*path), str) else None

    def entry(self, path: KeyPath) -> Entry | None:
        text = self.get(path, str)
        if text is None:
            return None
        start = self.positions.offset(path)
        _, end = self.positions.values.get(path, (start, start))
        quotes = 3 if self.source.text.startswith(('"""', "'''"), start) else 1
        entry = Entry.aligned(self.source, text, start + quotes, end)
        return entry._replace(ignores=self._ignores_at(start))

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

    def entries(self, path: KeyPath, *, or_one: bool = False) -> Iterator[Entry]:
        """Of an array of strings. With `or_one`, a lone string is valid too."""
        if or_one and (lone := self.entry_if_string(path)):
            return iter([lone])
        return filter(None, map(self.entry, self.items(path)))

    def tables(self, path: KeyPath) -> list[dict[str, Any]]:
        """Of an array of tables."""
        return [table for item in self.items(path) if (table := self.get(item, dict))]

    @contextmanager
    def reading(self) -> Iterator[Self]:
        """In a broken file, whatever else looks wrong may only follow from the first mistake."""
        known = len(self.source.problems)
        yield self
        if self.broken:
            del self.source.problems[known:]

    def problem(self, path: KeyPath, predicate: str) -> None:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        self.source.problem(self.positions.offset(path), f"{quoted(name[1:])} {predicate}")


class TomlPositions:
    """Offsets by key path, such as ("project", "dependencies", 0). May raise TooDeep, OverLimit."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.keys: dict[KeyPath, int] = {}
        self.values: dict[KeyPath, tuple[int, int]] = {}
        """The span of a scalar, or of the bracket that opens an array or an inline table."""
        self.comments: list[tuple[int, int]] = []
        self._table: KeyPath = ()
        self._table_counts: dict[KeyPath, int] = {}
        # The open brackets: each one's path and, for an array, the index of its next item.
        self._open: list[tuple[KeyPath, int | None]] = []
        self._awaited: KeyPath | None = None
        self._scan()

    def offset(self, path: KeyPath) -> int:
        """Of the value; failing that, of its key or of the nearest table around it."""
        while path and path not in self.values and path not in self.keys:
            path = path[:-1]
        return self.values[path][0] if path in self.values else self.keys.get(path, 0)

    def salvage(self) -> dict[str, Any]:
        """The strings of a text that tomllib rejects, in their tables and arrays."""
        document: dict[str, Any] = {}
        for path, (start, end) in self.values.items():
            if self.text[start] in "\"'":
                with suppress(LookupError, TypeError, AttributeError):  # Keys may clash.
                    _insert(document, path, _string(self.text[start:end]))
        return document

    def _scan(self) -> None:
        text = self.text
        at = tokens = 0
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            # Deep values count for more, as each one's whole path is kept.
            tokens += 1 + (len(self._open) + len(self._table)) // 10
            if max(tokens, len(self.keys)) > MAX_TOKENS:
                raise OverLimit(MAX_TOKENS, "tokens")
            starts_line = at == 0 or "\n" in space[0]
            if starts_line:
                self._awaited = None
            at = space.end()
            at = self._structure(at, starts_line) or self._token(at)

    def _structure(self, at: int, starts_line: bool) -> int | None:
        """Take a table header or a key, if one stands here."""
        in_array = bool(self._open) and self._open[-1][1] is not None
        if self._awaited is not None or (in_array and not starts_line):
            return None
        may_be_header = starts_line and (not in_array or _NOT_AN_ARRAY.match(self.text, at))
        if may_be_header and (header := _HEADER.match(self.text, at)):
            self._open.clear()
            self._table = self._path((), header, 2)
            if header[1]:
                self._table = self._next_table(self._table, at)
            return header.end()
        if key := _KEY.match(self.text, at):
            if in_array:  # It was never closed.
                self._open.clear()
            self._awaited = self._path(self._open[-1][0] if self._open else self._table, key, 1)
            return key.end()
        if _ENDLESS_KEY.match(self.text, at):
            raise TooDeep(at)
        return None

    def _next_table(self, array: KeyPath, at: int) -> KeyPath:
        index = self._table_counts[array] = self._table_counts.get(array, -1) + 1
        self.keys[(*array, index)] = at
        return (*array, index)

    def _path(self, path: KeyPath, dotted: re.Match[str], group: int) -> KeyPath:
        for part in _KEY_PART.finditer(self.text, *dotted.span(group)):
            if path in self._table_counts:
                path = (*path, self._table_counts[path])
            path = (*path, _string(part[0]) if part[0][0] in "\"'" else part[0])
            if len(path) > MAX_DEPTH:
                raise TooDeep(part.start())
            self.keys.setdefault(path, part.start())
        return path

    def _token(self, at: int) -> int:
        token = _TOKEN.match(self.text, at)
        assert token is not None
        first = self.text[at]
        if first == "#":
            self.comments.append(token.span())
        elif first in "]}":
            del self._open[-1:]
        elif first != "," and (path := self._value_path()) is not None:
            self.values[path] = token.span()
            if len(path) > MAX_DEPTH:
                raise TooDeep(at)
            if first in "[{":
                self._open.append((path, 0 if first == "[" else None))
        return token.end()

    def _value_path(self) -> KeyPath | None:
        path, self._awaited = self._awaited, None
        if path is None and self._open:
            array, index = self._open[-1]
            if index is not None:
                self._open[-1] = (array, index + 1)
                return (*array, index)
        return path


def _insert(container: Any, path: KeyPath, value: str) -> None:
    """Array items that could not be saved become None, so that the others keep their paths."""
    for step, following in zip(path, (*path[1:], None), strict=True):
        if isinstance(step, int):
            container.extend([None] * (step + 1 - len(container)))
        else:
            container.setdefault(step, None)
        if following is None:
            container[step] = value
        elif container[step] is None:
            container[step] = [] if isinstance(following, int) else {}
        container = container[step]


def _string(token: str) -> str:
    if "\\" in token or token.startswith(('"""', "'''")):
        with suppress(tomllib.TOMLDecodeError):
            return str(tomllib.loads(f"value = {token}")["value"])
    return token.strip(token[0])
