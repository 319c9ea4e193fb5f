"""One pip command: what it installs, its settings, its guarded cache, and how to start it."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.core.programs import is_shim
from slopguard.index.network import load_network, without_login
from slopguard.installers import arguments
from slopguard.installers.arguments import requested
from slopguard.installers.call import Call
from slopguard.installers.collector import Collector
from slopguard.installers.environments import (
    Installed,
    VenvSettings,
    environment_of,
    interpreter_of,
    likely_environments,
    take_survey,
)
from slopguard.installers.grammars import PIP_INDEX_OPTIONS
from slopguard.installers.local_files import absolute
from slopguard.installers.pip.setting import own_python, past_launcher
from slopguard.installers.plan import (
    Plan,
    StateBefore,
    Step,
    guarded_cache,
    pip_timeout,
    pip_variables,
    remove_archives,
    timeout_behind_gate,
)
from slopguard.installers.projects import is_on
from slopguard.readers.shell.invocation import Invocation, parse_pip
from slopguard.store.disk import UnreadableError, find_root
from slopguard.store.installer_config import pip_options

_NETWORK_OPTIONS = ("proxy", "cert", "client-cert")


def collect(call: Call, collector: Collector) -> None:
    command = parse_pip(call.args)
    assert command is not None
    environment = _target_environment(call, command)
    configured = _configuration(call, command, environment)
    installed = Installed()
    if command.subcommand == "install" and environment and not command.has("ignore-installed"):
        paths = filter(None, call.environ.get("PYTHONPATH", "").split(os.pathsep))
        installed = Installed([environment], map(call.path, paths))
    is_eager = "eager" in command.texts("upgrade-strategy")
    if not (command.has("force-reinstall", "target") or is_eager):
        collector.installed = installed

    install = arguments.read_install(collector, call.args)
    if call.is_shell_text:
        named, editables = map(arguments.texts_of, (install.requirements, install.editables))
    else:  # To pip itself, a `$` or a brace is a character like any other.
        named = [word.text for word in command.operands]
        editables = command.texts("editable")
    add_options(collector, command, configured)
    collector.add_arguments(named, editables)
    collector.locate_arguments(command.operands)
    sees_all = command.subcommand != "install" or command.has("ignore-installed", "target")
    if collector.installed is not installed:  # pip may still read their requirements.
        collector.add_records(installed)
    collector.add_local_files(foreseen=sees_all or _is_isolated(call, environment))


def add_options(collector: Collector, command: Invocation, configured: Mapping[str, str]) -> None:
    """All that pip's options and settings ask for, but for editables among the arguments."""

    def values(*names: str) -> list[str]:
        preset = [value for name in names for value in configured.get(name, "").split()]
        return preset + command.texts(*names)

    collector.with_dependencies = not command.has("no-deps")
    collector.with_build_requirements = not command.has("no-build-isolation")
    collector.indexes += [
        absolute(each, collector.call.folder) for each in values(*PIP_INDEX_OPTIONS)
    ]
    collector.request.trusted_hosts += values("trusted-host")
    collector.add_arguments([], configured.get("editable", "").split())
    arguments.add_files(collector, values("requirement"))
    arguments.add_files(collector, values("constraint", "build-constraint"), constraint=True)
    for group in values("group"):
        arguments.add_group(collector, group)
    for script in values("requirements-from-script"):
        arguments.add_script(collector, script)


def option_values(command: Invocation) -> dict[str, str]:
    """The last of each, by long name, as in pip's configuration."""
    return {option.name: option.value.text for option in command.options if option.value}


def _target_environment(call: Call, command: Invocation) -> Path | None:
    chosen = [call.program, *(each for each in command.texts("python") if not is_shim(each))][-1]
    if os.path.dirname(chosen) or (chosen and os.path.isdir(call.path(chosen))):
        return environment_of(call.path(chosen))
    return next(likely_environments(call.folder, find_root(call.folder), call.environ), None)


def _configuration(call: Call, command: Invocation, environment: Path | None) -> dict[str, str]:
    isolated = command.has("isolated")
    return pip_options(
        command.subcommand, isolated=isolated, prefix=environment, environ=call.environ
    )


def _is_isolated(call: Call, environment: Path | None) -> bool:
    """Whether it is a virtual environment that sees no other's packages."""
    try:
        settings = call.files.data(environment / "pyvenv.cfg") if environment else b""
    except UnreadableError:
        return False
    return VenvSettings(settings.decode(errors="replace")).sees_base is False


class PipPlan(Plan):
    accepts_changed_etag = True
    asks_for_every_page = True

    def __init__(self, program: Sequence[str], call: Call) -> None:
        command = parse_pip(call.args)
        assert command is not None
        # It would swallow the first of the options that the gate appends.
        if lacking := next((option for option in command.options if option.lacks_value), None):
            raise UsageError(f"pip's option --{lacking.name} needs a value")
        self._program, self._args, self._command = program, call.args, command
        flags = option_values(command)
        environment = _target_environment(call, command)
        configured = _configuration(call, command, environment)
        self._python = own_python(call.args, environment, call.environ)
        self._past_launcher = past_launcher(call.args, environment, call.environ)
        self.cache = guarded_cache("pip", (configured | flags).get("cache-dir"))
        self.request = requested(call._replace(cached_wheels=self._built))

        options = configured | flags | {"trusted-host": " ".join(self.request.trusted_hosts)}
        self._options = options
        self.patience = pip_timeout(flags, configured)
        self.network = load_network(options)
        direct = command.has("no-proxy-env") or is_on(configured.get("no-proxy-env", ""))
        if flags.get("proxy") == "" or (direct and not options.get("proxy")):
            self.network = replace(self.network, proxies={})
        self.lookup_variables = {
            "PIP_" + name.upper().replace("-", "_"): options[name]
            for name in (*_NETWORK_OPTIONS, "trusted-host")
            if options.get(name)
        }
        self._uncached = command.has("no-cache-dir") or (
            "no-cache-dir" in configured and "cache-dir" not in flags
        )
        self.stores_pages = () if self._uncached else ("https",)

    def _built(self) -> Iterator[Path]:
        return (self.cache / "wheels").rglob("*.whl")

    def survey(self) -> StateBefore:
        command, options = self._command, self._options
        places = [self._python or interpreter_of(self._program[0])]
        places += (options.get(name) for name in ("target", "prefix"))
        upgraded: set[Name] | None = set()
        if command.has("upgrade") or is_on(options.get("upgrade", "")):
            named = {mention.name for mention in self.request.written}
            upgraded = None if options.get("upgrade-strategy") == "eager" else named
        afresh = command.has("force-reinstall", "ignore-installed", "target")
        return take_survey(
            places,
            upgraded=None if afresh or command.subcommand != "install" else upgraded,
            python=options.get("python-version", ""),
            wheels_only=":all:" in options.get("only-binary", ""),
        )

    def evict(self, names: Set[Name]) -> None:
        """Only the wheels that pip built: all else in its cache is asked for again at each use."""
        remove_archives(self.cache / "wheels", names)

    def steps(self, proxy: str, bundle: Path) -> list[Step]:
        # Flags beat the user's and survive --isolated; variables reach the pips that builds start.
        cache = "--no-cache-dir" if self._uncached else f"--cache-dir={self.cache}"
        flags = [f"--proxy={without_login(proxy)}", f"--cert={bundle}", cache]
        flags.append(f"--timeout={timeout_behind_gate(self.patience)}")
        end = self._command.options_end
        first, variables = self._past_launcher
        argv = [*self._program, *first, *self._args[:end], *flags, *self._args[end:]]
        return [Step(argv, variables | pip_variables(proxy, bundle, self.cache))]
