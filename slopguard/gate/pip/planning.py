"""One pip command: its settings, its guarded cache, and how to start it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from slopguard.collect.installs.pip import Wants
from slopguard.core.errors import UsageError
from slopguard.core.filenames import claims_of
from slopguard.core.model import Name, normalise
from slopguard.evidence.index.network import load_network
from slopguard.gate.cooldown.survey import Survey, interpreter_of, take_survey
from slopguard.gate.installer import CachedRelease, Plan, Step
from slopguard.readers.shell.pip import parse
from slopguard.store.installer_config import pip_options
from slopguard.store.paths import cache_dir

_NETWORK_OPTIONS = ("proxy", "cert", "client-cert")


class PipPlan(Plan):
    takes_any_tag = True

    def __init__(
        self, program: Sequence[str], args: Sequence[str], environ: Mapping[str, str]
    ) -> None:
        command = parse(args)
        assert command is not None
        # It would swallow the first of the options that the gate appends.
        if lacking := next((option for option in command.options if option.lacks_value), None):
            raise UsageError(f"pip's option --{lacking.name} needs a value")
        self._program, self._args, self._command = program, args, command
        flags = {option.name: option.value.text for option in command.options if option.value}
        target = Path(flags.get("python") or program[0])
        prefix = target if target.is_dir() else target.parent.parent
        configured = pip_options(
            command.subcommand, isolated=command.has("isolated"), prefix=prefix
        )
        wants = Wants(command, configured, environ)
        # Inside the user's own folder, if any: CI may keep that between jobs.
        chosen = (configured | flags).get("cache-dir")
        self._cache = (Path(chosen).expanduser() if chosen else cache_dir()).absolute()
        self.cache = self._cache = self._cache / "slopguard-pip"
        self.wanted = wants.read(lambda: self._held(prefix, environ))

        options = configured | flags | {"trusted-host": " ".join(wants.trusted_hosts)}
        self._options = options
        self.network = load_network(options)
        direct = command.has("no-proxy-env") or _is_on(configured.get("no-proxy-env", ""))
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

    def _built(self) -> list[tuple[Name, Path]]:
        wheels = (self._cache / "wheels").rglob("*.whl")
        return [(claim.name, path) for path in wheels for claim in claims_of(path.name)]

    def _held(self, prefix: Path, environ: Mapping[str, str]) -> list[tuple[Name, Path]] | None:
        if self._command.subcommand != "install" or self._command.has("ignore-installed"):
            return self._built()
        installed = _installed(prefix, environ)
        return None if installed is None else self._built() + installed

    def survey(self) -> Survey:
        command, options = self._command, self._options
        places = [options.get("python") or interpreter_of(self._program[0])]
        places += (options.get(name) for name in ("target", "prefix"))
        upgraded: set[Name] | None = set()
        if command.has("upgrade") or _is_on(options.get("upgrade", "")):
            named = {mention.name for mention in self.wanted.mentions}
            upgraded = None if options.get("upgrade-strategy") == "eager" else named
        afresh = command.has("force-reinstall", "ignore-installed", "target")
        return take_survey(
            places,
            upgraded=None if afresh or command.subcommand != "install" else upgraded,
            python=options.get("python-version", ""),
            wheels_only=":all:" in options.get("only-binary", ""),
        )

    def evict(self, entries: Sequence[CachedRelease]) -> None:
        """Only the wheels that pip built: all else in its cache is asked for again at each use."""
        names = {entry.name for entry in entries}
        for name, path in self._built():
            if name in names:
                path.unlink(missing_ok=True)

    def steps(self, proxy: str, bundle: Path) -> list[Step]:
        # Flags beat the user's and survive --isolated; variables reach the pips that builds start.
        cache = "--no-cache-dir" if self._uncached else f"--cache-dir={self._cache}"
        flags = [f"--proxy={proxy}", f"--cert={bundle}", cache]
        end = self._command.options_end
        variables = {
            "PIP_PROXY": proxy,
            "PIP_CERT": str(bundle),
            "PIP_CACHE_DIR": str(self._cache),
        }
        return [Step([*self._program, *self._args[:end], *flags, *self._args[end:]], variables)]


def _installed(prefix: Path, environ: Mapping[str, str]) -> list[tuple[Name, Path]] | None:
    """None unless it is a virtual environment that sees no other's packages."""
    try:
        settings = (prefix / "pyvenv.cfg").read_bytes().lower().replace(b" ", b"")
    except OSError:
        return None
    if b"include-system-site-packages=false" not in settings:
        return None
    folders = [*prefix.glob("lib/*/site-packages"), prefix / "Lib/site-packages"]
    folders += map(Path, filter(None, environ.get("PYTHONPATH", "").split(os.pathsep)))
    records = (path for folder in folders for path in folder.glob("*.*-info"))
    return [(normalise(path.stem.partition("-")[0]), path) for path in records]


def _is_on(value: str) -> bool:
    return value.lower() in ("1", "y", "yes", "t", "true", "on")
