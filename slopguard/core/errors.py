"""Expected failures, and the exit codes that scripts rely on."""

from __future__ import annotations

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

EXIT_OK = 0
EXIT_BLOCKED = 1
EXIT_USAGE = 2
EXIT_UNVERIFIED = 3
EXIT_BUG = 70
EXIT_INTERRUPTED = 130


class UsageError(Exception):
    """Bad usage or configuration. The message names the cause and the place."""


class PolicyError(UsageError):
    """An organisation's policy is named and cannot be had. Nothing runs without it."""


def prepare_streams() -> None:
    """A redirected report is UTF-8, whatever the locale. Windows would use a legacy code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def exit_at_once(code: int) -> NoReturn:
    """Every file is closed by now, and taking the objects apart would add a tenth to the time."""
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except OSError:
        sys.exit(code)  # Python's own exit reports the output that was lost.
    os._exit(code if code < 1 << 31 else code - (1 << 32))  # Windows' codes are unsigned.
