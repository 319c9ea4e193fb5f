"""Requests for approval, and the approvals and denials that reviewers make."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import NoResultFound

from slopguard.server.database import Database
from slopguard.server.database.tables import INTERNAL, Timestamp, decisions, requests, shared

Kind = Literal["allow", "deny"]
State = Literal["open", "approved", "denied"]
_STATES = {"allow": "approved", "deny": "denied"}
_IS_REVISION = shared.c.kind == "revision"
# A restore fills the two tables in either order, so the revision has a part from each.
_REVISION = select(shared.c.value, select(func.max(decisions.c.id)).scalar_subquery()).where(
    _IS_REVISION
)


class AlreadyDecided(Exception):
    """Another reviewer was first."""


class DecisionRow(NamedTuple):
    id: int
    name: str
    kind: Kind
    entry: dict[str, Any]
    decided_by: str
    decided_at: float
    revoked_by: str | None
    revoked_at: float | None
    needed_by: int | None = None


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    id: int
    name: str
    version: str
    reason: str
    requested_by: str
    requested_at: Timestamp
    state: State
    decided_by: str | None
    decided_at: Timestamp | None
    answer: str | None
    announced_at: Annotated[float | None, INTERNAL]
    claimed_at: Annotated[float | None, INTERNAL] = None


def ask(database: Database, name: str, version: str, reason: str, user: str) -> ApprovalRequest:
    """Somebody who asks again for a version gets their open request back."""
    row = {"name": name, "version": version, "reason": reason, "requested_by": user}
    insert = database.insert(requests).values(**row, requested_at=time.time(), state="open")
    theirs = select(requests).filter_by(name=name, version=version, requested_by=user)
    with database.writing() as connection:
        connection.execute(insert.on_conflict_do_nothing())
        newest = theirs.order_by(requests.c.id.desc()).limit(1)
        return ApprovalRequest(*connection.execute(newest).one())


def find_requests(
    database: Database, *, limit: int = 200, before: int | None = None, **equal: object
) -> list[ApprovalRequest]:
    """Newest first. `equal` gives values for columns, such as `state="open"`."""
    query = select(requests).filter_by(**equal).order_by(requests.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(requests.c.id < before)
    return [ApprovalRequest(*row) for row in database.read(query)]


def record(
    database: Database,
    kind: Kind,
    entries: Sequence[Mapping[str, Any]],
    user: str,
    request_id: int | None = None,
) -> list[DecisionRow]:
    """All or none. Closes every open request for those names. Raises AlreadyDecided."""
    now = time.time()
    closing = {"state": _STATES[kind], "decided_by": user, "decided_at": now}
    recorded = []
    with database.writing() as connection:
        _revise(connection)
        still_open = requests.update().where(requests.c.state == "open")
        if request_id is not None:
            one = still_open.where(requests.c.id == request_id)
            if not connection.execute(one.values(**closing, answer=entries[0]["reason"])).rowcount:
                raise AlreadyDecided
        for entry in entries:
            others = still_open.where(requests.c.name == entry["name"])
            connection.execute(others.values(**closing, answer=entry["reason"]))
            row = {"name": entry["name"], "kind": kind, "entry": dict(entry), "decided_by": user}
            insert = decisions.insert().values(**row, decided_at=now).returning(decisions)
            recorded.append(DecisionRow._make(connection.execute(insert).one()))
    return recorded


def revoke(database: Database, decision_id: int, user: str) -> bool:
    """False if there is no such decision in force."""
    one = decisions.update().where(decisions.c.id == decision_id, decisions.c.revoked_at.is_(None))
    with database.writing() as connection:
        _revise(connection)
        return connection.execute(one.values(revoked_by=user, revoked_at=time.time())).rowcount > 0


def in_force(database: Database, **equal: object) -> list[DecisionRow]:
    """Oldest first. `equal` gives values for columns, such as `name="ferns"`."""
    query = select(decisions).filter_by(revoked_at=None, **equal).order_by(decisions.c.id)
    return [DecisionRow(*row) for row in database.read(query)]


def revision(database: Database) -> str:
    """Changes with every decision and revocation, on whichever replica. Revisions have no order."""
    for token, last_id in database.read(_REVISION):
        return f"{token} {last_id}"
    raise NoResultFound("it has no revision, as during a restore")


def _revise(connection: Connection) -> None:
    """Random, since a count would repeat itself after a restore.

    Call it first: its row's lock keeps two reviewers from a deadlock over each other's requests.
    """
    connection.execute(shared.update().where(_IS_REVISION).values(value=secrets.token_hex(8)))
