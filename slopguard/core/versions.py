"""Releases and files: which one a specifier or a file's name means, and if two indexes agree."""

import re
from collections.abc import Collection, Container, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from slopguard.core.model import (
    Cooldown,
    Listing,
    LockedFile,
    Mention,
    Name,
    Project,
    Release,
    Requirement,
    is_valid_name,
    normalise,
    requirements_among,
)

_LOCAL_PART = re.compile(r"\+[A-Za-z0-9._-]+")

# packaging's parsers of file names are too strict for a guard: installers also take eggs, old
# archive types, and names that can be cut into project and version in more than one way.
_ARCHIVE = re.compile(
    r"\.(?:whl|egg|zip|tgz|tbz|txz|tlz|tar(?:\.(?:gz|bz2|xz|lz|lzma|zst))?)\Z", re.IGNORECASE
)
_PYTHON_SUFFIX = re.compile(r"-py[123]\.?\d?\Z")
_LONGEST_NAME = 512

DIGEST_LENGTH = 16
"""Hex digits. Projects have thousands of files, and 64 bits cannot be matched at will."""

# What `uv init` writes says nothing of a project.
_NO_SUMMARY = ("", "UNKNOWN", "Add your description here")


@lru_cache(maxsize=4096)
def pinned_version(specifier: str) -> str | None:
    clauses = list(_parse(specifier) or ())
    if len(clauses) != 1:
        return None
    (clause,) = clauses
    if clause.operator in ("==", "===") and not clause.version.endswith("*"):
        return clause.version
    return None


def satisfies(version: str, specifier: str) -> bool:
    """Local versions (`+cpu`) are judged by their public part."""
    if not specifier or pinned_version(specifier) == version:
        return True
    parsed = _parse(_LOCAL_PART.sub("", specifier))
    try:
        return parsed is not None and parsed.contains(version, prereleases=True)
    except ValueError:  # No version, or one with more digits than Python converts.
        return False


def version_order(version: str) -> Version:
    """For sorting. What is no version comes first."""
    try:
        return Version(version)
    except InvalidVersion:
        return Version("0")


def covers(listing: Listing, version: str) -> bool:
    return any(satisfies(version, specifier) for specifier in listing.specifiers or ("",))


def chosen_release(
    project: Project, specifier: str, cooldown: Cooldown | None = None
) -> Release | None:
    """What an installer would take. It takes a held release only if no other will do."""
    newest = _best_match(project, specifier, ())
    if newest is None or cooldown is None or newest.version not in cooldown.releases:
        return newest
    for held in (cooldown.releases, cooldown.firm):
        older = _best_match(project, specifier, held)
        if older is None or older.yanked:
            continue
        # No installer falls back from a final release to a pre-release that nobody asked for.
        if _is_final(older) or not _is_final(newest) or names_prerelease(specifier):
            return older
    return newest


def _best_match(project: Project, specifier: str, held: Container[str]) -> Release | None:
    """The highest match, by preference final and not yanked."""
    pin = pinned_version(specifier)
    if pin is not None:
        for release in reversed(project.releases):
            if release.version == pin:
                return release
    any_kind = names_prerelease(specifier)
    prerelease = yanked = None
    for release in _matches(project, specifier):
        if release.version in held:
            continue
        if release.yanked:
            yanked = yanked or release
        elif any_kind or _is_final(release):
            return release
        else:
            prerelease = prerelease or release
    return prerelease or yanked


def _matches(project: Project, specifier: str) -> Iterator[Release]:
    return (each for each in reversed(project.releases) if satisfies(each.version, specifier))


def _is_final(release: Release) -> bool:
    try:
        return not Version(release.version).is_prerelease
    except InvalidVersion:
        return False


def names_prerelease(specifier: str) -> bool:
    parsed = _parse(specifier)
    try:
        return parsed is not None and bool(parsed.prereleases)
    except ValueError:
        return False


@lru_cache(maxsize=4096)
def _parse(specifier: str) -> SpecifierSet | None:
    try:
        return SpecifierSet(specifier)
    except InvalidSpecifier:
        return None


class ReleaseId(NamedTuple):
    name: Name
    version: str
    """Empty where the file gives no valid one."""

    @property
    def specifier(self) -> str:
        return f"=={self.version}" if self.version else ""


def file_name(url: str) -> str:
    """The last part of the path as an installer reads it; `x.metadata` stands for `x`."""
    return unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2].removesuffix(".metadata")


def is_archive(filename: str) -> bool:
    return _ARCHIVE.search(filename) is not None


def claims_of(filename: str) -> list[ReleaseId]:
    """Every release that an installer could take this file for: `a-1-2.zip` has two."""
    if not (found := _ARCHIVE.search(filename)):
        return []
    stem = filename[: found.start()]
    if found[0].lower() not in (".whl", ".egg"):
        return [release for release in splits(stem) if release.version]
    name, _, rest = stem.partition("-")
    if not (rest and is_valid_name(name)):
        return []
    return [ReleaseId(normalise(name), plain_version(rest.partition("-")[0].replace("_", "-")))]


def is_of_another_project(names: Collection[Name], url: str) -> bool:
    """For a redirect, which could lead from one of these projects to a file of a refused one."""
    claimed = {each.name for each in claims_of(file_name(url))}
    return bool(claimed and names) and claimed.isdisjoint(names)


def release_of(url: str) -> ReleaseId | None:
    """For a release's page in the JSON API, which Poetry reads in place of a file."""
    match unquote(urlsplit(url).path).rstrip("/").split("/")[-4:]:
        case ["pypi", name, version, "json"] if is_valid_name(name):
            return ReleaseId(normalise(name), plain_version(version))
    return None


def claim_for(project: Name, filename: str) -> ReleaseId | None:
    """The release of `project` that a file name or an `#egg=` value stands for, if any."""
    candidates = claims_of(filename)
    if not filename.lower().endswith(".whl"):
        candidates += splits(_ARCHIVE.sub("", filename))
    return next((release for release in candidates if release.name == project), None)


def splits(stem: str) -> list[ReleaseId]:
    """Each way to cut `name-version` in two."""
    releases = []
    for hyphen in re.finditer("-", stem[:_LONGEST_NAME]):
        name, version = stem[: hyphen.start()], stem[hyphen.end() :]
        if is_valid_name(name):
            version = plain_version(_PYTHON_SUFFIX.sub("", version))
            releases.append(ReleaseId(normalise(name), version))
    return releases


@lru_cache(maxsize=256)  # A page lists each release's files together.
def plain_version(text: str) -> str:
    """In its normal spelling; empty if it is no version."""
    try:
        return str(Version(text))
    except ValueError:
        return ""


def name_digest(filename: str) -> str:
    return sha256(filename.encode(errors="replace")).hexdigest()[:DIGEST_LENGTH]


def serves(project: Project | None, mentions: Sequence[Mention]) -> bool:
    """Whether the index has a release, and any locked files, for every one of the mentions."""
    if project is None:
        return False
    if not all(chosen_release(project, each) for each in {each.specifier for each in mentions}):
        return False
    return not any(unlisted_files(each, project) for each in requirements_among(mentions))


def unlisted_files(requirement: Requirement, project: Project) -> list[LockedFile]:
    """What the index does not give, names or hashes, is not held against the lock."""
    version = pinned_version(requirement.specifier)
    if not requirement.files or version is None or "+" in version:
        return []  # A local version is another index's build.
    release = chosen_release(project, requirement.specifier)
    if release is None:
        return []
    digests, names = set(release.digests.split()), set(release.name_digests.split())
    return [
        file
        for file in requirement.files
        if (file.sha256 and digests and file.sha256[:DIGEST_LENGTH] not in digests)
        or (file.filename and names and name_digest(file.filename) not in names)
    ]


def copied_releases(private: Project, public: Project) -> int:
    """How many releases have the same file on both."""
    published = {release.version: set(release.digests.split()) for release in public.releases}
    return sum(
        not published.get(release.version, set()).isdisjoint(release.digests.split())
        for release in private.releases
    )


def is_copy(private: Project, public: Project) -> bool:
    """Every private release must be the public one: an attacker can upload a file that leaked."""
    return copied_releases(private, public) == len(private.releases)


def versions_of(project: Project) -> set[str]:
    """Without their local parts, which mark another build of the same release."""
    return {release.version.partition("+")[0] for release in project.releases}


def is_rebuild(private: Project, public: Project, *, ranked: bool) -> bool:
    """Other files for the same versions, as on an index of wheels for one platform."""
    ours = _base_versions(private)
    shared = ours & _base_versions(public)
    if ranked:
        return 2 * len(shared) >= len(ours)
    # Anybody can copy version numbers, but an attacker needs a higher one to be preferred.
    has_newest = public.releases[-1].version in versions_of(private)
    return len(shared) >= 3 and 2 * len(shared) >= len(ours) and has_newest


def is_local_build(folder: Project, public: Project) -> bool:
    """Whether a folder's files were downloaded, built or patched from the public project."""
    if copied_releases(folder, public):
        return True
    if folder.latest and public.latest:
        ours, theirs = folder.latest.summary.strip(), public.latest.summary.strip()
        if ours not in _NO_SUMMARY or theirs not in _NO_SUMMARY:
            return ours == theirs
    # The weakest sign comes last: unrelated projects both have a 0.1.0.
    return not _base_versions(folder).isdisjoint(_base_versions(public))


def _base_versions(project: Project) -> set[Version]:
    """A patched 1.0 is numbered 1.0+acme or 1.0.post1."""
    return {Version(version_order(each.version).base_version) for each in project.releases}


def file_rank(filename: str, python: str, *, any_wheel: bool = False) -> int | None:
    """Lowest for the file that suits this platform best; None if it cannot be installed.

    With `any_wheel`, one for another platform or Python ranks last among the wheels.
    """
    from packaging.utils import parse_wheel_filename  # A cached scan need not load the tags.

    ranks = _tag_ranks(python)
    if not filename.endswith(".whl"):
        return len(ranks) + 1
    # packaging spells out every combination of a wheel's dotted tags.
    if filename.count(".") > 40:
        return None
    try:
        offered = parse_wheel_filename(filename)[3]
    except ValueError:
        return None
    otherwise = len(ranks) if any_wheel else None
    return min((ranks[tag] for tag in offered if tag in ranks), default=otherwise)


@lru_cache
def _tag_ranks(python: str) -> dict[object, int]:
    from packaging import tags

    major, minor = Version(python).major, Version(python).minor
    interpreter, platforms = f"cp{major}{minor}", list(tags.platform_tags())
    abi = f"{interpreter}m" if minor < 8 else interpreter
    supported = (
        *tags.cpython_tags((major, minor), [abi], platforms),
        *tags.compatible_tags((major, minor), interpreter, platforms),
    )
    return {tag: rank for rank, tag in enumerate(dict.fromkeys(supported))}
