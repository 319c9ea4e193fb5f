"""Applies every rule. To add one, write a function of a `Case` and list it here."""

from collections.abc import Callable, Iterable

from slopguard.model import Finding
from slopguard.rules.case import Case
from slopguard.rules.existence import existence, foreign_source
from slopguard.rules.reputation import reputation

_RULES: tuple[Callable[[Case], Iterable[Finding]], ...] = (existence, reputation, foreign_source)


def judge(case: Case) -> list[Finding]:
    return [finding for rule in _RULES for finding in rule(case) if finding.locations]
