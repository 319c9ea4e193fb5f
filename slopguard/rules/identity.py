"""Whether the project is the one that was meant, and in the hands that it was in."""

from collections.abc import Iterator

from slopguard.model import DAY, Finding, Holders, Level, Outcome, Project, WrongName
from slopguard.phrases import ago, listed
from slopguard.rules.case import Case, track_record
from slopguard.rules.vouching import by_owner, vouches


def wrong_name(case: Case) -> Iterator[Finding]:
    facts, wrong = case.facts, case.facts.wrong_name
    if wrong is None or facts.private or (facts.trusted_project and not case.project):
        return
    level = Level.BLOCK if wrong.kind == "mix-up" else _level_by_standing(case)
    if level is not None:
        # An import is spelt as it must be; the mistake is in asking an index for that name.
        where = [each for each in case.indexed if each.location.kind != "import"]
        yield case.finding("wrong-name", level, f"{facts.name} {_what_it_is(wrong)}", where)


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
            f"the owners of {project.name} have changed from {_named(past.earlier_holders)} "
            f"to {_named(holders)} (noticed {ago(past.holders_changed_at, case.now)})"
        )
        yield case.finding("owner-changed", Level.WARN, message)


def _named(holders: Holders) -> str:
    organisation = [f"the organisation {holders.organisation}"] if holders.organisation else []
    return listed([*organisation, *holders.owners], most=12) or "nobody"


def dependency_confusion(case: Case) -> Iterator[Finding]:
    facts = case.facts
    public, private = facts.project, facts.trusted_project
    if not (public and public.releases):
        return
    if not (facts.private or (private and private.releases)):
        return
    as_public = case.as_public()
    suspect = not vouches(as_public) and as_public.younger_than(case.thresholds.young_days)
    if private and not facts.private and _is_copy(private, public, exact=suspect):
        return
    home = f"is on {facts.trusted_index}" if private else "matches `private`"
    message = (
        f"{facts.name} {home}, but {facts.index} has a project of that name too, which an "
        f"installer may prefer: {track_record(public, case.now)}"
    )
    yield case.finding("dependency-confusion", Level.BLOCK if suspect else Level.WARN, message)


def _is_copy(private: Project, public: Project, *, exact: bool) -> bool:
    """Whether the private index only mirrors or rebuilds the public project.

    An attacker can copy a private project's version numbers, and any file that has leaked, so
    for a suspect every private release must be the public one.
    """
    published = {release.version: release.digests.split() for release in public.releases}
    shared = same = 0
    for release in private.releases:
        version, _, local = release.version.partition("+")
        if (theirs := published.get(version)) is not None:
            ours = release.digests.split()
            shared += 1
            same += bool(set(ours) & set(theirs) or (not exact and (local or not ours)))
    total = len(private.releases)
    return same == total or (not exact and shared >= 3 and 2 * shared >= total)
