"""The entry point, and the one place where errors become exit codes."""

from __future__ import annotations

import io
import os
import sys

from slopguard.core.errors import EXIT_BUG, EXIT_INTERRUPTED, EXIT_USAGE, UsageError

# Agents run the hook before every command, so nothing slow is imported here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

INSTALLERS = ("pip", "uv", "uvx", "poetry", "pdm", "pipx", "python")
_EXIT_BROKEN_PIPE = 141


def main() -> NoReturn:
    # Some agents deny on exit 2, so only a person at a terminal may get a usage error.
    if sys.argv[1:2] == ["hook"] and {"-h", "--help"}.isdisjoint(sys.argv) and not os.isatty(0):
        from slopguard.agents.hook import serve

        serve("".join(sys.argv[2:3]))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    if sys.argv[1:2] not in (["scan"], ["check"]):
        sys.exit(run(sys.argv[1:]))
    import gc

    # Nearly every object lives to the end, so searching for cycles is waste, at exit too.
    gc.set_threshold(200_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments)
    except UsageError as error:
        from slopguard.cli.output import say

        say(f"error: {error}")
        return EXIT_USAGE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        from slopguard.cli.output import silence_stdout

        silence_stdout()
        return _EXIT_BROKEN_PIPE
    except Exception as error:
        from slopguard.cli.crash import report_crash

        report_crash(error)
        return EXIT_BUG


def _dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0] in INSTALLERS:
        # Every later argument is the installer's, so no parser may see them.
        from slopguard.gate.run import guard

        return guard(arguments[0], arguments[1:])

    if arguments[:1] in (["scan"], ["check"]):
        from slopguard.cli import shortcut, verdicts

        parsed = shortcut.parse(arguments[0], arguments[1:])
        if parsed:
            command = verdicts.scan if arguments[0] == "scan" else verdicts.check
            return command(parsed[0], **parsed[1])

    from slopguard.cli.app import app

    try:
        app(arguments, prog_name="slopguard")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
