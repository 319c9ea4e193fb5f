"""Gathers what the indexes, the stores and the bundled data know, for the rules to judge."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from slopguard.core.model import (
    DAY,
    Answer,
    Facts,
    Metadata,
    Name,
    Outcome,
    Past,
    Project,
    Reference,
    Release,
    normalise,
)
from slopguard.core.settings import Settings
from slopguard.core.sources import comes_from_index
from slopguard.core.versions import chosen_release
from slopguard.core.wheel import Wheel, WheelError
from slopguard.evidence.addresses import Addresses
from slopguard.evidence.feeds.listings import Listings
from slopguard.evidence.index.discovery import Index, discover
from slopguard.evidence.index.lookups import Lookups
from slopguard.evidence.index.shared import LookupsView
from slopguard.evidence.index.wheels.cache import Wanted
from slopguard.evidence.names.comparisons import Comparisons, compare
from slopguard.evidence.names.wrong_name import find_wrong_name
from slopguard.store.catalogue import catalogue
from slopguard.store.history import History
from slopguard.store.links import Links
from slopguard.store.sightings import observe

Progress = Callable[[int, int], None]
Groups = Mapping[Name, Sequence[Reference]]

# As long as PyPI itself lets a page be reused.
_INSTALL_MAX_AGE = 600
_MOST_TELLING = (Outcome.FOUND, Outcome.UNKNOWN, Outcome.ABSENT)


class Gatherer:
    def __init__(
        self,
        settings: Settings,
        progress: Progress | None,
        installing: bool,
        lookups: LookupsView | None = None,
    ) -> None:
        self._settings = settings
        self._installing = installing
        self._started = time.time()
        self._private = [normalise(pattern) for pattern in settings.private]
        self.indexes = discover(settings)
        self.listings = Listings(settings)
        self._lookups = lookups or Lookups(settings, progress)
        self._history = History()
        self.links = Links(self._history, self.indexes.reference.url)
        self._trusted_sources: dict[Name, Index] = {}
        self._comparisons = Comparisons()

    def close(self) -> None:
        self._lookups.close()

    @property
    def warnings(self) -> list[str]:
        # Both use one cache, so one note is enough.
        return [*(self._lookups.warnings or self._comparisons.warnings), *self._history.warnings]

    def is_private(self, name: Name) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._private)

    def ask_reference(self, names: Iterable[Name]) -> dict[Name, Answer]:
        return self._lookups.projects(self.indexes.reference, filter(self._may_ask, names))

    def prepare(self, names: Iterable[Name]) -> None:
        """The slow parts of `gather`, ahead of time. Absence is recorded only by a real check."""
        found = {name: each for name, each in self.ask_reference(names).items() if each.project}
        reference = self.indexes.reference
        observe(self._history, reference.url, found)
        self._compared(
            Facts(name, reference.label, answer, rank=catalogue().rank(name))
            for name, answer in found.items()
        )

    def metadata(
        self, projects: Mapping[Name, Project], releases: Iterable[tuple[Name, str]]
    ) -> dict[tuple[Name, str], Metadata | None]:
        known: dict[tuple[Name, str], Metadata | None] = {}
        wanted = []
        for name, version in releases:
            latest = projects[name].latest
            if latest and latest.version == version:
                known[name, version] = latest
            else:
                wanted.append((name, version))
        return known | self._lookups.metadata(self.indexes.reference, wanted)

    def publishers(
        self, releases: Iterable[tuple[Name, Release]]
    ) -> dict[tuple[Name, Release], str]:
        return self._lookups.publishers(self.indexes.reference, releases)

    def wheels(
        self, wanted: Collection[Wanted], seconds: float
    ) -> dict[Wanted, Wheel | WheelError]:
        return self._lookups.wheels(wanted, seconds)

    def trusted_source(self, name: Name) -> Index | None:
        """The index that gave the gathered `trusted_answer`."""
        return self._trusted_sources.get(name)

    def gather(self, groups: Groups) -> dict[Name, Facts]:
        indexed = {name: each for name, each in groups.items() if any(map(comes_from_index, each))}
        reference = self.indexes.reference
        answers = self._ask(reference, {n: each for n, each in indexed.items() if self._may_ask(n)})
        trusted = self._ask_trusted(indexed, answers)
        self._trusted_sources.update({name: index for name, (index, _) in trusted.items()})
        pasts = observe(self._history, reference.url, answers)
        ranked_at = catalogue().ranked_at
        addresses = Addresses(self.indexes, (each for group in groups.values() for each in group))
        gathered = {}
        for name, references in groups.items():
            index, trusted_answer = trusted.get(name, (None, None))
            gathered[name] = Facts(
                name=name,
                index=reference.label,
                answer=answers.get(name),
                rank=catalogue().rank(name),
                ranked_at=ranked_at,
                private=self.is_private(name),
                trusted_index=index.label if index else "",
                trusted_answer=trusted_answer,
                untrusted=addresses.untrusted(references),
                wrong_name=find_wrong_name(name),
                malware=self.listings.malware(name),
                denials=self.listings.denials(name),
                past=pasts.get(name, Past()),
            )
        return gathered | self._compared(gathered.values())

    def _compared(self, gathered: Iterable[Facts]) -> dict[Name, Facts]:
        """Those whose name matters, with what it resembles."""
        chosen = {facts.name: facts for facts in gathered if self._name_matters(facts)}
        return {
            name: replace(chosen[name], lookalike=lookalike, borrowed=borrowed)
            for name, (lookalike, borrowed) in self._comparisons.of(chosen).items()
        }

    def _may_ask(self, name: Name) -> bool:
        return self._settings.check_confusion or not self.is_private(name)

    def _ask(self, index: Index, groups: Groups) -> dict[Name, Answer]:
        answers = self._lookups.projects(index, groups)
        confirmed = {name: each for name, each in answers.items() if not each.reason}
        # The version that is wanted may be newer than the cached page, and so, when an installer
        # is about to ask, may the whole project.
        outdated = [
            name
            for name, answer in confirmed.items()
            if (answer.project or self._installing) and not _serves(answer, groups[name])
        ]
        answers |= self.refresh(index, outdated)
        if self._installing:
            unranked = [name for name in confirmed if catalogue().rank(name) is None]
            answers |= self._lookups.projects(index, unranked, max_age=_INSTALL_MAX_AGE)
        return answers

    def is_unchanged(self, name: Name) -> bool:
        if self.indexes.trusted or not self._may_ask(name):
            return False
        answer = self._ask(self.indexes.reference, {name: ()})[name]
        return not answer.reason and (answer.checked_at or self._started) < self._started

    def refresh(self, index: Index, names: Iterable[Name]) -> dict[Name, Answer]:
        """Answers that the index has given during this run."""
        return self._lookups.projects(index, names, max_age=time.time() - self._started)

    def _ask_trusted(
        self, groups: Groups, public: Mapping[Name, Answer]
    ) -> dict[Name, tuple[Index, Answer]]:
        heard: dict[Name, list[tuple[Index, Answer]]] = {}
        for index in self.indexes.trusted:
            # The reference index is listed as trusted where it also holds the private names.
            also_reference = index.url == self.indexes.reference.url
            asked = {n: e for n, e in groups.items() if not also_reference or self.is_private(n)}
            for name, answer in self._ask(index, asked).items():
                heard.setdefault(name, []).append((index, answer))
        lacking = [name for name, each in groups.items() if not _serves(public.get(name), each)]
        for url in self.indexes.find_links if lacking else ():
            if url.startswith("file:"):
                from slopguard.evidence.index.local import read_links

                folder = Index(url, "your find-links")
                for name, project in read_links(url, lacking).items():
                    heard.setdefault(name, []).append((folder, Answer(Outcome.FOUND, project)))
        return {
            name: min(
                answers,
                key=lambda each: (
                    not _serves(each[1], groups[name]),
                    _MOST_TELLING.index(each[1].outcome),
                ),
            )
            for name, answers in heard.items()
        }

    def _name_matters(self, facts: Facts) -> bool:
        """Comparing names is the dearest step, and no old ranked project's verdict needs it."""
        if facts.answer is None or facts.answer.outcome is Outcome.ABSENT:
            return False
        born = facts.project.first_upload if facts.project else None
        young_days = self._settings.thresholds.young_days
        return facts.rank is None or (born is not None and time.time() - born < young_days * DAY)


def with_resemblances(facts: Facts) -> Facts:
    lookalike, borrowed = compare(facts.name)
    return replace(facts, lookalike=lookalike, borrowed=borrowed)


def _serves(answer: Answer | None, references: Sequence[Reference]) -> bool:
    """Whether the index has a release for every one of the references."""
    if answer is None or answer.project is None:
        return False
    specifiers = {each.specifier for each in references}
    return all(chosen_release(answer.project, specifier) for specifier in specifiers)
