"""Where a named dependency comes from, for the formats that say so apart from its name."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from slopguard.core.model import Name, Reading, Requirement, is_valid_name
from slopguard.readers import entries
from slopguard.readers.entries import LOCAL_ADDRESS, Entry
from slopguard.readers.source import Source, quoted

_VERSION_CONTROL = ("git", "hg", "svn", "bzr")


class Origin(NamedTuple):
    indexes: tuple[str, ...] = ()
    url: str | None = None
    path: str | None = None
    """Set if it is local; empty for a workspace member, whose folder is not stated."""


def text_of(table: Any, *keys: str) -> str:
    """The first of these keys that holds a string."""
    if not isinstance(table, dict):
        return ""
    return next((table[key] for key in keys if isinstance(table.get(key), str)), "")


def strings(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list) else [value]
    return tuple(each for each in values if isinstance(each, str))


def address(url: str, system: str = "") -> Origin:
    if LOCAL_ADDRESS.match(url):
        return Origin(path=url)
    return Origin(url=f"{system}+{url}" if system and not url.startswith(f"{system}+") else url)


def as_specifier(version: str) -> str:
    """Some tools take a bare version for `==`, and a star for any."""
    version = version.strip()
    if version in ("*", "==*"):
        return ""
    return f"=={version}" if version[:1].isdigit() else version


def direct_origin(table: Any) -> Origin | None:
    """From the keys that nearly all tools share. None if it comes from an index."""
    for system in _VERSION_CONTROL:
        if url := text_of(table, system):
            return address(url, system)
    if place := text_of(table, "url", "file", "path", "directory", "editable", "virtual"):
        return address(place) if "://" in place else Origin(path=place)
    return None


def add_named(
    name: Entry, specifier: str, origin: Origin, extras: Iterable[str] = ()
) -> Requirement | None:
    """Record a dependency whose name, version and origin were given separately."""
    source = name.source
    if origin.path is not None:
        source.local_paths += filter(None, [origin.path])
        return None
    if not is_valid_name(name.text):
        odd = entries.odd_character(name.text)
        name.problem(f"{quoted(name.text)} is not a project's name" + (f": {odd}" if odd else ""))
        return None
    if origin.url:
        specifier = ""
    elif specifier:
        try:
            if specifier.lstrip()[:1] not in tuple("<>=!~"):
                raise entries.InvalidEntry("no operator", 0)
            specifier = entries.parse(f"x{specifier}").specifier
        except entries.InvalidEntry:
            name.problem(f"cannot read the version {quoted(specifier)}; only the name was checked")
            specifier = ""
    name.add_requirement(entries.Parsed(name.text, specifier, tuple(sorted(extras)), origin.url))
    if origin.indexes:
        source.mentions[-1] = replace(source.mentions[-1], indexes=origin.indexes)
    return source.mentions[-1]


def redirect(
    source: Source, origins: Mapping[Name, Sequence[Origin]], indexes: tuple[str, ...] = ()
) -> None:
    """Give each requirement so far the origins stated for its name, or else the general indexes."""
    mentions = []
    for each in source.mentions:
        for origin in [Origin()] if each.url else origins.get(each.name) or [Origin(indexes)]:
            if origin.path is not None:
                source.local_paths += filter(None, [origin.path])
            else:
                named = tuple(dict.fromkeys(each.indexes + origin.indexes))
                mentions.append(replace(each, url=each.url or origin.url, indexes=named))
    source.mentions[:] = dict.fromkeys(mentions)


@contextmanager
def undeclared(source: Source) -> Iterator[None]:
    """What is read meanwhile is checked, but provides no import."""
    paths = len(source.local_paths)
    with source.marking(declares=False):
        yield
    del source.local_paths[paths:]


@contextmanager
def one_install(source: Source) -> Iterator[None]:
    """The index options among the lines read meanwhile govern those lines and no others."""
    first, options = len(source.mentions), len(source.indexes)
    yield
    if indexes := tuple(dict.fromkeys(source.indexes[options:])):
        source.mentions[first:] = [replace(r, indexes=indexes) for r in source.mentions[first:]]
    del source.indexes[options:]


def inherit(member: Reading, root: Reading, folder: str) -> Reading:
    """Gives a uv workspace's sources to a member. `folder` is its own, relative to the root's."""
    if not is_member(folder, root.workspace_members):
        return member
    sources: dict[str, list[Requirement]] = {}
    for source in root.workspace_sources:
        sources.setdefault(source.name, []).append(source)
    local = set(root.local_projects)
    mentions = []
    for each in member.mentions:
        if each.url or each.indexes:
            mentions.append(each)
        elif each.name not in local:
            origins = sources.get(each.name) or sources.get("*") or [each]
            mentions += (replace(each, url=it.url, indexes=it.indexes) for it in origins)
    return member._replace(mentions=tuple(mentions))


def is_member(folder: str, globs: Sequence[str]) -> bool:
    """All are relative to the workspace's root. A glob that starts with "!" excludes."""
    if any(_matches(folder, glob[1:]) for glob in globs if glob.startswith("!")):
        return False
    return any(_matches(folder, glob) for glob in globs)


def _matches(folder: str, glob: str) -> bool:
    glob = posixpath.normpath(glob)
    return fnmatchcase(folder, glob) and ("**" in glob or glob.count("/") == folder.count("/"))
