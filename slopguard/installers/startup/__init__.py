"""Code that runs at the start of other Pythons."""

import os
import sys
from collections.abc import Mapping

FOLDER = os.path.dirname(__file__)
REROUTE = "SLOPGUARD_REROUTE"


def rerouting_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """With these, a Python program sends the installers that it starts through the gate."""
    paths = filter(None, [environ.get("PYTHONPATH")])
    if FOLDER not in environ.get("PYTHONPATH", "").split(os.pathsep):
        paths = filter(None, [FOLDER, *paths])
    return {"PYTHONPATH": os.pathsep.join(paths), REROUTE: sys.executable}
