"""A package's page: its verdict, the evidence, its releases, and the decisions on it."""

from functools import partial
from typing import NamedTuple

from flask import request
from flask.typing import ResponseReturnValue

from slopguard.core.behaviour import ReleaseReading
from slopguard.core.model import Explanation, Name, Release
from slopguard.core.versions import plain_version
from slopguard.report.explanation import date_and_age, facts_of
from slopguard.server.access import user_name
from slopguard.server.background import promptly
from slopguard.server.database import alerts, decisions
from slopguard.server.deciding import may_approve_own
from slopguard.server.inputs import name_in_address
from slopguard.server.pages import contents, queue, rendering
from slopguard.server.pages.rendering import LONGEST_VERSION, is_reviewer, page
from slopguard.server.team import current_team
from slopguard.server.verdicts import (
    LOOK_UP_SECONDS,
    TOO_SLOW,
    Subject,
    Verdict,
    confirmed_verdict,
    verdicts_of,
)

_RELEASES_LISTED = 6
_RELEASES_DRAWN = 300
_OWN_REQUESTS = 5


class Mark(NamedTuple):
    release: Release
    when: str
    x: float | None
    """Per cent of the way from the first release to today. None without a date."""


def package(name: str) -> ResponseReturnValue:
    name, team = name_in_address(name), current_team()
    find = partial(decisions.find_requests, team.database, name=name)
    waiting = find(state="open")
    version = plain_version(rendering.field("version")[:LONGEST_VERSION].removeprefix("=="))
    if "version" not in request.args and waiting and is_reviewer():
        version = waiting[-1].version
    subject = Subject.of(name, version)
    if not (found := promptly(_look_up, subject, LOOK_UP_SECONDS)):
        return _unchecked(subject, version)
    verdict, explanation, reading = found
    requests = waiting if is_reviewer() else find(requested_by=user_name(), limit=_OWN_REQUESTS)
    others = set(map(Subject.asked_in, requests)) - {subject}
    verdicts = {subject: verdict} | verdicts_of(others)
    # The oldest open request for the version that is shown.
    current = next((e for e in requests[::-1] if e.state == "open" and e.version == version), None)
    marks, columns = _marks(explanation), _columns(explanation)
    labels = max(columns.values(), key=len, default={})
    panel = contents.panel_of(name, version, reading)
    return page(
        "package",
        name=name,
        version=version,
        verdict=verdict,
        explanation=explanation,
        terms=queue.terms_for(subject, verdict),
        columns=columns,
        labels=[label for label in labels if any(each.get(label) for each in columns.values())],
        contents=panel if explanation.answer.project else None,
        marks=marks,
        drawn=[mark for mark in _ends(marks, _RELEASES_DRAWN) if mark.x is not None],
        listed=_ends(marks, _RELEASES_LISTED)[::-1],
        in_force=queue.rows_of(decisions.in_force(team.database, name=name), {name: verdict.case}),
        requests=[queue.Asked.among(each, verdicts) for each in requests],
        current=current,
        others_waiting=sum(each.requested_by != user_name() for each in waiting),
        may_approve_own=is_reviewer() and may_approve_own(team, user_name()),
        alerts=alerts.find(team.database, name=name, state="open", limit=1)
        if is_reviewer()
        else [],
    )


def _look_up(subject: Subject) -> tuple[Verdict, Explanation, ReleaseReading]:
    """All that needs upstream."""
    verdict = confirmed_verdict(subject)
    return verdict, current_team().session().explain(*subject), contents.kept_reading(subject)


def _unchecked(subject: Subject, version: str) -> ResponseReturnValue:
    """People can still ask, and reviewers deny."""
    return page(
        "again",
        503,
        form="decide" if is_reviewer() else "ask",
        name=subject.name,
        problem=f"It could not be checked: {TOO_SLOW}.",
        typed={"version": version, "versions": subject.specifier},
        request_id=None,
    )


def _columns(explanation: Explanation) -> dict[Name, dict[str, str]]:
    """The project's facts, and beside them those of the project that was probably meant."""
    project, now = explanation.answer.project, explanation.now
    if project is None and explanation.resembled is None:
        return {}
    columns = {explanation.package.name: facts_of(project, explanation.rank, now)}
    if resembles := explanation.resembles:
        columns[resembles.target] = facts_of(explanation.resembled, resembles.rank, now)
    return columns


def _marks(explanation: Explanation) -> list[Mark]:
    """Oldest first."""
    project, now = explanation.answer.project, explanation.now
    releases = sorted(project.releases if project else (), key=lambda each: each.first_upload or 0)
    start = min((each.first_upload for each in releases if each.first_upload), default=now)
    span = max(now - start, 1)
    marks = []
    for release in releases:
        at = release.first_upload
        x = round(min(100 * (at - start) / span, 100), 1) if at else None
        marks.append(Mark(release, date_and_age(at, now), x))
    return marks


def _ends(marks: list[Mark], most: int) -> list[Mark]:
    """The first, and the latest."""
    return marks if len(marks) <= most else [marks[0], *marks[1 - most :]]
