"""Where results and messages go."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from slopguard.core.errors import UsageError
from slopguard.core.safety import printable, redact
from slopguard.report.style import disarm


def say(message: str) -> None:
    for line in redact(message).splitlines():
        if line.lstrip().startswith("::"):  # A command to a CI runner, from a file's name.
            line = line.replace("::", ":\ufffd", 1)
        print(disarm(printable(line)), file=sys.stderr)


def silence_stdout() -> None:
    """Keep Python from complaining when it flushes a dead stream on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def deliver(write: Callable[[TextIO], object], output: Path | None = None) -> None:
    if output is not None and str(output) != "-":
        try:
            with output.open("w", encoding="utf-8") as stream:
                write(stream)
        except OSError as error:
            raise UsageError(f"{output}: cannot be written: {error.strerror}") from None
    elif sys.stdout is not None:
        try:
            write(sys.stdout)
            sys.stdout.flush()
        except OSError as error:
            silence_stdout()
            # A reader that has seen enough, such as `head`, does not change the verdict.
            if not isinstance(error, BrokenPipeError):
                raise UsageError(f"standard output cannot be written: {error.strerror}") from None
