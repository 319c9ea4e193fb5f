"""The rows that `doctor` and `shims status` print, and the exit code that they add up to."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from slopguard.cli.output import show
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


def show_checks(checks: Sequence[Check], indent: str = "") -> None:
    width = max((len(check.subject) for check in checks), default=0)
    for check, following in zip(checks, [*checks[1:], None], strict=False):
        show(f"{indent}{check.state:<8} {check.subject:<{width}}  {check.detail}")
        if check.fix and (following is None or following.fix != check.fix):
            show(f"{indent}{'':<8} fix: {check.fix}")
