"""Whether there is anything to install, and whether that could be found out."""

from collections.abc import Iterable, Iterator, Sequence

from slopguard.core.model import Answer, Finding, Level, Outcome, Reference
from slopguard.core.phrases import ago, listed
from slopguard.core.safety import redact
from slopguard.core.versions import chosen_release
from slopguard.engine.rules.case import Case


def existence(case: Case) -> Iterator[Finding]:
    facts = case.facts
    project = facts.trusted_project if facts.private else facts.project
    if project and project.status == "quarantined":
        message = f"{facts.name} is quarantined: the index's administrators suspect malware"
        yield case.finding("quarantined", Level.BLOCK, message)
    elif _failed(facts.answer) and not facts.private:
        if facts.rank is None:
            yield _unreachable(case, facts.answer)
    elif case.project or (facts.trusted_project and facts.trusted_project.releases):
        yield from _versions(case)
        # The details hold the index's malware records, and show a change of owners.
        if case.project and case.project.details_error and facts.rank is None:
            message = f"{facts.name} could be checked only in part: {case.project.details_error}"
            yield case.finding("unreachable", Level.UNVERIFIED, message)
    elif _failed(facts.trusted_answer):
        yield _unreachable(case, facts.trusted_answer)
    elif facts.trusted_answer or not facts.private:
        yield from _missing(case, registered=bool(project or facts.trusted_project))


def foreign_source(case: Case) -> Iterator[Finding]:
    for reference in case.references:
        if reference.url in case.facts.untrusted and reference.location.kind != "import":
            message = (
                f"{case.facts.name} comes from {redact(reference.url or '')}, "
                "and what is there was not checked"
            )
            yield case.finding("foreign-source", Level.WARN, message, [reference])
        elif hosts := [host for host in reference.file_hosts if host in case.facts.untrusted]:
            message = f"the lock takes {case.facts.name} from {listed(hosts)}, not from its index"
            yield case.finding("foreign-source", Level.WARN, message, [reference])


def _failed(answer: Answer | None) -> bool:
    return answer is not None and answer.outcome is Outcome.UNKNOWN


def _unreachable(
    case: Case, answer: Answer | None, where: Iterable[Reference] | None = None
) -> Finding:
    reason = answer.reason if answer and answer.reason else "no answer"
    message = f"{case.facts.name} could not be checked: {reason}"
    return case.finding("unreachable", Level.UNVERIFIED, message, where)


def _missing(case: Case, *, registered: bool) -> Iterator[Finding]:
    facts = case.facts
    if facts.private:
        lack = "matches `private`, but is on none of the trusted indexes"
    elif registered:
        lack = f"is registered on {facts.index}, but has no files to install"
    else:
        lack = f"does not exist on {facts.index}"
    if facts.answer and facts.answer.reason and facts.answer.checked_at:
        lack += f" (as of {ago(facts.answer.checked_at, case.now)})"

    # A direct link needs no index; `foreign_source` speaks of it.
    unlinked = [each for each in case.indexed if each.url is None]
    required, elsewhere = _split_by_index(case, [each for each in unlinked if not each.guessed])
    if required:
        rule = "no-files" if registered else "not-found"
        yield case.finding(rule, Level.BLOCK, f"{facts.name} {lack}", required)
    yield from _maybe_elsewhere(case, f"{facts.name} {lack}", elsewhere)
    yield from _unknown_imports(case, lack, [each for each in unlinked if each.guessed])


def _unknown_imports(case: Case, lack: str, imports: Sequence[Reference]) -> Iterator[Finding]:
    groups: dict[tuple[str, str | None, str | None], list[Reference]] = {}
    for each in imports:
        groups.setdefault((each.module or each.name, each.excuse, each.doubt), []).append(each)
    for (module, excuse, doubt), references in groups.items():
        message = f"nothing is known to provide the import {module}, and {case.facts.name} {lack}"
        if excuse:
            yield case.finding("unknown-import", Level.WARN, f"{message}; {excuse}", references)
        elif doubt:
            message = (
                f"whether a declared project provides the import {module} is not known: {doubt}"
            )
            yield case.finding("unreachable", Level.UNVERIFIED, message, references)
        else:
            yield case.finding("unknown-import", Level.BLOCK, message, references)


def _versions(case: Case) -> Iterator[Finding]:
    facts = case.facts
    for specifier, references in case.by_specifier.items():
        if case.chosen[specifier] or (
            facts.trusted_project and chosen_release(facts.trusted_project, specifier)
        ):
            continue
        references = [each for each in references if each.url is None]
        index, answer = (
            (facts.index, facts.answer)
            if case.project
            else (facts.trusted_index, facts.trusted_answer)
        )
        # An old page cannot prove that a version does not exist.
        if answer and answer.reason:
            yield _unreachable(case, answer, references)
        elif _failed(facts.trusted_answer):
            yield _unreachable(case, facts.trusted_answer, references)
        elif answer and answer.project:
            message = (
                f"no release of {facts.name} on {index} satisfies {specifier}; "
                f"the newest is {answer.project.releases[-1].version}"
            )
            here, elsewhere = _split_by_index(case, references)
            yield case.finding("unknown-version", Level.BLOCK, message, here)
            yield from _maybe_elsewhere(case, message, elsewhere)


def _split_by_index(
    case: Case, references: Sequence[Reference]
) -> tuple[list[Reference], list[Reference]]:
    """Those that only known indexes can serve, and those that name another."""
    return (
        [each for each in references if not case.untrusted_indexes(each)],
        [each for each in references if case.untrusted_indexes(each)],
    )


def _maybe_elsewhere(case: Case, lack: str, references: Sequence[Reference]) -> Iterator[Finding]:
    if not references:
        return
    indexes = {redact(index) for each in references for index in case.untrusted_indexes(each)}
    maybe = f"{lack}; it may come from {listed(sorted(indexes))}"
    if case.installing:
        yield case.finding("foreign-source", Level.WARN, f"{maybe}, unchecked", references)
    else:
        message = (
            f"{maybe}, which was not contacted. If you trust it, add it to `trusted-indexes` "
            "in your user-level settings"
        )
        yield case.finding("unreachable", Level.UNVERIFIED, message, references)
