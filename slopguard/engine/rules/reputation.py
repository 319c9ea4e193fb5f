"""Who vouches for a project, and the age, history and name of one that has nobody."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from slopguard.core.model import DAY, Finding, Level, Project, Requirer, Resemblance, TrustLink
from slopguard.core.text import ago, count, day_of
from slopguard.engine.rules.case import Case, track_record

# A job that publishes several projects may upload the requirer first.
_SAME_JOB_SECONDS = 900


class Vouch(NamedTuple):
    reason: str
    firm: bool = True
    """A vouch that is not firm turns blocks on age and name into warnings."""
    chain: tuple[TrustLink, ...] = ()
    """The releases that require one another down to this project, the first one first."""
    links: tuple[TrustLink, ...] = ()
    """The projects and releases that it rests on directly."""


def reputation(case: Case) -> Iterator[Finding]:
    if case.facts.private:
        return
    support = vouches(case)
    if support and support[0].firm:
        return
    findings = list(_suspicions(case))
    if support:
        yield from (_soften(finding, support[0].reason) for finding in findings)
    elif case.own and case.project and not case.installing:
        why = "this tree defines a project of that name, so check that the published one is yours"
        for finding in findings:
            # The tree's own README is where a squatter learns of an unpublished name.
            taken = finding.rule == "was-absent" and case.facts.past.missing_at is not None
            yield finding if taken else _soften(finding, why)
    else:
        yield from findings


def unproven(case: Case) -> Iterator[Finding]:
    """Age can be waited for, so it is no proof that an invented name is in honest hands."""
    if case.project and not case.own and not vouches(case):
        message = f"nobody vouches for {case.facts.name}: {track_record(case.project, case.now)}"
        yield case.finding("unproven", Level.WARN, message)


def vouches(case: Case) -> list[Vouch]:
    """Why the project is trusted, firmest first. Empty if nobody vouches for it."""
    return _firmest_first(_by_rank(case), by_owner(case), _by_requirer(case))


def passes_trust_on(case: Case) -> Vouch | None:
    """The vouch on whose strength the project's releases vouch for what they require."""
    if case.project is None or case.project.status == "quarantined":
        return None
    by_rank = _by_rank(case)
    # Downloads can be bought, so a low rank needs age beside it.
    if by_rank and not (by_rank.firm and (_is_top_ranked(case) or not case.is_young)):
        by_rank = None
    return next(iter(_firmest_first(by_rank, by_owner(case), _by_requirer(case))), None)


def is_established(case: Case) -> bool:
    """On an index without dates, rank alone decides."""
    project = case.project
    is_open = project is not None and project.status != "quarantined"
    is_old = not (case.is_young or _rank_is_older_than_files(case))
    return is_open and is_old and _is_top_ranked(case)


def by_owner(case: Case) -> Vouch | None:
    project = case.project
    if project is None:
        return None
    trusted = {owner.casefold() for owner in case.trusted_owners}
    holders = [("user", owner) for owner in project.owners or ()]
    if project.organisation:
        holders.append(("org", project.organisation))
    for kind, holder in holders:
        if holder.casefold() in trusted or f"{kind}:{holder.casefold()}" in trusted:
            role = "organisation" if kind == "org" else "owner"
            return Vouch(f"its {role} {holder} is in `trusted-owners`")
    for other in (*case.facts.inquiry.relatives, *case.facts.inquiry.peers):
        if shared := _shared_holder(project, other):
            return Vouch(
                f"it shares {shared} with {other.name}", links=(TrustLink(other.name, ""),)
            )
    return None


def _rank_is_older_than_files(case: Case) -> bool:
    """The ranking is of files that are gone, so the name may have changed hands."""
    project = case.project
    return (
        case.facts.rank is not None
        and project is not None
        and project.first_upload is not None
        and project.first_upload > case.facts.ranked_at
    )


def _firmest_first(*found: Vouch | None) -> list[Vouch]:
    return sorted((vouch for vouch in found if vouch), key=lambda vouch: not vouch.firm)


def _is_top_ranked(case: Case) -> bool:
    return case.facts.rank is not None and case.facts.rank <= case.thresholds.established_rank


def _by_rank(case: Case) -> Vouch | None:
    facts, limits = case.facts, case.thresholds
    if facts.rank is None:
        return None
    reason = f"it is number {facts.rank:,} by downloads"
    if _rank_is_older_than_files(case):
        # Nightly builds prune their releases. The look that counts is one from before the
        # pruning: a second look at whoever took the name over would match the first.
        held_since = facts.past.held_since
        owners_read = case.project is not None and case.project.owners is not None
        if owners_read and held_since is not None and held_since <= facts.ranked_at:
            return Vouch(f"{reason} and has the same owners, but its old files are gone", False)
        return None
    # Downloads can be bought.
    if facts.lookalike and case.is_young and not _is_top_ranked(case):
        return None
    if not case.younger_than(limits.ranked_min_days):
        return Vouch(reason)
    if case.younger_than(limits.ranked_min_days / 2) or facts.lookalike:
        return None
    return Vouch(f"{reason}, but has had few weeks to be looked at", False)


def _shared_holder(project: Project, other: Project) -> str | None:
    # Anybody may take an organisation's name as a user name, so the two never match.
    if project.organisation and project.organisation == other.organisation:
        return f"the organisation {project.organisation}"
    owners = set(project.owners or ()) & set(other.owners or ())
    return f"the owner {min(owners)}" if owners else None


def _by_requirer(case: Case) -> Vouch | None:
    project = case.project
    if project is None or project.first_upload is None:
        return None
    # A release may name a project that does not exist yet, for anybody to register.
    born = project.first_upload - _SAME_JOB_SECONDS
    requirers = [each for each in case.facts.inquiry.requirers if each.released > born]
    if not requirers:
        return None
    requirers.sort(key=lambda each: (len(each.chain), each.released))
    firm = [each for each in requirers if each.firm and _has_settled(case, each, requirers)]
    best = (firm or requirers)[0]
    chain = (*best.chain, best.release)
    reason = f"{best.release} requires it"
    if best.chain:
        reason += f" ({' -> '.join([*map(str, chain), project.name])})"
    if not _has_settled(case, best, requirers):
        reason += f", but was released only {ago(best.released, case.now)}"
    elif not best.firm:
        reason += f", but {best.release.name} was itself required only recently"
    links = tuple(each.release for each in requirers if each.release.name == best.release.name)
    return Vouch(reason, bool(firm), chain, links)


def _has_settled(case: Case, requirer: Requirer, requirers: Sequence[Requirer]) -> bool:
    """Whether the requirement has stood for too long to be a hijacker's."""
    days = (case.now - requirer.released) / DAY
    is_repeated = any(
        each.release.name == requirer.release.name and each.released > requirer.released
        for each in requirers
    )
    # A hijacker may upload two releases in a row, so the earlier must have outlived the cooldown.
    limits = case.thresholds
    return days >= limits.fresh_requirer_days or (is_repeated and days >= limits.fresh_days)


def _soften(finding: Finding, why: str) -> Finding:
    return replace(finding, level=Level.WARN, message=f"{finding.message}; {why}")


def _suspicions(case: Case) -> Iterator[Finding]:
    if case.project is None:
        if case.facts.is_outage:
            yield from _name_of_unknown_age(case, "the project could not be checked")
        return
    yield from _was_absent(case, case.project)
    if case.age_days is None:
        yield from _undated(case)
    else:
        findings = [*_name(case, case.project), *_age(case, case.project)]
        yield from (
            map(_softened_for_copied_dates, findings) if case.facts.dates_are_copies else findings
        )


def _softened_for_copied_dates(finding: Finding) -> Finding:
    level = Level.UNVERIFIED if finding.level is Level.BLOCK else finding.level
    return replace(finding, level=level, message=f"{finding.message}; but it may be older")


def _was_absent(case: Case, project: Project) -> Iterator[Finding]:
    name, missing_at = case.facts.name, case.facts.past.missing_at
    # Without dates, the project is no older than the day on which it was missing.
    born = project.first_upload if project.first_upload is not None else missing_at
    if born is None or case.now - born >= case.thresholds.young_days * DAY:
        return
    committed = case.facts.inquiry.committed
    if missing_at is not None:
        wanted = f"it was missing from {case.facts.index} on {day_of(missing_at)}"
    elif committed and committed[0] < born:
        time, location = committed
        wanted = f"git dates {location.path}:{location.line} to {day_of(time)}"
    else:
        return
    yield case.finding("was-absent", Level.BLOCK, f"{name} was wanted before it existed: {wanted}")


def _age(case: Case, project: Project) -> Iterator[Finding]:
    name, limits = case.facts.name, case.thresholds
    record = track_record(project, case.now)
    if _rank_is_older_than_files(case):
        record += "; its download rank is older than its files, so it may have changed hands"
    if case.younger_than(limits.new_days):
        yield case.finding("new-project", Level.BLOCK, f"{name} is new: {record}")
    elif case.is_young:
        yield case.finding("young-project", Level.WARN, f"{name} is young: {record}")
    if case.is_thin:
        weeks = count(project.upload_weeks, "week")
        message = f"{name} has next to no history: uploads in only {weeks}"
        message += "" if case.is_young else f"; {record}"
        yield case.finding("thin", Level.BLOCK if case.is_young else Level.WARN, message)


def _name(case: Case, project: Project) -> Iterator[Finding]:
    facts = case.facts
    if facts.lookalike:
        level = Level.BLOCK if case.is_young or case.is_thin else Level.WARN
        message = _looks_like(case, facts.lookalike)
        # Otherwise a finding on its age gives the record.
        message += f"; {track_record(project, case.now)}" if level is Level.WARN else ""
        yield case.finding("lookalike", level, message)
    if facts.borrowed and case.is_young:
        yield case.finding("borrowed-name", Level.BLOCK, _borrows(case, facts.borrowed))


def _undated(case: Case) -> Iterator[Finding]:
    facts, limits, days = case.facts, case.thresholds, case.least_age_days
    if days >= limits.young_days:
        if facts.lookalike:
            yield case.finding("lookalike", Level.WARN, _looks_like(case, facts.lookalike))
        return
    why = f"{facts.index} gives no upload dates, or `index-dates` is false"
    known = "is unknown" if facts.public_by is None else f"may be only {count(int(days), 'day')}"
    level = Level.WARN if days >= limits.new_days else Level.UNVERIFIED
    unknown = case.finding("age-unknown", level, f"the age of {facts.name} {known}: {why}")
    yield from list(_name_of_unknown_age(case, why)) or [unknown]


def _name_of_unknown_age(case: Case, why: str) -> Iterator[Finding]:
    facts = case.facts
    if facts.lookalike:
        message = f"{_looks_like(case, facts.lookalike)}, and {why}"
        yield case.finding("lookalike", Level.UNVERIFIED, message)
    # In an outage, `unreachable` already says all that a common kind of name would.
    elif facts.borrowed and case.project:
        message = f"{_borrows(case, facts.borrowed)}, and {why}"
        yield case.finding("borrowed-name", Level.UNVERIFIED, message)


def _looks_like(case: Case, resemblance: Resemblance) -> str:
    return f"{case.facts.name} looks like {_popular(resemblance)}"


def _borrows(case: Case, resemblance: Resemblance) -> str:
    return f"{case.facts.name} borrows the name of {_popular(resemblance)}"


def _popular(resemblance: Resemblance) -> str:
    return f"{resemblance.target}, number {resemblance.rank:,} by downloads ({resemblance.how})"
