"""pip's logical lines (split, joined, stripped of comments, expanded), with their positions."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping

from slopguard.readers.entries import TOO_LONG, VARIABLE, Entry
from slopguard.readers.ignores import NO_IGNORES, read_ignores
from slopguard.readers.limits import MAX_LINE_LENGTH
from slopguard.readers.source import Source

_COMMENT = re.compile(r"#(?<!\S#)")

Piece = tuple[int, str]
"""An offset in the source, and the text that stands there."""


def logical_lines(source: Source, environ: Mapping[str, str]) -> Iterator[Entry]:
    for pieces in _joined(source.text):
        line = "".join(text for _, text in pieces)
        comment = _COMMENT.search(line)
        code = line[: comment.start()] if comment else line
        text = code.strip()
        if not text:
            continue
        offset_of = _mapping(pieces, len(code) - len(code.lstrip()))
        if len(text) > MAX_LINE_LENGTH:
            source.problem(offset_of(0), TOO_LONG)
            continue
        ignores = NO_IGNORES
        if comment and "slopguard" in line:
            end = pieces[-1][0] + len(pieces[-1][1])
            ignores = read_ignores(source, _mapping(pieces, 0)(comment.start()), end)
        entry = Entry(source, text, offset_of, ignores=ignores)
        yield _expand(entry, environ) if environ and "${" in text else entry


def _joined(text: str) -> Iterator[list[Piece]]:
    # splitlines() also breaks at form feeds and the like, which end a comment for pip.
    pieces: list[Piece] = []
    offset = 0
    for line in text.splitlines():
        if line.lstrip().startswith("#"):
            yield [*pieces, (offset - 1, " " + line)]
            pieces = []
        elif line.endswith("\\"):
            pieces.append((offset + len(line) - len(line.lstrip("\\")), line.strip("\\")))
        else:
            yield [*pieces, (offset, line)]
            pieces = []
        offset += len(line) + 1
    if pieces:
        yield pieces


def _mapping(pieces: list[Piece], skipped: int) -> Callable[[int], int]:
    starts = [0]
    for _, text in pieces[:-1]:
        starts.append(starts[-1] + len(text))

    def offset_of(at: int) -> int:
        index = bisect_right(starts, at + skipped) - 1
        offset, text = pieces[index]
        return offset + min(at + skipped - starts[index], len(text))

    return offset_of


def _expand(entry: Entry, environ: Mapping[str, str]) -> Entry:
    text = entry.text
    unchanged = len(text)
    for variable in VARIABLE.finditer(entry.text):
        # One after the other, as pip does it: a value may hold a later variable.
        if (value := environ.get(variable[0][2:-1])) and len(text) <= MAX_LINE_LENGTH:
            text = text.replace(variable[0], value)
            unchanged = min(unchanged, variable.start())
    if text == entry.text:
        return entry
    return entry._replace(
        text=text, offset_of=lambda at: entry.offset_of(min(at, unchanged)), expanded=True
    )
