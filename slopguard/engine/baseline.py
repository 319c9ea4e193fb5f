"""Which findings a baseline accepts. Like an approval, an entry is tied to who held the name."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from slopguard.collect.scanning import Inventory
from slopguard.core.model import DAY, Answer, Finding, Level, Name, Outcome, Package, Report, worst
from slopguard.core.phrases import day_of, listed
from slopguard.core.rules import AGE_AND_NAME_RULES, DEEP_RULES
from slopguard.core.settings import Approval, Settings
from slopguard.engine.policy import change_of_hands
from slopguard.engine.sameness import EARLIER_STAGE, Sources
from slopguard.store.baseline import Entry

NEVER_ACCEPTED = frozenset({"unreachable", "malicious", "quarantined"})

Answers = Mapping[Name, Answer]
"""No answer for a name that the reference index says nothing about: private, or from a VCS."""


def recorded(
    report: Report, answers: Answers, sources: Sources, old: Iterable[Entry], *, whole: bool
) -> list[Entry]:
    """Today's findings, and the old entries that this scan cannot speak for."""
    old = list(old)
    frozen = {name for name, answer in answers.items() if _doubt(answer)}
    # Refreshing a baseline is routine, and must not be how a squat gets accepted.
    registered = {each.name for each in old if _is_registered(each, answers.get(each.name))}
    frozen |= registered & {each.name for each in report.packages if each.findings}
    entries = {
        (each.name, each.rule): each
        for each in old
        if each.name in frozen
        or not (whole or each.name in registered)
        or not _was_applied(each.rule, report)
    }
    for package in report.packages:
        for finding in sorted(package.findings, key=lambda each: each.level.severity):
            if package.name not in frozen and finding.rule not in NEVER_ACCEPTED:
                key = package.name, finding.rule
                addresses = set(sources.of(package.name, [finding]))
                addresses.update(entries[key].sources if key in entries else ())
                entry = Entry(*key, finding.level, sources=tuple(sorted(addresses)))
                entries[key] = _tied(entry, answers.get(package.name))
    return list(entries.values())


def _was_applied(rule: str, report: Report) -> bool:
    return report.deep is not None or rule not in DEEP_RULES


def _tied(entry: Entry, answer: Answer | None) -> Entry:
    if answer is None or answer.project is None:
        return replace(entry, absent=answer is not None)
    project = answer.project
    return replace(
        entry,
        first_upload=None if project.first_upload is None else day_of(project.first_upload),
        owners=project.owners,
        organisation=project.organisation or None,
    )


class Baseline:
    def __init__(
        self, entries: Iterable[Entry], answers: Answers, settings: Settings, found: Inventory
    ) -> None:
        self._answers, self._settings, self._own = answers, settings, found.own
        self._sources = Sources(found.references)
        self._entries: dict[Name, list[Entry]] = {}
        for entry in entries:
            self._entries.setdefault(entry.name, []).append(entry)

    def apply(self, report: Report) -> Report:
        results = [self._weigh(package) for package in report.packages]
        return replace(
            report,
            packages=tuple(package for package, _ in results),
            baselined=sum(accepted for _, accepted in results),
        )

    def unneeded(self, report: Report) -> tuple[str, ...]:
        """A note, given the report of a whole project before `apply`."""
        raised = {(each.name, f.rule) for each in report.packages for f in each.findings}
        raised |= {(name, EARLIER_STAGE.get(rule, rule)) for name, rule in raised}
        spare = sorted(
            f"{name} ({entry.rule})"
            for name, entries in self._entries.items()
            for entry in entries
            if (name, entry.rule) not in raised
            and _was_applied(entry.rule, report)
            and not _doubt(self._answers.get(name))
            and not _is_registered(entry, self._answers.get(name))
        )
        note = f"No longer needed in the baseline: {listed(spare)}; --write-baseline prunes it."
        return (note,) if spare else ()

    def _weigh(self, package: Package) -> tuple[Package, int]:
        entries = self._entries.get(package.name)
        if not entries:
            return package, 0
        lapse = self._lapse(package, entries)
        kept = [f for f in package.findings if lapse or not self._accepts(entries, f)]
        accepted = [each.rule for each in package.findings if each not in kept]
        notes = [f"in the baseline: {listed(sorted(set(accepted)))}"] if accepted else []
        added = lapse
        if lapse:
            notes.append("its baseline entry has lapsed")
        elif accepted and (doubt := _doubt(self._answers.get(package.name))):
            message = f"the baseline entry of {package.name} could not be confirmed: {doubt}"
            added = Finding("unreachable", Level.UNVERIFIED, message, package.locations)
        # Whoever approved the project has looked at it since.
        is_approved = not kept and any(note.startswith("approved: ") for note in package.notes)
        if added and not (lapse and is_approved) and all(f.rule != added.rule for f in kept):
            level = self._settings.levels.get(added.rule, added.level)
            kept = [replace(added, level=level), *kept] if level else kept
        kept.sort(key=lambda each: -each.level.severity)
        return replace(
            package,
            verdict=worst(each.level for each in kept),
            findings=tuple(kept),
            suggestions=package.suggestions if kept else (),
            notes=(*package.notes, *notes),
        ), len(accepted)

    def _accepts(self, entries: list[Entry], finding: Finding) -> bool:
        return finding.rule not in NEVER_ACCEPTED and any(
            entry.rule in (finding.rule, EARLIER_STAGE.get(finding.rule))
            and finding.level.severity <= entry.level.severity
            and set(self._sources.of(entry.name, [finding])).issubset(entry.sources)
            for entry in entries
        )

    def _lapse(self, package: Package, entries: list[Entry]) -> Finding | None:
        name, answer = package.name, self._answers.get(package.name)
        project = answer.project if answer else None
        if project is None:
            return None
        if any(entry.absent for entry in entries):
            age = time.time() - (project.first_upload or time.time())
            is_suspect = (
                age < self._settings.thresholds.young_days * DAY
                and name not in self._own
                and any(each.rule in AGE_AND_NAME_RULES for each in package.findings)
            )
            message = f"{name} was missing when the baseline was written, and is now registered"
            level = Level.BLOCK if is_suspect else Level.WARN
            return Finding("was-absent", level, message, package.locations)
        for entry in entries:
            then = Approval(
                name,
                "baseline",
                first_upload=entry.first_upload,
                owners=entry.owners,
                organisation=entry.organisation,
            )
            if change := change_of_hands(then, project):
                message = f"the baseline entry of {name} no longer holds: {change}"
                return Finding("owner-changed", Level.WARN, message, package.locations)
        return None


def _is_registered(entry: Entry, answer: Answer | None) -> bool:
    return entry.absent and answer is not None and answer.project is not None


def _doubt(answer: Answer | None) -> str | None:
    """Why it cannot be told who holds the name."""
    if answer and answer.outcome is Outcome.UNKNOWN:
        return answer.reason or "no answer"
    return answer.project.details_error if answer and answer.project else None
