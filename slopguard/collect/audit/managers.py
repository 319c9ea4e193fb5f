"""Tells which records conda or the system's package manager installed, from their databases."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator

from slopguard.collect.audit.records import Record
from slopguard.collect.audit.tree import Tree
from slopguard.core.holdings import Origin
from slopguard.readers.installed.origins import MANAGERS
from slopguard.store.disk import UnreadableError

_DPKG_FOLDERS = ("var/lib/dpkg/info", "var/lib/dpkg/status.d")  # The second in distroless images.
_APK_FILES = ("lib/apk/db/installed", "usr/lib/apk/db/installed")
_RPM_FOLDERS = ("var/lib/rpm", "usr/lib/sysimage/rpm")

DATABASE = re.compile(
    r"(?:^|/)(?:conda-meta/[^/]+\.json|lib/apk/db/installed"
    r"|var/lib/dpkg/(?:info/[^/]+\.list|status\.d/[^/]+\.md5sums))$"
)
"""The files that are read here."""

_SYSTEM_PLACE = re.compile(r"(.*)/(usr/(?:lib|lib64|share)/.*)")
_PREFIX_PLACE = re.compile(r"(.*)/([Ll]ib/(?:[^/]+/)?site-packages/[^/]+)")
_RECORD = re.compile(r".*?\.(?:dist-info|egg-info|egg)(?=/|$)")


class Managers:
    def __init__(self, tree: Tree, report: Callable[[str, str], None]) -> None:
        """`report` is given the path of a database that cannot be read, and the cause."""
        self._tree = tree
        self._report = report
        self._owned: dict[tuple[str, Origin], set[str]] = {}

    def origin(self, record: Record) -> Origin:
        if record.installer in MANAGERS:
            return MANAGERS[record.installer]
        # A database goes on listing a record that pip has since replaced. But conda's own builds
        # may bear pip's name too, and then the path of the build.
        if record.installer and record.origin != "local":
            return record.origin
        place = _PREFIX_PLACE.fullmatch(record.path)
        if place and place[2] in self._records(place[1], "conda"):
            return "conda"
        if place := _SYSTEM_PLACE.fullmatch(record.path):
            root, path = place.groups()
            if path in self._records(root, "system") or self._is_rpms(root, record):
                return "system"
        return record.origin

    def _is_rpms(self, root: str, record: Record) -> bool:
        """rpm's database is not read. Only rpm leaves an egg-info there with no trace of pip."""
        if record.installer or not record.path.endswith(".egg-info"):
            return False
        has_rpm = any(self._tree.is_folder(f"{root}/{each}") for each in _RPM_FOLDERS)
        return has_rpm and not self._records(root, "system")

    def _records(self, root: str, manager: Origin) -> set[str]:
        if (root, manager) not in self._owned:
            owned = self._owned[root, manager] = set()
            for database in self._databases(root, manager):
                try:
                    owned.update(_records_in(database, self._tree.read(database)))
                except UnreadableError as error:
                    self._report(database, f"the file cannot be read: {error}")
        return self._owned[root, manager]

    def _databases(self, root: str, manager: Origin) -> Iterator[str]:
        if manager == "system":
            yield from (f"{root}/{each}" for each in _APK_FILES)
        for each in ("conda-meta",) if manager == "conda" else _DPKG_FOLDERS:
            folder = f"{root}/{each}"
            try:
                paths = [f"{folder}/{name}" for name in self._tree.entries(folder)]
            except UnreadableError as error:
                self._report(folder, f"the folder cannot be read: {error}")
            else:
                yield from filter(DATABASE.search, paths)


def condensed(database: str, data: bytes) -> bytes:
    """A small file that lists the same records, for an image's reader to keep."""
    records = sorted(_records_in(database, data))
    if database.endswith(".json"):
        return json.dumps({"files": records}).encode()
    return "\n".join(records).encode()


def _records_in(database: str, data: bytes | None) -> set[str]:
    if not data:
        return set()
    if database.endswith(".json"):
        paths = _conda_paths(data)
    elif b"-info" in data or b".egg" in data:
        paths = list(_listed_paths(data.decode(errors="replace")))
    else:
        return set()
    found = (_RECORD.match(path) for path in paths if "-info" in path or ".egg" in path)
    return {each[0].lstrip("/") for each in found if each}


def _conda_paths(data: bytes) -> list[str]:
    try:
        return [path.replace("\\", "/") for path in json.loads(data).get("files", ())]
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise UnreadableError("it is not conda's record of a package") from None


def _listed_paths(text: str) -> Iterator[str]:
    """dpkg has a path a line, perhaps after a digest. apk has `F:folder`, then each `R:file`."""
    folder = ""
    for line in text.splitlines():
        if line.startswith("F:"):
            yield (folder := line[2:])
        elif line.startswith("R:"):
            yield posixpath.join(folder, line[2:])
        else:
            yield line.rpartition("  ")[2]
