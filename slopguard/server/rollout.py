"""What enforcing would stop of all that observe mode has let through, and approving it in bulk."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal, NamedTuple

from cachetools import TTLCache

from slopguard.core.errors import UsageError
from slopguard.core.inventory import group_by_name
from slopguard.core.model import REFUSED, WOULD_STOP, Finding, Name, Purpose, Requirement
from slopguard.core.rules import is_known_harm
from slopguard.core.versions import ReleaseId, version_order
from slopguard.gate.admission import mention_of
from slopguard.server import deciding
from slopguard.server.background import without_waiting
from slopguard.server.database import decisions, observations
from slopguard.server.database.decisions import DecisionRow
from slopguard.server.database.observations import Observation
from slopguard.server.database.tables import Timestamp
from slopguard.server.index.upstream import RETRY_SECONDS
from slopguard.server.team import Team, current_team
from slopguard.session import Session
from slopguard.session.approving import NEVER_COVERED, OF_THE_REQUIREMENT
from slopguard.store.config.approvals import Unconfirmed, entry_for, terms

Outcome = Literal["harm", "would-refuse", "would-hold", "unknown"]

# Being in use says little for these: a squat that somebody has installed is in use too.
_SIGNS_OF_A_SQUAT = {"lookalike", "wrong-name", "was-absent", "unasked-code"}
_NOT_IN_USE = "nobody is recorded as having fetched it"
_NAMES_AT_ONCE = 100
_REUSE_SECONDS = 30
_PATIENCE_SECONDS = 2.5  # A batch takes longer than the row of a list.


class _Release(NamedTuple):
    """All that a verdict needs of an observation."""

    name: Name
    version: str
    is_confused: bool


_Stops = dict[_Release, list[Finding]]
"""The findings that would stop each release, gravest first. Empty for one that passes."""

_judged: TTLCache[tuple[Team, str, _Release], list[Finding]] = TTLCache(100_000, _REUSE_SECONDS)
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class ObservedRelease:
    version: str
    outcome: Outcome
    rules: list[str]
    message: str
    obstacle: str
    """Why it cannot be approved in bulk; empty if it can."""


@dataclass(frozen=True, slots=True)
class ObservedProject:
    name: Name
    releases: list[ObservedRelease]
    """Newest first."""
    users: list[str]
    last_at: Timestamp

    @property
    def approvable(self) -> list[str]:
        return [each.version for each in self.releases if not each.obstacle]

    @property
    def groups(self) -> dict[tuple[Outcome, str], list[ObservedRelease]]:
        """The releases by their outcome and obstacle."""
        groups: dict[tuple[Outcome, str], list[ObservedRelease]] = {}
        for each in self.releases:
            groups.setdefault((each.outcome, each.obstacle), []).append(each)
        return groups

    @property
    def looks_like_a_squat(self) -> bool:
        return any(_SIGNS_OF_A_SQUAT.intersection(each.rules) for each in self.releases)


@dataclass(frozen=True, slots=True)
class NotApproved:
    name: Name
    version: str
    why: str


def observed_projects(team: Team) -> list[ObservedProject]:
    """Those with most people affected come first. What today's policy passes is left out."""
    found = observations.find(team.database)
    stops = _recently_judged(team, [_release(each) for each in found])
    by_name: dict[Name, list[Observation]] = {}
    for each in found:
        if stops.get(_release(each)) != []:
            by_name.setdefault(each.name, []).append(each)
    projects = []
    for name, own in by_name.items():
        own.sort(key=lambda each: version_order(each.version), reverse=True)
        releases = [_described(each, stops.get(_release(each))) for each in own]
        users = sorted({user for each in own for user in each.users})
        projects.append(ObservedProject(name, releases, users, max(e.last_at for e in own)))
    return sorted(projects, key=lambda each: (-len(each.users), each.name))


def approve_in_use(
    team: Team,
    user: str,
    chosen: Iterable[ReleaseId],
    reason: str,
    *,
    all_versions: bool = False,
    expires: date | None = None,
) -> tuple[list[DecisionRow], list[NotApproved]]:
    """Each is judged afresh. Raises UsageError for bad terms, and OwnRequest."""
    terms("any-name", reason, expires=expires)
    known = {ReleaseId(e.name, e.version): e for e in observations.find(team.database)}
    chosen = sorted(set(chosen))
    if not chosen:
        raise UsageError("nothing was approved: no project is chosen")
    wanted = [_release(known[each]) for each in chosen if each in known]
    session = _observing(team)
    team.evidence.forget_failures(0)
    # An approval is tied to whoever holds the name now.
    public = {each.name for each in wanted if session.scope.may_disclose(each.name)}
    team.evidence.refresh(session.indexes.reference, public, session.scope)
    stops, own_requests = _stops(session, wanted), _own_requests(team, user)
    entries: list[dict[str, Any]] = []
    left_out = []
    for release in chosen:
        if release not in known:
            why = "observe mode has not let it through"
        elif not (findings := stops[_release(known[release])]):
            why = "today's policy passes it"
        elif release.name in own_requests:
            why = "you asked for it yourself, so another reviewer has to approve it"
        elif not (why := _obstacle(known[release], findings)):
            try:
                entries += _entries(session, release, findings, reason, all_versions, expires)
            except UsageError as error:
                why = str(error).removeprefix("nothing was approved: ")
        if why:
            left_out.append(NotApproved(*release, why))
    distinct = list({repr(each): each for each in entries}.values())
    return deciding.record_approvals(team, user, distinct) if distinct else [], left_out


def _entries(
    session: Session,
    release: ReleaseId,
    findings: Sequence[Finding],
    reason: str,
    all_versions: bool,
    expires: date | None,
) -> list[dict[str, Any]]:
    """A hold is lifted only by an approval that names its rule, and only for that release."""
    answer = session.answer(release.name)
    if answer.project is None and not answer.reason:
        raise Unconfirmed("the reference index has no project to tie an approval to")
    scopes: list[Mapping[str, Any]] = []
    if any(each.observed == "would-refuse" for each in findings):
        scopes.append({"versions": "" if all_versions else release.specifier})
    if holds := {each.rule for each in findings if each.observed == "would-hold"}:
        scopes.append({"versions": release.specifier, "rules": sorted({"fresh-release", *holds})})
    return [entry_for(release.name, answer, reason, expires=expires, **each) for each in scopes]


def _own_requests(team: Team, user: str) -> set[str]:
    if deciding.may_approve_own(team, user):
        return set()
    own = decisions.find_requests(team.database, limit=None, requested_by=user, state="open")
    return {name for each in own for name in (each.name, *deciding.dependencies_in(each))}


def _described(observation: Observation, findings: Sequence[Finding] | None) -> ObservedRelease:
    """`findings` is None while the release is still being judged."""
    if findings is None:
        why = "it is still being checked; reload in a moment"
        return ObservedRelease(observation.version, "unknown", [], "", why)
    rules = list(dict.fromkeys(each.rule for each in findings))
    outcome: Outcome = "would-hold" if findings[0].observed == "would-hold" else "would-refuse"
    if is_known_harm(findings[0]):
        outcome = "harm"
    elif rules == ["unreachable"]:
        outcome = "unknown"
    obstacle = _obstacle(observation, findings)
    return ObservedRelease(observation.version, outcome, rules, findings[0].message, obstacle)


def _obstacle(observation: Observation, findings: Sequence[Finding]) -> str:
    for finding in findings:
        if is_known_harm(finding):
            return f"it is known harm ({finding.rule})"
        if finding.rule == "unreachable":
            return "it could not be checked"
        if finding.rule in NEVER_COVERED | OF_THE_REQUIREMENT:
            return f"no approval in bulk mends {finding.rule}"
        if finding.release:
            return f"{finding.rule} needs somebody to read the release, on its page"
    return "" if observation.version and observation.is_in_use else _NOT_IN_USE


def _recently_judged(team: Team, releases: Sequence[_Release]) -> _Stops:
    """Without those that upstream is slow to answer for."""
    revision = team.policy().revision
    with _lock:
        found = {each: _judged.get((team, revision, each)) for each in releases}
    stops = {release: findings for release, findings in found.items() if findings is not None}
    batches = _batches(found.keys() - stops.keys())
    for judged in without_waiting(_judge, batches, _PATIENCE_SECONDS).values():
        stops |= judged
    return stops


def _batches(releases: Iterable[_Release]) -> Iterator[tuple[_Release, ...]]:
    by_name: dict[Name, list[_Release]] = {}
    for each in sorted(releases):
        by_name.setdefault(each.name, []).append(each)
    groups = list(by_name.values())
    for start in range(0, len(groups), _NAMES_AT_ONCE):
        yield tuple(each for group in groups[start : start + _NAMES_AT_ONCE] for each in group)


def _judge(releases: tuple[_Release, ...]) -> _Stops:
    team = current_team()
    revision = team.policy().revision
    team.evidence.forget_failures(RETRY_SECONDS)
    stops = _stops(_observing(team), releases)
    with _lock:
        _judged.update({(team, revision, each): findings for each, findings in stops.items()})
    return stops


def _observing(team: Team) -> Session:
    """In either mode, since this one tells a hold from a refusal."""
    settings = replace(team.policy().settings, mode="observe")
    return Session(settings, Purpose.INSTALL, evidence=team.evidence)


def _stops(session: Session, releases: Sequence[_Release]) -> _Stops:
    mentions = {each: _mention(each) for each in releases}
    judged = session.judge.names(group_by_name(mentions.values(), ()), ())
    stops = {}
    for release, mention in mentions.items():
        findings = (
            each
            for each in judged[release.name].decision.findings
            if mention.location in each.locations
            and (each.level in REFUSED or each.observed in WOULD_STOP)
        )
        stops[release] = sorted(
            findings, key=lambda e: (bool(e.observed), e.observed == "would-hold")
        )
    return stops


def _mention(release: _Release) -> Requirement:
    """As if nobody had pinned it, so that the cooldown has its say."""
    mention = mention_of(ReleaseId(release.name, release.version), f"<{release.version}>")
    return replace(mention, cooled=bool(release.version), is_public_file=release.is_confused)


def _release(observation: Observation) -> _Release:
    return _Release(observation.name, observation.version, observation.is_confused)
