"""Every write is stopped at every point, and happens whole or not at all."""

import itertools
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
import sqlite_utils  # noqa: F401  Loaded once, for all the children.

from slopguard.store import history
from slopguard.store.cache import Cache, CacheEntry
from slopguard.store.datasets import About, Dataset
from slopguard.store.disk import data_dir
from slopguard.store.history import History
from tests.faults.children import disk_ends_at, in_child, killed_at, together
from tests.properties.fuzzing import SCALE

STRIDE = max(500, 5000 // SCALE)
RUBBISH = b"not a database" * 100
OLD, NEW = ["old"], [f"new{number}" + "x" * 900 for number in range(8)]


def cache_write(keys):
    store = Cache()
    store.put(("scope", key, CacheEntry(b"value", time.time())) for key in keys)
    return store.warnings


def cache_read(keys=OLD + NEW):
    store = Cache()
    found = sorted(store.get("scope", keys))
    assert store.warnings == []
    return found


def history_write(names):
    store = History()
    rows = [("index", name, 1.0) for name in names]
    store.write(lambda db: db.executemany("REPLACE INTO missing VALUES (?, ?, ?)", rows).close())
    return store.warnings


def history_read():
    store = History()
    rows = store.read(lambda db: db.execute("SELECT name FROM missing").fetchall())
    assert store.warnings == []
    return sorted(name for (name,) in rows or ())


def dataset_write(keys):
    try:
        Dataset("set").replace(About("source", 1.0, 1.0, 1), dict.fromkeys(OLD + keys, "value"))
    except OSError as error:
        return [error.strerror]
    return []


def dataset_read():
    stored = Dataset("set")
    return sorted(filter(stored.get, OLD + NEW)) if stored.about() else []


def kills():
    return map(killed_at, itertools.count())


def kills_inside_writes():
    return (disk_ends_at(size, fatal=True) for size in itertools.count(0, STRIDE))


def full_disks():
    return map(disk_ends_at, itertools.count(0, STRIDE))


def stop_everywhere(faults, prepare, write):
    """Yields after each stopped write, and ends with one that met no fault."""
    shutil.rmtree(data_dir(), ignore_errors=True)
    data_dir().mkdir()
    prepare()
    files = {path: path.read_bytes() for path in data_dir().rglob("*") if path.is_file()}
    for stopped, fault in enumerate(itertools.islice(faults(), 500)):
        for path in [each for each in data_dir().rglob("*") if each.is_file()]:
            path.unlink()
        for path, content in files.items():
            path.write_bytes(content)
        warnings = in_child(write, fault)
        if warnings is not None and all("set aside" in each for each in warnings):
            assert stopped > 2
            return
        assert (warnings is not None) is (faults is full_disks), warnings
        yield
    pytest.fail("the write never succeeded")


def assert_sound():
    for path in data_dir().rglob("*.db"):
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


every_fault = pytest.mark.parametrize("faults", [kills, kills_inside_writes, full_disks])


@every_fault
@pytest.mark.parametrize("before", [[], OLD], ids=["first", "later"])
@pytest.mark.parametrize(
    ("write", "read"),
    [(cache_write, cache_read), (history_write, history_read), (dataset_write, dataset_read)],
    ids=["cache", "history", "dataset"],
)
@pytest.mark.sample(6)
def test_a_stopped_write_leaves_the_old_contents(write, read, before, faults):
    for _ in stop_everywhere(faults, lambda: before and write(before), lambda: write(OLD + NEW)):
        assert read() == before
        assert_sound()
        assert write(NEW) == []
    assert read() == NEW + OLD


@pytest.fixture
def upgrade(monkeypatch):
    def upgrade(step):
        monkeypatch.setattr(history, "_MIGRATIONS", (*history._MIGRATIONS, step))
        monkeypatch.setattr(history, "FORMAT", history.FORMAT + 1)

    return upgrade


def next_format(database):
    database.table("missing").transform(rename={"first_seen": "since"})
    database.table("added").insert_all({"name": name} for name in NEW)


def layout():
    with closing(sqlite3.connect(History().path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


@every_fault
@pytest.mark.sample(1)
def test_a_stopped_migration_leaves_the_old_format(upgrade, faults):
    before = []

    def prepare():
        history_write(OLD)
        before.append(layout())
        upgrade(next_format)

    for _ in stop_everywhere(faults, prepare, lambda: history_write([])):
        assert layout() == before[0]
    assert (layout()[0], history_read()) == (history.FORMAT, OLD)


@pytest.mark.parametrize("mistake", ["SELECT * FROM nowhere", "COMMIT"])
def test_a_step_that_fails_halfway_changes_nothing(upgrade, mistake):
    history_write(OLD)
    before = layout()
    upgrade(lambda database: (next_format(database), database.execute(mistake)))
    (warning,) = history_write(NEW)
    assert "cannot be written" in warning
    assert layout() == before
    assert not list(data_dir().glob("*damaged*"))


def test_sixteen_readers_migrate_once(upgrade):
    history_write(OLD)
    upgrade(next_format)
    assert together([history_read] * 16) == [OLD] * 16
    assert sum('INTO "added"' in line for line in layout()[1]) == len(NEW)


def test_a_kill_while_setting_aside_loses_nothing():
    def damage():
        History().path.write_bytes(RUBBISH)

    for _ in stop_everywhere(kills, damage, lambda: history_write(NEW)):
        history_write(OLD)
        assert history_read() == OLD
        assert [path.read_bytes() for path in data_dir().glob("*damaged*")] == [RUBBISH]


@pytest.mark.parametrize("damaged", [False, True], ids=["first", "damaged"])
@pytest.mark.parametrize("kind", ["cache", "history"])
def test_sixteen_writers_lose_nothing_and_repair_once(kind, damaged, monkeypatch):
    monkeypatch.setattr(f"slopguard.store.{kind}._LOCK_WAIT", 120)
    names = list("abcdefghijklmnop")
    write = cache_write if kind == "cache" else history_write
    for _ in range(SCALE):
        shutil.rmtree(data_dir(), ignore_errors=True)
        if damaged:
            data_dir().mkdir()
            (data_dir() / f"{kind}.db").write_bytes(RUBBISH)
        warnings = together([lambda name=name: write([name]) for name in names])
        assert sum(map(len, warnings)) == damaged, warnings
        assert (cache_read(names) if kind == "cache" else history_read()) == names
        aside = [path.read_bytes() for path in data_dir().glob("*damaged*")]
        assert aside == ([RUBBISH] if damaged and kind == "history" else [])
