"""Poetry's tables in pyproject.toml, with its version constraints as PEP 440 specifiers."""

import re

from packaging.version import Version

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
from slopguard.readers.toml import KeyPath, TomlDocument

_CLAUSE = re.compile(r"[\s,]*+(\^|~=?|[<>!]=|[<>]|={1,3})?\s*+(?:[vV](?=\d))?([\w.*+!-]++)[\s,]*+")
_RELEASE = re.compile(r"(\d{1,18}!)?(\d{1,18}(?:\.\d{1,18}){0,9})")
_WILDCARDS = re.compile(r"(?:\.[*xX]){1,4}$")

Clause = tuple[str, str]
"""An operator and a version."""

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
                specifier = to_specifier(document.version_at(path))
                extras = strings(document.peek(*path, "extras"))
                add_named(document.key(key), specifier, origin_of(path), extras)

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
    return [] if str(key[-1]).lower() == "python" else document.one_or_more(key)


def to_specifier(constraint: str) -> str:
    """What is no constraint is returned as it is, for the caller to reject.

    A specifier cannot say "or", so alternatives become the one range that spans them all.
    """
    alternatives = []
    for text in re.split(r"\|\|?", constraint):
        clauses: list[Clause] = []
        at = 0
        while clause := _CLAUSE.match(text, at):
            clauses += _clauses(clause[1] or "==", _WILDCARDS.sub(".*", clause[2]))
            at = clause.end()
        if text[at:].strip():
            return constraint
        alternatives.append(clauses)
    chosen = alternatives[0] if len(alternatives) == 1 else _span(alternatives)
    return ",".join(operator + version for operator, version in chosen)


def _clauses(operator: str, version: str) -> list[Clause]:
    if version in ("*", "*.*", "x"):
        return []
    if operator not in ("=", "==", "!="):
        version = version.removesuffix(".*")
    if operator in ("^", "~") or (operator == "~=" and "." not in version):
        return [(">=", version), ("<", _ceiling(operator, version))]
    return [("==" if operator == "=" else operator, version)]


def _ceiling(operator: str, version: str) -> str:
    release = _RELEASE.match(version)
    if release is None:
        return version
    parts = [int(part) for part in release[2].split(".")]
    last = len(parts) - 1
    if operator == "^":
        place = next((index for index, part in enumerate(parts[:3]) if part), min(last, 2))
    else:
        place = {"~": min(last, 1), "~=": max(last - 1, 0), "==": last}[operator]
    return (release[1] or "") + ".".join(map(str, [*parts[:place], parts[place] + 1]))


def _span(alternatives: list[list[Clause]]) -> list[Clause]:
    floors: list[Clause | None] = []
    ceilings: list[Clause | None] = []
    for clauses in alternatives:
        floor = ceiling = None
        for operator, version in clauses:
            public = version.partition("+")[0].removesuffix(".*")
            if operator in (">", ">=", "==", "~="):
                floor = (">=", public)
            if operator == "~=" or (operator == "==" and version.endswith("*")):
                ceiling = ("<", _ceiling(operator, public))
            elif operator in ("<", "<=", "=="):
                ceiling = ("<" if operator == "<" else "<=", public)
        floors.append(floor)
        ceilings.append(ceiling)
    try:
        return [
            pick(filter(None, bounds), key=lambda bound: (Version(bound[1]), bound[0]))
            for pick, bounds in ((min, floors), (max, ceilings))
            if all(bounds)
        ]
    except ValueError:
        return [clause for clauses in alternatives for clause in clauses]
