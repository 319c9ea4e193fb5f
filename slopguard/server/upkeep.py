"""What a replica does by itself: refresh its data, judge again, announce, and delete old events."""

import logging
import threading
import time
from collections.abc import Callable

from slopguard.core.model import DAY
from slopguard.server import webhook
from slopguard.server.database import events
from slopguard.server.rejudging import ask_index_and_rejudge, rejudge
from slopguard.server.team import Team

# SQLite has one writer, and an install that waits for it tries again only every 0.1 seconds.
_DELETED_AT_ONCE = 500
_PAUSE_SECONDS = 0.25

_TICK_SECONDS = 2.0
_RETRY_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._stopped = threading.Event()
        self._judged_with: object = None

    def start(self) -> None:
        jobs = {
            self._refresh_data: self._team.options.refresh_seconds,
            self._ask_index: self._team.options.refresh_seconds,
            self._delete_old_events: self._team.options.refresh_seconds,
            self._follow_changes: _TICK_SECONDS,
            self._announce: _TICK_SECONDS,
        }
        for job, seconds in jobs.items():
            threading.Thread(target=self._repeat, args=(job, seconds), daemon=True).start()

    def close(self) -> None:
        self._stopped.set()

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        while not self._stopped.is_set():
            try:
                job()
            except Exception:  # The database may be down for a while, and the job must go on.
                _log.exception("slopguard: a background job failed, and will run again")
                self._stopped.wait(_RETRY_SECONDS)
            self._stopped.wait(seconds)

    def _refresh_data(self) -> None:
        self._team.sources.refresh(self._team.policy().settings)

    def _ask_index(self) -> None:
        error = "The check of what was served failed; the server's log has the cause."
        try:
            error = ask_index_and_rejudge(self._team)
        finally:
            self._team.sources.note_index(error)

    def _delete_old_events(self) -> None:
        if (days := self._team.options.keep_events_days) is None:
            return
        before = time.time() - days * DAY
        while events.delete_some(self._team.database, before, _DELETED_AT_ONCE):
            if self._stopped.wait(_PAUSE_SECONDS):
                return

    def _follow_changes(self) -> None:
        """New data or a new denial is applied at once, to all that was ever fetched."""
        state = (self._team.sources.stamp(), self._team.policy().revision)
        if state == self._judged_with:
            return
        rejudge(self._team)
        self._judged_with = state

    def _announce(self) -> None:
        team = self._team
        settings = team.policy().settings
        if not settings.webhook_url or settings.offline:
            return
        if fault := webhook.announce(team.database, settings.webhook_url, team.options.public_url):
            _log.warning("slopguard: the webhook %s; it will be called again", fault)
            self._stopped.wait(_RETRY_SECONDS)
