"""Judges again what has been fetched, so that harm that comes to light later raises an alert."""

from collections.abc import Sequence

from slopguard.core.model import Location, Name, Requirement
from slopguard.core.rules import Trait, rules_with
from slopguard.core.sources import group_by_name
from slopguard.engine.rules.judge import apply_rules
from slopguard.server.database import alerts, events
from slopguard.server.database.alerts import Alert
from slopguard.server.team import Team
from slopguard.session import Session

_BATCH = 200  # Installs share the workers, and should not wait behind thousands of look-ups.


def rejudge(team: Team, *, ask_index: bool) -> None:
    """With `ask_index`, cached answers are confirmed first, which is how a quarantine shows."""
    releases = sorted(events.fetched_releases(team.database))
    session = team.session()
    for start in range(0, len(releases), _BATCH):
        # The place tells one version's findings from another's.
        pins = [
            Requirement(Name(name), Location(version, 0, 1, "lock"), version and f"=={version}")
            for name, version in releases[start : start + _BATCH]
        ]
        if ask_index:
            public = {pin.name for pin in pins if not session.is_private(pin.name)}
            team.evidence.refresh(session.indexes.reference, public, session.scope)
        alerts.raise_new(team.database, _harm_in(pins, session))


def _harm_in(pins: Sequence[Requirement], session: Session) -> list[Alert]:
    """Before the policy: an approval lets a release in, but makes nobody less exposed."""
    harm = rules_with(Trait.KNOWN_HARM)
    return [
        Alert(name, place.path, finding.rule, finding.message)
        for name, case in session.judge.cases(group_by_name(pins, ())).items()
        for finding in apply_rules(case)
        if finding.rule in harm
        for place in finding.locations
    ]
