"""The files inside wheels: from the cache, else from the index."""

from __future__ import annotations

import hashlib
import threading
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from slopguard.core import log
from slopguard.core.model import Name, Release
from slopguard.core.settings import Settings
from slopguard.index.caching import compress, decompress
from slopguard.index.discovery import Index
from slopguard.index.lookups import Lookups
from slopguard.index.replies import (
    MAX_MEMBER,
    MAX_READ,
    MIB,
    TOO_SLOW,
    NoAnswer,
    Reply,
    UnusableError,
    Wheel,
    WheelError,
)

if TYPE_CHECKING:
    from slopguard.index.archives import ZipArchive
    from slopguard.index.downloads import FileLink

_KEPT_OPEN = 32


class WheelRequest(NamedTuple):
    source: Index
    name: Name
    release: Release
    private: bool = False

    @property
    def key(self) -> str:
        return f"{self.name} {self.release.version}"

    def __str__(self) -> str:
        return f"the wheel of {self.key}"


class _WheelContents(NamedTuple):
    key: str
    """The file's hash, or that of its address."""
    filename: str
    sizes: dict[str, int]
    import_names: list[str] | None


class WheelCache:
    """Thread-safe. Addresses may hold tokens, so they are not stored but read from the page.

    Entries are kept apart by index, since a hash cannot be checked on part of a file.
    """

    def __init__(self, settings: Settings, lookups: Lookups) -> None:
        self._settings, self._lookups, self._stored = settings, lookups, lookups.stored
        self._known: dict[WheelRequest, Wheel | WheelError] = {}
        self._opener = lru_cache(_KEPT_OPEN)(partial(_Opener, lookups))

    def wheels(
        self, wanted: Collection[WheelRequest], seconds: float
    ) -> dict[WheelRequest, Wheel | WheelError]:
        """What is not cached is fetched side by side, for at most `seconds`."""
        found = {each: self._known.get(each) or self._cached(each) for each in wanted}
        if missing := [each for each, wheel in found.items() if wheel is None]:
            for each, result in self._fetch_all(missing, seconds):
                if isinstance(result, NoAnswer):
                    found[each] = self._cached(each, however_old=True) or _fault(each, result)
                else:
                    found[each] = result
        known = {each: wheel for each, wheel in found.items() if wheel}
        if seconds > 0:
            self._known.update(known)
        return known

    def _fetch_all(
        self, missing: list[WheelRequest], seconds: float
    ) -> Iterator[tuple[WheelRequest, Wheel | WheelError | NoAnswer]]:
        asked = []
        for each in missing:
            try:
                if seconds <= 0:
                    raise NoAnswer(TOO_SLOW)
                if not each.source.is_local:
                    self._lookups.remote(each.source)  # Loads httpx before the deadlines start.
                asked.append(each)
            except NoAnswer as failure:
                yield each, failure
        if asked:
            yield from self._lookups.workers.run(asked, self._fetch, seconds)

    def _cached(
        self, wanted: WheelRequest, *, however_old: bool = False
    ) -> Wheel | WheelError | None:
        entry = self._stored.get_one(wanted.source, "wheel-choice", wanted.key)
        if entry is None:
            return None
        digests, key, refusal = decompress(entry)
        # While the release's hashes are the same, so are its files. Other entries expire.
        lasts = bool(digests and not refusal) or however_old
        is_fresh = time.time() - entry.stored_at < self._settings.cache_hours * 3600
        if digests != wanted.release.digests or not (lasts or is_fresh):
            return None
        log.debug("cache hit: wheel of %s on %s", wanted.key, wanted.source.url)
        if refusal:
            return _refusal(wanted, refusal)
        listing = self._listing(wanted, key)
        return _CachedWheel(self, wanted, listing) if listing else None

    def _listing(self, wanted: WheelRequest, key: str) -> _WheelContents | None:
        entry = self._stored.get_one(wanted.source, "wheel-listing", key)
        return _WheelContents(*decompress(entry)) if entry else None

    def _fetch(self, wanted: WheelRequest, deadline: float) -> Wheel | WheelError:
        try:
            with self._opener(wanted).until(deadline) as opener:
                link = opener.link()
                if (listing := self._listing(wanted, link.key)) is None:
                    archive = opener.archive()
                    listing = _WheelContents(
                        link.key, link.filename, archive.sizes, archive.import_names()
                    )
        except UnusableError as error:
            self._save_choice(wanted, refusal=str(error))
            return _refusal(wanted, error)
        self._stored.add(wanted.source, "wheel-listing", link.key, compress(listing))
        self._save_choice(wanted, link.key)
        return _CachedWheel(self, wanted, listing)

    def _save_choice(self, wanted: WheelRequest, key: str = "", refusal: str = "") -> None:
        choice = compress([wanted.release.digests, key, refusal])
        self._stored.add(wanted.source, "wheel-choice", wanted.key, choice)
        self._stored.save()

    def members(
        self, wanted: WheelRequest, key: str, paths: list[str], keep: bool
    ) -> dict[str, bytes]:
        """Of the wheel that was listed under `key`. Raises NoAnswer and UnusableError."""
        keys = {f"{key} {path}": path for path in paths}
        entries = self._stored.get(wanted.source, "wheel-member", keys) if keep else {}
        found = {keys[each]: zlib.decompress(entry.value) for each, entry in entries.items()}
        if not (missing := [path for path in paths if path not in found]):
            return found
        deadline = self._lookups.workers.renew(self._settings.timeout)
        with self._opener(wanted).until(deadline) as opener:
            if opener.link().key != key:
                raise UnusableError("has changed since it was listed")
            fetched = opener.archive().read(missing)
        if keep:
            for path, data in fetched.items():
                packed = zlib.compress(data, 1)
                self._stored.add(wanted.source, "wheel-member", f"{key} {path}", packed)
            self._stored.save()
        return found | fetched


class _Opener:
    """Keeps one release's wheel open. A cached scan needs none, so it imports late."""

    def __init__(self, lookups: Lookups, wanted: WheelRequest) -> None:
        self._lookups, self._wanted = lookups, wanted
        self._link: FileLink | None = None
        self._archive: ZipArchive | None = None
        self._deadline = 0.0
        self._in_use = threading.Lock()

    @contextmanager
    def until(self, deadline: float) -> Iterator[_Opener]:
        """For one thread at a time."""
        with self._in_use:
            self._deadline = deadline
            yield self

    def link(self) -> FileLink:
        from slopguard.index.downloads import choose_wheel

        if self._link is None:
            index, name, release, private = self._wanted
            page, files = self._lookups.files(index, name, private, self._deadline)
            self._link = choose_wheel(index, name, release.version, page, files)
        return self._link

    def archive(self) -> ZipArchive:
        from slopguard.index.archives import ZipArchive
        from slopguard.index.downloads import open_source

        self._archive = self._archive or ZipArchive(open_source(self.link(), self._get))
        return self._archive

    def _get(self, url: str, headers: Mapping[str, str], **options: Any) -> Reply:
        remote = self._lookups.remote(self._wanted.source, self._wanted.private)
        return remote.file(url, headers, self._deadline, **options)


class _CachedWheel:
    def __init__(self, cache: WheelCache, wanted: WheelRequest, listing: _WheelContents) -> None:
        self._cache, self._wanted, self._listed_as = cache, wanted, listing.key
        self.version = wanted.release.version
        self.is_platform = not listing.filename.endswith("-none-any.whl")
        self.import_names = None if listing.import_names is None else tuple(listing.import_names)
        self.sizes = listing.sizes
        # A file in a folder has no hash, and may be built again under the same name.
        identity = [wanted.source.url, listing.key, sum(listing.sizes.values())]
        self.key = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.sizes)

    def read(self, paths: Iterable[str], *, keep: bool = True) -> dict[str, bytes]:
        sizes = {path: self.sizes[path] for path in paths if path in self.sizes}
        if max(sizes.values(), default=0) > MAX_MEMBER:
            raise _refusal(self._wanted, f"has a member of more than {MAX_MEMBER // MIB} MiB")
        if sum(sizes.values()) > MAX_READ:
            raise _refusal(self._wanted, f"has more than {MAX_READ // MIB} MiB to read at once")
        not_empty = [path for path, size in sizes.items() if size]
        try:
            found = self._cache.members(self._wanted, self._listed_as, not_empty, keep)
        except NoAnswer as failure:
            raise _fault(self._wanted, failure) from None
        except UnusableError as error:
            raise _refusal(self._wanted, error) from None
        return dict.fromkeys(sizes, b"") | found


def _fault(wanted: WheelRequest, failure: NoAnswer) -> WheelError:
    return WheelError(f"{wanted} could not be read: its host {failure}", transient=True)


def _refusal(wanted: WheelRequest, why: object) -> WheelError:
    return WheelError(f"{wanted} {why}", is_refusal=True)
