"""Evidence for a project that an attacker cannot write."""

from slopguard.rules.case import Case


def vouches(case: Case) -> list[str]:
    """Why the project is trusted, in plain words. Empty if nobody vouches for it."""
    return [reason for reason in (_by_rank(case),) if reason]


def rank_is_void(case: Case) -> bool:
    """The ranking is of files that are gone, so the name may have changed hands."""
    project = case.project
    return (
        case.facts.rank is not None
        and project is not None
        and project.first_upload is not None
        and project.first_upload > case.facts.ranked_at
    )


def _by_rank(case: Case) -> str | None:
    rank, limits = case.facts.rank, case.thresholds
    if rank is None or rank_is_void(case) or case.younger_than(limits.ranked_min_days):
        return None
    # Downloads can be bought.
    if (
        rank > limits.established_rank
        and case.facts.lookalike
        and case.younger_than(limits.young_days)
    ):
        return None
    return f"it is number {rank:,} by downloads"
