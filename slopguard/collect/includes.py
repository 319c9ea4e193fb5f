"""Completes a reading from other files: what `-r` and `-c` include, and a lock's manifest."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slopguard.collect.files import Files
from slopguard.collect.readings import Readings
from slopguard.core.model import (
    COMPUTED,
    Include,
    Level,
    Name,
    Problem,
    Reading,
    Requirement,
    changed,
)
from slopguard.core.text import redact
from slopguard.readers.formats import format_of
from slopguard.readers.source import MAX_INDEXES, TOO_MANY_INDEXES
from slopguard.store.disk import UnreadableError, real_path

MAX_DEPTH = 50
MAX_FILES = 1000
_LONGEST_TAIL = 6
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{1,30}://")

_PYPROJECT = {"pyproject.toml": "pyproject"}
_MANIFESTS_OF_LOCK: dict[str | None, dict[str, str]] = {
    "poetry-lock": _PYPROJECT,
    "pdm-lock": _PYPROJECT,
    "pylock": _PYPROJECT,
    "pixi-lock": {"pixi.toml": "pixi", **_PYPROJECT},
    "conda-lock": {"environment.yml": "conda", "environment.yaml": "conda", **_PYPROJECT},
}


class _NotThereError(UnreadableError):
    """An optional include was not found. One that is there must be readable."""


def follow(
    reading: Reading, base: Path, *, within: Path | None, environ: Mapping[str, str]
) -> Reading:
    """Merge a reading with all that it includes. `base` is the folder of its file or command."""
    return Inclusion(Readings(Files(within), environ)).follow(reading, base)


class Inclusion:
    """What one file or command pulls in."""

    def __init__(self, readings: Readings) -> None:
        self.required: set[Path] = set()
        self.constraints: set[Path] = set()
        self._readings, self._files = readings, readings.files
        self._seen: set[tuple[Path, Path, bool]] = set()
        self._parts: list[Reading] = []

    @property
    def reached(self) -> set[Path]:
        return self.required | self.constraints

    def follow(self, reading: Reading, base: Path, origin: Path | None = None) -> Reading:
        if not reading.includes:
            return reading
        self._visit(reading, base, (origin,))
        return _merge(self._parts, reading.includes[0].location.path)

    def _visit(self, reading: Reading, base: Path, chain: tuple[Path | None, ...]) -> None:
        self._parts.append(reading)
        for include in reading.includes:
            try:
                self._include(include, base, chain)
            except _NotThereError:
                if format_of(include.location.path) not in (None, "markdown", "rest"):
                    self._parts.append(Reading(unchecked=(COMPUTED,)))
            except UnreadableError as error:
                at = include.location
                message = f"cannot read {redact(include.target)}: {error}"
                # An address in a command warns, as any other foreign source does.
                is_foreign = include.optional and _URL.match(include.target)
                level = Level.WARN if is_foreign else Level.UNVERIFIED
                problem = Problem(
                    at.path, at.line, message, level, at.column, at.text, cell=at.cell
                )
                self._parts.append(Reading(problems=(problem,)))

    def _include(self, include: Include, base: Path, chain: tuple[Path | None, ...]) -> None:
        path = self._find(include, base) if include.optional else base / _as_path(include.target)
        real = self._files.locate(path)
        if real in chain:
            raise UnreadableError("the includes form a cycle, which pip refuses")
        if len(chain) > MAX_DEPTH:
            raise UnreadableError(f"includes are nested more than {MAX_DEPTH} deep")
        # For pip, a symlink's includes start from the link's folder, not from its target's.
        folder = real_path(path.parent)
        if (real, folder, include.constraint) in self._seen:
            return
        if len(self._seen) >= MAX_FILES:
            raise UnreadableError(f"the included files are over the limit of {MAX_FILES:,}")
        reading = self._readings.read(real, "requirements")
        self._seen.add((real, folder, include.constraint))
        (self.constraints if include.constraint else self.required).add(real)
        # The option decides, not the file's name, and not how the includer was itself reached.
        declares, options = not include.constraint, include.options
        reading = reading._replace(
            mentions=tuple(
                changed(r, declares=declares, options=options) for r in reading.mentions
            ),
            includes=tuple(each._replace(options=options) for each in reading.includes),
        )
        if include.constraint:
            reading = reading._replace(local_paths=())
        self._visit(reading, folder, (*chain, real))

    def _find(self, include: Include, base: Path) -> Path:
        """A command in a document runs in that file's folder, or else at the project's root."""
        written = _as_path(include.target)
        starts = list(filter(None, (base, self._files.fence)))
        places = [(each, written) for start in starts for each in (start / include.folder, start)]
        if fence := self._files.fence:  # A Dockerfile's context is often a folder above it.
            places += [(each, written) for each in base.parents if each.is_relative_to(fence)]
        if written.startswith("/"):  # In a container, to which it was copied.
            parts = written.split("/")[-_LONGEST_TAIL:]
            tails = ["/".join(parts[at:]) for at in range(1, len(parts))]
            places += [(start, tail) for tail in tails for start in starts]
        for folder, target in places:
            with suppress(UnreadableError):
                path = folder / target
                if os.path.lexists(self._files.locate(path)):
                    return path
        raise _NotThereError


def _merge(parts: Sequence[Reading], path: str) -> Reading:
    # pip has one set of indexes for a whole install, wherever the options stand.
    indexes = _unique(index for part in parts for index in part.indexes)
    if len(indexes) > MAX_INDEXES:
        indexes = indexes[:MAX_INDEXES]
        parts = [*parts, Reading(problems=(Problem(path, 0, TOO_MANY_INDEXES),))]
    mentions = (
        changed(mention, indexes=_unique(mention.indexes + indexes))
        for part in parts
        for mention in part.mentions
    )
    return parts[0]._replace(
        mentions=tuple(merge_mentions(mentions)),
        problems=tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
        includes=(),
        indexes=indexes,
        options=tuple(option for part in parts for option in part.options),
        unchecked=_unique(each for part in parts for each in part.unchecked),
        local_paths=_unique(path for part in parts for path in part.local_paths),
    )


def _unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


def _as_path(target: str) -> str:
    if target.lower().startswith(("file:///", "file://localhost/")):
        from urllib.request import url2pathname  # Slow to load, and seldom needed.

        return url2pathname("/" + target.split("/", 3)[3])
    if _URL.match(target):
        raise UnreadableError("an include by URL is not fetched; keep a copy in the project")
    return target


def merge_mentions(mentions: Iterable[Requirement]) -> list[Requirement]:
    """One mention for each place, however many ways led to its file."""
    placed = [((each.name, each.location.path, each.location.line), each) for each in mentions]
    counts = Counter(place for place, _ in placed)
    merged: dict[object, Requirement] = {}
    for place, mention in placed:
        # Whole mentions are slow to copy and compare, and most are alone in their place.
        key = place if counts[place] == 1 else changed(mention, indexes=(), declares=True)
        earlier = merged.setdefault(key, mention)
        if earlier is not mention:
            merged[key] = changed(
                earlier,
                indexes=_unique(earlier.indexes + mention.indexes),
                declares=earlier.declares or mention.declares,
            )
    return list(merged.values())


def from_manifest(lock: Reading, format: str | None, folder: Path, readings: Readings) -> Reading:
    """Starts the chains of a lock, if it does not say so itself, at what its manifest requires."""
    if format not in _MANIFESTS_OF_LOCK or not any(each.chain for each in lock.mentions):
        return lock
    starts: dict[Name, tuple[Name, ...]] = {}
    for name, its_format in _MANIFESTS_OF_LOCK[format].items():
        with suppress(UnreadableError):  # Whoever reports the manifest says so.
            manifest = readings.read(readings.files.locate(folder / name), its_format)
            for each in manifest.mentions:
                if each.declares and each.location.kind == "requirement":
                    starts[each.name] = manifest.own_projects[:1]
    return lock._replace(mentions=tuple(_restarted(each, starts) for each in lock.mentions))


def _restarted(mention: Requirement, starts: dict[Name, tuple[Name, ...]]) -> Requirement:
    """From the last project on its chain that the manifest requires."""
    chain = mention.chain
    if chain and mention.name in starts:
        return replace(mention, chain=())
    for position in reversed(range(len(chain))):
        if chain[position] in starts:
            return replace(mention, chain=(*starts[chain[position]], *chain[position:]))
    return mention
