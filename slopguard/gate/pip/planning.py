"""One pip command: its settings, its guarded cache, and how to start it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from slopguard.commands.pip import parse
from slopguard.errors import UsageError
from slopguard.gate.filenames import claims_of
from slopguard.gate.installer import Entry, Plan, Step
from slopguard.gate.pip.wants import Wants
from slopguard.index.installer_config import pip_options
from slopguard.index.network import load_network
from slopguard.store.paths import cache_dir

_NETWORK_OPTIONS = ("proxy", "cert", "client-cert")


class PipPlan(Plan):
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
        self.wanted = wants.read()

        options = configured | flags | {"trusted-host": " ".join(wants.trusted_hosts)}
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
        # Inside the user's own folder, if any: CI may keep that between jobs.
        chosen = options.get("cache-dir")
        self._cache = (Path(chosen).expanduser() if chosen else cache_dir()).absolute()
        self._cache /= "slopguard-pip"
        self.cache = self._cache

    def evict(self, entries: Sequence[Entry]) -> None:
        """Only the wheels that pip built: all else in its cache is asked for again at each use."""
        names = {entry.name for entry in entries}
        for path in list((self._cache / "wheels").rglob("*.whl")):
            if any(claim.name in names for claim in claims_of(path.name)):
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


def _is_on(value: str) -> bool:
    return value.lower() in ("1", "y", "yes", "t", "true", "on")
