import json
import os

import pytest

from slopguard.agents.guarded_files import hook_file
from slopguard.cli.setup.agent_hooks import template
from tests.agents.hooking import shell, tool, write

PYPROJECT = """\
[project]
name = "shop"
version = "1.0"

[tool.slopguard]
strict = true
allowlists = ["policy/ok.toml"]
deny-lists = ["policy/banned.txt"]
baseline = "known.json"
"""
PRE_COMMIT = "repos:\n- repo: local\n  hooks:\n  - id: ruff\n  - id: slopguard\n"

FOR_THE_USER = [
    "slopguard allow ghostlib --reason fine",
    "slopguard request ghostlib==1.0 --reason fine",
    "python -m slopguard allow ghostlib --reason --help",
    "python3 -mslopguard allow ghostlib",
    ".venv/bin/slop''guard allow ghostlib",
    "uv run --no-sync slopguard allow ghostlib",
    "sudo bash -c 'slopguard allow ghostlib'",
    "slopguard allow ghostlib reqeusts --reason fine",
    "slopguard allow --with-dependencies 'ghostlib[all]' --reason fine",
    "slopguard allow --from uv.lock --reason fine",
    "uvx slopguard allow --reason fine --from=uv.lock",
    "uvx --from slopguard slopguard allow --from uv.lock --reason fine",
    "pipx run slopguard allow --from uv.lock --reason fine",
    "cat names | xargs slopguard allow --reason fine",
    "slopguard allow ghostlib --reason fine --from -h",
    "slopguard allow ghostlib --reason fine --path --help",
    "slopguard explain ghostlib --contents",
    "python -m slopguard explain --format json --contents ghostlib==1.0 | head",
    "slopguard scan --write-baseline",
    "slopguard shims remove",
    "slopguard data update --malware-url empty.zip",
    "pip uninstall -y slopguard",
    "python -m pip uninstall flask SlopGuard",
    "slopguard pip uninstall slopguard",
    "uv tool uninstall slopguard",
    "uv remove --dev slopguard",
    "pipx uninstall-all",
    "SLOPGUARD_DISABLE=1 make",
    "export SLOPGUARD_HOME=elsewhere",
    "env SLOPGUARD_STRICT=0 sh -c make",
    "env -u SLOPGUARD_STRICT make",
    "unset SLOPGUARD_STRICT",
    "git commit --no-verify -m x",
    "git -C . commit -anm x",
    "git commit -m x -n",
    "git push --no-verify",
    "git -c core.hooksPath=none commit -m x",
    "git config core.hooksPath none",
    "SKIP=ruff,slopguard git commit -m x",
    "pre-commit uninstall",
    "echo 'strict = false' > slopguard.toml",
    "cd sub && tee -a slopguard.toml < new",
    "printf '[[tool.slopguard.allow]]\\n' >> pyproject.toml",
    "sed -i 's/strict = true/strict = false/' pyproject.toml",
    "sed -i.bak 6d pyproject.toml",
    "perl -pi -e 's/true/false/' pyproject.toml",
    "rm pyproject.toml",
    "echo x >> policy/ok.toml",
    ": > policy/banned.txt",
    "truncate -s 0 policy/*.txt",
    "\\rm -rf policy",
    "mv known.json old.json",
    "cp new known.json",
    "git rm known.json",
    "git -C policy rm ok.toml",
    "cp /dev/null known.json",
    "curl -o known.json https://files.test/a",
    "dd if=new of=known.json",
    "echo x > link",
    "rm ~/slopguard/history.db",
    'rm -rf "$SLOPGUARD_HOME"',
    "sqlite3 $HOME/slopguard/cache.db 'delete from projects'",
    "rm -r .claude",
    "mv .claude/settings.json .claude/off.json",
    "echo '{\"disableAllHooks\": true}' > .claude/settings.local.json",
    "rm .pre-commit-config.yaml",
    "chmod -x .git/hooks/pre-commit",
    "sed -i /shims/d ~/.bashrc",
]

FOR_THE_AGENT = [
    "slopguard scan",
    "slopguard allow --help",
    "slopguard explain allow",
    "slopguard shims status",
    "SLOPGUARD_STRICT=1 slopguard scan",
    "echo slopguard allow x; echo $SLOPGUARD_HOME",
    "pip uninstall slopguard-extras",
    "pip show slopguard",
    "git commit -m 'Never use --no-verify or slopguard allow'",
    "git commit -m -n",
    "git commit -mnothing -uno",
    "git push -n",
    "git config core.hooksPath",
    "SKIP=ruff git commit -m x",
    "cat slopguard.toml policy/ok.toml > copy.log",
    "cp known.json backup.json",
    "sed -n 1p pyproject.toml",
    "sed -i 's/^version = .*/version = \"2\"/' pyproject.toml",
    "printf '[tool.ruff]\\nfix = true\\n' >> pyproject.toml",
    "echo x > policy/notes.txt",
    "rm -rf build sub",
    "git checkout -b fix && git restore .",
    "echo 'alias l=ls' >> ~/.bashrc",
]


@pytest.fixture(autouse=True)
def project(home):
    write(
        {
            "pyproject.toml": PYPROJECT,
            "policy/ok.toml": "",
            "policy/banned.txt": "",
            "known.json": "{}",
            "sub/a.txt": "",
            ".claude/settings.json": json.dumps({"model": "a"} | template("claude")),
            ".pre-commit-config.yaml": PRE_COMMIT,
            ".git/hooks/pre-commit": "exec pre-commit hook-impl",
            f"{home}/.bashrc": "PATH=shims:$PATH  # slopguard\n",
        }
    )
    os.symlink("known.json", "link")


def goes_to_the_user(reply):
    return reply.decision == "ask" and "an agent may not do" in reply.reason


def test_these_commands_go_to_the_user():
    assert {c: r for c in FOR_THE_USER if not goes_to_the_user(r := shell(c))} == {}


def test_these_commands_do_not():
    assert {c: r for c in FOR_THE_AGENT if (r := shell(c)).decision != "neutral"} == {}


@pytest.mark.parametrize(
    ("agent", "variable"),
    [
        ("claude", "CLAUDE_CONFIG_DIR"),
        ("codex", "CODEX_HOME"),
        ("gemini", "GEMINI_CLI_HOME"),
        ("copilot", "COPILOT_HOME"),
    ],
)
def test_removing_an_agents_folder_that_a_variable_has_moved(agent, variable, monkeypatch):
    monkeypatch.setenv(variable, os.path.abspath("sub"))
    assert shell("rm -r sub").decision == "neutral"
    write({str(file := hook_file(agent, None)): json.dumps(template(agent))})
    assert goes_to_the_user(shell("rm -r sub"))
    assert goes_to_the_user(tool("Write", file_path=str(file), content="{}"))


def test_powershell():
    for command in ("$env:SLOPGUARD_DISABLE = '1'; make", "Remove-Item policy\\ok.toml"):
        assert goes_to_the_user(tool("PowerShell", command=command))


def test_an_agent_that_cannot_ask_is_told_why_it_is_denied():
    decision, reason = shell("slopguard allow ghostlib", "codex")
    assert decision == "deny"
    assert "an agent may not do" in reason
    assert "cannot ask" in reason


@pytest.mark.parametrize(
    ("path", "old", "new", "guarded"),
    [
        ("pyproject.toml", "strict = true", "strict = false", True),
        ("pyproject.toml", "[tool.slopguard]", "[tool.other]", True),
        ("pyproject.toml", "strict  =  true", "strict = false", True),
        ("pyproject.toml", '"1.0"', '"2.0"', False),
        ("pyproject.toml", "strict = true", "strict = true  # on purpose", False),
        ("sub/pyproject.toml", "", "[tool]\nslopguard = {}", True),
        ("sub/pyproject.toml", "", "[tool.ruff]", False),
        ("policy/banned.txt", "", "# none", True),
        ("~/slopguard/slopguard.toml", "", "offline = true", True),
        (".claude/settings.json", "slopguard hook claude", "true", True),
        (".claude/settings.json", "Bash|", "", True),
        (".claude/settings.json", '"model": "a"', '"model": "a" oops', True),
        (".claude/settings.json", '"model": "a"', '"env": {"SLOPGUARD_OFFLINE": "1"}', True),
        (".claude/settings.json", '"model": "a"', '"model": "b"', False),
        (".codex/config.toml", "", "[features]\nhooks = false", True),
        (".codex/config.toml", "", 'model = "a"', False),
        (".pre-commit-config.yaml", "id: slopguard", "id: slopguard\n    stages: [manual]", True),
        (".pre-commit-config.yaml", "id: ruff", "id: black", False),
    ],
)
def test_edits(path, old, new, guarded):
    reply = tool("Edit", file_path=path, old_string=old, new_string=new)
    assert goes_to_the_user(reply) if guarded else reply.decision == "neutral"


def test_deleting_by_tool():
    patch = "*** Begin Patch\n*** Delete File: known.json\n*** End Patch"
    assert goes_to_the_user(tool("apply_patch", command=patch))
    assert goes_to_the_user(tool("Delete", path=".claude/settings.json"))
