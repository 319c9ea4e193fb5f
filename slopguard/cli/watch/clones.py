"""Keeps a clone of each git address: the default branch, with its whole history."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from slopguard.cli.watch.targets import PORTS
from slopguard.collect.git import HARMLESS, OF_THE_CALLER, find_git
from slopguard.core.model import DAY
from slopguard.core.text import redact
from slopguard.store.disk import UnreadableError, cause, clones_dir, real_path, remove_tree

_UNUSED_DAYS = 30
_BRANCH = "refs/heads/watched"
_ADDRESS_VARIABLE = "SLOPGUARD_GIT_ADDRESS"
_SETTINGS = (
    *HARMLESS,
    "core.logAllRefUpdates=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
)
# These outrank the tree's own attributes, which could choose any filter that the user has.
_ATTRIBUTES = "* -filter -text -ident -working-tree-encoding\n"
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_FETCH = (
    *("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"),
    *("--update-head-ok", "--update-shallow", "watched", f"+HEAD:{_BRANCH}"),
)


class _GitFailed(UnreadableError):
    """Git ran, and failed."""


class Clones:
    """Thread-safe, for different keys."""

    def __init__(self, seconds: float, *, offline: bool) -> None:
        self._folder = real_path(clones_dir().parent) / clones_dir().name
        self._seconds = seconds
        self._offline = offline
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def refresh(self, key: str, address: str) -> Path:
        """Raises UnreadableError."""
        if self._offline and not address.startswith("file:"):
            raise UnreadableError("it was not fetched (offline)")
        clone, deadline = self._folder / key, time.monotonic() + self._seconds
        try:
            if os.path.isdir(clone):
                os.utime(clone)
                # The clone may be at fault: a killed git leaves locks behind.
                with suppress(_GitFailed):
                    self._update(clone, address, deadline)
                    return clone
            self._start_afresh(clone, address, deadline)
        except OSError as error:
            raise UnreadableError(f"its clone cannot be kept: {cause(error)}") from None
        return clone

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                _kill(process)

    def sweep(self) -> None:
        """Remove the clones that no run asks for, and what killed runs left."""
        with suppress(OSError):
            for path in self._folder.iterdir():
                days = 1 if path.suffix == ".partial" else _UNUSED_DAYS
                if time.time() - path.lstat().st_mtime > days * DAY:
                    _remove(path)

    def _start_afresh(self, clone: Path, address: str, deadline: float) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(".partial", dir=self._folder))
        try:
            self._git(partial, address, deadline, "init", "--quiet", "--template=")
            (partial / ".git/info").mkdir()
            (partial / ".git/info/attributes").write_text(_ATTRIBUTES, encoding="utf-8")
            self._git(partial, address, deadline, "symbolic-ref", "HEAD", _BRANCH)
            self._update(partial, address, deadline)
            if os.path.isdir(clone):
                # In one step, so that a kill cannot leave it half removed, without its attributes.
                old = partial.with_suffix(".old.partial")
                clone.rename(old)
                _remove(old)
            partial.rename(clone)
        finally:
            _remove(partial)

    def _update(self, clone: Path, address: str, deadline: float) -> None:
        for command in (_FETCH, ("reset", "--quiet", "--hard"), ("clean", "-qffdx")):
            self._git(clone, address, deadline, *command)

    def _git(self, clone: Path, address: str, deadline: float, *arguments: str) -> None:
        if (program := find_git()) is None:
            raise UnreadableError("git is not installed")
        command = [
            *(program, f"--git-dir={clone / '.git'}", f"--work-tree={clone}"),
            *(word for setting in _SETTINGS for word in ("-c", setting)),
            # Never an argument: it cannot become an option, and `ps` does not show it here.
            f"--config-env=remote.watched.url={_ADDRESS_VARIABLE}",
            *arguments,
        ]
        # Not a pipe, which a lingering ssh would hold open.
        with tempfile.TemporaryFile() as errors:
            with self._lock:
                if self._stopped:
                    raise UnreadableError("the run was interrupted")
                process = subprocess.Popen(
                    command,
                    cwd=self._folder,
                    env=_environment(address),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    start_new_session=True,  # Without a terminal, ssh cannot ask either.
                )
                self._running.add(process)
            try:
                process.wait(max(0.0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                _kill(process)
                process.wait()
                raise UnreadableError(f"git took more than {self._seconds:g} s") from None
            finally:
                with self._lock:
                    self._running.remove(process)
            if process.returncode:
                errors.seek(0)
                raise _GitFailed(_complaint(errors.read(1 << 16), address))


def _environment(address: str) -> dict[str, str]:
    environment = {key: value for key, value in os.environ.items() if key not in OF_THE_CALLER}
    protocols = {"file", *PORTS}
    if (narrower := environment.get("GIT_ALLOW_PROTOCOL")) is not None:
        protocols.intersection_update(narrower.split(":"))
    if sys.platform == "win32" and "GIT_SSH" not in environment:
        environment.setdefault("GIT_SSH_COMMAND", "ssh -o BatchMode=yes")
    allowed = ":".join(sorted(protocols))
    return environment | _NO_PROMPTS | {"GIT_ALLOW_PROTOCOL": allowed, _ADDRESS_VARIABLE: address}


def _complaint(errors: bytes, address: str) -> str:
    # What the server says is left out: it has seen the credentials, and may repeat them.
    lines = errors.decode(errors="replace").splitlines()
    own = (line for line in lines if line.strip() and not line.startswith(("remote:", "warning:")))
    text = redact(next(own, "it gave no reason").removeprefix("fatal: "))
    if address.startswith(("http://", "https://")):
        parts = urlsplit(address)
        for secret in filter(None, (parts.password, parts.username)):
            text = text.replace(secret, "****").replace(unquote(secret), "****")
    return f"git failed: {text[:300]}"


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _remove(folder: Path) -> None:
    with suppress(OSError):
        remove_tree(folder)
