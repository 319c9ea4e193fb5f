"""What an install through the index would come to now. Every page and the API ask here."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from flask import current_app

from slopguard.core.inventory import Inventory, RequirementSet
from slopguard.core.model import (
    REFUSED,
    WOULD_STOP,
    Finding,
    Level,
    Name,
    Observed,
    Package,
    Problem,
    Requirement,
    requirements_among,
    worst,
)
from slopguard.core.rules import is_known_harm
from slopguard.core.settings import Approval
from slopguard.core.versions import covers, pinned_version, satisfies
from slopguard.engine.approvals import why_lapsed
from slopguard.engine.check import Result
from slopguard.engine.judging import Judged
from slopguard.engine.reporting import evidence_in
from slopguard.engine.rules.case import Case
from slopguard.report import wording
from slopguard.server.background import promptly, without_waiting
from slopguard.server.database.decisions import ApprovalRequest, DecisionRow
from slopguard.server.index.admission import ServerAdmission
from slopguard.server.index.upstream import RETRY_SECONDS, Outage, UpstreamIndexes, UpstreamPage
from slopguard.server.team import PYTHON, current_team
from slopguard.session import Session
from slopguard.session.approving import NEVER_COVERED, OF_THE_REQUIREMENT, named
from slopguard.session.dependencies import public_projects, walk
from slopguard.store.config import schema

State = Literal["installable", "partly-checked", "refused", "missing", "unknown"]
Standing = Literal["waiting", "approved", "denied", "unneeded", "observed", "refused", "unknown"]

_HEADLINES: dict[State, str] = {
    "installable": "{} can be installed",
    "partly-checked": "{} passes, but its dependencies could not all be checked",
    "refused": "{} is refused",
    "missing": "{} is not there to install",
    "unknown": "{} could not be checked",
}
# A list of 50 must not ask upstream 50 times at every reload.
_REUSE_SECONDS = 30
_REPLY_SECONDS = 4
LOOK_UP_SECONDS = 10
"""How long a look-up of one package is awaited."""
TOO_SLOW = "the index is slow to answer; try again in a moment"


class Subject(NamedTuple):
    name: Name
    specifier: str = ""

    @classmethod
    def of(cls, name: str, version: str) -> "Subject":
        """With no version, it is whichever release an install takes."""
        return cls(Name(name), version and f"=={version}")

    @classmethod
    def asked_in(cls, request: ApprovalRequest) -> "Subject":
        return cls.of(request.name, request.version)

    @classmethod
    def decided_in(cls, decision: DecisionRow) -> "Subject":
        return cls(Name(decision.name), decision.entry.get("versions", ""))


class Reason(NamedTuple):
    name: Name
    """The project itself, or one of its dependencies."""
    version: str
    rule: str
    level: Level
    message: str
    observed: Observed = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    version: str
    """The release that an install would take. Empty if there is none."""
    package: Package
    reasons: tuple[Reason, ...]
    """Gravest first, with one for each dependency."""
    exists: bool
    is_approved: bool
    """An approval that has not lapsed covers the release."""
    awaits_code_review: bool
    """Enforcing refuses it or a dependency until an approval names one release and its rule."""
    judged: Judged

    @property
    def case(self) -> Case:
        return self.judged.case

    @property
    def evidence(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return evidence_in(self.judged)

    @property
    def state(self) -> State:
        rules = {each.rule for each in self.refusals}
        if not (self.exists or any(map(is_known_harm, self.package.findings))):
            return "missing"
        if rules:
            return "unknown" if rules == {"unreachable"} else "refused"
        is_partial = any(each.rule == "unresolved" for each in self.reasons)
        return "partly-checked" if is_partial else "installable"

    @property
    def level(self) -> Level:
        return worst(each.level for each in self.reasons)

    @property
    def headline(self) -> str:
        text = _HEADLINES[self.state].format(f"{self.package.name} {self.version}".strip())
        if self.state == "installable" and self.obstacles:
            return f"{text}, but only while the policy observes"
        has_warning = self.state == "installable" and self.level is Level.WARN
        return f"{text}, with a warning" if has_warning else text

    @property
    def summary(self) -> str:
        """The headline, with the gravest reason for a refusal."""
        return f"{self.headline}: {self.refusals[0].message}" if self.refusals else self.headline

    @property
    def refusals(self) -> list[Reason]:
        return [each for each in self.reasons if each.level in REFUSED]

    @property
    def obstacles(self) -> list[Reason]:
        """What an approval has to lift: the refusals, and those that observe mode lets pass."""
        return [e for e in self.reasons if e.level in REFUSED or e.observed == "would-refuse"]

    @property
    def approvable_dependencies(self) -> list[Name]:
        names = (e.name for e in self.obstacles if e.rule not in NEVER_COVERED | OF_THE_REQUIREMENT)
        return [name for name in dict.fromkeys(names) if name != self.package.name]

    @property
    def other_refused_versions(self) -> list[str]:
        """Specifiers from denials and malware records that leave this release alone."""
        listings = (*self.case.facts.denials, *self.case.facts.malware)
        others = (each for each in listings if self.version and not covers(each, self.version))
        return list(dict.fromkeys(specifier for each in others for specifier in each.specifiers))


def lapse_of(decision: DecisionRow, case: Case) -> str | None:
    """Why an approval of the project no longer holds."""
    return why_lapsed(schema.approval(decision.entry), case) if decision.kind == "allow" else None


def standing_of(request: ApprovalRequest, verdict: Verdict | None) -> Standing:
    """What a reviewer once answered may have been revoked, have lapsed, or be outweighed."""
    if request.state == "open":
        return "waiting"
    if verdict is None or verdict.state == "unknown":
        return "unknown"
    if any(each.rule == "denied" for each in verdict.package.findings):
        return "denied"
    if verdict.obstacles:
        return "refused" if verdict.refusals else "observed"
    return "approved" if verdict.is_approved else "unneeded"


def verdict_of(subject: Subject, max_age: float = _REUSE_SECONDS) -> Verdict:
    """The resolver says which releases an install takes, and the index's admission judges them.

    What upstream said of the project itself is confirmed if it is over `max_age` seconds old.
    """
    name, team = subject.name, current_team()
    upstream: UpstreamIndexes = current_app.extensions["upstream"]
    admission = ServerAdmission(team, upstream)
    session, since = admission.session, time.time() - max_age
    team.evidence.forget_failures(RETRY_SECONDS)  # An outage may have ended.
    team.evidence.answers(session.indexes.reference, [name], session.scope, max_age=max_age)
    resolved = _resolve(session, subject)
    mentions = _releases_taken(session, resolved)
    for dependency in mentions.keys() - {name}:
        if not session.is_private(dependency):
            upstream.read_ahead(dependency)

    listings: dict[Requirement, UpstreamPage | None] = dict.fromkeys(mentions.values())
    gaps: list[Reason] = []
    for each, mention in mentions.items():
        is_usable = partial(_is_confirmed, since if each == name else 0)
        try:
            listing = upstream.listing(each, session.is_private(each), is_usable)
        except Outage as error:
            gaps.append(_gap(mention, "unreachable", Level.UNVERIFIED, str(error)))
        else:
            listings[mention] = listing
            gaps += _gaps_in(listing, mention)

    report = admission.judge_together(listings)
    packages = {each.name: each for each in report.packages}
    case, specifier = resolved.judged[name].case, mentions[name].specifier
    version = pinned_version(specifier) or next(iter(case.candidate_versions(specifier)), "")
    said = {(each.name, each.rule) for each in gaps}
    reasons = [
        _reason(each, pinned_version(mention.specifier) or "", finding, is_dependency=each != name)
        for each, mention in mentions.items()
        for finding in _gravest_first(packages[each])[: None if each == name else 1]
        if finding.level in REFUSED or (each, finding.rule) not in said
    ]
    findings = (finding for each in report.packages for finding in each.findings)
    refused = {each.name for each in reasons if each.level in REFUSED}
    reasons += [each for each in gaps if each.name not in refused]
    reasons += [_reason(name, version, each) for each in report.problems]
    if not (refused or gaps):
        # The index refuses nothing for this: the installer may well build what we cannot read.
        unresolved = (each for each in resolved.report.problems if each.rule == "unresolved")
        reasons += [_reason(name, version, replace(e, level=Level.WARN)) for e in unresolved]
    # The pages are where people ask, so they send nobody elsewhere.
    notes = (each for each in packages[name].notes if each != session.settings.where_to_ask(name))
    return Verdict(
        version,
        replace(packages[name], notes=tuple(notes)),
        tuple(sorted(reasons, key=lambda each: -each.level.severity)),
        exists=not any((each.name, each.rule) == (name, "not-found") for each in gaps),
        is_approved=any(_covers(each, case, version) for each in session.settings.approvals),
        awaits_code_review=any(f.release and f.refuses_if_enforced for f in findings),
        judged=resolved.judged[name],
    )


def _gravest_first(package: Package) -> list[Finding]:
    return sorted(wording.shown(package), key=lambda each: not each.refuses_if_enforced)


def _resolve(session: Session, subject: Subject) -> Result:
    """Whatever `transitive` says, since the index judges every file that is asked for."""
    settings = replace(session.settings, transitive=True)
    resolving = Session(settings, session.judge.policy.purpose, evidence=session.evidence)
    root = named(*subject)
    wanted = RequirementSet((root,), PYTHON, True)
    return resolving.check_in_full(Inventory([root], to_resolve=[wanted]))


def _releases_taken(session: Session, resolved: Result) -> dict[Name, Requirement]:
    """The resolver reads no refused release, so the index's metadata says what lies below those."""
    taken, refused = {}, []
    for name, judged in resolved.judged.items():
        taken[name] = requirements_among(judged.case.mentions)[-1]
        if judged.verdict in REFUSED and not any(map(is_known_harm, judged.decision.findings)):
            refused.append(taken[name])

    def existing(level: list[Requirement]) -> list[Requirement]:
        projects = public_projects(session, (each.name for each in level))
        return [each for each in level if each.name in projects]

    for mention in walk(session, refused, existing, list(taken.values())).required_by:
        taken.setdefault(mention.name, mention)
    # An installer does not ask the index for what comes from an address.
    return {name: each for name, each in taken.items() if each.url is None}


def _gaps_in(listing: UpstreamPage, mention: Requirement) -> Iterator[Reason]:
    """Whatever the policy lets through, the index can serve only what upstream gives it."""
    if listing.index and listing.stale.startswith(f"{listing.index.label} "):
        message = f"{listing.stale}, so only files that were served before are available"
        yield _gap(mention, "unreachable", Level.UNVERIFIED, message)
    elif not any(satisfies(file.version, mention.specifier) for file in listing.files.values()):
        message = f"no configured index has {mention.name}{mention.specifier}"
        yield _gap(mention, "not-found", Level.BLOCK, message)


def _gap(mention: Requirement, rule: str, level: Level, message: str) -> Reason:
    return Reason(mention.name, pinned_version(mention.specifier) or "", rule, level, message)


def _is_confirmed(since: float, listing: UpstreamPage) -> bool:
    return listing.is_fresh() and listing.fetched_at >= since


def _reason(
    name: Name, version: str, finding: Finding | Problem, *, is_dependency: bool = False
) -> Reason:
    message = finding.message
    if is_dependency and finding.observed in WOULD_STOP:  # The project itself has a note.
        message += f" (observe mode: the policy {finding.observed.replace('-', ' ')} it)"
    return Reason(name, version, finding.rule, finding.level, message, finding.observed)


def _covers(approval: Approval, case: Case, version: str) -> bool:
    is_for_it = approval.name == case.facts.name and satisfies(version, approval.versions)
    return is_for_it and not why_lapsed(approval, case)


def confirmed_verdict(subject: Subject) -> Verdict:
    """For a look-up of one package, which asks upstream anew, and so notices any outage."""
    return verdict_of(subject, max_age=0)


def verdicts_of(subjects: Iterable[Subject]) -> dict[Subject, Verdict]:
    """For a list, without those that upstream is slow to answer for."""
    return without_waiting(verdict_of, subjects)


def prompt_verdict(subject: Subject) -> Verdict | None:
    """For the reply to a write, which an outage must not hold up for long."""
    return promptly(verdict_of, subject, _REPLY_SECONDS)
