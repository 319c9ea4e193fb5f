"""Runs git on a repository that is not trusted."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

# A repository's own configuration can name programs to run and hosts to fetch objects from.
HARMLESS = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "log.showSignature=false",
    "core.quotePath=false",
)
# Set inside a git hook, these would point every command at the hook's repository.
OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def read_git(folder: Path, *arguments: str, timeout: float = 10.0) -> bytes | None:
    """The output of a command that only reads, or None if it fails or git is missing."""
    program = shutil.which("git")
    # On Windows the working folder, which may be the scanned one, is searched first.
    if program is None or not os.path.isabs(program):
        return None
    environment = {key: value for key, value in os.environ.items() if key not in OF_THE_CALLER}
    environment |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
    options = [word for setting in HARMLESS for word in ("-c", setting)]
    try:
        return subprocess.run(
            [program, "--no-pager", "--literal-pathspecs", *options, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            check=True,
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
