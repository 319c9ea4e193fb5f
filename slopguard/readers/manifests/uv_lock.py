"""uv.lock, and a script's lock."""

from collections.abc import Mapping
from typing import Any

from slopguard.core.model import Name, normalise
from slopguard.readers.manifests.edges import Edges
from slopguard.readers.manifests.locked import (
    LockDocument,
    add_locked,
    check_version,
    open_lock,
    packages,
)
from slopguard.readers.manifests.origins import Origin, direct_origin, strings, text_of
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    edges = Edges()
    with open_lock(source) as document:
        check_version(document, ("version",), [1])
        for path, table in packages(document, "package"):
            stated = table.get("source")
            origin = direct_origin(stated) or Origin(strings(text_of(stated, "registry") or None))
            add_locked(document, path, origin, document.files(table, "sdist", "wheels"))
            name = text_of(table, "name")
            edges.add(name, document.required(table.get("dependencies")))
            for key in ("optional-dependencies", "dev-dependencies"):
                edges.add(name, _in_groups(document, table.get(key)))
            if text_of(stated, "editable", "virtual") == ".":
                edges.projects.add(normalise(name))
        edges.projects.update(document.required(document.peek("manifest", "members")))
        edges.asked_for.update(document.required(document.peek("manifest", "requirements")))
        edges.asked_for.update(_in_groups(document, document.peek("manifest", "dependency-groups")))
    edges.set_chains(source)


def _in_groups(document: LockDocument, groups: Any) -> list[Name]:
    lists = groups.values() if isinstance(groups, dict) else ()
    return [name for each in lists for name in document.required(each)]
