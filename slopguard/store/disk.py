"""Paths and regular files, with faults that a person can read."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from slopguard.readers.limits import MAX_FILE_BYTES

OUTSIDE = "it leads outside the scanned tree"


class UnreadableError(Exception):
    """The message is a clause that gives the cause, and none of the content."""


def display(path: Path) -> str:
    """The path as reports show it."""
    try:
        return os.path.relpath(path).replace(os.sep, "/")
    except (ValueError, OSError):  # Another drive, or the working folder is gone.
        return path.as_posix()


def real_path(path: Path) -> Path:
    # Unlike Path.resolve, this does not raise on a symlink loop.
    return Path(os.path.realpath(path))


def is_inside(real: Path, tree: Path) -> bool:
    """Whether a resolved path is part of the tree. Git's own folder is not: it may hold tokens."""
    depth = len(tree.parts)
    return real.is_relative_to(tree) and ".git" not in map(str.lower, real.parts[depth:])


def cause(error: OSError) -> str:
    text = error.strerror or type(error).__name__
    return text[0].lower() + text[1:]


def read_regular_file(path: Path) -> bytes:
    try:
        # Looked at first, since opening a FIFO or a device can block or have effects.
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
            raise UnreadableError(f"it is {kind}")
        with open(path, "rb", buffering=0) as file:
            return read_limited(file)
    except OSError as error:
        raise UnreadableError(cause(error)) from error


def read_limited(file: BinaryIO) -> bytes:
    data = bytearray()
    while chunk := file.read(1 << 16):
        data += chunk
        if len(data) > MAX_FILE_BYTES:
            raise UnreadableError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return bytes(data)
