"""Admission: which files a page may list, and whether a file may pass.

The proxy and the team's server both ask here. A subclass adds only what it knows of the command
that the requests belong to, and `Policy` makes the verdicts.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    DAY,
    Cooldown,
    Hold,
    Level,
    Location,
    Name,
    Project,
    Report,
    Requirement,
)
from slopguard.core.versions import (
    DIGEST_LENGTH,
    ReleaseId,
    chosen_release,
    name_digest,
    plain_version,
)
from slopguard.engine.cooldown import held_files
from slopguard.engine.rules.case import Case
from slopguard.index.pages import JSON, File, Page
from slopguard.session import Session
from slopguard.store.catalogue import catalogue

_MOST_EXPECTED = 32
_PAGE = Location("<command line>", 1, 1, "requirement")

Fetch = Callable[[str], bytes]
"""Gets a JSON document, by its address relative to the page. Empty if there is none."""


class Holds(NamedTuple):
    """What the cooldown does to one page."""

    files: Sequence[File] = ()
    until: Mapping[str, float] = {}
    """By name, the files that are held, and until when."""
    withheld: Set[str] = frozenset()
    """Those of them that the command can do without, and so does not get."""
    recent: bool = False
    """The page has a file that some policy might hold, so nobody may keep it unasked."""
    acting: Set[str] = frozenset()
    """The versions that are held because they add behaviour."""
    firm: Mapping[str, Hold] = {}
    """By version, the holds that no dependency's pin lifts."""
    has_fix: bool = False
    """A security fix is let through."""
    observed: Sequence[File] = ()
    """In observe mode, the files that would have been withheld."""

    def versions(self) -> set[str]:
        """Those that have lost a file."""
        return {file.version for file in self.files if file.filename in self.withheld}

    def without_firm(self) -> list[File]:
        """The files that a dependency may ask for."""
        return [file for file in self.files if file.version not in self.firm]

    def terms_of(self, file: File) -> str:
        """Until when it is held, and why, if that is more than its age."""
        end = f"until {datetime.fromtimestamp(self.until[file.filename], UTC):%Y-%m-%d %H:%M} UTC"
        if file.version in self.acting:
            return f"{end} (it newly runs something unasked)"
        hold = self.firm.get(file.version)
        return f"{end} ({hold.reason})" if hold else end

    def hides(self, version: str) -> bool:
        """Whether the release has lost all of its files."""
        return self._are_withheld(version) == {True}

    def trims(self, version: str) -> bool:
        """Whether the release has lost its fresh files, and kept the others."""
        return self._are_withheld(version) == {True, False}

    def noted_on(self, mention: Requirement, filename: str = "") -> Requirement:
        """A withheld file is no reason to warn of the others in its release."""
        version = mention.specifier.removeprefix("==")
        if self.trims(version) and filename not in self.withheld:
            return replace(mention, cooled=True)
        # No pin would have let this one through, so the policy is to see a hold.
        taken = filename or mention.filename
        if any(each.version == version and taken in ("", each.filename) for each in self.observed):
            return replace(mention, cooled=True)
        return mention

    def _are_withheld(self, version: str) -> set[bool]:
        files = self.files if self.withheld else ()
        return {file.filename in self.withheld for file in files if file.version == version}


class Admission(ABC):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._policy = session.judge.policy

    def page(self, page: Page, fetch: Fetch, version: str = "") -> Holds:
        """For a public project's page. With `version`, it is that one release's page."""
        files, last_upload = page.installable, page.last_upload
        if last_upload is None and (project := self._project(page)):
            last_upload = project.last_upload
        if last_upload is None or time.time() - last_upload >= self._policy.longest_hold:
            return Holds(files)
        if not self.session.settings.cooldown:
            return Holds(files, recent=True)
        project, case = self._project(page), self._case(page, version)
        versions = {file.filename: file.version for file in files}
        uploads = _uploads(files) or (_borrowed_uploads(case, files, fetch) if project else {})
        until = held_files(case, versions, uploads)
        added, cooldown = case.facts.added, case.facts.cooldown or Cooldown(0, {})
        acting = {plain_version(each) for each in added if any(one.acts for one in added[each])}
        firm = {plain_version(each): hold for each, hold in cooldown.firm.items()}
        holds = Holds(
            files, until, recent=True, acting=acting, firm=firm, has_fix=bool(cooldown.fixes)
        )
        withheld = self._dispensable(page, holds, version) if until else set()
        if self._policy.observes:
            # One release's page does not show whether an older one would have done.
            observed = [file for file in files if file.filename in (until if version else withheld)]
            return holds._replace(until={}, observed=observed)
        return holds._replace(withheld=withheld)

    def file(self, mentions: Sequence[Requirement]) -> Report:
        """Judge the releases that a requested file may belong to."""
        self._renew_for(mentions)
        known = self._known_requirers()
        report = self.session.check(Inventory([*mentions], context=[*known]))
        # More requirers can only vouch, so a release that passes is spared the search for them.
        found = None if report.verdict is Level.PASS else self._find_requirers(mentions)
        if found is None:
            return report
        return self.session.check(Inventory([*mentions], context=[*known, *found]))

    def expect(self, names: Sequence[Name]) -> list[Name]:
        """Start to look up projects that will be asked for. Returns those that are public."""
        if public := [name for name in names[:_MOST_EXPECTED] if not self.session.is_private(name)]:
            self.session.evidence.prefetch(public, self.session.scope, then=self._read_ahead)
        return public

    @abstractmethod
    def _dispensable(self, page: Page, holds: Holds, version: str) -> set[str]:
        """Those of the held files that the command can do without."""

    @abstractmethod
    def _specifiers(self, name: Name) -> Iterable[str]:
        """Those by which the installer is likely to choose. Only what they select is read."""

    def _known_requirers(self) -> Sequence[Requirement]:
        """The other releases of the same install, which may vouch for one that they require."""
        return ()

    def _find_requirers(self, mentions: Sequence[Requirement]) -> Sequence[Requirement] | None:
        """Like `_known_requirers`, for those that take time to find. None if all are known."""
        return None

    def _case(self, page: Page, version: str) -> Case:
        groups = {page.name: self._likely_mentions(page.name, version)}
        return self.session.judge.cooled(groups, self._known_requirers())[page.name]

    def _likely_mentions(self, name: Name, version: str = "") -> tuple[Requirement, ...]:
        specifiers = [f"=={version}"] if version else self._specifiers(name)
        # A late file is left out even under a dependency's pin, if the others will do.
        return tuple(Requirement(name, _PAGE, each, cooled=True) for each in specifiers)

    def _read_ahead(self, projects: Sequence[Project]) -> None:
        """Their files are read while the installer is busy with other projects."""
        since = time.time() - self.session.settings.thresholds.behaviour_days * DAY
        names = (
            each.name
            for each in projects
            if (each.last_upload or 0) > since or not catalogue().rank(each.name)
        )
        if groups := {name: self._likely_mentions(name) for name in names}:
            self.session.judge.read_ahead(groups)

    def _renew_for(self, mentions: Iterable[Requirement]) -> None:
        """A file may have been added to its release since the record was cached."""
        for each in mentions:
            if each.filename and each.is_public_file:
                project = self.session.answer(each.name).project
                release = project and chosen_release(project, each.specifier)
                if release and name_digest(each.filename) not in release.name_digests:
                    self.session.refresh(each.name)

    def _project(self, page: Page) -> Project | None:
        """The reference index's record, renewed if the page shows that it is out of date."""
        project = self.session.answer(page.name).project
        if project and project.last_upload and not _knows(project, page.installable):
            self.session.refresh(page.name)
            project = self.session.answer(page.name).project
        return project


def mention_of(release: ReleaseId, filename: str, indexes: tuple[str, ...] = ()) -> Requirement:
    """A request for a file, in the form that is judged."""
    location = Location(filename, 0, 1, "command")
    return Requirement(release.name, location, release.specifier, indexes=indexes)


def _knows(project: Project, files: Iterable[File]) -> bool:
    digests = {plain_version(release.version): release.digests for release in project.releases}
    return all(
        file.version in digests
        and file.sha256[:DIGEST_LENGTH] in digests[file.version]
        and (file.uploaded or 0) <= (project.last_upload or 0) + 1
        for file in files
    )


def _uploads(files: Iterable[File]) -> dict[str, float]:
    return {file.filename: uploaded for file in files if (uploaded := file.uploaded)}


def _borrowed_uploads(case: Case, files: Sequence[File], fetch: Fetch) -> dict[str, float]:
    """For an undated page, the dates of the releases that may have a file to hold."""
    project, cooldown = case.project, case.facts.cooldown
    if project is None or cooldown is None:
        return {}
    uploads: dict[str, float] = {}
    for release in project.releases:
        since = case.now - max(cooldown.file_seconds, cooldown.late.get(release.version, 0))
        if release.last_upload is None or release.last_upload <= since:
            continue
        if (first_upload := release.first_upload or 0) > since:
            own = (file for file in files if file.version == plain_version(release.version))
            uploads |= {file.filename: first_upload for file in own}
            continue
        # The record has no date for each file, so it cannot tell the new one from the old.
        for address in ("", f"../../pypi/{project.name}/{release.version}/json"):
            if found := _uploads(Page.parse(project.name, JSON, fetch(address)).installable):
                uploads |= found
                break
    return uploads
