"""When each approval last covered a finding, to the day."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable

from slopguard.core.model import DAY
from slopguard.core.safety import printable
from slopguard.core.settings import Approval
from slopguard.store.history import History

_Key = tuple[str, str, str]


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
