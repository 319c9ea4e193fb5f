"""What has changed for a target since the last run."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from slopguard.core.model import (
    Change,
    Finding,
    Level,
    Name,
    Package,
    Problem,
    Report,
    gravest_first,
)
from slopguard.core.rules import Trait, rules_with
from slopguard.core.settings import Settings
from slopguard.engine.baseline import EARLIER_STAGE
from slopguard.engine.policy import Policy
from slopguard.report.wording import UNREADABLE_TARGET
from slopguard.store.passes import OpenFinding, OpenProblem, TargetState

_MOST_TELLING: tuple[Change, ...] = (
    *("quarantined", "registered", "new-owners"),
    *("new", "resolved", "unchanged"),
)
_CARRIED_OVER = "carried over from an earlier run: it could not be checked this time"


class IndexState(NamedTuple):
    """What the indexes said of a name."""

    found: bool = False
    missing: bool = False
    holders: str = ""
    doubtful: bool = False
    """Some answer failed, or is an old one: a finding that is gone may only be hidden."""
    extras_unread: bool = False
    sources: tuple[str, ...] = ()
    """The addresses of its `foreign-source` findings."""
    accepted_missing: bool = False
    """The target's baseline was written while the name was missing."""

    def holders_for(self, rule: str) -> str:
        """Whose code a finding is about."""
        return " ".join(self.sources) if rule == "foreign-source" else self.holders

    def may_hide(self, rule: str, raised: set[str]) -> bool:
        if rule in rules_with(Trait.DEEP) and "unreachable" in raised:
            return True
        return self.doubtful or (self.extras_unread and rule == "unknown-extra")


def compare(
    before: TargetState, report: Report, index_states: Mapping[Name, IndexState], policy: Policy
) -> tuple[Report, TargetState]:
    """The report with each change marked, and what to remember for the next run."""
    state = TargetState(before.readings + 1)
    problems = _compare_problems(before, report.problems, state)
    # A place that has become unreadable since a finding was last seen may be what hides it.
    unreadable_since = max((each.since for each in state.problems.values()), default=0)
    current = {package.name: package for package in report.packages}
    packages = []
    for name in sorted(current.keys() | before.findings.keys()):
        package, still_open = _compare_package(
            current.get(name) or Package(name, Level.PASS),
            before.findings.get(name, {}),
            index_states.get(name, IndexState()) if name in current else IndexState(),
            state.readings,
            unreadable_since,
            policy,
        )
        packages.append(package)
        if still_open:
            state.findings[name] = still_open
    return replace(report, packages=tuple(packages), problems=tuple(problems)), state


def unreadable(before: TargetState, fault: str) -> tuple[Report, TargetState]:
    """Everything that was open stays open."""
    problem = Problem(".", 0, f"cannot read this target: {fault}", rule=UNREADABLE_TARGET)
    unread = Policy(Settings())  # The target's own settings cannot be read either.
    report, state = compare(
        TargetState(before.readings, before.findings), Report(problems=(problem,)), {}, unread
    )
    state.problems |= {key: each for key, each in before.problems.items() if key != _key(problem)}
    problems = (
        replace(each.problem, change="unchanged" if key in before.problems else "new")
        for key, each in state.problems.items()
    )
    return replace(report, problems=tuple(problems)), state


def _compare_package(
    package: Package,
    before: Mapping[str, OpenFinding],
    index_state: IndexState,
    reading: int,
    unreadable_since: int,
    policy: Policy,
) -> tuple[Package, dict[str, OpenFinding]]:
    rules = {finding.rule for finding in package.findings}
    has_lapsed = index_state.accepted_missing and "was-absent" in rules - before.keys()
    registered = index_state.found and (has_lapsed or any(each.missing for each in before.values()))
    before = _aged(before, rules)
    still_open: dict[str, OpenFinding] = {}
    findings: list[Finding] = []
    for finding in gravest_first(package.findings):
        change = _change(finding, before.get(finding.rule), index_state, registered)
        findings.append(replace(finding, change=change))
        holders = index_state.holders_for(finding.rule)
        if finding.symbol:
            holders = " ".join(f.symbol for f in package.findings if f.rule == finding.rule)
        still_open.setdefault(
            finding.rule, OpenFinding(finding, reading, index_state.missing, holders)
        )

    resolved, held = [], []
    for rule, old in before.items():
        now = still_open.get(rule)
        if now and now.finding.level.severity >= old.finding.level.severity:
            if index_state.doubtful and not index_state.found:
                still_open[rule] = now._replace(missing=old.missing or now.missing)
            if not now.holders:
                still_open[rule] = still_open[rule]._replace(holders=old.holders)
        elif index_state.may_hide(rule, rules) or (old.seen < unreadable_since and not registered):
            still_open[rule] = old._replace(missing=old.missing and not registered)
            held.append(replace(old.finding, change="unchanged"))
        elif now is None:
            resolved.append(replace(old.finding, change="resolved"))

    checked = len(findings)
    package = policy.carry_over(replace(package, findings=tuple(findings)), held)
    findings = list(package.findings)
    changes = {each.change for each in (*findings, *resolved)}
    changes.add("registered" if registered else "unchanged")
    places = package.locations or (at for each in (*findings, *resolved) for at in each.locations)
    return replace(
        package,
        locations=tuple(dict.fromkeys(places)),
        notes=(*package.notes, _CARRIED_OVER) if len(findings) > checked else package.notes,
        change=next(change for change in _MOST_TELLING if change in changes),
        resolved=tuple(resolved),
    ), still_open


def _aged(before: Mapping[str, OpenFinding], rules: set[str]) -> dict[str, OpenFinding]:
    """A finding that turns into another rule's as the project ages is still the same one."""
    later = {earlier: rule for rule, earlier in EARLIER_STAGE.items() if rule in rules}
    return {later.get(rule, rule): each for rule, each in before.items()}


def _change(
    finding: Finding, old: OpenFinding | None, index_state: IndexState, registered: bool
) -> Change:
    is_new = old is None or finding.level.severity > old.finding.level.severity
    if finding.rule == "owner-changed":
        again = old is not None and index_state.holders not in ("", old.holders)
        return "new-owners" if is_new or again else "unchanged"
    if finding.rule == "foreign-source" and old:
        is_new |= not set(index_state.holders_for(finding.rule).split()) <= set(old.holders.split())
    if finding.symbol and old:
        is_new |= finding.symbol not in old.holders.split()
    if not is_new:
        return "unchanged"
    if finding.rule == "quarantined":
        return "quarantined"
    return "registered" if registered else "new"


def _compare_problems(
    before: TargetState, problems: Iterable[Problem], state: TargetState
) -> list[Problem]:
    compared = []
    for problem in problems:
        key = _key(problem)
        old = before.problems.get(key)
        is_new = old is None or problem.level.severity > old.problem.level.severity
        state.problems[key] = OpenProblem(problem, old.since if old else state.readings)
        compared.append(replace(problem, change="new" if is_new else "unchanged"))
    # A file that cannot be read at all hides what is wrong with its lines.
    troubled = {each.problem.path for each in state.problems.values() if not each.problem.line}
    for key, old in before.problems.items():
        if key in state.problems:
            continue
        if old.problem.line and old.problem.path in troubled:
            state.problems[key] = old
            compared.append(replace(old.problem, change="unchanged"))
        else:
            compared.append(replace(old.problem, level=Level.PASS, change="resolved"))
    return compared


def _key(problem: Problem) -> str:
    """Without the line's number, so that moving it changes nothing."""
    text = f"{problem.rule}\0{problem.path}\0{problem.text.strip()}"
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
