"""Tells what kind of thing an audit's target is, and has it read."""

import os
from collections.abc import Mapping
from pathlib import Path

from slopguard.collect.installed import Installed
from slopguard.core.errors import UsageError
from slopguard.core.holdings import Holdings, InstalledRelease
from slopguard.core.model import Location
from slopguard.store.disk import display


def default_target(environ: Mapping[str, str]) -> str:
    active = environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX")
    if not active and not os.path.isdir(".venv"):
        raise UsageError("no environment is active, and there is no .venv here; name a target")
    return active or ".venv"


def read_target(target: str, stdin: bytes | None = None) -> Holdings:
    """`stdin` is the content of the target "-". Raises UsageError if there is no such target."""
    path = Path(target)
    if not path.is_dir():
        raise UsageError(f"{target}: no such file or folder")
    return Holdings(
        [
            InstalledRelease(
                each.name, each.version, Location(display(each.record), 0, 1, "installed"), target
            )
            for each in Installed([path], [path]).projects
        ]
    )
