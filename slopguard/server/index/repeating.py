"""Tells the transport on what terms it may repeat the reply in hand."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import IO

from flask import current_app, request

from slopguard.core.model import DAY
from slopguard.server.access import current_user, install_counter, user_name
from slopguard.server.index.refusals import installer, site
from slopguard.server.transport.repeats import TERMS, Caller, Terms

# A view notes a token's use, so one has to see each caller now and then.
_CALLER_SECONDS = 60


def allow_repeats(
    until: float,
    is_unchanged: Callable[[], bool],
    open_file: Callable[[], IO[bytes] | None] | None = None,
) -> None:
    """A page is repeated to everybody. With `open_file` it is a file, and for this user alone."""
    now, user = time.time(), current_user()
    expires = min(now + _CALLER_SECONDS, (user and user.expires_at) or math.inf)
    variant = (request.headers.get("Accept"), installer(), site())
    request.environ[TERMS] = Terms(
        Caller(user_name(), variant, expires, install_counter()),
        min(until, (now // DAY + 1) * DAY),  # A decision's last day ends at midnight.
        is_unchanged,
        partial(current_app.extensions["measure"], f"{request.endpoint}.repeat"),
        open_file,
    )
