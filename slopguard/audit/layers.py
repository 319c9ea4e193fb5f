"""An image's layers, and the file system that they add up to. It exists only in memory."""

import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from slopguard.audit import managers, records
from slopguard.audit.environments import PEX_FILE, PEX_WHEELS, VENV_FILE, may_be_zip
from slopguard.audit.records import EntryKind
from slopguard.audit.streams import (
    ENTRY_BYTES,
    HEAD_BYTES,
    MAX_ZIP_NESTING,
    MIB,
    ArchiveMember,
    ArchiveStream,
    Budget,
    compression_of,
    is_zip,
    rooted,
    tar_members,
    unpacked,
    zip_members,
)
from slopguard.readers.decoding import MAX_FILE_BYTES
from slopguard.readers.manifests.metadata import without_description
from slopguard.store.disk import UnreadableError, cause

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_ONLY_NOTED = ("__init__.py", "__init__.pyc", "installed-files.txt", PEX_FILE, VENV_FILE)
_LARGEST_PTH = 64 * 1024

_MAX_LINKS = 40  # As in Linux.
_NOT_KEPT = "it is a link to a file that is missing, or is not named as metadata is"


class _Symlink(NamedTuple):
    target: str


class _HardLink(NamedTuple):
    target: str


class _Unread(NamedTuple):
    """A file whose content could not be kept."""

    cause: str


_Content = bytes | _Symlink | _HardLink | _Unread | None
"""None stands for a folder."""
_Folder = dict[str, "_Node"]
_Node = _Folder | bytes | _Symlink | _Unread


@dataclass
class ImageLayer:
    added: list[tuple[str, _Content]] = field(default_factory=list)
    """In their order."""
    emptied: list[str] = field(default_factory=list)
    """The opaque folders."""
    hidden: bytearray = field(default_factory=bytearray)
    """The paths that are whited out, or taken by a file of no interest, each before a NUL."""


def read_layer(stored: ArchiveStream, budget: Budget) -> ImageLayer:
    if (compression := compression_of(stored.peek(4))) not in (None, "gzip", "zstd"):
        raise UnreadableError(f"it is compressed with {compression}, not gzip or zstd")
    stream = unpacked(stored, budget)
    layer = ImageLayer()
    for member in tar_members(stream, budget):
        budget.expect(member.size)
        folder, _, name = member.path.rpartition("/")
        budget.keep(len(member.path))
        if name == _OPAQUE:
            budget.keep(ENTRY_BYTES)
            layer.emptied.append(folder)
        elif name.startswith(_WHITEOUT):
            layer.hidden += f"{folder}/{name.removeprefix(_WHITEOUT)}\0".encode()
        elif not _keep(layer, member, stream, budget):
            layer.hidden += f"{member.path}\0".encode()
    return layer


def read_zip(file: io.FileIO, budget: Budget, path: str = "", depth: int = 1) -> ImageLayer:
    """As if it had been unpacked into the folder `path`."""
    layer = ImageLayer()
    for member, stream in zip_members(file, budget):
        if _keep(layer, member._replace(path=path + member.path), stream, budget, depth):
            budget.keep(len(path) + len(member.path))
    return layer


def _keep(
    layer: ImageLayer, member: ArchiveMember, stream: ArchiveStream, budget: Budget, depth: int = 0
) -> bool:
    """Adds the member if it tells what is installed. The stream stands at its content."""
    path = member.path
    folder, _, name = path.rpartition("/")
    content: _Content
    if member.kind in ("folder", "link") or _is_read(member, name):
        content = _content(member, name, stream, budget)
    elif _is_noted(folder, name):
        content = b""
    elif path.endswith(managers.RPM_DATABASE):
        content = managers.condensed_rpm(stream.part(member.size).chunks())
        budget.keep(len(content))
    elif may_be_zip(name) and is_zip(stream.peek(min(member.size, HEAD_BYTES)), name):
        inner = _unzipped(member, stream, budget, depth + 1)
        if isinstance(inner, ImageLayer):
            layer.added += [(path, b""), *inner.added]  # The file replaces whatever was there.
        content = inner if isinstance(inner, _Unread) else None
    else:
        return False
    budget.keep(ENTRY_BYTES + len(member.link))
    layer.added.append((path, content))
    return True


def _unzipped(
    member: ArchiveMember, stream: ArchiveStream, budget: Budget, depth: int
) -> ImageLayer | _Unread:
    if depth > MAX_ZIP_NESTING:
        return _Unread(f"zips are read only {MAX_ZIP_NESTING} deep")
    try:
        # A zip's list of files comes last, and the stream cannot go back.
        with tempfile.TemporaryFile(buffering=0) as file:
            file.writelines(stream.part(member.size).chunks())
            try:
                return read_zip(file, budget, member.path, depth)
            except UnreadableError as error:
                return _Unread(str(error))
    except OSError as error:
        return _Unread(f"it cannot be copied to a temporary file: {cause(error)}")


def _is_read(member: ArchiveMember, name: str) -> bool:
    if name in _ONLY_NOTED:
        return False
    if name.endswith(".pth"):  # PyTorch's weights have the same suffix.
        return member.size <= _LARGEST_PTH or member.path.endswith(f"-packages/{name}")
    if name in records.FILES or name.endswith(records.SUFFIXES):
        return True
    return name.endswith(managers.DATABASE_ENDS) and bool(managers.DATABASE.search(member.path))


def _is_noted(folder: str, name: str) -> bool:
    """Whether it matters that the file is there, but not what it holds."""
    if name.endswith(records.CODE_SUFFIXES) and "-packages" in folder:
        return name in _ONLY_NOTED or folder.rpartition("-packages")[2].count("/") < 2
    return name in _ONLY_NOTED or (name.endswith(".whl") and folder.endswith(PEX_WHEELS))


def _content(member: ArchiveMember, name: str, stream: ArchiveStream, budget: Budget) -> _Content:
    if member.kind == "folder":
        return None
    if member.kind == "link":
        return _Symlink(member.link)
    if member.kind == "hard link":
        return _HardLink(rooted(member.link))
    if member.kind == "special":
        return _Unread("it is not a regular file")
    if member.size > MAX_FILE_BYTES:
        return _Unread(f"it is larger than {MAX_FILE_BYTES // MIB} MiB")
    data = stream.read_exactly(member.size)
    if name in ("METADATA", "PKG-INFO") or name.endswith(".egg-info"):
        data = without_description(data)
    elif name == "RECORD":
        data = records.condensed(data)
    elif managers.DATABASE.search(member.path):
        try:
            data = managers.condensed(member.path, data)
        except UnreadableError as error:
            return _Unread(str(error))
    budget.keep(len(data))
    return data


class MergedLayers:
    """A `Tree` of the files that tell what is installed, after each layer in turn."""

    def __init__(self, name: str, budget: Budget) -> None:
        self._name = name
        self._budget = budget
        self._root: _Folder = {}

    def apply(self, layer: ImageLayer) -> None:
        # Removals come first, wherever they stand: they concern only the layers below.
        for path in layer.emptied:
            if isinstance(folder := self._find(path), dict):
                folder.clear()
        if self._root:
            self._hide(layer.hidden)
        for path, content in layer.added:
            parent, _, name = path.rpartition("/")
            folder = self._find(parent, create=True)
            if not name or not isinstance(folder, dict):
                continue
            if isinstance(content, _HardLink):
                shared = self._find(content.target)
                folder[name] = shared if isinstance(shared, bytes | _Unread) else _Unread(_NOT_KEPT)
            elif content is not None:
                folder[name] = content
            elif not isinstance(folder.get(name), dict):
                folder[name] = {}

    def entries(self, folder: str) -> dict[str, EntryKind]:
        found = self._find(folder)
        return {k: _kind(v) for k, v in found.items()} if isinstance(found, dict) else {}

    def read(self, path: str) -> bytes | None:
        found = self._find(path)
        if isinstance(found, dict):
            raise UnreadableError("it is a folder")
        if isinstance(found, _Unread):
            raise UnreadableError(found.cause)
        if isinstance(found, bytes):
            self._budget.step(len(found) // 16)  # Links can have one file parsed many times.
            return found
        return None

    def chunks(self, path: str) -> Iterator[bytes]:
        yield self.read(path) or b""

    def real(self, path: str) -> str:
        names: list[str] = []
        found = self._find(path, names=names)
        return path if found is None else "".join(f"/{name}" for name in names)

    def exists(self, path: str) -> bool:
        return self._find(path) is not None

    def is_folder(self, path: str) -> bool:
        return isinstance(self._find(path), dict)

    def label(self, path: str) -> str:
        return f"{self._name}:{path or '/'}"

    def _hide(self, paths: bytearray) -> None:
        last_parent, folder = None, None
        for path in _split(paths):
            self._budget.step(1)
            parent, _, name = path.rpartition("/")
            if parent != last_parent:
                last_parent, folder = parent, self._find(parent)
            if isinstance(folder, dict):
                folder.pop(name, None)

    def _find(
        self, path: str, *, create: bool = False, names: list[str] | None = None
    ) -> _Node | None:
        """Follows links as a container would. `names` is filled with the path that has none."""
        trail = [self._root]
        names = [] if names is None else names
        waiting = path.split("/")[::-1]
        self._budget.step(len(waiting))
        links = 0
        while waiting:
            name = waiting.pop()
            if name == ".." and len(trail) > 1:
                trail.pop()
                names.pop()
            if name in ("", ".", ".."):
                continue
            node = trail[-1].get(name)
            if create and not isinstance(node, dict | _Symlink):
                self._budget.keep(ENTRY_BYTES)
                node = trail[-1][name] = {}
            if isinstance(node, dict):
                trail.append(node)
                names.append(name)
            elif isinstance(node, _Symlink) and links < _MAX_LINKS:
                links += 1
                waiting += node.target.split("/")[::-1]
                self._budget.step(len(waiting))
                if node.target.startswith("/"):
                    del trail[1:], names[:]
            else:
                names.append(name)
                return None if waiting or isinstance(node, _Symlink) else node
        return trail[-1]


def _kind(node: _Node) -> EntryKind:
    if isinstance(node, _Symlink):
        return "link"
    return "folder" if isinstance(node, dict) else "file"


def _split(paths: bytearray) -> Iterator[str]:
    """One at a time, since a list of all would take several times the memory."""
    start = 0
    while (end := paths.find(0, start)) >= 0:
        yield paths[start:end].decode()
        start = end + 1
