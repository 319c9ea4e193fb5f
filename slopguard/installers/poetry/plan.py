"""One Poetry command: its project, what it installs, and how to start it behind the gate."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

from platformdirs import PlatformDirs

from slopguard.core.errors import UsageError
from slopguard.core.installers import INSTALLERS
from slopguard.core.model import Name, normalise
from slopguard.core.versions import ReleaseId
from slopguard.installers import arguments, projects
from slopguard.installers.arguments import add_manifest, chosen_sources, requested
from slopguard.installers.call import Call
from slopguard.installers.collector import Collector, Lock
from slopguard.installers.environments import interpreter_of, take_survey
from slopguard.installers.managed import ManagedPlan, certificate_error, network_without_pip
from slopguard.installers.plan import (
    REMOVE_TOGETHER,
    StateBefore,
    all_named,
    guarded_cache,
    remove_archives,
    run_silently,
    timeout_in,
)
from slopguard.installers.poetry import spelled_out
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
    table,
)
from slopguard.readers.shell.invocation import parse

_FOLDERS = PlatformDirs("pypoetry", appauthor=False, roaming=True)

_LEAVE_MANIFEST = {"install", "sync", "update", "lock", "build", "publish", "show", "export"}


class PoetryProject:
    def __init__(self, call: Call) -> None:
        self.args = spelled_out(call.args)
        self.command = parse("poetry", self.args)
        self.action = self.command.subcommand.removeprefix("self ")
        self.of_itself = self.command.subcommand.startswith("self")
        self.named = named_in(self.command.operands)
        updates_all = self.action == "update" and not self.named
        self.locks_afresh = updates_all or self.command.has("regenerate")
        self.folder = call.path(self.command.last("directory"))
        home = Path(call.environ.get("POETRY_CONFIG_DIR") or _FOLDERS.user_config_path)
        start = call.path(self.command.last("project"), self.folder)
        self.root = home if self.of_itself else find_project(call.files, start)
        self.manifest, self.lock = self.root / MANIFEST, self.root / "poetry.lock"
        self.tool = table(load_document(call.files, self.manifest), "tool", "poetry")
        self.sources = items(self.tool, "source", dict)
        paths = (self.root / "poetry.toml", home / "auth.toml", home / "config.toml")
        self._configuration = [load_document(call.files, path) for path in paths]
        self._environ = call.environ

    def setting(self, *keys: str) -> Any:
        variable = re.sub(r"[-.]", "_", "_".join(("poetry", *keys))).upper()
        return first_setting(self._environ.get(variable), self._configuration, keys)

    @property
    def environments(self) -> Path:
        """The folder of those that are not inside their projects."""
        path = self.setting("virtualenvs", "path") or "{cache-dir}/virtualenvs"
        cache = self.setting("cache-dir") or _FOLDERS.user_cache_dir
        return Path(str(path).replace("{cache-dir}", str(cache))).expanduser()

    def selects(self, entry: Document) -> bool:
        """Whether the chosen groups and extras may need this entry of the lock."""
        command, groups = self.command, locked_groups_of(entry)
        if command.has("only-root"):
            return False
        is_for_extras = entry.get("optional") and groups <= {"main"}
        if is_for_extras and not command.has("extras", "all-extras"):
            return False
        if not groups or command.has("all-groups"):
            return True
        if command.has("only"):
            return bool(groups & projects.listed_in(command.values("only")))
        declared = table(self.tool, "group")
        optional = {normalise(name) for name in declared if dig(declared, name, "optional")}
        optional -= projects.listed_in(command.values("with"))
        return bool(groups - optional - projects.listed_in(command.values("without")))


def collect(call: Call, collector: Collector) -> None:
    project = PoetryProject(call)
    collector.call = call._replace(folder=project.folder)
    collector.request.project = None if project.of_itself else project.root
    install = arguments.add_install(collector, project.args)
    collector.locate_arguments(project.command.operands)
    collector.sources += chosen_sources(collector, project.sources, install)
    whole_project = project.action in INSTALLERS["poetry"].whole_project
    if whole_project and not call.files.is_file(project.manifest):
        collector.mark_incomplete()
    lock = Lock(collector, project.lock, "poetry-lock")
    selected = list(filter(project.selects, lock.entries))
    if project.action in ("install", "sync") and lock.exists:
        lock.add(selected, filter(_is_unconditional, selected))
        # What the lock lacks is the build's requirements, unless it is out of date.
        add_manifest(collector, project.manifest, certain=(), without=lock.names)
    elif whole_project or project.action in ("add", "remove"):
        _add_resolution(collector, project, lock, selected)


def _add_resolution(
    collector: Collector, project: PoetryProject, lock: Lock, selected: list[Document]
) -> None:
    action, named = project.action, project.named
    # One blocked project must not stand in the way of removing another.
    certain = () if action == "remove" else None
    replaced = named if action in ("add", "remove") else ()
    add_manifest(collector, project.manifest, certain=certain, without=replaced)
    if project.locks_afresh:
        return
    lock.keep_versions(but=named)
    if action in ("add", "update") and not project.command.has("lock"):
        lock.add([entry for entry in selected if entry.get("name") not in named])


def _is_unconditional(entry: Document) -> bool:
    return "groups" in entry and not (entry.get("optional") or entry.get("markers"))


class PoetryPlan(ManagedPlan):
    def __init__(self, program: Sequence[str], call: Call) -> None:
        self._project = project = PoetryProject(call)
        if not project.folder.is_dir():
            raise UsageError(f"Poetry's --directory, {project.folder}, is not a folder")
        edits = project.action not in _LEAVE_MANIFEST
        self.restorable = (project.manifest, project.lock) if edits else (project.lock,)
        if project.action in ("add", "remove"):
            self.edited_names = all_named(project.command.possible_operands)
        self.patience = timeout_in(call.environ.get("POETRY_REQUESTS_TIMEOUT"), default=15)
        chosen = project.setting("cache-dir")
        cache = guarded_cache("poetry", chosen and str(call.path(chosen, project.folder)))
        super().__init__(program, call, cache)
        self.network = network_without_pip(self._unverified_sources())
        self.advice = REMOVE_TOGETHER if project.action == "remove" else ""
        self.request = requested(call)

    def variables(self) -> dict[str, str]:
        # By default the environments are in the cache, and would move with it.
        return {
            "POETRY_CACHE_DIR": str(self.cache),
            "POETRY_VIRTUALENVS_PATH": str(self._project.environments),
        }

    def survey(self) -> StateBefore:
        project = self._project
        return take_survey(
            [self._environment()],
            locks=[project.lock],
            manifests=[project.manifest],
            upgraded=None if project.locks_afresh else project.named,
            universal=True,
        )

    def _environment(self) -> str | None:
        if self._project.of_itself:
            return interpreter_of(self.program[0])
        if active := self.call.environ.get("VIRTUAL_ENV"):
            return active
        question = [*self.program, "env", "info", "--executable"]
        asked = run_silently(question, self.call.environ, self._project.root)
        return os.fsdecode(asked.stdout).strip()

    def evict(self, names: Set[Name]) -> None:
        super().evict(names)
        remove_archives(self.cache / "artifacts", names)

    def forget_files(self, releases: Sequence[ReleaseId]) -> None:
        """With a release's requirements on record, Poetry would lock it without a request."""
        for name, version in releases:
            key = hashlib.sha256(f"{name}:{version}".encode()).hexdigest()
            for path in self.cache.glob(f"cache/repositories/*/{key[:2]}/**/{key}"):
                path.unlink(missing_ok=True)

    def _unverified_sources(self) -> Iterator[str]:
        for source in self._project.sources:
            name = str(source.get("name"))
            for key in ("verify", "cert", "client-cert"):
                value = self._project.setting("certificates", name, key)
                if str(value).lower() == "false":
                    yield str(source.get("url", ""))
                elif value and str(value).lower() != "true":
                    raise certificate_error(name, f"certificates.{name}.{key}")
