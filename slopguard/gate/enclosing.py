"""What passes between `slopguard run` and the installs that its command makes.

A run has a private folder with its shims, its settings and a record. The folder is known by its
place on PATH or in PIP_PYTHON, since tox and its like drop every variable that they do not know.
"""

from __future__ import annotations

import os
import sys
from io import FileIO

from slopguard.core.errors import EXIT_BLOCKED, EXIT_UNVERIFIED
from slopguard.core.programs import RUN_PREFIX

# A receipt's whole cost is less than that of loading json or contextlib.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

SHIMS = "bin"
RECORD = "record"
"""A line of JSON for each thing that happened: its kind, and for a fault the command and cause."""
SETTINGS = "settings"
"""Variables, each as NAME=VALUE and a zero byte."""
STARTED, BLOCKED, UNCHECKED, BYPASSED = "started", "blocked", "unchecked", "bypassed"
REHEARSAL = "SLOPGUARD_DOCTOR"
"""Set for the canary's installs, whose refusal is no fault of a run."""

refusals: list[str] = []
"""Why this process refused. The exit code cannot tell: an installer's own failure gives 1 too."""
_records: list[FileIO] = []


def folders() -> list[str]:
    """Those of the runs that enclose this process, the innermost first."""
    if REHEARSAL in os.environ:
        return []
    launcher = os.environ.get("PIP_PYTHON", "")
    places = [*os.environ.get("PATH", "").split(os.pathsep), os.path.dirname(launcher)]
    # Only as the parent of its shims: a project may take such a name, and have `.venv/bin` on PATH.
    parents = dict.fromkeys(folder for folder, name in map(os.path.split, places) if name == SHIMS)
    found = (each for each in parents if os.path.basename(each).startswith(RUN_PREFIX))
    return [each for each in found if os.path.isfile(os.path.join(each, RECORD))]


def reporting(command: Sequence[str], install: Callable[[], int], kind: str = "") -> int:
    """Run `install` under the innermost run's settings, and tell every run how it went."""
    try:
        for folder in folders():
            _join(folder)
        if kind:
            note(kind)
        try:
            code = install()
        except Exception as error:
            from slopguard.core.text import redact

            note(UNCHECKED, command, redact(str(error)) or type(error).__name__)
            raise
        if refusals and code in (EXIT_BLOCKED, EXIT_UNVERIFIED):
            note(BLOCKED if code == EXIT_BLOCKED else UNCHECKED, command, refusals[-1])
        return code
    finally:
        while _records:
            _records.pop().close()


def note(kind: str, command: Sequence[str] = (), cause: str = "") -> None:
    line = f'["{kind}", "", ""]'
    if cause:
        import json

        from slopguard.readers.shell.own_words import own_words

        line = json.dumps([kind, own_words(command), cause])
    for record in _records:
        record.write(f"{line}\n".encode())


def _join(folder: str) -> None:
    try:
        with open(os.path.join(folder, SETTINGS), "rb") as file:
            for entry in filter(None, os.fsdecode(file.read()).split("\0")):
                os.environ.setdefault(*entry.split("=", 1))
        _records.append(FileIO(os.path.join(folder, RECORD), "a"))
    except FileNotFoundError:  # That run has just ended.
        return
    lock(_records[-1], exclusive=False)


def lock(record: FileIO, *, exclusive: bool) -> None:
    """Each install shares the lock while it works, so a run can wait for them all."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(record, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
