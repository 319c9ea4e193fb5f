"""A client with an empty home knows what the real server knows."""

import json
import shutil
from pathlib import Path

import httpx
import pytest

from slopguard.store.disk import data_dir
from tests.agents.hooking import shell
from tests.evidence.feeds.feeds import archive, ranks, record
from tests.support.commands import slopguard
from tests.support.server import HANG_UP, Response, Server

pytestmark = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)

POLICY, RANKS, MALWARE = (f"/api/v1/{each}" for each in ("policy", "data/ranks", "data/malware"))


@pytest.fixture(scope="module", autouse=True)
def projects(upstream):
    for name in ("stand-in", "turncoat", "homegrown"):
        upstream.add_established(name)
    upstream.add("harbor-light", age_days=60)


def teach(cluster, kind, content):
    home = cluster.replicas[0].home
    (home / "source").write_bytes(content)
    update = ("data", "update", kind, f"--{kind}-url", home / "source")
    variables = {"SLOPGUARD_HOME": home, "SLOPGUARD_SERVER_URL": None}
    slopguard(*update, env=variables, check=True)


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster()
    teach(cluster, "ranks", ranks("harbor-light"))
    return cluster


@pytest.fixture
def public():
    """The client's own source of records."""
    with Server(lambda _: Response(body=archive(record("homegrown", "MAL-0000-3")))) as server:
        yield server


@pytest.fixture
def front(cluster, upstream, public, monkeypatch):
    """A reverse proxy before the server. `.instead` holds other answers, by path."""

    def relay(request):
        if found := proxy.instead.get(request.path):
            return found
        headers = {key: request.headers[key] or "" for key in ("Authorization", "If-None-Match")}
        reply = httpx.get(cluster.url + request.path, headers=headers)
        return Response(reply.status_code, reply.content, {"ETag": reply.headers.get("etag", "")})

    teach(cluster, "malware", archive(record("stand-in", versions=["1.0"])))
    with Server(relay) as proxy:
        proxy.instead = {}
        variables = {
            "SLOPGUARD_SERVER_URL": proxy.base,
            "SLOPGUARD_TOKEN": cluster.tokens["developer"],
            "SLOPGUARD_MALWARE_URL": f"{public.base}/malware",
        }
        for name, value in (upstream.env | variables).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("SLOPGUARD_AUTO_UPDATE")
        yield proxy


def heard(server):
    """Since the last call."""
    requests, server.requests = server.requests, []
    return [(each.path, each.status) for each in requests if each.method == "GET"]


def test_the_first_run_takes_both_and_later_ones_only_ask_for_the_policy(front, public, run):
    done = run("check", "--format", "json", "stand-in", "harbor-light")
    assert (done.rules("stand-in"), done.rules("harbor-light")) == ({"malicious"}, set()), done
    assert heard(front) == [(POLICY, 200), (MALWARE, 200), (RANKS, 200)]
    done = run("check", "stand-in==0.0.2")
    assert (done.code, "note:" in done.out, heard(front)) == (0, False, [(POLICY, 304)]), done
    assert f"from {front.base}" in run("data", "info", check=True).out
    assert public.requests == []


@pytest.mark.parametrize("variables", [{}, {"SLOPGUARD_AUTO_UPDATE": "0"}])
def test_the_gate_and_the_hook_refuse_what_the_server_does(front, run, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Path("slopguard.toml").write_text("offline = true\n")
    assert "malware" in shell("pip install stand-in==1.0").reason
    shutil.rmtree(data_dir())
    Path("slopguard.toml").unlink()
    refused = run("pip", "download", "stand-in")
    assert (refused.code, "MAL-0000-1" in refused.err) == (1, True), refused


def test_what_the_server_learns_holds_from_the_next_run(front, cluster, run):
    assert run("check", "turncoat").code == 0
    teach(cluster, "malware", archive(record("turncoat", "MAL-0000-2")))
    heard(front)
    assert run("check", "turncoat").code == 1
    assert heard(front) == [(POLICY, 200), (MALWARE, 200)]
    assert run("check", "stand-in").code == 0  # Its record was withdrawn.


def test_the_data_needs_a_token_and_is_not_sent_twice(front, cluster):
    etags = cluster.call("GET", POLICY, "developer").json()["data"]
    for kind, path in (("ranks", RANKS), ("malware", MALWARE)):
        known = {"If-None-Match": f'"{etags[kind]}"'}
        assert cluster.call("GET", path).status_code == 401
        assert cluster.call("GET", path, "developer", known).status_code == 304


def test_in_an_outage_the_last_copy_stands(front, run):
    assert run("check", "stand-in").code == 1
    front.instead = dict.fromkeys((POLICY, RANKS, MALWARE), HANG_UP)
    heard(front)
    for flags in ([], ["--offline"]):
        done = run("check", *flags, "stand-in")
        assert (done.code, "last copy" in done.out) == (1, True), done
    assert heard(front) == [(POLICY, 0)]


@pytest.mark.parametrize(
    "answer",
    [
        Response(503),
        Response(body="<html>"),
        Response(body='{"etag": "a", "dated": 1, "records": {"stand-in": {"MAL-1": [1]}}}'),
    ],
)
def test_a_bad_answer_is_noted_and_does_not_replace_the_copy(front, cluster, run, answer):
    run("check", "stand-in")
    teach(cluster, "malware", archive(record("turncoat", "MAL-0000-2")))
    front.instead = {MALWARE: answer}
    done = run("check", "stand-in")
    assert (done.code, "Malware records could not be fetched" in done.out) == (1, True), done
    assert run("data", "update", "malware", env={"SLOPGUARD_MALWARE_URL": None}).code == 3
    front.instead = {}
    assert run("check", "turncoat").code == 1


def test_the_token_follows_no_redirect(front, public, run):
    front.instead = {MALWARE: Response(302, headers={"Location": f"{public.base}/elsewhere"})}
    assert run("check", "homegrown").code == 1
    assert [(each.path, each.headers["Authorization"]) for each in public.requests] == [
        ("/malware", None)
    ]


def test_a_server_that_offers_no_data_leaves_the_client_to_its_own_sources(front, run):
    front.instead = {POLICY: Response(body='{"policy": {}}', headers={"ETag": '"released"'})}
    done = run("check", "homegrown")
    assert (done.code, heard(front)) == (1, [(POLICY, 200)]), done
    assert done.out.count("note:") == done.out.count("note: see why") == 1
    front.instead = {}  # It is upgraded, and the client's own records still count.
    done = run("check", "--format", "json", "homegrown", "stand-in")
    assert done.rules("homegrown") == done.rules("stand-in") == {"malicious"}


def test_a_policy_that_an_earlier_client_stored_does_not_hide_the_data(front, run):
    run("data", "info", check=True)
    [path] = (data_dir() / "policies").glob("*.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps({"policy": stored["policy"], "etag": stored["etag"]}))
    assert run("check", "stand-in").code == 1


def test_data_update_asks_the_server_in_place_of_the_public_sources(front, run):
    defaults = dict.fromkeys(["SLOPGUARD_RANKS_URL", "SLOPGUARD_MALWARE_URL"])
    assert run("data", "update", env=defaults, check=True).err.count("from the team server") == 2
    assert run("check", "--offline", "stand-in==1.0").code == 1
