"""Look-ups that many projects, each with settings of its own, share in one run."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from slopguard.core.model import Answer, Metadata, Name, Release, normalise
from slopguard.core.settings import Settings
from slopguard.core.wheel import Wheel, WheelError
from slopguard.evidence.index.discovery import Index
from slopguard.evidence.index.lookups import Lookups, undated
from slopguard.evidence.index.wheels.cache import Wanted


class SharedLookups:
    """How an index is asked (offline, time-out, cache) follows these settings, no project's."""

    def __init__(
        self, settings: Settings, progress: Callable[[int, int], None] | None = None
    ) -> None:
        self._started = time.time()
        settings = replace(settings, index_dates=True, cache_miss_minutes=0)
        self.public = Lookups(settings, progress)
        self.private = Lookups(replace(settings, private=("*",)))
        """For names that must not follow a redirect to the public index."""

    @property
    def age(self) -> float:
        return time.time() - self._started

    def close(self) -> None:
        self.public.close()
        self.private.close()


class LookupsView:
    """One project's use of the shared look-ups."""

    def __init__(self, shared: SharedLookups, settings: Settings) -> None:
        self._shared = shared
        self._dates = settings.index_dates
        self._patterns = [normalise(pattern) for pattern in settings.private]
        self.warnings = shared.public.warnings
        self.heard: dict[Name, dict[str, Answer]] = {}
        """By name, then by the index's address."""
        self.undescribed: set[Name] = set()
        """Names with a release whose metadata was asked for in vain."""

    def is_private(self, name: Name) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def projects(
        self, index: Index, names: Iterable[Name], *, max_age: float | None = None
    ) -> dict[Name, Answer]:
        """With any `max_age`, an answer from this run will do."""
        asked: dict[Lookups, list[Name]] = {}
        for name in names:
            lookups = self._shared.private if self.is_private(name) else self._shared.public
            asked.setdefault(lookups, []).append(name)
        answers: dict[Name, Answer] = {}
        for lookups, part in asked.items():
            age = None if max_age is None else self._shared.age
            answers |= lookups.projects(index, part, max_age=age)
        for name, answer in answers.items():
            self.heard.setdefault(name, {})[index.url] = answer
            if answer.project and not self._dates:
                answers[name] = replace(answer, project=undated(answer.project))
        return answers

    def metadata(
        self, index: Index, releases: Iterable[tuple[Name, str]]
    ) -> dict[tuple[Name, str], Metadata | None]:
        found = self._shared.public.metadata(index, releases)
        self.undescribed.update(name for (name, _), each in found.items() if each is None)
        return found

    def publishers(
        self, index: Index, releases: Iterable[tuple[Name, Release]]
    ) -> dict[tuple[Name, Release], str]:
        return self._shared.public.publishers(index, releases)

    def wheels(
        self, wanted: Collection[Wanted], seconds: float
    ) -> dict[Wanted, Wheel | WheelError]:
        private = {each for each in wanted if self.is_private(each.name)}
        found = self._shared.public.wheels(set(wanted) - private, seconds)
        return found | self._shared.private.wheels(private, seconds)

    def close(self) -> None:
        """The shared look-ups outlive a view."""
