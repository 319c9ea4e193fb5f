"""Follows a dotted name through a wheel's modules. Whatever could hide it stops the proof."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from slopguard.core.model import Access
from slopguard.deep.outline import COMPILED, GLOBALS, IMPORT_HOOK, SYS_MODULES, Outline, Outlines
from slopguard.index.replies import Wheel, WheelError

Dotted = tuple[str, ...]
"""The parts of a dotted name."""

_MAX_FILES_READ = 2000
_BATCH = 16
_MAX_DEPTH = 24
_DEFINITION = re.compile(rb"\n(?:class|def|async def) (\w++)[(:\[]")
_SOURCES = ("py", "pyi")
_BINARIES = ("so", "pyd", "pyc", "dylib")

# Why a name that is not found may be there all the same. An outline gives further reasons.
_NAMESPACE = "plug-in namespace"
ELSEWHERE = "module from another distribution"
_FOREIGN_STAR = "star import from outside the wheel"
_PLATFORM = "platform wheel"
_TOO_DEEP = "re-exports too deep"

_MAX_HOPS = 16
_IMPLICIT = {*dir(ModuleType), "__annotations__", "__builtins__", "__cached__", "__file__"}
_IMPLICIT |= {"__loader__", "__name__", "__package__", "__path__", "__spec__"}
_IMPLICIT |= {"__warningregistry__"}


class Gap(NamedTuple):
    """The part of a path that was not found."""

    position: int
    module: Dotted
    """Where it was sought."""
    doubt: str
    """Empty if it is proved absent."""


@dataclass
class Namespace:
    names: dict[str, Dotted | None] = field(default_factory=dict)
    """With what each was imported as, if it is nothing else."""
    doubt: str = ""

    def add(self, name: str, target: Dotted | None) -> None:
        self.names[name] = target if self.names.get(name, target) == target else None


class Modules:
    """Those of one wheel. Their text is fetched only when it is needed."""

    def __init__(self, wheel: Wheel, outlines: Outlines) -> None:
        self.wheel = wheel
        self._outlines = outlines
        self._read: dict[str, Outline] = {}
        self._defined: dict[str, set[str]] = {}
        self.files: dict[Dotted, list[str]] = {}
        """A folder with no `__init__` has none."""
        self.children: dict[Dotted, set[str]] = {}
        """For packages only."""
        self.runs_at_startup = any(p.endswith(".pth") and "/" not in p for p in wheel.paths)
        for path in sorted(wheel.paths):
            self._add(path)

    def _add(self, path: str) -> None:
        *folders, filename = path.split("/")
        if len(folders) > _MAX_DEPTH:
            return
        stem, kind = filename.partition(".")[0], filename.rpartition(".")[2]
        is_code = kind in _BINARIES or (kind in _SOURCES and filename == f"{stem}.{kind}")
        module = (*folders, stem) if is_code and stem != "__init__" else tuple(folders)
        for length in range(len(module)):
            self.children.setdefault(module[:length], set()).add(module[length])
            self.files.setdefault(module[: length + 1], [])
        if is_code and module:
            self.files[module].append(path)
            if stem == "__init__":
                self.children.setdefault(module, set())

    def sources(self, module: Dotted) -> list[str]:
        return [path for path in self.files[module] if path.rpartition(".")[2] in _SOURCES]

    def is_compiled(self, module: Dotted) -> bool:
        kinds = {path.rpartition(".")[2] for path in self.files[module]}
        return "py" not in kinds and not kinds.isdisjoint(_BINARIES)

    def defines(self, module: Dotted, name: str) -> bool:
        """A quick look for a class or a function, which spares most modules their parse."""
        self.skim([module])
        return any(name in self._defined[path] for path in self.sources(module))

    def skim(self, modules: Iterable[Dotted]) -> None:
        """Fetch together what `defines` would fetch one by one."""
        for path, source in self._unread(modules, self._defined):
            self._defined[path] = {name.decode() for name in _DEFINITION.findall(b"\n" + source)}

    def load(self, modules: Iterable[Dotted]) -> None:
        """Fetch together what `outlines` would fetch one by one."""
        for path, source in self._unread(modules, self._read):
            self._read[path] = self._outlines.of(source)

    def _unread(
        self, modules: Iterable[Dotted], read: Collection[str]
    ) -> Iterator[tuple[str, bytes]]:
        paths = {path for each in modules for path in self.sources(each)}
        wanted = sorted(path for path in paths if path not in read)
        if len(read) + len(wanted) > _MAX_FILES_READ:
            raise WheelError(f"over {_MAX_FILES_READ} modules of one wheel would have to be read")
        return self.texts(wanted)

    def texts(self, paths: list[str]) -> Iterator[tuple[str, bytes]]:
        for start in range(0, len(paths), _BATCH):
            yield from self.wheel.read(paths[start : start + _BATCH]).items()

    def outlines(self, module: Dotted) -> list[Outline]:
        """Of its source and of its stub: either may know a name that the other lacks."""
        if sources := self.sources(module):
            self.load([module])
            return [self._read[path] for path in sources]
        why = COMPILED if self.files[module] else _NAMESPACE
        return [Outline(all_is="computed", hides_names=why, hides_modules=why)]

    def absolute(self, target: str, origin: Dotted) -> Dotted:
        """What a dotted name, perhaps relative, means in the module `origin`."""
        rest = target.lstrip(".")
        level = len(target) - len(rest)
        package = origin if origin in self.children else origin[:-1]
        base = package[: max(len(package) - level + 1, 0)] if level else ()
        return (*base, *filter(None, rest.split(".")))


class Prover:
    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._namespaces: dict[Dotted, Namespace] = {}

    def follow(self, use: Access) -> Gap | None:
        """None unless a part of the name is missing."""
        module: Dotted | None = ()
        for position, part in enumerate(use.path):
            if module is None:
                break  # An object's attributes are not checked.
            if position < use.modules:
                if (*module, part) not in self.modules.files:
                    return Gap(position, module, self._doubt(module, part, as_module=True))
                module = (*module, part)
            elif (*module, part) not in self.modules.files and self.modules.defines(module, part):
                break
            elif self._has(module, part):
                module = self._module_behind(module, part) if use.path[position + 1 :] else None
            else:
                return Gap(position, module, self._doubt(module, part, as_module=False))
        return None

    def _has(self, module: Dotted, name: str) -> bool:
        return (
            name in _IMPLICIT
            or (*module, name) in self.modules.files
            or name in self.namespace(module).names
        )

    def _module_behind(self, module: Dotted, name: str, hops: int = 0) -> Dotted | None:
        """The module that an attribute is, if it is certain to be one of this wheel's."""
        namespace, child = self.namespace(module), (*module, name)
        target = namespace.names.get(name, child)
        if target == child:
            return child if child in self.modules.files else None
        if not target or hops > _MAX_HOPS or child in self.modules.files:
            return None
        if len(target) == 1:
            return target if target in self.modules.files else None
        if target[:-1] not in self.modules.files:
            return None
        return self._module_behind(target[:-1], target[-1], hops + 1)

    def namespace(self, module: Dotted, trail: tuple[Dotted, ...] = ()) -> Namespace:
        """`trail` holds the modules whose star imports lead here."""
        if module not in self._namespaces:
            self._namespaces[module] = self._gather(module, (*trail, module))
        return self._namespaces[module]

    def _gather(self, module: Dotted, trail: tuple[Dotted, ...]) -> Namespace:
        found = Namespace()
        for outline in self.modules.outlines(module):
            found.doubt = found.doubt or outline.hides_names
            for name in outline.names:
                alias = outline.aliases.get(name)
                found.add(name, self.modules.absolute(alias, module) if alias else None)
            if outline.all_is != "absent":
                found.add("__all__", None)
            for star in outline.stars:
                self._add_star(found, self.modules.absolute(star, module), trail)
            for name in (*outline.exports, *outline.served):
                if (*module, name) not in self.modules.files:
                    found.names.setdefault(name, None)
        return found

    def _add_star(self, found: Namespace, origin: Dotted, trail: tuple[Dotted, ...]) -> None:
        if origin not in self.modules.files:
            found.doubt = found.doubt or _FOREIGN_STAR
            return
        outlines = self.modules.outlines(origin)
        kinds = {each.all_is for each in outlines}
        names = [name for each in outlines for name in each.exports]
        if kinds != {"literal"}:
            if origin in trail or len(trail) > _MAX_HOPS:
                found.doubt = found.doubt or _TOO_DEEP
                return
            inner = self.namespace(origin, trail)
            found.doubt = found.doubt or inner.doubt
            offered = [*inner.names, *self.modules.children.get(origin, ())]
            names += [name for name in offered if "computed" in kinds or not name.startswith("_")]
        for name in names:
            found.add(name, (*origin, name))

    def _doubt(self, module: Dotted, name: str, *, as_module: bool) -> str:
        """Why the module may have the name at run time. Empty if nothing could add it."""
        modules = self.modules
        if not module:
            return ELSEWHERE
        if not as_module and (doubt := self.namespace(module).doubt):
            return doubt
        if modules.wheel.is_platform and name.startswith("_"):  # Another platform's extension.
            return _PLATFORM
        if as_module and modules.is_compiled(module):  # It may register submodules as it loads.
            return COMPILED
        if modules.runs_at_startup:
            return IMPORT_HOOK
        # A namespace above a regular package adds nothing to it.
        above = [module[:n] for n in range(1, len(module)) if modules.files[module[:n]]]
        loaded = self._loaded_with([*above, module])
        if as_module or module in modules.children:
            lineage = (each for owner in (module, *above) for each in modules.outlines(owner))
            doubts = [each.hides_modules for each in lineage]
            doubts += [each.hides_elsewhere for _, each in loaded]
            if doubt := next(filter(None, doubts), ""):
                return doubt
        if any(_is_registered((*module, name), each.registers) for _, each in loaded):
            return SYS_MODULES
        # A missing module blocks, so there the function need not be seen to be called.
        registrars = [owner for owner, each in loaded if each.registers_for_callers]
        is_called = self._calls_into(registrars, [owner for owner, _ in loaded])
        if registrars and (as_module or (is_called and module in modules.children)):
            return SYS_MODULES
        patches = {modules.absolute(p, owner) for owner, each in loaded for p in each.patches}
        if not as_module and patches & {("*",), (*module, "*"), (*module, name)}:
            return GLOBALS
        patchers = [owner for owner, each in loaded if each.patches_callers]
        return GLOBALS if not as_module and self._calls_into(patchers, [module]) else ""

    def _calls_into(self, owners: list[Dotted], callers: list[Dotted]) -> bool:
        """Whether one of the callers, as it loads, calls something of one of the owners."""
        called = [
            self.modules.absolute(target, caller)
            for caller in callers
            for outline in self.modules.outlines(caller)
            for target in outline.calls
        ]
        return any(each[: len(owner)] == owner for owner in owners for each in called)

    def _loaded_with(self, lineage: list[Dotted]) -> list[tuple[Dotted, Outline]]:
        """These modules and those that they import, any of which may alter them."""
        modules = self.modules
        imported = {
            modules.absolute(target, owner)
            for owner in lineage
            for outline in modules.outlines(owner)
            for target in outline.imports
        }
        owners = sorted({*lineage, *(imported & modules.files.keys())})
        modules.load(owners)
        return [(owner, outline) for owner in owners for outline in modules.outlines(owner)]


def _is_registered(path: Dotted, keys: list[str]) -> bool:
    """Whether a key of `sys.modules` may be this name, a module above it, or one below it."""
    name = f"{'.'.join(path)}."
    starts = (key[:-1] if key.endswith("*") else f"{key}." for key in keys)
    return any(name.startswith(each) or each.startswith(name) for each in starts)
