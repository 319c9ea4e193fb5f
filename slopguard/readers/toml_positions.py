"""Where each key and value of a TOML text stands, found in one pass.

tomllib remains the judge of what is valid. This scan carries on past mistakes, so it also says
what can be saved from a broken file.
"""

import re
import tomllib
from contextlib import suppress
from typing import Any

from slopguard.readers.limits import MAX_DEPTH, MAX_TOKENS, OverLimit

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
_STRING_UNIT = re.compile(r"\\(?:[ \t]*+\n\s*+|u.{4}|U.{8}|x..|.)|[\s\S]")


class TooDeep(ValueError):
    def __init__(self, offset: int) -> None:
        super().__init__(f"it is nested over the limit of {MAX_DEPTH} levels")
        self.offset = offset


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

    def offset_in_string(self, path: KeyPath, index: int) -> int:
        """Of one character of a string value, allowing for its quotes and escapes."""
        if path not in self.values:
            return self.offset(path)
        text = self.text
        start, end = self.values[path]
        quote = text[start]
        if text.startswith(quote * 3, start):
            start += 4 if text.startswith("\n", start + 3) else 3
        else:
            start += 1
        if quote == "'" or text.find("\\", start, end) < 0:
            return min(start + index, end)
        for unit in _STRING_UNIT.finditer(text, start, end):
            if unit[0].rstrip() != "\\":
                if index == 0:
                    return unit.start()
                index -= 1
        return end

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


def _string(token: str) -> str:
    if "\\" in token or token.startswith(('"""', "'''")):
        with suppress(tomllib.TOMLDecodeError):
            return str(tomllib.loads(f"value = {token}")["value"])
    return token.strip(token[0])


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
