"""[tool.hatch], and hatch.toml, which holds the same tables at its top."""

import re
from collections.abc import Iterator, Mapping

from slopguard.readers.manifests.origins import one_install, text_of
from slopguard.readers.manifests.requirements import LineReader
from slopguard.readers.manifests.tasks import read_tasks
from slopguard.readers.manifests.templates import add_template
from slopguard.readers.source import Source
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath

_LISTS = ("dependencies", "extra-dependencies")
_INDEX_VARIABLE = re.compile(r"(?:PIP|UV)_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS|(?:DEFAULT_)?INDEX)")


def read(source: Source, environ: Mapping[str, str]) -> None:
    document = TomlDocument(source)
    with document.reading():
        read_tables(document, ())
        read_tasks(document, ())


def read_tables(document: TomlDocument, hatch: KeyPath = ("tool", "hatch")) -> None:
    lines = LineReader()
    for environment in document.children((*hatch, "envs")):
        with one_install(document.source):
            for path in _environment_items(document, environment):
                if entry := document.entry(path):
                    add_template(entry, lines)
            for variable in document.children((*environment, "env-vars")):
                if _INDEX_VARIABLE.fullmatch(str(variable[-1])):
                    document.source.indexes += (document.get(variable, str) or "").split()
    build = (*hatch, "build")
    targets = [build, *document.children((*build, "targets"))]
    hooks = [hook for target in targets for hook in document.children((*target, "hooks"))]
    for path in [(*hatch, "env", "requires"), *((*it, "dependencies") for it in targets + hooks)]:
        for entry in document.entries(path):
            add_template(entry, lines)
    files = (*hatch, "metadata", "hooks", "requirements_txt")
    for path in [(*files, "files"), *document.children((*files, "optional-dependencies"))]:
        for entry in document.entries(path):
            entry.include()


def _environment_items(document: TomlDocument, environment: KeyPath) -> Iterator[KeyPath]:
    for key in _LISTS:
        yield from document.items((*environment, key))
    for kind in document.children((*environment, "overrides")):
        for condition in document.children(kind):
            for key in (*_LISTS, *(f"set-{each}" for each in _LISTS)):
                for item in document.items((*condition, key)):
                    yield (*item, "value") if text_of(document.peek(*item), "value") else item
