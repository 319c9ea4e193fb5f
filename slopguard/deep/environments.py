"""Chooses the wheels that each file would run with, and has its calls checked against them."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from slopguard.core.inventory import Code, Program
from slopguard.core.model import Import, Mention, Name, declarations_among
from slopguard.core.settings import Settings
from slopguard.core.text import listed, plain_name
from slopguard.deep import ty
from slopguard.deep.checking import CheckResult, check_calls
from slopguard.deep.findings import Misuse
from slopguard.deep.sources import Environment
from slopguard.deep.unpacking import Library, trim, unpack
from slopguard.engine.wheels import Wheels
from slopguard.index.graph import Graph
from slopguard.index.replies import Wheel, WheelError
from slopguard.readers.manifests.metadata import CoreMetadata, Need

NO_CHECKER = (
    "Calls and attributes were not checked: that needs slopguard's extra, `slopguard[deep]`."
)
_MOST_WHEELS = 500
_MOST_ENVIRONMENTS = 20
_LEAST_SECONDS = 120
_THREADS = 4


class ImportedWheel(NamedTuple):
    mention: Mention
    wheel: Wheel


@dataclass
class _Group:
    """Files that agree on the version of every project that they import."""

    python: str
    code: list[Code] = field(default_factory=list)
    imports: dict[Name, ImportedWheel] = field(default_factory=dict)

    def accepts(self, imports: dict[Name, ImportedWheel]) -> bool:
        shared = imports.keys() & self.imports.keys()
        return all(imports[name].wheel.key == self.imports[name].wheel.key for name in shared)


class CallChecker:
    def __init__(self, wheels: Wheels, run: Iterable[Mention], settings: Settings) -> None:
        self._wheels, self._settings = wheels, settings
        self._extras: dict[Name, set[str]] = defaultdict(set)
        for each in declarations_among(run):
            self._extras[each.name].update(each.extras)
        self._libraries: list[Library] = []
        self.misuses: dict[Import, Misuse] = {}
        self.faults: dict[Mention, str] = {}
        """Why the calls on an imported project could not be checked."""
        self.notes: list[str] = []

    @contextmanager
    def checking(self, programs: Iterable[Program], imports: Sequence[Import]) -> Iterator[None]:
        """ty works in the background while the block runs. The results are complete after it."""
        pool = ThreadPoolExecutor(1)
        try:
            started = []
            for group, others in self._plan(programs, imports):
                environment = self.environment(group.imports, group.python)
                started.append((group, pool.submit(self._check, group.code, others, environment)))
            yield
            for group, work in started:
                self._collect(group, work)
        finally:
            pool.shutdown(cancel_futures=True)
        trim(self._libraries)

    def _plan(
        self, programs: Iterable[Program], imports: Sequence[Import]
    ) -> Iterator[tuple[_Group, list[Code]]]:
        """Each group, with the rest of its project."""
        by_file: dict[str, dict[Name, ImportedWheel]] = defaultdict(dict)
        for mention, wheel in self._wheels.wheels_for(imports, self._settings.timeout).items():
            if not isinstance(wheel, WheelError):  # The check of modules reports these.
                imported = ImportedWheel(mention, wheel)
                by_file[mention.location.path].setdefault(mention.name, imported)
        for program in programs:
            changed = [each for each in program.reported if not each.is_unchanged]
            groups = [each for each in _groups(changed, by_file, program.python) if each.imports]
            others = program.others() if groups else ()
            for group in groups[:_MOST_ENVIRONMENTS]:
                own = set(map(id, group.code))
                yield group, [*(each for each in program.reported if id(each) not in own), *others]
            for group in groups[_MOST_ENVIRONMENTS:]:
                self._fail(group, f"the scan needs over {_MOST_ENVIRONMENTS} sets of versions")

    def _check(self, code: list[Code], others: list[Code], environment: Environment) -> CheckResult:
        return check_calls(code, others, environment, self.deadline())

    def _collect(self, group: _Group, work: Future[CheckResult]) -> None:
        try:
            checked = work.result()
        except ty.CheckerError as error:
            self._fail(group, str(error))
            return
        self.misuses |= checked.misuses
        if files := sorted(checked.unparsed):
            self.notes.append(
                f"Calls were not checked in {listed(files)}: too large, or of another syntax."
            )

    def _fail(self, group: _Group, why: str) -> None:
        self.faults |= {each.mention: why for each in group.imports.values()}

    def deadline(self) -> float:
        seconds = max(_LEAST_SECONDS, 4 * self._settings.timeout)
        return self._settings.deadline or time.monotonic() + seconds

    def environment(self, imports: Mapping[Name, ImportedWheel], python: str) -> Environment:
        """These wheels, and what they require. Each is judged before anything of it is fetched."""
        loader = _Loader(self._wheels, imports, self._settings.timeout)
        requirers: dict[Name, list[Library]] = defaultdict(list)
        roots = [Need(name, extras=tuple(sorted(self._extras[name]))) for name in imports]
        for step in Graph(_metadata_of, python).walk(roots, loader.load):
            for need in step.needs:
                if need.url is None and step.release not in requirers[need.name]:
                    requirers[need.name].append(step.release)
        if loader.left_out:
            names = listed(sorted(loader.left_out))
            self.notes.append(f"Calls were checked without these dependencies: {names}.")
        self.faults |= loader.faults
        self._libraries += loader.libraries.values()
        return Environment(list(loader.libraries.values()), requirers)


class _Loader:
    """Fetches and unpacks the wheels of one environment: one release of each project."""

    def __init__(
        self, wheels: Wheels, imports: Mapping[Name, ImportedWheel], seconds: float
    ) -> None:
        self._wheels, self._imports, self._seconds = wheels, imports, seconds
        self._seen = set(imports)
        self.libraries: dict[Name, Library] = {}
        self.faults: dict[Mention, str] = {}
        self.left_out: list[str] = []

    def load(self, level: list[Need]) -> list[tuple[Need, Library]]:
        is_top = not level[0].chain
        new = (
            {e: self._imports[e.name].wheel for e in level} if is_top else dict(self._fetch(level))
        )
        with ThreadPoolExecutor(_THREADS) as pool:
            results = list(pool.map(_unpacked, (each.name for each in new), new.values()))
        for need, result in zip(new, results, strict=True):
            if isinstance(result, WheelError):
                self.faults[self._origin(need)] = str(result)
            else:
                self.libraries[need.name] = result
        # A library that was there already requires more only for another extra.
        followed = (e for e in level if e.name in self.libraries and (e in new or e.extras))
        return [(each, self.libraries[each.name]) for each in followed]

    def _fetch(self, level: list[Need]) -> Iterator[tuple[Need, Wheel]]:
        wanted: dict[Mention, Need] = {}
        for need in level:
            if need.name in self._seen or need.url:
                continue
            if len(self._seen) < _MOST_WHEELS:
                self._seen.add(need.name)
                wanted[need.requirement(self._origin(need).location.path)] = need
            else:
                self.faults[self._origin(need)] = f"it needs over {_MOST_WHEELS} wheels"
        for mention, wheel in self._wheels.wheels_for(wanted, self._seconds).items():
            if not isinstance(wheel, WheelError):
                yield wanted[mention], wheel
            elif wheel.transient or wheel.is_refusal:
                why = f"its dependency {plain_name(mention.name)} could not be read"
                self.faults[self._origin(wanted[mention])] = why
            else:
                self.left_out.append(plain_name(mention.name))

    def _origin(self, need: Need) -> Mention:
        """The import that leads to it."""
        return self._imports[need.chain[0] if need.chain else need.name].mention


def _metadata_of(libraries: list[Library]) -> dict[Library, CoreMetadata]:
    return {each: CoreMetadata(tuple(each.requirements())) for each in libraries}


def _unpacked(name: Name, wheel: Wheel) -> Library | WheelError:
    try:
        return unpack(name, wheel)
    except WheelError as error:
        return error


def _groups(
    reported: Iterable[Code], by_file: Mapping[str, dict[Name, ImportedWheel]], python: str
) -> list[_Group]:
    groups: list[_Group] = []
    for code in reported:
        imports = by_file.get(code.path, {})
        group = next((each for each in groups if each.accepts(imports)), None)
        if group is None:
            groups.append(group := _Group(python))
        group.code.append(code)
        for name, imported in imports.items():
            group.imports.setdefault(name, imported)
    return groups
