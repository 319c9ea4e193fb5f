"""Tells the webhook of new requests and alerts. Whichever replica claims one sends it."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Row, Table, select, tuple_

from slopguard.evidence.webhook import as_text, post
from slopguard.server.database.connection import Database
from slopguard.server.database.tables import alerts, requests

_MOST_AT_ONCE = 20
_LONGEST_TEXT = 240


def announce(database: Database, address: str, public_url: str | None) -> str | None:
    """Why it failed, if it did. What was not delivered is sent by a later call."""
    kinds: dict[Table, tuple[Callable[[Row[Any]], str], str]] = {
        requests: (_about_request, "/queue"),
        alerts: (_about_alert, "/exposure"),
    }
    for table, (describe, page) in kinds.items():
        if not (rows := _claim(database, table)):
            continue
        lines = [describe(row) for row in rows]
        if public_url:
            lines.append(public_url + page)
        if fault := post(address, "\n".join(lines)):
            _release(database, table, rows)
            return fault
    return None


def _about_request(row: Row[Any]) -> str:
    who, reason = as_text(row.requested_by, _LONGEST_TEXT), as_text(row.reason, _LONGEST_TEXT)
    return f"slopguard: {who} asks for approval of {as_text(row.name, _LONGEST_TEXT)}: {reason}"


def _about_alert(row: Row[Any]) -> str:
    release = as_text(f"{row.name} {row.version}", _LONGEST_TEXT)
    return f"slopguard: {release} was fetched, and now {as_text(row.message, _LONGEST_TEXT)}"


def _claim(database: Database, table: Table) -> list[Row[Any]]:
    is_new = table.c.announced_at.is_(None)
    waiting = select(*table.primary_key).where(is_new).limit(_MOST_AT_ONCE)
    with database.reading() as connection:
        keys = [tuple(row) for row in connection.execute(waiting)]
    if not keys:
        return []
    claim = table.update().where(is_new, tuple_(*table.primary_key).in_(keys))
    with database.writing() as connection:
        return list(connection.execute(claim.values(announced_at=time.time()).returning(table)))


def _release(database: Database, table: Table, rows: list[Row[Any]]) -> None:
    keys = [tuple(getattr(row, column.name) for column in table.primary_key) for row in rows]
    claimed = table.update().where(tuple_(*table.primary_key).in_(keys))
    with database.writing() as connection:
        connection.execute(claimed.values(announced_at=None))
