"""Alerts about releases that were fetched and have since proved harmful, or been removed."""

import time
from collections.abc import Sequence, Set
from dataclasses import dataclass, fields
from typing import Literal

from sqlalchemy import case, exists, func, select, tuple_

from slopguard.server.database import Database
from slopguard.server.database.tables import Timestamp, alerts, decisions, dismissals

DENIED = "denied"
REMOVED = "removed"
"""In place of a rule, for a release that the index no longer has."""
State = Literal["open", "dismissed", "revoked"]


@dataclass(frozen=True, slots=True)
class Alert:
    name: str
    version: str
    rule: str
    message: str
    raised_at: Timestamp = 0.0
    state: State = "open"
    """`revoked` if it came from a denial that no longer holds."""


def raise_new(database: Database, found: Sequence[Alert]) -> None:
    """An alert stays, whatever the index says later: the machines were exposed.

    One that was dismissed is not raised again, but one whose denial was revoked is.
    """
    if not found:
        return
    anew = {"raised_at": time.time(), "state": "open", "announced_at": None, "claimed_at": None}
    was_revoked = alerts.c.state == "revoked"
    with database.writing() as connection:
        for alert in sorted(found, key=lambda each: (each.name, each.version, each.rule)):
            key = {"name": alert.name, "version": alert.version, "rule": alert.rule}
            values = anew | {"message": alert.message}
            connection.execute(database.upsert(alerts, key, values, where=was_revoked))


def close_revoked(database: Database, undenied: Set[tuple[str, str]], as_of: float) -> None:
    """Takes the names and versions of releases that no denial covered at that time.

    Another replica may know of a later denial. A later alert waits for a reviewer's revocation.
    """
    release = (alerts.c.name, alerts.c.version)
    is_denial = (alerts.c.rule == DENIED) & (alerts.c.state != "revoked")
    revoked_since = exists().where(
        decisions.c.kind == "deny",
        decisions.c.name == alerts.c.name,
        decisions.c.revoked_at > alerts.c.raised_at,
    )
    is_denial &= (alerts.c.raised_at < as_of) | revoked_since
    among = alerts.c.name.in_({name for name, _ in undenied})
    standing = {tuple(row) for row in database.read(select(*release).where(is_denial, among))}
    if ended := standing & undenied:
        closing = alerts.update().where(is_denial, tuple_(*release).in_(ended))
        database.write(closing.values(state="revoked"))


def dismiss(database: Database, name: str, version: str, rule: str, user: str, reason: str) -> bool:
    """False if there is no such open alert."""
    key = {"name": name, "version": version, "rule": rule}
    closing = alerts.update().filter_by(**key, state="open").values(state="dismissed")
    row = key | {"reason": reason, "dismissed_by": user, "dismissed_at": time.time()}
    with database.writing() as connection:
        if was_open := connection.execute(closing).rowcount > 0:
            connection.execute(dismissals.insert().values(row))
    return was_open


def find(
    database: Database,
    *,
    limit: int = 200,
    offset: int = 0,
    gravest_first: bool = False,
    **equal: object,
) -> list[Alert]:
    """Newest first. `equal` gives values for columns, such as `name="ferns"`."""
    query = select(*(alerts.c[each.name] for each in fields(Alert))).filter_by(**equal)
    if gravest_first:
        query = query.order_by(case({REMOVED: 1, DENIED: 2}, value=alerts.c.rule, else_=0))
    query = query.order_by(alerts.c.raised_at.desc(), *alerts.primary_key)
    return [Alert(*row) for row in database.read(query.limit(limit).offset(offset))]


def counts_by_state(database: Database) -> dict[str, int]:
    return dict(database.read(select(alerts.c.state, func.count()).group_by(alerts.c.state)))
