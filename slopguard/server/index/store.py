"""A folder of files that stays within a size. The least recently used goes first."""

import errno
import hashlib
import os
import re
import tempfile
import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from slopguard.store.disk import make_private_folder

_PARTIAL = "draft-"
_KEY = re.compile("[0-9a-f]{64}")


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Store:
    """Thread-safe. A file appears under its key whole, or not at all."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.folder, self._most_bytes = folder, most_bytes
        self._sizes: OrderedDict[str, int] = OrderedDict()
        self._kept_bytes = self._part_bytes = 0
        self._lock = threading.Lock()
        found = []
        with suppress(OSError):
            for entry in os.scandir(folder):
                if entry.name.startswith(_PARTIAL):  # A crash left it.
                    os.unlink(entry)
                elif _KEY.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime_ns, entry.name, entry.stat().st_size))
        for _, key, size in sorted(found):
            self._note(key, size)
        self._reserve(0)

    def __contains__(self, key: str) -> bool:
        return key in self._sizes

    def open(self, key: str) -> BinaryIO | None:
        """Counts as a use. What is open stays readable though it is removed."""
        try:
            file = open(self.folder / key, "rb", buffering=0)  # noqa: SIM115
        except OSError:
            return None
        self._note(key, size_of(file))
        with suppress(OSError):
            os.utime(file.name)  # So that the order survives a restart.
        return file

    def put(self, key: str, data: bytes) -> None:
        """Raises OSError."""
        part = PartialFile(self, len(data))
        try:
            part.write(data)
            part.keep(key)
        finally:
            part.close()

    def remove(self, key: str) -> None:
        with self._lock:
            self._remove(key)

    def _remove(self, key: str) -> None:
        self._kept_bytes -= self._sizes.pop(key, 0)
        with suppress(OSError):
            os.unlink(self.folder / key)

    def _note(self, key: str, size: int) -> None:
        with self._lock:
            self._kept_bytes += size - self._sizes.pop(key, 0)
            self._sizes[key] = size

    def _reserve(self, size: int) -> None:
        """Makes room for more of a partial file, or gives room back. Raises OSError."""
        with self._lock:
            if self._part_bytes + size > self._most_bytes:
                raise OSError(errno.EFBIG, "it does not fit into --store-gigabytes")
            self._part_bytes += size
            while self._kept_bytes + self._part_bytes > self._most_bytes:
                self._remove(next(iter(self._sizes)))


class PartialFile:
    """A file that is being written. It counts towards the store's size. Raises OSError."""

    def __init__(self, store: Store, expected_bytes: int) -> None:
        self._store, self._reserved = store, expected_bytes
        self.size = 0
        store._reserve(expected_bytes)
        try:
            make_private_folder(store.folder)
            descriptor, self.path = tempfile.mkstemp(prefix=_PARTIAL, dir=store.folder)
        except OSError:
            store._reserve(-expected_bytes)
            raise
        self._file = open(descriptor, "wb")  # noqa: SIM115

    def write(self, data: bytes) -> None:
        if (more := self.size + len(data) - self._reserved) > 0:
            self._store._reserve(more)
            self._reserved += more
        self._file.write(data)
        self._file.flush()
        self.size += len(data)

    def sync(self) -> None:
        """After this, no power cut can leave a part of the file under its key."""
        os.fsync(self._file.fileno())

    def keep(self, key: str) -> None:
        self._file.close()
        os.replace(self.path, self._store.folder / key)
        self.close()
        self._store._note(key, self.size)
        self._store._reserve(0)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            os.unlink(self.path)
        self._store._reserve(-self._reserved)
        self._reserved = 0


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size
