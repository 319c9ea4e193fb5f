"""Lists the files of a folder that are worth reading."""

import os
import re
import stat
from collections.abc import Iterator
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
_MODULE_SOURCES = (".proto", ".ui", ".qrc", ".i", ".pyx", ".so", ".pyd")
_SHEBANG = re.compile(rb"#![^\n]*?\b(?:(python|pypy|uv run)|(?:ba|da|z|k)?sh\b)")


class Source(NamedTuple):
    path: Path
    """Absolute, and resolved but for its last part."""
    form: str | None


@dataclass
class Listing:
    sources: list[Source] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    module_sources: list[Path] = field(default_factory=list)
    """Files that are not read, but that are modules or that modules are built from."""


def form_in(folder: Path, name: str) -> str | None:
    return readers.form_of(f"{folder.name}/{name}")


def form_of_script(path: Path) -> str | None:
    """For a file without a suffix, the format that its first line names."""
    try:
        if "." in path.name or not stat.S_ISREG(os.lstat(path).st_mode):
            return None
        with open(path, "rb", buffering=0) as file:
            shebang = _SHEBANG.match(file.read(128))
    except OSError:
        return None
    return shebang and readers.form_of("script.py" if shebang[1] else "script.sh")


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py") or os.path.isfile(folder / "__init__.pyi")


def walk(top: Path, root: Path, excluded: tuple[Patterns, ...]) -> Listing:
    """List `top`, a resolved folder of the project at `root`, even if `top` itself is ignored."""
    listing = Listing()
    if _is_left_out(excluded, top, root):
        excluded = ()
    visited = {top}
    is_any_ignored = False
    pending = [(top, _inherited_ignores(top, root))]
    while pending:
        folder, ignores = pending.pop()
        entries = _entries(folder, listing)
        names = {entry.name for entry in entries}
        if folder != top and not names.isdisjoint(_ENVIRONMENT_MARKERS):
            continue
        if ".gitignore" in names:
            ignores += ignore_file(folder)
        listing.module_sources += [folder / n for n in sorted(names) if n.endswith(_MODULE_SOURCES)]
        for entry in entries:
            is_folder = _is_folder(entry)
            form = None if is_folder else _form_in_walk(folder, entry.name)
            if not (is_folder or form):
                continue
            path = folder / entry.name
            if (is_folder and _is_output(path)) or leaves_out(excluded, path, is_folder):
                continue
            if leaves_out(ignores, path, is_folder):
                is_any_ignored = True
            elif not is_folder:
                listing.sources.append(Source(path, form))
            elif not entry.is_symlink() and not _is_junction(entry):
                if path not in visited:
                    visited.add(path)
                    pending.append((path, ignores))
            elif (target := _follow_link(path, top, root, listing)) and target not in visited:
                visited.add(target)
                pending.append((target, _inherited_ignores(target, root)))
    if is_any_ignored:
        listing.sources = list({*listing.sources, *_tracked_yet_ignored(top, root, excluded)})
    listing.sources.sort(key=lambda source: source.path.parts)
    return listing


def _follow_link(link: Path, top: Path, root: Path, listing: Listing) -> Path | None:
    if _is_environment(link):
        return None
    target = real_path(link)
    if not is_inside(target, root):
        listing.problems.append(Problem(display(link), 0, f"cannot read this folder: {OUTSIDE}"))
        return None
    # Below `top` the target is met under its own name; above it lies a loop.
    return None if target.is_relative_to(top) or target in top.parents else target


def _form_in_walk(folder: Path, name: str) -> str | None:
    return form_in(folder, name) or (None if "." in name else form_of_script(folder / name))


def _tracked_yet_ignored(top: Path, root: Path, excluded: tuple[Patterns, ...]) -> Iterator[Source]:
    """What is committed gets installed and run, whatever .gitignore says."""
    if not os.path.exists(root / ".git"):
        return
    from slopguard.tree.git import read_git

    listed = read_git(top, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    for name in filter(None, os.fsdecode(listed or b"").split("\0")):
        path = top / name
        if ".." in path.parts or not path.is_relative_to(top) or not os.path.lexists(path):
            continue
        folders = folders_up(path.parent, top)[:-1]
        if any(
            os.path.islink(each) or _is_output(each) or _is_environment(each) for each in folders
        ):
            continue
        form = _form_in_walk(path.parent, path.name)
        if form and not os.path.isdir(path) and not is_excluded(path, root, excluded):
            yield Source(path, form)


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


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _ENVIRONMENT_MARKERS)


def _is_output(folder: Path) -> bool:
    if folder.name in _TOOL_FOLDERS or folder.name.endswith((".egg-info", ".dist-info")):
        return True
    return folder.name in _OUTPUT_UNLESS_PACKAGE and not (
        is_package(folder) or is_package(folder.parent) or _holds_recipes(folder)
    )


def _holds_recipes(folder: Path) -> bool:
    """A build/ folder may be where the build is described, not where its output goes."""
    try:
        names = os.listdir(folder) if folder.name == "build" else []
    except OSError:
        return False
    return any(form_in(folder, name) in ("dockerfile", "shell", "requirements") for name in names)


def is_never_walked(folder: Path) -> bool:
    return _is_output(folder) or _is_environment(folder)
