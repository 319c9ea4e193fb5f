"""`--deep`: checks the modules, names and calls in a project's code against the real wheels.

A session plugs in two steps: `programs.read_program` while it collects, and `examine_contents`
after the names are judged. No code of the project or of a wheel is run.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from slopguard.core.inventory import Inventory, group_by_name
from slopguard.core.model import (
    Coverage,
    Finding,
    Import,
    Level,
    Location,
    Mention,
    Name,
    Use,
    declarations_among,
)
from slopguard.deep import ty
from slopguard.deep.environments import NO_CHECKER, CallChecker
from slopguard.deep.examination import Examiner
from slopguard.deep.unpacking import with_stored_texts
from slopguard.engine.judging import Judge, Judged
from slopguard.engine.wheels import Wheels
from slopguard.index.replies import Wheel, WheelError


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
    if not ty.is_installed():
        checker.notes.append(NO_CHECKER)
        imports = []

    def fetch(mentions: Sequence[Mention]) -> dict[Mention, Wheel | WheelError]:
        return with_stored_texts(wheels.wheels_for(mentions, judge.settings.timeout))

    with checker.checking(inventory.programs, imports):
        uses = [each for each in inventory.mentions if isinstance(each, Use)]
        found = Examiner(fetch, declarations_among(run)).examine(uses)

    findings: list[tuple[Mention, Finding]] = [
        *((use, each.finding(use)) for use, each in found.absences.items()),
        *((at, each.finding()) for at, each in checker.misuses.items()),
        *_unchecked("modules and names", found.faults),
        *_unchecked("calls", checker.faults),
    ]
    flagged = group_by_name((mention for mention, _ in findings), run)
    # Under --since, only the use may be new, and the project's other findings are not.
    unreported = {name: group for name, group in flagged.items() if name not in judged}
    cases = judge.cases(unreported, inventory.own)
    for name, group in flagged.items():
        case, raised = judged[name][:2] if name in judged else (cases[name], [])
        case = replace(case, mentions=tuple(dict.fromkeys((*group, *case.mentions))))
        raised = [*raised, *_with_places(name, findings)]
        judged[name] = Judged(case, raised, judge.policy.decide(case, raised))
    is_checked = ty.is_installed() and not (checker.faults or found.faults)
    return found.coverage._replace(calls_checked=is_checked), [*found.notes, *checker.notes]


def _unchecked(what: str, faults: Mapping[Mention, str]) -> Iterator[tuple[Mention, Finding]]:
    for mention, fault in faults.items():
        message = f"the {what} of {mention.name} could not be checked: {fault}"
        yield mention, Finding("unreachable", Level.UNVERIFIED, message)


def _with_places(name: Name, found: Iterable[tuple[Mention, Finding]]) -> Iterator[Finding]:
    """Each of this project's findings once, with all its locations."""
    places: dict[Finding, dict[Location, None]] = {}
    for mention, finding in found:
        if mention.name == name:
            places.setdefault(finding, {})[mention.location] = None
    return (replace(finding, locations=tuple(at)) for finding, at in places.items())
