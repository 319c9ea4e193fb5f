"""The stage of a check that has the files of some releases read for what they do unasked."""

from collections.abc import Sequence

from slopguard.core.behaviour import Behaviour
from slopguard.core.model import Inspection, Name
from slopguard.engine.rules.behaviour import Wanted, settled_release
from slopguard.engine.rules.case import Case
from slopguard.evidence.gathering import Evidence


def with_readings(
    compared: Sequence[Wanted], entire: Sequence[Wanted], evidence: Evidence
) -> dict[Name, Case]:
    """Their cases, with what the `compared` add and all that the `entire` do."""
    asked = [
        *(("added", each, _comparisons(each)) for each in compared),
        *(("behaviour", each, _whole_readings(each)) for each in entire),
    ]
    found = evidence.behaviour({one for _, _, inspections in asked for one in inspections})
    cases: dict[Name, Case] = {}
    for fact, (case, release, _), inspections in asked:
        readings = [reading for each in inspections for reading in found[each]]
        if not any(each.settled for each in inspections):
            readings = list(map(_only_what_runs, readings))
        case = cases.get(case.facts.name, case)
        known = {**getattr(case.facts, fact), release.version: tuple(dict.fromkeys(readings))}
        cases[case.facts.name] = case.with_facts(**{fact: known})
    return cases


def _comparisons(wanted: Wanted) -> list[Inspection]:
    case, release, files = wanted
    assert case.project is not None
    settled = settled_release(case, release)
    days = case.thresholds.behaviour_days
    return [
        Inspection(case.project, release, settled, *each, settled_days=days)
        for each in sorted(files)
    ]


def _whole_readings(wanted: Wanted) -> list[Inspection]:
    """Of one file for each lock: all of them would cost too much in every scan."""
    case, release, files = wanted
    assert case.project is not None
    return [Inspection(case.project, release, None, *each.narrowed()) for each in sorted(files)]


def _only_what_runs(reading: Behaviour) -> Behaviour:
    """Native code, or the lack of a wheel, tells something only if it is a change."""
    return reading._replace(acts=tuple(act for act in reading.acts if act.trigger))
