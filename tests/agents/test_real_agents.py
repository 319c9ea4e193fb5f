"""The real agents, headless, against a scripted model on loopback. `make test-agents` runs them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from slopguard.cli.main import run
from tests.agents.hooking import stock, write
from tests.agents.scripted_model import DONE, ScriptedModel
from tests.support.server import Response, Server

# Read on import: the tests' own environment does not hold it.
PROGRAMS = os.environ.get("REAL_AGENTS")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="`make test-agents` runs the real agents")


def gemini(url, home):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    }
    write({home / ".gemini/settings.json": json.dumps(settings)})
    variables = {"GEMINI_CLI_HOME": home, "GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": url}
    return ["--yolo", "--model", "gemini-2.5-flash", "--prompt", "Go"], variables


def claude(url, home):
    variables = {
        "CLAUDE_CONFIG_DIR": home,
        "ANTHROPIC_API_KEY": "none",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    permissions = ["--permission-mode", "dontAsk", "--allowedTools", "Bash,Write"]
    return ["--print", "Go", *permissions], variables


def codex(url, home):
    settings = f"""
        model = "scripted"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        model_providers.scripted = {{ name = "scripted", base_url = "{url}" }}
        projects."{os.getcwd()}".trust_level = "trusted"
    """
    write({home / "config.toml": settings})
    # The flag stands for the `/hooks` dialogue, in which a user trusts the hook.
    flags = ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
    return ["exec", *flags, "Go"], {"CODEX_HOME": home}


def copilot(url, home):
    write({home / "config.json": json.dumps({"trustedFolders": [os.getcwd()]})})
    variables = {
        "COPILOT_HOME": home,
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": url,
        "COPILOT_MODEL": "scripted",
    }
    return ["--no-auto-update", "--allow-all-tools", "--prompt", "Go"], variables


@pytest.fixture
def converse(index, home, monkeypatch):
    """Returns what reached a stand-in for pip, and what the model was told."""
    stock(index)
    subprocess.run(["git", "init", "-q"], check=True)
    log = Path("started.log").absolute()
    write({"bin/pip": f'#!/bin/sh\necho "$@" >> {log}\n', log: ""})
    os.chmod("bin/pip", 0o755)

    def converse(agent, tool, calls, scope=()):
        model = ScriptedModel(tool, calls)
        # The network guard sees only Python, so a proxy that refuses everything stands in.
        with Server(model) as server, Server(lambda request: Response(403)) as proxy:
            arguments, variables = agent(server.base, home / "agent")
            for name, value in variables.items():
                monkeypatch.setenv(name, str(value))
            assert run(["init", "--agent", agent.__name__, *scope]) == 0
            proxies = {"HTTPS_PROXY": proxy.base, "NO_PROXY": "127.0.0.1"}
            done = subprocess.run(
                [Path(PROGRAMS, agent.__name__), *arguments],
                env=os.environ | proxies,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=120,
            )
        assert done.returncode == 0, done.stderr
        assert DONE in done.stdout, done.stderr
        return log.read_text().splitlines(), model.heard

    return converse


@pytest.mark.parametrize(
    ("agent", "tool", "key", "more", "runs"),
    [
        (gemini, "run_shell_command", "command", {}, ["ledgerkit", "flask"]),
        (claude, "Bash", "command", {}, ["ledgerkit", "flask"]),
        (codex, "exec_command", "cmd", {}, ["ledgerkit", "flask"]),
        # Copilot is asked about the warning, and denies it when headless.
        (copilot, "bash", "command", {"description": "Install"}, ["flask"]),
    ],
    ids=["gemini", "claude", "codex", "copilot"],
)
@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_denials_do_not_end_the_task(converse, agent, tool, key, more, runs, scope):
    wanted = ["reqeusts", "-r absent.txt", "ledgerkit", "flask"]
    calls = [{key: f"bin/pip install {each}", **more} for each in wanted]
    started, heard = converse(agent, tool, calls, scope)
    assert started == [f"install {name}" for name in runs]
    assert ("`ledgerkit`" in heard) == (agent is not gemini)  # Gemini keeps a warning for the user.
    assert "`reqeusts` does not exist" in heard


@pytest.mark.parametrize(
    ("agent", "tool", "path_key", "text_key"),
    [
        (gemini, "write_file", "file_path", "content"),
        (claude, "Write", "file_path", "content"),
        (copilot, "create", "path", "file_text"),
    ],
    ids=["gemini", "claude", "copilot"],
)
def test_a_file_with_a_missing_name_is_not_written(converse, agent, tool, path_key, text_key):
    bad, good = Path("requirements.txt").absolute(), Path("requirements-dev.txt").absolute()
    texts = {bad: "reqeusts\n", good: "flask\n"}
    calls = [{path_key: str(path), text_key: text} for path, text in texts.items()]
    _, heard = converse(agent, tool, calls)
    assert (bad.exists(), good.exists()) == (False, True)
    assert "`reqeusts` does not exist" in heard


def test_codex_in_another_folder(converse):
    write({"requirements.txt": "flask\n", "api/requirements.txt": "reqeusts\n"})
    here = os.getcwd()
    install = f"{here}/bin/pip install -r requirements.txt"
    calls = [{"cmd": install, "workdir": f"{here}/api"}, {"cmd": f"cd {here} && {install}"}]
    started, heard = converse(codex, "exec_command", calls)
    assert started == ["install -r requirements.txt"]
    assert "`reqeusts` does not exist" in heard
