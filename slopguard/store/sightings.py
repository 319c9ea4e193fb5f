"""What checks leave in the history: missing names, owners, who vouched for whom, approvals used."""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from typing import NamedTuple

from slopguard.core.model import DAY, Answer, Name, Outcome, Owners, Past, TrustLink, is_valid_name
from slopguard.core.settings import Approval
from slopguard.core.text import printable
from slopguard.store.history import History, index_key
from slopguard.store.sqlite import Damaged

_MOST_LINKS_PER_NAME = 8
_HOLDERS = "holders, earlier_holders, changed_at, held_since, upload_before_change"

_Key = tuple[str, str, str]


class Sighting(NamedTuple):
    holders: Owners | None = None
    past: Past = Past()


def observe(history: History, index_url: str, answers: Mapping[Name, Answer]) -> dict[Name, Past]:
    """Add the answers to the history, and give each name's past with them included."""
    index_url = index_key(index_url)
    before = history.read(lambda connection: _load(connection, index_url, answers)) or {}
    after = {name: see(before.get(name, Sighting()), answers[name]) for name in answers}
    # Most runs see nothing new, and take no write lock.
    news = [name for name in after if after[name] != before.get(name, Sighting())]

    def record(connection: sqlite3.Connection) -> None:
        # Loaded again under the lock, as another run may have written meanwhile.
        for name, known in _load(connection, index_url, news).items():
            after[name] = see(known, answers[name])
            _save(connection, index_url, name, after[name])

    if news:
        history.write(record)
    return {name: sighting.past for name, sighting in after.items()}


def see(known: Sighting, answer: Answer) -> Sighting:
    past, project = known.past, answer.project
    if answer.outcome is Outcome.ABSENT and past.missing_at is None:
        return known._replace(past=past._replace(missing_at=answer.checked_at))
    if project is None or project.owners is None or answer.checked_at is None:
        return known
    if past.holders_changed_at is not None and answer.checked_at < past.holders_changed_at:
        return known  # A cached answer from before the change.
    holders = Owners(project.owners, project.organisation)
    if known.holders not in (None, holders):
        past = past._replace(
            earlier_holders=known.holders, holders_changed_at=answer.checked_at, held_since=None
        )
    # It stays where it is after a change, or a second change would clear the first one's releases.
    if past.holders_changed_at is None and project.last_upload is not None:
        newest = max(past.upload_before_change or 0, project.last_upload)
        past = past._replace(upload_before_change=newest)
    uploads = [time for time in (past.held_since, project.first_upload) if time is not None]
    # Having no owner twice is not having the same owner.
    held_since = min(uploads) if uploads and any(holders) else None
    return Sighting(holders, past._replace(held_since=held_since))


def _load(
    connection: sqlite3.Connection, index_url: str, names: Iterable[Name]
) -> dict[Name, Sighting]:
    where = "WHERE index_url = ? AND name = ?"
    sightings = {}
    for name in names:
        key = (index_url, name)
        (missing_at,) = connection.execute(
            f"SELECT min(first_seen) FROM missing {where}", key
        ).fetchone()
        row = connection.execute(f"SELECT {_HOLDERS} FROM holders {where}", key).fetchone()
        holders, earlier, *times = row or (None, None)
        if not all(isinstance(each, float | None) for each in (missing_at, *times)):
            raise Damaged("it holds a time that is none")
        past = Past(missing_at, _decode(earlier), *times)
        sightings[name] = Sighting(_decode(holders), past)
    return sightings


def _save(connection: sqlite3.Connection, index_url: str, name: Name, seen: Sighting) -> None:
    past = seen.past
    if past.missing_at is not None:
        connection.execute(
            "INSERT OR IGNORE INTO missing (index_url, name, first_seen) VALUES (?, ?, ?)",
            (index_url, name, past.missing_at),
        )
    if seen.holders is not None:
        earlier = json.dumps(past.earlier_holders) if past.earlier_holders else None
        times = (past.holders_changed_at, past.held_since, past.upload_before_change)
        connection.execute(
            f"REPLACE INTO holders (index_url, name, {_HOLDERS}) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (index_url, name, json.dumps(seen.holders), earlier, *times),
        )


def _decode(stored: str | None) -> Owners | None:
    if stored is None:
        return None
    with suppress(ValueError, TypeError):
        owners, organisation = json.loads(stored)
        if all(isinstance(each, str) for each in (*owners, organisation or "")):
            return Owners(tuple(owners), organisation)
    raise Damaged("it holds owners that cannot be read")


class TrustLinks:
    """Which projects passed trust to which, so that a run that meets only the last can ask them.

    Each run checks a link against the index again. Links are also kept in memory, for a run that
    cannot write the history.
    """

    def __init__(self, history: History, index_url: str) -> None:
        self._history = history
        self._index_url = index_key(index_url)
        self._known: set[tuple[Name, TrustLink]] = set()

    def above(self, names: Iterable[Name]) -> set[TrustLink]:
        """The links that lead to these names, at any depth."""
        found: set[TrustLink] = set()
        seen: set[Name] = set()
        level = set(names)
        while level:
            seen |= level
            self._known.update(self._stored(level))
            found.update(link for name, link in list(self._known) if name in level)
            level = {link.name for link in found} - seen
        return found

    def add(self, links: Set[tuple[Name, TrustLink]]) -> None:
        new = sorted(links - self._known)
        self._known.update(new)

        def record(connection: sqlite3.Connection) -> None:
            for name, link in new:
                key = (self._index_url, name)
                connection.execute(
                    "INSERT OR REPLACE INTO links (index_url, name, source, version)"
                    " VALUES (?, ?, ?, ?)",
                    (*key, *link),
                )
                connection.execute(
                    "DELETE FROM links WHERE rowid IN (SELECT rowid FROM links"
                    " WHERE index_url = ? AND name = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                    (*key, _MOST_LINKS_PER_NAME),
                )

        if new:
            self._history.write(record)

    def _stored(self, names: Set[Name]) -> list[tuple[Name, TrustLink]]:
        def load(connection: sqlite3.Connection) -> list[tuple[Name, TrustLink]]:
            query = "SELECT source, version FROM links WHERE index_url = ? AND name = ?"
            links = []
            for name in names:
                for source, version in connection.execute(query, (self._index_url, name)):
                    if not (isinstance(version, str) and is_valid_name(str(source))):
                        raise Damaged("it holds a link that cannot be read")
                    links.append((name, TrustLink(source, version)))
            return links

        return self._history.read(load) or []


class ApprovalUses:
    def __init__(self, history: History) -> None:
        self._history = history
        self._known: dict[_Key, float] = {}

    def last(self, approvals: Iterable[Approval]) -> dict[Approval, float]:
        """Without those that have no use on record."""
        keys = {each: _key(each) for each in approvals}
        self._load(keys.values())
        return {each: self._known[key] for each, key in keys.items() if key in self._known}

    def add(self, approvals: Iterable[Approval]) -> None:
        """Writes once a day for each, so that most runs only read."""
        now = time.time()

        def stale(keys: Iterable[_Key]) -> set[_Key]:
            return {key for key in keys if self._known.get(key, 0) < now - DAY}

        if keys := stale(map(_key, approvals)):
            self._load(keys)
        if keys := stale(keys):
            self._known.update(dict.fromkeys(keys, now))
            statement = "INSERT OR REPLACE INTO approval_uses VALUES (?, ?, ?, ?)"
            self._history.write(lambda db: db.executemany(statement, [(*k, now) for k in keys]))

    def _load(self, keys: Iterable[_Key]) -> None:
        def load(connection: sqlite3.Connection) -> None:
            query = "SELECT used_at FROM approval_uses WHERE name = ? AND origin = ? AND terms = ?"
            for key in keys:
                row = connection.execute(query, key).fetchone()
                if row and isinstance(row[0], float):
                    self._known[key] = row[0]

        self._history.read(load)


def _key(approval: Approval) -> _Key:
    """An approval that is only extended stays the same one."""
    terms = (approval.reason, approval.versions, *approval.paths, *approval.rules)
    return approval.name, printable(approval.origin), printable("|".join(terms))
