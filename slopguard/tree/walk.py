"""Lists the files of a folder that are worth reading."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from slopguard import readers
from slopguard.model import Problem
from slopguard.tree.files import OUTSIDE, cause, display, is_inside, real_path
from slopguard.tree.patterns import Patterns, ignore_file, leaves_out

_TOOL_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".bzr", ".jj"),
        *(".venv", ".tox", ".nox", ".pixi", ".direnv", ".eggs", "__pypackages__"),
        *("site-packages", "dist-packages", "node_modules"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".pytype", ".pyre"),
        *(".hypothesis", ".ipynb_checkpoints", ".cache", ".pdm-build", ".pants.d"),
    }
)
# Real code goes by these names too (pip has operations/build/, Python has venv/).
_OUTPUT_UNLESS_PACKAGE = frozenset({"build", "_build", "dist", "venv", "buck-out"})
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class Source(NamedTuple):
    path: Path
    """Absolute, and resolved but for its last part."""
    form: str | None


@dataclass
class Listing:
    sources: list[Source] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def form_in(folder: Path, name: str) -> str | None:
    return readers.form_of(f"{folder.name}/{name}")


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py") or os.path.isfile(folder / "__init__.pyi")


def walk(top: Path, root: Path, excluded: tuple[Patterns, ...]) -> Listing:
    """List `top`, a resolved folder of the project at `root`, even if `top` itself is ignored."""
    listing = Listing()
    if _is_left_out(excluded, top, root):
        excluded = ()
    visited = {top}
    pending = [(top, _inherited_ignores(top, root))]
    while pending:
        folder, ignores = pending.pop()
        entries = _entries(folder, listing)
        if any(entry.name == ".gitignore" for entry in entries):
            ignores += ignore_file(folder)
        for entry in entries:
            is_folder = _is_folder(entry)
            form = form_in(folder, entry.name)
            if _is_generated(folder / entry.name) if is_folder else form is None:
                continue
            path = folder / entry.name
            if leaves_out(excluded, path, is_folder) or leaves_out(ignores, path, is_folder):
                continue
            if not is_folder:
                listing.sources.append(Source(path, form))
            elif not entry.is_symlink() and not _is_junction(entry):
                if path not in visited:
                    visited.add(path)
                    pending.append((path, ignores))
            elif not is_inside(target := real_path(path), root):
                message = f"cannot read this folder: {OUTSIDE}"
                listing.problems.append(Problem(display(path), 0, message))
            # Below `top` the target is met under its own name; above it lies a loop.
            elif not (target in visited or target.is_relative_to(top) or target in top.parents):
                visited.add(target)
                pending.append((target, _inherited_ignores(target, root)))
    listing.sources.sort(key=lambda source: source.path.parts)
    return listing


def is_excluded(path: Path, root: Path, excluded: tuple[Patterns, ...]) -> bool:
    return _is_left_out(excluded, path.parent, root) or leaves_out(excluded, path, False)


def folders_up(folder: Path, root: Path) -> list[Path]:
    """From a folder up to the root, both included."""
    return [folder, *folder.parents][: max(len(folder.parts) - len(root.parts), 0) + 1]


def _is_left_out(stack: tuple[Patterns, ...], folder: Path, root: Path) -> bool:
    return bool(stack) and any(leaves_out(stack, f, True) for f in folders_up(folder, root)[:-1])


def _inherited_ignores(top: Path, root: Path) -> tuple[Patterns, ...]:
    stack = ignore_file(root, ".git/info/exclude")
    for folder in reversed(folders_up(top, root)[:-1]):
        stack += ignore_file(folder.parent)
        if leaves_out(stack, folder, True):
            stack = ()  # Its patterns would hide all that was asked for.
    return stack


def _entries(folder: Path, listing: Listing) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError as error:
        message = f"cannot read this folder: {cause(error)}"
        listing.problems.append(Problem(display(folder), 0, message))
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that loops, or leads where we may not look.
        return False


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return os.name == "nt" and real_path(Path(entry.path)) != Path(entry.path)


def _is_generated(folder: Path) -> bool:
    if folder.name in _TOOL_FOLDERS or folder.name.endswith((".egg-info", ".dist-info")):
        return True
    if any(os.path.exists(folder / marker) for marker in _ENVIRONMENT_MARKERS):
        return True
    return folder.name in _OUTPUT_UNLESS_PACKAGE and not (
        is_package(folder) or is_package(folder.parent)
    )
