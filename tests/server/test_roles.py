"""Every route of the app, for every role and for nobody."""

import pytest

from tests.server.in_process import path_of, running_site

ROLES = ["developer", "reviewer", "admin"]
LEAST_ROLE = {
    "GET /api/v1/policy": "developer",
    "GET /api/v1/data/ranks": "developer",
    "GET /api/v1/data/malware": "developer",
    "GET /api/v1/events": "developer",
    "POST /api/v1/events": "developer",
    "GET /api/v1/verdict": "developer",
    "GET /api/v1/approvals": "developer",
    "POST /api/v1/approvals": "reviewer",
    "DELETE /api/v1/approvals/1": "reviewer",
    "GET /api/v1/denials": "developer",
    "POST /api/v1/denials": "reviewer",
    "DELETE /api/v1/denials/1": "reviewer",
    "GET /api/v1/requests": "developer",
    "POST /api/v1/requests": "developer",
    "GET /api/v1/requests/1": "developer",
    "POST /api/v1/requests/1/approve": "reviewer",
    "POST /api/v1/requests/1/deny": "reviewer",
    "POST /api/v1/check": "developer",
    "GET /api/v1/observed": "reviewer",
    "POST /api/v1/observed/approvals": "reviewer",
    "GET /api/v1/exposure": "reviewer",
    "GET /api/v1/alerts": "reviewer",
    "POST /api/v1/alerts/dismiss": "reviewer",
    "GET /api/v1/trail": "reviewer",
    "GET /api/v1/tokens": "admin",
    "POST /api/v1/tokens": "admin",
    "POST /api/v1/tokens/1/rotate": "admin",
    "DELETE /api/v1/tokens/1": "admin",
    "GET /api/v1/openapi.json": "developer",
}


@pytest.fixture
def address(new_database, upstream, monkeypatch):
    for variable, value in upstream.env.items():
        monkeypatch.setenv(variable, value)
    # The name in every path. If it were refused, the index would answer 403 to any role.
    if "1" not in upstream.projects:
        upstream.add_established("1")
    return new_database()


@pytest.fixture
def site(address):
    with running_site(address) as site:
        yield site


def test_each_route_admits_its_roles_and_no_other(site):
    for method, rule, view in site.routes():
        path, need = path_of(rule), view.needs
        least = ROLES.index(need) if need in ROLES else 0
        for place, role in enumerate(ROLES):
            answer = site.call(method, path, role)
            status, what = answer.status_code, (method, path, role, answer.text[:300])
            if place < least:
                assert status == 403, what
            else:
                assert status not in (401, 403, 405, 429) and status < 500, what


@pytest.mark.parametrize("anonymous_installs", [False, True])
def test_nobody_gets_only_what_is_open(address, anonymous_installs):
    with running_site(address, anonymous_installs=anonymous_installs) as site:
        for method, rule, view in site.routes():
            answer = site.call(method, path_of(rule), headers={"Accept": "text/html"})
            if view.needs == "nobody" or (view.needs == "installer" and anonymous_installs):
                assert answer.status_code in (200, 301, 400, 404), rule
            elif rule.endpoint.startswith("pages."):
                assert answer.status_code == 303 and "/sign-in" in answer.location, rule
            else:
                assert answer.status_code == 401 and "WWW-Authenticate" in answer.headers, rule


def test_the_roles_are_the_stated_ones(site):
    needs = {f"{method} {path_of(rule)}": view.needs for method, rule, view in site.routes()}
    assert {route: need for route, need in needs.items() if " /api/" in route} == LEAST_ROLE
    open_to_all = {route.split("/")[1] for route, need in needs.items() if need == "nobody"}
    assert open_to_all == {"healthz", "sign-in"}
    assert {route.split()[0] for route, need in needs.items() if need == "installer"} <= {"GET"}
