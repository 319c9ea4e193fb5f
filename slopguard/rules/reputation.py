"""Age, history and name of a project that nobody vouches for."""

from collections.abc import Iterator

from slopguard.model import Finding, Level, Outcome, Project, Resemblance
from slopguard.phrases import count
from slopguard.rules.case import Case, track_record
from slopguard.rules.vouching import rank_is_void, vouches


def reputation(case: Case) -> Iterator[Finding]:
    facts = case.facts
    if facts.private or facts.answer is None or vouches(case):
        return
    if case.project is None:
        if facts.answer.outcome is Outcome.UNKNOWN:
            yield from _name_of_unknown_age(case, "the project could not be checked")
    elif case.age_days is None:
        yield from _undated(case)
    else:
        yield from _age(case, case.project)
        yield from _name(case, case.project)


def _age(case: Case, project: Project) -> Iterator[Finding]:
    name, limits = case.facts.name, case.thresholds
    record = track_record(project, case.now)
    if rank_is_void(case):
        record += "; its download rank is older than its files, so it may have changed hands"
    young = case.younger_than(limits.young_days)
    if case.younger_than(limits.new_days):
        yield case.finding("new-project", Level.BLOCK, f"{name} is new: {record}")
    elif young:
        yield case.finding("young-project", Level.WARN, f"{name} is young: {record}")
    if case.is_thin:
        weeks = count(project.upload_weeks, "week")
        message = f"{name} has next to no history: {record}, with uploads in only {weeks}"
        yield case.finding("thin", Level.BLOCK if young else Level.WARN, message)


def _name(case: Case, project: Project) -> Iterator[Finding]:
    young = case.younger_than(case.thresholds.young_days)
    if case.facts.lookalike:
        level = Level.BLOCK if young or case.is_thin else Level.WARN
        message = f"{_looks_like(case, case.facts.lookalike)}; {track_record(project, case.now)}"
        yield case.finding("lookalike", level, message)


def _undated(case: Case) -> Iterator[Finding]:
    why = f"{case.facts.index} gives no upload dates"
    suspicions = list(_name_of_unknown_age(case, why))
    message = f"the age of {case.facts.name} is unknown: {why}"
    yield from suspicions or [case.finding("age-unknown", Level.WARN, message)]


def _name_of_unknown_age(case: Case, why: str) -> Iterator[Finding]:
    if case.facts.lookalike:
        message = f"{_looks_like(case, case.facts.lookalike)}, and {why}"
        yield case.finding("lookalike", Level.UNVERIFIED, message)


def _looks_like(case: Case, resemblance: Resemblance) -> str:
    return (
        f"{case.facts.name} looks like {resemblance.target}, "
        f"number {resemblance.rank:,} by downloads ({resemblance.how})"
    )
