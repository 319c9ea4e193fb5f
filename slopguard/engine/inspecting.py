"""Which files of a project are read for what they do unasked, and the facts that they give."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from slopguard.core.model import Inspection, Name, Release, Requirement
from slopguard.core.versions import name_digest, version_order
from slopguard.engine.policy import Policy
from slopguard.engine.rules.behaviour import (
    is_late,
    is_listed,
    lacks_trust,
    settled_by,
    takes_recent_files,
)
from slopguard.engine.rules.case import Case
from slopguard.evidence.gathering import Evidence

if TYPE_CHECKING:
    from slopguard.core.behaviour import Behaviour


def comparison(case: Case, release: Release) -> Inspection:
    """For what a recent release adds to a settled one."""
    assert case.project is not None
    settled, days = _settled_release(case, release), case.thresholds.behaviour_days
    return Inspection(case.project, release, settled, settled_days=days)


def missing_comparisons(case: Case, policy: Policy) -> list[Inspection]:
    """Of the recent releases that would be installed, and of security fixes."""
    # An install says so if only the project's settings have let a release through.
    users = policy.settings.personal.thresholds
    if users.behaviour_days > case.thresholds.behaviour_days and case.installing:
        case = replace(case, thresholds=users)
    if case.project is None or (case.project.last_upload or 0) <= settled_by(case):
        return []
    facts = case.facts
    wanted: dict[Release, list[Requirement]] = {}
    for specifier, release, requirements in case.selections:
        if takes_recent_files(case, release, specifier) and not is_listed(case, release):
            wanted.setdefault(release, []).extend(requirements)
    if wanted and not policy.would_heed(case, "new-behaviour"):
        wanted = {release: wanted[release] for release in wanted if release.version in facts.fixes}
    for release in case.project.releases if facts.fixes else ():
        if release.version in facts.fixes:
            wanted.setdefault(release, [])
    return [
        each
        for release, requirements in wanted.items()
        if release.version not in facts.added
        for each in _by_file(comparison(case, release), requirements, one_per_lock=case.installing)
    ]


def missing_readings(case: Case, policy: Policy) -> list[Inspection]:
    """Of all that the chosen releases do, where nobody firmly vouches for the project."""
    if case.project is None or not lacks_trust(case):
        return []
    wanted: dict[Release, list[Requirement]] = {}
    for _, release, requirements in case.selections:
        if release.version not in case.facts.behaviour and not is_listed(case, release):
            wanted.setdefault(release, []).extend(requirements)
    if not (wanted and policy.would_heed(case, "unasked-code")):
        return []
    # Reading all the files of a lock would cost too much in every scan.
    return [
        each
        for release, requirements in wanted.items()
        for each in _by_file(Inspection(case.project, release), requirements, one_per_lock=True)
    ]


def with_readings(
    cases: Mapping[Name, Case],
    compared: Sequence[Inspection],
    entire: Sequence[Inspection],
    evidence: Evidence,
) -> dict[Name, Case]:
    """The cases that gain a reading: what the `compared` add, and all that the `entire` do."""
    found = evidence.behaviour({*compared, *entire})
    read: dict[Name, Case] = {}
    for fact, inspections in (("added", compared), ("behaviour", entire)):
        for each in inspections:
            name, version = each.project.name, each.release.version
            case = read.get(name, cases[name])
            known = getattr(case.facts, fact)
            readings = found[each] if each.settled else map(_only_what_runs, found[each])
            distinct = tuple(dict.fromkeys((*known.get(version, ()), *readings)))
            read[name] = case.with_facts(**{fact: {**known, version: distinct}})
    return read


def _settled_release(case: Case, release: Release) -> Release | None:
    """What a recent release is compared with: the nearest below it, so a backport's own line."""
    if is_late(case, release):
        return release
    releases = case.project.releases if case.project else ()
    at = releases.index(release)
    is_final = not version_order(release.version).is_prerelease

    def doubts(each: Release) -> tuple[bool, bool]:
        # A yanked release may be a hijack that was noticed, and few people try a pre-release.
        return each.yanked, is_final and version_order(each.version).is_prerelease

    doubtful = []
    for each in (*reversed(releases[:at]), *releases[at + 1 :]):
        is_settled = each.first_upload and each.first_upload <= settled_by(case)
        if is_settled and not is_listed(case, each):
            if not any(doubts(each)):
                return each
            doubtful.append(each)
    return min(doubtful, key=doubts, default=None)


def _by_file(
    inspection: Inspection, requirements: Iterable[Requirement], *, one_per_lock: bool
) -> list[Inspection]:
    """Narrows it to the files that each requirement asks for.

    With `one_per_lock`, only the file that this machine would take. The gate judges any other.
    """
    listed = set(inspection.release.name_digests.split())
    found = set()
    for each in requirements:
        if given := _filenames(each):
            names = tuple(sorted(name for name in given if name_digest(name) in listed))
            if one_per_lock and len(names) > 1:
                found.add(inspection._replace(among=names))
            else:
                found.add(inspection._replace(filenames=names))
        elif each.files or not each.is_locked:
            hashes = (*each.hashes.split(), *(file.sha256 for file in each.files))
            found.add(inspection._replace(among=hashes, is_built=each.is_built))
    return sorted(found) or [inspection]


def _filenames(requirement: Requirement) -> list[str]:
    if requirement.filename:
        return [requirement.filename]
    return [each.filename for each in requirement.files if each.filename]


def _only_what_runs(reading: "Behaviour") -> "Behaviour":
    """Native code, or the lack of a wheel, tells something only if it is a change."""
    return reading._replace(acts=tuple(act for act in reading.acts if act.trigger))
