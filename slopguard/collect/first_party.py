"""Which modules are the project's own."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache, cached_property
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.collect.project import Document, ProjectTree
from slopguard.collect.recognition import ListedFile
from slopguard.collect.walk import folders_up, is_package
from slopguard.core.model import UNKNOWN_FOLDER, Name, normalise
from slopguard.store.disk import UnreadableError, read_regular_file

_GENERATED_MODULES = {
    "proto": ("{}_pb2", "{}_pb2_grpc"),
    "ui": ("ui_{}", "Ui_{}", "{}_ui"),
    "qrc": ("{}_rc", "rc_{}"),
    "i": ("{}", "_{}"),
}
_MODULE_SUFFIXES = ("py", "pyi", "pyw", "pyx")

# Only top-level names: a dotted one lies in a package, which is found by its folder.
_EXTENSIONS = {
    "setup.py": r"""[eE]xtension\(\s*+(?:name\s*+=\s*+)?["'](\w++)["']""",
    "pyproject.toml": r"""module-name\s*+=\s*+["'](\w++)["']""",
    "Cargo.toml": r"""\[lib\][^\[]{0,500}?\bname\s*+=\s*+"(\w++)["]""",
    "CMakeLists.txt": r"(?i:(?:pybind11|nanobind)_add_module|python3?_add_library)\(\s*+(\w++)",
    "meson.build": r"extension_module\(\s*+'(\w++)'",
}

_ARCHIVE_SUFFIXES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")
_MAX_NAMESPACE_FOLDERS = 200
_SET_UP_FILES = frozenset({"conftest.py", "__init__.py", "manage.py", "main.py"})


class Local(IntEnum):
    NO = 0
    NAMESPACE = 1
    """A folder of that name holds code, but not this module. Python prefers a real package."""
    PROBABLY = 2
    """The module is in a folder that may or may not be on the import path."""
    YES = 3


class ImportRoots(NamedTuple):
    certain: tuple[Path, ...]
    probable: tuple[Path, ...]
    projects: frozenset[Name]
    """Defined in the tree or required by path: an import of that very name is local."""
    is_open: bool = False
    """Folders that cannot be told are on the path too."""


class _FolderModules(NamedTuple):
    modules: frozenset[str]
    names: frozenset[str]


class FirstParty:
    """What it remembers is kept by paths as strings, which compare much faster."""

    def __init__(self, tree: ProjectTree) -> None:
        self._tree = tree
        self._modules_in = cache(_modules_in)
        self._is_package = cache(is_package)
        self._holds_code = cache(_holds_code)
        self._added_by_set_up = cache(self._find_added_by_set_up)
        self._manifest_roots: dict[tuple[Path, ...], ImportRoots] = {}

    def roots_near(self, folder: Path, added: Sequence[str]) -> ImportRoots:
        """For a file in `folder` that itself puts the `added` folders on the path."""
        root = self._tree.root
        manifests = self._tree.manifests_above(folder)
        key = tuple(manifest.real for manifest in manifests)
        if key not in self._manifest_roots:
            self._manifest_roots[key] = self._roots_of(manifests)
        declared = self._manifest_roots[key]
        certain = [*self._tree.top_roots, *declared.certain, *self._inside_tree(folder, added)]
        # A module of a package may be run as a script, but mostly is not.
        probable = [folder]
        if not self.is_package(folder):
            certain.append(folder)
        for above in folders_up(folder, root):
            # A relative path starts from wherever the program is run.
            probable += self._inside_tree(above, added)
            probable += self._added_by_set_up(above)
            if self.is_package(above):
                if above == root:
                    probable += self._parent_of_top_package(above)
            elif "manage" in self._modules_in(str(above)).modules:  # Django's entry point
                certain.append(above)
            else:
                probable.append(above)
        is_open = any(each.name == UNKNOWN_FOLDER for each in probable)
        return ImportRoots(_unique(certain), _unique(probable), declared.projects, is_open)

    def _find_added_by_set_up(self, folder: Path) -> list[Path]:
        """What the files that run before the others in a folder put on the path."""
        added: list[str] = []
        for name in _SET_UP_FILES.intersection(self._tree.files.names_in(folder)):
            with suppress(UnreadableError):
                added += self._tree.load(ListedFile(folder / name, "python")).reading.import_roots
        return self._inside_tree(folder, added)

    def has(self, folder: Path, module: str) -> bool:
        return self._find_under(folder, [module]) is Local.YES

    @cached_property
    def roots_elsewhere(self) -> ImportRoots:
        """Lists the whole tree."""
        packages = self._tree.listing.folders_with(_is_init)
        declared = self._roots_of(self._tree.all_manifests)
        parents = [p.parent for p in packages if not self._is_in_package(p)]
        return ImportRoots((), _unique([*declared.certain, *parents]), declared.projects)

    @cached_property
    def roots_anywhere(self) -> ImportRoots:
        """Every folder outside a package that might be put on the path. Lists the whole tree."""
        root = self._tree.root
        holders = self._tree.listing.folders_with(lambda name, format: format == "python")
        folders = _unique(above for each in holders for above in folders_up(each, root))
        return ImportRoots((), tuple(filterfalse(self.is_package, folders)), frozenset())

    def find(self, parts: Sequence[str], roots: ImportRoots) -> Local:
        best = Local.NO
        for root in roots.certain:
            best = max(best, self._find_under(root, parts))
            if best is Local.YES:
                return best
        if any(normalise("-".join(parts[:n])) in roots.projects for n in (1, 2, 3)):
            return Local.YES
        for root in roots.probable:
            best = max(best, min(self._find_under(root, parts), Local.PROBABLY))
        return best

    def _find_under(self, root: Path, parts: Sequence[str]) -> Local:
        folder = start = str(root)
        for part in parts:
            contents = self._modules_in(folder)
            if part in contents.modules:
                return Local.YES
            if part not in contents.names or not os.path.isdir(below := os.path.join(folder, part)):
                break
            folder = below
            if self.is_package(folder):
                return Local.YES
        if folder != start and self._holds_code(os.path.join(start, parts[0])):
            return Local.NAMESPACE
        return Local.NO

    def _roots_of(self, manifests: Iterable[Document]) -> ImportRoots:
        roots: list[Path] = []
        projects: set[Name] = set()
        for manifest in manifests:
            owners = [manifest]
            for written in manifest.reading.local_paths:
                path = _plain_path(written)
                projects.add(_project_named_by(path))
                for folder in self._inside_tree(manifest.folder, [path]):
                    roots += [folder, folder / "src"]
                    owners += self._tree.manifests_in(folder)
            for owner in owners:
                roots += [owner.folder, owner.folder / "src"]
                roots += self._inside_tree(owner.folder, owner.reading.import_roots)
                projects.update(owner.reading.own_projects, owner.reading.local_projects)
                projects.update(map(normalise, _extensions_in(owner.folder, self._tree.files)))
        return ImportRoots(_unique(roots), (), frozenset(projects))

    def _inside_tree(self, base: Path, paths: Iterable[str]) -> list[Path]:
        folders = []
        for path in paths:
            with suppress(UnreadableError):
                folders.append(self._tree.files.locate(base / path))
        return folders

    def _parent_of_top_package(self, package: Path) -> list[Path]:
        # Without git or a manifest, the root may itself lie inside a package.
        while package != package.parent and self.is_package(package):
            package = package.parent
        return [package]

    def _is_in_package(self, folder: Path) -> bool:
        return any(map(self.is_package, folders_up(folder, self._tree.root)[1:-1]))

    def is_package(self, folder: Path | str) -> bool:
        return self._is_package(str(folder))


def _holds_code(top: str) -> bool:
    """A docker/ or redis/ folder of settings files is no module."""
    levels = islice(os.walk(top), _MAX_NAMESPACE_FOLDERS)
    return any(modules_from(name) for _, _, names in levels for name in names)


def _modules_in(folder: str) -> _FolderModules:
    try:
        names = os.listdir(folder)
    except OSError:
        names = []
    return _FolderModules(
        frozenset(module for name in names for module in modules_from(name)),
        frozenset(filter(str.isidentifier, names)),
    )


def _unique(folders: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(folders))


def _is_init(name: str, format: str) -> bool:
    return name.startswith("__init__") and os.path.splitext(name)[0] == "__init__"


def _plain_path(written: str) -> str:
    path = written.partition("#")[0].partition("[")[0].replace("\\", "/")
    return path.removeprefix("file://").removeprefix("file:")


def _project_named_by(path: str) -> Name:
    """The only clue to an archive, or to a folder outside the tree, is its name."""
    name = path.rstrip("/").rpartition("/")[2]
    if name.endswith(".whl"):
        name = name.partition("-")[0]
    elif name.endswith(_ARCHIVE_SUFFIXES):
        name = name.rpartition("-")[0] or name.partition(".")[0]
    return normalise(name)


def _extensions_in(folder: Path, files: Files) -> Iterator[str]:
    """The compiled modules that the build files of a project's folder name."""
    for name, pattern in _EXTENSIONS.items():
        if name in files.names_in(folder):
            try:
                data = read_regular_file(files.locate(folder / name))
            except UnreadableError:
                continue
            yield from re.findall(pattern, data.decode("utf-8", "replace"))


def modules_from(file_name: str) -> tuple[str, ...]:
    """The modules that a file is, or that are generated from it."""
    stem, _, suffix = file_name.partition(".")
    # Only compiled modules have a tag in the middle: fast.cpython-312-darwin.so
    if suffix in _MODULE_SUFFIXES or file_name.endswith((".so", ".pyd")):
        return (stem,)
    return tuple(each.format(stem.replace("-", "_")) for each in _GENERATED_MODULES.get(suffix, ()))
