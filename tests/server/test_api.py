"""The JSON API over HTTP. On PostgreSQL, each call goes to the other replica."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from slopguard.server.database import alerts
from tests.server.in_process import running_site
from tests.support.index import FakeIndex

POLICY = """
webhook-url = "http://127.0.0.1:9/secret-hook"
index-url = "https://ann:secret@index.test/simple/"
trusted-indexes = [
    "https://secret@a.test/", "https://b.test/?key=secret", "https://b.test/4secret7Xq2W/simple/",
    "https://c.test/",
]
deny-lists = ["https://ann:secret@a.test/list", "https://c.test/list"]
private = ["acme-*"]
allow = [{name = "from-the-file", reason = "ours", expires = 2099-01-31}]
"""
HOSTILE = "<script>alert(1)</script>'; DROP TABLE events; --\r\nX-Own: %s {0} \u202e\U0001f33f"


@pytest.fixture
def api(cluster):
    def call(method, path, caller="reviewer", status=200, **body):
        answer = cluster.call(method, f"/api/v1/{path}", caller, json=body or None)
        assert answer.status_code == status, answer.text
        return answer.json() if answer.content else None

    return call


def event(key, name, **changes):
    usual = {"time": "2026-01-02T03:04:05Z", "version": "1.0", "verdict": "pass", "source": "gate"}
    return {"key": key, "name": name, **usual, **changes}


def verdict(api, requirement):
    return api("POST", "check", "developer", requirements=[requirement])["verdict"]


def test_the_policy_holds_no_secret(tmp_path):
    file = tmp_path / "policy.toml"
    file.write_text(POLICY)
    with running_site(f"sqlite:///{tmp_path}/server.db", policy_file=file) as site:
        answer = site.call("GET", "/api/v1/policy", "developer")
    assert "secret" not in answer.text
    policy = answer.json["policy"]
    assert (policy["trusted-indexes"], policy["private"]) == (["https://c.test/"], ["acme-*"])
    assert policy["deny-lists"] == ["https://c.test/list"]
    assert policy["allow"][0]["expires"] == "2099-01-31"


def test_the_policys_etag_follows_the_decisions(cluster, api):
    first = cluster.call("GET", "/api/v1/policy", "developer")
    known = {"If-None-Match": first.headers["ETag"]}
    assert cluster.call("GET", "/api/v1/policy", "developer", known).status_code == 304
    api("POST", "denials", status=201, name="nettle", reason="stings")
    changed = cluster.call("GET", "/api/v1/policy", "developer", known).json()
    assert {"name": "nettle", "reason": "stings"} in changed["policy"]["deny"]


def test_events_belong_to_the_token_that_sent_them(api):
    sent = [event("same", "Moss_Kit", user="admin")]
    assert api("POST", "events", "developer", events=sent) == {"stored": 1}
    assert api("POST", "events", "developer", events=sent) == {"stored": 0}
    assert api("POST", "events", "reviewer", events=sent) == {"stored": 1}
    everybody = api("GET", "events?name=moss.kit")["events"]
    assert [each["user"] for each in everybody] == ["reviewer", "developer"]
    assert api("GET", "events?name=moss-kit", "developer")["events"] == everybody[1:]
    api("GET", "events?user=reviewer", "developer", 403)


def test_events_are_filtered_and_paged(api):
    days = [
        event(f"d{n}", "ivy", time=f"2026-01-0{n}T00:00:00Z", version=str(n)) for n in (1, 2, 3)
    ]
    api("POST", "events", events=[*days, event("d4", "ivy", verdict="block", version="4")])

    def versions(query):
        page = api("GET", f"events?name=ivy&{query}")
        return [each["version"] for each in page["events"]], page["next"]

    first, following = versions("limit=2")
    assert first == ["3", "4"]
    assert versions(f"limit=2&before={following}") == (["2", "1"], None)
    assert versions("verdict=block") == (["4"], None)
    assert versions("verdict=pass&since=2026-01-02&until=2026-01-03") == (["2"], None)


def test_a_wrong_clock_loses_no_event(api):
    times = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
    api("POST", "events", events=[event(time, "sundial", time=time) for time in times])
    late, early = api("GET", "events?name=sundial")["events"]
    assert late["time"] < "2100" and early["time"].startswith("1970")


def test_exposure_counts_what_was_fetched_and_nothing_else(cluster, api):
    api("POST", "events", "developer", events=[event("e1", "yew"), event("e2", "yew")])
    others = [event("e3", "yew", source="hook"), event("e4", "yew", verdict="block")]
    api("POST", "events", "admin", events=others)
    fetches = api("GET", "exposure?name=yew&version=1.0")["fetches"]
    assert [(each["user"], each["times"]) for each in fetches] == [("developer", 2)]
    alerts.raise_new(cluster.database, [alerts.Alert("yew", "1.0", "malware", "reported")])
    assert [each["rule"] for each in api("GET", "alerts?name=yew")["alerts"]] == ["malware"]


def test_an_approval_holds_until_it_is_revoked(api, upstream):
    upstream.add("fernleaf-kit", age_days=1)
    assert verdict(api, "fernleaf-kit") == "block"
    made = api("POST", "approvals", status=201, name="Fernleaf_Kit", reason="ours")["approvals"]
    assert verdict(api, "fernleaf-kit") == "pass"
    assert api("GET", "approvals?name=fernleaf-kit", "developer")["approvals"] == made
    api("DELETE", f"denials/{made[0]['id']}", status=404)
    api("DELETE", f"approvals/{made[0]['id']}", status=204)
    api("DELETE", f"approvals/{made[0]['id']}", status=404)
    assert verdict(api, "fernleaf-kit") == "block"


def test_an_approval_may_cover_dependencies(api, upstream):
    upstream.add("oakleaf-kit", age_days=1, requires=["oakroot-kit", "oakghost-kit"])
    upstream.add("oakroot-kit", age_days=1)
    terms = {"reason": "ours", "with_dependencies": True, "expires": "2099-01-31"}
    done = api("POST", "approvals", status=201, name="oakleaf-kit", versions="==1.0", **terms)
    assert [(each["name"], each["versions"], each["expires"]) for each in done["approvals"]] == [
        ("oakleaf-kit", "==1.0", "2099-01-31"),
        ("oakroot-kit", "", "2099-01-31"),
    ]
    assert [each["name"] for each in done["left_out"]] == ["oakghost-kit"]
    refused = api("POST", "approvals", status=422, name="oakghost-kit", **terms)
    assert "not-found" in refused["detail"]


def test_a_denial_holds_until_it_is_revoked(api, upstream):
    upstream.add_established("thistledown")
    made = api("POST", "denials", status=201, name="thistledown", reason="licence")
    assert verdict(api, "thistledown==1.0") == "block"
    assert api("GET", "denials?name=thistledown")["denials"] == [made]
    api("DELETE", f"denials/{made['id']}", status=204)
    assert verdict(api, "thistledown==1.0") == "pass"


def test_errors_name_the_field(api):
    for field, value in [
        ("name", "../etc"),
        ("reason", " "),
        ("reason", "x" * 2001),
        ("versions", "one"),
        ("version", "==1"),
        ("rules", ["no-such-rule"]),
        ("expires", "2001-01-01"),
    ]:
        body = {"name": "bracken", "reason": "ours", field: value}
        assert api("POST", "approvals", status=422, **body)["detail"].startswith(f"{field}: ")
    assert api("GET", "approvals?name=bracken") == {"approvals": []}
    many = [event(str(n), "bracken") for n in range(501)]
    assert api("POST", "events", status=422, events=many)["detail"].startswith("events: ")
    assert api("GET", "events?limit=0", status=422)["detail"].startswith("limit: ")


def test_a_check_takes_no_address_path_or_option(api, upstream):
    asked = len(upstream.requests)
    for text in (f"a @ {upstream.base}/a.whl", "a @ file:///a", "-r a.txt", "./a", "a\n-e ."):
        refused = api("POST", "check", status=422, requirements=["bracken", text])
        assert refused["detail"].startswith("requirements.1: ")
    assert not [each for each in upstream.requests[asked:] if "/a" in each.path]


def test_a_request_is_decided_once(api, cluster, upstream):
    for round in range(4):
        name = f"rowan-kit{round}"
        upstream.add(name)
        asked = api("POST", "requests", "developer", 201, name=name, reason="needed")
        assert api("POST", "requests", "developer", 201, name=name, reason="again") == asked

        def decide(verb, id=asked["id"]):
            path = f"/api/v1/requests/{id}/{verb}"
            return cluster.call("POST", path, "reviewer", json={"reason": verb}).status_code

        verbs = ["approve", "deny" if round % 2 else "approve"] * 2
        with ThreadPoolExecutor() as pool:
            statuses = list(pool.map(decide, verbs))
        assert sorted(statuses) == [200, 409, 409, 409]
        made = [api("GET", f"{kind}?name={name}")[kind] for kind in ("approvals", "denials")]
        assert sum(map(len, made)) == 1
        closed = api("GET", f"requests/{asked['id']}", "developer")
        assert closed["answer"] == verbs[statuses.index(200)]


def test_a_developer_sees_only_their_own_requests(api):
    other = api("POST", "requests", "admin", 201, name="sorrel", reason="needed")
    assert api("GET", "requests?name=sorrel&state=open")["requests"] == [other]
    assert api("GET", "requests?name=sorrel", "developer")["requests"] == []
    api("GET", f"requests/{other['id']}", "developer", 404)


def test_an_outage_approves_nothing(api, upstream):
    upstream.add("alder-kit")
    assert verdict(api, "alder-kit") == "block"  # A cached answer will not do either.
    asked = api("POST", "requests", "developer", 201, name="alder-kit", reason="needed")
    upstream.fail(500, path="alder-", retry_after=0)
    try:
        api("POST", "approvals", status=503, name="alder-kit", reason="ours")
        path = f"requests/{asked['id']}/approve"
        api("POST", path, status=503, reason="ours", with_dependencies=True)
        assert verdict(api, "alder-other") == "unverified"
    finally:
        upstream.recover()
    assert api("GET", "approvals?name=alder-kit") == {"approvals": []}
    assert api("GET", f"requests/{asked['id']}")["state"] == "open"


def test_a_second_indexs_outage_approves_nothing(tmp_path, monkeypatch):
    file = tmp_path / "policy.toml"
    with FakeIndex() as reference, FakeIndex() as second:
        for variable, value in reference.env.items():
            monkeypatch.setenv(variable, value)
        file.write_text(f'trusted-indexes = ["{second.url}"]')
        second.fail(500, retry_after=0)
        with running_site(f"sqlite:///{tmp_path}/server.db", policy_file=file) as site:
            body = {"name": "alder-kit", "reason": "ours", "with_dependencies": True}
            assert site.call("POST", "/api/v1/approvals", "reviewer", json=body).status_code == 503


def test_hostile_text_stays_text(api, cluster):
    asked = api("POST", "requests", "developer", 201, name="briar", reason=HOSTILE, version=HOSTILE)
    api("POST", f"requests/{asked['id']}/deny", reason=HOSTILE)
    closed = api("GET", f"requests/{asked['id']}")
    assert (closed["reason"], closed["version"], closed["answer"]) == (HOSTILE,) * 3
    assert {"name": "briar", "reason": HOSTILE} in api("GET", "policy")["policy"]["deny"]
    api("POST", "events", events=[event("h", "briar", version=HOSTILE, command=HOSTILE)])
    answer = cluster.call("GET", "/api/v1/events", "reviewer", params={"version": HOSTILE})
    assert [each["command"] for each in answer.json()["events"]] == [HOSTILE]
    assert answer.headers["Content-Type"] == "application/json"
    assert answer.headers["X-Content-Type-Options"] == "nosniff"


def test_a_token_works_until_it_is_revoked(api, cluster):
    token = api("POST", "tokens", "admin", 201, name="ann lee", role="developer")["token"]
    listed = str(api("GET", "tokens", "admin"))
    assert "ann lee" in listed and token not in listed
    assert cluster.call("GET", "/api/v1/policy", auth=("any", token)).status_code == 200
    api("DELETE", "tokens/ann lee", "admin", 204)
    assert cluster.call("GET", "/api/v1/policy", auth=("any", token)).status_code == 401


def test_metrics_hold_nothing_that_a_caller_chose(api, cluster):
    for _ in cluster.replicas:
        cluster.call("CHOSEN", "/chosen?name=chosen", "developer")
    for _ in cluster.replicas:
        cluster.call("GET", "/chosen?name=chosen", "developer")
    api("POST", "requests", status=201, name="chosen", reason="chosen")
    assert cluster.call("GET", "/metrics").status_code == 401
    text = cluster.call("GET", "/metrics", "developer").text
    assert "chosen" not in text.lower()
    found = {each.name: each.samples for each in text_string_to_metric_families(text)}
    waiting = api("GET", "requests?state=open")["requests"]
    assert found["slopguard_open_requests"][0].value == len(waiting)
    labels = [each.labels for each in found["slopguard_http_requests"]]
    assert {"route": "none", "status": "404"} in labels


def test_a_kill_loses_nothing_that_was_acknowledged(api, cluster, upstream):
    upstream.add("hazel-kit")
    asked = api("POST", "requests", "developer", 201, name="hazel-other", reason="needed")
    made = api("POST", "approvals", status=201, name="hazel-kit", reason="ours")
    for replica in cluster.replicas:
        replica.kill()
        replica.start()
    for replica in cluster.replicas:
        replica.wait_until_ready()
    assert api("GET", "approvals?name=hazel-kit")["approvals"] == made["approvals"]
    assert api("GET", f"requests/{asked['id']}") == asked
    assert verdict(api, "hazel-kit") == "pass"
