"""[tool.uv], in pyproject.toml and in a script's block."""

from typing import Any

from slopguard.core.model import Name, Requirement, normalise
from slopguard.readers.entries import add_standard
from slopguard.readers.manifests.origins import (
    Origin,
    direct_origin,
    redirect,
    strings,
    text_of,
    undeclared,
)
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath

_UV = ("tool", "uv")
_CONSTRAINTS = ("constraint-dependencies", "override-dependencies", "build-constraint-dependencies")


def read_tables(document: TomlDocument) -> None:
    source = document.source
    _read_list(document, (*_UV, "dev-dependencies"))
    with undeclared(source):
        for key in _CONSTRAINTS:
            _read_list(document, (*_UV, key))
        for package in document.children((*_UV, "extra-build-dependencies")):
            _read_list(document, package)
    indexes = document.tables((*_UV, "index"))
    general = [text_of(index, "url") for index in indexes if index.get("explicit") is not True]
    for key in ("index-url", "extra-index-url", "find-links"):
        general += strings(document.peek(*_UV, key))
    named = {text_of(index, "name"): text_of(index, "url") for index in indexes}
    default = Origin(tuple(filter(None, general)))
    origins = {
        normalise(str(path[-1])): _origins(document.peek(*path), named, default)
        for path in document.children((*_UV, "sources"))
    }
    redirect(source, origins, default.indexes)
    _offer_to_members(document, origins, default)


def _read_list(document: TomlDocument, path: KeyPath) -> None:
    for item in document.items(path):
        value = document.peek(*item)
        if isinstance(value, dict) and "dependencies" in value:  # An override for one package.
            _read_list(document, (*item, "dependencies"))
        elif entry := document.entry(
            (*item, "requirement") if text_of(value, "requirement") else item
        ):
            add_standard(entry)


def _origins(value: Any, named: dict[str, str], default: Origin) -> list[Origin]:
    tables = [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    ]
    origins = []
    for table in tables:
        index = named.get(text_of(table, "index"))
        if table.get("workspace"):
            origins.append(Origin(path=""))
        else:
            origins.append(direct_origin(table) or (Origin((index,)) if index else default))
    if len(tables) == 1 and "marker" in tables[0] and not origins[0].indexes:
        origins.append(default)  # Where the marker does not hold, an index is asked.
    return list(dict.fromkeys(origins))


def _offer_to_members(
    document: TomlDocument, origins: dict[Name, list[Origin]], default: Origin
) -> None:
    source = document.source
    for name, choices in origins.items():
        if choices and all(origin.path is not None for origin in choices):
            source.local_projects.append(name)
    members = strings(document.peek(*_UV, "workspace", "members"))
    if not members:
        return
    source.workspace_members += members
    source.workspace_members += (
        f"!{each}" for each in strings(document.peek(*_UV, "workspace", "exclude"))
    )
    at = source.locate(document.positions.offset(_UV), 0, "requirement")
    source.workspace_sources += (
        Requirement(name, at, url=origin.url, indexes=origin.indexes)
        for name, choices in {**origins, Name("*"): [default]}.items()
        for origin in choices
        if origin.path is None
    )
