"""Follows a dotted path through a wheel. Whatever could hide a name stops the proof."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from slopguard.core.model import Access
from slopguard.evidence.contents.modules import Modules, Path
from slopguard.evidence.contents.outline import COMPILED, GLOBALS, IMPORT_HOOK, Outline

ELSEWHERE = "module from another distribution"
FOREIGN_STAR = "star import from outside the wheel"
PLATFORM = "platform wheel"
TOO_DEEP = "re-exports too deep"

_MAX_HOPS = 16
_IMPLICIT = {*dir(ModuleType), "__annotations__", "__builtins__", "__cached__", "__file__"}
_IMPLICIT |= {"__loader__", "__name__", "__package__", "__path__", "__spec__"}
_IMPLICIT |= {"__warningregistry__"}


class Gap(NamedTuple):
    """The part of a path that was not found."""

    position: int
    module: Path
    """Where it was sought."""
    doubt: str
    """Empty if it is proved absent."""


@dataclass
class Namespace:
    names: dict[str, Path | None] = field(default_factory=dict)
    """With what each was imported as, if it is nothing else."""
    doubt: str = ""

    def add(self, name: str, target: Path | None) -> None:
        self.names[name] = target if self.names.get(name, target) == target else None


class Prover:
    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._namespaces: dict[Path, Namespace] = {}

    def follow(self, use: Access) -> Gap | None:
        module: Path | None = ()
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

    def _has(self, module: Path, name: str) -> bool:
        return (
            name in _IMPLICIT
            or (*module, name) in self.modules.files
            or name in self.namespace(module).names
        )

    def _module_behind(self, module: Path, name: str, hops: int = 0) -> Path | None:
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

    def namespace(self, module: Path) -> Namespace:
        if module not in self._namespaces:
            self._namespaces[module] = self._gather(module, (module,))
        return self._namespaces[module]

    def _gather(self, module: Path, trail: tuple[Path, ...]) -> Namespace:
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

    def _add_star(self, found: Namespace, origin: Path, trail: tuple[Path, ...]) -> None:
        if origin not in self.modules.files:
            found.doubt = found.doubt or FOREIGN_STAR
            return
        outlines = self.modules.outlines(origin)
        kinds = {each.all_is for each in outlines}
        names = [name for each in outlines for name in each.exports]
        if kinds != {"literal"}:
            if origin in trail or len(trail) > _MAX_HOPS:
                found.doubt = found.doubt or TOO_DEEP
                return
            if origin not in self._namespaces:
                self._namespaces[origin] = self._gather(origin, (*trail, origin))
            inner = self._namespaces[origin]
            found.doubt = found.doubt or inner.doubt
            offered = [*inner.names, *self.modules.children.get(origin, ())]
            names += [name for name in offered if "computed" in kinds or not name.startswith("_")]
        for name in names:
            found.add(name, (*origin, name))

    def _doubt(self, module: Path, name: str, *, as_module: bool) -> str:
        modules = self.modules
        if not module:
            return ELSEWHERE
        if not as_module and (doubt := self.namespace(module).doubt):
            return doubt
        if modules.wheel.is_platform and name.startswith("_"):  # Another platform's extension.
            return PLATFORM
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
        patches = {modules.absolute(p, owner) for owner, each in loaded for p in each.patches}
        if not as_module and patches & {("*",), (*module, "*"), (*module, name)}:
            return GLOBALS
        return GLOBALS if not as_module and self._calls_a_patcher(module, loaded) else ""

    def _calls_a_patcher(self, module: Path, loaded: list[tuple[Path, Outline]]) -> bool:
        modules = self.modules
        called = [modules.absolute(c, module) for e in modules.outlines(module) for c in e.calls]
        patchers = [owner for owner, each in loaded if each.patches_callers]
        return any(each[: len(owner)] == owner for owner in patchers for each in called)

    def _loaded_with(self, lineage: list[Path]) -> list[tuple[Path, Outline]]:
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
