"""References in, report out: the one way in for every front door."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from slopguard.facts import Gatherer, Progress
from slopguard.index.discovery import Indexes
from slopguard.model import (
    Answer,
    Explanation,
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
from slopguard.phrases import count, listed
from slopguard.policy import Decision, Policy
from slopguard.rules import evidence
from slopguard.rules.case import Case
from slopguard.rules.judge import judge
from slopguard.settings import Settings
from slopguard.sources import group_by_name

# Findings that put the name itself in doubt, so that another project may have been meant.
_DOUBTS_THE_NAME = frozenset(
    {"not-found", "unknown-import", "no-files", "quarantined", "new-project", "thin", "lookalike"}
)


class _Judged(NamedTuple):
    case: Case
    decision: Decision

    @property
    def verdict(self) -> Level:
        return worst(finding.level for finding in self.decision.findings)


class Engine:
    """Safe to share between threads. `installing` is for the gate, where comments do not count."""

    def __init__(
        self, settings: Settings, *, progress: Progress | None = None, installing: bool = False
    ) -> None:
        self._settings = settings
        self._installing = installing
        self._gatherer = Gatherer(settings, progress)
        self._policy = Policy(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gatherer.lookups.close()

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
        judged = self._judge(self._excuse_unlistable(groups, context))
        return Report(
            packages=tuple(_package(judged[name]) for name in sorted(judged)),
            problems=self._policy.weigh(problems),
            notes=(*_run_notes(judged.values()), *self._gatherer.lookups.warnings),
            ignored=sum(each.decision.ignored for each in judged.values()),
            approved=sum(each.decision.approved for each in judged.values()),
            files=files,
        )

    def prefetch(self, names: Iterable[Name]) -> None:
        """Start looking the names up, so that a later `check` waits less."""
        ask = self._gatherer.ask_reference
        threading.Thread(target=ask, args=(list(names),), daemon=True).start()

    def answer(self, name: Name) -> Answer:
        """The reference index's word on the name. A private name is not asked about."""
        return self._gatherer.ask_reference([name]).get(name, Answer(Outcome.ABSENT))

    def explain(self, name: Name) -> Explanation:
        reference = Reference(name, Location("<command line>", 1, 1, "requirement"))
        judged = self._judge({name: (reference,)})[name]
        case, facts = judged.case, judged.case.facts
        resembles = facts.lookalike
        return Explanation(
            package=_package(judged),
            index=facts.index,
            answer=facts.answer or facts.trusted_answer or Answer(Outcome.UNKNOWN),
            rank=facts.rank,
            evidence_for=tuple(evidence.evidence_for(case)),
            evidence_against=(
                *(finding.message for finding in judge(case)),
                *evidence.evidence_against(case),
            ),
            now=case.now,
            resembles=resembles,
            resembled=self.answer(resembles.target).project if resembles else None,
        )

    def _judge(self, groups: Mapping[Name, tuple[Reference, ...]]) -> dict[Name, _Judged]:
        now = time.time()
        judged = {}
        for name, facts in self._gatherer.gather(groups).items():
            case = Case(facts, groups[name], self._settings.thresholds, now, self._installing)
            judged[name] = _Judged(case, self._policy.decide(case, judge(case)))
        return judged

    def _excuse_unlistable(
        self, groups: dict[Name, tuple[Reference, ...]], context: Sequence[Reference]
    ) -> dict[Name, tuple[Reference, ...]]:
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
            for name, judged in self._judge(declared).items()
            if judged.verdict is not Level.BLOCK and not _has_wheel(judged.case)
        }

        def excuse(reference: Reference) -> Reference:
            providers = [name for name in reference.possible_providers if name in unlistable]
            if reference.excuse or not providers:
                return reference
            why = f"{listed(providers)} may provide it, but has no wheel to tell"
            return replace(reference, excuse=why)

        return {name: tuple(map(excuse, group)) for name, group in groups.items()}


def _has_wheel(case: Case) -> bool:
    return any(release and release.has_wheel for release in case.chosen.values())


def _package(judged: _Judged) -> Package:
    case, decision = judged
    locations = {each.location for each in case.references}
    return Package(
        name=case.facts.name,
        verdict=judged.verdict,
        findings=decision.findings,
        suggestions=_suggestions(judged),
        locations=tuple(sorted(locations, key=lambda at: (at.path, at.line, at.column))),
        notes=(*decision.notes, *evidence.caveats(case)),
    )


def _suggestions(judged: _Judged) -> tuple[Name, ...]:
    if not any(finding.rule in _DOUBTS_THE_NAME for finding in judged.decision.findings):
        return ()
    from slopguard.names.suggestions import suggest

    module = next((each.module for each in judged.case.references if each.guessed), None)
    return suggest(judged.case.facts.name, module)


def _run_notes(judged: Collection[_Judged]) -> Iterator[str]:
    on_rank = sorted(
        each.case.facts.name
        for each in judged
        if each.verdict is Level.PASS and evidence.passes_on_rank_alone(each.case)
    )
    if on_rank:
        yield (
            f"{count(len(on_rank), 'ranked project')} passed on the bundled data alone, "
            f"with no answer from the index: {listed(on_rank)}"
        )
    old = sorted(
        each.case.facts.name
        for each in judged
        if (answer := each.case.facts.answer) and answer.reason and answer.checked_at is not None
    )
    if old:
        yield (
            f"Old cached answers stood in for {count(len(old), 'project')}, "
            f"with no answer from the index: {listed(old)}"
        )
