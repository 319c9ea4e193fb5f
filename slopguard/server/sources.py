"""Refreshes what a replica judges by, and knows how far that can be relied on."""

import logging
import time
from dataclasses import dataclass

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY
from slopguard.core.settings import Settings
from slopguard.core.text import ago, redact
from slopguard.evidence import auto_update
from slopguard.evidence.listings import LISTS_STALE_DAYS
from slopguard.evidence.update import DENY_LISTS, Feed, feeds, refresh
from slopguard.server.database.tables import Timestamp
from slopguard.store.catalogue import stamp_of
from slopguard.store.config.deny_lists import stored_copy
from slopguard.store.config.files import Unusable, is_address, label
from slopguard.store.datasets import MALWARE, RANKS, Dataset, Unreadable

INDEX = "index"
SOURCES = (MALWARE, DENY_LISTS, INDEX)
"""Those that can tell of harm."""
_NAMES = {MALWARE: "The malware records", DENY_LISTS: "A deny list", RANKS: "The download ranks"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SourceStatus:
    """Of the replica that answers. While there is an error, alerts may be missing."""

    records_dated: Timestamp | None
    """The date of the newest malware record; null if there are none."""
    records_checked_at: Timestamp | None
    """When their source last answered."""
    errors: dict[str, str]
    """By source: `malware`, `deny-lists` or `index`."""


class Sources:
    """One thread refreshes, and any may ask for the status."""

    def __init__(self, settings: Settings) -> None:
        lists = (stored_copy(e).path if is_address(e) else e for e in settings.deny_lists)
        self._files = [str(each) for each in (Dataset(MALWARE).path, *lists)]
        self._etags: dict[str, str] = {}
        self._checked_at = 0.0
        self.lists_as_of = 0.0
        """The copies of the deny lists were all current at this time."""
        self._errors = dict.fromkeys(SOURCES, "")
        self._errors[INDEX] = "The server has not yet finished its first check of what it served."

    def refresh(self, settings: Settings) -> None:
        at_hand = [e for e in feeds(settings) if not (settings.offline and is_address(e.source))]
        for kind in _NAMES:  # Ranks come last: they tell of no harm, and their source may be slow.
            if kind == RANKS and not auto_update.due([RANKS]):
                self._errors[kind] = ""
                continue
            started = time.time()
            faults = [self._fetch(each, settings) for each in at_hand if each.kind == kind]
            self._errors[kind] = next(filter(None, faults), "")
            if kind == DENY_LISTS and not self._errors[kind]:
                self.lists_as_of = started
        errors = self._errors | self.status().errors
        for kind in _NAMES:
            if errors.get(kind):
                _log.warning("slopguard: %s", errors[kind])

    def stamp(self) -> object:
        """Changes with the malware records and the deny lists."""
        return tuple(map(stamp_of, self._files))

    def note_index(self, error: str) -> None:
        """After asking the index about what was served. Empty if it answered for all."""
        self._errors[INDEX] = error
        if error:
            _log.warning("slopguard: %s", error)

    def status(self) -> SourceStatus:
        errors, now = dict(self._errors), time.time()
        try:
            about, remark = Dataset(MALWARE).about(), "The server has no malware records."
        except Unreadable as damage:
            about, remark = None, f"The stored malware records cannot be read: {damage}."
        if about:
            is_stale = now - about.dated > LISTS_STALE_DAYS * DAY
            age = f"The newest malware record is from {ago(about.dated, now)}."
            remark = age if is_stale or errors[MALWARE] else ""
        errors[MALWARE] = f"{errors[MALWARE]} {remark}".strip()
        return SourceStatus(
            about.dated if about else None,
            max(about.fetched_at, self._checked_at) if about else None,
            {source: errors[source] for source in SOURCES if errors[source]},
        )

    def _fetch(self, feed: Feed, settings: Settings) -> str:
        """Why it failed, if it did."""
        try:
            refresh(feed, settings, etags=self._etags)
        except (Unusable, UsageError) as fault:
            return redact(
                f"{_NAMES[feed.kind]} could not be refreshed: {label(feed.source)} {fault}."
            )
        if feed.kind == MALWARE:
            self._checked_at = time.time()
        return ""
