"""`poetry run pip install ...`: the environment's own pip comes before any shim on PATH."""

import re
import sys
from collections.abc import Sequence
from importlib import import_module

from slopguard.gate.run import INSTALLERS


def is_install(words: Sequence[str]) -> bool:
    name = _installer(words)
    return name in INSTALLERS and import_module(INSTALLERS[name]).fetches(name, words[1:])


def through_gate(words: Sequence[str]) -> list[str]:
    return [sys.executable, "-P", "-m", "slopguard", _installer(words), *words[1:]]


def _installer(words: Sequence[str]) -> str:
    return re.sub(r"^(pip|python)3(\.\d+)?$", r"\1", words[0]) if words else ""
