"""Reads untrusted wheels and sdists, and their metadata.

`zipfile` and `tarfile` parse them; this bounds what those may ask for and hand back.
"""

from __future__ import annotations

import re
import struct
import tarfile
import tomllib
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from typing import IO, Protocol, cast

from slopguard.index.replies import (
    MAX_DIRECTORY,
    MAX_MEMBER,
    MAX_MEMBERS,
    MAX_METADATA,
    MAX_PATH,
    MAX_READ,
    MIB,
    UnusableError,
)
from slopguard.readers.manifests.metadata import MUST_BE_BUILT, CoreMetadata, core_metadata

ZIPS = (".whl", ".zip")
# By ending, the module that decompresses it. Some builds of Python lack bz2 or lzma.
_TARS = {
    ".tar.gz": "gzip",
    ".tgz": "gzip",
    ".tar.bz2": "bz2",
    ".tbz": "bz2",
    ".tar.xz": "lzma",
    ".txz": "lzma",
    ".tar.lzma": "lzma",
    ".tar": "",
}
_LOCAL_HEADER = 30
_LONGEST_HEADER = _LOCAL_HEADER + 2 * 0xFFFF
_ENTRY_SIGNATURE = b"PK\x01\x02"
# An entry with 4 KB of extra fields or more, on which zipfile takes quadratic time.
_PADDED_ENTRY = re.compile(rb"PK\x01\x02.{27}[\x10-\xff]", re.DOTALL)
_ODD_PATH = re.compile(r"[\x00-\x1f\x7f\\]|^/|^[A-Za-z]:|(?:^|/)\.\.(?:/|$)")
_LIBRARY = re.compile(r"[^/]+\.data/(?:(?:purelib|platlib)/(.+))?")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_PKG_INFO = re.compile(r"(?:\./)?[^/]+/PKG-INFO")
_MANIFEST = re.compile(r"(?:\./)?[^/]+/pyproject\.toml")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    ValueError,
    OverflowError,
    NotImplementedError,
)
_TAR_DAMAGE = (Exception,)  # Each decompressor has errors of its own.
_DAMAGED_TAR = "is damaged, or too large to read"


class ByteSource(Protocol):
    """A file that can be read in parts: on disk, or by range requests."""

    @property
    def size(self) -> int: ...

    def fetch(self, start: int, end: int) -> bytes: ...

    def expect(self, spans: Sequence[tuple[int, int]]) -> None:
        """Announces the next fetches, in ascending order."""


class ZipArchive:
    """Raises UnusableError, and whatever the source does. Not thread-safe."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        cursor = _Cursor(source, is_listing=True)
        with _refusing_damage():
            self._zip = zipfile.ZipFile(cast("IO[bytes]", cursor))
        cursor.is_listing = False
        self.entries = self._zip.infolist()
        self._ends = _ends(self.entries, self._zip.start_dir)

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        return _by_installed_path(self.entries)

    @property
    def sizes(self) -> dict[str, int]:
        return {path: member.file_size for path, member in self._members.items()}

    def import_names(self) -> list[str] | None:
        """None if the wheel declares none, or if its METADATA is too large to fetch for this."""
        path = self.metadata_paths()[0]
        member = self._members[path]
        if member.compress_size > MAX_METADATA or member.file_size > MAX_MEMBER:
            return None
        metadata = core_metadata(self.read([path])[path])
        if not (metadata and metadata.import_names):
            return None
        names = (each.partition(";")[0].strip() for each in metadata.import_names)
        return [name for name in names if all(map(str.isidentifier, name.split(".")))]

    def metadata_paths(self) -> list[str]:
        if paths := list(filter(_METADATA.fullmatch, self._members)):
            return paths
        raise UnusableError("is no wheel: it has no METADATA")

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        if not self._members.keys() >= set(paths):
            raise UnusableError("has changed since it was listed")
        members = {path: self._members[path] for path in paths}
        return dict(zip(members, self.inflated(members.values()), strict=True))

    def inflated(self, entries: Collection[zipfile.ZipInfo]) -> Iterator[bytes]:
        """Fetches them together, and gives them one by one."""
        for entry in entries:
            if fault := why_unreadable(entry):
                raise UnusableError(f"has a member {fault}")
        self._source.expect(sorted(set(map(self._span, entries))))
        with _refusing_damage():
            yield from map(self._inflate, entries)

    def members(self, is_wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        for path in filter(is_wanted, self._members):
            yield path, self.read([path])[path]

    def _span(self, member: zipfile.ZipInfo) -> tuple[int, int]:
        start = member.header_offset
        return start, min(self._ends[start], start + _LONGEST_HEADER + member.compress_size)

    def _inflate(self, member: zipfile.ZipInfo) -> bytes:
        with self._zip.open(member) as stream:
            # With no size, all of a bomb is inflated before its stated size is applied.
            return stream.read(member.file_size + 1)


class TarArchive:
    """It has no directory, so each reading goes through it from the start."""

    def __init__(self, source: ByteSource, compression: str, limit: int) -> None:
        """`limit` is the most that it may unpack to."""
        self._source, self._compression, self._limit = source, compression, limit

    def entries(self) -> Iterator[tuple[tarfile.TarInfo, Callable[[], bytes]]]:
        """Each with what reads it, up to `MAX_MEMBER`, before the next. Raises UnusableError."""

        def read() -> bytes:
            with _refusing_damage(_DAMAGED_TAR, _TAR_DAMAGE):
                file = archive.extractfile(entry) if entry else None
                return file.read(MAX_MEMBER) if file else b""

        with _refusing_damage(_DAMAGED_TAR, _TAR_DAMAGE):
            stream = cast("IO[bytes]", _Cursor(self._source))
            if self._compression:
                stream = import_module(self._compression).open(stream)
            bounded = cast("IO[bytes]", _Bounded(stream, self._limit))
            with tarfile.open(fileobj=bounded, mode="r:") as archive:
                for _ in range(MAX_MEMBERS + 1):
                    if (entry := archive.next()) is None:
                        return
                    archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
                    yield entry, read
        raise UnusableError(f"has more than {MAX_MEMBERS:,} members")

    def members(self, is_wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        return ((e.name, read()) for e, read in self.entries() if e.isfile() and is_wanted(e.name))


def ends_as_zip(source: ByteSource) -> bool:
    return zipfile.is_zipfile(cast("IO[bytes]", _Cursor(source)))


def is_known_format(filename: str) -> bool:
    return filename.lower().endswith((*ZIPS, *_TARS))


def archive_in(filename: str, source: ByteSource, limit: int = MAX_READ) -> ZipArchive | TarArchive:
    """`limit` is the most that a tar may unpack to. Raises UnusableError."""
    if filename.lower().endswith(ZIPS):
        return ZipArchive(source)
    for ending, compression in _TARS.items():
        if filename.lower().endswith(ending):
            return TarArchive(source, compression, limit)
    raise UnusableError("is in a format that slopguard does not read")


def metadata_in(
    archive: ZipArchive | TarArchive, *, is_sdist: bool, with_build: bool = False
) -> CoreMetadata:
    """With `with_build`, an sdist's pyproject.toml is read too. Raises UnusableError."""
    if isinstance(archive, ZipArchive) and not is_sdist:
        path, *others = archive.metadata_paths()
        if others:  # Installers differ on which counts, so one could be a decoy.
            raise UnusableError("has more than one METADATA")
        if found := core_metadata(archive.read([path])[path]):
            return found
        raise UnusableError("has metadata that is malformed")
    _, data = next(archive.members(_PKG_INFO.fullmatch), ("", b""))
    found = core_metadata(data, is_sdist=True) or CoreMetadata(doubt=MUST_BE_BUILT)
    return found._replace(build_requirements=_build_requirements(archive)) if with_build else found


def _build_requirements(archive: ZipArchive | TarArchive) -> tuple[str, ...]:
    with suppress(UnusableError, ValueError, RecursionError):
        for _, data in archive.members(_MANIFEST.fullmatch):
            match tomllib.loads(data.decode()):
                case {"build-system": {"requires": list(lines)}}:
                    return tuple(line for line in lines if isinstance(line, str))
    return ()


class _Cursor:
    """As much of a file as `zipfile` and the decompressors need."""

    def __init__(self, source: ByteSource, *, is_listing: bool = False) -> None:
        self._source = source
        self._size = source.size
        self._position = 0
        self.is_listing = is_listing

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        position = (0, self._position, self._size)[whence] + offset
        if position < 0:
            raise OSError("before the start")  # zipfile expects this of a short file.
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start, last = self._position, self._size
        end = last if size < 0 else min(start + size, last)
        if end <= start:
            return b""
        if self.is_listing and end - start > MAX_DIRECTORY:
            raise UnusableError(f"has a directory of more than {MAX_DIRECTORY // MIB} MiB")
        data = self._source.fetch(start, end)
        # zipfile ignores the stated count, and would build every entry before we could object.
        if self.is_listing and data.count(_ENTRY_SIGNATURE) > MAX_MEMBERS:
            raise UnusableError(f"has more than {MAX_MEMBERS:,} members")
        if self.is_listing and _PADDED_ENTRY.search(data):
            raise UnusableError("has a member with 4 KB of extra fields or more")
        self._position += len(data)
        return data


class _Bounded:
    """tarfile would believe any size that a header states."""

    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self._stream, self._limit = stream, limit
        self.tell = stream.tell

    def seek(self, position: int) -> int:
        if not self.tell() <= position <= self._limit:
            raise EOFError
        return self._stream.seek(position)

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_MEMBER or self.tell() > self._limit:
            raise EOFError
        return self._stream.read(size)


@contextmanager
def _refusing_damage(
    message: str = "is damaged, or no zip archive", errors: tuple[type[Exception], ...] = _DAMAGE
) -> Iterator[None]:
    try:
        yield
    except errors:  # The library's message may quote the archive.
        raise UnusableError(message) from None


def why_unreadable(member: zipfile.ZipInfo) -> str:
    """It goes after "a member". Empty if it can be read."""
    if max(member.file_size, member.compress_size) > MAX_MEMBER:
        return f"of more than {MAX_MEMBER // MIB} MiB"
    # zipfile cannot bound the output of bzip2 and LZMA.
    known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if member.flag_bits & 1 or not known:
        return "that is encrypted, or neither stored nor deflated"
    return ""


def _ends(members: Sequence[zipfile.ZipInfo], directory: int) -> dict[int, int]:
    """By each member's offset, where the next member or the directory starts."""
    spans = sorted((each.header_offset, _LOCAL_HEADER + each.compress_size) for each in members)
    ends = {}
    for (start, length), (following, _) in pairwise([*spans, (directory, 0)]):
        if start < 0 or start + length > following:
            raise UnusableError("has members that overlap, or lie outside it")
        ends[start] = following
    return ends


def _by_installed_path(members: Sequence[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """Of a wheel's `.data` folder, only purelib and platlib go to site-packages."""
    found: dict[str, zipfile.ZipInfo] = {}
    for member in members:
        path = member.orig_filename
        if not 0 < len(path) <= MAX_PATH or _ODD_PATH.search(path):
            raise UnusableError("has a member whose path is not a plain relative one")
        if data := _LIBRARY.match(path):
            path = data[1] or ""
        if path and not path.endswith("/") and found.setdefault(path, member).CRC != member.CRC:
            raise UnusableError("has two different members of one path")
    return found
