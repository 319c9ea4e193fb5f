"""The proxy's pages, on disk, for as long as the index allows. Each use is judged afresh."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from slopguard.core import log
from slopguard.core.model import DAY
from slopguard.core.text import has_token
from slopguard.gate.caching import SharedCache, age_in, lifetime
from slopguard.gate.messages import Headers, ProxyReply, ProxyRequest, header, without
from slopguard.index.pages import index_of

_KEPT_HEADERS = (b"content-type", b"content-encoding", b"cache-control", b"etag", b"last-modified")
_VARIES_BY = (b"accept", b"accept-encoding")
# A page that was read ahead waits this long for the installer.
_JUST_ASKED_SECONDS = 120
_UNUSED_SECONDS = 30 * DAY


class StoredPages:
    """A page that was asked for with credentials is never stored."""

    def __init__(
        self, folder: Path, seconds: int, send: Callable[[ProxyRequest], ProxyReply]
    ) -> None:
        self._folder, self._seconds, self._send = _Folder(folder), seconds, send
        self._cache: SharedCache[_StoredPage] = SharedCache(self._folder)
        self._started = time.time()
        self._examples: dict[str, ProxyRequest] = {}
        """By index, how the installer asks for a page."""

    def get(self, request: ProxyRequest) -> ProxyReply:
        if not _is_storable(request):
            return self._send(request)
        fetch, serves = partial(self._fetch, request), partial(self._serves, request)
        page = self._cache.get(_key(request), fetch, serves)
        if not page.unstorable:
            self._examples[index_of(request.url)] = request
        return page.reply()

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
        seconds = min(lifetime(page.reply().header(b"cache-control")), self._seconds)
        return not _insists(request) and 0 <= now - page.made_at < seconds

    def _fetch(self, request: ProxyRequest, old: _StoredPage | None) -> _StoredPage:
        tag = header(old.headers, b"etag") if old else b""
        conditions = [(b"If-None-Match", tag)] if tag else []
        with closing(self._send(replace(request, headers=request.headers + conditions))) as reply:
            body = b"".join(reply.body)
        kept = [(k, v) for k, v in reply.headers if k.lower() in _KEPT_HEADERS]
        now = time.time()
        made_at = now - age_in(reply.header(b"age"))
        if reply.status == 304 and old and tag:
            kept += without(old.headers, [key.lower() for key, _ in kept])
            return _StoredPage(kept, old.body, made_at, now)
        policy = reply.header(b"cache-control").lower()
        if reply.status == 200 and reply.is_page and not re.search("no-store|private", policy):
            return _StoredPage(kept, body, made_at, now)
        passing = ProxyReply(reply.status, reply.reason, reply.headers, [body])
        return _StoredPage([], b"", made_at, now, unstorable=passing)


class _StoredPage(NamedTuple):
    headers: Headers
    body: bytes
    made_at: float
    """When the index itself last gave or confirmed it: its age in a CDN counts."""
    asked_at: float
    unstorable: ProxyReply | None = None
    """A reply that came in place of a page, or may not be kept. It goes to those who wait."""

    def reply(self) -> ProxyReply:
        if self.unstorable:
            return self.unstorable
        age = (b"Age", b"%d" % max(0, time.time() - self.made_at))
        length = (b"Content-Length", b"%d" % len(self.body))
        return ProxyReply(200, b"OK", [*self.headers, age, length], [self.body])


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
