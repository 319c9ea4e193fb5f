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
from slopguard.index import replies
from slopguard.index.discovery import Index
from slopguard.index.replies import MAX_IN_FLIGHT, NoAnswer, Record, Wheel, WheelError
from slopguard.index.wheels import WheelCache, WheelRequest
from slopguard.index.workers import Memo, Workers
from slopguard.store.cache import Cache, CacheEntry

if TYPE_CHECKING:
    from slopguard.index.client import Client
    from slopguard.index.patience import Patience
    from slopguard.index.remote import Remote

Key = TypeVar("Key")
Value = TypeVar("Value")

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
        self._workers = Workers(sys.maxsize if shared else MAX_IN_FLIGHT, ends=settings.deadline)
        self.warnings = self.cache.warnings
        self._projects: Memo[Name, Answer] = Memo(_ABANDONED)
        self._metadata: Memo[tuple[Name, str], Metadata | None] = Memo(None)
        self.metadata_faults: dict[tuple[Name, str], str] = {}
        """Tells a request that failed from an index that has no metadata."""
        self._advisories: Memo[tuple[Name, str], tuple[Advisory, ...] | None] = Memo(None)
        self._publishers: Memo[tuple[Name, Release], str | None] = Memo(None)
        self._wheels = WheelCache(settings, self.cache, self.remote, self._workers)
        self._client: Client | None = None
        self._remotes: dict[tuple[str, bool], Remote] = {}
        self._json_apis: dict[tuple[str, bool], bool | None] = {}
        self._unsaved: list[tuple[str, str, CacheEntry]] = []
        self._done = self._total = 0
        self._connecting = threading.Lock()
        self._saving = threading.Lock()
        self._counting = threading.Lock()

    @cached_property
    def patience(self) -> Patience:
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
        self, index: Index, releases: Iterable[tuple[Name, str]]
    ) -> dict[tuple[Name, str], Metadata | None]:
        """None where the index does not say, or could not be asked."""
        return self._metadata.get(index.url, releases, partial(self._find_metadata, index))

    def advisories(
        self, index: Index, releases: Iterable[tuple[Name, str]]
    ) -> dict[tuple[Name, str], tuple[Advisory, ...] | None]:
        """None where the index could not be asked."""
        return self._advisories.get(index.url, releases, partial(self._find_advisories, index))

    def publishers(
        self, index: Index, releases: Iterable[tuple[Name, Release]]
    ) -> dict[tuple[Name, Release], str | None]:
        """Of attested releases. Empty where the index does not say; None if it gave no answer."""
        return self._publishers.get(index.url, releases, partial(self._find_publishers, index))

    def wheels(
        self, wanted: Collection[WheelRequest], seconds: float
    ) -> dict[WheelRequest, Wheel | WheelError]:
        return self._wheels.wheels(wanted, seconds)

    def forget_failures(self, older_than: float) -> bool:
        def has_failed(answer: Answer) -> bool:
            return bool(answer.reason or (answer.project and answer.project.details_error))

        projects = self._projects.forget(has_failed, older_than)
        of_releases = (self._metadata, self._advisories, self._publishers)
        forgotten = [each.forget(lambda found: found is None, older_than) for each in of_releases]
        return projects or any(forgotten)

    def copies_dates(self, index: Index) -> bool:
        """Whether an earlier run noticed that it dates files by when it copied them."""
        entry = self.cache.get(replies.scope("copy-dates", index), [""]).get("")
        return entry is not None

    def note_copy_dates(self, index: Index) -> None:
        self.cache.put([(replies.scope("copy-dates", index), "", CacheEntry(b"", time.time()))])

    def ask(
        self,
        index: Index,
        keys: Collection[Key],
        look_up: Callable[[Key, float], Value],
        *,
        workers: Workers | None = None,
        seconds: float | None = None,
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        """Runs `look_up` for each key, side by side, unless the run is offline.

        Long work brings its own `workers`, and says how many `seconds` all of it may take.
        """
        if not keys or (self._settings.offline and not index.is_local):
            yield from ((key, NoAnswer("was not asked (offline)")) for key in keys)
            return

        self._count(index, total=len(keys))
        try:
            if not index.is_local:
                self.remote(index)  # Loads httpx now, before the deadlines start.
        except UsageError as error:
            self._count(index, done=len(keys))
            yield from ((key, NoAnswer(f"was not asked: {error}")) for key in keys)
            return
        workers = workers or self._workers
        ends = time.monotonic() + seconds if seconds else math.inf
        for result in workers.run(keys, look_up, seconds or self._settings.timeout, ends):
            yield result
            self._count(index, done=1)
        self._save()

    def remote(self, index: Index, private: bool = False) -> Remote:
        key = (index.url, private)
        with self._connecting:
            if key not in self._remotes:
                if self._client is None and index.url.startswith("https:"):
                    from slopguard.index.network import load_network

                    load_network().load_ahead()
                from slopguard.index import client, remote

                self._client = self._client or client.Client(shared=self._shared)
                entry = self.cache.get(replies.scope("json-api", index), [""]).get("")
                known = None
                if entry and (entry.value == b"yes" or self._is_within(entry.stored_at, True)):
                    known = entry.value == b"yes"
                self._json_apis[key] = known
                self._remotes[key] = remote.Remote(
                    index, self._client, self._settings, known, private
                )
            return self._remotes[key]

    def close(self) -> None:
        self._save()
        if self._client:
            self._client.close()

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
            self._save()  # Nobody may be waiting any longer.
            return value

        def wait_for(key: Key, deadline: float) -> Value:
            request = partial(finish, key, deadline)
            return self.patience.ask(index, key, request, can_do_without=key in dispensable)

        return self.ask(index, keys, wait_for if self._shared else look_up)

    def _find_projects(
        self, index: Index, names: list[Name], since: float, private: bool
    ) -> Iterator[tuple[Name, Answer]]:
        scope = replies.scope("project", index)
        valid = [name for name in names if is_valid_name(name)]
        for name in set(names).difference(valid):
            yield name, Answer(Outcome.ABSENT, checked_at=time.time())
        entries = {} if index.is_local else self.cache.get(scope, valid)
        cached = {name: replies.decode_record(entry) for name, entry in entries.items()}
        wanted = []
        for name in valid:
            if (
                (record := cached.get(name))
                and record.checked_at >= since
                and self._is_fresh(record)
            ):
                log.debug("cache hit: project %s on %s", name, index.url)
                yield name, self._answer(record)
            else:
                wanted.append(name)

        renew = partial(self._workers.renew, self._settings.timeout)

        def look_up(name: Name, deadline: float) -> Record:
            if index.is_local:
                from slopguard.index.pages import read_project

                return Record(read_project(index, name), time.time(), {})
            record = self.remote(index, private).project(name, cached.get(name), deadline, renew)
            if not _knows_less(record, cached.get(name)):
                self._unsaved.append((scope, name, replies.encode_record(record)))
            return record

        # A private index may well lack a name that matches no pattern.
        is_optional = index.reference_url is not None and not private
        found = [Name(name) for name, record in cached.items() if record and record.project]
        dispensable = wanted if is_optional else found
        for name, result in self._ask_patiently(index, wanted, look_up, dispensable):
            if isinstance(result, NoAnswer):
                reason = f"{index.label} {result}"
                if not self._settings.offline:
                    inputs.expire()  # The next run must ask again.
                old = cached.get(name)
                if old:
                    log.debug("cache hit: project %s, expired, as %s", name, reason)
                unknown = Answer(Outcome.UNKNOWN, reason=reason)
                yield name, self._answer(old, reason) if old else unknown
                continue
            yield name, self._answer(result)

    def _find_metadata(
        self, index: Index, releases: list[tuple[Name, str]]
    ) -> Iterator[tuple[tuple[Name, str], Metadata | None]]:
        scope = replies.scope("release", index)
        keys = _release_keys(index, releases)
        entries = self.cache.get(scope, keys.values())
        wanted: dict[tuple[Name, str], Metadata | None] = {}
        for release in releases:
            entry = entries.get(keys.get(release, ""))
            metadata = replies.decode_metadata(entry) if entry else None
            fresh = entry and self._is_within(entry.stored_at, found=metadata is not None)
            if fresh:
                log.debug("cache hit: metadata of %s %s on %s", *release, index.url)
            if fresh or release not in keys:
                yield release, metadata
            else:
                wanted[release] = metadata
        asked = {each: keys[each] for each in wanted}
        known = {each for each in asked if asked[each] in entries}
        for release, result in self._ask_metadata(index, asked, known):
            if isinstance(result, NoAnswer):
                self.metadata_faults[release] = f"{index.label} {result}"
                yield release, wanted[release]
            else:
                if result is None:  # Else it stays, for a thread whose own request has just failed.
                    self.metadata_faults.pop(release, None)
                yield release, result

    def _find_advisories(
        self, index: Index, releases: list[tuple[Name, str]]
    ) -> Iterator[tuple[tuple[Name, str], tuple[Advisory, ...] | None]]:
        keys = _release_keys(index, releases)
        entries = self.cache.get(replies.scope("advisories", index), keys.values())
        known = {e: replies.decode_advisories(entries[keys[e]]) for e in keys if keys[e] in entries}
        for release in known:
            if self._is_within(entries[keys[release]].stored_at, True, most=_ADVISORY_SECONDS):
                del keys[release]
                yield release, known[release]
        for release, result in self._ask_metadata(index, keys, known):
            if isinstance(result, NoAnswer):
                yield release, known.get(release)
            else:
                yield release, result.advisories if result else ()

    def _ask_metadata(
        self,
        index: Index,
        keys: Mapping[tuple[Name, str], str],
        known: Collection[tuple[Name, str]],
    ) -> Iterator[tuple[tuple[Name, str], Metadata | NoAnswer | None]]:
        """One reply renews both a release's metadata and its advisories."""

        def look_up(release: tuple[Name, str], deadline: float) -> Metadata | None:
            result = self.remote(index).metadata(*release, deadline)
            now, advisories = time.time(), result.advisories if result else ()
            for kind, entry in (
                ("release", replies.encode_metadata(result, now)),
                ("advisories", replies.encode_advisories(advisories, now)),
            ):
                self._unsaved.append((replies.scope(kind, index), keys[release], entry))
            return result

        return self._ask_patiently(index, keys, look_up, known)

    def _find_publishers(
        self, index: Index, releases: list[tuple[Name, Release]]
    ) -> Iterator[tuple[tuple[Name, Release], str]]:
        scope = replies.scope("publisher", index)
        entries = self.cache.get(scope, [release.attested_file for _, release in releases])
        wanted = []
        for name, release in releases:
            entry = entries.get(release.attested_file)
            # A file's attestation never changes, so only "no answer" expires.
            if entry and (entry.value or self._is_within(entry.stored_at, found=True)):
                log.debug("cache hit: publisher of %s on %s", release.attested_file, index.url)
                yield (name, release), entry.value.decode()
            elif index.is_local or self._settings.offline:
                yield (name, release), ""
            else:
                wanted.append((name, release))

        def look_up(key: tuple[Name, Release], deadline: float) -> str:
            return self.remote(index).publisher(*key, deadline)

        known = [key for key in wanted if key[1].attested_file in entries]
        for key, result in self._ask_patiently(index, wanted, look_up, known):
            if not isinstance(result, NoAnswer):
                entry = CacheEntry(result.encode(), time.time())
                self._unsaved.append((scope, key[1].attested_file, entry))
                yield key, result
            elif key in known or str(result) == replies.BAD_PROVENANCE:
                yield key, ""

    def _save(self) -> None:
        with self._saving:
            entries = [self._unsaved.pop() for _ in range(len(self._unsaved))]
            for key, remote in list(self._remotes.items()):
                if remote.has_json_api != self._json_apis[key] and entries:
                    self._json_apis[key] = remote.has_json_api
                    entry = CacheEntry(b"yes" if remote.has_json_api else b"no", time.time())
                    entries.append((replies.scope("json-api", remote.index), "", entry))
            self.cache.put(entries)

    def _count(self, index: Index, done: int = 0, total: int = 0) -> None:
        if self._progress and not index.is_local:
            with self._counting:
                self._done += done
                self._total += total
                self._progress(self._done, self._total)

    def _is_fresh(self, record: Record) -> bool:
        project = record.project
        if project and project.details_error:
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

    def _answer(self, record: Record, reason: str | None = None) -> Answer:
        if record.project is None:
            return Answer(Outcome.ABSENT, None, record.checked_at, reason)
        return Answer(Outcome.FOUND, record.project, record.checked_at, reason)


def _release_keys(
    index: Index, releases: Iterable[tuple[Name, str]]
) -> dict[tuple[Name, str], str]:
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
