"""Tells cached results of this installation's code from those of any other."""

import hashlib
import locale
import os
import sys
from contextlib import suppress
from functools import cache

import stdlibs

import slopguard


@cache
def code_version(*parts: str) -> str:
    """Differs after an upgrade, an edit to these files and folders of the package, or any install
    beside the libraries that it uses."""
    package = os.path.dirname(slopguard.__file__)
    paths = [os.path.join(package, part) for part in parts]
    facts: list[object] = [slopguard.__version__, sys.version, locale.getencoding()]
    with suppress(OSError):
        facts.append(os.stat(os.path.dirname(os.path.dirname(stdlibs.__file__))).st_mtime_ns)
    for path in paths:
        with suppress(OSError):
            if "." in os.path.basename(path):
                status = os.stat(path)
                facts += path, status.st_mtime_ns, status.st_ctime_ns, status.st_size
            else:
                names = sorted(name for name in os.listdir(path) if name != "__pycache__")
                paths += [os.path.join(path, name) for name in names]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
