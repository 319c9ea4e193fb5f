"""The geometry of the chart of open findings: one stacked bar a run, on a 100 by 100 field."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from slopguard.core.model import Totals

_PASSES_SHOWN = 60
_FEWEST_SLOTS = 12
_LEVELS = ("block", "unverified", "warn")


class Bar(NamedTuple):
    when: str
    totals: Totals
    x: float
    width: float
    segments: list[tuple[str, float, float]]
    """Level, y and height."""


class Chart(NamedTuple):
    top: int
    bars: list[Bar]


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def chart(passes: Sequence[Totals]) -> Chart:
    passes = passes[-_PASSES_SHOWN:]
    top = _round_top(max(one.block + one.unverified + one.warn for one in passes))
    slot = 100 / len(passes)
    width = 0.72 * min(slot, 100 / _FEWEST_SLOTS)
    bars = []
    for place, one in enumerate(passes):
        segments, y = [], 100.0
        for level in _LEVELS:
            if count := getattr(one, level):
                y -= (height := 100 * count / top)
                segments.append((level, round(y, 2), round(height, 2)))
        x = place * slot + (slot - width) / 2
        bars.append(Bar(moment(one.time), one, round(x, 2), round(width, 2), segments))
    return Chart(top, bars)


def _round_top(highest: int) -> int:
    """Even, so that the middle line has a whole number too."""
    unit = 10 ** max(len(str(highest)) - 2, 0)
    steps = (2, 4, 6, 8, 10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100)
    return int(next(step * unit for step in steps if step * unit >= highest))
