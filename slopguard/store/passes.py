"""What `watch` keeps between runs: each target's open findings, the totals and the outbox."""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY, Finding, Level, Location, Name, Problem, Totals
from slopguard.core.text import redact
from slopguard.store.history import History, index_key
from slopguard.store.sqlite import Damaged, try_to_hold

PASSES_KEPT = 500
_FORGET_AFTER_DAYS = 400
_TURN_SECONDS, _POLL_SECONDS = 3600, 0.2


class OpenFinding(NamedTuple):
    finding: Finding
    seen: int
    """The number of the last scan of the target that raised it."""
    missing: bool
    """The index did not have the name."""
    holders: str


class OpenProblem(NamedTuple):
    problem: Problem
    since: int
    """The number of the first scan of the target that raised it."""


@dataclass
class TargetState:
    readings: int = 0
    findings: dict[Name, dict[str, OpenFinding]] = field(default_factory=dict)
    """By name, then by rule."""
    problems: dict[str, OpenProblem] = field(default_factory=dict)


class WebhookMessage(NamedTuple):
    rank: int
    """Lowest is most urgent."""
    text: str
    changes: int = 1


@dataclass
class WatchState:
    states: dict[str, TargetState] = field(default_factory=dict)
    totals: Sequence[Totals] = ()
    outbox: Sequence[WebhookMessage] = ()


def recall(history: History, index_url: str, targets: Collection[str]) -> WatchState:
    def load(connection: sqlite3.Connection) -> WatchState:
        states = {}
        query = "SELECT state FROM watched WHERE index_url = ? AND target = ?"
        for target in targets:
            if row := connection.execute(query, (index_key(index_url), target)).fetchone():
                # A damaged state makes the target's findings new, which loses no alert.
                with suppress(ValueError, TypeError):
                    states[target] = _decode(row[0])
        query = "SELECT time, block, unverified, warn FROM passes ORDER BY rowid"
        totals = [Totals(*row) for row in _rows(connection, query, float, int, int, int)]
        query = "SELECT rank, text, changes FROM outbox ORDER BY rowid"
        outbox = [WebhookMessage(*row) for row in _rows(connection, query, int, str, int)]
        return WatchState(states, totals, outbox)

    return history.read(load) or WatchState()


def record(
    history: History,
    index_url: str,
    states: Mapping[str, TargetState],
    totals: Totals,
    outbox: Sequence[WebhookMessage],
) -> None:
    """All or nothing."""
    index_url = index_key(index_url)

    def save(connection: sqlite3.Connection) -> None:
        connection.executemany(
            "INSERT OR REPLACE INTO watched (index_url, target, named_at, state)"
            " VALUES (?, ?, ?, ?)",
            ((index_url, target, totals.time, _encode(each)) for target, each in states.items()),
        )
        forgotten = totals.time - _FORGET_AFTER_DAYS * DAY
        connection.execute("DELETE FROM watched WHERE named_at < ?", (forgotten,))
        connection.execute(
            "INSERT INTO passes (time, block, unverified, warn) VALUES (?, ?, ?, ?)", totals
        )
        connection.execute(
            "DELETE FROM passes WHERE rowid <= (SELECT max(rowid) FROM passes) - ?", (PASSES_KEPT,)
        )
        connection.execute("DELETE FROM outbox")
        connection.executemany("INSERT INTO outbox (rank, text, changes) VALUES (?, ?, ?)", outbox)

    history.write(save)


@contextmanager
def taking_turns(history: History, say: Callable[[str], None]) -> Iterator[None]:
    """One run at a time."""
    path = history.path.with_name("watch.lock")
    with ExitStack() as held:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not try_to_hold(held, path, _POLL_SECONDS):
                say("waiting for another run to end")
                deadline = time.monotonic() + _TURN_SECONDS
                while not try_to_hold(held, path, _POLL_SECONDS):
                    if time.monotonic() > deadline:
                        raise UsageError(f"another run has held {path} for an hour")
        except (OSError, sqlite3.Error) as error:
            say(f"warning: {path} cannot be locked ({error}), so runs may overlap")
        yield


def _rows(connection: sqlite3.Connection, query: str, *kinds: type) -> list[Any]:
    rows = connection.execute(query).fetchall()
    if any(tuple(map(type, row)) != kinds for row in rows):
        raise Damaged("it holds a value of the wrong type")
    return rows


def _encode(state: TargetState) -> str:
    """Source lines are left out: they may hold secrets."""
    findings = [
        (
            *(name, rule, finding.level, redact(finding.message)),
            [(at.path, at.line, at.column, at.kind, at.cell) for at in finding.locations],
            *(seen, missing, holders),
        )
        for name, rules in state.findings.items()
        for rule, (finding, seen, missing, holders) in rules.items()
    ]
    problems = [
        (key, each.path, each.line, redact(each.message), each.level, each.rule, each.cell, since)
        for key, (each, since) in state.problems.items()
    ]
    return json.dumps([state.readings, findings, problems], separators=(",", ":"))


def _decode(stored: str) -> TargetState:
    readings, findings, problems = json.loads(stored)
    state = TargetState(readings)
    for name, rule, level, message, places, seen, missing, holders in findings:
        locations = tuple(
            Location(path, line, column, kind, cell=cell)
            for path, line, column, kind, cell in places
        )
        finding = Finding(rule, Level(level), message, locations)
        state.findings.setdefault(name, {})[rule] = OpenFinding(finding, seen, missing, holders)
    for key, path, line, message, level, rule, cell, since in problems:
        problem = Problem(path, line, message, Level(level), rule=rule, cell=cell)
        state.problems[key] = OpenProblem(problem, since)
    return state
