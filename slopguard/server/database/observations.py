"""Whom observe mode has let past which release: sums of the events, so that no page reads those."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, case, exists, func, select

from slopguard.core.model import WOULD_STOP, Name
from slopguard.server.database import Database
from slopguard.server.database.tables import fetches, observations

if TYPE_CHECKING:
    from slopguard.server.database.events import EventRow


class Observation(NamedTuple):
    name: Name
    version: str
    """Empty where no release was chosen."""
    users: frozenset[str]
    last_at: float
    is_confused: bool
    """A public file was taken under the name of a private project."""
    is_in_use: bool
    """Somebody has fetched it. A hook's check or a look at its metadata is no use."""


def add(database: Database, connection: Connection, events: Iterable["EventRow"]) -> None:
    """In a fixed order, so that two replicas cannot wait for each other's rows."""
    let_through = (each for each in events if not set(each.rules).isdisjoint(WOULD_STOP))
    for event in sorted(let_through, key=lambda each: (each.name, each.version, each.user)):
        row = {"name": event.name, "version": event.version, "user": event.user}
        is_confused = "dependency-confusion" in event.rules
        insert = database.insert(observations).values(
            **row, last_at=event.time, is_confused=is_confused
        )
        last = observations.c.last_at
        changes = {"last_at": case((last < event.time, event.time), else_=last)}
        confused = {"is_confused": True} if is_confused else {}
        connection.execute(
            insert.on_conflict_do_update(index_elements=list(row), set_=changes | confused)
        )


def find(database: Database) -> list[Observation]:
    """One for each release."""
    of = observations.c
    query = select(
        of.name,
        of.version,
        func.aggregate_strings(of.user, "\n"),
        func.max(of.last_at),
        func.max(case((of.is_confused, 1), else_=0)),
        exists().where(fetches.c.name == of.name, fetches.c.version == of.version),
    ).group_by(of.name, of.version)
    return [
        Observation(name, version, frozenset(users.split("\n")), last_at, bool(confused), in_use)
        for name, version, users, last_at, confused, in_use in database.read(query)
    ]
