"""Rolling out with observe mode, and asking from the terminal: two replicas on PostgreSQL."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import pytest

from slopguard.server.database import decisions, events, tokens
from tests.agents.hooking import shell
from tests.server.test_pages_browser import LOOK, SCREENSHOTS, SOUND, sign_in
from tests.support.browser import chromium
from tests.support.commands import execute, slopguard

OBSERVE = 'mode = "observe"\nlocal-approvals = false\nprivate = ["acme-*"]\n'


@pytest.fixture(scope="module")
def new_database(new_postgresql):
    return new_postgresql


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(policy=OBSERVE)
    for name in ("ann", "bo"):
        cluster.tokens[name] = tokens.create(cluster.database, name, tokens.Role.DEVELOPER)
    return cluster


def set_policy(cluster, text):
    (cluster.replicas[0].home.parent / "policy.toml").write_text(text)
    for replica in cluster.replicas:
        replica.kill()
        replica.start()
    for replica in cluster.replicas:
        replica.wait_until_ready()


def client_of(cluster, upstream, user="ann"):
    server = {"SLOPGUARD_SERVER_URL": cluster.replicas[0].url}
    return upstream.env | server | {"SLOPGUARD_TOKEN": cluster.tokens[user]}


def listed(cluster):
    """By name: the users, and each release's version and outcome."""
    for _ in range(60):
        projects = cluster.call("GET", "/api/v1/observed", "reviewer").json()["projects"]
        if "still being checked" not in str(projects):
            break
    return {
        each["name"]: (each["users"], [(e["version"], e["outcome"]) for e in each["releases"]])
        for each in projects
    }


def look_at(tab, name):
    for width in (390, 1280):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        tab.call("Emulation.setDeviceMetricsOverride", **size)
        assert tab.value(LOOK) == SOUND
        if SCREENSHOTS:
            tab.screenshot(Path(SCREENSHOTS, f"{name}-{width}.png"))


def test_the_mode_is_sent_where_an_earlier_client_does_not_look(cluster):
    sent = cluster.call("GET", "/api/v1/policy", "developer").json()
    assert sent["mode"] == "observe" and "mode" not in sent["policy"]


def test_a_team_observes_approves_what_it_uses_and_enforces(cluster, upstream, make_venv, tmp_path):
    upstream.add("zorblat-kit", age_days=9, requires=["zorblat-core"])
    for name in (
        "zorblat-core",
        "zq-unwanted",
        "zq-banned",
        "zq-cleared",
        "zq-talked-of",
        "reqeusts",
    ):
        upstream.add(name, age_days=9)
    upstream.add("acme-billing", age_days=9)
    for name in ("flask", "requests"):
        upstream.add_established(name)
        upstream.add(name, "2.0", age_days=1)
    venv = make_venv()

    def install(installer, user, *names):
        """Gives what it took. Every user keeps a warm cache."""
        target, cache = tempfile.mkdtemp(dir=tmp_path), tmp_path / f"{installer}-{user}"
        words = ["install", "--target", target, "--cache-dir", cache, *names]
        words += ["--index-url", cluster.index_url(user)]
        env = venv.env | {"UV_OFFLINE": None, "UV_HTTP_RETRIES": "0"}
        if installer == "pip":
            result = venv.pip(*words, "--retries=0", env=env)
        else:
            result = execute("uv", "pip", *words, "--python", sys.executable, env=env)
        taken = sorted(each.stem for each in Path(target).glob("*.dist-info"))
        assert bool(taken) == (result.code == 0), result
        return taken

    def decide(kind, name):
        body = {"name": name, "reason": "looked at"}
        assert cluster.call("POST", f"/api/v1/{kind}", "reviewer", json=body).status_code == 201

    in_use = ["flask-2.0", "zorblat_core-1.0", "zorblat_kit-1.0"]
    assert install("pip", "ann", "zorblat-kit", "flask") == in_use
    others = ["zq-unwanted", "zq-banned", "zq-cleared", "reqeusts", "requests"]
    assert len(install("uv", "bo", "zorblat-kit", "flask", *others)) == 8
    assert not install("uv", "bo", "zq-invented")
    assert not install("uv", "bo", "acme-billing")
    assert not [each for each in upstream.requests if "acme" in str(each)]
    talk = events.EventRow(
        "k", time.time(), "bo", "zq-talked-of", "1.0", "warn", ["would-refuse"], "hook"
    )
    events.record(cluster.database, [talk])
    decide("denials", "zq-banned")
    decide("approvals", "zq-cleared")
    assert not install("uv", "bo", "zq-banned")

    refused, held = [("1.0", "would-refuse")], [("2.0", "would-hold")]
    assert listed(cluster) == {
        "flask": (["ann", "bo"], held),
        "zorblat-core": (["ann", "bo"], refused),
        "zorblat-kit": (["ann", "bo"], refused),
        "reqeusts": (["bo"], refused),
        "requests": (["bo"], held),
        "zq-banned": (["bo"], [("1.0", "harm")]),
        "zq-invented": (["bo"], [("", "would-refuse")]),
        "zq-talked-of": (["bo"], refused),
        "zq-unwanted": (["bo"], refused),
    }
    assert not events.who_fetched(cluster.database, "zq-invented")
    names = ("zq-banned", "zq-cleared", "zq-never-seen", "zq-talked-of")
    body = {"releases": [{"name": name, "version": "1.0"} for name in names], "reason": "all"}
    answer = cluster.call("POST", "/api/v1/observed/approvals", "reviewer", json=body).json()
    assert answer["approvals"] == []
    assert [each["why"] for each in answer["left_out"]] == [
        "it is known harm (denied)",
        "today's policy passes it",
        "observe mode has not let it through",
        "nobody is recorded as having fetched it",
    ]

    with chromium(tmp_path / "profile") as tab:
        sign_in(tab, cluster, "reviewer", "/")
        listed(cluster), listed(cluster)  # Both replicas have judged them.
        tab.follow("nav [href$='/observed']")
        look_at(tab, "observed")
        assert "Left out: it is known harm (denied)" in tab.text("#others")
        assert not tab.value("document.querySelector('[value^=reqeusts]').checked")
        tab.click("[value^=requests]")
        # Denied after the page was shown, with its box still ticked.
        decide("denials", "zq-unwanted")
        tab.fill("[name=reason]", "In use before the roll-out")
        tab.follow("#in-use button")
        look_at(tab, "observed-approved")
        assert tab.text("#approved") == "flask, zorblat-core, zorblat-kit"
        assert "zq-unwanted 1.0\nit is known harm (denied)" in tab.text("#left-out")
    assert not {"flask", "zorblat-core", "zorblat-kit"} & listed(cluster).keys()

    set_policy(cluster, OBSERVE.replace('"observe"', '"enforce"'))
    try:
        for installer, user in (("pip", "ann"), ("uv", "bo")):
            expected = sorted([*in_use, "requests-1.0"])
            assert install(installer, user, "zorblat-kit", "flask", "requests") == expected
            assert not install(installer, user, "reqeusts")
        assert listed(cluster)["reqeusts"] == (["bo"], refused)
    finally:
        set_policy(cluster, OBSERVE)


def test_a_clients_gate_takes_the_mode_from_the_server_and_reports(cluster, upstream):
    upstream.add("zq-guarded", age_days=9)
    words = ["install", "--target", "target", "--python", sys.executable, "zq-guarded"]
    env = client_of(cluster, upstream) | {"UV_OFFLINE": None}
    result = slopguard("uv", "pip", *words, "--default-index", upstream.url, env=env)
    assert result.code == 0, result
    assert listed(cluster)["zq-guarded"] == (["ann"], [("1.0", "would-refuse")])

    # An earlier release stores the same reply without its mode, and a 304 must not confirm that.
    [copy] = Path(os.environ["SLOPGUARD_HOME"]).rglob("policies/*.json")
    stored = json.loads(copy.read_text())
    assert stored.pop("mode") == "observe" and "mode" not in stored["policy"]
    copy.write_text(json.dumps(stored))
    assert slopguard("check", "zq-guarded", env=env).code == 0


def test_a_refusal_gives_the_link_and_one_command_that_asks(cluster, upstream, monkeypatch, home):
    upstream.add("zq-wanted", "1.5", age_days=9)
    (home / "policy.toml").write_text('mode = "enforce"')
    env = client_of(cluster, upstream) | {"SLOPGUARD_POLICY": str(home / "policy.toml")}
    link = f"{cluster.replicas[0].url}/packages/zq-wanted?version=1.5"
    words = ["install", "--target", "target", "--python", sys.executable, "zq-wanted"]
    result = slopguard("uv", "pip", *words, "--default-index", upstream.url, env=env)
    assert result.code == 1 and link in result.err and result.err.count("next:") == 1, result
    assert result.err.endswith('ask with `slopguard request zq-wanted==1.5 --reason "..."`\n')
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    decision, reason = shell("pip install zq-wanted")
    assert decision == "deny" and link in reason

    pasted = 'ZQ_Wanted[cli]==1.5 ; python_version > "3" \\\n --hash=sha256:00  # via app'
    for wanted in ("zq-wanted==1.5", pasted):
        asked = slopguard("request", wanted, "--reason", "for the ledger")
        assert (asked.code, asked.out) == (0, f"{link}\n"), asked
    assert slopguard("request", '"zq-wanted>=1",', "--reason", "any").code == 0
    found = decisions.find_requests(cluster.database, name="zq-wanted", requested_by="ann")
    assert [(each.version, each.reason) for each in found] == [
        ("", "any (required as zq-wanted>=1)"),
        ("1.5", "for the ledger"),
    ]
    assert cluster.call("GET", "/packages/zq-wanted?version=1.5", "ann").status_code == 200


@pytest.mark.parametrize(
    ("wanted", "changes", "code", "message"),
    [
        ("zq-kit", {"SLOPGUARD_SERVER_URL": None}, 2, "there is no team server"),
        ("zq-kit", {"SLOPGUARD_TOKEN": None}, 2, "needs a token"),
        ("zq-kit", {"SLOPGUARD_TOKEN": "wrong"}, 2, "refused the token"),
        ("zq-kit", {"SLOPGUARD_SERVER_URL": "outage"}, 3, "the request is not confirmed"),
        ("zq-kit=1", {}, 2, "write '=='"),
        ("zq-kit @ https://files.test/k.whl", {}, 2, "without an address"),
    ],
)
def test_a_request_that_fails_says_why(cluster, upstream, index, wanted, changes, code, message):
    if "outage" in changes.values():
        index.fail(503)
        changes = {"SLOPGUARD_SERVER_URL": index.base}
    env = client_of(cluster, upstream) | changes
    result = slopguard("request", wanted, "--reason", "why", env=env)
    assert (result.code, result.out) == (code, "") and message in result.err, result
    assert not decisions.find_requests(cluster.database, name="zq-kit")
