"""Where uv's path dependencies lead. No proxy sees what lies there."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from slopguard.collect.installs.uv.configuration import Layer, absolute, indexes_of
from slopguard.collect.installs.uv.project import (
    MANIFEST,
    Document,
    items,
    name_of,
    read_document,
    table,
)
from slopguard.core.model import Name


class Trail:
    def __init__(self) -> None:
        self.archives: list[Path] = []
        self.indexes: list[str] = []
        self.projects: list[Name] = []
        """Those that are built from local folders."""
        self._visited: set[Path] = set()

    def follow(self, requirement: str, base: Path) -> None:
        for written in _local_paths([requirement]):
            path = Path(os.path.normpath(absolute(written, base)))
            if path in self._visited:
                continue
            self._visited.add(path)
            if os.path.isdir(path):
                document = read_document(path / MANIFEST)
                self.projects += filter(None, [name_of(document)])
                self.follow_manifest(document, path)
            else:
                self.archives.append(path)

    def follow_manifest(self, document: Document, folder: Path) -> None:
        project = table(document, "project") or document
        requirements = items(project, "dependencies")
        requirements += items(table(document, "build-system"), "requires")
        for lists in (
            table(project, "optional-dependencies"),
            table(document, "dependency-groups"),
        ):
            requirements += (each for key in lists for each in items(lists, key))
        settings = table(document, "tool", "uv")
        sources = table(settings, "sources")
        for name in sources:
            for source in (table(sources, name), *items(sources, name, dict)):
                if path := source.get("path"):
                    requirements.append(str(folder / str(path)))
        for requirement in requirements:
            self.follow(requirement, folder)
        self.follow_settings(Layer(folder / MANIFEST, settings))
        self.indexes += indexes_of(Layer(folder / MANIFEST, {"index": settings.get("index")}))

    def follow_settings(self, layer: Layer) -> None:
        kinds = ("dev", "constraint", "override", "build-constraint")
        requirements = [r for kind in kinds for r in items(layer.settings, f"{kind}-dependencies")]
        extra = table(layer.settings, "extra-build-dependencies")
        for requirement in (*requirements, *(each for key in extra for each in items(extra, key))):
            self.follow(requirement, layer.path.parent)


def _local_paths(requirements: Iterable[str]) -> Iterator[str]:
    for text in requirements:
        if os.path.isabs(text) and os.path.exists(text):
            yield text
        elif re.search(r"[/\\]|^\.|\.(?:whl|zip|tar|tgz)", text):
            from slopguard.readers.manifests.requirements import read_arguments

            yield from read_arguments([text]).local_paths
