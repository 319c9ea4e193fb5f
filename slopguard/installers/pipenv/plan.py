"""How to run one Pipenv command behind the gate.

pip's launcher is not enough: Pipenv hides pip's configuration, and builds sdists in its resolver.
"""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.core.programs import is_shim
from slopguard.installers.arguments import requested
from slopguard.installers.call import Call
from slopguard.installers.environments import take_survey
from slopguard.installers.managed import ManagedPlan, network_without_pip, refuse_pip_arguments
from slopguard.installers.pip.setting import DISPLACED, HANDED_OVER
from slopguard.installers.pipenv.project import PipenvProject
from slopguard.installers.plan import (
    Plan,
    StateBefore,
    guarded_cache,
    run_silently,
    timeout_behind_gate,
    timeout_in,
)
from slopguard.installers.projects import named_in
from slopguard.readers.shell.invocation import parse
from slopguard.store.disk import UnreadableError

_ROUTE_IN_DOTENV = re.compile(
    rb"(?im)^\s*(?:export\s+)?((?:https?|no|all|pip)_proxy|pip(?:env)?_cache_dir)\s*="
)


class PipenvPlan(ManagedPlan):
    fetches_python = False

    def __init__(self, program: Sequence[str], call: Call) -> None:
        cache = guarded_cache("pipenv", call.environ.get("PIPENV_CACHE_DIR"))
        super().__init__(program, call, cache)
        self._command = command = parse("pipenv", call.args)
        self._project = project = PipenvProject(call)
        _refuse_route_in(call.environ.get("PIPENV_DOTENV_LOCATION", ".env"), project.root, call)
        for text in command.texts("extra-pip-args"):
            refuse_pip_arguments(text.split(), "--extra-pip-args")
        self.request = requested(call)
        self.restorable = (project.pipfile, project.lock, project.root / "pylock.toml")
        unverified = (each for each in project.sources if each.get("verify_ssl") is False)
        self.network = network_without_pip(str(each.get("url", "")) for each in unverified)
        self.patience = timeout_in(call.environ.get("PIPENV_REQUESTS_TIMEOUT"), default=15)

    def variables(self) -> dict[str, str | None]:
        variables: dict[str, str | None] = {
            # With it set, the pip that Pipenv builds with would ignore --python.
            HANDED_OVER: None,
            "PIPENV_CACHE_DIR": str(self.cache),
            "PIPENV_REQUESTS_TIMEOUT": timeout_behind_gate(self.patience),
        }
        if is_shim(self.call.environ.get("PIP_PYTHON", "")):
            variables["PIP_PYTHON"] = self.call.environ.get(DISPLACED)
        return variables

    def survey(self) -> StateBefore:
        command = self._command
        python = run_silently([*self.program, "--py"], self.call.environ).stdout
        named = named_in(command.operands)
        locks_afresh = command.subcommand in ("lock", "update", "upgrade") and not named
        upgraded = None if locks_afresh else named
        return take_survey([python.decode().strip()], locks=[self._project.lock], upgraded=upgraded)

    def evict(self, names: Set[Name]) -> None:
        Plan.evict(self, names)  # All of it: Pipenv keeps whole resolutions too.


def _refuse_route_in(name: str, folder: Path, call: Call) -> None:
    """Pipenv lays that file over its environment."""
    path = call.path(name, folder)
    if call.files.is_file(path) and not call.environ.get("PIPENV_DONT_LOAD_ENV"):
        with suppress(UnreadableError):
            if found := _ROUTE_IN_DOTENV.search(call.files.data(path)):
                raise UsageError(
                    f"{path} sets {found[1].decode()}, which would take Pipenv round the guard: "
                    "remove it there and set it as a variable, which is honoured"
                )
