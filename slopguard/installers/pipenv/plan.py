"""How to run one Pipenv command behind the gate.

pip's launcher is not enough: Pipenv hides pip's configuration, and builds sdists in its resolver.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from slopguard.core.errors import UsageError
from slopguard.core.programs import is_shim
from slopguard.installers import installer_at
from slopguard.installers.arguments import requested
from slopguard.installers.call import Call
from slopguard.installers.environments import take_survey
from slopguard.installers.managed import (
    Deferred,
    ManagedPlan,
    network_without_pip,
    refuse_pip_arguments,
)
from slopguard.installers.pip.setting import DISPLACED, HANDED_OVER
from slopguard.installers.plan import (
    CachedRelease,
    Plan,
    StateBefore,
    Step,
    run_silently,
    timeout_behind_gate,
    timeout_in,
)
from slopguard.installers.projects import find_project, items, named_in, peek_document
from slopguard.readers.shell.invocation import parse
from slopguard.store.disk import UnreadableError

_ROUTE_IN_DOTENV = re.compile(
    rb"(?im)^\s*(?:export\s+)?((?:https?|no|all|pip)_proxy|pip(?:env)?_cache_dir)\s*="
)


def plan_for(program: Sequence[str], call: Call) -> Plan:
    if inner := installer_at("pipenv", call.args):
        return Deferred(program, call.args, inner.position)
    return _PipenvPlan(program, call)


class _PipenvPlan(ManagedPlan):
    def __init__(self, program: Sequence[str], call: Call) -> None:
        super().__init__("pipenv", call.environ.get("PIPENV_CACHE_DIR"))
        self._program, self._call = program, call
        self._command = command = parse("pipenv", call.args)
        root = find_project(call.files, call.folder, "Pipfile")
        pipfile = call.path(call.environ.get("PIPENV_PIPFILE") or str(root / "Pipfile"))
        self._lock = pipfile.with_name(f"{pipfile.name}.lock")
        _refuse_route_in(call.environ.get("PIPENV_DOTENV_LOCATION", ".env"), pipfile.parent, call)
        for word in command.values("extra-pip-args"):
            refuse_pip_arguments(word.text.split(), "--extra-pip-args")
        self.request = requested(call)
        self.restorable = (pipfile, self._lock, pipfile.with_name("pylock.toml"))
        sources = items(peek_document(call.files, pipfile), "source", dict)
        unverified = (each for each in sources if each.get("verify_ssl") is False)
        self.network = network_without_pip(str(each.get("url", "")) for each in unverified)
        self.patience = timeout_in(call.environ.get("PIPENV_REQUESTS_TIMEOUT"), default=15)

    def steps(self, proxy: str, bundle: Path) -> list[Step]:
        variables: dict[str, str | None] = {
            **self.backend_variables(proxy, bundle),
            # With it set, the pip that Pipenv builds with would ignore --python.
            HANDED_OVER: None,
            "PIPENV_CACHE_DIR": str(self.cache),
            "PIPENV_REQUESTS_TIMEOUT": timeout_behind_gate(self.patience),
        }
        if is_shim(self._call.environ.get("PIP_PYTHON", "")):
            variables["PIP_PYTHON"] = self._call.environ.get(DISPLACED)
        return [Step([*self._program, *self._call.args], variables)]

    def survey(self) -> StateBefore:
        command = self._command
        python = run_silently([*self._program, "--py"], self._call.environ).stdout
        named = named_in(command.operands)
        locks_afresh = command.subcommand in ("lock", "update", "upgrade") and not named
        upgraded = None if locks_afresh else named
        return take_survey([python.decode().strip()], locks=[self._lock], upgraded=upgraded)

    def evict(self, entries: Sequence[CachedRelease]) -> None:
        Plan.evict(self, entries)  # All of it: Pipenv keeps whole resolutions too.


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
