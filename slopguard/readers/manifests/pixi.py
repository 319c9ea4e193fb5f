"""pixi.toml and [tool.pixi]. Only `pypi-dependencies` name projects of a Python index."""

from collections.abc import Iterator, Mapping

from slopguard.core.model import Name, normalise
from slopguard.readers.manifests.conda_specs import add_conda_package
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    direct_origin,
    redirect,
    strings,
    text_of,
    undeclared,
)
from slopguard.readers.manifests.tasks import read_tasks
from slopguard.readers.source import Source
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath


def read(source: Source, environ: Mapping[str, str]) -> None:
    document = TomlDocument(source)
    with document.reading():
        read_tables(document, ())
        read_tasks(document, ())


def read_tables(document: TomlDocument, top: KeyPath = ("tool", "pixi")) -> None:
    holders = [top, (*top, "workspace"), (*top, "project")]
    general = tuple(index for holder in holders for index in _indexes(document, holder))
    # Pixi installs the dependencies in [project] too, from where its own table says.
    redirect(document.source, _stated_origins(document, top), general)
    for feature in dict.fromkeys([*holders, *_features(document, top)]):
        indexes = tuple(dict.fromkeys(_indexes(document, feature) + general))
        for table in [feature, *document.children((*feature, "target"))]:
            _read_packages(document, (*table, "pypi-dependencies"), indexes)
            if isinstance(from_conda := document.peek(*table, "dependencies"), dict):
                for name in from_conda:
                    add_conda_package(document.source, name)
        with undeclared(document.source):
            _read_packages(document, (*feature, "pypi-options", "dependency-overrides"), indexes)


def _features(document: TomlDocument, top: KeyPath) -> Iterator[KeyPath]:
    yield from document.children((*top, "feature"))
    for environment in document.children((*top, "environments")):
        if isinstance(document.peek(*environment), dict):  # Else it is a list of features.
            yield environment


def _indexes(document: TomlDocument, holder: KeyPath) -> tuple[str, ...]:
    options = (*holder, "pypi-options")
    links = [text_of(each, "url", "path") for each in document.tables((*options, "find-links"))]
    named = strings(document.peek(*options, "index-url"))
    return *named, *strings(document.peek(*options, "extra-index-urls")), *filter(None, links)


def _origin(value: object) -> Origin | None:
    index = text_of(value, "index")
    return direct_origin(value) or (Origin((index,)) if index else None)


def _stated_origins(document: TomlDocument, top: KeyPath) -> dict[Name, list[Origin]]:
    table = document.peek(*top, "pypi-dependencies")
    packages = table.items() if isinstance(table, dict) else ()
    return {normalise(name): [origin] for name, value in packages if (origin := _origin(value))}


def _read_packages(document: TomlDocument, table: KeyPath, indexes: tuple[str, ...]) -> None:
    for path in document.children(table):
        value = document.peek(*path)
        version = document.get((*path, "version") if isinstance(value, dict) else path, str) or ""
        version = version.strip()
        if version[:1].isdigit():
            version = f"=={version}"
        origin = _origin(value) or Origin(indexes)
        extras = strings(document.peek(*path, "extras"))
        add_named(document.key(path), "" if version == "*" else version, origin, extras)
        if origin.path is not None:
            document.source.local_projects.append(normalise(str(path[-1])))
