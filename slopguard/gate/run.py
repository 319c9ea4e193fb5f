"""The way into the gate. A command that fetches nothing pays for no more than this module."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from slopguard.errors import EXIT_INTERRUPTED, UsageError

if TYPE_CHECKING:
    from slopguard.gate.installer import Installer

INSTALLERS = {"pip": "slopguard.gate.pip"}


def guard(installer: str, args: Sequence[str]) -> int:
    """Run an installer and return the exit code. A pass-through replaces this process."""
    tool: Installer = import_module(INSTALLERS[installer])
    program = tool.locate(os.environ)
    if not tool.fetches(args):
        return _pass_through([*program, *args])
    try:
        from slopguard.gate.session import run_guarded

        return run_guarded(tool, program, list(args))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _pass_through(argv: list[str]) -> int:
    try:
        if sys.platform == "win32":  # There, exec returns to the shell at once.
            import subprocess

            return subprocess.call(argv)
        os.execv(argv[0], argv)
    except OSError as error:
        raise UsageError(f"cannot run {argv[0]}: {error.strerror}") from error
