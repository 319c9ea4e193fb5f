"""Sources of settings, each with its allowlists, and how they stack, each held to its floor."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.core.model import Level, Name, normalise
from slopguard.core.rules import RULES
from slopguard.core.settings import Denial, Floor, Settings, Thresholds
from slopguard.store.config import schema, values
from slopguard.store.config.files import SettingsFile, label, read_file, stays_inside
from slopguard.store.config.values import shown, unknown

# Every key is in one of these groups, or is a table: a test sees to it.
HIGHER_IS_TIGHTER = {
    *("strict", "cooldown", "index_dates", "json_api", "auto_update", "timeout", "log_days"),
    *("transitive", "deep"),
}
LOWER_IS_TIGHTER = {"cache_hours", "cache_miss_minutes", "local_approvals"}
# Either way has its risk: stale answers or none, a hidden confusion or a disclosed name.
FIXED = {"offline", "check_confusion", "server_url"}
SOURCES = {"index_url", "ranks_url", "malware_url"}
EXCUSES = {"trusted_owners", "trusted_indexes", "exclude", "first_party", "host_modules"}
APPROVING = {"allow"}
# To drop a `private` pattern would disclose its names. `Policy` keeps it from approving them.
FREE = {"deny", "deny_lists", "baseline", "webhook_url", "token", "private"}
AGREED = {"mode"}

_THRESHOLDS_TIGHTER_WHEN_LOWER = {"established_rank", "unmaintained_days"}
_COOLDOWN_THRESHOLDS = ("fresh_days", "provenance_days", "behaviour_days")
_HARM_RULES = ("malicious", "quarantined")
# With less, no index could answer, and a quarantine would go unseen.
_LEAST_PROJECT_TIMEOUT = 1.0


class Layer(NamedTuple):
    origin: str
    """A file, a server, a variable or a flag."""
    values: dict[str, Any]
    """Converted, under keys in snake case."""


class Stack:
    """Add the policies first."""

    def __init__(self) -> None:
        self._merged: dict[str, Any] = {}
        self._policy: dict[str, Any] = {}
        self._policies: list[str] = []
        self._modes: dict[str, str] = {}
        """By policy, the mode that it wants."""
        self._deniers: dict[str, str] = {}
        self._origins: dict[str, tuple[str, ...]] = {}
        self._overruled: list[tuple[str, str]] = []
        self._not_for_projects: list[tuple[str, str]] = []
        self._project_files: list[str] = []
        self._without_project: Settings | None = None

    def add_policies(self, peers: Sequence[Layer]) -> None:
        """Peers have the same authority, so each one's approvals count under the others."""
        may_approve = self._policy.get("local_approvals", True)
        for layer in map(self._take_mode, peers):
            kept = _held_to(self._policy, layer.values)
            if may_approve and "allow" in layer.values:
                kept["allow"] = layer.values["allow"]
            self._overruled += _left_out(layer, kept)
            self._drop_repeats(kept)
            sources = _denial_sources(kept["deny"], kept.get("deny_lists", ()))
            self._deniers = dict.fromkeys(sources, layer.origin) | self._deniers
            self._policies.append(layer.origin)
            merge(self._policy, kept)
            self._take(Layer(layer.origin, kept))

    def add_personal(self, layer: Layer) -> None:
        self._take(self._under_policy(layer))

    def add_project(self, layer: Layer, personal: Settings) -> None:
        layer = self._under_policy(layer)
        kept = _held_to_user(personal, layer.values)
        self._not_for_projects += _left_out(layer, kept)
        self._project_files.append(layer.origin)
        if any(value not in ((), {}) for value in kept.values()):
            self._without_project = personal
        self._take(Layer(layer.origin, kept))

    def settings(self, root: Path, stale: str) -> Settings:
        merged, personal = dict(self._merged), self._without_project
        denials = _denial_sources(merged.get("deny", ()), merged.get("deny_lists", ()))
        personal_denials = (
            _denial_sources(personal.deny, personal.deny_lists) if personal else denials
        )
        origins, overruled = dict(self._origins), list(self._overruled)
        observing = tuple(origin for origin, mode in self._modes.items() if mode == "observe")
        if len(observing) < len(self._modes):
            overruled += [("mode", origin) for origin in observing]
        elif observing:
            merged["mode"], origins["mode"] = "observe", observing
        floor = Floor(
            policies=tuple(self._policies),
            local_approvals=merged.pop("local_approvals", True),
            levels=self._policy.get("rules", {}),
            strict=self._policy.get("strict", False),
            cooldown=_with_implied(self._policy).get("cooldown", False),
            private=self._policy.get("private", ()),
            exclude=self._policy.get("exclude", ()),
            deniers=self._deniers,
            project_files=tuple(self._project_files),
            project_denials=frozenset(denials - personal_denials),
            offline_by_project=bool(personal and merged.get("offline") and not personal.offline),
            overruled=tuple(overruled),
            not_for_projects=tuple(self._not_for_projects),
            stale=stale,
        )
        merged["thresholds"] = Thresholds(**merged.get("thresholds", {}))
        fields = {schema.FIELD_NAMES.get(key, key): value for key, value in merged.items()}
        fields["may_fetch_data"] = not merged.get("offline") or floor.offline_by_project
        return Settings(root=root, floor=floor, origins=origins, without_project=personal, **fields)

    def _take_mode(self, policy: Layer) -> Layer:
        """A policy that states no mode enforces, unless it names a server and so leaves it open."""
        rest = dict(policy.values)
        if mode := rest.pop("mode", None if "server_url" in rest else "enforce"):
            self._modes[policy.origin] = mode
        return Layer(policy.origin, rest)

    def _under_policy(self, layer: Layer) -> Layer:
        kept = _held_to(self._policy, layer.values)
        if self._policy:
            self._overruled += _left_out(layer, kept)
        return Layer(layer.origin, kept)

    def _take(self, layer: Layer) -> None:
        merge(self._merged, layer.values)
        _record_origins(self._origins, layer)

    def _drop_repeats(self, kept: dict[str, Any]) -> None:
        """A server may hand out the very file that this machine has."""
        denied = {(each.name, each.versions) for each in self._policy.get("deny", ())}
        denials = kept.get("deny", ())
        kept["deny"] = tuple(each for each in denials if (each.name, each.versions) not in denied)
        approved = {each._replace(origin="") for each in self._policy.get("allow", ())}
        approvals = kept.get("allow", ())
        kept["allow"] = tuple(a for a in approvals if a._replace(origin="") not in approved)


def layer_of(file: SettingsFile, keys: values.Converter, *, within: Path | None) -> Layer:
    """With the allowlists that the file includes. A project's paths must lie `within` it."""
    found = file.convert(keys)
    schema.locate(found, file, within)
    if "baseline" in found:
        found["baseline"] = _baseline_path(found["baseline"], file, within)
    merged: dict[str, Any] = {}
    for place, entry in enumerate(found.pop("allowlists", ())):
        included = _include(entry, place, file, within)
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


def _include(entry: str, place: int, source: SettingsFile, within: Path | None) -> dict[str, Any]:
    """The settings that one entry of `allowlists` adds."""
    key = ("allowlists", place)
    if entry.endswith(".toml") or "/" in entry or "\\" in entry:
        path = source.path.parent / entry
        if "\0" not in entry and within is not None and not stays_inside(path, within):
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


def _record_origins(origins: dict[str, tuple[str, ...]], layer: Layer) -> None:
    for name, value in _named(layer.values):
        if not isinstance(value, tuple):
            origins[name] = (layer.origin,)
        elif value:
            origins[name] = (*origins.get(name, ()), layer.origin)


def _named(layer: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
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
    if "\0" in entry or (within is not None and not stays_inside(path, within)):
        raise file.error(f"{shown(entry)} lies outside the project", ("baseline",))
    return path


def _held_to(policy: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """The part of the layer that does not loosen the policy."""
    return _held(_with_implied(policy), layer) if policy else dict(layer)


def _held_to_user(personal: Settings, layer: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a project's layer that neither hides known harm nor discloses a name."""
    floor = {
        "rules": {rule: personal.levels.get(rule, RULES[rule].level) for rule in _HARM_RULES},
        "check_confusion": personal.check_confusion,
        "cache_hours": personal.cache_hours,
        "cache_miss_minutes": personal.cache_miss_minutes,
        "timeout": min(personal.timeout, _LEAST_PROJECT_TIMEOUT),
    }
    return _held(floor, layer)


def _held(floor: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in layer.items():
        if key not in floor:
            kept[key] = value
        elif isinstance(value, dict):
            kept[key] = {
                name: each
                for name, each in value.items()
                if name not in floor[key] or _entry_holds(key, name, each, floor[key][name])
            }
        elif _holds(key, value, floor):
            kept[key] = value
    return kept


def _with_implied(policy: Mapping[str, Any]) -> dict[str, Any]:
    """A demand would mean nothing if its limits could be moved, or its files left unread."""
    floor = dict(policy)
    is_closed = policy.get("local_approvals") is False
    limits = Thresholds()._asdict()
    if is_closed or any(policy.get("rules", {}).values()):
        floor = {"index_dates": True, "json_api": True, "exclude": (), "transitive": True} | floor
    elif policy.get("cooldown"):
        floor = {"index_dates": True} | floor
        limits = {name: limits[name] for name in _COOLDOWN_THRESHOLDS}
    else:
        limits = {}
    floor["thresholds"] = limits | policy.get("thresholds", {})
    if policy.get("strict"):
        floor = {"exclude": (), "transitive": True} | floor
    if is_closed:
        floor = {"cooldown": True, "trusted_owners": (), "allow": ()} | floor
    held_rules = RULES if is_closed else (*_HARM_RULES, "unreachable")
    floor["rules"] = {name: RULES[name].level for name in held_rules} | policy.get("rules", {})
    return floor


def _holds(key: str, value: Any, floor: Mapping[str, Any]) -> bool:
    stated = floor[key]
    if key in HIGHER_IS_TIGHTER:
        return bool(value >= stated)
    if key in LOWER_IS_TIGHTER:
        return bool(value <= stated)
    if key in SOURCES:  # People may add their own credentials to the address.
        return label(value).rstrip("/") == label(stated).rstrip("/")
    if key in EXCUSES:
        return set(value) <= set(stated)
    if key in APPROVING:
        return floor.get("local_approvals") is not False
    return key in FREE or bool(value == stated)


def _entry_holds(table: str, name: str, value: Any, stated: Any) -> bool:
    if table == "rules":
        return _severity(value) >= _severity(stated)
    if table == "thresholds":
        return bool(value <= stated if name in _THRESHOLDS_TIGHTER_WHEN_LOWER else value >= stated)
    return bool(value == stated)


def _severity(level: Level | None) -> int:
    return -1 if level is None else level.severity


def _left_out(layer: Layer, kept: dict[str, Any]) -> list[tuple[str, str]]:
    """The name and origin of each setting that was not kept."""
    left = dict(_named(kept))
    return [
        (name, layer.origin)
        for name, value in _named(layer.values)
        if value != () and (name not in left or left[name] != value)
    ]


def _denial_sources(denials: Sequence[Denial], lists: Sequence[str]) -> set[str]:
    return {*(each.source for each in denials), *map(label, lists)}
