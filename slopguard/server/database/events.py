"""Who installed what, who was refused, and which served releases have since proved harmful."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any, NamedTuple

from pydantic import WithJsonSchema
from sqlalchemy import Connection, case, func, literal, select, tuple_

from slopguard.core.model import DAY, Level
from slopguard.core.text import redact
from slopguard.readers.shell.own_words import own_words_of
from slopguard.server.database import Database
from slopguard.server.database.tables import INTERNAL, Timestamp, alerts, days, events, fetches

ADMITTED = (Level.PASS.value, Level.WARN.value)
_GIVEN_COLUMNS = [column.name for column in events.columns if not column.primary_key]


@dataclass(frozen=True, slots=True)
class EventRow:
    key: Annotated[str, INTERNAL]
    """An event that is sent twice has the same key, and is stored once."""
    time: Timestamp
    user: str
    name: str
    version: str
    verdict: Annotated[str, WithJsonSchema({"enum": [each.value for each in Level]})]
    rules: Sequence[str] = ()
    source: str = "index"
    """What saw it: the server's `index`, or a client's `gate` or `hook`."""
    command: str = ""
    folder: str = ""
    approval: str = ""
    id: int = 0

    def columns(self) -> dict[str, Any]:
        """For an INSERT, which leaves the id to the database."""
        return {column: getattr(self, column) for column in _GIVEN_COLUMNS}


class Filter(NamedTuple):
    name: str | None = None
    version: str | None = None
    user: str | None = None
    verdict: str | None = None
    source: str | None = None
    since: float | None = None
    until: float | None = None


@dataclass(frozen=True, slots=True)
class Fetch:
    name: str
    version: str
    user: str
    first_at: Timestamp
    last_at: Timestamp
    times: int


@dataclass(frozen=True, slots=True)
class Alert:
    name: str
    version: str
    rule: str
    message: str
    raised_at: Timestamp = 0.0
    announced_at: Annotated[float | None, INTERNAL] = None
    claimed_at: Annotated[float | None, INTERNAL] = None
    dismissed_by: str | None = None
    dismissed_at: Timestamp | None = None


def record(database: Database, new: Sequence[EventRow]) -> int:
    """How many were not known yet."""
    by_key = {each.key: _without_secrets(each) for each in new}
    if not by_key:
        return 0
    rows = [by_key[key].columns() for key in sorted(by_key)]
    insert = database.insert(events).on_conflict_do_nothing().returning(events.c.key)
    with database.writing() as connection:
        stored = [by_key[key] for key in connection.execute(insert, rows).scalars()]
        _add_to_sums(database, connection, stored)
    return len(stored)


def find(
    database: Database, wanted: Filter, *, limit: int = 100, before: int | None = None
) -> list[EventRow]:
    """Newest first. `before` is the id of the last event of the page before."""
    equal = {key: value for key, value in wanted._asdict().items() if value is not None}
    since, until = equal.pop("since", None), equal.pop("until", None)
    query = select(*(events.c[each.name] for each in fields(EventRow))).filter_by(**equal)
    if since is not None:
        query = query.where(events.c.time >= since)
    if until is not None:
        query = query.where(events.c.time < until)
    if before is not None:
        last_time = select(events.c.time).where(events.c.id == before)
        if not (found := database.read(last_time)):
            return []
        last = tuple_(literal(found[0].time), literal(before))
        query = query.where(tuple_(events.c.time, events.c.id) < last)
    query = query.order_by(events.c.time.desc(), events.c.id.desc()).limit(limit)
    return [EventRow(*row) for row in database.read(query)]


def counts_by_day(database: Database, since: float) -> dict[int, dict[str, int]]:
    """By the day's number from the epoch, in UTC, and then by verdict."""
    counts: dict[int, dict[str, int]] = {}
    for day, verdict, count in database.read(select(days).where(days.c.day >= since // DAY)):
        counts.setdefault(day, {})[verdict] = count
    return counts


def counts_by_verdict(database: Database) -> dict[str, int]:
    query = select(days.c.verdict, func.sum(days.c["count"])).group_by(days.c.verdict)
    return {verdict: int(count) for verdict, count in database.read(query)}


def who_fetched(
    database: Database,
    name: str,
    version: str | None = None,
    *,
    limit: int | None = None,
    offset: int | None = None,
) -> list[Fetch]:
    """Latest first."""
    order = (fetches.c.last_at.desc(), fetches.c.version, fetches.c.user)
    query = select(fetches).filter_by(name=name).order_by(*order).limit(limit).offset(offset)
    if version is not None:
        query = query.where(fetches.c.version == version)
    return [Fetch(*row) for row in database.read(query)]


def fetched_releases(database: Database) -> list[tuple[str, str]]:
    query = select(fetches.c.name, fetches.c.version).distinct()
    return [(name, version) for name, version in database.read(query)]


def raise_new(database: Database, found: Sequence[Alert]) -> None:
    """An alert stays, whatever the index says later: the machines were exposed."""
    with database.writing() as connection:
        for alert in sorted(found, key=lambda each: (each.name, each.version, each.rule)):
            row = asdict(replace(alert, raised_at=time.time()))
            connection.execute(database.insert(alerts).values(row).on_conflict_do_nothing())


def find_alerts(database: Database, *, limit: int = 200, **equal: object) -> list[Alert]:
    """Newest first. `equal` gives values for columns, such as `name="ferns"`."""
    query = select(alerts).filter_by(**equal).order_by(alerts.c.raised_at.desc()).limit(limit)
    return [Alert(*row) for row in database.read(query)]


def _without_secrets(event: EventRow) -> EventRow:
    """Earlier clients send the whole command line."""
    return replace(event, command=own_words_of(event.command), approval=redact(event.approval))


def _add_to_sums(database: Database, connection: Connection, stored: Sequence[EventRow]) -> None:
    """In a fixed order, so that two replicas cannot wait for each other's rows."""
    per_day = Counter((int(each.time // DAY), each.verdict) for each in stored)
    for (day, verdict), count in sorted(per_day.items()):
        insert = database.insert(days).values(day=day, verdict=verdict, count=count)
        connection.execute(
            insert.on_conflict_do_update(
                index_elements=["day", "verdict"], set_={"count": days.c["count"] + count}
            )
        )
    # A hook judges a command or an edit, and fetches nothing.
    admitted = (each for each in stored if each.verdict in ADMITTED and each.source != "hook")
    for each in sorted(admitted, key=lambda each: (each.name, each.version, each.user)):
        row = {"name": each.name, "version": each.version, "user": each.user}
        insert = database.insert(fetches).values(
            **row, first_at=each.time, last_at=each.time, count=1
        )
        first, last = fetches.c.first_at, fetches.c.last_at
        changes = {
            "first_at": case((first > each.time, each.time), else_=first),
            "last_at": case((last < each.time, each.time), else_=last),
            "count": fetches.c["count"] + 1,
        }
        connection.execute(insert.on_conflict_do_update(index_elements=list(row), set_=changes))
