"""A uv workspace's root lends its sources and indexes to the members."""

import posixpath
from dataclasses import replace
from fnmatch import fnmatchcase

from slopguard.core.model import Reading, Requirement


def inherit(member: Reading, root: Reading, folder: str) -> Reading:
    """`folder` is the member's, relative to the root's. One that is no member is unchanged."""
    globs = root.workspace_members
    if not any(_matches(folder, glob) for glob in globs) or any(
        _matches(folder, glob[1:]) for glob in globs if glob.startswith("!")
    ):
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
    return replace(member, mentions=tuple(mentions))


def _matches(folder: str, glob: str) -> bool:
    glob = posixpath.normpath(glob)
    return fnmatchcase(folder, glob) and ("**" in glob or glob.count("/") == folder.count("/"))
