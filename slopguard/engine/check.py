"""References in, report out: the one way in for every front door."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Self

from slopguard.core.model import (
    Answer,
    Cooldown,
    Explanation,
    Level,
    Location,
    Metadata,
    Name,
    Outcome,
    Package,
    Problem,
    Reference,
    Report,
)
from slopguard.core.rules import AGE_AND_NAME_RULES, OFF_BY_DEFAULT
from slopguard.core.settings import Settings
from slopguard.core.sources import group_by_name
from slopguard.core.wheel import Wheel, WheelError
from slopguard.engine.judging import Judge, Judged
from slopguard.engine.policy import Policy
from slopguard.engine.rules import remarks as evidence
from slopguard.engine.rules.vouching import vouches
from slopguard.evidence.gatherer import Gatherer, Progress, with_resemblances
from slopguard.evidence.index.discovery import Indexes
from slopguard.evidence.index.shared import LookupsView

# Findings that put the name itself in doubt, so that another project may have been meant.
_DOUBTS_THE_NAME = (AGE_AND_NAME_RULES - {"age-unknown"}) | {
    "not-found",
    "unknown-import",
    "no-files",
    "quarantined",
    "malicious",
    "denied",
}


class Engine:
    """Safe to share between threads. `installing` is for the gate, where comments do not count."""

    def __init__(
        self,
        settings: Settings,
        *,
        progress: Progress | None = None,
        installing: bool = False,
        lookups: LookupsView | None = None,
    ) -> None:
        self._settings = settings
        self._gatherer = Gatherer(settings, progress, installing, lookups)
        self._policy = Policy(settings)
        self._judge = Judge(settings, self._gatherer, self._policy, installing=installing)
        if settings.auto_update:
            from slopguard.evidence.feeds.auto_update import start_if_due

            start_if_due(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gatherer.close()

    @property
    def indexes(self) -> Indexes:
        return self._gatherer.indexes

    def is_private(self, name: Name) -> bool:
        return self._gatherer.is_private(name)

    def check(
        self,
        references: Iterable[Reference],
        problems: Iterable[Problem] = (),
        *,
        context: Sequence[Reference] = (),
        own: Collection[Name] = (),
        files: int | None = None,
    ) -> Report:
        """Judge the references.

        `context` holds the run's other references, which are not reported, and `own` the
        projects that the scanned tree defines.
        """
        references, unsearched = self.settle(references, context, own)
        mentions = [each for each in references if each.use is None]
        judged = self._judge.names(group_by_name(mentions, context), context, own)
        coverage = None
        if self._settings.deep:
            uses = [each for each in references if each.use]
            coverage, doubts = self._judge.look_inside(uses, judged, [*mentions, *context], own)
            unsearched += doubts
        listings = self._gatherer.listings
        return Report(
            packages=tuple(self._package(judged[name], judged) for name in sorted(judged)),
            problems=self._policy.weigh([*problems, *listings.problems()]),
            notes=(
                *evidence.run_notes([(each.case, each.verdict) for each in judged.values()]),
                *unsearched,
                *self._gatherer.warnings,
                *(listings.notes(ranks_matter=_rank_could_lift(judged)) if judged else ()),
            ),
            ignored=sum(each.decision.ignored for each in judged.values()),
            approved=sum(each.decision.approved for each in judged.values()),
            files=files,
            deep=coverage,
        )

    def settle(
        self,
        references: Iterable[Reference],
        context: Sequence[Reference] = (),
        own: Collection[Name] = (),
    ) -> tuple[list[Reference], list[str]]:
        """Move each guessed import under the declared project whose wheel has it.

        Also returns a note on each wheel that was refused. `check` does this itself.
        """
        references = list(references)
        if not any(each.guessed for each in references):
            return references, []
        from slopguard.engine.resolving import Settler

        run = [*references, *context]
        settler = Settler(self._judge.provisions(run, own), run, self._settings.timeout)
        return settler.settle(references), settler.notes

    def wheels(
        self,
        references: Collection[Reference],
        context: Sequence[Reference] = (),
        own: Collection[Name] = (),
    ) -> dict[Reference, Wheel | WheelError]:
        """Of the version that each pins, locks or would get. None of a blocked project."""
        provisions = self._judge.provisions([*references, *context], own)
        return provisions.wheels(references, self._settings.timeout)

    def prefetch(self, names: Iterable[Name]) -> None:
        """Start looking the names up, so that a later `check` waits less."""
        threading.Thread(target=self._gatherer.prepare, args=(list(names),), daemon=True).start()

    def refresh(self, name: Name) -> None:
        """Drop the cached answer, on a sign that the project has changed."""
        if not self.is_private(name):
            self._gatherer.refresh(self.indexes.reference, [name])

    def is_unchanged(self, name: Name) -> bool:
        """Whether what was cached before this run is still fresh, and all that a check needs."""
        return self._gatherer.is_unchanged(name)

    def answer(self, name: Name) -> Answer:
        """The reference index's word on the name. A private name is not asked about."""
        return self._gatherer.ask_reference([name]).get(name, Answer(Outcome.ABSENT))

    def cooldown(self, name: Name) -> Cooldown | None:
        """What the gate leaves out of the reference index's page. None if nothing, ever."""
        return self._judge.cases(_named(name), ())[name].facts.cooldown

    def metadata(self, name: Name, specifier: str = "") -> Metadata | None:
        """Of the release that a guarded install would take. None if that cannot be told."""
        case = self._judge.cases(_named(name, specifier), ())[name]
        release = case.chosen[specifier]
        if case.project is None or release is None:
            return None
        key = (name, release.version)
        return self._gatherer.metadata({name: case.project}, [key])[key]

    def explain(self, name: Name) -> Explanation:
        groups = _named(name)
        case = self._judge.cases(groups, ())[name]
        case = replace(case, facts=with_resemblances(case.facts))
        if case.project:
            case = self._judge.inquire([name], {name: case}, ())[name]
        judged, facts = self._judge.decide(case), case.facts
        # A popular name resembles others by chance, and is no suspect.
        resembles = None if vouches(case) and facts.rank else facts.lookalike or facts.borrowed
        return Explanation(
            package=self._package(judged, {}),
            index=facts.index,
            answer=facts.answer or facts.trusted_answer or Answer(Outcome.UNKNOWN),
            rank=facts.rank,
            evidence_for=tuple(evidence.evidence_for(case)),
            evidence_against=(
                *(each.message for each in judged.raised if each.rule not in OFF_BY_DEFAULT),
                *evidence.evidence_against(case),
            ),
            now=case.now,
            resembles=resembles,
            resembled=self.answer(resembles.target).project if resembles else None,
        )

    def _package(self, judged: Judged, run: Mapping[Name, Judged]) -> Package:
        case, _, decision = judged
        locations = {each.location for each in case.references}
        return Package(
            name=case.facts.name,
            verdict=judged.verdict,
            findings=decision.findings,
            suggestions=tuple(name for name in _guesses(judged) if self._is_sound(name, run)),
            locations=tuple(
                sorted(locations, key=lambda at: (at.path, at.cell or 0, at.line, at.column))
            ),
            notes=(*decision.notes, *evidence.caveats(case)),
            organisation=case.project.organisation if case.project else None,
            own=case.own,
        )

    def _is_sound(self, name: Name, run: Mapping[Name, Judged]) -> bool:
        """A suggestion is ranked; this asks whether anything already known speaks against it."""
        listings = self._gatherer.listings
        if any(not each.specifiers for each in (*listings.malware(name), *listings.denials(name))):
            return False
        known = run.get(name)
        return known is None or not (known.verdict is Level.BLOCK and _doubts_the_name(known))


def _named(name: Name, specifier: str = "") -> dict[Name, tuple[Reference, ...]]:
    return {name: (Reference(name, Location("<command line>", 1, 1, "requirement"), specifier),)}


def _rank_could_lift(run: Mapping[Name, Judged]) -> bool:
    """Whether any finding is one that a project with a download rank is spared."""
    rules = {finding.rule for each in run.values() for finding in each.decision.findings}
    return not rules.isdisjoint(AGE_AND_NAME_RULES - {"wrong-name"})


def _doubts_the_name(judged: Judged) -> bool:
    return any(finding.rule in _DOUBTS_THE_NAME for finding in judged.decision.findings)


def _guesses(judged: Judged) -> tuple[Name, ...]:
    if not _doubts_the_name(judged):
        return ()
    from slopguard.evidence.names.suggestions import suggest

    module = next((each.module for each in judged.case.references if each.guessed), None)
    return suggest(judged.case.facts.name, module)
