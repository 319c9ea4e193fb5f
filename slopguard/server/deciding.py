"""What a reviewer's approval or denial records, and who may give it."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.model import Answer, Finding, Name
from slopguard.core.versions import satisfies
from slopguard.server.database import decisions
from slopguard.server.database.decisions import AlreadyDecided, ApprovalRequest, DecisionRow
from slopguard.server.database.people import other_reviewers_exist
from slopguard.server.team import Team
from slopguard.server.verdicts import Subject, prompt_verdict, verdict_of
from slopguard.session.approving import named, propose
from slopguard.store.config.approvals import Unconfirmed, entry_for, terms


class OwnRequest(UsageError):
    """Another reviewer has to approve it."""


class Approved(NamedTuple):
    decisions: list[DecisionRow]
    """The project's comes first."""
    left_out: dict[Name, Finding]
    """The projects that stay refused, such as known malware among the dependencies."""
    unread: Sequence[Name]
    """The projects whose requirements could not be read, and so are not covered."""


def status_of(error: UsageError) -> int | None:
    """The HTTP status, if the fault is not in what was typed."""
    statuses = {OwnRequest: 403, AlreadyDecided: 409, Unconfirmed: 503}
    return statuses.get(type(error))


def approve(
    team: Team,
    user: str,
    name: Name,
    reason: str,
    *,
    versions: str = "",
    rules: Sequence[str] = (),
    expires: date | None = None,
    with_dependencies: bool = False,
    request_id: int | None = None,
) -> Approved:
    """Raises UsageError if nothing can be approved, which in an outage is Unconfirmed."""
    _check_open(team, name, request_id)
    versions = specifier_in(versions)
    terms(name, reason, versions=versions, rules=rules, expires=expires)
    session = team.session()
    team.evidence.forget_failures(0)  # A reviewer tries again when an outage has ended.
    session.refresh(name)  # The approval is tied to whoever holds the name now.
    answers: dict[Name, Answer] = {name: session.answer(name)}
    left_out: dict[Name, Finding] = {}
    unread: list[Name] = []
    if with_dependencies:
        proposal = propose(session, [named(name, versions)])
        left_out, unread = proposal.left_out, proposal.unread
        if rules:  # These may lift what no blanket approval does.
            left_out.pop(name, None)
        answers = {} if name in left_out else answers | proposal.answers
    entries = []
    for each, answer in answers.items():
        own: dict[str, Any] = {"versions": versions, "rules": rules} if each == name else {}
        entries.append(entry_for(each, answer, reason, expires=expires, **own))
    if not entries:
        if name in left_out and left_out[name].rule == "unreachable":
            raise Unconfirmed(f"nothing was approved: {left_out[name].message}")
        why = "; ".join(f"{each} [{e.rule}]: {e.message}" for each, e in left_out.items())
        raise UsageError(f"name: nothing was approved: {why}")
    recorded = record_approvals(team, user, entries, request_id, needed_by_first=True)
    # A blocked release is not read, so what it runs unasked may come to light only now.
    for closed in decisions.find_requests(team.database, decided_at=recorded[0].decided_at):
        verdict = prompt_verdict(Subject.asked_in(closed))
        if verdict and verdict.awaits_code_review:
            decisions.reopen(team.database, closed.id)
    return Approved(recorded, left_out, unread)


def record_approvals(
    team: Team,
    user: str,
    entries: Sequence[Mapping[str, Any]],
    request_id: int | None = None,
    *,
    needed_by_first: bool = False,
) -> list[DecisionRow]:
    """Every approval is recorded here. Raises OwnRequest and AlreadyDecided."""
    own = decisions.find_requests(team.database, limit=None, requested_by=user, state="open")
    if own and not may_approve_own(team, user):
        for request in own:
            if _bears_on(entries, request):
                asked_for = f"{request.name} {request.version}".strip()
                raise OwnRequest(
                    f"nothing was approved: you asked for {asked_for} yourself, "
                    "so another reviewer has to approve it"
                )
    plain = [*map(_plain, entries)]
    return decisions.record(
        team.database, "allow", plain, user, request_id, needed_by_first=needed_by_first
    )


def may_approve_own(team: Team, user: str) -> bool:
    return team.options.self_approval or not other_reviewers_exist(team.database, user)


def _bears_on(entries: Sequence[Mapping[str, Any]], request: ApprovalRequest) -> bool:
    for entry in entries:
        is_covered = not request.version or satisfies(request.version, entry.get("versions", ""))
        if entry["name"] == request.name and is_covered:
            return True
    return not dependencies_in(request).isdisjoint(entry["name"] for entry in entries)


def dependencies_in(request: ApprovalRequest) -> set[Name]:
    """A request is also for the dependencies that keep its release from being installed."""
    return {e.name for e in verdict_of(Subject.asked_in(request)).obstacles} - {request.name}


def deny(
    team: Team,
    user: str,
    name: Name,
    reason: str,
    *,
    versions: str = "",
    expires: date | None = None,
    request_id: int | None = None,
) -> DecisionRow:
    """Raises UsageError for bad terms, and AlreadyDecided."""
    _check_open(team, name, request_id)
    entry = _plain(terms(name, reason, versions=specifier_in(versions), expires=expires))
    return decisions.record(team.database, "deny", [entry], user, request_id)[0]


def _check_open(team: Team, name: Name, request_id: int | None) -> None:
    """Fails before the index is asked. Recording the decision checks again, and settles a race."""
    if request_id is None:
        return
    if not (found := decisions.find_requests(team.database, id=request_id, name=name)):
        raise UsageError(f"There is no such request for {name}.")
    if found[0].state != "open":
        raise AlreadyDecided


def specifier_in(typed: str) -> str:
    """People also write `all`, or a bare version such as `1.0` or `1.*`."""
    typed = typed.strip()
    if typed.lower() in ("all", "any", "*"):
        return ""
    return f"=={typed}" if re.match(r"[vV]?[0-9]", typed) else typed


def _plain(entry: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no dates."""
    return {key: str(value) if isinstance(value, date) else value for key, value in entry.items()}
