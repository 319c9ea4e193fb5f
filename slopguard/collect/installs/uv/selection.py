"""Which of a workspace's dependencies a command installs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from slopguard.collect.installs import local
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.project import Document, Workspace, items, name_of, table
from slopguard.core.model import Name, Requirement, normalise

_LEADING_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")


def leading_names(requirements: Iterable[str]) -> set[Name]:
    return {normalise(found[1]) for text in requirements if (found := _LEADING_NAME.match(text))}


def chosen_members(command: UvCommand, workspace: Workspace) -> list[Document]:
    documents = list(workspace.members.values())
    current = workspace.members[workspace.current]
    if names := set(map(normalise, command.values("package"))):
        return [document for document in documents if name_of(document) in names]
    return documents if command.parsed.has("all-packages") else [current]


def declared_needs(command: UvCommand, workspace: Workspace) -> set[Name]:
    """What the chosen members name, directly or through other members."""
    names: set[Name] = set()
    # What is wrong with a manifest is reported by its reader.
    with suppress(TypeError, AttributeError):
        for document in chosen_members(command, workspace):
            if _installs_project(command):
                names |= local.project_needs(document, _extras(command, document))
            for group in _groups(command, document):
                names |= leading_names(local.group_requirements(document, group))
                if group == "dev":
                    names |= leading_names(items(table(document, "tool", "uv"), "dev-dependencies"))
        others = {name_of(document): document for document in workspace.members.values()}
        while reached := names & others.keys():
            names = names.union(*(local.project_needs(others.pop(name), ()) for name in reached))
    return names


def locked_roots(command: UvCommand, workspace: Workspace, lock: Document) -> list[Document]:
    """The same by the lock's word, which is all that counts when it is frozen."""
    documents = {name_of(document): document for document in chosen_members(command, workspace)}
    edges: list[Document] = []
    for package in items(lock, "package", dict):
        if document := documents.get(package.get("name")):
            if _installs_project(command):
                edges += _edges(package, _extras(command, document))
            for group in _groups(command, document):
                edges += items(table(package, "dev-dependencies"), group, dict)
    return edges


def reachable(lock: Document, roots: list[Document], *, surely: bool) -> list[Document]:
    """The locked packages behind these edges; if `surely`, behind those without a marker."""
    by_name: dict[str, list[Document]] = {}
    for package in items(lock, "package", dict):
        by_name.setdefault(str(package.get("name")), []).append(package)
    found: dict[tuple[int, str], Document] = {}
    pending = list(roots)
    while pending:
        edge = pending.pop()
        candidates = by_name.get(str(edge.get("name")), [])
        if surely and ("marker" in edge or len(candidates) > 1):
            continue
        extras = items(edge, "extra")
        for package in candidates:
            if (key := (id(package), ",".join(extras))) not in found:
                found[key] = package
                pending += _edges(package, extras)
    return list(found.values())


def still_holds(lock: Document, declared: Iterable[Requirement]) -> bool:
    """Whether uv would keep the locked versions of what the manifests name."""
    from packaging.specifiers import SpecifierSet

    versions = {str(p.get("name")): str(p.get("version")) for p in items(lock, "package", dict)}
    try:
        return all(
            each.name in versions
            and SpecifierSet(each.specifier).contains(versions[each.name], prereleases=True)
            for each in declared
        )
    except ValueError:
        return False


def _edges(package: Document, extras: Iterable[str]) -> Iterator[Document]:
    yield from items(package, "dependencies", dict)
    for extra in extras:
        yield from items(table(package, "optional-dependencies"), extra, dict)


def _installs_project(command: UvCommand) -> bool:
    return not command.parsed.has("only-group", "only-dev")


def _extras(command: UvCommand, document: Document) -> list[str]:
    extras = [extra for value in command.values("extra") for extra in value.split(",")]
    if command.parsed.has("all-extras"):
        extras += table(document, "project", "optional-dependencies")
    return list(set(map(normalise, extras)) - set(map(normalise, command.values("no-extra"))))


def _groups(command: UvCommand, document: Document) -> set[Name]:
    defaults = table(document, "tool", "uv").get("default-groups", ["dev"])
    groups = command.values("group", "only-group")
    groups += ["dev"] if command.parsed.has("dev", "only-dev") else []
    with_defaults = _installs_project(command) and not command.is_on("no-default-groups")
    if command.parsed.has("all-groups") or (with_defaults and defaults == "all"):
        groups += ["dev", *table(document, "dependency-groups")]
    elif with_defaults and isinstance(defaults, list):
        groups += map(str, defaults)
    dropped = command.values("no-group") + command.environ.get("UV_NO_GROUP", "").split()
    dropped += ["dev"] if command.is_on("no-dev") else []
    return set(map(normalise, groups)) - set(map(normalise, dropped))
