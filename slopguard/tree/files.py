"""Reads files for the readers: each once, regular files only, and none beyond the fence."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from slopguard import readers
from slopguard.model import Reading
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
        with open(path, "rb") as file:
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


class Files:
    def __init__(
        self, within: Path | None, environ: Mapping[str, str], *, deep: bool = False
    ) -> None:
        self.deep = deep
        self._within = real_path(within) if within else None
        self._environ = environ
        self._readings: dict[tuple[Path, str | None], Reading] = {}
        self._folders: dict[Path, Path] = {}
        self._names: dict[Path, list[str]] = {}

    @property
    def fence(self) -> Path | None:
        return self._within

    def locate(self, path: Path) -> Path:
        """Resolve a path, or raise UnreadableError if it is beyond the fence."""
        if "\0" in str(path):
            raise UnreadableError("it is not a valid path")
        # On Windows, merely resolving \\host\share contacts that host.
        if self._within and path.drive.lower() != self._within.drive.lower():
            raise UnreadableError(OUTSIDE)
        try:
            real = self._resolve(path)
        except (ValueError, OSError) as error:
            raise UnreadableError("it is not a valid path") from error
        if self._within and not is_inside(real, self._within):
            raise UnreadableError(OUTSIDE)
        return real

    def _resolve(self, path: Path) -> Path:
        """Resolving costs a system call for each part, and most files share their folder."""
        if path.name in ("", "..") or os.name == "nt" or os.path.islink(path):
            return real_path(path)
        folder = path.parent
        if folder not in self._folders:
            self._folders[folder] = real_path(folder)
        real = self._folders[folder]
        return path if real == folder else real / path.name

    def names_in(self, folder: Path) -> list[str]:
        """Empty if the folder cannot be listed."""
        if folder not in self._names:
            try:
                self._names[folder] = sorted(os.listdir(self.locate(folder)))
            except (OSError, UnreadableError):
                self._names[folder] = []
        return self._names[folder]

    def read(self, real: Path, form: str | None) -> Reading:
        """Read a file that `locate` gave. Its includes are not followed."""
        if (real, form) not in self._readings:
            data = read_regular_file(real)
            reading = readers.read(
                display(real), data, form=form, environ=self._environ, deep=self.deep
            )
            self._readings[real, form] = reading
        return self._readings[real, form]
