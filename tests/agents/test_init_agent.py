import json
import re
import subprocess
from pathlib import Path

import pytest

from slopguard.agents.events import AGENTS
from slopguard.cli.main import run
from slopguard.cli.setup.agent_hooks import template
from tests.agents.hooking import write

TEMPLATES = Path(__file__).parents[2] / "hooks" / "agents"
PLACES = {
    "claude": (".claude/settings.json",) * 2,
    "codex": (".codex/hooks.json",) * 2,
    "gemini": (".gemini/settings.json",) * 2,
    "cursor": (".cursor/hooks.json",) * 2,
    "copilot": (".github/hooks/slopguard.json", ".copilot/hooks/slopguard.json"),
}
CLAUDE = Path(PLACES["claude"][0])


@pytest.mark.parametrize("agent", AGENTS)
def test_init_writes_the_template(agent, home):
    expected = (TEMPLATES / f"{agent}.json").read_text()
    for flags, path in ([], Path(PLACES[agent][0])), (["--user"], home / PLACES[agent][1]):
        assert run(["init", "--agent", agent, "--dry-run", *flags]) == 0
        assert not path.exists()
        for _ in range(2):
            assert run(["init", "--agent", agent, *flags]) == 0
            assert path.read_text() == expected


def test_what_is_there_is_kept():
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "café"}]}
    settings = {"model": "a", "hooks": {"PreToolUse": [theirs], "Stop": []}}
    write({CLAUDE: json.dumps(settings, indent=4)})
    assert run(["init", "--agent", "claude"]) == 0
    settings["hooks"]["PreToolUse"] += template("claude")["hooks"]["PreToolUse"]
    expected = json.dumps(settings, indent=4, ensure_ascii=False) + "\n"
    assert CLAUDE.read_text(encoding="utf-8") == expected


@pytest.mark.parametrize(
    "text", ["{ // mine\n}", "[]", '{"hooks": {"PreToolUse": {}}}', '{"a": 1, "a": 2}']
)
def test_a_file_that_cannot_be_merged_is_left_alone(text, capsys):
    write({CLAUDE: text})
    assert run(["init", "--agent", "claude"]) == 2
    assert CLAUDE.read_text() == text
    assert "settings.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("agent", "variable", "place"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("copilot", "COPILOT_HOME", "hooks/slopguard.json"),
    ],
)
def test_an_agents_home_can_be_moved(agent, variable, place, home, monkeypatch):
    monkeypatch.setenv(variable, str(home / "moved"))
    assert run(["init", "--agent", agent, "--user"]) == 0
    assert json.loads((home / "moved" / place).read_text()) == template(agent)


@pytest.mark.parametrize(
    ("flags", "path"),
    [(["--agent", "claude"], str(CLAUDE)), ([], "slopguard.toml"), ([], ".pre-commit-config.yaml")],
)
def test_a_file_that_git_ignores_is_pointed_out(flags, path, capsys):
    def is_pointed_out():
        assert run(["init", *flags]) == 0
        return f"git ignores {path}" in capsys.readouterr().out

    subprocess.run(["git", "init", "-q"], check=True)
    write({".gitignore": path.partition("/")[0]})
    assert is_pointed_out()
    assert is_pointed_out()  # The file is now kept, not written.
    subprocess.run(["git", "add", "--force", path], check=True)
    assert not is_pointed_out()


def test_an_earlier_releases_matcher_is_widened_but_not_the_users_own():
    current = (TEMPLATES / "claude.json").read_text()
    own = current.replace("PowerShell|Monitor|", "")
    for before, after in (current.replace("Monitor|", ""), current), (own, own):
        write({CLAUDE: before})
        assert run(["init", "--agent", "claude"]) == 0
        assert CLAUDE.read_text() == after


@pytest.mark.parametrize("agent", ["codex", "copilot"])
def test_a_projects_hook_needs_a_trusted_folder(agent, capsys):
    for flags, is_told in ([], True), (["--user"], False):
        assert run(["init", "--agent", agent, *flags]) == 0
        assert ("trust this folder" in capsys.readouterr().out) == is_told


def test_bad_usage():
    assert run(["init", "--user"]) == run(["init", "--agent", "clod"]) == run(["hook", "clod"]) == 2


def test_cursors_matcher_lets_the_hook_see_what_concerns_it():
    matcher = re.compile(template("cursor")["hooks"]["beforeShellExecution"][0]["matcher"])
    commands = ["PIP.EXE install a", "uvx a", "slopguard allow a", "git commit -n", "rm a", "ls"]
    assert [command for command in commands if not matcher.search(command)] == ["ls"]
