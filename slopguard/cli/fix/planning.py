"""From paths to the edits that would mend them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from slopguard.cli.fix.edits import FileFix
from slopguard.cli.fix.replacements import Left, Replacement, choose
from slopguard.collect.scanning import take_inventory
from slopguard.core.model import Progress, Report
from slopguard.core.settings import Settings
from slopguard.session import Session
from slopguard.store.disk import UnreadableError


@dataclass
class FixPlan:
    report: Report
    edits: list[FileFix] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)


def plan_fixes(
    paths: Sequence[str], settings: Settings, *, only_certain: bool, progress: Progress | None
) -> FixPlan:
    found = take_inventory(paths, replace(settings, deep=False))
    with Session(settings, progress=progress) as session:
        report = session.check(found)
        choices = list(choose(report, found.mentions, session))
    plan = FixPlan(report)
    by_path: dict[str, list[Replacement]] = {}
    for choice in choices:
        if isinstance(choice, Left):
            plan.left.append(choice)
        elif only_certain and not choice.certain:
            reason = f"{choice.name} is only a guess: run without --yes to be asked"
            plan.left.append(Left(choice.mention, reason))
        else:
            by_path.setdefault(choice.mention.location.path, []).append(choice)
    for path, replacements in sorted(by_path.items()):
        _plan_file(path, replacements, plan)
    return plan


def _plan_file(path: str, replacements: list[Replacement], plan: FixPlan) -> None:
    try:
        edit = FileFix.open(path)
    except UnreadableError as error:
        plan.left += [Left(each.mention, f"cannot be read: {error}") for each in replacements]
        return
    places = {_place(each): each for each in replacements}
    for _, replacement in sorted(places.items(), reverse=True):
        if reason := edit.add(replacement):
            plan.left.append(Left(replacement.mention, reason))
    if edit.made:
        plan.edits.append(edit)


def _place(replacement: Replacement) -> tuple[int, int, int]:
    at = replacement.mention.location
    return at.cell or 0, at.line, at.column
