"""A lock file: its entries as the reader gives them, and the tables that say when each applies."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from slopguard.collect.installs.collector import Collector
from slopguard.collect.installs.documents import Document, items, peek_document, table
from slopguard.collect.installs.local_files import local_path
from slopguard.core.model import Name, Reading, Requirement, normalise


class Lock:
    def __init__(self, collector: Collector, path: Path, format: str) -> None:
        self._collector, self._path, self._format = collector, path, format
        self.exists = collector.call.files.is_file(path)
        self.document = peek_document(collector.call.files, path)
        self.entries = entries_of(self.document)
        self.names = names_of(self.entries)
        collector.request.locked |= self.names

    @cached_property
    def reading(self) -> Reading:
        return self._collector.read(self._path, self._format) if self.exists else Reading()

    def add(self, selected: Collection[Document], certain: Iterable[Document] = ()) -> None:
        """The installer may take the `selected` entries, and surely takes the `certain` ones."""
        collector, sure = self._collector, names_of(certain)
        collector.add(self._mentions(sure), certain=True)
        collector.add(self._mentions(names_of(selected) - sure), certain=False)
        # Without a readable lock, `sure` is empty because nothing is known.
        collector.add_problems(self.reading.problems, certain=bool(sure) or not self.document)
        for entry in selected:
            for written in _files_of(entry):
                path = local_path(written, self._path.parent)
                if path and collector.call.files.is_file(path):
                    collector.add_archive(path)

    def keep_versions(self, but: Collection[Name] = ()) -> None:
        """The installer resolves, but stays with the locked versions where it can."""
        self._collector.pins += self._mentions(self.names.difference(but))

    def _mentions(self, names: Collection[Name]) -> list[Requirement]:
        return [each for each in self.reading.mentions if each.name in names]


def add_pylock(collector: Collector, path: Path) -> None:
    lock = Lock(collector, path, "pylock")
    lock.add(lock.entries)
    collector.add_paths(lock.reading.local_paths, path.parent, certain=True)


def entries_of(lock: Document) -> list[Document]:
    """uv's, Poetry's and PDM's locks have `package`, and pylock.toml has `packages`."""
    return items(lock, "package", dict) + items(lock, "packages", dict)


def names_of(entries: Iterable[Document]) -> set[Name]:
    return {normalise(str(entry.get("name"))) for entry in entries}


def groups_of(entry: Document) -> set[Name]:
    return set(map(normalise, items(entry, "groups")))


def _files_of(entry: Document) -> list[str]:
    places = [entry, *(table(entry, key) for key in ("source", "sdist", "archive"))]
    places += items(entry, "wheels", dict)
    return [str(place[key]) for place in places for key in ("path", "url") if key in place]
