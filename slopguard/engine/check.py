"""The stages of a check, in order. None calls an earlier one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from slopguard.core.inventory import (
    Inventory,
    comes_from_index,
    group_by_name,
    with_locked_versions,
)
from slopguard.core.model import Coverage, Import, Name, Package, Report, is_guess
from slopguard.core.rules import RULES, Trait, has_trait
from slopguard.core.versions import pinned_version
from slopguard.engine.judging import Judge, Judged
from slopguard.engine.reporting import report_of


class Result(NamedTuple):
    report: Report
    judged: Mapping[Name, Judged]

    def releases(self) -> Iterator[tuple[Package, str]]:
        """Each package with each version that an installer would take, or "" if none is known."""
        for package in self.report.packages:
            case = self.judged[package.name].case
            versions: list[str] = []
            for specifier in sorted({each.specifier for each in case.indexed}):
                versions += case.candidate_versions(specifier) or [pinned_version(specifier) or ""]
            yield from ((package, version) for version in dict.fromkeys(versions or [""]))


Examine = Callable[[Inventory, dict[Name, Judged], Judge], tuple[Coverage, list[str]]]
"""A last stage, for an inventory's programs. It adds findings, and returns counts and notes."""


def check(inventory: Inventory, judge: Judge, examine: Examine | None = None) -> Result:
    inventory = _with_excluded_harm(inventory, judge)
    locked = with_locked_versions(inventory.mentions, inventory.context)
    inventory = replace(inventory, mentions=locked)
    inventory = resolve_imports(inventory, judge)
    if inventory.to_resolve:
        from slopguard.engine.transitive import judge_with_dependencies

        inventory, judged = judge_with_dependencies(inventory, judge)
    else:
        judged = judge.mentions(inventory)
    coverage = None
    if examine:
        coverage, notes = examine(inventory, judged, judge)
        inventory = replace(inventory, notes=[*notes, *inventory.notes])
    if used := [approval for each in judged.values() for approval in each.decision.approvals]:
        judge.evidence.approval_uses.add(used)
    return Result(report_of(inventory, judged, coverage, judge), judged)


def resolve_imports(inventory: Inventory, judge: Judge) -> Inventory:
    """Move each guessed import under the declared project whose wheel has it."""
    if not any(map(is_guess, inventory.mentions)):
        return inventory
    from slopguard.engine.wheels import ImportResolver, Wheels  # Most scans guess nothing.

    run = [*inventory.mentions, *inventory.context]
    resolver = ImportResolver(Wheels(judge, run, inventory.own), run, judge.settings.timeout)
    mentions = resolver.resolve(inventory.mentions)
    if _has_private_sources(inventory, judge):
        mentions = [
            replace(each, confidential=True) if isinstance(each, Import) and each.guessed else each
            for each in mentions
        ]
    return replace(inventory, mentions=mentions, notes=[*resolver.notes, *inventory.notes])


def _with_excluded_harm(inventory: Inventory, judge: Judge) -> Inventory:
    """Add the excluded requirements that are known to be harmful. No other is looked up."""
    listings = judge.scope.listings
    listed = [
        replace(each, ignores=frozenset(RULES))  # Leaves the findings that no project can lift.
        for each in inventory.excluded
        if listings.malware(each.name) or listings.denials(each.name)
    ]
    if not listed:
        return inventory
    judged = judge.names(group_by_name(listed, ()), ())
    harmful = [e for e in listed if has_trait(judged[e.name].decision.findings, Trait.KNOWN_HARM)]
    notes = ["The exclude setting does not hide known harm."] if harmful else []
    return replace(
        inventory, mentions=[*inventory.mentions, *harmful], notes=inventory.notes + notes
    )


def _has_private_sources(inventory: Inventory, judge: Judge) -> bool:
    indexes = judge.evidence.indexes
    if indexes.trusted or indexes.find_links or judge.settings.private:
        return True
    run = [*inventory.mentions, *inventory.context]
    named = {*inventory.indexes, *(index for each in run for index in each.indexes)}
    return not all(map(comes_from_index, run)) or not all(map(indexes.knows, named))
