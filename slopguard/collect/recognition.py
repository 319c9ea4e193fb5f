"""A file's format, from its name, its first lines, the files beside it and the commands on it."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.collect.memory import Table, signature
from slopguard.core.installers import ANY_PROGRAM
from slopguard.core.model import COMPUTED, normalise
from slopguard.core.text import listed, printable
from slopguard.readers import formats, heads
from slopguard.store.catalogue import catalogue
from slopguard.store.disk import UnreadableError, display

# More files of one suffix than this, in one folder, are a data set.
_MOST_OF_A_KIND = 500
# On other systems' disks and in archives, macOS keeps a file's attributes in "._" plus its name.
_APPLE_DOUBLE = b"\x00\x05\x16\x07"
_COMPILED_SUFFIXES = (".txt", ".lock")
# Names that lists of projects have, and other lists too.
_HINTING_NAMES = (
    r"(?:.{0,60}[._-])?(?:req|requires?|required|constraint|deps|dependenc(?:y|ies)|pip|pypi|libs"
    r"|libraries|py(?:thon)?[_-]?(?:packages|modules))(?:[._-].*)?\.txt|(?:.*[._-])?requirements?"
)

_OTHER_ECOSYSTEM_NAMES = frozenset(
    {
        *("package.json", "deno.json", "deno.jsonc", "bower.json", "Cargo.toml", "go.mod"),
        *("Gemfile", "composer.json", "pom.xml", "build.gradle", "build.gradle.kts", "build.sbt"),
        *("deps.edn", "project.clj", "packages.config", "pubspec.yaml", "mix.exs", "rebar.config"),
        *("Package.swift", "Podfile", "renv.lock", "Project.toml", "cpanfile", "stack.yaml"),
        *("conanfile.txt", "vcpkg.json"),
    }
)
_OTHER_ECOSYSTEM_SUFFIXES = (".csproj", ".fsproj", ".vbproj", ".gemspec", ".cabal", ".rockspec")

_SYSTEM_MANAGERS = r"apt|aptitude|apt-?get|apk|yum|dnf|microdnf|zypper|brew|pacman|choco|npm"
_CONDA = r"(?:micro)?mamba|conda"
_MANAGER_IN_NAME = (
    rf"(?<![a-z])(?:(?P<conda>{_CONDA})|{_SYSTEM_MANAGERS}|deb|rpm|bindep|cran)(?![a-z])"
)
_MANAGER_INSTALLS = (
    rf"(?<![\w.-])(?:(?P<conda>{_CONDA})|{_SYSTEM_MANAGERS}) "
    r"(?:.{0,300} )?(?:install|add|create|-S\w*+)\b"
)
_GIVEN_TO_PIP = rf"(?<![\w.-])(?:{ANY_PROGRAM})[\d.]*+(?:-\w++)? |^\s*+-[rc]"
_SHELL_LOOP = r"(?s)\bwhile\b.{0,500}?\bdone\b"
_LONGEST_COMMAND = 2000
_FORMATS_WITH_COMMANDS = (
    *("dockerfile", "shell", "makefile", "justfile", "workflow", "devcontainer"),
    *("markdown", "rest", "requirements", "tox"),
)


class ListedFile(NamedTuple):
    path: Path
    """Absolute, and resolved but for its last part."""
    format: str | None


def format_in(folder: Path, name: str) -> str | None:
    """By the name alone."""
    return formats.format_of(f"{folder.name}/{name}")


def format_of_file(path: Path, data: bytes | None = None) -> str | None:
    """`data` stands in for what is on the disk."""
    if path.name.startswith("._") and (data or head_of(path)).startswith(_APPLE_DOUBLE):
        return None
    by_name = format_in(path.parent, path.name)
    if not heads.depends_on_head(path.name, by_name):
        return by_name
    head = head_of(path) if data is None else data[: heads.HEAD_BYTES]
    format = heads.format_of_head(path.parent.name, path.name, by_name, head)
    may_be_bare = path.suffix == ".in" or re.fullmatch(_HINTING_NAMES, path.name.lower())
    if format is None and may_be_bare and _lists_projects(path, head):
        return "requirements"
    return format


def _lists_projects(path: Path, head: bytes) -> bool:
    """True for bare names that are well known, or that have pip-compile's output beside them."""
    entries = heads.entries_of_list(head)
    if not entries:
        return False
    outputs = (path.with_suffix(suffix) for suffix in _COMPILED_SUFFIXES if path.suffix == ".in")
    if any(format_of_file(output) == "requirements" for output in outputs if output.is_file()):
        return True
    names = (normalise(entry.partition("[")[0].strip()) for entry in entries)
    return 2 * sum(catalogue().rank(name) is not None for name in names) >= len(entries)


def remembered_format(path: str, known: Table) -> str | None:
    """As `format_of_file`, without opening a file that has not changed."""
    try:
        # What a .in file is may depend on its neighbours.
        stamp = None if path.endswith(".in") else signature(path, os.lstat(path))
    except OSError:
        stamp = None
    key = f"format {path}"  # The table also holds folders, under their paths.
    format = known.get(key, stamp)
    if type(format) is not str or (format and format not in formats.FORMATS):
        format = format_of_file(Path(path)) or ""
        known.put(key, stamp, format)
    return format or None


def head_of(path: Path) -> bytes:
    """Empty for a link, which may lead out of the tree, and for what cannot be read."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return b""
        with open(path, "rb", buffering=0) as file:
            return file.read(heads.HEAD_BYTES)
    except (OSError, ValueError):
        return b""


def bulk_suffixes(names: Collection[str]) -> tuple[str, ...]:
    """Given a folder's names, the suffixes of its pages or data, which are not worth opening."""
    suffixes = [".txt"] if "index.txt" in names else []  # A manual for Sphinx.
    if len(names) > _MOST_OF_A_KIND:
        counts = Counter(os.path.splitext(name)[1] for name in names)
        suffixes += [suffix for suffix, count in counts.items() if count > _MOST_OF_A_KIND]
    return tuple(filter(None, suffixes))


def is_of_other_ecosystem(name: str) -> bool:
    return name in _OTHER_ECOSYSTEM_NAMES or name.endswith(_OTHER_ECOSYSTEM_SUFFIXES)


def notes_on(unchecked: Mapping[Path, Collection[str]]) -> Iterator[str]:
    """Takes each file's `Reading.unchecked`, which is empty for another ecosystem's manifest."""
    others, computed = [], []
    for path in sorted(unchecked, key=lambda path: (len(path.parts), path.parts)):
        shown = printable(display(path))
        if kinds := [kind for kind in unchecked[path] if kind != COMPUTED]:
            others.append(f"{shown} ({', '.join(kinds)})")
        elif not unchecked[path]:
            others.append(shown)
        if COMPUTED in unchecked[path]:
            computed.append(shown)
    if others:
        yield f"Not checked, because slopguard reads only Python dependencies: {listed(others)}."
    if computed:
        yield (
            "Not checked, because only running them would tell the names or files: "
            f"installs in {listed(computed)}."
        )


class OtherLists:
    """Tells a list of system or conda packages from a requirements file.

    `sources` lists the whole tree, and is called only for a list that is in doubt.
    """

    def __init__(self, files: Files, sources: Callable[[], list[ListedFile]]) -> None:
        self._files, self._sources = files, sources
        self._commands: dict[str, list[str]] = {}

    def format_of(self, path: Path, data: bytes | None = None) -> str:
        """For a file that looks like requirements. It is, if any command gives it to pip."""
        if path.name.lower() == "requirements.txt":
            return "requirements"
        named = re.search(_MANAGER_IN_NAME, path.name.lower())
        head = (data or self._files.unsaved(path) or head_of(path))[: heads.HEAD_BYTES]
        lines = heads.without_comments(heads.legible(head))
        is_pinned = any(map(heads.is_certain_entry, lines))
        if (is_pinned and not named) or any("=pypi_0" in line for line in lines):
            return "requirements"
        names = [normalise(re.split(r"[\s=<>~!;\[]", line)[0]) for line in lines]
        ranked = sum(catalogue().rank(name) is not None for name in names)
        if ranked == len(names):
            return "requirements"
        manager = named if not is_pinned and 2 * ranked <= len(names) else None
        if path.name not in self._commands:
            self._commands[path.name] = list(self._commands_naming(path.name))
        for command in self._commands[path.name]:
            if re.search(_GIVEN_TO_PIP, command):
                return "requirements"
            # conda also takes lists that were written for pip.
            if (found := re.search(_MANAGER_INSTALLS, command)) and (named or not found["conda"]):
                manager = found
        if manager is None:
            return "requirements"
        return "conda-list" if manager["conda"] else "system-list"

    def _commands_naming(self, name: str) -> Iterator[str]:
        """Each is a pipeline or a loop, on one line."""
        word = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])")
        for text in (each for each in self._scripts if name in each):
            text = re.sub(r"\\\r?\n|\t", " ", text)
            text = re.sub(_SHELL_LOOP, lambda loop: re.sub(r"[;&\n]", " ", loop[0]), text)
            commands = (each[:_LONGEST_COMMAND] for each in re.split(r"&&|\|\||[;\n]", text))
            yield from filter(word.search, commands)

    @cached_property
    def _scripts(self) -> list[str]:
        texts = []
        for source in (each for each in self._sources() if each.format in _FORMATS_WITH_COMMANDS):
            with suppress(UnreadableError):
                data = self._files.data(self._files.locate(source.path))
                texts.append(data.decode(errors="replace"))
        return texts
