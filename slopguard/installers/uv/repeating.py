"""Which uv commands a receipt can cover, and what else in their surroundings it depends on."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from slopguard.core import inputs
from slopguard.core.text import redact
from slopguard.installers.environments import Installed, environment_of
from slopguard.installers.plan import Plan
from slopguard.installers.projects import MANIFEST, peek_document, table
from slopguard.installers.uv.command import UvCommand, Workspace
from slopguard.store.disk import UnreadableError
from slopguard.store.installer_config import uv_files

RENEWING = (
    *("refresh", "refresh-package", "reinstall", "reinstall-package", "no-cache"),
    *("upgrade", "upgrade-package", "upgrade-group", "no-offline"),
)
"""The options with which uv fetches again what it has."""

_CHOOSING_PLACE = ("python", "system", "target", "prefix")
_PYTHON_PINS = (".python-version", ".python-versions")
_LOCAL_SOURCE = re.compile(rb'\nsource = \{ (?:editable|directory|path|virtual) = "([^"]*)"')
_DEFAULT_CACHE_KEYS = (MANIFEST, "setup.py", "setup.cfg", "src")


def is_repeatable(command: UvCommand, plan: Plan) -> bool:
    """Whether uv does offline just what it would do online, while its pages are fresh."""
    configuration, request = command.configuration, plan.request
    unfit = (*RENEWING, "compile-bytecode")  # A repeat lets uv start no Python of its own.
    if command.is_on(*unfit) or any(map(configuration.setting_file, (*unfit, *_CHOOSING_PLACE))):
        return False
    if not all(option.known for option in command.parsed.options):
        return False
    program = command.parsed.program
    stored = command.call.args[: program.position + 1] if program else command.call.args
    if any(redact(word, indexes=True) != word for word in stored):
        return False
    if not plan.resolves:
        return True
    # No page says for how long a folder, a repository or a file's address stays the same.
    is_remote = all(each.startswith("http") for each in request.inventory.indexes)
    return is_remote and not request.folders and not any(each.url for each in request.named)


def watch(command: UvCommand, ask_for_places: Callable[[], Iterable[Path | str]]) -> None:
    """Looks at what uv reads and the gate need not: which Python, and what it has installed."""
    environ, folders = command.environ, [command.start, *command.start.parents]
    settings = [path.parent for path in uv_files({**environ, "UV_NO_CONFIG": ""})]
    inputs.depend_on(*(each / name for each in (*folders, *settings) for name in _PYTHON_PINS))
    env_files = [*command.values("env-file"), *environ.get("UV_ENV_FILE", "").split()]
    inputs.depend_on(*map(command.path, env_files))

    named = filter(None, map(environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    places = [*map(command.path, named), *(each / ".venv" for each in folders)]
    if workspace := command.workspace:
        places = [command.environment_of(workspace), *(places if command.is_on("active") else ())]
    targets = [command.path(each) for each in command.values("target", "prefix")]
    is_chosen = command.value("python") or command.is_on("system", "system-python")
    # Asking uv takes a process, so it is kept for when the usual places do not tell.
    is_unclear = is_chosen or not any(map(os.path.isdir, places))
    if command.subcommand.startswith("pip ") and is_unclear and not targets:
        places += (environment_of(Path(each)) for each in ask_for_places() if each)
    inputs.depend_on(*(each / "pyvenv.cfg" for each in places))
    Installed([*places, *targets], folders=targets)


def deciding_sync(command: UvCommand, workspace: Workspace) -> list[str]:
    """The paths by which uv tells that a project is in sync. Empty if only uv can tell."""
    try:
        sources = _LOCAL_SOURCE.findall(command.files.data(workspace.lock))
    except UnreadableError:
        return []
    if command.is_on("active") or command.configuration.setting_file("cache-keys"):
        return []
    environment = command.environment_of(workspace)
    paths = [workspace.lock, environment / "bin/python", *environment.glob("lib/*/site-packages")]
    for source in (workspace.root / os.fsdecode(each) for each in sources):
        settings = table(peek_document(command.files, source / MANIFEST), "tool", "uv")
        if "cache-keys" in settings or not source.exists():
            return []
        paths += [source / name for name in _DEFAULT_CACHE_KEYS] if source.is_dir() else [source]
    return list(map(str, paths)) if sources else []
