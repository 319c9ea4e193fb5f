"""Spares the index the requests that come only from judging every use of a page or file.

Installers are told to ask again each time, so the proxy and the server reuse replies for them, for
as long as the index allows. Nothing here is a verdict: what is reused is judged afresh.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar
from urllib.parse import urlsplit

from slopguard.core import log
from slopguard.core.model import DAY
from slopguard.core.text import has_token
from slopguard.gate.proxy import Headers, ProxyReply, ProxyRequest, header
from slopguard.gate.upstream import Response, WholeResponse
from slopguard.index.pages import index_of
from slopguard.index.replies import MAX_IN_FLIGHT
from slopguard.index.workers import Workers, may_wait

LONGEST_REUSE = 600
"""Seconds. No page is reused for longer, whatever the index allows."""
REVALIDATE = b"max-age=0, must-revalidate"

_MAX_AGE = re.compile(r"(?<![\w-])max-age=(\d{1,10})\b")
_STAMP = re.compile(rb'"slopguard-(\d{1,12})-')
_MADE_UP_TAG = re.compile(rb'"slopguard-\d{1,12}-=((?:[0-9a-f]{2})*)"')
_HOLDS_A_TAG = (b"if-none-match", b"if-match", b"if-range")
_KEPT_HEADERS = (b"content-type", b"content-encoding", b"cache-control", b"etag", b"last-modified")
_VARIES_BY = (b"accept", b"accept-encoding")
# A page that was read ahead waits this long for the installer.
_JUST_ASKED_SECONDS = 120
_UNUSED_SECONDS = 30 * DAY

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


class StoredPages:
    """The proxy's pages, on disk. One that was asked for with credentials is never stored."""

    def __init__(
        self, folder: Path, seconds: int, send: Callable[[ProxyRequest], Response]
    ) -> None:
        self._folder, self._seconds, self._send = _Folder(folder), seconds, send
        self._cache: SharedCache[_StoredPage] = SharedCache(self._folder)
        self._started = time.time()
        self._examples: dict[str, ProxyRequest] = {}
        """By index, how the installer asks for a page."""

    def get(self, request: ProxyRequest) -> Response:
        if not _is_storable(request):
            return self._send(request)
        fetch, serves = partial(self._fetch, request), partial(self._serves, request)
        page = self._cache.get(_key(request), fetch, serves)
        if not page.unstorable:
            self._examples[index_of(request.url)] = request
        return page.response()

    def renew_ahead(self, like: ProxyRequest, addresses: Iterable[str]) -> None:
        """Revalidate the stale ones together. An installer would ask for one after the other."""

        def look() -> None:
            for request in (replace(like, url=address) for address in addresses):
                if (page := self._cache.peek(_key(request))) and not self._is_fresh(request, page):
                    self._read_ahead(request)
            self._folder.remove_older(self._started - _UNUSED_SECONDS)

        if _is_storable(like):
            self._cache.readers.submit(look)

    def read_ahead(self, addresses: Iterable[str]) -> None:
        """Fetch them together, once a page of their index has shown that they can be kept."""
        for address in addresses:
            if like := self._examples.get(index_of(address)):
                self._read_ahead(replace(like, url=address))

    def _read_ahead(self, request: ProxyRequest) -> None:
        fetch, is_fresh = partial(self._fetch, request), partial(self._is_fresh, request)
        self._cache.read_ahead(_key(request), fetch, is_fresh)

    def _serves(self, request: ProxyRequest, page: _StoredPage) -> bool:
        if is_fresh := self._is_fresh(request, page):
            log.debug("cache hit: page %s", request.url)
        return is_fresh

    def _is_fresh(self, request: ProxyRequest, page: _StoredPage) -> bool:
        now = time.time()
        if max(self._started, now - _JUST_ASKED_SECONDS) <= page.asked_at <= now:
            return True
        seconds = min(lifetime(page.response().header(b"cache-control")), self._seconds)
        return not _insists(request) and 0 <= now - page.made_at < seconds

    def _fetch(self, request: ProxyRequest, old: _StoredPage | None) -> _StoredPage:
        tag = header(old.headers, b"etag") if old else b""
        conditions = [(b"If-None-Match", tag)] if tag else []
        with closing(self._send(replace(request, headers=request.headers + conditions))) as reply:
            body = b"".join(reply.stream())
        kept = [(k, v) for k, v in reply.headers if k.lower() in _KEPT_HEADERS]
        now = time.time()
        made_at = now - age_in(reply.header(b"age"))
        if reply.status == 304 and old and tag:
            renewed = {key.lower() for key, _ in kept}
            kept += [(k, v) for k, v in old.headers if k.lower() not in renewed]
            return _StoredPage(kept, old.body, made_at, now)
        policy = reply.header(b"cache-control").lower()
        if reply.status == 200 and reply.is_page and not re.search("no-store|private", policy):
            return _StoredPage(kept, body, made_at, now)
        passing = WholeResponse(reply.status, reply.reason, reply.headers, body)
        return _StoredPage([], b"", made_at, now, unstorable=passing)


class _StoredPage(NamedTuple):
    headers: Headers
    body: bytes
    made_at: float
    """When the index itself last gave or confirmed it: its age in a CDN counts."""
    asked_at: float
    unstorable: Response | None = None
    """A reply that came in place of a page, or may not be kept. It goes to those who wait."""

    def response(self) -> Response:
        if self.unstorable:
            return self.unstorable
        age = (b"Age", b"%d" % max(0, time.time() - self.made_at))
        length = (b"Content-Length", b"%d" % len(self.body))
        return WholeResponse(200, b"OK", [*self.headers, age, length], self.body)


class _Folder:
    """A file for each page. One that cannot be written or read is fetched again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, key: str) -> _StoredPage | None:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            head, _, body = (self._path / key).read_bytes().partition(b"\n")
            texts, size, made_at, asked_at = json.loads(head)
            headers = [(k.encode("latin-1"), v.encode("latin-1")) for k, v in texts]
            if len(body) == size:
                return _StoredPage(headers, body, float(made_at), float(asked_at))
        return None

    def __setitem__(self, key: str, page: _StoredPage) -> None:
        path = self._path / key
        with suppress(OSError):
            if page.unstorable:
                path.unlink()
                return
            headers = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in page.headers]
            head = json.dumps([headers, len(page.body), page.made_at, page.asked_at]).encode()
            self._path.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(head + b"\n" + page.body)
            draft.replace(path)

    def remove_older(self, moment: float) -> None:
        with suppress(OSError):
            for entry in os.scandir(self._path):
                if entry.stat().st_mtime < moment:
                    os.unlink(entry)


def _key(request: ProxyRequest) -> str:
    parts = [request.url, *(header(request.headers, name) for name in _VARIES_BY)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _is_storable(request: ProxyRequest) -> bool:
    is_personal = header(request.headers, b"authorization") or header(request.headers, b"cookie")
    # The page's links would repeat a token that is in its address.
    has_secret = "?" in request.url or has_token(urlsplit(request.url).path.rsplit("/", 2)[0])
    return request.method == "GET" and not is_personal and not has_secret


def _insists(request: ProxyRequest) -> bool:
    """Whether the installer asks for a reply from the index itself, as pip before 26.2 does."""
    asked = header(request.headers, b"cache-control").lower()
    return b"max-age=0" in asked or b"no-" in asked


def briefly_fresh(headers: Headers, from_index: Response, seconds: int) -> Headers:
    """Let the installer reuse a page for as long as the index allows, up to `seconds`."""
    if not (seconds := min(lifetime(from_index.header(b"cache-control")), seconds)):
        return headers
    allowed = b"max-age=%d, must-revalidate" % seconds
    return [(k, allowed if k.lower() == b"cache-control" else v) for k, v in headers]


def stamped(headers: Headers, from_index: Response) -> Headers:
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
    return [*((k, v) for k, v in headers if k.lower() != b"etag"), (b"ETag", tag)]


def _file_lifetime(reply: Response) -> int:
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
