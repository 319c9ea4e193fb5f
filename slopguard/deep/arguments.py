"""Decides whether a call that ty objects to fits none of its callable's forms."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from slopguard.deep.findings import Misuse, is_plain, similar_to
from slopguard.deep.hints import PASSED_ON, is_marked_transparent
from slopguard.deep.sources import (
    ClassInfo,
    Definition,
    Function,
    Sources,
    callee_of,
    decorator_names,
)
from slopguard.deep.ty import Position
from slopguard.deep.unpacking import Library
from slopguard.readers.python.syntax import defaults_of, dotted, last_word

_PARAMETER = re.compile(r"(\*{0,2})(\w+)")
_MOST_SHOWN = 60
_MOST_RECEIVERS = 30

# Any other decorator may take arguments of its own, whatever its annotations say.
_KEEP_THE_SIGNATURE = frozenset(
    {"staticmethod", "classmethod", "overload", "override", "final", "abstractmethod", "cache"}
    | {"lru_cache", "contextmanager", "asynccontextmanager", "total_ordering", "dataclass"}
)
_CONSTRUCTORS = ("__init__", "__new__")


class CallSite(NamedTuple):
    node: ast.Call
    callee: Position
    """The last character of its name."""
    inside: Position
    """Just before its closing parenthesis."""


class _Mismatch(NamedTuple):
    unknown: tuple[str, ...]
    missing: tuple[str, ...]
    extra: int

    @property
    def number(self) -> int:
        return len(self.unknown) + len(self.missing) + self.extra


class Signature(NamedTuple):
    positional: tuple[str, ...] = ()
    keyword_only: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    more_positional: str = ""
    more_keywords: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.positional, *self.keyword_only)

    def faults(self, call: ast.Call) -> _Mismatch:
        keywords = [each.arg for each in call.keywords]
        is_counted = not any(isinstance(each, ast.Starred) for each in call.args)
        unknown = [each for each in keywords if each and each not in self.names]
        given = {*self.positional[: len(call.args)], *keywords, *self.optional}
        missing = [each for each in self.names if each not in given]
        extra = max(len(call.args) - len(self.positional), 0)
        return _Mismatch(
            () if self.more_keywords else tuple(unknown),
            tuple(missing) if is_counted and None not in keywords else (),
            extra if is_counted and not self.more_positional else 0,
        )

    def __str__(self) -> str:
        """No default and no annotation: a wheel's author could write anything there."""
        parts = [self._shown(each) for each in self.positional]
        if self.more_positional or self.keyword_only:
            parts.append(f"*{self.more_positional}")
        parts += [self._shown(each) for each in self.keyword_only]
        if self.more_keywords:
            parts.append(f"**{self.more_keywords}")
        plain = [each for each in parts if each == "*" or is_plain(each.strip("*=."))]
        shown = plain[:_MOST_SHOWN] + ["..."] * (len(parts) > len(plain[:_MOST_SHOWN]))
        return f"({', '.join(shown)})"

    def _shown(self, name: str) -> str:
        return f"{name}=..." if name in self.optional else name


class ArgumentChecker:
    def __init__(self, sources: Sources) -> None:
        self._ty, self._sources = sources.ty, sources
        self._passes_on_to = cache(self._passes_on_to_uncached)

    def confirm(self, call: CallSite) -> Iterator[Misuse]:
        declared = self._ty.declarations(call.callee)
        libraries = [self._sources.library(each) for each in declared]
        library = libraries[0] if libraries and all(libraries) else None
        forms = [signature_in(each) for each in self._ty.signatures(call.inside)]
        if library is None or not forms:
            return
        functions = self._functions([*declared, *self._ty.definitions(call.callee)])
        if functions is None:
            return
        # An overload or a stub may be narrower than the code, and a subclass wider than its base.
        written = [*functions, *self._overrides(library, functions, call.node)]
        every_form = [*forms, *(_as_called(each, forms[0]) for each in written)]
        faults = [
            self._faults_despite_decorators(form, call.node, functions) for form in every_form
        ]
        if all(each.number for each in faults):
            best = min(range(len(forms)), key=lambda number: faults[number].number)
            accepted = {name for form in every_form for name in form.names}
            named = self._sources.definitions(declared)
            owner = _name_of(next(filter(_is_constant_in_stub, named), named[0]))
            yield from _misuses(library, owner, forms[best], faults[best], accepted)
        elif all(each.more_keywords for each in forms):
            yield from self._refused_further_on(written, call.node)

    def _refused_further_on(self, called: list[Definition], call: ast.Call) -> Iterator[Misuse]:
        """Keywords that `**kwargs` carry to a function which refuses them, and which is named."""
        receivers = self._receivers(called)
        forms = {each: signature_of(each, bound=each.is_method) for each in receivers}
        accepted = {name for form in forms.values() for name in form.names}
        last = next((each for each in receivers if not forms[each].more_keywords), None)
        if last and last.module.library and (faults := forms[last].faults(call)).unknown:
            yield from _misuses(last.module.library, _name_of(last), forms[last], faults, accepted)

    def _receivers(self, called: list[Definition]) -> list[Definition]:
        """Every function that the keywords of a call may reach. Empty if that cannot be told."""
        found = list(called)
        for each in found:  # It grows on the way.
            further = self._passes_on_to(each)
            if further is None or len(found) > _MOST_RECEIVERS:
                return []
            found += (new for new in further if new not in found)
        return found

    def _passes_on_to_uncached(self, function: Definition) -> list[Definition] | None:
        """None unless all that it does with its `**kwargs` is in sight."""
        module, calls = function.module, _calls_passing_on(function.node)
        if calls is None or module.path.suffix != ".py" or self._opaque_decorators(function):
            return None
        found: list[Definition] = []
        for call in calls:
            name = last_word(call.func)
            # Which class follows in the order of bases depends on the object.
            if not name or _is_on_super(call) or module.library is None:
                return None
            targets = self._functions(self._ty.definitions(module.position_of(call.func)))
            if not targets or any(each.name not in (name, *_CONSTRUCTORS) for each in targets):
                return None
            found += [*targets, *self._overrides(module.library, targets, call)]
        return found

    def _opaque_decorators(self, function: Definition) -> list[ast.expr]:
        """Those that may change what the function takes."""

        def is_transparent(decorator: ast.expr) -> bool:
            positions = self._ty.definitions(function.module.position_of(callee_of(decorator)))
            found = self._sources.definitions(positions)
            return bool(found) and all(is_marked_transparent(each.node) for each in found)

        return [each for each in _other_decorators(function.node) if not is_transparent(each)]

    def _functions(self, positions: Sequence[Position]) -> list[Definition] | None:
        """Those that the call runs. None if that cannot be told."""
        functions = []
        for at in dict.fromkeys(positions):
            definition = self._sources.definition(at)
            if definition is None:
                return None
            if isinstance(definition.node, Function):
                functions.append(definition)
            elif isinstance(definition.node, ast.ClassDef):
                lineage = self._sources.lineage(at)
                constructors = _constructors(lineage) if lineage else None
                if constructors is None:
                    return None
                functions += constructors
            elif not _is_constant_in_stub(definition):
                return None  # A variable, which anybody may have set.
        return functions

    def _overrides(
        self, library: Library, functions: Sequence[Definition], call: ast.Call
    ) -> Iterator[Definition]:
        name = last_word(call.func)
        owners = {each.owner.name for each in functions if each.owner and each.name == name}
        for owner in () if _is_on_super(call) else owners:
            for subclass in self._sources.subclasses_naming(library, owner, f"def {name}("):
                yield from _methods(subclass, [name])

    def _faults_despite_decorators(
        self, form: Signature, call: ast.Call, of: Sequence[Definition]
    ) -> _Mismatch:
        """Decorators rename keywords, supply arguments, and let keywords be given by position."""
        faults = form.faults(call)
        if not faults.number:
            return faults
        decorated = [(e.module, found) for e in of if (found := self._opaque_decorators(e))]
        if not decorated:
            return faults
        given = {word for _, found in decorated for each in found for word in _names_in(each)}
        known, sources = set(given), self._sources
        for module, found in decorated:
            callees = map(callee_of, found)
            for decorator in sources.definitions(sources.origins_of(module, callees)):
                known |= _names_in(decorator.node)
            # One that is given another function may copy the decorators of that.
            arguments = [a for each in found if isinstance(each, ast.Call) for a in each.args]
            for model in sources.definitions(sources.origins_of(module, arguments)):
                if isinstance(model.node, Function):
                    known.update(*map(_names_in, _other_decorators(model.node)))
        unknown = tuple(each for each in faults.unknown if each not in known)
        is_renamed = len(unknown) < len(faults.unknown)
        missing = tuple(each for each in faults.missing if not is_renamed and each not in given)
        return _Mismatch(unknown, missing, faults.extra if len(call.args) > len(form.names) else 0)


def _name_of(definition: Definition) -> str:
    _, node, owner = definition
    words = [last_word(node.target) if isinstance(node, ast.AnnAssign) else definition.name]
    if owner:
        words.insert(0, owner.name)
    return ".".join(words) if is_plain(*words) else "that function"


def _is_on_super(call: ast.Call) -> bool:
    match call.func:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
            return True
    return False


def _is_constant_in_stub(definition: Definition) -> bool:
    """`zeros: Final[Constructor]` is how a stub gives several compiled functions one signature."""
    match definition.node:
        case ast.AnnAssign(annotation=ast.Subscript(value=kind)) if last_word(kind) == "Final":
            return definition.module.path.suffix == ".pyi"
    return False


def _calls_passing_on(function: ast.AST) -> list[ast.Call] | None:
    """Those that get its `**kwargs`. None if it looks into them, or drops them."""
    if not isinstance(function, Function) or function.args.kwarg is None:
        return []
    name, calls, others = function.args.kwarg.arg, [], 0
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            others += node.id == name
        elif isinstance(node, ast.Call):
            others -= dotted(node.func) == (name, "setdefault")
            if any(not each.arg and dotted(each.value) == (name,) for each in node.keywords):
                calls.append(node)
    return calls if calls and len(calls) == others else None


def signature_of(function: Definition, *, bound: bool) -> Signature:
    assert isinstance(function.node, Function)
    arguments = function.node.args
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    return Signature(
        tuple(positional[bound:]),
        tuple(each.arg for each in arguments.kwonlyargs),
        frozenset(defaults_of(arguments)),
        arguments.vararg.arg if arguments.vararg else "",
        arguments.kwarg.arg if arguments.kwarg else "",
    )


def signature_in(help: Mapping[str, Any]) -> Signature:
    """From a language server's help: a label, and where in it each parameter stands."""
    label = help["label"]
    kinds: dict[str, list[str]] = {"positional": [], "keyword": [], "*": [], "**": []}
    optional, kind, end = set(), "positional", 0
    for parameter in help.get("parameters", ()):
        gap = label[end : parameter["label"][0]]
        text, end = label[slice(*parameter["label"])], parameter["label"][1]
        found = _PARAMETER.match(text)
        stars, name = found.groups() if found else ("", "_")
        if name.startswith(PASSED_ON):
            kinds["**"].append(name.removeprefix(PASSED_ON))
            continue
        if gap.rstrip(", ").endswith("*") or stars:
            kind = "keyword"
        kinds[stars or kind].append(name)
        if "=" in text:
            optional.add(name)
    if not any(kinds.values()) and "(...)" in label:
        return Signature(more_positional="args", more_keywords="kwargs")
    positional, keyword_only, more_positional, more_keywords = kinds.values()
    return Signature(
        tuple(positional),
        tuple(keyword_only),
        frozenset(optional),
        "".join(more_positional),
        "".join(more_keywords),
    )


def _names_in(node: ast.AST) -> set[str]:
    """What could be an argument's name: parameters, keywords and strings."""
    found = set()
    for each in ast.walk(node):
        match each:
            case ast.arg(arg=name) | ast.keyword(arg=str(name)) | ast.Constant(value=str(name)):
                found.add(name)
    return found


def _other_decorators(node: ast.AST) -> list[ast.expr]:
    if not isinstance(node, Function | ast.ClassDef):
        return []
    named = zip(decorator_names(node), node.decorator_list, strict=True)
    return [each for name, each in named if name not in _KEEP_THE_SIGNATURE]


def _methods(of: ClassInfo, names: Sequence[str]) -> list[Definition]:
    return [
        each
        for each in of.module.definitions.values()
        if each.owner is of.node and isinstance(each.node, Function) and each.node.name in names
    ]


def _constructors(lineage: Sequence[ClassInfo]) -> list[Definition] | None:
    """None where a decorator or a metaclass writes the constructor, in a way of its own."""
    for each in lineage:
        if written := _methods(each, _CONSTRUCTORS):
            return written
        if _other_decorators(each.node) or each.metaclass:
            return None
        if "dataclass" in decorator_names(each.node):
            return []
    return None


def _as_called(definition: Definition, seen_by_ty: Signature) -> Signature:
    whole = signature_of(definition, bound=False)
    is_unbound = bool(whole.positional) and whole.positional[:1] == seen_by_ty.positional[:1]
    return signature_of(definition, bound=definition.is_method and not is_unbound)


def _misuses(
    library: Library, owner: str, form: Signature, faults: _Mismatch, accepted: set[str]
) -> Iterator[Misuse]:
    """A keyword that another overload takes is a matter of types, which are not checked."""
    found = Misuse("argument-count", library.name, library.version, owner, (), str(form))
    parameters = [each for each in form.names if is_plain(each)]
    for keyword in faults.unknown:
        if keyword not in accepted and is_plain(keyword):
            _, guess = similar_to(keyword, parameters)
            yield found._replace(rule="unknown-argument", names=(keyword,), guess=guess)
    # A misnamed argument is also a missing one, and one finding says it.
    if not faults.unknown:
        yield found._replace(names=tuple(each for each in faults.missing if each in parameters))
