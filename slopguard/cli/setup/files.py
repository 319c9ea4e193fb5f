"""Reads and replaces the user's text files without altering a byte that is not meant."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slopguard.core.errors import UsageError
from slopguard.store.atomic import write_atomically


def read_text(path: Path) -> str | None:
    with reporting(path, "read"):
        try:
            return path.read_bytes().decode(errors="surrogateescape")
        except FileNotFoundError:
            return None


def write_text(path: Path, text: str, mode: int | None = None) -> None:
    write_atomically(path, text.encode(errors="surrogateescape"), mode=mode)


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


@contextmanager
def reporting(path: Path, done: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path}: cannot be {done}: {error.strerror}") from None
