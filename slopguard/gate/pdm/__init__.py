"""PDM as a `Launcher`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from slopguard.core.programs import find_program
from slopguard.gate.pdm.commands import FETCHING, is_run, starts_installer
from slopguard.readers.shell.invocation import parse

if TYPE_CHECKING:
    from slopguard.collect.installs.call import Call
    from slopguard.gate.installer import Plan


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
        return command.subcommand in FETCHING
    from slopguard.collect.installs.pdm_project import project_here

    project = project_here(args, os.environ)
    return starts_installer(project.tasks, command, args) or bool(project.inline_scripts())


def plan(program: Sequence[str], call: Call) -> Plan:
    from slopguard.gate.pdm.planning import plan_for

    return plan_for(program, call)
