"""Fetches a file and its counterpart, and hands them to the reader of behaviour."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from slopguard import behaviour
from slopguard.core.behaviour import Behaviour, Effect, Unread
from slopguard.index.archives import ByteSource, is_known_format
from slopguard.index.contents import ArchiveContents
from slopguard.index.distributions import Distribution, Distributions
from slopguard.index.downloads import NoCopyError, open_source
from slopguard.index.lookups import Lookups
from slopguard.index.replies import MIB, NoAnswer, Reply, UnusableError
from slopguard.index.workers import Workers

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
            ours, *theirs = self._open_both(list(filter(None, (new, old))))
            with _reading:
                return reading_of(ours, theirs[0] if theirs else None, since)
        except NoCopyError as error:
            raise NoAnswer(f"has no usable copy: the file {error}") from None
        except UnusableError as error:
            return Behaviour(new.filename, (), (Unread("", f"it {error}"),), since)

    def _open_both(self, files: list[Distribution]) -> Iterator[ArchiveContents]:
        opened = dict(Workers().run(files, self._open, self._deadline - time.monotonic()))
        for file in files:
            result = opened[file]
            if isinstance(result, UnusableError) and file != files[0]:
                raise type(result)(f"cannot be compared, as that of {file.version} {result}")
            if isinstance(result, Exception):
                raise result
            yield result

    def _open(self, file: Distribution, deadline: float) -> ArchiveContents | UnusableError:
        if not is_known_format(file.filename):
            return UnusableError("is in a format that slopguard does not read")
        try:
            return ArchiveContents(file.filename, self._fetch(file))
        except UnusableError as error:
            return error

    def _fetch(self, file: Distribution) -> ByteSource:
        link = self._distributions.link(file, self._deadline_for(0))

        def get(url: str, headers: Mapping[str, str], *, limit: int, **options: Any) -> Reply:
            deadline = self._deadline_for(min(limit, link.size or limit))
            remote = self._lookups.remote(file.source)
            return remote.file(
                url, headers, deadline, limit=limit, silence=self._timeout, **options
            )

        return open_source(link, get, whole_up_to=WHOLE_UP_TO, limit=MAX_FILE)

    def _deadline_for(self, size: int) -> float:
        return min(time.monotonic() + self._timeout + size / _SLOWEST_LINE, self._deadline)


def reading_of(new: ArchiveContents, old: ArchiveContents | None, since: str = "") -> Behaviour:
    """Of every way in which installers could unpack `new`."""
    views = list(new.views())
    readings = [
        behaviour.added(each, old, since) if old else behaviour.read(each) for each in views
    ]
    acts = dict.fromkeys(act for each in readings for act in each.acts)
    doubts = [doubt for each in views for doubt in each.doubts]
    unread = dict.fromkeys([*doubts, *(part for each in readings for part in each.unread)])
    gravest_first = sorted(acts, key=lambda act: list(Effect).index(act.effect))
    return Behaviour(new.filename, tuple(gravest_first), tuple(unread), since)
