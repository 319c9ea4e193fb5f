"""PDM as a `Launcher`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from slopguard.core.programs import find_program
from slopguard.gate import nested
from slopguard.readers.shell.invocation import Invocation, parse

if TYPE_CHECKING:
    from slopguard.collect.installs.call import Call
    from slopguard.gate.installer import Plan

_FETCHING = {"add", "install", "sync", "update", "lock", "remove", "build", "show", "import"}
_FETCHING |= {"export", "self add", "self update"}
_PASSIVE = {"", "cache", "completion", "config", "fix", "info", "init", "new", "outdated"}
_PASSIVE |= {"python", "py", "search", "use", "venv", "self", "plugin", "list", "publish"}


def locate(name: str, environ: Mapping[str, str]) -> list[str]:
    return [find_program(name, environ)]


def fetches(name: str, args: Sequence[str]) -> bool:
    command = parse("pdm", args)
    if not is_run(command):
        asked = {"list": "--resolve", "publish": "--no-build"}.get(command.subcommand, "")
        given = any(len(arg) > 4 and asked.startswith(arg) for arg in args)
        if command.has("help", "version"):
            return False
        if asked:
            return given == (command.subcommand == "list")
        return command.subcommand in _FETCHING
    from slopguard.collect.installs.pdm_project import project_here

    project = project_here(args, os.environ)
    return starts_installer(project.tasks, command, args) or bool(project.inline_scripts())


def plan(program: Sequence[str], call: Call) -> Plan:
    from slopguard.gate.pdm.planning import plan_for

    return plan_for(program, call)


def is_run(command: Invocation) -> bool:
    """`pdm NAME` runs the project's task of that name."""
    built_in = command.subcommand in _FETCHING or command.subcommand.split(" ")[0] in _PASSIVE
    return not built_in


def starts_installer(tasks: Mapping[str, object], command: Invocation, args: Sequence[str]) -> bool:
    word = command.program
    return word is not None and word.text not in tasks and nested.is_install(args[word.position :])
