"""Whether there is anything to install, and whether that could be found out."""

from collections.abc import Iterable, Iterator, Sequence

from slopguard.core.inventory import host_of, is_installed_file
from slopguard.core.model import (
    Answer,
    Finding,
    Import,
    Level,
    LockedFile,
    Mention,
    Outcome,
    Requirement,
    guesses_among,
    is_guess,
    requirements_among,
)
from slopguard.core.text import ago, count, listed, redact
from slopguard.core.versions import chosen_release, pinned_version, serves, unlisted_files
from slopguard.engine.rules.case import Case


def existence(case: Case) -> Iterator[Finding]:
    facts = case.facts
    project = facts.trusted_project if case.is_private else facts.project
    if project and project.status == "quarantined":
        message = f"{facts.name} is quarantined: the index's administrators suspect malware"
        yield case.finding("quarantined", Level.BLOCK, message)
    elif facts.answer and facts.is_outage and not facts.private:
        if facts.rank is None:
            yield _unreachable(case, facts.answer)
        else:
            yield from _unseen_pins(case, facts.answer)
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
    for mention in requirements_among(case.mentions):
        if mention.url in case.facts.untrusted and _is_linked(case, mention):
            address = redact(mention.url or "")
            if mention.chain and mention.location.kind != "lock":  # A requirer's author wrote it.
                address = "/".join(address.split("/")[:3])[:100]
            message = f"{case.facts.name} comes from {address}, and what is there was not checked"
            yield case.finding("foreign-source", Level.WARN, message, [mention])
        elif indexes := _other_indexes(case, mention):
            message = f"{case.facts.name} comes from {listed(indexes)}, which was not contacted"
            yield case.finding("foreign-source", Level.WARN, message, [mention])
        elif hosts := [host for host in mention.file_hosts if host in case.facts.untrusted]:
            message = f"the lock takes {case.facts.name} from {listed(hosts)}, not from its index"
            yield case.finding("foreign-source", Level.WARN, message, [mention])
        elif files := _unlisted_everywhere(case, mention):
            # The lock's author wrote the file's name, so it is not repeated to anybody.
            message = (
                f"the lock gives {count(len(files), 'file')} for {case.facts.name} that "
                f"{case.facts.index} does not list under that name and hash"
            )
            yield case.finding("foreign-source", Level.WARN, message, [mention])


def mirror_only(case: Case) -> Iterator[Finding]:
    facts, kept = case.facts, case.facts.trusted_project
    if not (kept and kept.releases and facts.may_be_mirrored) or facts.private:
        return
    if facts.answer is None or facts.answer.checked_at is None:
        return
    why = f"it may be your own, or malware that {facts.index} has removed"
    if not (facts.project and facts.project.releases):
        message = f"{facts.name} is on {facts.trusted_index}, but not on {facts.index}: {why}"
        yield case.finding("mirror-only", Level.UNVERIFIED, message)
        return
    if case.project is None or case.namesakes:
        return
    # A private index may add builds of its own, and an old page may just lack a new release.
    is_private = any(each.url == facts.trusted_url for each in facts.homes)
    level = Level.WARN if is_private or facts.answer.reason else Level.UNVERIFIED
    for specifier, requirements in case.by_specifier.items():
        release = chosen_release(kept, specifier)
        # A local version is the mirror's own build.
        if release is None or "+" in release.version:
            continue
        if chosen_release(case.project, f"=={release.version}") is None:
            message = (
                f"{facts.name} {release.version} is on {facts.trusted_index}, "
                f"but not on {facts.index}: {why}"
            )
            yield case.finding("mirror-only", level, message, requirements)


def _is_linked(case: Case, mention: Mention) -> bool:
    """Whether it comes from an address. One that is the index's own counts as the index."""
    if not is_installed_file(mention):
        return mention.url is not None
    projects = filter(None, (case.facts.project, case.facts.trusted_project))
    hosts = [host for project in projects for host in project.file_hosts.split()]
    return mention.url in case.facts.untrusted and host_of(mention.url or "") not in hosts


def _other_indexes(case: Case, mention: Mention) -> list[str]:
    """Those that an installed release is known to be from, though the reference has its like."""
    if mention.location.kind != "installed" or not case.chosen.get(mention.specifier):
        return []
    return [redact(index, indexes=True) for index in case.untrusted_indexes(mention)]


def _unlisted_everywhere(case: Case, entry: Requirement) -> list[LockedFile]:
    answer = case.facts.answer
    if not entry.files or entry.url or case.untrusted_indexes(entry) or case.project is None:
        return []
    if answer is None or answer.reason:
        return []  # An old page cannot prove that a file was not added since.
    files = unlisted_files(entry, case.project)
    trusted = case.facts.trusted_project
    if trusted and chosen_release(trusted, entry.specifier):
        return [each for each in unlisted_files(entry, trusted) if each in files]
    return files


def _failed(answer: Answer | None) -> bool:
    return answer is not None and answer.outcome is Outcome.UNKNOWN


def _unreachable(
    case: Case, answer: Answer | None, where: Iterable[Mention] | None = None
) -> Finding:
    reason = answer.reason if answer and answer.reason else "no answer"
    message = f"{case.facts.name} could not be checked: {reason}"
    return case.finding("unreachable", Level.UNVERIFIED, message, where)


def _unseen_pins(case: Case, answer: Answer) -> Iterator[Finding]:
    """A rank speaks for the project, but not for a release that may be invented or removed."""
    for specifier, mentions in case.by_specifier.items():
        version = pinned_version(specifier)
        if version and not any(serves(each.answer.project, mentions) for each in case.facts.homes):
            message = f"{case.facts.name} {version} could not be checked: {answer.reason}"
            yield case.finding("unreachable", Level.WARN, message, mentions)


def _missing(case: Case, *, registered: bool) -> Iterator[Finding]:
    facts = case.facts
    if facts.private:
        lack = "matches `private`, but is on none of the trusted indexes"
    elif facts.answer is None:
        lack = (
            f"is no known public project ({facts.index} was not asked, "
            "since the name may be private)"
        )
    elif registered:
        lack = f"is registered on {facts.index}, but has no files to install"
    else:
        lack = f"does not exist on {facts.index}"
    if facts.answer and facts.answer.reason and facts.answer.checked_at:
        lack += f" (as of {ago(facts.answer.checked_at, case.now)})"

    # A direct link needs no index; `foreign_source` speaks of it.
    unlinked = [each for each in case.indexed if not _is_linked(case, each)]
    # A new project of the tree's own need not be published.
    claims = [] if registered else [each for each in case.requirements if each.is_claim]
    named = [each for each in unlinked if not is_guess(each) and each not in claims]
    values = [each for each in requirements_among(named) if each.may_be_value]
    if values:
        message = f"{facts.name} {lack}; it may be the value of an option that is not known"
        yield case.finding("no-files" if registered else "not-found", Level.WARN, message, values)
    required, elsewhere = _split_by_index(case, [each for each in named if each not in values])
    if required:
        rule = "no-files" if registered else "not-found"
        yield case.finding(rule, Level.BLOCK, f"{facts.name} {lack}", required)
    yield from _maybe_elsewhere(case, f"{facts.name} {lack}", elsewhere)
    yield from _unknown_imports(case, lack, guesses_among(unlinked))


def _unknown_imports(case: Case, lack: str, imports: Sequence[Import]) -> Iterator[Finding]:
    groups: dict[tuple[str, str | None, str | None], list[Mention]] = {}
    for each in imports:
        groups.setdefault((each.module, each.excuse, each.doubt), []).append(each)
    for (module, excuse, doubt), mentions in groups.items():
        message = f"nothing is known to provide the import {module}, and {case.facts.name} {lack}"
        if excuse:
            yield case.finding("unknown-import", Level.WARN, f"{message}; {excuse}", mentions)
        elif doubt:
            message = (
                f"whether a declared project provides the import {module} is not known: {doubt}"
            )
            yield case.finding("unreachable", Level.UNVERIFIED, message, mentions)
        else:
            yield case.finding("unknown-import", Level.BLOCK, message, mentions)


def _versions(case: Case) -> Iterator[Finding]:
    facts = case.facts
    for specifier, mentions in case.by_specifier.items():
        if case.chosen[specifier] or (
            facts.trusted_project and chosen_release(facts.trusted_project, specifier)
        ):
            continue
        mentions = [each for each in mentions if not _is_linked(case, each)]
        index, answer = (
            (facts.index, facts.answer)
            if case.project
            else (facts.trusted_index, facts.trusted_answer)
        )
        # An old page cannot prove that a version does not exist.
        if answer and answer.reason:
            yield _unreachable(case, answer, mentions)
        elif _failed(facts.trusted_answer):
            yield _unreachable(case, facts.trusted_answer, mentions)
        elif answer and answer.project:
            message = (
                f"no release of {facts.name} on {index} satisfies {specifier}; "
                f"the newest is {answer.project.releases[-1].version}"
            )
            if facts.answer is None and not facts.private:
                message += f". {facts.index} was not asked, since the name may be private"
            elif pinned_version(specifier):
                message += ". If it once existed, it was deleted or quarantined, perhaps as malware"
            here, elsewhere = _split_by_index(case, mentions)
            yield case.finding("unknown-version", Level.BLOCK, message, here)
            yield from _maybe_elsewhere(case, message, elsewhere)


def _split_by_index(case: Case, mentions: Sequence[Mention]) -> tuple[list[Mention], list[Mention]]:
    """Those that only known indexes can serve, and those that may come from elsewhere."""
    here: list[Mention] = []
    elsewhere: list[Mention] = []
    for each in mentions:
        is_local = isinstance(each, Requirement) and each.may_be_local
        (elsewhere if is_local or case.untrusted_indexes(each) else here).append(each)
    return here, elsewhere


def _maybe_elsewhere(case: Case, lack: str, mentions: Sequence[Mention]) -> Iterator[Finding]:
    if local := [each for each in mentions if not case.untrusted_indexes(each)]:
        message = f"{lack}; it may be a build of your own or of the system's, and was not checked"
        yield case.finding("foreign-source", Level.WARN, message, local)
    if not (mentions := [each for each in mentions if case.untrusted_indexes(each)]):
        return
    indexes = {
        redact(index, indexes=True) for each in mentions for index in case.untrusted_indexes(each)
    }
    maybe = f"{lack}; it may come from {listed(sorted(indexes))}"
    if case.installing:
        yield case.finding("foreign-source", Level.WARN, f"{maybe}, unchecked", mentions)
    else:
        message = (
            f"{maybe}, which was not contacted. If you trust it, add it to `trusted-indexes` "
            "in your user-level settings"
        )
        yield case.finding("unreachable", Level.UNVERIFIED, message, mentions)
