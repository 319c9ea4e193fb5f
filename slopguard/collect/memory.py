"""The cache of earlier scans of a tree. An entry is valid while its file's signature holds."""

from __future__ import annotations

import inspect
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from slopguard.core.inputs import SETTLING_NS
from slopguard.core.model import (
    Access,
    ImportStatement,
    Include,
    Level,
    Location,
    LockedFile,
    Problem,
    Reading,
    Requirement,
)
from slopguard.readers.source import NO_IGNORES
from slopguard.store.cache import Cache, CacheEntry, code_version

# Fewer misses than this are quicker to work out again than to store.
WORTH_STORING = 50
_MAX_ROW_BYTES = 32 << 20
_SCOPE = "tree"
_CODE_THAT_READS = ("core", "readers", "collect", "store/catalogue.py", "store/catalogue.db")

_NOTHING = Reading()
_RECORDS: dict[str, Callable[..., object]] = {
    "mentions": Requirement,
    "workspace_sources": Requirement,
    "includes": Include,
    "problems": Problem,
}
_location_fields = attrgetter(*(field.name for field in fields(Location) if field.name != "path"))


def signature(path: str, status: os.stat_result) -> str | None:
    """Changes whenever the file does, or None where that cannot be relied on.

    The change time and the inode carry it: no checkout or archive can set those. File systems
    that count whole seconds often make theirs up.
    """
    changed, modified = status.st_ctime_ns, status.st_mtime_ns
    if sys.platform == "win32":
        from slopguard.core.windows import change_time_ns

        changed = change_time_ns(path)
    if not changed % 1_000_000_000:
        return None
    settled = time.time_ns() - SETTLING_NS
    if changed > settled or modified > settled:
        return None
    return f"{changed} {modified} {status.st_ino} {status.st_size}"


class Table:
    """One row of the cache. Without a cache it knows nothing and keeps nothing."""

    def __init__(self, store: Cache | None = None, key: str = "", worth: int = 1) -> None:
        self._store = store
        self._key = key
        self._worth = worth
        self._stored: dict[str, Any] | None = None
        self._current: dict[str, Any] = {}
        self._added = 0

    @property
    def is_kept(self) -> bool:
        return self._store is not None

    @property
    def is_loaded(self) -> bool:
        return self.is_kept and self._stored is not None

    def get(self, name: str, stamp: str | None) -> Any:
        if self._stored is None:
            self._stored = self._load()
        entry = self._stored.get(name) or self._current.get(name)
        if stamp is None or type(entry) is not list or len(entry) != 2 or entry[0] != stamp:
            return None
        self._current[name] = entry
        return entry[1]

    def put(self, name: str, stamp: str | None, value: object) -> None:
        if stamp is not None and self._store:
            self._current[name] = [stamp, value]
            self._added += 1

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self._current.pop(name, None)

    def _load(self) -> dict[str, Any]:
        if self._store and (row := self._store.get(_SCOPE, [self._key]).get(self._key)):
            reader, _, body = row.value.partition(b"\n")
            with suppress(ValueError, RecursionError):
                if reader == _reader_version() and type(entries := json.loads(body)) is dict:
                    return entries
        return {}

    def rows(self, *, complete: bool) -> list[tuple[str, str, CacheEntry]]:
        """What to store. After a `complete` scan, entries that it did not meet are dropped."""
        if self._added < self._worth:
            return []
        self._added = 0
        entries = self._current if complete else (self._stored or {}) | self._current
        body = json.dumps(entries, separators=(",", ":"), check_circular=False).encode()
        entry = CacheEntry(_reader_version() + b"\n" + body, time.time())
        return [(_SCOPE, self._key, entry)] if len(body) <= _MAX_ROW_BYTES else []


def _reader_version() -> bytes:
    return code_version(*_CODE_THAT_READS).encode()


class ScanCache:
    """Several rows, so that a scan of a few files neither loads nor rewrites the largest."""

    def __init__(self, root: Path | None = None) -> None:
        self._store = None
        place = ""
        if root:
            # Readers see a path as it is shown, which depends on the working folder.
            with suppress(OSError):
                place = json.dumps([str(root), os.getcwd()])
                self._store = Cache()
        self.folders = Table(self._store, f"folders {place}", WORTH_STORING)
        self.outline = Table(self._store, f"outline {place}")
        """As `folders`, for a search for manifests alone, which a blocked commit soon repeats."""
        self.manifests = Table(self._store, f"manifests {place}")
        self.others = Table(self._store, f"others {place}", WORTH_STORING)
        self.uses = Table(self._store, f"uses {place}", WORTH_STORING)

    def save(self, *, listed: bool, read: bool) -> list[str]:
        """Returns warnings. The flags say whether all of the tree was listed, and read."""
        if self._store is None:
            return []
        self._store.put(
            self.folders.rows(complete=listed)
            + self.outline.rows(complete=True)
            + self.manifests.rows(complete=read)
            + self.others.rows(complete=read)
            + self.uses.rows(complete=read)
        )
        return self._store.warnings


def pack(reading: Reading) -> str:
    """Not for a reading with `code`. The path, which all locations share, is left out."""
    if reading == _NOTHING:
        return "{}"
    plain = _non_defaults(reading)
    for name in _RECORDS.keys() & plain.keys():
        plain[name] = list(map(_non_defaults, plain[name]))
    if reading.imports:
        plain["imports"] = [
            (
                each.module,
                _location_fields(each.location),
                each.names,
                each.excuse,
                sorted(each.ignores),
                [_non_defaults(use) for use in each.uses],
            )
            for each in reading.imports
        ]
    return json.dumps(plain)


def _non_defaults(record: Any) -> dict[str, Any]:
    plain = {}
    for name, default in _defaults(record.__class__):
        if (value := getattr(record, name)) != default:
            if name == "location":
                value = _location_fields(value)
            plain[name] = sorted(value) if type(value) is frozenset else value
    return plain


@cache
def _defaults(kind: Any) -> list[tuple[str, object]]:
    return [(name, each.default) for name, each in inspect.signature(kind).parameters.items()]


def unpack(packed: str, path: str) -> Reading | None:
    """None for anything that `pack` did not write."""
    if packed == "{}":
        return _NOTHING
    try:
        plain = json.loads(packed)
        return Reading(**{name: _members(name, each, path) for name, each in plain.items()})
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _members(name: str, members: list[Any], path: str) -> Any:
    """One field of a reading, from its JSON."""
    if name == "imports":
        return tuple(
            [
                ImportStatement(
                    module,
                    Location(path, *at),
                    tuple(names),
                    excuse,
                    _ignores(ignores),
                    tuple([_access(use, path) for use in uses]) if uses else (),
                )
                for module, at, names, excuse, ignores, uses in members
            ]
        )
    if name in _RECORDS:
        return tuple([_record(_RECORDS[name], member, path) for member in members])
    return tuple(members)


def _ignores(rules: list[str]) -> frozenset[str]:
    return frozenset(rules) if rules else NO_IGNORES


def _access(values: dict[str, Any], path: str) -> Access:
    values["location"] = Location(path, *values["location"])
    values["path"] = tuple(values["path"])
    values["ignores"] = _ignores(values.get("ignores", []))
    return Access(**values)


def _record(kind: Callable[..., object], values: dict[str, Any], path: str) -> object:
    for name, value in values.items():
        if name == "location":
            values[name] = Location(path, *value)
        elif name == "ignores":
            values[name] = _ignores(value)
        elif name == "level":
            values[name] = Level(value)
        elif name == "path":
            values[name] = path
        elif name == "files":
            values[name] = tuple(map(LockedFile._make, value))
        elif type(value) is list:
            values[name] = tuple(value)
    return kind(**values)
