"""pylock.toml (PEP 751)."""

from collections.abc import Mapping
from typing import Any

from slopguard.readers.manifests.edges import Edges
from slopguard.readers.manifests.locked import add_locked, check_version, open_lock, packages
from slopguard.readers.manifests.origins import Origin, address, direct_origin, strings, text_of
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    edges = Edges()
    with open_lock(source) as document:
        check_version(document, ("lock-version",), [1])
        for path, table in packages(document, "packages"):
            files = document.files(table, "sdist", "wheels", hash_key="hashes")
            add_locked(document, path, _origin(table, files.urls), files)
            for holder in (path, (*path, "tool", "pdm")):
                dependencies = document.peek(*holder, "dependencies")
                edges.add(text_of(table, "name"), document.required(dependencies))
    edges.set_chains(source)


def _origin(table: dict[str, Any], urls: list[str]) -> Origin:
    if url := text_of(table.get("vcs"), "url"):
        return address(url, text_of(table["vcs"], "type") or "git")
    for key in ("vcs", "directory", "archive"):
        if origin := direct_origin(table.get(key)):
            return origin
    if not table.get("index") and not urls:
        wheels = table.get("wheels")
        file = wheels[0] if wheels and isinstance(wheels, list) else table.get("sdist")
        return direct_origin(file) or Origin()
    return Origin(strings(table.get("index")))
