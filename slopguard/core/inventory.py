"""What a front door has collected, to be judged as one run, and how its mentions relate."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path, PurePath
from typing import NamedTuple

from slopguard.core.installers import INSTALLERS
from slopguard.core.model import (
    Import,
    Location,
    Mention,
    Name,
    Problem,
    Requirement,
    declarations_among,
    normalise,
)
from slopguard.core.versions import pinned_version, satisfies

# People run a late patch release, and some projects rule out the first ones.
_LATEST_PATCH = "99"

Groups = Mapping[Name, tuple[Mention, ...]]
"""All the mentions of each name."""

_VCS = re.compile(r"(?:git|hg|svn|bzr)[+:@]", re.IGNORECASE)
_ORIGIN = re.compile(r"([a-z][a-z0-9+]*+://)(?:[^/?#\\@]*+@)*+([^/?#\\]*+)", re.IGNORECASE)
_DISTRIBUTION_SUFFIXES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar")

_LONGEST_CHAIN = 50  # A lock file could chain thousands of entries.

_LOCKED_MANIFESTS = {installer.manifest for installer in INSTALLERS.values()}


def full_version(version: str) -> str:
    return ".".join([*version.split("."), _LATEST_PATCH][:3])


class Python(NamedTuple):
    """The interpreter that requirements are resolved for."""

    version: str
    """With two parts, it stands for the latest patch release."""
    origin: str = ""
    """Where that comes from, for people."""
    is_stated: bool = False
    """The project or the command names it. Otherwise it is a guess."""


class RequirementSet(NamedTuple):
    """Requirements and constraints that are installed together."""

    requirements: tuple[Requirement, ...]
    python: Python
    is_one_install: bool = True
    """False if it may hold several extras or environments, which need not agree."""
    options: tuple[str, ...] = ()
    """The installer and its resolver's options, as "name=value", the weakest first."""
    locked: tuple[tuple[Name, str], ...] = ()
    """The releases of its lock, which the installer keeps where it can."""
    installed: tuple[tuple[Name, str], ...] = ()
    """The same for the environment that a command installs into."""
    compiled: frozenset[Name] = frozenset()
    """The pins that pip-compile or its like wrote, along with all that they require."""
    is_all_new: bool = False
    """All that it pulls in is reported, as when a change touches `options` and no line."""
    only_harm: bool = False
    """Of what it pulls in, only known harm is reported."""

    @property
    def terms(self) -> tuple[tuple[object, ...], ...]:
        """What the requirements ask for, wherever they stand."""
        return tuple(
            (e.name, e.specifier, e.extras, e.marker, e.url, e.declares) for e in self.requirements
        )

    def has_option(self, *names: str) -> bool:
        return any(each.partition("=")[0] in names for each in self.options)


class Code(NamedTuple):
    """A Python file, or the Python parts of a notebook or a document, one after another."""

    path: str
    """As reports show it."""
    place: tuple[str, ...]
    """Its path from the project's root, which says how other files import it."""
    text: str
    lines: tuple[Location, ...] = ()
    """Where each line begins in its document; empty for a file that is all Python."""
    old_lines: frozenset[str] = frozenset()
    """Stripped lines that were there before a change, and so are not reported."""
    trusted_lines: frozenset[str] | None = None
    """The only stripped lines whose ignore comments count; None if all do."""
    repinned: frozenset[Name] = frozenset()
    """The projects whose version the change alters. Old lines that misuse these are reported."""

    @property
    def stripped_lines(self) -> frozenset[str]:
        return frozenset(map(str.strip, self.text.split("\n")))

    @property
    def is_unchanged(self) -> bool:
        return bool(self.old_lines) and not self.repinned and self.stripped_lines <= self.old_lines

    def locate(self, line: int, column: int, length: int, text: str) -> Location:
        """`line` counts from 1, and `column` from 0. `text` is that line."""
        if not self.lines:
            return Location(self.path, line, column + 1, "import", length, text)
        start = self.lines[line - 1]
        return replace(start, column=start.column + column, length=length)


class Program(NamedTuple):
    """The code of one project."""

    reported: tuple[Code, ...]
    imports: tuple[Import, ...] = ()
    """Those of the reported code, guesses aside, even where only additions are judged."""
    others: Callable[[], Sequence[Code]] = tuple
    """Reads the project's other files, which tell the types of what the reported ones import."""
    python: str = ""
    """The version that its dependencies' markers are held against."""

    def changed(self, change: Callable[[Code], Code]) -> "Program":
        return self._replace(reported=tuple(map(change, self.reported)))


@dataclass
class Inventory:
    mentions: list[Mention] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    context: list[Mention] = field(default_factory=list)
    """Not reported, but they may vouch for a mention, pin it, or provide its import."""
    own: set[Name] = field(default_factory=set)
    """The projects that the tree defines, or that a command builds from a folder."""
    indexes: list[str] = field(default_factory=list, repr=False)
    """The indexes and find-links that a command or an edit names."""
    to_resolve: list[RequirementSet] = field(default_factory=list)
    """The sets whose dependencies are judged too."""
    excluded: list[Requirement] = field(default_factory=list)
    """From the files that a project's `exclude` leaves out. Only known harm is reported."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the report, on what was left out."""
    programs: list[Program] = field(default_factory=list)
    """Under `deep`: the code whose calls are checked."""
    incomplete: bool = False
    """A command installs more than its text tells."""
    is_of_files: bool = False
    """It comes from a scan, so the report says how many files were read."""
    files: set[Path] = field(default_factory=set)
    included: set[Path] = field(default_factory=set)
    """Those of the files that another pulls in with `-r`."""


def comes_from_index(mention: Mention) -> bool:
    """Whether the index's project of that name says anything about this mention.

    A checkout or a source snapshot only carries the name as a label. A file called
    `name-1.0.tar.gz` may well be the index's own, linked directly.
    """
    if mention.url is None:
        return True
    if _VCS.match(mention.url):
        return False
    from urllib.parse import unquote

    filename = unquote(re.split(r"[?#]", mention.url)[0]).rpartition("/")[2].lower()
    named = re.match(rf"{re.escape(mention.name)}-\d", normalise(filename))
    return named is not None and filename.endswith(_DISTRIBUTION_SUFFIXES)


def host_of(url: str) -> str:
    """As "https://host", without credentials. Empty for a relative address."""
    found = _ORIGIN.match(url.strip())
    return (found[1] + found[2]).lower() if found else ""


def is_installed_file(mention: Mention) -> bool:
    """An audit found it installed from the address of a file that is named as its release."""
    return mention.location.kind == "installed" and bool(mention.url) and comes_from_index(mention)


def group_by_name(
    mentions: Iterable[Mention], context: Iterable[Mention]
) -> dict[Name, tuple[Mention, ...]]:
    """Group the mentions. An import gets its source from the project's declaration."""
    groups: dict[Name, dict[Mention, None]] = {}
    for mention in mentions:
        groups.setdefault(mention.name, {})[mention] = None
    declarations: dict[Name, Mention] = {}
    for each in declarations_among(chain(*groups.values(), context)):
        known = declarations.get(each.name)
        if known is None or _precision(each) > _precision(known):
            declarations[each.name] = each
    return {
        name: tuple(_inherit(each, declarations.get(name)) for each in group)
        for name, group in groups.items()
    }


def _precision(mention: Mention) -> tuple[bool, bool, bool]:
    return mention.url is not None, bool(mention.indexes), "==" in mention.specifier


def _inherit(mention: Mention, declaration: Mention | None) -> Mention:
    if declaration is None or not isinstance(mention, Import):
        return mention
    return replace(
        mention,
        url=declaration.url,
        indexes=declaration.indexes,
        specifier=declaration.specifier,
        guessed=False,
    )


def requirer_chains(
    requires: Mapping[Name, Iterable[Name]], asked_for: Iterable[Name] = ()
) -> dict[Name, tuple[Name, ...]]:
    """For each name, the shortest chain of its requirers, the topmost first.

    Chains start at `asked_for`, and then at whatever nothing requires.
    """
    edges = {name: sorted(set(needed) - {name}) for name, needed in requires.items()}
    required = {name for needed in edges.values() for name in needed}
    chains: dict[Name, tuple[Name, ...]] = {}
    # The last of these reaches a circle that nothing outside requires.
    for starts in (sorted(asked_for), sorted(edges.keys() - required), *([n] for n in edges)):
        waiting = deque(name for name in starts if name not in chains)
        chains.update(dict.fromkeys(waiting, ()))
        while waiting:
            parent = waiting.popleft()
            for child in edges.get(parent, ()):
                if child not in chains:
                    chains[child] = (*chains[parent][: _LONGEST_CHAIN - 1], parent)
                    waiting.append(child)
    return chains


def with_locked_versions(mentions: Sequence[Mention], context: Sequence[Mention]) -> list[Mention]:
    locks: dict[Name, list[Mention]] = {}
    for each in (*mentions, *context):
        if each.location.kind == "lock" and each.url is None and pinned_version(each.specifier):
            locks.setdefault(each.name, []).append(each)
    return [_locked(each, locks[each.name]) if each.name in locks else each for each in mentions]


def _locked(mention: Mention, entries: Sequence[Mention]) -> Mention:
    if not isinstance(mention, Requirement) or mention.location.kind != "requirement":
        return mention
    if mention.url or pinned_version(mention.specifier):
        return mention
    governing = [each for each in entries if governs(each.location.path, mention.location.path)]
    nearest = max((_depth(each) for each in governing), default=0)
    # A lock lists the highest version last, if it has several.
    for entry in reversed(governing):
        version = pinned_version(entry.specifier) or ""
        if _depth(entry) == nearest and satisfies(version, mention.specifier):
            return replace(mention, specifier=entry.specifier, is_locked=True)
    return mention


def governs(lock: str, manifest: str) -> bool:
    """A workspace's lock is above its members. A script's has the script's name."""
    if lock.endswith(".py.lock"):
        return lock == f"{manifest}.lock"
    lock_path, path = _absolute(lock), _absolute(manifest)
    if path.name not in _LOCKED_MANIFESTS:
        return False
    if lock_path.name == INSTALLERS["uv"].lock:
        return lock_path.parent in path.parents
    return lock_path.parent == path.parent


def _depth(entry: Mention) -> int:
    return len(_absolute(entry.location.path).parts)


def _absolute(path: str) -> PurePath:
    return PurePath(os.path.abspath(path))
