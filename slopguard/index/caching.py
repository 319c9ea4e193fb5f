"""What indexes have said, as it is kept in cache.db."""

from __future__ import annotations

import hashlib
import json
import threading
import time
import zlib
from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

from slopguard.core.model import Advisory, Metadata, Project, Release
from slopguard.index.discovery import Index
from slopguard.store.cache import Cache, CacheEntry

FORMAT = 3
"""Part of each key, so entries of any other format are never read and the cache fills again."""
_PLAIN_FIELDS = (
    "name",
    "status",
    "first_upload",
    "last_upload",
    "upload_weeks",
    "organisation",
    "details_error",
    "file_hosts",
)


class Record(NamedTuple):
    project: Project | None
    """None if the index has no such project."""
    checked_at: float
    conditions: dict[str, dict[str, str]]
    """By page, the headers that ask whether it has changed."""


class IndexCache:
    """Entries by index, kind and key. Thread-safe. An index that is a folder is never cached."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._unsaved: list[tuple[str, str, CacheEntry]] = []
        self._saving = threading.Lock()

    def get(self, index: Index, kind: str, keys: Iterable[str]) -> dict[str, CacheEntry]:
        return {} if index.is_local else self._cache.get(scope(kind, index), keys)

    def get_one(self, index: Index, kind: str, key: str) -> CacheEntry | None:
        return self.get(index, kind, [key]).get(key)

    def add(self, index: Index, kind: str, key: str, value: bytes | CacheEntry) -> None:
        """It is written by the next `save`, so that a batch takes one transaction."""
        if not index.is_local:
            entry = CacheEntry(value, time.time()) if isinstance(value, bytes) else value
            self._unsaved.append((scope(kind, index), key, entry))

    def save(self) -> None:
        with self._saving:
            batch = self._unsaved[:]
            del self._unsaved[: len(batch)]  # Other threads may have added more.
            self._cache.put(batch)


def scope(kind: str, index: Index) -> str:
    # Hashed, since some services put a token in the path.
    return f"{kind}/{FORMAT}/{hashlib.sha256(index.url.encode()).hexdigest()[:32]}"


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def compress(value: object) -> bytes:
    """For long lists of files."""
    return zlib.compress(encode(value), 1)


def decompress(entry: CacheEntry) -> Any:
    return json.loads(zlib.decompress(entry.value))


def encode_record(record: Record) -> CacheEntry:
    project = record.project
    if project is None:
        return CacheEntry(encode(None), record.checked_at, "absent")
    value = [
        {field: getattr(project, field) for field in _PLAIN_FIELDS},
        list(zip(*project.releases, strict=True)),  # By column, which loads faster.
        project.owners,
        flat_metadata(project.latest),
        record.conditions,
    ]
    return CacheEntry(encode(value), record.checked_at, "found")


def decode_record(entry: CacheEntry) -> Record:
    if (value := json.loads(entry.value)) is None:
        return Record(None, entry.stored_at, {})
    plain, columns, owners, latest, conditions = value
    releases: Any = map(tuple.__new__, repeat(Release), zip(*columns, strict=True))
    project = Project(
        releases=tuple(releases),
        owners=None if owners is None else tuple(owners),
        latest=_metadata(latest),
        **plain,
    )
    return Record(project, entry.stored_at, conditions)


def flat_metadata(metadata: Metadata | None) -> tuple[object, ...] | None:
    """Without the advisories, which expire sooner and so have entries of their own."""
    return metadata and metadata[:-1]


def decode_metadata(entry: CacheEntry) -> Metadata | None:
    return _metadata(json.loads(entry.value))


def decode_advisories(entry: CacheEntry) -> tuple[Advisory, ...]:
    return tuple(Advisory(name, tuple(fixed_in)) for name, fixed_in in json.loads(entry.value))


def _metadata(flat: list[Any] | None) -> Metadata | None:
    if flat is None:
        return None
    fields: list[Any] = [tuple(each) if isinstance(each, list) else each for each in flat]
    return Metadata(*fields)
