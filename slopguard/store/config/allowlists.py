"""The lists that ship with slopguard, and those that a settings file includes by path."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

from slopguard.core.model import Name, normalise
from slopguard.store.config import schema
from slopguard.store.config.files import SettingsFile, is_inside, read_file
from slopguard.store.config.values import shown, unknown


@cache
def bundled() -> dict[str, Path]:
    package = Path(__file__).parents[2]
    folder = package / "allowlists"
    if not folder.is_dir():  # An editable install: the lists lie beside the package.
        folder = package.parent / "allowlists"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def lists_holding(module: str) -> tuple[str, ...]:
    """The bundled lists that would excuse this import, given as written or normalised."""
    parts = module.split(".")
    prefixes = (normalise(".".join(parts[:end])) for end in range(1, len(parts) + 1))
    return next((_holders()[prefix] for prefix in prefixes if prefix in _holders()), ())


@cache
def _holders() -> dict[Name, tuple[str, ...]]:
    holders: dict[Name, tuple[str, ...]] = {}
    for name, path in bundled().items():
        for module in {normalise(module) for module in read_file(path).table["modules"]}:
            holders[module] = (*holders.get(module, ()), name)
    return holders


def include(entry: str, place: int, source: SettingsFile, within: Path | None) -> dict[str, Any]:
    """The settings that one entry of `allowlists` adds."""
    key = ("allowlists", place)
    if entry.endswith(".toml") or "/" in entry or "\\" in entry:
        path = source.path.parent / entry
        if "\0" not in entry and within is not None and not is_inside(path, within):
            raise source.error(f"{shown(entry)} lies outside the project", key)
        if not os.path.isfile(path):
            raise source.error(f"there is no file {shown(entry)}", key)
    elif entry in bundled():
        path = bundled()[entry]
    else:
        raise source.error(unknown("list", entry, bundled()), key)
    found = read_file(path).convert(schema.allowlist)
    approvals = tuple(each._replace(origin=str(path)) for each in found.get("allow", ()))
    return {"host_modules": found.get("modules", ()), "allow": approvals}
