"""Pipfile and Pipfile.lock."""

from dataclasses import replace
from typing import Any

from slopguard.core.model import LockedFile
from slopguard.readers.entries import Entry
from slopguard.readers.manifests.locks import sha256_in, unknown_version
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    as_specifier,
    direct_origin,
    strings,
    text_of,
)
from slopguard.readers.source import Source, quoted
from slopguard.readers.toml import TomlDocument
from slopguard.readers.yaml_document import Node, load_json, open_tree

_NO_CATEGORY = ("source", "requires", "scripts", "pipenv", "pipfile", "build-system", "tool")


def read_pipfile(source: Source) -> None:
    with TomlDocument(source).reading() as document:
        lone = document.peek("source")
        indexes = _index_table([lone] if isinstance(lone, dict) else document.tables(("source",)))
        for category in document.children(()):
            if category[0] not in _NO_CATEGORY:
                for path in document.children(category):
                    value = document.peek(*path)
                    table = value if isinstance(value, dict) else {}
                    version = document.version_at(path)
                    _add_package(document.key(path), {**table, "version": version}, indexes)


def _index_table(sources: list[dict[str, Any]]) -> dict[str, tuple[str, ...]]:
    """By name. Pipenv takes a package that names none from the first."""
    indexes = {text_of(each, "name"): strings(each.get("url")) for each in sources}
    return {**indexes, "": next(iter(indexes.values()), ())}


def _add_package(name: Entry, table: dict[str, Any], indexes: dict[str, tuple[str, ...]]) -> None:
    index = text_of(table, "index")
    origin = direct_origin(table) or Origin(indexes.get(index, (index,) if "://" in index else ()))
    bare, _, inline = name.text.partition("[")
    extras = [*strings(table.get("extras")), *inline.rstrip("]").replace(",", " ").split()]
    add_named(name._replace(text=bare), as_specifier(text_of(table, "version")), origin, extras)


def read_pipfile_lock(source: Source) -> None:
    with open_tree(source, load_json) as root:
        meta = root.get("_meta")
        version = meta.get("pipfile-spec")
        if message := unknown_version(version.text, [6]):
            source.problem(version.start, message)
        indexes = _index_table([_table(each) for each in meta.get("sources").items])
        for category, packages in root.pairs:
            if category.text == "_meta":
                continue
            if packages.shape != "map":
                source.problem(packages.start, f"{quoted(category.text)} should be an object")
            for name, package in packages.pairs:
                count = len(source.mentions)
                _add_package(name.entry(source, "lock"), _table(package), indexes)
                if len(source.mentions) > count and not source.mentions[-1].url:
                    source.mentions[-1] = replace(source.mentions[-1], files=_files(package))


def _table(node: Node) -> dict[str, Any]:
    return {
        key.text: [item.text for item in value.items] or value.text
        for key, value in node.pairs
        if key.text != "editable"
    }


def _files(package: Node) -> tuple[LockedFile, ...]:
    """Pipenv gives digests, and no file names."""
    digests = (sha256_in(each.text) for each in package.get("hashes").items)
    return tuple(LockedFile("", digest) for digest in digests if digest)
