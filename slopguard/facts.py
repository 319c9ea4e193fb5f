"""Gathers what the indexes, the cache and the bundled data know, for the rules to judge."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from slopguard.index.discovery import Index, discover
from slopguard.index.lookups import Lookups
from slopguard.model import DAY, Answer, Facts, Name, Outcome, Reference, Resemblance, normalise
from slopguard.names.catalogue import catalogue
from slopguard.settings import Settings
from slopguard.sources import comes_from_index
from slopguard.versions import chosen_release

Progress = Callable[[int, int], None]
Groups = Mapping[Name, Sequence[Reference]]

_RECHECK_SECONDS = 60
_MOST_TELLING = (Outcome.FOUND, Outcome.UNKNOWN, Outcome.ABSENT)


class Gatherer:
    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        self._settings = settings
        self._private = [normalise(pattern) for pattern in settings.private]
        self.indexes = discover(settings)
        self.lookups = Lookups(settings, progress)

    def is_private(self, name: Name) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._private)

    def ask_reference(self, names: Iterable[Name]) -> dict[Name, Answer]:
        public = [name for name in names if not self.is_private(name)]
        return self.lookups.projects(self.indexes.reference, public)

    def gather(self, groups: Groups) -> dict[Name, Facts]:
        wanted = {
            name: references
            for name, references in groups.items()
            if any(map(comes_from_index, references))
        }
        public = {name: each for name, each in wanted.items() if not self.is_private(name)}
        answers = self._ask(self.indexes.reference, public)
        trusted = self._ask_trusted(
            {name: each for name, each in wanted.items() if not _serves(answers.get(name), each)}
        )
        return {
            name: self._facts(name, references, answers.get(name), trusted.get(name))
            for name, references in groups.items()
        }

    def _ask(self, index: Index, groups: Groups) -> dict[Name, Answer]:
        answers = self.lookups.projects(index, groups)
        # The version that is wanted may be newer than the cached page.
        outdated = [
            name
            for name, answer in answers.items()
            if answer.project and not answer.reason and not _serves(answer, groups[name])
        ]
        if outdated:
            answers |= self.lookups.projects(index, outdated, max_age=_RECHECK_SECONDS)
        return answers

    def _ask_trusted(self, groups: Groups) -> dict[Name, tuple[Index, Answer]]:
        heard: dict[Name, list[tuple[Index, Answer]]] = {}
        for index in self.indexes.trusted if groups else ():
            for name, answer in self._ask(index, groups).items():
                heard.setdefault(name, []).append((index, answer))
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

    def _facts(
        self,
        name: Name,
        references: Sequence[Reference],
        answer: Answer | None,
        trusted: tuple[Index, Answer] | None,
    ) -> Facts:
        rank = catalogue().rank(name)
        addresses = {each.url for each in references if each.url}
        addresses.update(index for each in references for index in each.indexes)
        return Facts(
            name=name,
            index=self.indexes.reference.label,
            answer=answer,
            rank=rank,
            ranked_at=catalogue().ranked_at,
            private=self.is_private(name),
            trusted_index=trusted[0].label if trusted else "",
            trusted_answer=trusted[1] if trusted else None,
            untrusted=frozenset(each for each in addresses if not self.indexes.knows(each)),
            lookalike=self._lookalike(name, rank, answer),
        )

    def _lookalike(self, name: Name, rank: int | None, answer: Answer | None) -> Resemblance | None:
        if answer is None or answer.outcome is Outcome.ABSENT:
            return None
        # Comparing names is the dearest step, and no verdict on an old ranked project needs it.
        first_upload = answer.project.first_upload if answer.project else None
        if rank is not None and (
            first_upload is None
            or time.time() - first_upload > self._settings.thresholds.young_days * DAY
        ):
            return None
        from slopguard.names.lookalike import find_lookalike

        return find_lookalike(name)


def _serves(answer: Answer | None, references: Sequence[Reference]) -> bool:
    """Whether the index has a release for every one of the references."""
    if answer is None or answer.project is None:
        return False
    specifiers = {each.specifier for each in references}
    return all(chosen_release(answer.project, specifier) for specifier in specifiers)
