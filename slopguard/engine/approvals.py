"""What approvals and baselines cover. Both are tied to whoever held the name at the time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from slopguard.core.model import (
    Answer,
    Finding,
    Level,
    Location,
    Mention,
    Name,
    Outcome,
    Project,
    Release,
    Requirement,
)
from slopguard.core.rules import RULES, Trait, has_trait, is_known_harm
from slopguard.core.settings import Approval, BaselineEntry
from slopguard.core.text import concealed, day_of, listed, redact
from slopguard.core.versions import chosen_release, pinned_version, satisfies
from slopguard.engine.rules.case import Case

EARLIER_STAGE = {"young-project": "new-project"}
"""That a project has grown older is no news."""

_VCS = ("git+", "hg+", "svn+", "bzr+")
_ADDRESS = re.compile(r"([^:/]*+://)(?:[^/@]*+@)*+(.*)", re.DOTALL)

Scanned = Mapping[Name, tuple[Case, Sequence[Finding]]]
"""Each name's findings before the baseline, and before `strict`: one baseline serves both."""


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
        answer = self._case.facts.answer
        is_outage = answer is not None and answer.outcome is Outcome.UNKNOWN
        return not (is_known_harm(finding) or is_outage)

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


class Baseline:
    def __init__(self, entries: Iterable[BaselineEntry] = ()) -> None:
        self.entries = list(entries)
        self._by_name: dict[Name, list[BaselineEntry]] = {}
        for entry in self.entries:
            self._by_name.setdefault(entry.name, []).append(entry)

    def has(self, name: Name) -> bool:
        return name in self._by_name

    def weigh(
        self, case: Case, findings: Sequence[Finding], binding: Sequence[Finding] = ()
    ) -> BaselineResult:
        """An organisation's policy demands the `binding` findings, so they are never accepted."""
        name = case.facts.name
        entries = self._by_name.get(name, [])
        if entries and (lapse := _lapse(case, findings, entries)):
            return BaselineResult(list(findings), [], lapse)
        free = (each for each in findings if each not in binding)
        accepted = [each for each in free if _accepts(entries, case, each)]
        kept = [each for each in findings if each not in accepted]
        if accepted and (why := _why_owners_unknown(case)):
            message = f"the baseline entry of {name} could not be confirmed: {why}"
            doubt = case.finding("unreachable", Level.UNVERIFIED, message, case.mentions)
            return BaselineResult(kept, accepted, doubt=doubt)
        return BaselineResult(kept, accepted)

    def unneeded(self, scanned: Scanned, *, deep: bool) -> list[str]:
        """A note, given the scan of a whole project."""
        raised = {(name, each.rule) for name, (_, found) in scanned.items() for each in found}
        raised |= {(name, EARLIER_STAGE.get(rule, rule)) for name, rule in raised}
        unneeded = []
        for entry in self.entries:
            case = scanned[entry.name][0] if entry.name in scanned else None
            is_open = case is not None and (
                _why_owners_unknown(case) or _is_registered(entry, case)
            )
            if (entry.name, entry.rule) not in raised and _was_applied(entry, deep) and not is_open:
                unneeded.append(f"{entry.name} ({entry.rule})")
        if not unneeded:
            return []
        names = listed(sorted(unneeded))
        return [f"No longer needed in the baseline: {names}; --write-baseline prunes it."]

    def updated(self, scanned: Scanned, *, whole: bool, deep: bool) -> Baseline:
        """Today's findings, and the old entries that this scan cannot speak for."""
        frozen = {name for name, (case, _) in scanned.items() if _why_owners_unknown(case)}
        # Refreshing a baseline is routine, and must not be how a squat gets accepted.
        registered = {
            each.name
            for each in self.entries
            if each.name in scanned and _is_registered(each, scanned[each.name][0])
        }
        frozen |= {name for name in registered if scanned[name][1]}
        entries = {
            (each.name, each.rule): each
            for each in self.entries
            if each.name in frozen
            or not (whole or each.name in registered)
            or not _was_applied(each, deep)
        }
        for name, (case, findings) in scanned.items():
            for finding in sorted(findings, key=lambda each: each.level.severity):
                if name not in frozen and _may_be_accepted(finding):
                    key = name, finding.rule
                    addresses = set(ForeignSources(case.mentions).of(name, [finding]))
                    addresses.update(entries[key].sources if key in entries else ())
                    entry = BaselineEntry(*key, finding.level, sources=tuple(sorted(addresses)))
                    entry = entry._replace(symbols=_symbols(finding, entries.get(key)))
                    entries[key] = _with_owners(entry, _answer(case))
        return Baseline(entries.values())


class BaselineResult(NamedTuple):
    kept: list[Finding]
    accepted: list[Finding]
    lapse: Finding | None = None
    """Why the entries no longer hold."""
    doubt: Finding | None = None
    """Why it cannot be told whether they do."""


class ForeignSources:
    """Where `foreign-source` findings point: another address is another project."""

    def __init__(self, mentions: Iterable[Mention]) -> None:
        self._addresses: dict[tuple[Name, Location], set[str]] = {}
        for each in mentions:
            hosts = each.file_hosts if isinstance(each, Requirement) else ()
            for address in filter(None, (each.url, *hosts)):
                self._addresses.setdefault((each.name, each.location), set()).add(
                    _without_credentials(address)
                )

    def of(self, name: Name, findings: Iterable[Finding]) -> tuple[str, ...]:
        places = (at for f in findings if f.rule == "foreign-source" for at in f.locations)
        return tuple(sorted({a for at in places for a in self._addresses.get((name, at), ())}))


def _without_credentials(address: str) -> str:
    """Credentials get replaced, and a revision is only a version, so both are left out."""
    address = re.split(r"[?#]", address)[0]
    if not (parts := _ADDRESS.fullmatch(address)):
        return redact(address)
    scheme, rest = parts.groups()
    return concealed(scheme + (rest.partition("@")[0] if scheme.lower().startswith(_VCS) else rest))


def _symbols(finding: Finding, earlier: BaselineEntry | None) -> tuple[str, ...]:
    """An entry without any accepts them all, and only the scan of a whole project narrows it."""
    if not finding.symbol or (earlier and not earlier.symbols):
        return ()
    return tuple(sorted({finding.symbol, *(earlier.symbols if earlier else ())}))


def _may_be_accepted(finding: Finding) -> bool:
    return not (finding.release or has_trait([finding], Trait.NEVER_BASELINED))


def _accepts(entries: Sequence[BaselineEntry], case: Case, finding: Finding) -> bool:
    return _may_be_accepted(finding) and any(
        entry.rule in (finding.rule, EARLIER_STAGE.get(finding.rule))
        and finding.level.severity <= entry.level.severity
        and (not entry.symbols or finding.symbol in entry.symbols)
        and set(ForeignSources(case.mentions).of(entry.name, [finding])).issubset(entry.sources)
        for entry in entries
    )


def _lapse(
    case: Case, findings: Sequence[Finding], entries: Sequence[BaselineEntry]
) -> Finding | None:
    name, answer = case.facts.name, _answer(case)
    project = answer.project if answer else None
    if project is None:
        return None
    if any(entry.absent for entry in entries):
        is_suspect = case.may_be_young and has_trait(findings, Trait.AGE_OR_NAME)
        message = f"{name} was missing when the baseline was written, and is now registered"
        level = Level.BLOCK if is_suspect else Level.WARN
        return case.finding("was-absent", level, message, case.mentions)
    for entry in entries:
        if change := change_of_owners(entry, project):
            message = f"the baseline entry of {name} no longer holds: {change}"
            return case.finding("owner-changed", Level.WARN, message, case.mentions)
    return None


def _was_applied(entry: BaselineEntry, deep: bool) -> bool:
    return deep or entry.rule not in RULES or Trait.DEEP not in RULES[entry.rule].traits


def _with_owners(entry: BaselineEntry, answer: Answer | None) -> BaselineEntry:
    if answer is None or answer.project is None:
        return entry._replace(absent=answer is not None)
    project = answer.project
    return entry._replace(
        first_upload=None if project.first_upload is None else day_of(project.first_upload),
        owners=project.owners,
        organisation=project.organisation or None,
    )


def _answer(case: Case) -> Answer | None:
    """None for a name that the reference index says nothing about: private, or from a VCS."""
    return None if case.facts.private else case.facts.answer


def _is_registered(entry: BaselineEntry, case: Case) -> bool:
    answer = _answer(case)
    return entry.absent and answer is not None and answer.project is not None


def _why_owners_unknown(case: Case) -> str | None:
    """Why it cannot be told who holds the name."""
    answer = _answer(case)
    if answer and answer.outcome is Outcome.UNKNOWN:
        return answer.reason or "no answer"
    return answer.project.details_error if answer and answer.project else None
