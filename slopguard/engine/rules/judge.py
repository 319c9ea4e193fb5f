"""Applies every rule. To add one, write a function of a `Case` and list it here."""

from collections.abc import Callable, Iterable

from slopguard.core.model import Finding
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.existence import existence, foreign_source
from slopguard.engine.rules.identity import dependency_confusion, owner_changed, wrong_name
from slopguard.engine.rules.listings import denied, malicious
from slopguard.engine.rules.releases import releases, unmaintained, unpinned
from slopguard.engine.rules.reputation import reputation, unproven

# The most telling first: findings of one level are reported in this order.
_RULES: tuple[Callable[[Case], Iterable[Finding]], ...] = (
    malicious,
    denied,
    existence,
    wrong_name,
    dependency_confusion,
    reputation,
    owner_changed,
    foreign_source,
    releases,
    unmaintained,
    unproven,
    unpinned,
)


def judge(case: Case) -> list[Finding]:
    return [finding for rule in _RULES for finding in rule(case) if finding.locations]
