"""Gathers the events of one run of the gate or a hook, stores them, and has them sent."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

from slopguard.core.model import REFUSED, Package, rules_to_record
from slopguard.core.settings import Settings
from slopguard.core.text import printable, redact
from slopguard.readers.shell.own_words import own_words
from slopguard.store.history import History
from slopguard.store.install_log import InstallEvent, InstallLog, Source

_LONGEST_TEXT = 2000
_LOCK_WAIT = 2.0
_SEND_SECONDS = 2.0


class Recorder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._settings: Settings | None = None
        self._command = self._folder = ""
        self._is_routine = False
        self._events: dict[tuple[str, str, bool], InstallEvent] = {}
        self._routine: set[str] = set()

    def begin(
        self, settings: Settings, words: Sequence[str], folder: Path, *, routine: bool = False
    ) -> None:
        """The events that follow are this command's. A `routine` one seldom installs anything."""
        self._settings, self._is_routine = settings, routine
        self._command = _stored(own_words(words))
        self._folder = _stored(str(folder))

    def add(self, package: Package, version: str, *, cached: bool = False) -> None:
        """A release has one event, or two if it is refused and then approved at the terminal."""
        assert self._settings is not None
        is_refused = package.verdict in REFUSED
        event = InstallEvent(
            key=os.urandom(16).hex(),
            time=time.time(),
            name=_stored(redact(package.name)),
            version=_stored(version),
            verdict=package.verdict,
            rules=rules_to_record(package.findings),
            source=self._source,
            command=self._command,
            folder=self._folder,
            approval=_stored(redact("; ".join(package.approval_reasons))),
            cached=cached,
            owed_to=self._settings.server_url,
        )
        self._events.setdefault((event.name, event.version, is_refused), event)
        if self._is_routine and not is_refused:
            self._routine.add(event.key)

    def amend(self, package: Package) -> None:
        """Raises the verdict of a project's events, when a later stage finds more against it."""
        for key, event in self._events.items():
            if event.name == package.name and event.verdict.severity <= package.verdict.severity:
                rules = dict.fromkeys((*event.rules, *rules_to_record(package.findings)))
                self._events[key] = event._replace(verdict=package.verdict, rules=tuple(rules))
                self._routine.discard(event.key)

    def treat_cached_as_routine(self) -> None:
        self._routine.update(event.key for event in self._events.values() if event.cached)

    def save(self, *, send: bool = True, ends: float = float("inf")) -> list[str]:
        """Returns what went wrong, and never raises. Sending stops by the monotonic time `ends`."""
        if (settings := self._settings) is None:
            return []
        history = History(wait=max(0.0, min(_LOCK_WAIT, ends - time.monotonic())))
        log, notes = InstallLog(history), []
        try:
            if self._events:
                log.add(list(self._events.values()), settings.log_days, self._routine)
            if history.trouble:
                notes.append(f"this run is not in the log: {history.trouble}")
            elif send and settings.server_url and not settings.offline:
                from slopguard.evidence.team_server import send_events  # It loads httpx.

                seconds = min(_SEND_SECONDS, ends - time.monotonic())
                notes += send_events(log, settings.server_url, settings.token, seconds)
        except Exception as error:  # The install's outcome stands, whatever happens here.
            notes.append(f"this run could not be logged ({type(error).__name__})")
        return notes if history.trouble else [*history.warnings, *notes]


def _stored(text: str) -> str:
    return printable(text[:_LONGEST_TEXT])
