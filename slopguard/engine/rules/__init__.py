"""The rules: pure functions from a case to findings. `core.rules` describes what they raise."""

from slopguard.core.model import Finding
from slopguard.engine.rules import behaviour, existence, identity, releases, reputation
from slopguard.engine.rules.case import Case

# The most telling first. One function may raise several rules.
_FUNCTIONS = (
    identity.malicious,
    identity.denied,
    existence.existence,
    identity.wrong_name,
    identity.dependency_confusion,
    behaviour.new_behaviour,
    behaviour.unasked_code,
    reputation.reputation,
    existence.mirror_only,
    identity.owner_changed,
    existence.foreign_source,
    releases.releases,
    releases.unmaintained,
    reputation.unproven,
    releases.unpinned,
)


def apply_rules(case: Case) -> list[Finding]:
    return [finding for rule in _FUNCTIONS for finding in rule(case) if finding.locations]
