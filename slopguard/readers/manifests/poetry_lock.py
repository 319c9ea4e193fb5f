"""poetry.lock."""

from collections.abc import Mapping
from typing import Any

from slopguard.readers.manifests.edges import Edges, names_required
from slopguard.readers.manifests.locked import add_locked, check_version, open_lock, packages
from slopguard.readers.manifests.origins import Origin, address, text_of
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    edges = Edges()
    with open_lock(source) as document:
        version = ("metadata", "lock-version")
        # The oldest locks state none.
        if document.peek(*version) or not document.peek("metadata", "content-hash"):
            check_version(document, version, [1, 2])
        for path, table in packages(document, "package"):
            files = document.files(table, "files")
            # Locks of version 1 have the files in one table, by name.
            if not files.files and isinstance(by_name := document.peek("metadata", "files"), dict):
                files = document.files(by_name, text_of(table, "name"))
            add_locked(document, path, _origin(table.get("source")), files)
            if isinstance(dependencies := table.get("dependencies"), dict):
                edges.add(text_of(table, "name"), names_required(dependencies))
    edges.set_chains(source)


def _origin(stated: Any) -> Origin:
    kind, url = text_of(stated, "type"), text_of(stated, "url")
    if not url:
        return Origin()
    if kind in ("directory", "file"):
        return Origin(path=url)
    if kind in ("legacy", ""):
        return Origin((url,))
    return address(url, "" if kind == "url" else kind)
