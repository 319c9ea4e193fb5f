"""Spares the index the requests that come only from judging every use of a page or file.

Installers are told to ask again each time, so the proxy and the server reuse replies for them, for
as long as the index allows. Nothing here is a verdict: what is reused is judged afresh.
"""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from slopguard.gate.messages import Headers, ProxyReply, ProxyRequest, header, with_header
from slopguard.index.replies import MAX_IN_FLIGHT
from slopguard.index.workers import Workers, may_wait

LONGEST_REUSE = 600
"""Seconds. No page is reused for longer, whatever the index allows."""
REVALIDATE = b"max-age=0, must-revalidate"

_MAX_AGE = re.compile(r"(?<![\w-])max-age=(\d{1,10})\b")
_STAMP = re.compile(rb'"slopguard-(\d{1,12})-')
_MADE_UP_TAG = re.compile(rb'"slopguard-\d{1,12}-=((?:[0-9a-f]{2})*)"')
_HOLDS_A_TAG = (b"if-none-match", b"if-match", b"if-range")

Value = TypeVar("Value")


class _Store(Protocol):
    def get(self, key: Any, /) -> Any: ...

    def __setitem__(self, key: Any, value: Any, /) -> None: ...


class SharedCache(Generic[Value]):
    """Of the threads that want a value, the first makes it, and all get its result or failure."""

    def __init__(self, store: _Store, readers: int = MAX_IN_FLIGHT) -> None:
        """`readers` is the number of threads that read ahead."""
        self._store = store
        self._pending: dict[Hashable, Future[Value]] = {}
        self._lock = threading.Lock()
        self.readers = Workers(readers)

    def get(
        self,
        key: Hashable,
        make: Callable[[Value | None], Value],
        is_usable: Callable[[Value], bool],
    ) -> Value:
        """`make` gets the stale value, if there is one."""
        with self._lock:
            kept: Value | None = self._store.get(key)
            if kept is not None and is_usable(kept):
                return kept
            is_first = key not in self._pending
            pending = self._pending.setdefault(key, Future())
        if not is_first:
            return pending.result() if may_wait() else make(kept)
        try:
            value = make(kept)
            with self._lock, suppress(ValueError):  # It is larger than the whole store.
                self._store[key] = value
            pending.set_result(value)
        except BaseException as error:
            pending.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._pending[key]
        return value

    def read_ahead(
        self,
        key: Hashable,
        make: Callable[[Value | None], Value],
        is_usable: Callable[[Value], bool],
    ) -> None:
        """A failure is dropped: the installer's own request meets it again."""
        self.readers.submit(partial(self.get, key, make, is_usable))

    def peek(self, key: Hashable) -> Value | None:
        with self._lock:
            kept: Value | None = self._store.get(key)
            return kept


def lifetime(cache_control: str) -> int:
    """The seconds for which the index lets a reply be reused."""
    found = _MAX_AGE.search(policy := cache_control.lower())
    return int(found[1]) if found and "no-cache" not in policy and "no-store" not in policy else 0


def age_in(age: str) -> int:
    """The seconds that a reply has spent in a CDN, from its `Age` header."""
    return int(age[:12]) if age.isdecimal() else 0


def briefly_fresh(headers: Headers, from_index: ProxyReply, seconds: int) -> Headers:
    """Let the installer reuse a page for as long as the index allows, up to `seconds`."""
    if not (seconds := min(lifetime(from_index.header(b"cache-control")), seconds)):
        return headers
    return with_header(headers, b"Cache-Control", b"max-age=%d, must-revalidate" % seconds)


def stamped(headers: Headers, from_index: ProxyReply) -> Headers:
    """Write into a file's ETag until when the index lets the file be reused.

    The installer sends the tag back, so the proxy can answer 304 with nothing stored of its own.
    """
    seconds, age = _file_lifetime(from_index), from_index.header(b"age") or "0"
    if not (seconds and age.isdecimal()):
        return headers
    if b'"' not in (tag := header(headers, b"etag")):
        # pip keeps a file that it must ask about only if it has a tag, and many mirrors give none.
        tag = b'"=%s"' % (tag or header(headers, b"last-modified")).hex().encode()
    tag = tag.replace(b'"', b'"slopguard-%d-' % max(0, time.time() + seconds - age_in(age)), 1)
    return with_header(headers, b"ETag", tag)


def _file_lifetime(reply: ProxyReply) -> int:
    policy, expires = reply.header(b"cache-control").lower(), reply.header(b"expires")
    if not expires or re.search("max-age|no-cache|no-store", policy):
        return lifetime(policy)
    from email.utils import parsedate_to_datetime

    try:
        left = parsedate_to_datetime(expires) - parsedate_to_datetime(reply.header(b"date"))
    except (ValueError, TypeError, OverflowError):
        return 0
    return max(0, int(left.total_seconds()))


def unstamped(headers: Headers) -> Headers:
    """With the index's own validators. A tag that stood for a date is none to If-None-Match."""
    own = []
    for key, value in headers:
        if key.lower() not in _HOLDS_A_TAG:
            own.append((key, value))
        elif not (made_up := _MADE_UP_TAG.fullmatch(value)):
            own.append((key, _STAMP.sub(b'"', value)))
        elif validator := bytes.fromhex(made_up[1].decode()):
            is_date = validator.endswith(b" GMT")
            own += [] if is_date and key.lower() != b"if-range" else [(key, validator)]
    return own


def not_modified(request: ProxyRequest) -> ProxyReply | None:
    """A 304, if the request's stamp still holds. Only for a file that has been admitted."""
    tag = header(request.headers, b"if-none-match")
    stamp = _STAMP.search(tag)
    insists = header(request.headers, b"cache-control")
    if not stamp or insists or request.method != "GET" or int(stamp[1]) <= time.time():
        return None
    return ProxyReply(304, b"Not Modified", [(b"ETag", tag), (b"Cache-Control", REVALIDATE)])
