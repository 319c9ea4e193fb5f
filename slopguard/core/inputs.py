"""Records what a run's result depends on: each file that it reads or looks for, and the time.

Python reports every `open` and listing to an audit hook, so no reader has to announce itself.
Whether a record still holds is asked before every `uv run`, so only built-in modules are loaded.
"""

from __future__ import annotations

import os
import stat
import sys
import time
from _blake2 import blake2b  # hashlib would load OpenSSL.
from os import lstat as _real_lstat
from os import stat as _real_stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Look = tuple[str, str]
    """A way of looking, and a path. A relative one holds only in the same working folder."""
    Seen = tuple[object, object]
    """A stamp that shows without reading that nothing has changed, if any; and what was found."""

# A file written this recently could change again within one tick of its clock.
SETTLING_NS = 2_000_000_000

READ, LIST, STAT, LSTAT = "read", "list", "stat", "lstat"
_EVENTS = {"open": READ, "sqlite3.connect": READ, "os.listdir": LIST, "os.scandir": LIST}
_TEMPORARY = ("tempfile.mkdtemp", "tempfile.mkstemp")
# A file's digest lets it be written anew, and stands in for a stamp that is too recent.
_QUICKLY_HASHED, _LARGEST_HASHED = 64 << 10, 8 << 20
_SQLITE_HEADER = 100  # It counts the database's changes.


class Record:
    def __init__(self) -> None:
        self.seen: dict[Look, Seen] = {}
        """As things were when the run first looked."""
        self.started = time.time()
        self.expires = float("inf")
        self._ignored: tuple[str, ...] = ()

    def look(self, way: str, target: Any) -> None:
        if isinstance(target, int):
            if target == 0:
                expire()
            return
        path = os.fsdecode(target or ".")
        if (way, path) in self.seen or path.startswith(self._ignored) or path == os.devnull:
            return
        if path.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/")):
            expire()  # These cannot be read twice.
            return
        self.seen[way, path] = (None, None)  # Looking causes the same event again.
        self.seen[way, path] = observe(way, path)

    def ignore(self, *prefixes: str) -> None:
        self._ignored += prefixes

    def inputs(self) -> dict[Look, Seen]:
        """A file that was read counts by its content alone, so it may be written anew."""
        seen = dict(self.seen)
        return {
            (way, path): each
            for (way, path), each in seen.items()
            if not path.startswith(self._ignored) and not (way == STAT and (READ, path) in seen)
        }


_record: Record | None = None


def start() -> None:
    """Once in a process: an audit hook cannot be removed."""
    global _record
    _record = Record()
    sys.addaudithook(_on_event)
    # Asking whether a file exists causes no audit event.
    for way, real in ((STAT, _real_stat), (LSTAT, _real_lstat)):
        setattr(os, way, watched := _watched(way, real))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if real in able:
                able.add(watched)


def stop() -> Record | None:
    global _record
    record, _record = _record, None
    return record


def is_reusable() -> bool:
    """Whether this run is recorded, and nothing so far speaks against reusing its result."""
    return _record is not None


def depend_on(*paths: str | os.PathLike[str]) -> None:
    """For files that only another program reads."""
    for path in paths if _record else ():
        _on_look(READ, path)


def ignore(*prefixes: str) -> None:
    """For paths that the run uses and that decide nothing."""
    if record := _record:
        record.ignore(*prefixes)


def expire(at: float = 0.0) -> None:
    """The result holds no longer than this. Without a time, it must not be reused at all."""
    if at <= time.time():
        stop()
    elif record := _record:
        record.expires = min(record.expires, at)


def observe(way: str, path: str) -> Seen:
    try:
        status = (_real_lstat if way == LSTAT else _real_stat)(path)
        is_settled = time.time_ns() - SETTLING_NS > max(status.st_ctime_ns, status.st_mtime_ns)
        # File systems that count whole seconds often make the change time up.
        is_reliable = is_settled and status.st_ctime_ns % 1_000_000_000
        if not is_reliable:
            return None, _found(way, path, status)
        is_large = way == READ and status.st_size > _QUICKLY_HASHED
        return _stamp(status), None if is_large else _found(way, path, status)
    except (OSError, ValueError) as error:
        return None, type(error).__name__


def first_change(inputs: dict[Look, Seen]) -> str | None:
    """The path of an input that is no longer as it was."""
    for (way, path), (stamp, found) in inputs.items():
        try:
            status = (_real_lstat if way == LSTAT else _real_stat)(path)
            if _stamp(status) != stamp and _found(way, path, status) != found:
                return path
        except (OSError, ValueError) as error:
            if type(error).__name__ != found:
                return path
    return None


def stamps(paths: Sequence[str]) -> list[object]:
    """They differ once one of the files has been touched, made or removed."""
    return [_stamp(_real_stat(path)) if os.access(path, os.F_OK) else None for path in paths]


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=20).hexdigest()


def _stamp(status: os.stat_result) -> object:
    """No checkout or archive can set the inode or the change time."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _found(way: str, path: str, status: os.stat_result) -> object:
    kind = stat.S_IFMT(status.st_mode)
    if kind == stat.S_IFLNK:
        return kind, os.readlink(path)
    if kind == stat.S_IFDIR and way == LIST:
        names = sorted(os.listdir(os.fsencode(path)))
        return kind, digest(b"/".join(name for name in names if name != b"__pycache__"))
    if kind != stat.S_IFREG or way == LSTAT:
        return kind
    if way != READ:
        return _stamp(status)
    with open(path, "rb", buffering=0) as file:
        if status.st_size > _LARGEST_HASHED or path.endswith(".db"):
            return _stamp(status), digest(file.read(_SQLITE_HEADER))
        return kind, digest(file.read())


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if _record is None:
        return
    if event in _TEMPORARY:
        ignore(os.fsdecode(args[0]))
    elif way := _EVENTS.get(event):
        target = args[0]
        is_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
            return
        if event == "sqlite3.connect" and str(target).startswith("file:"):
            from urllib.parse import unquote_to_bytes, urlsplit

            target = unquote_to_bytes(urlsplit(target).path)
        _on_look(way, target)


def _on_look(way: str, target: object) -> None:
    if record := _record:
        record.look(way, target)


def _watched(way: str, real: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
    def watched(path: object, **options: object) -> os.stat_result:
        if options.get("dir_fd") is None:
            _on_look(way if options.get("follow_symlinks", True) else LSTAT, path)
        return real(path, **options)

    return watched
