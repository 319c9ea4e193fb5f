"""Who decided what, and when. It is read from the rows of the decisions, tokens and dismissals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import Column, ColumnElement, Row, select, true

from slopguard.core.model import normalise
from slopguard.core.text import moment
from slopguard.server.database import Database
from slopguard.server.database.tables import Timestamp, decisions, dismissals, tokens

Action = Literal[
    "approved",
    "denied",
    "approval-revoked",
    "denial-revoked",
    "token-created",
    "token-revoked",
    "alert-dismissed",
]


@dataclass(frozen=True, slots=True)
class TrailEntry:
    id: int
    time: Timestamp
    action: Action
    user: str | None
    """Null for the command line, and for what a release that kept no name did with a token."""
    name: str
    """The project, or the token's holder."""
    versions: str
    reason: str
    """Of a revocation, the reason that the revoked decision gave."""
    terms: list[str]


class _About(NamedTuple):
    versions: str
    reason: str
    terms: list[str]


class _Origin(NamedTuple):
    """Where the entries of one action are."""

    when: Column[float]
    who: Column[str]
    about: Callable[[Row[Any]], _About]
    only: ColumnElement[bool] = true()


def _about_decision(row: Row[Any]) -> _About:
    entry, terms = row.entry, []
    if entry.get("rules"):
        terms.append(f"only {', '.join(entry['rules'])}")
    if entry.get("expires"):
        terms.append(f"last day {entry['expires']}")
    if row.needed_by:
        terms.append("as a dependency")
    return _About(entry.get("versions", ""), entry.get("reason", ""), terms)


def _about_token(row: Row[Any]) -> _About:
    terms = [f"token {row.id}", "installs only" if row.installs_only else row.role]
    if row.expires_at:
        terms.append(f"expires {moment(row.expires_at)}")
    return _About("", row.label, terms)


def _about_dismissal(row: Row[Any]) -> _About:
    return _About(row.version, row.reason, [row.rule])


_DECIDED = (decisions.c.decided_at, decisions.c.decided_by, _about_decision)
_REVOKED = (decisions.c.revoked_at, decisions.c.revoked_by, _about_decision)
# An entry's id is made of its row's and its place here, so new actions go at the end.
_ORIGINS: dict[Action, _Origin] = {
    "approved": _Origin(*_DECIDED, decisions.c.kind == "allow"),
    "denied": _Origin(*_DECIDED, decisions.c.kind == "deny"),
    "approval-revoked": _Origin(*_REVOKED, decisions.c.kind == "allow"),
    "denial-revoked": _Origin(*_REVOKED, decisions.c.kind == "deny"),
    "token-created": _Origin(tokens.c.created_at, tokens.c.created_by, _about_token),
    "token-revoked": _Origin(tokens.c.revoked_at, tokens.c.revoked_by, _about_token),
    "alert-dismissed": _Origin(
        dismissals.c.dismissed_at, dismissals.c.dismissed_by, _about_dismissal
    ),
}
_PLACES = 16


def find(
    database: Database,
    *,
    action: str | None = None,
    user: str | None = None,
    name: str | None = None,
    limit: int = 100,
    before: int | None = None,
) -> list[TrailEntry]:
    """Newest first. `before` is the id of the last entry of the page before."""
    last_time = None if before is None else _time_of(database, before)
    if before is not None and last_time is None:
        return []
    found = []
    for place, (kind, origin) in enumerate(_ORIGINS.items()):
        if action not in (None, kind):
            continue
        when, table = origin.when, origin.when.table
        query = select(table).where(origin.only, when.is_not(None))
        if user is not None:
            query = query.where(origin.who == user)
        if name is not None:
            is_project = table is not tokens
            query = query.where(table.c.name == (normalise(name) if is_project else name))
        if before is not None:
            is_earlier = (when < last_time) | (table.c.id * _PLACES + place < before)
            query = query.where(when <= last_time, is_earlier)
        for row in database.read(query.order_by(when.desc(), table.c.id.desc()).limit(limit)):
            at, by = getattr(row, when.name), getattr(row, origin.who.name)
            entry_id = row.id * _PLACES + place
            found.append(TrailEntry(entry_id, at, kind, by or None, row.name, *origin.about(row)))
    return sorted(found, key=lambda each: (each.time, each.id), reverse=True)[:limit]


def _time_of(database: Database, entry_id: int) -> float | None:
    row_id, place = divmod(entry_id, _PLACES)
    if place >= len(_ORIGINS):
        return None
    when = list(_ORIGINS.values())[place].when
    rows = database.read(select(when).where(when.table.c.id == row_id))
    return rows[0][0] if rows else None
