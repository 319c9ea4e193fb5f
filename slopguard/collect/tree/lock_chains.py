"""Starts a lock's chains at the manifest beside it, where the lock does not name its project."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slopguard.collect.tree.readings import Readings
from slopguard.core.model import Name, Reading, Requirement
from slopguard.store.disk import UnreadableError

_PYPROJECT = {"pyproject.toml": "pyproject"}
_MANIFESTS: dict[str | None, dict[str, str]] = {
    "poetry-lock": _PYPROJECT,
    "pdm-lock": _PYPROJECT,
    "pylock": _PYPROJECT,
    "pixi-lock": {"pixi.toml": "pixi", **_PYPROJECT},
    "conda-lock": {"environment.yml": "conda", "environment.yaml": "conda", **_PYPROJECT},
}


def from_manifest(lock: Reading, format: str | None, folder: Path, readings: Readings) -> Reading:
    if format not in _MANIFESTS or not any(each.chain for each in lock.mentions):
        return lock
    starts: dict[Name, tuple[Name, ...]] = {}
    for name, its_format in _MANIFESTS[format].items():
        with suppress(UnreadableError):  # Whoever reports the manifest says so.
            manifest = readings.read(readings.files.locate(folder / name), its_format)
            for each in manifest.mentions:
                if each.declares and each.location.kind == "requirement":
                    starts[each.name] = manifest.own_projects[:1]
    return replace(lock, mentions=tuple(_restarted(each, starts) for each in lock.mentions))


def _restarted(mention: Requirement, starts: dict[Name, tuple[Name, ...]]) -> Requirement:
    """From the last project on its chain that the manifest requires."""
    chain = mention.chain
    if chain and mention.name in starts:
        return replace(mention, chain=())
    for position in reversed(range(len(chain))):
        if chain[position] in starts:
            return replace(mention, chain=(*starts[chain[position]], *chain[position:]))
    return mention
