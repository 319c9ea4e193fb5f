"""Which Python a project is for. No interpreter is started."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from slopguard.collect.tree.files import Files
from slopguard.collect.tree.walk import folders_up
from slopguard.core.resolution import Python
from slopguard.core.versions import satisfies
from slopguard.store.disk import UnreadableError, display, read_regular_file

_VERSION = r"(3\.\d{1,2}(?:\.\d{1,3})?)(?!\d)"
# As pyenv and uv write it: 3.12, 3.12.4, cpython@3.12, cpython-3.12.4-linux-x86_64-gnu.
_PINNED = re.compile(rf"^[ \t]*(?:(?:c?python|pypy)[@-]?)?{_VERSION}", re.MULTILINE)
_CONFIGURED = re.compile(rf"^version(?:_info)?[ \t]*=[ \t]*{_VERSION}", re.MULTILINE)
_MINORS = range(7, 40)


def project_python(folder: Path, root: Path, environ: Mapping[str, str] = os.environ) -> Python:
    folders, files = folders_up(folder, root), Files(root)
    for path, text in _texts([each / ".python-version" for each in folders], files):
        if pinned := _PINNED.search(text):
            return Python(pinned[1], display(path))
    for path, text in _texts([each / "pyproject.toml" for each in folders], files):
        if lowest := _lowest_allowed(_requires_python(text)):
            return Python(lowest, f"the lowest that {display(path)} allows")
    if version := _active_version(environ):
        return Python(version, "the active environment")
    return Python(".".join(map(str, sys.version_info[:3])), "the one that runs slopguard")


def _texts(paths: list[Path], files: Files) -> Iterator[tuple[Path, str]]:
    for path in paths:
        with suppress(UnreadableError):
            yield path, read_regular_file(files.locate(path)).decode("utf-8-sig", "replace")


def _requires_python(text: str) -> str:
    try:
        return str(tomllib.loads(text)["project"]["requires-python"])
    except (ValueError, KeyError, TypeError, RecursionError):  # The scan reports a bad file.
        return ""


def _lowest_allowed(specifier: str) -> str | None:
    named = [version for version in re.findall(_VERSION, specifier) if version.count(".") == 2]
    for minor in _MINORS if specifier else ():
        if satisfies(f"3.{minor}.99", specifier):
            return f"3.{minor}"
        for version in (*named, f"3.{minor}.0"):
            if version.startswith(f"3.{minor}.") and satisfies(version, specifier):
                return version
    return None


def _active_version(environ: Mapping[str, str]) -> str | None:
    if environment := environ.get("VIRTUAL_ENV"):
        for _, text in _texts([Path(environment, "pyvenv.cfg")], Files(None)):
            if configured := _CONFIGURED.search(text):
                return configured[1]
    if environment := environ.get("CONDA_PREFIX"):
        for record in Path(environment).glob("conda-meta/python-3.*.json"):
            if pinned := _PINNED.match(record.name):
                return pinned[1]
    return None
