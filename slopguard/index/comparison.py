"""Fetches a file and its counterpart, and hands them to the reader of behaviour."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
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

MAX_FILE = 2048 * MIB
"""Of a file that must be fetched whole."""
# Of a larger zip, only the directory and the code are fetched. A platform wheel has little code.
_WHOLE_UP_TO, _PLATFORM_WHOLE_UP_TO = 2 * MIB, MIB // 4
_SLOWEST_LINE = 32 * 1024  # Bytes a second.
_MUCH_CODE = 4 * MIB

# Readings take turns, which bounds the memory. Long ones queue apart, and hold up no other.
_turns = {is_long: threading.Lock() for is_long in (False, True)}

_Opened = ArchiveContents | UnusableError | NoAnswer


class FileReader:
    """For one batch. Thread-safe."""

    def __init__(self, distributions: Distributions, lookups: Lookups, timeout: float) -> None:
        self._distributions, self._lookups, self._timeout = distributions, lookups, timeout
        self._alike: dict[object, Behaviour] = {}

    def read(
        self, new: Distribution, counterparts: Sequence[Distribution | None], deadline: float
    ) -> Iterator[Behaviour | NoAnswer]:
        """What it adds to each counterpart; for None, all that it does. It is fetched once."""
        files = {new, *filter(None, counterparts)}
        opened = dict(Workers().run(files, self._open, deadline - time.monotonic()))
        for old in counterparts:
            since = old.version if old else ""
            try:
                ours = _usable(opened[new])
                if old and not isinstance(opened[old], ArchiveContents) and self._is_inert(ours):
                    yield Behaviour(new.filename, since=since)
                    continue
                theirs = old and _usable(opened[old], f"cannot be compared, as that of {since} ")
                yield self._reading(ours, theirs, since)
            except NoCopyError as error:
                yield NoAnswer(f"has no usable copy: the file {error}")
            except UnusableError as error:
                yield Behaviour(new.filename, (), (Unread("", f"it {error}"),), since)
            except NoAnswer as error:
                yield error

    def _is_inert(self, new: ArchiveContents) -> bool:
        """Such a wheel adds nothing to any counterpart. An sdist may have changed its backend."""
        if not new.filename.endswith(".whl"):
            return False
        reading = self._reading(new, None, "")
        return not (reading.acts or reading.unread)

    def _reading(self, new: ArchiveContents, old: ArchiveContents | None, since: str) -> Behaviour:
        """A release's platform wheels mostly hold the same Python, which is read once."""
        prints = [each.fingerprint() for each in (new, old) if each]
        key = (since, *prints)
        with _turns[is_long := new.code_size > _MUCH_CODE]:
            if key in self._alike:
                return self._alike[key]._replace(filename=new.filename)
            reading = reading_of(new, old, since)
            if is_long:
                gc.collect()  # The reader's values hold one another, and the next needs the room.
            if all(prints) and all(act.trigger for act in reading.acts):  # None is about a binary.
                self._alike[key] = reading
            return reading

    def _open(self, file: Distribution, deadline: float) -> ArchiveContents | UnusableError:
        if not is_known_format(file.filename):
            return UnusableError("is in a format that slopguard does not read")
        try:
            return ArchiveContents(file.filename, self._fetch(file, deadline), deadline=deadline)
        except UnusableError as error:
            return error

    def _fetch(self, file: Distribution, deadline: float) -> ByteSource:
        def deadline_for(size: int) -> float:
            return min(time.monotonic() + self._timeout + size / _SLOWEST_LINE, deadline)

        def get(url: str, headers: Mapping[str, str], *, limit: int, **options: Any) -> Reply:
            remote = self._lookups.remote(file.source)
            ends = deadline_for(min(limit, link.size or limit))
            return remote.file(url, headers, ends, limit=limit, silence=self._timeout, **options)

        link = self._distributions.link(file, deadline_for(0))
        is_pure = file.filename.endswith(("-any.whl", ".zip"))
        whole_up_to = _WHOLE_UP_TO if is_pure else _PLATFORM_WHOLE_UP_TO
        return open_source(link, get, whole_up_to=whole_up_to, limit=MAX_FILE)


def _usable(opened: _Opened, preface: str = "") -> ArchiveContents:
    if isinstance(opened, UnusableError):
        raise type(opened)(f"{preface}{opened}")
    if isinstance(opened, NoAnswer):
        raise opened
    return opened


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
