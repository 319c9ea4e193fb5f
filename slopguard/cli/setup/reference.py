"""Examines the reference index, by asking about two of slopguard's own dependencies."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from slopguard.cli.setup.checks import Check, State
from slopguard.core.model import Name, Outcome, Project
from slopguard.core.settings import Settings
from slopguard.evidence.index.discovery import discover
from slopguard.evidence.index.lookups import Lookups
from slopguard.store.config.files import user_path

# Their version numbers say when they were released, so a mirror's dates can be tested.
_CALENDARS = {
    Name("certifi"): re.compile(r"20(?P<year>\d\d)\.(?P<month>0?[1-9]|1[0-2])\.\d+"),
    Name("packaging"): re.compile(r"(?P<year>[1-9]\d)\.\d+"),
}
_GRACE_MONTHS = 2


def check_reference(settings: Settings) -> Check:
    index = discover(settings).reference
    if settings.offline:
        return Check(State.WARN, index.label, "was not asked (offline)")
    with _empty_cache(), closing(Lookups(settings)) as lookups:
        answers = lookups.projects(index, _CALENDARS).values()
    fix = f"check the network and proxy, or set `index-url` in {user_path()}"
    if failed := next((each for each in answers if each.outcome is Outcome.UNKNOWN), None):
        return Check(State.UNPROVEN, index.label, failed.reason or "did not answer", fix)
    projects = [answer.project for answer in answers if answer.project]
    if not projects:
        detail = f"has neither {' nor '.join(_CALENDARS)}, so it does not mirror PyPI"
        return Check(State.FAULT, index.label, detail, f"set `index-url` in {user_path()}")
    better = f"if you can reach an index with the true dates, set `index-url` in {user_path()}"
    if all(project.first_upload is None for project in projects):
        detail = "gives no upload dates, so the age of a project cannot be judged"
        return Check(State.WARN, index.label, detail, better)
    late = list(_lateness(projects))
    if sum(late) > len(late) / 4:
        detail = "gives the day it copied a file, so old projects look new"
        if settings.index_dates:
            return Check(State.FAULT, index.label, detail, "set `index-dates = false`")
        return Check(State.WARN, index.label, f"{detail}; its dates are ignored", better)
    if not settings.index_dates:
        detail = "has true upload dates, but they are ignored"
        return Check(State.WARN, index.label, detail, "remove `index-dates = false`")
    return Check(State.OK, index.label, "is reachable, and gives upload dates")


def _lateness(projects: Iterable[Project]) -> Iterator[bool]:
    for project in projects:
        for release in project.releases:
            stated = _CALENDARS[project.name].fullmatch(release.version)
            if stated and release.first_upload is not None:
                uploaded = datetime.fromtimestamp(release.first_upload, UTC)
                due = (2000 + int(stated["year"])) * 12 + int(stated.groupdict().get("month", 12))
                yield uploaded.year * 12 + uploaded.month > due + _GRACE_MONTHS


@contextmanager
def _empty_cache() -> Iterator[None]:
    """The user's cache must neither answer for the index nor be changed."""
    before = os.environ.get("SLOPGUARD_HOME")
    with tempfile.TemporaryDirectory(prefix="slopguard-", ignore_cleanup_errors=True) as folder:
        os.environ["SLOPGUARD_HOME"] = folder
        try:
            yield
        finally:
            del os.environ["SLOPGUARD_HOME"]
            if before is not None:
                os.environ["SLOPGUARD_HOME"] = before
