"""A file's reading as JSON, for the cache and for the second process."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

from slopguard.core.model import (
    Access,
    ImportStatement,
    Include,
    Level,
    Location,
    LockedFile,
    Problem,
    Reading,
    Requirement,
)

_NOTHING = Reading()
_NO_IGNORES: frozenset[str] = frozenset()
_RECORDS: dict[str, Callable[..., object]] = {
    "mentions": Requirement,
    "workspace_sources": Requirement,
    "includes": Include,
    "problems": Problem,
}
_location_fields = attrgetter(*(field.name for field in fields(Location) if field.name != "path"))


def pack(reading: Reading) -> str:
    """Not for a reading with `code`. The path, which all locations share, is left out."""
    plain = _non_defaults(reading)
    for name in _RECORDS.keys() & plain.keys():
        plain[name] = list(map(_non_defaults, plain[name]))
    if reading.imports:
        plain["imports"] = [
            (
                each.module,
                _location_fields(each.location),
                each.names,
                each.excuse,
                sorted(each.ignores),
                [_non_defaults(use) for use in each.uses],
            )
            for each in reading.imports
        ]
    return json.dumps(plain)


def unpack(packed: str, path: str) -> Reading | None:
    """None for anything that `pack` did not write."""
    if packed == "{}":
        return _NOTHING
    try:
        plain = json.loads(packed)
        return Reading(**{name: _members(name, each, path) for name, each in plain.items()})
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _members(name: str, members: list[Any], path: str) -> Any:
    """One field of a reading, from its JSON."""
    if name == "imports":
        return tuple(
            [
                ImportStatement(
                    module,
                    Location(path, *at),
                    tuple(names),
                    excuse,
                    _ignores(ignores),
                    tuple([_access(use, path) for use in uses]) if uses else (),
                )
                for module, at, names, excuse, ignores, uses in members
            ]
        )
    if name in _RECORDS:
        return tuple([_record(_RECORDS[name], member, path) for member in members])
    return tuple(members)


def _access(values: dict[str, Any], path: str) -> Access:
    values["location"] = Location(path, *values["location"])
    values["path"] = tuple(values["path"])
    values["ignores"] = _ignores(values.get("ignores", []))
    return Access(**values)


def _ignores(rules: list[str]) -> frozenset[str]:
    return frozenset(rules) if rules else _NO_IGNORES


def _record(kind: Callable[..., object], values: dict[str, Any], path: str) -> object:
    for name, value in values.items():
        if name == "location":
            values[name] = Location(path, *value)
        elif name == "ignores":
            values[name] = _ignores(value)
        elif name == "level":
            values[name] = Level(value)
        elif name == "path":
            values[name] = path
        elif name == "files":
            values[name] = tuple(map(LockedFile._make, value))
        elif type(value) is list:
            values[name] = tuple(value)
    return kind(**values)


def _non_defaults(record: Any) -> dict[str, Any]:
    plain = {}
    for name, default in _defaults(record.__class__):
        if (value := getattr(record, name)) != default:
            if name == "location":
                value = _location_fields(value)
            plain[name] = sorted(value) if type(value) is frozenset else value
    return plain


@cache
def _defaults(kind: Any) -> list[tuple[str, object]]:
    return [(field.name, field.default) for field in fields(kind)]
