"""Tries a real install of the canary in one of the ways in which an installer can be started.

The control is the same command with the canary not denied. The canary is never named, so only
the proxy can stop it.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import shlex
import shutil
import site
import subprocess
import sys
import tempfile
import threading
import venv
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import NamedTuple

from platformdirs import user_data_path

from slopguard.cli.setup.checks import Check, State
from slopguard.core.errors import EXIT_BLOCKED
from slopguard.core.installers import INSTALLERS, PROGRAMS
from slopguard.core.model import Name
from slopguard.core.programs import DISABLE, PYTHON, installer_of, is_shim, on_path
from slopguard.gate.enclosing import REHEARSAL
from slopguard.index.pages import JSON, File, Page
from slopguard.store.disk import home_dir

CARRIER = Name("slopguard-doctor-carrier")
CANARY = Name("slopguard-doctor-canary")
_HOST = "127.0.0.1"
# Old enough, and over enough weeks, that no rule about age objects.
_RELEASES = {f"1.{minor}": f"{2020 + minor}-03-01T00:00:00.000000Z" for minor in range(3)}
_SECONDS = 180
_PROJECT = """\
[project]
name = "scratch"
version = "0"
requires-python = ">=3.8"
dependencies = []

[tool.poetry]
package-mode = false
source = [{{ name = "doctor", url = "{url}", priority = "primary" }}]

[tool.pdm]
distribution = false
source = [{{ name = "pypi", url = "{url}" }}]
"""
_PIPFILE = 'source = [{{ name = "pypi", url = "{url}", verify_ssl = true }}]\n'
_HIDDEN = (*(f"{name.upper()}_" for name in INSTALLERS), "SLOPGUARD_", "XDG_", "VIRTUAL", "CONDA_")
_SCRATCH_FOLDERS = (
    *("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "XDG_CONFIG_DIRS", "TMPDIR", "TEMP", "TMP"),
    *("SLOPGUARD_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "UV_TOOL_DIR", "PDM_CACHE_DIR"),
    *("PDM_LOG_DIR", "POETRY_CACHE_DIR", "POETRY_CONFIG_DIR", "POETRY_DATA_DIR"),
    *("PIPX_HOME", "PIPX_BIN_DIR", "PIPX_MAN_DIR", "PIPENV_CACHE_DIR"),
)
# With another home folder, version managers must be told where their programs are.
_MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "MISE_CONFIG_DIR": ".config/mise",
}


class _CanaryInstall(NamedTuple):
    code: int | None
    fetched_canary: bool
    output: str

    @property
    def ending(self) -> str:
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        # The gate's closing remark on the scratch folder's empty data would hide the cause.
        lines = [line for line in lines if "slopguard data update" not in line]
        how = "did not finish" if self.code is None else f"exit {self.code}"
        return f"{how}: {' '.join(lines[-2:])[-300:] or 'no output'}"


class Way(NamedTuple):
    title: str
    installer: str
    command: Sequence[str]
    fix: str
    """What to do if it is not guarded."""
    pip_python: str = ""
    """The value that pip's `python` setting has there."""
    path: str = ""
    """PATH, if it is not this shell's."""
    needs_control: bool = True


def by_name(name: str) -> Way:
    """As the user would type it."""
    program = next(on_path(name, os.environ))
    return Way(name, installer_of(name), [program], _fix_for(program))


def prove(way: Way) -> Check:
    title = way.title
    denied = _attempt(way, deny=True)
    if denied.fetched_canary:
        return Check(State.FAULT, title, "NOT guarded: it fetched the canary", way.fix)
    is_blocked = denied.code == EXIT_BLOCKED and f"block[denied]: {CANARY}" in denied.output
    if is_blocked and not way.needs_control:
        return Check(State.OK, title, "blocked the canary")
    control = _attempt(way, deny=False)
    version = shlex.join([*way.command, "--version"])
    fix = f"see that `{version}` works, run `slopguard shims install`, and try again"
    if control.code != 0 or not control.fetched_canary:
        if way.installer == "pipx":
            fix = "pipx needs its shared pip for the attempt: run `pipx upgrade-shared`"
        return Check(State.UNPROVEN, title, f"the control failed ({control.ending})", fix)
    if not is_blocked:
        return Check(State.UNPROVEN, title, f"no block was reported ({denied.ending})", fix)
    return Check(State.OK, title, "blocked the canary, and installed it in the control")


def _fix_for(program: str) -> str:
    if not is_shim(program):
        return "put the shim first on PATH, as said under Shims"
    if os.environ.get(DISABLE) == "1":
        return f"unset {DISABLE}"
    return "the shim ran and let it through: report this as a bug, with the installer's version"


def _attempt(way: Way, *, deny: bool) -> _CanaryInstall:
    scratch = tempfile.TemporaryDirectory(prefix="slopguard-doctor-", ignore_cleanup_errors=True)
    with scratch as folder, _serving() as index:
        try:
            work, variables = _prepare(Path(folder), index, deny=deny)
            variables["PATH"] = way.path or variables.get("PATH", os.defpath)
            variables["PIP_PYTHON"] = way.pip_python
            if way.installer == "pipx":
                _lend_shared_pip(Path(variables["PIPX_HOME"], "shared"))
            done = subprocess.run(
                [*way.command, *_install_arguments(way.installer), CARRIER],
                cwd=work,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return _CanaryInstall(None, CANARY in index.fetched, str(error))
        output = done.stdout.decode(errors="replace")
        return _CanaryInstall(done.returncode, CANARY in index.fetched, output)


def _install_arguments(program: str) -> list[str]:
    installer = PROGRAMS[program]
    if program in installer.shorthands:
        return []
    arguments = installer.installs[0].split()
    if program == "pip":  # It installs into its own environment, not the active one.
        arguments += ["--target", "target"]
    return arguments


def _prepare(scratch: Path, index: _CanaryIndex, *, deny: bool) -> tuple[Path, dict[str, str]]:
    folders = {name: scratch / name.lower() for name in _SCRATCH_FOLDERS}
    work = scratch / "work"
    for folder in (work, *folders.values()):
        folder.mkdir()
    (work / "pyproject.toml").write_text(_PROJECT.format(url=index.url), encoding="utf-8")
    (work / "Pipfile").write_text(_PIPFILE.format(url=index.url), encoding="utf-8")
    # In the working folder, these settings also end the search for any that lie above it.
    (work / ".git").mkdir()
    denials = f'deny = ["{CANARY}"]\n' if deny else ""
    (work / "slopguard.toml").write_text(denials, encoding="utf-8")
    for choice in (".python-version", ".tool-versions"):
        places = (place / choice for place in (Path.cwd(), *Path.cwd().parents, home_dir()))
        with suppress(StopIteration):
            shutil.copyfile(next(filter(os.path.isfile, places)), scratch / choice)
    environment = work / ".venv"
    venv.create(environment, symlinks=sys.platform != "win32")
    python = environment / PYTHON

    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == DISABLE
        or not (name.upper().startswith(_HIDDEN) or name.lower().endswith("_proxy"))
    }
    managers = {name: str(home_dir() / place) for name, place in _MANAGERS.items()}
    proxies = {"http_proxy": index.origin, "https_proxy": index.origin, "no_proxy": _HOST}
    return work, {
        **managers,
        **inherited,
        **{name: str(folder) for name, folder in folders.items()},
        **{spelling: value for name, value in proxies.items() for spelling in (name, name.upper())},
        **dict.fromkeys(("SLOPGUARD_INDEX_URL", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"), index.url),
        "SLOPGUARD_AUTO_UPDATE": "0",
        REHEARSAL: "1",
        "VIRTUAL_ENV": str(environment),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        "NO_COLOR": "1",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_NO_CONFIG": "1",
        "UV_PYTHON": str(python),
        "UV_PYTHON_DOWNLOADS": "never",
        "PDM_CHECK_UPDATE": "false",
        "PDM_CONFIG_FILE": str(scratch / "pdm.toml"),
    }


def _lend_shared_pip(copy: Path) -> None:
    """Without uv, pipx would fetch a pip of its own, which the canary's index does not have."""
    homes = [home_dir() / ".local" / "pipx", home_dir() / "pipx", user_data_path("pipx")]
    if chosen := os.environ.get("PIPX_HOME"):
        homes = [Path(chosen)]
    places = [os.environ.get("PIPX_SHARED_LIBS"), *(home / "shared" for home in homes)]
    for shared in (os.path.expanduser(place) for place in places if place):
        if os.path.isdir(shared):
            # With new dates, so that pipx sees no reason to upgrade it.
            shutil.copytree(shared, copy, symlinks=True, copy_function=shutil.copy)
            return


class _CanaryIndex(ThreadingTCPServer):
    """It is also the installers' proxy for every other host, and refuses them all."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__((_HOST, 0), _Handler)
        self.origin = f"http://{_HOST}:{self.server_address[1]}"
        self.url = f"{self.origin}/simple/"
        self.fetched: set[str] = set()
        self.wheels: dict[str, tuple[Name, bytes]] = {}
        self.pages: dict[str, Page] = {
            name: Page(name, [self._publish(name, version) for version in _RELEASES])
            for name in (CARRIER, CANARY)
        }

    def _publish(self, name: Name, version: str) -> File:
        filename = f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
        wheel = _wheel(name, version)
        self.wheels[filename] = name, wheel
        url = f"{self.origin}/files/{filename}"
        hashes = {"sha256": hashlib.sha256(wheel).hexdigest()}
        return File(filename, url, version, _RELEASES[version], hashes, size=len(wheel))

    def handle_error(self, request: object, client_address: object) -> None:
        """An installer that hangs up is judged by what it fetched."""


@contextmanager
def _serving() -> Iterator[_CanaryIndex]:
    with _CanaryIndex() as index:
        threading.Thread(target=index.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: _CanaryIndex

    def do_GET(self) -> None:
        path = self.path.removeprefix(self.server.origin)
        kind, _, name = path.strip("/").partition("/")
        if kind == "simple" and name in self.server.pages:
            media_type = JSON if JSON in self.headers.get("Accept", "") else "text/html"
            self._reply(200, media_type, self.server.pages[name].render(media_type))
        elif kind == "files" and name in self.server.wheels:
            project, wheel = self.server.wheels[name]
            self.server.fetched.add(project)
            self._reply(200, "application/octet-stream", wheel)
        else:
            self._reply(404, "text/plain", b"")

    do_HEAD = do_GET

    def do_CONNECT(self) -> None:
        self._reply(403, "text/plain", b"")

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _reply(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _wheel(name: str, version: str) -> bytes:
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    requires = f"Requires-Dist: {CANARY}\n" if name == CARRIER else ""
    files = {
        f"{module}.py": "def main():\n    pass\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
    }
    record = "".join(f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return packed.getvalue()


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
