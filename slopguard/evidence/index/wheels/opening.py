"""From a release to its open wheel. A cached scan never loads this."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from slopguard.core.model import Name
from slopguard.evidence.index import local
from slopguard.evidence.index.discovery import Index
from slopguard.evidence.index.replies import NoAnswer, Reply
from slopguard.evidence.index.wheels.archive import Archive
from slopguard.evidence.index.wheels.limits import UnusableError
from slopguard.evidence.index.wheels.links import WheelLink, choose
from slopguard.evidence.index.wheels.sources import open_file, open_remote

if TYPE_CHECKING:
    from slopguard.evidence.index.remote import Remote


class Opener:
    """Raises NoAnswer and UnusableError. Not thread-safe."""

    def __init__(
        self, index: Index, name: Name, version: str, remote: Callable[[Index], Remote]
    ) -> None:
        self._index = index
        self._name = name
        self._version = version
        self._remote = remote
        self._link: WheelLink | None = None
        self._archive: Archive | None = None
        self.deadline = 0.0

    def link(self) -> WheelLink:
        if self._link is None:
            if self._index.is_local:
                page, files = local.read_files(self._index, self._name)
            else:
                page, files = self._remote(self._index).files(self._name, self.deadline)
            self._link = choose(self._index, page, files, self._name, self._version)
        if self._link is None:
            raise UnusableError("has no usable address on the index")
        return self._link

    def describe(self) -> tuple[dict[str, int], list[str] | None]:
        """The size of each file, and the declared import names."""
        archive = self._open()
        return archive.sizes, archive.import_names()

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return self._open().read(paths)

    def _open(self) -> Archive:
        if self._archive is None:
            link = self.link()
            try:
                if link.url.startswith("file:"):
                    source = open_file(local.path_of(link.url))
                else:
                    source = open_remote(self._get, link.sha256)
            except OSError as error:
                raise NoAnswer(f"could not be read ({error.strerror})") from None
            self._archive = Archive(source)
        return self._archive

    def _get(self, headers: Mapping[str, str], limit: int) -> Reply:
        return self._remote(self._index).file(self.link().url, headers, limit, self.deadline)
