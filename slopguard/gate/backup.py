"""Undoes what an installer wrote to a manifest and its lock when a command does not go through."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import Self

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.gate.edits import undo
from slopguard.store.atomic import write_atomically
from slopguard.store.paths import cache_dir

_WATCH_SECONDS = 0.05


class Backup:
    """Restores the files on leaving, unless it has been discarded."""

    def __init__(
        self, paths: Iterable[Path], say: Callable[[str], None], names: Set[Name] | None = None
    ) -> None:
        """`names` are all the projects that the command adds or removes, if they are known."""
        self._say, self._names = say, names
        self._last_changed: dict[Path, bytes] = {}
        self._left = threading.Event()
        try:
            self._contents = {path: _read(path) for path in paths}
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from error

    def __enter__(self) -> Self:
        edited = {path: old for path, old in self._contents.items() if path.suffix != ".lock"}
        if edited:
            threading.Thread(target=self._watch, args=(edited,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self.restore()

    def restore(self) -> None:
        for path, before in self._contents.items():
            try:
                self._restore(path, before)
            except OSError as error:
                self._say(f"could not restore {path}: {error.strerror}")
            except UsageError as error:
                self._say(f"could not restore {path}: {error}")

    def discard(self) -> None:
        self._contents = {}

    def _watch(self, contents: dict[Path, bytes | None]) -> None:
        """uv rolls a file back whole, and with it whatever the user has written since."""
        while not self._left.wait(_WATCH_SECONDS):
            for path, before in contents.items():
                with suppress(OSError):
                    if (now := _read(path)) and now != before:
                        self._last_changed[path] = now

    def _restore(self, path: Path, before: bytes | None) -> None:
        on_disk = now = _read(path)
        if now == before and (seen := self._last_changed.pop(path, None)):
            # With both hands' edits in it, it was the installer that put the file back.
            now = seen if undo(path.name, before, seen, self._names)[0] not in (seen, now) else now
        content, is_certain = undo(path.name, before, now, self._names)
        if now and not is_certain:
            copy = cache_dir() / "undone" / hashlib.sha256(now).hexdigest()[:12] / path.name
            write_atomically(copy, now, mode=0o600)
            self._say(f"undid changes to {path}; in case some were yours, a copy is at {copy}")
        if content is None:
            path.unlink(missing_ok=True)
        elif content != on_disk:
            write_atomically(path, content)


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
