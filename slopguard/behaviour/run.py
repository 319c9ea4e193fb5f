"""One trigger's run through an archive: it enters modules and functions, and keeps the acts."""

from __future__ import annotations

import ast
import gc
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from slopguard.behaviour import effects
from slopguard.behaviour.interpreter import Interpreter
from slopguard.behaviour.layout import BuildFile, Layout
from slopguard.behaviour.objects import MAX_STEPS, MAX_TOTAL_STEPS
from slopguard.behaviour.sources import SourceFiles, Unreadable, parse
from slopguard.behaviour.values import (
    ANYTHING,
    MARKS,
    MAX_ENTRIES,
    UNKNOWN,
    Arguments,
    Box,
    Class,
    External,
    Function,
    FunctionNode,
    Imported,
    Scope,
    Value,
    blur,
    is_tainted,
    leaves,
    origins,
    sequence,
    text_of,
    union,
)
from slopguard.core.behaviour import Act, Effect, Trigger
from slopguard.readers.python.syntax import defaults_of

MAX_DEPTH = 20
MAX_ACTS = 2000
# Once a function has cost this much, it is followed again only for arguments with a new trait.
_REPEAT_STEPS = 1000
# After this much, only a function that it has not been given before is new enough.
_MAX_FUNCTION_STEPS = 50_000
MAX_LINE = 160
_MANY_MODULES = 300
_ENTRY_POINT = re.compile(r"\s*([\w.]+):([\w.]+)\s*")


class Sighting(NamedTuple):
    act: Act
    column: int
    detail: str
    """The command, address or code, as far as it is known."""
    shape: str
    """The call, without the names of its variables."""


@dataclass(eq=False, slots=True)
class _CallHistory:
    """Of the calls to one function so far."""

    traits: set[object] = field(default_factory=set)
    steps: int = 0
    has_acted: bool = False
    result: Value = ()


class Run(Interpreter):
    def __init__(self, sources: SourceFiles, layout: Layout, trigger: Trigger) -> None:
        super().__init__(sources, layout)
        self.trigger = trigger
        self.sightings: dict[tuple[object, ...], Sighting] = {}
        self.imports: dict[str, dict[str, int]] = defaultdict(dict)
        """For each module, those that it imports as it runs, with the line."""
        self.caused: dict[str, dict[tuple[object, ...], None]] = defaultdict(dict)
        """For each module, the keys of the sightings that its top level leads to."""
        self._start = ("", 0)
        self._stack: list[object] = []
        self._notes = 0
        self._last_step = MAX_TOTAL_STEPS
        self._histories: dict[int, _CallHistory] = defaultdict(_CallHistory)

    @contextmanager
    def guarded(self, path: str) -> Iterator[None]:
        """Gives the work on one file its own steps, and notes why it could not be finished."""
        saved = self.scope, self.call_site, self._start, self.later
        left, depth = self.deadline - self.steps, len(self._stack)
        self.deadline = min(self.steps + MAX_STEPS, self._last_step)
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
            self.deadline = min(self.steps + left, self._last_step)

    def load(self, path: str, name: str = "") -> Scope:
        if path not in self.modules:
            self.modules[path] = scope = Scope(path, name or self.layout.module_of(path))
            with self.guarded(path):
                self.scope = scope
                self.spend(0)
                for statement in self.sources.statements(path, self.layout.skips_python_2):
                    if self.trigger is Trigger.IMPORT or self._start[0] in ("", path):
                        self._start = path, statement.lineno
                    self.block([statement])
                # `from a import *` imports the submodules that `__all__` names.
                for inner in self.items(scope.names.get("__all__", ())):
                    found = type(inner) is str and self.layout.find(f"{scope.module}.{inner}")
                    if found:
                        self.imports[path].setdefault(found, self._start[1])
                    if found and found not in self.layout.modules:
                        self.load(found)
        return self.modules[path]

    def sightings_of(self, path: str) -> list[Sighting]:
        """Those that the module's top level leads to."""
        return [self.sightings[key] for key in self.caused.get(path, ()) if key in self.sightings]

    def finish(self) -> None:
        """`from a import b` calls the module's `__getattr__`, even if `b` is never used."""
        for imported in list(self.imported_names):
            scope = self.modules.get(self.layout.find(imported.module) or "")
            if scope and "__getattr__" in scope.names:
                with self.guarded(scope.path):
                    self._start = "", 0
                    self.resolve((imported,))

    def build(self, entry: BuildFile) -> None:
        scope = self.load(entry.path, "__main__" if entry.path == "setup.py" else "")
        with self.guarded(entry.path):
            self._start = entry.path, 1
            starred = (self.layout.find(s.module) for s in scope.stars if isinstance(s, Imported))
            tables = [scope, *map(self.load, filter(None, starred))]
            for name, value in [each for table in tables for each in table.names.items()]:
                is_plugin = entry.has_plugins and any(type(a) is Class for a in self.resolve(value))
                if is_plugin or re.fullmatch(entry.hooks, name):
                    self.call_all(self.resolve(value))

    def start(self, path: str) -> None:
        if path.endswith(".py"):
            self.load(path)
            return
        self.has_changed_path = True
        with self.guarded(path):
            text = self.sources.data(path).decode("utf-8-sig", "replace")
            # Versions of Python differ in which characters end a line.
            lines = [*enumerate(re.split(r"\r\n?|\n", text), 1), *enumerate(text.splitlines(), 1)]
            for number, line in dict.fromkeys(lines):
                self.spend(1)
                if path.endswith(".start") and (found := _ENTRY_POINT.fullmatch(line)):
                    line = f"import {found[1]}; {found[1]}.{found[2]}()"
                if line.startswith(("import ", "import\t")):
                    self._start = path, number
                    self.call_site = ast.Pass(lineno=number, col_offset=0)
                    if self.run_text(line, Scope(path, "site")) is None:
                        self.unread[path] = f"line {number} is not valid Python"
                elif not line.startswith("#"):
                    folder = posixpath.normpath(line.rstrip())
                    for module in self.layout.customisers(f"{folder}/"):
                        self.load(module)

    def import_module(self, name: str, level: int = 0) -> Value:
        if level:
            name = f"{self.package(level)}.{name}".strip(".")
        module = self.module(name)
        words = (module.module if isinstance(module, Imported) else name).split(".")[:32]
        for count in range(1, len(words) + 1) if isinstance(module, Imported) else ():
            path = self.layout.find(".".join(words[:count]))
            if path:
                self.imports[self._start[0] or self.scope.path].setdefault(path, self._start[1])
            # At import, each module that counts has its own turn, and can wait until it is used.
            if path and (self.trigger is not Trigger.IMPORT or path not in self.layout.modules):
                self.load(path)
        for path, text in list(self.written.items())[-64:]:
            if is_tainted(text) and re.search(rf"\b{re.escape(words[-1])}\.(py|pyc|so|pyd)$", path):
                self.call_external(External("builtins.exec"), Arguments(((text,),)))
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
        line, column = self.call_site.lineno, self.call_site.col_offset
        for index, node in enumerate(each for each in ast.walk(tree) if hasattr(each, "lineno")):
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
        history = self._histories[function.origin]
        traits = self._traits(arguments, with_text=history.has_acted)
        if history.steps > _MAX_FUNCTION_STEPS:
            traits = {each for each in traits if isinstance(each, External)}
            text = "".join(map(text_of, arguments.values()))
            traits |= {(mark,) for mark in MARKS if mark in text}
            traits |= {atom for value in arguments.values() for atom in _own_functions(value)}
        if traits <= history.traits and (history in self._stack or history.steps > _REPEAT_STEPS):
            texts = [text_of(value) for value in (history.result, *arguments.values())]
            self.spend(sum(map(len, texts)) // 32)
            things = (atom for atom in history.result if not isinstance(atom, str | int))
            return (blur(*filter(is_tainted, texts)), *things)
        if len(self._stack) >= MAX_DEPTH:
            self.later.append(((function,), arguments))
            return (blur(*map(text_of, arguments.values())),)
        history.traits |= traits
        steps, notes, outer = self.steps, self._notes, function.scope
        scope = Scope(outer.path, outer.module, outer, owner=function.owner, function=function)
        scope.receiver = arguments.get(0)
        with self._inside(scope, history):
            node = self.definition(function)
            self._receive(function, node.args, arguments)
            self._body(node)
        history.has_acted |= self._notes != notes
        history.steps += self.steps - steps + 10
        history.result = scope.result
        return scope.result

    def resume(self, generator: Scope, sent: Value) -> None:
        is_new = not set(sent) <= set(generator.sent)
        if is_new and generator.function and generator not in self._stack:
            generator.sent = union([generator.sent, sent])
            generator.branches = 1  # It may go on from any `yield`, so its names keep their values.
            with self._inside(generator, generator):
                self._body(self.definition(generator.function))

    def _body(self, node: FunctionNode) -> None:
        if isinstance(node, ast.Lambda):
            result = self.evaluate(node.body)
            self.scope.result += result
        else:
            self.block(node.body)

    def _traits(self, arguments: Arguments, *, with_text: bool) -> set[object]:
        """What about the arguments could make a function do something else."""
        traits: set[object] = set()
        for value in arguments.values():
            is_list = any(type(atom) is Box and not atom.is_mapping for atom in value)
            for atom in leaves(value, 2 * MAX_ENTRIES if is_list else 16):
                if isinstance(atom, External):
                    traits.add(effects.kind_of(atom.name) and External(atom.name))
                    atom = atom.text
                if isinstance(atom, str) and (with_text or is_tainted(atom)):
                    traits.add(atom)
                elif isinstance(atom, Function) and not atom.owner:
                    traits.add(atom.origin)
            traits.update(origins(value))
            self.spend(1 + len(value))
        return traits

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
        is_large = len(self.modules) > _MANY_MODULES
        self.modules.clear()
        self.imported_names.clear()
        self._implicit.clear()
        self.raised = ()
        self._histories.clear()
        self._missing.clear()
        if is_large:
            gc.collect()  # Scopes and their functions hold one another.

    def note(self, effect: Effect, detail: str) -> None:
        self._notes += 1
        path, site = self.scope.path, self.call_site
        line, column = site.lineno, site.col_offset
        key = effect, path, line, column, detail
        self.caused[self._start[0] or path][key] = None
        if key in self.sightings:
            return
        if len(self.sightings) >= MAX_ACTS:
            self.unread[""] = f"it has over {MAX_ACTS} acts"
            return
        lines = self.sources.lines(path)
        text = lines[line - 1] if 0 < line <= len(lines) else ""
        # Padding must not push the call out of sight.
        if len(text) > MAX_LINE and getattr(site, "end_lineno", None):
            text = text.encode(errors="replace")[column:].decode(errors="replace")
        start = "" if self._start in ((path, line), ("", 0)) else "{}:{}".format(*self._start)
        act = Act(effect, path, line, " ".join(text.split())[:MAX_LINE], self.trigger, start)
        words = (getattr(node, "attr", None) or type(node).__name__ for node in ast.walk(site))
        self.sightings[key] = Sighting(act, column, detail, " ".join(words))


def _own_functions(value: Value) -> Iterator[int]:
    return origins(a for a in value if isinstance(a, Function) and not a.scope.parent)


def _why(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else "it is nested over the limit"
