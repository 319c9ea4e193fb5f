"""setup.cfg."""

import posixpath
import re
from collections.abc import Mapping

from slopguard.core.model import is_valid_name, normalise
from slopguard.readers.entries import Entry, add_standard
from slopguard.readers.manifests import tox
from slopguard.readers.manifests.ini import Sections, cut, read_ini, split
from slopguard.readers.source import Source

_LISTS = ("install_requires", "setup_requires", "tests_require")
_INTERPOLATION = re.compile(r"%\([\w.-]++\)s")
_MARKER = re.compile(r"""["'(]|(?:python|sys|os|platform|implementation)[_.]\w++\s*+[=!<>~in]""")


def read(source: Source, environ: Mapping[str, str]) -> None:
    sections = read_ini(source)
    options = sections.get("options", {})
    for name in sections.get("metadata", {}).get("name", ()):
        if is_valid_name(name.text):
            source.own_projects.append(normalise(name.text))
    extras = sections.get("options.extras_require", {})
    for lines in [*(options.get(key, []) for key in _LISTS), *extras.values()]:
        _read_list(lines)
    if "tox:tox" in sections:
        tox.read_sections(source, sections)
    _read_roots(source, sections)
    own = source.own_projects
    source.mentions[:] = [each for each in source.mentions if each.url or each.name not in own]


def _read_list(lines: list[Entry]) -> None:
    if lines and lines[0].text.startswith("file:"):
        for line in [cut(lines[0], len("file:")), *lines[1:]]:
            for file in split(line, ","):
                file.include()
        return
    for line in lines:
        if _INTERPOLATION.fullmatch(line.text):
            continue  # Another list of the same section, which is read anyway.
        # A value on one line is a list with semicolons, unless a marker follows.
        parts = split(line, ";")
        listed = len(lines) == 1 and not any(_MARKER.match(part.text) for part in parts)
        for part in parts if listed else [line]:
            add_standard(part)


def package_root(package: str, folder: str) -> str:
    """The import root that one pair of `package_dir` implies."""
    folder = posixpath.normpath(folder)
    for _ in package.split(".") if package else ():
        folder = posixpath.dirname(folder)
    return folder or "."


def _read_roots(source: Source, sections: Sections) -> None:
    for line in sections.get("options", {}).get("package_dir", ()):
        for pair in line.text.split(","):
            package, _, folder = pair.rpartition("=")
            source.import_roots.append(package_root(package.strip(), folder.strip()))
    for section, key in (("options.packages.find", "where"), ("tool:pytest", "pythonpath")):
        for line in sections.get(section, {}).get(key, ()):
            source.import_roots += map(posixpath.normpath, line.text.split())
