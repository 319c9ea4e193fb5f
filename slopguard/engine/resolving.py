"""Asks the declared projects' wheels about the imports that nothing is known to provide."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from slopguard.collect.imports.claims import Claims
from slopguard.collect.imports.declared import words_of
from slopguard.core.model import Import, Mention, Name, declarations_among, guesses_among
from slopguard.core.phrases import listed
from slopguard.core.wheel import NoWheelError, Wheel, WheelError
from slopguard.engine.wheels import Wheels
from slopguard.readers.formats import format_of, is_manifest
from slopguard.store.catalogue import catalogue, squash

_FIRST_WAVE = 4


@dataclass
class _Question:
    """One dotted path that one file imports."""

    parts: list[str]
    file: str
    provider: Name | None = None
    depth: int = 0
    faults: dict[Name, WheelError] = field(default_factory=dict)


class ImportResolver:
    """For one run. `notes` tells of the wheels that were refused."""

    def __init__(self, wheels: Wheels, run: Sequence[Mention], seconds: float) -> None:
        self._wheels = wheels
        self._deadline = time.monotonic() + seconds
        self._files: dict[Name, set[str | None]] = {}
        """Where each project's declaration holds; None is everywhere."""
        declarations = declarations_among(run)
        reach = {path: _reach(path) for path in {each.location.path for each in declarations}}
        # What people asked for comes before what a lock adds to it.
        for each in sorted(declarations, key=lambda each: each.location.kind == "lock"):
            self._files.setdefault(each.name, set()).add(reach[each.location.path])
        self._refused: dict[str, None] = {}

    @property
    def notes(self) -> list[str]:
        return [f"Not searched for imports: {message}." for message in self._refused]

    def resolve(self, mentions: Sequence[Mention]) -> list[Mention]:
        unknown = guesses_among(mentions)
        questions = {
            (path, each.location.path): _Question(path.split("."), each.location.path)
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

    def _likeliest(self, names: dict[Name, None], asked: list[_Question], most: int) -> list[Name]:
        unresolved = [each for each in asked if not each.provider]
        places = {None, *(each.file for each in unresolved)} if unresolved else set()
        words = _words([part for each in unresolved for part in each.parts])
        odds = {name: _odds(name, words) for name in names if self._files[name] & places}
        best = max(odds.values(), default=0)
        return [name for name in odds if odds[name] == best][:most]

    def _ask(self, wave: list[Name], questions: list[_Question], near: Mention) -> None:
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


def _match(name: Name, wheel: Wheel, questions: Sequence[_Question]) -> None:
    claims = {top: Claims(wheel, top) for top in {each.parts[0] for each in questions}}
    depths: dict[tuple[str, ...], int] = {}
    for question in questions:
        if (parts := tuple(question.parts)) not in depths:
            depths[parts] = claims[parts[0]].depth(parts)
        if depths[parts] > question.depth:
            question.provider, question.depth = name, depths[parts]


def _answered(mention: Import, questions: Sequence[_Question]) -> Iterator[Import]:
    """`from acme import billing, crm` may be two projects."""
    for name in dict.fromkeys(each.provider for each in questions):
        own = [each for each in questions if each.provider == name]
        if name is None:
            yield _unresolved(mention, own)
        else:
            yield replace(mention, name=name, guessed=False, possible_providers=(), sought=())


def _unresolved(mention: Import, questions: Sequence[_Question]) -> Import:
    faults = questions[0].faults
    words = _words([part for each in questions for part in each.parts])
    unread = [
        str(error) for name, error in faults.items() if error.transient and _odds(name, words)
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


def _reach(path: str) -> str | None:
    """What a script, a notebook or a document installs is for that file alone."""
    format = format_of(path)
    return None if format is None or is_manifest(format) else path


def _words(parts: Sequence[str]) -> set[str]:
    return {word for part in set(parts) for word in words_of(part)}


def _odds(name: Name, words: set[str]) -> int:
    """0 where the bundled table has the project's modules, and its name is no hint either."""
    squashed = squash(name)
    is_alike = bool(words & words_of(name)) or any(len(w) > 3 and w in squashed for w in words)
    return 2 * (not catalogue().modules_of(name)) + 3 * is_alike
