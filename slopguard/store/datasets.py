"""The data that was fetched: one SQLite file a source, replaced whole and never edited."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.core.model import DAY
from slopguard.core.text import redact
from slopguard.store import sqlite
from slopguard.store.disk import data_dir, replace

FORMAT = 1
RANKS = "ranks"
MALWARE = "malware"
WHOLE = ""
"""The key of a data set that is always read whole."""

_LAYOUT = f"""
PRAGMA journal_mode = OFF;
PRAGMA user_version = {FORMAT};
CREATE TABLE about_1 (source TEXT, fetched_at REAL, dated REAL, size INTEGER);
CREATE TABLE entries_1 (key TEXT PRIMARY KEY, value BLOB, crc INTEGER) WITHOUT ROWID;
"""


class Unreadable(Exception):
    """The file is there but cannot be used. The message is the cause."""


class About(NamedTuple):
    source: str
    """Without credentials."""
    fetched_at: float
    dated: float
    """The time that the data describes. A copy carried in by hand is older than its fetch."""
    size: int


class Dataset:
    """Thread-safe. No file is held open between calls, which on Windows would bar an update."""

    def __init__(self, name: str) -> None:
        self.path = folder() / f"{name}.db"

    def about(self) -> About | None:
        """None if it was never fetched."""
        try:
            self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Unreadable(error.strerror) from None
        row = self._row("SELECT source, fetched_at, dated, size FROM about_1")
        if row is None or tuple(map(type, row)) != (str, float, float, int):
            raise Unreadable("the file is damaged")
        return About(*row)

    def about_if_readable(self) -> About | None:
        with suppress(Unreadable):
            return self.about()
        return None

    def get(self, key: str) -> str | None:
        row = self._row("SELECT value, crc FROM entries_1 WHERE key = ?", key)
        return None if row is None else _checked(*row)

    def all_keys(self) -> set[str]:
        # One row of text loads several times faster than a row a key.
        [keys] = self._row("SELECT group_concat(key, char(10)) FROM entries_1")
        return set((keys or "").split("\n"))

    def entries(self) -> dict[str, str]:
        rows = self._rows("SELECT key, value, crc FROM entries_1 ORDER BY key")
        return {key: _checked(value, crc) for key, value, crc in rows}

    def whole(self) -> str:
        if (text := self.get(WHOLE)) is None:
            raise Unreadable("the file is damaged")
        return text

    def replace(self, about: About, entries: Mapping[str, str]) -> None:
        """All or nothing. Raises OSError."""
        try:
            self.about()
        except Unreadable as fault:
            if isinstance(fault.__cause__, sqlite.TooNew):
                raise OSError(None, f"{self.path.name}: {fault}; upgrade, or delete it") from None
        about = about._replace(source=redact(about.source))
        values = ((key, entries[key].encode(errors="replace")) for key in sorted(entries))
        with scratch_file() as draft:
            try:
                with closing(sqlite3.connect(draft)) as connection:
                    connection.executescript(_LAYOUT)
                    connection.execute("INSERT INTO about_1 VALUES (?, ?, ?, ?)", about)
                    connection.executemany(
                        "INSERT INTO entries_1 VALUES (?, ?, ?)",
                        ((key, value, zlib.crc32(value)) for key, value in values),
                    )
                    connection.commit()  # Which also syncs the file.
            except sqlite3.Error as error:
                raise OSError(None, str(error)) from None
            replace(draft, self.path)

    def _row(self, query: str, *values: str) -> Any:
        return next(iter(self._rows(query, *values)), None)

    def _rows(self, query: str, *values: str) -> list[Any]:
        try:
            with closing(sqlite.connect_immutable(self.path)) as connection:
                sqlite.format_of(connection, self.path, FORMAT)
                return connection.execute(query, values).fetchall()
        except sqlite.TROUBLE as error:
            raise Unreadable(str(error)) from error


def _checked(value: object, crc: object) -> str:
    if not isinstance(value, bytes) or zlib.crc32(value) != crc:
        raise Unreadable("the file is damaged")
    return value.decode()


def folder() -> Path:
    return data_dir().absolute() / "datasets"


def make_folder() -> None:
    data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder().mkdir(exist_ok=True)


@contextmanager
def scratch_file() -> Iterator[Path]:
    """An empty file on the store's own disk. Also sweeps up after updates that were killed."""
    make_folder()
    for left in folder().glob("*.part"):
        with suppress(OSError):
            if left.stat().st_mtime < time.time() - DAY:
                left.unlink()
    path = folder() / f"{os.urandom(8).hex()}.part"
    try:
        path.touch(exist_ok=False)
        yield path
    finally:
        path.unlink(missing_ok=True)
