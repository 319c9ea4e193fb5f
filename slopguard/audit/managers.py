"""Tells what conda or the system's package manager installed, from their databases."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from slopguard.audit.records import InstallRecord, Tree
from slopguard.audit.releases import MANAGERS, Provenance, is_system_folder, origin_by_place
from slopguard.store.disk import UnreadableError

# Below the root of a system. "*" stands for each entry of a folder.
_LISTS = (
    "var/lib/dpkg/info/*",
    "var/lib/dpkg/status.d/*",  # Distroless images.
    "lib/apk/db/installed",
    "usr/lib/apk/db/installed",
    "var/lib/pacman/local/*/files",
    "var/db/pkg/*/*/CONTENTS",  # Portage.
    "usr/lib/opkg/info/*",
    "var/lib/opkg/info/*",
)
_RPM_FOLDERS = ("var/lib/rpm", "usr/lib/sysimage/rpm", "usr/share/rpm")
_RPM_FILES = ("rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db")
_RPM_MARK = "rpmlib("  # Every package requires some such feature of rpm's.

DATABASE_ENDS = (".json", ".list", ".md5sums", "installed", "files", "CONTENTS")
DATABASE = re.compile(
    r"/(?:conda-meta/[^/]+\.json|lib/(?:apk/db/installed|[do]pkg/info/[^/]+\.list"
    r"|dpkg/status\.d/[^/]+\.md5sums|pacman/local/[^/]+/files)|db/pkg/[^/]+/[^/]+/CONTENTS)$"
)
"""The lists of files that are read here."""
RPM_DATABASE = tuple(f"/{folder}/{name}" for folder in _RPM_FOLDERS for name in _RPM_FILES)

_PREFIX_PLACE = re.compile(r"(.*)/([Ll]ib/(?:[^/]+/)?site-packages/[^/]+)")
_SYSTEM_SITE = re.compile(r"(?:^|/)usr/lib(?:64)?/python[\d.]*+t?/(?:site|dist)-packages/")
_ITEM = re.compile(r".*?(?:-packages/[^/]+|\.(?:dist-info|egg-info|egg)(?=/|$))")
_RECORD_END = re.compile(rb"\.(?:dist|egg)-info")
_STEM_BACKWARDS = re.compile(rb"[\w.+!-]*+")
_LONGEST_NAME = 255


class Managers:
    def __init__(self, tree: Tree, report: Callable[[str, str], None]) -> None:
        """`report` is given the path of a database that cannot be read, and the cause."""
        self._tree = tree
        self._report = report
        self._list = cache(self._list_uncached)
        self._rpm_records = cache(self._rpm_records_uncached)

    def origin(self, record: InstallRecord) -> Provenance:
        if record.installer in MANAGERS:
            return MANAGERS[record.installer]
        # A database goes on listing a record that pip has since replaced. But the builds of conda
        # and of a system may bear pip's name too, and then the path of the build.
        if record.installer and record.origin not in ("local", "file"):
            return record.origin
        if self._conda_owns(record.path):
            return "conda"
        if record.installer and not _SYSTEM_SITE.search(record.path):
            return record.origin  # A package may hold a whole environment, which pip filled.
        has_database = False
        for root, path in _system_roots(record.path):
            listed, rpms = self._list(root, "system"), self._rpm_records(root)
            if path in (listed or ()) or posixpath.basename(path) in (rpms or ()):
                return "system"
            is_emptied = rpms is not None and _RPM_MARK not in rpms
            # Then only rpm leaves an egg-info there with no trace of pip.
            if is_emptied and path.endswith(".egg-info") and is_system_folder(path):
                return record.origin if record.installer else "system"
            has_database |= listed is not None or rpms is not None
        if record.installer or record.origin != "index":
            return record.origin
        guess = origin_by_place(record.path)
        is_unlisted = has_database and (guess == "unknown" or _SYSTEM_SITE.search(record.path))
        return guess if guess and not is_unlisted else "index"

    def owns_module(self, module: str) -> bool:
        """Whether a package accounts for this entry of a site-packages folder."""
        if self._conda_owns(module):
            return True
        has_list = False
        for root, path in _system_roots(module):
            listed = self._list(root, "system")
            if path in (listed or ()):
                return True
            # pip keeps out of the folders of rpm, whose list of modules is not read.
            if _SYSTEM_SITE.search(path) and self._rpm_records(root) is not None:
                return True
            has_list |= listed is not None
        if has_list and _SYSTEM_SITE.search(module):
            return False
        return origin_by_place(self._tree.real(module)) == "system"

    def _conda_owns(self, path: str) -> bool:
        place = _PREFIX_PLACE.fullmatch(path)
        return place is not None and place[2] in (self._list(place[1], "conda") or ())

    def _list_uncached(self, root: str, manager: Provenance) -> set[str] | None:
        """None if there is no database."""
        patterns = ("conda-meta/*",) if manager == "conda" else _LISTS
        paths = (path for each in patterns for path in self._expanded(root, each))
        lists = []
        for database in filter(DATABASE.search, paths):
            try:
                if (data := self._tree.read(database)) is not None:
                    lists.append(_items_in(database, data))
            except UnreadableError as error:
                self._report(database, f"the file cannot be read: {error}")
        return set().union(*lists) if lists else None

    def _expanded(self, root: str, pattern: str) -> Iterator[str]:
        before, star, after = f"/{pattern}".partition("/*")
        folder = root + before
        if not star:
            yield folder
            return
        try:
            names = self._tree.entries(folder)
        except UnreadableError as error:
            self._report(folder, f"the folder cannot be read: {error}")
            return
        for name in names:
            path = f"{folder}/{name}"
            yield from self._expanded(path, after[1:]) if after else [path]

    def _rpm_records_uncached(self, root: str) -> set[str] | None:
        """None if the system has no rpm."""
        if not any(self._tree.is_folder(f"{root}/{each}") for each in _RPM_FOLDERS):
            return None
        names = set()
        for path in dict.fromkeys(self._tree.real(root + each) for each in RPM_DATABASE):
            try:
                names |= _names_in_rpm(self._tree.chunks(path))
            except UnreadableError as error:
                self._report(path, f"the file cannot be read: {error}")
        return names


def condensed(database: str, data: bytes) -> bytes:
    """A small file that lists the same records and modules, for an image's reader to keep."""
    items = sorted(_items_in(database, data))
    if database.endswith(".json"):
        return json.dumps({"files": items}).encode()
    return "\n".join(items).encode()


def condensed_rpm(chunks: Iterable[bytes]) -> bytes:
    return "\n".join(sorted(_names_in_rpm(chunks))).encode()


def _system_roots(path: str) -> Iterator[tuple[str, str]]:
    """Each folder that may be the root of the path's system, with the path below it."""
    for found in re.finditer(r"/(?=(?:usr|opt)/)", path):
        yield path[: found.start()], path[found.end() :]


def _names_in_rpm(chunks: Iterable[bytes]) -> set[str]:
    """The names of its records. All three forms of rpm's database hold them as plain text."""
    names, tail = set(), b""
    for chunk in chunks:
        data = tail + chunk
        if _RPM_MARK.encode() in data:
            names.add(_RPM_MARK)
        for end in _RECORD_END.finditer(data):
            before = data[max(end.start() - _LONGEST_NAME, 0) : end.start()]
            if end.end() > len(tail) and (stem := _STEM_BACKWARDS.match(before[::-1])):
                names.add((stem[0][::-1] + end[0]).decode())
        tail = data[-_LONGEST_NAME:]
    return names


def _items_in(database: str, data: bytes) -> set[str]:
    """The records that it lists, and the entries of site-packages folders."""
    if data and database.endswith(".json"):
        paths = _conda_paths(data)
    elif b"-info" in data or b".egg" in data or b"-packages/" in data:
        paths = list(_listed_paths(data.decode(errors="replace")))
    else:
        return set()
    found = (_ITEM.match(p) for p in paths if "-packages/" in p or "-info" in p or ".egg" in p)
    return {each[0].lstrip("/") for each in found if each}


def _conda_paths(data: bytes) -> list[str]:
    try:
        return [path.replace("\\", "/") for path in json.loads(data).get("files", ())]
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise UnreadableError("it is not conda's record of a package") from None


def _listed_paths(text: str) -> Iterator[str]:
    """Most have a path a line, perhaps after a digest. apk has `F:folder`, then each `R:file`."""
    folder = ""
    for line in text.splitlines():
        if line.startswith("F:"):
            yield (folder := line[2:])
        elif line.startswith("R:"):
            yield posixpath.join(folder, line[2:])
        elif line.startswith(("dir /", "obj /", "sym /")):  # Portage.
            yield line.split()[1]
        else:
            yield line.rpartition("  ")[2].partition("\t")[0]
