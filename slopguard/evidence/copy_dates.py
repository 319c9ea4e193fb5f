"""Notices a mirror that dates each file by the day on which it copied it, as Pulp does."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from slopguard.core.model import Facts, Name, Project

# Their version numbers say when they were released, so a mirror's dates can be tested.
CALENDARS = {
    Name("certifi"): re.compile(r"20(?P<year>\d\d)\.(?P<month>0?[1-9]|1[0-2])\.\d+"),
    Name("packaging"): re.compile(r"(?P<year>[1-9]\d)\.\d+"),
}
_GRACE_MONTHS = 2
# One popular name may really have been registered anew. Several in one run have not.
_TOO_MANY_REBORN = 2


def belie_their_versions(projects: Iterable[Project]) -> bool:
    """For the projects in `CALENDARS`."""
    late = list(_lateness(projects))
    return sum(late) > len(late) / 4


def reborn(gathered: Iterable[Facts], top_rank: int) -> int:
    """How many of the most downloaded projects seem younger than their rank."""
    return sum(
        facts.rank <= top_rank and (facts.project.first_upload or 0) > facts.ranked_at
        for facts in gathered
        if facts.rank and facts.project
    )


def are_too_many(count: int) -> bool:
    return count >= _TOO_MANY_REBORN


def _lateness(projects: Iterable[Project]) -> Iterator[bool]:
    for project in projects:
        for release in project.releases:
            stated = CALENDARS[project.name].fullmatch(release.version)
            if stated and release.first_upload is not None:
                uploaded = datetime.fromtimestamp(release.first_upload, UTC)
                due = (2000 + int(stated["year"])) * 12 + int(stated.groupdict().get("month", 12))
                yield uploaded.year * 12 + uploaded.month > due + _GRACE_MONTHS
