"""Evidence for a project that an attacker cannot write."""

from typing import NamedTuple

from slopguard.model import DAY, Project
from slopguard.phrases import ago
from slopguard.rules.case import Case


class Vouch(NamedTuple):
    reason: str
    firm: bool = True
    """A vouch that is not firm turns blocks on age and name into warnings."""


def vouches(case: Case) -> list[Vouch]:
    """Why the project is trusted, firmest first. Empty if nobody vouches for it."""
    found = (_by_rank(case), by_owner(case), _by_requirer(case))
    return sorted((vouch for vouch in found if vouch), key=lambda vouch: not vouch.firm)


def rank_is_void(case: Case) -> bool:
    """The ranking is of files that are gone, so the name may have changed hands."""
    project = case.project
    return (
        case.facts.rank is not None
        and project is not None
        and project.first_upload is not None
        and project.first_upload > case.facts.ranked_at
    )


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
    if case.younger_than(limits.ranked_min_days):
        return None
    # Downloads can be bought.
    doubtful = facts.rank > limits.established_rank and facts.lookalike
    return None if doubtful and case.younger_than(limits.young_days) else Vouch(reason)


def by_owner(case: Case) -> Vouch | None:
    project = case.project
    if project is None:
        return None
    trusted = {owner.casefold() for owner in case.trusted_owners}
    for holder in (*(project.owners or ()), project.organisation):
        if holder and holder.casefold() in trusted:
            return Vouch(f"its owner {holder} is in `trusted-owners`")
    for relative in case.facts.inquiry.relatives:
        if shared := _shared_holder(project, relative):
            return Vouch(f"it shares {shared} with {relative.name}")
    return None


def _shared_holder(project: Project, relative: Project) -> str | None:
    # Anybody may take an organisation's name as a user name, so the two never match.
    if project.organisation and project.organisation == relative.organisation:
        return f"the organisation {project.organisation}"
    owners = set(project.owners or ()) & set(relative.owners or ())
    return f"the owner {min(owners)}" if owners else None


def _by_requirer(case: Case) -> Vouch | None:
    project = case.project
    if project is None or project.first_upload is None:
        return None
    # A release may name a project that does not exist yet, for anybody to register.
    later = [each for each in case.facts.inquiry.requirers if each.released > project.first_upload]
    if not later:
        return None
    requirer = min(later, key=lambda each: each.released)
    reason = f"{requirer.name} {requirer.version} requires it"
    if case.now - requirer.released < case.thresholds.fresh_requirer_days * DAY:
        return Vouch(f"{reason}, but was released only {ago(requirer.released, case.now)}", False)
    return Vouch(reason)
