"""What the projects of Poetry, PDM and Pipenv have in common."""

from collections.abc import Collection
from pathlib import Path

from slopguard.collect.installs import selection
from slopguard.collect.installs.collector import Collector
from slopguard.collect.installs.documents import Document, peek_document
from slopguard.core.model import Name
from slopguard.readers.shell.installs import Install


def chosen_sources(collector: Collector, sources: list[Document], install: Install) -> list[str]:
    """The addresses that the command searches for the names in its arguments."""
    by_name = {str(source.get("name")).lower(): source for source in sources}
    asked = {token.text.lower() for token in install.sources}
    if asked - by_name.keys() - {"pypi"}:
        collector.mark_incomplete()
    if asked:
        chosen = [source for name, source in by_name.items() if name in asked]
    else:
        chosen = [source for source in sources if source.get("priority") != "explicit"]
    return [str(source["url"]) for source in chosen if "url" in source]


def add_manifest(
    collector: Collector,
    path: Path,
    *,
    certain: Collection[Name] | None,
    without: Collection[Name],
) -> None:
    """The manifest's requirements. None for `certain` is all but those of the build."""
    if not collector.call.files.is_file(path):
        return
    reading = collector.read(path, "pyproject")
    builds_with = selection.build_needs(peek_document(collector.call.files, path))
    collector.request.inventory.own.update(reading.own_projects)
    collector.add_problems(reading.problems, certain=True)
    for each in reading.mentions:
        if each.name not in without:
            is_certain = each.name not in builds_with if certain is None else each.name in certain
            collector.add([each], certain=is_certain)
    collector.removed.update(without)
    collector.add_paths(reading.local_paths, path.parent, certain=False)
