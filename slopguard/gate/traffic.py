"""What has passed through the proxy in this run, and which release each address stands for."""

import posixpath
import re
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import unquote, urljoin, urlsplit

from slopguard.core.model import Name, Requirement
from slopguard.core.versions import ReleaseId, claims_of, file_name, is_archive, release_of
from slopguard.gate.admission import mention_of
from slopguard.gate.private_indexes import on_pypi
from slopguard.index.pages import Link, Page, index_of, project_of
from slopguard.installers.plan import Plan
from slopguard.session import Session

_TOOLCHAIN = re.compile(
    r"(?:cpython-\d[^-]*|graalpy\w*-[\d.]+|ruff|ty)"
    r"-(?:x86_64|aarch64|i686|arm|ppc64|powerpc|s390x|riscv64|linux|macos|windows)[\w.-]*"
    r"|pypy\d[\d.]*-v\d[\w.-]*|(?:pyodide-)?xbuildenv-[\w.]+"
)
"""The file names of the Pythons, formatter and type checker that uv downloads for itself."""


class Traffic:
    """What the installer asked for. Noting it is all that an install without a block pays."""

    def __init__(self) -> None:
        self.pages: dict[Name, dict[str, None]] = {}
        self.files: dict[str, bytes] = {}
        """The admitted addresses, each with its body if that is metadata."""
        self.releases: dict[ReleaseId, bytes] = {}
        """The releases that those belong to, each with its metadata if that passed."""
        self.unreachable: dict[str, str] = {}
        """By host, why it could not be reached."""
        self._logins: dict[tuple[str, str], bytes] = {}

    def saw_request(self, url: str, authorization: bytes) -> None:
        self._logins[urlsplit(url)[:2]] = authorization

    def saw_page(self, project: Name, url: str) -> None:
        self.pages.setdefault(project, {})[url] = None

    def saw_file(self, url: str, metadata: bytes = b"") -> None:
        if metadata or url not in self.files:
            self.files[url] = metadata
        for release in [named] if (named := release_of(url)) else claims_of(file_name(url)):
            if metadata or release not in self.releases:
                self.releases[release] = metadata

    def login_for(self, url: str) -> dict[str, str]:
        """The Authorization header that the installer last sent to that scheme and host, if any."""
        login = self._logins.get(urlsplit(url)[:2])
        return {"Authorization": login.decode("latin-1")} if login else {}


class Addresses:
    """Which release each address stands for, from the pages and redirects that have passed."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self._session, self._plan = session, plan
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
        if not self._plan.fetches_python or self.links_to(url):
            return False
        if served_as or url not in self._toolchain:
            return _TOOLCHAIN.fullmatch(served_as or file_name(url)) is not None
        return not claims_of(name := file_name(url)) or _TOOLCHAIN.fullmatch(name) is not None

    def _listed(self, link: Link) -> Iterable[Requirement]:
        indexes = tuple(self._plan.request.inventory.indexes)
        if not self._session.indexes.knows(index := index_of(link.page)):
            indexes = (*indexes, index)
        return (mention_of(claim, file_name(link.url), indexes) for claim in link.claims())

    def _nameless(self, url: str, name: str) -> Requirement:
        address = url.partition("?")[0]
        named = (r for r in self._plan.request.written if r.url and file_name(r.url) == name)
        unnamed = mention_of(ReleaseId(Name(address), ""), name or address)
        return next(named, replace(unnamed, url=address))


def _key(url: str) -> tuple[tuple[str, str], str]:
    """The same for every spelling of an address. Scheme and port are left out on purpose."""
    parts = urlsplit(url)
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/")).removesuffix(".metadata")
    return (parts.hostname or "", path), unquote(parts.query).removesuffix(".metadata")
