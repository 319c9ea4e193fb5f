import sys
from pathlib import Path

import pytest

from tests.support.commands import execute

LOADED = """
import sys
from slopguard.cli.main import run
run(sys.argv[1:])
print(*sys.modules)
"""


def loaded_by(*arguments):
    return set(execute(sys.executable, "-c", LOADED, *arguments).out.splitlines()[-1].split())


@pytest.mark.parametrize("command", ["scan", "check"])
def test_a_command_loads_neither_rich_nor_the_other_commands(command):
    loaded = loaded_by(command, "--offline", "flask" if command == "check" else ".")
    assert "slopguard.cli.scan" in loaded
    assert not loaded & {"slopguard.cli.watch", "slopguard.cli.setup", "slopguard.cli.services"}
    assert not loaded & {"rich", "httpx", "pydantic"}
    assert not loaded & {"tempfile", "slopguard.collect.snapshot"}


@pytest.mark.parametrize("words", [(), ("--known-formats",), ("--known-formats", "--")])
def test_a_commit_of_code_loads_no_parser(words):
    Path("a.py").write_text("import os\n")
    loaded = loaded_by("scan", *words, "a.py")
    assert "slopguard.readers.python.imports" in loaded
    assert not loaded & {"typer", "packaging.markers"}


def test_the_entry_points_start_light():
    code = "import sys, slopguard.cli.main, slopguard.cli.shim; print(*sys.modules)"
    loaded = set(execute(sys.executable, "-c", code).out.split())
    assert "slopguard.core.installers" in loaded
    assert not loaded & {"logging", "typer", "slopguard.core.model"}


def test_a_mistyped_command_gets_a_suggestion(run):
    result = run("scna")
    assert result.code == 2
    assert "'scan'" in result.err
