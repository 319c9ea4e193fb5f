"""Reads and replaces the user's text files without altering a byte that is not meant."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slopguard.errors import UsageError


def read_text(path: Path) -> str | None:
    with reporting(path, "read"):
        try:
            return path.read_bytes().decode(errors="surrogateescape")
        except FileNotFoundError:
            return None


def write_text(path: Path, text: str, mode: int | None = None) -> None:
    """All or nothing. A link stays a link, and an existing file keeps its mode."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    with reporting(path, "written"):
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            if mode is not None:
                draft.chmod(mode)
            draft.write_bytes(text.encode(errors="surrogateescape"))
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


@contextmanager
def reporting(path: Path, done: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path}: cannot be {done}: {error.strerror}") from None
