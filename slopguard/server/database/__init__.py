"""Opens SQLite or PostgreSQL, and brings its schema up to date."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

import alembic.command
import alembic.config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.sql import ColumnElement, Executable, func, select, text

from slopguard.core.errors import UsageError
from slopguard.server.database.tables import shared
from slopguard.store.disk import data_dir, make_private

MIGRATIONS = Path(__file__).with_name("migrations")
POOL = ContextVar("pool", default="site")
"""The pool that this context reads through, so that slow pages leave the index its connections."""
QUERY_SECONDS = 10.0
"""For an answer from PostgreSQL, and for a free connection. pip waits for 15."""
_READERS = {"index": 6, "site": 6, "health": 1, "stamps": 1}
_WRITERS = 5
_CONNECT_SECONDS = 5
_LOCK_SECONDS = 30
_LOCKS = {"schema": 0x736C6F70, "access": 0x736C6F71}  # Any numbers, the same on every replica.
_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}


class Database:
    def __init__(self, address: str | None = None) -> None:
        """Without an address, a SQLite file in the data folder. Raises UsageError."""
        url = _url(address)
        self.is_sqlite = url.drivername == "sqlite"
        self.label = url.set(query={}).render_as_string(hide_password=True)
        # A migration takes as long as the tables need, and so does the wait for another's.
        self._query_seconds: float | None = None
        # SQLite has one writer at a time. A queue for one connection is faster than its own lock,
        # which is polled for.
        writers = 1 if self.is_sqlite else _WRITERS
        self.engine = self._new_engine(url, writers, pool_pre_ping=not self.is_sqlite)
        # Without a transaction and a ping, a read is one round trip and not four.
        alone = {"isolation_level": "AUTOCOMMIT", "pool_reset_on_return": None}
        self._readers = {
            pool: self._new_engine(url, size, **alone) for pool, size in _READERS.items()
        }
        try:
            self._migrate()
            self._erase_old_rows()
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise UsageError(f"the database {self.label} cannot be used: {cause}") from None
        except CommandError:
            raise UsageError(f"the database {self.label} is from a newer slopguard") from None
        self._query_seconds = QUERY_SECONDS

    def close(self) -> None:
        for engine in (self.engine, *self._readers.values()):
            engine.dispose()

    def read(self, query: Executable, values: Mapping[str, Any] | None = None) -> Sequence[Any]:
        with self._readers[POOL.get()].connect() as connection:
            started = time.monotonic()
            try:
                return connection.execute(query, values).all()
            except DBAPIError as error:
                if not error.connection_invalidated or time.monotonic() - started >= QUERY_SECONDS:
                    raise
            connection.rollback()  # It was lost while idle, as in a restart of the database.
            return connection.execute(query, values).all()

    def count(self, table: Table, **equal: object) -> int:
        """Of the rows that have these values in their columns."""
        return int(self.read(select(func.count()).select_from(table).filter_by(**equal))[0][0])

    @contextmanager
    def writing(self, lock: Literal["schema", "access"] | None = None) -> Iterator[Connection]:
        """One transaction, which is on the disk when the block ends.

        Those with the same `lock` take turns, so that each sees the rows that the last one added.
        """
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A transaction that reads first would fail, not wait, if another wrote meanwhile.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif lock:
                connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCKS[lock]})"))
            if lock == "access":  # Replicas then forget whom they have let in.
                change = {"value": secrets.token_hex(8)}
                connection.execute(self.upsert(shared, {"kind": "access", "key": ""}, change))
            yield connection

    def write(self, statement: Executable) -> int:
        """In a transaction of its own. Returns the number of rows that it changed."""
        with self.writing() as connection:
            return connection.execute(statement).rowcount

    def share(self, values: Mapping[tuple[str, str], str]) -> None:
        """Sets values in the table `shared`, by kind and key."""
        if not values:
            return
        # In a fixed order, so that two replicas cannot wait for each other's rows.
        rows = [
            {"kind": kind, "key": key, "value": values[kind, key]} for kind, key in sorted(values)
        ]
        insert = self.insert(shared)
        upsert = insert.on_conflict_do_update(
            index_elements=["kind", "key"], set_={"value": insert.excluded.value}
        )
        with self.writing() as connection:
            connection.execute(upsert, rows)

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def upsert(
        self,
        table: Table,
        key: Mapping[str, Any],
        values: Mapping[str, Any],
        changes: Mapping[str, Any] | None = None,
        where: ColumnElement[bool] | None = None,
    ) -> sqlite.Insert | postgresql.Insert:
        """A row that exists gets the `changes`, which by default are the `values` of a new one."""
        insert = self.insert(table).values({**key, **values})
        return insert.on_conflict_do_update(
            index_elements=list(key), set_=changes or values, where=where
        )

    def secret(self, purpose: str) -> str:
        """A random value that is made once, and is the same on every replica."""
        row = {"kind": "secret", "key": purpose, "value": secrets.token_hex(32)}
        with self.writing() as connection:
            connection.execute(self.insert(shared).values(row).on_conflict_do_nothing())
            query = select(shared.c.value).where(shared.c.kind == "secret", shared.c.key == purpose)
            return str(connection.execute(query).scalar_one())

    def _new_engine(self, url: URL, size: int, **options: Any) -> Engine:
        options |= {"pool_size": size, "max_overflow": 0}
        if self.is_sqlite:
            engine = create_engine(url, connect_args={"timeout": _LOCK_SECONDS}, **options)
            event.listen(engine, "connect", _prepare_sqlite)
            return engine
        from slopguard.server.database.deadline import connect  # psycopg is slow to load.

        def on_connect(_dialect: object, _record: object, _: object, given: dict[str, Any]) -> Any:
            given = {"connect_timeout": _CONNECT_SECONDS, **given}
            return connect(lambda: self._query_seconds, given)

        engine = create_engine(url, pool_timeout=QUERY_SECONDS, **options)
        event.listen(engine, "do_connect", on_connect)
        return engine

    def _migrate(self) -> None:
        with self.writing("schema") as connection:
            config = alembic.config.Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            alembic.command.upgrade(config, "head")

    def _erase_old_rows(self) -> None:
        """After a migration that took secrets out. If it is cut short, the next start does it."""
        is_due = shared.c.kind == "vacuum"
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not connection.execute(select(shared).where(is_due)).all():
                return
            if self.is_sqlite:
                connection.exec_driver_sql("VACUUM")
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            else:  # The planner's statistics quote values too.
                connection.exec_driver_sql("VACUUM (FULL, ANALYZE) events, alerts, shared")
                is_busy = False
            if not is_busy:
                connection.execute(shared.delete().where(is_due))


def _url(address: str | None) -> URL:
    if not address:
        try:
            data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{data_dir()} cannot be made: {error.strerror}") from None
        return URL.create("sqlite", database=str(data_dir().absolute() / "server.db"))
    # The address is not quoted, since it may hold a password.
    expected = "--database: expected postgresql://HOST/NAME or sqlite:///PATH"
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise UsageError(expected) from None
    backend = url.get_backend_name()
    if backend not in _DRIVERS or (backend == "sqlite" and url.database in (None, "", ":memory:")):
        raise UsageError(expected)
    return url.set(drivername=_DRIVERS[backend])


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `writing` begins transactions itself.
    path = connection.execute("PRAGMA database_list").fetchone()[2]
    for suffix in ("", "-wal", "-shm"):
        make_private(Path(path + suffix))
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
