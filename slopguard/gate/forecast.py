"""Foresees which specifiers a resolver will put on each project, and which files it will need.

An installer reads a page once, perhaps before it has met the release that needs a fresh file from
it, and it reads much metadata from its cache, unseen. So the requirements are followed from here.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from slopguard.core.model import Cooldown, Name, Project, Release, Requirement
from slopguard.core.versions import ReleaseId, chosen_release, file_rank, pinned_version, satisfies
from slopguard.index.graph import Graph
from slopguard.index.pages import File
from slopguard.installers.plan import InstallRequest, StateBefore
from slopguard.readers.manifests.metadata import CoreMetadata, Need, core_metadata, marker_holds
from slopguard.session import Session
from slopguard.session.dependencies import indexed_metadata, public_projects


class Demands:
    """Makes the forecasts of one run, and keeps what it has looked up for them."""

    def __init__(self, session: Session, request: InstallRequest, survey: StateBefore) -> None:
        self._session, self._survey = session, survey
        self._named = list(self._written(request.written))
        self._limits = list(self._written([*request.constraints, *survey.declared]))
        self._graph = Graph(self._read, survey.python, universal=survey.universal)
        self._metadata: dict[ReleaseId, CoreMetadata] = {}
        self._cooldowns: dict[Name, Cooldown | None] = {}
        self._files: Mapping[Name, Sequence[File]] = {}

    def written(self, name: Name) -> list[str]:
        """The user's own specifiers."""
        return [need.specifier for need in self._named + self._limits if need.name == name]

    def foresee(
        self, files: Mapping[Name, Sequence[File]], taken: Mapping[ReleaseId, bytes]
    ) -> Forecast:
        """`files` are those on the pages that the installer has read.

        `taken` are the releases that it has fetched, each with its metadata if that was seen.
        """
        self._files = files
        for release, text in taken.items():
            is_known = release in self._metadata and self._metadata[release].requirements
            if text and not is_known and (metadata := core_metadata(text)):
                self._metadata[release] = metadata
        # What a release requires does not count if a later requirement rules that release out.
        first_guess = self._follow_all(taken, Forecast())
        return self._follow_all(taken, first_guess)

    def _follow_all(self, taken: Collection[ReleaseId], earlier: Forecast) -> Forecast:
        forecast = Forecast()
        followed: set[Need] = set()

        def choose(level: list[Need]) -> list[tuple[Need, ReleaseId]]:
            level = [each for each in level if each.url is None]
            forecast.add(level)
            merged = {forecast.need(each.name) for each in level} - followed
            followed.update(merged)
            return self._choose(merged, earlier)

        def follow(needs: Iterable[Need]) -> None:
            for _ in self._graph.walk(needs, choose):
                pass  # Choosing a level is what adds it to the forecast.

        forecast.add(self._limits)
        follow(self._named)
        for release in taken:
            limit = earlier.need(release.name).specifier
            if self._survey.universal or satisfies(release.version, limit):
                pin = forecast.need(release.name)._replace(specifier=release.specifier)
                for need, chosen in self._choose([pin], Forecast()):
                    below = self._graph.requires(chosen, need.extras).needs
                    follow(each._replace(here=each.here and need.here) for each in below)
        reached = {each.name for each in followed} | {each.name for each in taken}
        follow(forecast.need(name) for name in self._files if name not in reached)
        return forecast

    def _choose(self, needs: Collection[Need], earlier: Forecast) -> list[tuple[Need, ReleaseId]]:
        """The releases that the installer is likely to take, of those that are worth reading."""
        public = [each.name for each in needs if not self._session.is_private(each.name)]
        projects = public_projects(self._session, public)
        unknown = (e for e in needs if e.name in projects and e.name not in self._cooldowns)
        if new := {each.name: (Need(each.name, each.specifier).requirement(),) for each in unknown}:
            cases = self._session.judge.cooled(new)
            self._cooldowns |= {name: case.facts.cooldown for name, case in cases.items()}
        chosen = []
        for need in needs:
            project = projects.get(need.name)
            specifier = self._narrowed(need, project, earlier)
            pin = ReleaseId(need.name, pinned_version(specifier) or "")
            if pin in self._metadata:
                chosen.append((need, pin))
            elif project and (release := self._worth_reading(project, specifier)):
                chosen.append((need, ReleaseId(need.name, release.version)))
        return chosen

    def _narrowed(self, need: Need, project: Project | None, earlier: Forecast) -> str:
        """The need's specifier, with all else that limits the installer's choice."""
        name, specifier = need.name, need.specifier
        # Specifiers that contradict each other are for different environments.
        if project and (limit := earlier.need(name).specifier) and chosen_release(project, limit):
            specifier = limit
        if name in self._survey.kept:
            present = (v for v in sorted(self._survey.present[name]) if satisfies(v, specifier))
            specifier = next((f"=={version}" for version in present), specifier)
        files = self._files.get(name)
        best = chosen_release(project, specifier) if project and files else None
        if not files or best is None or pinned_version(specifier):
            return specifier
        if any(file.version == best.version and _fits(file, self._survey) for file in files):
            return specifier
        # The best release needs another Python, so the installer falls back to an older one.
        version = Offer(name, files, {}, self._survey).choose(specifier)
        return f"=={version}" if version else specifier

    def _worth_reading(self, project: Project, specifier: str) -> Release | None:
        """Old pins would cost a request for each line of a lock, and seldom need a fresh file."""
        cooldown = self._cooldowns[project.name]
        release = chosen_release(project, specifier, cooldown)
        if release and cooldown and release.version in cooldown.firm:
            # Unless the user asks for it, it is withheld, and must not lift holds on what it needs.
            asked = (chosen_release(project, e, cooldown) for e in self.written(project.name))
            return release if release in asked else None
        if release is None or not pinned_version(specifier):
            return release
        is_latest = project.latest and project.latest.version == release.version
        return release if is_latest or (cooldown and release.version in cooldown.releases) else None

    def _read(self, releases: list[ReleaseId]) -> dict[ReleaseId, CoreMetadata]:
        if new := [each for each in releases if each not in self._metadata]:
            self._metadata |= dict.fromkeys(new, CoreMetadata())
            self._metadata |= indexed_metadata(self._session, new)
        return self._metadata

    def _written(self, mentions: Iterable[Requirement]) -> Iterator[Need]:
        for each in mentions:
            if each.location.kind == "lock" or each.url:
                continue
            here = marker_holds(each.marker, (), self._survey.python)
            if here or self._survey.universal:
                yield Need.of(each)._replace(here=here)


class Forecast:
    """All the needs of each project, merged."""

    def __init__(self) -> None:
        self._specifiers: dict[Name, set[str]] = {}
        self._extras: dict[Name, set[str]] = {}
        self._here: dict[Name, bool] = {}

    def add(self, needs: Iterable[Need]) -> None:
        for need in needs:
            self._specifiers.setdefault(need.name, set()).add(need.specifier)
            self._extras.setdefault(need.name, set()).update(need.extras)
            self._here[need.name] = need.here or self._here.get(need.name, False)

    def specifiers(self, name: Name) -> set[str]:
        return self._specifiers.get(name, set())

    def need(self, name: Name) -> Need:
        each = sorted(filter(None, self.specifiers(name)))
        specifier = next(filter(pinned_version, each), ",".join(each))
        extras = tuple(sorted(self._extras.get(name, ())))
        return Need(name, specifier, extras, here=self._here.get(name, True))


class Offer:
    """One project's files, of which some are held."""

    def __init__(
        self,
        name: Name,
        files: Sequence[File],
        held: Mapping[str, float],
        target: StateBefore | None,
    ) -> None:
        """Without a `target`, the project is locked for some other environment."""
        self.name, self.files = name, files
        self.held = held
        """By file name, until when."""
        # If none seems to fit, the installer knows something about its target that we do not.
        self._usable = [file for file in files if target and _fits(file, target)] or files

    def needed(self, specifier: str) -> set[str]:
        """The held files of the release that must be taken, if no settled file will do."""
        version = self.choose(specifier, self.held)
        usable = [file for file in self._usable if file.version == version]
        if any(file.filename not in self.held for file in usable):
            return set()
        return self.held_of(f"=={version}") if version else set()

    def is_served(self, specifier: str, withheld: Collection[str]) -> bool:
        version = self.choose(specifier, withheld)
        return any(f.version == version and f.filename not in withheld for f in self._usable)

    def held_of(self, specifier: str) -> set[str]:
        held = (file for file in self.files if file.filename in self.held)
        return {file.filename for file in held if satisfies(file.version, specifier)}

    def choose(self, specifier: str, avoided: Collection[str] = ()) -> str | None:
        """The version that an installer takes if it avoids these files where it can."""
        # A lock may need a release for another platform.
        for files in (self._usable, self.files):
            open_versions = {file.version for file in files if file.filename not in avoided}
            closed = {file.version: 0.0 for file in files if file.version not in open_versions}
            project = Project(self.name, _releases(files))
            if release := chosen_release(project, specifier, Cooldown(0, closed)):
                return release.version
        return None

    def together(self, specifiers: Iterable[str]) -> list[str]:
        """As one specifier. Those that contradict each other are for different environments."""
        each = sorted(set(filter(None, specifiers)))
        return [",".join(each)] if self.choose(",".join(each)) else each

    def missed(self, specifier: str, withheld: Collection[str]) -> list[File]:
        """The withheld files that an unguarded installer would have chosen from."""
        version = self.choose(specifier)
        return [f for f in self._usable if f.version == version and f.filename in withheld]


def _releases(files: Iterable[File]) -> tuple[Release, ...]:
    yanked: dict[str, bool] = {}
    for file in files:
        yanked[file.version] = yanked.get(file.version, True) and file.yanked
    versions = sorted(yanked, key=Version)
    return tuple(Release(version, None, None, yanked[version], True) for version in versions)


def _fits(file: File, survey: StateBefore) -> bool:
    with suppress(InvalidSpecifier):  # Installers ignore one that is malformed.
        if not SpecifierSet(file.requires_python).contains(survey.python):
            return False
    if survey.wheels_only and not file.filename.endswith(".whl"):
        return False
    return file_rank(file.filename, survey.python) is not None
