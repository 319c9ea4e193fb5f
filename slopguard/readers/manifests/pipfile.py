"""Pipfile."""

from collections.abc import Mapping
from typing import Any

from slopguard.readers.entries import Entry
from slopguard.readers.manifests.origins import Origin, add_named, direct_origin, strings, text_of
from slopguard.readers.source import Source
from slopguard.readers.toml_document import TomlDocument

_NO_CATEGORY = ("source", "requires", "scripts", "pipenv", "pipfile", "build-system", "tool")


def read(source: Source, environ: Mapping[str, str]) -> None:
    document = TomlDocument(source)
    with document.reading():
        lone = document.peek("source")
        indexes = index_table([lone] if isinstance(lone, dict) else document.tables(("source",)))
        for category in document.children(()):
            if category[0] not in _NO_CATEGORY:
                for path in document.children(category):
                    value = document.peek(*path)
                    table = value if isinstance(value, dict) else {}
                    version = document.get((*path, "version") if table is value else path, str)
                    add_package(document.key(path), {**table, "version": version}, indexes)


def index_table(sources: list[dict[str, Any]]) -> dict[str, tuple[str, ...]]:
    """By name. Pipenv takes a package that names none from the first."""
    indexes = {text_of(each, "name"): strings(each.get("url")) for each in sources}
    return {**indexes, "": next(iter(indexes.values()), ())}


def add_package(name: Entry, table: dict[str, Any], indexes: dict[str, tuple[str, ...]]) -> None:
    index = text_of(table, "index")
    origin = direct_origin(table) or Origin(indexes.get(index, (index,) if "://" in index else ()))
    version = text_of(table, "version").strip()
    if version[:1].isdigit():
        version = f"=={version}"
    bare, _, inline = name.text.partition("[")
    extras = [*strings(table.get("extras")), *inline.rstrip("]").replace(",", " ").split()]
    add_named(name._replace(text=bare), "" if version in ("*", "==*") else version, origin, extras)
