"""The rows that `doctor` and `shims status` print, and the exit code that they add up to."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from slopguard.core.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED


class State(StrEnum):
    OK = "ok"
    WARN = "warn"
    UNPROVEN = "unproven"
    FAULT = "fault"


class Check(NamedTuple):
    state: State
    subject: str
    detail: str
    fix: str = ""


def exit_code(checks: Iterable[Check]) -> int:
    states = {check.state for check in checks}
    if State.FAULT in states:
        return EXIT_BLOCKED
    return EXIT_UNVERIFIED if State.UNPROVEN in states else EXIT_OK
