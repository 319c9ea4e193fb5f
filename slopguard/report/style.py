"""Colour and wording that the reports share. Plain escape codes: rich is too slow to import."""

from __future__ import annotations

import os
from typing import TextIO

from slopguard.core.model import Level
from slopguard.core.safety import disarm, printable, redact
from slopguard.core.values import value

BOLD, DIM, BLUE = "1", "2", "1;34"
LEVEL_COLOURS = {
    Level.BLOCK: "1;31",
    Level.UNVERIFIED: "1;35",
    Level.WARN: "1;33",
    Level.PASS: "1;32",
}


def clean(text: str) -> str:
    return disarm(printable(redact(text)))


def clipped(text: str, limit: int = 600) -> str:
    """Cleaned first: half an address is no longer recognised."""
    text = clean(text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    # The old Windows console shows escape codes as text.
    capable = os.name != "nt" or "WT_SESSION" in os.environ or "TERM" in os.environ
    return capable and stream.isatty() and os.environ.get("TERM") != "dumb"


@value
class Pen:
    colour: bool
    encoding: str

    @classmethod
    def of(cls, stream: TextIO) -> Pen:
        return cls(wants_colour(stream), getattr(stream, "encoding", None) or "utf-8")

    def fit(self, text: str) -> str:
        """Replace what the stream cannot encode, one character for one."""
        return text.encode(self.encoding, "replace").decode(self.encoding, "replace")

    def paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and text else text
