"""From paths to the edits that would mend them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from slopguard.cli.fix.edits import Edit
from slopguard.cli.fix.replacements import Left, Replacement, choose
from slopguard.collect.scanning import take_inventory
from slopguard.core.model import Report
from slopguard.core.settings import Settings
from slopguard.engine.check import Engine
from slopguard.evidence.gatherer import Progress
from slopguard.store.disk import UnreadableError


@dataclass
class Plan:
    report: Report
    edits: list[Edit] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)


def plan_fixes(
    paths: Sequence[str], settings: Settings, *, only_certain: bool, progress: Progress | None
) -> Plan:
    found = take_inventory(paths, settings)
    with Engine(settings, progress=progress) as engine:
        report = engine.check(
            found.references, found.problems, context=found.context, own=found.own
        )
        choices = list(choose(report, found.references, engine))
    plan = Plan(report)
    by_path: dict[str, list[Replacement]] = {}
    for choice in choices:
        if isinstance(choice, Left):
            plan.left.append(choice)
        elif only_certain and not choice.certain:
            reason = f"{choice.name} is only a guess: run without --yes to be asked"
            plan.left.append(Left(choice.reference, reason))
        else:
            by_path.setdefault(choice.reference.location.path, []).append(choice)
    for path, replacements in sorted(by_path.items()):
        _plan_file(path, replacements, plan)
    return plan


def _plan_file(path: str, replacements: list[Replacement], plan: Plan) -> None:
    try:
        edit = Edit.open(path)
    except UnreadableError as error:
        plan.left += [Left(each.reference, f"cannot be read: {error}") for each in replacements]
        return
    places = {_place(each): each for each in replacements}
    for _, replacement in sorted(places.items(), reverse=True):
        if reason := edit.add(replacement):
            plan.left.append(Left(replacement.reference, reason))
    if edit.made:
        plan.edits.append(edit)


def _place(replacement: Replacement) -> tuple[int, int, int]:
    at = replacement.reference.location
    return at.cell or 0, at.line, at.column
