"""One pipx command: what it installs, what it gives to pip or uv, and its run environments."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from slopguard.core.errors import UsageError
from slopguard.core.model import Name, normalise
from slopguard.core.programs import real_program
from slopguard.index.network import load_network
from slopguard.installers import arguments
from slopguard.installers.arguments import requested
from slopguard.installers.call import Call
from slopguard.installers.collector import Collector
from slopguard.installers.environments import Installed, interpreter_of, take_survey
from slopguard.installers.managed import (
    Handover,
    ManagedPlan,
    refuse_pip_arguments,
    refuse_uv_proxies,
)
from slopguard.installers.pip.plan import add_options, option_values
from slopguard.installers.plan import StateBefore, guarded_cache, pip_timeout, uv_timeout
from slopguard.installers.projects import named_in
from slopguard.readers.shell.invocation import parse, parse_pip
from slopguard.store.disk import home_dir, remove_tree
from slopguard.store.installer_config import pip_options


def collect(call: Call, collector: Collector) -> None:
    command = parse("pipx", call.args)
    program = command.program
    arguments.add_install(collector, call.args)
    given = None
    if command.subcommand == "runpip" and program:
        given = parse_pip(call.args[program.position + 1 :])
    elif command.subcommand == "upgrade" and command.has("install"):
        given = parse_pip(["install", *(word.text for word in command.operands)])
    elif program and not command.has("spec") and call.files.is_file(call.path(program.text)):
        arguments.add_script(collector, program.text)
    given = given or parse_pip(["install"])
    assert given is not None
    add_options(collector, given, pip_options(environ=call.environ))
    named = [word.text for word in given.operands]
    if any(map(call.is_unknown, named)):
        collector.mark_incomplete()
    known = [text for text in named if not call.is_unknown(text)]
    collector.add_arguments(known, given.texts("editable"))
    collector.locate_arguments([*command.operands, *filter(None, [program])])
    collector.add_local_files(foreseen=command.subcommand in ("install", "run"))
    for shared in ("pip", "setuptools", "wheel"):  # It keeps these for all its environments.
        collector.request.local_files.want(Name(shared), "", (), likely=False)


class PipxPlan(ManagedPlan):
    def __init__(self, program: Sequence[str], call: Call) -> None:
        args, environ = call.args, call.environ
        configured = pip_options(environ=environ)
        self._command = command = parse("pipx", args)
        runs = command.subcommand == "run"
        cache = guarded_cache("pipx-run" if runs else "pipx", configured.get("cache-dir"))
        super().__init__(program, call, cache)
        self.handover = Handover("pipx", environ) if runs else None
        given = [part for text in command.texts("pip-args") for part in _split(text)]
        if command.subcommand == "runpip" and command.program:
            given = list(args[command.program.position + 1 :])
        refuse_pip_arguments(given, "pip's arguments")
        for path, recorded in self._recorded_arguments():
            refuse_pip_arguments(recorded, str(path))
            given += recorded
        backend = command.last("backend", environ.get("PIPX_DEFAULT_BACKEND", ""))
        if backend != "pip" or self._existing():
            refuse_uv_proxies(call, call.folder)
        self.request = requested(call)
        parsed = parse_pip(["install", *given])
        hosts = parsed.texts("trusted-host") if parsed else []
        trusted = " ".join([*self.request.trusted_hosts, *hosts])
        self.network = load_network(configured | {"trusted-host": trusted})
        flags = option_values(parsed) if parsed else {}
        self.patience = max(pip_timeout(flags, configured), uv_timeout(environ))
        # `reinstall` removes an environment before it asks for any page.
        self._before = self._survey_now() if command.subcommand.startswith("reinstall") else None

    def variables(self) -> dict[str, str]:
        if self.handover is None:
            return {}
        # The cache of run environments has no setting of its own: it is in pipx's home.
        home = "PIPX_GLOBAL_HOME" if self._command.has("global") else "PIPX_HOME"
        return {home: str(self.cache / "run"), "PIPX_SHARED_LIBS": self._shared()}

    def survey(self) -> StateBefore:
        return self._before or self._survey_now()

    def _survey_now(self) -> StateBefore:
        command = self._command
        environments = [record.parent for record in self._existing()]
        if command.subcommand == "runpip":
            environments += (self._home() / "venvs" / word.text for word in command.operands)
        if command.subcommand == "upgrade-shared":
            environments.append(Path(self._shared()))
        asked = command.last("python", self.call.environ.get("PIPX_DEFAULT_PYTHON", ""))
        python = real_program(asked) or interpreter_of(self.program[0])
        return take_survey(environments or [python], upgraded=None, python=asked)

    def _shared(self) -> str:
        return self.call.environ.get("PIPX_SHARED_LIBS") or str(self._home() / "shared")

    def unasked(self, cached: Set[Name]) -> Set[Name]:
        """A run environment that is used again causes no request."""
        return cached if self.handover else super().unasked(cached)

    def evict(self, names: Set[Name]) -> None:
        super().evict(names)
        for environment in (self.cache / "run" / ".cache").glob("*/"):
            roots = [each.parent for each in environment.rglob("pyvenv.cfg")]
            if names & Installed(roots).names:
                remove_tree(environment)

    def _home(self) -> Path:
        if self._command.has("global"):
            return Path(self.call.environ.get("PIPX_GLOBAL_HOME") or "/opt/pipx").expanduser()
        if chosen := self.call.environ.get("PIPX_HOME"):
            return Path(chosen).expanduser()
        older = [home_dir() / ".local/pipx", *([home_dir() / "pipx"] if os.name == "nt" else [])]
        return next(filter(Path.exists, older), user_data_path("pipx"))

    def _existing(self) -> list[Path]:
        """The records of the environments that this command changes."""
        action = self._command.subcommand
        if action in ("run", "runpip", "install-all", "upgrade-shared"):
            return []
        records = sorted(self._home().glob("venvs/*/pipx_metadata.json"))
        if action.endswith("-all") or action in ("repair", "manifest"):
            return records
        names = named_in(self._command.operands)
        return [path for path in records if normalise(path.parent.name) in names]

    def _recorded_arguments(self) -> Iterator[tuple[Path, list[str]]]:
        paths = self._existing()
        if self._command.subcommand == "install-all":
            words = (*self._command.operands, *self._command.doubtful)
            paths += [Path(word.text) for word in words if os.path.isfile(word.text)]
        for path in paths:
            try:
                record = json.loads(path.read_bytes())
            except (OSError, ValueError):  # Then pipx takes no arguments from it either.
                continue
            yield from ((path, each) for each in _pip_arguments(record))


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text, posix=os.name != "nt")
    except ValueError as error:
        raise UsageError(f"cannot read pipx's --pip-args: {error}") from None


def _pip_arguments(record: Any) -> Iterator[list[str]]:
    for key, value in record.items() if isinstance(record, dict) else ():
        if key == "pip_args" and isinstance(value, list):
            yield [str(each) for each in value]
        yield from _pip_arguments(value)
