"""Notices a mirror that dates files by when it copied them, which makes every project look new."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime

from slopguard.core.model import DAY, Answer, Facts, Name, Project
from slopguard.core.settings import Thresholds
from slopguard.index import caching
from slopguard.index.discovery import Index, pypi_url
from slopguard.index.lookups import Lookups
from slopguard.store.cache import CacheEntry
from slopguard.store.catalogue import public_by

# Their version numbers say when they were released, so a mirror's dates can be tested.
CALENDARS = {
    Name("certifi"): re.compile(r"20(?P<year>\d\d)\.(?P<month>0?[1-9]|1[0-2])\.\d+"),
    Name("packaging"): re.compile(r"(?P<year>[1-9]\d)\.\d+"),
}
_GRACE_MONTHS = 2
# One popular name may really have been registered anew. Several in one run have not.
_TOO_MANY_REBORN = 2

UNPROTECTED = (
    "a project that the bundled listing does not show to be old is unverified, and no fresh "
    "release is held back"
)


def copies_dates(
    index: Index, gathered: Collection[Facts], thresholds: Thresholds, lookups: Lookups
) -> bool:
    """Once it is noticed, the cache tells later runs."""
    young_since = time.time() - thresholds.young_days * DAY
    first_uploads = (facts.project.first_upload or 0 for facts in gathered if facts.project)
    if index.is_pypi or max(first_uploads, default=0) < young_since:
        return False
    scope = caching.scope("copy-dates", index)
    if lookups.cache.get(scope, [""]):
        return True
    reborn = _count_reborn(gathered, thresholds.established_rank)
    if not reborn:
        return False
    if reborn < _TOO_MANY_REBORN:
        answers = lookups.projects(index, CALENDARS).values()
        if not have_late_dates(each.project for each in answers if each.project):
            return False
    lookups.cache.put([(scope, "", CacheEntry(b"", time.time()))])
    return True


def have_late_dates(projects: Iterable[Project]) -> bool:
    """Whether the projects in `CALENDARS` are dated later than their versions say."""
    late = []
    for project in projects:
        for release in project.releases:
            stated = CALENDARS[project.name].fullmatch(release.version)
            if stated and release.first_upload is not None:
                uploaded = datetime.fromtimestamp(release.first_upload, UTC)
                due = (2000 + int(stated["year"])) * 12 + int(stated.groupdict().get("month", 12))
                late.append(uploaded.year * 12 + uploaded.month > due + _GRACE_MONTHS)
    return sum(late) > len(late) / 4


def _count_reborn(gathered: Iterable[Facts], top_rank: int) -> int:
    """How many of the most downloaded projects seem younger than their rank."""
    return sum(
        facts.rank <= top_rank and (facts.project.first_upload or 0) > facts.ranked_at
        for facts in gathered
        if facts.rank and facts.project
    )


def real_dates_step(settings_file: str) -> str:
    return (
        f'put `index-url = "{pypi_url()}"` at the top of {settings_file}; installers keep using '
        "the mirror, and names that you list under `private` are not disclosed"
    )


def with_copy_dates(facts: Facts) -> Facts:
    """Drops the dates of a project that is ranked, or is older by the bundled listing."""
    facts = replace(facts, dates_are_copies=True)
    if facts.answer is None or facts.project is None:
        return facts
    listed = public_by(facts.name)
    if facts.rank or (listed and listed < (facts.project.first_upload or 0)):
        return replace(facts, answer=undated(facts.answer), public_by=listed)
    return facts


def undated(answer: Answer) -> Answer:
    project = answer.project
    if project is None:
        return answer
    releases = tuple(one._replace(first_upload=None, last_upload=None) for one in project.releases)
    undated = project._replace(
        releases=releases, first_upload=None, last_upload=None, upload_weeks=0
    )
    return answer._replace(project=undated)
