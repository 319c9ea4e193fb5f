"""Reads tar, zip and compressed streams within bounds."""

import io
import posixpath
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple, cast

from slopguard.store.disk import UnreadableError, cause

MIB = 1024 * 1024

# What is unpacked may be this many times the archive's size, plus the allowance.
MAX_RATIO = 100
ALLOWANCE = 256 * MIB
# Compressed layers shrink no further in a compressed archive, unless they are mostly padding.
MAX_NESTED_RATIO = 10
MAX_MEMBERS = 2_000_000
MAX_KEPT_BYTES = 256 * MIB
MAX_HEADER_BYTES = MIB
MAX_PATH_BYTES = 4096
MAX_MANIFEST_BYTES = 4 * MIB
MAX_MANIFESTS = 1000
MAX_ZIP_DIRECTORY_BYTES = 32 * MIB
MAX_ZIP_NESTING = 2
# Parts of paths that are looked up, to merge the layers of all its images.
MAX_STEPS = 20_000_000

ENTRY_BYTES = 200  # About what Python needs to remember one file or folder.

_CHUNK = 128 * 1024
_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # The second is a skippable frame.
    "bzip2": rb"BZh[1-9]",
    "xz": rb"\xfd7zX",
}
_CUT_SHORT = "it is cut short"

BLOCK = 512
_MemberKind = Literal["file", "hard link", "link", "folder", "special"]

_END = bytes(BLOCK)
# These have no content, whatever size their header gives.
_KINDS: dict[bytes, _MemberKind] = {
    b"1": "hard link",
    b"2": "link",
    b"3": "special",
    b"4": "special",
    b"5": "folder",
    b"6": "special",
}
_LONG_NAMES = {b"L": b"path", b"K": b"linkpath"}
_EXTENSIONS = (b"x", b"g", *_LONG_NAMES)
_DAMAGED = "it is no tar archive, or a damaged one"

HEAD_BYTES = 32 * 1024
"""Room for the shell script that may stand before a zip's first member."""

_ZIP_MEMBER = b"PK\x03\x04"


class ImageOverLimit(Exception):
    """Ends the reading of the whole archive. The message is a clause that names the limit."""


class Budget:
    """Counts the bytes, memory and steps that one image or zip may take."""

    def __init__(self) -> None:
        self._unpackable = ALLOWANCE
        self._compressed = MIB
        self._members = self._kept = self._steps = 0

    def allow_for(self, stored_bytes: int) -> None:
        self._unpackable += MAX_RATIO * stored_bytes
        self._compressed += MAX_NESTED_RATIO * stored_bytes

    def feed(self, size: int) -> None:
        """Counts what goes into a decompressor: empty frames take time, and unpack to nothing."""
        self._compressed -= size
        if self._compressed < 0:
            raise ImageOverLimit(
                f"its compressed layers are over {MAX_NESTED_RATIO} times its size"
            )

    def expect(self, size: int) -> None:
        if size > self._unpackable:
            raise ImageOverLimit(f"it unpacks to over {MAX_RATIO} times its size")

    def unpack(self, size: int) -> None:
        self.expect(size)
        self._unpackable -= size

    def count_member(self) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise ImageOverLimit(f"it has over {MAX_MEMBERS:,} members")

    def keep(self, size: int) -> None:
        self._kept += size
        if self._kept > MAX_KEPT_BYTES:
            raise ImageOverLimit(f"its paths and metadata take over {MAX_KEPT_BYTES // MIB} MiB")

    def step(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ImageOverLimit(f"reading and merging its layers takes over {MAX_STEPS:,} steps")


class ArchiveStream:
    """Bytes that are read once, in order, with a look ahead."""

    def __init__(self, source: Callable[[int], bytes]) -> None:
        """`source` gives up to so many bytes, and none only at the end."""
        self._source = source
        self._buffer = b""
        self._offset = 0
        self.position = 0

    def peek(self, size: int) -> bytes:
        missing = self._offset + size - len(self._buffer)
        if missing > 0:
            parts = [self._buffer[self._offset :]]
            while missing > 0 and (chunk := self._source(_CHUNK)):
                parts.append(chunk)
                missing -= len(chunk)
            self._buffer, self._offset = b"".join(parts), 0
        return self._buffer[self._offset : self._offset + size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._offset += len(data)
        self.position += len(data)
        return data

    def read_exactly(self, size: int) -> bytes:
        data = self.read(size)
        if len(data) < size:
            raise UnreadableError(_CUT_SHORT)
        return data

    def skip_to(self, position: int) -> bool:
        """False if the stream ends before."""
        while (left := len(self._buffer) - self._offset) < position - self.position:
            self.position += left
            self._buffer, self._offset = self._source(_CHUNK), 0
            if not self._buffer:
                return False
        self._offset += position - self.position
        self.position = position
        return True

    def chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(_CHUNK), b"")

    def part(self, size: int) -> "ArchiveStream":
        """The next so many bytes, as a stream of their own."""
        end = self.position + size
        return ArchiveStream(lambda most: self.read(min(most, end - self.position)))


class ArchiveMember(NamedTuple):
    path: str
    """Starts with "/", and has no "." or ".."."""
    kind: _MemberKind
    size: int
    link: str


@contextmanager
def reading_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableError(cause(error)) from error


@contextmanager
def opened(path: Path, budget: Budget) -> Iterator[io.FileIO]:
    """An archive, whose size adds to the budget."""
    with reading_disk(), path.open("rb", buffering=0) as file:
        budget.allow_for(path.stat().st_size)
        yield file


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if re.match(magic, start)), None)


def unpacked(stream: ArchiveStream, budget: Budget) -> ArchiveStream:
    """The stream itself, unless it starts as gzip or zstd does."""
    compression = compression_of(stream.peek(4))

    def compressed(size: int) -> bytes:
        data = stream.read(size)
        budget.feed(len(data))
        return data

    file = cast(IO[bytes], ArchiveStream(compressed))
    errors: tuple[type[Exception], ...]
    if compression == "gzip":
        import gzip

        read, errors = gzip.GzipFile(fileobj=file, mode="rb").read1, (gzip.BadGzipFile, zlib.error)
    elif compression == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        read, errors = zstd.ZstdFile(file).read1, (zstd.ZstdError,)
    else:
        return stream

    def source(size: int) -> bytes:
        try:
            data = read(size)
        except EOFError:
            raise UnreadableError(_CUT_SHORT) from None
        except errors as error:
            raise UnreadableError(f"its compressed data is damaged ({error})") from error
        budget.unpack(len(data))
        return data

    return ArchiveStream(source)


def rooted(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def tar_members(stream: ArchiveStream, budget: Budget) -> Iterator[ArchiveMember]:
    """Of a tar stream. While a member is looked at, the stream stands at its content.

    `tarfile` takes several times as long for each, and reads an extended header of any size.
    """
    extended: dict[bytes, bytes] = {}
    while (header := stream.read(BLOCK)) and header != _END:
        budget.count_member()
        size, flag = _checked_size(header), header[156:157]
        if flag in _EXTENSIONS:
            extended.update(_extension(stream, flag, size, budget))
            continue
        member = _member(header, flag, size, extended)
        extended = {}
        if flag == b"S" and header[482]:  # The map of an old sparse file goes on.
            while stream.read_exactly(BLOCK)[504]:
                budget.count_member()
        end = stream.position + member.size
        yield member
        if not stream.skip_to(end):
            raise UnreadableError(_CUT_SHORT)
        stream.skip_to(end + -end % BLOCK)  # Some tools do not pad the last member.
    stream.skip_to(sys.maxsize)  # A compressed stream's checksum comes last.


def _checked_size(header: bytes) -> int:
    if len(header) < BLOCK:
        raise UnreadableError(_CUT_SHORT if is_tar(header) else _DAMAGED)
    # Adler-32 holds 1 more than the sum of up to 256 bytes, and is much faster than sum().
    total = (zlib.adler32(header[:256]) & 0xFFFF) + (zlib.adler32(header[256:]) & 0xFFFF) - 2
    stated = header[148:156]
    if _number(stated) != total - sum(stated) + sum(b" " * 8):
        raise UnreadableError(_DAMAGED)
    return _number(header[124:136])


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:])
    digits = field.strip(b" \0") or b"0"
    if digits.strip(b"01234567"):
        raise UnreadableError(_DAMAGED)
    return int(digits, 8)


def _decimal(digits: bytes) -> int:
    if not digits.isdigit() or len(digits) > 20:
        raise UnreadableError(_DAMAGED)
    return int(digits)


def _extension(stream: ArchiveStream, flag: bytes, size: int, budget: Budget) -> dict[bytes, bytes]:
    if size > MAX_HEADER_BYTES:
        raise ImageOverLimit(f"it has a tar header of over {MAX_HEADER_BYTES // MIB} MiB")
    data = stream.read_exactly(size + -size % BLOCK)[:size]
    if flag in _LONG_NAMES:
        return {_LONG_NAMES[flag]: _terminated(data)}
    fields = {}
    start = 0
    while flag == b"x" and start < size:  # Engines disregard the global header, "g".
        budget.step(1)
        digits = data[start : start + 21].partition(b" ")[0]
        end = start + _decimal(digits)
        key, equals, value = data[start + len(digits) + 1 : max(end - 1, 0)].partition(b"=")
        if not equals or end > size:
            raise UnreadableError(_DAMAGED)
        if value and key in (b"path", b"linkpath", b"size", b"GNU.sparse.name"):
            fields[key] = value
        start = end
    return fields


def _member(header: bytes, flag: bytes, size: int, extended: dict[bytes, bytes]) -> ArchiveMember:
    name = _terminated(header[:100])
    if header[345] and header[257:263] == b"ustar\0":
        name = _terminated(header[345:500]) + b"/" + name
    link = _terminated(header[157:257])
    kind = _KINDS.get(flag, "file")
    if extended:
        name = extended.get(b"GNU.sparse.name") or extended.get(b"path", name)
        link = extended.get(b"linkpath", link)
        size = _decimal(extended[b"size"]) if b"size" in extended else size
        if max(len(name), len(link)) > MAX_PATH_BYTES:
            raise ImageOverLimit(f"it has a path of over {MAX_PATH_BYTES:,} bytes")
    if flag == b"\0" and name.endswith(b"/"):
        kind = "folder"
    path = rooted(name.decode(errors="replace"))
    return ArchiveMember(path, kind, size if kind == "file" else 0, link.decode(errors="replace"))


def _terminated(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def is_zip(head: bytes, name: str = ".") -> bool:
    """Without a suffix in its name, only a program counts: a cache may hold wheels like that."""
    if head.startswith(b"#!"):
        return _ZIP_MEMBER in head
    return head.startswith(_ZIP_MEMBER) and "." in name


def zip_members(
    file: io.FileIO | io.BytesIO, budget: Budget
) -> Iterator[tuple[ArchiveMember, ArchiveStream]]:
    """Empty unless the zip holds a release's metadata. A member is unpacked when it is read."""
    import zipfile  # Most audits meet no zip.

    def source(member: zipfile.ZipInfo) -> Callable[[int], bytes]:
        content = None

        def read(size: int) -> bytes:
            nonlocal content
            with _reading_zip():
                # zipfile does not bound what the other methods unpack at a time.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("it is compressed with a method that Python cannot import")
                content = content or archive.open(member)
                data = content.read(size)
            budget.unpack(len(data))
            return data

        return read

    with _reading_zip():
        archive = zipfile.ZipFile(_Capped(file))
    entries = archive.infolist()
    budget.step(len(entries))
    if any("-info" in e.filename or e.filename.endswith((".pex", "-INFO")) for e in entries):
        for each in entries:
            path = rooted(each.filename.replace("\\", "/"))
            member = ArchiveMember(path, "folder" if each.is_dir() else "file", each.file_size, "")
            yield member, ArchiveStream(source(each))


class _Capped(io.BufferedReader):
    """zipfile reads a directory of any size in one piece."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_ZIP_DIRECTORY_BYTES:
            raise ValueError(f"its list of files is over {MAX_ZIP_DIRECTORY_BYTES // MIB} MiB")
        return super().read(size)


@contextmanager
def _reading_zip() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile has no one error for a damaged archive.
        raise UnreadableError(f"it is a damaged zip ({error})") from error
