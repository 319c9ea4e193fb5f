"""Signing in, tokens and forms, in Chromium.

Two replicas on PostgreSQL stand behind a proxy, under a path, and sign people in through a real
provider. SCREENSHOTS may name a folder for pictures of the pages.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from flask import Flask
from sqlalchemy import event, select
from werkzeug.exceptions import ServiceUnavailable

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY
from slopguard.server import access
from slopguard.server.database import decisions, people, tables, tokens
from slopguard.server.database.tokens import Role
from slopguard.server.provider import configured
from tests.server.company import CLIENT_SECRET, Provider, Proxy
from tests.server.in_process import running_site
from tests.server.running import Replica
from tests.server.test_pages_browser import LOOK, SOUND
from tests.support.browser import chromium
from tests.support.commands import execute

# Read on import: the tests' own environment does not hold it.
SCREENSHOTS = os.environ.get("SCREENSHOTS")
HTML = {"Accept": "text/html"}
SECRET = {"SLOPGUARD_OIDC_CLIENT_SECRET": CLIENT_SECRET}


@pytest.fixture(scope="module")
def new_database(new_postgresql):
    return new_postgresql


@pytest.fixture(scope="module")
def proxy():
    with closing(Proxy()) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def provider(proxy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    with closing(Provider(folder, f"{proxy.url}/sign-in/callback")) as provider:
        yield provider


def options(provider):
    groups = ("developer=staff", "reviewer=security", "admin=platform")
    chosen = ["--oidc-issuer", provider.issuer, "--oidc-client-id", "slopguard"]
    return [*chosen, *(f"--oidc-group={each}" for each in groups)]


@pytest.fixture(scope="module")
def cluster(start_cluster, proxy, provider):
    cluster = start_cluster("--public-url", f"{proxy.url}/", *options(provider), env=SECRET)
    proxy.balance(cluster.replicas)
    return cluster


class Browser:
    def __init__(self, tab, url):
        self.tab, self.url = tab, url

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def go(self, path, **view):
        self.tab.open(self.url + path, **view)

    def forget(self):
        self.call("Network.clearBrowserCookies")

    def through_provider(self, login, link="#provider"):
        self.follow(link)
        self.fill("[name=login]", login)
        self.follow("button")

    def sign_in(self, login, path="/"):
        self.forget()
        self.go(path)
        self.through_provider(login)

    def with_token(self, token, path="/"):
        self.forget()
        self.go(path)
        self.fill("[name=token]", token)
        self.follow("main button")

    def who(self):
        return self.value(
            "[...document.querySelectorAll('header span')].map(s => `${s.innerText} ${s.title}`)[0]"
        )

    def where(self):
        return self.value("location.href").removeprefix(self.url)

    def cookie(self):
        [found] = [
            each
            for each in self.call("Network.getCookies", urls=[f"{self.url}/"])["cookies"]
            if each["name"] == "slopguard"
        ]
        return found

    def own_token(self, label="laptop"):
        self.go("/tokens")
        self.fill("#own [name=label]", label)
        self.follow("#own button.primary")
        return self.text("#secret")

    def looks_right(self, name):
        for width in (390, 700, 1000, 1280):
            size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
            self.call("Emulation.setDeviceMetricsOverride", **size)
            if SCREENSHOTS:
                self.screenshot(Path(SCREENSHOTS, f"{name}-{width}.png"))
            assert self.value(LOOK) == SOUND, (name, width)


@pytest.fixture(scope="module")
def browser(cluster, proxy, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield Browser(tab, proxy.url)


def works(cluster, token):
    """The same on every replica."""
    answers = [cluster.call("GET", "/simple/", auth=("any", token)) for _ in cluster.replicas]
    [status] = {each.status_code for each in answers}
    return {200: True, 401: False}[status]


def has_session(cluster, cookie):
    headers = HTML | {"Cookie": f"slopguard={cookie['value']}"}
    [status] = {cluster.call("GET", "/", headers=headers).status_code for _ in cluster.replicas}
    return {200: True, 303: False}[status]


def change(cluster, table, which, **values):
    with cluster.database.writing() as connection:
        connection.execute(table.update().filter_by(**which).values(**values))


def trail(cluster, name):
    rows = cluster.database.read(select(tables.tokens).filter_by(name=name).order_by("id"))
    return [(row.created_by, row.revoked_by) for row in rows]


def test_groups_give_the_role_and_signing_out_ends_the_session(browser, provider, cluster, proxy):
    provider.set("ann", "other", "security", "staff", email="Ann@acme.test")
    browser.forget()
    browser.go("/activity?name=ferns")
    browser.looks_right("sign-in")
    browser.through_provider("ann")
    assert (browser.who(), browser.where()) == ("ann@acme.test reviewer", "/activity?name=ferns")
    saved = browser.cookie()
    assert (saved["path"], saved["httpOnly"]) == (proxy.prefix, True)
    assert has_session(cluster, saved)
    browser.follow("header button")
    assert "You have signed out" in browser.text()
    assert not has_session(cluster, saved)

    browser.with_token(cluster.tokens["developer"])
    saved = browser.cookie()
    assert has_session(cluster, saved)
    browser.follow("header button")
    assert not has_session(cluster, saved)
    assert CLIENT_SECRET not in cluster.call("GET", "/api/v1/policy", "admin").text


def test_a_refusal_says_why(browser, provider, cluster):
    provider.set("first", "staff")
    browser.sign_in("first")
    tokens.create(cluster.database, "CI@acme.test", Role.DEVELOPER)
    tokens.create(cluster.database, "gone@acme.test", Role.DEVELOPER)
    tokens.revoke(cluster.database, "gone@acme.test")
    provider.set("outsider", "sales")
    provider.set("unverified", "staff", email_verified=False)
    provider.set("nameless", "staff", email="anonymous")
    provider.set("second", "platform", email="FIRST@acme.test")
    for login in ("ci", "gone"):
        provider.set(login, "platform")
    for login, words in {
        "": "did not sign you in: access_denied",
        "unverified": "has not verified your email",
        "nameless": "cannot be a name here",
        "second": "first@acme.test belongs to a token or another account",
        "ci": "ci@acme.test belongs to a token",
        "gone": "gone@acme.test belongs to a token",
        "outsider": "no group that may use this server. Ask to be added to one of these: staff,",
    }.items():
        browser.sign_in(login)
        assert words in browser.text("[role=alert]"), login
        assert not has_session(cluster, browser.cookie()), login
    browser.looks_right("no-group")

    provider.set("first", "staff", email="ci@acme.test")
    browser.sign_in("first")
    assert browser.who() == "first@acme.test developer"
    job = {"name": "first@acme.test", "role": "developer"}
    assert cluster.call("POST", "/api/v1/tokens", "admin", json=job).status_code == 422
    meant = job | {"for_person": True}
    assert cluster.call("POST", "/api/v1/tokens", "admin", json=meant).status_code == 201


def test_the_holder_of_a_token_links_their_account(browser, provider, cluster):
    token = tokens.create(cluster.database, "Lee@acme.test", Role.DEVELOPER)
    provider.set("lee", "security")
    browser.with_token(token, "/tokens")
    browser.through_provider("lee", "#link")
    browser.sign_in("lee")
    assert (browser.who(), works(cluster, token)) == ("Lee@acme.test reviewer", True)


def test_a_callback_counts_only_for_the_sign_in_that_asked_for_it(provider, cluster, proxy):
    provider.set("kim", "staff")

    def callback(client, **changes):
        sent_to = httpx.URL(client.get(f"{proxy.url}/sign-in/provider").headers["Location"])
        assert sent_to.params["code_challenge_method"] == "S256"
        with httpx.Client() as at_provider:
            address = sent_to.copy_merge_params(changes)
            while address.host == "localhost":
                login = {"login": "kim"} if "/interaction/" in address.path else None
                address = address.join(at_provider.get(address, params=login).headers["Location"])
        return address

    with httpx.Client(headers=HTML) as client:
        address = callback(client)
        assert httpx.get(address, headers=HTML).status_code == 400
        for wrong in ({"nonce": "another"}, {"code_challenge": "a" * 43}):
            assert "was not valid" in client.get(callback(client, **wrong)).text
            assert client.get(f"{proxy.url}/").status_code == 303
        assert [client.get(address).status_code for _ in range(2)] == [303, 400]
        assert client.get(f"{proxy.url}/").status_code == 200


def test_tokens_work_while_the_provider_is_down(browser, provider, cluster, upstream, tmp_path):
    provider.close()
    replica = Replica(cluster.address, tmp_path, *options(provider), env=upstream.env | SECRET)
    try:
        replica.wait_until_ready()
        browser.forget()
        browser.open(f"{replica.url}/queue")
        browser.follow("#provider")
        assert "The provider cannot be reached" in browser.text("[role=alert]")
        browser.fill("[name=token]", cluster.tokens["reviewer"])
        browser.follow("main button")
        assert browser.where() == f"{replica.url}/queue"
        assert CLIENT_SECRET not in replica.log.read_text()
    finally:
        replica.kill()
        provider.start()


@pytest.mark.parametrize("strips", [False, True])
@pytest.mark.sample(1)
def test_an_own_token_installs_and_does_nothing_more(
    browser, provider, cluster, proxy, upstream, make_venv, home, run, monkeypatch, strips
):
    monkeypatch.setattr(proxy, "strips", strips)
    login, name = f"admin-{strips}".lower(), f"ferns-{strips}".lower()
    provider.set(login, "platform")
    upstream.add_established(name)
    browser.sign_in(login, "")
    assert "machine 127.0.0.1 login token password YOUR_TOKEN" in browser.text()
    assert f"global.index-url {proxy.url}/simple/" in browser.text()
    browser.looks_right("home")
    links = browser.value("[...document.querySelectorAll('nav a')].map(a => a.href)")
    for link in links:
        assert link.startswith(f"{proxy.url}/")
        assert httpx.get(link, auth=("", cluster.tokens["admin"])).status_code == 200
    token = browser.own_token('<b>"laptop"')
    browser.looks_right("tokens")
    Path.home().joinpath(".netrc").write_text(browser.text("#netrc"))
    browser.go("/tokens")
    assert token not in browser.text() and '<b>"laptop"' in browser.text()

    venv = make_venv()
    pip = [venv.python, "-m", "pip", "install", "--index-url", f"{proxy.url}/simple"]
    result = execute(*pip, name, env=venv.env)
    assert name in venv.installed(), str(result)
    venv = make_venv(None)
    uv = ["uv", "pip", "install", "--default-index", f"{proxy.url}/simple/", name]
    result = execute(*uv, env=venv.env | {"UV_OFFLINE": None})
    assert name in venv.installed(), str(result)
    browser.go("/tokens")
    assert "Last used" in browser.text("#own")
    client = {"SLOPGUARD_SERVER_URL": proxy.url, "SLOPGUARD_TOKEN": token}
    upstream.add(f"young-{name}")
    asked = run("request", f"young-{name}", "--reason", "needed", env=upstream.env | client)
    assert asked.code == 0, str(asked)
    assert decisions.find_requests(cluster.database, requested_by=f"{login}@acme.test")

    for method, path, status in (
        ("GET", "/api/v1/policy", 200),
        ("GET", "/api/v1/data/ranks", 404),
        ("POST", "/api/v1/events", 422),
        ("POST", "/api/v1/approvals", 403),
        ("POST", "/api/v1/tokens", 403),
        ("GET", "/tokens", 403),
        ("POST", "/tokens/own", 403),
    ):
        assert cluster.call(method, path, auth=("", token), json={}).status_code == status, path
    browser.with_token(token)
    assert "for installs only" in browser.text("[role=alert]") and not browser.who()


def test_own_tokens_end_with_their_owners_access(browser, provider, cluster):
    database, name = cluster.database, "mo@acme.test"
    provider.set("mo", "security")
    browser.sign_in("mo")
    own, saved = browser.own_token(), browser.cookie()
    full = tokens.create(database, name, Role.REVIEWER, for_person=True)
    provider.set("mo", "staff")
    browser.sign_in("mo")
    assert (works(cluster, own), works(cluster, full)) == (True, False)
    provider.set("mo")
    browser.sign_in("mo")
    assert not works(cluster, own) and not has_session(cluster, saved)
    assert trail(cluster, name) == [(name, "(provider)"), ("", "(provider)")]

    provider.set("mo", "staff")
    browser.sign_in("mo")
    own = browser.own_token()
    assert cluster.call("DELETE", f"/api/v1/tokens/{name}", "admin").status_code == 204
    assert not works(cluster, own) and not has_session(cluster, browser.cookie())

    full = tokens.create(database, "nell", Role.DEVELOPER, days=3)
    browser.with_token(full)
    own = browser.own_token()
    first, second = tokens.find(database, name="nell")
    assert second.expires_at == first.expires_at
    browser.follow(f"#token-{second.id} [formaction]")
    newer = browser.text("#secret")
    assert works(cluster, own) and works(cluster, newer)
    browser.follow(f"#token-{first.id} .danger")
    assert not any(works(cluster, each) for each in (full, own, newer))


def test_nobody_but_an_admin_manages_tokens_that_are_not_their_own(cluster):
    secret = tokens.create(cluster.database, "odile", Role.REVIEWER)
    [own], [other] = (tokens.find(cluster.database, name=name) for name in ("odile", "admin"))
    with httpx.Client(base_url=cluster.url + "/tools/slopguard", auth=("", secret)) as client:
        page = client.get("/tokens").text
        assert f'"token-{own.id}"' in page and f'"token-{other.id}"' not in page
        proof = page.partition('"csrf_token" value="')[2].partition('"')[0]
        form = {"csrf_token": proof, "name": "x", "access": "admin", "days": "91"}
        for path, status in {
            f"/tokens/{other.id}/rotate": 404,
            f"/tokens/{other.id}/revoke": 404,
            f"/tokens/{own.id}/rotate": 403,
            "/tokens": 403,
            "/tokens/own": 400,
        }.items():
            assert client.post(path, data=form).status_code == status, path


def test_tokens_expire_and_overlap(cluster, run, browser):
    def command(*words):
        return run("server", "token", *words, "--database", cluster.address)

    old = command(
        "create", "nightly", "--days", "30", "--installs-only", "--label", "CI"
    ).out.strip()
    new = command("rotate", "nightly", "--overlap-hours", "2").out.strip()
    assert works(cluster, old) and works(cluster, new)
    first, second = tokens.find(cluster.database, name="nightly")
    assert first.expires_at == pytest.approx(second.created_at + 2 * 3600, abs=60)
    assert second.expires_at == pytest.approx(second.created_at + 30 * DAY, abs=1)
    change(cluster, tables.tokens, {"id": first.id}, expires_at=time.time())
    assert not works(cluster, old) and works(cluster, new)
    assert "expired on" in cluster.call("GET", "/simple/", auth=("", old)).text
    lines = [each for each in command("list").out.splitlines() if each.startswith("nightly")]
    assert " expired 20" in lines[0] and " used 20" in lines[1]
    assert lines[1].endswith("installs only  CI")

    def rotate(_):
        body = {"id": second.id, "overlap_hours": 0}
        address = f"{cluster.url}/api/v1/tokens/nightly/rotate"
        return httpx.post(address, auth=("", cluster.tokens["admin"]), json=body, timeout=60)

    with ThreadPoolExecutor() as pool:
        won, lost = sorted(pool.map(rotate, range(2)), key=lambda each: each.status_code)
    assert (won.status_code, lost.status_code) == (201, 404)
    assert not works(cluster, new) and works(cluster, won.json()["token"])

    browser.with_token(cluster.tokens["admin"], "/tokens")
    browser.fill("#others [name=name]", "nightly")
    browser.follow("#others button.primary")
    another = browser.text("#secret")
    assert "give one of the ids" in command("rotate", "nightly").err
    assert command("revoke", "nightly", "--id", second.id + 1).code == 0
    assert works(cluster, another) and not works(cluster, won.json()["token"])
    cluster.call("DELETE", "/api/v1/tokens/nightly", "admin")
    assert trail(cluster, "nightly") == [("", "admin")] * 2 + [("admin", ""), ("admin", "admin")]


def test_a_token_costs_one_query_and_seldom_a_write(index, tmp_path):
    with running_site(f"sqlite:///{tmp_path}/server.db") as site:
        statements = []

        @event.listens_for(site.database.engine, "before_cursor_execute")
        @event.listens_for(site.database._readers["site"], "before_cursor_execute")
        def note(_connection, _cursor, statement, *_):
            statements.append(statement.split()[0] if " tokens" in statement else None)

        for _ in range(20):
            assert site.call("GET", "/simple/", "developer").status_code == 200
        assert statements.count("UPDATE") == 1 and statements.count("SELECT") == 20


def test_other_reviewers_are_those_who_could_decide(index, tmp_path):
    with running_site(f"sqlite:///{tmp_path}/server.db") as site:
        database = site.database
        assert people.other_reviewers_exist(database, "reviewer")
        tokens.revoke(database, "admin")
        tokens.create(database, "reviewer", Role.ADMIN)
        tokens.create(database, "expired", Role.ADMIN, days=1)
        with database.writing() as connection:
            connection.execute(
                tables.tokens.update().filter_by(name="expired").values(expires_at=1)
            )
        assert not people.other_reviewers_exist(database, "reviewer")
        people.add_account(database, "subject", "pat", None)
        for role, exist in ((Role.REVIEWER, True), (Role.DEVELOPER, False)):
            people.set_role(database, "subject", role)
            assert people.other_reviewers_exist(database, "reviewer") is exist


@pytest.mark.parametrize("ending", ["time", "cookies", "other-tab"])
@pytest.mark.sample(1)
def test_a_form_survives_an_ended_session(browser, provider, cluster, upstream, ending):
    name, typed = f"kept-{ending}", 'It parses "our" <invoices> & ümlauts ' + "é" * 900
    upstream.add(name)
    provider.set("pia", "staff")
    browser.sign_in("pia", f"/packages/{name}")
    browser.fill("#ask [name=reason]", typed)
    if ending == "time":
        change(cluster, tables.sessions, {}, ends_at=time.time())
    elif ending == "cookies":
        browser.forget()
    else:
        browser.value("document.querySelector('#ask [name=csrf_token]').value = 'earlier'")
    browser.follow("#ask button")
    if ending != "other-tab":
        assert "What you typed is kept" in browser.text()
    if ending == "time":
        browser.follow("#provider")  # The provider still knows her.
    elif ending == "cookies":
        browser.through_provider("pia")
    assert typed in browser.text() and not decisions.find_requests(cluster.database, name=name)
    draft = browser.where()
    assert cluster.call("GET", draft, "admin").status_code == 404
    browser.looks_right("draft")
    browser.follow("#draft button")
    [asked] = decisions.find_requests(cluster.database, name=name)
    assert (asked.reason, asked.requested_by) == (typed, "pia@acme.test")
    browser.go(draft)
    assert "has been sent" in browser.text()


def test_another_sites_form_is_not_kept(cluster):
    before = cluster.database.count(tables.drafts)
    headers = HTML | {"Origin": "https://other.test", "Sec-Fetch-Site": "cross-site"}
    answer = cluster.call("POST", "/packages/x/requests", headers=headers, data={"reason": "x"})
    assert (answer.status_code, cluster.database.count(tables.drafts)) == (303, before)


def test_strangers_cannot_fill_the_database_with_forms(index, tmp_path, monkeypatch):
    monkeypatch.setattr(people, "_MAX_DRAFTS", 2)
    monkeypatch.setattr(access, "DRAFTS", access.Rate("forms", 3, 1))
    headers = HTML | {"Origin": "http://localhost"}
    with running_site(f"sqlite:///{tmp_path}/server.db") as site:
        sent = [site.call("POST", "/tokens", headers=headers, data={"a": "b"}) for _ in range(4)]
        assert [each.status_code for each in sent] == [303, 303, 303, 429]
        assert site.database.count(tables.drafts) == 2


def test_the_fullest_navigation_fits_a_phone(browser, cluster, upstream, tmp_path):
    (tmp_path / "policy.toml").write_text('mode = "observe"')
    replica = Replica(cluster.address, tmp_path, "--policy", "policy.toml", env=upstream.env)
    try:
        replica.wait_until_ready()
        Browser(browser.tab, replica.url).with_token(cluster.tokens["admin"])
        assert {"Observed", "Tokens"} <= set(browser.text("nav").split())
        browser.looks_right("navigation")
    finally:
        replica.kill()


def test_a_wrong_address_gets_the_sites_own_page(browser, cluster):
    browser.forget()
    browser.go("/no/such/page")
    assert "There is no page at this address" in browser.text("main")
    browser.with_token(cluster.tokens["reviewer"])
    browser.go("/packages/")
    assert browser.who() == "reviewer reviewer"
    browser.looks_right("not-found")
    for headers in (HTML, {}):
        answer = cluster.call("GET", "/nowhere", headers=headers)
        assert (answer.status_code, "WWW-Authenticate" in answer.headers) == (404, False)


def test_look_up_takes_a_pasted_requirement(cluster, upstream, proxy):
    upstream.add_established("pasted-kit")
    upstream.add("pasted-kit", "2.0", age_days=100)
    for typed, query in {
        " Pasted_Kit ": "",
        "pasted-kit[socks]>=1": "",
        "pasted-kit<2": "?version=1.0",
        '"pasted-kit==2.0",': "?version=2.0",
        "pasted-kit == 1.0 ; python_version > '3'  # why": "?version=1.0",
        "pasted-kit==1.0 \\ --hash=sha256:00": "?version=1.0",
    }.items():
        answer = cluster.call("GET", "/", "developer", params={"name": typed})
        assert answer.headers["Location"] == f"{proxy.prefix}/packages/pasted-kit{query}", typed
    for typed, words in {
        "pasted-kit>3": "no release that matches",
        "pasted-kit=1": "is not an operator",
        "pasted-kit @ https://files.test/a.whl": "without an address",
    }.items():
        answer = cluster.call("GET", "/", "developer", params={"name": typed})
        assert (answer.status_code, words in answer.text) == (400, True), typed


def test_a_prefix_may_be_one_of_the_servers_own_paths(index, tmp_path):
    index.add_established("ferns")
    public_url = "https://acme.test/packages"
    with running_site(f"sqlite:///{tmp_path}/server.db", public_url=public_url) as site:
        for prefix in ("", "/packages"):
            page = site.call("GET", f"{prefix}/packages/ferns", "developer").text
            assert 'href="/packages/queue"' in page and "<title>ferns" in page
            assert site.call("GET", f"{prefix}/simple").location == f"{public_url}/simple/"


def test_incomplete_options_for_a_provider_are_refused(run, monkeypatch):
    result = run("server", "run", "--oidc-client-id=a", "--oidc-group=admin=a")
    assert result.code == 2 and "--oidc-issuer, SLOPGUARD_OIDC_CLIENT_SECRET" in result.err
    monkeypatch.setenv(*next(iter(SECRET.items())))
    for issuer, group, fault in (
        ("https://id.test", "boss=a", "expected ROLE=GROUP"),
        ("http://id.test", "admin=a", "expected an https address"),
    ):
        with pytest.raises(UsageError, match=fault):
            configured(issuer, "a", [group], "email", "groups")


def test_the_user_info_of_another_account_signs_nobody_in(monkeypatch):
    monkeypatch.setenv(*next(iter(SECRET.items())))
    provider = configured("https://id.test", "a", ["admin=platform"], "email", "groups")
    client = provider._client
    client.server_metadata["userinfo_endpoint"] = "https://id.test/me"
    monkeypatch.setattr(client, "authorize_access_token", lambda: {"userinfo": {"sub": "kim"}})
    monkeypatch.setattr(client, "userinfo", lambda token: {"sub": "lee", "groups": ["platform"]})
    with Flask(__name__).test_request_context(), pytest.raises(ServiceUnavailable):
        provider.finish()
