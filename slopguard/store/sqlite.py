"""Opens, locks and repairs slopguard's SQLite files."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from slopguard.store.disk import make_private, make_stored_files_private

Result = TypeVar("Result")


class Damaged(Exception):
    """Damage that SQLite itself does not notice."""


class TooNew(Exception):
    def __init__(self, found: int) -> None:
        super().__init__(f"it has format {found}, from a newer slopguard, and was left untouched")


TROUBLE = (sqlite3.Error, OSError, UnicodeError, Damaged, TooNew)


def uri_of(path: Path) -> str:
    """SQLite refuses a host, so that of a Windows network share goes into the path."""
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri())


def connect(path: Path, wait: float, mode: str = "rw") -> sqlite3.Connection:
    # Readers ask for "rw" too, so that they can roll back what a killed writer left.
    connection = sqlite3.connect(f"{uri_of(path.absolute())}?mode={mode}", timeout=wait, uri=True)
    # A new file is still empty here, and its journal will get the same mode.
    if make_private(path):
        make_stored_files_private()
    return connection


def connect_immutable(path: Path, *, shared: bool = False) -> sqlite3.Connection:
    """This takes no file locks, so a read-only installation works. `shared` is among threads."""
    address = f"{uri_of(path.absolute())}?mode=ro&immutable=1"
    return sqlite3.connect(address, uri=True, check_same_thread=not shared)


def format_of(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    """Call it inside a transaction, so that no writer is changing the file's size."""
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > newest:
        raise TooNew(found)
    # SQLite would read what is missing of the last page as zeros.
    if found < 0 or path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
        raise Damaged("the file is damaged")
    return found


def repairing(
    path: Path,
    wait: float,
    action: Callable[[], Result],
    damaged: Callable[[Exception], bool],
    replace: Callable[[], None],
) -> Result:
    """Run `action`; if the file is damaged, `replace` it and run it again."""
    try:
        with holding(path, wait):
            return action()
    except TROUBLE as error:
        if not damaged(error):
            raise
    with holding(path, wait, alone=True):
        try:
            return action()  # Another run may have put a good file there meanwhile.
        except TROUBLE as error:
            if not damaged(error):
                raise
        replace()
        return action()


@contextmanager
def holding(path: Path, wait: float, *, alone: bool = False) -> Iterator[None]:
    """All who use a file share its lock; whoever moves it holds the lock alone.

    SQLite finds a journal by name, so a connection to a file that was moved would take the new
    file's. The lock is an empty database, which works everywhere and dies with its process.
    """
    lock_path = path.with_suffix(".lock")
    with ExitStack() as held:
        try:
            with suppress(OSError):
                if lock_path.stat().st_size:
                    os.truncate(lock_path, 0)
            lock = held.enter_context(closing(sqlite3.connect(lock_path, timeout=wait)))
            if alone:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            else:
                lock.executescript("BEGIN; PRAGMA user_version")
        except sqlite3.Error as error:
            # A folder that cannot be written may still be read.
            if alone or code_of(error) == sqlite3.SQLITE_BUSY:
                raise
        yield


def try_to_hold(held: ExitStack, path: Path, wait: float) -> bool:
    """Takes the lock alone, until `held` is closed. False if another has it."""
    try:
        held.enter_context(holding(path, wait, alone=True))
    except sqlite3.Error as error:
        if code_of(error) != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def code_of(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: Exception) -> bool:
    return (
        isinstance(error, Damaged | UnicodeDecodeError)
        or code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or str(error).startswith(("Could not decode to UTF-8", "unsupported file format"))
    )


def reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def remove(path: Path) -> None:
    for suffix in ("-journal", ""):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(f"{path}{suffix}")
