"""cache.db, which has values by scope and key. Trouble with it costs a warning, never a result."""

import hashlib
import locale
import os
import sqlite3
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import stdlibs

import slopguard
from slopguard.core.errors import UsageError
from slopguard.core.model import DAY
from slopguard.store import sqlite
from slopguard.store.disk import cache_dir

Result = TypeVar("Result")

FORMAT = 2
_MAX_AGE = 30 * DAY

_TABLE = "entries_1"
_LAYOUT = (
    f"CREATE TABLE {_TABLE} (scope TEXT, key TEXT, kind TEXT, stored_at REAL, crc INTEGER,"
    " value BLOB, PRIMARY KEY (scope, key))",
    f"CREATE INDEX by_age ON {_TABLE} (stored_at)",
    f"PRAGMA user_version = {FORMAT}",
)
_LOCK_WAIT = 2.0
_PAUSE_AFTER_TROUBLE = 60.0
_CLOCK_SLACK = 60.0


class CacheEntry(NamedTuple):
    value: bytes
    stored_at: float
    kind: str = ""
    """What `cache info` counts it as: "found", "absent" or neither."""


class CacheInfo(NamedTuple):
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

    def get(self, scope: str, keys: Iterable[str]) -> dict[str, CacheEntry]:
        """The entries that are intact and under 30 days old."""
        wanted = list(keys)
        with self._lock:
            if not wanted or time.monotonic() < self._no_reads_until:
                return {}
            try:
                if os.path.exists(self.path):
                    return self._use(lambda: self._read(scope, wanted))
            except sqlite.TROUBLE as error:
                self._pause(error)
                self._no_reads_until = self._no_writes_until
        return {}

    def put(self, entries: Iterable[tuple[str, str, CacheEntry]]) -> None:
        """Store (scope, key, entry) triples, and drop what is too old to be of use."""
        rows = [
            (scope, key, kind, at, _crc(scope, key, value), value)
            for scope, key, (value, at, kind) in entries
        ]
        with self._lock:
            if not rows or time.monotonic() < self._no_writes_until:
                return
            try:
                # Private projects' names end up here.
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._use(lambda: self._write(rows))
            except sqlite.TROUBLE as error:
                self._pause(error)

    def _use(self, action: Callable[[], Result]) -> Result:
        def damaged(error: Exception) -> bool:
            return sqlite.is_damage(error) or sqlite.code_of(error) == sqlite3.SQLITE_ERROR

        return sqlite.repairing(self.path, _LOCK_WAIT, action, damaged, self._start_afresh)

    def _read(self, scope: str, keys: list[str]) -> dict[str, CacheEntry]:
        entries: dict[str, CacheEntry] = {}
        now = time.time()
        query = (
            f"SELECT value, stored_at, kind, crc FROM {_TABLE} WHERE scope = ? AND key = ?"
            " AND stored_at BETWEEN ? AND ? AND typeof(value) = 'blob'"
        )
        with closing(sqlite.connect(self.path, _LOCK_WAIT, "rwc")) as connection:
            connection.execute("BEGIN")
            for key in keys if _has_table(connection, self.path) else ():
                wanted = (scope, key, now - _MAX_AGE, now + _CLOCK_SLACK)
                row = connection.execute(query, wanted).fetchone()
                if row and _crc(scope, key, row[0]) == row[3]:
                    entries[key] = CacheEntry(*row[:3])
        return entries

    def _write(self, rows: Sequence[tuple[object, ...]]) -> None:
        with closing(sqlite.connect(self.path, _LOCK_WAIT, "rwc")) as connection:
            # Taking the write lock first makes concurrent runs queue; upgrading to it would fail.
            connection.execute("BEGIN IMMEDIATE")
            for statement in () if _has_table(connection, self.path) else _LAYOUT:
                connection.execute(statement)
            # Format 1 kept scanned lines that hold secrets.
            if is_old := sqlite.format_of(connection, self.path, FORMAT) == 1:
                scanned = "scope = 'tree' OR scope GLOB 'calls *'"
                connection.execute(f"DELETE FROM {_TABLE} WHERE {scanned}")
                connection.execute(_LAYOUT[-1])
            connection.executemany(f"REPLACE INTO {_TABLE} VALUES (?, ?, ?, ?, ?, ?)", rows)
            expired = time.time() - _MAX_AGE
            connection.execute(f"DELETE FROM {_TABLE} WHERE stored_at < ?", (expired,))
            connection.commit()
            if is_old:
                connection.execute("VACUUM")

    def _start_afresh(self) -> None:
        sqlite.remove(self.path)
        self._warn("was damaged, and starts afresh")

    def _pause(self, error: Exception) -> None:
        self._no_writes_until = time.monotonic() + _PAUSE_AFTER_TROUBLE
        self._warn(f"cannot be used ({sqlite.reason(error)}); carrying on without it")

    def _warn(self, what: str) -> None:
        if not self.warnings:
            self.warnings.append(f"the cache {self.path} {what}")


def cache_info() -> CacheInfo:
    path = cache_dir() / "cache.db"
    if not os.path.exists(path):
        return CacheInfo(path)
    size = 0
    try:
        size = path.stat().st_size
        with sqlite.holding(path, _LOCK_WAIT), closing(sqlite.connect(path, _LOCK_WAIT)) as db:
            db.execute("BEGIN")
            if not _has_table(db, path):
                return CacheInfo(path, size)
            found, absent, oldest = db.execute(
                "SELECT total(kind = 'found'), total(kind = 'absent'), min(stored_at)"
                f" FROM {_TABLE}"
            ).fetchone()
    except sqlite.TROUBLE as error:
        return CacheInfo(path, size, problem=str(error))
    return CacheInfo(path, size, int(found), int(absent), oldest)


def clear_cache() -> None:
    path = cache_dir() / "cache.db"
    try:
        if os.path.lexists(path):
            with sqlite.holding(path, _LOCK_WAIT, alone=True):
                sqlite.remove(path)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"{path}: the cache cannot be removed: {sqlite.reason(error)}") from None


@cache
def code_version(*parts: str) -> str:
    """Differs after an upgrade, an edit to these files and folders of the package, or any install
    beside the libraries that it uses."""
    package = os.path.dirname(slopguard.__file__)
    # Strictly, so that a part which has moved fails the tests and is not left out unnoticed.
    paths = [os.path.realpath(os.path.join(package, part), strict=True) for part in parts]
    facts: list[object] = [slopguard.__version__, sys.version, locale.getencoding()]
    with suppress(OSError):
        facts.append(os.stat(os.path.dirname(os.path.dirname(stdlibs.__file__))).st_mtime_ns)
    for path in paths:
        with suppress(OSError):
            if "." in os.path.basename(path):
                status = os.stat(path)
                facts += path, status.st_mtime_ns, status.st_ctime_ns, status.st_size
            else:
                names = sorted(name for name in os.listdir(path) if name != "__pycache__")
                paths += [os.path.join(path, name) for name in names]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _has_table(connection: sqlite3.Connection, path: Path) -> bool:
    sqlite.format_of(connection, path, FORMAT)
    query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    return connection.execute(query, (_TABLE,)).fetchone() is not None


def _crc(scope: str, key: str, value: bytes) -> int:
    """Of the key too: a damaged index can lead to another name's row."""
    return zlib.crc32(value, zlib.crc32(f"{scope} {key}".encode(errors="replace")))
