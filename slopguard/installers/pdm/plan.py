"""How to start one PDM command behind the gate, and its guarded cache."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from slopguard.core.model import Name
from slopguard.index.network import load_network
from slopguard.installers.arguments import requested
from slopguard.installers.call import Call
from slopguard.installers.environments import take_survey
from slopguard.installers.managed import (
    Handover,
    ManagedPlan,
    certificate_error,
    network_without_pip,
    refuse_pip_arguments,
    refuse_uv_proxies,
)
from slopguard.installers.pdm import is_run
from slopguard.installers.pdm.project import PdmProject, is_true
from slopguard.installers.plan import (
    REMOVE_TOGETHER,
    StateBefore,
    Step,
    all_named,
    guarded_cache,
    pip_timeout,
    remove_archives,
    timeout_in,
    uv_timeout,
)
from slopguard.installers.projects import named_in
from slopguard.store.installer_config import pip_options

_LEAVE_MANIFEST = {"install", "sync", "lock", "build", "publish", "show", "list", "export"}


class PdmPlan(ManagedPlan):
    def __init__(self, program: Sequence[str], call: Call) -> None:
        self._project = project = PdmProject(call)
        super().__init__(program, call, guarded_cache("pdm", project.setting("cache_dir")))
        command = project.command
        self.advice = REMOVE_TOGETHER if command.subcommand == "remove" else ""
        self.patience = timeout_in(project.setting("request_timeout"), default=15)
        if is_true(project.setting("use_uv")):
            self.patience = max(self.patience, uv_timeout(call.environ))
            refuse_uv_proxies(call, project.root)
        if command.subcommand.startswith("self"):
            refuse_pip_arguments(project.option("pip-args").split(), "--pip-args")
            self.network = load_network()
            self.patience = max(self.patience, pip_timeout(pip_options(environ=call.environ)))
        else:
            self.network = network_without_pip(self._unverified_sources())
        if is_run(command):
            last = command.program and "post_run" not in project.tasks and command.program.text
            self.handover = Handover("pdm", project.environ, last or None)
        elif command.subcommand in _LEAVE_MANIFEST:
            self.restorable = tuple(project.locks)
        else:
            self.restorable = (project.manifest, *project.locks)
        if command.subcommand in ("add", "remove") and not command.has("editable"):
            self.edited_names = all_named(command.possible_operands)
        self.request = requested(call)

    def variables(self) -> dict[str, str]:
        return {"PDM_CACHE_DIR": str(self.cache)}

    def steps(self, proxy: str, bundle: Path) -> Iterable[Step]:
        self._share_plugins()
        return super().steps(proxy, bundle)

    def survey(self) -> StateBefore:
        project, command = self._project, self._project.command
        named = named_in(command.operands)
        if command.subcommand == "update" and not named:  # The direct dependencies.
            named = {mention.name for mention in self.request.written}
        return take_survey(
            [project.python or project.environ.get("VIRTUAL_ENV") or project.root / ".venv"],
            locks=project.locks[:1],
            manifests=[project.manifest],
            upgraded=None if project.locks_afresh else named,
            universal=True,
        )

    def evict(self, names: Set[Name]) -> None:
        super().evict(names)
        remove_archives(self.cache / "wheels", names)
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
                    raise certificate_error(name, key)
            if source.get("verify_ssl") is not None and not is_true(source["verify_ssl"]):
                yield str(source.get("url") or "")
