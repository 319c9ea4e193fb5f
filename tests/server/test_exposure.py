"""Exposure, alerts and the trail, with real installers and Chromium, on two replicas."""

import hashlib
import time
from pathlib import Path

import pytest

from slopguard.server.database import alerts, decisions, events
from slopguard.server.database.events import EventRow
from tests.evidence.feeds.feeds import archive, record
from tests.server.test_pages_browser import HOSTILE, LOOK, SCREENSHOTS, SOUND, sign_in
from tests.server.test_upkeep import eventually, fetch
from tests.support.browser import chromium
from tests.support.commands import execute, slopguard
from tests.support.server import Response, Server

pytestmark = pytest.mark.parametrize("new_database", ["postgresql"], indirect=True)


class Records:
    """A source of malware records."""

    def __init__(self):
        self.is_down, self.statuses = True, []
        self.publish()

    def publish(self, *records):
        self.body = archive(record("some-malware", "MAL-0000-9"), *records)

    def answer(self, request):
        etag = f'"{hashlib.sha256(self.body).hexdigest()}"'
        status = 500 if self.is_down else 304 if request.headers["If-None-Match"] == etag else 200
        self.statuses.append(status)
        return Response(status, self.body if status == 200 else b"", {"ETag": etag})


@pytest.fixture(scope="module")
def records():
    return Records()


@pytest.fixture(scope="module")
def cluster(start_cluster, records):
    with Server(records.answer) as source:
        address = source.base.replace("://", "://me:hush@") + "/all.zip"
        yield start_cluster("--refresh-minutes", 0.02, env={"SLOPGUARD_MALWARE_URL": address})


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def api(cluster):
    def call(method, path, role="reviewer", /, status=None, **fields):
        sent = {"params": fields} if method == "GET" else {"json": fields or None}
        answer = cluster.call(method, f"/api/v1/{path}", role, **sent)
        assert answer.status_code == status if status else answer.is_success, answer.text
        return answer.json() if answer.content else None

    return call


def look_at(tab, cluster, path, name):
    for width, scheme in (390, "dark"), (1280, "light"):
        tab.open(cluster.url + path, width=width, scheme=scheme)
        assert tab.value(LOOK) == SOUND
        if SCREENSHOTS:
            tab.screenshot(Path(SCREENSHOTS, f"{name}-{width}.png"))


def test_the_all_clear_needs_every_source(cluster, records, upstream, tab, api):
    def errors_become(*sources):
        def now():
            return [[*api("GET", "alerts")["sources"]["errors"]] for _ in cluster.replicas]

        eventually(lambda: now() == [[*sources]] * 2)
        tab.open(cluster.url + "/exposure")
        assert ("known to be harmful" in tab.text()) == (not sources)
        return tab.text(), cluster.call("GET", "/metrics", "developer").text

    sign_in(tab, cluster, "reviewer", "/exposure")
    page, metrics = errors_become("malware")
    logs = [replica.log.read_text() for replica in cluster.replicas]
    for said in (page, metrics, *logs):
        assert "answered HTTP 500" in said and "has no malware records" in said
        assert "hush" not in said
    assert "slopguard_malware_records_age_seconds +Inf" in metrics

    records.is_down = False
    page, metrics = errors_become()
    assert "newest malware record is from less than an hour ago" in page
    assert 'slopguard_source_failed{error="",source="malware"} 0.0' in metrics
    eventually(lambda: records.statuses.count(304) > 2)
    assert records.statuses.count(200) == 2

    records.is_down = True
    page, _ = errors_become("malware")
    assert "HTTP 500. The newest malware record is from less than an hour ago" in page
    look_at(tab, cluster, "/exposure", "exposure-failed")

    records.is_down = False
    upstream.add_established("fern-unseen")
    upstream.fail(400, path="fern-unseen")
    fetch(cluster, "fern-unseen", "1.0")
    page, _ = errors_become("index")
    assert "1 project could not be checked" in page
    upstream.recover()
    errors_become()


def test_only_a_file_is_a_fetch_and_an_install_counts_once(cluster, upstream, make_venv, api):
    for name in ("fern-locked", "fern-pip", "fern-guarded"):
        upstream.add_established(name)
    venv = make_venv()
    online = venv.env | {"UV_OFFLINE": None}

    def fetched(name):
        return [(e["version"], e["times"]) for e in api("GET", "exposure", name=name)["fetches"]]

    def seen(name):
        return [
            (e["source"], e["metadata_only"]) for e in api("GET", "events", name=name)["events"]
        ]

    lock = ["uv", "pip", "compile", "-", "--index-url", cluster.index_url()]
    execute(*lock, stdin="fern-locked", env=online, check=True)
    assert (fetched("fern-locked"), seen("fern-locked")) == ([], [("index", True)])
    install = ["uv", "pip", "install", "fern-locked", "--index-url", cluster.index_url()]
    execute(*install, env=online, check=True)
    assert (fetched("fern-locked"), seen("fern-locked")) == ([("1.0", 1)], [("index", False)])

    venv.pip("install", "fern-pip", "--index-url", cluster.index_url(), check=True)
    assert (fetched("fern-pip"), seen("fern-pip")) == ([("1.0", 1)], [("index", False)])

    passes = events.counts_by_verdict(cluster.database)["pass"]
    team = {"SLOPGUARD_SERVER_URL": cluster.url, "SLOPGUARD_TOKEN": cluster.tokens["developer"]}
    team |= {"SLOPGUARD_INDEX_URL": upstream.url, "UV_DEFAULT_INDEX": cluster.index_url()}
    slopguard("run", "uv", "pip", "install", "fern-guarded", env=online | team, check=True)
    assert seen("fern-guarded") == [("gate", False), ("index", False)]
    assert fetched("fern-guarded") == [("1.0", 1)]
    assert events.counts_by_verdict(cluster.database)["pass"] == passes + 1
    again = {"key": "again", "time": time.time(), "verdict": "pass", "source": "gate"}
    api("POST", "events", "developer", events=[again | {"name": "fern-guarded", "version": "1.0"}])
    assert fetched("fern-guarded") == [("1.0", 2)]


def test_a_search_takes_a_version_in_any_spelling_or_a_specifier(cluster, upstream, tab, api):
    upstream.add_established("fern-many")
    fetch(cluster, "fern-many", "1.0")
    reported = [
        EventRow(f"many {each}", time.time(), "bo", "fern-many", each, "pass", source="gate")
        for each in ("1.5", "1.5+cpu", "2.0rc1")
    ]
    events.record(cluster.database, reported)
    for typed, expected in {
        "1.5.0": {"1.5", "1.5+cpu"},
        " == v1.5 ": {"1.5", "1.5+cpu"},
        ">=1.4": {"1.5", "1.5+cpu", "2.0rc1"},
        ">=1, <1.5": {"1.0"},
        "2.*": {"2.0rc1"},
        "3": set(),
    }.items():
        found = api("GET", "exposure", name="fern-many", version=typed)["fetches"]
        assert {each["version"] for each in found} == expected, typed
    assert "neither" in api("GET", "exposure", status=422, name="a", version="new")["detail"]
    sign_in(tab, cluster, "reviewer", "/exposure")
    tab.fill("#fetches [name=name]", "fern-many")
    for typed, words in (
        ("1.5.0", "1.5+cpu"),
        (">=1.6", "2.0rc1"),
        ("3", "Nobody"),
        ("x", "neither"),
    ):
        tab.fill("#fetches [name=version]", typed)
        tab.follow("#fetches button")
        assert words in tab.text("#fetches")


def test_a_deletion_raises_an_alert_if_the_index_had_the_release(cluster, upstream, api):
    for name in ("fern-gone", "fern-pruned", "fern-reported"):
        upstream.add_established(name)
    reported = [("fern-reported", "1.0"), ("fern-reported", "7.0"), ("fern-homemade", "1.0")]
    rows = [EventRow(n + v, time.time(), "bo", n, v, "pass", source="gate") for n, v in reported]
    events.record(cluster.database, rows)
    eventually(lambda: ("fern-reported", "1.0", True) in events.fetched_releases(cluster.database))
    upstream.remove("fern-gone")
    upstream.remove("fern-reported")
    upstream.projects["fern-pruned"].files.pop()
    fetch(cluster, "fern-gone", "1.0")
    fetch(cluster, "fern-pruned", "0.0.2", "1.0")

    def removed():
        return {(e["name"], e["version"]) for e in api("GET", "alerts")["alerts"]}

    eventually(lambda: len(removed()) >= 3)
    assert removed() == {("fern-gone", "1.0"), ("fern-pruned", "1.0"), ("fern-reported", "1.0")}


def test_alerts_follow_denials_and_can_be_dismissed(cluster, records, upstream, tab, api):
    records.is_down = False
    for name in ("fern-turned", "fern-denied"):
        upstream.add_established(name)
        fetch(cluster, name, "1.0")

    def state_becomes(name, state):
        eventually(lambda: api("GET", "alerts", name=name, state=state)["alerts"])

    records.publish(record("fern-turned"))
    state_becomes("fern-turned", "open")
    api("POST", "denials", name="fern-denied", reason="Not ours")
    state_becomes("fern-denied", "open")
    sign_in(tab, cluster, "reviewer", "/exposure")
    assert tab.text(".alert h2") == "fern-turned 1.0"
    look_at(tab, cluster, "/exposure", "exposure-alerts")
    tab.click(".alert summary")
    tab.fill(".alert [name=reason]", HOSTILE)
    tab.follow(".alert button")
    assert tab.text(".message") == "Dismissed the alert on fern-turned 1.0."
    assert tab.text(".alert h2") != "fern-turned 1.0"

    denial = {"name": "fern-denied", "version": "1.0", "rule": "denied"}
    api("POST", "alerts/dismiss", "admin", **denial, reason="Uninstalled")
    api("POST", "alerts/dismiss", status=404, **denial)
    for _ in range(2):
        (made,) = decisions.in_force(cluster.database, name="fern-denied")
        api("DELETE", f"denials/{made.id}", "admin")
        state_becomes("fern-denied", "revoked")
        assert api("GET", "alerts", name="fern-denied")["alerts"] == []
        api("POST", "denials", name="fern-denied", reason="After all")
        state_becomes("fern-denied", "open")
    assert [each.state for each in alerts.find(cluster.database, name="fern-turned")] == [
        "dismissed"
    ]
    entries = api("GET", "trail", name="Fern_Denied")["entries"]
    assert [(each["action"], each["user"]) for each in reversed(entries)] == [
        ("denied", "reviewer"),
        ("alert-dismissed", "admin"),
        *[("denial-revoked", "admin"), ("denied", "reviewer")] * 2,
    ]
    look_at(tab, cluster, "/exposure?state=dismissed", "exposure-dismissed")
    tab.follow(".alert a[href^='/trail']")
    assert HOSTILE in tab.text("tbody")


def test_the_trail_is_whole_across_pages(cluster, tab, api):
    # Decisions that are made together share their time.
    entries = [{"name": f"bulk-{n}", "reason": "In use", "versions": "<2"} for n in range(55)]
    made = decisions.record(cluster.database, "allow", entries, "bulk")
    api("DELETE", f"approvals/{made[0].id}")
    api("POST", "tokens", "admin", name="ci-job", role="developer")
    api("DELETE", "tokens/ci-job", "admin")
    whole, paged, cursor = api("GET", "trail", limit=1000)["entries"], [], {}
    while cursor.get("before", True):
        page = api("GET", "trail", limit=7, **cursor)
        paged, cursor = paged + page["entries"], {"before": page["next"]}
    assert paged == whole
    assert [(each["action"], each["name"], each["user"]) for each in whole[:58]] == [
        ("token-revoked", "ci-job", "admin"),
        ("token-created", "ci-job", "admin"),
        ("approval-revoked", "bulk-0", "reviewer"),
        *(("approved", f"bulk-{n}", "bulk") for n in reversed(range(55))),
    ]
    sign_in(tab, cluster, "reviewer", "/trail")
    look_at(tab, cluster, "/trail", "trail")
    tab.fill("[name=user]", "bulk")
    tab.follow("main button")
    tab.follow("[rel=next]")
    assert tab.value("document.querySelectorAll('tbody tr').length") == 5
    assert cluster.call("GET", "/trail", "developer").status_code == 403


def test_the_export_takes_filters_that_were_typed_and_not_yet_applied(cluster, tab, tmp_path):
    blocked = [EventRow(name, time.time(), "cy", name, "1.0", "block") for name in ("ash", "elm")]
    events.record(cluster.database, blocked)
    sign_in(tab, cluster, "reviewer", "/activity")
    look_at(tab, cluster, "/activity", "activity")
    tab.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    tab.fill("[name=name]", "elm")
    tab.click("[formaction]")
    (file,) = eventually(lambda: list(tmp_path.glob("*.csv")))
    assert [line.split(",")[2] for line in file.read_text().splitlines()] == ["name", "elm"]
