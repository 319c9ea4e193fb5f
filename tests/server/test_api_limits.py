"""Sizes, rates and input that no database takes, on every route."""

import json
import re
import time

import pytest
from jsonschema import Draft202012Validator

from slopguard.server import access, inputs
from slopguard.server.access import Rate
from tests.server.in_process import path_of, running_site


@pytest.fixture
def site(new_database, upstream, monkeypatch):
    for variable, value in upstream.env.items():
        monkeypatch.setenv(variable, value)
    with running_site(new_database()) as site:
        yield site


def test_no_route_is_given_what_a_database_cannot_take(site):
    for method, rule, _ in site.routes():
        path = path_of(rule)
        bad = [(f"{path}?name=a%00b", {}), (f"{path}?before={2**63}", {})]
        if rule.arguments:
            bad += [(path_of(rule, value), {}) for value in ("a%00b", "9" * 5000)]
        if "<int" in rule.rule:
            bad.append((path_of(rule, str(2**63)), {}))
        if method == "POST":
            bad += [(path, {"json": {"reason": text}}) for text in ("a\0b", "\ud800")]
            bad += [(path, {"data": {"reason": text}}) for text in ("a\0b", "9" * 5000)]
        for address, options in bad:
            status = site.call(method, address, "admin", **options).status_code
            assert status in (400, 404, 414), (method, address[:80], status)


def test_a_bad_body_is_refused_with_its_cause(site):
    for body, status, cause in [
        (b'{"events": [{"folder": "\\u0000"}]}', 400, "events.0.folder: holds U+0000"),
        (b'{"events": [{"\\udc80": "\\udc80"}]}', 400, "holds U+DC80"),
        (b'{"events": ' + b"9" * 5000 + b"}", 400, "body: is not JSON"),
        (b'{"events": 1e999}', 422, "events: "),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b"[" * 50 + b"]" * 50, 400, "nested too deeply"),
        (b'"\xff"', 400, "body: is not JSON"),
        (b"", 422, "body: "),
        (b"[]", 422, "body: "),
        (b" " * (inputs.MAX_BODY_BYTES + 1), 413, "limit"),
    ]:
        options = {"data": body, "content_type": "application/json"}
        answer = site.call("POST", "/api/v1/events", "developer", **options)
        assert (answer.status_code, answer.mimetype) == (status, "application/problem+json")
        assert cause in answer.json["detail"]
    # What another site's form can send.
    form = {"data": json.dumps({"name": "ferns", "reason": "x"}), "content_type": "text/plain"}
    assert site.call("POST", "/api/v1/denials", "reviewer", **form).status_code == 415


def test_a_malformed_authorization_header_is_no_token(site):
    for header in ("Basic ====", "Bearer a=b", "Digest", "Basic /w=="):
        answer = site.call("GET", "/api/v1/policy", headers={"Authorization": header})
        assert answer.status_code == 401, header
    for method, rule, _ in site.routes():
        answer = site.call(method, path_of(rule), headers={"Authorization": "Basic \xe9"})
        assert answer.status_code == 400, rule


def test_wrong_tokens_are_limited_and_lock_nobody_out(site, monkeypatch):
    monkeypatch.setattr(access, "FAILURES", Rate("wrong tokens", 2, 1))
    assert {site.call("GET", "/api/v1/policy").status_code for _ in range(5)} == {401}
    answers = [site.call("GET", "/api/v1/policy", auth=("x", "wrong")) for _ in range(3)]
    assert [each.status_code for each in answers] == [401, 401, 429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
    assert site.call("GET", "/api/v1/policy").status_code == 401
    assert site.call("GET", "/api/v1/policy", "developer").status_code == 200


def test_the_sign_in_page_counts_wrong_tokens_too(site, monkeypatch):
    monkeypatch.setattr(access, "FAILURES", Rate("wrong tokens", 1, 1))
    browser = site.app.test_client()
    proof = re.search(r'name="csrf_token" value="([^"]+)"', browser.get("/sign-in").text)[1]
    statuses = [
        browser.post("/sign-in", data={"csrf_token": proof, "token": token}).status_code
        for token in ("wrong", "wrong", site.tokens["developer"])
    ]
    assert statuses == [400, 429, 303]


def test_writes_are_limited_for_each_token_and_leave_reads_alone(site, monkeypatch):
    monkeypatch.setattr(access, "WRITES", Rate("writes", 2, 1))

    def write(role):
        return site.call("POST", "/api/v1/events", role, json={"events": []}).status_code

    assert [write("developer") for _ in range(3)] == [200, 200, 429]
    assert write("reviewer") == 200
    assert site.call("GET", "/api/v1/events", "developer").status_code == 200


def test_an_allowance_refills_up_to_its_burst(site, monkeypatch):
    monkeypatch.setattr(access, "READS", Rate("requests", 2, 30))
    start = int(time.monotonic())

    def wait_at(seconds):
        monkeypatch.setattr(time, "monotonic", lambda: start + seconds)
        answer = site.call("GET", "/api/v1/events", "developer")
        return int(answer.headers.get("Retry-After", 0))

    assert list(map(wait_at, [0, 0, 0, 1, 2, 100, 100, 100])) == [0, 0, 2, 1, 0, 0, 0, 2]


def test_the_description_has_every_route_of_the_api(site):
    described = site.call("GET", "/api/v1/openapi.json", "developer").json
    assert site.call("GET", "/openapi.json", "developer").json == described
    operations = {
        (method.upper(), path.format(id=1, name=1)): operation
        for path, methods in described["paths"].items()
        for method, operation in methods.items()
    }
    assert {route: operation["x-role"] for route, operation in operations.items()} == {
        (method, path_of(rule)): view.needs
        for method, rule, view in site.routes()
        if rule.rule.startswith("/api/") and not rule.rule.endswith("openapi.json")
    }
    assert len({each["operationId"] for each in operations.values()}) == len(operations)
    for schema in described["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    for (method, path), operation in operations.items():
        answer = site.call(method, path, "admin")
        content = operation["responses"][str(answer.status_code)]["content"][answer.mimetype]
        Draft202012Validator(described | content["schema"]).validate(answer.json)
