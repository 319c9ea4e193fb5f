"""Tells the installer's public indexes from its private ones, and notes what those offer it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, unquote, urlsplit

from slopguard.core.model import (
    Answer,
    Home,
    Metadata,
    Name,
    Outcome,
    Project,
    is_valid_name,
    normalise,
)
from slopguard.core.versions import claims_of, file_name, name_digest, version_order
from slopguard.index.discovery import Index, canonical, is_pypi_host
from slopguard.index.folders import path_of
from slopguard.index.pages import File, Page, index_of, project_of
from slopguard.index.replies import NoAnswer
from slopguard.installers.local_files import metadata_of, offers
from slopguard.store.catalogue import catalogue

if TYPE_CHECKING:
    from slopguard.session import Session

# The folders beside the Simple API in which the next part of the path is a project's name.
_APIS = ("simple", "+simple", "pypi", "project", "integrity")


class PrivateIndexes:
    """Those that only a command or a project names count too, though slopguard never asks them."""

    def __init__(self, session: Session, named: Sequence[str]) -> None:
        self._session = session
        self._reference = reference = session.indexes.reference
        self._trusted = [index.url for index in session.indexes.trusted]
        others = [url for url in map(canonical, named) if url and url != reference.url]
        remote = [url for url in others if not (url.startswith("file:") or on_pypi(url))]
        self._others = [url for url in (*self._trusted, *remote) if url != reference.url]
        links = dict.fromkeys([*session.indexes.find_links, *others])
        self._folders = [url for url in links if url.startswith("file:")]
        # A company's only index holds its own projects too. Beside another, it mirrors PyPI.
        self._reference_is_public = bool(self._others) and reference.url not in self._trusted
        self._replies: dict[Name, dict[str, Page | str]] = {}
        """By index, its page, or why there is none."""
        self._linked: dict[str, dict[Name, list[File]]] = {}
        """The files on each find-links page."""
        self._offers = cache(lambda folder: list(offers(folder)))

    def secret_in(self, url: str) -> Name | None:
        """The name under `private` that this request would give away to a public index."""
        parts = urlsplit(url)
        if on_pypi(url):
            path = parts.path
        elif self._reference_is_public and (rest := self._below_reference(url)) is not None:
            path = rest
        else:
            return None
        match [each for each in unquote(path).split("/") if each]:
            case [api, name, *_] if api in _APIS:
                names = [name]
            case _:
                names = " ".join(parse_qs(parts.query).get("q", ())).split()
        valid = map(normalise, filter(is_valid_name, names))
        return next(filter(self._session.is_private, valid), None)

    def is_public_file(self, name: Name, filename: str, url: str, listed_on: Sequence[str]) -> bool:
        """`listed_on` has the pages that link to it. A lock leads to a file without any."""
        if any(map(on_pypi, [url, *listed_on])):
            return True
        indexes = {canonical(index_of(page)) for page in listed_on}

        def has_it(index: Index) -> bool:
            return index.url in indexes if listed_on else self._keeps_files_at(index, url)

        session, is_private = self._session, self._session.is_private(name)
        if has_it(self._reference):
            return not is_private or self._reference_is_public
        if not any(has_it(each) and session.is_mirror(each) for each in session.indexes.trusted):
            return False
        if not is_private:
            return True
        # A mirror may serve the team's own projects too, unless they live elsewhere.
        own = [each.answer.project for each in session.homes(name) if each.answer.project]
        listed = (release.name_digests for project in own for release in project.releases)
        return bool(own) and not any(name_digest(filename) in each for each in listed)

    def saw_reply(self, url: str, reply: Page | str) -> None:
        """`reply` is a project's page, or why there is none."""
        index = canonical(index_of(url))
        if index and index != self._reference.url and not on_pypi(url):
            self._replies.setdefault(project_of(url), {})[index] = reply

    def saw_links(self, url: str, page: Page) -> None:
        """A page that is no project's own may be a find-links page."""
        if on_pypi(url) or canonical(index_of(url)) == self._reference.url:
            return
        files: dict[Name, list[File]] = {}
        for link in page.links(url):
            file = File(file_name(link.url))
            for claim in claims_of(file.filename):
                files.setdefault(claim.name, []).append(file)
        self._linked[url] = files

    def forget(self, url: str) -> None:
        """An installer tries again, with credentials for one, and the last reply counts."""
        self._replies.get(project_of(url), {}).pop(canonical(index_of(url)) or "", None)

    def homes(self, name: Name) -> tuple[Home, ...]:
        """What the installer has had on this name from private indexes and folders."""
        linked = self._in_find_links(name)
        held = (each for each in linked if each.answer.project and each.answer.project.releases)
        return (*self._on_pages(name), *held)

    def _on_pages(self, name: Name) -> Iterator[Home]:
        trusted = {index.url: index for index in self._session.indexes.trusted}
        for url, reply in list(self._replies.get(name, {}).items()):
            if url in trusted and self._session.is_mirror(trusted[url]):
                continue
            label = urlsplit(url).netloc
            if isinstance(reply, str):
                yield Home(label, url, Answer(Outcome.UNKNOWN, reason=f"{label} {reply}"))
                continue
            with suppress(NoAnswer):
                if (project := reply.project()).releases:
                    yield Home(label, url, Answer(Outcome.FOUND, project))

    def _in_find_links(self, name: Name) -> Iterator[Home]:
        """Popular projects are left out: folders are full of them, and are slow to list."""
        if catalogue().rank(name) is not None:
            return
        for url in self._folders:
            folder = path_of(url)
            with suppress(OSError, NoAnswer):  # pip passes over it too.
                offered = chain(self._offers(folder), offers(folder / name))
                if paths := sorted({path for claim, path in offered if claim.name == name}):
                    found = Answer(Outcome.FOUND, _project_in(name, paths))
                    yield Home(str(folder), url, found, is_folder=True)
        for url, files in list(self._linked.items()):
            with suppress(NoAnswer):
                if name in files:
                    project = Page(name, files[name]).project()
                    found = Answer(Outcome.FOUND, project)
                    yield Home(urlsplit(url).netloc, url, found, is_folder=True)

    def _below_reference(self, url: str) -> str | None:
        """The path as it would be on PyPI. One host may serve private indexes as well."""
        address, simple = canonical(url) or "", self._reference.url
        if any(address.startswith(each) and not simple.startswith(each) for each in self._others):
            return None
        if address.startswith(simple):
            return "simple/" + address.removeprefix(simple).removeprefix("+simple/")
        base = simple.removesuffix("simple/").removesuffix("+")
        return address.removeprefix(base) if address.startswith(base) else None

    def _keeps_files_at(self, index: Index, url: str) -> bool:
        """Of the indexes on the file's host, it is the one whose address is nearest."""
        address = canonical(url) or ""

        def nearness(other: str) -> int:
            pairs = zip(other.split("/"), address.split("/"), strict=False)
            return next((n for n, (one, two) in enumerate(pairs) if one != two), other.count("/"))

        rivals = [each for each in (self._reference.url, *self._others) if each != index.url]
        # Two parts are the scheme's, and the third is the host.
        return nearness(index.url) > max([2, *map(nearness, rivals)])


def _project_in(name: Name, paths: Sequence[Path]) -> Project:
    """With the digests and the summary, which tell a copy of a public project from a namesake."""
    import hashlib

    files = []
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        files.append(File(path.name, hashes={"sha256": digest}))
    project = Page(name, files).project()
    read = filter(None, map(metadata_of, paths))
    described = [Metadata(each.version, summary=each.summary) for each in read]
    latest = max(described, key=lambda each: version_order(each.version), default=None)
    return project._replace(latest=latest)


def on_pypi(url: str) -> bool:
    return is_pypi_host(urlsplit(url).hostname or "")
