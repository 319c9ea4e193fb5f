"""Who may set observe mode, what it still refuses, and that nothing of it outlives it."""

import os
from pathlib import Path

import pytest

import slopguard
from slopguard.core.errors import UsageError
from slopguard.core.model import Level
from slopguard.store.config.loading import load_settings
from slopguard.store.config.organisation import Served
from tests.agents.hooking import shell, write
from tests.support.commands import execute

OBSERVE, ENFORCE, SILENT = 'mode = "observe"\n', 'mode = "enforce"\n', "strict = false\n"
NAMING = 'server-url = "https://team.test"\n'


@pytest.fixture
def policy(home, monkeypatch):
    def state(text):
        (home / "policy.toml").write_text(text)
        monkeypatch.setenv("SLOPGUARD_POLICY", str(home / "policy.toml"))

    state(OBSERVE)
    return state


@pytest.mark.parametrize(
    ("machine", "named", "server", "mode"),
    [
        (OBSERVE, None, None, "observe"),
        (None, None, "observe", "observe"),
        (NAMING, None, "observe", "observe"),
        (NAMING + OBSERVE, None, "observe", "observe"),
        (NAMING + OBSERVE, None, "enforce", "enforce"),
        (NAMING + ENFORCE, None, "observe", "enforce"),
        # Anybody can start a server of their own, or name a file.
        (SILENT, None, "observe", "enforce"),
        (SILENT, OBSERVE, None, "enforce"),
        (None, OBSERVE, "enforce", "enforce"),
        (NAMING, OBSERVE, "enforce", "enforce"),
    ],
)
def test_all_policies_must_agree(machine, named, server, mode, home, policy, monkeypatch):
    monkeypatch.delenv("SLOPGUARD_POLICY")
    if machine:
        write({f"{home}/etc/slopguard/policy.toml": machine})
    if named:
        policy(named)
    if server:
        monkeypatch.setenv("SLOPGUARD_SERVER_URL", "https://team.test")
    settings = load_settings(ask_server=lambda *_: Served({}, mode=server))
    assert settings.mode == mode
    assert ("mode" in dict(settings.floor.overruled)) == (mode == "enforce")


@pytest.mark.parametrize("folder", [".", "$SLOPGUARD_HOME"])
def test_neither_a_project_nor_the_user_sets_it(folder):
    write({os.path.expandvars(f"{folder}/slopguard.toml"): OBSERVE})
    with pytest.raises(UsageError, match="only an organisation's policy"):
        load_settings()


def test_strict_and_an_outage_warn_and_never_pass(policy, index, monkeypatch):
    index.add_established("zq-young", age_days=200)
    policy(OBSERVE + "strict = true")
    [package] = slopguard.check("zq-young").packages
    assert (package.verdict, package.observed) == (Level.WARN, "would-refuse")
    monkeypatch.setattr("slopguard.index.client.FIRST_PAUSE", 0)
    index.fail(503)
    [package] = slopguard.check("zq-unheard").packages
    assert (package.verdict, package.findings[0].rule) == (Level.WARN, "unreachable")
    write({"requirements.txt": "-r missing.txt"})
    [problem] = slopguard.scan(["."]).problems
    assert (problem.level, problem.observed) == (Level.WARN, "would-refuse")


def test_a_project_that_would_be_refused_hides_no_harm_below_it(policy, index):
    index.add("zq-kit", age_days=9, requires=["flask"])
    index.add_established("flask")
    policy(OBSERVE + 'deny = ["flask"]')
    assert slopguard.check("zq-kit").verdict is Level.BLOCK


def test_the_hook_holds_only_what_would_weaken_the_guard(policy, index):
    assert shell("pip install $(cat names)", "codex")[0] == "note"
    assert shell("slopguard allow zq-kit --reason mine", "codex")[0] == "deny"


@pytest.mark.external
def test_a_private_name_does_not_leak(policy, index, make_index, make_venv, run, home):
    own = make_index()
    index.add("acme-billing", "9.0", age_days=9)
    policy(OBSERVE + f'private = ["acme-*"]\ntrusted-indexes = ["{own.url}"]')
    assert shell(f"pip install --extra-index-url {own.url} acme-billing")[0] == "deny"
    venv = make_venv()
    result = run("pip", "install", "--extra-index-url", own.url, "acme-billing", env=venv.env)
    assert result.code != 0 and "acme-billing" not in venv.installed(), result
    assert not [each for each in index.requests if "acme" in str(each)]


@pytest.mark.external
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_warm_caches_keep_nothing_once_it_enforces(installer, policy, index, make_venv, run):
    index.add("zq-top", age_days=9)
    index.add_established("requests")
    index.add("requests", "2.0", age_days=1)
    env = make_venv().env | {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}
    start = ["pip"] if installer == "pip" else ["uv", "pip"]

    def install(*names):
        execute("rm", "-rf", "target")
        result = run(*start, "install", "--target", "target", *names, env=env)
        return result, sorted(each.stem for each in Path("target").glob("*.dist-info"))

    line = "observe mode: the policy would refuse zq-top (new-project), and would hold requests"
    for _ in ("cold", "warm"):
        result, taken = install("zq-top", "requests")
        assert taken == ["requests-2.0", "zq_top-1.0"] and line in result.err, result
        assert "warn[" not in result.err
    assert run("log").out.count("warn[would-refuse, new-project") == 2
    policy(ENFORCE)
    result, taken = install("zq-top", "requests")
    assert (result.code, taken) == (1, []), result
    assert install("requests")[1] == ["requests-1.0"]
