"""The debug log, which `SLOPGUARD_LOG=debug` sends to standard error.

`logging` is imported only then: it would double what a shim or an idle hook costs.
"""

from __future__ import annotations

import os
import time

from slopguard.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from logging import Logger

VARIABLE = "SLOPGUARD_LOG"

_logger: Logger | None = None


def start() -> None:
    """Switch the log on or off, as the environment says. Every entry point calls it."""
    global _logger
    level = os.environ.get(VARIABLE, "").strip()
    if not level:
        _logger = None
    elif level.lower() == "debug":
        from slopguard.core.log_format import LOGGER

        _logger = LOGGER
    else:
        raise UsageError(f"{VARIABLE}: expected debug or nothing, found {level[:40]!a}")


def is_on() -> bool:
    return _logger is not None


def debug(message: str, *values: object) -> None:
    if _logger is not None:
        _logger.debug(message, *values)


def request(method: str, address: object, outcome: object, started: float) -> None:
    """`outcome` is the status, or why there is none. `started` is from `time.monotonic`."""
    debug(
        "request %s %s: %s in %.0f ms",
        method,
        address,
        outcome,
        (time.monotonic() - started) * 1000,
    )
