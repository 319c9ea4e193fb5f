"""Finds the chain from what the user asked for to each refused project.

An installer does not say why it wants a file, and reads much metadata from its cache, unseen.
So the requirements are followed from here, and only once something has been refused.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from slopguard.collect.files import Files
from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    REFUSED,
    Location,
    Name,
    Package,
    Report,
    Requirement,
    is_valid_name,
    normalise,
    requirements_among,
)
from slopguard.core.versions import (
    ReleaseId,
    chosen_release,
    claims_of,
    file_name,
    is_of_another_project,
    pinned_version,
    satisfies,
    version_order,
)
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.gate.traffic import Traffic
from slopguard.index.graph import Graph
from slopguard.index.network import Network
from slopguard.index.pages import ACCEPT, read_links
from slopguard.index.replies import MAX_DOWNLOAD, NoAnswer, Reply
from slopguard.index.workers import Workers
from slopguard.installers import projects
from slopguard.installers.plan import Plan
from slopguard.installers.projects import MANIFEST, peek_document, table
from slopguard.readers.manifests.metadata import CoreMetadata, Need, core_metadata
from slopguard.session import Session

_SECONDS = 10
_MOST_PROJECTS = 500
_MOST_VERSIONS = 3


def with_chains(
    reports: Sequence[Report], session: Session, plan: Plan, admission: ProxyAdmission | None = None
) -> list[Report]:
    """Adds a chain to each refused package. Before the installer starts there is no `admission`."""
    refused = [p for report in reports for p in report.packages if p.verdict in REFUSED]
    unexplained = {
        package.name
        for package in refused
        if not package.chains
        and is_valid_name(package.name)
        and (admission or all(map(_may_lack_edges, package.locations)))
    }
    if not unexplained:
        return list(reports)
    found = _ChainSearch(session, plan, admission, {p.name for p in refused}).find(unexplained)
    return [
        replace(report, packages=tuple(_explained(p, found.get(p.name)) for p in report.packages))
        for report in reports
    ]


def _may_lack_edges(at: Location) -> bool:
    """Only pylock.toml may omit its edges. In other locks, an entry with no chain is a top one."""
    return at.kind == "lock" and Path(at.path).name.startswith("pylock")


def _explained(package: Package, need: Need | None) -> Package:
    if need is None or not need.chain:
        return package
    notes = (f"needed to build {need.builds}",) if need.builds else ()
    return replace(package, chains=((*need.chain, need.name),), notes=(*notes, *package.notes))


class _ChainSearch:
    def __init__(
        self, session: Session, plan: Plan, admission: ProxyAdmission | None, refused: set[Name]
    ) -> None:
        self._session, self._request, self._refused = session, plan.request, refused
        self._admission = admission
        self._admitted = admission.admitted() if admission else []
        self._taken = admission.downloaded() if admission else []
        self._traffic = admission.traffic if admission else Traffic()
        self._ends = time.monotonic() + _SECONDS
        self._network = plan.network
        self._named = plan.request.named
        self._from_files: dict[ReleaseId, CoreMetadata | None] = {}

    def find(self, wanted: set[Name]) -> dict[Name, Need]:
        declared = (each for each in self._named if each.location.kind != "lock")
        asked = list(_asked_for(each for each in declared if not each.chain))
        found = {each.name: Need(each.name, chain=each.chain) for each in self._named if each.chain}
        found |= {need.name: Need(need.name) for need in asked}
        found = self._search(asked, wanted - found.keys(), opens_files=False) | found
        # Files are opened only if the metadata leaves a project unexplained.
        opens_files = self._admission is not None
        if opens_files:
            found = self._search(asked, wanted - found.keys(), opens_files) | found
        # Some commands name nothing, such as `pipx upgrade-all`, and some locks have no edges.
        if missing := wanted - found.keys():
            found = self._search(self._topmost(wanted, opens_files), missing, opens_files) | found
        return {name: found[name] for name in wanted if name in found}

    def _topmost(self, wanted: set[Name], opens_files: bool) -> list[Need]:
        """The projects that took part in the run, and that none of the others requires."""
        needs = [
            Need(each.name, each.specifier, chain=each.chain)
            for each in (*self._named, *self._admitted)
            if each.name not in wanted
        ]
        needs += map(Need, self._traffic.pages)
        required = {each.name for each in self._below(needs, opens_files)}
        return [each for each in needs if each.name not in required]

    def _search(self, roots: list[Need], wanted: set[Name], opens_files: bool) -> dict[Name, Need]:
        found: dict[Name, Need] = {}
        for need in self._below(roots, opens_files) if wanted else ():
            if need.name in wanted:
                found.setdefault(need.name, need)
            if len(found) == len(wanted):
                break
        return found

    def _below(self, roots: list[Need], opens_files: bool) -> Iterator[Need]:
        """Of markers, only the extras count: a lock is resolved for every platform."""
        followed: set[Name] = set()

        def choose(level: list[Need]) -> list[tuple[Need, ReleaseId]]:
            if time.monotonic() > self._ends:
                return []
            level = level[: _MOST_PROJECTS - len(followed)]
            followed.update(each.name for each in level)
            return self._passing([(need, each) for need in level for each in self._releases(need)])

        graph = Graph(partial(self._read, opens_files=opens_files), universal=True)
        for step in graph.walk(roots, choose):
            yield from step.needs

    def _releases(self, need: Need) -> list[ReleaseId]:
        """Those that the installer took, else those that it has, else the likeliest."""
        name = need.name
        if name in self._refused or not is_valid_name(name):
            return []
        held = [e.version for e in self._admission.ledger.held(name)] if self._admission else []
        pinned = [*self._named, *requirements_among(self._request.inventory.context)]
        for versions in (_pins(self._taken, name), _pins(pinned, name), held):
            if fitting := [each for each in versions if satisfies(each, need.specifier)]:
                highest = sorted(set(fitting), key=version_order)[-_MOST_VERSIONS:]
                return [ReleaseId(name, each) for each in highest]
        project = None if self._session.is_private(name) else self._session.answer(name).project
        release = chosen_release(project, need.specifier) if project else None
        return [ReleaseId(name, release.version)] if release else []

    def _passing(self, chosen: list[tuple[Need, ReleaseId]]) -> list[tuple[Need, ReleaseId]]:
        """Nothing is fetched of a release that would be refused."""
        admitted = {(each.name, each.specifier) for each in self._admitted}
        indexes = tuple(self._request.inventory.indexes)
        unjudged = [
            replace(Need(release.name, release.specifier).requirement(), indexes=indexes)
            for _, release in chosen
            if (release.name, release.specifier) not in admitted
        ]
        if unjudged:
            context = [*self._admitted, *self._request.written]
            report = self._session.check(Inventory([*unjudged], context=[*context]))
            self._refused |= {each.name for each in report.packages if each.verdict in REFUSED}
        return [(need, release) for need, release in chosen if release.name not in self._refused]

    def _read(self, releases: list[ReleaseId], opens_files: bool) -> dict[ReleaseId, CoreMetadata]:
        """From what passed through the proxy, else from files, else from the JSON API."""
        from slopguard.session.dependencies import indexed_metadata  # Needed after a block.

        found = {e: metadata for e in releases if (metadata := _seen_metadata(self._traffic, e))}
        if opens_files:
            self._open([e for e in releases if e not in found and e not in self._from_files])
            found |= {e: metadata for e in releases if (metadata := self._from_files.get(e))}
        rest = [e for e in releases if e not in found and not self._session.is_private(e.name)]
        return found | indexed_metadata(self._session, rest)

    def _open(self, releases: list[ReleaseId]) -> None:
        if not releases:
            return
        with closing(_AdmittedFiles(self._traffic, self._network)) as files:

            def read(release: ReleaseId, deadline: float) -> CoreMetadata | None:
                return files.metadata(release, self._pages(release.name), deadline)

            for release, found in Workers(ends=self._ends).run(releases, read, _SECONDS):
                self._from_files[release] = None if isinstance(found, NoAnswer) else found

    def _pages(self, name: Name) -> list[str]:
        if self._session.is_private(name):
            return []  # The page that the installer saw may be that of a public namesake.
        if pages := list(self._traffic.pages.get(name, ())):
            return pages
        # The installer may have had the page in its cache too.
        is_public = not self._session.settings.offline and self._session.answer(name).project
        return [f"{self._session.indexes.reference.url}{name}/"] if is_public else []


class _AdmittedFiles:
    """Reads releases where the installer got them, with its network settings and its logins."""

    def __init__(self, traffic: Traffic, network: Network) -> None:
        from slopguard.index.client import Client  # An install without a block never loads httpx.

        self._traffic, self._client = traffic, Client(network)

    def close(self) -> None:
        self._client.close()

    def metadata(
        self, release: ReleaseId, pages: Iterable[str], deadline: float
    ) -> CoreMetadata | None:
        """From the file that the installer took; if it took none, from one on these pages."""
        from slopguard.index.downloads import FileLink, read_metadata

        def get(url: str, headers: Mapping[str, str], **options: Any) -> Reply:
            sent = {"Accept-Encoding": "identity", **headers, **self._traffic.login_for(url)}
            stop_at = partial(is_of_another_project, [release.name])
            return self._client.fetch(url, sent, deadline, stop_at=stop_at, **options)

        def listed_on(page: str) -> list[str]:
            reply = get(page, {"Accept": ACCEPT}, limit=MAX_DOWNLOAD)
            links = read_links(reply.url, reply.headers.get("content-type", ""), reply.body)
            return _files_of(release, (each.url for each in links))

        taken = _files_of(release, list(self._traffic.files))
        if not (urls := taken or next((each for each in map(listed_on, pages) if each), [])):
            return None
        parts = urlsplit(max(urls, key=_is_wheel))
        url = parts._replace(path=parts.path.removesuffix(".metadata"), fragment="").geturl()
        link = FileLink(file_name(url), url, has_metadata=True)
        # A remote page must not make slopguard open a local file.
        found = read_metadata(link, get, with_build=True) if parts.scheme != "file" else None
        return found if found and (found.requirements or found.build_requirements) else None


def _seen_metadata(traffic: Traffic, release: ReleaseId) -> CoreMetadata | None:
    """Only a wheel's, since an sdist's does not say what its build needs."""
    urls = filter(_is_wheel, _files_of(release, list(traffic.files)))
    text = next(filter(None, map(traffic.files.get, urls)), None)
    return core_metadata(text) if text else None


def _files_of(release: ReleaseId, urls: Iterable[str]) -> list[str]:
    return [
        url
        for url in urls
        for claim in claims_of(file_name(url))
        if claim.name == release.name and satisfies(claim.version, release.specifier)
    ]


def _is_wheel(url: str) -> bool:
    return file_name(url).endswith(".whl")


def _asked_for(mentions: Iterable[Requirement]) -> Iterator[Need]:
    """A manifest's requirements start at its project."""
    manifests: dict[str, tuple[Name, Collection[Name]]] = {}
    for each in mentions:
        need = Need.of(each)
        path = each.location.path
        if Path(path).name == MANIFEST:
            if path not in manifests:
                manifests[path] = _project_in(Path(path))
            project, builds_with = manifests[path]
            if is_valid_name(project):
                builds = project if each.name in builds_with else None
                need = need._replace(chain=(project,), builds=builds)
        yield need


def _project_in(manifest: Path) -> tuple[Name, set[Name]]:
    """Its name, and what it needs for nothing but its build."""
    document = peek_document(Files(), manifest.absolute())
    poetry_name = str(table(document, "tool", "poetry").get("name", ""))
    to_run = projects.names_in(projects.project_requirements(document))
    name = projects.name_of(document) or normalise(poetry_name)
    return name, projects.build_needs(document) - to_run


def _pins(mentions: Iterable[Requirement], name: Name) -> list[str]:
    return list(filter(None, (pinned_version(e.specifier) for e in mentions if e.name == name)))
