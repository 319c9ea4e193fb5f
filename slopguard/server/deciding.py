"""What a reviewer's approval or denial records."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from slopguard.core.model import Answer, Finding, Name
from slopguard.server.database import decisions
from slopguard.server.database.decisions import DecisionRow
from slopguard.server.team import Team
from slopguard.session.approving import named, propose
from slopguard.store.config.approvals import Unconfirmed, entry_for, terms


class Approved(NamedTuple):
    decisions: list[DecisionRow]
    left_out: dict[Name, Finding]
    """The projects that stay refused, such as known malware among the dependencies."""
    unread: Sequence[Name] = ()
    """The projects whose requirements could not be read, and so are not covered."""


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
    """Raises UsageError for bad terms, Unconfirmed in an outage, and AlreadyDecided."""
    terms(name, reason, versions=versions, rules=rules, expires=expires)
    session = team.session()
    team.evidence.forget_failures(0)  # A reviewer tries again when an outage has ended.
    session.refresh(name)  # The approval is tied to whoever holds the name now.
    answers: dict[Name, Answer] = {name: session.answer(name)}
    left_out: dict[Name, Finding] = {}
    unread: list[Name] = []
    if with_dependencies:
        proposal = propose(session, [named(name, versions)])
        answers, left_out, unread = proposal.answers, proposal.left_out, proposal.unread
    entries = []
    for each, answer in answers.items():
        own: dict[str, Any] = {"versions": versions, "rules": rules} if each == name else {}
        entries.append(_plain(entry_for(each, answer, reason, expires=expires, **own)))
    if not entries:
        if name in left_out and left_out[name].rule == "unreachable":
            raise Unconfirmed(f"nothing was approved: {left_out[name].message}")
        return Approved([], left_out)
    recorded = decisions.record(team.database, "allow", entries, user, request_id)
    return Approved(recorded, left_out, unread)


def deny(
    team: Team,
    user: str,
    name: Name,
    reason: str,
    *,
    versions: str = "",
    request_id: int | None = None,
) -> DecisionRow:
    """Raises UsageError for bad terms, and AlreadyDecided."""
    entry = terms(name, reason, versions=versions)
    return decisions.record(team.database, "deny", [entry], user, request_id)[0]


def _plain(entry: dict[str, Any]) -> dict[str, Any]:
    """JSON has no dates."""
    return {key: str(value) if isinstance(value, date) else value for key, value in entry.items()}
