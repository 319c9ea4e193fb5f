"""Starts an installer behind the proxy, in an environment that leaves no way round it."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from slopguard.collect.git import find_git
from slopguard.core.errors import EXIT_BLOCKED, UsageError
from slopguard.gate.authority import Authority
from slopguard.gate.listener import Listener
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.index.network import Network, allow_open_files
from slopguard.installers.plan import Step, timeout_variables

if TYPE_CHECKING:
    from slopguard.gate.proxy import Proxy

_PROXY_VARIABLES = {"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
_PIP_USER_DATA = "PIP_USER_AGENT_USER_DATA"
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# macOS allows 256, and each of uv's 50 downloads takes two connections besides those of the checks.
_OPEN_FILES = 1024


class Launch:
    """The proxy is loaded only when it is wanted: with a warm cache, uv may ask for nothing."""

    def __init__(self, admission: ProxyAdmission, say: Callable[[str], None]) -> None:
        self._plan, self._admission, self._say = admission.plan, admission, say
        self._authority = Authority()
        self._lock = threading.Lock()
        self._proxy: Proxy | None = None
        self._listener = Listener(lambda client: self._loaded_proxy().connect(client))

    def run(self, original: Mapping[str, str], meanwhile: Callable[[], object]) -> int:
        """The installer's exit code. `meanwhile` is called once it has started."""
        plan, admission = self._plan, self._admission
        try:
            with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
                bundle = Path(folder, "bundle.pem")
                bundle.write_bytes(b"\n".join([self._authority.certificate, *_roots(plan.network)]))
                code = self._run_steps(original, bundle, meanwhile)
                for remark in () if admission.has_refused else plan.remarks(code):
                    self._say(remark)
        finally:
            self._listener.close()
            plan.forget_files(admission.holds.trimmed())
        if code == 0:
            admission.report_local_files()
        self._explain(failed=code != 0)
        if failures := self._listener.failures:
            raise failures[0]
        return code

    def _run_steps(
        self, original: Mapping[str, str], bundle: Path, meanwhile: Callable[[], object]
    ) -> int:
        plan, admission, proxy = self._plan, self._admission, self._listener.url
        environ = overlaid(_environment(original, proxy, bundle), timeout_variables(plan.patience))
        if admission.refusal_at_start():
            return EXIT_BLOCKED
        code = 0
        for step in plan.steps(proxy, bundle):
            child = _start(step, environ)
            try:
                # A fault is met again, and reported, where the result is needed.
                with suppress(Exception):
                    self._load_ahead()
                    meanwhile()
                code = child.wait()
            except KeyboardInterrupt:
                self._listener.close()
                _stop(child)
                raise
            if code or admission.has_refused or self._listener.failures:
                break
        return code if code >= 0 else 128 - code

    def _load_ahead(self) -> None:
        if not self._plan.resolves_offline:
            self._loaded_proxy()
            for module in ("httpcore", "email.parser"):
                import_module(module)

    def _loaded_proxy(self) -> Proxy:
        with self._lock:
            if self._proxy is None:
                allow_open_files(_OPEN_FILES)
                self._plan.network.load_ahead()
                from slopguard.gate.proxy import Proxy
                from slopguard.gate.relay import Relay

                relay = Relay(self._admission, self._listener.failures)
                self._proxy = Proxy(relay.answer, self._authority, self._listener)
            return self._proxy

    def _explain(self, *, failed: bool) -> None:
        admission, say = self._admission, self._say
        for name in sorted(admission.quarantined):
            say(
                f"the installer asked for {name}, which the index has quarantined as suspected "
                f"malware, and got none of its files: see `slopguard explain {name}`"
            )
        if failed and (secrets := sorted(admission.kept_secret)):
            label = admission.session.indexes.reference.label
            say(
                f"{label} was not asked for {', '.join(secrets)}, because of "
                "`private`; if your own projects are there, add it to `trusted-indexes`"
            )
        for host, trouble in admission.traffic.unreachable.items() if failed else ():
            say(f"could not reach {host}: {trouble}")


def _roots(network: Network) -> list[bytes]:
    """The user's authorities, for programs of a build that go round the proxy, such as git."""
    import ssl

    if (system := ssl.get_default_verify_paths().cafile) is None:
        import certifi

        system = certifi.where()
    paths = [*network.ca_bundles, system]
    return [Path(path).read_bytes() for path in dict.fromkeys(paths) if os.path.isfile(path)]


def _environment(original: Mapping[str, str], proxy: str, bundle: Path) -> dict[str, str]:
    variables = {k: v for k, v in original.items() if k.lower() not in _PROXY_VARIABLES}
    for name in ("http_proxy", "https_proxy"):
        variables[name] = variables[name.upper()] = proxy
    # pip shows its proxy in the arguments of the pips that it starts, which every user can read.
    # So it gets the address without the password, and sends that in its User-Agent.
    password = urlsplit(proxy).password
    variables[_PIP_USER_DATA] = f"{password}{original.get(_PIP_USER_DATA, '')}"
    variables.update(dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)))
    count = original.get("GIT_CONFIG_COUNT", "")
    for number, (key, value) in enumerate(
        _git_route(original), int(count) if count.isdecimal() else 0
    ):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def _git_route(original: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """git rejects the run's CA, so it keeps the route that it had."""

    def first(*names: str) -> str:
        values = (original.get(spelling) for name in names for spelling in (name, name.upper()))
        return next(filter(None, values), "")

    if (git := find_git()) is None:
        return
    asked = subprocess.run([git, "config", "http.proxy"], capture_output=True, env=original)
    own = os.fsdecode(asked.stdout).strip()
    exempt = first("no_proxy").replace(",", " ").split()
    if asked.returncode:  # Set but empty means no proxy, as an outer guarded run may have said.
        own = first("https_proxy", "http_proxy", "all_proxy")
    proxy = "" if "*" in exempt else own
    yield "http.proxy", proxy
    for host in (entry.lstrip("*.") for entry in exempt if proxy):
        for scheme in ("http", "https"):
            yield f"http.{scheme}://{host}.proxy", ""
            yield f"http.{scheme}://*.{host}.proxy", ""


def overlaid(environ: Mapping[str, str], own: Mapping[str, str | None]) -> dict[str, str]:
    # Installers read their variables in any letter case.
    replaced = {name.upper() for name in own}
    kept = {name: value for name, value in environ.items() if name.upper() not in replaced}
    return kept | {name: value for name, value in own.items() if value is not None}


def _start(step: Step, environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
    argv, variables = step.argv, overlaid(environ, step.variables)
    withheld = subprocess.DEVNULL if step.preparing else None
    try:
        # Open descriptors stay open: `-r <(command)` names one.
        return subprocess.Popen(
            argv, env=variables, stdin=withheld, stdout=withheld, close_fds=False
        )
    except OSError as error:
        raise UsageError(f"cannot run {argv[0]}: {error.strerror}") from error


def _stop(child: subprocess.Popen[bytes]) -> None:
    # A terminal has told the child too. A second signal would cut its rollback short.
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        child.wait(2)
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt, ValueError):
        child.send_signal(signal.SIGINT)
        child.wait(10)
    child.kill()
    child.wait()
