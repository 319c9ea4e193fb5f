"""history.db: what earlier runs saw. It is user data: versioned, migrated and never dropped."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from slopguard.core.text import redact
from slopguard.store import sqlite
from slopguard.store.disk import data_dir
from slopguard.store.sqlite import Damaged

if TYPE_CHECKING:
    from sqlite_utils import Database

Result = TypeVar("Result")

_LOCK_WAIT = 10.0
_VACUUM_IS_DUE = 1
"""As the file's `application_id`: a migration has removed secrets, whose bytes are still in it."""


class History:
    """Thread-safe. Trouble with the file is reported in `warnings`, and the run goes on."""

    def __init__(self, path: Path | None = None, *, wait: float | None = None) -> None:
        """`wait` is how many seconds to queue behind other runs."""
        self.path = (path or data_dir() / "history.db").absolute()
        self.warnings: list[str] = []
        self.trouble: str | None = None
        """Why the file could not be read or written."""
        self._wait = _LOCK_WAIT if wait is None else wait
        self._lock = threading.RLock()
        self._readable = self._writable = True

    def read(self, query: Callable[[sqlite3.Connection], Result]) -> Result | None:
        """None if there is no history yet, or none that can be read."""
        with self._lock:
            try:
                if self._readable and self._exists():
                    return self._use(query, writing=False)
            except sqlite.TROUBLE as error:
                self._readable = False
                self._warn(error, "read")
            return None

    def write(self, change: Callable[[sqlite3.Connection], Result]) -> Result | None:
        """Run `change` in one transaction. None if the file cannot be written."""
        with self._lock:
            if not (self._readable and self._writable):
                return None
            try:
                if not self._exists():
                    import sqlite_utils  # noqa: F401  Slow, so not while others wait for the lock.

                    self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    with sqlite.holding(self.path, self._wait, alone=True):
                        self._create()
                return self._use(change, writing=True)
            except sqlite.TROUBLE as error:
                self._writable = False
                self._warn(error, "written")
            return None

    def _exists(self) -> bool:
        try:
            self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def _use(self, work: Callable[[sqlite3.Connection], Result], *, writing: bool) -> Result:
        def action() -> Result:
            with closing(sqlite.connect(self.path, self._wait)) as connection:
                found = self._begin(connection, writing)
                try:
                    _migrate(connection, found, FORMAT)
                    result = work(connection)
                except sqlite3.Error as error:
                    connection.rollback()
                    # A mistake in our own SQL has the same code, and must not cost the history.
                    if sqlite.code_of(error) == sqlite3.SQLITE_ERROR:
                        _check_tables(connection, found)
                    raise
                connection.commit()
                if writing or found < FORMAT:
                    _erase_old_rows(connection)
                return result

        return sqlite.repairing(self.path, self._wait, action, sqlite.is_damage, self._set_aside)

    def _begin(self, connection: sqlite3.Connection, writing: bool) -> int:
        # Taking the write lock first makes concurrent runs queue, and migrate one at a time.
        connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        found = sqlite.format_of(connection, self.path, FORMAT)
        if found == 0:
            raise Damaged("it is empty, or is no history")
        if found < FORMAT and not writing:
            connection.rollback()
            return self._begin(connection, writing=True)
        return found

    def _create(self) -> None:
        """The file appears whole, so an empty one is known to have lost its contents."""
        if self._exists():
            return
        target = Path(os.path.realpath(self.path))
        draft = Path(f"{target}.new")
        sqlite.remove(draft)
        try:
            with closing(sqlite.connect(draft, self._wait, "rwc")) as connection:
                connection.executescript("PRAGMA journal_mode = OFF; BEGIN")
                _migrate(connection, 0, FORMAT)
                connection.execute("PRAGMA application_id = 0")
                connection.commit()
            Path(f"{target}-journal").unlink(missing_ok=True)  # Of a file that the user deleted.
            os.replace(draft, target)
        finally:
            sqlite.remove(draft)

    def _set_aside(self) -> None:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        names = (f"{self.path}.damaged-{stamp}-{number}" for number in count(1))
        aside = next(name for name in names if not os.path.lexists(name))
        with suppress(FileNotFoundError):
            os.rename(f"{self.path}-journal", f"{aside}-journal")
        os.rename(self.path, aside)
        self.warnings.append(
            f"the history was damaged and is set aside as {aside}; names that were seen "
            "missing, and earlier owners, are no longer known"
        )
        self._create()

    def _warn(self, error: Exception, action: str) -> None:
        self.trouble = f"the history {self.path} cannot be {action} ({sqlite.reason(error)})"
        self.warnings.append(
            f"{self.trouble}, so a name that gets registered or changes hands may go unnoticed"
        )


def index_key(url: str) -> str:
    """What stands for an index in a history. A longer path may hold a token, so it is hashed."""
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    if scheme == "file" or path in ("", "simple/"):
        return url
    return f"{scheme}://{host}/{hashlib.sha256(path.encode(errors='replace')).hexdigest()[:32]}/"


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


def _format_2(database: Database) -> None:
    link = {"index_url": str, "name": str, "source": str, "version": str}
    database.table("links").create(link, pk=tuple(link))


def _format_3(database: Database) -> None:
    texts = ("name", "version", "verdict", "rules", "source", "command", "folder", "approval")
    event = {"key": str, "time": float, **dict.fromkeys(texts, str), "cached": int}
    delivery = {"owed_to": str, "rejections": int}
    database.table("events").create(event | delivery, pk="key", defaults={"rejections": 0})
    database.execute("CREATE INDEX events_by_time ON events (time)")
    database.execute("CREATE INDEX events_by_name ON events (name, time)")
    database.execute("CREATE INDEX events_owed ON events (owed_to) WHERE owed_to IS NOT NULL")
    approval = {"name": str, "origin": str, "terms": str}
    database.table("approval_uses").create(approval | {"used_at": float}, pk=tuple(approval))


def _format_4(database: Database) -> None:
    """Takes out programs' arguments, and the tokens in indexes' paths."""

    def rewrite(table: str, column: str, clean: Callable[[str], str]) -> None:
        query = f"SELECT {column}, rowid FROM {table} WHERE typeof({column}) = 'text'"
        rows, clean = database.execute(query).fetchall(), cache(clean)
        changes = [(clean(old), row) for old, row in rows if clean(old) != old]
        database.conn.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changes)

    for table in ("missing", "holders", "links", "watched"):
        rewrite(table, "index_url", index_key)
    from slopguard.readers.shell.own_words import own_words_of  # Only this step needs the grammars.

    rewrite("events", "command", own_words_of)
    for table, column in (("events", "name"), ("events", "approval"), ("outbox", "text")):
        rewrite(table, column, redact)
    rewrite("watched", "state", _redact_json)
    database.execute(f"PRAGMA application_id = {_VACUUM_IS_DUE}")


def _format_5(database: Database) -> None:
    database.execute("ALTER TABLE holders ADD COLUMN upload_before_change FLOAT")


def _redact_json(stored: str) -> str:
    def clean(string: re.Match[str]) -> str:
        return json.dumps(redact(json.loads(string[0])))

    with suppress(ValueError):
        return re.sub(r'"(?:[^"\\]|\\.)*+"', clean, stored)
    return ""


# Step n takes a file from format n - 1 to n. A released step never changes.
_MIGRATIONS = (_format_1, _format_2, _format_3, _format_4, _format_5)
FORMAT = len(_MIGRATIONS)


def _migrate(connection: sqlite3.Connection, found: int, wanted: int) -> None:
    """Inside the caller's transaction, which no step can end: all steps happen, or none."""
    if found == wanted:
        return
    from sqlite_utils import Database

    def forbid_commit(action: int, word: str | None, *_: str | None) -> int:
        commits = action == sqlite3.SQLITE_TRANSACTION and word == "COMMIT"
        return sqlite3.SQLITE_DENY if commits else sqlite3.SQLITE_OK

    database = Database(connection, execute_plugins=False)
    connection.set_authorizer(forbid_commit)
    try:
        for step in _MIGRATIONS[found:wanted]:
            step(database)
    finally:
        connection.set_authorizer(None)
    connection.execute(f"PRAGMA user_version = {wanted}")


def _erase_old_rows(connection: sqlite3.Connection) -> None:
    """Their bytes stay in the file's unused space. If this is cut short, the next write does it."""
    with suppress(sqlite3.Error):
        if connection.execute("PRAGMA application_id").fetchone()[0] == _VACUUM_IS_DUE:
            connection.executescript("VACUUM; PRAGMA application_id = 0")


def _check_tables(connection: sqlite3.Connection, found: int) -> None:
    query = (
        "SELECT tables.name, columns.name FROM sqlite_master AS tables,"
        " pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'"
    )
    with closing(sqlite3.connect(":memory:")) as model:
        model.execute("BEGIN")
        _migrate(model, 0, found)
        if not set(model.execute(query)) <= set(connection.execute(query)):
            raise Damaged("it lacks a table or a column")
