"""A source line made safe to show, and where its underline goes."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from slopguard.core.safety import disarm, printable, redact

_MAX_CHARACTERS = 100
_MAX_MARKED = 60
_CUT = "..."


class Excerpt(NamedTuple):
    line: str
    indent: int
    marked: int
    """Like `indent`, in terminal cells."""
    parts: tuple[str, str, str]
    """The line before, at and after the mark."""


def excerpt(text: str, column: int, length: int, fit: Callable[[str], str] = str) -> Excerpt:
    # Redact before clipping: half an address is no longer recognised.
    line = fit(_harmless(text)).rstrip()
    start = min(max(column - 1, 0), len(line))
    end = start + min(length, _MAX_MARKED)
    before, name, after = line[:start].lstrip(), line[start:end], line[end:]
    room = _MAX_CHARACTERS - len(name)
    keep = max(room // 2, room - len(after))
    if len(before) > keep:
        before = _CUT + before[len(_CUT) - keep :]
    keep = room - len(before)
    if len(after) > keep:
        after = after[: keep - len(_CUT)] + _CUT
    return Excerpt(
        before + name + after, _cells(before), max(_cells(name), 1), (before, name, after)
    )


@lru_cache(maxsize=256)  # One long line may hold thousands of names.
def _harmless(text: str) -> str:
    return disarm(printable(redact(text.rstrip("\r\n"), keep_width=True)))


def _cells(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
