"""The shims' entry point. Installed shims import it by this name, so it must not move."""

from __future__ import annotations

import os
import sys

from slopguard.cli.main import reported
from slopguard.core.errors import UsageError, exit_at_once, prepare_streams
from slopguard.core.programs import (
    DISABLE,
    TASK_RUNNERS,
    TRAIL,
    installer_of,
    is_shim,
    is_the_installer,
    is_within_run,
    on_path,
    pass_through,
)
from slopguard.gate import guard, leave_alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import NoReturn

_EXIT_NOT_FOUND = 127

_DEEPEST = 16
_SCRIPT_RUNNERS = ("make", "gmake", "just", "sh", "bash", "zsh")
_ADDED_BY_THE_GATE = ("--proxy=", "--cert=", "--cache-dir=", "--no-cache-dir", "--timeout=")


def main() -> NoReturn:
    exit_after(lambda: launch(sys.argv[1], sys.argv[2:]))


def exit_after(work: Callable[[], int]) -> NoReturn:
    prepare_streams()
    exit_at_once(reported(work, prefix="slopguard: "))


def launch(name: str, args: Sequence[str]) -> int:
    if (program := _next_program(name, args)) is None:
        cause = "there is none on PATH behind slopguard's shim"
        print(f"slopguard: error: {name} is not installed: {cause}", file=sys.stderr)
        return _EXIT_NOT_FOUND
    if is_disabled(name):
        return leave_alone(installer_of(name), [program], args)
    if installer_of(name) in TASK_RUNNERS:
        from slopguard.installers.startup import with_rerouting

        return pass_through(*with_rerouting([program, *args], os.environ))
    runs = args if name == "uvx" or "run" in args else ()
    is_build = "build" in runs and ("-m" in runs or name == "pipx")
    if is_build or any(word.partition("@")[0] in TASK_RUNNERS for word in runs):
        from slopguard.installers.startup import rerouting_variables

        os.environ.update(rerouting_variables(os.environ))
    if name == "uv" and any(map(_may_read_uv, runs)):
        args = _with_shim_in_uv(args)
    return guard(installer_of(name), args, program=[program])


def _may_read_uv(word: str) -> bool:
    """Whether the program commonly starts uv through the variable UV."""
    return word in _SCRIPT_RUNNERS or word.endswith(".sh")


def _with_shim_in_uv(args: Sequence[str]) -> Sequence[str]:
    """uv names itself in UV for what it runs, so that `UV ?= uv` in a Makefile skips the shim."""
    position = _position_of_program(args)
    shim = next(filter(is_shim, on_path("uv", os.environ)), None)
    if not (position and shim and os.name == "posix"):
        return args
    word = args[position]
    # uv has its own message for a program that is not there.
    if _may_read_uv(word) and any(on_path(word, os.environ)):
        return [*args[:position], "/usr/bin/env", f"UV={shim}", *args[position:]]
    return args


def _position_of_program(args: Sequence[str]) -> int | None:
    if args[0] == "run" and not args[1].startswith("-"):
        return 1  # Loading the parser would double the cost of a receipt.
    from slopguard.readers.shell.invocation import parse

    command = parse("uv", args)
    is_python = command.has("module", "script", "gui-script")
    return command.program.position if command.program and not is_python else None


def is_disabled(name: str) -> bool:
    """Says so, if it is."""
    if disabled := os.environ.get(DISABLE) == "1":
        print(f"slopguard: {DISABLE}=1, so this {name} is not guarded", file=sys.stderr, flush=True)
        if is_within_run():
            from slopguard.gate import enclosing

            enclosing.reporting([name], lambda: 0, enclosing.BYPASSED)
    return disabled


def _next_program(name: str, args: Sequence[str]) -> str | None:
    """A wrapper such as pyenv's may search PATH and come back here: it is then passed over.

    The trail only chooses the program. Nothing in it can switch the guard off.
    """
    trail = os.environ.get(TRAIL, "").split()
    if len(trail) >= _DEEPEST:
        raise UsageError(f"{name} keeps calling itself through slopguard's shim; check PATH")
    command = [arg for arg in args if not arg.startswith(_ADDED_BY_THE_GATE)]
    for path in on_path(name, os.environ):
        if is_shim(path):
            continue
        # It needs no trail, so the programs that it starts see no variable of ours.
        if os.path.dirname(name) or is_the_installer(path, name):
            return path
        from zlib import crc32

        step = f"{crc32(ascii([os.path.realpath(path), command]).encode()):x}"
        if step not in trail:
            os.environ[TRAIL] = " ".join([*trail, step])
            return path
    return None
