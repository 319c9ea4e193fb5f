"""What an installer's options say about which releases and files it takes."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from slopguard.core.inventory import full_version
from slopguard.core.model import DAY, Name, normalise
from slopguard.core.versions import file_rank, satisfies
from slopguard.index.distributions import Distribution
from slopguard.readers.manifests.metadata import CoreMetadata, Need, need_in

_ALL = "*"
_ON = ("", "1", "y", "yes", "t", "true", "on")
_OFF = ("0", "n", "no", "f", "false", "off")
# Options that take a list of projects, or stand for all: the choice that each makes, and its value.
_BY_PROJECT = {
    "pre": ("prerelease", "allow"),
    "allow-prereleases": ("prerelease", "allow"),
    "all-releases": ("prerelease", "allow"),
    "only-final": ("prerelease", "disallow"),
    "stable": ("prerelease", "disallow"),
    "no-binary": ("format", "sdist"),
    "no-binary-package": ("format", "sdist"),
    "only-binary": ("format", "wheel"),
    "no-build": ("format", "wheel"),
    "no-build-package": ("format", "wheel"),
    "prefer-binary": ("prefer-binary", "yes"),
    "min-release-age-exclude": ("cutoff", "false"),
}
_OPPOSITES = {"deps": "no-deps", "binary": "no-binary", "build": "no-build"}
_SECONDS = {"w": 7 * DAY, "d": DAY, "h": 3600, "m": 60, "s": 1}


class Strategy:
    """Made from a set's options. What an installer would reject is passed over."""

    def __init__(self, options: Iterable[str], python: str, *, any_python: bool = False) -> None:
        """`any_python` takes releases that were made for other Pythons and platforms too."""
        self.python = python
        self.skipped_upper_bound = False
        """Whether pip has passed over a release that uv would take."""
        self.expires = math.inf
        """When a release that was too young may be taken."""
        self._choices: dict[tuple[str, str], str] = {}
        self._given: dict[str, list[str]] = {}
        for option in options:
            self._take(*option.split("=", 1))
        self.installer = self._last("installer")
        self.follows_dependencies = not self._is_on("no-deps")
        if self._last("subcommand") == "pip sync":
            self.follows_dependencies = False
        self.is_for_other_platform = bool(self._last("platform") or self._last("python-platform"))
        self._takes_any_wheel = any_python or self.is_for_other_platform
        self._takes_any_python = any_python or self._is_on("ignore-requires-python")
        self._supported = _pythons_in(self._last("requires-python"), self.installer)
        constraints = "constraint-dependencies"
        if "for-build" in self._given:
            constraints = "build-constraint-dependencies"
            self.follows_dependencies = True
            for key in ("override-dependencies", "override-version"):
                self._given.pop(key, None)
        self.constraints = [each for each in self._needs(constraints, None) if each.here]
        self.overrides = self._needs("override-dependencies", None)
        self.overrides += self._needs("override-version", None)

    def _take(self, key: str, value: str) -> None:
        if key in _OPPOSITES:
            key, value = _OPPOSITES[key], "false"
        if key in _BY_PROJECT:
            self._choose_for(value, *_BY_PROJECT[key])
        elif key == "prerelease":
            self._choices["prerelease", _ALL] = value
        elif key in ("exclude-newer", "uploaded-prior-to"):
            self._choices["cutoff", _ALL] = value
        elif key == "min-release-age":
            self._choices["cutoff", _ALL] = f"{value} days"
        elif key in ("prerelease-package", "exclude-newer-package", "exclude-newer-override"):
            name, _, value = value.partition("=")
            choice = "prerelease" if key == "prerelease-package" else "cutoff"
            self._choices[choice, normalise(name)] = value
        else:
            self._given.setdefault(key, []).append(value)

    def _choose_for(self, projects: str, choice: str, value: str) -> None:
        for word in projects.lower().replace(",", " ").split() or [""]:
            if word == ":none:" or word in _OFF:
                undone = (choice, value)
                self._choices = {k: v for k, v in self._choices.items() if (k[0], v) != undone}
                if value == "allow" and word in _OFF and self._last("installer") == "pdm":
                    self._choices[choice, _ALL] = "disallow"
            elif word == ":all:" or word in _ON:
                self._choices = {
                    k: v for k, v in self._choices.items() if k[0] != choice or word != ":all:"
                }
                self._choices[choice, _ALL] = value
            else:
                self._choices[choice, normalise(word)] = value

    def _choice(self, choice: str, name: Name) -> str:
        return self._choices.get((choice, name), self._choices.get((choice, _ALL), ""))

    def _last(self, key: str) -> str:
        return self._given.get(key, [""])[-1]

    def _is_on(self, key: str) -> bool:
        return key in self._given and self._last(key).lower() in _ON

    def prereleases(self, name: Name) -> str:
        """Either "allow", "disallow", "explicit", or any other word for "if there is no other"."""
        return self._choice("prerelease", name)

    def prefers_wheels(self, name: Name) -> bool:
        return bool(self._choice("prefer-binary", name))

    def builds(self, name: Name) -> bool:
        return self._choice("format", name) == "sdist"

    def prefers_lowest(self, *, is_direct: bool) -> bool:
        mode = self._last("resolution")
        if "direct_minimal_versions" in ",".join(self._given.get("strategy", ())).split(","):
            mode = "lowest-direct"
        return mode == "lowest" or (mode == "lowest-direct" and is_direct)

    def is_too_new(self, name: Name, uploaded: float | None) -> bool:
        """A file without a date is not: the installer's own index may have one."""
        now, given = time.time(), self._choice("cutoff", name)
        cutoff = _moment(given, self.installer, now) if given else None
        if cutoff is None or uploaded is None or uploaded < cutoff:
            return False
        self.expires = min(self.expires, now + uploaded - cutoff)
        return True

    def best_file(
        self, files: Sequence[Distribution], *, is_conditional: bool
    ) -> Distribution | None:
        """Of one release, the file whose metadata the installer would go by."""
        any_wheel = self._takes_any_wheel
        ranked = sorted(
            (file.yanked, rank, position)
            for position, file in enumerate(files)
            if (rank := file_rank(file.filename, self.python, any_wheel=any_wheel)) is not None
            and self.allows_python(file.requires_python, is_conditional=is_conditional)
        )
        usable = [files[position] for _, _, position in ranked]
        format = self._choice("format", files[0].name)
        allowed = [e for e in usable if not format or (format == "wheel") == is_wheel(e)]
        # uv reads a wheel's metadata even where it will build the sdist.
        if allowed and self.installer == "uv" and format == "sdist":
            return usable[0]
        return next(iter(allowed), None)

    def allows_python(self, requires_python: str, *, is_conditional: bool) -> bool:
        """A lock's release must suit all of the project's Pythons, unless a marker narrows them."""
        if self._takes_any_python or not requires_python:
            return True
        try:
            clauses = SpecifierSet(requires_python)
        except InvalidSpecifier:  # Installers pass over one that is malformed.
            return True
        pythons = [full_version(self.python), *(() if is_conditional else self._supported)]
        if all(map(clauses.contains, pythons)):
            return True
        floors = (c.version.rstrip(".*") for c in clauses if c.operator in (">=", ">", "~=", "=="))
        meets_floor = all(satisfies(each, f">={floor}") for floor in floors for each in pythons)
        self.skipped_upper_bound |= meets_floor
        return meets_floor and self.installer == "uv"  # It ignores upper bounds.

    def stated_metadata(self, name: Name, version: str) -> CoreMetadata | None:
        """What uv's `dependency-metadata` says in place of the release's own."""
        entries = [e for e in self._tables("dependency-metadata") if _is_about(e, name, version)]
        if not entries:
            return None
        entry = max(entries, key=lambda each: "version" in each)
        return CoreMetadata(_lines(entry, "requires-dist"), str(entry.get("requires-python", "")))

    def rewritten(self, needs: Iterable[Need], requirer: tuple[Name, str] | None) -> Iterator[Need]:
        """The needs that hold here, after overrides and exclusions. None stands for the user."""
        excluded = {each.name for each in self._needs("exclude-dependencies", requirer)}
        overrides = self._needs("override-dependencies", requirer)
        versions = {each.name: each for each in self._needs("override-version", requirer)}
        for need in (each for each in needs if each.name not in excluded):
            if version := versions.get(need.name):  # PDM keeps the extras and the marker.
                need = need._replace(specifier=version.specifier, url=version.url)
            for each in [other for other in overrides if other.name == need.name] or [need]:
                if each.here or self.is_for_other_platform:
                    yield each

    def _needs(self, key: str, requirer: tuple[Name, str] | None) -> list[Need]:
        """The setting's lines. Those that it has for this requirer alone outrank the others."""
        scoped = [
            need
            for entry in self._tables(key)
            if requirer and _is_about(entry.get("package"), *requirer)
            for need in self._parsed(_lines(entry, "dependencies"))
        ]
        named = {each.name for each in scoped}
        return scoped + [e for e in self._parsed(self._given.get(key, ())) if e.name not in named]

    def _parsed(self, lines: Iterable[str]) -> Iterator[Need]:
        for line in lines:
            with suppress(ValueError):  # The manifest's reader reports it.
                yield from filter(None, [need_in(line, (), self.python)])

    def _tables(self, key: str) -> Iterator[dict[str, object]]:
        for value in self._given.get(key, ()):
            with suppress(ValueError, RecursionError):
                if value.startswith("{"):
                    yield json.loads(value)


def is_wheel(file: Distribution | None) -> bool:
    return file is not None and file.filename.endswith(".whl")


def _is_about(entry: object, name: Name, version: str) -> bool:
    if not isinstance(entry, dict) or normalise(str(entry.get("name"))) != name:
        return False
    return satisfies(version, f"=={entry.get('version', version)}")


def _lines(entry: dict[str, object], key: str) -> tuple[str, ...]:
    lines = entry.get(key)
    return tuple(map(str, lines)) if isinstance(lines, list) else ()


def _moment(text: str, installer: str, now: float) -> float | None:
    """From a date, a time, or an age such as "P7D", "7d" or "1 week"."""
    with suppress(ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(text)
        if installer == "pdm" and not moment.tzinfo:
            moment = moment.replace(tzinfo=UTC)
        is_whole_day = installer == "uv" and len(text) == len(date.min.isoformat())
        return moment.timestamp() + (DAY if is_whole_day else 0)
    parts = re.findall(r"(?<!\d)(\d{1,9}) ?([wdhms])", text.lower())
    return now - sum(int(number) * _SECONDS[unit] for number, unit in parts) if parts else None


def _pythons_in(specifier: str, installer: str) -> Sequence[str]:
    """The oldest and the newest that a project supports. Only Poetry thinks of Python 4."""
    versions = [f"3.{minor}.{patch}" for minor in range(7, 40) for patch in (0, 99)]
    versions += ["4.0.0"] if installer == "poetry" else []
    allowed = [each for each in versions if specifier and satisfies(each, specifier)]
    return allowed[:1] + allowed[-1:]
