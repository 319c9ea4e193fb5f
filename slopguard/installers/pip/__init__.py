"""pip: where it is, and which commands fetch. Any other command loads only this module."""

from __future__ import annotations

import os

from slopguard.core.errors import UsageError
from slopguard.core.programs import EXE, SCRIPTS, is_shim

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


def locate(environ: Mapping[str, str]) -> list[str]:
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := environ.get(variable):
            return _in_environment(prefix, variable)
    folders = [folder for folder in environ.get("PATH", "").split(os.pathsep) if folder]
    if script := _find(folders, "pip", "pip3"):
        return [script]
    raise UsageError("found no pip: activate a virtual environment, or put pip on PATH")


def only_reads(args: Sequence[str]) -> bool:
    """The commonest of such commands, which need no parser."""
    is_query = bool(args) and args[0] in ("list", "show", "freeze", "check", "inspect")
    return is_query or list(args) in (["--version"], ["-V"])


def fetches(name: str, args: Sequence[str]) -> bool:
    if only_reads(args):
        return False
    from slopguard.readers.shell.invocation import parse_pip

    command = parse_pip(args)
    return command is not None and not command.has("help")


def _in_environment(prefix: str, variable: str) -> list[str]:
    # No falling back to PATH: that pip would install into some other environment.
    scripts = os.path.join(prefix, SCRIPTS)
    if script := _find([scripts], "pip", "pip3"):
        return [script]
    from glob import escape, glob

    python = _find([scripts, prefix], "python")
    layouts = ("lib/*/site-packages/pip", "Lib/site-packages/pip")
    if python and any(glob(os.path.join(escape(prefix), layout)) for layout in layouts):
        return [python, "-m", "pip"]
    raise UsageError(
        f"the active environment ({variable}={prefix}) has no pip: "
        "run `python -m ensurepip` in it, or activate another"
    )


def _find(folders: Sequence[str], *names: str) -> str | None:
    paths = (os.path.join(folder, name + EXE) for name in names for folder in folders)
    programs = (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
    return next((path for path in programs if not is_shim(path)), None)
