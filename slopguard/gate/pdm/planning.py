"""One PDM command: its settings, its guarded cache, and what it surely needs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from slopguard.collect.installs import managed as wants
from slopguard.collect.installs.documents import dig
from slopguard.collect.installs.manifests import wanted_from_files
from slopguard.collect.installs.pdm_project import Project, is_on
from slopguard.collect.installs.uv.configuration import refuse_proxy_settings
from slopguard.collect.installs.wanted import Wanted
from slopguard.core.model import Name, normalise
from slopguard.evidence.index.network import load_network
from slopguard.gate.cooldown.survey import Survey, take_survey
from slopguard.gate.installer import REMOVE_TOGETHER, CachedRelease, Step
from slopguard.gate.managed.handover import Handover
from slopguard.gate.managed.planning import (
    ManagedPlan,
    network_without_pip,
    own_certificate,
    refuse_pip_arguments,
    remove_archives,
)
from slopguard.gate.pdm import is_run
from slopguard.readers.shell.invocation import parse


class PdmPlan(ManagedPlan):
    def __init__(self, program: Sequence[str], args: Sequence[str], project: Project) -> None:
        super().__init__("pdm", project.setting("cache_dir"))
        self._argv, self._project = [*program, *args], project
        command = project.command
        self.advice = REMOVE_TOGETHER if command.subcommand == "remove" else ""
        if is_on(project.setting("use_uv")):
            refuse_proxy_settings(project.root)
        if command.subcommand.startswith("self"):
            refuse_pip_arguments(project.option("pip-args").split(), "--pip-args")
            self.network = load_network()
        else:
            self.network = network_without_pip(self._unverified_sources())
        if is_run(command):
            last = command.program and "post_run" not in project.tasks and command.program.text
            self.handover = Handover("pdm", project.environ, last or None)
        else:
            self.restorable = (project.manifest, *project.locks)
        urls = filter(None, (source.get("url") for source in project.sources().values()))
        sources = [f"--find-links={wants.rooted(str(url), project.root)}" for url in urls]
        arguments = [*sources, *wants.as_pip_arguments("pdm", args)]
        named = wants.pip_wants(arguments, project.environ).read()
        named = wants.located(named, parse("pdm", args).operands)
        self.wanted = wants.combined(named, *self._needed(named))

    def steps(self, proxy: str, bundle: Path) -> Iterator[Step]:
        self._share_plugins()
        variables = self.backend_variables(proxy, bundle) | {"PDM_CACHE_DIR": str(self.cache)}
        step = Step(self._argv, variables)
        yield from self.handover.watch(step, bundle.parent) if self.handover else [step]

    def survey(self) -> Survey:
        project, command = self._project, self._project.command
        chosen = project.environ.get("PDM_PYTHON")
        with suppress(OSError):
            chosen = chosen or (project.root / ".pdm-python").read_text("utf-8").strip()
        named = wants.names_in(word.text for word in command.operands)
        reuses = any(arg.startswith("--update-reuse") for arg in self._argv)
        afresh = command.subcommand == "lock" and not reuses
        if command.subcommand == "update" and not named:  # The direct dependencies.
            named = {mention.name for mention in self.wanted.mentions}
        return take_survey(
            [chosen or project.environ.get("VIRTUAL_ENV") or project.root / ".venv"],
            locks=project.locks[:1],
            manifests=[project.manifest],
            upgraded=None if afresh or "--update-all" in self._argv else named,
            universal=True,
        )

    def may_repeat(self, code: int) -> bool:
        """Not a task, which may have run in part, nor an upload."""
        uploads = self._project.command.subcommand == "publish"
        return super().may_repeat(code) and not (self.handover or uploads)

    def evict(self, entries: Sequence[CachedRelease]) -> None:
        super().evict(entries)
        remove_archives(self.cache / "wheels", entries)
        # With a release's requirements on record, PDM would lock it without a request.
        for path in self.cache.glob("metadata/*.json"):
            path.unlink(missing_ok=True)

    def _share_plugins(self) -> None:
        """PDM keeps a project's plugins in its cache, where other commands must find them."""
        if not self._project.command.has("plugins") and not self._usual("plugins").exists():
            return
        self.cache.mkdir(parents=True, exist_ok=True)
        self._usual("plugins").mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(self._usual("plugins"), self.cache / "plugins", target_is_directory=True)

    def _usual(self, name: str) -> Path:
        chosen = self._project.setting("cache_dir") or user_cache_path("pdm")
        return Path(chosen).expanduser().absolute() / name

    def _unverified_sources(self) -> Iterator[str]:
        for name, source in self._project.sources().items():
            for key in ("ca_certs", "client_cert"):
                if source.get(key):
                    raise own_certificate(name, key)
            if source.get("verify_ssl") is not None and not is_on(source["verify_ssl"]):
                yield str(source.get("url") or "")

    def _needed(self, named: Wanted) -> Iterator[Wanted]:
        project = self._project
        action, environ = project.command.subcommand, project.environ
        if self.handover:
            yield wanted_from_files(project.inline_scripts(), environ, format="python")
        if action not in ("add", "install", "sync", "update", "lock", "remove"):
            return
        yield wants.lock_names(project.locks[0])
        replaced = {mention.name for mention in named.mentions if action == "add"}
        if action == "remove":
            replaced = wants.names_in(word.text for word in project.command.operands)
        # Only the main dependencies are resolved whichever groups are asked for.
        main = wants.names_in(map(str, dig(project.document, "project", "dependencies") or ()))
        if action == "remove" or project.command.has("no-default"):
            main = set()
        if action in ("install", "sync"):
            # `install` locks afresh if the manifest has changed, and may drop an entry.
            yield self._locked(None if action == "sync" else main)
        if action != "sync":
            manifest = wants.from_manifest(project.manifest, environ, replaced)
            yield wants.only(manifest, lambda r: r.url is not None or r.name in main)
            yield wants.manifest_archives(project.manifest, replaced)

    def _locked(self, among: set[Name] | None) -> Wanted:
        lock, environ = self._project.locks[0], self._project.environ
        if lock.name.startswith("pylock"):
            return wants.only(wanted_from_files([lock], environ), lambda r: r.url is not None)

        def certain(entry: dict[str, Any]) -> bool:
            name = normalise(str(entry.get("name")))
            return self._is_certain(entry) and (among is None or name in among)

        return wants.from_lock(
            lock, "pdm-lock", environ, selected=self._is_selected, certain=certain
        )

    def _is_selected(self, entry: dict[str, Any]) -> bool:
        command = self._project.command
        left_out = wants.groups_in(command.values("without"))
        left_out |= {normalise("default")} if command.has("no-default") else set()
        groups = {normalise(str(group)) for group in entry.get("groups", ())}
        return not groups or bool(groups - left_out)

    def _is_certain(self, entry: dict[str, Any]) -> bool:
        command = self._project.command
        asked = wants.groups_in(command.values("group"))
        asked |= set() if command.has("no-default") else {normalise("default")}
        groups = {normalise(str(group)) for group in entry.get("groups", ())}
        return bool(groups & asked) and not entry.get("marker")
