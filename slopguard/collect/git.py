"""Runs git in a repository that is not trusted."""

import os
import subprocess
from pathlib import Path

from slopguard.core.programs import real_program

# A repository's own configuration can name programs to run and hosts to fetch objects from.
HARMLESS = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "log.showSignature=false",
    "core.quotePath=false",
)
# Set inside a git hook, these would point every command at the hook's repository.
OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def find_git() -> str | None:
    """Never one that the working folder, which may be the scanned one, supplies."""
    folders = filter(os.path.isabs, os.get_exec_path())
    return real_program("git", {**os.environ, "PATH": os.pathsep.join(folders) or os.devnull})


def read_git(folder: Path, *arguments: str, timeout: float = 10.0) -> bytes | None:
    """The output of a command that only reads, or None if it fails or git is missing."""
    if (program := find_git()) is None:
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


def listed_paths(folder: Path, *arguments: str, timeout: float = 10.0) -> list[str] | None:
    """The output of a command that is given `-z`, or None if it fails."""
    output = read_git(folder, *arguments, timeout=timeout)
    return None if output is None else [each for each in os.fsdecode(output).split("\0") if each]
