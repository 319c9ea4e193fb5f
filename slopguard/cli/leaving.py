"""The quick way out of the process."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def exit_at_once(code: int) -> NoReturn:
    """Every file is closed by now, and taking the objects apart would add a tenth to the time."""
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except OSError:
        sys.exit(code)  # Python's own exit reports the output that was lost.
    os._exit(code)
