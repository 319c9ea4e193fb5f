"""Builds `Settings`: defaults, the user's file, the project's files, the environment, flags."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slopguard.core.errors import UsageError
from slopguard.core.settings import Settings, Thresholds
from slopguard.store.config import allowlists, data, schema, values
from slopguard.store.config.files import (
    SettingsFile,
    is_inside,
    project_files,
    read_file,
    user_path,
)
from slopguard.store.root import find_root


def _switch(value: str) -> bool:
    word = value.lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise values.expected("1 or 0", value)
    return word in ("1", "true", "yes", "on")


_ENVIRONMENT: dict[str, tuple[str, values.Converter]] = {
    "SLOPGUARD_INDEX_URL": ("index_url", values.address),
    "SLOPGUARD_SERVER_URL": ("server_url", values.server_address),
    "SLOPGUARD_TOKEN": ("token", values.token),
    "SLOPGUARD_RANKS_URL": ("ranks_url", data.source_from_here),
    "SLOPGUARD_MALWARE_URL": ("malware_url", data.source_from_here),
    "SLOPGUARD_AUTO_UPDATE": ("auto_update", _switch),
    "SLOPGUARD_COOLDOWN": ("cooldown", _switch),
    "SLOPGUARD_STRICT": ("strict", _switch),
    "SLOPGUARD_OFFLINE": ("offline", _switch),
}


def load_settings(
    start: Path | None = None,
    *,
    index_url: str | None = None,
    ranks_url: str | None = None,
    malware_url: str | None = None,
    offline: bool = False,
    strict: bool = False,
    deep: bool = False,
    project: bool = True,
    policy: Mapping[str, Any] | None = None,
) -> Settings:
    """With `project` false, the project's own file is not even opened."""
    folder = Path(os.path.abspath(start or _working_folder()))
    if not os.path.isdir(folder):
        folder = folder.parent
    root = find_root(folder)
    if not folder.is_relative_to(root):
        folder = folder.resolve()

    merged: dict[str, Any] = {}
    if os.path.exists(user_path()):
        _add_file(merged, read_file(user_path()), schema.user_settings, within=None)
    for own in project_files(folder, root) if project else ():
        _add_file(merged, own, schema.project_settings, within=root)
    if policy:
        _merge(merged, schema.user_settings(dict(policy)))
    for variable, (field, convert) in _ENVIRONMENT.items():
        if value := os.environ.get(variable, "").strip():
            merged[field] = _converted(variable, convert, value)
    if index_url is not None:
        merged["index_url"] = _converted("--index-url", values.address, index_url)
    if ranks_url is not None:
        merged["ranks_url"] = _converted("--ranks-url", data.source_from_here, ranks_url)
    if malware_url is not None:
        merged["malware_url"] = _converted("--malware-url", data.source_from_here, malware_url)
    flags = {"offline": offline, "strict": strict, "deep": deep}
    merged |= {flag: True for flag, on in flags.items() if on}

    merged["thresholds"] = Thresholds(**merged.get("thresholds", {}))
    return Settings(root=root, **{schema.FIELD_NAMES.get(k, k): v for k, v in merged.items()})


def start_for(targets: Sequence[str]) -> Path:
    """Where to look for settings: here, unless the one target is a project elsewhere or below."""
    here = _working_folder()
    if len(targets) == 1 and targets[0] != "-" and os.path.exists(targets[0]):
        target = Path(os.path.abspath(targets[0]))
        if not target.is_relative_to(here):
            return target
        # Not another repository's checkout that lies here: nobody has chosen its settings.
        if os.path.isdir(target) and find_root(target) == find_root(here):
            return target
    return here


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise UsageError("the working folder no longer exists") from None


def _converted(source: str, convert: values.Converter, value: str) -> Any:
    try:
        return convert(value)
    except values.Invalid as fault:
        raise UsageError(f"{source}: {fault}") from None


def _add_file(
    merged: dict[str, Any], file: SettingsFile, keys: values.Converter, *, within: Path | None
) -> None:
    found = file.convert(keys)
    data.locate(found, file, within)
    if "baseline" in found:
        found["baseline"] = _baseline_path(found["baseline"], file, within)
    for place, entry in enumerate(found.pop("allowlists", ())):
        _merge(merged, allowlists.include(entry, place, file, within))
    _merge(merged, found)


def _baseline_path(entry: str, file: SettingsFile, within: Path | None) -> Path:
    path = file.path.parent / entry
    if "\0" in entry or (within is not None and not is_inside(path, within)):
        raise file.error(f"{values.shown(entry)} lies outside the project", ("baseline",))
    return path


def _merge(merged: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for key, value in layer.items():
        if isinstance(value, tuple):
            merged[key] = merged.get(key, ()) + value
        elif isinstance(value, dict):
            merged[key] = merged.get(key, {}) | value
        else:
            merged[key] = value
