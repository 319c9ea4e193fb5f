"""What a recent release, or a project that nobody vouches for, does unasked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from slopguard.core.model import DAY, Finding, Level, Release, Requirement
from slopguard.core.versions import covers, name_digest, version_order
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.reputation import vouches

if TYPE_CHECKING:
    from slopguard.core.behaviour import Act, Behaviour


class Files(NamedTuple):
    """What one mention asks for. The fields are those of an `Inspection`."""

    filenames: tuple[str, ...] = ()
    among: tuple[str, ...] = ()
    is_built: bool = False

    def narrowed(self) -> Files:
        """Of several files, only the one that this machine would take."""
        return Files(among=self.filenames) if len(self.filenames) > 1 else self


class Wanted(NamedTuple):
    """A release whose files the rules need to have read."""

    case: Case
    release: Release
    files: frozenset[Files] = frozenset({Files()})


def new_behaviour(case: Case) -> Iterator[Finding]:
    for specifier, mentions in case.by_specifier.items() if case.facts.added else ():
        release = case.chosen[specifier]
        if release is None or not is_recent(case, release):
            continue
        if _leaves_late_files_out(case, release, specifier):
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

    for specifier, mentions in case.by_specifier.items():
        if (release := case.chosen[specifier]) is None:
            continue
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


def settled_release(case: Case, release: Release) -> Release | None:
    """What a recent release is compared with: the nearest below it, so a backport's own line."""
    if is_late(case, release):
        return release
    releases = case.project.releases if case.project else ()
    at = releases.index(release)
    is_final = not version_order(release.version).is_prerelease
    settled = (
        each
        for each in (*reversed(releases[:at]), *releases[at + 1 :])
        if each.first_upload and each.first_upload <= settled_by(case) and not is_listed(case, each)
    )

    def doubts(each: Release) -> tuple[bool, bool]:
        # A yanked release may be a hijack that was noticed, and few people try a pre-release.
        return each.yanked, is_final and version_order(each.version).is_prerelease

    return min(settled, key=doubts, default=None)


def to_read(case: Case, *, whole: bool) -> list[Wanted]:
    """The releases that would be installed and lack a reading: a `whole` one, or a comparison."""
    known = case.facts.behaviour if whole else case.facts.added
    asking: dict[Release, list[Requirement]] = {}
    for specifier, mentions in case.by_specifier.items():
        release = case.chosen[specifier]
        if release is None or release.version in known:
            continue
        if whole or (
            is_recent(case, release) and not _leaves_late_files_out(case, release, specifier)
        ):
            asking.setdefault(release, []).extend(mentions)
    return [
        Wanted(case, release, _files_for(case, release, mentions))
        for release, mentions in asking.items()
        if not is_listed(case, release)
    ]


def _files_for(case: Case, release: Release, mentions: Sequence[Requirement]) -> frozenset[Files]:
    listed = set(release.name_digests.split())
    found = set()
    for each in mentions:
        if given := _filenames(each):
            names = tuple(sorted(name for name in given if name_digest(name) in listed))
            # The gate judges any other file of a lock, if it is asked for.
            found.add(Files(names).narrowed() if case.installing else Files(names))
        elif each.files or not each.is_locked:
            hashes = (*each.hashes.split(), *(file.sha256 for file in each.files))
            found.add(Files((), hashes, each.is_built))
    return frozenset(found or {Files()})


def _filenames(mention: Requirement) -> list[str]:
    if mention.filename:
        return [mention.filename]
    return [each.filename for each in mention.files if each.filename]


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
