"""What is already installed or locked for the program that `uv run` and its like start."""

import hashlib
import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from slopguard.core.installers import PROGRAMS
from slopguard.core.model import Location, Name, Requirement, normalise
from slopguard.core.versions import file_name, is_archive, satisfies
from slopguard.installers.call import NOWHERE, Call
from slopguard.installers.collector import Collector
from slopguard.installers.environments import Installed, InstalledProject, environment_of
from slopguard.installers.pdm.project import PdmProject
from slopguard.installers.pipenv.project import PipenvProject
from slopguard.installers.poetry.plan import PoetryProject
from slopguard.installers.projects import dig, peek_document
from slopguard.installers.uv.command import UvCommand
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.readers.shell.installs import parse_argv
from slopguard.readers.shell.invocation import parse, readings
from slopguard.store.disk import UnreadableError, display, home_dir

# Parsing a large lock takes longer than all the rest, and is needed only if it has a suspect.
_LOCKED_NAME = re.compile(rb"""name["']?\s*+=\s*+["']([\w.-]++)|"([\w.-]++)":\s*+\{""")


class Runtime:
    """False if the command starts no program, or if nothing is there."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.project = call.folder
        self._environments: list[Path] = []
        self._folders: list[Path] = []
        self._locks: dict[Path, str] = {}
        if find := _FINDERS.get(PROGRAMS[call.name].name):
            for args in readings(call.name, call.args) if call.folder != NOWHERE else ():
                find(self, call._replace(args=args))
        self.installed = Installed(self._environments, self._folders).projects

    def add(
        self,
        project: Path,
        environments: Iterable[Path] = (),
        locks: Iterable[tuple[Path, str]] = (),
        folders: Iterable[Path] = (),
    ) -> None:
        self.project = project
        self._environments += environments
        self._folders += folders
        self._locks.update(each for each in locks if self._call.files.is_file(each[0]))

    def __bool__(self) -> bool:
        return bool(self.installed or self._locks)

    def names(self) -> set[Name]:
        """Of all its projects, and perhaps of more."""
        names = {each.name for each in self.installed}
        for path in self._locks:
            with suppress(UnreadableError):
                found = set(_LOCKED_NAME.findall(self._call.files.data(path)))
                names.update(normalise((toml or json).decode()) for toml, json in found)
        return names

    def releases(self, names: Collection[Name]) -> list[Requirement]:
        found = [_as_requirement(each) for each in self.installed if each.name in names]
        collector = Collector(self._call)
        for path, format in self._locks.items():
            found += (each for each in collector.read(path, format).mentions if each.name in names)
        return found


def _as_requirement(project: InstalledProject) -> Requirement:
    """A folder or a repository only shares its name with the index's project. A file may be it."""
    address = project.address
    url = address if address and not is_archive(file_name(address)) else None
    location = Location(display(project.record), 0, 1, "command")
    return Requirement(project.name, location, project.version and f"=={project.version}", url)


def _active(call: Call) -> list[Path]:
    is_base = call.environ.get("CONDA_DEFAULT_ENV") == "base"
    path = call.environ.get("VIRTUAL_ENV") or ("" if is_base else call.environ.get("CONDA_PREFIX"))
    return [call.path(path)] if path else []


def _is_virtual(environment: Path) -> bool:
    """A system's own packages come from no index, whatever their names."""
    return (environment / "pyvenv.cfg").exists() or (environment / "conda-meta").exists()


def _of_uv(runtime: Runtime, call: Call) -> None:
    command = UvCommand(call)
    if command.parsed.program is None or command.parsed.has("help"):
        return
    if command.subcommand == "tool run":
        if not command.is_on("isolated"):
            runtime.add(command.folder, _holding_tool(call, _uv_tools(call), by_name=True))
        return
    script, workspace = command.script, command.workspace
    active = _active(command.call) if command.parsed.has("active") else []
    if script and script.block:
        runtime.add(command.start, active, [(script.lock, "uv-lock")] if script.lock else [])
        return
    environments, is_managed = [], False
    if workspace:
        is_project = "project" in workspace.members[workspace.root]
        is_managed = workspace.is_managed and (is_project or command.files.is_file(workspace.lock))
        environments = active or [command.environment_of(workspace)]
    if not is_managed:
        python = command.path(command.value("python"))
        chosen = [environment_of(python)] if command.value("python") and python.exists() else []
        above = (each / ".venv" for each in (command.folder, *command.folder.parents))
        found = [*chosen, *_active(command.call), *filter(os.path.isdir, above)]
        environments = list(filter(_is_virtual, found[:1]))
    runtime.add(
        workspace.current if workspace else command.start,
        [] if command.is_on("isolated") else environments,
        [(workspace.lock, "uv-lock")] if workspace and is_managed else [],
    )


def _uv_tools(call: Call) -> Path:
    if chosen := call.environ.get("UV_TOOL_DIR"):
        return call.path(chosen)
    if os.name == "nt":
        return user_data_path("uv", appauthor=False, roaming=True) / "tools"
    return Path(call.environ.get("XDG_DATA_HOME") or home_dir() / ".local/share", "uv", "tools")


def _holding_tool(call: Call, folder: Path, *, by_name: bool) -> Iterator[Path]:
    """The environments in the folder that have the command's tool, at a version that will do."""
    install, command = parse_argv([call.name, *call.args]), parse(call.name, call.args)
    words = command.values("from", "spec") or filter(None, [command.program])
    if install is None or any(word.text.endswith("@latest") for word in words):
        return
    texts = [word.text for word in install.requirements]
    for tool in read_arguments(texts).mentions:
        for environment in [folder / tool.name] if by_name else folder.glob("*/"):
            found = Installed([environment]).get(tool.name)
            if found and satisfies(found.version, tool.specifier):
                yield environment


def _of_pipx(runtime: Runtime, call: Call) -> None:
    """Unguarded, it reuses an earlier run's environment, or leaves the run to uv."""
    command = parse("pipx", call.args)
    if command.subcommand == "run" and not command.has("no-cache", "refresh"):
        home = call.environ.get("PIPX_HOME")
        cache = call.path(home) / ".cache" if home else user_cache_path("pipx")
        runtime.add(call.folder, _holding_tool(call, cache, by_name=False))
        runtime.add(call.folder, _holding_tool(call, _uv_tools(call), by_name=True))


def _of_poetry(runtime: Runtime, call: Call) -> None:
    if "run" not in call.args or (project := PoetryProject(call)).action != "run":
        return
    # Poetry names an environment after its project's path.
    digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(project.root))))
    mark = urlsafe_b64encode(digest.digest()).decode()[:8]
    folder = project.environments
    chosen = peek_document(call.files, folder / "envs.toml")
    minors = [dig(chosen, name, "minor") for name in chosen if name.endswith(mark)]
    environments = [] if minors else _active(call)
    inside = project.root / ".venv"
    if inside.is_dir() and str(project.setting("virtualenvs", "in-project")).lower() != "false":
        environments = environments or [inside]
    environments = environments or list(folder.glob(f"*-{mark}-py{minors[0] if minors else '*'}"))
    runtime.add(project.root, environments, [(project.lock, "poetry-lock")])


def _of_pdm(runtime: Runtime, call: Call) -> None:
    project = PdmProject(call)
    command, root, lock = project.command, project.root, project.locks[0]
    if not (command.program or command.subcommand in project.tasks):
        return
    environments = [environment_of(Path(project.python))] if project.python else _active(call)
    if (name := project.option("venv", "PDM_IN_VENV")) == "in-project":
        environments = []
    elif name:
        location = project.setting("venv", "location") or user_data_path("pdm") / "venvs"
        environments = [
            each
            for each in call.path(str(location)).glob("*/")
            if each.name.startswith(f"{root.name}-") and each.name.endswith(f"-{name}")
        ]
    runtime.add(
        root,
        [each for each in environments if _is_virtual(each)] or [root / ".venv"],
        [(lock, project.lock_format)],
        root.glob("__pypackages__/*/lib"),
    )


def _of_pipenv(runtime: Runtime, call: Call) -> None:
    if parse("pipenv", call.args).program:
        project = PipenvProject(call)
        environments = _active(call) or [project.root / ".venv"]
        runtime.add(project.root, environments, [(project.lock, "pipfile-lock")])


_FINDERS: dict[str, Callable[[Runtime, Call], None]] = {
    "uv": _of_uv,
    "pipx": _of_pipx,
    "poetry": _of_poetry,
    "pdm": _of_pdm,
    "pipenv": _of_pipenv,
}
