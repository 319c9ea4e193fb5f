"""Examines the reference index, by asking about two of slopguard's own dependencies."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from slopguard.cli.setup.checks import Check, State
from slopguard.core.model import Outcome
from slopguard.core.settings import Settings
from slopguard.evidence.copy_dates import CALENDARS, belie_their_versions
from slopguard.evidence.dates_advice import UNPROTECTED, real_dates_step
from slopguard.evidence.index.discovery import discover
from slopguard.evidence.index.lookups import Lookups
from slopguard.store.config.files import user_path


def check_reference(settings: Settings) -> Check:
    index = discover(settings).reference
    if settings.offline:
        return Check(State.WARN, index.label, "was not asked (offline)")
    with _empty_cache(), closing(Lookups(settings)) as lookups:
        answers = lookups.projects(index, CALENDARS).values()
    fix = f"check the network and proxy, or set `index-url` in {user_path()}"
    if failed := next((each for each in answers if each.outcome is Outcome.UNKNOWN), None):
        return Check(State.UNPROVEN, index.label, failed.reason or "did not answer", fix)
    projects = [answer.project for answer in answers if answer.project]
    if not projects:
        detail = f"has neither {' nor '.join(CALENDARS)}, so it does not mirror PyPI"
        return Check(State.FAULT, index.label, detail, f"set `index-url` in {user_path()}")
    better = real_dates_step(str(user_path()))
    if all(project.first_upload is None for project in projects):
        detail = f"gives no upload dates, so {UNPROTECTED}"
        return Check(State.WARN, index.label, detail, better)
    if belie_their_versions(projects):
        detail = "gives the day it copied a file, so old projects look new"
        if settings.index_dates:
            return Check(State.FAULT, index.label, detail, "set `index-dates = false`")
        return Check(State.WARN, index.label, f"{detail}; its dates are ignored", better)
    if not settings.index_dates:
        detail = "has true upload dates, but they are ignored"
        return Check(State.WARN, index.label, detail, "remove `index-dates = false`")
    return Check(State.OK, index.label, "is reachable, and gives upload dates")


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
