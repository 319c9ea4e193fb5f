"""What some projects pull in, at any depth, as the index's metadata has it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from slopguard.core.model import Metadata, Name, Requirement
from slopguard.core.versions import pinned_version
from slopguard.readers.manifests.metadata import requirement_in
from slopguard.session import Session

MOST_DEPENDENCIES = 1000
_THREADS = 8


@dataclass
class Dependencies:
    required_by: dict[Requirement, Requirement] = field(default_factory=dict)
    """Each requirement that was met, nearest first, with the one that led to it."""
    unread: list[Requirement] = field(default_factory=list)
    """Those whose own requirements could not all be read."""
    is_complete: bool = True
    """False if the walk stopped at `MOST_DEPENDENCIES`."""


def walk(
    session: Session,
    roots: Sequence[Requirement],
    worth_following: Callable[[list[Requirement]], list[Requirement]],
    pinned_by: Sequence[Requirement] = (),
) -> Dependencies:
    """Breadth first. `worth_following` picks from each level those whose requirements count.

    A dependency that the roots or `pinned_by` pin is followed in that version.
    """
    found = Dependencies()
    pins = {e.name: e.specifier for e in (*pinned_by, *roots) if pinned_version(e.specifier)}
    seen = set(map(_request, roots))
    names: set[Name] = set()
    level = list(roots)
    while level:
        parents = [each for each in worth_following(level) if each.url is None]
        with ThreadPoolExecutor(_THREADS) as pool:
            releases = list(pool.map(lambda p: session.metadata(p.name, p.specifier), parents))
        level = []
        for parent, release in zip(parents, releases, strict=True):
            for child in _required(parent, release, found.unread):
                child = replace(child, specifier=pins.get(child.name, child.specifier))
                if _request(child) in seen:
                    continue
                names.add(child.name)
                if len(names) > MOST_DEPENDENCIES:
                    found.is_complete = False
                    return found
                seen.add(_request(child))
                found.required_by[child] = parent
                level.append(child)
    return found


def _required(
    parent: Requirement, release: Metadata | None, unread: list[Requirement]
) -> Iterator[Requirement]:
    if release is None:
        unread.append(parent)
        return
    for line in release.requirements:
        try:
            child = requirement_in(line, parent.extras, f"{parent.name} {release.version}")
        except ValueError:
            unread.append(parent)
            continue
        if child:
            yield child


def _request(mention: Requirement) -> tuple[object, ...]:
    return mention.name, mention.specifier, mention.extras, mention.url
