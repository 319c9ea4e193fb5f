"""A source of data is an http or https address, or else the absolute path of a file."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from urllib.parse import urlsplit

from slopguard.core.safety import printable

MEGABYTE = 2**20


class Unusable(Exception):
    """What is wrong with a source, as a predicate: "is empty"."""


def is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def label(source: str) -> str:
    """Fit to show and store: credentials may lie in an address's user part or its query."""
    if is_address(source):
        parts = urlsplit(source)
        return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
    path, here = Path(source), Path.cwd()
    return printable(str(path.relative_to(here) if path.is_relative_to(here) else path))


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Unusable(f"is larger than {limit // MEGABYTE} MB")


def local_file(source: str, limit: int) -> Path:
    try:
        status = os.stat(source)
    except OSError as error:
        raise Unusable(f"cannot be read: {error.strerror}") from None
    if not stat.S_ISREG(status.st_mode):  # A pipe or a device might never end.
        raise Unusable("is not a regular file")
    check_size(status.st_size, limit)
    return Path(source)
