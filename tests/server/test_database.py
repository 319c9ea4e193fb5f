"""The schema, tokens and decisions, on SQLite and on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from slopguard.core.errors import UsageError
from slopguard.server.database import decisions, events, tables, tokens
from slopguard.server.database.connection import Database
from slopguard.server.database.events import Event, Filter


@pytest.fixture
def address(new_database):
    return new_database()


@pytest.fixture
def database(address):
    with closing(Database(address)) as database:
        yield database


def test_the_migrations_make_the_schema_that_the_code_uses(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_database_from_a_newer_release_is_left_alone(database, address):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(UsageError, match="newer slopguard"):
        Database(address)


@pytest.mark.parametrize("bad", ["mysql://me:s3cret@db.test/x", "s3cret", "sqlite://"])
def test_a_bad_address_is_not_quoted(bad):
    with pytest.raises(UsageError, match="--database") as raised:
        Database(bad)
    assert "s3cret" not in str(raised.value)


def test_tokens_by_the_command(run, address, database):
    def token(*words):
        return run("server", "token", *words, "--database", address)

    (secret,) = token("create", "ann", "--role", "reviewer").out.splitlines()
    assert tokens.holder_of(database, secret)[1:3] == ("ann", "reviewer")
    with database.reading() as connection:
        assert secret not in str(connection.execute(select(tables.tokens)).all())
    assert token("list").out.split()[:2] == ["ann", "reviewer"]
    with pytest.raises(UsageError, match="has a token already"):
        tokens.create(database, "ann", tokens.Role.ADMIN)
    assert token("revoke", "ann").code == 0
    assert tokens.holder_of(database, secret) is None
    assert tokens.create(database, "ann", tokens.Role.ADMIN) != secret


def test_one_request_is_decided_once(database, address):
    asked = decisions.ask(database, "ferns", "", "Needed", "ann")
    assert decisions.ask(database, "ferns", "", "Again", "ann") == asked

    def decide(number):
        entry, kind = {"name": "ferns", "reason": "Read"}, ("allow", "deny")[number % 2]
        with suppress(decisions.AlreadyDecided):
            return decisions.record(replicas[number % 2], kind, [entry], "bo", asked.id)

    with closing(Database(address)) as other, ThreadPoolExecutor(8) as pool:
        replicas = (database, other)
        (winner,) = filter(None, pool.map(decide, range(8)))
    assert decisions.in_force(database) == winner
    revision = decisions.revision(database)
    assert decisions.revoke(database, winner[0].id, "bo")
    assert not decisions.revoke(database, winner[0].id, "bo")
    assert decisions.revision(database) > revision


def test_events_are_stored_once_summed_and_paged(database):
    now = time.time()
    sent = [Event(f"k{n}", now - n // 2, "ann", "ferns", "1.0", "pass") for n in range(5)]
    sent.append(Event("late", now - 9, "bo", "ferns", "1.0", "block"))
    assert [events.record(database, sent) for _ in range(2)] == [6, 0]
    first = events.find(database, Filter(user="ann"), limit=3)
    rest = events.find(database, Filter(user="ann"), before=first[-1].id)
    assert sorted(each.key for each in first + rest) == [f"k{n}" for n in range(5)]
    assert events.who_fetched(database, "ferns") == [("ferns", "1.0", "ann", now - 2, now, 5)]
    assert sum(day.get("pass", 0) for day in events.counts_by_day(database, 0).values()) == 5


def test_only_the_health_check_is_open(cluster):
    assert cluster.call("GET", "/healthz").status_code == 200
    assert cluster.call("GET", "/nowhere").status_code == 401
    assert cluster.call("GET", "/nowhere", "developer").status_code == 404
    basic = ("anybody", cluster.tokens["developer"])
    assert cluster.call("GET", "/nowhere", auth=basic).status_code == 404
