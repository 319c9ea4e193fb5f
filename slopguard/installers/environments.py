"""What is installed and locked before a command runs, and for which Python.

Releases are read from their metadata. Only an interpreter is ever run, to describe itself.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.collect.includes import Inclusion
from slopguard.collect.readings import Readings
from slopguard.core.model import Name, Requirement, normalise
from slopguard.core.programs import prefix_of, real_program, script_of
from slopguard.core.versions import pinned_version
from slopguard.installers.plan import StateBefore, run_silently
from slopguard.installers.projects import entries_of, peek_document
from slopguard.store.disk import UnreadableError

_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_LAYOUTS = ("lib/*/site-packages", "lib/*/dist-packages", "Lib/site-packages")

_SETTING = re.compile(r"^[ \t]*+([\w-]++)[ \t]*+=[ \t]*+(.*+)", re.MULTILINE)

_DESCRIBE_PYTHON = """
import sys
sys.path = [each for each in sys.path if each]  # Import nothing from the working folder.
import json
print(json.dumps(["%d.%d.%d" % sys.version_info[:3], sys.path]))
"""
_VERSION = re.compile(r"\d+\.\d+(?:\.\d+)?")
_SHEBANG = re.compile(rb'#!(?:\S*/env +)?("[^"\n]++"|\S++)\s')
_WORD = re.compile(r"[\w.+!-]+")


class VenvSettings:
    def __init__(self, text: str) -> None:
        """From the text of a pyvenv.cfg."""
        found = {key.lower(): value.strip() for key, value in _SETTING.findall(text)}
        self.home = found.get("home", "")
        self.version = found.get("version") or found.get("version_info", "")
        shares = found.get("include-system-site-packages", "").lower()
        self.sees_base = {"true": True, "false": False}.get(shares)
        """Whether it uses its base Python's packages too. None if it does not say."""


class InstalledProject(NamedTuple):
    name: Name
    version: str
    """Empty if the record's name gives none."""
    record: Path
    """Its `.dist-info` or `.egg-info`."""

    @property
    def address(self) -> str:
        """Where it was installed from; empty for an index."""
        try:
            return str(json.loads((self.record / "direct_url.json").read_bytes())["url"])
        except (OSError, ValueError, KeyError, TypeError):
            return ""


class Installed:
    def __init__(self, environments: Iterable[Path] = (), folders: Iterable[Path] = ()) -> None:
        """`folders` hold packages directly, as those on PYTHONPATH do."""
        self._folders = list(folders)
        for environment in dict.fromkeys(environments):
            self._folders += [site for layout in _LAYOUTS for site in environment.glob(layout)]
        records = [record for folder in self._folders for record in folder.glob("*.*-info")]
        self.projects = [InstalledProject(*spelled_by(each.stem), each) for each in records]
        self._by_name = {project.name: project for project in self.projects}
        self.names = set(self._by_name)

    def get(self, name: Name) -> InstalledProject | None:
        return self._by_name.get(name)

    def has_module(self, module: str) -> bool:
        places = (folder.joinpath(*module.split(".")) for folder in self._folders)
        return any(os.path.isdir(each) or os.path.isfile(f"{each}.py") for each in places)


def likely_environments(folder: Path, root: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """The likeliest first: the active ones, those from `folder` up to `root`, then PATH's."""
    for variable in _VARIABLES:
        if value := environ.get(variable):
            yield root / value
    inside = (each for each in (folder, *folder.parents) if each.is_relative_to(root))
    for place in (*inside, root):
        yield from sorted(marker.parent for marker in place.glob("*/pyvenv.cfg"))
    for name in ("python", "python3"):
        if python := real_program(name, environ):
            yield environment_of(Path(python))
            return


def environment_of(path: Path) -> Path:
    """`path` is an environment, or one of its programs."""
    return path if os.path.isdir(path) else Path(prefix_of(str(path)))


def spelled_by(stem: str) -> tuple[Name, str]:
    """The name and the version in a record's file name."""
    name, _, rest = stem.partition("-")
    return normalise(name), rest.partition("-")[0]


def take_survey(
    places: Iterable[Path | str | None],
    *,
    locks: Iterable[Path] | None = None,
    manifests: Iterable[Path] = (),
    upgraded: Collection[Name] | None = (),
    python: str = "",
    universal: bool = False,
    wheels_only: bool = False,
) -> StateBefore:
    """`places` are environments, interpreters or folders of packages; the first sets the Python.

    A command with `locks` prefers their versions to those installed. None for `upgraded` is all.
    """
    installed: list[tuple[Name, str]] = []
    pythons = [python] if _VERSION.fullmatch(python) else []
    for place in filter(None, places):
        version, found = _look_at(Path(place))
        pythons += [version] if version else []
        installed += ((each.name, each.version) for each in found.projects if each.version)
    readings = Readings(Files(), {})
    files = [path for path in locks or () if path.is_file()]
    locked = [each for path in files for each in _locked(readings, path)]
    present: dict[Name, set[str]] = {}
    for name, version in installed + locked:
        present.setdefault(name, set()).add(version)
    preferred = {name for name, _ in (installed if locks is None else locked)}
    return StateBefore(
        python=pythons[0] if pythons else StateBefore().python,
        present=present,
        kept=frozenset(() if upgraded is None else preferred.difference(upgraded)),
        locked_files=frozenset(word for path in files for word in _WORD.findall(_text(path))),
        declared=tuple(each for path in manifests for each in _read(readings, path, "pyproject")),
        universal=universal,
        wheels_only=wheels_only,
    )


def interpreter_of(program: str) -> str | None:
    """The Python that runs a script, or the program itself if it is one."""
    if Path(program).name.startswith(("python", "pypy")):
        return program
    found = _SHEBANG.match(script_of(program))
    path = found[1].decode(errors="replace").strip('"') if found else ""
    is_python = any(word in os.path.basename(path) for word in ("python", "pypy"))
    return real_program(path) if is_python else None


def _look_at(place: Path) -> tuple[str, Installed]:
    """Its Python's version, if it has one, and its packages."""
    root = environment_of(place)
    settings = VenvSettings(_text(root / "pyvenv.cfg"))
    found = _VERSION.match(settings.version)
    if place.is_dir() or (found and not settings.sees_base):
        return found[0] if found else "", Installed([root], folders=[root])
    try:
        version, paths = json.loads(run_silently([str(place), "-c", _DESCRIBE_PYTHON]).stdout)
    except (OSError, ValueError):  # Then the installer cannot use it either.
        return "", Installed()
    return version, Installed(folders=map(Path, paths))


def _locked(readings: Readings, path: Path) -> list[tuple[Name, str]]:
    """A lock, or else compiled requirements."""
    if entries := entries_of(peek_document(readings.files, path)):
        return [(normalise(str(each.get("name"))), str(each.get("version", 0))) for each in entries]
    compiled = _read(readings, path, "requirements")
    pins = ((each.name, pinned_version(each.specifier)) for each in compiled)
    return [(name, version) for name, version in pins if version]


def _read(readings: Readings, path: Path, format: str) -> tuple[Requirement, ...]:
    """What cannot be read is left out: the installer reports it."""
    try:
        return Inclusion(readings).follow(readings.read(path, format), path.parent).mentions
    except UnreadableError:
        return ()


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""
