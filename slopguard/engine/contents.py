"""A person's request to read one release. Nothing else fetches a blocked project's file."""

from collections.abc import Callable, Collection, Mapping

from slopguard.core.behaviour import Behaviour, ReleaseReading
from slopguard.core.model import Inspection, Name
from slopguard.core.rules import is_known_harm
from slopguard.core.versions import chosen_release
from slopguard.engine.inspecting import comparison
from slopguard.engine.judging import Judge
from slopguard.engine.rules import apply_rules
from slopguard.engine.rules.behaviour import is_recent
from slopguard.engine.rules.case import Case

Read = Callable[[Collection[Inspection]], Mapping[Inspection, tuple[Behaviour, ...]]]


def contents_of(
    name: Name,
    specifier: str,
    judge: Judge,
    read: Read | None = None,
    filenames: tuple[str, ...] = (),
) -> ReleaseReading:
    """`read` stands in for fetching the files, and may leave out what it does not have."""
    case = judge.cooled({name: judge.case_of(name, specifier).mentions})[name]
    project, release = case.project, case.chosen[specifier]
    version = release.version if release else ""
    # Before the policy: no approval or level makes known harm fit to be fetched.
    if harm := next(filter(is_known_harm, apply_rules(case)), None):
        why = f"{harm.message}, and known harm is never fetched"
        return ReleaseReading(name, version, why)
    if project is None or release is None:
        return ReleaseReading(name, refusal=_why_no_release(case))
    recent = is_recent(case, release)
    added = comparison(case, release) if recent else Inspection(project, release)
    added = added._replace(filenames=filenames, is_broad=True)
    whole = added._replace(settled=None)
    found = (read or judge.evidence.behaviour)({whole, added})
    if whole not in found or added not in found:
        return ReleaseReading(name, version)
    newest = chosen_release(project, specifier)
    return ReleaseReading(
        name,
        version,
        whole=found[whole],
        added=found[added] if added.settled else (),
        is_recent=recent,
        other_files=max(len(release.name_digests.split()) - len(found[whole]), 0),
        newer=newest.version if newest and newest != release else "",
    )


def _why_no_release(case: Case) -> str:
    facts = case.facts
    if case.is_private or facts.answer is None:
        return f"the name may be private, and only projects on {facts.index} are read"
    if facts.is_outage:
        return f"it could not be looked up: {facts.answer.reason or 'no answer'}"
    return f"{facts.index} has no such {'release' if case.project else 'project'}"
