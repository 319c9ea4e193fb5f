"""Outlines, cached by the hash of their source."""

import hashlib
import json
import sys
import time
import zlib

from slopguard import __version__
from slopguard.evidence.contents.outline import Outline, outline_of
from slopguard.store.cache import Cache, CacheEntry

# What parses depends on the interpreter.
_SCOPE = f"outline-2 {__version__} {sys.version_info.major}.{sys.version_info.minor}"


class Outlines:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._new: dict[str, CacheEntry] = {}

    def of(self, source: bytes) -> Outline:
        key = hashlib.sha256(source).hexdigest()
        if entry := self._new.get(key) or self._cache.get(_SCOPE, [key]).get(key):
            return Outline(**json.loads(zlib.decompress(entry.value)))
        outline = outline_of(source)
        self._new[key] = CacheEntry(zlib.compress(json.dumps(vars(outline)).encode()), time.time())
        return outline

    def save(self) -> None:
        self._cache.put((_SCOPE, key, entry) for key, entry in self._new.items())
        self._new.clear()
