"""Which of a workspace's dependencies a command installs."""

from collections.abc import Iterable, Iterator

from slopguard.collect.installs import markers, selection
from slopguard.collect.installs.documents import Document, items, table
from slopguard.collect.installs.selection import name_of, names_in
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.project import Workspace
from slopguard.core.model import Name, normalise


def chosen_members(command: UvCommand, workspace: Workspace) -> list[Document]:
    documents = list(workspace.members.values())
    current = workspace.members[workspace.current]
    if names := set(map(normalise, command.values("package"))):
        return [document for document in documents if name_of(document) in names]
    # A root that is no project itself stands for all its members.
    if command.parsed.has("all-packages") or "project" not in current:
        return documents
    return [current]


def declared_needs(command: UvCommand, workspace: Workspace) -> set[Name]:
    """What the chosen members name, directly or through other members."""
    requirements: list[str] = []
    for document in chosen_members(command, workspace):
        if installs_project(command):
            requirements += selection.project_requirements(document, _extras(command, document))
        requirements += _group_requirements(document, _groups(command, document))
    others = {name_of(document): document for document in workspace.members.values()}
    while reached := names_in(requirements) & others.keys():
        for name in reached:
            extras = selection.extras_asked_of(name, requirements)
            requirements += selection.project_requirements(others.pop(name), extras)
    return names_in(requirements)


def resolved_needs(workspace: Workspace) -> set[Name]:
    """What locking covers: every member, with all its extras and groups."""
    requirements: list[str] = []
    for document in workspace.members.values():
        requirements += selection.project_requirements(document, selection.extras_of(document))
        requirements += _group_requirements(document, {"dev", *selection.groups_of(document)})
    return names_in(requirements)


def locked_roots(
    command: UvCommand, workspace: Workspace, entries: list[Document]
) -> list[Document] | None:
    """What a sync starts from, by the lock's word. None if it lacks the chosen members."""
    documents = {name_of(document): document for document in chosen_members(command, workspace)}
    packages = [package for package in entries if package.get("name") in documents]
    edges: list[Document] = []
    for package in packages:
        document = documents[package["name"]]
        if installs_project(command):
            edges += _edges(package, _extras(command, document))
        for group in _groups(command, document):
            edges += items(table(package, "dev-dependencies"), group, dict)
    return edges if packages else None


def reachable(entries: list[Document], roots: list[Document], *, surely: bool) -> list[Document]:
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
        if markers.holds(str(edge.get("marker", ""))) is False:
            continue
        extras = items(edge, "extra")
        for package in candidates:
            if (key := (id(package), ",".join(extras))) not in found:
                found[key] = package
                pending += _edges(package, extras)
    return list(found.values())


def installs_project(command: UvCommand) -> bool:
    return not command.parsed.has("only-group", "only-dev")


def _edges(package: Document, extras: Iterable[str]) -> Iterator[Document]:
    yield from items(package, "dependencies", dict)
    for extra in extras:
        yield from items(table(package, "optional-dependencies"), extra, dict)


def _extras(command: UvCommand, document: Document) -> set[Name]:
    extras = selection.listed_in(command.parsed.values("extra"))
    if command.parsed.has("all-extras"):
        extras |= selection.extras_of(document)
    return extras - selection.listed_in(command.parsed.values("no-extra"))


def _group_requirements(document: Document, groups: Iterable[str]) -> list[str]:
    requirements = selection.group_requirements(document, groups)
    if "dev" in groups:
        requirements += items(table(document, "tool", "uv"), "dev-dependencies")
    return requirements


def _groups(command: UvCommand, document: Document) -> set[Name]:
    defaults = table(document, "tool", "uv").get("default-groups", ["dev"])
    groups = command.values("group", "only-group")
    if command.parsed.has("dev", "only-dev"):
        groups.append("dev")
    with_defaults = installs_project(command) and not command.is_on("no-default-groups")
    if command.parsed.has("all-groups") or (with_defaults and defaults == "all"):
        groups += ["dev", *selection.groups_of(document)]
    elif with_defaults and isinstance(defaults, list):
        groups += map(str, defaults)
    dropped = command.values("no-group") + command.environ.get("UV_NO_GROUP", "").split()
    if command.is_on("no-dev"):
        dropped.append("dev")
    return set(map(normalise, groups)) - set(map(normalise, dropped))
