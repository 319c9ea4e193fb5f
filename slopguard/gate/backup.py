"""Puts a manifest and its lock back when a command does not go through."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from slopguard.core.errors import UsageError


class Backup:
    """Restores the files on leaving, unless it has been discarded."""

    def __init__(self, paths: Iterable[Path], say: Callable[[str], None]) -> None:
        self._say = say
        try:
            self._contents = {path: _read(path) for path in paths}
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()

    def restore(self) -> None:
        for path, content in self._contents.items():
            try:
                if content is None:
                    path.unlink(missing_ok=True)
                elif content != _read(path):
                    path.write_bytes(content)  # In place, which keeps its mode and links.
            except OSError as error:
                self._say(f"could not restore {path}: {error.strerror}")

    def discard(self) -> None:
        self._contents = {}


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
