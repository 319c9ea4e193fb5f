"""Answers from the cache where it is fresh, else from the index, else from an expired entry."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from slopguard.core.errors import UsageError
from slopguard.core.model import Answer, Metadata, Name, Outcome, Project, Release, is_valid_name
from slopguard.core.settings import Settings
from slopguard.core.wheel import Wheel, WheelError
from slopguard.evidence.index import records
from slopguard.evidence.index.discovery import Index
from slopguard.evidence.index.records import Record
from slopguard.evidence.index.replies import NoAnswer
from slopguard.evidence.index.wheels.cache import Shelf, Wanted
from slopguard.store.cache import Cache, Entry

if TYPE_CHECKING:
    from slopguard.evidence.index.client import Client
    from slopguard.evidence.index.remote import Remote

Key = TypeVar("Key")
Value = TypeVar("Value")

_VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9.!+_-]{0,127}")
_ABANDONED = Answer(Outcome.UNKNOWN, reason="the look-up was interrupted")


class _Once(Generic[Key, Value]):
    """Lets the first thread that wants a key work it out, while the others wait."""

    def __init__(self, abandoned: Value) -> None:
        self._abandoned = abandoned
        self._values: dict[tuple[str, Key], Value] = {}
        self._claimed: set[tuple[str, Key]] = set()
        self._changed = threading.Condition()

    def get(
        self,
        index: Index,
        keys: Iterable[Key],
        work: Callable[[Index, list[Key]], Iterable[tuple[Key, Value]]],
        outdated: Callable[[Value], bool] = lambda value: False,
    ) -> dict[Key, Value]:
        slots = {key: (index.url, key) for key in keys}
        with self._changed:
            for slot in slots.values():
                if slot in self._values and outdated(self._values[slot]):
                    del self._values[slot]
                    self._claimed.remove(slot)
            mine = {key: slot for key, slot in slots.items() if slot not in self._claimed}
            self._claimed.update(mine.values())
        try:
            for key, value in work(index, list(mine)) if mine else ():
                self._settle(mine.pop(key), value)
        finally:
            for slot in mine.values():
                self._settle(slot, self._abandoned)
        return {key: self._wait_for(slot) for key, slot in slots.items()}

    def _settle(self, slot: tuple[str, Key], value: Value) -> None:
        with self._changed:
            self._values[slot] = value
            self._changed.notify_all()

    def _wait_for(self, slot: tuple[str, Key]) -> Value:
        with self._changed:
            self._changed.wait_for(lambda: slot in self._values)
            return self._values[slot]


class Lookups:
    """Thread-safe. Each question is put to an index at most once, so make one for each run."""

    def __init__(
        self, settings: Settings, progress: Callable[[int, int], None] | None = None
    ) -> None:
        self._settings = settings
        self._progress = progress
        self._cache = Cache()
        self.warnings = self._cache.warnings
        self._projects: _Once[Name, Answer] = _Once(_ABANDONED)
        self._metadata: _Once[tuple[Name, str], Metadata | None] = _Once(None)
        self._publishers: _Once[tuple[Name, Release], str] = _Once("")
        self._shelf = Shelf(settings, self._cache, self._remote)
        self._client: Client | None = None
        self._remotes: dict[str, Remote] = {}
        self._json_apis: dict[str, bool | None] = {}
        self._unsaved: list[tuple[str, str, Entry]] = []
        self._done = self._total = 0
        self._connecting = threading.Lock()
        self._saving = threading.Lock()
        self._counting = threading.Lock()

    def projects(
        self, index: Index, names: Iterable[Name], *, max_age: float | None = None
    ) -> dict[Name, Answer]:
        """An answer more than `max_age` seconds old is confirmed with the index first."""
        since = 0.0 if max_age is None else time.time() - max_age

        def outdated(answer: Answer) -> bool:
            return answer.reason is None and (answer.checked_at or since) < since

        work = partial(self._find_projects, since=since)
        answers = self._projects.get(index, names, work, outdated)
        # Another thread, content with the cache, may have been working on a name.
        late = [name for name, answer in answers.items() if outdated(answer)]
        return answers | self._projects.get(index, late, work, outdated)

    def metadata(
        self, index: Index, releases: Iterable[tuple[Name, str]]
    ) -> dict[tuple[Name, str], Metadata | None]:
        """None where the index does not say, or could not be asked."""
        return self._metadata.get(index, releases, self._find_metadata)

    def publishers(
        self, index: Index, releases: Iterable[tuple[Name, Release]]
    ) -> dict[tuple[Name, Release], str]:
        """Of attested releases. Empty where the index does not say, or could not be asked."""
        return self._publishers.get(index, releases, self._find_publishers)

    def wheels(
        self, wanted: Collection[Wanted], seconds: float
    ) -> dict[Wanted, Wheel | WheelError]:
        return self._shelf.wheels(wanted, seconds)

    def close(self) -> None:
        self._save()
        if self._client:
            self._client.close()

    def _find_projects(
        self, index: Index, names: list[Name], since: float
    ) -> Iterator[tuple[Name, Answer]]:
        scope = records.scope("project", index)
        valid = [name for name in names if is_valid_name(name)]
        for name in set(names).difference(valid):
            yield name, Answer(Outcome.ABSENT, checked_at=time.time())
        entries = {} if index.is_local else self._cached("project", index, valid)
        cached = {name: records.decode_record(entry) for name, entry in entries.items()}
        wanted = []
        for name in valid:
            if (
                (record := cached.get(name))
                and record.checked_at >= since
                and self._is_fresh(record)
            ):
                yield name, self._answer(record)
            else:
                wanted.append(name)

        def look_up(name: Name, deadline: float) -> Record:
            if index.is_local:
                from slopguard.evidence.index.local import read_project

                return Record(read_project(index, name), time.time(), {})
            return self._remote(index).project(name, cached.get(name), deadline)

        for name, result in self._ask(index, wanted, look_up):
            if isinstance(result, NoAnswer):
                reason = f"{index.label} {result}"
                old = cached.get(name)
                unknown = Answer(Outcome.UNKNOWN, reason=reason)
                yield name, self._answer(old, reason) if old else unknown
                continue
            if not (index.is_local or _knows_less(result, cached.get(name))):
                self._unsaved.append((scope, name, records.encode_record(result)))
            yield name, self._answer(result)

    def _find_metadata(
        self, index: Index, releases: list[tuple[Name, str]]
    ) -> Iterator[tuple[tuple[Name, str], Metadata | None]]:
        scope = records.scope("release", index)
        keys = {
            (name, version): f"{name} {version}"
            for name, version in releases
            if is_valid_name(name) and _VERSION.fullmatch(version) and not index.is_local
        }
        entries = self._cached("release", index, keys.values())
        wanted: dict[tuple[Name, str], Metadata | None] = {}
        for release in releases:
            entry = entries.get(keys.get(release, ""))
            metadata = records.decode_metadata(entry) if entry else None
            fresh = entry and self._is_within(entry.stored_at, found=metadata is not None)
            if fresh or release not in keys:
                yield release, metadata
            else:
                wanted[release] = metadata

        def look_up(release: tuple[Name, str], deadline: float) -> Metadata | None:
            return self._remote(index).metadata(*release, deadline)

        for release, result in self._ask(index, wanted, look_up):
            if isinstance(result, NoAnswer):
                yield release, wanted[release]
            else:
                entry = records.encode_metadata(result, time.time())
                self._unsaved.append((scope, keys[release], entry))
                yield release, result

    def _find_publishers(
        self, index: Index, releases: list[tuple[Name, Release]]
    ) -> Iterator[tuple[tuple[Name, Release], str]]:
        scope = records.scope("publisher", index)
        entries = self._cache.get(scope, [release.attested_file for _, release in releases])
        wanted = []
        for name, release in releases:
            entry = entries.get(release.attested_file)
            # A file's attestation never changes, so only "no answer" expires.
            if entry and (entry.value or self._is_within(entry.stored_at, found=True)):
                yield (name, release), entry.value.decode()
            elif not index.is_local:
                wanted.append((name, release))

        def look_up(key: tuple[Name, Release], deadline: float) -> str:
            return self._remote(index).publisher(*key, deadline)

        for key, result in self._ask(index, wanted, look_up):
            if not isinstance(result, NoAnswer):
                entry = Entry(result.encode(), time.time())
                self._unsaved.append((scope, key[1].attested_file, entry))
                yield key, result

    def _cached(self, kind: str, index: Index, keys: Collection[str]) -> dict[str, Entry]:
        """Entries of the format before still count, so that `--offline` outlives an upgrade."""
        entries = self._cache.get(records.scope(kind, index), keys)
        if missing := [key for key in keys if key not in entries]:
            entries |= self._cache.get(records.scope(kind, index, records.FORMAT - 1), missing)
        return entries

    def _ask(
        self, index: Index, keys: Collection[Key], look_up: Callable[[Key, float], Value]
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        if not keys or (self._settings.offline and not index.is_local):
            yield from ((key, NoAnswer("was not asked (offline)")) for key in keys)
            return
        from slopguard.evidence.index.batch import run_batch

        self._count(index, total=len(keys))
        try:
            if not index.is_local:
                self._remote(index)  # Loading the libraries is not the index's time.
        except UsageError as error:
            self._count(index, done=len(keys))
            yield from ((key, NoAnswer(f"was not asked: {error}")) for key in keys)
            return
        deadline = time.monotonic() + self._settings.timeout
        for result in run_batch(keys, lambda key: look_up(key, deadline), deadline):
            yield result
            self._count(index, done=1)
        self._save()

    def _remote(self, index: Index) -> Remote:
        with self._connecting:
            if index.url not in self._remotes:
                from slopguard.evidence.index.client import Client
                from slopguard.evidence.index.remote import Remote

                self._client = self._client or Client()
                entry = self._cache.get(records.scope("json-api", index), [""]).get("")
                known = None
                if entry and (entry.value == b"yes" or self._is_within(entry.stored_at, True)):
                    known = entry.value == b"yes"
                self._json_apis[index.url] = known
                remote = Remote(index, self._client, self._settings, known)
                self._remotes[index.url] = remote
            return self._remotes[index.url]

    def _save(self) -> None:
        with self._saving:
            entries = [self._unsaved.pop() for _ in range(len(self._unsaved))]
            for url, remote in list(self._remotes.items()):
                if remote.has_json_api != self._json_apis[url] and entries:
                    self._json_apis[url] = remote.has_json_api
                    entry = Entry(b"yes" if remote.has_json_api else b"no", time.time())
                    entries.append((records.scope("json-api", remote.index), "", entry))
            self._cache.put(entries)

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

    def _is_within(self, checked_at: float, found: bool) -> bool:
        lifetime = self._settings.cache_hours * 3600
        if not found:
            lifetime = min(lifetime, self._settings.cache_miss_minutes * 60)
        return 0 <= time.time() - checked_at < lifetime

    def _answer(self, record: Record, reason: str | None = None) -> Answer:
        if record.project is None:
            return Answer(Outcome.ABSENT, None, record.checked_at, reason)
        project = record.project if self._settings.index_dates else undated(record.project)
        return Answer(Outcome.FOUND, project, record.checked_at, reason)


def _knows_less(new: Record, old: Record | None) -> bool:
    """An answer without its details must not displace one that has them."""
    failed = new.project and new.project.details_error
    return bool(failed and old and old.project and old.project.latest)


def undated(project: Project) -> Project:
    releases = tuple(one._replace(first_upload=None, last_upload=None) for one in project.releases)
    return replace(project, releases=releases, first_upload=None, last_upload=None, upload_weeks=0)
