"""One trigger's run through an archive: it enters modules and functions, and keeps the acts."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from slopguard.behaviour import effects
from slopguard.behaviour.interpreter import Definition, Interpreter, defaults_of
from slopguard.behaviour.layout import Entry, Layout
from slopguard.behaviour.objects import MAX_STEPS, MAX_TOTAL_STEPS
from slopguard.behaviour.sources import Sources, Unreadable
from slopguard.behaviour.values import (
    ANYTHING,
    UNKNOWN,
    Arguments,
    Box,
    Class,
    Function,
    Imported,
    Instance,
    Outside,
    Scope,
    Value,
    blur,
    is_tainted,
    leaves,
    sequence,
    text_of,
    union,
)
from slopguard.core.behaviour import Act, Effect, Trigger
from slopguard.readers.python.syntax import parse

MAX_DEPTH = 20
MAX_ACTS = 2000
# A function is followed again, for arguments of the same kind, until it has cost this much.
_REPEAT_STEPS = 1000
_MAX_LINE = 160


class Sighting(NamedTuple):
    act: Act
    column: int
    detail: str
    """The command, address or code, as far as it is known."""
    shape: str
    """The call, without the names of its variables."""


class Run(Interpreter):
    def __init__(self, sources: Sources, layout: Layout, trigger: Trigger) -> None:
        super().__init__(sources, layout)
        self.trigger = trigger
        self.sightings: dict[tuple[object, ...], Sighting] = {}
        self.unread: dict[str, str] = {}
        self.modules: dict[str, Scope] = {}
        self._start = ("", 0)
        self._stack: list[object] = []
        self._notes = 0
        self._acting: set[Function] = set()
        self._acting_keys: set[object] = set()
        self._spent: Counter[object] = Counter()
        self._results: dict[object, Value] = {}

    @contextmanager
    def guarded(self, path: str) -> Iterator[None]:
        """Gives the work on one file its own steps, and notes why it could not be finished."""
        saved = self.scope, self.call_site, self._start, self.later
        left, depth = self.deadline - self.steps, len(self._stack)
        self.deadline = min(self.steps + MAX_STEPS, MAX_TOTAL_STEPS)
        self.later = type(self.later)()
        self.scope = Scope(path, "")
        try:
            try:
                yield
            finally:
                del self._stack[depth:]
            while self.later:
                self.call(*self.later.popleft())
        except (Unreadable, RecursionError) as error:
            self.unread.setdefault("" if self.steps > MAX_TOTAL_STEPS else path, _why(error))
        finally:
            self.scope, self.call_site, self._start, self.later = saved
            self.deadline = min(self.steps + left, MAX_TOTAL_STEPS)

    def load(self, path: str, name: str = "") -> Scope:
        if path not in self.modules:
            self.modules[path] = scope = Scope(path, name or self.layout.module_of(path))
            with self.guarded(path):
                self.scope = scope
                self.spend(0)
                for statement in self.sources.statements(path):
                    if self.trigger is Trigger.IMPORT or self._start[0] in ("", path):
                        self._start = path, statement.lineno
                    self.block([statement])
        return self.modules[path]

    def build(self, entry: Entry) -> None:
        scope = self.load(entry.path, "__main__" if entry.is_main else "")
        with self.guarded(entry.path):
            self._start = entry.path, 1
            tables = [
                scope,
                *(
                    self.load(p)
                    for s in scope.stars
                    if isinstance(s, Imported) and (p := self.layout.find(s.module))
                ),
            ]
            for name, value in [each for table in tables for each in table.names.items()]:
                is_plugin = entry.has_plugins and any(type(a) is Class for a in self.resolve(value))
                if is_plugin or re.fullmatch(entry.hooks, name):
                    self.call_all(self.resolve(value))

    def start(self, path: str) -> None:
        if path.endswith(".py"):
            self.load(path)
            return
        with self.guarded(path):
            text = self.sources.data(path).decode("utf-8-sig", "replace")
            # Versions of Python differ in which characters end a line.
            lines = [*enumerate(re.split(r"\r\n?|\n", text), 1), *enumerate(text.splitlines(), 1)]
            for number, line in dict.fromkeys(lines):
                self.spend(1)
                if path.endswith(".start") and (
                    found := re.fullmatch(r"\s*([\w.]+):([\w.]+)\s*", line)
                ):
                    line = f"import {found[1]}; {found[1]}.{found[2]}()"
                if line.startswith(("import ", "import\t")):
                    self._start, self.call_site = (
                        (path, number),
                        ast.Pass(lineno=number, col_offset=0),
                    )
                    if self.run_text(line, Scope(path, "site")) is None:
                        self.unread[path] = f"line {number} is not valid Python"

    def import_module(self, name: str, level: int = 0) -> Value:
        if level:
            name = f"{self.package(level)}.{name}".strip(".")
        module = self.module(name)
        words = name.split(".")[:32]
        for count in range(1, len(words) + 1) if isinstance(module, Imported) else ():
            path = self.layout.find(".".join(words[:count]))
            # At import, each module that counts has its own turn, and can wait until it is used.
            if path and (self.trigger is not Trigger.IMPORT or path not in self.layout.modules):
                self.load(path)
        for path, text in list(self.written.items())[-64:]:
            if is_tainted(text) and re.search(rf"\b{re.escape(words[-1])}\.(py|pyc|so|pyd)$", path):
                self.call_outside(Outside("builtins.exec"), Arguments(((text,),)))
        return (module,)

    @contextmanager
    def _inside(self, scope: Scope, key: object) -> Iterator[None]:
        saved = self.scope, self.call_site
        self.scope = scope
        self._stack.append(key)
        try:
            yield
        except (Unreadable, RecursionError) as error:
            self.unread.setdefault(scope.path, _why(error))
            raise
        finally:
            self._stack.pop()
            self.scope, self.call_site = saved

    def run_text(self, code: str, scope: Scope) -> Value | None:
        self.spend(len(code) // 4)
        if code in self._stack or (tree := parse(code.strip())) is None:
            return None
        line, column = (
            getattr(self.call_site, "lineno", 0),
            getattr(self.call_site, "col_offset", 0),
        )
        for index, node in enumerate(ast.walk(tree)):
            vars(node).update(lineno=line, end_lineno=None, col_offset=column * 1000 + index)
        with self._inside(scope, code):
            if len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
                return self.evaluate(tree.body[0].value)
            self.block(tree.body)
        return ()

    def run_file(self, path: str, scope: Scope) -> None:
        self.spend(self.sources.members[path].size // 32)
        if path not in self._stack:
            with self._inside(Scope(path, scope.module, scope.parent, scope.names), path):
                self.block(self.sources.statements(path))

    def call_function(self, function: Function, arguments: Arguments) -> Value:
        key = function, self._kind(function, arguments)
        if key in self._stack or self._spent[key] > _REPEAT_STEPS:
            earlier = self._results.get(key, ())
            texts = [text_of(value) for value in arguments.values()]
            self.spend(sum(map(len, texts)) // 32)
            return (
                blur(*filter(is_tainted, [text_of(earlier), *texts])),
                *(a for a in earlier if not isinstance(a, str | int)),
            )
        if len(self._stack) >= MAX_DEPTH:
            self.later.append(((function,), arguments))
            return (blur(*map(text_of, arguments.values())),)
        steps, notes = self.steps, self._notes
        outer = function.scope
        scope = Scope(
            outer.path, outer.module, outer, owner=function.owner, receiver=arguments.get(0)
        )
        with self._inside(scope, key):
            node = function.definition
            if isinstance(node, tuple):
                node = self.sources.function(outer.path, *node)
            assert isinstance(node, Definition)
            self._receive(function, node.args, arguments)
            if isinstance(node, ast.Lambda):
                scope.result = self.evaluate(node.body)
            else:
                self.block(node.body)
        if self._notes != notes:
            self._acting.add(function)
            self._acting_keys.add(key)
        self._spent[key] += self.steps - steps + 10
        if self._spent[key] > _REPEAT_STEPS:
            self._results[key] = scope.result
        return scope.result

    def call_afresh(self, function: Function, arguments: Arguments) -> Value:
        """Follows again what is known to act, however often it has been called."""
        for key in self._acting_keys:
            del self._spent[key]
        self._acting_keys.clear()
        return self.call_function(function, arguments)

    def _kind(self, function: Function, arguments: Arguments) -> object:
        """What about the arguments could make the function do something else."""
        acts = function in self._acting
        kind: set[object] = set()
        for value in arguments.values():
            for atom in leaves(value, 16):
                if isinstance(atom, Outside):
                    kind.add(effects.kind_of(atom.name) and atom.name)
                    atom = atom.text
                if isinstance(atom, str):
                    kind.add(atom if acts else is_tainted(atom))
                elif isinstance(atom, Function) and not atom.owner:
                    kind.add(atom)
            kind.update(
                atom.of if type(atom) is Instance else atom
                for atom in value
                if type(atom) in (Instance, Class, Function)
            )
        self.spend(2 + len(kind))
        return frozenset(kind)

    def _receive(self, function: Function, parameters: ast.arguments, arguments: Arguments) -> None:
        names, positional = self.scope.names, [*parameters.posonlyargs, *parameters.args]
        named, defaults = dict(arguments.named), defaults_of(parameters)
        self.spend(len(positional) + len(named))
        for index, parameter in enumerate([*positional, *parameters.kwonlyargs]):
            name = parameter.arg
            if index < min(len(positional), len(arguments.positional)):
                value = arguments.positional[index]
            elif name in named:
                value = named.pop(name)
            else:
                default = function.defaults.get(name) or self.evaluate(defaults.get(name))
                value = union([default, arguments.rest, named.get(UNKNOWN, ())])
            names[name] = value or ANYTHING
        if parameters.vararg:
            box = sequence(list(arguments.positional[len(positional) :]))
            if arguments.rest:
                self.add(box.entries, UNKNOWN, arguments.rest)
            names[parameters.vararg.arg] = (box,)
        if parameters.kwarg:
            names[parameters.kwarg.arg] = (Box(named, is_mapping=True),)

    def forget(self) -> None:
        """Frees all but the findings."""
        for table in (self.modules, self._spent, self._results, self._acting, self._acting_keys):
            table.clear()

    def note(self, effect: Effect, detail: str) -> None:
        self._notes += 1
        path, site = self.scope.path, self.call_site
        line, column = getattr(site, "lineno", 0), getattr(site, "col_offset", 0)
        key = effect, path, line, column, detail
        if key in self.sightings:
            return
        if len(self.sightings) >= MAX_ACTS:
            self.unread[""] = f"it has over {MAX_ACTS} acts"
            return
        lines = self.sources.lines(path)
        text = lines[line - 1] if 0 < line <= len(lines) else ""
        # Padding must not push the call out of sight.
        if len(text) > _MAX_LINE and getattr(site, "end_lineno", None):
            text = text.encode(errors="replace")[column:].decode(errors="replace")
        start = "" if self._start in ((path, line), ("", 0)) else "{}:{}".format(*self._start)
        act = Act(effect, path, line, " ".join(text.split())[:_MAX_LINE], self.trigger, start)
        words = (getattr(node, "attr", None) or type(node).__name__ for node in ast.walk(site))
        self.sightings[key] = Sighting(act, column, detail, " ".join(words))


def _why(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else "it is nested over the limit"
