"""The `pip` entries of conda-lock.yml, and what it shares with Pixi's lock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from slopguard.core.model import LockedFile
from slopguard.readers.manifests.conda_specs import add_conda_package
from slopguard.readers.manifests.edges import Edges, names_required
from slopguard.readers.manifests.locked import (
    EntryFiles,
    add_with_files,
    last_part,
    unknown_version,
)
from slopguard.readers.manifests.origins import Origin, address
from slopguard.readers.source import Source
from slopguard.readers.yaml_document import Node, load_yaml


def read(source: Source, environ: Mapping[str, str]) -> None:
    edges = Edges()
    with open_yaml_lock(source, source.text, [1]) as (lock, root):
        for package in dict.fromkeys(root.get("package").items):
            manager = package.get("manager").text
            if manager not in ("pip", "conda"):
                message = "this package's manager is neither conda nor pip, so it was not checked"
                lock.problem(package.start, message)
            elif manager == "pip":
                url = package.get("url").text
                is_direct = package.get("source").pairs or not url.startswith("http")
                origin = address(url) if url and is_direct else Origin()
                add_entry(lock, package, origin, url, package.get("hash").get("sha256").text)
                required = [name.text for name, _ in package.get("dependencies").pairs]
                edges.add(package.get("name").text, names_required(required))
            else:
                add_conda_package(source, package.get("name").text)
    edges.set_chains(source)


@contextmanager
def open_yaml_lock(
    source: Source, text: str, versions: Iterable[int]
) -> Iterator[tuple[Source, Node]]:
    """`text` stands in for the source's, line for line."""
    lock = source.part(0, len(source.text))
    lock.text = text
    root = load_yaml(lock)
    is_broken = bool(lock.problems)
    if message := unknown_version(root.get("version").text, versions):
        lock.problem(root.get("version").start, message)
    yield lock, root
    if is_broken:
        del lock.problems[1:]
    source.absorb(lock)


def add_entry(lock: Source, package: Node, origin: Origin, url: str, sha256: str) -> None:
    name = package.get("name")
    if not name.text:
        lock.problem(package.start, "this package has no name, so it was not checked")
        return
    listed = EntryFiles([], [])
    if url:
        listed = EntryFiles([LockedFile(last_part(url), sha256.lower())], [url])
    add_with_files(name.entry(lock, "lock"), package.get("version").text, origin, listed)
