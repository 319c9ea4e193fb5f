"""[tool.pdm]."""

from fnmatch import fnmatchcase
from typing import Any

from slopguard.core.model import Name, normalise
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    redirect,
    strings,
    text_of,
    undeclared,
)
from slopguard.readers.manifests.requirements import LineReader
from slopguard.readers.toml_document import TomlDocument

_PDM = ("tool", "pdm")


def read_tables(document: TomlDocument) -> None:
    source = document.source
    lines = LineReader()
    for group in document.children((*_PDM, "dev-dependencies")):
        for entry in document.entries(group):
            lines.read(entry)
    with undeclared(source):
        for path in document.children((*_PDM, "resolution", "overrides")):
            value = document.get(path, str) or ""
            origin = Origin(url=value if "://" in value else None)
            add_named(document.key(path), f"=={value}" if value[:1].isdigit() else value, origin)
    if indexes := document.tables((*_PDM, "source")):
        names = {mention.name for mention in source.mentions}
        redirect(source, {name: [_origin(name, indexes)] for name in names})


def _origin(name: Name, indexes: list[dict[str, Any]]) -> Origin:
    def lists(index: dict[str, Any], key: str) -> bool:
        return any(fnmatchcase(name, normalise(glob)) for glob in strings(index.get(key)))

    chosen = [index for index in indexes if lists(index, "include_packages")] or [
        index for index in indexes if not lists(index, "exclude_packages")
    ]
    return Origin(tuple(url for index in chosen if (url := text_of(index, "url"))))
