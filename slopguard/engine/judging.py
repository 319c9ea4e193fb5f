"""Gathers the facts on names, and puts them before the rules and the policy."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from slopguard.core import log
from slopguard.core.inventory import Groups, Inventory, group_by_name
from slopguard.core.model import (
    REFUSED,
    Answer,
    Finding,
    Inspection,
    Level,
    Location,
    Mention,
    Name,
    Outcome,
    Purpose,
    Release,
    Requirement,
    Use,
    is_guess,
    matches_any,
)
from slopguard.core.rules import Trait, has_trait
from slopguard.engine.fixes import security_fixes
from slopguard.engine.inspecting import missing_comparisons, missing_readings, with_readings
from slopguard.engine.policy import Decision, Policy
from slopguard.engine.rules import apply_rules
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.releases import to_compare
from slopguard.engine.trust import TrustSearch
from slopguard.evidence.gathering import Evidence
from slopguard.evidence.scope import Scope

_COMMAND_LINE = Location("<command line>", 1, 1, "requirement")


class Judged(NamedTuple):
    case: Case
    raised: list[Finding]
    """Before the policy: quieting one finding must not keep a graver one from being sought."""
    decision: Decision

    @property
    def verdict(self) -> Level:
        return self.decision.verdict


class Judge:
    """Takes names through evidence, rules and policy."""

    def __init__(self, evidence: Evidence, scope: Scope, policy: Policy) -> None:
        self.evidence = evidence
        self.scope = scope
        self.settings = scope.settings
        self.policy = policy
        self._is_before_gate = False

    def mentions(self, inventory: Inventory) -> dict[Name, Judged]:
        """Judge the names in it. A `Use` is left to the check of wheels."""
        named = [each for each in inventory.mentions if not isinstance(each, Use)]
        return self.names(group_by_name(named, inventory.context), inventory.context, inventory.own)

    def names(
        self,
        groups: Groups,
        context: Sequence[Mention],
        own: Collection[Name] = (),
        *,
        whole: bool = True,
    ) -> dict[Name, Judged]:
        """Judge each, then the suspects on more evidence, then the files. `context` may vouch.

        With `whole`, all that a project does unasked is read, if nobody vouches for it.
        """
        cases = self.cases(groups, own)
        self._add_fixes(cases)
        return self._in_full(cases, context, whole=whole)

    def cooled(
        self, groups: Groups, context: Sequence[Mention] = (), own: Collection[Name] = ()
    ) -> dict[Name, Case]:
        """Like `cases`, but their cooldown also heeds what releases add, and security fixes."""
        cases = self.cases(groups, own)
        self._add_fixes(cases)
        recent = {n: case for n, case in cases.items() if missing_comparisons(case, self.policy)}
        judged = self._in_full(recent, context, whole=False)
        return cases | {name: each.case for name, each in judged.items()}

    def read_ahead(self, groups: Groups) -> None:
        """Has the files read that a later check of these will need."""
        self._read({name: self.decide(case) for name, case in self.cases(groups).items()}, True)

    @contextmanager
    def comparing_in_background(self) -> Iterator[None]:
        """For a check that the gate repeats. It need not wait for what a bare name's newest
        release adds, since the installer can be given the one before."""
        self._is_before_gate = True
        try:
            yield
        finally:
            self._is_before_gate = False

    def decide(self, case: Case) -> Judged:
        raised = apply_rules(case)
        judged = Judged(case, raised, self.policy.decide(case, raised))
        if log.is_on():
            _log_decision(judged)
        return judged

    def answer(self, name: Name) -> Answer:
        if not self.scope.may_disclose(name):
            return Answer(Outcome.ABSENT)
        return self.evidence.answers(self.evidence.indexes.reference, [name], self.scope)[name]

    def case_of(self, name: Name, specifier: str = "") -> Case:
        return self.cases({name: (Requirement(name, _COMMAND_LINE, specifier),)})[name]

    def cases(self, groups: Groups, own: Collection[Name] = ()) -> dict[Name, Case]:
        gathered = self.evidence.gather(groups, self.scope)
        now = time.time()
        cases = {
            name: Case(
                facts,
                groups[name],
                self.settings.thresholds,
                now,
                purpose=self.policy.purpose,
                own=name in own,
                trusted_owners=self.settings.trusted_owners,
                surely_private=facts.private and matches_any(name, self.settings.trusted_private),
            )
            for name, facts in gathered.items()
        }
        self._complete(cases)
        return cases

    def with_extra_evidence(
        self, suspects: Sequence[Name], cases: Mapping[Name, Case], context: Sequence[Mention]
    ) -> dict[Name, Case]:
        others = (each for each in context if each.name not in cases and not is_guess(each))
        run = {**self.cases(group_by_name(others, ())), **cases}
        return TrustSearch(suspects, run, self.evidence, self.policy, self.cases).run()

    def _in_full(
        self, cases: Mapping[Name, Case], context: Sequence[Mention], *, whole: bool
    ) -> dict[Name, Judged]:
        judged = {name: self.decide(case) for name, case in cases.items()}
        inquired: set[Name] = set()
        changed: Collection[Name] = judged.keys()
        # A reading may make a suspect, or hold a release, whose stand-in is then read in turn.
        while changed:
            others = (name for name in changed if name not in inquired)
            if suspects := [name for name in others if self._is_suspect(judged[name])]:
                inquired.update(suspects)
                run = {name: each.case for name, each in judged.items()}
                for name, case in self.with_extra_evidence(suspects, run, context).items():
                    judged[name] = self.decide(case)
            read = self._read({name: judged[name] for name in changed}, whole)
            judged |= {name: self.decide(case) for name, case in read.items()}
            changed = read.keys()
        return judged

    def _read(self, judged: Mapping[Name, Judged], whole: bool) -> dict[Name, Case]:
        """The cases that have gained a reading. No file of a refused project is fetched."""
        compared, entire = [], []
        for case, raised, decision in judged.values():
            # Only the gate learns whether that index has the name, and this one is a namesake.
            if self._is_before_gate and any(map(case.untrusted_indexes, case.indexed)):
                continue
            if decision.verdict_without_holds in REFUSED or has_trait(raised, Trait.KNOWN_HARM):
                continue
            compared += missing_comparisons(case, self.policy)
            entire += missing_readings(case, self.policy) if whole else []
        if not (compared or entire):
            return {}
        cases = {name: each.case for name, each in judged.items()}
        can_wait = all(_has_fallback(cases[each.project.name], each) for each in compared)
        if self._is_before_gate and can_wait and not entire:
            self.evidence.in_background(lambda: self.evidence.behaviour(set(compared)))
            return {}
        cases = with_readings(cases, compared, entire, self.evidence)
        self._complete(cases)
        self._add_fixes(cases)  # A reading may have held the release that was to stand in.
        return cases

    def _complete(self, cases: dict[Name, Case]) -> None:
        """Adds the cooldown, and the facts on the releases that it leaves."""
        self._add_cooldowns(cases)
        self._add_publishers(cases, lambda case: filter(None, case.chosen.values()))
        self._add_metadata(cases)

    def _add_fixes(self, cases: dict[Name, Case]) -> None:
        if self.policy.purpose & (Purpose.PRESENT | Purpose.SERVED | Purpose.NEWCOMERS):
            return
        for name, fixes in security_fixes(cases.values(), self.evidence).items():
            case = cases[name].with_facts(fixes=fixes)
            cases[name] = case.with_facts(cooldown=self.policy.cooldown(case))

    def _add_cooldowns(self, cases: dict[Name, Case]) -> None:
        days = self.settings.thresholds.provenance_days
        self._add_publishers(cases, lambda case: case.releases_under(days))
        for name, case in cases.items():
            if cooldown := self.policy.cooldown(case):
                cases[name] = case.with_facts(cooldown=cooldown)

    def _add_publishers(
        self, cases: dict[Name, Case], releases: Callable[[Case], Iterable[Release]]
    ) -> None:
        if not self.policy.level_of("provenance-lost"):
            return
        wanted = {
            (name, compared)
            for name, case in cases.items()
            if case.project and case.by_specifier
            for release in releases(case)
            for compared in to_compare(case.project, release, case.thresholds, case.now)
        }
        for (name, release), publisher in self.evidence.publishers(wanted).items():
            known = cases[name].facts.publishers
            cases[name] = cases[name].with_facts(publishers={**known, release.version: publisher})

    def _add_metadata(self, cases: dict[Name, Case]) -> None:
        """For a release's extras, and for the index's advisories where the records fall short."""
        projects = {name: case.project for name, case in cases.items() if case.project}
        releases = {
            (name, release.version)
            for name in projects
            for each in cases[name].requirements
            if each.extras and (release := cases[name].chosen[each.specifier])
        }
        uncovered = {
            (name, release.version)
            for name, project in projects.items()
            # Without the latest release's details, the index has none to give or is failing.
            if project.latest
            for release in cases[name].chosen.values()
            if release and not self.scope.listings.would_know_of(release)
        }
        faults = {} if self.settings.offline else self.evidence.lookups.metadata_faults
        for key, metadata in self.evidence.metadata(projects, releases | uncovered).items():
            (name, version), facts = key, cases[key[0]].facts
            unread = dict(facts.unread_advisories)
            if metadata is None and key in uncovered and (fault := faults.get(key)):
                unread[version] = fault
            known = {**facts.metadata, version: metadata}
            cases[name] = cases[name].with_facts(metadata=known, unread_advisories=unread)

    def _is_suspect(self, judged: Judged) -> bool:
        """Whether more evidence could clear a finding, or make it worse."""
        only_harm_counts = self.policy.purpose & (Purpose.PRESENT | Purpose.SERVED)
        if only_harm_counts or not judged.raised or not judged.case.as_public().project:
            return False
        rules = {finding.rule for finding in judged.raised}
        return (
            has_trait(judged.raised, Trait.AGE_OR_NAME)
            or "dependency-confusion" in rules
            or ("unproven" in rules and self.policy.level_of("unproven") is not None)
        )


def _has_fallback(case: Case, comparison: Inspection) -> bool:
    is_bare = case.by_specifier.keys() == {""} and not case.facts.fixes
    return is_bare and bool(case.facts.cooldown and comparison.settled)


def _log_decision(judged: Judged) -> None:
    kept = [finding.rule for finding in judged.decision.findings]
    dropped = [f"{each.rule} set aside" for each in judged.raised if each.rule not in kept]
    rules = ", ".join(dict.fromkeys([*kept, *dropped])) or "no findings"
    log.debug("decision on %s: %s (%s)", judged.case.facts.name, judged.verdict, rules)
