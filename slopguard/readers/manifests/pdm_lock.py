"""pdm.lock."""

from collections.abc import Mapping

from slopguard.readers.manifests.edges import Edges
from slopguard.readers.manifests.locked import add_locked, check_version, open_lock, packages
from slopguard.readers.manifests.origins import Origin, direct_origin, text_of
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    edges = Edges()
    with open_lock(source) as document:
        check_version(document, ("metadata", "lock_version"), [2, 3, 4])
        for path, table in packages(document, "package"):
            files = document.files(table, "files")
            # Older locks have the files in one table, by "name version".
            key = f"{table.get('name')} {table.get('version')}"
            if not files.files and isinstance(
                by_release := document.peek("metadata", "files"), dict
            ):
                files = document.files(by_release, key)
            add_locked(document, path, direct_origin(table) or Origin(), files)
            edges.add(text_of(table, "name"), document.required(table.get("dependencies")))
    edges.set_chains(source)
