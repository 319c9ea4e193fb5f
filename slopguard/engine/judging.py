"""Gathers the facts on names, and puts them before the rules and the policy."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from slopguard.core.model import Coverage, Finding, Level, Name, Reference, Release, worst
from slopguard.core.rules import AGE_AND_NAME_RULES
from slopguard.core.settings import Settings
from slopguard.core.sources import group_by_name
from slopguard.engine.policy import Decision, Policy
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.judge import judge
from slopguard.engine.rules.provenance import to_compare
from slopguard.engine.wheels import Provisions
from slopguard.evidence.gatherer import Gatherer

Groups = Mapping[Name, tuple[Reference, ...]]


class Judged(NamedTuple):
    case: Case
    raised: list[Finding]
    """Before the policy: quieting one finding must not keep a graver one from being sought."""
    decision: Decision

    @property
    def verdict(self) -> Level:
        return worst(finding.level for finding in self.decision.findings)


class Judge:
    def __init__(
        self, settings: Settings, gatherer: Gatherer, policy: Policy, *, installing: bool
    ) -> None:
        self._settings = settings
        self._gatherer = gatherer
        self._policy = policy
        self._installing = installing

    def provisions(self, run: Sequence[Reference], own: Collection[Name]) -> Provisions:
        known = [each for each in run if not each.guessed]

        def verdicts(groups: Groups) -> dict[Name, tuple[Case, Level]]:
            judged = self.names(groups, known, own)
            return {name: (each.case, each.verdict) for name, each in judged.items()}

        return Provisions(self._gatherer, verdicts, known)

    def names(
        self, groups: Groups, context: Sequence[Reference], own: Collection[Name] = ()
    ) -> dict[Name, Judged]:
        cases = self.cases(groups, own)
        judged = {name: self.decide(case) for name, case in cases.items()}
        suspects = [
            name
            for name, each in judged.items()
            if each.case.as_public().project and any(map(self._may_turn, each.raised))
        ]
        if suspects:
            for name, case in self.inquire(suspects, cases, context).items():
                judged[name] = self.decide(case)
        return judged

    def look_inside(
        self,
        uses: Sequence[Reference],
        judged: dict[Name, Judged],
        run: Sequence[Reference],
        own: Collection[Name],
    ) -> tuple[Coverage, list[str]]:
        """Add to `judged` what the wheels prove absent. Returns the counts, and notes."""
        from slopguard.engine.rules.contents import contents
        from slopguard.evidence.contents.examination import Examiner

        declared = [each for each in run if each.declares and each.location.kind != "import"]
        wheels = self.provisions(run, own).wheels
        found = Examiner(lambda some: wheels(some, self._settings.timeout), declared).examine(uses)
        flagged = group_by_name([*found.absences, *found.faults], run)
        # Under --since, only the use may be new, and the project's other findings are not.
        unreported = self.cases({n: g for n, g in flagged.items() if n not in judged}, own)
        for name, group in flagged.items():
            case, raised = judged[name][:2] if name in judged else (unreported[name], [])
            case = replace(case, references=tuple(dict.fromkeys((*group, *case.references))))
            raised = [*raised, *contents(name, found.absences, found.faults)]
            judged[name] = Judged(case, raised, self._policy.decide(case, raised))
        return found.coverage, list(found.notes)

    def decide(self, case: Case) -> Judged:
        raised = judge(case)
        return Judged(case, raised, self._policy.decide(case, raised))

    def cases(self, groups: Groups, own: Collection[Name]) -> dict[Name, Case]:
        gathered, settings, now = self._gatherer.gather(groups), self._settings, time.time()
        cases = {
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
        return self._with_releases(cases)

    def _with_releases(self, cases: dict[Name, Case]) -> dict[Name, Case]:
        """Add what decides which release each specifier gets, and what those releases declare."""
        limits = self._settings.thresholds
        cases = self._with_publishers(
            cases, lambda case: case.releases_under(limits.provenance_days)
        )
        for name, case in cases.items():
            if cooldown := self._policy.cooldown(case):
                cases[name] = case.with_facts(cooldown=cooldown)
        cases = self._with_publishers(cases, lambda case: filter(None, case.chosen.values()))
        projects = {name: case.project for name, case in cases.items() if case.project}
        with_extras = {
            (name, release.version)
            for name in projects
            for each in cases[name].indexed
            if each.extras and (release := cases[name].chosen[each.specifier])
        }
        for (name, version), metadata in self._gatherer.metadata(projects, with_extras).items():
            known = cases[name].facts.metadata
            cases[name] = cases[name].with_facts(metadata={**known, version: metadata})
        return cases

    def _with_publishers(
        self, cases: dict[Name, Case], releases: Callable[[Case], Iterable[Release]]
    ) -> dict[Name, Case]:
        if self._settings.levels.get("provenance-lost", Level.WARN) is None:
            return cases
        wanted = {
            (name, compared)
            for name, case in cases.items()
            if case.project and case.by_specifier
            for release in releases(case)
            for compared in to_compare(case.project, release, case.thresholds, case.now)
        }
        for (name, release), publisher in self._gatherer.publishers(wanted).items():
            known = cases[name].facts.publishers
            cases[name] = cases[name].with_facts(publishers={**known, release.version: publisher})
        return cases

    def inquire(
        self, suspects: Sequence[Name], cases: Mapping[Name, Case], context: Sequence[Reference]
    ) -> dict[Name, Case]:
        from slopguard.engine.chains import Chains
        from slopguard.engine.inquiry import inquire

        others = (each for each in context if each.name not in cases and not each.guessed)
        run = {**self.cases(group_by_name(others, ()), ()), **cases}
        chains = Chains(self._gatherer, lambda groups: self.cases(groups, ()), self._is_blocked)
        return inquire(suspects, run, chains, self._gatherer.links, self._settings.timeout)

    def _is_blocked(self, case: Case) -> bool:
        return self.decide(case).verdict is Level.BLOCK

    def _may_turn(self, finding: Finding) -> bool:
        """Whether more evidence could clear the finding, or make it worse."""
        if finding.rule == "unproven":
            return self._settings.levels.get("unproven") is not None
        return finding.rule in AGE_AND_NAME_RULES or finding.rule == "dependency-confusion"
