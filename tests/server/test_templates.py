"""Every branch of every page, reached through the real views."""

import re
import time
import uuid
from concurrent.futures import wait
from dataclasses import replace

from slopguard.server import background
from slopguard.server.database import alerts, decisions, events, tables, tokens
from slopguard.server.pages import rendering
from slopguard.store.datasets import MALWARE, About, Dataset
from tests.server.in_process import running_site
from tests.support.templates import Branches

NAMES = ("ferns", "fresh-fern", "no-such-fern", "reqeusts", "requests", "down", "jwt", "pyside7")


def event(user, verdict, **more):
    return events.EventRow(uuid.uuid4().hex, time.time(), user, "ferns", "1.0", verdict, **more)


def fill_index(index):
    for name in ("ferns", "requests"):
        index.add_established(name)
    for number in range(8):
        index.add("fresh-fern", f"0.{number}", yanked=number == 7, sdist=number == 6)
    index.add("reqeusts")
    index.fail(400, path="down")


def fill_database(database):
    client = {"source": "gate", "command": "pip install ferns", "rules": ["a"], "approval": "b"}
    recorded = [event(f"user-{number}", "pass") for number in range(60)]
    recorded += [event("developer", "block", **client) for _ in range(60)]
    recorded += [event("developer", "odd", **client, folder="app"), event("developer", "pass")]
    events.record(database, recorded)
    raised = [alerts.Alert(f"bad-{number}", "1.0", "malware", "is bad") for number in range(25)]
    alerts.raise_new(database, [*raised, alerts.Alert("ferns", "1.0", "malware", "is bad")])
    for number in range(60):
        decisions.ask(database, f"asked-{number}", "1.0", "why", "developer")
    for name, user in (("fresh-fern", "developer"), ("fresh-fern", "eve"), ("jwt", "developer")):
        decisions.ask(database, name, "", "why", user)
    limits = {"expires": "2020-01-01", "rules": ["new-project"], "versions": "<2"}
    allowed = [{"name": "ferns", **limits}, {"name": "asked-59"}]
    decisions.record(database, "allow", [each | {"reason": "read"} for each in allowed], "reviewer")
    decisions.record(database, "deny", [{"name": "jwt", "reason": "no"}], "reviewer")


def visit_tokens_and_drafts(site, get, post, browsers):
    post("developer", "/tokens/own", 201, label="laptop", days="1")
    [own] = tokens.find(site.database, personal=True)
    post("developer", f"/tokens/{own.id}/rotate", 201)
    tokens.rotate(site.database, "reviewer", overlap_hours=0)
    browsers["admin"] = site.app.test_client()
    post("admin", "/sign-in", 303, token=site.tokens["admin"])
    post("admin", "/tokens", 400, name="", access="reviewer")
    headers = {"Accept": "text/html", "Sec-Fetch-Site": "same-origin"}
    stale = browsers["admin"].post("/tokens/own", data={"days": "1"}, headers=headers)
    get("admin", stale.location)
    team = site.app.extensions["slopguard"]
    team.options = team.options._replace(provider=object())
    for path in ("/sign-in", "/tokens"):
        assert "company account" in get("admin", path)


def visit_decided(site, index, get, post, monkeypatch):
    index.add("zq-top", requires=["zq-below"], age_days=5)
    index.add("zq-below", age_days=5)
    assert "One request covers zq-below" in get("developer", "/packages/zq-top")
    post("developer", "/packages/zq-top/requests", 303, reason="why")
    path, terms = "/packages/zq-top/decisions", {"reason": "read", "with_dependencies": "on"}
    post("reviewer", path, 303, action="approve", versions="1.0", **terms)
    post("reviewer", path, 303, action="deny", versions="0.9", **terms)
    assert "as a dependency" in get("reviewer", "/packages/zq-below")
    index.projects["zq-top"].owners = ("a-stranger",)
    decisions.ask(site.database, "zq-top", "", "why", "reviewer")
    assert "Lapsed" in get("reviewer", "/packages/zq-top")
    assert "has lapsed" in get("developer", "/packages/zq-top?version=0.9")
    with monkeypatch.context() as patch:
        patch.setattr(background, "_MOST_RUNNING", 0)
        assert "slow to answer" in get("reviewer", "/queue")


def visit_observed(site, index, get, post):
    get("reviewer", "/observed")
    site.app.extensions["slopguard"].mode = "observe"
    index.add("zq-used", age_days=9)
    seen = [("zq-used", "1.0", f"user-{number}") for number in range(6)]
    seen += [("reqeusts", "1.0", "eve"), ("zq-gone", "", "eve")]
    events.record(
        site.database,
        [
            events.EventRow(uuid.uuid4().hex, 1, user, name, version, "warn", ["would-refuse"])
            for name, version, user in seen
        ],
    )
    assert "marks of a squat" in get("reviewer", "/observed")
    site.app.extensions["slopguard"].mode = "enforce"
    post("reviewer", "/observed", 400, reason="none is ticked", all_versions="on")
    for project in ("zq-used 1.0", "zq-gone 1.0"):
        post("reviewer", "/observed", 200, reason="in use", project=project)


def visit_exposure_and_trail(site, get, post):
    team = site.app.extensions["slopguard"]
    team.options = team.options._replace(keep_events_days=30)
    events.record(site.database, [event("dana", "pass", metadata_only=True)])
    assert "kept for 30 days" in get("reviewer", "/activity")
    team.sources.note_index("")
    Dataset(MALWARE).replace(About("records", time.time(), 1.0, 0), {})
    assert "years ago" in get("reviewer", "/exposure")
    events.record(site.database, [replace(event("dana", "pass"), version="")])
    assert "unknown" in get("reviewer", "/exposure?name=ferns&version=2")
    Dataset(MALWARE).replace(About("records", time.time(), time.time(), 0), {})
    get("reviewer", "/exposure?skipped=20")
    for alert in alerts.find(site.database):
        post("reviewer", "/exposure/dismiss", 303, name=alert.name, version="1.0", rule=alert.rule)
    assert "No alert is open" in get("reviewer", "/exposure")
    get("reviewer", "/exposure?state=dismissed")
    with site.database.writing() as connection:
        connection.execute(tables.alerts.delete())
    assert "known to be harmful" in get("reviewer", "/exposure")
    decisions.record(site.database, "deny", [{"name": "jwt", "reason": "no"}] * 30, "reviewer")
    for query in ("", "?action=token-created", "?before=0"):
        get("reviewer", f"/trail{query}")


def test_every_branch_of_every_page_is_rendered(index, tmp_path, monkeypatch):
    branches = Branches(monkeypatch)
    # On a busy machine, a list would leave rows out.
    monkeypatch.setattr(background, "wait", lambda futures, *_: wait(futures))
    monkeypatch.setattr(rendering, "_templates", rendering._templates.overlay())
    fill_index(index)
    with running_site(f"sqlite:///{tmp_path}/server.db") as site:
        browsers = {role: site.app.test_client() for role in ("developer", "reviewer")}

        def get(role, path, status=200):
            response = browsers[role].get(path, headers={"Accept": "text/html"})
            assert (response.status_code, "</html>" in response.text) == (status, True), path
            return response.text

        def post(role, path, status, **fields):
            token = re.search(r'"csrf_token" value="(.+?)"', get(role, "/sign-in"))[1]
            response = browsers[role].post(path, data={"csrf_token": token, **fields})
            assert response.status_code == status, path

        def visit_all():
            for role in browsers:
                for path in ("/", "/queue", "/activity", *(f"/packages/{name}" for name in NAMES)):
                    get(role, path)
            for query in ("", "?name=ferns", "?name=ferns&start=50", "?name=other"):
                get("reviewer", f"/exposure{query}")

        for role in browsers:
            post(role, "/sign-in", 303, token=site.tokens[role])
        visit_all()
        fill_database(site.database)
        visit_all()
        index.add_established("zq-needy", requires=["zq-missing"])
        page = get("developer", "/packages/zq-needy")
        assert "zq-needy 1.0 is refused" in page and 'href="/packages/zq-missing"' in page
        index.add_established("zq-leaf")
        index.add_established("zq-torn", requires=["zq-leaf"])
        index.fail(404, path="/files/zq-torn/")
        assert "unresolved" in get("developer", "/packages/zq-torn")
        busy = {f"m{number}.py": "import os\nos.system('true')" for number in range(51)}
        index.add_established("jinja2", modules={"old.py": busy["m0.py"]})
        index.add("jinja2", "1.1", modules=busy | {"old.py": busy["m0.py"], "a.so": "\x7fELF"})
        for name, version in (
            ("jinja2", "1.1"),
            ("jinja2", "1.0"),
            ("zq-torn", ""),
            ("fresh-fern", ""),
        ):
            decisions.ask(site.database, name, version, "why", "dana")
            post("reviewer", f"/packages/{name}/contents", 303, version=version)
            get("reviewer", f"/packages/{name}?version={version}")
        assert "Read again" in get("reviewer", "/queue")
        visit_decided(site, index, get, post, monkeypatch)
        index.add("undated")
        index.dates = index.json_api = False
        for path in (
            "/packages/undated",
            "/activity?verdict=warn",
            "/activity?before=60&verdict=warn",
            "/queue?search=fern",
        ):
            get("reviewer", path)
        get("reviewer", "/activity?from=yesterday", 400)
        get("reviewer", "/packages/%3Cb%3E", 404)
        post("developer", "/packages/ferns/requests", 400, reason="")
        typed = {"action": "approve", "rules": "new-project", "with_dependencies": "on"}
        post("reviewer", "/packages/ferns/decisions", 400, **typed)
        post("developer", "/packages/ferns/requests", 303, reason="why")
        assert "is with the reviewers" in get("developer", "/")
        visit_observed(site, index, get, post)
        visit_exposure_and_trail(site, get, post)
        visit_tokens_and_drafts(site, get, post, browsers)
    assert branches.templates == set(rendering._templates.list_templates())
    assert sorted(branches.untaken) == []
