"""Sends the installers that a Python program is, or starts, through the gate.

No shim sees `python -m uv`, `.venv/bin/poetry`, or the uv that Hatch, tox, nox and build bring
along. The very program that was asked for still runs, so its lock stays the same.
Every Python under `slopguard run` loads this, so it imports nothing that Python has not.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INSTALLERS = ("pip", "uv", "uvx", "poetry", "pdm", "pipx", "pipenv", "pip-compile")
SHIM_CODE = "from slopguard.cli.shim import main; raise SystemExit(main())"
RUN_PREFIX = "slopguard-run-"
_GATE = [os.environ.get("SLOPGUARD_REROUTE", ""), "-EPc", SHIM_CODE]
_PASSED = "SLOPGUARD_REROUTED"
_HANDED_OVER = "_PIP_RUNNING_IN_SUBPROCESS"


def start() -> None:
    # The gate lets a command that fetches nothing replace it, under the same process id.
    has_passed = os.environ.pop(_PASSED, "") == str(os.getpid())
    if "SLOPGUARD_PYTHONPATH" in os.environ:
        os.environ["PYTHONPATH"] = os.environ.pop("SLOPGUARD_PYTHONPATH")
    if not _is_wanted(os.environ):
        return
    if not has_passed and sys.platform != "win32":
        if command := _own_command():
            os.execve(_GATE[0], [*_GATE, *command], {**os.environ, _PASSED: str(os.getpid())})
        _patch_exec()
    if "subprocess" in sys.modules:
        _patch_subprocess(sys.modules["subprocess"])
    sys.meta_path.insert(0, _Finder())


def _is_wanted(environ: Any) -> bool:
    is_behind_gate = "SLOPGUARD_GUARDED_ROOT" in environ
    return bool(_GATE[0]) and not is_behind_gate and environ.get("SLOPGUARD_DISABLE") != "1"


def _own_command() -> list[str]:
    """This process's command line, if it is an installer's."""
    script = sys.argv[0]
    if script == "-m":
        command = [sys.executable, *getattr(sys, "orig_argv", [])[1:]]  # From Python 3.10.
        return command if _is_installer(command) else []
    # The gate starts a script by its first line, which must therefore lead to this Python.
    if _is_installer(sys.argv) and os.fsencode(sys.executable) in _head(script):
        return [os.path.abspath(script), *sys.argv[1:]] if os.access(script, os.X_OK) else []
    return []


def _is_installer(command: list[str]) -> bool:
    name = os.path.normcase(os.path.basename(command[0])).replace(".exe", "").rstrip("0123456789.")
    if name != "python":
        return name in INSTALLERS
    words = iter(command[1:])
    for word in words:
        rest = word[1:].lstrip("bBdEiIOPqsSuvx")  # Python's options without a value.
        if not word.startswith("-") or rest.startswith("c"):
            break
        value = rest[1:] or (next(words, "") if rest else "")
        if rest.startswith("m"):
            return value in INSTALLERS or (value, next(words, "")) == ("piptools", "compile")
    return False


def _head(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            if (head := file.read(1024)).startswith(b"MZ"):  # Windows' .exe ends with its script.
                file.seek(-1024, os.SEEK_END)
                return file.read().rpartition(b"#!")[2]
            return head
    except OSError:
        return b""


class _Finder:
    """Waits for the modules that are patched: `subprocess` would cost every other program 10 ms."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # A zip file has one loader for a whole package.
                    _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _patch_pip(module: Any) -> None:
    """After a hand-over pip exits, where a program that calls `pip.main()` expects a result."""
    original = module.main

    def main(*args: Any, **options: Any) -> Any:
        was_handed_over = _HANDED_OVER in os.environ
        try:
            return original(*args, **options)
        except SystemExit as stop:
            step: Any = stop.__traceback__
            while step.tb_next:
                step = step.tb_next
            if "pip_cmd" not in step.tb_frame.f_locals:  # It would have exited anyway.
                raise
            return stop.code
        finally:
            if not was_handed_over:  # An old pip leaves it set, and would not hand over again.
                os.environ.pop(_HANDED_OVER, None)

    module.main = main


def _patch_subprocess(subprocess: Any) -> None:
    from functools import wraps

    original = subprocess.Popen.__init__

    @wraps(original)
    def rerouting(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        command = [] if rest else _found_installer(args, options)
        if command and options.get("env") is not None:
            options["env"] = _with_settings(options["env"])
        original(self, [*_GATE, *command] if command else args, *rest, **options)
        self.args = args

    subprocess.Popen.__init__ = rerouting


def _patch_exec() -> None:
    """The other `os.exec` functions call these two."""
    execv, execve = os.execv, os.execve

    def rerouting(path: Any, argv: Any, env: Any = None) -> Any:
        if not isinstance(path, int):
            # It is never looked for on PATH.
            program = os.path.join(os.curdir, os.fsdecode(path))
            if command := _found_installer([program, *argv[1:]], {"env": env}):
                execve(
                    _GATE[0], [*_GATE, *command], os.environ if env is None else _with_settings(env)
                )
        return execv(path, argv) if env is None else execve(path, argv, env)

    os.execv = os.execve = rerouting
    if execve in os.supports_fd:
        os.supports_fd.add(rerouting)


def _with_settings(environ: Any) -> dict[str, str]:
    """tox and others give an installer only the variables that they know."""
    settings = {k: v for k, v in os.environ.items() if k.startswith("SLOPGUARD_")}
    # By this the gate finds the `slopguard run` to which it reports a refusal.
    if RUN_PREFIX in (launcher := os.environ.get("PIP_PYTHON", "")):
        settings["PIP_PYTHON"] = launcher
    return {**settings, **environ}


_PATCHES = {"subprocess": _patch_subprocess, "pip._internal.cli.main": _patch_pip}


def _found_installer(args: Any, options: dict[str, Any]) -> list[str]:
    """The command with its program's path, if that is an installer and no shim."""
    environ = os.environ if options.get("env") is None else options["env"]
    if options.get("shell") or options.get("executable") or not isinstance(args, (list, tuple)):
        return []
    if not args or not _is_wanted(environ) or "slopguard.gate" in sys.modules:
        return []
    program, *rest = command = [os.fsdecode(word) for word in args]
    if not _is_installer(command):
        return []
    from shutil import which

    if os.path.dirname(program):
        program = os.path.join(os.fsdecode(options.get("cwd") or ""), program)
    found = which(program, path=os.pathsep.join(os.get_exec_path(environ)))
    if found is None or b"slopguard-shim-v1" in _head(found)[:512]:
        return []
    return [os.path.abspath(found), *rest]
