"""Approvals, denials, and the queue of requests for approval."""

from datetime import date, datetime
from typing import Any

from flask import Blueprint
from pydantic import BaseModel, Field
from werkzeug.exceptions import NotFound, UnprocessableEntity

from slopguard.core.model import Name
from slopguard.report.wording import clean
from slopguard.server import deciding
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
from slopguard.server.database import decisions
from slopguard.server.database.decisions import ApprovalRequest, State
from slopguard.server.database.tokens import Role
from slopguard.server.team import current_team

decision_routes = Blueprint("decisions", __name__)
request_routes = Blueprint("requests", __name__)


class DenialTerms(Input):
    reason: Reason
    versions: Text = Field("", description="A specifier; empty covers every version")


class ApprovalTerms(DenialTerms):
    rules: Rules = Field([], description="The rules that it lifts; empty for all that can be")
    expires: date | None = Field(None, description="The last day on which it holds")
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


class ApprovalBody(DecisionBody):
    rules: list[str] = []
    expires: date | None = None


class ApprovalList(BaseModel):
    approvals: list[ApprovalBody]


class Denials(BaseModel):
    denials: list[DecisionBody]


class LeftOut(BaseModel):
    name: str
    rule: str
    message: str


class ApprovedBody(ApprovalList):
    left_out: list[LeftOut] = Field(description="Dependencies that stay refused")
    unread: list[str] = Field(description="Projects whose dependencies could not be read")


class NewRequest(Input):
    name: ProjectName
    version: Version = ""
    reason: Reason


class RequestFilter(Paging):
    name: ProjectName | None = None
    state: State | None = None
    user: Text | None = None


class Requests(BaseModel):
    requests: list[ApprovalRequest]
    next: int | None


@decision_routes.get("/approvals")
@operation(Role.DEVELOPER)
def list_approvals(query: NameFilter) -> ApprovalList:
    """The reviewers' approvals that have not been revoked, oldest first."""
    return ApprovalList(approvals=[ApprovalBody(**each) for each in _in_force("allow", query)])


@decision_routes.post("/approvals")
@operation(Role.REVIEWER, 201)
def add_approval(body: NewApproval) -> ApprovedBody:
    """Approve a project, as it is held now, from the next install on."""
    return _approve(body.name, body)


@decision_routes.delete("/approvals/<int:id>")
@operation(Role.REVIEWER, 204, errors=(404,))
def revoke_approval(id: int) -> None:
    """Revoke an approval."""
    _revoke("allow", id)


@decision_routes.get("/denials")
@operation(Role.DEVELOPER)
def list_denials(query: NameFilter) -> Denials:
    """The reviewers' denials that have not been revoked, oldest first."""
    return Denials(denials=[DecisionBody(**each) for each in _in_force("deny", query)])


@decision_routes.post("/denials")
@operation(Role.REVIEWER, 201)
def add_denial(body: NewDenial) -> DecisionBody:
    """Refuse a project from the next install on."""
    return _deny(body.name, body)


@decision_routes.delete("/denials/<int:id>")
@operation(Role.REVIEWER, 204, errors=(404,))
def revoke_denial(id: int) -> None:
    """Revoke a denial."""
    _revoke("deny", id)


@request_routes.post("/requests")
@operation(Role.DEVELOPER, 201)
def add_request(body: NewRequest) -> ApprovalRequest:
    """Ask for an approval. Somebody who asks again gets their open request back."""
    database = current_team().database
    return decisions.ask(database, body.name, body.version, body.reason, user_name())


@request_routes.get("/requests")
@operation(Role.DEVELOPER)
def list_requests(query: RequestFilter) -> Requests:
    """Newest first. A developer sees only their own."""
    found = _find(query.user, query.limit + 1, query.before, name=query.name, state=query.state)
    return Requests(requests=found[: query.limit], next=next_page(found, query.limit))


@request_routes.get("/requests/<int:id>")
@operation(Role.DEVELOPER, errors=(404,))
def get_request(id: int) -> ApprovalRequest:
    """One request. A developer sees only their own."""
    return _one(id)


@request_routes.post("/requests/<int:id>/approve")
@operation(Role.REVIEWER, errors=(404, 409))
def approve_request(id: int, body: ApprovalTerms) -> ApprovedBody:
    """Approve the project, and close every open request for it."""
    return _approve(_name_if_open(id), body, id)


@request_routes.post("/requests/<int:id>/deny")
@operation(Role.REVIEWER, errors=(404, 409))
def deny_request(id: int, body: DenialTerms) -> DecisionBody:
    """Deny the project, and close every open request for it."""
    return _deny(_name_if_open(id), body, id)


def _approve(name: Name, terms: ApprovalTerms, request_id: int | None = None) -> ApprovedBody:
    given = terms.model_dump(exclude={"name"})
    done = deciding.approve(current_team(), user_name(), name, **given, request_id=request_id)
    left_out = [
        LeftOut(name=each, rule=finding.rule, message=clean(finding.message))
        for each, finding in done.left_out.items()
    ]
    if not done.decisions:
        why = "; ".join(f"{each.name} [{each.rule}]: {each.message}" for each in left_out)
        raise UnprocessableEntity(f"name: nothing was approved: {why}")
    approvals = [ApprovalBody(**_flat(each)) for each in done.decisions]
    return ApprovedBody(approvals=approvals, left_out=left_out, unread=list(done.unread))


def _deny(name: Name, terms: DenialTerms, request_id: int | None = None) -> DecisionBody:
    given = terms.model_dump(exclude={"name"})
    done = deciding.deny(current_team(), user_name(), name, **given, request_id=request_id)
    return DecisionBody(**_flat(done))


def _in_force(kind: decisions.Kind, query: NameFilter) -> list[dict[str, Any]]:
    equal = query.model_dump(exclude_none=True)
    return [_flat(each) for each in decisions.in_force(current_team().database, kind=kind, **equal)]


def _revoke(kind: decisions.Kind, id: int) -> None:
    database = current_team().database
    is_of_that_kind = decisions.in_force(database, kind=kind, id=id)
    if not (is_of_that_kind and decisions.revoke(database, id, user_name())):
        raise NotFound("id: there is none in force with that number")


def _flat(decision: decisions.DecisionRow) -> dict[str, Any]:
    return decision.entry | decision._asdict()


def _name_if_open(id: int) -> Name:
    """Fails before the index is asked. Recording the decision checks again, and settles a race."""
    found = _one(id)
    if found.state != "open":
        raise decisions.AlreadyDecided
    return Name(found.name)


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
