"""What a bug leaves behind: one message, and a log that is safe to share."""

from __future__ import annotations

import sys
import traceback

from slopguard import __version__
from slopguard.cli.output import say
from slopguard.core.safety import printable, redact
from slopguard.store.paths import cache_dir


def report_crash(error: Exception) -> None:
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
