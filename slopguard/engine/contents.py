"""The last stage of a deep check: modules, names and calls against the real wheels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from slopguard.core.inventory import Inventory
from slopguard.core.model import Coverage, Import, Mention, Name, Use, declarations_among
from slopguard.core.sources import group_by_name
from slopguard.core.wheel import Wheel, WheelError
from slopguard.engine.calls import NO_CHECKER, CallChecker
from slopguard.engine.judging import Judge, Judged
from slopguard.engine.rules.contents import contents, unchecked
from slopguard.engine.wheels import Wheels
from slopguard.evidence.calls import ty
from slopguard.evidence.calls.unpacking import with_stored_texts
from slopguard.evidence.contents.examination import Examiner


def examine_contents(
    inventory: Inventory, judged: dict[Name, Judged], judge: Judge
) -> tuple[Coverage, list[str]]:
    """Add to `judged` what the wheels prove absent. Returns the counts, and notes."""
    named = [each for each in inventory.mentions if not isinstance(each, Use)]
    run = [*named, *inventory.context]
    wheels = Wheels(judge, run, inventory.own)
    checker = CallChecker(wheels, run, judge.settings)
    # A wheel has settled some guesses since the programs were read.
    imports = [each for each in named if isinstance(each, Import)]
    imports += (each for program in inventory.programs for each in program.imports)
    called = checker.found
    if not ty.is_installed():
        called.notes.append(NO_CHECKER)
        imports = []

    def fetch(mentions: Sequence[Mention]) -> dict[Mention, Wheel | WheelError]:
        return with_stored_texts(wheels.wheels_for(mentions, judge.settings.timeout))

    with checker.checking(inventory.programs, imports):
        uses = [each for each in inventory.mentions if isinstance(each, Use)]
        found = Examiner(fetch, declarations_among(run)).examine(uses)

    absences = found.absences | found.suspicions
    flagged = group_by_name([*absences, *found.faults, *called.misuses, *called.faults], run)
    # Under --since, only the use may be new, and the project's other findings are not.
    unreported = {name: group for name, group in flagged.items() if name not in judged}
    cases = judge.cases(unreported, inventory.own)
    for name, group in flagged.items():
        case, raised = judged[name][:2] if name in judged else (cases[name], [])
        case = replace(case, mentions=tuple(dict.fromkeys((*group, *case.mentions))))
        raised = [
            *raised,
            *contents(name, absences, called.misuses),
            *unchecked(name, "modules and names", found.faults),
            *unchecked(name, "calls", called.faults),
        ]
        judged[name] = Judged(case, raised, judge.policy.decide(case, raised))
    is_checked = ty.is_installed() and not (called.faults or found.faults)
    return replace(found.coverage, calls_checked=is_checked), [*found.notes, *called.notes]
