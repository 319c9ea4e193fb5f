"""What is piped or typed in."""

import sys

from slopguard.cli.output import at_terminal
from slopguard.core.errors import UsageError
from slopguard.readers.limits import MAX_FILE_BYTES

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def read_stdin(limit: int = MAX_FILE_BYTES) -> bytes:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    try:
        return sys.stdin.buffer.read(limit + 1)  # One more tells that it goes on.
    except OSError as error:
        raise UsageError(f"standard input cannot be read: {error.strerror}") from None


def ask(question: str, *, default: bool = True) -> bool | None:
    """None without a terminal, or if the answer is neither yes nor no."""
    if not at_terminal():
        return None
    print(f"{question} {'[Y/n]' if default else '[y/N]'} ", end="", file=sys.stderr, flush=True)
    typed = sys.stdin.readline()
    if not typed:
        return None
    return _ANSWERS.get(typed.strip().lower()) if typed.strip() else default
