"""Fetches a file and its counterpart, and hands them to the reader of behaviour."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from typing import Any

from slopguard import behaviour
from slopguard.core.behaviour import Behaviour, Effect, Unread
from slopguard.index.archives import ByteSource, is_known_format
from slopguard.index.contents import ArchiveContents
from slopguard.index.distributions import Distribution, Distributions
from slopguard.index.downloads import open_source
from slopguard.index.lookups import Lookups
from slopguard.index.replies import MIB, NoAnswer, Reply, UnusableError

WHOLE_UP_TO = 2 * MIB
"""Of a larger zip, only the directory and the code are fetched."""
MAX_FILE = 2048 * MIB
"""Of a file that must be fetched whole."""
_SLOWEST_LINE = 32 * 1024  # Bytes a second.

# Python 3.11's parser is not thread-safe, and one tree at a time bounds the memory.
_reading = threading.Lock()


class Comparison:
    def __init__(
        self, distributions: Distributions, lookups: Lookups, timeout: float, deadline: float
    ) -> None:
        self._distributions, self._lookups = distributions, lookups
        self._timeout, self._deadline = timeout, deadline

    def read(self, new: Distribution, old: Distribution | None) -> Behaviour:
        """Raises NoAnswer where another try may succeed."""
        since = old.version if old else ""
        try:
            ours = self._open(new, "it")
            theirs = self._open(old, f"its counterpart in {since}") if old else None
            with _reading:
                return reading_of(ours, theirs, since)
        except UnusableError as error:
            return Behaviour(new.filename, unread=(Unread("", str(error)),), since=since)

    def _open(self, file: Distribution, called: str) -> ArchiveContents:
        try:
            if not is_known_format(file.filename):
                raise UnusableError("is in a format that slopguard does not read")
            return ArchiveContents(file.filename, self._fetch(file))
        except UnusableError as error:
            raise UnusableError(f"{called} {error}") from None

    def _fetch(self, file: Distribution) -> ByteSource:
        link = self._distributions.link(file, self._deadline_for(0))

        def get(url: str, headers: Mapping[str, str], *, limit: int, **options: Any) -> Reply:
            deadline = self._deadline_for(min(limit, link.size or limit))
            remote = self._lookups.remote(file.source)
            return remote.file(
                url, headers, deadline, limit=limit, silence=self._timeout, **options
            )

        try:
            return open_source(link, get, whole_up_to=WHOLE_UP_TO, limit=MAX_FILE)
        except UnusableError as error:  # Not cached: the index may mend it.
            raise NoAnswer(f"has no usable copy of {file.version}: the file {error}") from None

    def _deadline_for(self, size: int) -> float:
        return min(time.monotonic() + self._timeout + size / _SLOWEST_LINE, self._deadline)


def reading_of(new: ArchiveContents, old: ArchiveContents | None, since: str = "") -> Behaviour:
    """Of every way in which installers could unpack `new`."""
    readings = [
        behaviour.added(each, old, since) if old else behaviour.read(each)
        for each in filter(None, (new, new.otherwise()))
    ]
    acts = dict.fromkeys(act for each in readings for act in each.acts)
    doubts = (each for each in new.doubts if not (old and each in old.doubts))
    unread = dict.fromkeys([*doubts, *(part for each in readings for part in each.unread)])
    gravest_first = sorted(acts, key=lambda act: list(Effect).index(act.effect))
    return Behaviour(new.filename, tuple(gravest_first), tuple(unread), since)
