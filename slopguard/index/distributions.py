"""A project's files, and what each requires: from the cache, else from the index."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from packaging.version import Version

from slopguard.core.model import Name, Project, Release
from slopguard.core.versions import claim_for
from slopguard.index.caching import compress, decompress
from slopguard.index.discovery import Index
from slopguard.index.lookups import Lookups
from slopguard.index.replies import NoAnswer, Reply, UnusableError

if TYPE_CHECKING:
    from slopguard.index.downloads import FileLink
    from slopguard.index.pages import File
    from slopguard.readers.manifests.metadata import CoreMetadata

_INSTALLABLE = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar")


class PageState(NamedTuple):
    """One index's page on a project."""

    source: Index
    name: Name
    private: bool
    state: str
    """A digest of the files that it lists, so that a changed page misses the cache."""
    versions: tuple[str, ...] = ()
    """If any are named, it stands for their files alone."""

    @classmethod
    def of(
        cls, index: Index, project: Project, private: bool, releases: Sequence[Release] = ()
    ) -> PageState:
        files = [(e.name_digests, e.digests, e.yanked) for e in releases or project.releases]
        state = hashlib.sha256(repr(files).encode()).hexdigest()
        return cls(index, project.name, private, state, tuple(each.version for each in releases))

    @property
    def key(self) -> str:
        return " ".join((self.name, self.state, *self.versions))


class Distribution(NamedTuple):
    """One file of a page. Addresses may hold tokens, and are never stored."""

    page: PageState
    filename: str
    version: str
    requires_python: str
    yanked: bool
    sha256: str
    uploaded: float | None = None

    @property
    def name(self) -> Name:
        return self.page.name

    @property
    def source(self) -> Index:
        return self.page.source

    @property
    def key(self) -> str:
        # Without a hash, only an unchanged page says that the file is the same.
        return f"{self.filename} {self.sha256 or self.page.state}"


_Wanted = TypeVar("_Wanted", PageState, Distribution)


class Distributions:
    """For one run. What is not cached is fetched side by side."""

    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._pages: dict[PageState, tuple[str, list[File]]] = {}
        self._files: dict[PageState, list[Distribution] | NoAnswer] = {}
        self._declared: dict[Distribution, CoreMetadata] = {}

    def files(
        self, pages: Collection[PageState]
    ) -> Mapping[PageState, list[Distribution] | NoAnswer]:
        missing = [each for each in pages if each not in self._files]
        for page, rows in self._load("files", missing, self._list).items():
            failed = isinstance(rows, NoAnswer)
            self._files[page] = rows if failed else [Distribution(page, *row) for row in rows]
        return {each: self._files[each] for each in pages}

    def declared(self, files: Collection[Distribution]) -> Mapping[Distribution, CoreMetadata]:
        from slopguard.readers.manifests.metadata import CoreMetadata

        missing = [each for each in files if each not in self._declared]
        for file, row in self._load("requires", missing, self._read).items():
            if isinstance(row, NoAnswer):
                self._declared[file] = CoreMetadata(doubt=f"could not be read: its host {row}")
            else:
                self._declared[file] = CoreMetadata(tuple(row[0]), *row[1:])
        return {each: self._declared[each] for each in files}

    def link(self, wanted: Distribution, deadline: float) -> FileLink:
        """Raises NoAnswer."""
        from slopguard.index.downloads import link_to  # A cached run opens no archive.

        address, files = self._page(wanted.page, deadline)
        file = next((each for each in files if each.filename == wanted.filename), None)
        if file is None or (link := link_to(wanted.source, address, file)) is None:
            raise NoAnswer("gives no usable address for it")
        return link

    def _load(
        self, kind: str, wanted: list[_Wanted], fetch: Callable[[_Wanted, float], object]
    ) -> dict[_Wanted, Any]:
        found: dict[_Wanted, Any] = {}
        stored = self._lookups.stored
        for index in dict.fromkeys(each.source for each in wanted):
            asked = dict.fromkeys(each for each in wanted if each.source == index)
            entries = stored.get(index, kind, [each.key for each in asked])
            found |= {each: decompress(entries[each.key]) for each in asked if each.key in entries}
            for each, result in self._lookups.ask(index, asked.keys() - found.keys(), fetch):
                found[each] = result
                if not isinstance(result, NoAnswer):
                    stored.add(index, kind, each.key, compress(result))
        return found

    def _page(self, page: PageState, deadline: float) -> tuple[str, list[File]]:
        if page not in self._pages:
            self._pages[page] = self._lookups.files(page.source, page.name, page.private, deadline)
        return self._pages[page]

    def _list(self, page: PageState, deadline: float) -> list[tuple[object, ...]]:
        rows: list[tuple[object, ...]] = []
        versions = set(map(Version, page.versions))
        files = self._page(page, deadline)[1]
        if versions:
            files = [
                each for each in files if not each.version or Version(each.version) in versions
            ]
        # Only its date tells a file that came late from the others of its release.
        if versions and len(files) > len(versions) and not page.source.is_local:
            files = self._lookups.remote(page.source).dated(page.name, files, deadline)
        for file in files:
            claim = claim_for(page.name, file.filename)
            if claim and claim.version and (page.versions or file.filename.endswith(_INSTALLABLE)):
                # In a page's link, a token may stand where the hash would.
                sha256 = file.sha256 if len(file.sha256) == 64 else ""
                release = (file.filename, claim.version, file.requires_python)
                rows.append((*release, file.yanked, sha256, file.uploaded))
        if not rows:
            raise NoAnswer("lists no wheel or sdist of it")
        return rows

    def _read(self, wanted: Distribution, deadline: float) -> tuple[object, ...]:
        from slopguard.index.downloads import read_metadata

        def get(url: str, headers: Mapping[str, str], **options: Any) -> Reply:
            remote = self._lookups.remote(wanted.source, wanted.page.private)
            return remote.file(url, headers, deadline, **options)

        try:
            found = read_metadata(self.link(wanted, deadline), get)
        except UnusableError as error:  # Not cached: the index may mend it.
            raise NoAnswer(f"has no usable copy: the file {error}") from None
        return found.requirements, found.requires_python, found.doubt
