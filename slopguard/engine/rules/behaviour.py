"""What a recent release, or a project that nobody vouches for, does unasked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from slopguard.core.model import DAY, Finding, Level, Release
from slopguard.core.versions import covers
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.reputation import vouches

if TYPE_CHECKING:
    from slopguard.core.behaviour import Act, Behaviour


def new_behaviour(case: Case) -> Iterator[Finding]:
    for specifier, release, mentions in case.selections if case.facts.added else ():
        if not takes_recent_files(case, release, specifier):
            continue
        readings = case.facts.added.get(release.version, ())
        subject = f"{case.facts.name} {release.version}"
        if is_late(case, release):
            subject = f"a file added late to {subject}"
        if found := tuple(each for each in readings if each.acts):
            act = _in_words(found[0].acts[0])
            message = f"{subject} does something unasked {_unlike(found[0], release)}: {act}"
            finding = case.finding("new-behaviour", Level.BLOCK, message, mentions)
        elif found := tuple(each for each in readings if each.unread):
            level = Level.UNVERIFIED if _is_fresh(case, release) else Level.WARN
            message = f"{subject} could not be checked for new behaviour: {_why_unread(found)}"
            finding = case.finding("unread-code", level, message, mentions)
        else:
            continue
        yield replace(finding, release=release.version, readings=found)


def unasked_code(case: Case) -> Iterator[Finding]:
    """A clean reading earns nothing, as much malware acts only when it is called."""
    if not (case.facts.behaviour and lacks_trust(case)):
        return
    from slopguard.core.behaviour import Effect  # Most scans have no reading.

    gravest = (Effect.DOWNLOAD_AND_RUN, Effect.DECODED_CODE)
    is_young = case.may_be_young and case.least_age_days < case.thresholds.young_days
    # A hijacked release may have added the requirement, so a weak vouch excuses only milder acts.
    is_excused = bool(vouches(case))

    def counted(reading: Behaviour) -> Behaviour:
        acts = (act for act in reading.acts if is_young or act.effect in gravest)
        return reading._replace(acts=tuple(acts))

    for _, release, mentions in case.selections:
        readings = list(map(counted, case.facts.behaviour.get(release.version, ())))
        subject = f"{case.facts.name} {release.version}"
        if found := tuple(each for each in readings if each.acts):
            act = min((each.acts[0] for each in found), key=lambda act: act.effect not in gravest)
            level = Level.WARN if is_excused and act.effect not in gravest else Level.BLOCK
            message = f"{subject} acts unasked, and nobody firmly vouches for it: {_in_words(act)}"
            finding = case.finding("unasked-code", level, message, mentions)
        elif found := tuple(each for each in readings if each.unread):
            level = Level.UNVERIFIED if is_young and not is_excused else Level.WARN
            message = f"what {subject} does unasked could not be checked: {_why_unread(found)}"
            finding = case.finding("unread-code", level, message, mentions)
        else:
            continue
        yield replace(finding, readings=found)


def lacks_trust(case: Case) -> bool:
    """Whether all that the project does unasked counts, and not only what a release adds."""
    if case.project is None or (case.own and not case.installing):
        return False
    return not any(vouch.firm for vouch in vouches(case))


def is_recent(case: Case, release: Release) -> bool:
    """Whether any of its files is young enough to be compared with settled ones."""
    return (release.last_upload or 0) > settled_by(case)


def takes_recent_files(case: Case, release: Release, specifier: str) -> bool:
    return is_recent(case, release) and not _leaves_late_files_out(case, release, specifier)


def is_late(case: Case, release: Release) -> bool:
    """Whether it is a settled release that has gained a file since."""
    return is_recent(case, release) and (release.first_upload or 0) <= settled_by(case)


def settled_by(case: Case) -> float:
    return case.now - case.thresholds.behaviour_days * DAY


def added_acts(case: Case, release: Release) -> bool:
    readings = case.facts.added.get(release.version, ())
    return any(each.acts for each in readings) and is_recent(case, release)


def is_listed(case: Case, release: Release) -> bool:
    """Whether it is known harm, of which no file is ever fetched."""
    facts = case.facts
    metadata = facts.metadata.get(release.version)
    if metadata and metadata.malware_record:
        return True
    return any(covers(each, release.version) for each in (*facts.malware, *facts.denials))


def _is_fresh(case: Case, release: Release) -> bool:
    return case.now - (release.last_upload or 0) < case.thresholds.fresh_days * DAY


def _leaves_late_files_out(case: Case, release: Release, specifier: str) -> bool:
    """Whether the cooldown holds them, and the release's settled files will do."""
    if case.cooldown is None or not is_late(case, release) or case.is_pinned(specifier):
        return False
    if any(each.filename for each in case.by_specifier[specifier]):
        return False
    is_fresh = _is_fresh(case, release) and release.version not in case.cooldown.approved
    return is_fresh or release.version in case.cooldown.late


def _unlike(reading: Behaviour, release: Release) -> str:
    if not reading.since:
        return "and has no settled release to compare with"
    before = "the older files" if reading.since == release.version else reading.since
    return f"that {before} did not"


def _in_words(act: Act) -> str:
    """Without the path or the line: the uploader wrote those, and a model may read a message."""
    return f"a file {act.effect}" + (f" at {act.trigger}" if act.trigger else "")


def _why_unread(readings: Sequence[Behaviour]) -> str:
    is_whole = any(not part.path for each in readings for part in each.unread)
    return f"{'its archive' if is_whole else 'some of its code'} could not be read"
