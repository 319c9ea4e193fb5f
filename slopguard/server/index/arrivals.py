"""Fetches a file into the store once, while any number of clients read what has arrived.

The fetch runs at the index's pace, so a slow client holds no connection to the index.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import BinaryIO, NamedTuple

from slopguard.index.client import Stream
from slopguard.index.replies import BUSY, NoAnswer
from slopguard.index.workers import may_wait
from slopguard.server.index.store import PartialFile, Store
from slopguard.server.index.upstream import Outage
from slopguard.store.disk import cause

_CHUNK_BYTES = 64 << 10
_LEAST_BYTES_A_SECOND = 8 << 10
_ALGORITHMS = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")

_log = logging.getLogger(__name__)


class Digest(NamedTuple):
    algorithm: str
    value: str


class Wanted(NamedTuple):
    """A file, or its metadata."""

    key: str
    filename: str
    digest: Digest | None
    open: Callable[[str, Mapping[str, str]], Stream]
    """Asks the index, with a method and headers. Raises Outage."""


def digest_in(hashes: Mapping[str, object]) -> Digest | None:
    known = (Digest(each, str(hashes[each]).lower()) for each in _ALGORITHMS if hashes.get(each))
    return next(known, None)


class Arrivals:
    def __init__(self, store: Store, timeout: float) -> None:
        self._store, self._timeout = store, timeout
        self._under_way: dict[str, Arrival] = {}
        self._lock = threading.Lock()

    def of(self, wanted: Wanted) -> "Arrival":
        """Starts the fetch, unless it is under way. Raises Outage."""
        if not may_wait():
            raise Outage(f"the index {BUSY}")
        with self._lock:
            if (arrival := self._under_way.get(wanted.key)) and not arrival.failure:
                return arrival
            arrival = self._under_way[wanted.key] = Arrival(wanted, self._store, self._timeout)
        threading.Thread(target=self._fetch, args=(wanted.key, arrival), daemon=True).start()
        return arrival

    def _fetch(self, key: str, arrival: "Arrival") -> None:
        try:
            arrival.fetch()
        finally:
            with self._lock:
                if self._under_way.get(key) is arrival:
                    del self._under_way[key]


class Arrival:
    def __init__(self, wanted: Wanted, store: Store, timeout: float) -> None:
        self._wanted, self._store, self._timeout = wanted, store, timeout
        self.size = 0
        """As the index states it; 0 if it does not."""
        self.is_whole = False
        """All has arrived, and matches the digest."""
        self.failure = ""
        """What the index did wrong."""
        self._part: PartialFile | None = None
        self._has_ended = False
        self._changed = threading.Condition()

    def fetch(self) -> None:
        name, part = self._wanted.filename, None
        try:
            with closing(self._wanted.open("GET", {})) as source:
                if source.headers.get("content-encoding", "identity") != "identity":
                    return  # Installers differ on whether to decode it, so it is left to them.
                self.size = source.size
                self._part = part = PartialFile(self._store, source.size)
                for chunk in checked(source, self._wanted, self._timeout):
                    part.write(chunk)
                    with self._changed:
                        self._changed.notify_all()
            with self._changed:
                self.is_whole = True
                self._changed.notify_all()
            part.sync()
            with self._changed:
                part.keep(self._wanted.key)
                self._part = None
        except Outage as error:
            self.failure = str(error)
            _log.warning("%s could not be fetched: %s", name, error)
        except OSError as error:
            _log.warning("%s is passed on without being kept: %s", name, cause(error))
        finally:
            with self._changed:
                if part:
                    part.close()
                self._part, self._has_ended = None, True
                self._changed.notify_all()

    def open(self, whole_up_to: int) -> BinaryIO | None:
        """Waits for its start, or for all of a small file. None if it cannot be kept.

        Raises Outage.
        """

        def has_begun() -> bool:
            return self._arrived() > (0 if self.size > whole_up_to else whole_up_to)

        with self._changed:
            self._changed.wait_for(lambda: self._has_ended or self.is_whole or has_begun())
            if self.failure:
                raise Outage(self.failure)
            try:
                if self._part:
                    return open(self._part.path, "rb", buffering=0)
            except OSError:
                return None
        return self._store.open(self._wanted.key) if self.is_whole else None

    def chunks(self, file: BinaryIO) -> Iterator[bytes]:
        """Of what `open` gave. A failure ends the connection, so no part passes for the whole."""

        def has_more() -> bool:
            return self.is_whole or self._has_ended or file.tell() < self._arrived()

        while True:
            with self._changed:
                self._changed.wait_for(has_more)
                is_last = self.is_whole or self._has_ended
            if self.failure:
                raise Outage(self.failure)
            if chunk := file.read(_CHUNK_BYTES):
                yield chunk
            elif is_last:
                break
        if not self.is_whole:  # The disk has filled up.
            yield from self._rest(file.tell())

    def _arrived(self) -> int:
        return self._part.size if self._part else 0

    def _rest(self, sent: int) -> Iterator[bytes]:
        """Read from the start again, since only the whole can be checked."""
        with closing(self._wanted.open("GET", {})) as source:
            for chunk in checked(source, self._wanted):
                if sent < len(chunk):
                    yield chunk[sent:]
                sent = max(0, sent - len(chunk))


def checked(source: Stream, wanted: Wanted, timeout: float | None = None) -> Iterator[bytes]:
    """The body. The last byte of a whole file comes only once the digest matches. Raises Outage.

    After `timeout` seconds, the index must keep up a least pace.
    """
    is_plain = source.headers.get("content-encoding", "identity") == "identity"
    digest = wanted.digest if is_plain and source.status == 200 and source.has_content else None
    hasher = hashlib.new(digest.algorithm if digest else "sha256", usedforsecurity=False)
    started, received, held = time.monotonic(), 0, b""
    try:
        for chunk in source.chunks():
            hasher.update(chunk)
            received += len(chunk)
            if timeout and time.monotonic() > started + timeout + received / _LEAST_BYTES_A_SECOND:
                raise Outage(f"the index sent {wanted.filename} too slowly")
            chunk, held = held + chunk[:-1], chunk[-1:]
            if chunk:
                yield chunk
    except NoAnswer:
        raise Outage(f"the index broke off the download of {wanted.filename}") from None
    if digest and hasher.hexdigest() != digest.value:
        raise Outage(f"the index sent a {wanted.filename} that lacks the digest on its page")
    yield held
