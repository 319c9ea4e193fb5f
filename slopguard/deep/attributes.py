"""Decides whether an attribute that ty misses on an object is really not there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from slopguard.deep.findings import GETATTR_GIVES_DATA, Misuse, is_plain, removal_remark, similar_to
from slopguard.deep.sources import (
    BUILT_NAME,
    LISTED_NAME,
    ClassInfo,
    Definition,
    Function,
    Module,
    Sources,
    decorator_names,
)
from slopguard.deep.ty import Position
from slopguard.deep.unpacking import Library
from slopguard.readers.python.syntax import bound_by

# A test may have replaced the object with a mock.
_OF_MOCKS = re.compile(r"(?:assert|call|await)_\w+|called|return_value|side_effect|\w*mock\w*")
# These stand in a class's body, and its instances have other values in their place.
_DECLARATION = re.compile(r"\w*(?:Field|Column|Declaration|Relation)")
_OF_DESCRIPTORS = frozenset({"__get__", "__set_name__", "contribute_to_class"})
# They set by name only attributes that the object has, or had, already.
_RESTORING = frozenset({"set_params", "__setstate__", "__setattr__", "__deepcopy__", "__copy__"})
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})


class AttributeUse(NamedTuple):
    """Where the scanned code reads one."""

    name: str
    start: Position
    receiver: Position
    """The last character of what stands before the dot."""
    is_called: bool


class AttributeChecker:
    def __init__(self, sources: Sources) -> None:
        self._ty, self._sources = sources.ty, sources
        self._may_have = cache(self._may_have_uncached)
        self._is_open = cache(self._is_open_uncached)

    def confirm(self, use: AttributeUse, diagnostic: str) -> Misuse | None:
        """None if anything could supply the attribute at run time."""
        name = use.name
        if name.startswith("_") or not is_plain(name) or _OF_MOCKS.fullmatch(name):
            return None
        types = self._types_of(use)
        lineage = self._sources.lineage(types[0]) if types else None
        if lineage is None:
            return None
        library, owner = lineage[0].module.library, lineage[0].node.name
        # ty was asked about a position, and may have answered for another expression.
        if library is None or not is_plain(owner) or owner not in re.findall(r"\w+", diagnostic):
            return None
        misuse = Misuse("unknown-attribute", library.name, library.version, owner, (name,))
        if remark := removal_remark(library.name, library.version, owner, name):
            is_patched = self._sources.is_set_by_project(name)
            return None if is_patched else misuse._replace(remark=remark)
        if _gives_data(lineage):
            may_be_data = not use.is_called and not diagnostic.startswith("Class ")
            if may_be_data or self._sources.may_be_registered(library, name):
                return None
        if name in self._sources.project_census.assigned:
            return None
        if any(self._may_have(each, name) for each in types):
            return None
        receivers = self._sources.definitions(self._ty.declarations(use.receiver))
        if any(_is_declared_in_a_class(e) or self._is_filled(e, name) for e in receivers):
            return None
        if self._sources.is_set_by_project(name):
            return None
        members, guess = similar_to(name, self._ty.members(use.start))
        return misuse._replace(members=members, guess=guess)

    def _types_of(self, use: AttributeUse) -> list[Position]:
        """Empty unless every class that the object may have is a wheel's. None is no class."""
        types = [each for each in self._ty.types(use.receiver) if each.file.name != "types.pyi"]
        return types if all(map(self._sources.library, types)) else []

    def _may_have_uncached(self, at: Position, name: str) -> bool:
        lineage, library = self._sources.lineage(at), self._sources.library(at)
        if lineage is None or library is None or self._is_open(at):
            return True
        modules = list(self._modules_of(lineage))
        if any(each.quotes(name) for each in modules) and any(m.sets_by_name for m in modules):
            return True
        # ty sees what is set on `self`, but not on the object that a `__new__` makes.
        if any(name in _members(each) for each in lineage):
            return True
        if any(_may_be_behind_stub(self._sources, each, name) for each in lineage):
            return True
        if self._is_assigned(library, lineage, name):
            return True
        owner, stem = lineage[0].node.name, name.partition("_")[2]
        if stem:
            family = chain(lineage, self._sources.subclasses_naming(library, owner, f'"{stem}"'))
            if any(stem in _given_to_decorators(self._sources, each) for each in family):
                return True
        subclasses = self._sources.subclasses_naming(library, owner, name)
        return any(name in _members(each) or _may_make(each, name) for each in subclasses)

    def _is_open_uncached(self, at: Position) -> bool:
        """Whether any attribute at all may be there at run time."""
        return any(
            _is_declaration(each) or _takes_any_attribute(each) or self._has_open_metaclass(each)
            for each in self._sources.lineage(at) or ()
        )

    def _has_open_metaclass(self, of: ClassInfo) -> bool:
        """A metaclass can add anything, unless it says that it only fills in declared fields."""
        if of.metaclass is None:
            return False
        positions = self._ty.declarations(of.module.position_of(of.metaclass))
        makers = [each for position in positions for each in self._sources.lineage(position) or ()]
        words = {word for each in makers for word in decorator_names(each.node)}
        return "dataclass_transform" not in words

    def _modules_of(self, lineage: Sequence[ClassInfo]) -> Iterator[Module]:
        for each in lineage:
            yield each.module
            for at in self._sources.origins_of(each.module, each.node.decorator_list):
                if module := self._sources.module(at.file):
                    yield module

    def _is_assigned(self, library: Library, lineage: Sequence[ClassInfo], name: str) -> bool:
        """By a plug-in on anything; by the wheel on what is named like the class."""
        outsiders = map(self._sources.census, self._sources.plug_ins(library))
        is_set_outside = any(name in each.assigned for each in outsiders)
        if is_set_outside and not self._is_compiled(library, lineage[0]):
            return True
        classes = [each.node.name for each in lineage]
        for wheel in set(filter(None, (each.module.library for each in lineage))):
            assigned = self._sources.census(wheel).assigned
            if not set(classes).isdisjoint(assigned.get(BUILT_NAME, ())):
                return True
            is_filled = not set(classes).isdisjoint(assigned.get(LISTED_NAME, ()))
            if is_filled and self._sources.is_listed_in(wheel, name):
                return True
            owners = (each.rpartition("_")[2].lower() for each in assigned.get(name, ()))
            if any(len(each) > 2 and each in " ".join(classes).lower() for each in owners):
                return True
        return False

    def _is_filled(self, receiver: Definition, name: str) -> bool:
        """`codes.ok`, where the wheel's `codes` is one object that gets attributes by `setattr`."""
        module, node, owner = receiver
        if owner or not module.library or not isinstance(node, ast.Assign | ast.AnnAssign):
            return False
        assigned = self._sources.census(module.library).assigned
        filled = {each for way in (name, LISTED_NAME, BUILT_NAME) for each in assigned.get(way, ())}
        return any(not filled.isdisjoint(bound_by(part)) for part in ast.walk(node))

    def _is_compiled(self, library: Library, of: ClassInfo) -> bool:
        """Only a stub shows it. The objects of such a class take no new attributes."""
        classes = self._sources.census(library).classes
        return all(path.endswith(".pyi") for name, path, _ in classes if name == of.node.name)


def _may_make(subclass: ClassInfo, name: str) -> bool:
    """Whether a subclass may get the attribute from a string in its module."""
    if subclass.module.path.suffix == ".pyi" or not subclass.module.quotes(name):
        return False
    if subclass.node.decorator_list or subclass.metaclass or "setattr(" in subclass.module.text:
        return True
    return any(isinstance(e, ast.Constant) and e.value == name for e in ast.walk(subclass.node))


def _is_declared_in_a_class(receiver: Definition) -> bool:
    """`order.total`, where `total = Money()` in a class whose base may replace it."""
    _, node, owner = receiver
    return isinstance(node, ast.Assign) and owner is not None and bool(owner.bases)


def _gives_data(lineage: Sequence[ClassInfo]) -> bool:
    """Its `__getattr__` was hidden from ty, so only a call is certain to fail."""
    return any(
        each.node.name == name and each.module.path.match(path)
        for each in lineage
        for path, name in GETATTR_GIVES_DATA.items()
    )


def _is_declaration(of: ClassInfo) -> bool:
    is_descriptor = any(each.name in _OF_DESCRIPTORS for each in of.methods)
    return is_descriptor or _DECLARATION.fullmatch(of.node.name) is not None


def _takes_any_attribute(of: ClassInfo) -> bool:
    """Whether its constructor, or a loop over an argument, decides what attributes it has."""
    for method in of.methods:
        parts: list[ast.AST] = []
        if method.name == "__getattribute__":
            return True
        if method.name == "__new__" and _may_give_another_class(method):
            return True
        if method.name in _CONSTRUCTORS:
            parts = [method]
        elif method.name not in _RESTORING and (method.args.kwarg or method.args.args[1:]):
            parts = [each for each in ast.walk(method) if isinstance(each, ast.For)]
        if any(_sets_by_name(each) for part in parts for each in ast.walk(part)):
            return True
    return False


def _may_give_another_class(new: Function) -> bool:
    """One that simplifies its arguments has several ways out, and ty follows none of them."""
    return not new.returns and sum(isinstance(each, ast.Return) for each in ast.walk(new)) > 1


def _sets_by_name(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="setattr"), args=[ast.Name(id="self"), name, _]):
            return not isinstance(name, ast.Constant)
        case ast.Call(func=ast.Attribute(attr="update", value=ast.Attribute(attr="__dict__"))):
            return True
        case ast.Subscript(value=ast.Attribute(attr="__dict__"), ctx=ast.Store()):
            return True
        case ast.Attribute(attr="__dict__" | "__class__", ctx=ast.Store()):
            return True
    return False


def _members(of: ClassInfo) -> set[str]:
    found = set()
    for statement in of.node.body:
        has_own_scope = isinstance(statement, Function | ast.ClassDef)
        for part in [statement] if has_own_scope else ast.walk(statement):
            found.update(bound_by(part))
    for each in ast.walk(of.node):
        if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store):
            found.add(each.attr)
    return found


def _given_to_decorators(sources: Sources, of: ClassInfo) -> set[object]:
    """A decorator may make `get_size` and `set_size` of the string "size"."""
    source = sources.module(of.module.path.with_suffix(".py"))
    twins = [e.node for e in source.classes if e.node.name == of.node.name] if source else []
    parts = (part for each in twins for d in each.decorator_list for part in ast.walk(d))
    return {part.value for part in parts if isinstance(part, ast.Constant)}


def _may_be_behind_stub(sources: Sources, of: ClassInfo, name: str) -> bool:
    """A stub may leave out what its source, or its compiled module, has."""
    if of.module.path.suffix != ".pyi":
        return False
    if not of.module.path.with_suffix(".py").exists():
        # If another of its classes has the name, the stub's author knew it. But a constructor's
        # parameter is often an attribute too.
        parameters = {each.arg for each in ast.walk(of.node) if isinstance(each, ast.arg)}
        return name in parameters or not _any_class_has(of.module, name)
    source = sources.module(of.module.path.with_suffix(".py"))
    if source is None or not source.holds(name):
        return False
    return source.quotes(name) or _any_class_has(source, name)


def _any_class_has(module: Module, name: str) -> bool:
    return any(name in _members(each) for each in module.classes)
