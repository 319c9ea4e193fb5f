"""A symbol's real signature or members, at the version that the project would get."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from slopguard.collect.project_python import project_python
from slopguard.collect.scanning import take_inventory
from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.core.settings import Settings
from slopguard.core.wheel import Wheel, WheelError
from slopguard.engine.calls import NO_CHECKER, CallChecker
from slopguard.engine.wheels import Wheels
from slopguard.evidence.calls import describing, ty
from slopguard.evidence.contents.removals import removal_of
from slopguard.session import Session
from slopguard.store.root import find_root

_NOT_IN_THE_TEXT = "the wheel's text does not show it: it is missing, or is made at run time"
_TYPE_UNKNOWN = "it may well exist: the type of what stands before it cannot be told"


def describe(parts: Sequence[str], settings: Settings) -> dict[str, Any]:
    """Raises UsageError if it cannot be told."""
    if not ty.is_installed():
        raise UsageError(NO_CHECKER)
    symbol, settings = ".".join(parts), replace(settings, deep=False, transitive=False)
    inventory = take_inventory(["-"], settings, stdin=f"import {symbol}\n".encode())
    if not inventory.mentions:
        raise UsageError(f"{symbol} is not of a third-party project")
    with Session(settings) as session:
        inventory = session.resolve_imports(inventory)
        mention, run = inventory.mentions[0], [*inventory.mentions, *inventory.context]
        wheels = Wheels(session.judge, run, inventory.own)
        wheel = wheels.wheels_for([mention], settings.timeout)[mention]
        if isinstance(wheel, WheelError):
            hint = "" if wheel.transient else "; give a module's full name, not an alias"
            raise UsageError(f"{symbol} cannot be described: {wheel}{hint}")
        checker = CallChecker(wheels, run, settings)
        python = project_python(Path.cwd(), find_root(Path.cwd())).version
        environment = checker.environment({mention.name: wheel}, {mention.name: mention}, python)
    if not (modules := _modules_among(parts, wheel)):
        raise UsageError(f"{mention.name} {wheel.version} has no module {parts[0]}")
    for fault in checker.found.faults.values():
        raise UsageError(f"{symbol} cannot be described: {fault}")
    parts, remark = _before_removal(parts, modules, mention.name, wheel.version)
    try:
        found = describing.describe(parts, modules, environment, checker.deadline())
    except ty.CheckerError as error:
        raise UsageError(f"{symbol} cannot be described: {error}") from None
    described = ".".join(parts[: found.found])
    if described != symbol and not remark:
        remark = _NOT_IN_THE_TEXT if found.members else _TYPE_UNKNOWN
    return {
        "symbol": symbol,
        "project": mention.name,
        "version": wheel.version,
        "found": described == symbol,
        "described": described,
        "signatures": found.signatures,
        "members": found.members,
        "remark": remark,
    }


def _before_removal(
    parts: Sequence[str], modules: int, project: Name, version: str
) -> tuple[Sequence[str], str]:
    for position in range(modules, len(parts)):
        for owner in (".".join(parts[:position]), parts[position - 1]):
            if removal := removal_of(project, version, owner, parts[position]):
                return parts[:position], removal.remark
    return parts, ""


def _modules_among(parts: Sequence[str], wheel: Wheel) -> int:
    """How many leading parts name a module of the wheel."""
    for length in range(len(parts), 0, -1):
        stem = "/".join(parts[:length])
        if any(path.startswith((f"{stem}/", f"{stem}.")) for path in wheel.paths):
            return length
    return 0
