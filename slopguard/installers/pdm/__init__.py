"""PDM: which commands fetch. Most other commands load only this module."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from slopguard.readers.shell.invocation import Invocation, parse, readings

if TYPE_CHECKING:
    from slopguard.installers.pdm.project import PdmProject

_FETCHING = {"add", "install", "sync", "update", "lock", "remove", "build", "show", "import"}
_FETCHING |= {"export", "self add", "self update"}
_PASSIVE = {"", "cache", "completion", "config", "fix", "info", "init", "new", "outdated"}
_PASSIVE |= {"python", "py", "search", "use", "venv", "self", "plugin", "list", "publish"}


def fetches(name: str, args: Sequence[str]) -> bool:
    return any(map(_fetches, readings("pdm", args)))


def _fetches(args: Sequence[str]) -> bool:
    command = parse("pdm", args)
    if not is_run(command):
        asked = {"list": "--resolve", "publish": "--no-build"}.get(command.subcommand, "")
        given = any(len(arg) > 4 and asked.startswith(arg) for arg in args)
        if command.has("help", "version"):
            return False
        if asked:
            return given == (command.subcommand == "list")
        return command.subcommand in _FETCHING
    project = project_of(args)
    return bool(project.inner_installer() or project.inline_scripts())


def project_of(args: Sequence[str]) -> PdmProject:
    from slopguard.installers.call import this_process
    from slopguard.installers.pdm.project import PdmProject

    return PdmProject(this_process("pdm", args, os.environ))


def may_run(args: Sequence[str]) -> bool:
    return any(is_run(parse("pdm", each)) for each in readings("pdm", args))


def is_run(command: Invocation) -> bool:
    """`pdm NAME` runs the project's task of that name."""
    built_in = command.subcommand in _FETCHING or command.subcommand.split(" ")[0] in _PASSIVE
    return not built_in
