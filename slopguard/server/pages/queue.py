"""The reviewers' queue with the decisions in force, and a developer's list of requests."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flask.typing import ResponseReturnValue

from slopguard.core.behaviour import ReleaseReading
from slopguard.core.model import Name
from slopguard.engine.rules.case import Case
from slopguard.server import background
from slopguard.server.access import user_name
from slopguard.server.database import decisions, readings
from slopguard.server.database.decisions import ApprovalRequest, DecisionRow
from slopguard.server.deciding import may_approve_own
from slopguard.server.pages import contents, rendering
from slopguard.server.pages.rendering import is_reviewer, page
from slopguard.server.team import current_team
from slopguard.server.verdicts import (
    Standing,
    Subject,
    Verdict,
    lapse_of,
    standing_of,
    verdict_of,
    verdicts_of,
)

_PER_PAGE = 50
_SECONDS_AFTER_CARDS = 0.25


class Asked(NamedTuple):
    request: ApprovalRequest
    standing: Standing
    verdict: Verdict | None
    """None while upstream is slow to answer."""

    @classmethod
    def among(cls, request: ApprovalRequest, verdicts: Mapping[Subject, Verdict]) -> "Asked":
        verdict = verdicts.get(Subject.asked_in(request))
        return cls(request, standing_of(request, verdict), verdict)


class Card(NamedTuple):
    asked: Asked
    panel: contents.ContentsPanel
    terms: dict[str, str]


class InForce(NamedTuple):
    decision: DecisionRow
    lapse: str | None
    dependencies: list[str]
    """Those that were approved along with it, and still are."""


class _Review(NamedTuple):
    verdict: Verdict
    reading: ReleaseReading | None


def queue() -> ResponseReturnValue:
    team, before = current_team(), rendering.number("before")
    whose = {"state": "open"} if is_reviewer() else {"requested_by": user_name()}
    found = decisions.find_requests(team.database, limit=_PER_PAGE + 1, before=before, **whose)
    requests = found[:_PER_PAGE]
    older = requests[-1].id if len(found) > _PER_PAGE else None
    if not is_reviewer():
        verdicts = verdicts_of(map(Subject.asked_in, requests))
        own = [Asked.among(each, verdicts) for each in requests]
        return page("own_requests", requests=own, older=older)
    search = rendering.field("search")
    matching = [each for each in decisions.in_force(team.database) if search.lower() in each.name]
    latest = matching[-_PER_PAGE:]
    reviewing = background.begin(_review, map(Subject.asked_in, requests))
    looking_up = background.begin(_case_of, (Name(e.name) for e in latest if e.kind == "allow"))
    reviews = background.collect(reviewing)
    return page(
        "queue",
        cards=[_card(each, reviews.get(Subject.asked_in(each))) for each in requests],
        older=older,
        before=before,
        may_approve_own=may_approve_own(team, user_name()),
        search=search,
        in_force=rows_of(latest, background.collect(looking_up, _SECONDS_AFTER_CARDS)),
        in_force_count=len(matching),
    )


def _review(subject: Subject) -> _Review:
    team, verdict = current_team(), verdict_of(subject)
    was_read = verdict.case.project and readings.has_any(team.database, subject.name)
    reading = contents.kept_reading(subject) if was_read else None
    return _Review(verdict, reading)


def _case_of(name: Name) -> Case:
    return current_team().session().judge.case_of(name)


def _card(request: ApprovalRequest, review: _Review | None) -> Card:
    verdict, reading = review or (None, None)
    subject = Subject.asked_in(request)
    return Card(
        Asked(request, standing_of(request, verdict), verdict),
        contents.panel_of(subject.name, request.version, reading),
        terms_for(subject, verdict),
    )


def terms_for(subject: Subject, verdict: Verdict | None) -> dict[str, str]:
    """Fills in the reviewer's form with what it takes to let that version be installed."""
    terms = {"versions": subject.specifier}
    if verdict is None:
        return terms
    if verdict.approvable_dependencies:
        terms["with_dependencies"] = "on"
    refusals = [each for each in verdict.package.findings if each.refuses_if_enforced]
    # Some findings are lifted only by an approval of one release that names their rule.
    if release := next((each.release for each in refusals if each.release), ""):
        rules = " ".join(dict.fromkeys(each.rule for each in refusals))
        terms |= {"versions": f"=={release}", "rules": rules}
    return terms


def rows_of(made: Sequence[DecisionRow], cases: Mapping[Name, Case]) -> list[InForce]:
    """Newest first."""
    along = decisions.approved_along(current_team().database, [each.id for each in made])
    rows = []
    for each in reversed(made):
        case = cases.get(Name(each.name))
        names = [dependency.name for dependency in along if dependency.needed_by == each.id]
        rows.append(InForce(each, lapse_of(each, case) if case else None, names))
    return rows
