"""The standard streams: results, messages and questions, and errors as messages and exit codes."""

import errno
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TextIO

from slopguard import __version__, report
from slopguard.core import errors
from slopguard.core.errors import UsageError
from slopguard.core.model import Level
from slopguard.core.text import disarm, printable, redact
from slopguard.readers.decoding import MAX_FILE_BYTES
from slopguard.store.disk import PRIVATE, cache_dir, write_atomically

Write = Callable[[TextIO], object]

_EXIT_CODES = {Level.BLOCK: errors.EXIT_BLOCKED, Level.UNVERIFIED: errors.EXIT_UNVERIFIED}
_EXIT_BROKEN_PIPE = 141
_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG}
_DATABASE_ERRORS = ("SQLITE_FULL", "SQLITE_READONLY", "SQLITE_IOERR")


def exit_code(verdict: Level) -> int:
    return _EXIT_CODES.get(verdict, errors.EXIT_OK)


def say(message: str) -> None:
    for line in redact(message).splitlines():
        if line.lstrip().startswith("::"):  # A command to a CI runner, from a file's name.
            line = line.replace("::", ":\ufffd", 1)
        print(disarm(printable(line)), file=sys.stderr)


def show(text: str) -> None:
    """Like `say`, but to standard output."""
    show_exactly(map(printable, redact(text).split("\n")))


def show_exactly(lines: Iterable[str]) -> None:
    """With nothing masked or replaced."""
    deliver(lambda stream: stream.write("".join(f"{line}\n" for line in lines)))


def show_json(document: dict[str, Any]) -> None:
    deliver(lambda stream: report.json.write_document(document, stream))


def deliver(write: Write) -> bool:
    """Write to standard output. False if it was closed before the end."""
    if sys.stdout is None:
        return False
    try:
        write(sys.stdout)
        sys.stdout.flush()
    except OSError as error:
        _silence_stdout()
        # A reader that has seen enough, such as `head`, does not change the verdict.
        if not _is_closed_pipe(error):
            raise UsageError(f"standard output cannot be written: {error.strerror}") from None
        return False
    return True


def _is_closed_pipe(error: OSError) -> bool:
    is_windows_form = sys.platform == "win32" and error.errno == errno.EINVAL
    return isinstance(error, BrokenPipeError) or is_windows_form


def read_stdin(limit: int = MAX_FILE_BYTES) -> bytes:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    try:
        return sys.stdin.buffer.read(limit + 1)  # One more tells that it goes on.
    except OSError as error:
        raise UsageError(f"standard input cannot be read: {error.strerror}") from None


def at_terminal() -> bool:
    """Whether there is a person to ask."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def confirm(question: str, if_unanswered: str = "") -> bool:
    """Whether the answer on standard input is yes. `if_unanswered` is said at the input's end."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        say(if_unanswered)
    return answer.strip().lower() in ("y", "yes")


def report_failure(error: Exception, prefix: str = "") -> int:
    """Say what went wrong, and return the exit code."""
    if fault := _disk_fault(error):
        with suppress(OSError):  # Standard error may be a file on that disk.
            say(f"{prefix}error: {error if isinstance(error, UsageError) else fault}")
        return errors.EXIT_UNVERIFIED
    if isinstance(error, UsageError):
        say(f"{prefix}error: {error}")
        return errors.EXIT_USAGE
    if isinstance(error, BrokenPipeError):
        _silence_stdout()
        return _EXIT_BROKEN_PIPE
    _report_bug(error)
    return errors.EXIT_BUG


def _silence_stdout() -> None:
    """Keep Python from complaining when it flushes a dead stream on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _disk_fault(error: BaseException) -> str | None:
    """The cause in words, if a disk that is full or read-only led to this error."""
    if isinstance(error, PermissionError) and error.filename:
        return f"{error.filename}: {error.strerror}; the command did not finish"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OSError) and cause.errno in _DISK_ERRORS:
            place = cause.filename or "a file"
            return f"{place} cannot be written: {cause.strerror}; the command did not finish"
        # tempfile has tried to write in each folder, and does not keep the reasons.
        if isinstance(cause, FileNotFoundError) and "No usable temporary" in str(cause):
            return f"the disk is full or read-only: {cause.strerror}"
        if getattr(cause, "sqlite_errorname", "").startswith(_DATABASE_ERRORS):
            return f"slopguard's own files cannot be written: {cause}"
        cause = cause.__cause__ or cause.__context__
    return None


def _report_bug(error: Exception) -> None:
    """One message, and a log that is safe to share."""
    lines = [
        f"slopguard {__version__}, Python {sys.version.split()[0]}, {sys.platform}",
        *"".join(traceback.format_exception(error)).splitlines(),
    ]
    log = "".join(f"{printable(redact(line, indexes=True))}\n" for line in lines)
    say(f"error: this is a bug in slopguard, and the check did not finish: {error!r}")
    try:
        path = cache_dir() / "crash.log"
        write_atomically(path, log.encode(), mode=PRIVATE)
    except UsageError:
        say(log)
    else:
        say(f"The details are in {path}")
