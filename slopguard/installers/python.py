"""`python -m INSTALLER` is guarded as that installer is. Any other use fetches nothing."""

from __future__ import annotations

import os

from slopguard import installers
from slopguard.core.errors import UsageError
from slopguard.core.installers import GUARDED
from slopguard.core.programs import find_program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from slopguard.installers.call import Call
    from slopguard.installers.plan import Plan

_MODULES = {each.name + ending: each.name for each in GUARDED for ending in ("", ".__main__")}
_MODULES |= {"poetry.console.application": "poetry", "pipx.main": "pipx"}


class PythonCommand:
    """No named tuple: every `uv run python` would pay for loading `typing`."""

    def __init__(self, options: list[str], module: str, script: str, end: int) -> None:
        self.options = options
        """The interpreter's own, one to a word."""
        self.module, self.script = module, script
        self.end = end
        """Where the arguments of the module or the script begin."""


def locate(environ: Mapping[str, str]) -> list[str]:
    try:
        return [find_program("python", environ)]
    except UsageError:
        return [find_program("python3", environ)]


def fetches(name: str, args: Sequence[str]) -> bool:
    return installers.fetches(*installer_run(args))


def installer_run(args: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The installer that python would run, or "", and its arguments."""
    command = read_command(args)
    rest = args[command.end :]
    if command.module == "piptools" and list(rest[:1]) == ["compile"]:
        return "pip-compile", rest[1:]
    return _MODULES.get(command.module, ""), rest


def plan_for(program: Sequence[str], call: Call) -> Plan:
    installer, rest = installer_run(call.args)
    start, environ = len(call.args) - len(rest), call.environ
    prefix = os.path.dirname(os.path.dirname(program[0]))
    if installer == "uv" and os.path.isfile(os.path.join(prefix, "pyvenv.cfg")):
        environ = {"VIRTUAL_ENV": prefix, **environ}  # As uv's module does before it starts uv.
    made = installers.plan_of(
        [*program, *call.args[:start]],
        call._replace(name=installer, args=call.args[start:], environ=environ),
    )
    # A name that the user corrects is replaced in the whole command line, not in this part.
    for positions in made.request.arguments.values():
        positions[:] = [start + position for position in positions]
    return made


def read_command(args: Sequence[str]) -> PythonCommand:
    options: list[str] = []
    words = enumerate(args, 1)
    for after, word in words:
        if word == "--check-hash-based-pycs":
            options += word, next(words, (0, ""))[1]
            continue
        if word == "-" or word.startswith("--") or not word.startswith("-"):
            return PythonCommand(options, "", word, after)
        for place, letter in enumerate(word[1:], 2):
            if letter not in "cmWX":
                options.append(f"-{letter}")
                continue
            end, value = (after, word[place:]) if word[place:] else next(words, (0, ""))
            if letter in "cm":
                return PythonCommand(options, value if letter == "m" else "", "", end)
            options += f"-{letter}", value
            break
    return PythonCommand(options, "", "", 0)
