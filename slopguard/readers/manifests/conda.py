"""The manifests and locks of conda and Pixi. Only their pip entries name Python projects."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from slopguard.core.model import LockedFile, Name, normalise
from slopguard.readers.entries import Edges, add_conda_package, names_required
from slopguard.readers.manifests.locks import EntryFiles, add_with_files, last_part, unknown_version
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    address,
    as_specifier,
    direct_origin,
    one_install,
    redirect,
    strings,
    text_of,
    undeclared,
)
from slopguard.readers.manifests.requirements import add_line
from slopguard.readers.manifests.task_runners import read_tasks
from slopguard.readers.source import Source
from slopguard.readers.toml import KeyPath, TomlDocument
from slopguard.readers.yaml_document import Node, is_requirement, load_yaml, open_tree

_PIP_KEY = re.compile(r"""\bpip["']?\s*+:""")

# Conda's packages are most of a lock, and would be most of the time that it takes to parse.
_CONDA_ENTRY = re.compile(r"^( *+)- (?:conda: |kind: conda\n\1  ).*+\n(?:\1  .*+\n)*+", re.M)


def read_environment(source: Source) -> None:
    has_pip_list = _PIP_KEY.search(source.text) is not None
    if not has_pip_list and "dependencies" not in source.text:  # The name has other uses too.
        return
    known = len(source.problems)
    with open_tree(source, load_yaml) as root, one_install(source):
        items = dict.fromkeys(root.get("dependencies").items)
        for item in items:
            if item.shape == "scalar":
                add_conda_package(source, item.text)
        for pip in dict.fromkeys(item.get("pip") for item in items if item.shape == "map"):
            if pip.text or pip.pairs:
                source.problem(pip.start, "'pip' should be a list, so it was not checked")
            for node in dict.fromkeys(pip.items):
                if is_requirement(source, node) and (text := node.text.partition(" #")[0].strip()):
                    # conda writes the list to a file beside this one, and pip takes `file:x`.
                    add_line(node.entry(source)._replace(text=text.replace("-r file:", "-r ")))
    if not has_pip_list:  # Nothing in it was to be checked.
        del source.problems[known:]


def read_conda_lock(source: Source) -> None:
    edges = Edges()
    with _open_lock(source, source.text, [1]) as (lock, root):
        for package in dict.fromkeys(root.get("package").items):
            manager = package.get("manager").text
            if manager not in ("pip", "conda"):
                message = "this package's manager is neither conda nor pip, so it was not checked"
                lock.problem(package.start, message)
            elif manager == "pip":
                url = package.get("url").text
                is_direct = package.get("source").pairs or not url.startswith("http")
                origin = address(url) if url and is_direct else Origin()
                _add_entry(lock, package, origin, url, package.get("hash").get("sha256").text)
                required = [name.text for name, _ in package.get("dependencies").pairs]
                edges.add(package.get("name").text, names_required(required))
            else:
                add_conda_package(source, package.get("name").text)
    edges.set_chains(source)


@contextmanager
def _open_lock(source: Source, text: str, versions: Iterable[int]) -> Iterator[tuple[Source, Node]]:
    """`text` stands in for the source's, line for line."""
    lock = source.part(0, len(source.text))
    lock.text = text
    with open_tree(lock, load_yaml) as root:
        if message := unknown_version(root.get("version").text, versions):
            lock.problem(root.get("version").start, message)
        yield lock, root
    source.absorb(lock)


def _add_entry(lock: Source, package: Node, origin: Origin, url: str, sha256: str) -> None:
    name = package.get("name")
    if not name.text:
        lock.problem(package.start, "this package has no name, so it was not checked")
        return
    listed = EntryFiles([], [])
    if url:
        listed = EntryFiles([LockedFile(last_part(url), sha256.lower())], [url])
    add_with_files(name.entry(lock, "lock"), package.get("version").text, origin, listed)


def read_pixi(source: Source) -> None:
    with TomlDocument(source).reading() as document:
        read_pixi_tables(document, ())
        read_tasks(document, ())


def read_pixi_tables(document: TomlDocument, top: KeyPath = ("tool", "pixi")) -> None:
    holders = [top, (*top, "workspace"), (*top, "project")]
    general = tuple(index for holder in holders for index in _pixi_indexes(document, holder))
    # Pixi installs the dependencies in [project] too, from where its own table says.
    redirect(document.source, _stated_origins(document, top), general)
    for feature in dict.fromkeys([*holders, *_pixi_features(document, top)]):
        indexes = tuple(dict.fromkeys(_pixi_indexes(document, feature) + general))
        for table in [feature, *document.children((*feature, "target"))]:
            _read_pixi_packages(document, (*table, "pypi-dependencies"), indexes)
            if isinstance(from_conda := document.peek(*table, "dependencies"), dict):
                for name in from_conda:
                    add_conda_package(document.source, name)
        with undeclared(document.source):
            _read_pixi_packages(
                document, (*feature, "pypi-options", "dependency-overrides"), indexes
            )


def _pixi_indexes(document: TomlDocument, holder: KeyPath) -> tuple[str, ...]:
    options = (*holder, "pypi-options")
    links = [text_of(each, "url", "path") for each in document.tables((*options, "find-links"))]
    named = strings(document.peek(*options, "index-url"))
    return *named, *strings(document.peek(*options, "extra-index-urls")), *filter(None, links)


def _stated_origins(document: TomlDocument, top: KeyPath) -> dict[Name, list[Origin]]:
    table = document.peek(*top, "pypi-dependencies")
    packages = table.items() if isinstance(table, dict) else ()
    return {
        normalise(name): [origin] for name, value in packages if (origin := _pixi_origin(value))
    }


def _pixi_origin(value: object) -> Origin | None:
    index = text_of(value, "index")
    return direct_origin(value) or (Origin((index,)) if index else None)


def _pixi_features(document: TomlDocument, top: KeyPath) -> Iterator[KeyPath]:
    yield from document.children((*top, "feature"))
    for environment in document.children((*top, "environments")):
        if isinstance(document.peek(*environment), dict):  # Else it is a list of features.
            yield environment


def _read_pixi_packages(document: TomlDocument, table: KeyPath, indexes: tuple[str, ...]) -> None:
    for path in document.children(table):
        specifier = as_specifier(document.version_at(path))
        origin = _pixi_origin(document.peek(*path)) or Origin(indexes)
        extras = strings(document.peek(*path, "extras"))
        add_named(document.key(path), specifier, origin, extras)
        if origin.path is not None:
            document.source.local_projects.append(normalise(str(path[-1])))


def read_pixi_lock(source: Source) -> None:
    text = _CONDA_ENTRY.sub(lambda entry: "\n" * entry[0].count("\n"), source.text)
    edges, optional = Edges(), list[tuple[str, Name]]()
    with _open_lock(source, text, range(4, 8)) as (lock, root):
        environments = (environment for _, environment in root.get("environments").pairs)
        named = (index.text for each in environments for index in each.get("indexes").items)
        indexes = tuple(dict.fromkeys(named))
        for package in dict.fromkeys(root.get("packages").items):
            place = package.get("pypi").text
            if package.get("kind").text == "pypi":  # Before version 6.
                place = package.get("url").text or package.get("path").text
            if not place:
                continue
            if "://" not in place:
                origin = Origin(path=place)
            elif place.startswith(("http://", "https://")):
                index = package.get("index").text
                origin = Origin((index,) if index else indexes)
            else:
                origin = address(place.removeprefix("direct+"))
            _add_entry(lock, package, origin, place, package.get("sha256").text)
            name = package.get("name").text
            for line in (each.text for each in package.get("requires_dist").items):
                if "extra" in line.partition(";")[2]:
                    optional += ((name, each) for each in names_required([line]))
                else:
                    edges.add(name, names_required([line]))
            if place in (".", "./"):
                edges.projects.add(normalise(name))
    # The lock lists every extra, chosen or not, so one counts only where nothing else explains.
    explained = {each for required in edges.requires.values() for each in required}
    for name, required in optional:
        if required not in explained:
            edges.add(name, [required])
    edges.set_chains(source)


def read_conda_list(source: Source) -> None:
    """A list for `conda install --file`."""
    for line in source.text.split("\n"):
        add_conda_package(source, line)
