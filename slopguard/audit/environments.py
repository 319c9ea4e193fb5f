"""Finds the installed releases in a tree, be it one environment, a home folder or an image."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from slopguard.audit.managers import Managers
from slopguard.audit.records import (
    SUFFIXES,
    EntryKind,
    InstallRecord,
    Tree,
    read_record,
    site_contents,
    text_in,
    unrecorded_modules,
)
from slopguard.audit.releases import InstalledPackages, InstalledRelease, corrected_origin
from slopguard.core.model import Location, Name
from slopguard.core.text import listed
from slopguard.core.versions import ReleaseId
from slopguard.index.graph import Graph
from slopguard.installers.environments import VenvSettings, spelled_by
from slopguard.readers.manifests.metadata import CoreMetadata, Need, lines_naming
from slopguard.store.disk import UnreadableError

# How uv, virtualenv and people add a folder from a line of code.
_CALL = re.compile(
    r"""(addsitedir|sys\.path\.(?:append|insert))\((?:\s*+\d++\s*+,)?\s*+r?["']([^"'\0]++)["']\s*+\)"""
)
_VERSION = re.compile(r"\d+\.\d+")
_LONGEST_PATH = 4096

SITE_FOLDERS = ("site-packages", "dist-packages")
VENV_FILE = "pyvenv.cfg"
PEX_FILE = "PEX-INFO"
PEX_WHEELS = "/.deps"
MARKS = (VENV_FILE, PEX_FILE, "conda-meta")
"""A folder with any of these is an environment."""

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_NO_INSTALLS = re.compile(
    # The unpacked wheels of uv, virtualenv, pex and PDM.
    r"/(?:(?:archive-v\d+|(?:Copy|Symlink)PipInstall|installed_wheels)/[^/]+|[^/]+\.whl\.cache"
    # What the packaging tools vendor, wherever they are copied to.
    r"|(?:setuptools|pkg_resources|pip)/_vendor|pex/vendor/_vendored)$"
)
_EGG_FOLDERS = (PEX_WHEELS, "/eggs", "/.eggs")  # Of pex, Buildout and `setup_requires`.
_LIBRARY = re.compile(r"/(?:[Ll]ib|lib64)(?:/(?:python|pypy)[\d.]*t?)?$")
_MAY_BE_ZIP = re.compile(r"\.(?:pex|pyzw?|par|zip|\d+)$|^[^.]+$")


class _Addition(NamedTuple):
    """A place that a .pth file or a pyvenv.cfg adds to Python's search path."""

    path: str
    """It exists, and has its links resolved."""
    is_site: bool = False
    """Python reads the .pth files in it."""


class EnvironmentSearch:
    """Searches as it is made. What it has found is in `installed`."""

    def __init__(self, tree: Tree, root: str) -> None:
        """`root` has its links resolved, and no final "/"."""
        self._tree = tree
        self._root = root
        self._managers = Managers(tree, self._problem)
        self._records: dict[str, InstallRecord] = {}
        self._vendored: set[str] = set()
        """Records that are among a release's own files, and folders that hold only such."""
        self._visited: set[str] = set()
        self._added: list[_Addition] = []
        self.installed = InstalledPackages()
        self.has_environment = False
        self._zips: dict[str, bool] = {}
        """Files that may be zipped applications. True for those that are on a search path."""
        waiting = [root]
        while waiting:
            waiting += reversed(self._visit(waiting.pop()))
        while self._added:
            self._follow(self._added.pop())
        environments: dict[str, list[InstallRecord]] = defaultdict(list)
        for path, record in self._records.items():
            environments[posixpath.dirname(path).replace("/lib64/", "/lib/")].append(record)
        for environment, records in environments.items():
            self._add_releases(tree.label(environment), records)

    def read_zips(self, read: Callable[[str, bool], object]) -> None:
        """`read` is given each file that may be one, and whether Python imports from it."""
        for path, is_imported in self._zips.items():
            try:
                read(path, is_imported)
            except UnreadableError as error:
                if is_imported or not path.endswith(".zip"):  # Most zips are no applications.
                    self._problem(path, f"the application cannot be read: {error}")

    def _visit(self, folder: str) -> list[str]:
        """Gives the folders to visit next."""
        entries = self._entries(folder)
        if VENV_FILE in entries:
            self._add_base_python(folder)
        elif folder != self._root and _holds_no_installs(folder, entries):
            return []
        self._visited.add(folder)
        is_site = posixpath.basename(folder) in SITE_FOLDERS
        self.has_environment |= is_site or any(name in entries for name in MARKS)
        names = _records_among(folder, entries, is_site)
        records = [self._read(f"{folder}/{n}") for n in names if not self._is_vendored(folder, n)]
        rest = {name: kind for name, kind in sorted(entries.items()) if name not in names}
        contents = site_contents(self._tree, records)
        self._vendored.update(f"{folder}/{each}" for each in contents.vendored)
        if is_site:
            self._add_pth_files(folder, entries)
            rest = {name: kind for name, kind in rest.items() if name not in contents.entries}
            # pex copies the application's own modules beside the releases.
            if not (records and self._tree.exists(f"{folder}/../../../{PEX_FILE}")):
                rest = self._without_packaged(folder, rest, contents.entries)
        below = []
        for name, kind in rest.items():
            path = f"{folder}/{name}"
            if kind == "file":
                if may_be_zip(name):
                    self._zips.setdefault(path, False)
            elif kind == "link":
                self._consider_link(path)
            elif name not in (".git", "__pycache__") and path not in _KERNEL_FOLDERS:
                below.append(path)
        return below

    def _entries(self, folder: str) -> dict[str, EntryKind]:
        try:
            return self._tree.entries(folder)
        except UnreadableError as error:
            self._problem(folder, f"the folder cannot be read: {error}")
            return {}

    def _read(self, path: str) -> InstallRecord:
        if path not in self._records:
            self._records[path] = read_record(self._tree, path)
        return self._records[path]

    def _is_vendored(self, folder: str, name: str) -> bool:
        if posixpath.basename(folder) in SITE_FOLDERS:
            return False
        path = f"{folder}/{name}"
        while self._vendored and path:
            if path in self._vendored:
                return True
            path = path.rpartition("/")[0]
        return False

    def _without_packaged(
        self, site: str, rest: dict[str, EntryKind], recorded: set[str]
    ) -> dict[str, EntryKind]:
        """Leaves out what conda or the system installed, and reports the modules that remain."""
        modules = unrecorded_modules(self._tree, site, rest, recorded)
        packaged = {name for name in modules if self._managers.owns_module(f"{site}/{name}")}
        if unknown := [name for name in modules if name not in packaged]:
            message = (
                f"no record says which release supplied {listed(unknown)}; "
                "keep the .dist-info folders, or audit before they are deleted"
            )
            self._problem(site, message)
        return {name: kind for name, kind in rest.items() if name not in packaged}

    def _add_pth_files(self, site: str, entries: Iterable[str]) -> None:
        for path in sorted(f"{site}/{name}" for name in entries if name.endswith(".pth")):
            try:
                self._added += _added_by_pth(self._tree, path, self._root)
            except UnreadableError as error:
                self._problem(path, f"the file cannot be read: {error}")

    def _add_base_python(self, venv: str) -> None:
        if not self._root:
            return  # A whole system is read.
        path = f"{venv}/{VENV_FILE}"
        try:
            added = _added_by_venv(self._tree, path, self._root)
        except UnreadableError as error:
            self._problem(path, f"what the environment can import is not known: {error}")
            return
        self._added += added
        if added:
            self.installed.notes.append(
                f"{self._tree.label(venv)} also uses the packages of its base Python "
                "(include-system-site-packages), so those were read too."
            )

    def _follow(self, added: _Addition) -> None:
        """Reads what Python would import from there, and nothing below it."""
        path = added.path
        if path.endswith(".egg"):
            if not any(each.endswith(f"/{posixpath.basename(path)}") for each in self._records):
                self._read(path)
        elif not self._tree.is_folder(path):
            self._zips[path] = True
        elif posixpath.basename(path) in SITE_FOLDERS:
            if path not in self._visited:
                self._visit(path)
        else:
            entries = self._entries(path)
            for name in _records_among(path, entries, is_site=False):
                self._read(f"{path}/{name}")
            if added.is_site and f"{path}/" not in self._visited:
                self._visited.add(f"{path}/")  # Its .pth files may name one another's folders.
                self._add_pth_files(path, entries)

    def _consider_link(self, link: str) -> None:
        """Links are not followed: what they lead to is met anyway, or is not the target's."""
        if not self._root:
            return
        real = self._tree.real(link)
        if f"{real}/".startswith(f"{self._root}/"):
            return
        try:
            entries = self._tree.entries(real)
        except UnreadableError:
            entries = {}
        marks = (*MARKS, *SITE_FOLDERS)
        is_environment = any(name in marks or name.endswith(".dist-info") for name in entries)
        is_library = _LIBRARY.search(link) and any(n.startswith("python") for n in entries)
        is_site = entries and posixpath.basename(link) in SITE_FOLDERS
        if is_environment or is_library or is_site or link.endswith((".pex", ".pyz")):
            self._problem(link, "this link leads outside the target; name it as a target too")

    def _add_releases(self, environment: str, records: list[InstallRecord]) -> None:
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
                origin = corrected_origin(origin, record.name, record.version)
                release = InstalledRelease(
                    record.name,
                    record.version,
                    Location(self._tree.label(record.path), 0, 1, "installed"),
                    environment,
                    origin,
                    record.url if origin == "address" else None,
                    requires[record.name],
                )
                self.installed.releases.append(release)

    def _problem(self, path: str, message: str) -> None:
        self.installed.problem(self._tree.label(path), message)


def may_be_zip(name: str) -> bool:
    """A zipped application is often installed as a program, with no suffix."""
    return _MAY_BE_ZIP.search(name) is not None


def _records_among(folder: str, entries: Mapping[str, EntryKind], is_site: bool) -> dict[str, None]:
    suffixes = (".whl", ".egg") if folder.endswith(PEX_WHEELS) else SUFFIXES
    names = sorted(name for name in entries if name.endswith(suffixes))
    if not is_site:
        # A build leaves `name.egg-info` in its checkout, and eggs in `dist`.
        has_eggs = "easy-install.pth" in entries or folder.endswith(_EGG_FOLDERS)
        names = [name for name in names if _is_install(name, has_eggs)]
    return dict.fromkeys(names)


def _is_install(name: str, has_eggs: bool) -> bool:
    stem, suffix = posixpath.splitext(name)
    if suffix == ".egg-info":
        return spelled_by(stem)[1][:1].isdigit()
    return suffix != ".egg" or has_eggs


def _holds_no_installs(folder: str, entries: Mapping[str, EntryKind]) -> bool:
    is_conda_cache = posixpath.dirname(folder).endswith("/pkgs") and entries.get("info") == "folder"
    return is_conda_cache or _NO_INSTALLS.search(folder) is not None


def _added_by_pth(tree: Tree, file: str, root: str) -> Iterator[_Addition]:
    for line in dict.fromkeys(text_in(tree.read(file)).splitlines()):
        if line.startswith(("import ", "import\t")):
            named = [(path, call == "addsitedir") for call, path in _CALL.findall(line)]
        else:
            named = [(line.rstrip(), False)] if line.strip() and not line.startswith("#") else []
        for path, is_site in named:
            if found := _located(tree, path, posixpath.dirname(file), root):
                yield _Addition(found, is_site)


def _added_by_venv(tree: Tree, file: str, root: str) -> list[_Addition]:
    """The folders of its base Python, if it uses them. `file` is its pyvenv.cfg."""
    settings = VenvSettings(text_in(tree.read(file)))
    if not settings.sees_base:
        return []
    home = _located(tree, settings.home or "\0", posixpath.dirname(file), root)
    if home is None:
        raise UnreadableError("it uses the packages of its base Python, which is not there")
    version = _VERSION.match(settings.version)
    prefix = posixpath.dirname(home).rstrip("/")
    libraries = [f"{prefix}/{each}" for each in ("lib", "lib64", "local/lib", "local/lib64")]
    if not home.startswith(f"{root}/"):
        libraries.append(os.path.expanduser("~/.local/lib"))
    name = re.compile(rf"(?:python|pypy)(?:3|{re.escape(version[0]) if version else '[0-9.]+'}t?)")
    folders = [f"{home}/Lib"]
    for library in libraries:
        folders += (f"{library}/{each}" for each in tree.entries(library) if name.fullmatch(each))
    sites = (f"{folder}/{kind}-packages" for folder in folders for kind in ("site", "dist"))
    return [_Addition(tree.real(site), True) for site in sites if tree.is_folder(site)]


def _located(tree: Tree, path: str, folder: str, root: str) -> str | None:
    """The target may be a copy of a whole system, so an absolute path is sought in it first."""
    if "\0" in path or len(path) > _LONGEST_PATH:
        return None
    path = path.replace(os.sep, "/")
    for each in (root + path, path) if os.path.isabs(path) else (f"{folder}/{path}",):
        if tree.exists(each := posixpath.normpath(each)):
            return tree.real(each)
    return None


def required_names(lines: Mapping[Name, Sequence[str]]) -> dict[Name, tuple[Name, ...]]:
    """An extra counts if an installed release asks for it: no record says what the user chose."""

    def choose(level: list[Need]) -> list[tuple[Need, ReleaseId]]:
        # Whatever a line's specifier says, the release that is installed meets it.
        return [(each, ReleaseId(each.name, "")) for each in level if each.extras or not each.chain]

    def read(installed: list[ReleaseId]) -> dict[ReleaseId, CoreMetadata]:
        return {each: CoreMetadata(lines_naming(lines, lines[each.name])) for each in installed}

    required: dict[Name, set[Name]] = {name: set() for name in lines}
    for step in Graph(read, universal=True).walk(map(Need, lines), choose):
        required[step.need.name].update(each.name for each in step.needs)
    return {name: tuple(sorted(needed)) for name, needed in required.items()}
