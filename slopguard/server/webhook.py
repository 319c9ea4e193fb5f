"""Announces new alerts and requests in the team's chat, at least once each.

A replica claims some rows, sends them, and only then marks them as announced. If it dies in
between, its claim runs out and any replica sends them.
"""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Row, Table, select, true, tuple_

from slopguard.evidence.webhook import for_chat, post_to_webhook
from slopguard.server.database import Database
from slopguard.server.database.tables import alerts, requests

CLAIM_SECONDS = 30
"""Twice as long as a call may take."""
_MOST_AT_ONCE = 20
_LONGEST_TEXT = 240


def announce(database: Database, address: str, public_url: str | None) -> str | None:
    """Why it failed, if it did. What was not delivered is sent by a later call."""
    kinds: list[tuple[Table, ColumnElement[bool], Callable[[Row[Any]], str], str]] = [
        (alerts, alerts.c.state == "open", _about_alert, "/exposure"),
        (requests, true(), _about_request, "/queue"),
    ]
    for table, is_news, describe, page in kinds:
        if not (rows := _claim(database, table, is_news)):
            continue
        lines = [describe(row) for row in rows]
        if public_url:
            lines.append(public_url + page)
        fault = post_to_webhook(address, "\n".join(lines))
        _end_claim(database, table, rows, delivered=fault is None)
        if fault:
            return fault
    return None


def _about_request(row: Row[Any]) -> str:
    who, reason = for_chat(row.requested_by, _LONGEST_TEXT), for_chat(row.reason, _LONGEST_TEXT)
    return f"slopguard: {who} asks for approval of {_release(row)}: {reason}"


def _about_alert(row: Row[Any]) -> str:
    return f"slopguard: {_release(row)} was fetched, and now {for_chat(row.message, _LONGEST_TEXT)}"


def _release(row: Row[Any]) -> str:
    return for_chat(f"{row.name} {row.version}".strip(), _LONGEST_TEXT)


def _claim(database: Database, table: Table, is_news: ColumnElement[bool]) -> list[Row[Any]]:
    now = time.time()
    is_free = table.c.claimed_at.is_(None) | (table.c.claimed_at < now - CLAIM_SECONDS)
    is_due = is_news & table.c.announced_at.is_(None) & is_free
    waiting = select(*table.primary_key).where(is_due).limit(_MOST_AT_ONCE)
    if not (keys := [tuple(row) for row in database.read(waiting)]):
        return []
    claim = table.update().where(is_due, tuple_(*table.primary_key).in_(keys))
    with database.writing() as connection:
        return list(connection.execute(claim.values(claimed_at=now).returning(table)))


def _end_claim(database: Database, table: Table, rows: list[Row[Any]], *, delivered: bool) -> None:
    keys = [tuple(getattr(row, column.name) for column in table.primary_key) for row in rows]
    is_ours = tuple_(*table.primary_key).in_(keys) & (table.c.claimed_at == rows[0].claimed_at)
    ended = {"claimed_at": None, "announced_at": time.time() if delivered else None}
    database.write(table.update().where(is_ours).values(ended))
