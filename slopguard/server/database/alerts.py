"""Releases that were served, and have since proved harmful."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from slopguard.server.database.connection import Database
from slopguard.server.database.tables import alerts


class Alert(NamedTuple):
    name: str
    version: str
    rule: str
    message: str
    raised_at: float = 0.0
    announced_at: float | None = None


def raise_new(database: Database, found: Sequence[Alert]) -> None:
    """An alert stays, whatever the index says later: the machines were exposed."""
    with database.writing() as connection:
        for alert in sorted(found):
            row = alert._replace(raised_at=time.time())._asdict()
            connection.execute(database.insert(alerts).values(row).on_conflict_do_nothing())


def find(database: Database, *, limit: int = 200, **equal: object) -> list[Alert]:
    """Newest first. `equal` gives values for columns, such as `name="ferns"`."""
    query = select(alerts).filter_by(**equal).order_by(alerts.c.raised_at.desc()).limit(limit)
    with database.reading() as connection:
        return [Alert(*row) for row in connection.execute(query)]
