"""The entry point. It loads the standard library alone until it knows what is asked."""

from __future__ import annotations

import os
import sys

from slopguard.core import log, skip_httpx_command, tune_for_short_run
from slopguard.core.errors import EXIT_INTERRUPTED, UsageError, exit_at_once, prepare_streams
from slopguard.core.installers import LAUNCHERS

# Agents run the hook before every command, so nothing slow is imported here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn


def main() -> NoReturn:
    skip_httpx_command()
    # Some agents deny on exit 2, so only a person at a terminal may get a usage error.
    if sys.argv[1:2] == ["hook"] and {"-h", "--help"}.isdisjoint(sys.argv) and not os.isatty(0):
        _serve_hook("".join(sys.argv[2:3]))
    prepare_streams()
    if sys.argv[1:2] and sys.argv[1] in LAUNCHERS:
        exit_at_once(run(sys.argv[1:]))
    if sys.argv[1:2] not in (["scan"], ["check"], ["audit"]):
        sys.exit(run(sys.argv[1:]))
    tune_for_short_run()
    exit_at_once(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    return reported(lambda: _dispatch(arguments))


def reported(work: Callable[[], int], prefix: str = "") -> int:
    """The exit code. An error becomes a message."""
    try:
        log.start()
        return work()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception as error:
        from slopguard.cli.output import report_failure

        return report_failure(error, prefix)


def _serve_hook(agent: str) -> NoReturn:
    from slopguard.agents.hook import serve

    try:
        log.start()
    except UsageError as error:
        # The agent must get its answer all the same. With no stream, print would use the answer's.
        if sys.stderr:
            print(f"slopguard: {error}", file=sys.stderr, flush=True)
    serve(agent)


def _dispatch(arguments: list[str]) -> int:
    command = arguments[0] if arguments else ""
    if command in LAUNCHERS:
        # Every later argument is the installer's, so no parser may see them.
        from slopguard.gate import guard

        return guard(command, arguments[1:])
    if command == "scan":
        from slopguard.cli.scanning import scan_if_plain

        if (code := scan_if_plain(arguments[1:])) is not None:
            return code

    from slopguard.cli.app import build_app

    try:
        build_app(command)(arguments, prog_name="slopguard")
    except SystemExit as stop:
        # typer ends with code 1 at a closed pipe, which would read as a block.
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        return int(stop.code or 0)
    return 0
