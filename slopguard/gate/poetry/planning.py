"""One Poetry command: its settings, its guarded cache, and what it surely needs."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from platformdirs import PlatformDirs

from slopguard.collect.installs import managed as wants
from slopguard.collect.installs.documents import dig, find_project, load_table, tables
from slopguard.collect.installs.wanted import Wanted
from slopguard.core.errors import UsageError
from slopguard.core.model import Name, normalise
from slopguard.gate.cooldown.survey import Survey, interpreter_of, take_survey
from slopguard.gate.installer import REMOVE_TOGETHER, CachedRelease, Step
from slopguard.gate.managed.planning import (
    ManagedPlan,
    network_without_pip,
    own_certificate,
    remove_archives,
)
from slopguard.gate.poetry import spelled_out
from slopguard.readers.shell.invocation import Invocation

_FOLDERS = PlatformDirs("pypoetry", appauthor=False, roaming=True)


class PoetryPlan(ManagedPlan):
    def __init__(
        self,
        program: Sequence[str],
        args: Sequence[str],
        command: Invocation,
        environ: Mapping[str, str],
    ) -> None:
        self._argv, self._command, self._environ = [*program, *args], command, environ
        self._program = program
        home = Path(environ.get("POETRY_CONFIG_DIR") or _FOLDERS.user_config_path)
        self._folder = Path(_last(command, "directory")).absolute()
        if not self._folder.is_dir():
            raise UsageError(f"Poetry's --directory, {self._folder}, is not a folder")
        of_itself = command.subcommand.startswith("self")
        root = home if of_itself else find_project(self._folder / _last(command, "project"))
        self.restorable = self._manifest, self._lock = root / "pyproject.toml", root / "poetry.lock"
        files = (root / "poetry.toml", home / "auth.toml", home / "config.toml")
        self._configuration = [load_table(path) for path in files]
        self._tool = dig(load_table(self._manifest), "tool", "poetry")
        chosen = self._setting("cache-dir")
        super().__init__("poetry", chosen and str(self._folder / Path(chosen).expanduser()))
        self.network = network_without_pip(self._unverified_sources())
        self.advice = REMOVE_TOGETHER if command.subcommand.endswith("remove") else ""
        self.wanted = self._read(spelled_out(args))

    def steps(self, proxy: str, bundle: Path) -> list[Step]:
        # By default the environments are in the cache, and would move with it.
        environments = self._setting("virtualenvs", "path") or "{cache-dir}/virtualenvs"
        usual = self._setting("cache-dir") or _FOLDERS.user_cache_dir
        variables = {
            "POETRY_CACHE_DIR": str(self.cache),
            "POETRY_VIRTUALENVS_PATH": str(environments).replace("{cache-dir}", str(usual)),
        }
        return [Step(self._argv, self.backend_variables(proxy, bundle) | variables)]

    def survey(self) -> Survey:
        command = self._command
        action = command.subcommand.removeprefix("self ")
        named = wants.names_in(word.text for word in command.operands)
        afresh = command.has("--regenerate") or (action == "update" and not named)
        return take_survey(
            [self._environment()],
            locks=[self._lock],
            manifests=[self._manifest],
            upgraded=None if afresh else named,
            universal=True,
        )

    def may_repeat(self, code: int) -> bool:
        asks_or_uploads = self._command.subcommand in ("init", "new", "publish")
        return super().may_repeat(code) and not asks_or_uploads

    def _environment(self) -> str | None:
        if self._command.subcommand.startswith("self"):
            return interpreter_of(self._program[0])
        if active := self._environ.get("VIRTUAL_ENV"):
            return active
        asked = subprocess.run(
            [*self._program, "env", "info", "--executable"],
            cwd=self._manifest.parent,
            env=self._environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        return os.fsdecode(asked.stdout).strip()

    def evict(self, entries: Sequence[CachedRelease]) -> None:
        super().evict(entries)
        remove_archives(self.cache / "artifacts", entries)
        # With a release's requirements on record, Poetry would lock it without a request.
        self.forget_files(entries)

    def forget_files(self, entries: Sequence[CachedRelease]) -> None:
        for entry in entries:
            key = hashlib.sha256(f"{entry.name}:{entry.version}".encode()).hexdigest()
            for path in self.cache.glob(f"cache/repositories/*/{key[:2]}/**/{key}"):
                path.unlink(missing_ok=True)

    def _setting(self, *keys: str) -> Any:
        variable = re.sub(r"[-.]", "_", "_".join(("poetry", *keys))).upper()
        values = (self._environ.get(variable), *(dig(t, *keys) for t in self._configuration))
        return next((value for value in values if value is not None), None)

    def _unverified_sources(self) -> Iterator[str]:
        for source in tables(dig(self._tool, "source")):
            name = str(source.get("name"))
            for key in ("verify", "cert", "client-cert"):
                value = self._setting("certificates", name, key)
                if str(value).lower() == "false":
                    yield str(source.get("url", ""))
                elif value and str(value).lower() != "true":
                    raise own_certificate(name, f"certificates.{name}.{key}")

    def _read(self, args: Sequence[str]) -> Wanted:
        command, environ = self._command, self._environ
        with chdir(self._folder):
            named = wants.pip_wants(wants.as_pip_arguments("poetry", args), environ).read()
        named = wants.located(named, command.operands)
        action = command.subcommand.removeprefix("self ")
        if action in ("install", "sync") and self._lock.exists():
            project = wants.from_lock(
                self._lock,
                "poetry-lock",
                environ,
                selected=self._is_selected,
                certain=lambda e: "groups" in e and not (e.get("optional") or e.get("markers")),
            )
        elif action in ("add", "install", "sync", "lock", "update", "remove"):
            replaced = self._replaced(named)
            manifest = wants.from_manifest(self._manifest, environ, replaced)
            # One blocked project must not stand in the way of removing another.
            manifest = wants.only(manifest, lambda r: action != "remove" or r.url is not None)
            project = wants.combined(manifest, wants.manifest_archives(self._manifest, replaced))
        else:
            project = Wanted()
        return wants.combined(named, project, wants.lock_names(self._lock), indexes=self._sources())

    def _replaced(self, named: Wanted) -> set[Name]:
        if self._command.subcommand.endswith("remove"):
            return wants.names_in(word.text for word in self._command.operands)
        return {mention.name for mention in named.mentions}

    def _sources(self) -> list[str]:
        asked = _last(self._command, "source").lower()
        return [
            str(source["url"])
            for source in tables(dig(self._tool, "source"))
            if "url" in source
            if (
                str(source.get("name")).lower() == asked
                if asked
                else source.get("priority") != "explicit"
            )
        ]

    def _is_selected(self, entry: dict[str, Any]) -> bool:
        command = self._command
        groups = {normalise(str(group)) for group in entry.get("groups", ())}
        if command.has("only-root"):
            return False
        if "groups" not in entry or command.has("all-groups"):
            return True
        if command.has("only"):
            return bool(groups & wants.groups_in(command.values("only")))
        declared = dig(self._tool, "group")
        optional = {normalise(name) for name in declared or () if dig(declared, name, "optional")}
        optional -= wants.groups_in(command.values("with"))
        return bool(groups - optional - wants.groups_in(command.values("without")))


def _last(command: Invocation, option: str) -> str:
    return "".join(word.text for word in command.values(option)[-1:])
