"""What installers left in a folder: each release's record, and the modules that none accounts for.

A record is a .dist-info, an .egg-info, an .egg, an .egg-link or a pex's wheel.
"""

import io
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol, cast

from slopguard.audit.releases import Provenance, direct_origin
from slopguard.audit.streams import MIB, Budget, reading_disk, zip_members
from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.installers.environments import spelled_by
from slopguard.readers.manifests.metadata import headers_in, requirement_lines
from slopguard.store.catalogue import catalogue
from slopguard.store.disk import UnreadableError, display, read_limited, read_regular_file

EntryKind = Literal["folder", "file", "link"]
_Read = Callable[[str], bytes | None]

SUFFIXES = (".dist-info", ".egg-info", ".egg", ".egg-link")
FILES = frozenset(
    {"METADATA", "PKG-INFO", "INSTALLER", "RECORD", "direct_url.json"}
    | {"requires.txt", "installed-files.txt", "top_level.txt"}
)
"""All that is read inside a record."""
CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")

_VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9.!+_-]{0,127}")
_FIRST_PART = re.compile(rb'\n"?([^/,"\r\n]++)')
_INNER_RECORD = re.compile(rb'"?([^/]++/.*?\.(?:dist|egg)-info)[/,"]')
# People and tools write these without an install, as they do names that start with "_".
_NO_RELEASES = ("sitecustomize", "usercustomize", "site")
_DEEPEST_NAMESPACE = 4


class Tree(Protocol):
    """Paths are absolute, with "/". What is there but cannot be read raises UnreadableError."""

    def entries(self, folder: str) -> dict[str, EntryKind]:
        """Empty if there is no such folder."""

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""

    def chunks(self, path: str) -> Iterator[bytes]:
        """Of a file of any size. Empty if there is no such file."""

    def real(self, path: str) -> str:
        """With its links resolved."""

    def exists(self, path: str) -> bool: ...

    def is_folder(self, path: str) -> bool: ...

    def label(self, path: str) -> str:
        """As reports show it."""


class Disk:
    def entries(self, folder: str) -> dict[str, EntryKind]:
        absent = suppress(FileNotFoundError, NotADirectoryError)
        with reading_disk(), absent, os.scandir(folder or "/") as found:
            return {each.name: _kind(each) for each in found}
        return {}

    def read(self, path: str) -> bytes | None:
        try:
            return read_regular_file(Path(path))
        except UnreadableError as error:
            if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError):
                return None
            raise

    def chunks(self, path: str) -> Iterator[bytes]:
        if os.path.isfile(path):
            with reading_disk(), open(path, "rb", buffering=0) as file:
                yield from iter(lambda: file.read(MIB), b"")

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def real(self, path: str) -> str:
        return os.path.realpath(path).replace(os.sep, "/").rstrip("/")

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def label(self, path: str) -> str:
        return display(Path(path or "/"))


def _kind(entry: os.DirEntry[str]) -> EntryKind:
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "file"


@dataclass
class InstallRecord:
    path: str
    name: Name | None = None
    version: str = ""
    requirements: list[str] = field(default_factory=list)
    installer: str = ""
    origin: Provenance = "index"
    """As far as the record itself tells."""
    url: str | None = None
    faults: list[str] = field(default_factory=list)


def read_record(tree: Tree, path: str) -> InstallRecord:
    """Where the metadata cannot be read, the record's own name stands in, beside a fault."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    record = InstallRecord(path)
    name, version = (normalise(stem), "") if suffix == ".egg-link" else spelled_by(stem)
    record.name = name if is_valid_name(name) else None
    record.version = version if _VERSION.fullmatch(version) else ""
    try:
        if suffix == ".dist-info":
            _read_dist_info(record, _inside(tree, path))
        elif suffix == ".egg-link":
            _read_egg_link(record, tree, stem)
        elif suffix == ".whl":
            _read_wheel(record, tree)
        elif tree.is_folder(path):
            _read_egg_info(record, _inside(tree, f"{path}/EGG-INFO" if suffix == ".egg" else path))
        elif suffix == ".egg":
            _read_egg_info(record, _zipped(tree.read(path) or b""))
        else:
            _read_metadata(record, "the file", tree.read(path))
    except UnreadableError as error:
        record.faults.append(str(error))
    return record


def text_in(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig", "replace")


def _inside(tree: Tree, folder: str) -> _Read:
    def read(name: str) -> bytes | None:
        try:
            return tree.read(f"{folder}/{name}")
        except UnreadableError as error:
            raise UnreadableError(f"{name} cannot be read: {error}") from error

    return read


def _zipped(egg: bytes) -> _Read:
    def read(name: str) -> bytes | None:
        try:
            members = {each.path: data for each, data in zip_members(io.BytesIO(egg), Budget())}
            content = members.get(f"/EGG-INFO/{name}")
            return read_limited(cast(BinaryIO, content)) if content else None
        except UnreadableError as error:
            raise UnreadableError(f"the egg cannot be read: {error}") from error

    return read


def _read_dist_info(record: InstallRecord, read: _Read) -> None:
    _read_metadata(record, "METADATA", read("METADATA"))
    record.installer = text_in(read("INSTALLER")).strip().lower()
    if (direct := read("direct_url.json")) is not None:
        try:
            record.origin, record.url = direct_origin(json.loads(direct))
        except (ValueError, RecursionError):
            record.origin = "index"
        if record.origin == "index":
            record.faults.append("direct_url.json does not say where the release came from")


def _read_egg_info(record: InstallRecord, read: _Read) -> None:
    _read_metadata(record, "PKG-INFO", read("PKG-INFO"))
    record.requirements = record.requirements or list(_egg_requires(text_in(read("requires.txt"))))
    if read("installed-files.txt") is not None:
        record.installer = "pip"
    else:
        record.installer = text_in(read("INSTALLER")).strip().lower()


def _read_wheel(record: InstallRecord, tree: Tree) -> None:
    """One in a pex. If it is still zipped, its name says all but what it requires."""
    record.origin = "file"
    infos = [name for name in tree.entries(record.path) if name.endswith(".dist-info")]
    if len(infos) == 1:
        _read_metadata(record, "METADATA", _inside(tree, f"{record.path}/{infos[0]}")("METADATA"))
    elif not (record.name and record.version):
        raise UnreadableError("the wheel is not named after a release")


def _read_egg_link(record: InstallRecord, tree: Tree, stem: str) -> None:
    record.origin = "editable"
    if record.name is None:
        raise UnreadableError("the link is not named after a project")
    source = text_in(tree.read(record.path)).partition("\n")[0].strip()
    checkout = posixpath.join(posixpath.dirname(record.path), source)
    info = posixpath.join(checkout, f"{stem.replace('-', '_')}.egg-info")
    if tree.is_folder(info):  # The checkout may be gone, or not be in the image.
        _read_egg_info(record, _inside(tree, info))


def _read_metadata(record: InstallRecord, file: str, data: bytes | None) -> None:
    if data is None:
        record.faults.append(f"{file} is missing")
        return
    if (headers := headers_in(data)) is None:
        record.faults.append(f"{file} has too many lines")
        return
    name, version = headers.get("Name", "").strip(), headers.get("Version", "").strip()
    if is_valid_name(name):
        record.name = normalise(name)
    else:
        record.faults.append(f"{file} gives no valid name")
    if _VERSION.fullmatch(version):
        record.version = version
    elif not record.faults:
        record.faults.append(f"{file} gives no valid version")
    record.requirements = requirement_lines(headers)


def _egg_requires(text: str) -> Iterator[str]:
    """A section is headed `[extra:marker]`, where either part may be missing."""
    extra = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra = line.strip("[]").partition(":")[0]
        else:
            yield f'{line} ; extra == "{extra}"' if extra else line


class SiteContents(NamedTuple):
    entries: set[str]
    """The names in the folder that its releases own."""
    vendored: set[str]
    """Paths below it: records among a release's files, or packages that may hold some."""


def site_contents(tree: Tree, records: Iterable[InstallRecord]) -> SiteContents:
    contents = SiteContents(set(), set())
    for record in records:
        if files := _read_if_possible(tree, f"{record.path}/RECORD"):
            for path in _owned_paths(files):
                (contents.vendored if "/" in path else contents.entries).add(path)
        elif record.name:
            stated = text_in(_read_if_possible(tree, f"{record.path}/top_level.txt")).split()
            modules = (*(stated or catalogue().modules_of(record.name)), record.name)
            names = {re.split("[./]", each)[0].replace("-", "_") for each in modules}
            contents.entries.update(names)
            contents.vendored.update(names)
    return contents


def condensed(files: bytes) -> bytes:
    """A small RECORD that gives the same contents, for an image's reader to keep."""
    return "".join(f"{path},,\n" for path in sorted(_owned_paths(files))).encode()


def unrecorded_modules(
    tree: Tree, site: str, entries: Mapping[str, EntryKind], recorded: set[str]
) -> list[str]:
    """Those of the entries that can be imported, and that no record names."""
    known = {*map(str.lower, recorded), *_NO_RELEASES}
    found = []
    for name in entries:
        module = name.partition(".")[0] if name.endswith(CODE_SUFFIXES) else name
        if not module.isidentifier() or module.startswith("_") or module.lower() in known:
            continue
        if name.endswith(CODE_SUFFIXES) or _has_code(tree, f"{site}/{name}", _DEEPEST_NAMESPACE):
            found.append(name)
    return found


def _has_code(tree: Tree, folder: str, depth: int) -> bool:
    """Uninstalling may leave a package's folders, with nothing but caches in them."""
    try:
        entries = tree.entries(folder)
    except UnreadableError:
        return True
    if any(name.endswith(".dist-info") for name in entries):
        return False  # A `--target` folder, whose records are read.
    below = (name for name, kind in entries.items() if kind == "folder" and name != "__pycache__")
    return any(name.endswith(CODE_SUFFIXES) for name in entries) or (
        depth > 0 and any(_has_code(tree, f"{folder}/{name}", depth - 1) for name in below)
    )


def _owned_paths(files: bytes) -> set[str]:
    """The first part of each path in a RECORD, and the whole path of each record further down."""
    paths = set(_FIRST_PART.findall(b"\n" + files))
    inner = (_INNER_RECORD.match(line) for line in files.splitlines() if b"-info" in line)
    paths.update(each[1] for each in inner if each)
    return {path.decode(errors="replace") for path in paths}


def _read_if_possible(tree: Tree, path: str) -> bytes:
    with suppress(UnreadableError):  # The release's modules are then told by its name.
        return tree.read(path) or b""
    return b""
