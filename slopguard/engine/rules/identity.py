"""Whether the project is the one that was meant, in the same hands, and not reported as harmful."""

from collections.abc import Iterator

from slopguard.core.model import (
    DAY,
    Finding,
    Home,
    Level,
    Listing,
    Mention,
    Metadata,
    Outcome,
    Owners,
    Project,
    Requirement,
    WrongName,
)
from slopguard.core.text import ago, listed
from slopguard.core.versions import (
    chosen_release,
    covers,
    is_copy,
    is_local_build,
    is_rebuild,
    pinned_version,
    satisfies,
    serves,
)
from slopguard.engine.rules.case import Case, track_record
from slopguard.engine.rules.releases import long_holds
from slopguard.engine.rules.reputation import by_owner, vouches


def malicious(case: Case) -> Iterator[Finding]:
    facts = case.facts
    # A team's own project may share a name with a record, since that is how dependency confusion
    # works. But a trusted index may as well be a proxy that kept the malware.
    if case.surely_private and facts.trusted_project:
        return
    charge = "is reported as malware"
    if facts.trusted_project and not case.project:
        charge += " (if this one is your own, list it under `private` at user level or in a policy)"
    releases = (case.project.latest if case.project else None, *facts.metadata.values())
    by_the_index = dict.fromkeys(
        Listing(each.malware_record, (f"=={each.version}",))
        for each in releases
        if each and each.malware_record and not _is_stored(each, facts.malware)
    )
    for listing in (*facts.malware, *by_the_index):
        yield from _findings(case, "malicious", listing, charge, case.indexed)
    for version, fault in facts.unread_advisories.items():
        level = Level.UNVERIFIED if facts.rank is None else Level.WARN
        where = (
            each for each in case.indexed if version in case.candidate_versions(each.specifier)
        )
        message = f"{facts.name} {version} could not be checked for malware: {fault}"
        yield case.finding("unreachable", level, message, where)


def denied(case: Case) -> Iterator[Finding]:
    for listing in case.facts.denials:
        yield from _findings(case, "denied", listing, "is on a deny list", case.mentions)


def wrong_name(case: Case) -> Iterator[Finding]:
    facts, wrong = case.facts, case.facts.wrong_name
    if wrong is None or case.is_private:
        return
    if facts.trusted_project and facts.answer and facts.answer.outcome is Outcome.ABSENT:
        return  # The team's own.
    level = Level.BLOCK if wrong.kind == "mix-up" else _level_by_standing(case)
    if level is not None:
        # An import is spelt as it must be; the mistake is in asking an index for that name.
        message = f"{facts.name} {_what_it_is(wrong)}"
        yield case.finding("wrong-name", level, message, case.requirements)


def dependency_confusion(case: Case) -> Iterator[Finding]:
    facts, public = case.facts, case.facts.project
    if leaks := case.leaks:
        message = (
            "the name matches a `private` pattern, but this file comes from a public index; "
            "install from the private index alone, or pin a version that only it has"
        )
        yield case.finding("dependency-confusion", Level.BLOCK, message, leaks)
        return
    if facts.private and facts.answer and facts.is_outage:
        message = f"{facts.name} could not be checked for a public namesake: {facts.answer.reason}"
        yield case.finding("unreachable", Level.UNVERIFIED, message)
    if not (public and public.releases):
        return
    if case.public_files:
        yield from _public_file(case, public)
    elif facts.private or not case.is_private:
        yield from _public_namesake(case, public)


def owner_changed(case: Case) -> Iterator[Finding]:
    past, project = case.facts.past, case.project
    if not (project and past.earlier_holders and past.holders_changed_at):
        return
    # Said for some days, since the first run to notice may be one that nobody reads.
    is_news = case.now - past.holders_changed_at < case.thresholds.owner_change_days * DAY
    holds = (hold for each in case.chosen.values() if each for hold in long_holds(case, each))
    if is_news or any(hold.rule == "owner-changed" for hold in holds):
        holders = Owners(project.owners or (), project.organisation)
        message = (
            f"the owners of {project.name} have changed "
            f"from {owners_in_words(past.earlier_holders)} "
            f"to {owners_in_words(holders)} (noticed {ago(past.holders_changed_at, case.now)})"
        )
        yield case.finding("owner-changed", Level.WARN, message)


def owners_in_words(holders: Owners) -> str:
    organisation = [f"the organisation {holders.organisation}"] if holders.organisation else []
    return listed([*organisation, *holders.owners], most=12) or "nobody"


def _level_by_standing(case: Case) -> Level | None:
    facts = case.facts
    if by_owner(case):  # An official alias.
        return None
    if case.age_days is not None:
        return Level.BLOCK if case.is_young else Level.WARN
    if case.least_age_days >= case.thresholds.young_days:
        return Level.WARN
    if case.project or facts.is_outage:
        return Level.UNVERIFIED if facts.rank is None else Level.WARN
    return Level.BLOCK


def _what_it_is(wrong: WrongName) -> str:
    if wrong.meant is None:
        return "is part of Python's standard library, and needs no install"
    if wrong.kind == "mix-up":
        return f"is a known mix-up for {wrong.meant}"
    if wrong.kind == "namesake":
        return f"is an unrelated project, often mistaken for {wrong.meant}"
    thing = "an import name" if wrong.kind == "import" else "a command"
    return f"is {thing} of the project {wrong.meant}"


def _public_file(case: Case, public: Project) -> Iterator[Finding]:
    """An installer asks for it, so only a proof of sameness lets it in."""
    name, files = case.facts.name, case.public_files
    is_vouched, ranked = bool(vouches(case)), case.facts.rank is not None
    homes = [*case.facts.homes, *(home for each in files for home in each.homes)]
    for home in homes:
        private = home.answer.project
        if private is None or is_copy(private, public):
            continue
        if home.is_folder and is_local_build(private, public):
            continue
        # Version numbers can be copied, so they count only for a project that is trusted anyway.
        if not (is_vouched and is_rebuild(private, public, ranked=ranked)):
            message = (
                f"{name} is on {home.label}, but this file is of another project of that name, "
                f"on {case.facts.index}: {track_record(public, case.now)}"
            )
            yield case.finding("dependency-confusion", Level.BLOCK, message, files)
            return
    failures = [each.answer.reason for each in homes if each.answer.project is None]
    if failures and not is_vouched:
        message = f"whether {name} is a private project's name could not be checked: {failures[0]}"
        yield case.finding("unreachable", Level.UNVERIFIED, message, files)


def _public_namesake(case: Case, public: Project) -> Iterator[Finding]:
    facts = case.facts
    if not (facts.private or facts.homes):
        return
    as_public = case.as_public()
    suspect = not vouches(as_public) and as_public.is_young
    if facts.private:
        where = "matches `private`"
        # The gate lets no public file of such a name through.
        level = Level.BLOCK if suspect and not case.is_guarded else Level.WARN
    elif homes := case.namesakes:
        where = f"is on {homes[0].label}"
        preferred = any(_prefers_public(each, homes[0], public) for each in case.requirements)
        level = Level.BLOCK if suspect or preferred else Level.WARN
    elif suspect and (homes := [h for h in facts.homes if not _is_copy_on(h, public)]):
        where, level = f"is on {homes[0].label}", Level.WARN
    else:
        return
    message = (
        f"{facts.name} {where}, but {facts.index} has a project of that name too, which an "
        f"installer may prefer: {track_record(public, case.now)}"
    )
    yield case.finding("dependency-confusion", level, message)


def _is_copy_on(home: Home, public: Project) -> bool:
    return home.answer.project is not None and is_copy(home.answer.project, public)


def _prefers_public(requirement: Requirement, home: Home, public: Project) -> bool:
    """As pip does, which takes the highest version on any index."""
    private, theirs = home.answer.project, chosen_release(public, requirement.specifier)
    if private is None or theirs is None:
        return False
    ours = chosen_release(private, requirement.specifier)
    if ours is None or not serves(private, [requirement]):
        return True
    if requirement.indexes and requirement.location.path.endswith("pyproject.toml"):
        return False  # Its installers keep to the index that it names.
    version = ours.version.partition("+")[0]
    return not satisfies(theirs.version, f"<={version}")


def _is_stored(release: Metadata, stored: tuple[Listing, ...]) -> bool:
    """The index may know that a stored record has since been widened to this release."""
    same = (each for each in stored if each.source == release.malware_record)
    return any(covers(each, release.version) for each in same)


def _findings(
    case: Case, rule: str, listing: Listing, charge: str, mentions: tuple[Mention, ...]
) -> Iterator[Finding]:
    name = case.facts.name
    source = f"({listing.source})" + (f": {listing.reason}" if listing.reason else "")
    if not listing.specifiers:
        yield case.finding(rule, Level.BLOCK, f"{name} {charge} {source}", mentions)
        return
    by_version: dict[str | None, list[Mention]] = {}
    for mention in mentions:
        candidates: list[str | None] = [*case.candidate_versions(mention.specifier)]
        for candidate in candidates or [pinned_version(mention.specifier)]:
            by_version.setdefault(candidate, []).append(mention)
    for version, where in by_version.items():
        if version is not None:
            if covers(listing, version):
                yield case.finding(rule, Level.BLOCK, f"{name} {version} {charge} {source}", where)
        elif not (case.project or case.facts.trusted_project):
            versions = listed([specifier.removeprefix("==") for specifier in listing.specifiers])
            message = f"{name} {versions} {charge} {source}, and the version to be used is unknown"
            exposed = [each for each in where if _may_take(each, listing)]
            yield case.finding(rule, Level.UNVERIFIED, message, exposed)


def _may_take(mention: Mention, listing: Listing) -> bool:
    pins = map(pinned_version, listing.specifiers)
    return any(pin is None or satisfies(pin, mention.specifier) for pin in pins)
