"""Approvals, denials, and the queue of requests for approval."""

from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field
from werkzeug.exceptions import NotFound, ServiceUnavailable

from slopguard.core.model import Level, Name, Observed
from slopguard.core.versions import plain_version
from slopguard.report.wording import clean
from slopguard.server import deciding, verdicts
from slopguard.server.access import user_name, whose_records
from slopguard.server.api.operations import (
    Input,
    Paging,
    ProjectName,
    Reason,
    Rules,
    Text,
    Version,
    next_page,
    operation,
)
from slopguard.server.background import promptly
from slopguard.server.database import decisions
from slopguard.server.database.decisions import ApprovalRequest, State
from slopguard.server.database.tokens import Role
from slopguard.server.team import current_team
from slopguard.server.verdicts import Standing, Subject, Verdict, prompt_verdict, standing_of

Cleaned = Annotated[str, AfterValidator(clean)]


class DenialTerms(Input):
    reason: Reason
    versions: Text = Field("", description="A specifier or a version; empty or `all` for every one")
    expires: date | None = Field(None, description="The last day on which it holds")


class ApprovalTerms(DenialTerms):
    rules: Rules = Field([], description="The rules that it lifts; empty for all that can be")
    with_dependencies: bool = False


class NewDenial(DenialTerms):
    name: ProjectName


class NewApproval(ApprovalTerms):
    name: ProjectName


class NameFilter(Input):
    name: ProjectName | None = None


class DecisionBody(BaseModel):
    id: int
    name: str
    reason: str
    versions: str = ""
    decided_by: str
    decided_at: datetime
    expires: date | None = None


class ApprovalBody(DecisionBody):
    rules: list[str] = []
    needed_by: int | None = Field(description="For a dependency, the approval that brought it")


class Revocation(Input):
    with_dependencies: bool = Field(False, description="Also the approvals that it brought along")


class VerdictQuery(Input):
    name: ProjectName
    version: Version = ""


class ReasonBody(BaseModel):
    name: str = Field(description="The project itself, or a dependency")
    version: str
    rule: str
    level: Level
    message: Cleaned
    observed: Observed = Field(description="In observe mode, what enforcing would have done")


class VerdictBody(BaseModel):
    """What an install through the index would come to now."""

    state: verdicts.State
    version: str = Field(description="The release that it would take, if any")
    summary: Cleaned
    reasons: list[ReasonBody]


@dataclass(frozen=True, kw_only=True)
class RequestBody(ApprovalRequest):
    """`state` is what a reviewer answered, and `standing` what holds now.

    `verdict` is null while upstream is slow to answer.
    """

    standing: Standing
    verdict: VerdictBody | None


class ApprovalList(BaseModel):
    approvals: list[ApprovalBody]


class Denials(BaseModel):
    denials: list[DecisionBody]


class LeftOut(BaseModel):
    name: str
    rule: str
    message: Cleaned


class ApprovedBody(ApprovalList):
    left_out: list[LeftOut] = Field(description="Dependencies that stay refused")
    unread: list[str] = Field(description="Projects whose dependencies could not be read")
    verdict: VerdictBody | None


class NewRequest(Input):
    name: ProjectName
    version: Version = ""
    reason: Reason


class RequestFilter(Paging):
    name: ProjectName | None = None
    state: State | None = None
    user: Text | None = None


class Requests(BaseModel):
    requests: list[RequestBody]
    next: int | None


@operation("GET", "/verdict", Role.DEVELOPER)
def get_verdict(query: VerdictQuery) -> VerdictBody:
    """As on the package's page: the index's verdict on a release and its dependencies."""
    subject = Subject.of(query.name, _plain(query.version))
    verdict = promptly(verdicts.confirmed_verdict, subject, verdicts.LOOK_UP_SECONDS)
    if body := _verdict_body(verdict):
        return body
    raise ServiceUnavailable(verdicts.TOO_SLOW)


@operation("GET", "/approvals", Role.DEVELOPER)
def list_approvals(query: NameFilter) -> ApprovalList:
    """The reviewers' approvals that have not been revoked, oldest first."""
    return ApprovalList(approvals=[ApprovalBody(**each) for each in _in_force("allow", query)])


@operation("POST", "/approvals", Role.REVIEWER, 201)
def add_approval(body: NewApproval) -> ApprovedBody:
    """Approve a project, as it is held now, from the next install on."""
    return _approve(body.name, body)


@operation("DELETE", "/approvals/<int:id>", Role.REVIEWER, 204, errors=(404,))
def revoke_approval(id: int, query: Revocation) -> None:
    """Revoke an approval. Another may cover the same release, as its verdict tells."""
    _revoke("allow", id, with_dependencies=query.with_dependencies)


@operation("GET", "/denials", Role.DEVELOPER)
def list_denials(query: NameFilter) -> Denials:
    """The reviewers' denials that have not been revoked, oldest first."""
    return Denials(denials=[DecisionBody(**each) for each in _in_force("deny", query)])


@operation("POST", "/denials", Role.REVIEWER, 201)
def add_denial(body: NewDenial) -> DecisionBody:
    """Refuse a project from the next install on."""
    return _deny(body.name, body)


@operation("DELETE", "/denials/<int:id>", Role.REVIEWER, 204, errors=(404,))
def revoke_denial(id: int) -> None:
    """Revoke a denial."""
    _revoke("deny", id)


@operation("POST", "/requests", Role.DEVELOPER, 201)
def add_request(body: NewRequest) -> RequestBody:
    """Ask for an approval. Somebody who asks again for a version gets their open request back."""
    database, version = current_team().database, _plain(body.version)
    asked = decisions.ask(database, body.name, version, body.reason, user_name())
    return _request_body(asked, prompt_verdict(Subject.asked_in(asked)))


@operation("GET", "/requests", Role.DEVELOPER)
def list_requests(query: RequestFilter) -> Requests:
    """Newest first. A developer sees only their own."""
    found = _find(query.user, query.limit + 1, query.before, name=query.name, state=query.state)
    shown = found[: query.limit]
    known = verdicts.verdicts_of(map(Subject.asked_in, shown))
    bodies = [_request_body(each, known.get(Subject.asked_in(each))) for each in shown]
    return Requests(requests=bodies, next=next_page(found, query.limit))


@operation("GET", "/requests/<int:id>", Role.DEVELOPER, errors=(404,))
def get_request(id: int) -> RequestBody:
    """One request. A developer sees only their own."""
    asked = _one(id)
    return _request_body(asked, prompt_verdict(Subject.asked_in(asked)))


@operation("POST", "/requests/<int:id>/approve", Role.REVIEWER, errors=(404, 409))
def approve_request(id: int, body: ApprovalTerms) -> ApprovedBody:
    """Approve the version that was asked for, unless `versions` is given."""
    name, specifier = Subject.asked_in(_one(id))
    if "versions" not in body.model_fields_set:
        body.versions = specifier
    return _approve(name, body, id)


@operation("POST", "/requests/<int:id>/deny", Role.REVIEWER, errors=(404, 409))
def deny_request(id: int, body: DenialTerms) -> DecisionBody:
    """Deny the project, and close the open requests for the versions that this covers."""
    return _deny(Name(_one(id).name), body, id)


def _approve(name: Name, terms: ApprovalTerms, request_id: int | None = None) -> ApprovedBody:
    given = terms.model_dump(exclude={"name"})
    done = deciding.approve(current_team(), user_name(), name, **given, request_id=request_id)
    return ApprovedBody(
        approvals=[ApprovalBody(**each.flat) for each in done.decisions],
        left_out=[
            LeftOut(name=n, rule=e.rule, message=e.message) for n, e in done.left_out.items()
        ],
        unread=list(done.unread),
        verdict=_verdict_body(prompt_verdict(Subject.decided_in(done.decisions[0]))),
    )


def _deny(name: Name, terms: DenialTerms, request_id: int | None = None) -> DecisionBody:
    given = terms.model_dump(exclude={"name"})
    done = deciding.deny(current_team(), user_name(), name, **given, request_id=request_id)
    return DecisionBody(**done.flat)


def _in_force(kind: decisions.Kind, query: NameFilter) -> list[dict[str, Any]]:
    equal = query.model_dump(exclude_none=True)
    return [each.flat for each in decisions.in_force(current_team().database, kind=kind, **equal)]


def _revoke(kind: decisions.Kind, id: int, **options: bool) -> None:
    database = current_team().database
    is_of_that_kind = decisions.in_force(database, kind=kind, id=id)
    if not (is_of_that_kind and decisions.revoke(database, id, user_name(), **options)):
        raise NotFound("id: there is none in force with that number")


def _request_body(request: ApprovalRequest, verdict: Verdict | None) -> RequestBody:
    standing = standing_of(request, verdict)
    return RequestBody(**asdict(request), standing=standing, verdict=_verdict_body(verdict))


def _verdict_body(verdict: Verdict | None) -> VerdictBody | None:
    return VerdictBody.model_validate(verdict, from_attributes=True) if verdict else None


def _plain(version: str) -> str:
    """What is no version is kept as it is, and no release has it."""
    return plain_version(version.strip().removeprefix("==")) or version


def _one(id: int) -> ApprovalRequest:
    if not (found := _find(None, 1, None, id=id)):
        raise NotFound("id: there is no such request")
    return found[0]


def _find(
    user: str | None, limit: int, before: int | None, **equal: object
) -> list[ApprovalRequest]:
    equal["requested_by"] = whose_records(user)
    given = {column: value for column, value in equal.items() if value is not None}
    return decisions.find_requests(current_team().database, limit=limit, before=before, **given)
