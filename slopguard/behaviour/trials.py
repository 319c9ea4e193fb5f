"""Tries a release's changed definitions, to tell whether its other modules need reading."""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial

from slopguard.behaviour import effects
from slopguard.behaviour.comparison import new_sightings, places_of, words_of
from slopguard.behaviour.layout import Layout
from slopguard.behaviour.objects import MAX_TOTAL_STEPS
from slopguard.behaviour.run import Run, Sighting
from slopguard.behaviour.sources import SourceFiles
from slopguard.behaviour.values import (
    ANYTHING,
    DECODED,
    MAX_ENTRIES,
    UNKNOWN,
    Arguments,
    Atom,
    Bound,
    Box,
    Class,
    Descriptor,
    External,
    Function,
    Imported,
    Instance,
    Scope,
    Value,
    is_exact,
    is_tainted,
    leaves,
    text_of,
    union,
)
from slopguard.core.behaviour import Trigger

_LEAST_STEPS, _BYTES_PER_STEP = 30_000, 16
_ISOLATED_STEPS = 3000
# Not the last line of a string.
_COMMENT = re.compile(r"""\s*(?:#(?!.*(?:"{3}|'{3})).*)?""")
# Its mark travels with any text that is made from it.
_STAND_IN = External("<unchanged>", DECODED)

_Evaluated = list[tuple[ast.AST | None, Value]]


class TrialRun(Run):
    """It can try a function, with the package's other modules or with stand-ins for them."""

    trials_end = 0
    """The step at which all trials together have taken too long."""

    def __init__(self, sources: SourceFiles, layout: Layout) -> None:
        super().__init__(sources, layout, Trigger.IMPORT)
        self._followed: Collection[str] | None = None
        """While stand-ins are in use: the modules that have none."""
        self._pending_hooks: list[tuple[tuple[str, int], Callable[[], None]]] = []
        """Each with the place of its class."""
        self._shared: set[Atom] = set()
        """What modules hold that a metaclass or `__init_subclass__` may add to."""

    def trial(self, function: Function) -> tuple[Value, list[Sighting]] | None:
        """What a function gives and does if it is called, unless that takes too many steps."""
        kept = self.sightings, self.unread
        self.sightings, self.unread = {}, {}
        self._histories.clear()
        receiver = ((Instance(function.owner, {}),),) if function.owner else ()
        result: Value = ()
        self._last_step = self.trials_end  # Also for the modules that it loads.
        if self._followed is not None:
            self._last_step = min(self.trials_end, self.steps + _ISOLATED_STEPS)
        with self.guarded(function.scope.path):
            result = self.call_function(function, Arguments(receiver, rest=ANYTHING))
        found = None if self.unread else (result, list(self.sightings.values()))
        self.sightings, self.unread = kept
        self._last_step = MAX_TOTAL_STEPS
        return found

    def isolated(
        self, functions: list[Function], is_used: bool, followed: Collection[str]
    ) -> tuple[set[object], list[object]]:
        """As `_outcome`, with every use of a stand-in, in order."""
        self._followed, self._contacts = followed, 0
        self._evaluated: _Evaluated = []
        self._uses = [self._evaluated]  # The first is for calls outside any statement.
        try:
            outcome = _outcome(self, functions, is_used)
        finally:
            self._followed = None
            self._missing.clear()
        uses = self._uses if self._contacts else self._uses[1:]
        return outcome, [_described(self, *each) for use in uses for each in use]

    def load(self, path: str, name: str = "") -> Scope:
        if self._followed is None or path in self._followed:
            scope = super().load(path, name)
            # After the trials, a module is wanted for all that its import does.
            while not self.trials_end:
                paths = [at[0] for at, _ in self._pending_hooks]
                if path not in paths:
                    break
                with self.guarded(path):
                    self._run_pending_hook(paths.index(path))
            return scope
        self._contacts += 1
        self._evaluated.append((None, (path,)))
        return Scope(path, self.layout.module_of(path), names={UNKNOWN: (_STAND_IN,)})

    def call_function(self, function: Function, arguments: Arguments) -> Value:
        saved = self._start
        if self.trials_end and function.name == "__getattr__" and not (function.owner or saved[0]):
            # A package's lazy names lead to most of it. The module that gives one is still run.
            self._start = "<lazy name>", 1
        try:
            return super().call_function(function, arguments)
        finally:
            self._start = saved

    def bind(self, name: str, value: Value) -> None:
        if not self.scope.parent:
            self._shared.update(atom for atom in value if _may_be_registry(atom))
        super().bind(name, value)

    def run_class_hooks(self, new: Class, named: tuple[tuple[str, Value], ...]) -> None:
        """A metaclass can take most of a package's steps, so it waits until its work could show."""
        if self.trials_end and not self._enclosing().parent:
            self._pending_hooks.append((self._start, partial(super().run_class_hooks, new, named)))
        else:
            super().run_class_hooks(new, named)

    def _after_hooks(self, value: Value) -> Value:
        while self._pending_hooks and not self._shared.isdisjoint(value):
            self._run_pending_hook(0)
        return value

    def _run_pending_hook(self, place: int) -> None:
        saved, (self._start, run_class_hooks) = self._start, self._pending_hooks.pop(place)
        run_class_hooks()
        self._start = saved

    def attribute(self, value: Value, name: str) -> Value:
        return super().attribute(self._after_hooks(value), name)

    def item(self, value: Value, keys: Value) -> Value:
        return super().item(self._after_hooks(value), keys)

    def items(self, value: Value) -> Value:
        return super().items(self._after_hooks(value))

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return super().call(self._after_hooks(callee), arguments)

    def in_module(self, scope: Scope, name: str) -> Value:
        if self._followed is not None and scope.names.get(UNKNOWN) == (_STAND_IN,):
            self._evaluated.append((None, (name,)))  # The code may show only an alias.
        return super().in_module(scope, name)

    def evaluate(self, node: ast.AST | None) -> Value:
        if self._followed is None:
            return super().evaluate(node)
        if isinstance(node, ast.stmt):
            return self._statement(node)
        before = self._contacts
        value = super().evaluate(node)
        self._contacts += any(is_tainted(text_of((atom,), 0)) for atom in leaves(value))
        if self._contacts > before:
            value = union([value, (_STAND_IN,)])
        self._evaluated.append((node, value))
        return value

    def _statement(self, node: ast.stmt) -> Value:
        outer = self._contacts, self._evaluated
        self._contacts, self._evaluated = 0, [(node, ())]
        try:
            super().evaluate(node)
            if self._contacts:
                self._uses.append(self._evaluated)
                self._notes += 1  # It may act, so a call with other text is followed again.
        finally:
            self._contacts, self._evaluated = outer
        return ()


def _may_be_registry(atom: Atom) -> bool:
    """One starts empty or with code in it, and may be held by a closure."""
    if isinstance(atom, Function):
        return atom.scope.parent is not None
    return any(
        not each.entries
        if isinstance(each, Box)
        else not isinstance(each, str | int | External | Imported)
        for each in leaves((atom,))
    )


def _described(run: Run, node: ast.AST | None, value: Value) -> object:
    """Equal in two releases only if the same code met the same values."""
    atoms = list(leaves(value))
    # What a stand-in would make of a definition, or do with a closure, is not known.
    is_definition = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    has_closure = any(isinstance(atom, Function) and atom.scope.parent for atom in atoms)
    if is_definition or has_closure or len(atoms) == MAX_ENTRIES:
        return object()
    is_block = isinstance(node, ast.stmt) and {"body", "cases"} & set(node._fields)
    code = ast.dump(node) if node and not is_block else type(node)
    return code, [_identity(run, atom) for atom in atoms]


def _identity(run: Run, atom: Atom) -> object:
    match atom:
        case Function():
            return _source(run, atom)
        case Class():
            return atom.name
        case Instance():
            return atom.of.name, *atom.names
        case Box():
            return [(key, len(value)) for key, value in atom.entries.items()]
        case Bound():
            return [name for name, _ in atom.arguments.named]
    return atom


def may_affect_others(new: TrialRun, old: TrialRun, changed: Collection[str]) -> bool:
    """Whether an unchanged module that uses the changed ones could now do something else."""
    # Past this, to read the whole package is likely to be quicker.
    size = sum(new.sources.members[path].size for path in new.layout.modules)
    for run in (new, old):
        run.trials_end = run.steps + max(_LEAST_STEPS, size // _BYTES_PER_STEP)
    # `leads_to_more` follows a function's imports, except those that it made before.
    imports = {(path, to) for path in changed for to, line in new.imports[path].items() if not line}
    for path in changed:
        after = dict(_definitions(new.load(path).names))
        before = dict(_definitions(old.load(path).names)) if path in old.sources.members else {}
        if path in old.unread or new.load(path).stars != (old.load(path).stars if before else ()):
            return True
        for name, value in after.items():
            was = before.get(name, ())
            if _offers(value, name in before) - _offers(was, True):
                return True
            ours, theirs = _by_source(new, value), _by_source(old, was)
            functions = [each for key in ours if key not in theirs for each in ours[key]]
            earlier = [each for key in theirs if key not in ours for each in theirs[key]]
            if not functions:
                continue
            if _does_more(new, old, functions, earlier, name in before, changed):
                return True
            imports |= {(path, to) for to in _take_imports(new) - _take_imports(old)}
    for path, inner in imports:
        new.imports[path][inner] = 0
    new.trials_end = 0
    return False


def leads_to_more(new: Run, old: Run, changed: Collection[str]) -> bool:
    """Whether a changed module newly leads to an act. It loads all that they newly import."""
    for path in changed:
        packages = new.layout.packages_above(path)
        if path not in old.sources.members and packages:
            continue  # It counts through whichever module imports it.
        # An import without a line was seen only in a trial, and may never be made.
        known = {inner for inner, line in old.imports.get(path, {}).items() if line}
        known.update(packages)
        is_more = new_sightings(new.sightings_of(path), old.sightings_of(path))
        if is_more or _reaches_act(new, path, known):
            return True
    return False


def _reaches_act(run: Run, path: str, known: set[str]) -> bool:
    known.add(path)
    for importer in (pending := [path]):
        for inner in [each for each in run.imports.get(importer, ()) if each not in known]:
            known.add(inner)
            pending.append(inner)
            run.load(inner)
            if run.caused.get(inner) or inner in run.unread:
                return True
    return False


def _does_more(
    new: TrialRun,
    old: TrialRun,
    functions: list[Function],
    earlier: list[Function],
    is_used: bool,
    changed: Collection[str],
) -> bool:
    # Unchanged code can take long to follow, and does nothing new if it is used as before.
    acts, uses = new.isolated(functions, is_used, changed)
    if not (acts or uses):
        return False
    old_acts, old_uses = old.isolated(earlier, True, changed)
    if uses == old_uses and acts <= old_acts:
        return False
    acts = _outcome(new, functions, is_used)
    return bool(acts and acts - _outcome(old, earlier, True))


def _take_imports(run: Run) -> set[str]:
    """Those that only a trial has made, which have no line."""
    taken = [(made, to) for made in run.imports.values() for to, line in made.items() if not line]
    for made, inner in taken:
        del made[inner]
    return {inner for _, inner in taken}


def _definitions(names: dict[str, Value], prefix: str = "") -> Iterator[tuple[str, Value]]:
    for name, value in list(names.items()):
        if name not in ("__all__", "__slots__", "__doc__"):
            yield prefix + name, value
        for atom in value if prefix.count(".") < 2 else ():
            if isinstance(atom, Class) and atom.name == name:
                yield from _definitions(atom.names, f"{prefix}{name}.")


def _offers(value: Value, is_used: bool) -> set[object]:
    """What in a value could change a caller's act. A new name matters only if it hides one."""
    found: set[object] = set()
    for atom in leaves(value):
        if isinstance(atom, External):
            found.add(effects.kind_of(atom.name) and atom.name)
            atom = atom.text
        if isinstance(atom, str):
            if is_tainted(atom) or (is_used and (is_exact(atom) or "://" in atom)):
                found.add(" ".join(words_of(atom)) or is_tainted(atom))
        elif is_used and isinstance(atom, Imported):
            found.add(atom)
        elif is_used and isinstance(atom, Function | Class | Instance):
            named = atom.of if isinstance(atom, Instance) else atom
            found.add(named.name)
            found.update(getattr(base, "name", "") for base in getattr(named, "bases", ()))
    return found - {"", False, "0"}


def _by_source(run: Run, value: Value) -> dict[object, list[Function]]:
    """The functions in a value. Those that work together are under one key."""
    found: dict[object, list[Function]] = {}
    for atom in leaves(value):
        atoms: Value = atom.function if isinstance(atom, Descriptor) else ()
        if isinstance(atom, Function):
            # A decorator's wrapper holds the function that was written.
            held = atom.scope.names.values() if atom.scope.parent else ()
            atoms = union([(atom,), *held])
        if functions := [each for each in atoms if isinstance(each, Function)]:
            found.setdefault(tuple(_source(run, f) for f in functions), []).extend(functions)
    return found


def _source(run: Run, function: Function) -> object:
    node = function.definition
    first, last = node if isinstance(node, tuple) else (node.lineno, node.end_lineno)
    lines = run.sources.lines(function.scope.path)[first - 1 : last or first]
    # In a skimmed file, a function takes in the comments after it.
    while len(lines) > 1 and _COMMENT.fullmatch(lines[-1]) and not lines[-2].endswith("\\"):
        lines.pop()
    return "\n".join(lines)


def _outcome(run: TrialRun, functions: list[Function], is_used: bool) -> set[object]:
    """What the functions do and give back, if they are called."""
    found: set[object] = set()
    for function in functions:
        if (outcome := run.trial(function)) is None:
            return {object()}  # It could do anything.
        found |= _offers(outcome[0], is_used)
        found |= {(meaning, len(places)) for meaning, places in places_of(outcome[1]).items()}
    return found
