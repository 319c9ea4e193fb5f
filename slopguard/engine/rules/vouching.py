"""Evidence for a project that an attacker cannot write."""

from collections.abc import Sequence
from typing import NamedTuple

from slopguard.core.model import DAY, Project, Requirer, TrustLink
from slopguard.core.phrases import ago
from slopguard.engine.rules.case import Case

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


def vouches(case: Case) -> list[Vouch]:
    """Why the project is trusted, firmest first. Empty if nobody vouches for it."""
    return _firmest_first(_by_rank(case), by_owner(case), _by_requirer(case))


def passes_trust_on(case: Case) -> Vouch | None:
    """The vouch on whose strength the project's releases vouch for what they require."""
    if case.project is None or case.project.status == "quarantined":
        return None
    by_rank = _by_rank(case)
    # Downloads can be bought, so a low rank needs age beside it.
    if by_rank and not (by_rank.firm and (_is_top_ranked(case) or not _is_young(case))):
        by_rank = None
    return next(iter(_firmest_first(by_rank, by_owner(case), _by_requirer(case))), None)


def is_established(case: Case) -> bool:
    """On an index without dates, rank alone decides."""
    project = case.project
    is_open = project is not None and project.status != "quarantined"
    return is_open and _is_top_ranked(case) and not _is_young(case) and not rank_is_void(case)


def rank_is_void(case: Case) -> bool:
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


def _is_young(case: Case) -> bool:
    return case.younger_than(case.thresholds.young_days)


def _by_rank(case: Case) -> Vouch | None:
    facts, limits = case.facts, case.thresholds
    if facts.rank is None:
        return None
    reason = f"it is number {facts.rank:,} by downloads"
    if rank_is_void(case):
        # Nightly builds prune their releases. The look that counts is one from before the
        # pruning: a second look at whoever took the name over would match the first.
        held_since = facts.past.held_since
        owners_read = case.project is not None and case.project.owners is not None
        if owners_read and held_since is not None and held_since <= facts.ranked_at:
            return Vouch(f"{reason} and has the same owners, but its old files are gone", False)
        return None
    # Downloads can be bought.
    if facts.lookalike and _is_young(case) and not _is_top_ranked(case):
        return None
    if not case.younger_than(limits.ranked_min_days):
        return Vouch(reason)
    if case.younger_than(limits.ranked_min_days / 2) or facts.lookalike:
        return None
    return Vouch(f"{reason}, but has had few weeks to be looked at", False)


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
