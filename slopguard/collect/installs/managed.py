"""The first check of a project. What is not surely needed is left for the proxy to judge."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from slopguard.collect.installs import local
from slopguard.collect.installs.documents import dig, load_table, tables
from slopguard.collect.installs.manifests import wanted_from_files
from slopguard.collect.installs.pip import Wants
from slopguard.collect.installs.uv.project import read_document
from slopguard.collect.installs.uv.requested import TOOLCHAIN
from slopguard.collect.installs.wanted import Wanted
from slopguard.core.model import Name, Requirement, normalise
from slopguard.readers import formats
from slopguard.readers.shell import pip
from slopguard.readers.shell.installs import parse_argv
from slopguard.readers.shell.options import Word


def pip_wants(args: Sequence[str], environ: Mapping[str, str], **configured: str) -> Wants:
    command = pip.parse(["install", *args])
    assert command is not None
    return Wants(command, configured, environ)


def as_pip_arguments(installer: str, args: Sequence[str]) -> list[str]:
    install = parse_argv([installer, *args])
    if install is None:
        return []
    options = {
        "--editable": install.editables,
        "--requirement": install.requirement_files,
        "--extra-index-url": install.indexes,
    }
    flags = [f"{flag}={word.text}" for flag, words in options.items() for word in words]
    return [*flags, *(word.text for word in install.requirements)]


def located(wanted: Wanted, words: Iterable[Word]) -> Wanted:
    """With the names' positions among the installer's own arguments."""
    arguments: dict[Name, tuple[int, ...]] = {}
    for word in (word for word in words if not word.offset):
        for name in names_in([word.text]) & wanted.arguments.keys():
            arguments[name] = (*arguments.get(name, ()), word.position)
    return replace(wanted, arguments=arguments)


def names_in(requirements: Iterable[str]) -> set[Name]:
    return local.build_needs({"build-system": {"requires": list(requirements)}})


def combined(first: Wanted, *others: Wanted, indexes: Sequence[str] = ()) -> Wanted:
    parts = (first, *others)
    named = [replace(r, indexes=(*r.indexes, *indexes)) for r in first.mentions]
    return replace(
        first,
        mentions=(*named, *(r for part in others for r in part.mentions)),
        problems=tuple(problem for part in parts for problem in part.problems),
        indexes=tuple(dict.fromkeys([*indexes, *(url for part in parts for url in part.indexes)])),
        own=tuple(name for part in parts for name in part.own),
        notes=tuple(note for part in parts for note in part.notes),
        locked=frozenset(name for part in parts for name in part.locked),
        toolchain=TOOLCHAIN,
        constraints=tuple(each for part in parts for each in part.constraints),
        reads_pipe=any(part.reads_pipe for part in parts),
    )


def only(wanted: Wanted, keep: Callable[[Requirement], bool]) -> Wanted:
    return replace(wanted, mentions=tuple(filter(keep, wanted.mentions)))


def from_manifest(path: Path, environ: Mapping[str, str], without: Collection[Name]) -> Wanted:
    """What resolving needs. The build's requirements are judged if a build asks for them."""
    requires = dig(load_table(path), "build-system", "requires")
    skipped = {*without, *names_in(map(str, requires if isinstance(requires, list) else ()))}
    wanted = wanted_from_files([path], environ, format="pyproject")
    return only(wanted, lambda mention: mention.name not in skipped)


def from_lock(
    path: Path,
    format: str,
    environ: Mapping[str, str],
    *,
    selected: Callable[[dict[str, Any]], bool],
    certain: Callable[[dict[str, Any]], bool],
) -> Wanted:
    """The `selected` entries that are `certain` to be installed, or that no proxy would see."""
    entries = [each for each in tables(load_table(path).get("package")) if selected(each)]
    possible = {normalise(str(each.get("name"))) for each in entries}
    needed = {normalise(str(each.get("name"))) for each in entries if certain(each)}
    wanted = wanted_from_files([path], environ, format=format)
    wanted = only(wanted, lambda r: r.name in (possible if r.url else needed))
    paths = (each.get("path") or each.get("url") or dig(each, "source", "url") for each in entries)
    return combined(wanted, _archives(path.parent, paths))


def lock_names(path: Path) -> Wanted:
    return Wanted(locked=local.locked_names(read_document(path)))


def manifest_archives(path: Path, without: Collection[Name]) -> Wanted:
    data = path.read_bytes() if path.is_file() else b""
    paths = formats.read(str(path), data, format="pyproject").local_paths
    return only(_archives(path.parent, paths), lambda mention: mention.name not in without)


def rooted(address: str, root: Path) -> str:
    uri = root.absolute().as_uri()
    return address.replace("file:///${PROJECT_ROOT}", uri).replace("{root:uri}", uri)


def _archives(root: Path, addresses: Iterable[Any]) -> Wanted:
    paths = (local.local_path(rooted(each, root)) for each in addresses if isinstance(each, str))
    files = (root / path for path in paths if path and (root / path).is_file())
    return Wanted(tuple(each for file in files for each in local.archive_requirements(file)))


def groups_in(words: Iterable[Word]) -> set[Name]:
    return {normalise(group.strip()) for word in words for group in word.text.split(",")}
