"""Codex and VS Code's terminal report the session's folder, not the command's."""

import os

import pytest

from tests.agents.hooking import shell, stock, tool, write

COMMANDS = [
    "pip install -r requirements.txt",
    "pip install --requirement=requirements.txt",
    "pip install -e .",
    "uv sync",
    "uv run pytest",
    "cd lib && pip install -r more.txt",
]


def project(folder, name):
    manifest = f'[project]\nname = "app"\nversion = "1"\ndependencies = ["{name}"]\n'
    files = {"requirements.txt": name, "lib/more.txt": name, "pyproject.toml": manifest}
    write({f"{folder}/{path}": text for path, text in files.items()})


@pytest.fixture(autouse=True)
def top(index):
    stock(index).add_established("setuptools")
    os.mkdir(".git")
    project(".", "flask")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_clean_file_does_not_clear_its_namesake(command):
    project("services/api", "reqeusts")
    decision, reason = shell(command, "codex")
    assert decision == "deny"
    assert "`reqeusts`" in reason
    assert "absolute path" in reason
    assert tool("run_in_terminal", "copilot", command=command).decision == "deny"
    assert shell(command, "claude").decision == "neutral"
    assert shell(f"cd {os.getcwd()} && {command}", "codex").decision == "neutral"
    assert tool("Bash", "codex", command=command, workdir=".").decision == "neutral"


@pytest.mark.parametrize("command", COMMANDS)
def test_it_passes_if_every_reading_is_clean(command):
    project("services/api", "requests")
    assert shell(command, "codex").decision == "neutral"


def test_files_that_the_command_cannot_mean_do_not_count():
    project("other", "reqeusts")
    write({"only.txt": "flask"})
    for command in (
        "pip install flask",
        "pip install -r only.txt",
        "echo flask > requirements.txt && pip install -r requirements.txt",
    ):
        assert shell(command, "codex").decision == "neutral"


def test_an_environments_files_do_not_count():
    project("env/lib/site-packages/other", "reqeusts")
    write({"env/pyvenv.cfg": ""})
    assert shell("pip install -r requirements.txt", "codex").decision == "neutral"


def test_a_file_that_is_only_elsewhere_gets_advice():
    write({"other/only.txt": "flask"})
    decision, reason = shell("pip install -r only.txt", "codex")
    assert decision == "deny"
    assert "absolute path" in reason
