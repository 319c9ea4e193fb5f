"""The schema, tokens and decisions, on SQLite and on PostgreSQL."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

import alembic.command
import alembic.config
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, event, select, text

from slopguard.core.errors import UsageError
from slopguard.core.model import Answer, Outcome, TrustLink
from slopguard.server.database import MIGRATIONS, Database, _url, decisions, events, tables, tokens
from slopguard.server.database.events import EventRow, Filter
from slopguard.server.database.history import TeamHistory


@pytest.fixture
def address(new_database):
    return new_database()


@pytest.fixture
def database(address):
    with closing(Database(address)) as database:
        yield database


def test_the_migrations_make_the_schema_that_the_code_uses(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_the_secrets_in_a_database_of_format_1_are_erased(address):
    index = "https://index.test/Zq7hush9Xw2/simple/"
    row = EventRow("", 1.0, "ann", "ferns", "1.0", "pass", [], "gate").columns()
    del row["metadata_only"]
    rows = [row | {"key": str(n), "command": f"uv run app -H hush{n % 9}"} for n in range(300)]
    sighting = '{"holders": null, "missing_at": 5.0, "earlier_holders": null}'
    remembered = [
        {"kind": f"sighting {index}", "key": "ferns", "value": sighting},
        {"kind": f"link {index} ferns", "key": "moss", "value": "2.0"},
    ]
    # It stays open, as after a crash, so that SQLite's WAL is still there.
    with create_engine(_url(address), poolclass=NullPool).connect() as old:
        if is_sqlite := address.startswith("sqlite"):
            old.execute(text("PRAGMA journal_mode = WAL"))
            old.execute(text("PRAGMA secure_delete = OFF"))
        config = alembic.config.Config(attributes={"connection": old})
        config.set_main_option("script_location", str(MIGRATIONS))
        alembic.command.upgrade(config, "1")
        old.execute(tables.events.insert(), rows)
        old.execute(tables.shared.insert(), remembered)
        old.execute(text("ANALYZE"))
        old.commit()

        def files():
            if is_sqlite:
                return list(Path(_url(address).database).parent.iterdir())
            old.execute(text("CHECKPOINT"))
            query = "SELECT current_setting('data_directory'), pg_relation_filepath(:table)"
            names = ("events", "shared", "shared_pkey")
            found = [Path(*old.execute(text(query), {"table": each}).one()) for each in names]
            old.commit()
            return found

        assert any(b"hush" in path.read_bytes() for path in files())
        with closing(Database(address)) as database:
            found = events.find(database, Filter(), limit=999)
            assert [each.command for each in found] == ["uv run app ..."] * 300
            history = TeamHistory(database)
            assert history.observe(index, {"ferns": Answer(Outcome.UNKNOWN)})["ferns"].missing_at
            assert history.links(index).above(["ferns"]) == {TrustLink("moss", "2.0")}
            assert not any(b"hush" in path.read_bytes() for path in files())
            assert not any(path.stat().st_mode & 0o077 for path in files())


def test_tokens_of_format_1_keep_their_terms(address):
    with create_engine(_url(address), poolclass=NullPool).begin() as old:
        config = alembic.config.Config(attributes={"connection": old})
        config.set_main_option("script_location", str(MIGRATIONS))
        alembic.command.upgrade(config, "1")
        for secret, revoked_at in (("sg_revoked", 2.0), ("sg_live", None)):
            digest = hashlib.sha256(secret.encode()).hexdigest()
            row = {"name": "ann", "role": "admin", "created_at": 1.0, "revoked_at": revoked_at}
            old.execute(tables.tokens.insert().values(**row, digest=digest))
    with closing(Database(address)) as database:
        assert tokens.by_secret(database, "sg_revoked") is None
        tokens.rotate(database, "ann")
        live = tokens.by_secret(database, "sg_live")
        assert (live.role, live.installs_only, live.has_expired()) == ("admin", False, False)
        assert tokens.find(database)[-1].expires_at is None


def test_an_earlier_clients_command_is_cleaned_on_arrival(cluster):
    event = {"key": "a", "time": "2026-01-01T00:00:00Z", "name": "reed", "verdict": "pass"}
    event |= {"source": "gate", "command": "uvx reed -H 'Authorization: Bearer hush'"}
    cluster.call("POST", "/api/v1/events", "developer", json={"events": [event]})
    (stored,) = events.find(cluster.database, Filter(name="reed"))
    assert stored.command == "uvx reed ..."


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
    holder = tokens.by_secret(database, secret)
    assert (holder.name, holder.role) == ("ann", "reviewer")
    with database.engine.connect() as connection:
        assert secret not in str(connection.execute(select(tables.tokens)).all())
    assert token("list").out.split()[:2] == ["ann", "reviewer"]
    assert token("revoke", "ann").code == 0
    assert tokens.by_secret(database, secret) is None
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
    assert decisions.revision(database) != revision


def test_events_are_stored_once_summed_and_paged(database):
    now = time.time()
    sent = [EventRow(f"k{n}", now - n // 2, "ann", "ferns", "1.0", "pass") for n in range(5)]
    sent.append(EventRow("late", now - 9, "bo", "ferns", "1.0", "block"))
    assert [events.record(database, sent) for _ in range(2)] == [6, 0]
    first = events.find(database, Filter(user="ann"), limit=3)
    rest = events.find(database, Filter(user="ann"), before=first[-1].id)
    assert sorted(each.key for each in first + rest) == [f"k{n}" for n in range(5)]
    assert events.who_fetched(database, "ferns") == [
        events.Fetch("ferns", "1.0", "ann", now - 2, now, 5)
    ]
    assert sum(day.get("pass", 0) for day in events.counts_by_day(database, 0).values()) == 5


def test_only_the_health_check_is_open(cluster):
    assert cluster.call("GET", "/healthz").status_code == 200
    assert cluster.call("GET", "/api/v1/policy").status_code == 401
    assert cluster.call("GET", "/nowhere", "developer").status_code == 404
    basic = ("anybody", cluster.tokens["developer"])
    assert cluster.call("GET", "/nowhere", auth=basic).status_code == 404


@pytest.mark.parametrize("way", ["made", "rotated"])
def test_no_token_slips_past_a_revocation(database, way):
    tokens.create(database, "ann", tokens.Role.DEVELOPER)
    own = tokens.by_secret(database, tokens.create_personal(database, "ann", "laptop", 30))
    with ThreadPoolExecutor() as pool:
        revocations = []

        @event.listens_for(database.engine, "before_cursor_execute")
        def revoke_meanwhile(_connection, _cursor, statement, *_):
            if statement.startswith("INSERT INTO tokens"):
                revocations.append(pool.submit(tokens.revoke, database, "ann"))
                wait(revocations, 0.3)

        if way == "made":
            tokens.create_personal(database, "ann", "desktop", 30)
        else:
            tokens.rotate(database, "ann", own.id)
    assert revocations[0].result()
    assert tokens.find(database, name="ann") == []
