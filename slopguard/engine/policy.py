"""What the user's levels, approvals and ignore comments make of the findings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from slopguard.core.model import (
    DAY,
    Cooldown,
    Finding,
    Level,
    Location,
    Name,
    Outcome,
    Problem,
    Project,
    Reference,
    Release,
)
from slopguard.core.phrases import day_of, listed
from slopguard.core.rules import OFF_BY_DEFAULT
from slopguard.core.settings import Approval, Settings
from slopguard.core.versions import pinned_version, satisfies
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.provenance import provenance_loss

# A blanket approval or ignore was given without knowing of these.
_ONLY_BY_NAME = frozenset({"quarantined", "malicious", "denied"})


@dataclass(frozen=True, slots=True)
class Decision:
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    ignored: int
    approved: bool


class Policy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._approvals: dict[Name, list[Approval]] = {}
        for approval in settings.approvals:
            self._approvals.setdefault(approval.name, []).append(approval)

    def decide(self, case: Case, findings: Sequence[Finding]) -> Decision:
        if not findings:
            return Decision((), (), 0, approved=False)
        approvals, notes = self._approvals_in_force(case)
        references = {each.location: each for each in case.references}
        kept, ignored = [], 0
        used: dict[str, None] = {}
        unconfirmed: dict[str, dict[Location, None]] = {}
        for finding in findings:
            usual = None if finding.rule in OFF_BY_DEFAULT else finding.level
            level = self._settings.levels.get(finding.rule, usual)
            if level is None or level is Level.PASS:
                continue
            open_at = []
            for reference in (references[location] for location in finding.locations):
                cover = next(
                    (a for a in approvals if self._covers(a, finding, reference, case)), None
                )
                if cover:
                    used[f"approved: {cover.reason}"] = None
                    if "unreachable" not in cover.rules and (doubt := _doubt(cover, case)):
                        unconfirmed.setdefault(doubt, {})[reference.location] = None
                elif not case.installing and _is_ignored(finding, reference):
                    ignored += 1
                else:
                    open_at.append(reference.location)
            if open_at:
                kept.append(replace(finding, level=self._harden(level), locations=tuple(open_at)))
        for doubt, places in unconfirmed.items():
            message = f"the approval of {case.facts.name} could not be confirmed: {doubt}"
            level = self._settings.levels.get("unreachable") or Level.UNVERIFIED
            kept.append(Finding("unreachable", self._harden(level), message, tuple(places)))
        kept.sort(key=lambda finding: -finding.level.severity)
        return Decision(tuple(kept), (*used, *notes), ignored, approved=bool(used))

    def cooldown(self, case: Case) -> Cooldown | None:
        """None if it is switched off, or the project is not the reference index's."""
        limits, project = case.thresholds, case.project
        if not self._settings.cooldown or project is None or project.first_upload is None:
            return None
        watches_provenance = self._settings.levels.get("provenance-lost", Level.WARN) is not None
        approved = frozenset(
            release.version
            for release in (project.releases if project.name in self._approvals else ())
            if self._lifts("fresh-release", case, release)
        )
        held = {}
        for release in case.releases_under(max(limits.fresh_days, limits.provenance_days)):
            days = limits.fresh_days
            if (
                watches_provenance
                and provenance_loss(project, release, case.facts.publishers, limits)
                and not self._lifts("provenance-lost", case, release)
            ):
                days = max(days, limits.provenance_days)
            until = (release.first_upload or 0) + days * DAY
            if until > case.now and release.version not in approved:
                held[release.version] = until
        return Cooldown(limits.fresh_days * DAY, held, approved)

    def _lifts(self, rule: str, case: Case, release: Release) -> bool:
        """Only an approval that names the rule: one of the project said nothing of a hijack."""
        return any(
            rule in approval.rules
            and satisfies(release.version, approval.versions)
            and (
                not approval.paths
                or all(self._is_under(each.location.path, approval.paths) for each in case.indexed)
            )
            for approval in self._approvals_in_force(case)[0]
        )

    def weigh(self, problems: Iterable[Problem]) -> tuple[Problem, ...]:
        levels = ((each, self._settings.levels.get(each.rule, each.level)) for each in problems)
        hardened = {replace(each, level=self._harden(level)) for each, level in levels if level}
        return tuple(
            sorted(hardened, key=lambda p: (p.path, p.cell or 0, p.line, p.column, p.message))
        )

    def _harden(self, level: Level) -> Level:
        return Level.BLOCK if level is Level.WARN and self._settings.strict else level

    def _approvals_in_force(self, case: Case) -> tuple[list[Approval], list[str]]:
        in_force, notes = [], []
        for approval in self._approvals.get(case.facts.name, ()):
            if lapse := _lapse(approval, case):
                notes.append(f"its approval has lapsed: {lapse}")
            else:
                in_force.append(approval)
        return in_force, notes

    def _covers(
        self, approval: Approval, finding: Finding, reference: Reference, case: Case
    ) -> bool:
        if finding.rule not in approval.rules and (
            approval.rules or finding.rule in _ONLY_BY_NAME or _is_outage(case)
        ):
            return False
        if approval.paths and not self._is_under(reference.location.path, approval.paths):
            return False
        if not approval.versions:
            return True
        release = case.chosen.get(reference.specifier)
        version = release.version if release else pinned_version(reference.specifier)
        return version is not None and satisfies(version, approval.versions)

    def _is_under(self, path: str, patterns: Sequence[str]) -> bool:
        try:
            relative = os.path.relpath(path, self._settings.root).replace(os.sep, "/")
        except ValueError:  # Another drive.
            return False
        for pattern in patterns:
            glob = pattern.removeprefix("./").strip("/")
            # `**/` also stands for no folder at all.
            for form in {glob, glob.replace("**/", "")}:
                if fnmatchcase(relative, form) or fnmatchcase(relative, f"{form}/*"):
                    return True
        return False


def _is_ignored(finding: Finding, reference: Reference) -> bool:
    return finding.rule in reference.ignores or (
        "*" in reference.ignores and finding.rule not in _ONLY_BY_NAME
    )


def _is_outage(case: Case) -> bool:
    """Nobody can tell whether the name is still in the hands that were approved."""
    return case.facts.answer is not None and case.facts.answer.outcome is Outcome.UNKNOWN


def _doubt(approval: Approval, case: Case) -> str | None:
    """Why it cannot be told whether the name has changed hands."""
    answer, project = case.facts.answer, case.project
    if project and approval.owners is not None:
        return project.details_error
    # An old miss will do for a scan, but an installer asks the index itself.
    if case.installing and answer and answer.outcome is Outcome.ABSENT:
        return answer.reason
    return None


def _lapse(approval: Approval, case: Case) -> str | None:
    if approval.expires and day_of(case.now) > approval.expires:
        return f"it expired on {approval.expires}"
    project = case.facts.project
    if project is None or case.facts.private:
        return None
    if approval.absent:
        return "the name did not exist when it was approved, and has been registered since"
    # One written by hand does not say which project was looked at.
    knows_the_project = approval.first_upload or approval.owners is not None
    if not (knows_the_project or "was-absent" in approval.rules) and (
        case.facts.past.missing_at is not None
        and project.releases
        and (case.age_days is None or case.younger_than(case.thresholds.young_days))
    ):
        return "it records no project, and the name was seen missing before it was registered"
    return change_of_hands(approval, project)


def change_of_hands(approval: Approval, project: Project) -> str | None:
    same_hands = False
    if approval.owners is not None and project.owners is not None:
        if project.organisation != approval.organisation:
            return "the project's organisation has changed"
        # An organisation answers for its own members.
        newcomers = sorted(set(project.owners) - set(approval.owners))
        if newcomers and not project.organisation:
            return f"the project has new owners: {listed(newcomers)}"
        same_hands = bool(project.owners or project.organisation)
    # The same owners may prune old releases; anybody else has registered the name anew.
    if approval.first_upload and project.first_upload is not None and not same_hands:
        first_upload = day_of(project.first_upload)
        if first_upload > approval.first_upload:
            return (
                f"it was given for a project first uploaded on {approval.first_upload}, "
                f"and this one dates from {first_upload}"
            )
    return None
