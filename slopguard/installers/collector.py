"""Gathers an `InstallRequest` from arguments, requirements files and local projects.

A requirement is certain if the command surely fetches it, and possible if it may. One that it will
not fetch is left out. The installers' own modules say which is which.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from slopguard.collect.includes import Inclusion, from_manifest
from slopguard.collect.readings import Readings
from slopguard.core.inventory import Inventory
from slopguard.core.model import Name, Problem, Reading, Requirement
from slopguard.core.versions import ReleaseId, claims_of, satisfies
from slopguard.installers import projects
from slopguard.installers.call import NOWHERE, Call
from slopguard.installers.environments import Installed
from slopguard.installers.local_files import archive_requirements, local_path
from slopguard.installers.plan import InstallRequest
from slopguard.installers.projects import (
    MANIFEST,
    Document,
    entries_of,
    items,
    names_of,
    peek_document,
    table,
)
from slopguard.readers.manifests.metadata import holds_on_this_system
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.readers.shell.invocation import Word
from slopguard.store.disk import UnreadableError, cause, display

BUILD_FILES = {MANIFEST: "pyproject", "setup.cfg": "setup-cfg", "setup.py": "setup-py"}


class Collector:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.readings = Readings(call.files, {} if call.is_shell_text else call.environ)
        self.request = InstallRequest()
        self.indexes: list[str] = []
        """They apply to the whole command."""
        self.sources: list[str] = []
        """The project's own indexes. They apply to the arguments; its files name their own."""
        self.doubtful_folders: list[str] = []
        """The values of unknown options, which may be find-links."""
        self.projects: list[Path] = []
        """The folders that have been read as local projects."""
        self._installed = Installed()
        self.only_what_is_missing = False
        """Nor does it fetch or build again what came from an address or a path."""
        self.left_out: set[Name] = set()
        """Not installed from any index."""
        self.removed: set[Name] = set()
        """Their local archives are on the way out of the project."""
        self.with_dependencies = True
        self.with_build_requirements = True
        self.without_index = False
        self._found: list[tuple[Requirement, bool]] = []
        self._archives: dict[Path, None] = {}
        self._typed: set[Name] = set()
        self._paths: set[tuple[Path, tuple[str, ...] | None]] = set()

    @property
    def installed(self) -> Installed:
        """What the installer finds in its environment, and leaves as it is."""
        return self._installed

    @installed.setter
    def installed(self, found: Installed) -> None:
        if not self.call.may_be_emptied:
            self._installed = found

    @property
    def has_requirements(self) -> bool:
        return bool(self._found or self._paths or self.request.unread)

    def read(self, path: Path, format: str) -> Reading:
        """The file with its includes. What cannot be read is a problem."""
        try:
            real = self.call.files.locate(path)
            reading = self.readings.read(real, format)
        except UnreadableError as error:
            return Reading(problems=(Problem(display(path), 0, f"cannot read it: {error}"),))
        reading = from_manifest(reading, format, path.parent, self.readings)
        # Install lines in a script's text or a manifest's tasks are not run by an install.
        mentions = tuple(each for each in reading.mentions if each.location.kind != "command")
        includes = tuple(each for each in reading.includes if not each.optional)
        reading = reading._replace(mentions=mentions, includes=includes)
        return Inclusion(self.readings).follow(reading, path.parent, real)

    def add(self, mentions: Iterable[Requirement], *, certain: bool) -> None:
        for each in mentions:
            if not each.declares:
                self.request.constraints.append(each)
            elif each.name not in self.left_out:
                is_certain = certain and not each.may_be_value
                self._found.append((each, is_certain))
                if is_certain:
                    self.request.written.append(each)

    def add_unless_installed(self, mentions: Iterable[Requirement], *, certain: bool) -> None:
        for each in mentions:
            if not self.is_installed(each):
                self.add([each], certain=certain)
            elif certain:
                self.request.written.append(each)

    def is_installed(self, mention: Requirement) -> bool:
        project = self.installed.get(mention.name)
        if project is None:
            return False
        if mention.url:
            address = project.address if self.only_what_is_missing else ""
            return bool(address) and address in mention.url
        return satisfies(project.version, mention.specifier)

    def needs_building(self, folder: Path, document: Document) -> bool:
        """An installed project is built again once its manifest has changed."""
        project = self.installed.get(projects.name_of(document))
        if project is None or not self.only_what_is_missing:
            return True
        return not self.call.files.is_older(folder / MANIFEST, project.record)

    def add_problems(self, problems: Iterable[Problem], *, certain: bool) -> None:
        problems = list(problems)
        self.request.inventory.problems += problems
        if certain:
            self.request.certain.problems += problems

    def mark_incomplete(self) -> None:
        self.request.inventory.incomplete = True

    def add_arguments(self, texts: Sequence[str], editables: Sequence[str] = ()) -> None:
        """Requirements, addresses and paths, as pip takes them."""
        texts = [*texts, *map(_as_path, editables)]
        reading = read_arguments(texts, kind="command")
        self._typed.update(each.name for each in reading.mentions if each.url is None)
        self.add(reading.mentions, certain=True)
        self.add_problems(reading.problems, certain=True)
        self.add_paths(reading.local_paths, self.call.folder, certain=True, texts=texts)
        paths = (local_path(each, self.call.folder) for each in reading.local_paths)
        self.request.folders += [path for path in paths if path in self.projects]

    def locate_arguments(self, words: Iterable[Word]) -> None:
        """Note where the names stand, so that the user can have one replaced."""
        for word in words:
            for name in projects.names_in([word.text]) & self._typed:
                if not word.offset:
                    self.request.arguments.setdefault(name, []).append(word.position)

    def add_paths(
        self, paths: Iterable[str], base: Path, *, certain: bool, texts: Sequence[str] | None = None
    ) -> None:
        """`texts` are the requirements that the paths come from, which give their extras."""
        for written in paths:
            path = local_path(written, base)
            if path is None:
                continue
            extras = None if texts is None else _extras_of(written, texts)
            if (path, extras) in self._paths:
                continue
            self._paths.add((path, extras))
            if any(self.call.files.is_file(path / name) for name in BUILD_FILES):
                self.add_project(path, extras, certain=certain)
            elif os.path.isdir(path) or not self.add_archive(path, extras or ()):
                self.request.inventory.incomplete |= texts is not None

    def add_archive(self, path: Path, extras: tuple[str, ...] = ()) -> bool:
        """No proxy sees a local file, so it counts as certain. False if it names no project."""
        mentions = archive_requirements(path)
        for each in (each for each in mentions if each.name not in self.removed):
            self._archives[path] = None
            if not (self.only_what_is_missing and self.is_installed(each)):
                self._found.append((each, True))
            self.request.written.append(replace(each, extras=extras))
        return bool(mentions)

    def add_project(self, folder: Path, extras: Collection[str] | None, *, certain: bool) -> None:
        """A folder that is built and installed. With None for `extras`, any may be chosen."""
        self.projects.append(folder)
        document = peek_document(self.call.files, folder / MANIFEST)
        needed = projects.names_in(projects.project_requirements(document, extras or ()))
        chosen = projects.extras_of(document) if extras is None else extras
        possible = projects.names_in(projects.project_requirements(document, chosen))
        builds = self.with_build_requirements and self.needs_building(folder, document)
        builds_with = projects.build_needs(document)
        for name, format in BUILD_FILES.items():
            if not self.call.files.is_file(folder / name):
                continue
            reading = self.read(folder / name, format)
            self.request.inventory.own.update(reading.own_projects)
            self.add_problems(reading.problems, certain=name == MANIFEST and not document)
            for each in reading.mentions:
                if each.name in builds_with and builds:
                    self.add([each], certain=certain)
                if not self.with_dependencies:
                    continue
                is_dynamic = not projects.is_static(document) and each.name not in builds_with
                if each.name in possible or is_dynamic:
                    self.add_unless_installed([each], certain=certain and each.name in needed)
            self.add_paths(reading.local_paths, folder, certain=False)

    def add_records(self, installed: Installed) -> None:
        """Projects that need not stay, though the installer may follow their requirements."""
        for project in installed.projects:
            self.request.local_files.add_held(ReleaseId(project.name, ""), project.record)

    def list_local_files(self) -> None:
        for address in dict.fromkeys(self.indexes + self.sources + self.doubtful_folders):
            if folder := local_path(address, self.call.folder):
                try:
                    self.request.local_files.add(folder)
                except OSError as error:
                    problem = Problem(str(folder), 0, f"cannot read it: {cause(error)}")
                    self.add_problems([problem], certain=True)

    def add_local_files(self, *, foreseen: bool = True) -> None:
        """Follow the requirements so far into the local find-links and indexes.

        Without `foreseen`, the installer has others that cannot be told, and may take any file.
        """
        self.list_local_files()
        if not (local_files := self.request.local_files):
            return
        local_files.with_dependencies = self.with_dependencies
        for project in self.installed.projects:
            local_files.add_held(ReleaseId(project.name, project.version), project.record)
        for path in (*self._archives, *self.call.cached_wheels()):
            for claim in claims_of(path.name):
                local_files.add_held(claim, path)
        roots = [*self._found, *((each, True) for each in self.request.written)]
        if not (foreseen and roots and self._is_foreseen()):
            local_files.want_all()
        for each, certain in roots:
            if (applies := holds_on_this_system(each.marker)) is not False or local_files.universal:
                likely = certain and applies is not False
                local_files.want(each.name, each.specifier, each.extras, likely=likely)
        for path, extras in self._paths:
            for claim in claims_of(path.name):
                local_files.want(claim.name, claim.specifier, extras or (), likely=True)
        for each in self.request.pins:
            local_files.want(each.name, each.specifier, (), likely=False)
        named = {each.name for each in self.request.written}
        for each in local_files.taken():
            if not (self.only_what_is_missing and self.is_installed(each)):
                self._found.append((each, each.name in named))

    def _is_foreseen(self) -> bool:
        """A build can ask for anything, and so can what comes from an address."""
        request = self.request
        mentions = [*(each for each, _ in self._found), *request.written, *request.constraints]
        if any(each.url for each in mentions) or request.certain.problems or request.unread:
            return False
        return not (
            request.inventory.incomplete
            or any(path not in self._archives or extras is None for path, extras in self._paths)
            or any(map(self._is_built, self.projects))
        )

    def _is_built(self, folder: Path) -> bool:
        document = peek_document(self.call.files, folder / MANIFEST)
        has_build = "build-system" in document or self.call.files.is_file(folder / "setup.py")
        return has_build and self.needs_building(folder, document)

    def finish(self) -> InstallRequest:
        request, inventory = self.request, self.request.inventory
        inventory.indexes = list(dict.fromkeys(self.indexes + self.sources))
        inventory.problems = list(dict.fromkeys(inventory.problems))
        inventory.incomplete |= bool(request.unread)
        everything: dict[Requirement, bool] = {}
        for mention, certain in self._found:
            applies = holds_on_this_system(mention.marker)
            if applies is False or not self._is_fetched(mention):
                continue
            mention = self._with_indexes(mention)
            # No proxy sees an address such as git's, so a doubtful one cannot be left to it.
            is_certain = bool(mention.url or (certain and applies))
            everything[mention] = is_certain or everything.get(mention, False)
        inventory.mentions = list(everything)
        request.installed = [(each.name, each.version) for each in self.installed.projects]
        names = {each.name for each in everything}
        inventory.context = [each for each in request.pins if each.name in names]
        request.written = [
            self._with_indexes(each)
            for each in request.written
            if each.url or each.name not in inventory.own
        ]
        request.certain = Inventory(
            [each for each, is_certain in everything.items() if is_certain],
            list(dict.fromkeys(request.certain.problems)),
            inventory.context,
            inventory.own,
        )
        return request

    def _is_fetched(self, mention: Requirement) -> bool:
        if mention.url:
            return True
        if mention.name in self.request.inventory.own:
            return False
        # Under --no-index, only what is local or locked has a source.
        is_file = mention.location.line == 0
        return not self.without_index or is_file or mention.location.kind == "lock"

    def _with_indexes(self, mention: Requirement) -> Requirement:
        indexes = [*mention.indexes, *self.indexes]
        if mention.location.kind == "command":
            indexes += self.sources
        return replace(mention, indexes=tuple(dict.fromkeys(indexes)), ignores=frozenset())

    def path_of_file(self, written: str) -> Path | None:
        """None for a file that only the installer can read."""
        path = local_path(written, self.call.folder)
        if self.call.is_unknown(written) or (path and path.is_relative_to(NOWHERE)):
            self.mark_incomplete()
            return None
        is_pipe = path and os.path.exists(path) and not (path.is_file() or path.is_dir())
        if path is None or is_pipe:
            self.request.unread.append(written)
            return None
        return path


class Lock:
    """A lock file, of whose entries the installer's options select some."""

    def __init__(self, collector: Collector, path: Path, format: str) -> None:
        self._collector, self._path, self._format = collector, path, format
        self.exists = collector.call.files.is_file(path)
        self.document = peek_document(collector.call.files, path)
        self.entries = entries_of(self.document)
        self.names = names_of(self.entries)
        collector.request.locked |= self.names

    @cached_property
    def reading(self) -> Reading:
        return self._collector.read(self._path, self._format) if self.exists else Reading()

    def add(self, selected: Collection[Document], certain: Iterable[Document] = ()) -> None:
        """The installer may take the `selected` entries, and surely takes the `certain` ones."""
        collector, sure = self._collector, names_of(certain)
        collector.add(self._mentions(sure), certain=True)
        collector.add(self._mentions(names_of(selected) - sure), certain=False)
        # Without a readable lock, `sure` is empty because nothing is known.
        collector.add_problems(self.reading.problems, certain=bool(sure) or not self.document)
        for entry in selected:
            for written in _files_of(entry):
                path = local_path(written, self._path.parent)
                if path and collector.call.files.is_file(path):
                    collector.add_archive(path)

    def keep_versions(self, but: Collection[Name] = ()) -> None:
        """The installer resolves, but stays with the locked versions where it can."""
        self._collector.request.pins += self._mentions(self.names.difference(but))

    def _mentions(self, names: Collection[Name]) -> list[Requirement]:
        return [each for each in self.reading.mentions if each.name in names]


def add_pylock(collector: Collector, path: Path) -> None:
    lock = Lock(collector, path, "pylock")
    lock.add(lock.entries)
    collector.add_paths(lock.reading.local_paths, path.parent, certain=True)


def _as_path(editable: str) -> str:
    """What is editable is never a name, so `-e backend` is a folder."""
    is_plain = ":" in editable or "@" in editable or editable.startswith((".", "/", "~"))
    return editable if is_plain else f"./{editable}"


def _extras_of(path: str, texts: Iterable[str]) -> tuple[str, ...]:
    """From `path[a,b]` and from `name[a,b] @ path`."""
    extras: list[str] = []
    for text in texts:
        if f"{path}[" in text or ("@" in text and path in text.partition("@")[2]):
            extras += text.partition("[")[2].partition("]")[0].split(",")
    return tuple(filter(None, map(str.strip, extras)))


def _files_of(entry: Document) -> list[str]:
    places = [entry, *(table(entry, key) for key in ("source", "sdist", "archive"))]
    places += items(entry, "wheels", dict)
    return [str(place[key]) for place in places for key in ("path", "url") if key in place]
