"""Answers from the cache where it is fresh, else from the index, else from an expired entry."""

from __future__ import annotations

import math
import re
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from slopguard.core import inputs, log
from slopguard.core.errors import UsageError
from slopguard.core.model import (
    Advisory,
    Answer,
    Metadata,
    Name,
    Outcome,
    Progress,
    Release,
    is_valid_name,
)
from slopguard.core.settings import Settings
from slopguard.index import caching
from slopguard.index.caching import IndexCache, Record
from slopguard.index.discovery import Index
from slopguard.index.replies import BAD_PROVENANCE, MAX_IN_FLIGHT, NoAnswer
from slopguard.index.workers import Memo, Workers
from slopguard.store.cache import Cache, CacheEntry

if TYPE_CHECKING:
    from slopguard.index.client import Client
    from slopguard.index.pages import File
    from slopguard.index.patience import Patience
    from slopguard.index.remote import Remote

Key = TypeVar("Key")
Value = TypeVar("Value")
_ReleaseKey = tuple[Name, str]
"""A name and a version."""

_VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9.!+_-]{0,127}")
# A fix often comes out before its advisory, so "there is none" must not be believed for long.
_ADVISORY_SECONDS = 600
_ABANDONED = Answer(Outcome.UNKNOWN, reason="the look-up was interrupted")


class Lookups:
    """Thread-safe. All its requests share one pool of workers."""

    def __init__(
        self, settings: Settings, progress: Progress | None = None, *, shared: bool = False
    ) -> None:
        """If it is `shared` between users, each batch gets workers, and waits for no other."""
        self._shared = shared
        self._settings = settings
        self._progress = progress
        self.cache = Cache()
        self.stored = IndexCache(self.cache)
        self.workers = Workers(sys.maxsize if shared else MAX_IN_FLIGHT, ends=settings.deadline)
        self.warnings = self.cache.warnings
        self._projects: Memo[Name, Answer] = Memo(_ABANDONED)
        self._metadata: Memo[_ReleaseKey, Metadata | None] = Memo(None)
        self.metadata_faults: dict[_ReleaseKey, str] = {}
        """Tells a request that failed from an index that has no metadata."""
        self._advisories: Memo[_ReleaseKey, tuple[Advisory, ...] | None] = Memo(None)
        self._publishers: Memo[tuple[Name, Release], str | None] = Memo(None)
        self._client: Client | None = None
        self._remotes: dict[tuple[str, bool], Remote] = {}
        self._done = self._total = 0
        self._connecting = threading.Lock()
        self._counting = threading.Lock()

    @cached_property
    def _patience(self) -> Patience:
        from slopguard.index.patience import Patience  # Only the server has a use for it.

        return Patience()

    def projects(
        self,
        index: Index,
        names: Iterable[Name],
        *,
        max_age: float | None = None,
        private: bool = False,
    ) -> dict[Name, Answer]:
        """An answer more than `max_age` seconds old is confirmed with the index first.

        A `private` name follows no redirect to the public index.
        """
        since = 0.0 if max_age is None else time.time() - max_age

        def outdated(answer: Answer) -> bool:
            return answer.reason is None and (answer.checked_at or since) < since

        source = (index.url, private)
        work = partial(self._find_projects, index, since=since, private=private)
        answers = self._projects.get(source, names, work, outdated)
        # An answer that we waited for may be older: its thread may have accepted the cached one.
        late = [name for name, answer in answers.items() if outdated(answer)]
        return answers | self._projects.get(source, late, work, outdated)

    def in_memory(self, index: Index, name: Name) -> Answer | None:
        """What `projects` would give for a public name without any I/O."""
        return self._projects.peek((index.url, False), name)

    def metadata(
        self, index: Index, releases: Iterable[_ReleaseKey]
    ) -> dict[_ReleaseKey, Metadata | None]:
        """None where the index does not say, or could not be asked."""
        return self._metadata.get(index.url, releases, partial(self._find_metadata, index))

    def advisories(
        self, index: Index, releases: Iterable[_ReleaseKey]
    ) -> dict[_ReleaseKey, tuple[Advisory, ...] | None]:
        """None where the index could not be asked."""
        return self._advisories.get(index.url, releases, partial(self._find_advisories, index))

    def publishers(
        self, index: Index, releases: Iterable[tuple[Name, Release]]
    ) -> dict[tuple[Name, Release], str | None]:
        """Of attested releases. Empty where the index does not say; None if it gave no answer."""
        return self._publishers.get(index.url, releases, partial(self._find_publishers, index))

    def forget_failures(self, older_than: float) -> bool:
        def has_failed(answer: Answer) -> bool:
            return bool(answer.reason or (answer.project and answer.project.details_error))

        projects = self._projects.forget(has_failed, older_than)
        of_releases = (self._metadata, self._advisories, self._publishers)
        forgotten = [each.forget(lambda found: found is None, older_than) for each in of_releases]
        return projects or any(forgotten)

    def ask(
        self,
        index: Index,
        keys: Collection[Key],
        look_up: Callable[[Key, float], Value],
        *,
        workers: Workers | None = None,
        seconds: float | None = None,
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        """Runs `look_up` for each key, side by side, and then saves what was added to `stored`.

        Long work brings its own `workers`, and says how many `seconds` all of it may take.
        """
        if not keys:
            return
        try:
            if not index.is_local:
                self.remote(index)  # Loads httpx now, before the deadlines start.
        except NoAnswer as failure:
            yield from ((key, failure) for key in keys)
            return
        self._count(index, total=len(keys))
        workers = workers or self.workers
        ends = time.monotonic() + seconds if seconds else math.inf
        for result in workers.run(keys, look_up, seconds or self._settings.timeout, ends):
            yield result
            self._count(index, done=1)
        self.stored.save()

    def remote(self, index: Index, private: bool = False) -> Remote:
        """The only way to the network. Raises NoAnswer if it may not, or cannot, be used."""
        if self._settings.offline:
            raise NoAnswer("was not asked (offline)")
        with self._connecting:
            if (key := (index.url, private)) not in self._remotes:
                try:
                    self._remotes[key] = self._connect(index, private)
                except UsageError as error:
                    raise NoAnswer(f"was not asked: {error}") from None
            return self._remotes[key]

    def files(
        self, index: Index, name: Name, private: bool, deadline: float
    ) -> tuple[str, list[File]]:
        """The address of the project's page, and what it lists. Raises NoAnswer."""
        if not index.is_local:
            return self.remote(index, private).files(name, deadline)
        from slopguard.index.folders import read_files

        return read_files(index, name)

    def close(self) -> None:
        self.stored.save()
        if self._client:
            self._client.close()

    def _connect(self, index: Index, private: bool) -> Remote:
        if self._client is None and index.url.startswith("https:"):
            from slopguard.index.network import load_network

            load_network().load_ahead()
        from slopguard.index import client, remote

        self._client = self._client or client.Client(shared=self._shared)
        entry, has_json_api = self.stored.get_one(index, "json-api", ""), None
        if entry and (entry.value == b"yes" or self._is_within(entry.stored_at, found=True)):
            has_json_api = entry.value == b"yes"
        return remote.Remote(index, self._client, self._settings, has_json_api, private)

    def _ask_patiently(
        self,
        index: Index,
        keys: Collection[Key],
        look_up: Callable[[Key, float], Value],
        dispensable: Collection[Key],
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        """Like `ask`, but a server waits only briefly for what it can do without."""

        def finish(key: Key, deadline: float) -> Value:
            value = look_up(key, deadline)
            self.stored.save()  # Nobody may be waiting any longer.
            return value

        def wait_for(key: Key, deadline: float) -> Value:
            request = partial(finish, key, deadline)
            return self._patience.ask(index, key, request, can_do_without=key in dispensable)

        return self.ask(index, keys, wait_for if self._shared else look_up)

    def _find_projects(
        self, index: Index, names: list[Name], since: float, private: bool
    ) -> Iterator[tuple[Name, Answer]]:
        valid = [name for name in names if is_valid_name(name)]
        for name in set(names).difference(valid):
            yield name, Answer(Outcome.ABSENT, checked_at=time.time())
        entries = self.stored.get(index, "project", valid)
        cached = {Name(name): caching.decode_record(entry) for name, entry in entries.items()}
        wanted = []
        for name in valid:
            if (record := cached.get(name)) and self._is_fresh(record, since):
                log.debug("cache hit: project %s on %s", name, index.url)
                yield name, _answer(record)
            else:
                wanted.append(name)

        def look_up(name: Name, deadline: float) -> Record:
            return self._fetch_project(index, name, private, cached.get(name), deadline)

        # A private index may well lack a name that matches no pattern.
        is_optional = index.reference_url is not None and not private
        found = [name for name, record in cached.items() if record.project]
        dispensable = wanted if is_optional else found
        for name, result in self._ask_patiently(index, wanted, look_up, dispensable):
            if not isinstance(result, NoAnswer):
                yield name, _answer(result)
                continue
            reason = f"{index.label} {result}"
            if not self._settings.offline:
                inputs.expire()  # The next run must ask again.
            if name in cached:
                log.debug("cache hit: project %s, expired, as %s", name, reason)
                yield name, _answer(cached[name], reason)
            else:
                yield name, Answer(Outcome.UNKNOWN, reason=reason)

    def _fetch_project(
        self, index: Index, name: Name, private: bool, old: Record | None, deadline: float
    ) -> Record:
        if index.is_local:
            from slopguard.index.folders import read_project

            return Record(read_project(index, name), time.time(), {})
        remote = self.remote(index, private)
        had_json_api = remote.has_json_api
        renew = partial(self.workers.renew, self._settings.timeout)
        record = remote.project(name, old, deadline, renew)
        if remote.has_json_api != had_json_api:
            self.stored.add(index, "json-api", "", b"yes" if remote.has_json_api else b"no")
        if not _knows_less(record, old):
            self.stored.add(index, "project", name, caching.encode_record(record))
        return record

    def _find_metadata(
        self, index: Index, releases: list[_ReleaseKey]
    ) -> Iterator[tuple[_ReleaseKey, Metadata | None]]:
        def is_fresh(entry: CacheEntry) -> bool:
            return self._is_within(entry.stored_at, found=entry.value != b"null")

        keys = _release_keys(index, releases)
        fresh, expired = self._cached(index, "release", keys, caching.decode_metadata, is_fresh)
        yield from fresh.items()
        wanted = [release for release in keys if release not in fresh]
        for release, result in self._ask_metadata(index, wanted, expired):
            if isinstance(result, NoAnswer):
                self.metadata_faults[release] = f"{index.label} {result}"
                yield release, expired.get(release)
            else:
                if result is None:  # Else it stays, for a thread whose own request has just failed.
                    self.metadata_faults.pop(release, None)
                yield release, result

    def _find_advisories(
        self, index: Index, releases: list[_ReleaseKey]
    ) -> Iterator[tuple[_ReleaseKey, tuple[Advisory, ...] | None]]:
        def is_fresh(entry: CacheEntry) -> bool:
            return self._is_within(entry.stored_at, found=True, most=_ADVISORY_SECONDS)

        keys, decode = _release_keys(index, releases), caching.decode_advisories
        fresh, expired = self._cached(index, "advisories", keys, decode, is_fresh)
        yield from fresh.items()
        wanted = [release for release in keys if release not in fresh]
        for release, result in self._ask_metadata(index, wanted, expired):
            if isinstance(result, NoAnswer):
                yield release, expired.get(release)
            else:
                yield release, result.advisories if result else ()

    def _ask_metadata(
        self, index: Index, releases: list[_ReleaseKey], dispensable: Collection[_ReleaseKey]
    ) -> Iterator[tuple[_ReleaseKey, Metadata | NoAnswer | None]]:
        """One reply renews both a release's metadata and its advisories."""

        def look_up(release: _ReleaseKey, deadline: float) -> Metadata | None:
            result = self.remote(index).metadata(*release, deadline)
            key, advisories = " ".join(release), result.advisories if result else ()
            self.stored.add(index, "release", key, caching.encode(caching.flat_metadata(result)))
            self.stored.add(index, "advisories", key, caching.encode(advisories))
            return result

        return self._ask_patiently(index, releases, look_up, dispensable)

    def _find_publishers(
        self, index: Index, releases: list[tuple[Name, Release]]
    ) -> Iterator[tuple[tuple[Name, Release], str]]:
        def is_fresh(entry: CacheEntry) -> bool:
            # A file's attestation never changes, so only "no answer" expires.
            return bool(entry.value) or self._is_within(entry.stored_at, found=True)

        def look_up(key: tuple[Name, Release], deadline: float) -> str:
            publisher = self.remote(index).publisher(*key, deadline)
            self.stored.add(index, "publisher", keys[key], publisher.encode())
            return publisher

        keys = {(name, release): release.attested_file for name, release in releases}
        fresh, expired = self._cached(index, "publisher", keys, _text_of, is_fresh)
        yield from fresh.items()
        wanted = [key for key in keys if key not in fresh]
        if index.is_local or self._settings.offline:
            yield from ((key, "") for key in wanted)
            return
        for key, result in self._ask_patiently(index, wanted, look_up, expired):
            if not isinstance(result, NoAnswer):
                yield key, result
            elif key in expired or str(result) == BAD_PROVENANCE:
                yield key, ""

    def _cached(
        self,
        index: Index,
        kind: str,
        keys: Mapping[Key, str],
        decode: Callable[[CacheEntry], Value],
        is_fresh: Callable[[CacheEntry], bool],
    ) -> tuple[dict[Key, Value], dict[Key, Value]]:
        """The fresh values and the expired ones. `keys` gives each one's key in the cache."""
        entries = self.stored.get(index, kind, keys.values())
        fresh, expired = {}, {}
        for key, text in keys.items():
            if (entry := entries.get(text)) and is_fresh(entry):
                log.debug("cache hit: %s of %s on %s", kind, text, index.url)
                fresh[key] = decode(entry)
            elif entry:
                expired[key] = decode(entry)
        return fresh, expired

    def _count(self, index: Index, done: int = 0, total: int = 0) -> None:
        if self._progress and not index.is_local:
            with self._counting:
                self._done += done
                self._total += total
                self._progress(self._done, self._total)

    def _is_fresh(self, record: Record, since: float) -> bool:
        project = record.project
        if record.checked_at < since or (project and project.details_error):
            return False
        # An empty project is as likely to change soon as a missing one.
        return self._is_within(record.checked_at, found=bool(project and project.releases))

    def _is_within(self, checked_at: float, found: bool, most: float = math.inf) -> bool:
        lifetime = min(self._settings.cache_hours * 3600, most)
        if not found:
            lifetime = min(lifetime, self._settings.cache_miss_minutes * 60)
        is_within = 0 <= time.time() - checked_at < lifetime
        if is_within and not self._settings.offline:
            inputs.expire(checked_at + lifetime)
        return is_within


def _answer(record: Record, reason: str | None = None) -> Answer:
    outcome = Outcome.ABSENT if record.project is None else Outcome.FOUND
    return Answer(outcome, record.project, record.checked_at, reason)


def _text_of(entry: CacheEntry) -> str:
    return entry.value.decode()


def _release_keys(index: Index, releases: Iterable[_ReleaseKey]) -> dict[_ReleaseKey, str]:
    """Their keys in the cache, without the releases that cannot be asked about."""
    return {
        (name, version): f"{name} {version}"
        for name, version in releases
        if is_valid_name(name) and _VERSION.fullmatch(version) and not index.is_local
    }


def _knows_less(new: Record, old: Record | None) -> bool:
    """An answer without its details must not displace one that has them."""
    failed = new.project and new.project.details_error
    return bool(failed and old and old.project and old.project.latest)
