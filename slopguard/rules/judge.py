"""Applies every rule. To add one, write a function of a `Case` and list it here."""

from collections.abc import Callable, Iterable

from slopguard.model import Finding
from slopguard.rules.case import Case
from slopguard.rules.existence import existence, foreign_source
from slopguard.rules.identity import dependency_confusion, owner_changed, wrong_name
from slopguard.rules.listings import denied, malicious
from slopguard.rules.releases import releases, unmaintained, unpinned
from slopguard.rules.reputation import reputation, unproven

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
