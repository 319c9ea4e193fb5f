"""What the plans of Poetry, PDM, pipx and Pipenv share: pip or uv as a back end."""

from __future__ import annotations

import json
import os
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from slopguard import installers
from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.index.network import Network, load_network
from slopguard.installers.call import Call
from slopguard.installers.pip.setting import past_launcher
from slopguard.installers.plan import Plan, Step, pip_variables, remove_archives
from slopguard.installers.startup import FOLDER, REROUTE, isolated_interpreter, with_rerouting
from slopguard.installers.uv.command import found_layers, refuse_proxies
from slopguard.readers.shell import invocation
from slopguard.store.disk import remove_tree

# Flags beat the gate's variables. It cannot add its own: pipx would record them for next time.
_BYPASSES = {
    "proxy": "set HTTPS_PROXY instead",
    "cert": "set REQUESTS_CA_BUNDLE instead",
    "client-cert": "set PIP_CLIENT_CERT instead",
    "cache-dir": "set PIP_CACHE_DIR instead",
    "isolated": "leave it out",
    "no-proxy-env": "leave it out",
    "--config-file": "set UV_CONFIG_FILE instead",
}


class ManagedPlan(Plan):
    fetches_python = True
    handover: Handover | None = None

    def __init__(self, program: Sequence[str], call: Call, cache: Path) -> None:
        self.program, self.call, self.cache = program, call, cache

    @abstractmethod
    def variables(self) -> Mapping[str, str | None]:
        """The installer's own, which lead it to the guarded cache."""

    def steps(self, proxy: str, bundle: Path) -> Iterable[Step]:
        variables = pip_variables(proxy, bundle, self.cache / "pip")
        variables |= past_launcher((), None, os.environ)[1]
        variables["UV_CACHE_DIR"] = str(self.cache / "uv")
        step = Step([*self.program, *self.call.args], {**variables, **self.variables()})
        return self.handover.watch(step, bundle.parent) if self.handover else [step]

    def remarks(self, code: int) -> Iterable[str]:
        return self.handover.remarks(code) if self.handover else ()

    def afterwards(self) -> Step | None:
        program = self.handover.program if self.handover else None
        if program and os.environ.get(REROUTE) and program.variables.get("PYTHONPATH", "") is None:
            # pipx drops PYTHONPATH, and with it the rerouting.
            argv, variables = with_rerouting(program.argv, {})
            argv = list(program.argv) if installers.is_install(program.argv) else argv
            program = Step(argv, {**program.variables, **variables})
        # Such as the `uv tool run` to which pipx leaves everything, or `pipx run poetry install`.
        if program and installers.is_install(program.argv):
            return Step(installers.through_gate(program.argv), program.variables)
        return program

    def evict(self, names: Set[Name]) -> None:
        remove_archives(self.cache / "pip" / "wheels", names)
        if (self.cache / "uv").exists():  # uv does not document its layout.
            remove_tree(self.cache / "uv")


class Handover:
    """Takes over the program that pipx or PDM would start, so that it runs outside the proxy."""

    def __init__(
        self, installer: str, environ: Mapping[str, str], script: str | None = None
    ) -> None:
        """`script` is the one after which PDM has nothing left to do."""
        self._orders = {"installer": installer, "environ": dict(environ), "script": script}
        self._pythonpath = environ.get("PYTHONPATH")
        self._private = Path()
        self.program: Step | None = None

    def watch(self, step: Step, private: Path) -> Iterator[Step]:
        """The step, watched. Once it has run, `program` is what it would have started."""
        self._private = private
        (private / "orders.json").write_text(json.dumps(self._orders), "utf-8")
        interpreter = isolated_interpreter(step.argv[0])
        paths = [FOLDER]
        paths += [self._pythonpath] if self._pythonpath and not interpreter else []
        own = {"PYTHONPATH": os.pathsep.join(paths), "SLOPGUARD_HANDOVER": str(private)}
        yield Step([*interpreter, *step.argv], {**step.variables, **own})
        if (written := private / "program.json").exists():
            found = json.loads(written.read_text("utf-8"))
            command, *args = found["argv"]
            self.program = Step([shutil.which(command) or command, *args], found["variables"])

    def remarks(self, code: int) -> Iterator[str]:
        loaded = not (self._private / "orders.json").exists()
        # A loaded watcher that saw no program has usually watched the installer fail before it.
        if not (self._private / "noticed").exists() and (code == 0 or not loaded):
            installer = self._orders["installer"]
            yield (
                f"could not take the program over from this {installer}, so it will have run "
                f"behind the guard's proxy and seen its variables: install {installer} as a "
                "Python package, and start it without -E, -I or -S"
            )


def refuse_uv_proxies(call: Call, start: Path) -> None:
    """For an installer that drives uv from this folder."""
    refuse_proxies(found_layers(call.files, start, call.environ))


def network_without_pip(unverified_urls: Iterable[str]) -> Network:
    """Poetry and PDM take their proxy from the environment alone."""
    network = load_network({})
    hosts = tuple(urlsplit(url).netloc.rpartition("@")[2] for url in unverified_urls)
    return replace(network, trusted_hosts=network.trusted_hosts + hosts)


def certificate_error(source: str, setting: str) -> UsageError:
    variable = "SSL_CLIENT_CERT" if "client" in setting else "REQUESTS_CA_BUNDLE"
    return UsageError(
        f"cannot guard the source '{source}', which has a certificate of its own ({setting}): "
        f"remove that setting and name the file in {variable}"
    )


def refuse_pip_arguments(arguments: Sequence[str], where: str) -> None:
    command = invocation.parse_pip(["install", *arguments])
    for option in command.options if command else ():
        if fix := _BYPASSES.get(option.name):
            flag = "--" + option.name.removeprefix("--")
            raise UsageError(f"cannot guard an install with {flag} in {where}: {fix}")
