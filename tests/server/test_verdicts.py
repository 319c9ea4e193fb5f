"""What the pages and the API say is what an install does. Each call goes to the other replica."""

import os
import threading
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import alembic.command
import alembic.config
import pytest
from sqlalchemy import NullPool, create_engine

from slopguard.server.database import MIGRATIONS, Database, _url, decisions, tables, tokens
from slopguard.server.pages import packages
from tests.server.in_process import running_site
from tests.server.test_pages_browser import LOOK, SOUND, sign_in
from tests.support.browser import chromium
from tests.support.commands import execute
from tests.support.index import FakeIndex

# Read on import: the tests' own environment does not hold it.
SCREENSHOTS = os.environ.get("SCREENSHOTS")
LATER = str(date.today() + timedelta(days=30))
ACTING = {"acts/__init__.py": "import os\nos.system('true')\n"}


@pytest.fixture(scope="module")
def new_database(new_postgresql):
    return new_postgresql


@pytest.fixture(scope="module")
def cluster(start_cluster):
    # The index judges every dependency, whatever `transitive` says.
    return start_cluster(policy='private = ["acme-*", "reqeusts"]\ntransitive = false')


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def api(cluster):
    def call(method, path, caller="reviewer", status=None, **body):
        answer = cluster.call(method, f"/api/v1/{path}", caller, json=body or None)
        assert answer.status_code == status if status else answer.is_success, answer.text
        return answer.json() if answer.content else None

    return call


@pytest.fixture
def installs(cluster, tmp_path):
    """Whether uv can install it, with nothing cached."""

    def install(requirement):
        command = ["uv", "pip", "install", "--no-cache", "--reinstall", "--target", tmp_path]
        env = {"UV_OFFLINE": None, "UV_HTTP_RETRIES": "0"}
        return not execute(*command, requirement, "-i", cluster.index_url(), env=env).code

    return install


def ask(api, name, version="", caller="developer"):
    return api("POST", "requests", caller, name=name, version=version, reason="We need it")["id"]


def look_at(tab, url, picture):
    """Narrow, and then wide."""
    for width in (390, 1280):
        tab.open(url, width=width)
        assert tab.value(LOOK) == SOUND
        if SCREENSHOTS:
            tab.screenshot(Path(SCREENSHOTS, f"{picture}-{width}.png"))


def reload_until(tab, words, selector="main"):
    """Lists leave out what a busy machine has not worked out in time."""
    for _ in range(30):
        if words in tab.text(selector):
            return
        time.sleep(0.1)
        tab.open(tab.value("location.href.split('#')[0]"))
    raise AssertionError(tab.text(selector))


def test_a_page_says_what_an_install_does(cluster, upstream, api, tab, installs):
    for name in ("sound-oak", "half-denied", "gone-down", "down-below"):
        upstream.add_established(name)
    upstream.add("half-denied", "1.2", age_days=100)
    upstream.add_established("needs-denied", requires=["half-denied==1.0"])
    upstream.add_established("needs-absent", requires=["absent-oak"])
    upstream.add_established("needs-down", requires=["down-below"])
    upstream.add("young-top", age_days=5, requires=["young-below"])
    upstream.add("young-below", age_days=5)
    api("POST", "denials", name="half-denied", versions="1.0", reason="It loses data")
    api("POST", "approvals", name="absent-oak", reason="We shall publish it")
    api("POST", "approvals", name="young-top", reason="We read it")
    sign_in(tab, cluster, "developer", "/")
    for _ in cluster.replicas:
        assert api("GET", "verdict?name=gone-down")["state"] == "installable"
    for name in ("gone-down", "down-below"):
        upstream.fail(400, path=name)

    for requirement, state, words in [
        ("sound-oak", "installable", "sound-oak 1.0 can be installed"),
        ("sound-oak==9", "missing", "sound-oak 9 is not there to install"),
        ("half-denied", "installable", "Other versions are refused: ==1.0"),
        ("half-denied==1.0", "refused", "It loses data"),
        ("needs-denied==1.0", "refused", "It depends on half-denied 1.0"),
        ("young-top", "refused", "One request covers young-below too"),
        ("absent-oak", "missing", "no configured index has absent-oak"),
        ("needs-absent==1.0", "refused", "It depends on absent-oak"),
        ("acme-nothing", "missing", "is not there to install"),
        ("reqeusts", "missing", "is not there to install"),
        ("gone-down", "unknown", "gone-down 1.0 could not be checked"),
        ("needs-down==1.0", "unknown", "It depends on down-below"),
    ]:
        name, _, version = requirement.partition("==")
        verdict = api("GET", f"verdict?name={name}&version={version}", "developer")
        tab.open(f"{cluster.url}/packages/{name}?version={version}")
        text = tab.text("main")
        assert (verdict["state"], words in text) == (state, True), text
        assert verdict["summary"].startswith(tab.text(".verdict h2"))
        assert ("can be installed" in text) == (state == "installable") == installs(requirement)
        assert ("One request covers" in text) == (name == "young-top")
        assert "probably meant" not in text and "Did you mean" not in text
    upstream.recover()


def test_one_request_covers_what_a_blocked_project_needs(
    cluster, upstream, api, tab, make_venv, installs
):
    upstream.add("zq-ledger", age_days=6, requires=["zq-ledger-core"], modules=ACTING)
    upstream.add("zq-ledger", "1.2", age_days=5)
    upstream.add("zq-ledger-core", age_days=5)
    venv = make_venv()

    def pip_installs():
        command = [venv.python, "-m", "pip", "install", "zq-ledger==1.0"]
        return not execute(*command, "-i", cluster.index_url(), env=venv.env).code

    assert not pip_installs()
    sign_in(tab, cluster, "developer", "/")
    look_at(tab, f"{cluster.url}/packages/zq-ledger?version=1.0", "blocked")
    assert "It depends on zq-ledger-core" in tab.text(".verdict")
    tab.fill("#ask [name=reason]", "It parses our invoices")
    tab.follow("#ask button")
    later = ask(api, "zq-ledger", "==1.2")
    asked = api("GET", "requests?name=zq-ledger&state=open")["requests"]
    assert [each["version"] for each in asked] == ["1.2", "1.0"]

    sign_in(tab, cluster, "reviewer", "/queue")
    card = f"#request-{asked[1]['id']}"
    for words in ("zq-ledger 1.0 is refused", "starts a process at import"):
        reload_until(tab, words, card)
    assert "nobody vouches for it" in tab.text(card) and "zq-ledger-core" in tab.text(card)
    look_at(tab, f"{cluster.url}/queue", "queue")
    reload_until(tab, "is refused", card)
    tab.fill(f"{card} [name=reason]", "I read it")
    tab.click(f"{card} [name=versions]")
    tab.value("addEventListener('submit', () => sessionStorage.sent = 'yes')")
    enter = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13}
    tab.call("Input.dispatchKeyEvent", type="keyDown", text="\r", **enter)
    tab.call("Input.dispatchKeyEvent", type="keyUp", **enter)
    assert tab.value("[document.activeElement.value, sessionStorage.sent ?? 'no']") == [
        "==1.0",
        "no",
    ]
    tab.follow(f"{card} [value=approve]")
    assert "Approved zq-ledger==1.0, zq-ledger-core." in tab.text()
    # Its code needs an approval of its own, so the card stays, with the terms for that.
    assert "Even so, zq-ledger 1.0 is refused" in tab.text() and not installs("zq-ledger==1.0")
    reload_until(tab, "new-behaviour", f"{card} .verdict")
    tab.fill(f"{card} [name=reason]", "That call is harmless")
    tab.follow(f"{card} [value=approve]")
    assert api("GET", f"requests/{later}")["standing"] == "waiting"
    assert api("GET", f"requests/{asked[1]['id']}")["standing"] == "approved"
    assert pip_installs() and not installs("zq-ledger==1.2")

    # A second approval keeps it installable, and the dependency outlives both.
    first, _ = api("GET", "approvals?name=zq-ledger")["approvals"]
    [second] = api("POST", "approvals", name="zq-ledger", versions="<1.1", reason="Again")[
        "approvals"
    ]
    look_at(tab, f"{cluster.url}/packages/zq-ledger?version=1.0", "approved")
    tab.follow(f"#decision-{first['id']} button")
    for words in (
        "Even so, zq-ledger 1.0 can be installed",
        "still in force: zq-ledger==1.0 by reviewer, zq-ledger<1.1 by reviewer",
        "Its dependencies stay approved until you revoke them: zq-ledger-core",
    ):
        assert words in tab.text()
    assert installs("zq-ledger==1.0")
    tab.follow(f"#decision-{second['id']} button")
    assert "zq-ledger 1.0 is refused" in tab.text(".message")
    assert not installs("zq-ledger==1.0") and installs("zq-ledger-core")


def test_an_approval_can_be_revoked_with_its_dependencies(cluster, upstream, api, tab):
    for name in ("zq-twig", "zq-bough"):
        upstream.add(name, requires=[f"{name}-core"], age_days=5)
        upstream.add(f"{name}-core", age_days=5)
    twig, bough = (
        api("POST", "approvals", name=name, reason="Read", with_dependencies=True)["approvals"]
        for name in ("zq-twig", "zq-bough")
    )
    assert [each["needed_by"] for each in twig] == [None, twig[0]["id"]]
    api("DELETE", f"approvals/{twig[0]['id']}?with_dependencies=true")
    sign_in(tab, cluster, "reviewer", "/queue")
    tab.follow(f"#decision-{bough[0]['id']} [name=with_dependencies]")
    for name in ("zq-twig-core", "zq-bough-core"):
        assert api("GET", f"verdict?name={name}")["state"] == "refused"


def test_a_request_shows_what_holds_now(cluster, upstream, api, tab, installs):
    names = ("zq-kept", "zq-revoked", "zq-expired", "zq-sold", "zq-harmful", "zq-undenied")
    for name in names[:4]:
        upstream.add(name, age_days=5)
    upstream.add("zq-harmful", age_days=5, vulnerabilities=[{"id": "MAL-0000-7"}])
    upstream.add_established("zq-undenied")
    asked = {name: ask(api, name, "1.0") for name in names}
    made = {
        name: api("POST", f"requests/{asked[name]}/approve", reason="Fine")["approvals"][0]
        for name in ("zq-kept", "zq-revoked", "zq-sold", "zq-harmful")
    }
    assert {each["versions"] for each in made.values()} == {"==1.0"}
    api("DELETE", f"approvals/{made['zq-revoked']['id']}")
    for kind, name in (("allow", "zq-expired"), ("deny", "zq-undenied")):
        entry = {"name": name, "reason": "For a while", "expires": "2020-01-01"}
        decisions.record(cluster.database, kind, [entry], "reviewer")
    upstream.projects["zq-sold"].owners = ("a-stranger",)
    for _ in cluster.replicas:
        api("GET", "verdict?name=zq-sold")  # As their caches would expire.

    sign_in(tab, cluster, "developer", "/queue")
    look_at(tab, f"{cluster.url}/queue", "requests")
    for name, standing, badge, words in [
        ("zq-kept", "approved", "Approved", "can be installed"),
        ("zq-revoked", "refused", "Refused now", "Was approved by reviewer"),
        ("zq-expired", "refused", "Refused now", "it expired on 2020-01-01"),
        ("zq-sold", "refused", "Refused now", "new owners: a-stranger"),
        ("zq-harmful", "refused", "Refused now", "MAL-0000-7"),
        ("zq-undenied", "unneeded", "Needs no approval", "Was denied by reviewer"),
    ]:
        row = f"li:has(a[href*='/{name}?'])"
        reload_until(tab, f"{badge}\n{name}", row)
        assert words in tab.text(row)
        assert api("GET", f"requests/{asked[name]}", "developer")["standing"] == standing
        assert installs(f"{name}==1.0") == (standing != "refused")
    sign_in(tab, cluster, "reviewer", "/queue")
    reload_until(tab, "Lapsed", f"#decision-{made['zq-sold']['id']}")


def test_old_approvals_of_dependencies_know_what_brought_them(new_database, tmp_path):
    for address in (new_database(), f"sqlite:///{tmp_path}/server.db"):
        with create_engine(_url(address), poolclass=NullPool).begin() as old:
            config = alembic.config.Config(attributes={"connection": old})
            config.set_main_option("script_location", str(MIGRATIONS))
            alembic.command.upgrade(config, "1")
            for name, at in (("ivy", 1.0), ("ferns", 2.0), ("moss", 2.0), ("soil", 2.0)):
                row = {"name": name, "kind": "allow", "entry": {}, "decided_by": "bo"}
                old.execute(tables.decisions.insert().values(**row, decided_at=at))
        with closing(Database(address)) as database:
            assert [each.needed_by for each in decisions.in_force(database)] == [None, None, 2, 2]


def test_the_form_takes_versions_as_typed_and_a_denial_has_a_last_day(cluster, upstream, api, tab):
    upstream.add_established("thorn-apple")
    waiting = ask(api, "thorn-apple", "0.0.2")
    sign_in(tab, cluster, "reviewer", "/packages/thorn-apple")
    for typed, standing in (("1.0", "waiting"), ("1.*", "waiting"), ("All", "denied")):
        tab.fill("[name=reason]", "Not before the audit")
        tab.fill("[name=versions]", typed)
        tab.value(f"document.querySelector('[name=expires]').value = '{LATER}'")
        tab.follow("[value=deny]")
        assert f"through {LATER}" in tab.text(".message")
        assert api("GET", f"requests/{waiting}")["standing"] == standing
    made = api("GET", "denials?name=thorn-apple")["denials"]
    assert [(each["versions"], each["expires"]) for each in made] == [
        (versions, LATER) for versions in ("==1.0", "==1.*", "")
    ]
    # Clients of any age read this.
    sent = api("GET", "policy")["policy"]["deny"]
    assert {"name": "thorn-apple", "reason": "Not before the audit"} in sent


def test_a_denial_ends_at_midnight_with_no_other_change(index, tmp_path, monkeypatch):
    index.add_established("thorn-apple")
    with running_site(f"sqlite:///{tmp_path}/server.db") as site:
        denial = {"name": "thorn-apple", "reason": "Wait", "expires": LATER}
        site.call("POST", "/api/v1/denials", "reviewer", json=denial)
        path, now = "/simple/thorn-apple/thorn_apple-1.0-py3-none-any.whl", time.time
        assert site.call("GET", path, "developer").status_code == 403
        monkeypatch.setattr(time, "time", lambda: now() + 32 * 86_400)
        assert site.call("GET", path, "developer", buffered=True).status_code == 200


def test_nobody_approves_their_own_request(cluster, upstream, api, tab):
    upstream.add("zq-mine", age_days=5, requires=["zq-mine-core"])
    upstream.add("zq-mine-core", age_days=5)
    upstream.add("zq-around", age_days=5, requires=["zq-mine"])
    own = ask(api, "zq-mine", "1.0", caller="reviewer")
    for path, terms in [
        (f"requests/{own}/approve", {}),
        ("approvals", {"name": "zq-mine"}),
        ("approvals", {"name": "zq-mine-core"}),
        ("approvals", {"name": "zq-around", "with_dependencies": True}),
    ]:
        assert "another reviewer" in api("POST", path, status=403, reason="Mine", **terms)["detail"]
    sign_in(tab, cluster, "reviewer", "/packages/zq-mine")
    assert "another reviewer has to approve it" in tab.text(".decide")
    tab.open(f"{cluster.url}/packages/zq-mine?version=")
    tab.fill("[name=reason]", "Mine")
    tab.follow("[value=approve]")
    assert "you asked for zq-mine 1.0 yourself" in tab.text("[role=alert]")
    assert not [each for each in api("GET", "approvals")["approvals"] if each["reason"] == "Mine"]
    api("POST", f"requests/{own}/approve", "admin", reason="Checked")


@pytest.mark.parametrize("excuse", ["the setting", "no other reviewer"])
def test_when_an_own_request_may_be_approved(index, tmp_path, excuse):
    index.add("zq-mine")
    address, body = f"sqlite:///{tmp_path}/server.db", {"name": "zq-mine", "reason": "Mine"}
    with running_site(address, self_approval=excuse == "the setting") as site:
        if excuse == "no other reviewer":
            tokens.revoke(site.database, "admin")
        assert site.call("POST", "/api/v1/requests", "reviewer", json=body).status_code == 201
        assert site.call("POST", "/api/v1/approvals", "reviewer", json=body).status_code == 201


def test_pages_are_answered_while_upstream_hangs(tmp_path, monkeypatch):
    ended = threading.Event()
    with FakeIndex() as hanging:
        for variable, value in (hanging.env | {"SLOPGUARD_TIMEOUT": "120"}).items():
            monkeypatch.setenv(variable, value)
        with running_site(f"sqlite:///{tmp_path}/server.db") as site:
            for number in range(50):
                hanging.add(f"zq-card{number}")
                decisions.ask(site.database, f"zq-card{number}", "1.0", "Needed", "developer")
            hanging.handler = lambda request: ended.wait() and None
            try:
                for role in ("reviewer", "developer"):
                    assert site.call("GET", "/queue", role).text.count("slow to answer") == 50
                listed = site.call("GET", "/api/v1/requests", "developer").json["requests"]
                assert [each["verdict"] for each in listed] == [None] * 50
                monkeypatch.setattr(packages, "LOOK_UP_SECONDS", 0.1)
                alone = site.call("GET", "/packages/zq-card0", "reviewer")
                assert (alone.status_code, 'value="deny"' in alone.text) == (503, True)
            finally:
                ended.set()
            for _ in range(30):
                if (text := site.call("GET", "/queue", "reviewer").text).count("is refused") == 50:
                    break
            assert text.count("is refused") == 50
