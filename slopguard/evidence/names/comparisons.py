"""What names resemble, kept in the cache: a first comparison costs a fifth of a short scan."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from slopguard.core.model import Name, Resemblance
from slopguard.store.cache import Cache, CacheEntry
from slopguard.store.catalogue import catalogue
from slopguard.store.versioning import code_version


class Comparison(NamedTuple):
    lookalike: Resemblance | None
    borrowed: Resemblance | None


def compare(name: Name) -> Comparison:
    from slopguard.evidence.names.borrowed import find_borrowed
    from slopguard.evidence.names.lookalike import find_lookalike

    return Comparison(find_lookalike(name), find_borrowed(name))


class Comparisons:
    def __init__(self) -> None:
        self._cache = Cache()
        self.warnings = self._cache.warnings
        self._known: dict[Name, Comparison] = {}

    def of(self, names: Iterable[Name]) -> dict[Name, Comparison]:
        names = list(names)
        if wanted := [name for name in names if name not in self._known]:
            version = code_version("evidence/names", "store/catalogue.db")
            scope = f"resemblance {version} {catalogue().ranks_digest}"
            for key, entry in self._cache.get(scope, wanted).items():
                with suppress(ValueError, TypeError):
                    found = (each and Resemblance(*each) for each in json.loads(entry.value))
                    self._known[Name(key)] = Comparison(*found)
            new = {name: compare(name) for name in wanted if name not in self._known}
            self._known |= new
            self._cache.put((scope, name, _entry(found)) for name, found in new.items())
        return {name: self._known[name] for name in names}


def _entry(comparison: Comparison) -> CacheEntry:
    plain = [each and (each.target, each.rank, each.how) for each in comparison]
    return CacheEntry(json.dumps(plain).encode(), time.time())
