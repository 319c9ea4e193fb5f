"""Whom observe mode has let past which release: sums of the events, so that no page reads those."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, case, exists, func, select

from slopguard.core.model import WOULD_STOP, Name
from slopguard.server.database import Database
from slopguard.server.database.tables import fetches, observations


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


def add(
    database: Database, connection: Connection, key: dict[str, str], at: float, rules: Sequence[str]
) -> None:
    """Takes an event, of which `key` has the name, the version and the user."""
    if set(rules).isdisjoint(WOULD_STOP):
        return
    is_confused = "dependency-confusion" in rules
    values = {"last_at": at, "is_confused": is_confused}
    last = observations.c.last_at
    changes = {"last_at": case((last < at, at), else_=last)}
    confused = {"is_confused": True} if is_confused else {}
    connection.execute(database.upsert(observations, key, values, changes | confused))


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
