"""pyproject.toml: the standard dependency tables, and where the project's own code lives."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from slopguard.core.model import BUILD_GROUP, Level, is_valid_name, normalise
from slopguard.readers import manifests
from slopguard.readers.entries import add_standard
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    direct_origin,
    strings,
    undeclared,
)
from slopguard.readers.python.syntax import matches_in_code
from slopguard.readers.source import Source, quoted
from slopguard.readers.toml import KeyPath, TomlDocument

# By the name of a misplaced key, where its dependencies belong.
_HOMES = {
    **dict.fromkeys(
        ("dependencies", "requires", "requirements", "install-requires"),
        "as an array called `dependencies` under [project]",
    ),
    **dict.fromkeys(
        ("optional-dependencies", "extras", "extras-require"),
        "under [project.optional-dependencies]",
    ),
    **dict.fromkeys(
        ("dev-dependencies", "test-dependencies", "dependency-groups", "tests-require"),
        "under [dependency-groups]",
    ),
}
# Their own readers take these. [external] lists system packages.
_IN_PLACE = {
    ("build-system", "requires"),
    ("project", "optional-dependencies"),
    ("dependency-groups",),
    ("external",),
    ("tool", "setuptools", "dynamic"),
    *(("tool", "uv", key) for key in ("dev-dependencies", "dependency-groups", "sources", "pip")),
    *(("tool", "uv", key) for key in ("override-dependencies", "dependency-metadata", "conflicts")),
    *(("tool", "uv", key) for key in ("extra-build-dependencies", "exclude-dependencies")),
    ("tool", "pdm", "dev-dependencies"),
    ("tool", "pdm", "scripts"),
    ("tool", "rye", "dev-dependencies"),
    ("tool", "rye", "scripts"),
}
# Any other tool may well have a setting of such a name.
_PLAIN_TOOLS = ("setuptools", "uv", "pdm", "rye", "ruff", "black", "isort", "mypy", "pytest")
# Their keys are the names of the project's packages, modules or files.
_KEYED_BY_NAME = ("package-data", "exclude-package-data", "per-file-ignores", "sections")

_TELLING_TABLE = re.compile(
    r"^[ \t]*+\[(?:project[\].]|build-system\]|dependency-groups\]|tool\.[\w.-]++\])", re.MULTILINE
)
# In this order: the sources that a tool names govern what was read before.
_TOOLS: dict[str, Callable[[], Callable[[TomlDocument], None]]] = {
    "uv": lambda: manifests.uv.read_tables,
    "poetry": lambda: manifests.poetry.read_tables,
    "pdm": lambda: manifests.task_runners.read_pdm_tables,
    "hatch": lambda: manifests.task_runners.read_hatch_tables,
    "tox": lambda: manifests.task_runners.read_tox_tables,
    "pixi": lambda: manifests.conda.read_pixi_tables,
}
_TASK_RUNNERS = ("hatch", "pdm", "cibuildwheel", "poe", "taskipy", "rye", "pixi")


def read_pyproject(source: Source) -> None:
    with TomlDocument(source).reading() as document:
        name = document.get(("project", "name"), str) or document.peek("tool", "poetry", "name")
        if isinstance(name, str) and is_valid_name(name):
            source.own_projects.append(normalise(name))
        for path in _requirement_paths(document):
            if entry := document.entry(path):
                with source.marking(group=_group(path)):
                    add_standard(entry)
        _read_misplaced(document)
        _read_dynamic_files(document)
        for tool, reader in _TOOLS.items():
            if document.peek("tool", tool) is not None:
                reader()(document)
        for tool in _TASK_RUNNERS:
            if document.peek("tool", tool):
                manifests.task_runners.read_tasks(document, ("tool", tool))
        source.import_roots += _import_roots(document)
    source.drop_own_projects()
    source.mentions.sort(key=lambda each: (each.location.line, each.location.column))


def _requirement_paths(document: TomlDocument) -> Iterator[KeyPath]:
    if document.get(("build-system",), dict):
        yield from document.items(("build-system", "requires"))
    if document.get(("project",), dict):
        yield from document.items(("project", "dependencies"))
        for extra in document.children(("project", "optional-dependencies")):
            yield from document.items(extra)
    yield from document.items(("tool", "rye", "dev-dependencies"))
    flit = ("tool", "flit", "metadata")
    for table in [(*flit, "requires"), *document.children((*flit, "requires-extra"))]:
        yield from document.items(table)
    for group in document.children(("dependency-groups",)):
        for item in document.items(group):
            # Every group is read anyway, so one that is included needs no following.
            if not isinstance(document.peek(*item, "include-group"), str):
                yield item


def _group(path: KeyPath) -> str:
    """For example "dependencies" or "optional-dependencies.docs"."""
    if path[0] == BUILD_GROUP:
        return BUILD_GROUP
    return ".".join(map(str, path[:-1])).removeprefix("project.")


def _read_misplaced(document: TomlDocument) -> None:
    """Dependencies that stand where no installer looks for them.

    In TOML a key belongs to the table above it, so one that is added at the end often goes astray.
    Whoever notices will move it, so its names are judged now.
    """
    for path, home in _misplaced(document, ()):
        with undeclared(document.source):
            _read_names(document, path)
        key = document.key(path)
        name = ".".join(step for step in path if isinstance(step, str))
        message = f"{quoted(name)} is misplaced, so installers do not read it; write it {home}"
        if not key.ignores & {"*", "unreadable"}:
            key.problem(message, level=Level.WARN)


def _misplaced(document: TomlDocument, table: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    value = document.peek(*table)
    steps = range(len(value)) if isinstance(value, list) else value
    for step in steps:
        path, inner = (*table, step), value[step]
        if path in _IN_PLACE or step in _KEYED_BY_NAME or not isinstance(inner, list | dict):
            continue
        home = _HOMES.get(str(step).lower().replace("_", "-"))
        if path == ("project", "dependencies"):
            if isinstance(inner, dict):  # Poetry's form. Its type is reported elsewhere.
                with undeclared(document.source):
                    _read_names(document, path)
        elif home and inner:
            yield path, home
        elif table != ("tool",) or step in (*_PLAIN_TOOLS, "coverage"):
            yield from _misplaced(document, path)


def _read_names(document: TomlDocument, path: KeyPath) -> None:
    """From an array of requirements, a table of such arrays, or a table of names and versions."""
    value = document.peek(*path)
    if isinstance(value, list):
        for item in document.items(path):
            if entry := document.entry_if_string(item):
                add_standard(entry)
        return
    for child in document.children(path):
        inner, name = document.peek(*child), document.key(child)
        if isinstance(inner, list):
            _read_names(document, child)
        elif is_valid_name(name.text) and name.text != "python" and _is_version(inner):
            add_named(name, "", direct_origin(inner) or Origin())


def _is_version(value: object) -> bool:
    if isinstance(value, dict):
        return "version" in value or direct_origin(value) is not None
    return isinstance(value, str) and (value[:1].isdigit() or value[:1] in "*^~<>=!")


def _read_dynamic_files(document: TomlDocument) -> None:
    dynamic = ("tool", "setuptools", "dynamic")
    extras = document.children((*dynamic, "optional-dependencies"))
    for table in [(*dynamic, "dependencies"), *extras]:
        for entry in document.entries((*table, "file"), or_one=True):
            entry.include()


def _import_roots(document: TomlDocument) -> Iterator[str]:
    def tool(*path: str) -> Any:
        return document.peek("tool", *path)

    roots = _strings(tool("setuptools", "package-dir", ""))
    roots += _strings(tool("setuptools", "packages", "find", "where"))
    packages = _strings(tool("setuptools", "package-dir"), skip="")
    for build in (("hatch", "build"), ("hatch", "build", "targets", "wheel")):
        sources = tool(*build, "sources")
        roots += list(sources) if isinstance(sources, dict) else _strings(sources)
        packages += _strings(tool(*build, "packages"))
    roots += [posixpath.dirname(package.rstrip("/")) for package in packages]
    if isinstance(poetry_packages := tool("poetry", "packages"), list):
        for package in poetry_packages:
            roots += _strings(package.get("from")) if isinstance(package, dict) else []
    for paths in (tool("pytest", "ini_options", "pythonpath"), tool("pytest", "pythonpath")):
        roots += paths.split() if isinstance(paths, str) else _strings(paths)
    return map(posixpath.normpath, roots)


def _strings(value: Any, skip: str | None = None) -> list[str]:
    """Other tools' settings are theirs to validate, so what is no string is passed over."""
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key != skip]
    return list(strings(value))


def recognises(text: str) -> bool:
    return any(matches_in_code(_TELLING_TABLE, text))  # Python may hold a manifest in a string.
