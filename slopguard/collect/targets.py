"""Turns the paths of a command line into the files to report, project by project."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from slopguard.collect.git import listed_paths
from slopguard.collect.gitignore import exclusions
from slopguard.collect.project import Document, ProjectTree
from slopguard.collect.recognition import ListedFile, format_in, format_of_file
from slopguard.collect.walk import is_excluded, walk
from slopguard.core.errors import UsageError
from slopguard.core.model import Level, Problem, Requirement
from slopguard.core.settings import Settings
from slopguard.readers import formats
from slopguard.store.disk import (
    UnreadableError,
    cause,
    display,
    find_root,
    read_limited,
    read_regular_file,
    real_path,
)

STDIN = "<stdin>"
_CODE_OR_PROSE = (None, "notebook", "markdown", "rest", "notes")


@dataclass
class Selection:
    """What is to be reported from one project."""

    tree: ProjectTree
    documents: list[Document] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    excluded: int = 0
    """Files that were named, but that the `exclude` setting leaves out."""
    left_out: list[Path] = field(default_factory=list)
    """Those, and the files and folders that it leaves out of the folders that were named."""
    is_whole: bool = False
    other_ecosystems: list[Path] = field(default_factory=list)


def select(
    paths: Sequence[str], settings: Settings, stdin: bytes | None, *, remember: bool = False
) -> list[Selection]:
    """Raises UsageError for a missing path, before anything is read."""
    places = {given: _locate(given) for given in paths}
    selections = []
    for root, members in _group_by_root(places).items():
        selection = Selection(ProjectTree(root, settings, remember=remember))
        sources: list[ListedFile] = []
        named: list[ListedFile] = []
        for given in members:
            place = places[given]
            if place is None:
                _read_stream(given, stdin, selection)
            elif os.path.isdir(place):
                listing = selection.tree.walk(place)
                selection.is_whole |= place == root
                sources += listing.sources
                selection.problems += listing.problems
                selection.left_out += listing.excluded
                selection.other_ecosystems += listing.other_ecosystems
            elif selection.tree.excludes(place):
                selection.excluded += 1
                selection.left_out.append(place)
            else:
                named.append(ListedFile(place, format_of_file(place)))
        named = _mark_answers(named, root)
        _read_sources(sources + named, set(named), selection)
        selections.append(selection)
    return selections


def _locate(given: str) -> Path | None:
    """An absolute path, or None for a stream: `-`, /dev/stdin, a shell's `<(...)`."""
    if given == "-":
        return None
    try:
        mode = os.lstat(given).st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UsageError(f"{given or repr(given)}: no such file or folder") from None
    except OSError:
        mode = 0  # Reading it will give the cause.
    if stat.S_ISFIFO(mode) or given.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/")):
        return None
    path = Path(given)
    return real_path(path) if os.path.isdir(path) else real_path(path.parent) / path.name


def _group_by_root(places: dict[str, Path | None]) -> dict[Path, list[str]]:
    roots: dict[Path, Path] = {}
    groups: dict[Path, list[str]] = {}
    for given, place in places.items():
        # Not the place itself, if it is a file: a symlink must not choose its own fence.
        if place is None:
            folder = Path.cwd()
        elif os.path.isdir(place):
            folder = place
        else:
            folder = place.parent
        if folder not in roots:
            roots[folder] = find_root(folder)
        groups.setdefault(roots[folder], []).append(given)
    merged: dict[Path, list[str]] = {}
    for root in sorted(groups, key=lambda root: len(root.parts)):
        outer = next((other for other in merged if root.is_relative_to(other)), root)
        merged.setdefault(outer, []).extend(groups[root])
    return merged


def _read_stream(given: str, stdin: bytes | None, selection: Selection) -> None:
    name = STDIN if given == "-" else given
    try:
        if given != "-":
            with open(given, "rb") as stream:
                data = read_limited(stream)
        elif stdin is None:
            raise UsageError("-: there is no standard input to read")
        else:
            data = stdin
    except (OSError, UnreadableError) as error:
        why = cause(error) if isinstance(error, OSError) else error
        selection.problems.append(Problem(name, 0, f"cannot read this file: {why}"))
        return
    folder = real_path(Path.cwd())
    reading = formats.read(name, data, deep=selection.tree.readings.deep)
    selection.documents.append(selection.tree.complete(reading, folder, folder / name))


def _mark_answers(named: list[ListedFile], root: Path) -> list[ListedFile]:
    """A Markdown file that is named, and is not the project's documentation, is a saved answer."""
    pages = {}
    for source in named:
        if source.format == "markdown" and source.path.is_relative_to(root):
            name = source.path.relative_to(root).as_posix()
            if not formats.is_documentation(name):
                pages[name] = source
    if pages and os.path.exists(root / ".git"):
        for tracked in listed_paths(root, "ls-files", "-z") or ():
            pages.pop(tracked, None)
    answers = set(pages.values())
    return [each._replace(format="answer") if each in answers else each for each in named]


def _read_sources(sources: list[ListedFile], named: set[ListedFile], selection: Selection) -> None:
    included: set[Path] = set()
    sources = list({(str(source.path), source.format): source for source in sources}.values())
    tree = selection.tree
    tree.readings.read_ahead(sources, partial(_load_manifests, sources, tree), tree.top_packages)
    # Guesses come last: a file that is also included is read as its includer has it read.
    for source in sorted(sources, key=_is_guessed):
        if _is_guessed(source) and source.path in included:
            continue
        try:
            document = tree.load(source)
        except UnreadableError as error:
            message = f"cannot read this file: {error}"
            is_prose = source.format in ("markdown", "rest") and source not in named
            level = Level.WARN if is_prose else Level.UNVERIFIED
            selection.problems.append(Problem(display(source.path), 0, message, level))
        else:
            selection.documents.append(document)
            included |= document.required | document.constraints


def _load_manifests(sources: list[ListedFile], tree: ProjectTree) -> None:
    manifests = [source for source in sources if formats.is_manifest(source.format)]
    without_locks = [source for source in manifests if not formats.is_lock(source.format)]
    for source in without_locks:
        with suppress(UnreadableError):
            tree.load(source)
    if tree.is_listed and without_locks == manifests:
        _ = tree.all_manifests  # Needed later, when there is no second process to wait for.


def _is_guessed(source: ListedFile) -> bool:
    """Only its content says whether it holds requirements."""
    if source.format == "requirements":
        return format_in(source.path.parent, source.path.name) is None
    return source.format in (None, "notes")


def excluded_requirements(selection: Selection, settings: Settings) -> Iterator[Requirement]:
    """What the manifests and scripts that were left out would install. Code and prose do not."""
    tree = selection.tree
    trusted = exclusions(real_path(settings.root), settings.trusted_exclude)
    for path in selection.left_out:
        sources = [ListedFile(path, None if os.path.isdir(path) else format_of_file(path))]
        if os.path.isdir(path) and real_path(path) == path:
            sources = walk(path, tree.root, (), tree.memory.folders).sources
        for source in sources:
            if source.format in _CODE_OR_PROSE or is_excluded(source.path, tree.root, trusted):
                continue
            with suppress(UnreadableError):  # Broken samples are a usual reason to exclude.
                if source.format != "python" or b"/// script" in read_regular_file(source.path):
                    yield from tree.load(source).reading.mentions
