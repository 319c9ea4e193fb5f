"""Gathers the facts on names, and puts them before the rules and the policy."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from slopguard.core import log
from slopguard.core.inventory import Groups, group_by_name
from slopguard.core.model import (
    REFUSED,
    Answer,
    Finding,
    Level,
    Location,
    Mention,
    Name,
    Outcome,
    Purpose,
    Release,
    Requirement,
    is_guess,
    matches_any,
)
from slopguard.core.rules import Trait, has_trait
from slopguard.engine.chains import extra_evidence
from slopguard.engine.fixes import security_fixes
from slopguard.engine.policy import Decision, Policy
from slopguard.engine.rules import apply_rules
from slopguard.engine.rules.behaviour import (
    Wanted,
    is_recent,
    lacks_trust,
    settled_by,
    settled_release,
    to_read,
)
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.releases import to_compare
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
        if recent := {name: case for name, case in cases.items() if self._to_compare(case)}:
            judged = self._in_full(recent, context, whole=False)
            cases |= {name: each.case for name, each in judged.items()}
        return cases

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
        return extra_evidence(
            suspects,
            run,
            self.evidence,
            self.cases,
            self._is_blocked,
            self._with_added,
            self.settings.timeout,
        )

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
            recent = self._to_compare(case)
            untrusted = self._to_read_whole(case) if whole else []
            if recent or untrusted:
                is_refused = decision.verdict_without_holds in REFUSED
                if not (is_refused or has_trait(raised, Trait.KNOWN_HARM)):
                    compared += recent
                    entire += untrusted
        if not (compared or entire):
            return {}
        from slopguard.engine.inspecting import with_readings  # Most scans read nothing.

        if self._is_before_gate and not entire and all(map(_has_fallback, compared)):
            self.evidence.in_background(lambda: with_readings(compared, [], self.evidence))
            return {}
        found = with_readings(compared, entire, self.evidence)
        cases = {name: replace(judged[name].case, facts=each.facts) for name, each in found.items()}
        self._complete(cases)
        self._add_fixes(cases)  # A reading may have held the release that was to stand in.
        return cases

    def _with_added(self, releases: Iterable[tuple[Case, Release]]) -> dict[Name, Case]:
        """For requirers, which need not be of the run. Only those that gain a reading."""
        wanted = [
            Wanted(case, release)
            for case, release in releases
            if is_recent(case, release) and release.version not in case.facts.added
            if self.policy.level_of("new-behaviour")
        ]
        if not wanted:
            return {}
        from slopguard.engine.inspecting import with_readings

        return with_readings(wanted, [], self.evidence)

    def _to_compare(self, case: Case) -> list[Wanted]:
        # An install says so if only the project's settings have let a release through.
        users = self.settings.personal.thresholds
        if users.behaviour_days > case.thresholds.behaviour_days and case.installing:
            case = replace(case, thresholds=users)
        if case.project is None or (case.project.last_upload or 0) <= settled_by(case):
            return []
        wanted = to_read(case, whole=False)
        if wanted and not self.policy.would_heed(case, "new-behaviour"):
            wanted = [each for each in wanted if each.release.version in case.facts.fixes]
        fixes = case.facts.fixes.keys() - case.facts.added - {e.release.version for e in wanted}
        unread = (each for each in case.project.releases if fixes and each.version in fixes)
        return wanted + [Wanted(case, each) for each in unread]

    def _to_read_whole(self, case: Case) -> list[Wanted]:
        wanted = to_read(case, whole=True) if lacks_trust(case) else []
        return wanted if wanted and self.policy.would_heed(case, "unasked-code") else []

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

    def _is_blocked(self, case: Case) -> bool:
        """Observe mode lets such a project in, but it vouches for no other."""
        decision = self.decide(case).decision
        return (decision.if_enforced or decision.verdict_without_holds) is Level.BLOCK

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


def _has_fallback(wanted: Wanted) -> bool:
    case, release, _ = wanted
    is_bare = case.by_specifier.keys() == {""} and not case.facts.fixes
    return is_bare and bool(case.facts.cooldown and settled_release(case, release))


def _log_decision(judged: Judged) -> None:
    kept = [finding.rule for finding in judged.decision.findings]
    dropped = [f"{each.rule} set aside" for each in judged.raised if each.rule not in kept]
    rules = ", ".join(dict.fromkeys([*kept, *dropped])) or "no findings"
    log.debug("decision on %s: %s (%s)", judged.case.facts.name, judged.verdict, rules)
