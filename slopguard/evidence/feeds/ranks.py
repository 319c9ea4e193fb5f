"""Reads a list of the most downloaded projects, in the format of top-pypi-packages."""

from __future__ import annotations

from typing import NamedTuple

from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.evidence.feeds.shapes import WrongShape, field, load_json, time_field
from slopguard.store.config.sources import MEGABYTE, Unusable

MAX_BYTES = 16 * MEGABYTE
RANKED = 15_000
"""Being ranked vouches for a project, so a longer list must not widen the circle."""


class Ranking(NamedTuple):
    names: list[Name]
    """The most downloaded first."""
    dated: float


def read_ranks(data: bytes) -> Ranking:
    place = ""
    downloads: dict[Name, int] = {}
    try:
        document = load_json(data)
        dated = time_field(document, "last_update")
        for number, row in enumerate(field(document, "rows", list), 1):
            place = f"row {number}: "
            spelling, total = field(row, "project", str), field(row, "download_count", int)
            if is_valid_name(spelling):  # Download logs also hold names that no project has.
                name = normalise(spelling)
                downloads[name] = max(total, downloads.get(name, 0))
    except WrongShape as fault:
        raise Unusable(f"is not a list of ranks: {place}{fault}") from None
    return Ranking(sorted(downloads, key=lambda name: -downloads[name])[:RANKED], dated)
