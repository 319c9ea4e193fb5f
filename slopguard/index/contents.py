"""What an installer would make of a wheel or an sdist, for the reader of behaviour."""

from __future__ import annotations

import copy
import hashlib
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from slopguard.core.behaviour import Member, Unread
from slopguard.index.archives import ByteSource, TarArchive, ZipArchive, archive_in, why_unreadable
from slopguard.index.downloads import StoredFile
from slopguard.index.replies import MAX_MEMBER, MAX_PATH, MIB, UnusableError

MAX_UNPACKED = 4096 * MIB
"""Of a tar, all of which must be gone through."""
MAX_CODE = 512 * MIB
"""Of a zip's code. Beyond it, members are compared by CRC-32 and size, which can be forged."""
_KEPT_PLAIN, _KEPT = 4 * MIB, 24 * MIB
_MOST_LINKS = 40

# What Python runs, and what tells an installer what to run.
_CODE = re.compile(r"(?:\.(?:py[cwx]?|pth|start|toml|cfg)|/entry_points\.txt)\Z", re.IGNORECASE)
# `data` lands in the environment's top folder, from where it can reach the import path.
_ON_THE_PATH = re.compile(
    r"[^/]*\.data/(?:purelib|platlib|data/(?:local/)?lib(?:64)?"
    r"(?:/(?:python|pypy)[^/]*(?:/(?:site|dist)-packages)?|/site-packages))/",
    re.IGNORECASE,
)
_BESIDE_THE_PATH = re.compile(r"^[^/]*\.data/")
_OUTSIDE = re.compile(r"/|[A-Za-z]:|\.\.(?:/|\Z)")
# Windows takes the rest of such a name for a stream, or drops it.
_IGNORED_ON_WINDOWS = re.compile(r"(?:::\$DATA|[. ]+)\Z", re.IGNORECASE)


class _Entry(NamedTuple):
    number: int
    """Its place in the archive."""
    member: Member


class ArchiveContents:
    """A `Contents`. Raises UnusableError, and whatever the source does. Not thread-safe.

    Of a wheel's `.data` folder, what is not on the import path is under `.data/scripts` and so on.
    """

    def __init__(self, file: Path | str, source: ByteSource | None = None) -> None:
        """Without a `source`, `file` is opened on this machine."""
        self.filename = Path(file).name
        self.doubts: list[Unread] = []
        """Where an installer may see something else than `members` shows."""
        self._kept: dict[str, bytes] = {}
        self._kept_size = 0
        source = source or StoredFile(Path(file).open("rb"))  # noqa: SIM115 - StoredFile closes it.
        self._archive = archive = archive_in(self.filename, source, MAX_UNPACKED)
        listed = self._in_zip(archive) if isinstance(archive, ZipArchive) else self._in_tar(archive)
        self._entries: dict[str, _Entry] = {}
        self._rivals: dict[str, _Entry] = {}
        self._place(listed)
        self.members = {path: entry.member for path, entry in self._entries.items()}

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        entries = {path: self._entries[path] for path in paths if path in self._entries}
        kept = {each.number: self._kept.get(each.member.digest) for each in entries.values()}
        found = {number: zlib.decompress(data) for number, data in kept.items() if data}
        missing = {e.number for e in entries.values() if e.member.size <= MAX_MEMBER} - found.keys()
        found |= self._unpacked(missing) if missing else ()
        return {path: found[each.number] for path, each in entries.items() if each.number in found}

    def otherwise(self) -> ArchiveContents | None:
        """With the other winner wherever two members claim one path; None if none do."""
        if not self._rivals:
            return None
        other = copy.copy(self)
        other._entries = self._entries | self._rivals
        other.members = {path: entry.member for path, entry in other._entries.items()}
        return other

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

    def _digest(self, code: bytes) -> str:
        """It also keeps the code, for which the reader will soon ask."""
        digest = hashlib.sha256(code).hexdigest()
        if self._kept_size < _KEPT and digest not in self._kept:
            self._kept[digest] = zlib.compress(code, int(self._kept_size > _KEPT_PLAIN))
            self._kept_size += len(self._kept[digest])
        return digest

    def _in_zip(self, archive: ZipArchive) -> list[tuple[str, _Entry]]:
        entries = archive.entries
        named = [
            (_plain(name), number)
            for number, entry in enumerate(entries)
            for name in _names_of(entry)
            if not name.endswith("/")
        ]
        code = {number for name, number in named if _CODE.search(name)}
        if sum(entries[number].file_size for number in code) > MAX_CODE:
            code = set()
        digests = {number: self._digest(data) for number, data in self._unpacked(code)}
        listed = []
        for name, number in named:
            entry = entries[number]
            # An unreadable member must never pass for unchanged.
            odd = f" {self.filename}" if number in code else ""
            digest = digests.get(number, f"{entry.CRC:08x} {entry.file_size}{odd}")
            is_executable = bool(entry.external_attr >> 16 & 0o111)
            listed.append((name, _Entry(number, Member(entry.file_size, digest, is_executable))))
        if not self.filename.endswith(".whl"):
            return _without_top_folder(listed)
        # Installers write the `.data` folder last.
        listed.sort(key=lambda each: bool(_BESIDE_THE_PATH.match(each[0])))
        return [(_installed(name), entry) for name, entry in listed]

    def _in_tar(self, archive: TarArchive) -> list[tuple[str, _Entry]]:
        listed: list[tuple[str, _Entry]] = []
        links: dict[str, str] = {}
        for number, (entry, read) in enumerate(archive.entries()):
            name = _plain(entry.name)
            if entry.issym() or entry.islnk():
                folder = posixpath.dirname(name) if entry.issym() else ""
                links[name] = _plain(posixpath.join(folder, entry.linkname))
            elif entry.isfile():
                if entry.size > MAX_MEMBER:
                    digest = f"{entry.size} {self.filename}"
                elif _CODE.search(name):
                    digest = self._digest(read())
                else:
                    digest = f"{zlib.crc32(read()):08x} {entry.size}"
                member = Member(entry.size, digest, bool(entry.mode & 0o111))
                listed.append((name, _Entry(number, member)))
        return _without_top_folder(self._linked(listed, links) if links else listed)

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
        aliases = [
            (link + name[len(place) :], entry)
            for name, entry in real
            for place in _places(name)
            for link in by_target.get(place, ())
        ]
        # A link may give a file the name of code, and then its CRC-32 is not enough.
        plain = {e.number for n, e in real + aliases if _CODE.search(n) and " " in e.member.digest}
        digests = {n: self._digest(data) for n, data in (self._unpacked(plain) if plain else ())}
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


def _plain(name: str) -> str:
    name = posixpath.normpath(name.replace("\\", "/"))
    return _IGNORED_ON_WINDOWS.sub("", name[: 2 * MAX_PATH]) or name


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


def _without_top_folder(listed: list[tuple[str, _Entry]]) -> list[tuple[str, _Entry]]:
    """Like pip, only if all is in one."""
    tops = {name.partition("/")[:2] for name, _ in listed if not _OUTSIDE.match(name)}
    if len(tops) != 1 or not (top := "".join(tops.pop())).endswith("/"):
        return listed
    return [(name.removeprefix(top), entry) for name, entry in listed]


def _places(path: str) -> Iterator[str]:
    """The folders on the way, and then the path itself."""
    yield from (path[: slash.start()] for slash in re.finditer("/", path))
    yield path


def _resolved(path: str, links: dict[str, str]) -> str:
    for _ in range(_MOST_LINKS):
        if (link := next((each for each in _places(path) if each in links), None)) is None:
            return path
        path = _plain(links[link] + path[len(link) :])
    raise UnusableError("has links that lead in a circle")
