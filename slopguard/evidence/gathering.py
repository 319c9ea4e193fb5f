"""Gathers what the indexes, the stores and the bundled data know, for the rules to judge."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Protocol

from slopguard.core import inputs
from slopguard.core.inventory import Groups, comes_from_index
from slopguard.core.model import (
    DAY,
    Advisory,
    Answer,
    Facts,
    Home,
    Inspection,
    Mention,
    Metadata,
    Name,
    Outcome,
    Past,
    Progress,
    Project,
    Release,
    TrustLink,
)
from slopguard.core.settings import Settings
from slopguard.core.versions import serves
from slopguard.evidence.mirror_dates import copies_dates, undated, with_copy_dates
from slopguard.evidence.names import Comparisons
from slopguard.evidence.names.wrong_name import find_wrong_name
from slopguard.evidence.scope import Disclosure, Scope, is_listed
from slopguard.index.discovery import Addresses, Index, discover
from slopguard.index.lookups import Lookups
from slopguard.index.replies import Wheel, WheelError
from slopguard.index.wheels import WheelCache, WheelRequest
from slopguard.index.workers import Workers
from slopguard.store.catalogue import catalogue, public_by
from slopguard.store.history import History
from slopguard.store.sightings import ApprovalUses, TrustLinks, observe

if TYPE_CHECKING:
    from slopguard.core.behaviour import Behaviour
    from slopguard.index.inspection import Inspector

# As long as PyPI itself lets a page be reused.
_INSTALL_MAX_AGE = 600
_BEST_OUTCOMES = (Outcome.FOUND, Outcome.UNKNOWN, Outcome.ABSENT)
_PREFETCHES_AT_ONCE = 8


class TrustLinkStore(Protocol):
    def above(self, names: Iterable[Name]) -> set[TrustLink]:
        """The links that lead to these names, at any depth."""

    def add(self, links: Set[tuple[Name, TrustLink]]) -> None: ...


class SharedHistory(Protocol):
    def observe(self, index_url: str, answers: Mapping[Name, Answer]) -> dict[Name, Past]:
        """Add the answers, and give each name's past with them included."""

    def links(self, index_url: str) -> TrustLinkStore: ...


class Evidence:
    """Thread-safe and long-lived. Its settings say which indexes are asked, and how."""

    def __init__(
        self,
        settings: Settings,
        progress: Progress | None = None,
        *,
        history: SharedHistory | None = None,
    ) -> None:
        """With a `history`, which takes the place of this machine's, it serves a whole team."""
        self.indexes = discover(settings)
        self.lookups = Lookups(settings, progress, shared=history is not None)
        self._settings, self._is_shared = settings, history is not None
        self._wheels = WheelCache(settings, self.lookups)
        self._inspector: Inspector | None = None
        self._starting = threading.Lock()
        self._history = History()
        url = self.indexes.reference.url
        self._observe = history.observe if history else partial(observe, self._history)
        self.links: TrustLinkStore = (
            history.links(url) if history else TrustLinks(self._history, url)
        )

        def was_on(index: Index, name: Name) -> bool:
            # Only a server notes what a private index has had. Elsewhere, any name may have been.
            return not history or bool(history.links(index.url).above([name]))

        self.disclosure = Disclosure(self.indexes, self.lookups, self._observe, was_on)
        self.approval_uses = ApprovalUses(self._history)
        self.comparisons = Comparisons()
        # A pool of its own: a prefetch waits for the look-ups' workers, and could block them all.
        self._prefetching = Workers(_PREFETCHES_AT_ONCE)

    def close(self) -> None:
        self.lookups.close()

    @property
    def warnings(self) -> list[str]:
        # The look-ups and the comparisons share a cache, so a warning from either is enough.
        return [*(self.lookups.warnings or self.comparisons.warnings), *self._history.warnings]

    def gather(self, groups: Groups, scope: Scope) -> dict[Name, Facts]:
        indexed = {name: each for name, each in groups.items() if any(map(comes_from_index, each))}
        reference = self.indexes.reference
        heard = self._ask_trusted(indexed, scope)
        answers = self._current(
            reference, self.disclosure.disclosable(indexed, heard, scope), scope
        )
        # A mirror may have a release that is newer than the cached page.
        ahead = [
            name
            for name in heard
            if self.disclosure.is_mirror_ahead(heard[name], answers.get(name))
        ]
        answers |= self._answers(reference, ahead, scope, max_age=time.time() - scope.started)
        for name, found in self._in_find_links(indexed, answers):
            heard.setdefault(name, []).append(found)
        pasts = self._observe(reference.url, answers)
        addresses = Addresses(self.indexes, chain.from_iterable(groups.values()))
        ranked_at = catalogue().ranked_at
        gathered = {}
        for name, mentions in groups.items():
            said, answer = heard.get(name, ()), answers.get(name)
            index, trusted_answer = _best_answer(said, mentions) if said else (None, None)
            gathered[name] = Facts(
                name=name,
                index=reference.label,
                answer=answer,
                rank=catalogue().rank(name),
                ranked_at=ranked_at,
                public_by=public_by(name) if _is_undated(answer) else None,
                private=scope.is_private(name),
                trusted_index=index.label if index else "",
                trusted_url=index.url if index else "",
                may_be_mirrored=bool(
                    index
                    and trusted_answer
                    and trusted_answer.project
                    and self.disclosure.may_mirror(index, pasts.get(name, Past()))
                ),
                trusted_answer=trusted_answer,
                homes=self.disclosure.homes(said),
                untrusted=addresses.untrusted(mentions),
                wrong_name=find_wrong_name(name),
                malware=scope.listings.malware(name),
                denials=scope.listings.denials(name),
                past=pasts.get(name, Past()),
            )
        if copies_dates(reference, gathered.values(), scope.settings.thresholds, self.lookups):
            gathered = {name: with_copy_dates(facts) for name, facts in gathered.items()}
        return gathered | self._compared(gathered.values(), scope)

    def answers(
        self, index: Index, names: Iterable[Name], scope: Scope, *, max_age: float | None = None
    ) -> dict[Name, Answer]:
        """An answer more than `max_age` seconds old is confirmed with the index first.

        The reference index is not asked about a private name, which counts as absent there.
        """
        if index.url != self.indexes.reference.url:
            return self._answers(index, names, scope, max_age=max_age)
        public, withheld = self._split_public(names, scope)
        return withheld | self._answers(index, public, scope, max_age=max_age)

    def refresh(self, index: Index, names: Iterable[Name], scope: Scope) -> dict[Name, Answer]:
        """Answers that the index has given since the run began."""
        return self.answers(index, names, scope, max_age=time.time() - scope.started)

    def homes(self, name: Name, scope: Scope) -> tuple[Home, ...]:
        return self.disclosure.homes(self._ask_trusted({name: ()}, scope).get(name, ()))

    def forget_failures(self, older_than: float) -> bool:
        """Let look-ups that failed so many seconds ago be tried again. False if none did."""
        readings = self._inspector is not None and self._inspector.forget_failures(older_than)
        return self.lookups.forget_failures(older_than) or readings

    def prefetch(
        self,
        names: Iterable[Name],
        scope: Scope,
        then: Callable[[list[Project]], object] = lambda projects: None,
    ) -> None:
        """Start the slow parts of `gather`. Absence is recorded only by a real check."""
        names, reference = list(filter(scope.may_disclose, names)), self.indexes.reference

        def prepare() -> None:
            answers = self.answers(reference, names, scope)
            found = {name: each for name, each in answers.items() if each.project}
            self._observe(reference.url, found)
            facts = (Facts(n, reference.label, a, catalogue().rank(n)) for n, a in found.items())
            self._compared(facts, scope)
            then([each.project for each in found.values() if each.project])

        self.in_background(prepare)

    def in_background(self, task: Callable[[], object]) -> None:
        self._prefetching.submit(task)

    def current(self, names: Iterable[Name], scope: Scope) -> dict[Name, Answer]:
        """The reference index's answers, as fresh as a check in this scope needs them."""
        public, withheld = self._split_public(names, scope)
        return withheld | self._current(self.indexes.reference, public, scope)

    def is_unchanged(self, name: Name, scope: Scope) -> bool:
        """Whether what was cached before the run is still fresh, and all that a check needs."""
        if self.indexes.trusted or not scope.may_disclose(name):
            return False
        answer = self.current([name], scope)[name]
        return not answer.reason and (answer.checked_at or scope.started) < scope.started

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
        return known | self.lookups.metadata(self.indexes.reference, wanted)

    def advisories(
        self, releases: Iterable[tuple[Name, str]]
    ) -> dict[tuple[Name, str], tuple[Advisory, ...] | None]:
        return self.lookups.advisories(self.indexes.reference, releases)

    def publishers(
        self, releases: Iterable[tuple[Name, Release]]
    ) -> dict[tuple[Name, Release], str | None]:
        return self.lookups.publishers(self.indexes.reference, releases)

    def wheels(
        self, wanted: Collection[WheelRequest], seconds: float
    ) -> dict[WheelRequest, Wheel | WheelError]:
        return self._wheels.wheels(wanted, seconds)

    def behaviour(self, wanted: Collection[Inspection]) -> dict[Inspection, tuple[Behaviour, ...]]:
        """One for each file, from the reference index. What cannot be fetched is an `Unread`."""
        if not wanted:
            return {}
        from slopguard.index.inspection import Inspector  # Most runs have nothing to read.

        with self._starting:
            self._inspector = self._inspector or Inspector(self._settings, self.lookups)
        return self._inspector.behaviour(self.indexes.reference, wanted)

    def has_fetched_any(self, names: Iterable[Name]) -> bool:
        """Whether `behaviour` has asked for a file of one of these projects."""
        return self._inspector is not None and not self._inspector.fetched.isdisjoint(names)

    def trusted_index(self, facts: Facts) -> Index:
        """The index, or the folder of find-links, that gave `facts.trusted_answer`."""
        configured = (each for each in self.indexes.trusted if each.url == facts.trusted_url)
        return next(configured, Index(facts.trusted_url, facts.trusted_index))

    def _answers(
        self, index: Index, names: Iterable[Name], scope: Scope, *, max_age: float | None = None
    ) -> dict[Name, Answer]:
        names = list(names)
        private = set(filter(scope.is_private, names))
        public = [name for name in names if name not in private]
        answers = self.lookups.projects(index, public, max_age=max_age)
        answers |= self.lookups.projects(index, private, max_age=max_age, private=True)
        if scope.settings.index_dates:
            return answers
        return {name: undated(answer) for name, answer in answers.items()}

    def _split_public(
        self, names: Iterable[Name], scope: Scope
    ) -> tuple[Groups, dict[Name, Answer]]:
        """The names that the reference index may be asked about, and answers for the others."""
        groups: Groups = dict.fromkeys(names, ())
        may_be_private = groups if self.indexes.trusted else ()
        unlisted = {n: () for n in may_be_private if scope.may_disclose(n) and not is_listed(n)}
        heard = self._ask_trusted(unlisted, scope)
        public = self.disclosure.disclosable(groups, heard, scope)
        withheld = dict.fromkeys(groups.keys() - public.keys(), Answer(Outcome.ABSENT))
        for name in withheld.keys() & heard.keys():
            if (answer := _best_answer(heard[name], ())[1]).outcome is Outcome.UNKNOWN:
                withheld[name] = answer
        return public, withheld

    def _current(self, index: Index, groups: Groups, scope: Scope) -> dict[Name, Answer]:
        answers = self._answers(index, groups, scope)
        confirmed = {name: each for name, each in answers.items() if not each.reason}
        # The version that is wanted may be newer than the cached page, and so, when an installer
        # is about to ask, may the whole project.
        # A server asks a private index about a name outside `private` when it routes the name.
        is_routed = self._is_shared and index.url != self.indexes.reference.url
        outdated = [
            name
            for name, answer in confirmed.items()
            if answer.project or (scope.installing and (scope.is_private(name) or not is_routed))
            if not serves(answer.project, groups[name])
        ]
        max_age = time.time() - scope.started + scope.miss_seconds
        again = self._answers(index, outdated, scope, max_age=max_age)
        if any((each.checked_at or scope.started) < scope.started for each in again.values()):
            scope.has_reused_miss = True
        answers |= again
        if scope.installing:
            unranked = [name for name in confirmed if catalogue().rank(name) is None]
            answers |= self._answers(index, unranked, scope, max_age=_INSTALL_MAX_AGE)
            for name in () if scope.settings.offline else unranked:
                inputs.expire((answers[name].checked_at or 0) + _INSTALL_MAX_AGE)
        return answers

    def _ask_trusted(self, groups: Groups, scope: Scope) -> dict[Name, list[tuple[Index, Answer]]]:
        heard: dict[Name, list[tuple[Index, Answer]]] = {}
        for index in self.indexes.private_first:
            asked = groups
            # The reference index is listed as trusted where it also holds the private names.
            if index.url == self.indexes.reference.url:
                asked = {name: each for name, each in groups.items() if scope.is_private(name)}
            for name, answer in self._current(index, asked, scope).items():
                heard.setdefault(name, []).append((index, answer))
        return heard

    def _in_find_links(
        self, groups: Groups, public: Mapping[Name, Answer]
    ) -> Iterator[tuple[Name, tuple[Index, Answer]]]:
        """A folder mostly holds downloads, so it is searched only for what the index lacks."""
        folders = [url for url in self.indexes.find_links if url.startswith("file:")]
        lacking = [
            name
            for name in (groups if folders else ())
            if name not in public or not serves(public[name].project, groups[name])
        ]
        for url in folders if lacking else ():
            from slopguard.index.folders import read_find_links

            for name, project in read_find_links(url, lacking).items():
                yield name, (Index(url, "your find-links"), Answer(Outcome.FOUND, project))

    def _compared(self, gathered: Iterable[Facts], scope: Scope) -> dict[Name, Facts]:
        """Those whose name matters, with what it resembles."""
        chosen = {facts.name: facts for facts in gathered if _name_matters(facts, scope)}
        return {
            name: replace(chosen[name], lookalike=lookalike, borrowed=borrowed)
            for name, (lookalike, borrowed) in self.comparisons.of(chosen).items()
        }


def _name_matters(facts: Facts, scope: Scope) -> bool:
    """Comparing names is the slowest step, and no old ranked project's verdict needs it."""
    if facts.answer is None or facts.answer.outcome is Outcome.ABSENT:
        return False
    first_upload = facts.project.first_upload if facts.project else None
    young_days = scope.settings.thresholds.young_days
    return facts.rank is None or (
        first_upload is not None and time.time() - first_upload < young_days * DAY
    )


def _best_answer(
    answers: Iterable[tuple[Index, Answer]], mentions: Sequence[Mention]
) -> tuple[Index, Answer]:
    """An index that has what is asked for comes first, then by the order of `_BEST_OUTCOMES`."""

    def rank(heard: tuple[Index, Answer]) -> tuple[bool, int]:
        return not serves(heard[1].project, mentions), _BEST_OUTCOMES.index(heard[1].outcome)

    return min(answers, key=rank)


def _is_undated(answer: Answer | None) -> bool:
    return bool(answer and answer.project and answer.project.first_upload is None)
