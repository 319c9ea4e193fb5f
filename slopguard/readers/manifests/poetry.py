"""[tool.poetry]."""

from slopguard.core.model import Name, normalise
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    direct_origin,
    redirect,
    strings,
    text_of,
    undeclared,
)
from slopguard.readers.manifests.poetry_versions import to_specifier
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath

_POETRY = ("tool", "poetry")


def read_tables(document: TomlDocument) -> None:
    source = document.source
    indexes = document.tables((*_POETRY, "source"))
    named = {text_of(each, "name").lower(): strings(each.get("url")) for each in indexes}
    general = tuple(
        url
        for each in indexes
        if each.get("priority") != "explicit"
        for url in strings(each.get("url"))
    )

    def origin_of(path: KeyPath) -> Origin:
        table = document.peek(*path)
        index = text_of(table, "source").lower()
        return direct_origin(table) or Origin(named.get(index, ()) if index else general)

    def add(table: KeyPath) -> None:
        for key in document.children(table):
            for path in _alternatives(document, key):
                _add(document, key, path, origin_of(path))

    groups = [(*group, "dependencies") for group in document.children((*_POETRY, "group"))]
    tables = [(*_POETRY, "dependencies"), (*_POETRY, "dev-dependencies"), *groups]
    # These tables also give the sources of what the standard ones require.
    origins: dict[Name, list[Origin]] = {}
    for table in tables:
        for key in document.children(table):
            choices = map(origin_of, _alternatives(document, key))
            origins.setdefault(normalise(str(key[-1])), list(dict.fromkeys(choices)))
    redirect(source, origins, general)
    for table in tables:
        add(table)
    with undeclared(source):
        add((*_POETRY, "requires-plugins"))
        for package in document.children((*_POETRY, "build-constraints")):
            add(package)


def _alternatives(document: TomlDocument, key: KeyPath) -> list[KeyPath]:
    if str(key[-1]).lower() == "python":
        return []
    return list(document.items(key)) if isinstance(document.peek(*key), list) else [key]


def _add(document: TomlDocument, key: KeyPath, path: KeyPath, origin: Origin) -> None:
    value = document.peek(*path)
    is_table = isinstance(value, dict)
    constraint = document.get((*path, "version") if is_table else path, str) or ""
    extras = strings(value.get("extras")) if is_table else ()
    add_named(document.key(key), to_specifier(constraint), origin, extras)
