"""The one place where errors become messages and exit codes."""

from __future__ import annotations

import sys
import traceback

from slopguard import __version__
from slopguard.cli.output import say, silence_stdout
from slopguard.core.errors import EXIT_BUG, EXIT_USAGE, UsageError
from slopguard.core.safety import printable, redact
from slopguard.store.paths import cache_dir

_EXIT_BROKEN_PIPE = 141


def report_failure(error: Exception, prefix: str = "") -> int:
    """Say what went wrong, and return the exit code."""
    if isinstance(error, UsageError):
        say(f"{prefix}error: {error}")
        return EXIT_USAGE
    if isinstance(error, BrokenPipeError):
        silence_stdout()
        return _EXIT_BROKEN_PIPE
    _report_bug(error)
    return EXIT_BUG


def _report_bug(error: Exception) -> None:
    """One message, and a log that is safe to share."""
    lines = [
        f"slopguard {__version__}, Python {sys.version.split()[0]}, {sys.platform}",
        *"".join(traceback.format_exception(error)).splitlines(),
    ]
    log = "".join(f"{printable(redact(line))}\n" for line in lines)
    say(f"error: this is a bug in slopguard, and the check did not finish: {error!r}")
    try:
        path = cache_dir() / "crash.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(log, encoding="utf-8")
    except OSError:
        say(log)
    else:
        say(f"The details are in {path}")
