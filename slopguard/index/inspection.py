"""What a release's files do unasked: chooses them, has them read, and caches the readings."""

from __future__ import annotations

import hashlib
import re
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import slopguard
from slopguard.core import inputs, log
from slopguard.core.behaviour import Act, Behaviour, Effect, Trigger, Unread
from slopguard.core.model import DAY, Inspection, Name, Release
from slopguard.core.settings import Settings
from slopguard.core.versions import file_rank, name_digest, version_order
from slopguard.index.caching import compress, decompress
from slopguard.index.discovery import Index
from slopguard.index.distributions import Distribution, Distributions, PageState
from slopguard.index.lookups import Lookups
from slopguard.index.replies import NoAnswer
from slopguard.index.workers import Memo, Workers

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_FOR_ALL = re.compile(r"-(?:py2\.)?py3-none-any\.whl\Z")
_AT_ONCE = 8
# For all the files that are wanted together. A project's short `timeout` must not cut it.
_LEAST_SECONDS = 120.0


class Pair(NamedTuple):
    """A file, and the one with which it is compared."""

    new: Distribution
    old: Distribution | None

    @property
    def key(self) -> str:
        return " ".join(each.key for each in self if each)


class Inspector:
    """Thread-safe. Whoever first wants a file reads it, and the others wait."""

    def __init__(self, settings: Settings, lookups: Lookups) -> None:
        self._settings, self._lookups = settings, lookups
        # A pool of its own, so that large files hold up no look-up.
        self._workers = Workers(_AT_ONCE, ends=settings.deadline)
        self._readings: Memo[str, Behaviour | NoAnswer] = Memo(NoAnswer("was interrupted"))
        self.fetched: set[Name] = set()
        """The projects of which it has asked for a file."""

    def behaviour(
        self, index: Index, wanted: Collection[Inspection]
    ) -> dict[Inspection, tuple[Behaviour, ...]]:
        distributions = Distributions(self._lookups)
        pages = {each: _page_of(index, each) for each in wanted}
        listed = distributions.files(list(pages.values()))
        plans = {each: list(_plan(index, each, listed[page])) for each, page in pages.items()}
        pairs = {e.key: e for plan in plans.values() for e in plan if isinstance(e, Pair)}

        def find(keys: list[str]) -> Iterator[tuple[str, Behaviour | NoAnswer]]:
            return self._find(index, [pairs[key] for key in keys], distributions)

        found = self._readings.get(index.url, pairs, find)
        has_failed = any(isinstance(e, NoAnswer) for e in (*listed.values(), *found.values()))
        if has_failed and not self._settings.offline:
            inputs.expire()  # The next run must ask again.

        def result(step: Pair | Behaviour) -> Behaviour:
            if isinstance(step, Behaviour):
                return step
            if isinstance(reading := found[step.key], Behaviour):
                return reading
            since = step.old.version if step.old else ""
            return _unread(step.new.filename, f"{index.label} {reading}", since)

        return {each: tuple(map(result, plan)) for each, plan in plans.items()}

    def forget_failures(self, older_than: float) -> bool:
        return self._readings.forget(lambda each: isinstance(each, NoAnswer), older_than)

    def _find(
        self, index: Index, pairs: list[Pair], distributions: Distributions
    ) -> Iterator[tuple[str, Behaviour | NoAnswer]]:
        stored, kind = self._lookups.stored, f"behaviour {reader_version()}"
        entries = stored.get(index, kind, [each.key for each in pairs])
        for key, entry in entries.items():
            log.debug("cache hit: behaviour of %s", key)
            yield key, behaviour_from(decompress(entry))
        missing: dict[str, list[Pair]] = {}
        for pair in (each for each in pairs if each.key not in entries):
            missing.setdefault(pair.new.key, []).append(pair)
        if not missing:
            return
        from slopguard.index.comparison import FileReader  # A warm run loads no reader.

        reader = FileReader(distributions, self._lookups, self._settings.timeout)

        def read(file: str, deadline: float) -> list[Behaviour | NoAnswer]:
            group = missing[file]
            self.fetched.add(group[0].new.name)
            readings = list(reader.read(group[0].new, [each.old for each in group], deadline))
            for pair, reading in zip(group, readings, strict=True):
                if not isinstance(reading, NoAnswer):
                    stored.add(index, kind, pair.key, compress(reading))
            stored.save()  # Now, since the caller may have stopped waiting.
            return readings

        seconds = max(_LEAST_SECONDS, 4 * self._settings.timeout)
        ask = partial(self._lookups.ask, workers=self._workers, seconds=seconds)
        for file, readings in ask(index, missing, read):
            for place, pair in enumerate(missing[file]):
                yield pair.key, readings if isinstance(readings, NoAnswer) else readings[place]


@cache
def reader_version() -> str:
    """Of the reader's text, which holds `behaviour.VERSION`: a warm run does not load it."""
    files = sorted(Path(slopguard.__file__).with_name("behaviour").glob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
    return f"{slopguard.__version__} {_PYTHON} {digest}"


def _page_of(index: Index, wanted: Inspection) -> PageState:
    releases = list(dict.fromkeys(filter(None, (wanted.release, wanted.settled))))
    page = PageState.of(index, wanted.project, False, releases)
    # An installer may have seen a file that is newer than what we know of the release.
    known = wanted.release.name_digests
    if unknown := [each for each in wanted.filenames if name_digest(each) not in known]:
        return page._replace(
            state=hashlib.sha256(ascii((page.state, unknown)).encode()).hexdigest()
        )
    return page


def _plan(
    index: Index, wanted: Inspection, listed: list[Distribution] | NoAnswer
) -> Iterator[Pair | Behaviour]:
    """For each file, what to read, or the result if there is nothing to read."""
    release, settled = wanted.release, wanted.settled
    since = settled.version if settled else ""
    names = wanted.filenames or (f"{wanted.project.name} {release.version}",)
    if isinstance(listed, NoAnswer):
        yield from (_unread(name, f"{index.label} {listed}", since) for name in names)
        return
    files = {each.filename: each for each in _files_of(release, listed)}
    old = _settled_files(settled, listed, wanted.settled_days) if settled else []
    if files and not wanted.filenames:
        names = _choose(_allowed(wanted, list(files.values())), is_broad=wanted.is_broad)
    for name in names:
        if (new := files.get(name)) is None:
            yield _unread(name, f"{index.label} does not list it", since)
        elif settled is None:
            yield Pair(new, None)
        elif new in old:
            yield Behaviour(name, since=since)
        elif old:
            yield Pair(new, max(old, key=partial(_likeness, new, release.has_wheel)))
        else:
            yield _unread(name, f"{since} has no file that is old enough to compare with", since)


def _allowed(wanted: Inspection, files: list[Distribution]) -> list[Distribution]:
    """Terms that no file meets are passed over, as the index may give no hashes."""
    among = set(filter(None, wanted.among))
    files = [each for each in files if not among.isdisjoint({each.filename, each.sha256})] or files
    return [each for each in files if wanted.is_built and not _tags(each.filename)] or files


def _choose(files: Sequence[Distribution], *, is_broad: bool) -> tuple[str, ...]:
    # Listing this platform's tags takes 5 ms, and most releases have one wheel for all.
    is_simple = all(not _tags(e.filename) or _FOR_ALL.search(e.filename) for e in files)
    chosen = [min(files, key=partial(_preference, is_simple))]
    if not (is_simple or _tags(chosen[0].filename)):
        # The project may run on another Python than slopguard does, and have a wheel for that.
        chosen += islice(filter(_suits_its_python, reversed(files)), 1)
    if is_broad:
        chosen += [each for each in files if not each.filename.endswith(".whl")][:1]
        latest = max(files, key=lambda each: each.uploaded or 0)
        if any(each.uploaded and each.uploaded + DAY < (latest.uploaded or 0) for each in files):
            chosen.append(latest)
    return tuple(dict.fromkeys(each.filename for each in chosen))


def _suits_its_python(file: Distribution) -> bool:
    """Whether it is a wheel for this platform and some CPython."""
    found = re.search(r"-cp3(\d\d?)-[^-]+-[^-]+\.whl\Z", file.filename)
    return found is not None and file_rank(file.filename, f"3.{found[1]}") is not None


def _files_of(release: Release, listed: Sequence[Distribution]) -> list[Distribution]:
    version = version_order(release.version)
    return [each for each in listed if version_order(each.version) == version]


def _settled_files(release: Release, listed: list[Distribution], days: int) -> list[Distribution]:
    by, last = time.time() - days * DAY, release.last_upload or 0
    return [each for each in _files_of(release, listed) if (each.uploaded or last) <= by]


def _preference(is_simple: bool, file: Distribution) -> tuple[bool, bool, int, int]:
    """Lowest for the file that an installer on this machine takes."""
    rank = int(not _tags(file.filename)) if is_simple else file_rank(file.filename, _PYTHON)
    build = re.fullmatch(r"[^-]+-[^-]+-(\d{1,18})[^-]*(?:-[^-]+){3}\.whl", file.filename)
    return rank is None, file.yanked, rank or 0, -int(build[1]) if build else 1


def _likeness(new: Distribution, has_wheel: bool, old: Distribution) -> tuple[float, ...]:
    """Highest for the best counterpart."""
    ours, theirs = _tags(new.filename), _tags(old.filename)
    # In a release without a wheel, the sdist takes the place of one.
    is_right_kind = bool(theirs) == (bool(ours) or not has_wheel)
    if not (ours and theirs):
        is_pure = bool(theirs) and theirs[0] == {"any"}
        return is_right_kind, not old.yanked, is_pure, old.filename[-4:] == new.filename[-4:]
    shared = (len(a & b) / len(a | b) for a, b in zip(ours, theirs, strict=True))
    # A wheel with native code is nearer to any other such wheel than to a pure one.
    is_as_pure = (ours[0] == {"any"}) == (theirs[0] == {"any"})
    return is_right_kind, is_as_pure, *shared, not old.yanked


def _tags(filename: str) -> list[set[str]]:
    """The words of a wheel's platform, ABI and Python tags. An sdist has none."""
    parts = filename.removesuffix(".whl").split("-")
    if not filename.endswith(".whl") or len(parts) < 5:
        return []
    return [set(re.split("[._]", part)) for part in parts[:-4:-1]]


def _unread(filename: str, why: str, since: str) -> Behaviour:
    return Behaviour(filename, unread=(Unread("", why),), since=since)


def behaviour_from(stored: list[Any]) -> Behaviour:
    """From its form in JSON."""
    filename, acts, unread, since = stored
    typed = (
        act._replace(effect=Effect(act.effect), trigger=act.trigger and Trigger(act.trigger))
        for act in map(Act._make, acts)
    )
    return Behaviour(filename, tuple(typed), tuple(map(Unread._make, unread)), since)
