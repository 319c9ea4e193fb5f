"""One project's tree as context: its manifests, found near a file first and elsewhere on demand."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Draft, Files, parent_of
from slopguard.collect.gitignore import exclusions
from slopguard.collect.includes import Inclusion, from_manifest
from slopguard.collect.memory import ScanCache
from slopguard.collect.readings import Readings
from slopguard.collect.recognition import (
    ListedFile,
    OtherLists,
    bulk_suffixes,
    format_in,
    format_of_file,
    head_of,
    remembered_format,
)
from slopguard.collect.walk import (
    REQUIREMENTS_FOLDERS,
    TreeListing,
    folders_up,
    is_excluded,
    is_package,
    walk,
    walk_for_manifests,
)
from slopguard.core.model import Name, Reading
from slopguard.core.settings import Settings
from slopguard.readers import formats, manifests
from slopguard.readers.heads import HEAD_BYTES, depends_on_head, entries_of_list
from slopguard.store.disk import (
    UnreadableError,
    find_root,
    is_shared_folder,
    read_regular_file,
    real_path,
)

_BUILD_FILES = {"pyproject.toml": "pyproject", "setup.cfg": "setup-cfg", "setup.py": "setup-py"}
_MARKUP = re.compile(rb"^(?:={4,}+\r?$|\.\. [\w:-]++ )", re.MULTILINE)


class Document(NamedTuple):
    """A file, merged with all that it includes."""

    real: Path
    folder: Path
    reading: Reading
    required: frozenset[Path] = frozenset()
    constraints: frozenset[Path] = frozenset()

    @property
    def bears_on_installs(self) -> bool:
        """An empty file does too, if it used to hold constraints."""
        return bool(self.reading.mentions) or self.real.suffix in (".txt", ".in")


class ProjectTree:
    def __init__(
        self, root: Path, settings: Settings, *, remember: bool = False, draft: Draft | None = None
    ) -> None:
        self.root = root
        self.top_roots = (root, root / "src")
        """The folders that are on the import path of every file."""
        self.memory = ScanCache(root if remember else None)
        self.files = Files(root, draft)
        self.readings = Readings(self.files, environ={}, deep=settings.deep, memory=self.memory)
        # Patterns are written from the folder of the settings, and say nothing of other trees.
        base = real_path(settings.root)
        self._excluded = exclusions(base, settings.exclude) if root.is_relative_to(base) else ()
        self._listings: dict[Path, TreeListing] = {}
        self._manifests: dict[Path, list[Document]] = {}
        self._without_manifests: set[str] = set()
        self.other_lists = OtherLists(self.files, lambda: self.listing.sources)
        self._above: dict[Path, list[Document]] = {}

    def excludes(self, path: Path) -> bool:
        return is_excluded(path, self.root, self._excluded)

    def top_packages(self) -> list[str]:
        folders = (root / name for root in self.top_roots for name in self.files.names_in(root))
        return [each.name for each in folders if each.name.isidentifier() and is_package(each)]

    def walk(self, folder: Path) -> TreeListing:
        if folder not in self._listings:
            self._listings[folder] = walk(folder, self.root, self._excluded, self.memory.folders)
            if self.memory.folders.is_kept:  # Otherwise `files` may hold drafts, too.
                self._without_manifests |= self._listings[folder].without_manifests
        return self._listings[folder]

    def load(self, source: ListedFile) -> Document:
        """Raises UnreadableError."""
        real = self.files.locate(source.path)
        format, folder = source.format, parent_of(source.path)
        if format == "requirements" and self._is_manual_page(real):
            format = "rest"
        elif format == "requirements":
            format = self.other_lists.format_of(source.path)
        reading = from_manifest(self.readings.read(real, format), format, folder, self.readings)
        if format == "pyproject":
            reading = self._as_workspace_member(reading, folder)
        if format in _BUILD_FILES.values():
            reading = self._without_own_extras(reading, folder)
        return self.complete(reading, folder, real)

    def _without_own_extras(self, reading: Reading, folder: Path) -> Reading:
        """One build file may name the project, and another ask for `project[extra]`."""
        if reading.own_projects or not reading.mentions:
            return reading
        own: set[Name] = set()
        for name in _BUILD_FILES.keys() & self.files.names_in(folder):
            with suppress(UnreadableError):
                path = self.files.locate(folder / name)
                sibling = self.readings.read(path, _BUILD_FILES[name])
                own.update(sibling.own_projects)
        kept = (each for each in reading.mentions if each.url or each.name not in own)
        return reading._replace(mentions=tuple(kept))

    def _as_workspace_member(self, reading: Reading, folder: Path) -> Reading:
        for above in folders_up(folder, self.root)[1:]:
            with suppress(UnreadableError):
                manifest = self.files.locate(above / "pyproject.toml")
                outer = self.readings.read(manifest, "pyproject")
                if outer.workspace_members:
                    place = folder.relative_to(above).as_posix()
                    return manifests.origins.inherit(reading, outer, place)
        return reading

    def _is_manual_page(self, real: Path) -> bool:
        """Sphinx pages may end in .txt, and be about constraints. pip would refuse one."""
        in_docs = not {"doc", "docs"}.isdisjoint(real.parts[len(self.root.parts) :])
        return in_docs and _MARKUP.search(read_regular_file(real)) is not None

    def complete(self, reading: Reading, folder: Path, real: Path) -> Document:
        if not reading.includes:
            return Document(real, folder, reading)
        inclusion = Inclusion(self.readings)
        reading = inclusion.follow(reading, folder, real)
        return Document(
            real, folder, reading, frozenset(inclusion.required), frozenset(inclusion.constraints)
        )

    def manifests_in(self, folder: Path) -> list[Document]:
        """The readable manifests of one folder and of its requirements/ folder."""
        if str(folder) in self._without_manifests:
            return []
        if folder not in self._manifests:
            documents = []
            for source in self._manifest_sources(folder):
                # Context only: whoever reports the file says that it is unreadable.
                with suppress(UnreadableError):
                    documents.append(self.load(source)._replace(folder=folder))
            self._manifests[folder] = _silence_constraints(documents)
        return self._manifests[folder]

    def manifests_above(self, folder: Path) -> list[Document]:
        """From this folder up to the root, nearest first."""
        if folder not in self._above:
            found: list[Document] = []
            each = folder
            while each not in self._above:
                found += self.manifests_in(each)
                if len(each.parts) <= len(self.root.parts):
                    break
                each = parent_of(each)
            else:
                found += self._above[each]
            self._above[folder] = found
        return self._above[folder]

    @property
    def is_listed(self) -> bool:
        return self.root in self._listings

    @cached_property
    def listing(self) -> TreeListing:
        """Lists the whole tree: the one costly question."""
        if is_shared_folder(self.root) and not self.is_listed:
            return TreeListing()  # A loose file in $HOME does not make that a project.
        return self.walk(self.root)

    @cached_property
    def all_manifests(self) -> list[Document]:
        """Shallowest first. Searches the whole tree."""
        if self.is_listed or not self.memory.outline.is_kept or is_shared_folder(self.root):
            listing = self.listing
        else:
            listing = walk_for_manifests(self.root, self._excluded, self.memory.outline)
        folders = listing.folders_with(lambda name, format: formats.is_manifest(format))
        homes = set(map(self._home, folders))
        ordered = sorted(homes, key=lambda folder: (len(folder.parts), folder.parts))
        return [manifest for folder in ordered for manifest in self.manifests_in(folder)]

    def _home(self, folder: Path) -> Path:
        is_grouped = folder.name in REQUIREMENTS_FOLDERS and folder != self.root
        return folder.parent if is_grouped else folder

    def _format_of(self, path: Path) -> str | None:
        # Before a walk, loading what is remembered would cost more than opening a few files.
        for table in (self.memory.folders, self.memory.outline):
            if table.is_loaded:
                return remembered_format(str(path), table)
        return format_of_file(path, self.files.unsaved(path))

    def _manifest_sources(self, folder: Path) -> Iterator[ListedFile]:
        names = self.files.names_in(folder)
        places = {folder: names}
        for name in names:
            if name in REQUIREMENTS_FOLDERS:
                places[folder / name] = self.files.names_in(folder / name)
        for place, names in places.items():
            bulk = bulk_suffixes(names)
            for name in names:
                format = format_in(place, name)
                if depends_on_head(name, format) and (format or not name.endswith(bulk)):
                    format = self._format_of(place / name)
                if formats.is_manifest(format) and not self.excludes(place / name):
                    yield ListedFile(place / name, format)


def _silence_constraints(documents: list[Document]) -> list[Document]:
    """A file that serves as constraints declares nothing, though a walk also finds it by name."""
    constraints = {path for document in documents for path in document.constraints}
    silenced = []
    for document in documents:
        name = document.real.name.lower()
        # pip-tools layers with `-c requirements.txt`, and that file still declares.
        if "constraint" in name or (document.real in constraints and name != "requirements.txt"):
            mentions = tuple(replace(r, declares=False) for r in document.reading.mentions)
            reading = document.reading._replace(mentions=mentions, local_paths=())
            document = document._replace(reading=reading)
        silenced.append(document)
    return silenced


class Recogniser:
    """Gives a single file the format that a scan of its whole tree would."""

    def __init__(self, draft: Draft | None = None) -> None:
        self._draft = draft
        self._trees: dict[Path, ProjectTree] = {}

    def format_of(self, path: Path, data: bytes | None = None) -> str | None:
        """`data` stands in for what is on the disk."""
        if format := format_of_file(path, data):
            is_list = format == "requirements"
            return self._tree_of(path).other_lists.format_of(path, data) if is_list else format
        # Finding out means listing the tree, so only a file that pip could read is worth it.
        if not entries_of_list(head_of(path) if data is None else data[:HEAD_BYTES]):
            return None
        return "requirements" if _is_included(path, self._tree_of(path)) else None

    def _tree_of(self, path: Path) -> ProjectTree:
        root = find_root(real_path(path.parent))
        if root not in self._trees:
            self._trees[root] = ProjectTree(root, Settings(), draft=self._draft)
        return self._trees[root]


def _is_included(path: Path, tree: ProjectTree) -> bool:
    real, name = real_path(path), os.fsencode(path.name)
    for source in tree.listing.sources:
        with suppress(UnreadableError):
            if _may_refer(source, real) and name in tree.files.data(tree.files.locate(source.path)):
                document = tree.load(source)
                if real in document.required | document.constraints:
                    return True
    return False


def _may_refer(source: ListedFile, real: Path) -> bool:
    """Python files are most of a tree, and name files in their own folder or below it."""
    return source.format != "python" or real.is_relative_to(source.path.parent)
