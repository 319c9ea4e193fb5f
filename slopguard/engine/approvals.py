"""What approvals cover. Each is tied to whoever held the name at the time."""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from slopguard.core.model import Finding, Mention, Outcome, Project, Release
from slopguard.core.rules import is_known_harm
from slopguard.core.settings import Approval, BaselineEntry
from slopguard.core.text import day_of, listed
from slopguard.core.versions import chosen_release, pinned_version, satisfies
from slopguard.engine.rules.case import Case


class Approvals:
    """Those of one name. Their paths count from `root`."""

    def __init__(self, case: Case, given: Iterable[Approval], root: Path) -> None:
        self._case = case
        self._root = root
        self.in_force: list[Approval] = []
        self.lapses: list[str] = []
        """Why the others no longer hold."""
        for approval in given:
            if why := why_lapsed(approval, case):
                self.lapses.append(why)
            else:
                self.in_force.append(approval)

    def covering(self, finding: Finding, mention: Mention) -> list[Approval]:
        return [
            approval
            for approval in self.in_force
            if self._covers_rule(approval, finding)
            and self._covers_place(approval, mention)
            and self._covers_version(approval, mention)
            and (not finding.release or _is_for_one_release(approval, finding.rule))
        ]

    def name_rule(self, rule: str, release: Release) -> bool:
        """Whether one names the rule for this release, wherever the project is mentioned."""
        return any(
            rule in approval.rules
            and satisfies(release.version, approval.versions)
            and all(self._covers_place(approval, each) for each in self._case.indexed)
            for approval in self.in_force
        )

    def name_release(self, rule: str, release: Release) -> bool:
        """Like `name_rule`, for an approval of that release alone."""
        exact = (each for each in self.in_force if _is_for_one_release(each, rule))
        return Approvals(self._case, exact, self._root).name_rule(rule, release)

    def _covers_rule(self, approval: Approval, finding: Finding) -> bool:
        if approval.rules:
            return finding.rule in approval.rules
        # A blanket approval was given without knowing of any harm. And in an outage, nobody can
        # tell whether the name still has the owners who were approved.
        return not (is_known_harm(finding) or self._case.facts.is_outage)

    def _covers_version(self, approval: Approval, mention: Mention) -> bool:
        if not approval.versions:
            return True
        release = self._case.chosen.get(mention.specifier)
        version = release.version if release else pinned_version(mention.specifier)
        return version is not None and satisfies(version, approval.versions)

    def _covers_place(self, approval: Approval, mention: Mention) -> bool:
        if not approval.paths:
            return True
        try:
            relative = os.path.relpath(mention.location.path, self._root).replace(os.sep, "/")
        except ValueError:  # Another drive.
            return False
        for pattern in approval.paths:
            glob = pattern.removeprefix("./").strip("/")
            # `**/` also stands for no folder at all.
            for form in {glob, glob.replace("**/", "")}:
                if fnmatchcase(relative, form) or fnmatchcase(relative, f"{form}/*"):
                    return True
        return False


def _is_for_one_release(approval: Approval, rule: str) -> bool:
    """Any other would also cover a release that nobody has seen yet."""
    return rule in approval.rules and pinned_version(approval.versions) is not None


def why_lapsed(approval: Approval, case: Case) -> str | None:
    """None if the approval still holds."""
    if approval.expires and day_of(case.now) > approval.expires:
        return f"it expired on {approval.expires}"
    project = case.facts.project
    if project is None or case.facts.private:
        return None
    if approval.absent:
        return "the name did not exist when it was approved, and has been registered since"
    release = chosen_release(project, approval.versions) if approval.last_upload else None
    if release and (release.last_upload or 0) > (approval.last_upload or 0):
        return f"{release.version} has gained a file since it was approved"
    # One written by hand does not say which project was looked at.
    records_project = approval.first_upload or approval.owners is not None
    was_registered = case.facts.past.missing_at is not None and project.releases
    accepts_that = "was-absent" in approval.rules
    if was_registered and case.may_be_young and not (records_project or accepts_that):
        return "it records no project, and the name was seen missing before it was registered"
    return change_of_owners(approval, project)


def why_unconfirmed(approval: Approval, case: Case) -> str | None:
    """Why it cannot be told whether the name has changed owners, if that matters."""
    if "unreachable" in approval.rules:
        return None
    answer, project = case.facts.answer, case.project
    if project and approval.owners is not None:
        return project.details_error
    # An old "not found" will do for a scan, but an installer asks the index itself.
    if case.installing and answer and answer.outcome is Outcome.ABSENT:
        return answer.reason
    return None


def change_of_owners(record: Approval | BaselineEntry, project: Project) -> str | None:
    """How the project differs from the one that was recorded, if it does."""
    same_owners = False
    if record.owners is not None and project.owners is not None:
        if project.organisation != record.organisation:
            return "the project's organisation has changed"
        # An organisation answers for its own members.
        newcomers = sorted(set(project.owners) - set(record.owners))
        if newcomers and not project.organisation:
            return f"the project has new owners: {listed(newcomers)}"
        same_owners = bool(project.owners or project.organisation)
    # The same owners may prune old releases; anybody else has registered the name anew.
    if record.first_upload and project.first_upload is not None and not same_owners:
        first_upload = day_of(project.first_upload)
        if first_upload > record.first_upload:
            return (
                f"it was given for a project first uploaded on {record.first_upload}, "
                f"and this one dates from {first_upload}"
            )
    return None
