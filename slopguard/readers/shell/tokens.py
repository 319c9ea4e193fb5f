"""Shell words that remember where each of their characters was written."""

from collections.abc import Sequence
from typing import NamedTuple


class Token(NamedTuple):
    text: str
    """Without its quotes. An expansion whose value is not known stays as it was written."""
    offsets: Sequence[int]
    """One for each character of `text`."""

    @classmethod
    def at(cls, text: str, start: int = 0) -> "Token":
        return cls(text, range(start, start + len(text)))

    @property
    def start(self) -> int:
        return self.offsets[0] if self.offsets else 0

    @property
    def end(self) -> int:
        return self.offsets[-1] + 1 if self.offsets else 0

    def cut(self, start: int, end: int | None = None) -> "Token":
        return Token(self.text[start:end], self.offsets[start:end])

    def split(self, separator: str | None = None) -> list["Token"]:
        parts, end = [], 0
        for part in filter(None, self.text.split(separator)):
            start = self.text.index(part, end)
            end = start + len(part)
            parts.append(self.cut(start, end))
        return parts


def join(tokens: Sequence[Token], separator: str = "") -> Token:
    if len(tokens) == 1:
        return tokens[0]
    offsets: list[int] = []
    for number, token in enumerate(tokens):
        if number and separator:
            offsets += [offsets[-1] if offsets else token.start] * len(separator)
        offsets += token.offsets
    return Token(separator.join(token.text for token in tokens), offsets)
