"""Finds the program that PATH would run if slopguard's shims were not there, and starts it."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would load enum.
import os
import sys

from slopguard.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from types import FrameType

SHIM_MARK = "slopguard-shim-v1"
SHIM_CODE = "from slopguard.cli.shim import main; raise SystemExit(main())"
EXE = ".exe" if sys.platform == "win32" else ""
LAUNCHER = f"pip-launcher{EXE}"
"""The shim that pip's `python` setting names."""
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
"""The folder of an environment's programs."""
PYTHON = f"{SCRIPTS}/python{EXE}"
DISABLE = "SLOPGUARD_DISABLE"
TRAIL = "SLOPGUARD_SHIM_TRAIL"
"""The wrappers that a shim has tried already."""
RUN_PREFIX = "slopguard-run-"
"""How the name of the temporary folder of `slopguard run` begins."""
TASK_RUNNERS = ("hatch", "tox", "nox", "pyproject-build")
"""Python programs that start a uv or pip of their own. Their shims only have that rerouted."""

_SCRIPT_BYTES, _TRAILER_BYTES, _MARK_WITHIN = 4096, 2048, 512


def installer_of(program: str) -> str:
    """`env/bin/pip3.12` is pip."""
    name = os.path.normcase(os.path.basename(program)).removesuffix(".exe")
    stem = name.rstrip("0123456789.")
    return stem if stem in ("pip", "python") else name


def prefix_of(program: str) -> str:
    """The environment of a script or a Python. On Windows, a base Python lies at the top of it."""
    folder = os.path.dirname(program)
    is_top = sys.platform == "win32" and os.path.basename(folder).lower() not in ("scripts", "bin")
    return folder if is_top else os.path.dirname(folder)


def real_program(name: str, environ: Mapping[str, str] = os.environ) -> str | None:
    return next((path for path in on_path(name, environ) if not is_shim(path)), None)


def find_program(name: str, environ: Mapping[str, str]) -> str:
    if path := real_program(name, environ):
        return path
    raise UsageError(f"cannot find {name} on PATH (slopguard's own shims do not count)")


def on_path(name: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Every program of that name, shims included, in the order in which a shell looks."""
    endings = [""]
    folders = environ.get("PATH", os.defpath).split(os.pathsep)
    if sys.platform == "win32":
        known = environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
        endings = endings if name.lower().endswith(tuple(known)) else known
        # Not the working folder, which `shutil.which` searches first here: it may be untrusted.
        folders = [each.strip('"') for each in folders if each not in ("", ".")]
    for folder in [""] if os.path.dirname(name) else folders:
        for ending in endings:
            path = os.path.join(folder, name + ending)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                yield os.path.abspath(path)


def script_of(path: str | os.PathLike[str]) -> bytes:
    """The start of a script. On Windows, a Python script lies at the end of its .exe file."""
    try:
        with open(path, "rb") as file:
            if not (head := file.read(_SCRIPT_BYTES)).startswith(b"MZ"):
                return head
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TRAILER_BYTES))
            tail = file.read()
    except OSError:
        return b""
    return tail[tail.find(b"#!") :] if b"#!" in tail else b""


def is_shim(path: str | os.PathLike[str]) -> bool:
    """By content, so that a copy or a link in any folder is known too."""
    script = script_of(path)
    # Taken for a Python of the user's, it would have pip hand over to it without end.
    is_launcher = bool(script) and os.path.basename(path) == LAUNCHER
    return SHIM_MARK.encode() in script[:_MARK_WITHIN] or is_launcher


def is_the_installer(path: str, name: str) -> bool:
    """Its own script or binary, and not a wrapper such as pyenv's."""
    if (head := script_of(path)).startswith(b"#!") and sys.platform != "win32":
        package = "piptools" if installer_of(name) == "pip-compile" else installer_of(name)
        return f"\nfrom {package}.".encode() in head
    return installer_of(os.path.realpath(path)) == installer_of(name)


def is_within_run() -> bool:
    """Whether `slopguard run` may enclose this process."""
    return any(RUN_PREFIX in os.environ.get(name, "") for name in ("PATH", "PIP_PYTHON"))


class SignalHandler:
    """Handles signals inside a `with` block. One that is ignored, as under nohup, stays so."""

    def __init__(
        self,
        handler: Callable[[int, FrameType | None], object],
        names: Sequence[str] = ("SIGINT", "SIGTERM", "SIGHUP"),
    ) -> None:
        numbers = (getattr(signal, name) for name in names if hasattr(signal, name))
        self.numbers = [each for each in numbers if signal.getsignal(each) != signal.SIG_IGN]
        self._handler = handler

    def __enter__(self) -> None:
        self._before = {each: signal.signal(each, self._handler) for each in self.numbers}

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)


def pass_through(argv: Sequence[str], environ: Mapping[str, str]) -> int:
    try:
        if sys.platform == "win32":  # There, exec returns to the shell at once.
            import subprocess

            # Ctrl-C reaches the program too, which decides what it means.
            signal.signal(signal.SIGINT, lambda *_: None)
            return subprocess.call(argv, env=environ)
        # Python ignores it, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execve(argv[0], list(argv), environ)
    except OSError as error:
        raise UsageError(f"cannot run {argv[0]}: {error.strerror}") from error
