"""The entries of a manifest: requirements, addresses, local paths and conda's packages."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.inventory import requirer_chains
from slopguard.core.model import Include, Kind, Level, Name, Requirement, is_valid_name, normalise
from slopguard.readers.source import (
    MAX_LINE_LENGTH,
    NO_IGNORES,
    Piece,
    Source,
    aligned,
    as_clause,
    offset_map,
    quoted,
)

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*+(?<![._-])"

# A name counts as recognisable if what follows could belong to a requirement, not to a sentence.
_LEADING_NAME = (
    rf"""[\s"'`*\u2018-\u201f\u2022\u200b-\u200f\u2060\ufeff-]*+({_NAME})"""
    r"""(?=[\u200b-\u200f\u2060\ufeff]*+(?:\s*+(?:$|[\[(=<>!~^;,@#\u2260\u2264\u2265])"""
    r"""|["'`\u2018-\u201f](?!\w)|\s++(?:v?[0-9]|[-\u2013\u2014\\]|//)))"""
)
_ODD_CHARACTER = re.compile(r"[^\t -~]")
_SINGLE_EQUALS = re.compile(r"(?<![=<>!~])=(?![=<>])")
_INSTALL_COMMAND = re.compile(r"\bpip3? install\b")

VARIABLE = re.compile(r"\$\{[A-Z0-9_]++\}")
TOO_LONG = f"the line is over the limit of {MAX_LINE_LENGTH:,} characters and was not read"

_ARCHIVES = (
    *(".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz"),
    *(".tar.xz", ".txz", ".tlz", ".tar.lz", ".tar.lzma"),
)
_ADDRESS = re.compile(
    r"(?:https?|ftp|file|git|hg|svn|bzr):|(?:git|hg|svn|bzr)\+|git@[\w.-]++:(?!//)", re.IGNORECASE
)
_NAME_AT = re.compile(r"[\w.-]++\s*+(?:\[[^\]]*+\]\s*+)?@")
_ROOTED_PATH = re.compile(r"\.\.?(?:$|[/\\])|\.\w|~?[/\\](?!/)|[A-Za-z]:[/\\]")
_RELATIVE_PATH = re.compile(r"\w[^\s=<>#$/\\]*+(?:[/\\][^=<>]*+)?")
# The last two are how Hatch and PDM write the project's folder.
LOCAL_ADDRESS = re.compile(
    r"file:(?!//(?!/|localhost/|\.|\$\{))|\.|/(?!/)|\{root:|\$\{PROJECT_ROOT\}", re.IGNORECASE
)
_EGG = re.compile(r"([\w.-]++)(?:\[([\w.,-]*+)\])?")

_CONDA_SPEC = re.compile(r"\s*+(?:\S{1,200}::)?(\w[\w.-]*+)")


class Parsed(NamedTuple):
    name: str
    """As written."""
    specifier: str = ""
    extras: tuple[str, ...] = ()
    url: str | None = None


class InvalidEntry(ValueError):
    """Says why a requirement or an option cannot be read."""

    def __init__(self, reason: str, offset: int = 0) -> None:
        super().__init__(reason)
        self.offset = offset


class Entry(NamedTuple):
    """Text taken out of a source, which still knows its position there."""

    source: Source
    text: str
    offset_of: Callable[[int], int]
    """From an offset in `text` to one in the source."""
    kind: Kind = "requirement"
    ignores: frozenset[str] = NO_IGNORES
    expanded: bool = False
    """`text` holds values from the environment, so no message may quote it."""

    @classmethod
    def aligned(cls, source: Source, text: str, start: int, end: int) -> "Entry":
        """For a value written in that span, perhaps with escapes, folds or indentation."""
        if source.text.startswith(text, start):
            return cls(source, text, lambda at: start + at)
        return cls(source, text, offset_map(list(aligned(source, text, start, end))))

    def piece(self, text: str) -> "Entry":
        """The entry for a value that was cut or unquoted from this one."""
        start = self.text.rfind(text) if self.text.endswith(text) else self.text.find(text)
        return self._replace(text=text, offset_of=lambda at: self.offset_of(max(start, 0) + at))

    def cut(self, start: int, end: int | None = None) -> "Entry":
        text = self.text[start:end]
        return self._replace(text=text, offset_of=lambda at: self.offset_of(start + at))

    def split(self, separator: str) -> Iterator["Entry"]:
        """The parts, stripped, that are not empty."""
        at = 0
        for part in self.text.split(separator):
            if text := part.strip():
                start = at + len(part) - len(part.lstrip())
                yield self.cut(start, start + len(text))
            at += len(part) + len(separator)

    def characters(self) -> Iterator[Piece]:
        return ((character, self.offset_of(at)) for at, character in enumerate(self.text))

    def problem(self, message: str, at: int = 0, level: Level = Level.UNVERIFIED) -> None:
        self.source.problem(self.offset_of(at), message, level)

    def add_requirement(self, requirement: Parsed, at: int = 0) -> None:
        name, specifier, extras, url = requirement
        if url and LOCAL_ADDRESS.match(url):
            self.source.local_paths.append(url)
            return
        start = self.offset_of(at)
        length = self.offset_of(at + len(name) - 1) + 1 - start
        if self.expanded and (variable := VARIABLE.match(self.source.text, start)):
            length = len(variable[0])
        location = self.source.locate(start, length, self.kind)
        marker = self.text.rpartition(url)[2] if url else self.text
        marker = marker.partition(";")[2].strip()
        self.source.mentions.append(
            Requirement(
                normalise(name),
                location,
                specifier,
                url,
                extras=extras,
                ignores=self.ignores,
                marker=marker,
            )
        )

    def include(self, *, constraint: bool = False, optional: bool = False) -> None:
        """The text is the path of a requirements file."""
        location = self.source.locate(self.offset_of(0), len(self.text), self.kind)
        self.source.includes.append(Include(self.text, location, constraint, optional=optional))

    def reject(self, fault: InvalidEntry, what: str = "requirement") -> None:
        reason = "it is not valid once its variables are expanded" if self.expanded else fault
        self.problem(f"cannot read this {what}: {reason}", fault.offset)

    def salvage_name(self) -> None:
        if not self.expanded and (found := recognise_name(self.text)):
            self.add_requirement(Parsed(found[1]), found.start(1))


@lru_cache(maxsize=4096)  # Manifests repeat their lines, a tox.ini by the thousand.
def parse(text: str) -> Parsed:
    # Slow to load, and a commit of code alone has its manifests in the cache.
    from packaging.requirements import Requirement as Pep508Requirement

    try:
        parsed = Pep508Requirement(text)
        clauses = {str(clause) for clause in parsed.specifier}
    except RecursionError:
        raise InvalidEntry("its marker is nested too deeply") from None
    except (ValueError, SyntaxError) as error:
        raise _diagnose(text, error) from None
    if not is_valid_name(parsed.name):
        raise InvalidEntry(f"{quoted(parsed.name)} is not a valid project name")
    # packaging forgets the order of the clauses, and reports show them as they were written.
    written = "".join(text.split())
    specifier = ",".join(sorted(clauses, key=lambda clause: (written.find(clause), clause)))
    return Parsed(parsed.name, specifier, tuple(sorted(parsed.extras)), parsed.url)


def pasted(line: str) -> Parsed:
    """A line of a requirements file may end in hashes or a comment, and pyproject's has quotes.

    Raises UsageError.
    """
    text = re.split(r"\s(?:#|--hash)|\\", line)[0].strip().removesuffix(",")
    if text[:1] in "\"'":
        text = text[1:].removesuffix(text[:1])
    try:
        parsed = parse(text)
    except InvalidEntry as fault:
        raise UsageError(f"{quoted(line)} is not a name or a requirement: {fault}") from None
    if parsed.url:
        raise UsageError(f"{parsed.name}: give the name without an address")
    return parsed


def _diagnose(text: str, error: Exception, *, marker: bool = False) -> InvalidEntry:
    if odd := odd_character(text):
        return odd
    if _INSTALL_COMMAND.search(text):
        return InvalidEntry("it is a command; list only the packages, one a line")
    if not marker and (equals := _SINGLE_EQUALS.search(text.partition("@")[0])):
        return InvalidEntry("'=' is not an operator; write '=='", equals.start())
    offset = getattr(error.__cause__, "span", (0, 0))[0]
    reason = str(error).partition("\n")[0]
    return InvalidEntry(as_clause(reason), offset)


def odd_character(text: str) -> InvalidEntry | None:
    """Names the first character that a word processor or a web page may have slipped in."""
    odd = _ODD_CHARACTER.search(text)
    if odd is None:
        return None
    name = unicodedata.name(odd[0], "a control character").lower()
    reason = f"it holds U+{ord(odd[0]):04X} ({name}); retype that in plain ASCII"
    return InvalidEntry(reason, odd.start())


def recognise_name(text: str) -> re.Match[str] | None:
    """In an invalid requirement, the name that was evidently meant, as group 1."""
    found = re.match(_LEADING_NAME, text)
    return found if found and is_valid_name(found[1]) else None


def add_standard(entry: Entry) -> None:
    """A PEP 508 requirement and nothing else, as in pyproject.toml."""
    if len(entry.text) > MAX_LINE_LENGTH:
        entry.problem(TOO_LONG)
        return
    try:
        entry.add_requirement(parse(entry.text), len(entry.text) - len(entry.text.lstrip()))
    except InvalidEntry as fault:
        entry.reject(fault)
        entry.salvage_name()


def add_pip_style(entry: Entry, *, editable: bool = False) -> None:
    """Whatever pip takes as one requirement: also a bare address or a path."""
    text = entry.text
    if _ADDRESS.match(text):
        _add_address(entry, text.partition("; ")[0].strip())
        return
    body, _, marker = text.partition(";")
    body = body.strip()
    path = body[: body.rfind("[")] if body.endswith("]") and "[" in body else body
    if not _NAME_AT.match(body) and (_is_path(path) or (editable and "${" not in path)):
        entry.source.local_paths.append(path)
        return
    try:
        entry.add_requirement(parse(body))
    except InvalidEntry as fault:
        _reject_or_warn(entry, fault)
        return
    try:
        if marker.strip():
            _check_marker(text, len(text) - len(marker))
    except InvalidEntry as fault:
        entry.reject(fault, "marker")


def _add_address(entry: Entry, url: str) -> None:
    if LOCAL_ADDRESS.match(url):
        entry.source.local_paths.append(url)
    elif label := _label_of(url):
        entry.add_requirement(label, max(url.rfind(label.name), 0))
    else:
        shown = "this address" if entry.expanded else quoted(url)
        message = f"{shown} is a foreign source that names no project; it was not checked"
        if not entry.ignores & {"*", "foreign-source"}:
            entry.source.problem(entry.offset_of(0), message, Level.WARN, "foreign-source")


def _label_of(url: str) -> Parsed | None:
    """The name that an address claims for itself. It says nothing of what is there."""
    from pip_requirements_parser import InvalidWheelFilename, Link, Wheel

    try:
        link = Link(url)
        if link.is_wheel:
            label = Parsed(link.filename.partition("-")[0], url=url)
            Wheel(link.filename[-255:])
        elif egg := _EGG.match(link.egg_fragment or ""):
            label = Parsed(egg[1], "", tuple(sorted(egg[2].split(","))) if egg[2] else (), url)
        else:
            return None
    except (ValueError, AssertionError, InvalidWheelFilename):
        return None
    return label if is_valid_name(label.name) else None


def _is_path(text: str) -> bool:
    if _ROOTED_PATH.match(text):
        return True
    looks_like_path = "/" in text or "\\" in text.rstrip("\\") or text.lower().endswith(_ARCHIVES)
    return looks_like_path and _RELATIVE_PATH.fullmatch(text) is not None


def _reject_or_warn(entry: Entry, fault: InvalidEntry) -> None:
    variable = None if entry.expanded else VARIABLE.search(entry.text)
    if variable is None:
        entry.reject(fault)
    elif recognise_name(entry.text):
        message = f"{variable[0]} has no value here, so only the name was checked"
        entry.problem(message, variable.start(), Level.WARN)
    else:
        message = f"{variable[0]} has no value here, so the package's name is unknown"
        entry.problem(message, variable.start())
    entry.salvage_name()


def _check_marker(text: str, start: int) -> None:
    from packaging.markers import Marker

    try:
        Marker(text[start:].strip())
    except RecursionError:
        raise InvalidEntry("its marker is nested too deeply", start) from None
    except (ValueError, SyntaxError) as error:
        fault = _diagnose(text[start:], error, marker=True)
        raise InvalidEntry(str(fault), start + fault.offset) from None


class Edges:
    """Which project of a lock requires which."""

    def __init__(self) -> None:
        self.requires: dict[Name, list[Name]] = {}
        self.projects: set[Name] = set()
        """The user's own, for which the lock was made."""
        self.asked_for: set[Name] = set()
        """Requirements of a script, or of a file that names no project."""

    def add(self, requirer: str, required: Iterable[Name]) -> None:
        if is_valid_name(requirer):
            self.requires.setdefault(normalise(requirer), []).extend(required)

    def set_chains(self, source: Source) -> None:
        """Gives each transitive project the chain that leads to it. Direct ones get none."""
        chains = requirer_chains(self.requires, self.projects | self.asked_for)
        for number, mention in enumerate(source.mentions):
            chain = chains.get(mention.name)
            if chain and chain[-1] not in self.projects:
                source.mentions[number] = replace(mention, chain=chain)


def names_required(lines: Collection[str]) -> list[Name]:
    return [normalise(found[1]) for found in map(recognise_name, lines) if found]


def add_conda_package(source: Source, spec: str) -> None:
    """Such as `psi4`, `psi4=1.9=py311_0` or `conda-forge::psi4 >=1.9`."""
    if found := _CONDA_SPEC.match(spec):
        source.conda_packages.append(normalise(found[1]))


def add_include(target: Entry, *, constraint: bool) -> None:
    """The file after `-r` or `-c`."""
    if variable := VARIABLE.search(target.text):
        shown = "a variable" if target.expanded else variable[0]
        target.problem(f"{shown} has no value here, so the included file was not read")
    else:
        target.include(constraint=constraint)
