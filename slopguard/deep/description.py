"""The signatures and members of a dotted name, for a model that asks before it writes a call."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.collect.requirement_sets import project_python
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Code, Inventory
from slopguard.core.model import Name
from slopguard.deep import ty
from slopguard.deep.arguments import signature_in, signature_of
from slopguard.deep.checking import inspection
from slopguard.deep.environments import CallChecker, ImportedWheel
from slopguard.deep.findings import is_plain, removal_remark
from slopguard.deep.sources import Environment, Function, Sources
from slopguard.deep.ty import Position
from slopguard.engine.judging import Judge
from slopguard.engine.wheels import Wheels
from slopguard.index.replies import Wheel, WheelError
from slopguard.store.disk import find_root

# `Client.chat.create` means what an instance has.
_PRELUDE = """\
from typing import overload
@overload
def instance[T](of: type[T]) -> T: ...
@overload
def instance[T](of: T) -> T: ...
def instance(of): ...
"""
_MOST_MEMBERS = 500
_HIDDEN = "(*args, **kwargs)"

_NOT_IN_THE_TEXT = "the wheel's text does not show it: it is missing, or is made at run time"
_TYPE_UNKNOWN = "it may well exist: the type of what stands before it cannot be told"


class _Description(NamedTuple):
    found: int
    """How many parts of the name were found. The rest of this is about those."""
    signatures: list[str]
    members: list[str]


def describe_symbol(parts: Sequence[str], inventory: Inventory, judge: Judge) -> dict[str, Any]:
    """The inventory's first mention imports the symbol. Raises UsageError if it cannot be told."""
    symbol, settings = ".".join(parts), judge.settings
    mention, run = inventory.mentions[0], [*inventory.mentions, *inventory.context]
    wheels = Wheels(judge, run, inventory.own)
    wheel = wheels.wheels_for([mention], settings.timeout)[mention]
    if isinstance(wheel, WheelError):
        hint = "" if wheel.transient else "; give a module's full name, not an alias"
        raise UsageError(f"{symbol} cannot be described: {wheel}{hint}")
    checker = CallChecker(wheels, run, settings)
    python = project_python(Path.cwd(), find_root(Path.cwd())).version
    environment = checker.environment({mention.name: ImportedWheel(mention, wheel)}, python)
    if not (modules := _modules_among(parts, wheel)):
        raise UsageError(f"{mention.name} {wheel.version} has no module {parts[0]}")
    for fault in checker.faults.values():
        raise UsageError(f"{symbol} cannot be described: {fault}")
    parts, remark = _before_removal(parts, modules, mention.name, wheel.version)
    try:
        found = _ask_ty(parts, modules, environment, checker.deadline())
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


def _modules_among(parts: Sequence[str], wheel: Wheel) -> int:
    """How many leading parts name a module of the wheel."""
    for length in range(len(parts), 0, -1):
        stem = "/".join(parts[:length])
        if any(path.startswith((f"{stem}/", f"{stem}.")) for path in wheel.paths):
            return length
    return 0


def _before_removal(
    parts: Sequence[str], modules: int, project: Name, version: str
) -> tuple[Sequence[str], str]:
    for position in range(modules, len(parts)):
        for owner in (".".join(parts[:position]), parts[position - 1]):
            if remark := removal_remark(project, version, owner, parts[position]):
                return parts[:position], remark
    return parts, ""


def _ask_ty(
    parts: Sequence[str], modules: int, environment: Environment, deadline: float
) -> _Description:
    """The first `modules` parts name a module. Raises CheckerError."""
    expressions = [".".join(parts[:modules])]
    for part in parts[modules:]:
        owner = f"instance({expressions[-1]})" if expressions[1:] else expressions[0]
        expressions.append(f"{owner}.{part}")
    # In functions of their own, since nothing after a call that cannot return is analysed.
    probes = [f"lambda: {each}()" for each in expressions]
    probes += [f"lambda: instance({each}).x" for each in expressions]
    probes[len(expressions)] = f"lambda: {expressions[0]}.x"
    head = f"{_PRELUDE}import {expressions[0]}\n"
    code = Code("", ("probe.py",), head + "\n".join(probes))
    with inspection([code], (), environment, deadline) as work:

        def end_of(probe: int, back: int) -> Position:
            line = head.count("\n") + probe + 1
            return Position(next(iter(work.checked)), line, len(probes[probe]) - back)

        server, last = work.sources.ty, 0
        while last + 1 < len(expressions) and server.declarations(end_of(last + 1, 3)):
            last += 1
        forms = [str(signature_in(each)) for each in server.signatures(end_of(last, 1))]
        if forms == [_HIDDEN]:
            forms = _written_forms(work.sources, end_of(last, 3))
        names = server.members(end_of(len(expressions) + last, 1))
    members = sorted({each for each in names if is_plain(each) and not each.startswith("_")})
    return _Description(modules + last, list(dict.fromkeys(forms)), members[:_MOST_MEMBERS])


def _written_forms(sources: Sources, at: Position) -> list[str]:
    """From the `def`, where a decorator without annotations hides it from ty."""
    return [
        str(signature_of(each, bound=each.is_method))
        for each in sources.definitions(sources.ty.definitions(at))
        if isinstance(each.node, Function)
    ]
