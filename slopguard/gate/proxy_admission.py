"""Admission for one guarded command: what each address stands for, and what the run has taken."""

from __future__ import annotations

import posixpath
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote, urljoin, urlsplit

from slopguard.core.inventory import Inventory
from slopguard.core.model import REFUSED, Level, Name, Report, Requirement, is_valid_name
from slopguard.core.versions import ReleaseId, claims_of, file_name, is_archive, release_of
from slopguard.gate.admission import Admission, Fetch, Holds, mention_of
from slopguard.gate.cooldown import WithheldFiles
from slopguard.gate.ledger import Ledger, Traffic
from slopguard.gate.private_indexes import PrivateIndexes, on_pypi
from slopguard.index.discovery import canonical
from slopguard.index.pages import Link, Page, index_of, project_of
from slopguard.installers.plan import CachedRelease, InstallRequest, StateBefore
from slopguard.readers.manifests.metadata import CoreMetadata, core_metadata
from slopguard.session import Session

_CACHE = "<guarded cache>"


class ProxyAdmission(Admission):
    """Thread-safe: the proxy calls it from every connection."""

    def __init__(
        self,
        session: Session,
        request: InstallRequest,
        ledger: Ledger,
        survey: Callable[[], StateBefore] = StateBefore,
    ) -> None:
        super().__init__(session)
        self.holds = WithheldFiles(session, request, survey)
        self.decisions: list[tuple[Report, list[Requirement]]] = []
        """Each report, with the files that it was asked about."""
        self.asked_too_early = False
        """A file was requested before its reply showed what it is."""
        self.quarantined: set[Name] = set()
        """Asked for, but with no file to refuse: the installer fails, or goes round them."""
        self.kept_secret: set[Name] = set()
        """Names under `private` about which the installer tried to ask a public index."""
        self.blocked_in_cache: set[Name] = set()
        """The projects of which a cached release was blocked when their page passed."""
        self.traffic = Traffic()
        self.reference_url = session.indexes.reference.url
        self.reference_label = session.indexes.reference.label
        self._request, self._survey = request, survey
        self._indexes = tuple(request.inventory.indexes)
        self.private_indexes = PrivateIndexes(session, self._indexes)
        self._ledger = ledger
        self.note_page = ledger.note_page
        self.addresses = _Addresses(session, request)
        self._doubts_local_files = False
        self._lock = threading.Lock()
        self._admitted: dict[Requirement, None] = {}

    # Pages

    def keeps_secret(self, url: str) -> bool:
        """True if the request would tell a public index a private name, and must not be sent."""
        if name := self.private_indexes.secret_in(url):
            self.kept_secret.add(name)
        return name is not None

    def expect_page(self, url: str) -> None:
        """Look a project up while its page travels, if the same index is told the name anyway."""
        if (project := self._on_reference(url)) and not self._ledger.held(project):
            self.session.prefetch([project])

    def likely_pages(self, index: str) -> Iterator[str]:
        """The pages of the cached projects that the command needs. Renews their records too."""
        unseen = {name for name in self._ledger.names() if not self.session.is_private(name)}
        level = {each.name for each in (*self._request.written, *self._request.inventory.mentions)}
        while level := level & unseen:
            unseen -= level
            yield from (f"{index}{name}/" for name in sorted(level))
            level = self.session.required_by(level)

    def named_pages(self, index: str) -> Iterator[str]:
        """The pages of the public projects that the first check was about."""
        for name in {each.name: None for each in self._request.certain.mentions if not each.url}:
            if self.session.answer(name).project and self.may_store(page := f"{index}{name}/"):
                yield page

    def saw_page(self, url: str, page: Page) -> Name | None:
        """Returns the project, if the page is a project's own."""
        project = self.addresses.learn(url, page)
        if project:
            self.traffic.saw_page(project, url)
            self.private_indexes.saw_page(url, page)
        else:
            self.private_indexes.saw_links(url, page)
        # A quarantined project's page usually lists no file.
        if page.status == "quarantined" and (named := project or self._on_reference(url)):
            self.session.refresh(named)
            found = None if project else self.session.answer(named).project
            if found and found.status == "quarantined":
                self.quarantined.add(named)
        if project and not self._ledger.held(project):  # Else `page_refusal` looks it up at once.
            self.session.prefetch([project])
        return project

    def cool(self, url: str, page: Page, fetch: Fetch) -> Holds:
        """The cooldown is for a public project's page, or one release's in the JSON API."""
        if release := release_of(url):
            is_public = self.is_public_page(urljoin(url, f"../../../simple/{release.name}/"))
            return self.page(page, fetch, release.version) if is_public else Holds()
        if not (self.is_public_page(url) or self._on_mirror(url)):
            return Holds()
        self.holds.saw_page(page)
        holds = self.holds.by_project[page.name] = self.page(page, fetch)
        return holds

    def page_refusal(self, page: Page) -> str | None:
        """A cached release causes no request for a file, so it is judged when its page passes."""
        name, holds = page.name, self.holds.of(page.name)
        if not (entries := self._ledger.held(name)):
            return None
        homes = self.private_indexes.homes(name)
        has_news = homes or holds.has_fix  # The check is what tells the user of a fix.
        if not has_news and name in self._ledger.passed and self.session.is_unchanged(name):
            return None
        listed = {file.version for file in page.installable}
        mentions: list[Requirement] = []
        for entry in entries:
            mention = replace(_cached(entry, self._indexes), homes=homes)
            if entry.version in listed or not entry.version:
                if not holds.hides(entry.version):
                    files = _by_archive(mention, self._ledger.archives(entry))
                    usable = (each for each in files if each.filename not in holds.withheld)
                    mentions += map(holds.noted_on, usable)
            elif homes and not entry.private:
                # It cannot be chosen from this page, but the installer may go on to a public one.
                mentions.append(replace(mention, specifier=""))
        if not mentions or (not homes and set(mentions).issubset(self.admitted())):
            return None
        report = self.file(mentions)
        if report.verdict is Level.BLOCK and not homes:
            self.blocked_in_cache.add(name)
        return self._settle(report, mentions)

    def may_reuse(self, page: str) -> bool:
        """Whether the installer may keep a page that has passed."""
        return self.is_public_page(page) and self.addresses.is_plain(page)

    def may_store(self, page: str) -> bool:
        """For the gate itself: the page of a name that is not private, on the index or a mirror."""
        index, project = canonical(index_of(page)), project_of(page)
        is_public = index == self.reference_url or index in self.session.indexes.mirrors
        return is_public and is_valid_name(project) and not self.session.is_private(project)

    def is_public_page(self, url: str) -> bool:
        project = self._on_reference(url)
        return project is not None and not self.session.is_private(project)

    def _on_reference(self, page: str) -> Name | None:
        there = canonical(index_of(page)) == self.reference_url
        return project if there and is_valid_name(project := project_of(page)) else None

    def _on_mirror(self, page: str) -> Name | None:
        """A public project's page on the installer's own mirror. The reference index dates it."""
        if canonical(index_of(page)) not in self.session.indexes.mirrors:
            return None
        project = project_of(page)
        is_public = is_valid_name(project) and not self.session.is_private(project)
        return project if is_public and self.session.answer(project).project else None

    def _dispensable(self, page: Page, holds: Holds, version: str) -> set[str]:
        return self.holds.dispensable(page, holds, version)

    def _specifiers(self, name: Name) -> list[str]:
        return self.holds.known_specifiers(name)

    # Files

    def refusal(self, url: str, served_as: str = "") -> str | None:
        """Why this file may not pass. `served_as` is the name that a reply gives it."""
        filename = served_as or file_name(url)
        mentions = [
            self._with_origin(self.holds.of(each.name).noted_on(each, filename), url)
            for each in self.addresses.identify(url, served_as)
        ]
        if is_archive(filename):  # And not a release's page in the JSON API.
            mentions = [replace(each, filename=filename) for each in mentions]
        context = self.admitted()
        if not (fresh := [mention for mention in mentions if mention not in context]):
            return None
        report = self.file(fresh)
        if report.verdict not in REFUSED:
            # Before the file passes: a run that is killed must leave nothing unrecorded.
            for each in (mention for mention in fresh if mention.url is None):
                version, private = each.specifier.removeprefix("=="), self._is_teams_own(each)
                self._ledger.add(CachedRelease(each.name, version, private), each.filename)
        return self._settle(report, fresh)

    def expect_needs(self, url: str, names: Sequence[Name]) -> list[str]:
        """Look dependencies up early, if the reference index has named them. Gives their pages."""
        if not any(self._on_reference(link.page) for link in self.addresses.links_to(url)):
            return []
        expected = self.expect([name for name in names if not self._ledger.held(name)])
        return [f"{self.reference_url}{name}/" for name in expected]

    def _with_origin(self, mention: Requirement, url: str) -> Requirement:
        name, pages = mention.name, [link.page for link in self.addresses.links_to(url)]
        if self.private_indexes.is_public_file(name, file_name(url), url, pages):
            return replace(mention, is_public_file=True, homes=self.private_indexes.homes(name))
        return mention

    def _is_teams_own(self, file: Requirement) -> bool:
        session, name = self.session, file.name
        return not file.is_public_file and (session.is_private(name) or bool(session.homes(name)))

    def _known_requirers(self) -> list[Requirement]:
        """What the command names may vouch too, though it is installed already or comes later."""
        return [*self.admitted(), *self._request.written]

    def _settle(self, report: Report, mentions: Sequence[Requirement]) -> str | None:
        with self._lock:
            self.decisions.append((report, [r for r in mentions if r.location.path != _CACHE]))
            if report.verdict not in REFUSED:
                self._admitted.update(dict.fromkeys(mentions))
                return None
        refused = next((p for p in report.packages if p.verdict in REFUSED), None)
        if refused is None:
            return "slopguard could not check everything"
        rules = ", ".join(f.rule for f in refused.findings if f.level in REFUSED)
        return f"slopguard refused {refused.name} ({rules})"

    # Local files, which the installer takes without a request

    @property
    def watches_local_files(self) -> bool:
        return bool(self._request.local_files)

    def local_refusal(
        self, claims: Iterable[ReleaseId], metadata: CoreMetadata | None
    ) -> str | None:
        """Why a release may not pass: it requires a local file that would be refused."""
        if not (local_files := self._request.local_files):
            return None
        if metadata is None:
            local_files.want_all()
        for claim in claims:
            local_files.add_held(claim, metadata)
            local_files.want(claim.name, claim.specifier, (), likely=True)
        return self._judge_local_files()

    def refusal_at_start(self, *, through_cache: bool) -> str | None:
        """For the local files that the installer can reach with no request."""
        local_files = self._request.local_files
        for name in self._ledger.names() if local_files and through_cache else ():
            for entry in self._ledger.held(name):
                lines = self._ledger.requirements(entry)
                metadata = CoreMetadata(tuple(filter(None, lines))) if lines else None
                local_files.add_held(ReleaseId(name, entry.version), metadata)
        return self._judge_local_files()

    def report_local_files(self) -> None:
        if self._doubts_local_files and not self.has_refused:
            taken = self._request.local_files.taken(self._survey().present)
            self._settle(self._check_local(taken), [])

    def _judge_local_files(self) -> str | None:
        """Warnings wait until it is known which files were taken."""
        if not (reached := self._request.local_files.pending()):
            return None
        report = self._check_local(reached)
        if report.verdict in REFUSED:
            refused = tuple(each for each in report.packages if each.verdict in REFUSED)
            return self._settle(replace(report, packages=refused), [])
        self._request.local_files.settle(reached)
        self._doubts_local_files |= report.verdict is not Level.PASS
        return None

    def _check_local(self, files: Iterable[Requirement]) -> Report:
        return self.file([replace(each, indexes=each.indexes + self._indexes) for each in files])

    # What the run has taken

    @property
    def reports(self) -> list[Report]:
        return [report for report, _ in self.decisions]

    @property
    def has_refused(self) -> bool:
        return any(report.verdict in REFUSED for report in self.reports)

    def admitted(self) -> list[Requirement]:
        with self._lock:
            return list(self._admitted)

    def downloaded(self) -> list[Requirement]:
        return [each for each in self.admitted() if each.location.path != _CACHE]

    def cached_versions(self, name: Name) -> list[str]:
        return [entry.version for entry in self._ledger.held(name)]

    def fetched_any(self, names: Collection[Name]) -> bool:
        return self.asked_too_early or any(each.name in names for each in self.downloaded())

    def note_requirements(self) -> None:
        """Tells the ledger of the metadata that has passed, for the log of a later run."""
        for url, text in list(self.traffic.files.items()):
            if text and (metadata := core_metadata(text)):
                for claim in claims_of(file_name(url)):
                    for private in (False, True):  # The ledger has one of the two.
                        entry = CachedRelease(claim.name, claim.version, private)
                        self._ledger.note_requirements(entry, metadata.requirements)


def review(
    ledger: Ledger, names: Iterable[Name], request: InstallRequest, session: Session
) -> list[CachedRelease]:
    """Marks the projects that pass, and returns the releases that would not be admitted."""
    entries = [entry for name in names for entry in ledger.held(name)]
    indexes = tuple(request.inventory.indexes)
    # The team has since taken the name, so the installer must not use the public project's file.
    replaced = {e.name for e in entries if not e.private and _is_only_private(e.name, session)}
    mentions = [
        mention
        for entry in entries
        if entry.name not in replaced
        for mention in _by_archive(_cached(entry, indexes), ledger.archives(entry))
    ]
    packages = session.check(Inventory([*mentions])).packages
    ledger.reviewed |= {package.name: package for package in packages}
    ledger.passed |= {package.name for package in packages if package.verdict is Level.PASS}
    refused = {package.name for package in packages if package.verdict in REFUSED}
    return [entry for entry in entries if entry.name in refused or entry.name in replaced]


def _is_only_private(name: Name, session: Session) -> bool:
    return bool(session.homes(name)) and session.answer(name).project is None


def _cached(entry: CachedRelease, indexes: tuple[str, ...]) -> Requirement:
    """With its origin, since the name may have become private after a public file was admitted."""
    mention = mention_of(ReleaseId(entry.name, entry.version), _CACHE, indexes)
    return replace(mention, is_public_file=not entry.private)


def _by_archive(mention: Requirement, archives: Sequence[str]) -> list[Requirement]:
    """The very files that are cached are judged: one release's files may differ in behaviour."""
    return [replace(mention, filename=each) for each in archives] or [mention]


class _Addresses:
    """Which release each address stands for, from the pages and redirects that have passed."""

    def __init__(self, session: Session, request: InstallRequest) -> None:
        self._session, self._request = session, request
        self._links: dict[tuple[str, str], dict[str, set[Link]]] = {}
        """By host and path, and then by query string."""
        self._unread: deque[tuple[str, Page]] = deque()
        self._plain_pages: set[str] = set()
        self._toolchain: set[str] = set()
        """Where a download of a Python was redirected to."""
        self._lock = threading.RLock()

    def learn(self, address: str, page: Page) -> Name | None:
        """Remember a page, and return its project if it is a project's page."""
        self._unread.append((address, page))
        listed = (claim.name for link in page.links(address) for claim in link.claims())
        return page.name if page.name in listed else None

    def read_pages(self) -> None:
        """A page may have thousands of links. They are wanted only when the installer asks on."""
        with self._lock:
            while self._unread:
                (address, page), is_plain = self._unread[0], True
                for link in page.links(address):
                    self._add(link.url, link)
                    is_plain = is_plain and is_archive(file_name(link.url))
                if is_plain:
                    self._plain_pages.add(address)
                self._unread.popleft()  # Only now, so that no fault can leave its links unknown.

    def is_plain(self, page: str) -> bool:
        """Whether its files can be told by their addresses alone."""
        self.read_pages()
        return page in self._plain_pages

    def saw_redirect(self, url: str, location: str) -> None:
        if self._is_toolchain(url):
            self._toolchain.add(urljoin(url, location))
        for link in self.links_to(url):
            self._add(urljoin(url, location), link)

    def links_to(self, url: str) -> list[Link]:
        """The links to this address; if none has its query string, those with any."""
        address, query = _key(url)
        with self._lock:
            self.read_pages()
            by_query = self._links.get(address, {})
            return sorted(by_query.get(query) or set().union(*by_query.values()))

    def is_file(self, url: str) -> bool:
        name = file_name(url)
        if release_of(url):
            return True
        if urlsplit(url).path.endswith("/") and not claims_of(name):
            return False  # The page of a project with a name like `backports.lzma.tar`.
        return is_archive(name) or any(link.claims() for link in self.links_to(url))

    def is_listed(self, url: str) -> bool:
        """True if a project page linked to this file."""
        links = self.links_to(url)
        return any(claim.name == project_of(link.page) for link in links for claim in link.claims())

    def identify(self, url: str, served_as: str) -> list[Requirement]:
        """The releases that a file may belong to. A Python that the installer fetches is none."""
        if self._is_toolchain(url, served_as):
            return []
        if not served_as and (claim := release_of(url)):
            source = () if on_pypi(url) else (urljoin(url, "../../../simple/"),)
            return [mention_of(claim, f"{claim.name} {claim.version}", source)]
        name = served_as or file_name(url)
        links = self.links_to(url)
        mentions = [mention for link in links for mention in self._listed(link)]
        # A direct address, or a redirect to another name. It may be anybody's file, so the
        # reference index's word counts only if it has the project.
        if not mentions or not any(file_name(link.url) == name for link in links):
            known = {mention.name for mention in mentions}
            source = () if on_pypi(url) else (urljoin(url, "."),)
            claims = [claim for claim in claims_of(name) if claim.name not in known]
            mentions += [mention_of(claim, name, source) for claim in claims]
        return list(dict.fromkeys(mentions)) or [self._nameless(url, name)]

    def _add(self, url: str, link: Link) -> None:
        address, query = _key(url)
        with self._lock:
            self._links.setdefault(address, {}).setdefault(query, set()).add(link)

    def _is_toolchain(self, url: str, served_as: str = "") -> bool:
        pattern = self._request.toolchain
        if pattern is None or self.links_to(url):
            return False
        if served_as or url not in self._toolchain:
            return pattern.fullmatch(served_as or file_name(url)) is not None
        return not claims_of(name := file_name(url)) or pattern.fullmatch(name) is not None

    def _listed(self, link: Link) -> Iterable[Requirement]:
        indexes = tuple(self._request.inventory.indexes)
        if not self._session.indexes.knows(index := index_of(link.page)):
            indexes = (*indexes, index)
        return (mention_of(claim, file_name(link.url), indexes) for claim in link.claims())

    def _nameless(self, url: str, name: str) -> Requirement:
        address = url.partition("?")[0]
        named = (r for r in self._request.written if r.url and file_name(r.url) == name)
        unnamed = mention_of(ReleaseId(Name(address), ""), name or address)
        return next(named, replace(unnamed, url=address))


def _key(url: str) -> tuple[tuple[str, str], str]:
    """The same for every spelling of an address. Scheme and port are left out on purpose."""
    parts = urlsplit(url)
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/")).removesuffix(".metadata")
    return (parts.hostname or "", path), unquote(parts.query).removesuffix(".metadata")
