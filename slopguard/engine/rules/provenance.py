"""Tells a release that was not published as the earlier ones were.

That is what a stolen token looks like. An attestation itself earns no trust: anybody can have one.
"""

from collections.abc import Mapping
from itertools import pairwise

from slopguard.core.model import DAY, Project, Release
from slopguard.core.settings import Thresholds

_HABIT = 6  # How many releases show whether a project attests every time.


def is_recent(release: Release, limits: Thresholds, now: float) -> bool:
    """After this long, a change in publishing has proved to be the owners' own."""
    days = max(limits.new_days, limits.provenance_days)
    return release.first_upload is not None and now - release.first_upload < days * DAY


def to_compare(project: Project, release: Release, limits: Thresholds, now: float) -> list[Release]:
    """The releases whose publishers `provenance_loss` needs."""
    if not release.attested_file or not is_recent(release, limits, now):
        return []
    earlier = _attested_before(project, release, limits)
    return [release, earlier] if earlier else []


def provenance_loss(
    project: Project, release: Release, publishers: Mapping[str, str], limits: Thresholds
) -> str | None:
    """What has changed, as a clause that starts with the version."""
    earlier = _attested_before(project, release, limits)
    if earlier is None:
        return None
    if not release.attested_file:
        return f"{release.version} has no attestation, though {earlier.version} had one"
    now, before = publishers.get(release.version), publishers.get(earlier.version)
    if now and before and now.casefold() != before.casefold():
        return f"{release.version} was published from {now}, and {earlier.version} from {before}"
    return None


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
    backports = _backports(project)
    alike = [each for each in settled if release in backports or each not in backports]
    attested = [bool(each.attested_file) for each in alike[-_HABIT:]]
    if not release.attested_file and (True, False) in pairwise(attested):
        return None
    candidates = [*alike[-1:], *earlier[len(settled) :]]
    return next((each for each in candidates if each.attested_file), None)


def _backports(project: Project) -> set[Release]:
    """The releases that came after a higher version. They are often published by hand."""
    backports = set()
    first_higher = float("inf")
    for release in reversed(project.releases):
        uploaded = release.first_upload or first_higher
        if uploaded > first_higher:
            backports.add(release)
        first_higher = min(first_higher, uploaded)
    return backports
