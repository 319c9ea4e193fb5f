"""Applies every rule of the table in `core.rules`."""

from collections.abc import Callable, Iterable
from functools import cache
from pkgutil import resolve_name

from slopguard.core.model import Finding
from slopguard.core.rules import RULES
from slopguard.engine.rules.case import Case


def apply_rules(case: Case) -> list[Finding]:
    return [finding for rule in _functions() for finding in rule(case) if finding.locations]


@cache
def _functions() -> list[Callable[[Case], Iterable[Finding]]]:
    """One function may raise several rules."""
    names = dict.fromkeys(rule.function for rule in RULES.values() if rule.function)
    return [resolve_name(f"{__package__}.{name}") for name in names]
