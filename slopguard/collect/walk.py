"""Lists the files of a folder that are worth reading."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import folder_path, parent_of
from slopguard.collect.git import listed_paths
from slopguard.collect.gitignore import Patterns, ignore_file, leaves_out
from slopguard.collect.memory import Table, signature
from slopguard.collect.recognition import (
    ListedFile,
    bulk_suffixes,
    format_in,
    format_of_file,
    is_of_other_ecosystem,
    remembered_format,
)
from slopguard.core.model import Problem
from slopguard.readers import formats
from slopguard.readers.heads import depends_on_head
from slopguard.store.disk import OUTSIDE, cause, display, is_inside, real_path

_TOOL_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".bzr", ".jj"),
        *(".venv", ".tox", ".nox", ".pixi", ".direnv", ".eggs", "__pypackages__"),
        *("site-packages", "dist-packages", "node_modules"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".pytype", ".pyre"),
        *(".hypothesis", ".ipynb_checkpoints", ".cache", ".pdm-build", ".pants.d"),
    }
)
# Real code goes by these names too (pip has operations/build/, Python has venv/).
_OUTPUT_UNLESS_PACKAGE = frozenset({"build", "_build", "dist", "venv", "buck-out"})
REQUIREMENTS_FOLDERS = ("requirements", "requirements.d", "reqs", "constraints")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_MODULE_SOURCES = (".proto", ".ui", ".qrc", ".i", ".pyx", ".so", ".pyd")
_MOST_PATHS_FOR_GIT = 50
_BARE = "bare folders"


@dataclass
class TreeListing:
    """Paths are made only on demand, since a scan of a few files needs few of them."""

    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """By folder and name, the format."""
    problems: list[Problem] = field(default_factory=list)
    module_sources: list[Path] = field(default_factory=list)
    """Files that are not read, but that are modules or that modules are built from."""
    without_manifests: set[str] = field(default_factory=set)
    """Folders with no manifest, not even an ignored one."""
    other_ecosystems: list[Path] = field(default_factory=list)
    """Manifests that are not Python's."""
    excluded: list[Path] = field(default_factory=list)
    """The files and folders that the `exclude` setting leaves out."""

    @cached_property
    def sources(self) -> list[ListedFile]:
        found = []
        for folder, files in self.files.items():
            parent = folder_path(folder)
            found += [ListedFile(parent / name, format) for name, format in files.items()]
        return sorted(found, key=lambda source: source.path.parts)

    def folders_with(self, test: Callable[[str, str], bool]) -> list[Path]:
        """Those with a file whose name and format pass the test."""
        chosen = []
        for folder, files in self.files.items():
            if any(test(name, format) for name, format in files.items()):
                chosen.append(folder)
        return sorted(map(folder_path, chosen), key=lambda folder: folder.parts)


class _FolderListing(NamedTuple):
    """What follows from the names in a folder and the patterns in force. Plain data.

    The rarest fields come last, since the cache leaves out the empty ones at the end.
    """

    folders: Sequence[str] = ()
    files: Mapping[str, str] = {}
    to_open: Sequence[str] = ()
    """Files whose first lines decide."""
    has_manifests: bool = False
    ignored: Sequence[str] = ()
    own_patterns: str = ""
    """If it has a .gitignore, the digest of the patterns with that file's."""
    undecided: Sequence[str] = ()
    """Names that depend on more: on a link's target, or on contents."""
    other_ecosystems: Sequence[str] = ()
    excluded: Sequence[str] = ()
    module_sources: Sequence[str] = ()
    is_environment: bool = False

    @property
    def is_bare(self) -> bool:
        """Its names alone say that it has no manifest, whatever patterns are in force."""
        may_hide = self.ignored or self.excluded or self.own_patterns
        return not (self.has_manifests or self.to_open or self.undecided or may_hide)

    def shortened(self) -> list[object]:
        fields: list[object] = list(self)
        while fields and not fields[-1]:
            fields.pop()
        return fields


def is_package(folder: Path | str) -> bool:
    init = os.path.join(folder, "__init__.py")
    return os.path.isfile(init) or os.path.isfile(f"{init}i")


def walk(
    top: Path, root: Path, excluded: tuple[Patterns, ...], known: Table | None = None
) -> TreeListing:
    """List `top`, a resolved folder of the project at `root`, even if `top` itself is ignored."""
    if _is_left_out(excluded, top, root):
        excluded = ()
    return _Walk(top, root, excluded, known or Table()).run()


def walk_for_manifests(root: Path, excluded: tuple[Patterns, ...], known: Table) -> TreeListing:
    """As `walk`, but it skips the branches that had no manifest last time, and have not changed."""
    stored = known.get(_BARE, _BARE)
    bare: dict[str, str] = stored if type(stored) is dict else {}
    changed = [path for path, stamp in bare.items() if _signature_of(path) != stamp]
    for path in _with_folders_above(changed):
        bare.pop(path, None)
    walker = _Walk(root, root, excluded, known, skipped=bare)
    listing = walker.run()
    needed = _with_folders_above(path for path, stamp in walker.bare.items() if not stamp)
    newly_bare = {path: stamp for path, stamp in walker.bare.items() if path not in needed}
    known.drop(newly_bare)
    if changed or newly_bare:
        known.put(_BARE, _BARE, bare | newly_bare)
    return listing


def _signature_of(path: str) -> str | None:
    try:
        return signature(path, os.stat(path))
    except (OSError, ValueError):
        return None


def _with_folders_above(paths: Iterable[str]) -> set[str]:
    found = set()
    for path in paths:
        while path not in found:
            found.add(path)
            path = os.path.dirname(path)
    return found


class _Walk:
    """Paths are strings here, since pathlib would take most of the time."""

    def __init__(
        self,
        top: Path,
        root: Path,
        excluded: tuple[Patterns, ...],
        known: Table,
        skipped: Iterable[str] = (),
    ) -> None:
        self.bare: dict[str, str | None] = {}
        """For each folder met, its signature if nothing in it can be a manifest or hide one."""
        self._top = top
        self._root = root
        self._excluded = excluded
        self._known = known
        self._listing = TreeListing()
        self._visited = {str(top), *skipped}
        self._pending = [(str(top), _inherited_ignores(top, root))]
        self._ignored: list[str] = []
        self._digests: dict[tuple[Patterns, ...], str] = {}

    def run(self) -> TreeListing:
        top = str(self._top)
        while self._pending:
            path, inherited = self._pending.pop()
            stamp = _signature_of(path)
            folder, ignores = self._look_at(path, stamp, inherited)
            self.bare.setdefault(path, stamp if folder.is_bare else None)
            if not folder.is_environment or path == top:
                self._take(path, folder, ignores)
        if self._ignored and os.path.exists(self._root / ".git"):
            for tracked, format in _tracked_yet_ignored(self._ignored, self._top):
                if is_excluded(tracked, self._root, self._excluded):
                    self._listing.excluded.append(tracked)
                else:
                    self._add(tracked, format)
        return self._listing

    def _take(self, path: str, folder: _FolderListing, ignores: tuple[Patterns, ...]) -> None:
        listing = self._listing
        prefix = path if path.endswith(os.sep) else path + os.sep
        if not folder.has_manifests:
            listing.without_manifests.add(path)
        if folder.files:
            listing.files[path] = dict(folder.files)
        for name in folder.folders:
            self._enter(prefix + name, ignores)
        for name in folder.to_open:
            if format := remembered_format(prefix + name, self._known):
                self._add(Path(path, name), format)
        for name in folder.ignored:
            self._ignored.append(prefix + name)
        for name in folder.module_sources:
            listing.module_sources.append(Path(path, name))
        for name in folder.other_ecosystems:
            listing.other_ecosystems.append(Path(path, name))
        for name in folder.excluded:
            listing.excluded.append(Path(path, name))
        for name in folder.undecided:
            self._look_closer(Path(path, name), ignores)

    def _enter(self, path: str, ignores: tuple[Patterns, ...]) -> None:
        if path not in self._visited:
            self._visited.add(path)
            self._pending.append((path, ignores))

    def _add(self, path: Path, format: str) -> None:
        self._listing.files.setdefault(str(path.parent), {})[path.name] = format
        if formats.is_manifest(format):
            self._listing.without_manifests.discard(str(path.parent))

    def _look_at(
        self, path: str, stamp: str | None, inherited: tuple[Patterns, ...]
    ) -> tuple[_FolderListing, tuple[Patterns, ...]]:
        """The folder, and the ignore patterns that hold in it."""
        stamp = stamp and stamp + self._digest(inherited)
        if remembered := self._remembered(path, stamp):
            if not remembered.own_patterns:
                return remembered, inherited
            ignores = inherited + ignore_file(Path(path))
            if remembered.own_patterns == self._digest(ignores):
                return remembered, ignores
        try:
            with os.scandir(path) as found:
                entries = {entry.name: entry for entry in found}
        except OSError as error:
            message = f"cannot read this folder: {cause(error)}"
            self._listing.problems.append(Problem(display(Path(path)), 0, message))
            self.bare[path] = stamp = None
            entries = {}
        ignores = inherited + (ignore_file(Path(path)) if ".gitignore" in entries else ())
        folder = self._classify(path, entries, ignores)
        self._known.put(path, stamp, folder.shortened())
        return folder, ignores

    def _remembered(self, path: str, stamp: str | None) -> _FolderListing | None:
        fields = self._known.get(path, stamp)
        if type(fields) is not list or len(fields) > len(_FolderListing._fields):
            return None
        return _FolderListing(*fields) if not fields or type(fields[0]) is list else None

    def _digest(self, ignores: tuple[Patterns, ...]) -> str:
        if ignores not in self._digests:
            stacks = ("".join(each.digest for each in stack) for stack in (self._excluded, ignores))
            self._digests[ignores] = " ".join(stacks)
        return self._digests[ignores]

    def _classify(
        self, path: str, entries: dict[str, os.DirEntry[str]], ignores: tuple[Patterns, ...]
    ) -> _FolderListing:
        folders, files, undecided, to_open, other_ecosystems = [], {}, [], [], []
        excluded, ignored = [], []
        bulk = bulk_suffixes(entries)
        has_manifests = False
        own_name = os.path.basename(path)
        for name, entry in entries.items():
            is_folder = _is_folder(entry)
            format = None if is_folder else formats.format_of(f"{own_name}/{name}")
            has_manifests |= name in REQUIREMENTS_FOLDERS or formats.is_manifest(format)
            must_open = is_other = False
            if is_folder:
                is_wanted = not _is_tool_folder(name)
            else:
                is_other = is_of_other_ecosystem(name)
                is_bulk = not format and name.endswith(bulk)
                must_open = not (is_bulk or is_other) and depends_on_head(name, format)
                is_wanted = format is not None or must_open or is_other
            may_be_noise = name in _OUTPUT_UNLESS_PACKAGE if is_folder else name.startswith("._")
            if may_be_noise or _is_link(entry):
                undecided.append(name)
            elif not is_wanted:
                continue
            elif self._excluded and leaves_out(self._excluded, entry.path, is_folder):
                if leaves_out(ignores, entry.path, is_folder):
                    ignored.append(name)
                else:
                    excluded.append(name)
            elif ignores and leaves_out(ignores, entry.path, is_folder):
                if must_open and not format:
                    undecided.append(name)
                elif not is_other:
                    ignored.append(name)
            elif is_other:
                other_ecosystems.append(name)
            elif must_open:
                to_open.append(name)
            elif format:
                files[name] = format
            else:
                folders.append(name)
        return _FolderListing(
            folders,
            files,
            to_open,
            has_manifests,
            ignored,
            self._digest(ignores) if ".gitignore" in entries else "",
            undecided,
            other_ecosystems,
            excluded,
            sorted([name for name in entries if name.endswith(_MODULE_SOURCES)]),
            not entries.keys().isdisjoint(_ENVIRONMENT_MARKERS),
        )

    def _look_closer(self, path: Path, ignores: tuple[Patterns, ...]) -> None:
        is_folder = os.path.isdir(path)
        format = None if is_folder else format_of_file(path)
        is_wanted = not _is_output(path) if is_folder else format is not None
        if not is_wanted:
            return
        if leaves_out(self._excluded, path, is_folder):
            self._listing.excluded.append(path)
            return
        if leaves_out(ignores, path, is_folder):
            self._ignored.append(str(path))
            if formats.is_manifest(format):
                self._listing.without_manifests.discard(str(path.parent))
        elif format:
            self._add(path, format)
        elif real_path(path) == path:
            self._enter(str(path), ignores)
        elif target := _follow_link(path, self._top, self._root, self._listing):
            self._enter(str(target), _inherited_ignores(target, self._root))


def _follow_link(link: Path, top: Path, root: Path, listing: TreeListing) -> Path | None:
    if _is_environment(link):
        return None
    target = real_path(link)
    if not is_inside(target, root):
        listing.problems.append(Problem(display(link), 0, f"cannot read this folder: {OUTSIDE}"))
        return None
    # Below `top` the target is met under its own name; above it lies a loop.
    return None if target.is_relative_to(top) or target in top.parents else target


def _tracked_yet_ignored(ignored: list[str], top: Path) -> Iterator[tuple[Path, str]]:
    """What is committed gets installed and run, whatever .gitignore says."""
    if len(ignored) <= _MOST_PATHS_FOR_GIT:
        paths = (os.path.relpath(each, top).replace(os.sep, "/") for each in ignored)
        which = ["--", *(f":(literal,icase){each}" for each in paths)]
    else:
        # Ten times slower in a large tree, since git looks for a .gitignore in every folder.
        which = ["--ignored", "--exclude-standard"]
    listed = listed_paths(top, "--no-literal-pathspecs", "ls-files", "-z", "--cached", *which)
    for name in listed or ():
        path = top / name
        if ".." in path.parts or not path.is_relative_to(top) or not os.path.lexists(path):
            continue
        folders = folders_up(path.parent, top)[:-1]
        if any(os.path.islink(each) or is_never_walked(each) for each in folders):
            continue
        format = format_of_file(path)
        if format and not os.path.isdir(path):
            yield path, format


def is_excluded(path: Path, root: Path, excluded: tuple[Patterns, ...]) -> bool:
    return _is_left_out(excluded, path.parent, root) or leaves_out(excluded, path, False)


def folders_up(folder: Path, root: Path) -> list[Path]:
    """From a folder up to the root, both included."""
    folders = [folder]
    for _ in range(len(folder.parts) - len(root.parts)):
        folders.append(parent_of(folders[-1]))
    return folders


def _is_left_out(stack: tuple[Patterns, ...], folder: Path, root: Path) -> bool:
    return bool(stack) and any(leaves_out(stack, f, True) for f in folders_up(folder, root)[:-1])


def _inherited_ignores(top: Path, root: Path) -> tuple[Patterns, ...]:
    stack = ignore_file(root, ".git/info/exclude")
    for folder in reversed(folders_up(top, root)[:-1]):
        stack += ignore_file(folder.parent)
        if leaves_out(stack, folder, True):
            stack = ()  # Its patterns would hide all that was asked for.
    return stack


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that loops, or leads where we may not look.
        return False


def _is_link(entry: os.DirEntry[str]) -> bool:
    if os.name == "nt" and _is_folder(entry):  # A junction is no symlink.
        return real_path(Path(entry.path)) != Path(entry.path)
    return entry.is_symlink()


def _is_tool_folder(name: str) -> bool:
    return name in _TOOL_FOLDERS or name.endswith((".egg-info", ".dist-info"))


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _ENVIRONMENT_MARKERS)


def _is_output(folder: Path) -> bool:
    if _is_tool_folder(folder.name):
        return True
    return folder.name in _OUTPUT_UNLESS_PACKAGE and not (
        is_package(folder) or is_package(folder.parent) or _holds_recipes(folder)
    )


def _holds_recipes(folder: Path) -> bool:
    """A build/ folder may be where the build is described, not where its output goes."""
    try:
        names = os.listdir(folder) if folder.name == "build" else []
    except OSError:
        return False
    found = (format_in(folder, name) for name in names)
    return any(each in ("dockerfile", "shell") or formats.is_manifest(each) for each in found)


def is_never_walked(folder: Path) -> bool:
    return _is_output(folder) or _is_environment(folder)
