"""Python's object model over abstract values: modules, attributes, items, classes and calls."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator

from slopguard.behaviour import effects
from slopguard.behaviour.layout import Layout
from slopguard.behaviour.sources import SourceFiles, Unreadable
from slopguard.behaviour.values import (
    ANYTHING,
    DECODED,
    MARK,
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
    bag,
    blur,
    given,
    is_exact,
    is_tainted,
    only,
    sequence,
    text_of,
    texts,
    union,
)

MAX_STEPS = 1_000_000
MAX_TOTAL_STEPS = 12_000_000
COMPUTED = "<computed>"
"""The name of a thing that was looked up by a name that is hidden."""
_MANY_MISSING = 200
_ITEMS = "<items>"
"""The attribute in which an instance of a tuple or a list holds its items."""
_SEQUENCE = re.compile(r"builtins\.(tuple|list)|\w+\.NamedTuple")
_ALIASES = {"posix": "os", "nt": "os", "_socket": "socket", "__builtin__": "builtins"}
# Other modules hold these, as in `shutil.os`.
_POWERFUL = {"os", "sys", "subprocess", "socket", "builtins", "importlib"}
# Python, or a library, calls these in more ways than are followed, so an instance is enough.
_IMPLICIT = re.compile(
    r"__(?:await|aiter|anext|int|index|float|bool|bytes|fspath|missing|getattribute|del(?:item|attr)?"
    r"|i(?:add|sub|mul|or|and|xor)|attrs_post_init)__|model_post_init"
)


class ObjectModel(ABC):
    """The lowest layer. ActFinder, LibraryCalls, Interpreter and Run each extend the one before."""

    def __init__(self, sources: SourceFiles, layout: Layout) -> None:
        self.sources = sources
        self.layout = layout
        self.scope = Scope("", "")
        self.modules: dict[str, Scope] = {}
        self.unread: dict[str, str] = {}
        """By path, why a file could not be followed to its end."""
        self.written: dict[str, str] = {}
        """The text of each file that the code has written."""
        self.steps = 0
        self.deadline = MAX_STEPS
        self.later: deque[tuple[Value, Arguments]] = deque()
        """Calls to make when the module has run."""
        self.has_changed_path = False
        """Whether `sys.path` may now hold any folder of the archive."""
        self.has_set_type_checking = False
        self.has_computed_import = False
        self.imported_names: dict[Imported, None] = {}
        self._missing: dict[Class, dict[tuple[Instance, str, int], Value]] = {}
        self._stored_outside: dict[str, Value] = {}
        """What was stored, by attribute or key, on things that are not followed."""
        self._resolving: set[Imported] = set()
        self._implicit: dict[Class, list[str]] = {}

    @abstractmethod
    def load(self, path: str) -> Scope:
        """Runs a module, unless that has been done."""

    @abstractmethod
    def call_function(self, function: Function, arguments: Arguments) -> Value: ...

    @abstractmethod
    def call_external(self, callee: External, arguments: Arguments) -> Value: ...

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.deadline:
            raise Unreadable("following it takes more steps than the limit")

    def module(self, name: str) -> Atom:
        top = name.partition(".")[0]
        for alias in self._stored_outside.get(f"[{name}]", ()):
            if isinstance(alias, Imported) and self.layout.find(name) is None:
                return alias  # It was put in `sys.modules`.
        if top not in sys.stdlib_module_names and top:
            if self.has_changed_path and self.layout.find(top) is None:
                files = (self.layout.file_named(top + end, "") for end in (".py", "/__init__.py"))
                if path := next(filter(None, files), None):
                    name = self.layout.module_of(path) + name[len(top) :]
            if self.layout.find(name) is not None:
                return Imported(name)
        return External(_ALIASES.get(name, name[:120]) if top.isidentifier() else "?")

    def resolve(self, value: Value) -> Value:
        for atom in value:
            if type(atom) is Imported and atom.name:
                return union([self._imported(each) for each in value])
        return value

    def _imported(self, atom: Atom) -> Value:
        if not (isinstance(atom, Imported) and atom.name):
            return (atom,)
        if atom in self._resolving:
            return ()
        self.spend(1)
        self._resolving.add(atom)
        try:
            found: Value = ()
            if path := self.layout.find(atom.module):
                scope = self.load(path)
                found = self.in_module(scope, atom.name)
                if not found and "__getattr__" in scope.names:
                    found = self.call(scope.names["__getattr__"], given((atom.name,)))
            inner = self.module(f"{atom.module}.{atom.name}")
            return (*found, inner) if isinstance(inner, Imported) or path == "" else found
        finally:
            self._resolving.discard(atom)

    def in_module(self, scope: Scope, name: str) -> Value:
        if name in scope.names:
            return self.resolve(scope.names[name])
        found = [self._attribute(star, name) for star in scope.stars]
        return union([*found, self.resolve(scope.names.get(UNKNOWN, ()))])

    def attribute(self, value: Value, name: str) -> Value:
        self.spend(len(value))
        if name in self._stored_outside:
            found = [self._attribute(atom, name) for atom in value]
            is_external = any(isinstance(atom, External | Function) for atom in value)
            return union([*found, self._stored_outside[name] if is_external else ()]) or ANYTHING
        if len(value) == 1:
            return self._attribute(value[0], name) or (External(f"?.{name}"),)
        return union([self._attribute(atom, name) for atom in value]) or (External(f"?.{name}"),)

    def _attribute(self, atom: Atom, name: str) -> Value:
        if name == "__call__" and not isinstance(atom, Instance | Class):
            return (atom,)
        match atom:
            case External():
                return (_inside(atom, name),)
            case Imported() if name == "__dict__":
                path = self.layout.find(atom.module)
                return (Box(self.load(path).names, is_mapping=True),) if path else ()
            case Imported():
                return self._imported(Imported(atom.module, name))
            case Instance() | Class():
                return self._member(atom, name)
            case Box():
                entry = self.resolve(atom.entries.get(name, ()))
                return entry or partial_call(f"<container>.{name}", (atom,))
            case Function() if name == "__globals__":
                return (Box(atom.scope.top.names, is_mapping=True),)
            case Function() if name in ("__code__", "__func__", "__wrapped__"):
                return (atom,)
            case Bound() if name == "register":
                return partial_call("functools.singledispatch().register", (atom,))
            case Descriptor():
                return partial_call("builtins.property", atom.function)
            case str() if name in ("name", "stem", "suffix", "parent", "parts"):
                return (blur(atom),)
            case str() | int():
                owner = "<empty>" if atom == "" else "?"
                return (External(f"{owner}.{name}", str(atom)),)
        return ()

    def named(self, value: Value, names: Value) -> Value:
        """As `getattr`."""
        found: list[Value] = []
        for name in texts(names):
            if is_exact(name):
                found.append(self.attribute(value, name[:200]))
            elif is_tainted(name) or any(External(each) in value for each in _POWERFUL - {"sys"}):
                found.append((External(COMPUTED, name),))
            else:
                prefix = MARK.split(name, 1)[0]
                for atom in value:
                    known = self._names(atom) if prefix or isinstance(atom, Imported) else []
                    found += [self._attribute(atom, n) for n in known if n.startswith(prefix)]
                found.append(ANYTHING)
        return union(found)

    def _names(self, atom: Atom) -> list[str]:
        tables = []
        if isinstance(atom, Imported) and (path := self.layout.find(atom.module)):
            tables = [self.load(path).names]
        elif isinstance(atom, Instance | Class):
            tables = [each.names for each in self._classes(atom)]
        self.spend(sum(map(len, tables)))
        return [n for table in tables for n, v in table.items() if v and type(v[0]) is Function]

    def lineage(self, atom: Instance | Class) -> list[Atom]:
        found: list[Atom] = [atom.of if isinstance(atom, Instance) else atom]
        for each in found:
            if len(found) > MAX_ENTRIES:
                raise Unreadable(f"a class has over {MAX_ENTRIES} ancestors")
            if isinstance(each, Class):
                found += [base for base in each.bases if base not in found]
        self.spend(len(found) // 4)
        return found[1:] if isinstance(atom, Instance) and atom.is_super else found

    def _classes(self, atom: Instance | Class) -> list[Class]:
        return [each for each in self.lineage(atom) if isinstance(each, Class)]

    def _bases(self, atom: Instance | Class) -> tuple[External, ...]:
        """Its ancestors from outside the archive."""
        return tuple(each for each in self.lineage(atom) if isinstance(each, External))

    def inherited(self, atom: Instance | Class, name: str) -> Value:
        """What the archive's classes give for a name, bound to `atom`."""
        found: list[Value] = []
        hidden: list[Atom] = []
        for each in self.lineage(atom):
            if isinstance(each, Class) and name in each.names and each not in hidden:
                found += [self._bind(member, atom) for member in self.resolve(each.names[name])]
                hidden += self.lineage(each)
        return union(found) if found else ()

    def _bind(self, member: Atom, holder: Instance | Class) -> Value:
        on_instance = isinstance(holder, Instance)
        receiver: Value = (holder,)
        if isinstance(holder, Instance) and holder.is_super:
            receiver = holder.names["self"]
        match member:
            case Function() if on_instance and member.name != "__new__":
                return (Bound((member,), given(receiver)),)
            case Descriptor(kind="staticmethod"):
                return member.function
            case Descriptor(kind="classmethod"):
                owners = tuple(each.of if isinstance(each, Instance) else each for each in receiver)
                return (Bound(member.function, given(owners)),)
            case Descriptor() if on_instance:
                return self.call(member.function, given(receiver))
            case Instance() if "__get__" in member.of.names:
                getter = member.of.names["__get__"] if on_instance else ()
                return union([self.call(getter, given((member,), receiver)), (member,)])
        return (member,)

    def _member(self, atom: Instance | Class, name: str) -> Value:
        if name == "__dict__":
            return (Box(atom.names, is_mapping=True),)
        if name == "__class__" and isinstance(atom, Instance):
            return (atom.of,)
        if name == "__subclasses__" and isinstance(atom, Class):
            return partial_call("builtins.list", (bag(atom.children),))
        own = atom.names.get(name, ()) if isinstance(atom, Instance) else ()
        if found := union([own, self.inherited(atom, name)]):
            return found
        if name == "start" and (run := self.inherited(atom, "run")):
            return run  # As threads and processes do.
        bases = self._bases(atom)
        suffix = "" if name == "__init__" else f"().{name}"
        found = tuple(External(base.name + suffix) for base in bases)
        if made := _of_base(atom, name, bases):
            return (*found, *made)
        if isinstance(atom, Instance) and not name.startswith("__"):
            return union([found, self._missing_attribute(atom, name)])
        return found

    def _missing_attribute(self, instance: Instance, name: str) -> Value:
        """A class whose `__getattr__` is in constant use is not asked the same thing twice."""
        known = self._missing.setdefault(instance.of, {})
        key = instance, name, sum(map(len, instance.names.values()))
        if len(known) < _MANY_MISSING or key not in known:
            known[key] = self.call_special((instance,), "__getattr__", (name,))
        return known[key]

    def call_special(self, value: Value, name: str, *arguments: Value) -> Value:
        """Calls the method by which instances take part in a piece of syntax."""
        methods = [self.inherited(atom, name) for atom in value if type(atom) is Instance]
        return self.call(union(methods), given(*arguments)) if any(methods) else ()

    def set_attribute(self, target: Value, name: str, value: Value) -> None:
        self.has_set_type_checking |= name == "TYPE_CHECKING"
        for atom in target:
            if isinstance(atom, Instance | Class):
                self.add(atom.names, name, value)
                for each in self._classes(atom) if isinstance(atom, Instance) else ():
                    for member in each.names.get(name, ()):
                        if isinstance(member, Descriptor) and member.kind == "property":
                            self.call(member.function, given((atom,), value))
            elif isinstance(atom, Box):
                self.add(atom.entries, name, value)
            elif isinstance(atom, Imported) and (path := self.layout.find(atom.module)):
                self.add(self.load(path).names, name, value)
            elif atom == External("sys") and name == "meta_path":
                self.later.append((self.attribute(self.items(value), "find_spec"), Arguments()))
            elif functions := only(value, Function):
                if isinstance(atom, External) and _is_in_constant_use(atom.name):
                    self.later.append((functions, Arguments()))
                if not name.startswith("__"):
                    self.add(self._stored_outside, name, functions)

    def add(self, table: dict[str, Value], key: str, value: Value) -> None:
        table[key] = union([table[key], value]) if key in table else value
        self.spend(len(table[key]) // 8)

    def set_item(self, target: Value, keys: Value, value: Value) -> None:
        self.call_special(target, "__setitem__", keys, value)
        is_shared = External("os.environ") in target or External("sys.modules") in target
        stored = value if is_shared else only(value, Function)
        if stored and not any(isinstance(atom, Box) for atom in target):
            for key in filter(is_exact, texts(keys)):
                self.add(self._stored_outside, f"[{key}]", stored)
        for box in (atom for atom in target if isinstance(atom, Box)):
            for key in texts(keys):
                self.add(box.entries, key if box.is_mapping and is_exact(key) else UNKNOWN, value)

    def item(self, value: Value, keys: Value) -> Value:
        found = [self.call_special(value, "__getitem__", keys)]
        if self._stored_outside and any(isinstance(atom, Instance | External) for atom in value):
            found += [self._stored_outside.get(f"[{key}]", ()) for key in texts(keys)]
        for atom in value:
            if isinstance(atom, Box):
                for key in texts(keys):
                    if is_exact(key) and (atom.is_mapping or key in atom.entries):
                        found += [atom.entries.get(key, ()), atom.entries.get(UNKNOWN, ())]
                        found.append((External("builtins"),) if key == "__builtins__" else ())
                    else:
                        found += [*atom.entries.values(), (blur(key),) if DECODED in key else ()]
            elif isinstance(atom, Instance) and _ITEMS in atom.names:
                found.append(self.item(atom.names[_ITEMS], keys))
            elif isinstance(atom, External) and atom.name == "sys.modules":
                found.append(self.call_external(External("importlib.import_module"), given(keys)))
            elif isinstance(atom, External) and atom.name.startswith("plumbum."):
                found.append((External("plumbum.cmd.run", blur(atom.text, text_of(keys))),))
            elif isinstance(atom, External) and is_namespace(atom.name):
                found.append(self.named((External(atom.name.removesuffix(".__dict__")),), keys))
            elif isinstance(atom, str | External):
                found.append((blur(text_of((atom,))),))
            elif isinstance(atom, Class):
                self.call(self.inherited(atom, "__class_getitem__"), given((atom,), keys))
                found.append((atom,))  # A generic class.
        self.spend(sum(map(len, found)))
        return self.resolve(union(found)) or ANYTHING

    def items(self, value: Value) -> Value:
        """What a loop over it gives."""
        found: list[Value] = []
        for atom in (*value, *self.call_special(value, "__iter__")):
            if isinstance(atom, Box):
                found += [tuple(atom.entries)] if atom.is_mapping else atom.entries.values()
            elif isinstance(atom, Instance):
                found.append(self.call_special((atom,), "__next__"))
                found.append(self.items(atom.names[_ITEMS]) if _ITEMS in atom.names else ())
            else:
                found.append((blur(text_of((atom,))),))
        self.spend(sum(map(len, found)))
        return union(found) or ANYTHING

    def call(self, callee: Value, arguments: Arguments) -> Value:
        self.spend(len(callee))
        return union(self._calls(callee, arguments))

    def _calls(self, callee: Value, arguments: Arguments) -> Iterator[Value]:
        for atom in callee:
            match atom:
                case Function():
                    yield self.call_function(atom, arguments)
                case External():
                    yield self.call_external(atom, arguments)
                case Bound(arguments=first):
                    positional = (first.positional + arguments.positional)[:MAX_ENTRIES]
                    named = (arguments.named + first.named)[:MAX_ENTRIES]
                    rest = arguments.rest or first.rest
                    yield self.call(atom.callee, Arguments(positional, named, rest))
                case Class():
                    yield self.construct(atom, arguments)
                case Instance():
                    method = self.inherited(atom, "__call__")
                    method = method or _of_base(atom, "__call__", self._bases(atom))
                    yield self.call(method, arguments) or (atom,)
                case Descriptor():
                    yield self.call(atom.function, arguments)
                case str() if is_tainted(atom):
                    yield self.call_external(External(COMPUTED, atom), arguments)
                case _:
                    yield (blur(*map(text_of, arguments.values())),)

    def construct(self, of: Class, arguments: Arguments) -> Value:
        instance = Instance(of, {})
        with_class = arguments.with_first(of)
        self.call(self._of_metaclass(of, "__call__"), with_class)
        self.call(self.inherited(of, "__new__"), with_class)
        bases = self._bases(of)
        if any(effects.is_exception(base.name) for base in bases):
            instance.names["args"] = exception_attributes(arguments)["args"]
        if initialiser := self.inherited(instance, "__init__"):
            self.call(initialiser, arguments)
        else:
            # As a dataclass or a named tuple does, or else a base from outside.
            fields = dict.fromkeys(name for each in self._classes(of)[::-1] for name in each.fields)
            instance.names |= dict.fromkeys(fields, arguments.rest) if arguments.rest else {}
            instance.names.update(zip(fields, arguments.positional, strict=False))
            instance.names.update(arguments.named)
            if any(_SEQUENCE.fullmatch(base.name) for base in bases):
                values = [instance.names.get(n) or self.inherited(of, n) for n in fields]
                items = sequence(values) if fields else bag(self.items(arguments.get(0)))
                instance.names[_ITEMS] = (items,)
            else:
                self.call(bases, arguments)
            self.call_special((instance,), "__post_init__")
            for field in (atom for value in list(of.names.values()) for atom in value):
                if isinstance(field, External) and field.wrapped and "ield()" in field.name:
                    self.call(field.wrapped.entries[UNKNOWN], Arguments())
        if of not in self._implicit:
            names = [n for each in self._classes(of) for n in each.names]
            self.spend(len(names) // 8)
            self._implicit[of] = list(filter(_IMPLICIT.fullmatch, names))
        for name in self._implicit[of]:
            self.later.append((self.inherited(instance, name), Arguments()))
        return (instance,)

    def _of_metaclass(self, of: Class, name: str) -> Value:
        metaclasses = union(each.metaclass for each in self._classes(of))
        return union(self.inherited(each, name) for each in metaclasses if isinstance(each, Class))

    def run_class_hooks(self, new: Class, named: tuple[tuple[str, Value], ...]) -> None:
        """Makes the calls that Python makes for a new class."""
        for base in new.bases:
            if isinstance(base, Class):
                base.children += (new,)
                self.spend(len(base.children) // 64)
        details = ((new.name,), (bag(new.bases),), (Box(dict(new.names), is_mapping=True),))
        self.call(self._of_metaclass(new, "__prepare__"), given(*details[:2]))
        self.call(self._of_metaclass(new, "__new__"), Arguments((new.metaclass, *details), named))
        self.call(self._of_metaclass(new, "__init__"), Arguments(((new,), *details), named))
        parents = Instance(new, {"self": (new,)}, is_super=True)
        self.call(self.inherited(parents, "__init_subclass__"), Arguments((), named))
        if any(isinstance(base, External) and base.name.startswith("enum.") for base in new.bases):
            self.construct(new, Arguments(rest=ANYTHING))
        for name, value in list(new.names.items()):
            self.call_special(value, "__set_name__", (new,), (name,))

    def call_all(self, value: Value) -> None:
        """As a framework may: a function, or every method of a class or an instance."""
        for atom in value:
            if not isinstance(atom, Class | Instance):
                self.call(self.call((atom,), Arguments(rest=ANYTHING)), Arguments(rest=ANYTHING))
                continue
            instance = self.construct(atom, Arguments()) if isinstance(atom, Class) else (atom,)
            for name in dict.fromkeys(name for each in self._classes(atom) for name in each.names):
                methods = only(self.attribute(instance, name), Bound, Function)
                self.call(methods, Arguments(rest=ANYTHING))


def _of_base(atom: Instance | Class, name: str, bases: tuple[External, ...]) -> Value:
    """The methods of the standard library's classes that use the instance itself."""
    receiver = atom.names["self"] if isinstance(atom, Instance) and atom.is_super else (atom,)
    for base in bases:
        if effects.CALLS_METHODS.fullmatch(f"{base.name}.{name}"):
            return partial_call("<instance>.run", receiver)
        is_of_tuple = name in ("_make", "_replace", "_asdict") and _SEQUENCE.fullmatch(base.name)
        if is_of_tuple or (name == "__init__" and effects.is_exception(base.name)):
            return partial_call(f"<instance>.{name}", receiver)
    return ()


def exception_attributes(arguments: Arguments) -> dict[str, Value]:
    """`StopIteration` has `value`, `SystemExit` has `code`, and a group has `exceptions`."""
    first = dict.fromkeys(("value", "code"), arguments.get(0))
    args = (sequence(list(arguments.positional)), *([bag(arguments.rest)] * bool(arguments.rest)))
    return first | {"args": args, "exceptions": arguments.get(1)} | dict(arguments.named)


def partial_call(name: str, *arguments: Value) -> Value:
    """An external function, with its first arguments bound."""
    return (Bound((External(name),), given(*arguments)),)


def _is_in_constant_use(name: str) -> bool:
    """Whether Python, the build or any program is likely to call a function that is put there."""
    top = name.partition(".")[0]
    return "()" not in name and (top in sys.stdlib_module_names or top == "setuptools")


def is_namespace(name: str) -> bool:
    return name == "builtins" or name.endswith((".__dict__", ".__globals__", ".f_globals"))


def _inside(outside: External, name: str) -> External:
    if outside.name == COMPUTED:
        return outside
    if name.strip("_") in _POWERFUL and (outside.name, name) != ("socket", "socket"):
        return External(name.strip("_"))
    if name == "__self__" and outside.name.startswith("builtins."):
        return External("builtins")
    way = outside.name if len(outside.name) < 120 else "?"
    return External(f"{way}.{name}", outside.text, outside.wrapped)
