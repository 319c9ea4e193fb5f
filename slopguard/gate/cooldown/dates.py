"""Until when each file of a page is held, by the page's own dates and the engine's."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from slopguard.core.filenames import plain_version
from slopguard.core.model import DAY, Cooldown, Name, Project
from slopguard.core.settings import Settings
from slopguard.gate.cooldown.listing import JsonListing, Listing, OfferedFile

if TYPE_CHECKING:
    from slopguard.session import Session

Fetch = Callable[[str], bytes]
"""Gets a JSON document, by its address relative to the page. Empty if there is none."""


class Dates:
    def __init__(self, session: Session, settings: Settings) -> None:
        self._session, self._settings = session, settings

    def is_recent(self, name: Name, listing: Listing) -> bool:
        """Whether a run could hold any of its files, whatever its approvals."""
        last_upload = listing.last_upload
        if last_upload is None and (project := self._project(name, listing)):
            last_upload = project.last_upload
        limits = self._settings.thresholds
        days = max(limits.fresh_days, limits.provenance_days)
        return last_upload is not None and time.time() - last_upload < days * DAY

    def holds(self, name: Name, listing: Listing, fetch: Fetch) -> dict[str, float]:
        """By file name."""
        project, cooldown = self._project(name, listing), self._session.cooldown(name)
        if cooldown is None:  # The look-up failed or gave no dates, but the page has them.
            cooldown = Cooldown(self._settings.thresholds.fresh_days * DAY, {})
        now, files = time.time(), listing.files
        uploads = {file.name: file.uploaded for file in files if file.uploaded}
        if project and not uploads:
            uploads = _borrowed_dates(project, files, now - cooldown.file_seconds, fetch)
        releases = {plain_version(version): until for version, until in cooldown.releases.items()}
        approved = set(map(plain_version, cooldown.approved))
        holds = {}
        for file in files:
            until = releases.get(file.version, 0.0)
            if file.name in uploads and cooldown.file_seconds:
                until = max(until, min(uploads[file.name], now) + cooldown.file_seconds)
            if until > now and file.version not in approved:
                holds[file.name] = until
        return holds

    def _project(self, name: Name, listing: Listing) -> Project | None:
        """The engine's answer, renewed if the page shows that it is out of date."""
        project = self._session.answer(name).project
        if project and project.last_upload and not _knows(project, listing.files):
            self._session.refresh(name)
            project = self._session.answer(name).project
        return project


def _knows(project: Project, files: Sequence[OfferedFile]) -> bool:
    digests = {plain_version(release.version): release.digests for release in project.releases}
    return all(
        file.version in digests
        and file.sha256[:16] in digests[file.version]
        and (file.uploaded or 0) <= (project.last_upload or 0) + 1
        for file in files
    )


def _borrowed_dates(
    project: Project, files: Sequence[OfferedFile], since: float, fetch: Fetch
) -> dict[str, float]:
    """For an undated page, the dates of the releases that have gained a file since then."""
    dates: dict[str, float] = {}
    for release in project.releases:
        if release.last_upload is None or release.last_upload <= since:
            continue
        if (release.first_upload or 0) > since:
            own = (file for file in files if file.version == plain_version(release.version))
            dates |= {file.name: release.first_upload or 0 for file in own}
            continue
        # The engine keeps no date for each file, so it cannot tell the new one from the old.
        for address in ("", f"../../pypi/{project.name}/{release.version}/json"):
            listed = JsonListing(project.name, fetch(address)).files
            if found := {file.name: file.uploaded for file in listed if file.uploaded}:
                dates |= found
                break
    return dates
