"""The pip that has handed over to this process: how it was started, and what it has open.

pip names only its runner script, which does not tell the interpreter or its options.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.programs import is_the_installer, on_path
from slopguard.installers.python import installer_run, read_command

_PROC = "/proc"


class _Process(NamedTuple):
    argv: Sequence[str] = ()
    environ: Mapping[str, str] = {}
    executable: str = ""
    """With links resolved, so it has lost its virtual environment."""


def same_pip(runner: str, args: Sequence[str]) -> list[str]:
    """The start of a command that does what the caller would have done with these arguments."""
    caller = _caller(runner)
    python, words = _interpreter(caller, runner), list(caller.argv[1:])
    command = read_command(words)
    script = command.script
    is_pip = installer_run(words)[0] == "pip" or (
        script
        and (is_the_installer(script, "pip") or os.path.realpath(script) == os.path.dirname(runner))
    )
    if is_pip and words[command.end :] == list(args):
        return [python, *words[: command.end]]
    # A program has called pip as a library, and must not run a second time.
    return [python, *(each for each in command.options if each not in ("-i", "-x")), runner]


def reopen_descriptors(args: Sequence[str]) -> None:
    """pip passes on none above 2, but `-r <(command)` names one. Call this before opening files."""
    folder = f"{_PROC}/{os.getppid()}/fd"
    with suppress(OSError):
        for number in map(int, os.listdir(folder)):
            if number > 2:
                with suppress(OSError):
                    # O_PATH neither reads nor writes. Opening /dev/fd/N then does either.
                    if (opened := os.open(f"{folder}/{number}", os.O_PATH)) != number:
                        os.dup2(opened, number)
                        os.close(opened)
                    os.set_inheritable(number, True)
        return
    for _, found, number_text in (arg.rpartition("/dev/fd/") for arg in args):
        if found and number_text.isdecimal() and int(number_text) > 2:
            raise UsageError(
                f"pip cannot pass {found}{number_text} on to slopguard on this system: "
                "use a file, or start the command with `slopguard pip`"
            )


def _caller(runner: str) -> _Process:
    def words(name: str) -> list[str]:
        with open(f"{folder}/{name}", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]

    folder = f"{_PROC}/{os.getppid()}"
    with suppress(OSError):
        environ = dict(entry.partition("=")[::2] for entry in words("environ"))
        return _Process(words("cmdline"), environ, os.readlink(f"{folder}/exe"))
    try:
        import psutil
    except ImportError:  # It is not required on Linux.
        return _Process()
    with suppress(psutil.Error):
        # On Windows, programs that only start this one stand between. They have its arguments.
        for each in psutil.Process().parents():
            if runner not in (argv := each.cmdline()):
                return _Process(argv, each.environ(), each.exe())
    return _Process()


def _interpreter(caller: _Process, runner: str) -> str:
    """The caller's `sys.executable`."""
    # On macOS and Windows, an environment's Python starts the base one, and names itself here.
    if named := caller.environ.get("__PYVENV_LAUNCHER__"):
        return named
    path = next(on_path(caller.argv[0], caller.environ), "") if caller.argv else ""
    is_named = bool(path) and os.path.realpath(path) == os.path.realpath(caller.executable)
    if is_named and sys.platform != "win32":
        return path
    # It has changed its title or its folder, or is the base of an environment on Windows.
    folder = runner
    while folder != (folder := os.path.dirname(folder)):
        if os.path.isfile(os.path.join(folder, "pyvenv.cfg")):
            inside = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
            return os.path.join(folder, inside)
    if is_named:
        return path
    # To guess could install into another environment.
    raise UsageError(
        "cannot tell which Python started this pip: run `slopguard pip`, or name the Python "
        "with `pip --python`"
    )
