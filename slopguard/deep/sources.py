"""The modules and classes of unpacked wheels: what they define, their bases and subclasses."""

from __future__ import annotations

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.deep.hints import with_keywords_restored
from slopguard.deep.ty import Position, Ty
from slopguard.deep.unpacking import Library
from slopguard.readers.python.syntax import last_word, parse, without_docstrings
from slopguard.store.disk import write_atomically

LISTED_NAME = "?"
"""Stands for an attribute whose name is in a variable, and so is probably written somewhere."""
BUILT_NAME = "*"
"""Stands for one whose name is computed."""

_CLASS = re.compile(r"class (\w++) ?(?=[(:\[])(?:\[[^\]\n]{0,200}+\])?(?:\(([^():]{0,1000}+))?")
_ASSIGNED = re.compile(r"\n[ \t]*+(?:\w++\.(?=\w++\.))*+(?!self\.)(\w++)\.(\w++) ?=(?!=)")
_SET_BY_NAME = re.compile(r"""setattr\(\s*+(?:\w++\.)*+(\w++),\s*+(?:["'](\w++)["'],|(\w++),)?""")
_LAST_WORD = re.compile(r"\b\w++(?![.=])")

_MOST_ANCESTORS = 100

Function = ast.FunctionDef | ast.AsyncFunctionDef

_SETTERS = ("setattr", "__dict__", "__slots__", "namedtuple", "locals()", "vars(", "exec(")


class Environment(NamedTuple):
    """The wheels that some code would run with."""

    libraries: Sequence[Library]
    requirers: Mapping[Name, Sequence[Library]]


class Definition(NamedTuple):
    module: Module
    node: ast.ClassDef | Function | ast.Assign | ast.AnnAssign
    owner: ast.ClassDef | None
    """The class in whose body it stands."""

    @property
    def name(self) -> str:
        """Empty for an assignment."""
        return getattr(self.node, "name", "")

    @property
    def is_method(self) -> bool:
        is_static = "staticmethod" in decorator_names(self.node)
        return self.owner is not None and not is_static


class ClassInfo(NamedTuple):
    module: Module
    node: ast.ClassDef

    @property
    def methods(self) -> list[Function]:
        """Without those that stand under a condition."""
        return [each for each in self.node.body if isinstance(each, Function)]

    @property
    def metaclass(self) -> ast.expr | None:
        """Unless it is one that adds nothing."""
        named = (each.value for each in self.node.keywords if each.arg == "metaclass")
        return next((each for each in named if last_word(each) not in ("ABCMeta", "type")), None)


class Census(NamedTuple):
    """A rough list of some code's classes, and of the attributes that it sets on other objects.

    It is made by patterns, since parsing whole wheels would take too long. It can only quiet a
    finding.
    """

    classes: list[tuple[str, str, list[str]]]
    """Each with its file, and the names of its bases."""
    assigned: dict[str, list[str]]
    """By attribute, the names of the objects that it is set on."""


class Module:
    """Without its docstrings, which are most of the largest modules and prove nothing."""

    def __init__(self, path: Path, library: Library | None) -> None:
        self.path = path
        self.library = library
        """None for the project's own."""

    @cached_property
    def text(self) -> str:
        return with_keywords_restored(without_docstrings(_text_of(self.path)))

    def holds(self, word: str) -> bool:
        """A quick test, before the module is parsed."""
        return word in _text_of(self.path)

    def position_of(self, expression: ast.expr) -> Position:
        """Its last character."""
        return Position(self.path, expression.end_lineno or 1, (expression.end_col_offset or 1) - 1)

    def quotes(self, word: str) -> bool:
        """Names that are made at run time are mostly listed somewhere as strings."""
        return f'"{word}"' in self.text or f"'{word}'" in self.text

    @cached_property
    def sets_by_name(self) -> bool:
        """Whether anything in it could turn a string into an attribute."""
        return any(word in self.text for word in _SETTERS)

    @cached_property
    def definitions(self) -> dict[int, Definition]:
        """By line. Empty if the module does not parse."""
        tree = parse(self.text)
        return {each.node.lineno: each for each in self._below(tree, None)} if tree else {}

    @property
    def classes(self) -> Iterator[ClassInfo]:
        for _, node, _ in self.definitions.values():
            if isinstance(node, ast.ClassDef):
                yield ClassInfo(self, node)

    def _below(self, parent: ast.AST, owner: ast.ClassDef | None) -> Iterator[Definition]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.ClassDef):
                yield Definition(self, node, owner)
                yield from self._below(node, node)
            elif isinstance(node, Function | ast.Assign | ast.AnnAssign):
                yield Definition(self, node, owner)
            elif isinstance(node, ast.If | ast.Try | ast.With) and node.col_offset < 40:
                yield from self._branches(node, owner)

    def _branches(self, node: ast.stmt, owner: ast.ClassDef | None) -> Iterator[Definition]:
        # A chain of `elif` nests without indenting, as deep as its author likes.
        while isinstance(node, ast.If) and [type(each) for each in node.orelse] == [ast.If]:
            yield from self._below(ast.Module(node.body, []), owner)
            node = node.orelse[0]
        yield from self._below(node, owner)


class Sources:
    """Of the wheels and the project that ty was given. Bases come from ty, subclasses by name."""

    def __init__(
        self, ty: Ty, environment: Environment, root: Path, project: Mapping[Path, str]
    ) -> None:
        """`project` holds the text of each file under `root`."""
        self.ty, self._environment = ty, environment
        self._root, self._project = root, project
        self._libraries = {each.site: each for each in environment.libraries}
        self.module = cache(self._module)
        self.lineage = cache(self._lineage)
        self.census = cache(_stored_census)
        self.hierarchy = cache(self._hierarchy)

    def _module(self, path: Path) -> Module | None:
        """None for the standard library."""
        library = next(filter(None, map(self._libraries.get, path.parents)), None)
        return Module(path, library) if library or self._root in path.parents else None

    def library(self, at: Position) -> Library | None:
        module = self.module(at.file)
        return module.library if module else None

    def definition(self, at: Position) -> Definition | None:
        module = self.module(at.file)
        return module.definitions.get(at.line) if module else None

    def definitions(self, positions: Iterable[Position]) -> list[Definition]:
        """Without those that cannot be read."""
        return list(filter(None, map(self.definition, positions)))

    def _lineage(self, start: Position) -> list[ClassInfo] | None:
        """The class and its ancestors outside the standard library. None if one cannot be read."""
        found: dict[Position, ClassInfo] = {}
        waiting = [start]
        while waiting:
            at = waiting.pop()
            if at in found or self.module(at.file) is None:
                continue
            definition = self.definition(at)
            if not definition or not isinstance(definition.node, ast.ClassDef):
                return None
            found[at] = ClassInfo(definition.module, definition.node)
            if len(found) > _MOST_ANCESTORS:
                return None
            waiting += reversed(self.ty.bases(at))
        return list(found.values()) or None

    @cached_property
    def project_census(self) -> Census:
        return _census_of((str(path), text) for path, text in self._project.items())

    def is_set_by_project(self, name: str) -> bool:
        """On any object but `self`. The census knows only the plainest form of assignment."""
        if name in self.project_census.assigned:
            return True
        before_equals = re.compile(rf"\.{name}\b[^=\n]{{0,200}}+=(?!=)")
        trees = filter(None, map(parse, filter(before_equals.search, self._project.values())))
        return any(
            isinstance(each, ast.Attribute)
            and (each.attr, type(each.ctx)) == (name, ast.Store)
            and last_word(each.value) != "self"
            for tree in trees
            for each in ast.walk(tree)
        )

    def plug_ins(self, library: Library) -> Sequence[Library]:
        """The wheels that require this one, and so may extend its classes."""
        return self._environment.requirers.get(library.name, ())

    def may_be_registered(self, library: Library, name: str) -> bool:
        """Whether any code at hand may register a method of this name with the wheel's class."""
        censuses = [self.project_census, *map(self.census, self._environment.libraries)]
        if any(name in each.assigned for each in censuses):
            return True
        paths = (path for each in self.plug_ins(library) for path in each.site.rglob("*.py"))
        texts = chain(self._project.values(), map(_text_of, paths))
        spellings = (f"def {name}(", f'"{name}"', f"'{name}'")
        return any("register_" in text and any(s in text for s in spellings) for text in texts)

    def is_listed_in(self, library: Library, name: str) -> bool:
        """As a string, or in a collection of functions such as `[np.sin, np.tan]`."""
        listed = re.compile(rf"""["']{name}["']|\.{name}\s*+[,\]]""")
        texts = filter(listed.search, map(_text_of, library.site.rglob("*.py")))
        return any(listed.search(without_docstrings(text)) for text in texts)

    def subclasses_naming(self, library: Library, name: str, word: str) -> Iterator[ClassInfo]:
        """The class's subclasses and their other bases, of the modules that hold the word."""
        hierarchy = self.hierarchy(library)
        subclasses = _closure([name], hierarchy.subclasses) - {name}
        mixins = _closure(subclasses, hierarchy.bases) - _closure([name], hierarchy.bases)
        relatives = subclasses | mixins
        files = {file for each in relatives for file in hierarchy.files.get(each, ())}
        for root, path in sorted(files):
            module = self.module(root / path)
            if module and module.holds(word):
                yield from (each for each in module.classes if each.node.name in relatives)

    def _hierarchy(self, library: Library) -> _Hierarchy:
        wheels = [(each.site, self.census(each)) for each in (library, *self.plug_ins(library))]
        return _Hierarchy([*wheels, (Path(), self.project_census)])

    def origins_of(self, module: Module, nodes: Iterable[ast.expr]) -> set[Position]:
        """Where the names in these expressions, such as decorators, are defined."""
        parts = (each for node in nodes for each in ast.walk(node))
        names = [each for each in parts if isinstance(each, ast.Name | ast.Attribute)]
        return {at for name in names for at in self.ty.definitions(module.position_of(name))}


def callee_of(decorator: ast.expr) -> ast.expr:
    return decorator.func if isinstance(decorator, ast.Call) else decorator


def decorator_names(node: ast.AST) -> list[str]:
    return [last_word(callee_of(each)) for each in getattr(node, "decorator_list", ())]


class _Hierarchy:
    def __init__(self, censuses: Iterable[tuple[Path, Census]]) -> None:
        self.files: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        self.bases: dict[str, set[str]] = defaultdict(set)
        self.subclasses: dict[str, set[str]] = defaultdict(set)
        for root, census in censuses:
            for name, path, bases in census.classes:
                self.files[name].append((root, path))
                self.bases[name].update(bases)
                for base in bases:
                    self.subclasses[base].add(name)


def _closure(names: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found = set(names)
    waiting = list(found)
    while waiting:
        new = edges.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def _stored_census(library: Library) -> Census:
    """Paths are from the library's `site`. It is kept beside the text."""
    stored = library.folder / "census-1.json"
    with suppress(OSError, ValueError, TypeError):
        return Census(*json.loads(stored.read_bytes()))
    depth = len(library.site.parts)
    paths = [path for path in library.site.rglob("*.py*") if path.suffix != ".typed"]
    census = _census_of(("/".join(path.parts[depth:]), _text_of(path)) for path in paths)
    with suppress(UsageError):
        write_atomically(stored, json.dumps(census).encode())
    return census


def _census_of(files: Iterable[tuple[str, str]]) -> Census:
    classes = []
    assigned: dict[str, set[str]] = defaultdict(set)
    for path, text in files:
        for name, bases in _CLASS.findall(text):
            classes.append((name, path, _LAST_WORD.findall(bases)))
        for owner, attribute in _ASSIGNED.findall(f"\n{text}"):
            assigned[attribute].add(owner)
        for owner, attribute, variable in _SET_BY_NAME.findall(text):
            assigned[attribute or (LISTED_NAME if variable else BUILT_NAME)].add(owner)
    return Census(classes, {attribute: sorted(owners) for attribute, owners in assigned.items()})


def _text_of(path: Path) -> str:
    """Only ASCII identifiers are taken from it, so its encoding does not matter."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
