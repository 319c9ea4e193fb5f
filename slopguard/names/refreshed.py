"""The download ranks that `data update` stored."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from types import MappingProxyType
from typing import NamedTuple, cast

from slopguard.model import Name
from slopguard.store.datasets import RANKS, Dataset, Unreadable


class Refreshed(NamedTuple):
    ranks: Mapping[Name, int] | None = None
    ranked_at: float | None = None
    fault: str | None = None


def load_refreshed(newer_than: float) -> Refreshed:
    stored = Dataset(RANKS)
    try:
        about = stored.about()
        if about is None or about.dated <= newer_than:
            return Refreshed()
        names = cast("list[Name]", stored.whole().split())
    except Unreadable as fault:
        return Refreshed(fault=str(fault))
    return Refreshed(MappingProxyType(dict(zip(names, count(1)))), about.dated)
