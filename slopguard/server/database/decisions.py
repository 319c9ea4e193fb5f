"""Requests for approval, and the approvals and denials that reviewers make."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import IntegrityError, NoResultFound

from slopguard.core.errors import UsageError
from slopguard.core.text import day_of
from slopguard.core.versions import satisfies
from slopguard.server.database import Database
from slopguard.server.database.tables import INTERNAL, Timestamp, decisions, requests, shared

Kind = Literal["allow", "deny"]
State = Literal["open", "approved", "denied"]
_STATES = {"allow": "approved", "deny": "denied"}
_IS_REVISION = shared.c.kind == "revision"
# A restore fills the two tables in either order, so the revision has a part from each.
_LAST_ID = select(func.max(decisions.c.id)).scalar_subquery()
REVISION = select(shared.c.value, _LAST_ID).where(_IS_REVISION)
_STAMP = select(shared.c.value, _LAST_ID).where(_IS_REVISION | (shared.c.kind == "access"))


class AlreadyDecided(UsageError):
    def __init__(self) -> None:
        super().__init__("id: that request has been decided already")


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
    """For a dependency's approval, the decision that brought it along."""

    @property
    def flat(self) -> dict[str, Any]:
        """With the entry's keys beside the columns."""
        return self.entry | self._asdict()

    @property
    def has_expired(self) -> bool:
        return bool(self.entry.get("expires", "9999") < str(day_of(time.time())))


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
    database: Database, *, limit: int | None = 200, before: int | None = None, **equal: object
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
    *,
    needed_by_first: bool = False,
) -> list[DecisionRow]:
    """All or none. Closes the open requests that they answer. Raises AlreadyDecided."""
    now = time.time()
    closing = {"state": _STATES[kind], "decided_by": user, "decided_at": now}
    names = {entry["name"] for entry in entries}
    still_open = select(requests).where(requests.c.state == "open")
    recorded: list[DecisionRow] = []
    with database.writing() as connection:
        _revise(connection)
        waiting = [ApprovalRequest(*e) for e in connection.execute(still_open) if e.name in names]
        if request_id is not None and all(each.id != request_id for each in waiting):
            raise AlreadyDecided
        for entry in entries:
            if answered := [each.id for each in waiting if _answers(entry, each, request_id)]:
                closed = requests.update().where(requests.c.id.in_(answered))
                connection.execute(closed.values(**closing, answer=entry["reason"]))
            row = {"name": entry["name"], "kind": kind, "entry": dict(entry), "decided_by": user}
            needed_by = recorded[0].id if recorded and needed_by_first else None
            insert = decisions.insert().values(**row, decided_at=now, needed_by=needed_by)
            made = connection.execute(insert.returning(decisions)).one()
            recorded.append(DecisionRow._make(made))
    return recorded


def _answers(entry: Mapping[str, Any], request: ApprovalRequest, request_id: int | None) -> bool:
    """A decision on some versions answers a request for no version only if it was made on it."""
    versions = entry.get("versions", "")
    if entry["name"] != request.name:
        return False
    if request.version:
        return satisfies(request.version, versions)
    return not versions or request.id == request_id


def reopen(database: Database, request_id: int) -> None:
    """Unless its author has asked again since."""
    undecided = dict.fromkeys(("decided_by", "decided_at", "answer"))
    update = requests.update().filter_by(id=request_id).values(state="open", **undecided)
    with suppress(IntegrityError):
        database.write(update)


def revoke(
    database: Database, decision_id: int, user: str, *, with_dependencies: bool = False
) -> list[DecisionRow]:
    """Oldest first. Empty if there is no such decision in force."""
    revoking = decisions.update().where(decisions.c.revoked_at.is_(None)).returning(decisions)
    revoking = revoking.values(revoked_by=user, revoked_at=time.time())
    with database.writing() as connection:
        _revise(connection)
        rows = [*connection.execute(revoking.where(decisions.c.id == decision_id))]
        if rows and with_dependencies:
            rows += connection.execute(revoking.where(decisions.c.needed_by == decision_id))
    return sorted(map(DecisionRow._make, rows))


def in_force(database: Database, **equal: object) -> list[DecisionRow]:
    """Oldest first. `equal` gives values for columns, such as `name="ferns"`."""
    query = select(decisions).filter_by(revoked_at=None, **equal).order_by(decisions.c.id)
    return [DecisionRow(*row) for row in database.read(query)]


def approved_along(database: Database, ids: Sequence[int]) -> list[DecisionRow]:
    """The approvals in force that these decisions brought along for their dependencies."""
    query = select(decisions).filter_by(revoked_at=None).where(decisions.c.needed_by.in_(ids))
    return [DecisionRow(*row) for row in database.read(query.order_by(decisions.c.id))]


def revision(database: Database) -> str:
    """Changes with every decision and revocation, on whichever replica. Revisions have no order."""
    return revision_in(database.read(REVISION))


def stamp(database: Database) -> object:
    """Changes with the revision, and whenever a token or a role does."""
    return frozenset(database.read(_STAMP))


def revision_in(rows: Sequence[Any]) -> str:
    """From the result of `REVISION`, to which a caller may have joined more."""
    for token, last_id, *_ in rows:
        return f"{token} {last_id}"
    raise NoResultFound("it has no revision, as during a restore")


def _revise(connection: Connection) -> None:
    """Random, since a count would repeat itself after a restore.

    Call it first: its row's lock keeps two reviewers from a deadlock over each other's requests.
    """
    connection.execute(shared.update().where(_IS_REVISION).values(value=secrets.token_hex(8)))
