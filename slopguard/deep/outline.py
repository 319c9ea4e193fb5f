"""What one module's source shows of its names, and what it hides.

griffe would not do: it imports what it cannot parse, and does not record what hides a name.
"""

from __future__ import annotations

import ast
import hashlib
import json
import re
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from slopguard import __version__
from slopguard.readers.python.syntax import (
    FUNCTIONS,
    bound_by,
    dotted,
    last_word,
    parse,
    without_docstrings,
)
from slopguard.store.cache import Cache, CacheEntry

_Strings = Callable[[ast.expr], list[str] | None]
"""Gives the strings in a literal collection, or in a variable that holds one."""

# Why a module may have names that its source does not show.
COMPILED = "compiled module"
_GETATTR = "module __getattr__"
GLOBALS = "edited globals"
IMPORT_HOOK = "import hook"
_LAZY = "lazy loader"
_PATH = "edited __path__"
SYS_MODULES = "edited sys.modules"
_UNPARSABLE = "module too large or unparsable"

_READING_METHODS = {"get", "keys", "items", "values", "copy", "index", "pop", "remove"}
_READING_CALLS = {"eval", "get_type_hints", "__import__", "dict", "list", "set", "sorted", "len"}
_READING_CALLS |= {"tuple", "iter_modules", "walk_packages", "format_map"}
# Any other function that is told a module's name, and whose result is dropped, may fill the module.
_ONLY_LABELS = re.compile(r"(?i:log|version|distribution|^(?:files|print|format|filterwarnings)$)")

# What parses depends on the interpreter.
_SCOPE = f"outline-3 {__version__} {sys.version_info.major}.{sys.version_info.minor}"


@dataclass
class Outline:
    """Dotted names start with their dots if relative. Every field suits JSON."""

    names: list[str] = field(default_factory=list)
    """Bound on any branch."""
    defined: list[str] = field(default_factory=list)
    """Bound other than by an import."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The names that only ever stand for one import."""
    imports: list[str] = field(default_factory=list)
    """What may be imported as the module loads."""
    stars: list[str] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)
    all_is: str = "absent"
    """Or "literal", or "computed"."""
    patches: list[str] = field(default_factory=list)
    """Attributes that it sets on what it imports; "*" ends one whose name is computed."""
    patches_callers: bool = False
    """One of its functions may set anything in the module that calls it."""
    calls: list[str] = field(default_factory=list)
    """The imported things that it calls, decorates with or inherits from, as it loads."""
    served: list[str] = field(default_factory=list)
    """All that its `__getattr__` gives, where that can be told."""
    hides_names: str = ""
    hides_modules: str = ""
    hides_elsewhere: str = ""
    """Why it may add any module, even outside its own package."""
    registers: list[str] = field(default_factory=list)
    """The keys that it puts into `sys.modules`; "*" stands for a computed ending."""
    registers_for_callers: bool = False
    """A function that only other modules call puts a computed key there."""


class Outlines:
    """Makes outlines, and keeps them in the cache."""

    def __init__(self) -> None:
        self._cache = Cache()
        self._new: dict[str, CacheEntry] = {}

    def of(self, source: bytes) -> Outline:
        key = hashlib.sha256(source).hexdigest()
        if entry := self._new.get(key) or self._cache.get(_SCOPE, [key]).get(key):
            return Outline(**json.loads(zlib.decompress(entry.value)))
        # Docstrings are most of the largest modules.
        if tree := parse(source) or parse(without_docstrings(source.decode(errors="replace"))):
            outline = _OutlineReader(tree).outline
        else:
            outline = Outline(all_is="computed", hides_names=_UNPARSABLE, hides_modules=_UNPARSABLE)
        self._new[key] = CacheEntry(zlib.compress(json.dumps(vars(outline)).encode()), time.time())
        return outline

    def save(self) -> None:
        self._cache.put((_SCOPE, key, entry) for key, entry in self._new.items())
        self._new.clear()


class _OutlineReader:
    def __init__(self, tree: ast.Module) -> None:
        self.outline = outline = Outline()
        self._tree = tree
        self._parents: dict[ast.AST, ast.AST] = {}
        self._targets: dict[str, set[str]] = {}
        self._defined: set[str] = set()
        self._computed: Counter[str] = Counter()
        """For each name, how many mentions may put something unknown into it."""
        self._literals: dict[str, list[str]] = {}
        nodes = list(self._walk(tree))
        for node, at_top in nodes:
            self._bind(node, at_top)
        self._computed.update(self._targets.keys())
        for node, at_top in nodes:
            self._inspect(node, at_top)
        outline.calls = sorted(set(outline.calls))
        outline.defined = sorted(self._defined)
        outline.names = sorted({*outline.names, *self._defined, *self._targets} - {"*"})
        outline.aliases = {
            name: min(targets)
            for name, targets in self._targets.items()
            if len(targets) == 1 and name not in self._defined
        }
        if "__getattr__" in outline.names:
            self._read_getattr([node for node, at_top in nodes if at_top])
        outline.exports = self._literals.get("__all__", [])
        if "__all__" in self._computed:
            outline.all_is = "computed"
        elif "__all__" in self._defined:
            outline.all_is = "literal"

    def _read_getattr(self, top: list[ast.AST]) -> None:
        given = [
            _names_given_by(node, self._strings_in) if isinstance(node, ast.FunctionDef) else None
            for node in top
            if "__getattr__" in bound_by(node)
        ]
        if not given or None in given:
            self.outline.hides_names = _GETATTR
        self.outline.served = [name for names in given for name in names or ()]

    def _strings_in(self, node: ast.expr) -> list[str] | None:
        if isinstance(node, ast.Name) and node.id not in self._computed:
            return self._literals.get(node.id)
        return _strings(node)

    def _walk(self, tree: ast.Module) -> Iterator[tuple[ast.AST, bool]]:
        """Each node, and whether it is in the module's own scope."""
        pending: list[tuple[ast.AST, bool]] = [(tree, True)]
        while pending:
            node, at_top = pending.pop()
            yield node, at_top
            at_top = at_top and not isinstance(node, (*FUNCTIONS, ast.ClassDef))
            for child in ast.iter_child_nodes(node):
                self._parents[child] = node
                pending.append((child, at_top))

    def _bind(self, node: ast.AST, at_top: bool) -> None:
        if isinstance(node, ast.Name):
            if (added := self._strings_put_into(node)) is not None:
                self._literals.setdefault(node.id, []).extend(added)
            elif not self._is_only_read(node):
                self._computed[node.id] += 1
        elif isinstance(node, ast.arg):
            self._computed[node.arg] += 1
        if isinstance(node, ast.Global):
            self._defined.update(node.names)
        elif at_top and isinstance(node, ast.Import | ast.ImportFrom):
            self._bind_import(node)
        elif at_top:
            self._defined.update(bound_by(node))

    def _bind_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for each, name in zip(node.names, bound_by(node), strict=True):
            if isinstance(node, ast.Import):
                target = each.name if each.asname else name
                self.outline.imports.append(each.name)
            else:
                module = "." * node.level + (node.module or "")
                target = f"{module}.{each.name}" if node.module else module + each.name
                self.outline.imports += [module, target]
                if name == "*":
                    self.outline.stars.append(module)
            self._targets.setdefault(name, set()).add(target)

    def _inspect(self, node: ast.AST, at_top: bool) -> None:
        outline = self.outline
        if at_top:
            outline.calls += filter(None, map(self._target, _called_by(node)))
        match node:
            case ast.Name(id="__path__") | ast.Attribute(attr="__path__"):
                if not self._is_only_read(node):
                    outline.hides_modules = _PATH
            case ast.Call():
                self._inspect_call(node, at_top)
            case ast.Name() | ast.Attribute():
                self._inspect_reference(node, at_top)

    def _inspect_reference(self, node: ast.Name | ast.Attribute, at_top: bool) -> None:
        outline, word = self.outline, last_word(node)
        if word in ("meta_path", "path_hooks") and not self._is_only_read(node):
            outline.hides_modules = outline.hides_elsewhere = IMPORT_HOOK
        elif word == "global_enum":
            outline.hides_names = GLOBALS
        elif word == "f_globals" and not self._is_only_read(node):
            outline.hides_names = GLOBALS
            self._note_unknown_patch(at_top)
        elif word == "modules" and (self._target(node) or "").endswith("sys.modules"):
            self._inspect_sys_modules(node, at_top)
        elif isinstance(node, ast.Attribute) and (owner := self._target(node.value)):
            if isinstance(node.ctx, ast.Store):
                outline.patches.append(f"{owner}.{word}")
            elif word == "__dict__" and not self._is_only_read(node):
                outline.patches.append(f"{owner}.*")

    def _inspect_call(self, call: ast.Call, at_top: bool) -> None:
        outline, function = self.outline, last_word(call.func)
        own_scope = function == "globals" or (at_top and function in ("vars", "locals"))
        if own_scope and not call.args and not self._is_only_read(call):
            if (names := self._names_put_into(call)) is None:
                outline.hides_names = GLOBALS
            else:
                outline.names += names
        elif at_top and function in ("exec", "exec_"):
            outline.hides_names = outline.hides_modules = GLOBALS
        elif function == "setattr" and call.args and (owner := self._target(call.args[0])):
            outline.patches.append(f"{owner}.*")
        elif at_top and self._may_load(call):
            given = [*call.args, *(each.value for each in call.keywords if each.arg != "module")]
            if any(dotted(each) in (("__name__",), ("__package__",)) for each in given):
                outline.hides_names = outline.hides_modules = _LAZY

    def _may_load(self, call: ast.Call) -> bool:
        """`test = Tester(__name__)` only labels an object."""
        is_dropped = isinstance(self._parents[call], ast.Expr)
        if "lazy" in ".".join(dotted(call.func)).lower():
            return True
        return is_dropped and not _ONLY_LABELS.search(last_word(call.func))

    def _names_put_into(self, scope: ast.Call) -> list[str] | None:
        """None, unless every key that is added to the module's dictionary is in sight."""
        match self._parents[scope]:
            case ast.Assign(targets=[ast.Name(id=alias) as target]):
                uses = (each for each in self._parents if dotted(each) == (alias,))
                writes = [e for e in uses if e is not target and not self._is_only_read(e)]
                keys = list(map(self._keys_set_in, writes))
                return None if None in keys else [key for each in keys for key in each or ()]
            case ast.Subscript():
                return self._keys_set_in(scope)
        # globals().update({name: ... for name in LITERALS})
        match self._parents.get(self._parents[scope]):
            case ast.Call(
                func=ast.Attribute(attr="update"),
                args=[ast.DictComp(key=ast.Name(id=key), generators=[loop])],
                keywords=[],
            ) if dotted(loop.target) == (key,) and isinstance(loop.iter, ast.Name):
                return self._strings_in(loop.iter)
        return None

    def _keys_set_in(self, table: ast.AST) -> list[str] | None:
        """For `table[key] = ...`, the literals that a loop around it gives `key`."""
        node = self._parents[table]
        key = dotted(node.slice) if isinstance(node, ast.Subscript) else ()
        while len(key) == 1 and node in self._parents:
            node = self._parents[node]
            if isinstance(node, ast.For) and dotted(node.target) == key:
                is_rebound = sum(key[0] in bound_by(each) for each in ast.walk(node)) > 1
                return None if is_rebound else self._strings_in(node.iter)
        return None

    def _inspect_sys_modules(self, node: ast.AST, at_top: bool) -> None:
        outline, parent = self.outline, self._parents[node]
        entry = self._parents.get(parent) if isinstance(parent, ast.Attribute) else parent
        inside = [last_word(each) for each in ast.walk(entry or parent)]
        is_own = "__name__" in inside or "__package__" in inside
        if not self._is_only_read(node):
            outline.hides_names = outline.hides_modules = SYS_MODULES
            if not is_own:
                self._note_registration(parent)
        elif is_own:  # A module that gets hold of itself can set anything.
            outline.hides_names = SYS_MODULES
        elif entry and self._is_written_to(entry):
            self._note_unknown_patch(at_top)

    def _note_registration(self, edit: ast.AST) -> None:
        if isinstance(edit, ast.Subscript) and (key := _pattern_of(edit.slice)):
            self.outline.registers.append(key)
        elif self._may_run_on_import(edit):
            self.outline.hides_elsewhere = SYS_MODULES
        else:
            self.outline.registers_for_callers = True

    def _may_run_on_import(self, node: ast.AST) -> bool:
        """False in a function, or a class's method, that the module defines and never uses."""
        is_in_function = False
        while not isinstance(parent := self._parents[node], ast.Module):
            node = parent
            is_in_function = is_in_function or isinstance(node, FUNCTIONS)
        if not (is_in_function and isinstance(node, ast.FunctionDef | ast.ClassDef)):
            return True
        return bool(node.decorator_list) or node.name in self._used_names

    @cached_property
    def _used_names(self) -> set[str]:
        """A definition's mentions of itself do not count."""
        return {
            each.id
            for statement in self._tree.body
            for each in ast.walk(statement)
            if isinstance(each, ast.Name) and each.id not in bound_by(statement)
        }

    def _note_unknown_patch(self, at_top: bool) -> None:
        if at_top:
            self.outline.patches.append("*")
        else:
            self.outline.patches_callers = True

    def _is_written_to(self, node: ast.AST) -> bool:
        match self._parents.get(node):
            case ast.Call(func=ast.Name(id="setattr")) | ast.Attribute(ctx=ast.Store()):
                return True
        return False

    def _strings_put_into(self, node: ast.Name) -> list[str] | None:
        """The literals that this mention of a list assigns or adds to it."""
        parent = self._parents[node]
        match parent, self._parents.get(parent):
            case (ast.Assign(targets=[_]) | ast.AnnAssign() | ast.AugAssign()) as statement, _:
                return None if statement.value is node else _strings(statement.value)
            case ast.Attribute(attr="extend"), ast.Call(args=[more]):
                return _strings(more)
            case ast.Attribute(attr="append"), ast.Call(args=[ast.Constant(value=str(name))]):
                return [name]
        return None

    def _target(self, node: ast.AST) -> str | None:
        """The dotted name that an expression has by way of an import."""
        words = dotted(node)
        if words and words[0] in self._targets:
            return ".".join([min(self._targets[words[0]]), *words[1:]])
        return ".".join(words) if words[:1] in (("sys",), ("_sys",)) else None

    def _is_only_read(self, node: ast.AST) -> bool:
        """Whether this mention of a list or dictionary cannot add to it."""
        match self._parents.get(node):
            case ast.Subscript(ctx=ast.Load() | ast.Del()) | ast.Compare() | ast.BinOp():
                return True
            case ast.For(iter=source) | ast.comprehension(iter=source):
                return source is node
            case ast.Attribute(attr=method):
                return method in _READING_METHODS
            case ast.Assign(targets=[ast.Name(id="__all__")], value=value):
                return value is node
            case ast.Call(func=function):
                return last_word(function) in _READING_CALLS
            case ast.keyword(arg=None) | ast.Starred(ctx=ast.Load()) | ast.FormattedValue():
                return True
        return False


def _called_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(func=function):
            return [function]
        case ast.ClassDef():
            return [*node.decorator_list, *node.bases, *(each.value for each in node.keywords)]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return node.decorator_list
    return []


def _pattern_of(key: ast.expr) -> str:
    """The string, or its literal beginning and "*". Empty if no part of it is in sight."""
    match key:
        case ast.Constant(str(whole)):
            return whole
        case (
            ast.JoinedStr([ast.Constant(str(start)), *_])
            | ast.BinOp(ast.Constant(str(start)), ast.Add() | ast.Mod())
            | ast.Call(ast.Attribute(ast.Constant(str(start)), "format"))
        ) if literal := re.split("[%{]", start)[0]:
            return f"{literal}*"
    return ""


def _strings(node: ast.AST | None) -> list[str] | None:
    if not isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        return None
    members = node.keys if isinstance(node, ast.Dict) else node.elts
    values = [each.value for each in members if isinstance(each, ast.Constant)]
    strings = [value for value in values if isinstance(value, str)]
    return strings if len(strings) == len(members) else None


def _names_given_by(function: ast.FunctionDef, strings: _Strings) -> list[str] | None:
    """What a module's `__getattr__` gives. None unless each `return` is under a literal test."""
    parameters = [*function.args.posonlyargs, *function.args.args]
    if function.decorator_list or len(parameters) != 1 or not _ends(function.body):
        return None
    name = parameters[0].arg
    if any(name in bound_by(node) for each in function.body for node in ast.walk(each)):
        return None
    names: list[str] = []
    waiting: list[ast.AST] = list(function.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.If) and (tested := _tested(node.test, name, strings)) is not None:
            if any(isinstance(part, ast.Return) for each in node.body for part in ast.walk(each)):
                names += tested
            waiting += node.orelse
        elif isinstance(node, ast.Return) and not _is_own_global(node.value, name):
            return None
        else:
            waiting += ast.iter_child_nodes(node)
    return names


def _tested(test: ast.expr, name: str, strings: _Strings) -> list[str] | None:
    match test:
        case ast.Compare(ast.Name(left), [ast.Eq()], [ast.Constant(str(word))]) if left == name:
            return [word]
        case ast.Compare(ast.Name(left), [ast.In()], [collection]) if left == name:
            return strings(collection)
        case ast.BoolOp(ast.Or(), alternatives):
            parts = [_tested(each, name, strings) for each in alternatives]
            return None if None in parts else [word for part in parts for word in part or ()]
    return None


def _ends(body: Sequence[ast.stmt]) -> bool:
    """A function that runs off its end gives None for any name."""
    waiting = [body]
    while waiting:
        match waiting.pop()[-1:]:
            case [ast.If(body=one, orelse=other)]:
                waiting += [one, other]
            case [ast.Try(body=one, handlers=handlers)]:
                waiting += [one, *(each.body for each in handlers)]
            case [ast.Raise() | ast.Return()]:
                continue
            case _:
                return False
    return True


def _is_own_global(value: ast.expr | None, name: str) -> bool:
    match value:
        case ast.Subscript(ast.Call(function), ast.Name(key)):
            return key == name and dotted(function) == ("globals",)
    return False
