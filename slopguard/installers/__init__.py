"""What slopguard knows of each installer: its command line, what it installs, how to launch it.

Every shim loads this module, so each installer's own code is imported only when it is wanted.
"""

from __future__ import annotations

import sys

from slopguard.core.installers import PROGRAMS
from slopguard.core.programs import SHIM_CODE, find_program, installer_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from slopguard.installers.call import Call
    from slopguard.installers.collector import Collector
    from slopguard.installers.plan import Plan
    from slopguard.readers.shell.invocation import Word


def locate(name: str, environ: Mapping[str, str]) -> list[str]:
    """The start of the command that runs one of `LAUNCHERS`. Raises UsageError."""
    match name:
        case "pip":
            from slopguard.installers.pip import locate
        case "python":
            from slopguard.installers.python import locate
        case _:
            return [find_program(name, environ)]
    return locate(environ)


def fetches(name: str, args: Sequence[str]) -> bool:
    """Whether the command may take packages from an index, and so must be guarded."""
    match name:
        case "pip":
            from slopguard.installers.pip import fetches
        case "pip-compile":
            return list(args) not in (["-h"], ["--help"], ["--version"])
        case "uv" | "uvx":
            from slopguard.installers.uv import fetches
        case "poetry":
            from slopguard.installers.poetry import fetches
        case "pdm":
            from slopguard.installers.pdm import fetches
        case "pipx":
            from slopguard.installers.pipx import fetches
        case "pipenv":
            from slopguard.installers.pipenv import fetches
        case "python":
            from slopguard.installers.python import fetches
        case _:
            return False
    return fetches(name, args)


def runner(name: str, args: Sequence[str]) -> tuple[str, Sequence[str]] | None:
    """The installer and its arguments, if it may start a program in an environment that stays."""
    match name:
        case "uvx":
            return name, args
        case "uv" | "poetry" | "pipenv" if "run" in args:
            return name, args
        case "pdm":
            from slopguard.installers.pdm import may_run

            return (name, args) if may_run(args) else None
        case "python":
            from slopguard.installers.python import installer_run

            return runner(*installer_run(args))
    return None


def inner_install(name: str, args: Sequence[str]) -> Sequence[str]:
    """The last arguments, if they are an install that it only starts: `poetry run pip ...`."""
    match name:
        case "pipenv":
            word = installer_at(name, args)
        case "poetry":
            from slopguard.installers.poetry import spelled_out

            word = installer_at(name, spelled_out(args))
        case "pdm":
            from slopguard.installers.pdm import project_of

            word = project_of(args).inner_installer()
        case "python":
            from slopguard.installers.python import installer_run

            return inner_install(*installer_run(args))
        case _:
            return ()
    return args[word.position :] if word else ()


def plan_of(program: Sequence[str], call: Call) -> Plan:
    """How to run a command that fetches. `program` starts it. Raises UsageError."""
    match call.name:
        case "pip":
            from slopguard.installers.pip.plan import PipPlan

            return PipPlan(program, call)
        case "pip-compile":
            from slopguard.installers.piptools import CompilePlan

            return CompilePlan(program, call)
        case "pipx":
            from slopguard.installers.pipx.plan import PipxPlan

            return PipxPlan(program, call)
        case "poetry":
            from slopguard.installers.poetry.plan import PoetryPlan

            return PoetryPlan(program, call)
        case "pdm":
            from slopguard.installers.pdm.plan import PdmPlan

            return PdmPlan(program, call)
        case "pipenv":
            from slopguard.installers.pipenv.plan import PipenvPlan

            return PipenvPlan(program, call)
        case "uv" | "uvx":
            from slopguard.installers.uv.plan import plan_for
        case "python":
            from slopguard.installers.python import plan_for
        case _:
            raise KeyError(call.name)
    return plan_for(program, call)


def collector_of(program: str) -> Callable[[Call, Collector], None] | None:
    """What reads an installer's settings and projects. Without one, only its arguments count."""
    match PROGRAMS[program].name:
        case "pip":
            from slopguard.installers.pip.plan import collect
        case "uv":
            from slopguard.installers.uv.requested import collect
        case "poetry":
            from slopguard.installers.poetry.plan import collect
        case "pdm":
            from slopguard.installers.pdm.project import collect
        case "pipx":
            from slopguard.installers.pipx.plan import collect
        case "pipenv":
            from slopguard.installers.pipenv.project import collect
        case "rye" | "pixi":
            from slopguard.installers.unguarded import collect
        case _:
            return None
    return collect


def is_install(words: Sequence[str]) -> bool:
    return bool(words) and fetches(installer_of(words[0]), words[1:])


def installer_at(name: str, args: Sequence[str]) -> Word | None:
    """The program that this installer runs (`uv run pip ...`), if that is an install too."""
    from slopguard.readers.shell.invocation import programs

    words = (each.program for each in programs(name, args))
    return next((word for word in words if word and is_install(args[word.position :])), None)


def through_gate(words: Sequence[str]) -> list[str]:
    """As a shim does: the program that the words would have run there, behind the gate."""
    return [sys.executable, "-EPc", SHIM_CODE, *words]
