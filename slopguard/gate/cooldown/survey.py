"""What is there before a command runs: its Python, and what is installed, locked or declared."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from slopguard.collect.installs import local
from slopguard.collect.installs.manifests import requirements_in
from slopguard.core.model import Name, Requirement, normalise
from slopguard.core.versions import pinned_version

_DESCRIBE = """
import sys
sys.path = [each for each in sys.path if each]  # Import nothing from the working folder.
import json
print(json.dumps(["%d.%d.%d" % sys.version_info[:3], sys.path]))
"""
_VENV_VERSION = re.compile(r"^version(?:_info)?\s*=\s*(\d+\.\d+(?:\.\d+)?)", re.MULTILINE)
_SEES_BASE = re.compile(r"^include-system-site-packages\s*=\s*true", re.MULTILINE | re.IGNORECASE)
_WORD = re.compile(r"[\w.+!-]+")
_OWN_PYTHON = "{}.{}.{}".format(*sys.version_info)


@dataclass(frozen=True, slots=True)
class Survey:
    python: str = _OWN_PYTHON
    present: dict[Name, set[str]] = field(default_factory=dict)
    """The versions that are installed or locked."""
    kept: frozenset[Name] = frozenset()
    """The projects that the command leaves at their present version if it can."""
    locked_files: frozenset[str] = frozenset()
    declared: tuple[Requirement, ...] = ()
    """All of the manifests' requirements, whichever groups are installed."""
    universal: bool = False
    """The command resolves for every platform at once."""
    wheels_only: bool = False


def take_survey(
    places: Iterable[Path | str | None],
    *,
    locks: Iterable[Path] | None = None,
    manifests: Iterable[Path] = (),
    upgraded: Collection[Name] | None = (),
    python: str = "",
    universal: bool = False,
    wheels_only: bool = False,
) -> Survey:
    """`places` are environments, interpreters or folders of packages; the first sets the Python.

    A command with `locks` prefers their versions to those installed. None for `upgraded` is all.
    """
    installed: list[tuple[Name, str]] = []
    pythons = [python] if re.fullmatch(r"\d+\.\d+(\.\d+)?", python) else []
    for place in filter(None, places):
        version, folders = _look_at(Path(place))
        pythons += [version] if version else []
        installed += (each for folder in folders for each in _installed(folder))
    files = [path for path in locks or () if path.is_file()]
    locked = [each for path in files for each in _locked(path)]
    present: dict[Name, set[str]] = {}
    for name, version in installed + locked:
        present.setdefault(name, set()).add(version)
    preferred = {name for name, _ in (installed if locks is None else locked)}
    return Survey(
        python=pythons[0] if pythons else _OWN_PYTHON,
        present=present,
        kept=frozenset(() if upgraded is None else preferred.difference(upgraded)),
        locked_files=frozenset(word for path in files for word in _WORD.findall(_text(path))),
        declared=tuple(each for path in manifests for each in requirements_in(path, "pyproject")),
        universal=universal,
        wheels_only=wheels_only,
    )


def interpreter_of(program: str) -> str | None:
    """The Python that runs a script, or the program itself if it is one."""
    if Path(program).name.startswith(("python", "pypy")):
        return program
    with suppress(OSError), open(program, "rb") as file:
        if found := re.match(
            rb"#!(?:\S*/env +)?(\S*(?:python|pypy)[^\s/]*)\s", file.readline(4096)
        ):
            return shutil.which(found[1].decode(errors="replace"))
    return None


def _look_at(place: Path) -> tuple[str, list[Path]]:
    """Its Python's version, if it has one, and the folders that hold its packages."""
    root = place if place.is_dir() else place.parent.parent
    folders = [root, *root.glob("lib/*/site-packages"), root / "Lib/site-packages"]
    configuration = _text(root / "pyvenv.cfg")
    found = _VENV_VERSION.search(configuration)
    if place.is_dir() or (found and not _SEES_BASE.search(configuration)):
        return found[1] if found else "", folders
    try:
        asked = subprocess.run(
            [place, "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        version, paths = json.loads(asked.stdout)
    except (OSError, ValueError):  # Then the installer cannot use it either.
        return "", []
    return version, list(map(Path, paths))


def _installed(folder: Path) -> Iterator[tuple[Name, str]]:
    for record in folder.glob("*-*.*-info"):
        name, version, *_ = [*record.stem.split("-"), ""]
        if version:
            yield normalise(name), version


def _locked(path: Path) -> list[tuple[Name, str]]:
    try:
        return local.locked_versions(local.load_toml(path.read_bytes()))
    except (OSError, ValueError):  # Not TOML, so compiled requirements.
        pins = (
            (r.name, pinned_version(r.specifier)) for r in requirements_in(path, "requirements")
        )
        return [(name, version) for name, version in pins if version]


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""
