"""Finds the top folder of the project that a path belongs to."""

import os
from pathlib import Path

# In order of trust: docs/ and tests/ often have a requirements.txt of their own.
_MARKERS = (
    ("slopguard.toml", "pyproject.toml", "setup.py", "setup.cfg"),
    ("requirements.txt", "requirements.in", "Pipfile", "environment.yml"),
)


def find_root(start: Path) -> Path:
    """The git work tree's top, else the nearest folder with a marker, else the folder itself."""
    folder = Path(os.path.realpath(start if os.path.isdir(start) else start.parent))
    candidates = [folder]
    for parent in folder.parents:
        # A dotfiles repository or a stray manifest must not make all of $HOME one project.
        if is_shared_folder(parent):
            break
        candidates.append(parent)
    for markers in ((".git",), *_MARKERS):
        for candidate in candidates:
            if any(os.path.exists(candidate / marker) for marker in markers):
                return candidate
    return folder


def is_shared_folder(folder: Path) -> bool:
    """Whether this is where unrelated things collect: the home, temporary or top folder."""
    shared = (os.path.expanduser("~"), "/tmp", os.getenv("TMPDIR"), os.getenv("TEMP"))
    return folder == folder.parent or str(folder) in map(os.path.realpath, filter(None, shared))
