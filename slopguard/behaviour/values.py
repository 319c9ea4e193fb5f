"""What the interpreter knows of a value: a tuple of all the things that it may be.

Text stands for strings, bytes and paths. A part that is not known is a mark, which says where
the part came from and travels with the text. The marks are Unicode noncharacters.
"""

from __future__ import annotations

import ast
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

UNKNOWN, DECODED, DOWNLOADED, FROM_FILE = MARKS = tuple("\ufdd0\ufdd1\ufdd2\ufdd3")
MARK = re.compile("[\ufdd0-\ufdd3]")
MAX_TEXT = 4096
# Shorter text that is reversed or translated is seldom a payload.
MIN_HIDDEN = 32
_LITERALS = {str, int, bool}
MAX_CHOICES = 12
MAX_ENTRIES = 256

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class External(NamedTuple):
    """A thing from outside the archive, named by the way to it: `requests.Session().get`."""

    name: str
    text: str = ""
    """What went into it."""
    wrapped: Box | None = None


class Imported(NamedTuple):
    """A module of the archive, or a name in one. It is looked up only when it is used."""

    module: str
    name: str = ""


@dataclass(eq=False, slots=True)
class Box:
    """Any container. What is under the key UNKNOWN may be under any."""

    entries: dict[str, Value]
    is_mapping: bool = False
    generator: Scope | None = None
    """The call that yields its entries."""


@dataclass(eq=False, slots=True)
class Scope:
    path: str
    module: str
    parent: Scope | None = None
    names: dict[str, Value] = field(default_factory=dict)
    stars: tuple[Atom, ...] = ()
    outer: dict[str, Scope] = field(default_factory=dict)
    """Where the names that it declares global or nonlocal live."""
    owner: Class | None = None
    receiver: Value = ()
    result: Value = ()
    function: Function | None = None
    sent: Value = ()
    """What its `yield` has been given."""
    branches: int = 0
    loops: int = 0

    @property
    def top(self) -> Scope:
        return self.parent.top if self.parent else self


@dataclass(eq=False, slots=True)
class Function:
    name: str
    scope: Scope
    definition: FunctionNode | tuple[int, int]
    """Its node, or only its first and last lines, so that the module's tree can be freed."""
    owner: Class | None
    defaults: dict[str, Value]
    origin: int
    """Equal for those made by one definition around the same functions."""


@dataclass(eq=False, slots=True)
class Class:
    name: str
    bases: Value
    metaclass: Value
    names: dict[str, Value]
    origin: int
    fields: tuple[str, ...] = ()
    children: Value = ()


@dataclass(eq=False, slots=True)
class Instance:
    of: Class
    names: dict[str, Value]
    is_super: bool = False


@dataclass(eq=False, slots=True)
class Bound:
    """A method, or a partial call."""

    callee: Value
    arguments: Arguments


@dataclass(eq=False, slots=True)
class Descriptor:
    kind: str
    function: Value


Atom: TypeAlias = (
    str | int | External | Imported | Box | Function | Class | Instance | Bound | Descriptor
)
Value: TypeAlias = tuple[Atom, ...]
ANYTHING: Value = (UNKNOWN,)


class Arguments(NamedTuple):
    positional: tuple[Value, ...] = ()
    named: tuple[tuple[str, Value], ...] = ()
    rest: Value = ()
    """What was unpacked into places that are not known."""

    def get(self, index: int, *names: str) -> Value:
        if 0 <= index < len(self.positional):
            return self.positional[index]
        return next((value for name, value in self.named if name in names), self.rest)

    def values(self) -> list[Value]:
        return [*self.positional, *(v for _, v in self.named), *([self.rest] if self.rest else [])]

    def after_first(self) -> Arguments:
        return self._replace(positional=self.positional[1:])

    def with_first(self, atom: Atom) -> Arguments:
        return self._replace(positional=((atom,), *self.positional))


def given(*values: Value) -> Arguments:
    return Arguments(values)


def only(value: Iterable[Atom], *kinds: type) -> Value:
    return tuple(atom for atom in value if type(atom) in kinds)


def is_exact(text: str) -> bool:
    return text.isascii() or not MARK.search(text)


def is_tainted(text: str) -> bool:
    return DECODED in text or DOWNLOADED in text


def shorten(text: str, limit: int = MAX_TEXT) -> str:
    """The marks survive, and so does a sign of any change in what is cut."""
    if len(text) <= limit:
        return text
    marks = "".join(mark for mark in MARKS if mark in text)
    checksum = zlib.crc32(text.encode(errors="replace"))
    return f"{text[: limit // 2]}{UNKNOWN}{marks}{checksum:x}"


def blur(*texts: str) -> str:
    """Text that was made from these in a way that is not known."""
    parts = dict.fromkeys(filter(None, (text.strip(UNKNOWN) for text in texts)))
    return shorten(UNKNOWN.join(["", *parts, ""]), MAX_TEXT // 4) if parts else UNKNOWN


def union(values: Iterable[Value]) -> Value:
    atoms = tuple(dict.fromkeys(chain.from_iterable(values)))
    if len(atoms) <= MAX_CHOICES:
        return atoms
    plain = [
        atom
        for atom in atoms
        if type(atom) in _LITERALS or (type(atom) is External and atom.name[0] == "?")
    ]
    if len(plain) <= MAX_CHOICES:
        return atoms
    merged = set(plain)
    return (blur(*map(_text, plain)), *(atom for atom in atoms if atom not in merged))


def sequence(values: list[Value]) -> Box:
    if len(values) > MAX_ENTRIES:
        return bag(union(values))
    return Box({str(index): value for index, value in enumerate(values)})


def in_order(value: Value) -> list[Value] | None:
    """The items of a sequence, if their places are known."""
    box = value[0] if len(value) == 1 else None
    if isinstance(box, Box) and not box.is_mapping and UNKNOWN not in box.entries:
        return list(box.entries.values())
    return None


def entries_of(value: Value) -> list[tuple[str, Value]]:
    return [entry for box in value if type(box) is Box for entry in box.entries.items()]


def bag(value: Value) -> Box:
    return Box({UNKNOWN: value})


def texts(value: Value) -> list[str]:
    return list(dict.fromkeys(map(_text, value[: MAX_CHOICES * 4]))) or [UNKNOWN]


def text_of(value: Value, depth: int = 2) -> str:
    if len(value) == 1:
        return _text(value[0], depth)
    choices = list(dict.fromkeys(_text(atom, depth) for atom in value[: MAX_CHOICES * 4]))
    return choices[0] if len(choices) == 1 else blur(*choices)


def _text(atom: Atom, depth: int = 2) -> str:
    if isinstance(atom, str | int):
        return str(atom)
    if isinstance(atom, External):
        return atom.text or _WELL_KNOWN.get(atom.name, UNKNOWN)
    if isinstance(atom, Box) and depth:
        values = islice(atom.entries.values(), MAX_ENTRIES if depth > 1 else MAX_CHOICES)
        return shorten(" ".join([text_of(value[:MAX_CHOICES], depth - 1) for value in values]))
    return UNKNOWN


_WELL_KNOWN = {"sys.executable": f"{UNKNOWN}python", "os.environ": f"{UNKNOWN}environ{UNKNOWN}"}


def concatenate(parts: Iterable[Value], separator: str = "") -> Value:
    results: list[str] | None = None
    for part in parts:
        choices = texts(part)
        if len(choices) * len(results or [""]) > MAX_CHOICES:
            choices = [blur(*choices)]
        if results is not None:
            choices = [shorten(left + separator + right) for left in results for right in choices]
        results = choices
    return tuple(results or [""])


def origins(value: Iterable[Atom]) -> Iterator[int]:
    for atom in value:
        made = atom.of if isinstance(atom, Instance) else atom
        if isinstance(made, Function | Class):
            yield made.origin


def leaves(value: Value, limit: int = MAX_ENTRIES) -> Iterator[Atom]:
    """The atoms, with those in containers, instances and partial calls, nearest first."""
    pending = list(value[:limit])
    for atom in pending:
        yield atom
        inner: Iterable[Value] = ()
        if isinstance(atom, Box):
            inner = atom.entries.values()
        elif isinstance(atom, Instance):
            inner = atom.names.values()
        elif isinstance(atom, Bound):
            inner = [atom.callee, *atom.arguments.values()]
        if inner:
            pending += islice(chain.from_iterable(inner), limit - len(pending))
