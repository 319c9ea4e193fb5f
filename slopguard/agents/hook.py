"""One run of `slopguard hook`. Agents go ahead after a crash or a timeout, so it has neither."""

from __future__ import annotations

import _thread
import os
import re
import sys
import time

from slopguard.agents.events import (
    AGENTS,
    HOLD,
    HookEvent,
    Ruling,
    answer,
    decode,
    json_table,
    salvage_command,
)
from slopguard.agents.precheck import is_everyday, may_matter
from slopguard.core import tune_for_short_run
from slopguard.core.installers import ANY_PROGRAM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


_SECONDS_VARIABLE = "SLOPGUARD_HOOK_TIMEOUT"
_DEFAULT_SECONDS, _MOST_SECONDS = 10.0, 3600.0
_MOST_BYTES = 64 << 20
_UNPARSED = HOLD, "This command may install something, and could not be checked."
_INSTALLING = (
    rf"(?i)\b(?:{ANY_PROGRAM})[\d.]{{0,5}}\b[^\n;&|]{{0,200}}?"
    r"\b(?:install|add|sync|download|wheel|inject|run)\b|\buvx\s"
)


def serve(agent: str) -> NoReturn:
    run = Run(agent, _seconds())
    tune_for_short_run()
    finished = _thread.allocate_lock()
    finished.acquire()

    def work() -> None:
        try:
            run.read()
            run.decide()
        except BaseException as error:
            _complain(f"the hook failed with {type(error).__name__}")
        finally:
            finished.release()

    try:
        if agent not in AGENTS:
            _complain(f"`hook` takes one of {', '.join(AGENTS)}; the event's form was used")
        _thread.start_new_thread(work, ())
        finished.acquire(timeout=max(0.0, run.ends - time.monotonic()))
    finally:
        try:
            os.write(1, run.answer().encode())
        finally:
            os._exit(0)  # A look-up or a read may still be waiting.


class Run:
    """What is known so far, so that there is an answer at any moment."""

    def __init__(self, agent: str, seconds: float = _DEFAULT_SECONDS) -> None:
        self.agent = agent
        self.ends = time.monotonic() + seconds
        self.data = bytearray()
        self.event: HookEvent | None = None
        self.ruling = Ruling(_UNPARSED)

    def read(self) -> None:
        """Stops at a whole event, since the stream may never be closed."""
        try:
            while len(self.data) < _MOST_BYTES and (chunk := os.read(0, 1 << 20)):
                self.data += chunk
                if chunk.rstrip().endswith(b"}") and json_table(decode(self.data)) is not None:
                    return
        except OSError:
            return

    def decide(self) -> None:
        text = decode(self.data)
        payload = json_table(text)
        self.event = event = HookEvent(self.agent, payload or {"command": salvage_command(text)})
        if not event.is_edit and _is_harmless(event):
            self.ruling.pending = None
            return
        from slopguard.agents.review import review

        review(event, self.ruling, self.ends, damaged=payload is None)

    def answer(self) -> str:
        event = self.event or HookEvent(self.agent, {"command": salvage_command(decode(self.data))})
        ruling = self.ruling.copy()
        is_cleared = ruling.pending == _UNPARSED and not re.search(_INSTALLING, event.command)
        if ruling.pending and not is_cleared:
            ruling.add(*ruling.pending)
        return answer(event, ruling)


def _is_harmless(event: HookEvent) -> bool:
    if not may_matter(event.command):
        return True
    try:
        return event.dialect == "posix" and is_everyday(event.command, event.folder)
    except (OSError, ValueError):
        return False


def _seconds() -> float:
    given = os.environ.get(_SECONDS_VARIABLE, "").strip()
    try:
        if 0 < (seconds := float(given or _DEFAULT_SECONDS)) <= _MOST_SECONDS:
            return seconds
    except ValueError:
        pass
    _complain(f"{_SECONDS_VARIABLE} is not a number of seconds; using {_DEFAULT_SECONDS:g}")
    return _DEFAULT_SECONDS


def _complain(message: str) -> None:
    try:
        if sys.stderr:
            print(f"slopguard: {message}", file=sys.stderr, flush=True)
    except (OSError, ValueError):
        return
