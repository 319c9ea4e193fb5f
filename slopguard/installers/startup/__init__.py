"""Code that runs at the start of other Pythons."""

import os
import re
import sys
from collections.abc import Mapping, Sequence

FOLDER = os.path.dirname(__file__)
REROUTE = "SLOPGUARD_REROUTE"
_IGNORES_PYTHONPATH = re.compile(rb"#!(/\S*python[\d.]*) -(?=\w*[EI])\w*+\s*")


def rerouting_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """With these, a Python program sends the installers that it starts through the gate."""
    paths = filter(None, [environ.get("PYTHONPATH")])
    if FOLDER not in environ.get("PYTHONPATH", "").split(os.pathsep):
        paths = filter(None, [FOLDER, *paths])
    return {"PYTHONPATH": os.pathsep.join(paths), REROUTE: sys.executable}


def with_rerouting(
    command: Sequence[str], environ: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """How to start a Python script with the rerouting, even one that ignores PYTHONPATH."""
    variables = {**environ, **rerouting_variables(environ)}
    if interpreter := isolated_interpreter(command[0]):
        # The user's entries are still for its children alone.
        variables |= {"PYTHONPATH": FOLDER, "SLOPGUARD_PYTHONPATH": variables["PYTHONPATH"]}
    return [*interpreter, *command], variables


def isolated_interpreter(script: str) -> Sequence[str]:
    """The script's Python, if its first line says to ignore PYTHONPATH, as pipx's apps do."""
    with open(script, "rb") as file:
        found = _IGNORES_PYTHONPATH.fullmatch(file.readline(4096))
    return [os.fsdecode(found[1])] if found else []
