"""Dependencies that stand in pyproject.toml where no installer looks for them.

In TOML a key belongs to the table above it, so one that is added at the end often goes astray.
Whoever notices will move it, so its names are judged now.
"""

from collections.abc import Iterator

from slopguard.core.model import Level, is_valid_name
from slopguard.readers.entries import add_standard
from slopguard.readers.manifests.origins import Origin, add_named, direct_origin, undeclared
from slopguard.readers.source import quoted
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath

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


def read_misplaced(document: TomlDocument) -> None:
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
            if isinstance(document.peek(*item), str) and (entry := document.entry(item)):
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
