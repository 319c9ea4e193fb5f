"""Has ty check code against the text of wheels, and keeps the diagnostics that hold up."""

from __future__ import annotations

import ast
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from slopguard.core.inventory import Code
from slopguard.core.model import Import, Location
from slopguard.core.text import may_hold_secret
from slopguard.deep.arguments import ArgumentChecker, CallSite
from slopguard.deep.attributes import AttributeChecker, AttributeUse
from slopguard.deep.findings import Misuse
from slopguard.deep.sources import Environment, Sources
from slopguard.deep.ty import (
    FOR_TYPE_CHECKERS,
    RULES,
    CheckedCopy,
    CheckerError,
    Diagnostic,
    Position,
    Ty,
)
from slopguard.readers.python.syntax import dotted, last_word, parse
from slopguard.readers.python.uses import comments_by_line, tests_what_is_there
from slopguard.readers.source import MAX_LINE_LENGTH, NO_IGNORES, Source
from slopguard.store.cache import Cache, CacheEntry, code_version
from slopguard.store.disk import cause

# Not those on a module, which its outline judges, nor on some members of a union.
_ON_AN_OBJECT = ("Object of type ", "Class ")
_ON_THE_WHOLE_CALL = ("missing-argument", "no-matching-overload")

_NAME_AT_END = re.compile(r"(?<=\.)\w++\Z")
_LONGEST_NAME = 100
_CALL_RULES = frozenset({"unknown-argument", "argument-count", "unknown-attribute"})


@dataclass
class CheckResult:
    misuses: dict[Import, Misuse] = field(default_factory=dict)
    """By a mention of the project that defines the symbol."""
    unparsed: set[str] = field(default_factory=set)
    """Files on which ty's diagnostics could not be examined."""

    def encoded(self) -> str:
        rows = [(astuple(at.location), sorted(at.ignores), m) for at, m in self.misuses.items()]
        return json.dumps([rows, sorted(self.unparsed)])

    @classmethod
    def decoded(cls, value: bytes) -> CheckResult:
        rows, unparsed = json.loads(value)
        found = cls(unparsed=set(unparsed))
        for location, ignores, fields in rows:
            misuse = Misuse(*fields)
            mention = Import(misuse.project, Location(*location), ignores=frozenset(ignores))
            found.misuses[mention] = misuse
        return found


class Inspection(NamedTuple):
    """ty at work on a copy of some code."""

    sources: Sources
    checked: dict[Path, Code]
    """By the path of each one's copy."""
    diagnostics: list[Diagnostic]


def check_calls(
    checked: Sequence[Code], others: Sequence[Code], environment: Environment, deadline: float
) -> CheckResult:
    """`others` are the project's other files. The result is cached. Raises CheckerError."""
    scope = f"calls {code_version('deep', 'readers/python')}"
    cache, key = Cache(), _digest(checked, others, environment)
    if entry := cache.get(scope, [key]).get(key):
        return CheckResult.decoded(entry.value)
    with inspection(checked, others, environment, deadline) as work:
        found = _Review(work).found
    if not may_hold_secret(text := found.encoded()):
        cache.put([(scope, key, CacheEntry(text.encode(), time.time()))])
    return found


@contextmanager
def inspection(
    checked: Sequence[Code], others: Sequence[Code], environment: Environment, deadline: float
) -> Iterator[Inspection]:
    """Raises CheckerError."""
    try:
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            copy = CheckedCopy(Path(os.path.realpath(folder)))
            reported = {copy.add(each): each for each in checked}
            files = reported | {copy.add(each): each for each in others}
            copy.configure(list(reported), [each.site for each in environment.libraries])
            texts = {path: code.text for path, code in files.items()}
            with closing(Ty(copy, deadline)) as ty:
                sources = Sources(ty, environment, copy.project, texts)
                yield Inspection(sources, reported, ty.diagnostics())
    except OSError as error:
        raise CheckerError(f"ty could not be given the code: {cause(error)}") from None


def _digest(checked: Sequence[Code], others: Sequence[Code], environment: Environment) -> str:
    wheels = sorted(each.folder.name for each in environment.libraries)
    digest = hashlib.sha256(ascii((wheels, len(checked))).encode())
    for code in (*checked, *others):
        old = sorted(code.stripped_lines & code.old_lines) if code.old_lines else None
        trusted = code.trusted_lines if code.trusted_lines is None else sorted(code.trusted_lines)
        about = code.path, code.place, code.lines, old, trusted, sorted(code.repinned)
        digest.update(ascii((about, len(code.text))).encode())
        digest.update(code.text.encode(errors="replace"))
    return digest.hexdigest()


class _Review:
    """Goes through ty's diagnostics, and keeps in `found` those that are confirmed."""

    def __init__(self, work: Inspection) -> None:
        self.found, self._sources = CheckResult(), work.sources
        self._attributes = AttributeChecker(work.sources)
        self._arguments = ArgumentChecker(work.sources)
        files = {path: _File(code, path) for path, code in work.checked.items()}
        for diagnostic in work.diagnostics:
            if file := files.get(diagnostic.start.file):
                if diagnostic.rule == "missing-attribute":
                    self._attribute(file, diagnostic)
                elif diagnostic.rule in RULES:
                    self._call(file, diagnostic)

    def _attribute(self, file: _File, diagnostic: Diagnostic) -> None:
        is_old = file.is_old(diagnostic.end.line)
        if not diagnostic.message.startswith(_ON_AN_OBJECT) or (is_old and not file.code.repinned):
            return
        use = file.attribute_ending(diagnostic.end)
        if use and (misuse := self._attributes.confirm(use, diagnostic.message)):
            if is_old and misuse.project not in file.code.repinned:
                return
            if file.tree is None:
                self.found.unparsed.add(file.code.path)
            elif file.is_plain_use(use):
                mention = file.mention(misuse, use.start, len(use.name), diagnostic.start.line)
                self.found.misuses[mention] = misuse

    def _call(self, file: _File, diagnostic: Diagnostic) -> None:
        if diagnostic.related and not any(map(self._sources.library, diagnostic.related)):
            return
        if file.tree is None:
            self.found.unparsed.add(file.code.path)
        is_whole = diagnostic.rule in _ON_THE_WHOLE_CALL
        call = file.call_around(diagnostic.start, diagnostic.end, is_whole=is_whole)
        if call is None:
            return
        is_old = all(map(file.is_old, range(call.callee.line, call.inside.line + 1)))
        if is_old and not file.code.repinned:
            return
        for misuse in self._arguments.confirm(call):
            if is_old and misuse.project not in file.code.repinned:
                continue
            word = last_word(call.node.func)
            at = call.callee._replace(column=call.callee.column + 1 - len(word))
            if misuse.rule == "unknown-argument":
                word = misuse.names[0]
                at = file.start_of(next(each for each in call.node.keywords if each.arg == word))
            mention = file.mention(misuse, at, len(word), call.callee.line, call.inside.line)
            self.found.misuses[mention] = misuse


class _File:
    """Finds the places that diagnostics are about. It is parsed only if a finding is near."""

    def __init__(self, code: Code, path: Path) -> None:
        self.code, self._path = code, path
        self._lines = code.text.split("\n")

    def is_old(self, line: int) -> bool:
        return self._lines[line - 1].strip() in self.code.old_lines

    def mention(self, misuse: Misuse, at: Position, length: int, *lines: int) -> Import:
        """A comment counts on the line itself, and where its expression begins or ends."""
        text = self._lines[at.line - 1][:MAX_LINE_LENGTH]
        location = self.code.locate(at.line, at.column, length, text)
        ignores = NO_IGNORES.union(*map(self._quieted_on, (at.line, *lines)))
        return Import(misuse.project, location, ignores=ignores)

    def _quieted_on(self, line: int) -> frozenset[str]:
        text, trusted = self._lines[line - 1], self.code.trusted_lines
        if trusted is not None and text.strip() not in trusted:
            return NO_IGNORES
        own = self._comments.get(line, NO_IGNORES)
        return own | _CALL_RULES if FOR_TYPE_CHECKERS.search(text) else own

    def attribute_ending(self, end: Position) -> AttributeUse | None:
        before = self._lines[end.line - 1][: end.column]
        found = _NAME_AT_END.search(before, max(end.column - _LONGEST_NAME, 0))
        if found is None:
            return None
        line, front = end.line, before[: found.start() - 1].rstrip()
        while not front.strip() and line > 1:  # A chain of methods, one to a line.
            line -= 1
            front = self._lines[line - 1].partition("  #")[0].rstrip(" \t\\")
        start = Position(self._path, end.line, found.start())
        is_called = self._lines[end.line - 1].startswith("(", end.column)
        receiver = Position(self._path, line, max(len(front) - 1, 0))
        return AttributeUse(found[0], start, receiver, is_called)

    def is_plain_use(self, attribute: AttributeUse) -> bool:
        """It is read, and the code does not reckon with its absence."""
        end = attribute.start._replace(column=attribute.start.column + len(attribute.name))
        trail = self._trail(attribute.start, end)
        node = next((each for each in reversed(trail) if isinstance(each, ast.Attribute)), None)
        if node is None or node.attr != attribute.name or not isinstance(node.ctx, ast.Load):
            return False
        is_probed = re.search(rf"""attr\([^\n]*["']{attribute.name}["']""", self.code.text)
        return not is_probed and not any(_expects(each, "AttributeError") for each in trail)

    def call_around(self, start: Position, end: Position, *, is_whole: bool) -> CallSite | None:
        """ty points at the whole call, or at one of its arguments, which may be a call too."""
        trail = self._trail(start, end)
        calls = [each for each in trail if isinstance(each, ast.Call)]
        if not is_whole:
            calls = [each for each in calls if self._end(each.func) < start]
        if not calls or not last_word(calls[-1].func):
            return None
        if any(_expects(each, "TypeError") for each in trail):
            return None
        node = calls[-1]
        return CallSite(node, _before(self._end(node.func)), _before(self._end(node)))

    def start_of(self, node: ast.expr | ast.keyword) -> Position:
        return self._position(node.lineno, node.col_offset)

    def _end(self, node: ast.expr) -> Position:
        return self._position(node.end_lineno or 1, node.end_col_offset or 0)

    def _position(self, line: int, offset: int) -> Position:
        """`ast` counts bytes."""
        text = self._lines[line - 1].encode(errors="replace")[:offset].decode(errors="ignore")
        return Position(self._path, line, len(text))

    def _trail(self, start: Position, end: Position) -> list[ast.AST]:
        """The nodes that hold this span, the outermost first."""
        trail: list[ast.AST] = []
        waiting: list[ast.AST] = [self.tree] if self.tree else []
        while waiting:
            node = waiting.pop()
            if isinstance(node, ast.expr):
                if not (self.start_of(node) <= start and end <= self._end(node)):
                    continue
            elif isinstance(node, ast.stmt):
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                if not first <= start.line <= (node.end_lineno or first):
                    continue
            trail.append(node)
            waiting += ast.iter_child_nodes(node)
        return trail

    @cached_property
    def tree(self) -> ast.Module | None:
        return parse(self.code.text)

    @cached_property
    def _comments(self) -> dict[int, frozenset[str]]:
        return comments_by_line(Source(self.code.path, self.code.text))


def _before(position: Position) -> Position:
    return position._replace(column=position.column - 1)


def _expects(node: ast.AST, error: str) -> bool:
    """`except Exception` does not count: models wrap most of their calls in it."""
    match node:
        case ast.Try(handlers=handlers):
            return any(each.type and _names(each.type, error) for each in handlers)
        case ast.With(items=items):
            return any(_names(each.context_expr, error) for each in items)
        case ast.Call(args=[expected, ast.Lambda()]):  # raises(TypeError, lambda: ...)
            return _names(expected, error)
        case ast.If(test=test) | ast.IfExp(test=test):
            return tests_what_is_there(test)
    return False


def _names(node: ast.AST, word: str) -> bool:
    return any(dotted(each)[-1:] == (word,) for each in ast.walk(node))
