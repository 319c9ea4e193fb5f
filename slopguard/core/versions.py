"""Which releases a specifier selects. `packaging` is loaded only where text cannot tell."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import TYPE_CHECKING

from slopguard.core.model import Cooldown, Listing, Project, Release

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_PIN = re.compile(r"===?\s*([^\s,*]+)")
_PLAIN_VERSION = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,18}){0,9}")
_PLAIN_CLAUSE = re.compile(rf"([<>]=?|[=!]=) ?({_PLAIN_VERSION.pattern})")
_OPERATORS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_LOCAL_PART = re.compile(r"\+[A-Za-z0-9._-]+")
_NAMES_PRERELEASE = re.compile(r"(?<!!)[=<>]\s*+[\d.!]++[-_]?(?:a|b|c|rc|pre|dev)", re.IGNORECASE)
_FINAL = re.compile(r"(?:\d+!)?\d+(?:\.\d+)*(?:\.post\d+)?(?:\+.*)?")


def pinned_version(specifier: str) -> str | None:
    found = _PIN.fullmatch(specifier.strip())
    return found[1] if found else None


def satisfies(version: str, specifier: str) -> bool:
    """Local versions (`+cpu`) are judged by their public part."""
    if not specifier or pinned_version(specifier) == version:
        return True
    if (plain := _compare_numbers(version, specifier)) is not None:
        return plain
    from packaging.version import InvalidVersion

    parsed = _parse(specifier)
    try:
        return parsed is not None and parsed.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def _compare_numbers(version: str, specifier: str) -> bool | None:
    """None unless the version and every bound are nothing but numbers, as most are."""
    clauses = [_PLAIN_CLAUSE.fullmatch(clause.strip()) for clause in specifier.split(",")]
    if None in clauses or not _PLAIN_VERSION.fullmatch(version):
        return None
    own = _numbers(version)
    return all(_OPERATORS[each[1]](own, _numbers(each[2])) for each in clauses if each)


def _numbers(version: str) -> list[int]:
    numbers = list(map(int, version.split(".")))
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers


def covers(listing: Listing, version: str) -> bool:
    return any(satisfies(version, specifier) for specifier in listing.specifiers or ("",))


def chosen_release(
    project: Project, specifier: str, cooldown: Cooldown | None = None
) -> Release | None:
    """What an installer would take. It takes a held release only if no other will do."""
    newest = _best_match(project, specifier, ())
    if newest is None or cooldown is None or newest.version not in cooldown.releases:
        return newest
    older = _best_match(project, specifier, cooldown.releases)
    if older is None or older.yanked:
        return newest
    # No installer falls back from a final release to a pre-release that nobody asked for.
    falls_to_prerelease = _FINAL.fullmatch(newest.version) and not _FINAL.fullmatch(older.version)
    return newest if falls_to_prerelease and not _NAMES_PRERELEASE.search(specifier) else older


def _best_match(project: Project, specifier: str, held: Container[str]) -> Release | None:
    """The highest match, by preference final and not yanked."""
    pin = pinned_version(specifier)
    if pin is not None:
        for release in reversed(project.releases):
            if release.version == pin:
                return release
    any_kind = _NAMES_PRERELEASE.search(specifier)
    prerelease = yanked = None
    for release in _matches(project, specifier):
        if release.version in held:
            continue
        if release.yanked:
            yanked = yanked or release
        elif any_kind or _FINAL.fullmatch(release.version):
            return release
        else:
            prerelease = prerelease or release
    return prerelease or yanked


def _matches(project: Project, specifier: str) -> Iterator[Release]:
    return (each for each in reversed(project.releases) if satisfies(each.version, specifier))


@lru_cache(maxsize=4096)
def _parse(specifier: str) -> SpecifierSet | None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(_LOCAL_PART.sub("", specifier))
    except InvalidSpecifier:
        return None
