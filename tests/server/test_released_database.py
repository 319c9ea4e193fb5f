"""A database and tokens that the first release wrote open whole, in a running server."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from slopguard.server.database import Database, events
from tests.server.running import Replica

SAMPLES = Path(__file__).parents[1] / "released" / "samples"


@pytest.fixture(scope="module")
def address(new_database):
    return new_database()


@pytest.fixture(scope="module")
def tokens(address):
    """Restores the sample, whose comments give each token's secret."""
    dump = (SAMPLES / f"server-1.{address.partition(':')[0]}.sql").read_text()
    if address.startswith("sqlite"):
        with closing(sqlite3.connect(address.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump)
    else:
        import psycopg

        with psycopg.connect(address) as connection:
            connection.execute(dump)
    return dict(re.findall(r"-- Token of (\w+): (\S+)", dump))


@pytest.fixture(scope="module")
def server(address, tokens, upstream, tmp_path_factory):
    for name in ("old-ferns", "old-moss", "old-reeds", "old-sedge"):
        upstream.add_established(name)
    # The approval names the day of the first upload.
    age = datetime.now(UTC) - datetime(2026, 12, 13, 12, tzinfo=UTC)
    upstream.add("young-fern", age_days=age.total_seconds() / 86_400)
    replica = Replica(address, tmp_path_factory.mktemp("replica"), env=upstream.env)
    try:
        replica.wait_until_ready()
        yield replica
    finally:
        replica.kill()


def test_a_database_of_format_1_opens_whole(address, tokens, server):
    def call(user, path, method="GET", **options):
        return httpx.request(method, server.url + path, auth=("", tokens[user]), **options)

    def rows(path, *keys):
        listed, *_ = call("ada", f"/api/v1/{path}").json().values()
        return [tuple(each[key] for key in keys) for each in listed]

    for path, statuses in {"tokens": [200, 403, 403, 401], "trail": [200, 200, 403, 401]}.items():
        users = ("ada", "rey", "dev", "gone")
        assert [call(user, f"/api/v1/{path}").status_code for user in users] == statuses
    assert rows("requests", "name", "state", "decided_by", "answer") == [
        ("other-fern", "open", None, None),
        ("old-moss", "denied", "rey", "It phones home"),
        ("young-fern", "approved", "rey", "I read it"),
    ]
    assert rows("events", "name", "verdict", "command") == [
        ("old-moss", "block", ""),
        ("young-fern", "pass", ""),
        ("young-fern", "block", ""),
        ("old-moss", "pass", ""),
        ("old-ferns", "pass", ""),
        ("old-reeds", "pass", "pip install old-reeds"),
    ]
    for name in ("old-ferns", "old-moss", "old-reeds", "young-fern"):
        assert rows(f"exposure?name={name}", "user", "version", "times") == [("dev", "1.0", 1)]
    assert rows("alerts", "name", "rule") == [("old-moss", "denied")]
    assert rows("trail", "action", "name", "user") == [
        ("denial-revoked", "old-sedge", "ada"),
        ("denied", "old-sedge", "rey"),
        ("denied", "old-moss", "rey"),
        ("approved", "young-fern", "rey"),
        ("token-revoked", "gone", None),
        *(("token-created", name, None) for name in ("gone", "dev", "rey", "ada")),
    ]
    with closing(Database(address)) as database:
        assert events.counts_by_verdict(database) == {"pass": 4, "block": 2}
        assert ("old-ferns", "1.0", True) in events.fetched_releases(database)
        assert database.secret("cookies") in "".join(map(Path.read_text, SAMPLES.glob("server*")))
    for path in ("/", "/queue", "/activity", "/exposure", "/trail", "/packages/old-moss"):
        assert call("rey", path, timeout=60).status_code == 200, path

    for name, status in {"young-fern": 200, "old-moss": 403, "old-sedge": 200}.items():
        wheel = f"/simple/{name}/{name.replace('-', '_')}-1.0-py3-none-any.whl"
        assert call("dev", wheel, timeout=60).status_code == status, name
    assert rows("approvals", "name", "reason") == [("young-fern", "I read it")]
    denial = {"name": "old-ferns", "reason": "New"}
    assert call("rey", "/api/v1/denials", "POST", json=denial).status_code == 201
    assert rows("denials", "name") == [("old-moss",), ("old-ferns",)]
