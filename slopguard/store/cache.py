"""cache.db: values by scope and key. Trouble with the file costs a warning, never a result."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slopguard.errors import UsageError
from slopguard.model import DAY
from slopguard.store.paths import cache_dir

MAX_AGE = 30 * DAY

# A new layout takes a new table, so that two installed versions can share the file.
_TABLE = "entries_1"
_COLUMNS = {"scope": str, "key": str, "kind": str, "stored_at": float, "crc": int, "value": bytes}
_LOCK_WAIT = 2.0
_REST_AFTER_TROUBLE = 60.0
_CLOCK_SLACK = 60.0


class Entry(NamedTuple):
    value: bytes
    stored_at: float
    kind: str = ""
    """What `cache info` counts it as: "found", "absent" or neither."""


@dataclass(frozen=True, slots=True)
class CacheInfo:
    path: Path
    size: int = 0
    found: int = 0
    absent: int = 0
    oldest: float | None = None
    problem: str | None = None
    """Why the file could not be read."""


class Cache:
    """Thread-safe. A scope names one kind of value; callers decide when an entry has expired."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or cache_dir() / "cache.db").absolute()
        self.warnings: list[str] = []
        self._lock = threading.Lock()
        self._no_reads_until = self._no_writes_until = 0.0

    def get(self, scope: str, keys: Iterable[str]) -> dict[str, Entry]:
        """The entries that are intact and under 30 days old."""
        entries: dict[str, Entry] = {}
        now = time.time()
        query = (
            f"SELECT value, stored_at, kind, crc FROM {_TABLE} WHERE scope = ? AND key = ?"
            " AND stored_at BETWEEN ? AND ? AND typeof(value) = 'blob'"
        )
        with self._lock:
            if time.monotonic() < self._no_reads_until or not os.path.exists(self.path):
                return entries
            try:
                with closing(_connect(self.path)) as connection:
                    for key in keys if _has_table(connection) else ():
                        wanted = (scope, key, now - MAX_AGE, now + _CLOCK_SLACK)
                        row = connection.execute(query, wanted).fetchone()
                        if row and zlib.crc32(row[0]) == row[3]:
                            entries[key] = Entry(*row[:3])
            except (sqlite3.Error, UnicodeError) as error:
                if not self._recover(error):
                    self._no_reads_until = self._no_writes_until
        return entries

    def put(self, entries: Iterable[tuple[str, str, Entry]]) -> None:
        """Store (scope, key, entry) triples, and drop what is too old to be of use."""
        rows = [
            dict(zip(_COLUMNS, (scope, key, kind, at, zlib.crc32(value), value), strict=True))
            for scope, key, (value, at, kind) in entries
        ]
        with self._lock:
            for _ in range(2):
                if not rows or time.monotonic() < self._no_writes_until:
                    return
                try:
                    self._write(rows)
                    return
                except (sqlite3.Error, OSError, UnicodeError) as error:
                    self._recover(error)

    def _write(self, rows: list[dict[str, object]]) -> None:
        from sqlite_utils import Database

        # Private projects' names end up here.
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(_connect(self.path, "rwc")) as connection:
            table = Database(connection, execute_plugins=False).table(_TABLE)
            # Taking the write lock first makes concurrent runs queue; upgrading to it would fail.
            connection.execute("BEGIN IMMEDIATE")
            if not _has_table(connection):
                table.create(dict(_COLUMNS), pk=("scope", "key"), if_not_exists=True)
                table.create_index(["stored_at"], if_not_exists=True)
            table.insert_all(rows, replace=True)
            table.delete_where("stored_at < ?", [time.time() - MAX_AGE])
            connection.commit()

    def _recover(self, error: Exception) -> bool:
        """Warn, and remove the file if it is damaged. True if the cache can be used again."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        removed = False
        if code in damage or isinstance(error, UnicodeError):
            with suppress(OSError):
                _remove(self.path)
                removed = True
        if not removed:
            self._no_writes_until = time.monotonic() + _REST_AFTER_TROUBLE
        if not self.warnings:
            cause = getattr(error, "strerror", None) or error
            self.warnings.append(
                f"the cache {self.path} was damaged, and starts afresh"
                if removed
                else f"the cache {self.path} cannot be used ({cause}); carrying on without it"
            )
        return removed


def cache_info() -> CacheInfo:
    path = cache_dir() / "cache.db"
    if not os.path.exists(path):
        return CacheInfo(path)
    size = 0
    try:
        size = path.stat().st_size
        with closing(_connect(path)) as connection:
            if not _has_table(connection):
                return CacheInfo(path, size)
            found, absent, oldest = connection.execute(
                "SELECT total(kind = 'found'), total(kind = 'absent'), min(stored_at)"
                f" FROM {_TABLE}"
            ).fetchone()
    except (sqlite3.Error, OSError, UnicodeError) as error:
        return CacheInfo(path, size, problem=str(error))
    return CacheInfo(path, size, int(found), int(absent), oldest)


def clear_cache() -> None:
    path = cache_dir() / "cache.db"
    try:
        _remove(path)
    except OSError as error:
        raise UsageError(f"{path}: the cache cannot be removed: {error.strerror}") from None


def _connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    # Readers ask for "rw" too, so that they can roll back what a killed writer left.
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", _LOCK_WAIT, uri=True)


def _has_table(connection: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    return connection.execute(query, (_TABLE,)).fetchone() is not None


def _remove(path: Path) -> None:
    for suffix in ("-journal", ""):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(f"{path}{suffix}")
