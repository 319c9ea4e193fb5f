"""Who installed what and who was refused, with the sums that outlive these events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import WithJsonSchema
from sqlalchemy import Connection, bindparam, case, func, literal, select, tuple_

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY, Level
from slopguard.core.rules import NOTHING_TO_FETCH
from slopguard.core.text import redact
from slopguard.core.versions import satisfies
from slopguard.readers.shell.own_words import own_words_of
from slopguard.server.database import Database, observations
from slopguard.server.database.tables import INTERNAL, Timestamp, days, events, fetches

ADMITTED = (Level.PASS.value, Level.WARN.value)
# A client reports an install when it has ended, by its own clock.
_REPORTED_WITHIN_SECONDS = 3600
_GIVEN_COLUMNS = [column.name for column in events.columns if not column.primary_key]
_FETCHED_VERSIONS = select(fetches.c.version).filter_by(name=bindparam("name")).distinct()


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
    metadata_only: bool = False
    """The index served the release's metadata, and no file of it."""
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


class FetchedRelease(NamedTuple):
    name: str
    version: str
    was_listed: bool
    """The server's index has had it. A client may also report a build from elsewhere."""


def record(database: Database, new: Sequence[EventRow]) -> int:
    """How many were not known yet. A file's event completes its metadata's, given the same key."""
    by_key = {each.key: _without_secrets(each) for each in new}
    if not by_key:
        return 0
    rows = [by_key[key].columns() for key in sorted(by_key)]
    insert = database.insert(events).on_conflict_do_nothing().returning(events.c.key)
    with database.writing() as connection:
        stored = [by_key[key] for key in connection.execute(insert, rows).scalars()]
        known = by_key.keys() - {each.key for each in stored}
        completed = _complete(connection, [by_key[key] for key in known])
        _add_to_sums(database, connection, stored, completed)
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


def delete_some(database: Database, before: float, most: int) -> int:
    """The oldest events from before that time, and how many they were. The sums stay."""
    oldest = select(events.c.id).where(events.c.time < before).order_by(events.c.time).limit(most)
    # Two replicas take different rows.
    free = oldest.with_for_update(skip_locked=True)
    return database.write(events.delete().where(events.c.id.in_(free)))


def fetched_versions(database: Database, name: str) -> set[str]:
    return {version for (version,) in database.read(_FETCHED_VERSIONS, {"name": name})}


def versions_meant(database: Database, name: str, typed: str) -> list[str] | None:
    """The fetched versions that a version or a specifier may mean, the unknown one too.

    None if nothing was typed. Raises UsageError.
    """
    if not typed:
        return None
    stored = fetched_versions(database, name)
    specifier = f"=={typed}" if typed[:1].isalnum() else typed
    try:
        SpecifierSet(specifier)
    except InvalidSpecifier:
        if typed not in stored:
            raise UsageError(
                f"version: “{typed}” is neither a version nor a specifier such as >=1.4,<2"
            ) from None
    return [each for each in stored if each in ("", typed) or satisfies(each, specifier)]


def who_fetched(
    database: Database,
    name: str,
    versions: Sequence[str] | None = None,
    *,
    limit: int | None = None,
    offset: int | None = None,
) -> list[Fetch]:
    """Latest first."""
    order = (fetches.c.last_at.desc(), fetches.c.version, fetches.c.user)
    of = fetches.c
    query = select(of.name, of.version, of.user, of.first_at, of.last_at, of["count"])
    query = query.filter_by(name=name).order_by(*order).limit(limit).offset(offset)
    if versions is not None:
        query = query.where(of.version.in_(versions))
    return [Fetch(*row) for row in database.read(query)]


def fetched_releases(database: Database) -> list[FetchedRelease]:
    release = (fetches.c.name, fetches.c.version)
    was_listed = func.max(case((fetches.c.was_listed, 1), else_=0)) == 1
    query = select(*release, was_listed).group_by(*release).order_by(*release)
    return [FetchedRelease(*row) for row in database.read(query)]


def note_listed(database: Database, releases: Sequence[FetchedRelease]) -> None:
    # A transaction for each, so that it cannot deadlock with an install's.
    for name, version, _ in releases:
        of_release = {"name": name, "version": version}
        first = select(func.min(fetches.c.user)).filter_by(**of_release).scalar_subquery()
        one = fetches.update().filter_by(**of_release, user=first.correlate(None))
        database.write(one.values(was_listed=True))


def _without_secrets(event: EventRow) -> EventRow:
    """Earlier clients send the whole command line."""
    return replace(event, command=own_words_of(event.command), approval=redact(event.approval))


def _complete(connection: Connection, repeated: Sequence[EventRow]) -> list[EventRow]:
    """Those that are of a file, where the stored event was of its metadata alone."""
    files = {e.key: e for e in repeated if e.source == "index" and not e.metadata_only}
    if not files:
        return []
    update = events.update().where(events.c.key.in_(files), events.c.metadata_only)
    keys = connection.scalars(update.values(metadata_only=False).returning(events.c.key))
    return [files[key] for key in keys]


def _add_to_sums(
    database: Database,
    connection: Connection,
    stored: Sequence[EventRow],
    completed: Sequence[EventRow],
) -> None:
    """In a fixed order, so that two replicas cannot wait for each other's rows."""
    counted_already = set()
    for each in sorted([*stored, *completed], key=lambda e: (e.name, e.version, e.user)):
        key = {"name": each.name, "version": each.version, "user": each.user}
        observations.add(database, connection, key, each.time, each.rules)
        if not _is_fetch(each):
            continue
        if each.source == "gate" and _pair_with_index(connection, key, each):
            counted_already.add(each.key)
        else:
            _count_fetch(database, connection, key, each)
    new = (each for each in stored if each.key not in counted_already)
    per_day = Counter((int(each.time // DAY), each.verdict) for each in new)
    for (day, verdict), count in sorted(per_day.items()):
        of_day, more = {"day": day, "verdict": verdict}, {"count": days.c["count"] + count}
        connection.execute(database.upsert(days, of_day, {"count": count}, more))


def _is_fetch(event: EventRow) -> bool:
    """A hook only judges a command or an edit, and observe mode admits even a missing name."""
    is_missing = not event.version and not NOTHING_TO_FETCH.isdisjoint(event.rules)
    took_nothing = event.source == "hook" or event.metadata_only or is_missing
    return event.verdict in ADMITTED and not took_nothing


def _pair_with_index(connection: Connection, key: dict[str, str], event: EventRow) -> bool:
    """Whether the index has just served what the gate reports: both saw one install."""
    theirs = fetches.update().filter_by(**key)
    is_near = func.abs(fetches.c.unpaired_at - event.time) < _REPORTED_WITHIN_SECONDS
    return connection.execute(theirs.where(is_near).values(unpaired_at=None)).rowcount > 0


def _count_fetch(
    database: Database, connection: Connection, key: dict[str, str], event: EventRow
) -> None:
    served = {"was_listed": True, "unpaired_at": event.time} if event.source == "index" else {}
    values = {"first_at": event.time, "last_at": event.time, "count": 1, **served}
    first, last = fetches.c.first_at, fetches.c.last_at
    changes = {
        "first_at": case((first > event.time, event.time), else_=first),
        "last_at": case((last < event.time, event.time), else_=last),
        "count": fetches.c["count"] + 1,
        **served,
    }
    connection.execute(database.upsert(fetches, key, values, changes))
