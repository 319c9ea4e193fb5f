"""What uv fetches to lock and to sync a workspace or a script."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from slopguard.core.model import Name, Requirement, normalise
from slopguard.core.versions import satisfies
from slopguard.installers import projects
from slopguard.installers.collector import Collector, Lock
from slopguard.installers.environments import Installed
from slopguard.installers.projects import (
    MANIFEST,
    Document,
    build_needs,
    dig,
    is_static,
    items,
    name_of,
    names_in,
    names_of,
    table,
)
from slopguard.installers.uv.command import Script, UvCommand, Workspace
from slopguard.readers import formats
from slopguard.readers.manifests.metadata import holds_on_this_system
from slopguard.readers.manifests.origins import inherit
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
            environment = command.environment_of(workspace)
            if command.parsed.has("active"):
                environment = command.path(command.environ.get("VIRTUAL_ENV") or str(environment))
            collector.installed = Installed([environment])
            collector.only_what_is_missing = True
        declared, paths = self._read_members(workspace)
        names = _declared_needs(command, workspace)
        self._add_build_requirements(workspace, declared, names)
        if command.subcommand == "build":
            return
        everything = _resolved_needs(workspace)
        documents = workspace.members.values()
        if any("project" in document and not is_static(document) for document in documents):
            builds_with = {name for document in documents for name in build_needs(document)}
            everything |= {each.name for each in declared} - builds_with
        lock = Lock(collector, workspace.lock, "uv-lock")
        roots = _locked_roots(command, workspace, lock.entries)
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
        chosen = _chosen_members(command, workspace)
        if command.is_on("no-install-project") or not _installs_project(command):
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
        # A project that is added keeps its locked version too, if that fits.
        is_upgrade = command.parsed.has("upgrade", "upgrade-package")
        lock.keep_versions(but=moved if is_upgrade else moved - names_in(command.operands("add")))
        if not self.installs:
            return
        selected, certain = lock.entries, []
        if roots is not None:
            selected = _reachable(lock.entries, roots, surely=False)
            is_changed = command.subcommand == "add" or not moved.isdisjoint(names)
            if not (is_changed or is_upgrade):
                certain = _reachable(lock.entries, roots, surely=True)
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


def _chosen_members(command: UvCommand, workspace: Workspace) -> list[Document]:
    documents = list(workspace.members.values())
    current = workspace.members[workspace.current]
    if names := set(map(normalise, command.values("package"))):
        return [document for document in documents if name_of(document) in names]
    # A root that is no project itself stands for all its members.
    if command.parsed.has("all-packages") or "project" not in current:
        return documents
    return [current]


def _declared_needs(command: UvCommand, workspace: Workspace) -> set[Name]:
    """What the chosen members name, directly or through other members."""
    requirements: list[str] = []
    for document in _chosen_members(command, workspace):
        if _installs_project(command):
            requirements += projects.project_requirements(document, _extras(command, document))
        requirements += _group_requirements(document, _groups(command, document))
    others = {name_of(document): document for document in workspace.members.values()}
    while reached := names_in(requirements) & others.keys():
        for name in reached:
            extras = projects.extras_asked_of(name, requirements)
            requirements += projects.project_requirements(others.pop(name), extras)
    return names_in(requirements)


def _resolved_needs(workspace: Workspace) -> set[Name]:
    """What locking covers: every member, with all its extras and groups."""
    requirements: list[str] = []
    for document in workspace.members.values():
        requirements += projects.project_requirements(document, projects.extras_of(document))
        requirements += _group_requirements(document, {"dev", *projects.groups_of(document)})
    return names_in(requirements)


def _locked_roots(
    command: UvCommand, workspace: Workspace, entries: list[Document]
) -> list[Document] | None:
    """What a sync starts from, according to the lock. None if it lacks the chosen members."""
    documents = {name_of(document): document for document in _chosen_members(command, workspace)}
    packages = [package for package in entries if package.get("name") in documents]
    edges: list[Document] = []
    for package in packages:
        document = documents[package["name"]]
        if _installs_project(command):
            edges += _edges(package, _extras(command, document))
        for group in _groups(command, document):
            edges += items(table(package, "dev-dependencies"), group, dict)
    return edges if packages else None


def _reachable(entries: list[Document], roots: list[Document], *, surely: bool) -> list[Document]:
    """The locked packages behind these edges; if `surely`, only where no marker is in doubt."""
    by_name: dict[str, list[Document]] = {}
    for package in entries:
        by_name.setdefault(str(package.get("name")), []).append(package)
    found: dict[tuple[int, str], Document] = {}
    pending = list(roots)
    while pending:
        edge = pending.pop()
        candidates = by_name.get(str(edge.get("name")), [])
        if surely and ("marker" in edge or len(candidates) > 1):
            continue
        if holds_on_this_system(str(edge.get("marker", ""))) is False:
            continue
        extras = items(edge, "extra")
        for package in candidates:
            if (key := (id(package), ",".join(extras))) not in found:
                found[key] = package
                pending += _edges(package, extras)
    return list(found.values())


def _installs_project(command: UvCommand) -> bool:
    return not command.parsed.has("only-group", "only-dev")


def _edges(package: Document, extras: Iterable[str]) -> Iterator[Document]:
    yield from items(package, "dependencies", dict)
    for extra in extras:
        yield from items(table(package, "optional-dependencies"), extra, dict)


def _extras(command: UvCommand, document: Document) -> set[Name]:
    extras = projects.listed_in(command.parsed.values("extra"))
    if command.parsed.has("all-extras"):
        extras |= projects.extras_of(document)
    return extras - projects.listed_in(command.parsed.values("no-extra"))


def _group_requirements(document: Document, groups: Iterable[str]) -> list[str]:
    requirements = projects.group_requirements(document, groups)
    if "dev" in groups:
        requirements += items(table(document, "tool", "uv"), "dev-dependencies")
    return requirements


def _groups(command: UvCommand, document: Document) -> set[Name]:
    defaults = table(document, "tool", "uv").get("default-groups", ["dev"])
    groups = command.values("group", "only-group")
    if command.parsed.has("dev", "only-dev"):
        groups.append("dev")
    with_defaults = _installs_project(command) and not command.is_on("no-default-groups")
    if command.parsed.has("all-groups") or (with_defaults and defaults == "all"):
        groups += ["dev", *projects.groups_of(document)]
    elif with_defaults and isinstance(defaults, list):
        groups += map(str, defaults)
    dropped = command.values("no-group") + command.environ.get("UV_NO_GROUP", "").split()
    if command.is_on("no-dev"):
        dropped.append("dev")
    return set(map(normalise, groups)) - set(map(normalise, dropped))
