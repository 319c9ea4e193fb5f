"""Takes over the program that pipx or PDM is about to start. See startup/sitecustomize.py."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from slopguard.gate.installer import Step

_IGNORES_PYTHONPATH = re.compile(rb"#!(/\S*python[\d.]*) -(?=\w*[EI])\w*+\s*")


class Handover:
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
        interpreter = _deaf_interpreter(step.argv[0])
        paths = [str(Path(__file__).with_name("startup"))]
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


def _deaf_interpreter(script: str) -> Sequence[str]:
    """The script's Python, if its first line says to ignore PYTHONPATH, as pipx's apps do."""
    with open(script, "rb") as file:
        found = _IGNORES_PYTHONPATH.fullmatch(file.readline(4096))
    return [os.fsdecode(found[1])] if found else []
