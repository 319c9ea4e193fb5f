"""Finds the installed releases in a tree, be it one environment, a home folder or an image."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from slopguard.collect.audit.managers import Managers
from slopguard.collect.audit.records import SUFFIXES, Record, read_record
from slopguard.collect.audit.requires import required_names
from slopguard.collect.audit.tree import Kind, Tree
from slopguard.collect.installed import spelled_by
from slopguard.core.holdings import Holdings, InstalledRelease
from slopguard.core.model import Location, Name, Problem
from slopguard.store.disk import UnreadableError

SITE_FOLDERS = ("site-packages", "dist-packages")
VENV_FILE = "pyvenv.cfg"
PACKAGE_FILE = "__init__.py"

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
# Of uv, virtualenv, PDM and pex.
_UNPACKED_WHEEL = re.compile(
    r"/(?:(?:archive-v\d+|(?:Copy|Symlink)PipInstall|installed_wheels)/[^/]+|[^/]+\.whl\.cache)$"
)
_LIBRARY = re.compile(r"/(?:[Ll]ib|lib64)(?:/(?:python|pypy)[\d.]*t?)?$")
_SEES_SYSTEM = re.compile(rb"^include-system-site-packages\s*=\s*true", re.I | re.M)

_Place = Literal["anywhere", "below releases", "in a package"]


class Survey:
    def __init__(self, tree: Tree, root: str) -> None:
        """`root` has its links resolved, and no final "/"."""
        self._tree = tree
        self._root = root
        self._managers = Managers(tree, self._problem)
        self._environments: dict[str, list[Record]] = defaultdict(list)
        self.holdings = Holdings()
        self.has_environment = False
        waiting: list[tuple[str, _Place]] = [(root, "anywhere")]
        while waiting:
            waiting += reversed(self._visit(*waiting.pop()))
        for environment, records in self._environments.items():
            self._add_releases(tree.label(environment), records)

    def _visit(self, folder: str, place: _Place) -> list[tuple[str, _Place]]:
        """Gives the folders to visit next."""
        try:
            entries = self._tree.entries(folder)
        except UnreadableError as error:
            self._problem(folder, f"the folder cannot be read: {error}")
            return []
        if VENV_FILE in entries:
            self._note_system_packages(folder)
        elif folder != self._root and _is_cached_package(folder, entries):
            return []
        elif place == "below releases" and PACKAGE_FILE in entries:
            place = "in a package"
        is_site = posixpath.basename(folder) in SITE_FOLDERS
        self.has_environment |= is_site or VENV_FILE in entries or "conda-meta" in entries
        # Records inside an installed package are those of the copies that it vendors.
        is_vendored = place == "in a package" and not is_site
        records = {} if is_vendored else _records_among(entries, is_site)
        for name in records:
            environment = folder.replace("/lib64/", "/lib/")
            self._environments[environment].append(read_record(self._tree, f"{folder}/{name}"))
        if is_site:
            return []
        if records:
            place = "below releases"
        below: list[tuple[str, _Place]] = []
        for name, kind in sorted(entries.items()):
            path = f"{folder}/{name}"
            if kind == "file" or name in records or name == ".git" or path in _KERNEL_FOLDERS:
                continue
            if kind == "folder":
                below.append((path, place))
            else:
                self._consider_link(path)
        return below

    def _consider_link(self, link: str) -> None:
        """Links are not followed: what they lead to is met anyway, or is not the target's."""
        real = self._tree.real(link)
        if f"{real}/".startswith(f"{self._root}/") or not self._tree.is_folder(real):
            return
        try:
            entries = self._tree.entries(real)
        except UnreadableError:
            entries = {}
        is_environment = not entries.keys().isdisjoint((VENV_FILE, "conda-meta", *SITE_FOLDERS))
        is_library = _LIBRARY.search(link) and any(n.startswith("python") for n in entries)
        if is_environment or is_library or posixpath.basename(link) in SITE_FOLDERS:
            self._problem(link, "this link leads outside the target; name it as a target too")

    def _note_system_packages(self, venv: str) -> None:
        path = f"{venv}/{VENV_FILE}"
        try:
            settings = self._tree.read(path) or b""
        except UnreadableError as error:
            self._problem(path, f"the file cannot be read: {error}")
            return
        if self._root and _SEES_SYSTEM.search(settings):
            self.holdings.notes.append(
                f"{self._tree.label(venv)} also uses the packages of its base Python "
                "(include-system-site-packages), which are read only if a target holds them."
            )

    def _add_releases(self, environment: str, records: list[Record]) -> None:
        lines: dict[Name, list[str]] = defaultdict(list)
        for record in records:
            if record.name:
                lines[record.name] += record.requirements
        requires = required_names(lines)
        for record in records:
            for fault in record.faults:
                self._problem(record.path, fault)
            if record.name:
                origin = self._managers.origin(record)
                release = InstalledRelease(
                    record.name,
                    record.version,
                    Location(self._tree.label(record.path), 0, 1, "installed"),
                    environment,
                    origin,
                    record.url if origin == "address" else None,
                    requires[record.name],
                )
                self.holdings.releases.append(release)

    def _problem(self, path: str, message: str) -> None:
        self.holdings.problems.append(Problem(self._tree.label(path), 0, message))


def _records_among(entries: Mapping[str, Kind], is_site: bool) -> dict[str, None]:
    names = sorted(name for name in entries if name.endswith(SUFFIXES))
    if not is_site:
        # A build leaves `name.egg-info` in its checkout, and eggs in `dist`.
        has_eggs = "easy-install.pth" in entries
        names = [name for name in names if _is_install(name, has_eggs)]
    return dict.fromkeys(names)


def _is_install(name: str, has_eggs: bool) -> bool:
    stem, suffix = posixpath.splitext(name)
    if suffix == ".egg-info":
        return spelled_by(stem)[1][:1].isdigit()
    return suffix != ".egg" or has_eggs


def _is_cached_package(folder: str, entries: Mapping[str, Kind]) -> bool:
    is_condas = posixpath.dirname(folder).endswith("/pkgs") and entries.get("info") == "folder"
    return is_condas or _UNPACKED_WHEEL.search(folder) is not None
