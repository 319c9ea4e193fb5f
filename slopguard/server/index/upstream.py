"""The configured indexes: what their pages list, and the files themselves."""

import json
import logging
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from urllib.parse import urldefrag, urljoin, urlsplit

from cachetools import LRUCache

from slopguard.core.model import Name
from slopguard.core.versions import claims_of, file_name
from slopguard.gate.caching import LONGEST_REUSE, SharedCache, age_in, lifetime
from slopguard.index.client import Client, Stream
from slopguard.index.discovery import Index, is_pypi_host
from slopguard.index.packed import FilesByName, PackedPage, give_memory_back, turn_to_parse
from slopguard.index.pages import JSON, File, Page
from slopguard.index.patience import SHORT_WAIT, Patience
from slopguard.index.remote import Remote, page_in
from slopguard.index.replies import BUSY, NoAnswer, Reply, refusal
from slopguard.index.workers import may_wait
from slopguard.server.index import routing
from slopguard.server.index.store import Store, key_of
from slopguard.server.team import Team
from slopguard.store.disk import served_pages_dir

RETRY_SECONDS = 1.0
"""For how long a look-up that failed is not tried again."""
PAGES_SHARE = 0.1
"""Of the disk space. Pages have their own, since a file cannot be served without its page."""
_STALE_SECONDS = 5
_MOST_BYTES = 24 << 20
_BYTES_PER_RELEASE = 200
_DISK_BLOCK = 4096
_FORMAT = (1, File._fields)
_READERS = 4
_SERVED = (200, 206, 416)

_log = logging.getLogger(__name__)


class Outage(Exception):
    """An index gave no answer. The message names it, and says why."""


@dataclass(frozen=True)
class UpstreamPage:
    index: Index | None
    """None if no index has the project."""
    private: bool
    page: PackedPage
    """The files that may be passed on, at their absolute addresses."""
    fetched_at: float
    expires: float
    stale: str = ""
    """Why it rests on what was known before: which index gave no answer."""
    own: "UpstreamPage | None" = None
    """A private index's builds of this public project. They are among its files."""

    @property
    def files(self) -> Mapping[str, File]:
        return FilesByName(self.page)

    @property
    def size(self) -> int:
        return self.page.size + _BYTES_PER_RELEASE * (len(self.page.releases) + 4)

    def is_fresh(self) -> bool:
        return time.time() < self.expires

    def source_of(self, filename: str) -> "UpstreamPage":
        """The page of the index that has the file."""
        is_own = self.own and self.own.files.get(filename) == self.files[filename]
        return self.own if self.own and is_own else self


_Usable = Callable[[UpstreamPage], bool]


class UpstreamIndexes:
    def __init__(self, team: Team) -> None:
        give_memory_back()
        self._team, self._indexes = team, team.evidence.indexes
        self._settings = settings = team.policy().settings
        self._client = Client(shared=True)
        self._patience = Patience()
        self._remote = cache(partial(Remote, client=self._client, settings=settings))
        self._store = Store(served_pages_dir(), int(team.options.store_bytes * PAGES_SHARE))
        in_memory = LRUCache[object, UpstreamPage](_MOST_BYTES, lambda each: each.size)
        self._listings = SharedCache[UpstreamPage](in_memory, _READERS)

    def listing(
        self, name: Name, private: bool, is_usable: _Usable = UpstreamPage.is_fresh
    ) -> UpstreamPage:
        """Of the index that the name is routed to. Raises Outage."""
        find = partial(self._find, name, private, is_usable)
        return self._listings.get((name, private), find, is_usable)

    def read_ahead(self, name: Name) -> None:
        """Fetch the page of a public project that is about to be asked for."""
        find = partial(self._find, name, False, UpstreamPage.is_fresh)
        self._listings.read_ahead((name, False), find, UpstreamPage.is_fresh)

    def dates(self, name: Name, path: str) -> bytes:
        """A JSON document beside the reference index's page, or nothing. Raises Outage."""
        index = self._indexes.reference
        root = urljoin(index.url, "/")
        address = urljoin(f"{index.url}{name}/", path).removeprefix(root)
        headers = {"Accept": f"{JSON}, application/json"}
        deadline = time.monotonic() + self._settings.timeout
        try:
            return self._client.request(index, root, address, headers, deadline).body
        except NoAnswer as error:
            raise Outage(f"{index.label} {error}") from None

    def open(
        self, listing: UpstreamPage, address: str, method: str, headers: Mapping[str, str]
    ) -> Stream:
        """For an address that the listing gave. The caller reads and closes it. Raises Outage."""
        index = listing.index or self._indexes.reference
        is_dead = self._patience.is_dead(index)

        def is_leak(url: str) -> bool:
            return listing.private and is_pypi_host(urlsplit(url).hostname or "")

        try:
            if not is_leak(address):
                stream = self._client.open(
                    address,
                    headers,
                    index=index,
                    method=method,
                    stop_at=is_leak,
                    silence=SHORT_WAIT if is_dead else self._settings.timeout,
                )
                if stream.status in _SERVED:
                    return stream
                stream.close()
                if not is_leak(stream.url):
                    raise refusal(stream.status)
            raise NoAnswer("points to the public index for a private project's file")
        except NoAnswer as error:
            raise Outage(f"{index.label} {error}") from None

    def _find(
        self, name: Name, private: bool, is_usable: _Usable, before: UpstreamPage | None
    ) -> UpstreamPage:
        now, stale = time.time(), ""
        # A missing name is asked about every time, since somebody may be about to publish it.
        found = UpstreamPage(None, private, PackedPage(name, {}), now, now)
        for index in self._candidates(private):
            is_optional = not private and index.url != self._indexes.reference.url
            if found.files and is_optional:
                continue
            try:
                page = self._page_on(index, name, private, is_usable, is_optional)
            except Outage as outage:
                stale = str(outage)
                if found.files or (
                    is_optional and routing.can_pass_over(self._team, index, name, stale)
                ):
                    continue
                raise
            stale = page.stale or stale
            if found.files:
                found = _joined(page, found)
            elif page.index:
                found = page
            if page.files and not (
                is_optional and routing.is_public_project(self._team, index, page.page.project())
            ):
                break
        if not stale:
            return found
        if not found.files:
            raise Outage(stale)  # What an index lacked before, it may have by now.
        if not (before and before.stale):
            _log.warning("%s is served on what was known before: %s", name, stale)
        return replace(found, stale=stale, expires=time.time() + _STALE_SECONDS)

    def _page_on(
        self, index: Index, name: Name, private: bool, is_usable: _Usable, is_optional: bool
    ) -> UpstreamPage:
        """The stored one stands in if the index gives no answer. Raises Outage."""
        key = key_of(_FORMAT, index.url, name, private)
        stored = self._stored(key, index, name, private)
        if stored and stored.files and is_usable(stored):
            return stored
        try:
            if self._settings.offline:
                raise NoAnswer("was not asked (offline)")
            if index.is_local:
                raise NoAnswer("is a folder, and the server passes on only indexes over HTTP")
            if not may_wait():
                raise NoAnswer(BUSY)
            fetch = partial(self._fetch, key, index, name, private)
            can_do_without = is_optional or bool(stored and stored.files)
            return self._patience.ask(index, ("page", key), fetch, can_do_without=can_do_without)
        except NoAnswer as error:
            if stored is None:
                raise Outage(f"{index.label} {error}") from None
            return replace(stored, stale=f"{index.label} {error}")

    def _fetch(self, key: str, index: Index, name: Name, private: bool) -> UpstreamPage:
        """Raises NoAnswer."""
        now, remote = time.time(), self._remote(index, has_json_api=None, private=private)
        reply = remote.page(name, time.monotonic() + self._settings.timeout)
        exists = reply.status == 200
        with turn_to_parse(reply.body):
            page = PackedPage.of(_served_page(name, reply) if exists else Page(name))
            expires = now + _lifetime(reply.headers) if page.releases else now
            releases = {
                version: b64encode(each).decode() for version, each in page.releases.items()
            }
            text = json.dumps([exists, now, expires, page.status, releases])
            try:
                self._store.put(key, text.encode().ljust(_DISK_BLOCK))
            except OSError:
                self._store.remove(key)  # The old one may list what the index has since removed.
        return UpstreamPage(index if exists else None, private, page, now, expires)

    def _stored(self, key: str, index: Index, name: Name, private: bool) -> UpstreamPage | None:
        if (file := self._store.open(key)) is None:
            return None
        with file, suppress(OSError, ValueError, TypeError):
            exists, fetched_at, expires, status, releases = json.load(file)
            page = PackedPage(name, {v: b64decode(releases[v]) for v in releases}, status)
            return UpstreamPage(index if exists else None, private, page, fetched_at, expires)
        return None

    def _candidates(self, private: bool) -> list[Index]:
        """The team's own indexes come first, so that no public namesake can displace a project."""
        indexes = self._indexes
        if private:
            return indexes.private_first
        public = {*indexes.mirrors, indexes.reference.url}
        return [*(each for each in indexes.trusted if each.url not in public), indexes.reference]


def _joined(public: UpstreamPage, own: UpstreamPage) -> UpstreamPage:
    """A lock may hold the hash of the team's own build, so that wins over its public namesake."""
    if not public.files:
        return own
    files = {file.filename: file for file in public.page.files}
    digests = {file.sha256 for file in files.values() if file.sha256}
    files |= {file.filename: file for file in own.page.files if file.sha256 not in digests}
    page = PackedPage.of(Page(public.page.name, files.values(), public.page.status))
    return replace(public, page=page, own=own, expires=min(public.expires, own.expires))


def _served_page(name: Name, reply: Reply) -> Page:
    """Raises NoAnswer."""
    page = page_in(name, reply)
    status = page.project().status  # It rejects a login page, or one that is cut off.
    try:
        files = [
            file if url == file.url else file._replace(url=url)
            for file in page.installable
            if file.url and (url := urldefrag(urljoin(reply.url, file.url)).url)
        ]
    except ValueError:
        raise NoAnswer("sent a page that is malformed") from None
    return Page(name, (file for file in files if _may_fetch(name, file.filename, file.url)), status)


def _may_fetch(name: Name, filename: str, url: str) -> bool:
    """A page may not pass another project's file off as its own, nor name one on our disk."""
    owners = {claim.name for claim in claims_of(file_name(url))}
    is_own = not owners or name in owners
    return is_own and "/" not in filename and urlsplit(url).scheme in ("http", "https")


def _lifetime(headers: Mapping[str, str]) -> int:
    left = lifetime(headers.get("cache-control", "")) - age_in(headers.get("age", ""))
    return min(LONGEST_REUSE, left)
