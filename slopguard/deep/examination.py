"""Looks up each use in its project's wheel: present, absent, or cannot tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from slopguard.core.model import Access, Coverage, Import, Mention, Name, Use, normalise
from slopguard.deep.findings import Absence, is_plain, removal_remark, similar_to
from slopguard.deep.hints import MODULE
from slopguard.deep.outline import Outlines
from slopguard.deep.proof import ELSEWHERE, Dotted, Modules, Prover
from slopguard.index.replies import NoWheelError, Wheel, WheelError
from slopguard.store.catalogue import catalogue

_MAX_SEARCHED = 48

# Why it cannot be told whether a use exists.
_NO_WHEEL = "sdist only"
_UNREAD_CODE = "scanned code too large or unparsable"
_UNREADABLE = "module could not be read"

Fetch = Callable[[Sequence[Mention]], Mapping[Mention, Wheel | WheelError]]


@dataclass
class Examination:
    absences: dict[Use, Absence] = field(default_factory=dict)
    faults: dict[Mention, str] = field(default_factory=dict)
    doubts: Counter[str] = field(default_factory=Counter)
    present: int = 0
    unchecked: int = 0
    notes: dict[str, None] = field(default_factory=dict)

    @property
    def coverage(self) -> Coverage:
        doubts = tuple(sorted(self.doubts.items(), key=lambda item: (-item[1], item[0])))
        proved = sum(bool(each.version) for each in self.absences.values())
        return Coverage(self.present, proved, self.unchecked + len(self.faults), doubts)


class Examiner:
    """`declared` holds the run's requirements, any of which may add to another's package."""

    def __init__(self, fetch: Fetch, declared: Sequence[Mention]) -> None:
        self._fetch = fetch
        self._declared = declared
        self._outlines = Outlines()
        self._provers: dict[tuple[Name, str], Prover] = {}
        self._prove = cache(self._prove_uncached)
        self._sharing = cache(self._sharing_uncached)
        self._providers: dict[Name, Wheel | WheelError] = {}
        self._found = Examination()

    def examine(self, mentions: Sequence[Use]) -> Examination:
        found, wheels = self._found, self._fetch(mentions)
        self._preload(mentions, wheels)
        for mention in mentions:
            wheel = wheels[mention]
            if isinstance(wheel, WheelError):
                self._without_wheel(mention, wheel)
            elif mention.access.unread:
                found.doubts[_UNREAD_CODE] += 1
            else:
                try:
                    self._examine(mention, self._prover(mention.name, wheel))
                except WheelError as error:
                    self._give_up(mention, error)
        self._outlines.save()
        if reasons := [f"{why} ({count})" for why, count in found.coverage.doubts]:
            found.notes[f"Cannot tell whether these uses exist: {', '.join(reasons)}."] = None
        return found

    def _without_wheel(self, mention: Use, error: WheelError) -> None:
        if error.transient or error.is_refusal:
            self._found.faults[mention] = str(error)
        elif isinstance(error, NoWheelError):
            self._found.doubts[_NO_WHEEL] += 1
            path = mention.access.path
            # docx has only an sdist, and `docx.Document` is python-docx's.
            is_namesake = len(path) > 1 and normalise(path[0]) == mention.name
            if is_namesake and (meant := self._provider(mention)):
                absence = Absence("", path[0], path[1], is_module=False, provider=meant)
                self._found.absences[mention] = absence
        else:  # The project has a finding of its own.
            self._found.unchecked += 1

    def _give_up(self, mention: Use, error: WheelError) -> None:
        if error.transient:
            self._found.faults[mention] = str(error)
        else:
            self._found.doubts[_UNREADABLE] += 1
            self._found.notes[f"{mention.name}: {error}."] = None

    def _prover(self, name: Name, wheel: Wheel) -> Prover:
        if (name, wheel.version) not in self._provers:
            self._provers[name, wheel.version] = Prover(Modules(wheel, self._outlines))
        return self._provers[name, wheel.version]

    def _preload(self, uses: Sequence[Use], wheels: Mapping[Mention, Wheel | WheelError]) -> None:
        """One batch for each wheel, of the modules that names are taken from directly."""
        wanted: dict[Modules, set[Dotted]] = {}
        for mention in uses:
            use, wheel = mention.access, wheels[mention]
            if use.path[use.modules :] and not isinstance(wheel, WheelError):
                modules = self._prover(mention.name, wheel).modules
                wanted.setdefault(modules, set()).add(use.path[: use.modules])
        for modules, paths in wanted.items():
            with suppress(WheelError):  # The uses that need the module meet the error again.
                modules.skim(paths & modules.files.keys())

    def _examine(self, mention: Use, prover: Prover) -> None:
        use = mention.access
        if removed := _removed(mention.name, prover.modules.wheel.version, use):
            self._found.absences[mention] = removed
            return
        gap = prover.follow(use)
        if gap is None:
            self._found.present += 1
            return
        name, as_module = use.path[gap.position], gap.position < use.modules
        outcome = gap.doubt or self._prove(mention.name, prover, gap.module, name, as_module)
        if isinstance(outcome, str):
            self._found.doubts[outcome] += 1
        elif gap.position >= use.start:
            self._found.absences[mention] = outcome._replace(provider=self._provider(mention))

    def _provider(self, mention: Use) -> Name | None:
        """The project that the module's name usually means, if that one has what is used."""
        usual = catalogue().providers(mention.access.path[0])
        if not usual or usual[0].rank is None or usual[0].project == mention.name:
            return None
        other = Import(usual[0].project, mention.location)
        if other.name not in self._providers:
            self._providers[other.name] = self._fetch([other])[other]
        wheel = self._providers[other.name]
        with suppress(WheelError):  # The finding stands without it.
            if not isinstance(wheel, WheelError):
                gap = self._prover(other.name, wheel).follow(mention.access)
                return None if gap else other.name
        return None

    def _prove_uncached(
        self, project: Name, prover: Prover, module: Dotted, name: str, as_module: bool
    ) -> Absence | str:
        modules = prover.modules
        if (as_module or module in modules.children) and self._is_added(project, (*module, name)):
            return ELSEWHERE
        members = set(modules.children.get(module, ()))
        if not as_module:
            # The unpacked text of a wheel holds our own hints.
            members.update(n for n in prover.namespace(module).names if not n.startswith(MODULE))
        return Absence(
            modules.wheel.version,
            ".".join(module) if is_plain(*module) else "that module",
            name,
            as_module,
            *similar_to(name, members),
            home=_home(modules, module, name, as_module=as_module),
        )

    def _is_added(self, project: Name, path: Dotted) -> bool:
        """Whether another distribution is known to put this module into the project's package."""
        dotted = ".".join(path)
        if any(p.module == dotted and p.project != project for p in catalogue().providers(dotted)):
            return True
        return any(each is None or path in each.files for each in self._sharing(project, path[0]))

    def _sharing_uncached(self, project: Name, top: str) -> list[Modules | None]:
        """None stands for a likely plug-in that has no wheel to list."""
        others = [r for r in self._declared if r.name != project and _may_provide(r.name, top)]
        listed: list[Modules | None] = []
        for mention, wheel in self._fetch(others).items():
            if not isinstance(wheel, WheelError):
                listed.append(self._prover(mention.name, wheel).modules)
            elif wheel.transient:
                raise wheel
            elif _is_named_after(mention.name, top):
                listed.append(None)
        return listed


def _removed(project: Name, version: str, use: Access) -> Absence | None:
    for position in range(max(use.start, use.modules), len(use.path)):
        module, name = ".".join(use.path[:position]), use.path[position]
        if remark := removal_remark(project, version, module, name):
            return Absence(version, module, name, is_module=False, remark=remark)
    return None


def _home(modules: Modules, module: Dotted, name: str, *, as_module: bool) -> str | None:
    """The public module that has the name: the shallowest, of a bounded search."""
    public = [
        each
        for each, files in modules.files.items()
        if files and each[0] == module[0] and is_plain(*each) and _is_public(each)
    ]
    public.sort(key=lambda each: (len(each), each))
    if not as_module:
        by_name = sorted(public, key=lambda each: each[-1].replace("_", "") not in name.lower())
        with suppress(WheelError):  # The finding stands without a hint.
            if found := _defining(modules, by_name[:_MAX_SEARCHED], name):
                return ".".join(found)
    return next((".".join(each[:-1]) for each in public if each[1:][-1:] == (name,)), None)


def _defining(modules: Modules, candidates: list[Dotted], name: str) -> Dotted | None:
    owners = {path: each for each in candidates for path in modules.sources(each)}
    mentioning = {owners[path] for path, text in modules.texts([*owners]) if name.encode() in text}
    for module in sorted(mentioning, key=lambda each: (len(each), each)):
        for outline in modules.outlines(module):
            is_offered = module in modules.children and outline.aliases.get(name, "")[:1] == "."
            if is_offered or name in outline.defined or name in outline.exports:
                return module
    return None


def _is_public(module: Dotted) -> bool:
    return not any(part.startswith("_") or part in ("tests", "test") for part in module[1:])


def _is_named_after(project: Name, top: str) -> bool:
    return f"-{normalise(top)}-" in f"-{project}-"


def _may_provide(project: Name, top: str) -> bool:
    known = catalogue().modules_of(project)
    return (
        not known
        or _is_named_after(project, top)
        or any(module.partition(".")[0] == top for module in known)
    )
