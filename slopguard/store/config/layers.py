"""One source of settings, and how several add up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.store.config import allowlists, data, values
from slopguard.store.config.files import SettingsFile, is_inside


class Layer(NamedTuple):
    origin: str
    """A file, a server, a variable or a flag."""
    values: dict[str, Any]
    """Converted, under keys in snake case."""


def layer_of(file: SettingsFile, keys: values.Converter, *, within: Path | None) -> Layer:
    """With the allowlists that the file includes. A project's paths must lie `within` it."""
    found = file.convert(keys)
    data.locate(found, file, within)
    if "baseline" in found:
        found["baseline"] = _baseline_path(found["baseline"], file, within)
    merged: dict[str, Any] = {}
    for place, entry in enumerate(found.pop("allowlists", ())):
        included = allowlists.include(entry, place, file, within)
        merge(merged, {key: value for key, value in included.items() if value})
    merge(merged, found)
    return Layer(str(file.path), merged)


def merge(merged: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for key, value in layer.items():
        if isinstance(value, tuple):
            merged[key] = merged.get(key, ()) + value
        elif isinstance(value, dict):
            merged[key] = merged.get(key, {}) | value
        else:
            merged[key] = value


def record_origins(origins: dict[str, tuple[str, ...]], layer: Layer) -> None:
    for name, value in named(layer.values):
        if not isinstance(value, tuple):
            origins[name] = (layer.origin,)
        elif value:
            origins[name] = (*origins.get(name, ()), layer.origin)


def named(layer: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each value under the name that people write, such as `thresholds.new-days`."""
    for key, value in layer.items():
        if key in ("rules", "thresholds"):
            yield from ((f"{key}.{k}".replace("_", "-"), each) for k, each in value.items())
        elif key == "import_map":
            yield key.replace("_", "-"), tuple(value)
        else:
            yield key.replace("_", "-"), value


def _baseline_path(entry: str, file: SettingsFile, within: Path | None) -> Path:
    path = file.path.parent / entry
    if "\0" in entry or (within is not None and not is_inside(path, within)):
        raise file.error(f"{values.shown(entry)} lies outside the project", ("baseline",))
    return path
