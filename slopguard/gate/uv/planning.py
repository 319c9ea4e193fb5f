"""One uv command: its settings, its guarded cache, and how to start it."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from slopguard.collect.installs import local
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.configuration import UvConfiguration
from slopguard.collect.installs.uv.project import MANIFEST, find_script, find_workspace
from slopguard.collect.installs.uv.requested import Wants
from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.evidence.index.network import load_network
from slopguard.gate.cooldown.survey import Survey
from slopguard.gate.installer import REMOVE_TOGETHER, CachedRelease, Plan, Step
from slopguard.gate.uv.survey import survey
from slopguard.store.paths import cache_dir

_CACHE = "slopguard-uv"
_DISCOVERS_FROM_SCRIPT = (0, 12)


class UvPlan(Plan):
    evicts_downloads = True
    resolves_offline = True

    cache: Path

    def __init__(self, command: UvCommand) -> None:
        self.command = command
        self.script = find_script(command)
        self.start = self._start()
        self.configuration = UvConfiguration(command, self.start, self.script)
        self.configuration.refuse_unguardable()
        if command.parsed.has("cert") and command.subcommand == "pip compile":
            raise UsageError(
                "--cert would make uv distrust the guard, and without it the output's header "
                "would differ: set SSL_CERT_FILE to that file instead"
            )
        standalone = command.subcommand.startswith(("pip ", "tool ", "venv"))
        standalone |= command.is_on("no-project") or bool(self.script and self.script.block)
        standalone |= bool(command.values("script"))
        workspace = None if standalone else find_workspace(self.start)
        self._workspace = workspace
        self.wanted = Wants(command, self.configuration).read(workspace, self.script)

        if command.subcommand == "remove":
            self.advice = f"{REMOVE_TOGETHER}, or add --frozen"

        files = [folder / MANIFEST for folder in workspace.members] if workspace else []
        files += [workspace.lock] if workspace else []
        if self.script and self.script.path and self.script.lock:
            files += [self.script.lock, *([] if command.parsed.program else [self.script.path])]
        self.restorable = (*files, *map(command.path, command.values("output-file")))

        options = {"trusted-host": " ".join(self.configuration.insecure_hosts())}
        if certificates := command.values("cert"):
            options["cert"] = str(command.path(certificates[-1]))
        self.network = load_network(options)
        variables = {"UV_INSECURE_HOST": options["trusted-host"], "PIP_CERT": options.get("cert")}
        self.lookup_variables = {name: value for name, value in variables.items() if value}

        # Inside the user's own folder, if any: CI may keep that between jobs.
        chosen = command.environ.get("UV_CACHE_DIR")
        self.cache = command.path(chosen) if chosen else cache_dir().absolute()
        if self.cache.name != _CACHE:
            self.cache /= _CACHE

    def steps(self, proxy: str, bundle: Path) -> Iterable[Step]:
        args = list(self.command.args)
        for word in self.command.parsed.values("cert"):
            args[word.position] = args[word.position][: word.offset] + str(bundle)
        return [Step([*self.command.program, *args], self.variables())]

    def variables(self) -> dict[str, str | None]:
        """No flags: they would land in the header of compiled requirements."""
        return {
            "UV_CACHE_DIR": str(self.cache),
            # Set, so that an --env-file cannot set it: uv keeps a variable that it already has.
            "NO_PROXY": "slopguard.invalid",
        }

    def survey(self) -> Survey:
        return survey(self.command, self._workspace, self.script, self.wanted)

    def unasked(self, cached: Set[Name]) -> Set[Name]:
        """A script's environment that is used again causes no request."""
        reused = self._script_environments().values() if self.script and self.script.block else ()
        return super().unasked(cached) | (cached & set[Name]().union(*reused))

    def evict(self, entries: Sequence[CachedRelease]) -> None:
        """Not the whole cache: programs that were started earlier may be running from it."""
        names = {entry.name for entry in entries}
        clean = ["cache", "clean", "--force", "--no-config", f"--cache-dir={self.cache}", *names]
        environ = {k: v for k, v in self.command.environ.items() if not k.startswith("UV_")}
        done = subprocess.run(
            [*self.command.uv, *clean], env=environ, stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode:
            super().evict(entries)
            return
        # uv leaves scripts' environments, and sources by address whose name it has not learnt.
        leftovers = list(self.cache.glob("sdists-v*/url"))
        leftovers += (path for path, held in self._script_environments().items() if held & names)
        for folder in leftovers:
            shutil.rmtree(os.path.realpath(folder))

    def _script_environments(self) -> dict[Path, set[Name]]:
        return {path: local.installed_in(path) for path in self.cache.glob("environments-v*/*")}

    def _start(self) -> Path:
        """Where uv starts to look for a project."""
        command = self.command
        if command.subcommand == "build" and command.parsed.operands:
            return command.path(command.parsed.operands[0].text)
        if project := command.value("project"):
            path = command.path(project)
            return path.parent if path.name == MANIFEST else path
        folder = self.script.path.parent if self.script and self.script.path else command.folder
        if folder == command.folder or command.subcommand != "run":
            return command.folder
        previewed = "target-workspace-discovery" in " ".join(
            [*command.values("preview-features"), command.environ.get("UV_PREVIEW_FEATURES", "")]
        )
        if previewed or command.is_on("preview") or command.version >= _DISCOVERS_FROM_SCRIPT:
            return folder
        return command.folder
