import json
import os
import time
from pathlib import Path

import pytest

import slopguard
from slopguard.core.errors import PolicyError
from slopguard.core.model import Level
from slopguard.core.settings import ROOT_VARIABLE
from slopguard.evidence.settings import load_settings
from tests.agents.hooking import shell
from tests.support.server import Response, Server

APPROVAL = {"name": "tidewater-sync", "reason": "seen", "expires": "2040-01-01"}


@pytest.fixture
def team(index, monkeypatch):
    def respond(request):
        if server.fault:
            return server.fault
        if request.headers["Authorization"] != "Bearer good":
            return Response(401)
        body = json.dumps({"policy": server.policy})
        tag = f'"{hash(body)}"'
        if request.headers["If-None-Match"] == tag:
            return Response(304)
        return Response(200, body, {"ETag": tag})

    index.add_established("flask")
    index.add("tidewater-sync", age_days=10)
    with Server(respond) as server:
        server.policy, server.fault = {"deny": ["flask"], "local-approvals": False}, None
        monkeypatch.setenv("SLOPGUARD_SERVER_URL", server.base)
        monkeypatch.setenv("SLOPGUARD_TOKEN", "good")
        yield server


def test_an_approval_holds_from_the_next_run(team):
    Path("slopguard.toml").write_text("offline = true")
    load_settings()
    Path("slopguard.toml").unlink()
    package = slopguard.check(["tidewater-sync"]).packages[0]
    assert package.verdict is Level.BLOCK
    assert f"{team.base}/packages/tidewater-sync" in package.notes[0]
    team.policy["allow"] = [APPROVAL]
    assert slopguard.check(["tidewater-sync"]).verdict is Level.PASS
    assert [each.status for each in team.requests] == [200, 304, 200]


@pytest.mark.parametrize(
    "fault", [Response(503), Response(200, "<html>"), Response(302, "", {"Location": "/other"})]
)
def test_the_last_copy_stands_in(team, fault):
    team.fault = fault
    with pytest.raises(PolicyError, match="no policy is stored"):
        load_settings()
    team.fault = None
    load_settings()
    team.fault = fault
    report = slopguard.check(["flask"])
    assert report.verdict is Level.BLOCK
    assert "last copy" in report.notes[0]
    assert {each.path for each in team.requests} == {"/api/v1/policy"}


def test_a_silent_server_is_waited_for_once(team):
    load_settings()
    team.fault = Response(raw=lambda _: time.sleep(3))
    assert "did not answer in time" in load_settings().floor.stale
    assert "last copy" in shell("pip install flask").reason
    assert len([each for each in team.requests if each.method == "GET"]) == 2


def test_offline_runs_and_nested_builds_ask_nothing(team, monkeypatch):
    with pytest.raises(PolicyError, match="offline"):
        load_settings(offline=True)
    load_settings()
    assert "last copy" in load_settings(offline=True).floor.stale
    monkeypatch.setenv(ROOT_VARIABLE, os.getcwd())
    assert load_settings().deny[0].name == "flask"
    assert len(team.requests) == 1


def test_a_refused_token_is_no_outage(team, monkeypatch, run):
    load_settings()
    monkeypatch.setenv("SLOPGUARD_TOKEN", "hunter2")
    result = run("check", "flask", env={"SLOPGUARD_LOG": "debug"})
    assert result.code == 2 and "refused the token" in result.err, result
    assert "hunter2" not in str(result)


def test_the_server_names_no_host_or_file_for_the_client(team, index):
    other = "https://other.test/simple/"
    team.policy = {"index-url": other, "server-url": other, "trusted-indexes": [other]}
    found = load_settings()
    assert (found.server_url, found.trusted_indexes) == (team.base, ())
    assert found.index_url == os.environ["SLOPGUARD_INDEX_URL"]
    team.policy = {"deny-lists": ["notes.txt"]}
    with pytest.raises(PolicyError, match="by its path"):
        load_settings()


def test_a_closed_machine_takes_approvals_only_from_its_own_server(team, home):
    team.policy = {"allow": [APPROVAL]}
    path = home / "etc" / "slopguard" / "policy.toml"
    path.parent.mkdir(parents=True)
    path.write_text("local-approvals = false\n")
    assert not load_settings().approvals
    path.write_text(f'local-approvals = false\nserver-url = "{team.base}"')
    assert [each.origin for each in load_settings().approvals] == [team.base]
    path.write_text('server-url = "https://other.test"')
    with pytest.raises(PolicyError, match="another one"):
        load_settings()
