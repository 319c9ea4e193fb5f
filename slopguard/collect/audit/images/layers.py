"""Reads one layer, and keeps the little of it that tells what is installed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from slopguard.collect.audit import managers, records
from slopguard.collect.audit.environments import PACKAGE_FILE, VENV_FILE
from slopguard.collect.audit.images.limits import ENTRY_BYTES, MIB, Budget
from slopguard.collect.audit.images.streams import Stream, compression_of, unpacked
from slopguard.collect.audit.images.tar import Member, members, rooted
from slopguard.readers.limits import MAX_FILE_BYTES
from slopguard.store.disk import UnreadableError

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_READ = records.FILES | {VENV_FILE}
_ONLY_NOTED = (PACKAGE_FILE, "easy-install.pth", "installed-files.txt")
_DATABASE_ENDS = (".json", ".list", ".md5sums", "installed")


class Link(NamedTuple):
    target: str


class HardLink(NamedTuple):
    target: str


class Unread(NamedTuple):
    cause: str


@dataclass
class Layer:
    added: list[tuple[str, bytes | Link | HardLink | Unread | None]] = field(default_factory=list)
    """In their order. None stands for a folder."""
    emptied: list[str] = field(default_factory=list)
    """The opaque folders."""
    hidden: bytearray = field(default_factory=bytearray)
    """The paths that are whited out, or taken by a file of no interest, each before a NUL."""


def read_layer(stored: Stream, budget: Budget) -> Layer:
    if (compression := compression_of(stored.peek(4))) not in (None, "gzip", "zstd"):
        raise UnreadableError(f"it is compressed with {compression}, not gzip or zstd")
    stream = unpacked(stored, budget)
    layer = Layer()
    for member in members(stream, budget):
        budget.expect(member.size)
        path = member.path
        folder, _, name = path.rpartition("/")
        budget.keep(len(path))
        if name == _OPAQUE:
            budget.keep(ENTRY_BYTES)
            layer.emptied.append(folder)
        elif name.startswith(_WHITEOUT):
            layer.hidden += f"{folder}/{name.removeprefix(_WHITEOUT)}\0".encode()
        elif member.kind in ("folder", "link") or _is_wanted(path, name):
            budget.keep(ENTRY_BYTES + len(member.link))
            layer.added.append((path, _content(member, name, stream, budget)))
        else:
            layer.hidden += f"{path}\0".encode()
    return layer


def _is_wanted(path: str, name: str) -> bool:
    if name in _READ or name in _ONLY_NOTED or name.endswith(records.SUFFIXES):
        return True
    return name.endswith(_DATABASE_ENDS) and managers.DATABASE.search(path) is not None


def _content(
    member: Member, name: str, stream: Stream, budget: Budget
) -> bytes | Link | HardLink | Unread | None:
    if member.kind == "folder":
        return None
    if member.kind == "link":
        return Link(member.link)
    if name in _ONLY_NOTED:
        return b""
    if member.kind == "hard link":
        return HardLink(rooted(member.link))
    if member.kind == "special":
        return Unread("it is not a regular file")
    if member.size > MAX_FILE_BYTES:
        return Unread(f"it is larger than {MAX_FILE_BYTES // MIB} MiB")
    data = stream.read_exactly(member.size)
    if name in ("METADATA", "PKG-INFO") or name.endswith(".egg-info"):
        data = records.headers_of(data)
    elif managers.DATABASE.search(member.path):
        try:
            data = managers.condensed(member.path, data)
        except UnreadableError as error:
            return Unread(str(error))
    budget.keep(len(data))
    return data
