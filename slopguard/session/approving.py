"""Which of some projects and their dependencies an approval has to cover, or must not."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    Answer,
    Finding,
    Location,
    Mention,
    Name,
    Package,
    Project,
    Requirement,
)
from slopguard.core.rules import Trait, rules_with
from slopguard.core.text import count, listed
from slopguard.session import Session, dependencies
from slopguard.store.config.approvals import confirmed

KNOWN_HARM = rules_with(Trait.KNOWN_HARM)
# There is no project to tie an approval to, or it is the wrong one.
NEVER_COVERED = KNOWN_HARM | {"not-found", "no-files", "dependency-confusion"}
# Trust in the project does not mend these.
OF_THE_REQUIREMENT = frozenset({"unknown-version", "unreachable"})


@dataclass
class Proposal:
    answers: dict[Name, Answer] = field(default_factory=dict)
    """The projects to approve, each with the index's word on who holds it."""
    why: dict[Name, str] = field(default_factory=dict)
    """For each of them, what blocks it and what requires it."""
    left_out: dict[Name, Finding] = field(default_factory=dict)
    """The projects that stay refused."""
    unread: list[Name] = field(default_factory=list)
    """The projects whose requirements could not be read."""

    def lines(self) -> Iterator[str]:
        """For a person to read before anything is written. Holds raw text from the index."""
        if self.answers:
            yield f"{count(len(self.answers), 'project')} to approve:"
        for name, answer in self.answers.items():
            yield f"  {name} ({_owners(answer.project)}): {self.why[name]}"
        for name, finding in self.left_out.items():
            yield f"Not approved: {name} [{finding.rule}]: {finding.message}"
        for name in self.unread:
            yield f"What {name} requires could not be read from the index, and is not covered."


def named(name: Name, specifier: str = "", extras: tuple[str, ...] = ()) -> Requirement:
    location = Location("<command line>", 0, 1, "command", text=f"{name}{list(extras)}{specifier}")
    return Requirement(name, location, specifier, extras=extras)


def propose(
    session: Session,
    chosen: Sequence[Requirement],
    listed_in_files: Sequence[Requirement] = (),
    *,
    context: Sequence[Mention] = (),
    own: Collection[Name] = (),
) -> Proposal:
    """The chosen projects, and what is blocked among the listed ones and all their dependencies.

    Raises NoAnswer if the index does not say who holds one of them.
    """
    # A comment unlocks no install, and must not hide known harm.
    roots = [replace(each, ignores=frozenset()) for each in (*chosen, *listed_in_files)]
    run = list(context)

    def worth_following(level: list[Requirement]) -> list[Requirement]:
        packages = session.check(Inventory([*level], context=run, own=set(own))).packages
        run.extend(level)
        sound = {p.name for p in packages if not _obstacle(p) and session.answer(p.name).project}
        # A lock lists the dependencies itself, and a constraint installs nothing.
        return [e for e in level if e.name in sound and e.declares and e.location.kind != "lock"]

    found = dependencies.walk(session, roots, worth_following)
    if not found.is_complete:
        raise UsageError(
            f"nothing was approved: there are more than {dependencies.MOST_DEPENDENCIES:,} "
            "dependencies; write a lock file, and give that to --from"
        )
    # As one run, so that what another of them vouches for needs no approval.
    mentions = [*roots, *found.required_by]
    report = session.check(Inventory([*mentions], context=[*context], own=set(own)))
    packages = {package.name: package for package in report.packages}

    proposal = Proposal()
    chosen_names = {each.name for each in chosen}
    requirers = {child.name: parent for child, parent in reversed(found.required_by.items())}
    for name in dict.fromkeys(each.name for each in mentions):
        _add(proposal, session, packages[name], name in chosen_names, requirers.get(name))
    unread = dict.fromkeys(found.unread)
    proposal.unread = [name for name in unread if name not in proposal.left_out]
    return proposal


def _add(
    proposal: Proposal, session: Session, package: Package, is_chosen: bool, requirer: Name | None
) -> None:
    name = package.name
    # Pinning is no matter of trust, and few dependencies are pinned.
    refusals = [f for f in package.findings if f.refuses_if_enforced and f.rule != "unpinned"]
    if obstacle := _obstacle(package):
        proposal.left_out[name] = obstacle
        return
    if not (refusals or is_chosen):
        return
    answer = confirmed(name, session.answer(name))
    rules = list(dict.fromkeys(f.rule for f in refusals if _is_of_the_project(f)))
    if refusals and (answer.project is None or not rules):
        proposal.left_out[name] = refusals[0]
        return
    reasons = [", ".join(rules) or "not blocked"]
    if requirer and not is_chosen:
        reasons.append(f"required by {requirer}")
    proposal.answers[name] = answer
    proposal.why[name] = "; ".join([*reasons, *package.notes])


def _is_of_the_project(finding: Finding) -> bool:
    return finding.rule not in OF_THE_REQUIREMENT and not finding.release


def _obstacle(package: Package) -> Finding | None:
    """What rules an approval out, at whatever level the user has set it."""
    return next((each for each in package.findings if each.rule in NEVER_COVERED), None)


def _owners(project: Project | None) -> str:
    owners = []
    if project and project.organisation:
        owners.append(f"organisation {project.organisation}")
    if project and project.owners:
        owners.append(f"owned by {listed(project.owners, most=12)}")
    return ", ".join(owners) or "owners unknown"
