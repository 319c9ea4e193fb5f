"""Judges again every release that was fetched, and keeps the alerts in step with the result."""

import threading
import time
from collections.abc import Iterator, Sequence

from slopguard.core.inventory import group_by_name
from slopguard.core.model import Finding, Location, Name, Purpose, Requirement
from slopguard.core.rules import NOTHING_TO_FETCH
from slopguard.core.text import count
from slopguard.core.versions import serves
from slopguard.engine.judging import Judged
from slopguard.server.database import alerts, events
from slopguard.server.database.alerts import DENIED, REMOVED, Alert
from slopguard.server.database.events import FetchedRelease
from slopguard.server.team import Team
from slopguard.store.config.files import is_address

_BATCH = 200  # Installs share the workers, and should not wait behind thousands of look-ups.
# Else a batch that was judged before a revocation could reopen the alerts that it closed.
_judging = threading.Lock()


def rejudge(team: Team) -> None:
    """With today's data and decisions, and the index's cached answers."""
    for batch in _batches(events.fetched_releases(team.database)):
        _judge(team, batch, confirmed=set())


def ask_index_and_rejudge(team: Team) -> str:
    """Which is how a quarantine or a removal shows. Says so if the index did not answer for all."""
    releases = events.fetched_releases(team.database)
    team.evidence.forget_failures(0)
    session = team.session(Purpose.SERVED)
    failures: dict[Name, str] = {}
    for batch in _batches(releases):
        public = {Name(each.name) for each in batch if not session.is_private(Name(each.name))}
        answers = team.evidence.refresh(session.indexes.reference, public, session.scope)
        failures |= {name: answer.reason for name, answer in answers.items() if answer.reason}
        _judge(team, batch, confirmed=public - failures.keys())
    if not failures:
        return ""
    projects, reason = count(len(failures), "project"), next(iter(failures.values()))
    return f"{projects} could not be checked for a quarantine or a removal: {reason}."


def _batches(releases: Sequence[FetchedRelease]) -> Iterator[Sequence[FetchedRelease]]:
    return (releases[start : start + _BATCH] for start in range(0, len(releases), _BATCH))


def _judge(team: Team, releases: Sequence[FetchedRelease], confirmed: set[Name]) -> None:
    """Only a `confirmed` answer shows a removal: an older one may be from before the upload."""
    pins = {release: _pin(release) for release in releases}
    with _judging:
        started, lists_as_of = time.time(), team.sources.lists_as_of
        session = team.session(Purpose.SERVED)
        by_name = session.judge.names(group_by_name(pins.values(), ()), ())
        found, seen = [], []
        for release, pin in pins.items():
            judged = by_name[pin.name]
            harm = _at(pin, judged.decision.findings)
            found += [Alert(pin.name, release.version, each.rule, each.message) for each in harm]
            if not release.was_listed:
                if serves(judged.case.facts.project, [pin]):
                    seen.append(release)
            elif pin.name in confirmed and all(each.rule == DENIED for each in harm):
                found += _removal(release, pin, judged)
        events.note_listed(team.database, seen)
        alerts.raise_new(team.database, found)
        # A deny list that cannot be read has not been revoked.
        if not session.scope.listings.problems():
            denied = {(each.name, each.version) for each in found if each.rule == DENIED}
            judged_now = {(each.name, each.version) for each in releases}
            fetches_lists = any(map(is_address, session.settings.deny_lists))
            as_of = lists_as_of if fetches_lists else started
            alerts.close_revoked(team.database, judged_now - denied, as_of)


def _pin(release: FetchedRelease) -> Requirement:
    """Its location holds the version, which tells one release's findings from another's."""
    version = release.version
    return Requirement(
        Name(release.name), Location(version, 0, 1, "lock"), version and f"=={version}"
    )


def _at(pin: Requirement, findings: Sequence[Finding]) -> list[Finding]:
    return [each for each in findings if pin.location in each.locations]


def _removal(release: FetchedRelease, pin: Requirement, judged: Judged) -> list[Alert]:
    """A team prunes its own builds, and that is no sign of harm."""
    if judged.case.is_private or NOTHING_TO_FETCH.isdisjoint(
        e.rule for e in _at(pin, judged.raised)
    ):
        return []
    facts = judged.case.facts
    gone = f"{release.name} {release.version}" if facts.project else release.name
    message = f"{gone} has been deleted from {facts.index}, perhaps as malware"
    return [Alert(release.name, release.version, REMOVED, message)]
