"""Whether the project is the one that was meant, and in the hands that it was in."""

from collections.abc import Iterator

from slopguard.core.model import DAY, Finding, Holders, Level, Outcome, Project, WrongName
from slopguard.core.phrases import ago, listed
from slopguard.engine.rules.case import Case, track_record
from slopguard.engine.rules.vouching import by_owner, vouches


def wrong_name(case: Case) -> Iterator[Finding]:
    facts, wrong = case.facts, case.facts.wrong_name
    if wrong is None or facts.private:
        return
    if facts.trusted_project and facts.answer and facts.answer.outcome is Outcome.ABSENT:
        return  # The team's own.
    level = Level.BLOCK if wrong.kind == "mix-up" else _level_by_standing(case)
    if level is not None:
        # An import is spelt as it must be; the mistake is in asking an index for that name.
        message = f"{facts.name} {_what_it_is(wrong)}"
        yield case.finding("wrong-name", level, message, case.requirements)


def _level_by_standing(case: Case) -> Level | None:
    facts = case.facts
    if by_owner(case):  # An official alias.
        return None
    if case.age_days is not None:
        return Level.BLOCK if case.younger_than(case.thresholds.young_days) else Level.WARN
    if case.project or (facts.answer and facts.answer.outcome is Outcome.UNKNOWN):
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


def owner_changed(case: Case) -> Iterator[Finding]:
    past, project = case.facts.past, case.project
    if not (project and past.earlier_holders and past.holders_changed_at):
        return
    # Said for some days, since the first run to notice may be one that nobody reads.
    if case.now - past.holders_changed_at < case.thresholds.owner_change_days * DAY:
        holders = Holders(project.owners or (), project.organisation)
        message = (
            f"the owners of {project.name} have changed from {holders_of(past.earlier_holders)} "
            f"to {holders_of(holders)} (noticed {ago(past.holders_changed_at, case.now)})"
        )
        yield case.finding("owner-changed", Level.WARN, message)


def holders_of(holders: Holders) -> str:
    organisation = [f"the organisation {holders.organisation}"] if holders.organisation else []
    return listed([*organisation, *holders.owners], most=12) or "nobody"


def dependency_confusion(case: Case) -> Iterator[Finding]:
    facts = case.facts
    public, private = facts.project, facts.trusted_project
    if leaks := case.leaks:
        message = (
            "the name matches a `private` pattern, but this file comes from a public index; "
            "install from the private index alone, or pin a version that only it has"
        )
        yield case.finding("dependency-confusion", Level.BLOCK, message, leaks)
        return
    if facts.private and facts.answer and facts.answer.outcome is Outcome.UNKNOWN:
        message = f"{facts.name} could not be checked for a public namesake: {facts.answer.reason}"
        yield case.finding("unreachable", Level.UNVERIFIED, message)
    if not (public and public.releases and (facts.private or (private and private.releases))):
        return
    as_public = case.as_public()
    suspect = not vouches(as_public) and as_public.younger_than(case.thresholds.young_days)
    level = Level.BLOCK if suspect else Level.WARN
    if private and not facts.private:
        if _is_mirror(private, public):
            return
        if _is_rebuild(private, public, ranked=facts.rank is not None):
            if not suspect:
                return
            level = Level.WARN
    home = f"is on {facts.trusted_index}" if private else "matches `private`"
    message = (
        f"{facts.name} {home}, but {facts.index} has a project of that name too, which an "
        f"installer may prefer: {track_record(public, case.now)}"
    )
    yield case.finding("dependency-confusion", level, message)


def _is_mirror(private: Project, public: Project) -> bool:
    """Every private release must be the public one: an attacker can upload a file that leaked."""
    published = {release.version: set(release.digests.split()) for release in public.releases}
    return all(
        not published.get(release.version, set()).isdisjoint(release.digests.split())
        for release in private.releases
    )


def _is_rebuild(private: Project, public: Project, *, ranked: bool) -> bool:
    """Other files for the same versions, as on an index of wheels for one platform."""
    ours = {release.version.partition("+")[0] for release in private.releases}
    shared = ours & {release.version for release in public.releases}
    if ranked:
        return 2 * len(shared) >= len(ours)
    # Anybody can copy version numbers, but an attacker needs a higher one to be preferred.
    return len(shared) >= 3 and 2 * len(shared) >= len(ours) and public.releases[-1].version in ours
