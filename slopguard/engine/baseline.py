"""What a baseline accepts. Each entry is tied to whoever held the name at the time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from slopguard.core.model import Answer, Finding, Level, Name, Outcome, Requirement
from slopguard.core.rules import RULES, Trait, has_trait
from slopguard.core.settings import BaselineEntry
from slopguard.core.text import concealed, day_of, listed, redact
from slopguard.engine.approvals import change_of_owners
from slopguard.engine.rules.case import Case

EARLIER_STAGE = {"young-project": "new-project"}
"""That a project has grown older is no news."""

_VCS = ("git+", "hg+", "svn+", "bzr+")
_ADDRESS = re.compile(r"([^:/]*+://)(?:[^/@]*+@)*+(.*)", re.DOTALL)

Scanned = Mapping[Name, tuple[Case, Sequence[Finding]]]
"""Each name's findings before the baseline, and before `strict`: one baseline serves both."""


class Baseline:
    def __init__(self, entries: Iterable[BaselineEntry] = ()) -> None:
        self.entries = list(entries)
        self._by_name: dict[Name, list[BaselineEntry]] = {}
        for entry in self.entries:
            self._by_name.setdefault(entry.name, []).append(entry)

    def has(self, name: Name) -> bool:
        return name in self._by_name

    def accepts(self, case: Case, finding: Finding) -> bool:
        """Only if the entries have not lapsed."""
        return _may_be_accepted(finding) and any(
            entry.rule in (finding.rule, EARLIER_STAGE.get(finding.rule))
            and finding.level.severity <= entry.level.severity
            and (not entry.symbols or finding.symbol in entry.symbols)
            and foreign_sources(case, [finding]).issubset(entry.sources)
            for entry in self._by_name[case.facts.name]
        )

    def lapse(self, case: Case, findings: Sequence[Finding]) -> Finding | None:
        """Why the name's entries no longer hold."""
        name, answer = case.facts.name, _answer(case)
        if answer is None or answer.project is None:
            return None
        if any(entry.absent for entry in self._by_name[name]):
            is_suspect = case.may_be_young and has_trait(findings, Trait.AGE_OR_NAME)
            message = f"{name} was missing when the baseline was written, and is now registered"
            level = Level.BLOCK if is_suspect else Level.WARN
            return case.finding("was-absent", level, message, case.mentions)
        for entry in self._by_name[name]:
            if change := change_of_owners(entry, answer.project):
                message = f"the baseline entry of {name} no longer holds: {change}"
                return case.finding("owner-changed", Level.WARN, message, case.mentions)
        return None

    def doubt(self, case: Case) -> Finding | None:
        """Why it cannot be told whether they do."""
        if not (why := _why_owners_unknown(case)):
            return None
        message = f"the baseline entry of {case.facts.name} could not be confirmed: {why}"
        return case.finding("unreachable", Level.UNVERIFIED, message, case.mentions)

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
                    addresses = foreign_sources(case, [finding])
                    addresses.update(entries[key].sources if key in entries else ())
                    entry = BaselineEntry(*key, finding.level, sources=tuple(sorted(addresses)))
                    entry = entry._replace(symbols=_symbols(finding, entries.get(key)))
                    entries[key] = _with_owners(entry, _answer(case))
        return Baseline(entries.values())


def foreign_sources(case: Case, findings: Iterable[Finding]) -> set[str]:
    """Where `foreign-source` findings point: another address is another project."""
    places = {at for each in findings if each.rule == "foreign-source" for at in each.locations}
    addresses: list[str | None] = []
    for each in (each for each in case.mentions if each.location in places):
        addresses += (each.url, *(each.file_hosts if isinstance(each, Requirement) else ()))
    return set(map(_without_credentials, filter(None, addresses)))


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
