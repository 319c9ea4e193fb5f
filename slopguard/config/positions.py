"""Finds the line of a key for an error message, since tomllib keeps no positions."""

from __future__ import annotations

import re
from collections.abc import Iterator

from slopguard.config.values import KeyPath

_TOKEN = re.compile(
    r'''\#[^\n]*+ | """(?:[^\\]|\\.)*?"{3,5} | \'\'\'.*?'{3,5}
        | "(?:[^"\\]|\\.)*+" | '[^']*+' | [\w+:-]++ | [\[\]{},=\n]''',
    re.VERBOSE | re.DOTALL,
)


def line_of(text: str, path: KeyPath) -> int:
    """The first line of the deepest part of `path` that valid TOML `text` spells out."""
    best, best_line = 0, 1
    for found, line in _places(text):
        depth = 0
        while depth < min(len(found), len(path)) and found[depth] == path[depth]:
            depth += 1
        if depth > best:
            best, best_line = depth, line
    return best_line


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for found in _TOKEN.finditer(text):
        if not found[0].startswith("#"):
            yield found[0], line
        line += found[0].count("\n")


def _places(text: str) -> Iterator[tuple[KeyPath, int]]:
    tokens = _tokens(text)
    table: KeyPath = ()
    entries: dict[KeyPath, int] = {}
    for token, line in tokens:
        if token == "[":
            header = _until("]", tokens)
            table = _key([part for part in header if part != "["])
            if header[0] == "[":
                next(tokens)
                entries[table] = entries.get(table, -1) + 1
                table = (*table, entries[table])
            yield table, line
        elif token != "\n":
            yield from _pair(table, token, line, tokens)
            _until("\n", tokens)


def _pair(
    table: KeyPath, first: str, line: int, tokens: Iterator[tuple[str, int]]
) -> Iterator[tuple[KeyPath, int]]:
    path = (*table, *_key([first, *_until("=", tokens)]))
    yield path, line
    yield from _value(path, next(tokens)[0], tokens)


def _value(
    path: KeyPath, first: str, tokens: Iterator[tuple[str, int]]
) -> Iterator[tuple[KeyPath, int]]:
    closer = {"[": "]", "{": "}"}.get(first)
    if closer is None:
        return
    place, due = 0, True
    for token, line in tokens:
        if token == closer:
            return
        if token == ",":
            place, due = place + 1, True
        elif token != "\n" and due:
            due = False  # The rest of a float or a time is not a new item.
            if first == "{":
                yield from _pair(path, token, line, tokens)
            else:
                yield (*path, place), line
                yield from _value((*path, place), token, tokens)


def _until(end: str, tokens: Iterator[tuple[str, int]]) -> list[str]:
    return list(iter(lambda: next(tokens, (end, 0))[0], end))


def _key(parts: list[str]) -> KeyPath:
    return tuple(part.strip("\"'") for part in parts)
