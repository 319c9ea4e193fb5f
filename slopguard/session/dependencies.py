"""What some projects pull in on any platform, by the index's metadata. No file is fetched."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from slopguard.core.inventory import group_by_name
from slopguard.core.model import (
    Name,
    Project,
    Requirement,
)
from slopguard.core.versions import ReleaseId, chosen_release, pinned_version
from slopguard.index.graph import Graph
from slopguard.readers.manifests.metadata import CoreMetadata, Need
from slopguard.session import Session

MOST_DEPENDENCIES = 1000


@dataclass
class Dependencies:
    required_by: dict[Requirement, Name] = field(default_factory=dict)
    """Each requirement that was met, nearest first, with the project that has it."""
    unread: list[Name] = field(default_factory=list)
    """The projects whose own requirements could not all be read."""
    is_complete: bool = True
    """False if the walk stopped at `MOST_DEPENDENCIES`."""


def walk(
    session: Session,
    roots: Sequence[Requirement],
    worth_following: Callable[[list[Requirement]], list[Requirement]],
    pinned_by: Sequence[Requirement] = (),
) -> Dependencies:
    """`worth_following` picks from each level those whose requirements count.

    A dependency that the roots or `pinned_by` pin is followed in that version.
    """
    found = Dependencies()
    pins = {e.name: e.specifier for e in (*pinned_by, *roots) if pinned_version(e.specifier)}

    def below_roots(level: list[Need]) -> list[Need]:
        pinned = [each._replace(specifier=pins.get(each.name, each.specifier)) for each in level]
        new: dict[Requirement, Need] = {}
        for need in pinned:
            if (mention := need.requirement()) not in found.required_by:
                found.required_by[mention] = need.chain[-1]
                new[mention] = need
        found.is_complete = len({each.name for each in found.required_by}) <= MOST_DEPENDENCIES
        return [new[each] for each in worth_following(list(new))] if found.is_complete else []

    def choose(level: list[Need]) -> list[tuple[Need, ReleaseId]]:
        wanted = [e for e in (below_roots(level) if level[0].chain else level) if e.url is None]
        chosen = _chosen_releases(session, wanted)
        found.unread += [each.name for each in wanted if each not in chosen]
        return list(chosen.items())

    graph = Graph(partial(indexed_metadata, session), universal=True)
    for step in graph.walk(map(Need.of, worth_following(list(roots))), choose):
        if step.doubt:
            found.unread.append(step.need.name)
    return found


def indexed_metadata(
    session: Session, releases: Collection[ReleaseId]
) -> dict[ReleaseId, CoreMetadata]:
    """The reader for a `Graph` that fetches no file."""
    projects = public_projects(session, (each.name for each in releases))
    # The index may spell a version in another way than a pin or a file name does.
    keys = {
        each: (each.name, release.version)
        for each in releases
        if each.name in projects
        and (release := chosen_release(projects[each.name], each.specifier))
    }
    found = session.evidence.metadata(projects, keys.values())
    return {e: CoreMetadata(known.requirements) for e in keys if (known := found[keys[e]])}


def public_projects(session: Session, names: Iterable[Name]) -> dict[Name, Project]:
    """Those that the reference index has, looked up side by side."""
    asked = set(filter(session.scope.may_disclose, names))
    answers = session.evidence.answers(session.indexes.reference, asked, session.scope)
    return {name: answer.project for name, answer in answers.items() if answer.project}


def _chosen_releases(session: Session, needs: Collection[Need]) -> dict[Need, ReleaseId]:
    """What a guarded install would take for each."""
    mentions = (Need(each.name, each.specifier).requirement() for each in needs)
    cases = session.judge.cases(group_by_name(mentions, ()))
    return {
        need: ReleaseId(need.name, release.version)
        for need in needs
        if (release := cases[need.name].chosen[need.specifier])
    }
