"""Tells the projects that an agent brings in from those that the repository already has."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path

from slopguard.collect.committed import Committed
from slopguard.core.model import Import, Mention, Name, Requirement, requirements_among
from slopguard.installers.environments import Installed, likely_environments
from slopguard.readers.manifests.metadata import need_in
from slopguard.session import Session
from slopguard.session.dependencies import walk


class KnownProjects:
    """Those that are committed or installed, and what they require."""

    def __init__(self, root: Path, folder: Path, run: Sequence[Mention]) -> None:
        """`run` is all that the command or the edit mentions."""
        self._installed = Installed(likely_environments(folder, root, os.environ))
        self._committed = Committed(root, _requirement_files(run, root))
        self._run = run

    def without_known(self, groups: Mapping[Name, list[Mention]]) -> list[Mention]:
        """The mentions of the projects that are neither installed nor committed."""
        new = {name: each for name, each in groups.items() if not self._is_installed(name, each)}
        declared = {each.name for each in self._declared} if new else set()
        new = {name: mentions for name, mentions in new.items() if name not in declared}
        modules = {_top(_module(each)) for group in new.values() for each in group} - {""}
        named, imported = self._committed.named_among({*new, *modules})
        # A committed import excuses another import, but no install: the name may be anybody's.
        known_modules = set(map(_top, imported))
        return [
            mention
            for name, mentions in new.items()
            if name not in named and not all(_top(_module(m)) in known_modules for m in mentions)
            for mention in mentions
        ]

    def dependencies_among(self, names: set[Name], session: Session, ends: float) -> set[Name]:
        """Those that a known project leads to, as far as can be told by the time `ends`."""
        found: set[Name] = set()

        def worth_following(level: list[Requirement]) -> list[Requirement]:
            found.update(each.name for each in level if each.name in names)
            return [] if found == names or time.monotonic() > ends else level

        if names:
            pins = requirements_among(self._run)
            walk(session, self._unresolved(), worth_following, pinned_by=pins)
        return found

    @cached_property
    def _declared(self) -> list[Requirement]:
        return self._committed.declarations()

    def _is_installed(self, name: Name, mentions: list[Mention]) -> bool:
        installed, modules = self._installed, map(_module, mentions)
        return name in installed.names or all(m and installed.has_module(m) for m in modules)

    def _unresolved(self) -> list[Requirement]:
        """The committed and installed requirements that no lock or environment has resolved yet."""
        locked = {each.name for each in self._declared if each.location.kind == "lock"}
        resolved = self._installed.names | locked
        return [
            each
            for each in (*self._declared, *_required_by(self._installed))
            if each.declares and (each.name not in resolved or each.extras)
        ]


def _requirement_files(mentions: Sequence[Mention], root: Path) -> set[str]:
    paths = {each.location.path for each in mentions if each.location.kind == "requirement"}
    places = (Path(os.path.realpath(path)) for path in paths)
    return {each.relative_to(root).as_posix() for each in places if each.is_relative_to(root)}


def _module(mention: Mention) -> str:
    return mention.module if isinstance(mention, Import) else ""


def _top(module: str) -> str:
    return module.partition(".")[0]


def _required_by(installed: Installed) -> Iterator[Requirement]:
    """Without those behind extras: the metadata does not say which were chosen."""
    for project in installed.projects:
        with suppress(OSError, ValueError):
            for line in Distribution.at(project.record).requires or ():
                if need := need_in(line):
                    yield need.requirement()
