"""Opens a release's archive: by range requests, from one capped download, or from a folder."""

from __future__ import annotations

import bisect
import hashlib
import io
import re
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple, Protocol, cast
from urllib.parse import urljoin, urlsplit

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from slopguard.core.model import Name
from slopguard.index.archives import (
    ZIPS,
    ByteSource,
    ZipArchive,
    archive_in,
    is_known_format,
    metadata_in,
)
from slopguard.index.discovery import Index
from slopguard.index.folders import path_of
from slopguard.index.pages import File
from slopguard.index.replies import (
    MAX_DOWNLOAD,
    MAX_MEMBER,
    MIB,
    NoAnswer,
    Reply,
    TooLarge,
    UnusableError,
    refusal,
)
from slopguard.index.workers import Workers
from slopguard.readers.manifests.metadata import MUST_BE_BUILT, CoreMetadata, core_metadata

# Holds the end record with the longest comment, and mostly the directory and METADATA too.
_TAIL = 96 * 1024
_CHEAPER_THAN_A_REQUEST = 64 * 1024
_FEW_REQUESTS = 6
_MOST_WASTE = 8 * MIB
_LONGEST_RANGE = 4 * MIB
_RANGES_AT_ONCE = 4
_LONGEST_WAIT = 3600.0  # Each request has a deadline of its own.
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18})")
_RANGE_REFUSED = (400, 405, 416, 501)
_NOT_SERVED = (403, 404, 410, 451)
_PLAIN_NAME = re.compile(r"[\w.!+-]{1,250}\.whl", re.ASCII)
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")


class NoCopyError(UnusableError):
    """It is the host's fault and not the file's, so the index may mend it."""


class Get(Protocol):
    def __call__(
        self, url: str, headers: Mapping[str, str], *, limit: int, into: IO[bytes] | None = None
    ) -> Reply:
        """Takes at most `limit` bytes, as the reply's body or `into` a file. Raises NoAnswer."""


class FileLink(NamedTuple):
    filename: str
    url: str
    sha256: str = ""
    has_metadata: bool = False
    """The index serves its core metadata apart (PEP 658)."""
    size: int | None = None

    @property
    def key(self) -> str:
        # The query is left out: it is often a signature that differs on each request.
        address = f"{self.filename} {self.url.partition('?')[0]}"
        return self.sha256 or f"at-{hashlib.sha256(address.encode(errors='replace')).hexdigest()}"


def link_to(index: Index, page: str, file: File) -> FileLink | None:
    """None if the page gives no address that may be contacted."""
    schemes = ("http", "https", "file") if index.is_local else ("http", "https")
    try:
        url = urlsplit(urljoin(page, file.url))
    except ValueError:
        return None
    if not (file.url and url.scheme in schemes and (url.hostname or url.scheme == "file")):
        return None
    bare = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl()
    sha256 = file.sha256.lower() if _SHA256.fullmatch(file.sha256) else ""
    return FileLink(file.filename, bare, sha256, file.has_metadata, file.size)


def read_metadata(link: FileLink, get: Get, *, with_build: bool = False) -> CoreMetadata:
    """Of a wheel or an sdist, with as little fetched as will do. Raises as `open_source` does."""
    is_sdist = not link.filename.endswith(".whl")
    if link.has_metadata and not (link.url.startswith("file:") or (is_sdist and with_build)):
        path, mark, query = link.url.partition("?")
        # Some mirrors announce the metadata file, but do not have it.
        with suppress(TooLarge):
            reply = get(f"{path}.metadata{mark}{query}", {}, limit=MAX_MEMBER)
            if reply.status == 200 and (found := core_metadata(reply.body, is_sdist=is_sdist)):
                return found
    if not is_known_format(link.filename):
        return CoreMetadata(doubt=MUST_BE_BUILT)
    archive = archive_in(link.filename, open_source(link, get))
    return metadata_in(archive, is_sdist=is_sdist, with_build=with_build)


def local_metadata(wheel: Path) -> CoreMetadata:
    """Raises UnusableError and OSError."""
    return metadata_in(ZipArchive(_open_file(wheel)), is_sdist=False)


def open_source(
    link: FileLink, get: Get, *, whole_up_to: int = 0, limit: int | None = None
) -> ByteSource:
    """A zip of more than `whole_up_to` bytes is fetched in parts, if its host allows.

    A file that is fetched whole must be within `limit`, and have the hash that the index gives.
    Raises NoAnswer, and UnusableError if asking again would not help.
    """
    limit = limit or MAX_DOWNLOAD
    try:
        if link.url.startswith("file:"):
            return _open_file(path_of(link.url))
        # Only a zip has a directory that tells which ranges to ask for.
        if not link.filename.lower().endswith(ZIPS) or 0 < (link.size or 0) <= whole_up_to:
            return _download(link, get, limit)
        return _open_remote(link, get, whole_up_to, limit)
    except OSError as error:
        raise NoAnswer(f"could not be read ({error.strerror})") from None


def choose_wheel(
    index: Index, name: Name, version: str, page: str, files: Iterable[File]
) -> FileLink:
    """The same one on every machine, so that a laptop and CI agree. Raises UnusableError."""
    ranked = []
    for file in (each for each in files if _PLAIN_NAME.fullmatch(each.filename)):
        with suppress(ValueError):
            its_name, its_version, _, tags = parse_wheel_filename(file.filename)
            is_wanted = (str(its_name), its_version) == (name, Version(version))
            if is_wanted and (link := link_to(index, page, file)):
                ranked.append((not file.yanked, max(map(_preference, tags)), link))
    if not ranked:
        raise UnusableError("has no usable address on the index")
    return max(ranked)[2]


class StoredFile:
    """A `ByteSource` on disk, or in memory."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        """By default an empty one, which moves to a nameless temporary file as it grows."""
        self.file = file or tempfile.SpooledTemporaryFile(MIB)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @property
    def size(self) -> int:
        return self.file.seek(0, 2)

    def fetch(self, start: int, end: int) -> bytes:
        self.file.seek(start)
        return self.file.read(end - start)

    def expect(self, spans: Sequence[tuple[int, int]]) -> None:
        pass


class _Ranged:
    """A `ByteSource` that makes range requests, and keeps what they bring."""

    def __init__(self, url: str, get: Get, first: Reply) -> None:
        self._url, self._get = url, get
        self._stored = StoredFile()
        self._blocks: list[tuple[int, int, int]] = []
        """The start and end of each, and where it is stored."""
        self._tail_start, end, self.size = _range_of(first)
        self._tail = first.body
        if end < self.size:
            self._tail_start = max(0, self.size - _TAIL)
            self._tail = self._request(self._tail_start, self.size)

    def fetch(self, start: int, end: int) -> bytes:
        in_tail = self._tail[max(0, start - self._tail_start) : max(0, end - self._tail_start)]
        if start >= (end := min(end, self._tail_start)):
            return in_tail
        if (place := self._place_of(start, end)) is not None:
            return self._stored.fetch(place, place + end - start) + in_tail
        return self._store(start, self._request(start, end)) + in_tail

    def expect(self, spans: Sequence[tuple[int, int]]) -> None:
        cut = ((start, min(end, self._tail_start)) for start, end in spans)
        missing = [each for each in cut if each[0] < each[1] and self._place_of(*each) is None]

        def request(span: tuple[int, int], deadline: float) -> bytes | UnusableError:
            try:
                return self._request(*span)
            except UnusableError as error:
                return error

        ranges = Workers(_RANGES_AT_ONCE).run(_joined(missing), request, _LONGEST_WAIT)
        for (start, _), result in ranges:
            if isinstance(result, Exception):
                raise result
            self._store(start, result)

    def _store(self, start: int, data: bytes) -> bytes:
        bisect.insort(self._blocks, (start, start + len(data), self._stored.size))
        self._stored.file.write(data)
        return data

    def _place_of(self, start: int, end: int) -> int | None:
        # Only the nearest: one that overlaps it is rare, and costs no more than a request.
        if nearest := bisect.bisect(self._blocks, (start + 1,)):
            first, last, place = self._blocks[nearest - 1]
            return place + start - first if end <= last else None
        return None

    def _request(self, start: int, end: int) -> bytes:
        try:
            reply = self._get(self._url, {"Range": f"bytes={start}-{end - 1}"}, limit=end - start)
        except TooLarge:
            raise NoAnswer("sent more than the range that was asked for") from None
        if reply.status != 206:
            raise _failure(reply.status)
        if _range_of(reply) != (start, end, self.size):
            raise NoAnswer("sent another range than was asked for")
        return reply.body


def _open_file(path: Path) -> ByteSource:
    if not path.is_file():
        raise NoCopyError("is not in the index's folder")
    return StoredFile(path.open("rb"))


def _open_remote(link: FileLink, get: Get, whole_up_to: int, limit: int) -> ByteSource:
    # Some storage services take ranges, but none that is counted from the end.
    for wanted in (f"-{_TAIL}", "0-0"):
        try:
            reply = get(link.url, {"Range": f"bytes={wanted}"}, limit=MIB)
        except TooLarge:
            continue
        if reply.status == 206:
            parts = _Ranged(link.url, get, reply)
            if parts.size > whole_up_to:
                return parts
            return _verified(link, 200, StoredFile(io.BytesIO(parts.fetch(0, parts.size))))
        if reply.status not in _RANGE_REFUSED:
            return _verified(link, reply.status, StoredFile(io.BytesIO(reply.body)))
    return _download(link, get, limit, ", and its host refuses range requests")


def _download(link: FileLink, get: Get, limit: int, why_whole: str = "") -> ByteSource:
    stored = StoredFile()
    try:
        return _verified(link, get(link.url, {}, limit=limit, into=stored.file).status, stored)
    except TooLarge:
        raise UnusableError(f"is larger than {limit // MIB} MiB{why_whole}") from None


def _verified(link: FileLink, status: int, stored: StoredFile) -> ByteSource:
    if status != 200:
        raise _failure(status)
    stored.file.seek(0)
    file = cast("io.BufferedIOBase", stored.file)
    if link.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != link.sha256:
        raise NoCopyError("does not have the hash that the index gives")
    return stored


def _failure(status: int) -> Exception:
    if status in _NOT_SERVED:
        return NoCopyError(f"is not served (HTTP {status})")
    return refusal(status)


def _range_of(reply: Reply) -> tuple[int, int, int]:
    """Its start and end, and the size of the whole."""
    if found := _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", "")):
        start, last, size = map(int, found.groups())
        if start <= last < size and len(reply.body) == last + 1 - start:
            return start, last + 1, size
    raise NoAnswer("sent a malformed range")


def _joined(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Bridges the narrowest gaps, until few requests are left or too much would be wasted."""
    gaps = sorted((after[0] - before[1], after[0]) for before, after in pairwise(spans))
    bridged: set[int] = set()
    waste = 0
    for width, start in gaps:
        waste += width
        are_few = len(spans) - len(bridged) <= _FEW_REQUESTS
        if width > _CHEAPER_THAN_A_REQUEST and (are_few or waste > _MOST_WASTE):
            break
        bridged.add(start)
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        extends = start in bridged and end - joined[-1][0] <= _LONGEST_RANGE
        joined.append((joined.pop()[0] if extends else start, end))
    return joined


def _preference(tag: Tag) -> tuple[int, ...]:
    return (
        tag.interpreter.startswith(("py3", "cp3")),
        tag.platform == "any",
        tag.platform.startswith("manylinux"),
        tag.platform.endswith("x86_64"),
        len(tag.interpreter),  # cp310 is later than cp39.
    )
