"""Pages that take little memory while they are kept. Some projects list 20,000 files."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext

from slopguard.core.model import Name
from slopguard.core.versions import claim_for
from slopguard.index.pages import File, Page

LARGE_BYTES = 1 << 20
"""A page of this size takes several times as much while it is parsed or rendered."""
_parsing = threading.Lock()


def in_turn(
    size: int, lock: AbstractContextManager[object] = _parsing
) -> AbstractContextManager[object]:
    """Large pages are worked on one at a time. Under the GIL that is no slower."""
    return lock if size > LARGE_BYTES else nullcontext()


class PackedPage(Page):
    """Holds each release's files as JSON text, and unpacks them for each use."""

    def __init__(self, name: Name, releases: Mapping[str, str], status: str = "active") -> None:
        self.name, self.releases, self.status, self._fault = name, releases, status, ""
        self.size = sum(map(len, releases.values()))

    @classmethod
    def of(cls, page: Page) -> "PackedPage":
        releases: dict[str, list[File]] = {}
        for file in page.files:
            releases.setdefault(file.version, []).append(file)
        packed = {version: json.dumps(files) for version, files in releases.items()}
        return cls(page.name, packed, page.status)

    @property
    def files(self) -> list[File]:  # type: ignore[override]
        return [file for version in self.releases for file in self.release(version).files]

    @property
    def installable(self) -> list[File]:
        return [file for file in self.files if file.version]

    def release(self, version: str) -> Page:
        files = map(File._make, json.loads(self.releases.get(version, "[]")))
        return Page(self.name, files, self.status)


class FilesByName(Mapping[str, File]):
    """Of a page that lists only installable files."""

    def __init__(self, page: PackedPage) -> None:
        self._page = page

    def __getitem__(self, filename: str) -> File:
        claim = claim_for(self._page.name, filename)
        files = self._page.release(claim.version).files if claim else []
        return {file.filename: file for file in files}[filename]

    def __iter__(self) -> Iterator[str]:
        return (file.filename for file in self._page.files)

    def __len__(self) -> int:
        return len(self._page.files)

    def __bool__(self) -> bool:
        return bool(self._page.releases)
