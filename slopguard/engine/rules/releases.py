"""The release that would be installed, and the project's upkeep."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from slopguard.core.model import (
    DAY,
    Finding,
    Hold,
    Level,
    Project,
    Release,
    Requirement,
    is_valid_name,
    normalise,
)
from slopguard.core.settings import Thresholds
from slopguard.core.text import ago, listed
from slopguard.core.versions import pinned_version
from slopguard.engine.rules.case import Case

_RELEASES_COMPARED = 6  # How many releases show whether a project attests every time.

_LONGEST_EXTRA = 24


def releases(case: Case) -> Iterator[Finding]:
    name = case.facts.name
    for specifier, release, mentions in case.selections:
        if release.yanked:
            message = f"{name} {release.version} is yanked, and no other release matches"
            yield case.finding("yanked", Level.WARN, message, mentions)
        # A release can gain files for two weeks, and the newest may be the one installed.
        # The cooldown leaves it out, unless a pin asks for that release whole.
        is_cooled = case.cooldown is not None and not case.is_pinned(specifier)
        uploaded = release.first_upload if is_cooled else release.last_upload
        is_fix = case.facts.cooldown and release.version in case.facts.cooldown.fixes
        if uploaded and not is_fix and case.now - uploaded < case.thresholds.fresh_days * DAY:
            message = (
                f"{name} {release.version} has a file uploaded {ago(uploaded, case.now)}, "
                "too recently for anybody to have looked at it"
            )
            yield case.finding("fresh-release", Level.WARN, message, mentions)
        if case.project and _is_recent(release, case.thresholds, case.now):
            loss = provenance_loss(case.project, release, case.facts.publishers, case.thresholds)
            if loss:
                yield case.finding("provenance-lost", Level.WARN, f"{name} {loss}", mentions)
            compared = to_compare(case.project, release, case.thresholds, case.now)
            if any(case.facts.publishers.get(each.version, "") is None for each in compared):
                message = f"{name} {release.version} could not be checked for a change of publisher"
                yield case.finding("unreachable", Level.WARN, message, mentions)
        yield from _extras(case, release, mentions)


def unmaintained(case: Case) -> Iterator[Finding]:
    project = case.project
    if project is None:
        return
    if project.status in ("archived", "deprecated"):
        message = f"{project.name} is {project.status}: its owners expect no more releases"
        yield case.finding("unmaintained", Level.WARN, message)
    elif (
        case.facts.rank is None
        and project.last_upload is not None
        and case.now - project.last_upload >= case.thresholds.unmaintained_days * DAY
    ):
        message = f"{project.name} is unranked, and its last upload was "
        yield case.finding("unmaintained", Level.WARN, message + ago(project.last_upload, case.now))


def unpinned(case: Case) -> Iterator[Finding]:
    loose = [
        each
        for each in case.requirements
        if each.declares
        and each.url is None
        and (each.is_locked or not any(map(pinned_version, each.specifier.split(","))))
    ]
    yield case.finding("unpinned", Level.WARN, f"{case.facts.name} is not pinned with ==", loose)


def long_holds(case: Case, release: Release) -> Iterator[Hold]:
    """The signs that a recent release is in other hands than the earlier ones."""
    limits = case.thresholds
    if case.project is None or release not in case.releases_under(limits.provenance_days):
        return
    if _follows_change_of_owners(case, case.project, release):
        yield Hold("owner-changed", f"{release.version} came out around a change of its owners")
    if loss := provenance_loss(case.project, release, case.facts.publishers, limits):
        yield Hold("provenance-lost", loss)


def _follows_change_of_owners(case: Case, project: Project, release: Release) -> bool:
    """The index does not date a change, so any release since the last look may be the first."""
    past, uploaded = case.facts.past, release.first_upload or 0
    if past.holders_changed_at is None or uploaded <= (past.upload_before_change or 0):
        return False
    # Until one release of the new owners has stood for the whole hold, a second proves nothing.
    settled_by = uploaded - case.thresholds.provenance_days * DAY
    uploads = (each.first_upload or 0 for each in project.releases)
    return not any(past.holders_changed_at < each <= settled_by for each in uploads)


def provenance_loss(
    project: Project, release: Release, publishers: Mapping[str, str | None], limits: Thresholds
) -> str | None:
    """How the release was published otherwise than earlier ones, starting with its version.

    That is what a stolen token looks like. An attestation itself earns no trust: all can have one.
    """
    earlier = _attested_before(project, release, limits)
    if earlier is None:
        return None
    if not release.attested_file:
        return f"{release.version} has no attestation, though {earlier.version} had one"
    now, before = publishers.get(release.version), publishers.get(earlier.version)
    if now and before and now.casefold() != before.casefold():
        return f"{release.version} was published from {now}, and {earlier.version} from {before}"
    return None


def to_compare(project: Project, release: Release, limits: Thresholds, now: float) -> list[Release]:
    """The releases whose publishers `provenance_loss` needs."""
    if not release.attested_file or not _is_recent(release, limits, now):
        return []
    earlier = _attested_before(project, release, limits)
    return [release, earlier] if earlier else []


def _is_recent(release: Release, limits: Thresholds, now: float) -> bool:
    """After this long, a change in publishing has proved to be the owners' own."""
    days = max(limits.new_days, limits.provenance_days)
    return release.first_upload is not None and now - release.first_upload < days * DAY


def _attested_before(project: Project, release: Release, limits: Thresholds) -> Release | None:
    """The release that shows how the project used to publish, if it attested."""
    uploaded = release.first_upload
    if uploaded is None:
        return None
    earlier = [each for each in project.releases if (each.first_upload or uploaded) < uploaded]
    if not any(each.attested_file for each in earlier):
        return None
    earlier.sort(key=lambda each: each.first_upload or 0)
    # A thief often uploads several releases, so the one just before may be theirs as well.
    settled_by = uploaded - limits.provenance_days * DAY
    settled = [each for each in earlier if (each.first_upload or 0) <= settled_by]
    # A project that has left it out of such releases before shows nothing by doing so again.
    backports = backports_of(project)
    alike = [each for each in settled if release in backports or each not in backports]
    attested = [bool(each.attested_file) for each in alike[-_RELEASES_COMPARED:]]
    if not release.attested_file and (True, False) in pairwise(attested):
        return None
    candidates = [*alike[-1:], *earlier[len(settled) :]]
    return next((each for each in candidates if each.attested_file), None)


def backports_of(project: Project) -> set[Release]:
    """The releases that came after a higher version. They are often published by hand."""
    backports = set()
    first_higher = float("inf")
    for release in reversed(project.releases):
        uploaded = release.first_upload or first_higher
        if uploaded > first_higher:
            backports.add(release)
        first_higher = min(first_higher, uploaded)
    return backports


def _extras(case: Case, release: Release, mentions: Sequence[Requirement]) -> Iterator[Finding]:
    metadata = case.facts.metadata.get(release.version)
    if metadata is None or metadata.extras is None:
        return
    # The uploader wrote these, and a model may read the message: a name, but no sentence.
    names = [
        each for each in metadata.extras if is_valid_name(each) and len(each) <= _LONGEST_EXTRA
    ]
    offered = f"it has {listed(names, most=12)}" if names else "it has none to offer"
    for mention in mentions:
        unknown = [extra for extra in mention.extras if normalise(extra) not in metadata.extras]
        if unknown:
            message = (
                f"{case.facts.name} {release.version} has no extra {listed(unknown)}; {offered}"
            )
            yield case.finding("unknown-extra", Level.WARN, message, [mention])
