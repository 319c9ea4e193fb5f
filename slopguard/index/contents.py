"""What an installer would make of a wheel or an sdist, for the reader of behaviour."""

from __future__ import annotations

import copy
import hashlib
import math
import posixpath
import re
import time
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from slopguard.core.behaviour import Member, Unread
from slopguard.index.archives import (
    ByteSource,
    TarArchive,
    ZipArchive,
    archive_in,
    ends_as_zip,
    why_unreadable,
)
from slopguard.index.downloads import StoredFile
from slopguard.index.replies import (
    MAX_MEMBER,
    MAX_MEMBERS,
    MAX_PATH,
    MIB,
    TOO_SLOW,
    NoAnswer,
    UnusableError,
)

MAX_UNPACKED = 4096 * MIB
"""Of a tar, all of which must be gone through."""
MAX_CODE = 512 * MIB
"""Of a zip's code. Beyond it, members are compared by CRC-32 and size, which can be forged."""
_MOST_KEPT = 256 * MIB
_MOST_LINKS = 40

# What Python runs, and what tells an installer what to run.
_CODE = re.compile(r"(?:\.(?:py[cwx]?|pth|start|toml|cfg)|/entry_points\.txt)\Z", re.IGNORECASE)
# `data` lands in the environment's top folder, from where it can reach the import path. On
# Windows, that folder is itself a site folder.
_ON_THE_PATH = re.compile(
    r"[^/]*\.data/(?:(?:purelib|platlib)/|data/(?=[^/]+\.(?:pyc?|pth|start)\Z)"
    r"|data/(?:local/)?lib(?:64)?/(?:(?:python|pypy)[^/]*/(?:(?:site|dist)-packages/)?"
    r"|site-packages/))",
    re.IGNORECASE,
)
_BESIDE_THE_PATH = re.compile(r"^[^/]*\.data/")
_PER_PLATFORM = re.compile(r"(?:\.so[.\d]*|\.pyd|\.dylib|\.dll|-info/(?:RECORD|WHEEL|METADATA))\Z")
_OUTSIDE = re.compile(r"/|[A-Za-z]:|\.\.(?:/|\Z)")
_TOP_FOLDER = re.compile(r"(?:\./+)*([^/\\]*[/\\]?)")


class _Entry(NamedTuple):
    number: int
    """Its place in the archive."""
    member: Member


class ArchiveContents:
    """A `Contents`. Raises UnusableError, and whatever the source does. Not thread-safe.

    Of a wheel's `.data` folder, what is not on the import path is under `.data/scripts` and so on.
    """

    def __init__(
        self,
        file: Path | str,
        source: ByteSource | None = None,
        *,
        as_zip: bool = False,
        deadline: float = math.inf,
    ) -> None:
        """Without a `source`, `file` is opened on this machine.

        After the `deadline`, by the monotonic clock, `read` raises NoAnswer, which ends a reading.
        """
        self._deadline = deadline
        self.filename = Path(file).name
        self.doubts: list[Unread] = []
        """Where an installer may see something else than `members` shows."""
        # A tar's code, packed again, by its number: else each `read` would go through all of it.
        self._kept: dict[int, tuple[int, int]] = {}
        self._store = StoredFile()
        self._source = source = source or StoredFile(Path(file).open("rb"))  # noqa: SIM115
        archive = ZipArchive(source) if as_zip else archive_in(self.filename, source, MAX_UNPACKED)
        self._archive = archive
        listed = self._in_zip(archive) if isinstance(archive, ZipArchive) else self._in_tar(archive)
        self._entries: dict[str, _Entry] = {}
        self._rivals: dict[str, _Entry] = {}
        self._place(listed)
        self.members = {path: entry.member for path, entry in self._entries.items()}

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        if time.monotonic() > self._deadline:
            raise NoAnswer(TOO_SLOW)
        entries = {path: self._entries[path] for path in paths if path in self._entries}
        kept = {each.number for each in entries.values()} & self._kept.keys()
        found = {number: zlib.decompress(self._store.fetch(*self._kept[number])) for number in kept}
        missing = {e.number for e in entries.values() if e.member.size <= MAX_MEMBER} - found.keys()
        found |= self._unpacked(missing) if missing else ()
        return {path: found[each.number] for path, each in entries.items() if each.number in found}

    @property
    def code_size(self) -> int:
        return sum(each.size for path, each in self.members.items() if _CODE.search(path))

    def fingerprint(self) -> tuple[object, ...] | None:
        """Equal for wheels that differ only in native code and metadata, as one release's do."""
        if self._rivals or self.doubts or not self.filename.endswith(".whl"):
            return None
        alike = [each for each in self.members.items() if not _PER_PLATFORM.search(each[0])]
        has_native = any(_PER_PLATFORM.search(e) and "-info/" not in e for e in self.members)
        return hashlib.sha256(ascii(sorted(alike)).encode()).digest(), has_native

    def views(self) -> Iterator[ArchiveContents]:
        """Itself, and then each other way in which an installer could unpack it."""
        yield self
        if self._rivals:
            other = copy.copy(self)
            other._entries = self._entries | self._rivals
            other.members = {path: entry.member for path, entry in other._entries.items()}
            yield other
        # pip goes by a file's end before it goes by its name.
        if isinstance(self._archive, TarArchive) and ends_as_zip(self._source):
            try:
                yield from ArchiveContents(
                    self.filename, self._source, as_zip=True, deadline=self._deadline
                ).views()
            except UnusableError as error:
                self.doubts.append(Unread("", f"pip would take it for a zip, and it {error}"))

    def _unpacked(self, numbers: Collection[int]) -> Iterator[tuple[int, bytes]]:
        archive = self._archive
        if isinstance(archive, ZipArchive):
            readable = [n for n in sorted(numbers) if not why_unreadable(archive.entries[n])]
            contents = archive.inflated([archive.entries[number] for number in readable])
            yield from zip(readable, contents, strict=True)
            return
        # Not strict: it stops at the last that is wanted.
        for number, (_, read) in zip(range(max(numbers) + 1), archive.entries(), strict=False):
            if number in numbers:
                yield number, read()

    def _keep(self, number: int, code: bytes) -> bytes:
        if (start := self._store.size) < _MOST_KEPT:
            self._kept[number] = start, start + self._store.file.write(zlib.compress(code, 1))
        return code

    def _in_zip(self, archive: ZipArchive) -> list[tuple[str, _Entry]]:
        entries = archive.entries
        named = [
            (path, number)
            for number, entry in enumerate(entries)
            for name in _names_of(entry)
            for path in _spellings(name)
            if not name.endswith("/")
        ]
        code = {number for name, number in named if _CODE.search(name)}
        if sum(entries[number].file_size for number in code) > MAX_CODE:
            code = set()
        digests = {number: _digest(data) for number, data in self._unpacked(code)}
        listed = []
        for name, number in named:
            entry = entries[number]
            # An unreadable member must never pass for unchanged.
            odd = f" {self.filename}" if number in code else ""
            digest = digests.get(number, f"{entry.CRC:08x} {entry.file_size}{odd}")
            is_executable = bool(entry.external_attr >> 16 & 0o111)
            listed.append((name, _Entry(number, Member(entry.file_size, digest, is_executable))))
        if not self.filename.endswith(".whl"):
            return _without_top_folder(listed, [each.filename for each in entries])
        # Installers write the `.data` folder last.
        listed.sort(key=lambda each: bool(_BESIDE_THE_PATH.match(each[0])))
        return [(_installed(name), entry) for name, entry in listed]

    def _in_tar(self, archive: TarArchive) -> list[tuple[str, _Entry]]:
        listed: list[tuple[str, _Entry]] = []
        links: dict[str, str] = {}
        names = []
        for number, (entry, read) in enumerate(archive.entries()):
            if max(len(entry.name), len(entry.linkname)) > MAX_PATH:
                raise UnusableError("has a member whose path is too long")
            paths = _spellings(entry.name)
            if entry.issym() or entry.islnk():
                folder = posixpath.dirname(paths[0]) if entry.issym() else ""
                links[paths[0]] = posixpath.normpath(posixpath.join(folder, entry.linkname))
            elif not entry.isdir():
                if entry.size > MAX_MEMBER:
                    digest = f"{entry.size} {self.filename}"
                elif any(map(_CODE.search, paths)):
                    digest = _digest(self._keep(number, read()))
                else:
                    digest = f"{zlib.crc32(read()):08x} {entry.size}"
                member = Member(entry.size, digest, bool(entry.mode & 0o111))
                listed += [(path, _Entry(number, member)) for path in paths]
                names.append(entry.name)
        return _without_top_folder(self._linked(listed, links) if links else listed, names)

    def _linked(
        self, listed: list[tuple[str, _Entry]], links: dict[str, str]
    ) -> list[tuple[str, _Entry]]:
        """A file also shows wherever a link leads to it, and is written through any on its path."""
        targets = {link: _resolved(link, links) for link in links}
        real = [(_resolved(name, links), entry) for name, entry in listed]
        real += [each for each in listed if each[0] in links]  # Or it replaces the link.
        by_target: dict[str, list[str]] = {}
        for link, target in targets.items():
            by_target.setdefault(target, []).append(link)
        linked = (
            (link + name[len(place) :], entry)
            for name, entry in real
            for place in _places(name)
            for link in by_target.get(place, ())
        )
        if len(aliases := list(islice(linked, MAX_MEMBERS))) == MAX_MEMBERS:
            raise UnusableError("has too many links")
        for link in filter(_CODE.search, sorted(links.keys() - dict(aliases).keys())):
            if _OUTSIDE.match(targets[link]):
                self.doubts.append(Unread(link.partition("/")[2], "it is a link that leads out"))
        # A link may give a file the name of code, and then its CRC-32 is not enough.
        plain = {e.number for n, e in real + aliases if _CODE.search(n) and " " in e.member.digest}
        digests = {n: _digest(data) for n, data in (self._unpacked(plain) if plain else ())}
        return [
            (name, _Entry(number, member._replace(digest=digests.get(number, member.digest))))
            for name, (number, member) in real + aliases
        ]

    def _place(self, listed: Iterable[tuple[str, _Entry]]) -> None:
        """The last member of a path wins, but installers differ, and file systems do on case."""
        claims: dict[str, dict[str, _Entry]] = {}
        for path, entry in listed:
            if _OUTSIDE.match(path) or len(path) > MAX_PATH:
                self.doubts.append(Unread(path[:MAX_PATH], "it has no plain relative path"))
                continue
            self._entries[path] = entry
            claims.setdefault(path.casefold(), {})[entry.member.digest] = entry
        for path, entry in self._entries.items():
            claimed = claims[path.casefold()]
            if len(claimed) > 1 and _CODE.search(path):
                rivals = [each for key, each in claimed.items() if key != entry.member.digest]
                self._rivals[path] = rivals[0]
                if len(rivals) > 1:
                    self.doubts.append(Unread(path, "several different members have this path"))


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()


def _spellings(name: str) -> list[str]:
    """Where it lands, and where it does on Windows, if that is elsewhere."""
    on_windows = name.replace("\\", "/").partition("::")[0].rstrip(". ")
    if on_windows == name:
        return [posixpath.normpath(name)]
    return [posixpath.normpath(name), posixpath.normpath(on_windows)]


def _names_of(entry: zipfile.ZipInfo) -> list[str]:
    """From Python 3.12 on, pip prefers the name in the extra field "Unicode Path"."""
    names, extra = [entry.orig_filename.partition("\0")[0]], entry.extra
    while len(extra) >= 4:
        end = 4 + int.from_bytes(extra[2:4], "little")
        if extra.startswith(b"up") and end > 9:
            names.append(extra[9:end].decode(errors="replace").partition("\0")[0])
        extra = extra[end:]
    return list(dict.fromkeys(names))


def _installed(name: str) -> str:
    if found := _ON_THE_PATH.match(name):
        return name[found.end() :]
    return _BESIDE_THE_PATH.sub(".data/", name)


def _without_top_folder(
    listed: list[tuple[str, _Entry]], names: list[str]
) -> list[tuple[str, _Entry]]:
    """Like pip, only if all the `names` in the archive begin with it."""
    tops = {found[1].replace("\\", "/") for found in map(_TOP_FOLDER.match, names) if found} - {""}
    if len(tops) != 1 or not (top := tops.pop()).endswith("/"):
        return listed
    return [(path.removeprefix(top), entry) for path, entry in listed]


def _places(path: str) -> Iterator[str]:
    """The folders on the way, and then the path itself."""
    yield from (path[: slash.start()] for slash in re.finditer("/", path))
    yield path


def _resolved(path: str, links: dict[str, str]) -> str:
    for _ in range(_MOST_LINKS):
        if (link := next((each for each in _places(path) if each in links), None)) is None:
            return path
        path = posixpath.normpath(links[link] + path[len(link) :])
    raise UnusableError("has links that lead in a circle")
