"""Finds the fresh releases that, by the index's advisories, fix a vulnerability."""

from collections.abc import Iterable, Iterator, Sequence

from slopguard.core.model import Advisory, Name, Release
from slopguard.core.versions import satisfies, version_order
from slopguard.engine.rules.behaviour import is_listed
from slopguard.engine.rules.case import Case
from slopguard.evidence.gathering import Evidence


def security_fixes(cases: Iterable[Case], evidence: Evidence) -> dict[Name, dict[str, str]]:
    """By version, an advisory's id. Only for the projects that have a fix."""
    held = {
        (case.facts.name, stand_in): fresh
        for case in cases
        for stand_in, fresh in _held_by_stand_in(case).items()
    }
    found = [
        (name, version, advisory)
        for (name, stand_in), advisories in evidence.advisories(held).items()
        for advisory in advisories or ()
        for version in _first_with_fix(advisory, stand_in, held[name, stand_in])
    ]
    # A release that the advisory does not name may be of a branch that lacks the fix.
    own = evidence.advisories(
        (name, version)
        for name, version, advisory in found
        if version_order(version) not in map(version_order, advisory.fixed_in)
    )
    fixes: dict[Name, dict[str, str]] = {}
    for name, version, advisory in found:
        remaining = own.get((name, version), ())
        if remaining is not None and all(each.id != advisory.id for each in remaining):
            fixes.setdefault(name, {}).setdefault(version, advisory.id)
    return fixes


def _held_by_stand_in(case: Case) -> dict[str, list[str]]:
    """The held versions that may be wanted, lowest first, by the one that is given instead."""
    cooldown, project = case.facts.cooldown, case.project
    if not (project and cooldown and (cooldown.releases or cooldown.fixes)):
        return {}
    groups: dict[str, list[str]] = {}
    waiting: list[str] = []
    held = {*cooldown.releases, *cooldown.fixes}
    for release in reversed(project.releases):
        if release.version in held:
            held.remove(release.version)
            if _may_be_wanted(case, release) and release.version not in cooldown.firm:
                waiting.insert(0, release.version)
        elif waiting and not (release.yanked or version_order(release.version).is_prerelease):
            groups[release.version], waiting = waiting, []
        if not (held or waiting):
            break
    return groups


def _may_be_wanted(case: Case, release: Release) -> bool:
    # Of a dependency that was resolved, the range is not known.
    is_in_range = any(satisfies(release.version, specifier) for specifier in case.chosen)
    is_resolved = any(each.chain and each.cooled for each in case.requirements)
    return (is_in_range or is_resolved) and not (release.yanked or is_listed(case, release))


def _first_with_fix(advisory: Advisory, stand_in: str, fresh: Sequence[str]) -> Iterator[str]:
    """Later releases have the fix too, but bring nothing that cannot wait."""
    for fixed in map(version_order, advisory.fixed_in):
        if fixed <= version_order(stand_in):
            continue  # The fix of an older branch.
        for version in fresh:
            if version_order(version) >= fixed:
                yield version
                if not version_order(version).is_prerelease:
                    break
