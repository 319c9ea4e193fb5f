"""The cooldown's part of the policy: which releases and files it holds, and for how long."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from slopguard.core.model import DAY, Cooldown, Finding, Level, Project, Purpose, Release
from slopguard.core.text import day_of
from slopguard.core.versions import chosen_release, plain_version
from slopguard.engine.approvals import Approvals
from slopguard.engine.rules.behaviour import added_acts, is_late
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.releases import long_holds


def cooldown_of(case: Case, approvals: Approvals, is_on: Callable[[str], object]) -> Cooldown:
    """`is_on` tells whether the settings leave a rule in force."""
    limits, project = case.thresholds, case.project
    # Only an approval that names the rule counts: a blanket one said nothing of a hijack.
    approved = frozenset(
        release.version
        for release in (project.releases if project and approvals.in_force else ())
        if approvals.name_rule("fresh-release", release)
    )
    held, firm = {}, {}
    for release in case.releases_under(max(limits.fresh_days, limits.provenance_days)):
        if release.version in approved:
            continue
        days = limits.fresh_days
        for hold in long_holds(case, release):
            if is_on(hold.rule) and not approvals.name_rule(hold.rule, release):
                days, firm[release.version] = max(days, limits.provenance_days), hold
        if (until := (release.first_upload or 0) + days * DAY) > case.now:
            held[release.version] = until
    late, seconds = {}, limits.behaviour_days * DAY
    for release in project.releases if project and case.facts.added else ():
        is_acting = added_acts(case, release) and is_on("new-behaviour")
        if is_acting and not approvals.name_release("new-behaviour", release):
            approved -= {version := release.version}
            if is_late(case, release):
                late[version] = seconds
            else:
                held[version] = max(held.get(version, 0), (release.first_upload or 0) + seconds)
    fixes = {
        version: advisory
        for version, advisory in case.facts.fixes.items()
        if version in held and version not in firm and _adds_nothing(case, version)
    }
    held = {version: until for version, until in held.items() if version not in fixes}
    return Cooldown(limits.fresh_days * DAY, held, approved.union(fixes), firm, late, fixes)


def _adds_nothing(case: Case, version: str) -> bool:
    readings = case.facts.added.get(version, ())
    return bool(readings) and not any(each.acts or each.unread for each in readings)


def held_files(
    case: Case, versions: Mapping[str, str], uploads: Mapping[str, float]
) -> dict[str, float]:
    """Until when each file of a page is held. All three are by file name."""
    # The page may have dates though the look-up failed, or gave none.
    cooldown = case.facts.cooldown or Cooldown(case.thresholds.fresh_days * DAY, {})
    releases = {plain_version(version): until for version, until in cooldown.releases.items()}
    approved = set(map(plain_version, cooldown.approved))
    late = {plain_version(version): seconds for version, seconds in cooldown.late.items()}
    # A mirror may date no file, but the reading has named the late one.
    uploads = {
        reading.filename: release.last_upload or case.now
        for release in (case.project.releases if case.project and late else ())
        for reading in case.facts.added.get(release.version, ())
        if reading.acts
    } | dict(uploads)
    holds = {}
    for filename, version in versions.items():
        until = releases.get(version, 0.0)
        seconds = max(cooldown.file_seconds, late.get(version, 0))
        if filename in uploads and seconds:
            until = max(until, min(uploads[filename], case.now) + seconds)
        if until > case.now and version not in approved:
            holds[filename] = until
    return holds


def taken_without_gate(case: Case, project: Project, cooldown: Cooldown) -> Iterator[Finding]:
    """Where a bare installer would take a file that the gate would leave out."""
    for specifier, release, mentions in case.selections:
        if release.version in cooldown.approved or case.is_pinned(specifier):
            continue
        if release.version in cooldown.releases:
            # The gate, too, lets it through if the range leaves no other. Of a release that was
            # resolved, the range is not known.
            is_resolved = any(each.cooled for each in mentions)
            if not is_resolved and chosen_release(project, specifier, cooldown) == release:
                continue
        elif (release.last_upload or 0) + cooldown.file_seconds <= case.now:
            continue
        hold = cooldown.firm.get(release.version)
        message = f"the cooldown holds {project.name} {release.version}, but " + (
            "the policy only observes"
            if Purpose.OBSERVING in case.purpose
            else "no gate would apply it"
        )
        yield case.finding(hold.rule if hold else "fresh-release", Level.BLOCK, message, mentions)


def forced_by_dependency(case: Case, project: Project, cooldown: Cooldown) -> Iterator[Finding]:
    """Where a release's requirement asks for one whose hold only the user can lift."""
    for _, release, mentions in case.selections:
        if not (hold := cooldown.firm.get(release.version)):
            continue
        resolved = (e for e in mentions if e.cooled and (e.chain or e.location.leads_to))
        forcing = [each for each in resolved if hold.rule not in each.ignores]
        if forcing and not _is_asked_for(case, project, cooldown, release):
            until = day_of(cooldown.releases[release.version])
            message = (
                f"{project.name} {hold.reason}, so it is held until {until}, and no dependency's "
                f"pin lifts that; to take it now, approve =={release.version} for the rule "
                f"{hold.rule}"
            )
            yield case.finding(hold.rule, Level.BLOCK, message, forcing)


def _is_asked_for(case: Case, project: Project, cooldown: Cooldown, release: Release) -> bool:
    """Whether the user's own pin, lock or range leaves no other release."""
    written = (each.specifier for each in case.requirements if not each.cooled)
    return any(chosen_release(project, specifier, cooldown) == release for specifier in written)
