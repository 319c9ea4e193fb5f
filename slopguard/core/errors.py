"""Expected failures, and the exit codes that scripts rely on."""

from __future__ import annotations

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


def exit_at_once(code: int) -> NoReturn:
    """Every file is closed by now, and taking the objects apart would add a tenth to the time."""
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except OSError:
        sys.exit(code)  # Python's own exit reports the output that was lost.
    os._exit(code)
