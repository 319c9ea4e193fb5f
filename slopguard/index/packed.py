"""Pages that take little memory while they are kept. Some projects list 20,000 files."""

import json
import sys
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property

from slopguard.core.model import Name
from slopguard.core.versions import claim_for
from slopguard.index.pages import File, Page

LARGE_BYTES = 1 << 20
"""A page of this size takes several times as much while it is parsed or rendered."""
_PACKING_RATIO = 4
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_TURN_SECONDS = 2
_parsing, _unpacked = threading.Lock(), threading.Lock()


@contextmanager
def turn_to_parse(body: bytes) -> Iterator[None]:
    """Large pages are worked on one at a time. Under the GIL that is no slower."""
    with ExitStack() as turn:
        if len(body) > LARGE_BYTES:
            turn.enter_context(_parsing)
            # Not for ever: whoever renders a page may be waiting for this one.
            if _unpacked.acquire(timeout=_TURN_SECONDS):
                turn.callback(_unpacked.release)
        yield


def turn_to_render(page: "PackedPage") -> AbstractContextManager[object]:
    return _unpacked if page.size * _PACKING_RATIO > LARGE_BYTES else nullcontext()


def give_memory_back() -> None:
    """For a server. glibc would keep what a large page took, and do so for each thread."""
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
            mallopt(_M_MMAP_THRESHOLD, 512 << 10)


class PackedPage(Page):
    """Holds each release's files as compressed JSON, and unpacks them for each use."""

    def __init__(self, name: Name, releases: Mapping[str, bytes], status: str = "active") -> None:
        self.name, self.releases, self.status, self._fault = name, releases, status, ""
        self.size = sum(map(len, releases.values()))

    @classmethod
    def of(cls, page: Page) -> "PackedPage":
        releases: dict[str, list[File]] = {}
        for file in page.files:
            releases.setdefault(file.version, []).append(file)
        packed = {
            version: zlib.compress(json.dumps(each).encode(), 1)
            for version, each in releases.items()
        }
        return cls(page.name, packed, page.status)

    @property
    def files(self) -> list[File]:  # type: ignore[override]
        return [file for version in self.releases for file in self.release(version).files]

    @property
    def installable(self) -> list[File]:
        return [file for file in self.files if file.version]

    @cached_property
    def last_upload(self) -> float | None:
        return max(filter(None, (self.release(v).last_upload for v in self.releases)), default=None)

    def release(self, version: str) -> Page:
        packed = self.releases.get(version)
        rows = json.loads(zlib.decompress(packed)) if packed else ()
        return Page(self.name, map(File._make, rows), self.status)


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
