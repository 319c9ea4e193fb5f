"""history.db: what earlier runs saw. It is user data: versioned, migrated and never dropped."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from slopguard.store.paths import data_dir

if TYPE_CHECKING:
    from sqlite_utils import Database

Result = TypeVar("Result")

_LOCK_WAIT = 10.0


def _format_1(database: Database) -> None:
    key = ("index_url", "name")
    database.table("missing").create({"index_url": str, "name": str, "first_seen": float}, pk=key)
    holders = {
        "index_url": str,
        "name": str,
        "holders": str,
        "held_since": float,
        "earlier_holders": str,
        "changed_at": float,
    }
    database.table("holders").create(holders, pk=key)
    watched = {"index_url": str, "target": str, "named_at": float, "state": str}
    database.table("watched").create(watched, pk=("index_url", "target"))
    database.table("passes").create({"time": float, "block": int, "unverified": int, "warn": int})
    database.table("outbox").create({"rank": int, "text": str, "changes": int})


# Step n takes a file from format n - 1 to n. A released step never changes.
_MIGRATIONS: tuple[Callable[[Database], None], ...] = (_format_1,)
FORMAT = len(_MIGRATIONS)


class _TooNew(Exception):
    pass


class History:
    """Thread-safe. Trouble with the file is reported in `warnings`, and the run goes on."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or data_dir() / "history.db").absolute()
        self.warnings: list[str] = []
        self._lock = threading.RLock()
        self._readable = self._writable = True

    def read(self, query: Callable[[sqlite3.Connection], Result]) -> Result | None:
        """None if there is no history yet, or none that can be read."""
        with self._lock:
            if not self._readable or not os.path.exists(self.path):
                return None
            try:
                with closing(self._connect("rw")) as connection:
                    found = self._format_of(connection)
                    if found in (0, FORMAT):
                        return query(connection) if found else None
                return self.write(query)
            except (sqlite3.Error, OSError, UnicodeError, _TooNew) as error:
                self._readable = self._recover(error, "read")
                return None

    def write(self, change: Callable[[sqlite3.Connection], Result]) -> Result | None:
        """Run `change` in one transaction. None if the file cannot be written."""
        with self._lock:
            for _ in range(2):
                if not (self._readable and self._writable):
                    break
                try:
                    with self._transaction() as connection:
                        return change(connection)
                except (sqlite3.Error, OSError, UnicodeError, _TooNew) as error:
                    self._writable = self._recover(error, "written")
            return None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(self._connect("rwc")) as connection:
            # Taking the write lock first makes concurrent runs queue, and migrate one at a time.
            connection.execute("BEGIN IMMEDIATE")
            if steps := _MIGRATIONS[self._format_of(connection) :]:
                from sqlite_utils import Database

                database = Database(connection, execute_plugins=False)
                for step in steps:
                    step(database)
                connection.execute(f"PRAGMA user_version = {FORMAT}")
            yield connection
            connection.commit()

    def _connect(self, mode: str) -> sqlite3.Connection:
        # Readers ask for "rw" too, so that they can roll back what a killed writer left.
        return sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", _LOCK_WAIT, uri=True)

    def _format_of(self, connection: sqlite3.Connection) -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if not 0 <= found <= FORMAT:
            raise _TooNew(f"it has format {found}, from a newer slopguard, and was left untouched")
        return found

    def _recover(self, error: Exception, action: str) -> bool:
        """Report the trouble, and set a damaged file aside. True if a new one can be started."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(
            error, UnicodeError
        ):
            aside = f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
            try:
                os.rename(self.path, aside)
                if os.path.exists(f"{self.path}-journal"):
                    os.rename(f"{self.path}-journal", f"{aside}-journal")
            except OSError:
                pass
            else:
                self.warnings.append(
                    f"the history was damaged and is set aside as {aside}; names that were seen "
                    "missing, and earlier owners, are no longer known"
                )
                return True
        cause = getattr(error, "strerror", None) or error
        self.warnings.append(
            f"the history {self.path} cannot be {action} ({cause}), so a name that gets "
            "registered or changes hands may go unnoticed"
        )
        return False
