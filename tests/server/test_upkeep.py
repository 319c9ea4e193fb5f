"""What the server does by itself: alerts on what it has served, the webhook, and retention."""

import json
import threading
import time

import pytest

from slopguard.core.model import DAY
from slopguard.server import webhook
from slopguard.server.database import alerts, decisions, events, tables, trail
from slopguard.server.database.events import EventRow
from tests.evidence.feeds.feeds import archive, record
from tests.support.commands import slopguard
from tests.support.server import Response, Server


@pytest.fixture(scope="module")
def messages():
    return []


@pytest.fixture(scope="module")
def answering():
    """While it is clear, the webhook hangs and then fails."""
    return threading.Event()


@pytest.fixture(scope="module")
def cluster(start_cluster, messages, answering):
    def receive(request):
        if not answering.is_set():
            messages.append("hanging")
            answering.wait(60)
            return Response(500)
        messages.append(json.loads(request.body)["text"])
        return Response(200)

    messages.clear()
    answering.set()
    with Server(receive) as chat:
        policy = f'webhook-url = "{chat.base}/hook"\n'
        yield start_cluster("--refresh-minutes", 0.02, "--keep-events-days", 30, policy=policy)


def eventually(found):
    for _ in range(600):
        if result := found():
            return result
        time.sleep(0.1)
    pytest.fail("it did not happen within a minute")


def fetch(cluster, name, *versions):
    fetched = [
        EventRow(f"{name} {each}", time.time(), "ann", name, each, "pass") for each in versions
    ]
    events.record(cluster.database, fetched)


def test_a_later_quarantine_raises_an_alert(cluster, upstream, messages):
    upstream.add_established("quillwort-ferns")
    fetch(cluster, "quillwort-ferns", "1.0")
    eventually(lambda: "quillwort-ferns" in upstream.asked())
    assert alerts.find(cluster.database, name="quillwort-ferns") == []
    upstream.set_status("quillwort-ferns", "quarantined")
    (alert,) = eventually(lambda: alerts.find(cluster.database, name="quillwort-ferns"))
    assert (alert.version, alert.rule) == ("1.0", "quarantined")
    eventually(lambda: any("quillwort-ferns 1.0 was fetched" in each for each in messages))


def test_a_later_malware_record_raises_one_for_its_release_alone(cluster, upstream, tmp_path):
    upstream.add_established("quillwort-moss")
    fetch(cluster, "quillwort-moss", "0.0.2", "1.0")
    (tmp_path / "all.zip").write_bytes(archive(record("quillwort-moss", versions=["0.0.2"])))
    home = {"SLOPGUARD_HOME": cluster.replicas[-1].home}
    slopguard("data", "update", "--malware-url", "all.zip", env=home)
    (alert,) = eventually(lambda: alerts.find(cluster.database, name="quillwort-moss"))
    assert (alert.version, alert.rule) == ("0.0.2", "malicious")


def test_a_request_is_announced_once_and_as_text(cluster, messages):
    for name in ("quillwort-reeds", "quillwort-sedge"):
        decisions.ask(cluster.database, name, "", "<!channel> @all needs it", "ann")
        eventually(lambda name=name: any(name in each for each in messages))
    (message,) = [each for each in messages if "quillwort-reeds" in each]
    assert message.endswith("quillwort-reeds: &lt;!channel&gt; (at)all needs it")


def test_retention_deletes_old_events_and_keeps_exposure_and_the_trail(cluster, upstream):
    database, now = cluster.database, time.time()
    upstream.add_established("quillwort-aged")
    decisions.record(database, "deny", [{"name": "quillwort-olden", "reason": "No"}], "bo")
    with database.writing() as connection:
        connection.execute(tables.decisions.update().values(decided_at=now - 99 * DAY))
    ages = [29] + [31] * 600
    rows = [
        EventRow(f"aged {n}", now - age * DAY, "ann", "quillwort-aged", "1.0", "pass")
        for n, age in enumerate(ages)
    ]
    events.record(database, rows)
    eventually(lambda: database.count(tables.events, name="quillwort-aged") == 1)
    (kept,) = events.find(database, events.Filter(name="quillwort-aged"))
    (fetched,) = events.who_fetched(database, "quillwort-aged")
    assert (kept.key, fetched.first_at, fetched.times) == ("aged 0", now - 31 * DAY, 601)
    assert [each.action for each in trail.find(database, name="quillwort-olden")] == ["denied"]


def test_an_alert_outlives_the_replica_that_was_sending_it(cluster, messages, answering):
    database = cluster.database
    eventually(lambda: not database.count(tables.alerts, announced_at=None))
    answering.clear()
    alerts.raise_new(database, [alerts.Alert("quillwort-lost", "1.0", "malicious", "is malware")])
    eventually(lambda: "hanging" in messages)
    for replica in cluster.replicas:
        replica.kill()
    answering.set()
    # In place of waiting for the claim to run out.
    earlier = tables.alerts.c.claimed_at - webhook.CLAIM_SECONDS
    with database.writing() as connection:
        connection.execute(tables.alerts.update().values(claimed_at=earlier))
    cluster.replicas[-1].start()
    eventually(lambda: not database.count(tables.alerts, announced_at=None))
    assert sum("quillwort-lost 1.0 was fetched" in each for each in messages) == 1
