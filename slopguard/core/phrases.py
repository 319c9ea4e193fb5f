"""Numbers, times and lists in plain words."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime

from slopguard.core.model import DAY, is_valid_name

_LONGEST_NAME, _MOST_WORDS = 64, 6


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def ago(then: float, now: float) -> str:
    seconds = max(0.0, now - then)
    if seconds < 3600:
        return "less than an hour ago"
    if seconds < DAY:
        return count(int(seconds // 3600), "hour") + " ago"
    if seconds < 730 * DAY:
        return count(int(seconds // DAY), "day") + " ago"
    return count(int(seconds // (365.25 * DAY)), "year") + " ago"


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).date()


def listed(items: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def is_plain_name(name: str) -> bool:
    """A model may read it, and a long name could spell out a sentence."""
    return is_valid_name(name) and len(name) <= _LONGEST_NAME and name.count("-") < _MOST_WORDS


def plain_name(name: str) -> str:
    return name if is_plain_name(name) else "(a long name)"


def chain_of(names: Iterable[str]) -> str:
    return " -> ".join(names)
