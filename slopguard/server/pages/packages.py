"""A package's page, and the queue of requests for approval."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from flask import flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from packaging.version import InvalidVersion, Version
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import BadRequest, NotFound

from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import REFUSED, Explanation, Finding, Level, Name, Release, Report, worst
from slopguard.core.text import listed
from slopguard.core.versions import plain_version
from slopguard.engine.contents import contents_of
from slopguard.index.inspection import Inspection
from slopguard.report import wording
from slopguard.report.contents import ContentsList, list_of
from slopguard.report.explanation import date_and_age, facts_of
from slopguard.report.wording import clipped
from slopguard.server.access import admit_reading, is_signed_in, needs, user_name
from slopguard.server.database import decisions, readings
from slopguard.server.database.decisions import AlreadyDecided, ApprovalRequest
from slopguard.server.database.events import find_alerts
from slopguard.server.database.tokens import Role
from slopguard.server.deciding import approve, deny
from slopguard.server.index.upstream import RETRY_SECONDS
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import is_reviewer, page
from slopguard.server.team import current_team, log_failure
from slopguard.session.approving import named, public_projects
from slopguard.store.config.approvals import Unconfirmed

_RELEASES_LISTED = 6
_RELEASES_DRAWN = 300

_REQUESTS_PER_PAGE = 50
_LONGEST_REASON = 1000
_LONGEST_VERSION = 100


class ContentsPanel(NamedTuple):
    name: Name
    version: str
    """As it was asked for. Empty for the release that an install would take."""
    found: ContentsList | None = None
    may_read: bool = True
    """Whether a request could show more than is shown."""


class Mark(NamedTuple):
    release: Release
    when: str
    x: float | None
    """Per cent of the way from the first release to today. None without a date."""


@needs(Role.DEVELOPER)
def package(name: str) -> ResponseReturnValue:
    name = name_in_address(name)
    team = current_team()
    team.evidence.forget_failures(RETRY_SECONDS)  # An outage may have ended.
    waiting = decisions.find_requests(team.database, name=name, state="open")
    version = plain_version(rendering.field("version")[:_LONGEST_VERSION])
    if "version" not in request.args and waiting and is_reviewer():
        version = waiting[-1].version
    explanation = team.session().explain(name, _pin(version))
    findings = wording.shown(explanation.package)
    below = _dependencies(explanation, version)
    said = {finding.message for finding in findings}
    mine = decisions.find_requests(team.database, name=name, requested_by=user_name(), limit=1)
    marks, columns = _marks(explanation), _columns(explanation)
    labels = max(columns.values(), key=len, default={})
    return page(
        "package",
        name=name,
        version=version,
        terms=_terms(findings),
        explanation=explanation,
        verdict=worst([explanation.package.verdict, below.verdict]),
        findings=findings,
        below=below,
        against=[line for line in explanation.evidence_against if line not in said],
        columns=columns,
        labels=[label for label in labels if any(each.get(label) for each in columns.values())],
        contents=_contents(name, version) if explanation.answer.project else None,
        marks=marks,
        drawn=[mark for mark in _ends(marks, _RELEASES_DRAWN) if mark.x is not None],
        listed=_ends(marks, _RELEASES_LISTED)[::-1],
        in_force=decisions.in_force(team.database, name=name),
        mine=mine[0] if mine else None,
        waiting=waiting,
        alerts=find_alerts(team.database, name=name, limit=1) if is_reviewer() else [],
        typed={"version": rendering.field("version")},
    )


def _pin(version: str) -> str:
    return version and f"=={version}"


def _terms(findings: Sequence[Finding]) -> dict[str, str]:
    """Fills in the form, where only an approval of one release and its rules would do."""
    refusals = [each for each in findings if each.level in REFUSED]
    release = next((each.release for each in refusals if each.release), "")
    rules = " ".join(dict.fromkeys(each.rule for each in refusals))
    return {"versions": _pin(release), "rules": rules} if release else {}


def _terms_for(panel: ContentsPanel) -> dict[str, str]:
    if not (panel.found and any(row.is_new for row in panel.found.rows)):
        return {}
    report = current_team().session().check(Inventory([named(panel.name, _pin(panel.version))]))
    return _terms(report.packages[0].findings)


def _contents(name: Name, version: str) -> ContentsPanel:
    """What somebody has had read already. Showing a page fetches no file for it."""
    team = current_team()
    kept = partial(readings.find, team.database)
    reading = contents_of(name, _pin(version), team.session().judge, kept)
    if not (reading.whole or reading.refusal):
        return ContentsPanel(name, version)
    found = list_of(reading, for_a_person=is_signed_in())
    has_failed = not all(each.is_read for each in (*reading.whole, *reading.added))
    return ContentsPanel(name, version, found, may_read=has_failed)


def _contents_by_request(requests: Sequence[ApprovalRequest]) -> dict[int, ContentsPanel]:
    """The index is asked only about the names that have a reading, and side by side."""
    team = current_team()
    names = readings.names_with_readings(team.database, (Name(each.name) for each in requests))
    known = public_projects(team.session(), names) if names else {}
    return {
        each.id: (_contents if each.name in known else ContentsPanel)(Name(each.name), each.version)
        for each in requests
    }


@needs(Role.DEVELOPER)
def read(name: str) -> ResponseReturnValue:
    name, team = name_in_address(name), current_team()
    admit_reading()
    try:
        version = _version()
    except UsageError as error:
        raise BadRequest(str(error)) from None

    def fetch_and_keep(wanted: Collection[Inspection]) -> readings.Readings:
        found = team.evidence.behaviour(wanted)
        earlier = readings.find(team.database, wanted)
        # An outage must not wipe out what an earlier request has read.
        better = (e for e in found if e not in earlier or all(one.is_read for one in found[e]))
        readings.keep(team.database, {each: found[each] for each in better})
        return found

    session = team.session()
    team.evidence.forget_failures(0)  # Somebody tries again when an outage has ended.
    session.refresh(name)  # It may have been quarantined since.
    reading = contents_of(name, _pin(version), session.judge, fetch_and_keep)
    panel = url_for(".package", name=name, version=version, _anchor="contents")
    back = rendering.within_site(rendering.field("next"), panel)
    if reading.refusal:
        _tell(list_of(reading, for_a_person=True).headline, "warn")
        back = back.partition("#")[0]  # The message is at the top.
    return redirect(back, 303)


def name_in_address(spelling: str) -> Name:
    try:
        return rendering.project_name(spelling)
    except UsageError as error:
        raise NotFound(str(error)) from None


def _dependencies(explanation: Explanation, version: str) -> Report:
    """What is wrong with them. An install is refused for a dependency as for the project itself."""
    package = explanation.package
    if package.verdict in REFUSED:
        return Report()
    report = current_team().check([named(package.name, _pin(version))])
    flagged = (each for each in report.packages if each.findings and each.name != package.name)
    problems = (each for each in report.problems if each.level is not Level.PASS)
    return Report(tuple(flagged), tuple(problems))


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


@needs(Role.DEVELOPER)
def queue() -> ResponseReturnValue:
    database = current_team().database
    whose = {"state": "open"} if is_reviewer() else {"requested_by": user_name()}
    found = decisions.find_requests(
        database, limit=_REQUESTS_PER_PAGE + 1, before=rendering.number("before"), **whose
    )
    requests = found[:_REQUESTS_PER_PAGE]
    older = requests[-1].id if len(found) > _REQUESTS_PER_PAGE else None
    if not is_reviewer():
        return page("own_requests", requests=requests, older=older)
    search, contents = rendering.field("search"), _contents_by_request(requests)
    in_force = [each for each in decisions.in_force(database) if search.lower() in each.name]
    return page(
        "queue",
        requests=requests,
        older=older,
        contents=contents,
        terms={number: _terms_for(panel) for number, panel in contents.items()},
        before=rendering.number("before"),
        search=search,
        in_force=in_force[::-1][:_REQUESTS_PER_PAGE],
        in_force_count=len(in_force),
    )


@needs(Role.DEVELOPER)
def ask(name: str) -> ResponseReturnValue:
    name = name_in_address(name)
    try:
        reason, version = _reason(), _version()
        asked = decisions.ask(current_team().database, name, version, reason, user_name())
    except UsageError as error:
        return _again("ask", name, 400, str(error))
    except SQLAlchemyError as error:
        return _again("ask", name, 503, log_failure(error))
    if (asked.reason, asked.version) != (reason, version):
        return _again("ask", name, 409, f"You have a request for {name} that is still waiting.")
    _tell(f"Your request for {name} is with the reviewers.")
    return redirect(url_for(".package", name=name), 303)


@needs(Role.REVIEWER)
def decide(name: str) -> ResponseReturnValue:
    name = name_in_address(name)
    action, request_id = rendering.field("action"), rendering.number("request_id")
    if action not in ("approve", "deny"):
        raise BadRequest("action: expected approve or deny.")
    try:
        if request_id is not None:
            _check_open(name, request_id)
        (_approve if action == "approve" else _deny)(name, request_id)
    except AlreadyDecided:
        [first] = decisions.find_requests(current_team().database, id=request_id)
        problem = (
            f"{first.decided_by} has already {first.state} this request: “{first.answer}”. "
            "Yours was not recorded. Send it again to add it as a decision of its own."
        )
        return _again("decide", name, 409, problem)
    except Unconfirmed as error:
        return _again("decide", name, 503, f"{error}. Try again in a moment.", request_id)
    except UsageError as error:
        return _again("decide", name, 400, str(error), request_id)
    except SQLAlchemyError as error:
        return _again("decide", name, 503, log_failure(error), request_id)
    return _back()


@needs(Role.REVIEWER)
def revoke(decision_id: int) -> ResponseReturnValue:
    if decisions.revoke(current_team().database, decision_id, user_name()):
        _tell("Revoked. This holds from the next install on.")
    else:
        _tell("That decision was no longer in force.", "warn")
    return _back()


def _check_open(name: Name, request_id: int) -> None:
    """Fails before the index is asked. Recording the decision checks again, and settles a race."""
    found = decisions.find_requests(current_team().database, id=request_id, name=name)
    if not found:
        raise BadRequest(f"There is no such request for {name}.")
    if found[0].state != "open":
        raise AlreadyDecided


def _approve(name: Name, request_id: int | None) -> None:
    team, versions = current_team(), rendering.field("versions")
    approved = approve(
        team,
        user_name(),
        name,
        _reason(),
        versions=versions,
        rules=rendering.field("rules").replace(",", " ").split(),
        expires=rendering.day("expires"),
        with_dependencies=bool(rendering.field("with_dependencies")),
        request_id=request_id,
    )
    refused = [f"{each} ({finding.message})" for each, finding in approved.left_out.items()]
    if not approved.decisions:
        raise UsageError(f"Nothing was approved: {listed(refused)}")
    _tell(f"Approved {listed([each.name for each in approved.decisions])}.")
    if refused:
        _tell(f"Not approved: {listed(refused)}", "warn")
    if approved.unread:
        _tell(f"The requirements of {listed(approved.unread)} could not be read.", "warn")
    # An approval does not lift everything: a denial or a malware record outweighs it.
    for package in team.session().check(Inventory([named(name, versions)])).packages:
        if package.verdict in REFUSED:
            _tell(f"{name} is still refused: {wording.shown(package)[0].message}", "warn")


def _deny(name: Name, request_id: int | None) -> None:
    versions = rendering.field("versions")
    team, user = current_team(), user_name()
    deny(team, user, name, _reason(), versions=versions, request_id=request_id)
    _tell(f"Denied {name}{versions} for the whole team.")


def _reason() -> str:
    reason = rendering.field("reason")
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise UsageError(f"reason: give one, of up to {_LONGEST_REASON:,} characters")
    return reason


def _version() -> str:
    version = rendering.field("version").removeprefix("==")
    if len(version) > _LONGEST_VERSION:
        raise UsageError(f"version: is longer than {_LONGEST_VERSION} characters")
    try:
        return str(Version(version)) if version else ""
    except InvalidVersion:
        raise UsageError(f"version: “{version}” is not a version, such as 1.2.0") from None


def _tell(message: str, tone: str = "pass") -> None:
    """Short, since it travels in the cookie."""
    flash(clipped(message, 400), tone)


def _back() -> ResponseReturnValue:
    return redirect(rendering.within_site(rendering.field("next"), url_for(".queue")), 303)


def _again(
    form: str, name: Name, status: int, problem: str, request_id: int | None = None
) -> ResponseReturnValue:
    """The form as it was filled in. This page needs neither the index nor the database."""
    typed = {key: rendering.field(key) for key in request.form}
    return page(
        "again", status, form=form, name=name, problem=problem, typed=typed, request_id=request_id
    )
