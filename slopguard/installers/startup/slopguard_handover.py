"""Loaded into pipx's or PDM's own Python, which install and then run a program in one process.

It stops them where they start the program, and writes down the command for slopguard to run
outside the proxy. Should that fail, the program runs behind the proxy, and slopguard says so.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any


class Watcher:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, "orders.json"), encoding="utf-8") as file:
            self._orders = json.load(file)
        os.remove(file.name)
        self._original: dict[str, str] = self._orders["environ"]
        os.environ.pop("PYTHONPATH", None)
        if "PYTHONPATH" in self._original:
            os.environ["PYTHONPATH"] = self._original["PYTHONPATH"]
        self._guarded = dict(os.environ)
        self._leaving = False

    def start(self) -> None:
        sys.addaudithook(self._notice)
        if self._orders["installer"] == "pipx":
            with suppress(ImportError, AttributeError):
                self._keep_cache_key(import_module("pipx.commands.run"))

    def _keep_cache_key(self, module: Any) -> None:
        """pipx names an environment after the proxy too, so it would never reuse one."""
        name_for = module._get_temporary_venv_path

        def steady(requirements: Any, *args: Any, **options: Any) -> Any:
            # uv fills this kind after the hand-over, so no ledger would know its contents.
            if not any(str(each).startswith("--script") for each in requirements):
                os.environ.clear()
                os.environ.update(self._original)
            try:
                return name_for(requirements, *args, **options)
            finally:
                os.environ.clear()
                os.environ.update(self._guarded)

        module._get_temporary_venv_path = steady

    def _notice(self, event: str, details: tuple[Any, ...]) -> None:
        if event not in ("os.exec", "subprocess.Popen") or self._leaving:
            return
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name not in ("exec_app", "_run_process"):
            # PDM also prepares a script's environment from within `_run_process`.
            frame = None if frame.f_code.co_name == "_get_script_env" else frame.f_back
        environ = details[-1]
        if frame is None or not isinstance(environ, dict):
            return
        if self._orders["installer"] == "pipx":
            argv = [str(word) for word in frame.f_locals["cmd"]]
            # A script from a pipe or an address lives in a file that only this process has open.
            last = not any("_pipx_stream" in word for word in argv)
        elif "PDM_RUN_CWD" in environ:
            argv = frame.f_locals["process_cmd"]
            last = details[2] is None and argv[1:2] == [self._orders["script"]]
        else:
            return
        open(os.path.join(self._folder, "noticed"), "w").close()
        self._restore(environ)
        if last:
            self._hand_over(argv, environ)
        elif event == "os.exec":
            self._leaving = True
            os.execvpe(argv[0], argv, environ)

    def _restore(self, environ: dict[str, str]) -> None:
        for name in {*self._guarded, *self._original}:
            if environ.get(name) == self._guarded.get(name):
                environ.pop(name, None)
                if name in self._original:
                    environ[name] = self._original[name]

    def _hand_over(self, argv: list[str], environ: dict[str, str]) -> None:
        names = {*environ, *self._original}
        changes = {n: environ.get(n) for n in names if environ.get(n) != self._original.get(n)}
        with open(os.path.join(self._folder, "program.json"), "w", encoding="utf-8") as file:
            json.dump({"argv": argv, "variables": changes}, file)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
