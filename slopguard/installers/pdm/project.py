"""The project that a PDM command works on, its settings and tasks, and what it installs."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from slopguard import installers
from slopguard.core.installers import INSTALLERS
from slopguard.core.model import Name
from slopguard.installers import arguments, projects
from slopguard.installers.arguments import add_manifest
from slopguard.installers.call import Call
from slopguard.installers.collector import Collector, Lock
from slopguard.installers.local_files import absolute
from slopguard.installers.projects import (
    MANIFEST,
    Document,
    dig,
    find_project,
    first_setting,
    items,
    load_document,
    locked_groups_of,
    named_in,
    names_of,
    table,
)
from slopguard.readers.shell.invocation import Word, parse
from slopguard.store.disk import UnreadableError

_PYPI_KEYS = ("url", "verify_ssl", "ca_certs", "client_cert")

_DEFAULT = Name("default")


class PdmProject:
    def __init__(self, call: Call) -> None:
        self._call, self.environ = call, call.environ
        self.command = parse("pdm", call.args)
        files, home = call.files, user_config_path("pdm")
        chosen = self.option("config", "PDM_CONFIG_FILE") or str(home / "config.toml")
        self._configuration = [load_document(files, call.path(chosen))]
        self.root = find_project(files, call.folder)
        falls_back = is_true(self.setting("global_project", "fallback"))
        if folder := self.option("project", "PDM_PROJECT"):
            self.root = call.path(folder)
        elif self.command.has("global") or (falls_back and not files.is_file(self.root / MANIFEST)):
            shared = self.setting("global_project", "path") or home / "global-project"
            self.root = call.path(str(shared))
        own = [load_document(files, self.root / name) for name in ("pdm.toml", ".pdm.toml")]
        self._configuration = own + self._configuration
        self.manifest = self.root / MANIFEST
        self.document = load_document(files, self.manifest)
        self.declared_sources = items(table(self.document, "tool", "pdm"), "source", dict)
        self._add_default_options()

    def _add_default_options(self) -> None:
        name, args = self.command.subcommand, self._call.args
        defaults = dig(self.document, "tool", "pdm", "options", name)
        if isinstance(defaults, list) and name in args and name != "run":
            after = args.index(name) + 1
            self.command = parse("pdm", [*args[:after], *map(str, defaults), *args[after:]])

    def option(self, name: str, variable: str = "") -> str:
        return self.command.last(name, self.environ.get(variable, ""))

    def setting(self, *keys: str) -> Any:
        variable = self.environ.get("_".join(("pdm", *keys)).upper())
        return first_setting(variable, self._configuration, keys)

    @property
    def locks(self) -> list[Path]:
        """The one in use comes first."""
        if chosen := self.option("lockfile", "PDM_LOCKFILE"):
            return [self._call.path(chosen)]
        locks = [self.root / "pdm.lock", self.root / "pylock.toml"]
        wants_pylock = self.setting("lock", "format") == "pylock"
        return locks[::-1] if wants_pylock else locks

    @property
    def lock_format(self) -> str:
        return "pylock" if self.locks[0].name.startswith("pylock") else "pdm-lock"

    @property
    def locks_afresh(self) -> bool:
        command = self.command
        reuses = command.has("update-reuse", "update-reuse-installed")
        return (command.subcommand == "lock" and not reuses) or command.has("update-all")

    @cached_property
    def python(self) -> str:
        """The interpreter that was chosen for it, if any."""
        chosen = self.environ.get("PDM_PYTHON", "")
        with suppress(OSError, ValueError):
            return chosen or (self.root / ".pdm-python").read_text("utf-8").strip()
        return chosen

    def sources(self) -> dict[str, dict[str, Any]]:
        sources = {str(source.get("name")): source for source in self.declared_sources}
        stored = [each for file in self._configuration for each in table(file, "pypi").items()]
        default = {key: self.setting("pypi", key) for key in _PYPI_KEYS}
        for name, source in [*stored, ("pypi", default)]:
            if isinstance(source, dict):
                sources[name] = source | sources.get(name, {})
        return sources

    @cached_property
    def tasks(self) -> dict[str, Any]:
        return table(self.document, "tool", "pdm", "scripts")

    def inner_installer(self) -> Word | None:
        """The installer that this run starts, as in `pdm run pip install`."""
        word = installers.installer_at("pdm", self._call.args)
        return word if word and word.text not in self.tasks else None

    def inline_scripts(self) -> list[Path]:
        """The scripts that this run may start, and for which PDM installs dependencies."""
        command = self.command
        first = command.program.text if command.program else command.subcommand
        if first not in self.tasks and command.subcommand != "run":
            return []
        hooks = ("pre_run", "post_run", "pre_script", "post_script")
        started = [first, *(word.text for word in command.doubtful), *hooks]
        folders = {self._call.folder, self.root, self.root / self.option("working-dir")}
        for name in started:
            for each in {name, f"pre_{name}", f"post_{name}"} & self.tasks.keys():
                started += [word for word in _programs(self.tasks[each]) if word not in started]
                folders.add(self.root / str(dig(self.tasks[each], "working_dir") or ""))
        folders.add(self.root / str(dig(self.tasks, "_", "working_dir") or ""))
        names = [Path(name).expanduser() for name in started if name.endswith(".py")]
        paths = sorted({folder / name for folder in folders for name in names})
        return [path for path in paths if self._has_metadata(path)]

    def _has_metadata(self, path: Path) -> bool:
        try:
            return b"# /// script" in self._call.files.data(path)
        except UnreadableError:
            return False


def is_true(value: Any) -> bool:
    return bool(value) and str(value).lower() not in ("false", "no", "0")


def _programs(task: Any) -> Iterator[str]:
    lines = dig(task, "composite") or [dig(task, "cmd") if isinstance(task, dict) else task]
    for line in lines if isinstance(lines, list) else ():
        try:
            words = line if isinstance(line, list) else shlex.split(str(line or ""))
        except ValueError:  # PDM cannot run it either.
            continue
        yield from map(str, words[:1])


def collect(call: Call, collector: Collector) -> None:
    project = PdmProject(call)
    action = project.command.subcommand
    collector.request.project = project.root
    declared = [source.get("url") for source in project.declared_sources]
    for source in project.sources().values():
        if url := source.get("url"):
            address = absolute(str(url), project.root)
            collector.sources.append(address)
            if url not in declared:
                collector.request.user_indexes.add(address)
    arguments.add_install(collector, call.args)
    collector.locate_arguments(parse("pdm", call.args).operands)
    for script in project.inline_scripts():
        arguments.add_script(collector, str(script))
    whole_project = action in INSTALLERS["pdm"].whole_project
    if whole_project and not call.files.is_file(project.manifest):
        collector.mark_incomplete()
    if whole_project or action in ("add", "remove"):
        _add_project(collector, project)
    collector.projects.append(project.root)
    collector.request.local_files.universal = True
    overrides = table(project.document, "tool", "pdm", "resolution", "overrides")
    collector.add_local_files(foreseen=not (overrides or project.command.has("override")))


def _add_project(collector: Collector, project: PdmProject) -> None:
    command, action = project.command, project.command.subcommand
    lock = Lock(collector, project.locks[0], project.lock_format)
    named = named_in(command.operands)
    # Only the main dependencies are resolved whichever groups are asked for.
    main = projects.names_in(projects.project_requirements(project.document))
    if action == "remove" or command.has("no-default"):
        main = set()
    selected = [entry for entry in lock.entries if _may_select(project, entry)]
    if action in ("install", "sync"):
        certain = [entry for entry in selected if _surely_selects(project, entry)]
        if action == "install":  # It locks afresh if the manifest has changed.
            certain = [entry for entry in certain if names_of([entry]) <= main]
        lock.add(selected, certain)
    elif action == "add" and not command.has("no-sync"):
        lock.add([entry for entry in selected if not names_of([entry]) <= named])

    without = _of_other_extras(project, lock) | (lock.names - names_of(selected) - main)
    if action in ("add", "remove"):
        without |= named
    if action == "sync":  # It takes no more from the manifest than the build's requirements.
        builds_with = projects.build_needs(project.document)
        declared = collector.read(project.manifest, "pyproject").mentions
        collector.add((each for each in declared if each.name in builds_with), certain=False)
    else:
        add_manifest(collector, project.manifest, certain=main, without=without)
    if not project.locks_afresh and (named or action != "update"):
        lock.keep_versions(but=named)


def _of_other_extras(project: PdmProject, lock: Lock) -> set[Name]:
    """The names that only the extras need which are neither asked for nor locked."""
    document = project.document
    asked = projects.listed_in(project.command.values("group"))
    if ":all" in asked:
        return set()
    asked.update(items(table(lock.document, "metadata"), "groups"))
    everything = projects.project_requirements(document, projects.extras_of(document))
    needed = projects.project_requirements(document, asked)
    needed += projects.group_requirements(document, projects.groups_of(document))
    return projects.names_in(everything) - projects.names_in(needed)


def _may_select(project: PdmProject, entry: Document) -> bool:
    left_out = projects.listed_in(project.command.values("without"))
    if project.command.has("no-default"):
        left_out.add(_DEFAULT)
    groups = locked_groups_of(entry)
    return not groups or bool(groups - left_out)


def _surely_selects(project: PdmProject, entry: Document) -> bool:
    asked = projects.listed_in(project.command.values("group"))
    if not project.command.has("no-default"):
        asked.add(_DEFAULT)
    return bool(locked_groups_of(entry) & asked) and not entry.get("marker")
