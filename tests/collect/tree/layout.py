"""Builds small trees, and takes stock of them without an index."""

from pathlib import Path

from slopguard.collect.scanning import take_inventory
from slopguard.core.settings import Settings


def write(files, under="."):
    for name, content in files.items():
        path = Path(under, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def repository(files):
    write({".git/HEAD": "", **files})


def inventory(*paths, stdin=None, **settings):
    return take_inventory(paths, Settings(**settings), stdin=stdin)


def names(found):
    return {reference.name for reference in found.mentions}


def imported(found):
    return {each.name: each for each in found.mentions if each.location.kind == "import"}


def paths(found):
    return {reference.location.path for reference in found.mentions}
