"""One text being read: its limits, positions, excerpts and ignore comments, and what was found."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import Any

from slopguard.core.model import (
    ImportStatement,
    Include,
    Kind,
    Level,
    Location,
    Name,
    Problem,
    Reading,
    Requirement,
    worst,
)
from slopguard.core.rules import RULES
from slopguard.core.text import printable, redact
from slopguard.readers.decoding import MAX_FILE_BYTES

TOO_LARGE = f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB and was not read"
MAX_SETTINGS_BYTES = 2 * 1024 * 1024

# One requirement, with its continuation lines: room for a thousand hashes.
# Python source has no such limit, since long lines of data cost nothing to skip.
MAX_LINE_LENGTH = 100_000

# Of TOML, YAML and JSON, and of the variables that setup.py goes through.
MAX_DEPTH = 100

# Further problems in the same file are counted. Its requirements are all still read.
MAX_PROBLEMS = 50

# Expressions and strings that are gone through to tell what setup.py requires.
MAX_SETUP_STEPS = 500_000

# Python's parser takes up to 500 bytes of memory for each character.
MAX_SETUP_LENGTH = 512 * 1024

# Of any file but Python source, where lines cost little to skip. Of a notebook, in its cells.
MAX_LINES = 500_000

# Keys, values, brackets and comments of TOML, YAML and JSON.
MAX_TOKENS = 1_000_000

# Requirements, imports, includes and problems in one file. Reading stops there.
MAX_MENTIONS = 50_000

# Indexes that apply to one requirement.
MAX_INDEXES = 100
TOO_MANY_INDEXES = f"the indexes named here are over the limit of {MAX_INDEXES}"

NO_IGNORES: frozenset[str] = frozenset()

_DIRECTIVE = re.compile(r"#[ \t]*+slopguard:[ \t]*+ignore(?![\w-])(?:[ \t]*+\[([^\]\n]*+)(\])?)?")
_RULE = re.compile(r"[^\s,]+")

Piece = tuple[str, int]
"""Some text, and the offset in the original that it stands for."""

UNKNOWN = "${UNKNOWN}"
"""Takes the place of a template's or another language's variable in a shell command."""

_WORD = re.compile(r"\s++|[\w.-]++|.")


class OverLimit(Exception):
    """Ends the reading of a file. It is then unverified, whatever was found until then."""

    def __init__(self, limit: int, what: str) -> None:
        super().__init__(f"this is over the limit of {limit:,} {what}, and was not read to its end")


def quoted(text: str, limit: int = 80) -> str:
    """Scanned text, made fit for a message."""
    shown = printable(redact(text))
    return f"'{shown}'" if len(shown) <= limit else f"'{shown[: limit - 3]}...'"


def as_clause(error: str) -> str:
    """A library's error, which may quote scanned text, made fit to follow a colon in a message."""
    return quoted(error[:1].lower() + error[1:], limit=200)[1:-1]


class Source:
    """Lines end at LF, CRLF or CR, as in an editor; `text` has LF for all three."""

    def __init__(self, path: str, text: str, first_line: int = 1, cell: int | None = None) -> None:
        self.path = path
        self.cell = cell
        self.text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        self.mentions: list[Requirement] = []
        self.imports: list[ImportStatement] = []
        self.problems: list[Problem] = []
        self.includes: list[Include] = []
        self.indexes: list[str] = []
        self.options: list[str] = []
        self.local_paths: list[str] = []
        self.own_projects: list[Name] = []
        self.import_roots: list[str] = []
        self.local_projects: list[Name] = []
        self.conda_packages: list[Name] = []
        self.unchecked: list[str] = []
        self.workspace_members: list[str] = []
        self.workspace_sources: list[Requirement] = []
        self.code: tuple[tuple[str, Location], ...] = ()
        self.is_python = False
        self.skips: Callable[[str], bool] | None = None
        """True for the top-level modules whose imports may be left out."""
        self.environ: Mapping[str, str] = {}
        """The variables that a requirements file may use."""
        self.python_parts: list[Source] = []
        # The line last asked for. Readers mostly move forwards, so no table of lines is built.
        self._number = first_line
        self._start = 0
        self._end = -1
        self._line = ""

    def locate(self, offset: int, length: int, kind: Kind) -> Location:
        self._check_room()
        if not self._start <= offset <= self._end:
            self._move_to(offset)
        column = offset - self._start + 1
        if offset + length > self._end:
            length = self._end - offset
        return Location(self.path, self._number, column, kind, length, self._line, self.cell)

    def _check_room(self) -> None:
        count = len(self.mentions) + len(self.imports) + len(self.includes) + len(self.problems)
        if count > MAX_MENTIONS:
            raise OverLimit(MAX_MENTIONS, "requirements, imports and problems")

    def _move_to(self, offset: int) -> None:
        text = self.text
        start = text.rfind("\n", 0, offset) + 1
        if start >= self._start:
            self._number += text.count("\n", self._start, start)
        else:
            self._number -= text.count("\n", start, self._start)
        end = text.find("\n", offset)
        self._start, self._end = start, end if end >= 0 else len(text)
        self._line = text[start : self._end][:MAX_LINE_LENGTH]

    def problem(
        self,
        offset: int | None,
        message: str,
        level: Level = Level.UNVERIFIED,
        rule: str = "unreadable",
    ) -> None:
        """An offset of None stands for the whole file."""
        if offset is None:
            self.problems.append(Problem(self.path, 0, message, level, rule=rule))
        else:
            at = self.locate(offset, 0, "requirement")
            problem = Problem(self.path, at.line, message, level, at.column, at.text, rule, at.cell)
            self.problems.append(problem)

    def part(self, start: int, end: int) -> "Source":
        """Whole lines of this text, to be read alone and handed to `absorb`."""
        line = self.locate(start, 0, "requirement").line
        return Source(self.path, self.text[start:end], line, self.cell)

    def offset_at(self, line: int, column: int) -> int:
        """For a parser's error. Both count from 1."""
        return sum(len(each) + 1 for each in self.text.split("\n")[: line - 1]) + column - 1

    @contextmanager
    def marking(self, **changes: Any) -> Iterator[None]:
        """Sets these fields on the requirements that are read meanwhile."""
        first = len(self.mentions)
        yield
        self.mentions[first:] = [replace(each, **changes) for each in self.mentions[first:]]

    def drop_own_projects(self) -> None:
        """A manifest may require its own extras, as `project[extra]`."""
        own = self.own_projects
        self.mentions[:] = [each for each in self.mentions if each.url or each.name not in own]

    @property
    def python(self) -> list["Source"]:
        """This text, or the parts of it, that were read as Python."""
        return [self] if self.is_python else self.python_parts

    def absorb(self, part: "Source") -> None:
        self.python_parts += part.python
        self.mentions += part.mentions
        self.imports += part.imports
        self.problems += part.problems
        self.includes += part.includes
        self.indexes += part.indexes
        self.options += part.options
        self.local_paths += part.local_paths
        self.own_projects += part.own_projects
        self.import_roots += part.import_roots
        self.unchecked += part.unchecked
        self._check_room()

    def reading(self) -> Reading:
        problems = sorted(self.problems, key=lambda p: (p.cell or 0, p.line, p.column))
        if rest := problems[MAX_PROBLEMS:]:
            message = f"{len(rest)} more problems, from this line on, are not listed"
            level = worst(problem.level for problem in rest)
            problems[MAX_PROBLEMS:] = [Problem(self.path, rest[0].line, message, level)]
        if not {"python", "pip"}.issuperset(self.conda_packages):
            self.unchecked.append("conda")
        return Reading(
            mentions=tuple(self.mentions),
            imports=tuple(self.imports),
            problems=tuple(problems),
            includes=tuple(self.includes),
            indexes=tuple(dict.fromkeys(self.indexes)),
            options=tuple(self.options),
            local_paths=tuple(self.local_paths),
            own_projects=tuple(dict.fromkeys(self.own_projects)),
            import_roots=tuple(dict.fromkeys(self.import_roots)),
            local_projects=tuple(self.local_projects),
            conda_packages=tuple(dict.fromkeys(self.conda_packages)),
            unchecked=tuple(dict.fromkeys(self.unchecked)),
            workspace_members=tuple(self.workspace_members),
            workspace_sources=tuple(self.workspace_sources),
            code=self.code,
        )


def read_ignores(source: Source, start: int, end: int) -> frozenset[str]:
    """The rules that the comment between two offsets quiets. A mistake in it quiets nothing."""
    directive = _DIRECTIVE.search(source.text, start, end)
    if directive is None:
        return NO_IGNORES
    if directive[1] is None:
        return frozenset("*")
    rules = list(_RULE.finditer(source.text, *directive.span(1)))
    if not directive[2] or not rules:
        message = "this comment quiets nothing; write it as '# slopguard: ignore[rule, rule]'"
        source.problem(directive.start(), message, Level.WARN)
        return NO_IGNORES
    known = frozenset(rule[0] for rule in rules if rule[0] in RULES or rule[0] == "*")
    for rule in rules:
        if rule[0] not in known:
            message = f"no rule is called {quoted(rule[0])}"
            if len(source.problems) < MAX_PROBLEMS:
                message += f"; the nearest is '{_nearest(rule[0])}'"
            source.problem(rule.start(), message, Level.WARN)
    return known


def _nearest(rule: str) -> str:
    from difflib import get_close_matches

    return get_close_matches(rule[:40].lower(), RULES, n=1, cutoff=0)[0]


def ignores_after(source: Source, offset: int) -> frozenset[str]:
    """Those of a `#` comment that ends the line, not far after `offset`."""
    rest = source.text[offset : offset + 1000].partition("\n")[0]
    if "slopguard" in rest and (comment := re.search(r"(?:^|[\s,\])}])#", rest)):
        return read_ignores(source, offset + comment.end() - 1, offset + len(rest))
    return NO_IGNORES


def offset_map(pieces: Sequence[Piece]) -> Callable[[int], int]:
    """From an offset in the joined pieces to one in the original."""
    starts = [0, *accumulate(len(text) for text, _ in pieces[:-1])]

    def offset_of(at: int) -> int:
        index = bisect_right(starts, at) - 1
        text, origin = pieces[index]
        return origin + min(at - starts[index], len(text))

    return offset_of


class Excerpt(Source):
    """Text put together from pieces of a source. Its locations are those of that source."""

    def __init__(self, whole: Source, pieces: Iterable[Piece]) -> None:
        kept = [piece for piece in pieces if piece[0]]
        super().__init__(whole.path, "".join(text for text, _ in kept).replace("\r", " "))
        self._whole = whole
        self._offset_of = offset_map(kept or [("", 0)])

    def locate(self, offset: int, length: int, kind: Kind) -> Location:
        self._check_room()
        return self._whole.locate(self.offset_in(self._whole, offset), length, kind)

    def offset_in(self, outer: Source, offset: int) -> int:
        """`outer` is what this was taken from, directly or through other excerpts."""
        whole = self._whole
        origin = min(self._offset_of(offset), len(whole.text))
        if whole is not outer and isinstance(whole, Excerpt):
            return whole.offset_in(outer, origin)
        return origin

    def part(self, start: int, end: int) -> Source:
        return cut(self, start, end)


def cut(source: Source, start: int, end: int) -> Excerpt:
    return Excerpt(source, [(source.text[start:end], start)])


def lines_of(source: Source) -> Iterator[Piece]:
    """Every line ends in a line break, the last too."""
    start = 0
    for line in source.text.split("\n"):
        yield f"{line}\n", start
        start += len(line) + 1


def after(piece: Piece, count: int) -> Piece:
    return piece[0][count:], piece[1] + count


def substitute(
    source: Source,
    pattern: re.Pattern[str],
    replacement: str | Callable[[re.Match[str]], str | Piece],
) -> Excerpt:
    pieces: list[Piece] = []
    at = 0
    for found in pattern.finditer(source.text):
        new = replacement if isinstance(replacement, str) else replacement(found)
        pieces.append((source.text[at : found.start()], at))
        pieces.append((new, found.start()) if isinstance(new, str) else new)
        at = found.end()
    return Excerpt(source, [*pieces, (source.text[at:], at)])


def aligned(source: Source, value: str, start: int, end: int) -> Iterator[Piece]:
    """Places each word of a string's value in its quoted, escaped or folded spelling."""
    for word in _WORD.findall(value):
        found = -1 if word.isspace() else source.text.find(word, start, min(end, start + 500))
        yield word, max(found, start)
        if found >= 0:
            start = found + len(word)


def command_line(words: Iterable[Piece]) -> Iterator[Piece]:
    """A list of arguments, as the shell command that has the same effect."""
    start = 0
    for text, start in words:
        quote = '"' if "${" in text or "'" in text else "'"
        yield from ((quote, start), (text.replace(quote, " "), start), (f"{quote} ", start))
    yield "\n", start
