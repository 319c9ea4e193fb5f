"""What is known about a name, in plain words, whether or not it raises a finding."""

from collections.abc import Iterator

from slopguard.model import Outcome
from slopguard.phrases import ago, count, listed
from slopguard.rules.case import Case
from slopguard.rules.vouching import vouches


def passes_on_rank_alone(case: Case) -> bool:
    facts = case.facts
    failed = facts.answer is not None and facts.answer.outcome is Outcome.UNKNOWN
    return failed and facts.rank is not None and not facts.private


def caveats(case: Case) -> Iterator[str]:
    """What a reader of the verdict should know about how it was reached."""
    facts = case.facts
    guesses = sorted({each.module for each in case.indexed if each.guessed and each.module})
    if guesses and case.project:
        yield (
            f"it is a guess that {facts.name} provides the import {listed(guesses)}: "
            "a matching name proves nothing"
        )
    for answer in (facts.answer, facts.trusted_answer):
        if answer and answer.reason and answer.checked_at is not None:
            yield f"judged on an answer from {ago(answer.checked_at, case.now)}: {answer.reason}"
    if facts.answer and passes_on_rank_alone(case):
        yield f"judged on its download rank alone: {facts.answer.reason}"
    if facts.trusted_project and not case.project:
        yield f"private: found on {facts.trusted_index}"
    elif facts.private and facts.trusted_answer is None:
        yield "private: matches `private`, and was not looked up"
    if case.project and facts.rank is None:
        yield from (f"vouched for: {vouch.reason}" for vouch in vouches(case)[:1] if vouch.firm)
    unread = [version for version, metadata in facts.metadata.items() if metadata is None]
    if unread:
        yield f"its extras were not checked: {facts.index} gave none for {listed(unread)}"
    if case.project and case.project.details_error:
        yield f"its owners could not be read: {case.project.details_error}"


def evidence_for(case: Case) -> Iterator[str]:
    project = case.project
    if project is None:
        return
    yield from (vouch.reason for vouch in vouches(case))
    if project.first_upload is not None and not case.younger_than(case.thresholds.young_days):
        yield f"it was first uploaded {ago(project.first_upload, case.now)}"


def evidence_against(case: Case) -> Iterator[str]:
    """What is missing. Having these things earns no trust, as the uploader supplies them."""
    project = case.project
    if project is None or vouches(case):
        return
    yield "nobody vouches for it"
    if case.facts.borrowed and not case.younger_than(case.thresholds.young_days):
        yield f"its name is built from that of {case.facts.borrowed.target}"
    for relative in case.facts.inquiry.relatives:
        if relative.owners is not None and project.owners is not None:
            yield f"it shares no owner with {relative.name}"
    if project.owners and len(project.owners) == 1 and not project.organisation:
        yield f"it has {count(1, 'owner')} and no organisation"
    if project.latest and not project.latest.repository:
        yield "it links to no source repository"
    if not any(release.has_wheel for release in project.releases):
        yield "it has no wheel, so installing it runs its build code"
