"""Gives a manifest's requirements the versions that its lock holds, as its installer would."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from slopguard.core.installers import INSTALLERS
from slopguard.core.model import Mention, Name, Requirement
from slopguard.core.versions import pinned_version, satisfies

_LOCKED_MANIFESTS = {installer.manifest for installer in INSTALLERS.values()}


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
