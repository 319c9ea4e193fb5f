"""The pages in Chromium. SCREENSHOTS may name a folder for pictures of them."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from slopguard.core.model import DAY
from slopguard.server.database import alerts, decisions, events
from tests.support.browser import chromium
from tests.support.commands import execute
from tests.support.environments import INSTALLERS
from tests.support.hostile import HOSTILE_FILES

# Read on import: the tests' own environment does not hold it.
SCREENSHOTS = os.environ.get("SCREENSHOTS")
HOSTILE = '"></textarea><img src=x onerror=alert(1)>{{7*7}}' + "W" * 90
LOOK = """({
    overflows: document.documentElement.scrollWidth > document.documentElement.clientWidth,
    styled: getComputedStyle(document.body).margin == "0px",
    unlabelled: [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
        .filter(control => !control.labels.length).length,
    foreign: document.querySelectorAll("script, img, link, iframe").length,
})"""
SOUND = {"overflows": False, "styled": True, "unlabelled": 0, "foreign": 0}
PYPROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["zorblat-kit"]

[tool.poetry]
package-mode = false

[[tool.poetry.source]]
name = "team"
url = "{url}/simple/"
"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def sign_in(tab, cluster, role, path, **view):
    tab.call("Network.clearBrowserCookies")
    tab.open(cluster.url + path, **view)
    tab.fill("[name=token]", cluster.tokens[role])
    tab.follow("main button")
    assert tab.value("location.pathname") == path


def test_installers_are_refused_until_a_reviewer_approves(
    cluster, upstream, tab, make_venv, tmp_path
):
    upstream.add("zorblat-kit", age_days=5, requires=["zorblat-core"])
    upstream.add("zorblat-core", age_days=5)
    venvs = {"pip": make_venv(), "uv": make_venv(None), "poetry": make_venv(None)}
    (tmp_path / "pyproject.toml").write_text(PYPROJECT.format(url=cluster.url))
    poetry = {
        "POETRY_HTTP_BASIC_TEAM_USERNAME": "token",
        "POETRY_HTTP_BASIC_TEAM_PASSWORD": cluster.tokens["developer"],
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    }

    def install():
        wanted = ["install", "zorblat-kit", "--index-url"]
        commands = {
            "pip": ([venvs["pip"].python, "-m", "pip", *wanted, cluster.index_url()], {}),
            "uv": (["uv", "pip", *wanted, cluster.index_url()], {"UV_OFFLINE": None}),
            "poetry": ([INSTALLERS / "poetry", "install", "--no-ansi"], poetry),
        }
        with ThreadPoolExecutor() as pool:
            running = {
                name: pool.submit(execute, *command, env=venvs[name].env | env)
                for name, (command, env) in commands.items()
            }
        return {name: each.result() for name, each in running.items()}

    refusals = install()
    sign_in(tab, cluster, "developer", "/packages/zorblat-kit", width=360, scripts=False)
    assert tab.text("#verdict") == "Blocked"
    rule = tab.text(".rule")
    for name, result in refusals.items():
        said = "".join((result.out + result.err).replace("│", "").split())
        assert result.code and not venvs[name].installed(), str(result)
        for words in ("slopguard", rule, "/packages/zorblat-kit"):
            assert words in said, str(result)
    assert all(each.path.endswith(".metadata") for each in upstream.downloads("zorblat-kit"))

    tab.fill("[name=reason]", "It parses our invoices")
    tab.follow("#ask button")
    assert "is with the reviewers" in tab.text()

    sign_in(tab, cluster, "reviewer", "/queue", scripts=False)
    assert "It parses our invoices" in tab.text("#waiting")
    tab.fill("[name=reason]", "I read its source")
    tab.follow("[value=approve]")
    assert tab.text(".message").startswith("Approved zorblat-kit, zorblat-core.")

    for name, result in install().items():
        assert venvs[name].installed() == {"zorblat-kit": "1.0", "zorblat-core": "1.0"}, str(result)

    sign_in(tab, cluster, "developer", "/queue", scripts=False)
    assert "I read its source" in tab.text()
    sign_in(tab, cluster, "reviewer", "/packages/zorblat-kit", scripts=False)
    tab.follow("#in-force button")
    assert tab.text("#verdict") == "Blocked"


def populate(database, upstream):
    upstream.add_established("requests", "2.32.3", fields={"Summary": "HTTP for humans"})
    upstream.add("reqeusts", "0.1", age_days=20, fields={"Summary": HOSTILE})
    upstream.add("reqeusts", "0.2", age_days=12, yanked=True, fields={"Summary": HOSTILE})
    upstream.add("reqeusts", "0.3", age_days=4, fields={"Summary": HOSTILE})
    decisions.ask(database, "long-" * 20 + "name", "", HOSTILE, "developer")
    decisions.ask(database, "fern-tools", "", "For the garden's reports", "developer")
    decisions.record(database, "deny", [{"name": "fern-tools", "reason": HOSTILE}], "reviewer")
    decisions.ask(database, "reqeusts", "0.3", "The assistant's answer used it", "dana")
    now, new = time.time(), []
    for n in range(90):
        user = ("developer", "dana", "ci-runner")[n % 3]
        name, verdict, rules = ("requests", "pass", [])
        if n % 4 < 2:
            name, verdict, rules = ("reqeusts", ("block", "warn")[n % 4], ["lookalike"])
        when = now - n * n % 29 * DAY - n * 60
        new.append(events.EventRow(uuid.uuid4().hex, when, user, name, "0.3", verdict, rules))
    texts = dict.fromkeys(("command", "folder", "approval"), HOSTILE)
    new.append(replace(new[0], key="hostile", source="gate", **texts))
    events.record(database, new)
    alerts.raise_new(database, [alerts.Alert("reqeusts", "0.3", "malware", HOSTILE)])


def test_every_page_fits_is_labelled_and_shows_text_as_text(cluster, upstream, tab):
    populate(cluster.database, upstream)
    hostile = {"/queue", "/activity", "/packages/reqeusts", "/exposure?name=requests", "/trail"}
    plain = {"/", "/packages/requests", "/packages/no-such-fern"}
    visits = {
        None: {"/sign-in"},
        "developer": {"/queue", "/activity", "/packages/reqeusts", "/exposure"},
        "reviewer": hostile | plain,
        "admin": {"/tokens", "/trail"},
    }
    # The layout is the same on either database.
    views = [(360, "dark"), (1280, "light")][: 2 if cluster.database.is_sqlite else 1]
    for role, paths in visits.items():
        tab.call("Network.clearBrowserCookies")
        if role:
            sign_in(tab, cluster, role, "/")
        for path in sorted(paths):
            for width, scheme in views:
                tab.open(cluster.url + path, width=width, height=700, scheme=scheme)
                where = f"{role or 'nobody'}{path.partition('?')[0].replace('/', '-')}-{width}"
                if SCREENSHOTS:
                    tab.screenshot(Path(SCREENSHOTS, f"{where}.png"))
                assert (HOSTILE in tab.text()) == (path in hostile), where
                assert tab.value(LOOK) == SOUND, where
                assert not [
                    e for e in tab.seen("Log.entryAdded") if e["entry"]["source"] == "security"
                ]


def test_a_refused_form_keeps_what_was_typed(cluster, tab):
    sign_in(tab, cluster, "reviewer", "/packages/mistyped-terms", width=360)
    tab.fill("[name=reason]", HOSTILE)
    tab.fill("[name=versions]", HOSTILE)
    tab.follow("[value=approve]")
    assert tab.text("[role=alert]").startswith("versions:")
    form = "document.querySelector('.decide')"
    assert tab.value(f"[{form}.reason.value, {form}.versions.value]") == [HOSTILE, HOSTILE]
    assert tab.value(LOOK) == SOUND
    if SCREENSHOTS:
        tab.screenshot(Path(SCREENSHOTS, "reviewer-refused-form-360.png"))


def test_a_reviewer_has_a_release_read_and_sees_its_code_as_text(cluster, upstream, tab):
    before = {"ferns/__init__.py": "import os\nos.system('uname -a')\n"}
    upstream.add_established("jinja2", modules=before)
    gaps = {"ferns/old.py": "exec(", "ferns/_fast.so": "\x7fELF"}
    upstream.add("jinja2", "1.1", age_days=1, modules=before | HOSTILE_FILES | gaps)
    asked = decisions.ask(cluster.database, "jinja2", "1.1", "It mends our bug", "dana")
    card = f"#request-{asked.id}"
    sign_in(tab, cluster, "reviewer", "/queue", scripts=False)
    tab.follow(f"{card} .read button")
    assert tab.value("location.hash") == card
    lists = set()
    for path, place in (("/queue", card), ("/packages/jinja2", "#contents")):
        for width, scheme in (360, "dark"), (1280, "light"):
            tab.open(cluster.url + path, width=width, scheme=scheme)
            if SCREENSHOTS:
                tab.screenshot(Path(SCREENSHOTS, f"contents{path.replace('/', '-')}-{width}.png"))
            assert tab.value(LOOK) == SOUND
            lists.add(tab.text(f"{place} .acts") + tab.text(f"{place} dl"))
    [shown] = lists
    assert "<img src=x onerror=alert(1)>" in shown and "<b>[red]" in shown
    assert not {*"\x1b\x9b\u202e\u2066"} & {*shown}
    assert "1.0, the last settled release" in shown and "ferns/old.py" in shown
    assert (tab.text("h1"), tab.text("#verdict")) == ("jinja2 1.1", "Blocked")
    tab.open(cluster.url + "/queue")
    tab.fill(f"{card} [name=reason]", "It is in their repository")
    tab.follow(f"{card} [value=approve]")
    tab.open(cluster.url + "/packages/jinja2?version=1.1")
    assert tab.text("#verdict") != "Blocked" and "==1.1" in tab.text("#in-force")
    tab.fill("#contents [name=version]", "1.0")
    tab.follow("#contents button")
    assert "What jinja2 1.0 does unasked" in tab.text("#contents")
