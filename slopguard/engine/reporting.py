"""Turns what was decided into the values that reports show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    REFUSED,
    Answer,
    Coverage,
    Explanation,
    Finding,
    Level,
    Location,
    Name,
    Outcome,
    Owners,
    Package,
    Report,
    Requirement,
    guesses_among,
    is_valid_name,
    place_order,
    requirements_among,
)
from slopguard.core.rules import RULES, Trait, has_trait
from slopguard.core.settings import Settings
from slopguard.core.text import ago, count, day_of, listed, redact
from slopguard.core.versions import chosen_release, pinned_version
from slopguard.engine.judging import Judge, Judged
from slopguard.engine.rules.behaviour import added_acts
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.identity import owners_in_words
from slopguard.engine.rules.reputation import vouches
from slopguard.evidence.listings import Listings
from slopguard.evidence.mirror_dates import UNPROTECTED, real_dates_step
from slopguard.evidence.names import compare
from slopguard.store.disk import display


def report_of(
    inventory: Inventory, judged: Mapping[Name, Judged], coverage: Coverage | None, judge: Judge
) -> Report:
    listings = judge.scope.listings
    shown = [judged[name] for name in sorted(judged) if not _is_unused_own_name(judged[name])]
    decisions = [each.decision for each in judged.values()]
    ranks_matter = any(has_trait(each.findings, Trait.LIFTED_BY_TRUST) for each in decisions)
    packages = tuple(_package(each, judged, judge) for each in shown)
    notes = (
        *filter(None, [judge.settings.floor.stale]),
        *_notes_on_settings(judge.settings),
        *_notes_on_verdicts([(each.case, each.verdict) for each in judged.values()]),
        *(note for each in packages for note in each.fixes),
        *_notes_on_dates(judged, judge),
        *inventory.notes,
        *judge.evidence.warnings,
        *(listings.notes(ranks_matter=ranks_matter) if judged else ()),
    )
    return Report(
        packages=packages,
        problems=judge.policy.weigh([*inventory.problems, *listings.problems()]),
        notes=tuple(dict.fromkeys(notes)),
        ignored=sum(each.ignored for each in decisions),
        approved=sum(bool(each.approvals) for each in decisions),
        baselined=sum(each.baselined for each in decisions),
        files=len(inventory.files) if inventory.is_of_files else None,
        deep=coverage,
    )


def explanation_of(name: Name, specifier: str, judge: Judge) -> Explanation:
    lookalike, borrowed = compare(name)
    checked = judge.names({name: judge.case_of(name, specifier).mentions}, ())[name]
    case = checked.case.with_facts(lookalike=lookalike, borrowed=borrowed)
    if case.project:
        case = judge.with_extra_evidence([name], {name: case}, ())[name]
    judged, facts = judge.decide(case), case.facts
    # A popular name resembles others by chance, and a private one means no public project.
    is_suspect = not (case.is_private or (vouches(case) and facts.rank))
    resembles = (lookalike or borrowed) if is_suspect else None
    in_favour, against = evidence_in(judged)
    return Explanation(
        package=_package(judged, {}, judge),
        index=facts.index,
        answer=facts.answer or facts.trusted_answer or Answer(Outcome.UNKNOWN),
        rank=facts.rank,
        evidence_for=in_favour,
        evidence_against=against,
        now=case.now,
        resembles=resembles,
        # What a private name resembles would give part of it away.
        resembled=judge.answer(resembles.target).project if resembles and facts.answer else None,
    )


def evidence_in(judged: Judged) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What speaks for the project and against it, whatever has been approved."""
    raised = (each.message for each in judged.raised if RULES[each.rule].level)
    return tuple(_evidence_for(judged.case)), (*raised, *_evidence_against(judged.case))


def _package(judged: Judged, run: Mapping[Name, Judged], judge: Judge) -> Package:
    guesses, listings = _suggestions(judged, judge), judge.scope.listings
    case, _, decision = judged
    reasons = tuple(dict.fromkeys(each.reason for each in decision.approvals))
    deciding_file = judge.policy.deciding_file(case, decision)
    locations = _written_places(each.location for each in case.mentions)
    name, settings = case.facts.name, judge.settings
    release = _release_in_question(case, decision.findings[0]) if decision.findings else ""
    link = asking = ""
    # No approval helps in an outage.
    refusals = {each.rule for each in decision.findings if each.level in REFUSED}
    if refusals - {"unreachable"} and is_valid_name(name):
        version = release or _version_asked_for(case)
        link, asking = settings.page_of(name, version), settings.where_to_ask(name, version)
    return Package(
        name=name,
        verdict=judged.verdict,
        findings=tuple(
            replace(f, locations=_written_places(f.locations)) for f in decision.findings
        ),
        suggestions=tuple(name for name in guesses if _is_sound(name, run, listings)),
        locations=tuple(sorted(locations, key=place_order)),
        notes=(
            *(f"approved: {why}" for why in reasons),
            *decision.notes,
            *filter(None, [asking]),
            *_caveats(case),
        ),
        organisation=case.project.organisation if case.project else None,
        own=case.own,
        chains=_chains(judged),
        headline=_headline(case, decision.findings),
        background=tuple(_background(judged, run, judge)),
        decided_by=display(Path(deciding_file)) if deciding_file else "",
        approval_reasons=reasons,
        release=release,
        link=link,
        may_approve=settings.floor.local_approvals,
        fixes=tuple(_notes_on_fixes(judged)),
    )


def _release_in_question(case: Case, finding: Finding) -> str:
    places = set(finding.locations)
    specifiers = (each.specifier for each in case.requirements if each.location in places)
    releases = filter(None, map(case.chosen.get, filter(None, specifiers)))
    return finding.release or next((each.version for each in releases), "")


def _version_asked_for(case: Case) -> str:
    """The one that an install would take, or else a pin that no release matches."""
    taken = (each.version for _, each in sorted(case.chosen.items()) if each)
    return next(filter(None, (*taken, *map(pinned_version, case.by_specifier))), "")


def _headline(case: Case, findings: Sequence[Finding]) -> str:
    """Empty unless the gravest finding is on age or name. Any other speaks for itself."""
    facts, project = case.facts, case.project
    if not has_trait(findings[:1], Trait.LIFTED_BY_TRUST) or project is None:
        return ""
    rules = {each.rule for each in findings}
    clauses = []
    if project.first_upload is not None and not facts.dates_are_copies:
        clauses.append(f"is {ago(project.first_upload, case.now).removesuffix(' ago')} old")
    if "was-absent" in rules:
        clauses.append("was registered after it was first asked for")
    elif "lookalike" in rules and facts.lookalike:
        clauses.append(f"looks like {facts.lookalike.target}")
    elif "borrowed-name" in rules and facts.borrowed:
        clauses.append(f"borrows the name of {facts.borrowed.target}")
    elif "thin" in rules:
        clauses.append("has next to no history")
    return f"{facts.name} {' and '.join(clauses)}" if clauses else ""


def _passes_on_rank_alone(case: Case) -> bool:
    return case.facts.is_outage and case.facts.rank is not None and not case.facts.private


def _is_private_unchecked(case: Case) -> bool:
    facts = case.facts
    return facts.private and facts.trusted_answer is None and facts.answer is None


def _notes_on_verdicts(verdicts: Sequence[tuple[Case, Level]]) -> Iterator[str]:
    """The caveats that the summary must not leave out."""
    on_rank = sorted(
        case.facts.name
        for case, verdict in verdicts
        if verdict is Level.PASS and _passes_on_rank_alone(case)
    )
    if on_rank:
        yield (
            f"{count(len(on_rank), 'ranked project')} passed on the bundled data alone, "
            f"with no answer from the index: {listed(on_rank)}"
        )
    found = [case.facts for case, _ in verdicts if case.project]
    old = sorted(
        case.facts.name
        for case, _ in verdicts
        if (answer := case.facts.answer) and answer.reason and answer.checked_at is not None
    )
    if old:
        yield (
            f"Old cached answers stood in for {count(len(old), 'project')}, "
            f"with no answer from the index: {listed(old)}"
        )
    passed = [case for case, verdict in verdicts if verdict is Level.PASS]
    if unseen := sorted(case.facts.name for case in passed if _is_private_unchecked(case)):
        yield f"Passed as `private`, with no look-up: {listed(unseen)}"
    if guessed := sorted(case.facts.name for case in passed if _guessed_imports(case)):
        yield f"Undeclared, and only guessed from an import's name: {listed(guessed)}"
    if partial := sorted(c.facts.name for c in passed if c.project and c.project.details_error):
        yield f"Owners and extras could not be read for {listed(partial)}"
    answers = (facts.trusted_answer for facts in found)
    faults = {each.reason for each in answers if each and each.outcome is Outcome.UNKNOWN}
    if faults:
        yield f"Dependency confusion was not checked: {listed(sorted(map(str, faults)), most=2)}"
    named = {
        redact(index, indexes=True)
        for case, _ in verdicts
        if case.project and not case.installing
        for mention in case.indexed
        for index in case.untrusted_indexes(mention)
    }
    if named:
        yield f"An installer may take packages from {listed(sorted(named))}, which was not checked"


def _notes_on_fixes(judged: Judged) -> Iterator[str]:
    name, cooldown = judged.case.facts.name, judged.case.facts.cooldown
    if cooldown is None or not cooldown.fixes or judged.verdict in REFUSED:
        return
    for version in sorted({each.version for each in judged.case.chosen.values() if each}):
        if advisory := cooldown.fixes.get(version):
            yield f"{name} {version} skips the cooldown: it fixes {advisory} and adds no behaviour"


def _guessed_imports(case: Case) -> list[str]:
    modules = {each.module for each in guesses_among(case.indexed)}
    return sorted(modules) if case.project else []


def _caveats(case: Case) -> Iterator[str]:
    """What a reader of the verdict should know about how it was reached."""
    facts = case.facts
    if guesses := _guessed_imports(case):
        yield (
            f"it is a guess that {facts.name} provides the import {listed(guesses)}: "
            "a matching name proves nothing"
        )
    for answer in (facts.answer, facts.trusted_answer):
        if answer and answer.reason and answer.checked_at is not None:
            yield f"judged on an answer from {ago(answer.checked_at, case.now)}: {answer.reason}"
    if facts.answer and _passes_on_rank_alone(case):
        yield f"judged on its download rank alone: {facts.answer.reason}"
    if (
        facts.trusted_project
        and not case.project
        and (case.is_private or not facts.may_be_mirrored)
    ):
        yield f"private: found on {facts.trusted_index}"
    elif _is_private_unchecked(case):
        yield "private: matches `private`, and was not looked up"
    if case.project and facts.rank is None:
        yield from (f"vouched for: {vouch.reason}" for vouch in vouches(case)[:1] if vouch.firm)
    yield from _held_back(case)
    if facts.inquiry.unanswered and not vouches(case):
        yield f"whether {listed(facts.inquiry.unanswered)} vouches for it could not be checked"
    unread = [version for version, metadata in facts.metadata.items() if metadata is None]
    if unread:
        yield f"its extras were not checked: {facts.index} gave none for {listed(unread)}"
    if case.project and case.project.details_error:
        yield f"its owners could not be read: {case.project.details_error}"


def _held_back(case: Case) -> Iterator[str]:
    cooldown = case.cooldown
    if case.project is None or cooldown is None or not cooldown.releases:
        return
    for specifier, chosen, _ in case.selections:
        newest = chosen_release(case.project, specifier)
        if newest and newest != chosen:
            until = day_of(cooldown.releases[newest.version])
            note = f"{chosen.version} was judged: the cooldown holds {newest.version} until {until}"
            if added_acts(case, newest):
                note += " (it newly runs something unasked)"
            elif hold := cooldown.firm.get(newest.version):
                note += f" ({hold.reason})"
            yield note


def _evidence_for(case: Case) -> Iterator[str]:
    project = case.project
    if project is None:
        return
    yield from (vouch.reason for vouch in vouches(case))
    if project.first_upload is not None and not case.is_young:
        yield f"it was first uploaded {ago(project.first_upload, case.now)}"
    elif (listed_at := case.facts.public_by) and case.least_age_days >= case.thresholds.young_days:
        yield f"the bundled listing has a release of it from {ago(listed_at, case.now)}"


def _evidence_against(case: Case) -> Iterator[str]:
    """What is missing. Having these things earns no trust, as the uploader supplies them."""
    project = case.project
    if project is None or vouches(case):
        return
    yield "nobody vouches for it"
    if case.facts.borrowed and not case.is_young:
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


def _notes_on_settings(settings: Settings) -> Iterator[str]:
    """The project's author expects these to hold, so the reader is told that they do not."""
    floor = settings.floor
    for file in floor.project_files:
        for left_out, why in (
            (floor.overruled, "the organisation's policy does not allow"),
            (floor.not_for_projects, "only your user-level settings can set"),
        ):
            if keys := [name for name, origin in left_out if origin == file]:
                yield f"Not taken from {display(Path(file))}: {why} {listed(keys)}."


def _notes_on_dates(judged: Mapping[Name, Judged], judge: Judge) -> list[str]:
    """Nothing once the user has set `index-dates = false`, and so knows."""
    cases = [each.case for each in judged.values() if each.case.project]
    if not cases or not judge.settings.index_dates:
        return []
    index, step = cases[0].facts.index, real_dates_step("your user-level slopguard.toml")
    if any(case.facts.dates_are_copies for case in cases):
        return [
            f"{index} dates each file by the day it copied it, so old projects look new. Set "
            f"`index-dates = false`, or, for real dates, {step}."
        ]
    if all(case.age_days is None for case in cases):
        return [f"{index} gives no upload dates, so {UNPROTECTED}. For real dates, {step}."]
    return []


def _background(
    judged: Judged, run: Mapping[Name, Judged], judge: Judge
) -> Iterator[tuple[str, str]]:
    name, project = judged.case.facts.name, judged.case.project
    if project is None or not has_trait(judged.decision.findings, Trait.LIFTED_BY_TRUST):
        return
    if project.owners is not None or project.organisation:
        yield "owners", owners_in_words(Owners(project.owners or (), project.organisation))
    if not _chains(judged):
        projects = filter(None, (each.case.project for each in run.values()))
        requirers = sorted(p.name for p in projects if p.latest and name in p.latest.requires)
        if requirers:
            yield "required by", listed(requirers)
    if page := judge.evidence.indexes.reference.page_of(name):
        yield "page", page


def _written_places(locations: Iterable[Location]) -> tuple[Location, ...]:
    """One line may lead to several releases of a project, and is shown once."""
    return tuple(dict.fromkeys(replace(at, leads_to="") if at.leads_to else at for at in locations))


def _chains(judged: Judged) -> tuple[tuple[Name, ...], ...]:
    """Of the places that have a finding, if any has: another version may be sound."""
    flagged = {at for finding in judged.decision.findings for at in finding.locations}
    found = {
        (*each.chain, each.name)
        for each in requirements_among(judged.case.mentions)
        if each.chain and (each.location in flagged or not flagged)
    }
    return tuple(sorted(found, key=lambda chain: (len(chain), chain)))


def _is_unused_own_name(judged: Judged) -> bool:
    """Nothing requires the name, and nothing is wrong with it."""
    claims = (isinstance(each, Requirement) and each.is_claim for each in judged.case.mentions)
    return all(claims) and not judged.decision.findings


def _is_sound(name: Name, run: Mapping[Name, Judged], listings: Listings) -> bool:
    """A suggestion is ranked; this asks whether anything already known speaks against it."""
    if any(not each.specifiers for each in (*listings.malware(name), *listings.denials(name))):
        return False
    known = run.get(name)
    if known is None or not _doubts_the_name(known):
        return True
    return (known.decision.if_enforced or known.verdict) is not Level.BLOCK


def _doubts_the_name(judged: Judged) -> bool:
    return has_trait(judged.decision.findings, Trait.DOUBTS_THE_NAME)


def _suggestions(judged: Judged, judge: Judge) -> tuple[Name, ...]:
    if judged.case.is_private or not _doubts_the_name(judged):
        return ()
    module = next((each.module for each in guesses_among(judged.case.mentions)), None)
    return judge.evidence.comparisons.suggestions(judged.case.facts.name, module)
