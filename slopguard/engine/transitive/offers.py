"""The releases that a resolver may choose from. Each is judged before any of it is fetched."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from slopguard.core.model import REFUSED, Level, Mention, Name, Requirement
from slopguard.core.versions import version_order
from slopguard.engine.judging import Judge
from slopguard.engine.rules.case import Case
from slopguard.engine.transitive.results import ELSEWHERE, outage_in
from slopguard.index.distributions import Distribution, Distributions, PageState
from slopguard.index.replies import NoAnswer
from slopguard.readers.manifests.metadata import MUST_BE_BUILT, CoreMetadata

Subject = tuple[Requirement, ...]
"""A release to judge: a mention pinned to it, and the user's own line if that names it."""


class Offers(NamedTuple):
    """What the configured indexes have of one project."""

    case: Case
    files: dict[str, list[Distribution]]
    """Highest version first."""
    uploaded: dict[str, float | None]
    doubt: str
    """Why there are no files, or why some may be missing."""


class Releases:
    """Shared by all the resolutions of one run."""

    def __init__(self, judge: Judge, run: Sequence[Mention], own: Collection[Name]) -> None:
        self.own = own
        self.offers: dict[Name, Offers] = {}
        self.unread: set[Name] = set()
        """The projects of which a request failed that may succeed next time."""
        self._judge = judge
        self._evidence = judge.evidence
        self._distributions = Distributions(judge.evidence.lookups)
        self._context = dict.fromkeys(run)
        self._verdicts: dict[Subject, Level] = {}

    def look_up(self, mentions: Iterable[Requirement]) -> None:
        """Reads the index's pages, as any verdict needs."""
        groups = {each.name: (each,) for each in mentions if each.name not in self.offers}
        if not groups:
            return
        cases = self._judge.cooled(groups, [*self._context], self.own)
        pages = {name: list(self._pages(case)) for name, case in cases.items()}
        listed = self._distributions.files([page for each in pages.values() for page in each])
        for name, case in cases.items():
            projects = list(filter(None, (case.project, case.facts.trusted_project)))
            uploaded = {r.version: r.first_upload for each in projects for r in each.releases}
            versions = sorted(uploaded, key=version_order) if projects[1:] else uploaded
            files: dict[str, list[Distribution]] = {each: [] for each in reversed(versions)}
            doubt = "" if pages[name] else outage_in(case.facts) or ELSEWHERE
            for page in pages[name]:
                if isinstance(found := listed[page], NoAnswer):
                    doubt = f"{page.source.label} {found}"
                    self.unread.add(name)
                    continue
                # The page may have gained a release since the rules read it.
                for file in (each for each in found if each.version in files):
                    files[file.version].append(file)
            files = {version: each for version, each in files.items() if each}
            self.offers[name] = Offers(case, files, uploaded, doubt)

    def read(self, wanted: Mapping[Subject, Distribution]) -> dict[Subject, CoreMetadata | None]:
        """None for a release whose verdict forbids fetching it."""
        self._judge_all(wanted)
        admitted = {s: file for s, file in wanted.items() if self._verdicts[s] not in REFUSED}
        declared = self._distributions.declared(admitted.values())
        self.unread.update(f.name for f in declared if declared[f].doubt not in ("", MUST_BE_BUILT))
        return {each: declared[admitted[each]] if each in admitted else None for each in wanted}

    def _judge_all(self, subjects: Iterable[Subject]) -> None:
        waiting = [each for each in subjects if each not in self._verdicts]
        for each in filter(self._is_plainly_sound, waiting):
            self._verdicts[each] = Level.PASS
            self._context[each[0]] = None
        waiting = [each for each in waiting if each not in self._verdicts]
        while waiting:
            # A verdict is on a name, so its releases take turns.
            groups = {each[0].name: each for each in waiting}
            # A resolver may try many releases. Only the one that it takes is read whole, later.
            found = self._judge.names(groups, [*self._context], self.own, whole=False)
            for name, judged in found.items():
                self._verdicts[groups[name]] = verdict = judged.decision.verdict_without_holds
                if verdict not in REFUSED:  # It may vouch for what it requires.
                    self._context[groups[name][0]] = None
            waiting = [each for each in waiting if each not in self._verdicts]

    def _is_plainly_sound(self, subject: Subject) -> bool:
        """The look-up has mostly chosen this very release, so its facts are at hand."""
        case = self.offers[subject[0].name].case
        versions = [f"=={each.version}" for each in case.chosen.values() if each]
        is_same = versions == [subject[0].specifier] and not case.facts.trusted_project
        return is_same and not self._judge.decide(case).raised

    def _pages(self, case: Case) -> Iterator[PageState]:
        facts = case.facts
        if facts.trusted_project and facts.trusted_project.releases:
            index = self._evidence.trusted_index(facts)
            yield PageState.of(index, facts.trusted_project, facts.private)
        if case.project:
            yield PageState.of(self._evidence.indexes.reference, case.project, private=False)
