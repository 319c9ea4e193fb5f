"""What passes between `slopguard run` and the installs that its command makes.

A run has a private folder with its shims, its settings and a record. The folder is known by its
place on PATH or in PIP_PYTHON, since tox and its like drop every variable that they do not know.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from io import FileIO

from slopguard.core.errors import EXIT_BLOCKED, EXIT_UNVERIFIED
from slopguard.core.programs import RUN_PREFIX

RECORD = "record"
"""A line of JSON for each thing that happened: its kind, and for a fault the command and cause."""
SETTINGS = "settings"
STARTED, BLOCKED, UNCHECKED, BYPASSED = "started", "blocked", "unchecked", "bypassed"
REHEARSAL = "SLOPGUARD_DOCTOR"
"""Set for the canary's installs, whose refusal is no fault of a run."""

refusals: list[str] = []
"""Why this process refused. The exit code cannot tell: an installer's own failure gives 1 too."""


def folders() -> list[str]:
    """Those of the runs that enclose this process, the innermost first."""
    if REHEARSAL in os.environ:
        return []
    places = [*os.get_exec_path(), os.environ.get("PIP_PYTHON", "")]
    parts = (place.rpartition(os.sep + RUN_PREFIX) for place in places)
    found = (head + mark + tail.partition(os.sep)[0] for head, mark, tail in parts if mark)
    return [each for each in dict.fromkeys(found) if os.path.isfile(os.path.join(each, RECORD))]


def reporting(command: Sequence[str], install: Callable[[], int], kind: str = "") -> int:
    """Run `install` under the innermost run's settings, and tell every run how it went."""
    with ExitStack() as stack:
        records = []
        for folder in folders():
            with suppress(FileNotFoundError):  # That run has just ended.
                with open(os.path.join(folder, SETTINGS), encoding="utf-8") as file:
                    for name, value in json.load(file).items():
                        os.environ.setdefault(name, value)
                records.append(stack.enter_context(FileIO(os.path.join(folder, RECORD), "a")))
                lock(records[-1], exclusive=False)

        def note(kind: str, cause: str = "") -> None:
            line = json.dumps([kind, _shown(command) if cause else "", cause])
            for record in records:
                record.write(f"{line}\n".encode())

        if kind:
            note(kind)
        try:
            code = install()
        except Exception as error:
            note(UNCHECKED, _shown_error(error))
            raise
        if refusals and code in (EXIT_BLOCKED, EXIT_UNVERIFIED):
            note(BLOCKED if code == EXIT_BLOCKED else UNCHECKED, refusals[-1])
        return code


def lock(record: FileIO, *, exclusive: bool) -> None:
    """Each install shares the lock while it works, so a run can wait for them all."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(record, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)


def _shown(command: Sequence[str]) -> str:
    from slopguard.readers.shell.own_words import own_words

    return own_words(command)


def _shown_error(error: Exception) -> str:
    from slopguard.core.text import redact

    return redact(str(error)) or type(error).__name__
