"""Text put together from parts of another, whose findings keep their place in the original."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from slopguard.core.model import Kind, Location
from slopguard.readers.source import Source

Piece = tuple[str, int]
"""Some text, and the offset in the original that it stands for."""

UNKNOWN = "${UNKNOWN}"
"""Takes the place of a template's or another language's variable in a shell command."""

_WORD = re.compile(r"\s++|[\w.-]++|.")


class Excerpt(Source):
    def __init__(self, whole: Source, pieces: Iterable[Piece]) -> None:
        kept = [piece for piece in pieces if piece[0]]
        super().__init__(whole.path, "".join(text for text, _ in kept).replace("\r", " "))
        self._whole = whole
        self._origins = [origin for _, origin in kept] or [0]
        self._starts = [0, *accumulate(len(text) for text, _ in kept[:-1])]

    def locate(self, offset: int, length: int, kind: Kind) -> Location:
        self._check_room()
        return self._whole.locate(self.offset_in(self._whole, offset), length, kind)

    def offset_in(self, outer: Source, offset: int) -> int:
        """`outer` is what this was taken from, directly or through other excerpts."""
        whole = self._whole
        piece = bisect_right(self._starts, offset) - 1
        origin = min(self._origins[piece] + offset - self._starts[piece], len(whole.text))
        if whole is not outer and isinstance(whole, Excerpt):
            return whole.offset_in(outer, origin)
        return origin

    def part(self, start: int, end: int) -> Source:
        return cut(self, start, end)


def cut(source: Source, start: int, end: int) -> Excerpt:
    return Excerpt(source, [(source.text[start:end], start)])


def lines_of(source: Source) -> Iterator[Piece]:
    """Each with its line end, the last too."""
    start = 0
    for line in source.text.split("\n"):
        yield f"{line}\n", start
        start += len(line) + 1


def after(piece: Piece, count: int) -> Piece:
    return piece[0][count:], piece[1] + count


def substitute(
    source: Source, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str | Piece]
) -> Excerpt:
    pieces: list[Piece] = []
    at = 0
    for found in pattern.finditer(source.text):
        new = replacement(found)
        pieces.append((source.text[at : found.start()], at))
        pieces.append((new, found.start()) if isinstance(new, str) else new)
        at = found.end()
    return Excerpt(source, [*pieces, (source.text[at:], at)])


def aligned(source: Source, value: str, start: int, end: int) -> Iterator[Piece]:
    """A string's value, word by word beside its quoted, escaped or folded spelling."""
    for word in _WORD.findall(value):
        found = -1 if word.isspace() else source.text.find(word, start, min(end, start + 500))
        yield word, max(found, start)
        if found >= 0:
            start = found + len(word)


def command_line(words: Iterable[Piece]) -> Iterator[Piece]:
    """A list of arguments, as the shell command that has the same effect."""
    start = 0
    for text, start in words:
        quote = '"' if "${" in text or "'" in text else "'"
        yield from ((quote, start), (text.replace(quote, " "), start), (f"{quote} ", start))
    yield "\n", start
