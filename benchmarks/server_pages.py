"""The server's pages with a million events, against the same pages with ten thousand."""

import random
import statistics
import time
from contextlib import ExitStack, closing

from sqlalchemy import Integer, cast, func, select

from benchmarks._harness import Cost, Figure
from slopguard.core.model import DAY
from slopguard.server.database import alerts, decisions, events, tables
from tests.server import running

FEW, MANY = 10_000, 1_000_000
USERS = ["developer", *(f"user-{number}" for number in range(199))]
NAMES = [f"fern-{number}" for number in range(2000)]
DAYS = 365
BATCH = 20_000


def run(bench):
    bench.index.add_established(NAMES[0])
    folder = bench.project
    yield from _compare(bench, "SQLite", lambda size: f"sqlite:///{folder}/{size}.db")
    if not (running.POSTGRES / "postgres").exists():
        print("  PostgreSQL: skipped, as it is not installed; .ci/run installs it")
        return
    with running.postgresql() as create:
        yield from _compare(bench, "PostgreSQL", lambda size: create())


def _pages(size):
    month_ago = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 30 * DAY))
    return {
        "home": ("developer", "/"),
        "package": ("reviewer", f"/packages/{NAMES[0]}"),
        "queue": ("reviewer", "/queue"),
        "activity": ("reviewer", "/activity"),
        "activity, far back": ("reviewer", f"/activity?before={size // 10}"),
        "activity, to a day": ("reviewer", f"/activity?to={month_ago}"),
        "activity, blocked": ("reviewer", "/activity?verdict=block"),
        "activity, one name": ("reviewer", f"/activity?name={NAMES[0]}"),
        # Two common values that never meet are the worst case for an index on one column.
        "activity, name blocked": ("reviewer", f"/activity?name={NAMES[0]}&verdict=block"),
        "activity, name and user": ("reviewer", f"/activity?name={NAMES[1]}&user={USERS[1]}"),
        "own activity": ("developer", "/activity"),
        "own activity, blocked": ("developer", "/activity?verdict=block"),
        "own activity, name passed": ("developer", "/activity?name=never-seen&verdict=pass"),
        "exposure": ("reviewer", "/exposure"),
        "exposure, one name": ("reviewer", f"/exposure?name={NAMES[0]}"),
        "exposure, a range": ("reviewer", f"/exposure?name={NAMES[0]}&version=>=1.4"),
        "trail": ("reviewer", "/trail"),
    }


def _compare(bench, label, address_for):
    with ExitStack() as stack:
        clusters = {}
        for size in (FEW, MANY):
            folder = bench.project / f"{label}-{size}"
            cluster = running.Cluster(address_for(size), folder, env=bench.environment)
            clusters[size] = stack.enter_context(closing(cluster))
            _fill(cluster.database, size)
        for page in _pages(FEW):
            # They take turns, and the first two rounds warm each replica.
            rounds = [
                [_seconds(cluster, *_pages(size)[page]) for size, cluster in clusters.items()]
                for _ in range(bench.rounds + 2)
            ]
            few, many = (Cost(statistics.median(each), 0) for each in zip(*rounds[2:], strict=True))
            yield Figure.ratio(f"{label}: {page}", many, few, limit=3)


def _seconds(cluster, role, path):
    start = time.perf_counter()
    cluster.call("GET", path, role).raise_for_status()
    return time.perf_counter() - start


def _fill(database, size):
    chance = random.Random(size)
    with database.writing() as connection:
        for first in range(0, size, BATCH):
            numbers = range(first, min(first + BATCH, size))
            connection.execute(tables.events.insert(), list(_rows(chance, numbers, size)))
        _add_sums(connection)
        if not database.is_sqlite:
            connection.exec_driver_sql("ANALYZE")  # As autovacuum would have, in a year.
    for name in NAMES[:5]:
        decisions.ask(database, name, "", "needed", USERS[0])
    alerts.raise_new(database, [alerts.Alert(n, "1.0", "malware", "reported") for n in NAMES[:3]])


def _rows(chance, numbers, size):
    """A few names and users make most of the events, as popular projects and CI do."""
    start = time.time() - DAYS * DAY
    names, users = (
        chance.choices(each, [1 / rank for rank in range(1, len(each) + 1)], k=len(numbers))
        for each in (NAMES, USERS)
    )
    for number, name, user in zip(numbers, names, users, strict=True):
        if (name, user) == (NAMES[1], USERS[1]):
            user = USERS[2]
        is_blocked = name != NAMES[0] and user != USERS[0] and chance.random() < 0.05
        when, version = start + DAYS * DAY * number / size, f"1.{12 * number // size}"
        verdict, rules = ("block", ["too-new"]) if is_blocked else ("pass", [])
        yield events.EventRow(f"{number:09}", when, user, name, version, verdict, rules).columns()


def _add_sums(connection):
    """What `events.record` keeps up, one event at a time."""
    of = tables.events.c
    day = cast(func.floor(of.time / DAY), Integer).label("day")
    by_day = select(day, of.verdict, func.count()).group_by("day", of.verdict)
    connection.execute(tables.days.insert().from_select(list(tables.days.c), by_day))
    who = (of.name, of.version, of.user)
    fetched = select(*who, func.min(of.time), func.max(of.time), func.count()).group_by(*who)
    admitted = fetched.where(of.verdict.in_(events.ADMITTED))
    columns = ["name", "version", "user", "first_at", "last_at", "count"]
    connection.execute(tables.fetches.insert().from_select(columns, admitted))
