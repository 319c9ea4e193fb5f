"""A rough list of a body of code's classes, and of the attributes that it sets on other objects.

It is made by patterns, since parsing whole wheels would take too long. It can only quiet a finding.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slopguard.core.errors import UsageError
from slopguard.evidence.calls.sources import text_of
from slopguard.evidence.calls.unpacking import Library
from slopguard.store.atomic import write_atomically

LISTED_NAME = "?"
"""Stands for an attribute whose name is in a variable, and so is probably written somewhere."""
BUILT_NAME = "*"
"""Stands for one whose name is computed."""

_CLASS = re.compile(r"class (\w++)(?:\[[^\]\n]{0,200}+\])?(?:\(([^():]{0,1000}+))?")
_ASSIGNED = re.compile(r"\n[ \t]*+(?:\w++\.(?=\w++\.))*+(?!self\.)(\w++)\.(\w++) ?=(?!=)")
_SET_BY_NAME = re.compile(r"""setattr\(\s*+(?:\w++\.)*+(\w++),\s*+(?:["'](\w++)["'],|(\w++),)?""")
_LAST_WORD = re.compile(r"\b\w++(?![.=])")


class Census(NamedTuple):
    classes: list[tuple[str, str, list[str]]]
    """Each with its file, and the names of its bases."""
    assigned: dict[str, list[str]]
    """By attribute, the names of the objects that it is set on."""


def census_of(files: Iterable[tuple[str, str]]) -> Census:
    classes = []
    assigned: dict[str, set[str]] = defaultdict(set)
    for path, text in files:
        for name, bases in _CLASS.findall(text):
            classes.append((name, path, _LAST_WORD.findall(bases)))
        for owner, attribute in _ASSIGNED.findall(f"\n{text}"):
            assigned[attribute].add(owner)
        for owner, attribute, variable in _SET_BY_NAME.findall(text):
            assigned[attribute or (LISTED_NAME if variable else BUILT_NAME)].add(owner)
    return Census(classes, {attribute: sorted(owners) for attribute, owners in assigned.items()})


def census_of_library(library: Library) -> Census:
    """Paths are from the library's `site`. It is kept beside the text."""
    stored = library.folder / "census-1.json"
    with suppress(OSError, ValueError, TypeError):
        return Census(*json.loads(stored.read_bytes()))
    paths = [path for path in library.site.rglob("*.py*") if path.suffix != ".typed"]
    census = census_of((_inside(library, path), text_of(path)) for path in paths)
    with suppress(UsageError):
        write_atomically(stored, json.dumps(census).encode())
    return census


def _inside(library: Library, path: Path) -> str:
    return "/".join(path.parts[len(library.site.parts) :])
