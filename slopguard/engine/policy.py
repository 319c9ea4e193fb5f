"""The only maker of verdicts.

The rules raise findings, and `Policy.decide` takes them through seven steps:

1. The settings give each finding its level, or switch it off.
2. Approvals and ignore comments lift it, place by place.
3. The baseline accepts what is left.
4. The `Purpose` of the check may leave only some rules.
5. `strict` turns warnings into blocks.
6. A release that the cooldown holds is blocked, if it would be installed all the same.
7. In observe mode, all but known harm only warns, and is marked with what it would have done.

Anybody may have written a project's files, so the first three ask who may lift the finding.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple, TypeVar

from slopguard.core.model import (
    DAY,
    REFUSED,
    WOULD_STOP,
    Cooldown,
    Finding,
    Level,
    Location,
    Mention,
    Name,
    Observed,
    Package,
    Problem,
    Purpose,
    gravest_first,
    matches_any,
    observed_in,
    place_order,
    worst,
)
from slopguard.core.rules import RULES, is_known_harm
from slopguard.core.settings import Approval, Settings
from slopguard.core.text import listed
from slopguard.engine.approvals import Approvals, why_unconfirmed
from slopguard.engine.baseline import Baseline
from slopguard.engine.cooldown import cooldown_of, forced_by_dependency, taken_without_gate
from slopguard.engine.rules import apply_rules
from slopguard.engine.rules.case import Case

_LEFT_TO_THE_GATE = ("unreachable", "unreadable", "unresolved", "unread-code")
_OF_THE_COOLDOWN = ("provenance-lost", "fresh-release")
_EXPOSE_A_PRIVATE_NAME = ("dependency-confusion", "not-found")

_Found = TypeVar("_Found", Finding, Problem)


class Decision(NamedTuple):
    """What is left of one name's findings, gravest first, and what became of the others."""

    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    approvals: tuple[Approval, ...] = ()
    """Those that cover a finding."""
    ignored: int = 0
    baselined: int = 0
    before_baseline: tuple[Finding, ...] = ()
    """What a new baseline would record."""
    held: tuple[Finding, ...] = ()
    """Those of `findings` that block only because the cooldown holds the release."""
    if_enforced: Level | None = None
    """In observe mode, what `verdict_without_holds` would have been."""

    @property
    def verdict(self) -> Level:
        return worst(finding.level for finding in self.findings)

    @property
    def verdict_without_holds(self) -> Level:
        """Whether the release itself may be read."""
        return worst(each.level for each in self.findings if each not in self.held)


class _Authority(Enum):
    """Whose settings it takes, at the least, to lift a finding."""

    PROJECT = auto()
    USER = auto()
    ORGANISATION = auto()


class Policy:
    def __init__(
        self, settings: Settings, purpose: Purpose = Purpose.SCAN, baseline: Baseline | None = None
    ) -> None:
        self.observes = settings.mode == "observe"
        self.purpose = purpose | Purpose.OBSERVING if self.observes else purpose
        self.settings = settings
        self._floor = settings.floor
        self._baseline = baseline or Baseline()
        self._levels = _levels_for(purpose, settings)
        self._approvals: dict[Name, list[Approval]] = {}
        for approval in settings.approvals:
            self._approvals.setdefault(approval.name, []).append(approval)

    def decide(self, case: Case, raised: Sequence[Finding]) -> Decision:
        if Purpose.SERVED in self.purpose:
            return Decision(tuple(filter(is_known_harm, raised)))
        findings = self._at_their_levels(case, [*raised, *self._unchecked(case)])
        decision = self._after_approvals(case, findings) if findings or raised else Decision()
        if self._baseline.has(case.facts.name):
            decision = self._after_baseline(case, decision)
        if decision.findings:
            final = self._hardened(filter(self._bears_on_purpose, decision.findings))
            decision = decision._replace(findings=final)
        return self._observed(case, self._with_holds(case, decision))

    def level_of(self, rule: str) -> Level | None:
        """Its usual level under these settings, or None if it is off."""
        level = self._levels.get(rule, RULES[rule].level)
        return level and self._harden(rule, level)

    def would_heed(self, case: Case, rule: str) -> bool:
        """Whether a finding of the rule could count, so that it is worth fetching files for."""
        if self.purpose & (Purpose.PRESENT | Purpose.SERVED | Purpose.NEWCOMERS):
            return False
        # An install says so if only the project's settings have let it through.
        users_level = self.settings.personal.levels.get(rule, RULES[rule].level)
        if not self.level_of(rule):
            return case.installing and users_level is not None
        finding = case.finding(rule, Level.BLOCK, "")
        if rule == "new-behaviour":
            # It is read even if it is approved: such a release still vouches for nothing.
            is_ignored = all(_is_ignored(case, finding, each) for each in case.indexed)
            return not is_ignored or case.installing or self._is_binding(case, finding)
        return any(each.rule == rule for each in self._after_approvals(case, [finding]).findings)

    def weigh(self, problems: Iterable[Problem]) -> tuple[Problem, ...]:
        """What could not be read, at the levels that the settings give it."""
        weighed = {
            replace(each, level=self._harden(each.rule, level))
            for each in problems
            if (level := self._levels.get(each.rule, each.level))
            if Purpose.BEFORE_GATE not in self.purpose or each.rule not in _LEFT_TO_THE_GATE
        }
        weighed = {observed(each, self.settings) for each in weighed}
        return tuple(sorted(weighed, key=lambda each: (place_order(each), each.message)))

    def carry_over(self, package: Package, earlier: Iterable[Finding]) -> Package:
        """Add findings of an earlier run that could not be checked again, at today's levels."""
        findings = list(package.findings)
        for finding in earlier:
            level = self._levels.get(finding.rule, finding.level)
            # Without the facts, it cannot be told whether the settings' author may lower it.
            if is_known_harm(finding) or not self._floor.local_approvals:
                level = worst([finding.level, level or finding.level])
            if level and level is not Level.PASS:
                findings.append(replace(finding, level=level))
        decision = self._observed(None, Decision(self._hardened(findings)))
        return replace(package, verdict=decision.verdict, findings=decision.findings)

    def cooldown(self, case: Case) -> Cooldown | None:
        """None if it is switched off, or the project is not the reference index's."""
        if not self.settings.cooldown or case.age_days is None:
            return None
        return cooldown_of(case, self._approvals_of(case), self.level_of)

    @property
    def longest_hold(self) -> float:
        """In seconds. The cooldown holds no older file, whatever is approved."""
        limits = self.settings.thresholds
        return max(limits.fresh_days, limits.provenance_days, limits.behaviour_days) * DAY

    def deciding_file(self, case: Case, decision: Decision) -> str:
        """The project's file without which an install would have gone the other way, if any."""
        personal = self.settings.without_project
        if personal is None or not case.installing:
            return ""
        plain = replace(
            case, thresholds=personal.thresholds, trusted_owners=personal.trusted_owners
        )
        raised = apply_rules(plain)
        verdict = Policy(personal, self.purpose).decide(plain, raised).verdict
        # Only the project calls the name private, so the index was not asked about it.
        is_unasked = case.facts.private and not matches_any(case.facts.name, personal.private)
        if is_unasked and case.facts.trusted_answer is None:
            verdict = Level.UNVERIFIED
        if (verdict in REFUSED) == (decision.verdict in REFUSED):
            return ""
        users_files = {each.origin for each in personal.approvals}
        approving = (each.origin for each in decision.approvals if each.origin not in users_files)
        rules = [f"rules.{each.rule}" for each in raised]
        keys = ["private"] if is_unasked else [*rules, "strict", "deny", "trusted-owners"]
        files, origins = self._floor.project_files, self.settings.origins
        setting = (file for key in keys for file in origins.get(key, ()) if file in files)
        return next(chain(approving, setting), files[-1])

    # Step 1: levels

    def _unchecked(self, case: Case) -> list[Finding]:
        """A finding, if a setting has kept the index from being asked and had no right to."""
        facts, floor = case.facts, self._floor
        # With no index of the team's own to bear it out, `private` would be a local approval.
        is_private_on_own_word = (
            facts.private
            and not floor.local_approvals
            and (facts.trusted_answer is None or facts.may_be_mirrored)
            and not matches_any(facts.name, floor.private)
        )
        has_old_answer = facts.answer is not None and facts.answer.reason and case.project
        if is_private_on_own_word:
            why = "is private only in local settings, and was not checked"
        elif floor.offline_by_project and has_old_answer and facts.rank is None:
            why = (
                "may have been quarantined since its last check, and the project's `offline` "
                "stops another; if you want that too, set SLOPGUARD_OFFLINE=1"
            )
        else:
            return []
        return [case.finding("unreachable", Level.UNVERIFIED, f"{facts.name} {why}")]

    def _at_their_levels(self, case: Case, findings: Iterable[Finding]) -> list[Finding]:
        levels = ((finding, self._level(case, finding)) for finding in findings)
        return [
            replace(finding, level=level)
            for finding, level in levels
            if level and level is not Level.PASS
        ]

    def _level(self, case: Case, finding: Finding) -> Level | None:
        if _is_leak(case, finding):
            return finding.level
        usual = finding.level if RULES[finding.rule].level else None
        level = self._levels.get(finding.rule, usual)
        # What the project may not lower. A finding can be graver than its rule's usual level.
        least = []
        if self._authority(case, finding) is not _Authority.PROJECT:
            least.append(self.settings.personal.levels.get(finding.rule, usual))
        is_locked = not self._floor.local_approvals and finding.rule not in self._floor.levels
        if is_locked or self._denying_policies(case, finding):
            least.append(usual)
        return worst(filter(None, [level, *least])) if any(least) else level

    # Step 2: approvals and comments

    def _after_approvals(self, case: Case, findings: Sequence[Finding]) -> Decision:
        approvals = self._approvals_of(case)
        notes = [f"its approval has lapsed: {why}" for why in approvals.lapses]
        mentions = {each.location: each for each in case.mentions}
        approved: dict[Approval, list[Location]] = {}
        kept, ignored = [], 0
        for finding in findings:
            if _is_leak(case, finding):
                kept.append(finding)
                continue
            takes_comments = not (case.installing or self._is_binding(case, finding))
            open_at = []
            for mention in (mentions[location] for location in finding.locations):
                if approval := self._approval_for(case, finding, mention, approvals):
                    approved.setdefault(approval, []).append(mention.location)
                elif takes_comments and _is_ignored(case, finding, mention):
                    ignored += 1
                else:
                    open_at.append(mention.location)
                    notes += self._why_not_lifted(case, finding, mention, approvals)
            if open_at:
                kept.append(replace(finding, locations=tuple(open_at)))
        kept += self._unconfirmed(case, approved)
        return Decision(
            findings=tuple(kept),
            notes=tuple(dict.fromkeys(notes)),
            approvals=tuple(approved),
            ignored=ignored,
            before_baseline=tuple(
                each
                for each in kept
                if each.rule != "denied" or self._authority(case, each) is _Authority.PROJECT
            ),
        )

    def _approvals_of(self, case: Case) -> Approvals:
        return Approvals(case, self._approvals.get(case.facts.name, ()), self.settings.root)

    def _approval_for(
        self, case: Case, finding: Finding, mention: Mention, approvals: Approvals
    ) -> Approval | None:
        covering = approvals.covering(finding, mention)
        if not covering:
            return None
        authority = self._authority(case, finding)
        if authority is _Authority.ORGANISATION:
            covering = [each for each in covering if each.origin in self._floor.policies]
        elif authority is _Authority.USER:
            covering = [each for each in covering if each in self.settings.personal.approvals]
        # Only a policy's own approval lifts its denial.
        if covering and self._denying_policies(case, finding) <= {e.origin for e in covering}:
            return covering[0]
        return None

    def _unconfirmed(self, case: Case, approved: dict[Approval, list[Location]]) -> list[Finding]:
        """An approval is tied to the project's owners, so it is in doubt while they are."""
        places: dict[str, list[Location]] = {}
        for approval, locations in approved.items():
            if why := why_unconfirmed(approval, case):
                message = f"the approval of {case.facts.name} could not be confirmed: {why}"
                places.setdefault(message, []).extend(locations)
        level = self._levels.get("unreachable") or Level.UNVERIFIED
        return [
            Finding("unreachable", level, message, tuple(dict.fromkeys(locations)))
            for message, locations in places.items()
        ]

    def _why_not_lifted(
        self, case: Case, finding: Finding, mention: Mention, approvals: Approvals
    ) -> list[str]:
        """A note for whoever sees an approval or a comment on a line that is still blocked."""
        rule, authority = finding.rule, self._authority(case, finding)
        was_tried = rule in mention.ignores or any(rule in a.rules for a in approvals.in_force)
        if was_tried and authority is _Authority.ORGANISATION:
            return [f"only the organisation's policy can lift {rule}"]
        if was_tried and authority is _Authority.USER:
            return [f"only your user-level settings can lift {rule}, and no project can"]
        if finding.release and (approvals.in_force or {"*", rule} & mention.ignores):
            return [f"only an approval that names {rule} and =={finding.release} covers this"]
        if "*" in mention.ignores and _was_registered_since_comment(case):
            return ["its ignore comment is older than the project, and does not cover it"]
        return []

    # Step 3: the baseline

    def _after_baseline(self, case: Case, decision: Decision) -> Decision:
        lapse = self._baseline.lapse(case, decision.findings)
        free = (each for each in decision.findings if not (lapse or self._is_binding(case, each)))
        accepted = [each for each in free if self._baseline.accepts(case, each)]
        kept = [each for each in decision.findings if each not in accepted]
        doubt = self._baseline.doubt(case) if accepted else None
        notes = list(decision.notes)
        if accepted:
            notes.append(f"in the baseline: {listed(sorted({each.rule for each in accepted}))}")
        if lapse:
            notes.append("its baseline entry has lapsed")
        # Whoever approved the project has looked at it since the entry lapsed.
        added = doubt if decision.approvals and not kept else lapse or doubt
        if added and all(each.rule != added.rule for each in kept):
            kept = [*self._at_their_levels(case, [added]), *kept]
        return decision._replace(findings=tuple(kept), notes=tuple(notes), baselined=len(accepted))

    # Steps 4 and 5: the purpose, and `strict`

    def _bears_on_purpose(self, finding: Finding) -> bool:
        if Purpose.PRESENT in self.purpose:
            return is_known_harm(finding)
        is_left = Purpose.BEFORE_GATE in self.purpose and finding.rule in _LEFT_TO_THE_GATE
        if Purpose.NEWCOMERS in self.purpose:
            # The gate does not ask who vouches, so that question cannot be left to it.
            return finding.rule == "unproven" or is_left
        return not is_left

    def _hardened(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        hardened = (replace(each, level=self._harden(each.rule, each.level)) for each in findings)
        return tuple(gravest_first(hardened))

    def _harden(self, rule: str, level: Level) -> Level:
        # `strict` hardens the user's own warnings, not the question that the hook adds to them.
        is_question = rule == "unproven" and rule not in self.settings.levels
        if level is Level.WARN and self.settings.strict and not is_question:
            return Level.BLOCK
        return level

    # Step 6: the cooldown

    def _with_holds(self, case: Case, decision: Decision) -> Decision:
        """After the approvals, since only those that the cooldown itself heeds lift a hold."""
        cooldown, project = case.facts.cooldown, case.project
        if cooldown is None or project is None:
            return decision
        held = list(filter(self._bears_on_purpose, forced_by_dependency(case, project, cooldown)))
        if self.purpose & Purpose.UNCOOLED:
            acting = (each for each in decision.findings if each.rule == "new-behaviour")
            told = {at for each in (*held, *acting) for at in each.locations}
            unguarded = taken_without_gate(case, project, cooldown)
            held += [each for each in unguarded if not told.issuperset(each.locations)]
        if not held:
            return decision
        places = {at for each in held for at in each.locations}
        others = [
            each
            for each in decision.findings
            if each.rule not in _OF_THE_COOLDOWN or places.isdisjoint(each.locations)
        ]
        return decision._replace(findings=tuple(gravest_first([*others, *held])), held=tuple(held))

    # Step 7: observe mode

    def _observed(self, case: Case | None, decision: Decision) -> Decision:
        """Last, so that it tells exactly what the other steps would have done."""
        if not (self.observes and decision.findings):
            return decision
        findings = gravest_first(
            each
            if is_known_harm(each) or (case and _exposes_private_name(case, each))
            else _as_warning(each, is_hold=each in decision.held)
            for each in decision.findings
        )
        notes, observed = decision.notes, observed_in(findings)
        if observed in WOULD_STOP and findings[0].level not in REFUSED:
            notes += (f"observe mode: the policy {observed.replace('-', ' ')} it",)
        enforced = decision.verdict_without_holds
        return decision._replace(
            findings=tuple(findings), notes=notes, held=(), if_enforced=enforced
        )

    # Who may lift a finding

    def _authority(self, case: Case, finding: Finding) -> _Authority:
        """Whoever wrote the project must not be able to hide known harm from its reader."""
        floor = self._floor
        if finding.rule == "denied":
            if self._denying_policies(case, finding):
                return _Authority.ORGANISATION
            is_projects = all(each.source in floor.project_denials for each in case.facts.denials)
            return _Authority.PROJECT if is_projects else _Authority.USER
        if is_known_harm(finding):
            return _Authority.ORGANISATION if floor.policies else _Authority.USER
        if finding.rule == "unreachable" and floor.offline_by_project:
            return _Authority.USER
        return _Authority.PROJECT

    def _denying_policies(self, case: Case, finding: Finding) -> set[str]:
        """For `denied`, the organisation's policies that list the name."""
        sources = (each.source for each in case.facts.denials if finding.rule == "denied")
        return {self._floor.deniers[each] for each in sources if each in self._floor.deniers}

    def _is_binding(self, case: Case, finding: Finding) -> bool:
        """A policy or the user demands it, so no comment or baseline sets it aside."""
        floor = self._floor
        if self._authority(case, finding) is not _Authority.PROJECT:
            return True
        if floor.levels.get(finding.rule) or (finding.rule == "unreachable" and floor.policies):
            return True
        is_warning = finding.level is Level.WARN and not floor.strict
        return not floor.local_approvals and not is_warning


def observed(problem: Problem, settings: Settings) -> Problem:
    """Step 7, for something that could not be read."""
    return _as_warning(problem) if settings.mode == "observe" else problem


def _levels_for(purpose: Purpose, settings: Settings) -> dict[str, Level | None]:
    """The levels that the settings state, and an agent's level for `unproven`."""
    levels = dict(settings.levels)
    if Purpose.NEWCOMERS in purpose:
        # With nobody to ask, the answer is no, unless the settings say otherwise.
        levels.setdefault("unproven", Level.BLOCK if Purpose.UNATTENDED in purpose else Level.WARN)
    elif Purpose.AGENT in purpose:
        levels["unproven"] = None
    return levels


def _is_leak(case: Case, finding: Finding) -> bool:
    """`private` is the user's own order, which no level or approval was meant to lift."""
    return finding.rule == "dependency-confusion" and bool(case.leaks)


def _exposes_private_name(case: Case, finding: Finding) -> bool:
    """With no gate before it, an installer goes on to ask the public index for the name."""
    is_unguarded = case.facts.private and Purpose.UNGUARDED in case.purpose
    return _is_leak(case, finding) or (is_unguarded and finding.rule in _EXPOSE_A_PRIVATE_NAME)


def _as_warning(found: _Found, *, is_hold: bool = False) -> _Found:
    """Never a pass: what could not be checked is still said to be so."""
    if found.observed or found.level is Level.PASS:
        return found
    observed: Observed = "would-warn"
    if found.level in REFUSED:
        observed = "would-hold" if is_hold else "would-refuse"
    return replace(found, level=Level.WARN, observed=observed)


def _is_ignored(case: Case, finding: Finding, mention: Mention) -> bool:
    if finding.rule == "new-behaviour":
        # A comment outlives the version beside it. Only a search for known harm ignores every rule.
        return mention.ignores.issuperset(RULES)
    if finding.rule in mention.ignores:
        return True
    # A blanket comment was written without knowing of any harm.
    is_blanket = "*" in mention.ignores and not (is_known_harm(finding) or finding.release)
    return is_blanket and not _was_registered_since_comment(case)


def _was_registered_since_comment(case: Case) -> bool:
    """The comment then quieted a missing name, and says nothing of whoever took it."""
    project, written = case.project, case.facts.inquiry.ignored_since
    if project is None:
        return False
    if case.facts.past.missing_at is not None:
        return True
    return written is not None and written < (project.first_upload or 0)
