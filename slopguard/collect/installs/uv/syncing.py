"""What uv fetches to lock and to sync a workspace or a script."""

import os
from collections.abc import Collection
from pathlib import Path

from slopguard.collect.installed import Installed
from slopguard.collect.installs.collector import Collector
from slopguard.collect.installs.documents import MANIFEST, Document, dig, items, table
from slopguard.collect.installs.locks import Lock, names_of
from slopguard.collect.installs.selection import build_needs, is_static, name_of, names_in
from slopguard.collect.installs.uv import selection
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.project import Script, Workspace
from slopguard.core.model import Name, Requirement, normalise
from slopguard.core.versions import satisfies
from slopguard.readers import formats
from slopguard.readers.manifests.workspace import inherit
from slopguard.store.disk import display

# What these write is installed later, perhaps with no guard.
_WRITES_ALL = ("lock", "export")


class Sync:
    def __init__(self, command: UvCommand, collector: Collector) -> None:
        self._command, self._collector = command, collector
        self.installs = _installs(command)
        skips_sync = command.subcommand == "run" and not self.installs
        self.may_lock = not (command.is_on("frozen") or skips_sync)
        self.resolves = False
        """Whether uv surely locks afresh. Known once the project has been added."""

    def add_script(self, script: Script) -> None:
        path = script.path or self._command.folder / "<stdin>"
        reading = formats.read(display(path), script.source, format="python")
        declared = [each for each in reading.mentions if each.location.kind == "requirement"]
        self._collector.add_problems(reading.problems, certain=False)
        self._collector.add_paths(reading.local_paths, path.parent, certain=False)
        lock = Lock(self._collector, path.with_name(f"{path.name}.lock"), "uv-lock")
        names = names_in(items(script.document, "dependencies"))
        roots = [{"name": name} for name in names]
        if self._command.is_on("frozen") and lock.exists:
            roots = items(table(lock.document, "manifest"), "requirements", dict)
        self._add(declared, names, names, lock, roots)

    def add_workspace(self, workspace: Workspace) -> None:
        command, collector = self._command, self._collector
        if command.subcommand == "run" and not _replaces_installed(command):
            environment = workspace.root / (command.value("project-environment") or ".venv")
            if command.parsed.has("active"):
                environment = command.path(command.environ.get("VIRTUAL_ENV") or str(environment))
            collector.installed = Installed([environment])
            collector.only_what_is_missing = True
        declared, paths = self._read_members(workspace)
        names = selection.declared_needs(command, workspace)
        self._add_build_requirements(workspace, declared, names)
        if command.subcommand == "build":
            return
        everything = selection.resolved_needs(workspace)
        documents = workspace.members.values()
        if any("project" in document and not is_static(document) for document in documents):
            builds_with = {name for document in documents for name in build_needs(document)}
            everything |= {each.name for each in declared} - builds_with
        lock = Lock(collector, workspace.lock, "uv-lock")
        roots = selection.locked_roots(command, workspace, lock.entries)
        self._add(declared, names, everything, lock, roots)
        if not self.resolves:  # A path can then bring in only what the lock lacks.
            collector.left_out |= lock.names
        for folder, written in paths.items() if self.may_lock else ():
            collector.add_paths(written, folder, certain=False)

    def _read_members(
        self, workspace: Workspace
    ) -> tuple[list[Requirement], dict[Path, tuple[str, ...]]]:
        """Their requirements, and the paths that each of them requires."""
        collector = self._collector
        readings = {at: collector.read(at / MANIFEST, "pyproject") for at in workspace.members}
        declared: list[Requirement] = []
        for folder, reading in readings.items():
            relative = Path(os.path.relpath(folder, workspace.root)).as_posix()
            declared += inherit(reading, readings[workspace.root], relative).mentions
            collector.add_problems(reading.problems, certain=True)
            collector.request.inventory.own.update(reading.own_projects)
            collector.projects.append(folder)
        return declared, {folder: reading.local_paths for folder, reading in readings.items()}

    def _add_build_requirements(
        self, workspace: Workspace, declared: list[Requirement], needed: set[Name]
    ) -> None:
        command = self._command
        builds = command.subcommand == "build"
        skipped = ("no-build-isolation", "no-install-workspace", "no-install-local")
        if not (builds or self.installs) or command.is_on(*skipped):
            return
        chosen = selection.chosen_members(command, workspace)
        if command.is_on("no-install-project") or not selection.installs_project(command):
            chosen = []
        names: set[Name] = set()
        for folder, document in workspace.members.items():
            if builds:
                is_built = document in chosen
            else:
                is_built = document in chosen or name_of(document) in needed
                is_built &= dig(document, "tool", "uv", "package") is not False
            if is_built and self._collector.needs_building(folder, document):
                names |= build_needs(document)
        # In a sync, uv may have the wheel already, or be the build backend itself.
        self._collector.add((each for each in declared if each.name in names), certain=builds)

    def _add(
        self,
        declared: list[Requirement],
        names: Collection[Name],
        everything: Collection[Name],
        lock: Lock,
        roots: list[Document] | None,
    ) -> None:
        """A sync starts from `names` in the manifest and `roots` in the lock.

        Locking covers `everything`, whichever extras and groups are chosen.
        """
        command, collector = self._command, self._collector
        collector.add((each for each in declared if not each.declares), certain=False)
        own = collector.request.inventory.own
        declared = [each for each in declared if each.declares and each.name in everything]
        frozen = command.is_on("frozen") and bool(lock.document)
        moved: set[Name] = set()
        if not frozen:
            moved = _moved(command, [each for each in declared if each.name not in own], lock)
            self.resolves = self.may_lock and bool(moved or not lock.document)
            for each in declared:
                if command.subcommand in _WRITES_ALL or (self.installs and each.name in names):
                    collector.add_unless_installed([each], certain=True)
                elif self.resolves:
                    collector.add_unless_installed([each], certain=False)
            if roots is not None:
                kept = set(names) - moved
                roots = [edge for edge in roots if edge.get("name") in kept]
        lock.keep_versions(but=moved)
        if not self.installs:
            return
        selected, certain = lock.entries, []
        if roots is not None:
            selected = selection.reachable(lock.entries, roots, surely=False)
            is_changed = command.subcommand == "add" or not moved.isdisjoint(names)
            if not is_changed and not command.parsed.has("upgrade", "upgrade-package"):
                certain = selection.reachable(lock.entries, roots, surely=True)
        lock.add(self._lacking(selected, moved), self._lacking(certain, moved))

    def _lacking(self, entries: list[Document], moved: set[Name]) -> list[Document]:
        """Those that uv will take at their locked version, and that the environment lacks."""
        present = {(each.name, each.version) for each in self._collector.installed.projects}
        return [
            entry
            for entry in entries
            if names_of([entry]).isdisjoint(moved)
            and (str(entry.get("name")), str(entry.get("version"))) not in present
        ]


def _installs(command: UvCommand) -> bool:
    if command.subcommand == "add" and (command.is_on("frozen") or command.values("script")):
        return False
    return command.subcommand in ("sync", "run", "add", "check") and not command.is_on("no-sync")


def _replaces_installed(command: UvCommand) -> bool:
    return command.parsed.has(
        "isolated", "reinstall", "reinstall-package", "upgrade", "upgrade-package"
    )


def _moved(command: UvCommand, declared: list[Requirement], lock: Lock) -> set[Name]:
    """The projects whose locked version uv will not keep, or that the lock lacks."""
    if command.parsed.has("upgrade"):
        return lock.names | {each.name for each in declared}
    versions: dict[Name, list[str]] = {}
    for entry in lock.entries:
        versions.setdefault(normalise(str(entry.get("name"))), []).append(str(entry.get("version")))
    moved = names_in(command.values("upgrade-package") + command.operands("add", "remove"))
    # uv locks no version for a requirement whose marker can never hold, but it keeps the line.
    lines = [line for entry in lock.entries for line in _recorded_requirements(entry)]
    never_needed = names_of(lines) - lock.names
    for each in declared:
        if each.marker and each.name in never_needed:
            continue
        if not any(satisfies(version, each.specifier) for version in versions.get(each.name, ())):
            moved.add(each.name)
    return moved


def _recorded_requirements(entry: Document) -> list[Document]:
    groups = table(entry, "metadata", "requires-dev")
    lines = items(table(entry, "metadata"), "requires-dist", dict)
    return lines + [line for group in groups for line in items(groups, group, dict)]
