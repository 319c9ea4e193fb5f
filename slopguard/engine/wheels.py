"""Finds the wheel that a mention stands for, and asks wheels about unknown imports."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import PurePath

from slopguard.collect.providers import words_of
from slopguard.core.inventory import group_by_name
from slopguard.core.model import (
    Import,
    Level,
    Mention,
    Name,
    Outcome,
    declarations_among,
    guesses_among,
    is_guess,
    requirements_among,
)
from slopguard.core.text import listed
from slopguard.core.versions import chosen_release, pinned_version, version_order
from slopguard.engine.judging import Judge, Judged
from slopguard.index.replies import NoWheelError, Wheel, WheelError
from slopguard.index.wheels import WheelRequest
from slopguard.readers.formats import format_of, is_manifest
from slopguard.store.catalogue import catalogue, squash

_MODULE_FILE = re.compile(r"([^.]+)\.(?:py[cwi]?|(?:[^.]+\.)?(?:so|pyd))")
_DECLARES_NAMESPACE = re.compile(rb"extend_path|declare_namespace")
_HAS_CONTENTS = re.compile(rb"^(?:def |class |from (?!pkgutil|pkg_resources|__future__))", re.M)

_FIRST_WAVE = 4


class Wheels:
    """Gives the wheel that an installer would take, unless its project is refused."""

    def __init__(self, judge: Judge, run: Iterable[Mention], own: Collection[Name]) -> None:
        self._judge = judge
        self._evidence = judge.evidence
        self._known = [each for each in run if not is_guess(each)]
        self._own = own
        self._mentions = group_by_name(requirements_among(self._known), ())

    def wheels_for(
        self, mentions: Collection[Mention], seconds: float
    ) -> dict[Mention, Wheel | WheelError]:
        undeclared = group_by_name((r for r in mentions if r.name not in self._mentions), ())
        groups = {r.name: undeclared.get(r.name) or self._mentions[r.name] for r in mentions}
        judged = self._judge.names(groups, self._known, self._own)
        plans: dict[tuple[Name, str], WheelRequest | WheelError] = {}
        by_request: dict[Mention, WheelRequest | WheelError] = {}
        for each in mentions:
            if (key := (each.name, each.location.path)) not in plans:
                request = _declaration_for(each, groups[each.name])
                if request not in by_request:
                    by_request[request] = self._plan(request, judged[each.name])
                plans[key] = by_request[request]
        wanted = {plan for plan in plans.values() if isinstance(plan, WheelRequest)}
        found = self._evidence.wheels(wanted, seconds)
        results = {key: found[p] if isinstance(p, WheelRequest) else p for key, p in plans.items()}
        return {each: results[each.name, each.location.path] for each in mentions}

    def _plan(self, candidate: Mention, judged: Judged) -> WheelRequest | WheelError:
        case, verdict = judged.case, judged.verdict
        facts, name = case.facts, candidate.name
        if verdict is Level.BLOCK:
            return WheelError(f"{name} is blocked")
        if candidate.url:
            return NoWheelError(f"{name} comes from an address, not from an index")
        offers = [
            WheelRequest(index, name, release, facts.private)
            for index, project, cooldown in (
                (self._evidence.trusted_index(facts), facts.trusted_project, None),
                (self._evidence.indexes.reference, case.project, case.cooldown),
            )
            if project
            if (release := chosen_release(project, candidate.specifier, cooldown))
        ]
        if offers and verdict is not Level.UNVERIFIED:
            best = max(offers, key=lambda each: version_order(each.release.version))
            if best.release.has_wheel:
                return best
            return NoWheelError(f"{name} {best.release.version} has no wheel")
        for answer in (facts.answer, facts.trusted_answer):
            if answer and answer.reason and answer.outcome is not Outcome.ABSENT:
                return WheelError(f"{name} could not be checked: {answer.reason}", transient=True)
        if offers:
            return WheelError(f"{name} is unverified")
        return NoWheelError(f"no configured index has that release of {name}")


class ImportResolver:
    """Searches the declared projects' wheels for guessed imports, the likeliest ones first."""

    def __init__(self, wheels: Wheels, run: Sequence[Mention], seconds: float) -> None:
        self._wheels = wheels
        self._deadline = time.monotonic() + seconds
        self._files: dict[Name, set[str | None]] = {}
        """Where each project's declaration holds; None is everywhere."""
        declarations = declarations_among(run)
        reach = {path: _only_file(path) for path in {each.location.path for each in declarations}}
        # What people asked for comes before what a lock adds to it.
        for each in sorted(declarations, key=lambda each: each.location.kind == "lock"):
            self._files.setdefault(each.name, set()).add(reach[each.location.path])
        self._refused: dict[str, None] = {}

    @property
    def notes(self) -> list[str]:
        """On the wheels that were refused."""
        return [f"Not searched for imports: {message}." for message in self._refused]

    def resolve(self, mentions: Sequence[Mention]) -> list[Mention]:
        unknown = guesses_among(mentions)
        questions = {
            (path, each.location.path): _SoughtModule(path.split("."), each.location.path)
            for each in unknown
            for path in _paths(each)
        }
        unasked = dict.fromkeys(self._files)
        size = _FIRST_WAVE
        while wave := self._likeliest(unasked, list(questions.values()), size):
            self._ask(wave, [each for each in questions.values() if not each.provider], unknown[0])
            for name in wave:
                del unasked[name]
            size *= 4
        if all(each.provider for each in questions.values()):
            self._refused.clear()
        resolved: list[Mention] = []
        for each in mentions:
            if isinstance(each, Import) and each.guessed:
                resolved += _answered(
                    each, [questions[p, each.location.path] for p in _paths(each)]
                )
            else:
                resolved.append(each)
        return resolved

    def _likeliest(
        self, names: dict[Name, None], asked: list[_SoughtModule], most: int
    ) -> list[Name]:
        unresolved = [each for each in asked if not each.provider]
        places = {None, *(each.file for each in unresolved)} if unresolved else set()
        words = _words([part for each in unresolved for part in each.parts])
        likelihoods = {
            name: _likelihood(name, words) for name in names if self._files[name] & places
        }
        best = max(likelihoods.values(), default=0)
        return [name for name in likelihoods if likelihoods[name] == best][:most]

    def _ask(self, wave: list[Name], questions: list[_SoughtModule], near: Mention) -> None:
        wanted = [Mention(name, near.location) for name in wave]
        found = self._wheels.wheels_for(wanted, self._deadline - time.monotonic())
        for mention, wheel in found.items():
            name = mention.name
            concerned = [each for each in questions if self._files[name] & {None, each.file}]
            try:
                if isinstance(wheel, WheelError):
                    raise wheel
                _match(name, wheel, concerned)
            except WheelError as error:
                for question in concerned:
                    question.faults[name] = error
                if error.is_refusal:
                    self._refused[str(error)] = None


@lru_cache(maxsize=4096)
def _folders_above(path: str) -> frozenset[str]:
    return frozenset(map(str, PurePath(path).parents))


def _declaration_for(mention: Mention, candidates: Sequence[Mention]) -> Mention:
    """The file's own declaration, else a pin or lock above it, else the nearest."""
    if len(candidates) == 1:
        return candidates[0]
    here = mention.location.path
    above = _folders_above(here)

    def nearness(candidate: Mention) -> tuple[int, ...]:
        there = candidate.location.path
        exact = bool(candidate.url or pinned_version(candidate.specifier))
        shared = len(above & _folders_above(there))
        is_above = _folders_above(there) <= above
        is_manifest = candidate.location.kind != "command"
        return (
            there == here,
            is_manifest,
            exact and is_above,
            shared,
            exact,
            bool(candidate.specifier),
        )

    return max(candidates, key=nearness)


class _WheelModules:
    """What a wheel has under the top-level module `top`."""

    def __init__(self, wheel: Wheel, top: str) -> None:
        self._wheel = wheel
        self._declared = set(wheel.import_names or ())
        self._modules: dict[str, str] = {}
        """With the file of each."""
        self._folders: set[str] = set()
        for path in sorted(p for p in wheel.paths if p.startswith((f"{top}/", f"{top}."))):
            *folders, filename = path.split("/")
            if file := _MODULE_FILE.fullmatch(filename):
                parts = folders if file[1] == "__init__" else [*folders, file[1]]
                self._modules.setdefault(".".join(parts), path)
                self._folders.add("".join(f"{folder}." for folder in folders))

    def depth(self, parts: Sequence[str]) -> int:
        """How many leading parts it has; 0 if it shares no more than a namespace.

        Raises WheelError on a network fault.
        """
        whole = ".".join(parts)
        if any(each.startswith(f"{whole}.") for each in (*self._folders, *self._declared)):
            return len(parts)
        for length in range(len(parts), 0, -1):
            module = ".".join(parts[:length])
            if module in self._modules or module in self._declared:
                return length if length == len(parts) or not self._is_shared(module) else 0
        return 0

    def _is_shared(self, module: str) -> bool:
        """A namespace of the old kind has an `__init__.py` in every member's wheel."""
        if catalogue().is_namespace(module):
            return True
        path = self._modules.get(module, "")
        if module in self._declared or not path.endswith("/__init__.py"):
            return False
        try:
            source = self._wheel.read([path])[path]
        except WheelError as error:
            if error.transient:
                raise
            return False
        return bool(_DECLARES_NAMESPACE.search(source)) and not _HAS_CONTENTS.search(source)


@dataclass
class _SoughtModule:
    """One dotted path that one file imports."""

    parts: list[str]
    file: str
    provider: Name | None = None
    depth: int = 0
    faults: dict[Name, WheelError] = field(default_factory=dict)


def _match(name: Name, wheel: Wheel, questions: Sequence[_SoughtModule]) -> None:
    modules = {top: _WheelModules(wheel, top) for top in {each.parts[0] for each in questions}}
    depths: dict[tuple[str, ...], int] = {}
    for question in questions:
        if (parts := tuple(question.parts)) not in depths:
            depths[parts] = modules[parts[0]].depth(parts)
        if depths[parts] > question.depth:
            question.provider, question.depth = name, depths[parts]


def _answered(mention: Import, questions: Sequence[_SoughtModule]) -> Iterator[Import]:
    """`from acme import billing, crm` may be two projects."""
    for name in dict.fromkeys(each.provider for each in questions):
        own = [each for each in questions if each.provider == name]
        if name is None:
            yield _unresolved(mention, own)
        else:
            yield replace(mention, name=name, guessed=False, possible_providers=(), sought=())


def _unresolved(mention: Import, questions: Sequence[_SoughtModule]) -> Import:
    faults = questions[0].faults
    words = _words([part for each in questions for part in each.parts])
    unread = [
        str(error) for name, error in faults.items() if error.transient and _likelihood(name, words)
    ]
    sdists = [n for n in mention.possible_providers if isinstance(faults.get(n), NoWheelError)]
    excuse = f"{listed(sdists)} may provide it, but has no wheel to tell" if sdists else None
    paths = tuple(".".join(each.parts) for each in questions)
    is_part = len(paths) < len(mention.sought)
    return replace(
        mention,
        module=paths[0] if is_part else mention.module,
        sought=paths,
        excuse=mention.excuse or excuse,
        doubt=listed(unread, 1) if unread else None,
    )


def _paths(mention: Import) -> tuple[str, ...]:
    return mention.sought or (mention.module,)


def _only_file(path: str) -> str | None:
    """What a script, a notebook or a document installs is for that file alone."""
    format = format_of(path)
    return None if format is None or is_manifest(format) else path


def _words(parts: Sequence[str]) -> set[str]:
    return {word for part in set(parts) for word in words_of(part)}


def _likelihood(name: Name, words: set[str]) -> int:
    """0 where the bundled table has the project's modules, and its name is no hint either."""
    squashed = squash(name)
    is_alike = bool(words & words_of(name)) or any(len(w) > 3 and w in squashed for w in words)
    return 2 * (not catalogue().modules_of(name)) + 3 * is_alike
