"""References in, report out: the one way in for every front door."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from slopguard.facts.gatherer import Gatherer, Progress, with_resemblances
from slopguard.facts.inquiry import Inquirer
from slopguard.index.discovery import Indexes
from slopguard.index.shared import LookupsView
from slopguard.model import (
    Answer,
    Explanation,
    Finding,
    Level,
    Location,
    Name,
    Outcome,
    Package,
    Problem,
    Reference,
    Report,
    worst,
)
from slopguard.phrases import listed
from slopguard.policy import Decision, Policy
from slopguard.rulebook import AGE_AND_NAME_RULES, OFF_BY_DEFAULT
from slopguard.rules import evidence
from slopguard.rules.case import Case
from slopguard.rules.judge import judge
from slopguard.rules.vouching import vouches
from slopguard.settings import Settings
from slopguard.sources import group_by_name

Groups = Mapping[Name, tuple[Reference, ...]]

# Findings that put the name itself in doubt, so that another project may have been meant.
_DOUBTS_THE_NAME = (AGE_AND_NAME_RULES - {"age-unknown"}) | {
    "not-found",
    "unknown-import",
    "no-files",
    "quarantined",
    "malicious",
    "denied",
}


class _Judged(NamedTuple):
    case: Case
    raised: list[Finding]
    """Before the policy: quieting one finding must not keep a graver one from being sought."""
    decision: Decision

    @property
    def verdict(self) -> Level:
        return worst(finding.level for finding in self.decision.findings)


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
        self._installing = installing
        self._gatherer = Gatherer(settings, progress, installing, lookups)
        self._policy = Policy(settings)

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
        groups = group_by_name(references, context)
        judged = self._judge(self._excuse_unlistable(groups, context), context, own)
        listings = self._gatherer.listings
        return Report(
            packages=tuple(self._package(judged[name], judged) for name in sorted(judged)),
            problems=self._policy.weigh([*problems, *listings.problems()]),
            notes=(
                *evidence.run_notes([(each.case, each.verdict) for each in judged.values()]),
                *self._gatherer.warnings,
                *(listings.notes() if judged else ()),
            ),
            ignored=sum(each.decision.ignored for each in judged.values()),
            approved=sum(each.decision.approved for each in judged.values()),
            files=files,
        )

    def prefetch(self, names: Iterable[Name]) -> None:
        """Start looking the names up, so that a later `check` waits less."""
        ask = self._gatherer.ask_reference
        threading.Thread(target=ask, args=(list(names),), daemon=True).start()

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

    def explain(self, name: Name) -> Explanation:
        groups = {name: (Reference(name, Location("<command line>", 1, 1, "requirement")),)}
        case = self._cases(groups, ())[name]
        case = replace(case, facts=with_resemblances(case.facts))
        if case.project:
            case = self._inquire([case], groups, ())[name]
        judged, facts = self._decide(case), case.facts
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

    def _judge(
        self, groups: Groups, context: Sequence[Reference], own: Collection[Name] = ()
    ) -> dict[Name, _Judged]:
        judged = {name: self._decide(case) for name, case in self._cases(groups, own).items()}
        suspects = [
            each.case
            for each in judged.values()
            if each.case.as_public().project and any(map(_may_turn, each.raised))
        ]
        if suspects:
            for name, case in self._inquire(suspects, groups, context).items():
                judged[name] = self._decide(case)
        return judged

    def _decide(self, case: Case) -> _Judged:
        raised = judge(case)
        return _Judged(case, raised, self._policy.decide(case, raised))

    def _cases(self, groups: Groups, own: Collection[Name]) -> dict[Name, Case]:
        gathered, settings, now = self._gatherer.gather(groups), self._settings, time.time()
        return {
            name: Case(
                facts,
                groups[name],
                settings.thresholds,
                now,
                installing=self._installing,
                own=name in own,
                trusted_owners=settings.trusted_owners,
            )
            for name, facts in gathered.items()
        }

    def _inquire(
        self, suspects: Sequence[Case], groups: Groups, context: Sequence[Reference]
    ) -> dict[Name, Case]:
        inquirer = Inquirer(self._gatherer, self._settings.thresholds, time.time())
        found = inquirer.inquire([case.facts for case in suspects], groups, context)
        return {
            case.facts.name: replace(
                case, facts=replace(case.facts, inquiry=found[case.facts.name])
            )
            for case in suspects
        }

    def _package(self, judged: _Judged, run: Mapping[Name, _Judged]) -> Package:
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
        )

    def _is_sound(self, name: Name, run: Mapping[Name, _Judged]) -> bool:
        """A suggestion is ranked; this asks whether anything already known speaks against it."""
        listings = self._gatherer.listings
        if any(not each.specifiers for each in (*listings.malware(name), *listings.denials(name))):
            return False
        known = run.get(name)
        return known is None or not (known.verdict is Level.BLOCK and _doubts_the_name(known))

    def _excuse_unlistable(self, groups: Groups, context: Sequence[Reference]) -> Groups:
        """Excuse the unknown imports that a declared project with no wheel may provide."""
        candidates = {
            name for group in groups.values() for each in group for name in each.possible_providers
        }
        if not candidates:
            return groups
        declared = group_by_name((each for each in context if each.name in candidates), ())
        declared |= {name: groups[name] for name in candidates & groups.keys()}
        unlistable = {
            name
            for name, judged in self._judge(declared, context).items()
            if judged.verdict is not Level.BLOCK and not _has_wheel(judged.case)
        }

        def excuse(reference: Reference) -> Reference:
            providers = [name for name in reference.possible_providers if name in unlistable]
            if reference.excuse or not providers:
                return reference
            why = f"{listed(providers)} may provide it, but has no wheel to tell"
            return replace(reference, excuse=why)

        return {name: tuple(map(excuse, group)) for name, group in groups.items()}


def _may_turn(finding: Finding) -> bool:
    """Whether more evidence could clear the finding, or make it worse."""
    return finding.rule in AGE_AND_NAME_RULES or finding.rule == "dependency-confusion"


def _has_wheel(case: Case) -> bool:
    return any(release and release.has_wheel for release in case.chosen.values())


def _doubts_the_name(judged: _Judged) -> bool:
    return any(finding.rule in _DOUBTS_THE_NAME for finding in judged.decision.findings)


def _guesses(judged: _Judged) -> tuple[Name, ...]:
    if not _doubts_the_name(judged):
        return ()
    from slopguard.names.suggestions import suggest

    module = next((each.module for each in judged.case.references if each.guessed), None)
    return suggest(judged.case.facts.name, module)
