"""The pip that has handed over to this process: how it was started, and what it has open.

pip names only its runner script, which does not tell the interpreter or its options.
"""

from __future__ import annotations

import os
import sys

from slopguard.core.errors import UsageError
from slopguard.core.programs import (
    LAUNCHER,
    PYTHON,
    installer_of,
    is_the_installer,
    on_path,
    prefix_of,
)
from slopguard.installers.python import installer_run, read_command

# Every pip command loads this module, so it imports little.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import psutil

_PROC = "/proc"
_ENDS_EARLY = (
    "this program calls pip in its own process, and pip will exit there instead of returning; "
    "if the program has more to do, start it with `slopguard run --`"
)
_UNKNOWN_PYTHON = (
    "cannot tell which Python started this pip: run `slopguard pip`, or name the Python "
    "with `pip --python`"
)


def same_pip(runner: str, args: Sequence[str]) -> list[str]:
    """The start of a command that does what the caller would have done with these arguments."""
    argv, environ, executable = _caller(runner)
    python, words = _interpreter(argv, environ, executable, runner), argv[1:]
    command = read_command(words)
    script = command.script
    is_pip = installer_run(words)[0] == "pip" or (
        script
        and (is_the_installer(script, "pip") or os.path.realpath(script) == os.path.dirname(runner))
    )
    if is_pip and words[command.end :] == list(args):
        return [python, *words[: command.end]]
    # A program has called pip as a library, and must not run a second time.
    returns = "SLOPGUARD_REROUTE" in environ  # The rerouting catches pip's exit.
    if argv and not (is_pip or returns) and words[command.end :] != list(args):
        print(f"slopguard: {_ENDS_EARLY}", file=sys.stderr, flush=True)
    return [python, *(each for each in command.options if each not in ("-i", "-x")), runner]


def reopen_descriptors(args: Sequence[str]) -> None:
    """pip passes on none above 2, but `-r <(command)` names one. Call this before opening files."""
    folder = _proc("fd")
    if os.access(folder, os.R_OK):
        for number in filter(lambda each: each > 2, map(int, os.listdir(folder))):
            try:
                # O_PATH neither reads nor writes. Opening /dev/fd/N then does either.
                opened = os.open(f"{folder}/{number}", os.O_PATH)
            except OSError:  # pip has closed it meanwhile.
                continue
            if opened != number:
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


def restore_variables() -> None:
    """The launcher is a script, and dash drops variables with such names as PIP_INDEX-URL."""
    if os.path.exists(_proc("exe")):
        for name, value in _first_environ().items():
            if name and not (name.isascii() and name.isidentifier()):
                os.environ.setdefault(name, value)


def _proc(name: str) -> str:
    return f"{_PROC}/{os.getppid()}/{name}"


def _words(name: str) -> list[str]:
    with open(_proc(name), "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def _first_environ() -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in _words("environ") if "=" in entry)


def _caller(runner: str) -> tuple[list[str], Mapping[str, str], str]:
    """Its command line, its first environment, and its program, with links resolved."""
    if os.path.exists(program := _proc("exe")):
        return _words("cmdline"), _first_environ(), os.readlink(program)
    try:
        import psutil
    except ImportError:  # It is not required on Linux.
        return [], {}, ""
    from contextlib import suppress

    with suppress(psutil.Error):
        # Not by `parent()`: it gives up at the lowest id, which under Wine may be any process's.
        each = psutil.Process()
        while True:
            each = psutil.Process(each.ppid())
            argv = each.cmdline()
            if sys.platform != "win32":
                # macOS hides the environment of some signed programs.
                return argv, each.environ() or os.environ, each.exe()
            # Programs that only start this one stand between. They name the launcher.
            elif not any(word.endswith(LAUNCHER) for word in argv):  # noqa: RET505 (for mypy)
                return argv, each.environ(), _windows_python(each)
    return [], {}, ""


if sys.platform == "win32":

    def _windows_python(process: psutil.Process) -> str:
        """An environment's python.exe only starts the base one, with the same arguments."""
        import psutil

        from slopguard.core.windows import program_of

        outer = program_of(process.ppid())
        if (
            installer_of(outer) in ("python", "pythonw")
            and _is_environment(prefix_of(outer))
            and psutil.Process(process.ppid()).cmdline()[1:] == process.cmdline()[1:]
        ):
            return outer
        return program_of(process.pid)


def _is_environment(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "pyvenv.cfg"))


def _interpreter(argv: list[str], environ: Mapping[str, str], executable: str, runner: str) -> str:
    """The caller's `sys.executable`."""
    if sys.platform == "win32" and installer_of(executable) in ("python", "pythonw"):
        return executable
    # pip may be borrowed from another environment, so its own place is not enough to go by.
    if sys.platform == "win32" and not executable:
        raise UsageError(_UNKNOWN_PYTHON)
    # On macOS, an environment's Python starts the base one, and names itself here.
    if named := environ.get("__PYVENV_LAUNCHER__"):
        return named
    path = next(on_path(argv[0], environ), "") if argv else ""
    is_named = bool(path) and os.path.realpath(path) == os.path.realpath(executable)
    may_be_base = ".app/Contents/MacOS/" in path
    if is_named and not may_be_base:
        return path
    # It has changed its title or its folder, or is the base of an environment.
    folder = runner
    while folder != (folder := os.path.dirname(folder)):
        if _is_environment(folder):
            return os.path.join(folder, PYTHON)
    if is_named:
        return path
    # To guess could install into another environment.
    raise UsageError(_UNKNOWN_PYTHON)
