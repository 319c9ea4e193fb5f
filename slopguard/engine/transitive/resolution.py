"""Resolves one set of requirements to the releases that its installer would take."""

from __future__ import annotations

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from resolvelib import (
    AbstractProvider,
    BaseReporter,
    ResolutionImpossible,
    ResolutionTooDeep,
    Resolver,
)
from resolvelib.structs import State

from slopguard.core.inventory import RequirementSet
from slopguard.core.model import Name, Requirement, declarations_among
from slopguard.core.settings import Settings
from slopguard.core.text import listed, plain_name
from slopguard.core.versions import (
    chosen_release,
    names_prerelease,
    pinned_version,
    satisfies,
    version_order,
)
from slopguard.engine.transitive.offers import Releases, Subject
from slopguard.engine.transitive.results import (
    ELSEWHERE,
    FROM_ADDRESS,
    Choice,
    Resolution,
    ResolvedSet,
    page_stamp,
    pinned_mention,
)
from slopguard.engine.transitive.strategy import Strategy, is_wheel
from slopguard.index.distributions import Distribution
from slopguard.index.graph import Graph
from slopguard.readers.manifests.metadata import MUST_BE_BUILT, CoreMetadata, Need, marker_holds

MOST_PROJECTS = 1000
MOST_ROUNDS = 5000
TIMEOUTS_ALLOWED = 4
_READ_AHEAD = 8
_UV_CONFLICTS = 5
# No installer is known, or one that may hand the work to uv.
_MAY_BE_UV = ("", "pipx", "rye", "pixi")
# A release for another Python is given a demand for this, which nothing meets.
_PYTHON = Name("<python>")
# `===` and a local version take any text, which a model may read.
_PLAIN_SPECIFIER = re.compile(r"(?:[\d<>=!~,.* ]|a|b|rc|dev|post){0,80}")
# resolvelib checks every pin against every demand in each round.
_satisfies = lru_cache(maxsize=20_000)(satisfies)

_Key = tuple[Name, str]
"""A project, with one of its extras or with none."""


class _OverLimitError(Exception):
    pass


class _StartOverError(Exception):
    pass


class _Demand(NamedTuple):
    """A need as the resolver takes it: with at most one extra."""

    name: Name
    extra: str = ""
    specifier: str = ""
    url: str | None = None


class _Candidate(NamedTuple):
    name: Name
    extra: str = ""
    version: str = ""
    """Empty if there is nothing to choose from. It then meets every demand."""
    file: Distribution | None = None
    """Without one, it requires nothing."""
    url: str | None = None


class _PinWatcher(BaseReporter[_Demand, _Candidate, _Key]):
    """The only way to learn from resolvelib what it has pinned so far."""

    pins: Mapping[_Key, _Candidate] = {}

    def ending_round(self, index: int, state: State[_Demand, _Candidate, _Key]) -> None:
        self.pins = state.mapping


def read_ahead(sets: Iterable[RequirementSet], releases: Releases, settings: Settings) -> None:
    """Fetches for many sets side by side, since each alone would wait at each of its levels."""
    alike: dict[RequirementSet, list[Requirement]] = {}
    for each in sets:
        if len(declarations_among(each.requirements)) == len(each.requirements):
            terms = RequirementSet((), each.python, False, each.options, each.locked)
            alike.setdefault(terms, []).extend(each.requirements)
    for terms, lines in alike.items():
        wanted = terms._replace(requirements=tuple(lines))
        strategy = Strategy(wanted.options, wanted.python.version)
        attempt = _Attempt(
            wanted, range(len(lines)), strategy, releases, _end(settings), trusting=True
        )
        with suppress(_OverLimitError):
            attempt.walk([])


def resolve(wanted: RequirementSet, releases: Releases, settings: Settings) -> ResolvedSet:
    """Requirements that do not declare are constraints."""
    ends = _end(settings)
    attempts: list[_Attempt] = []

    def settle(roots: Sequence[int], options: Sequence[str]) -> list[Resolution]:
        def attempt(*, trusting: bool, any_python: bool = False) -> Resolution:
            strategy = Strategy(options, wanted.python.version, any_python=any_python)
            attempts.append(_Attempt(wanted, roots, strategy, releases, ends, trusting=trusting))
            return attempts[-1].run()

        found = attempt(trusting=not wanted.has_option("stale-lock"))
        kept = {name for name, _ in (*wanted.locked, *wanted.installed)}
        has_moved = any(each.name in kept and not each.is_kept for each in found.chosen)
        # A release that has to move may take with it those that require it.
        if has_moved or (kept and found.conflicting):
            found = attempt(trusting=False)
        strategy = attempts[-1].strategy
        if found.conflicting and not wanted.python.is_stated:
            # The pins may well be for another Python than the one that was guessed.
            relaxed = attempt(trusting=False, any_python=True)
            found = found if relaxed.failure else relaxed
        if found.conflicting and len(roots) > 1 and not wanted.is_one_install:
            half = len(roots) // 2
            return settle(roots[:half], options) + settle(roots[half:], options)
        if strategy.skipped_upper_bound and strategy.installer in _MAY_BE_UV:
            return [found, *settle(roots, [*options, "installer=uv"])]
        return [found]

    roots = [at for at, each in enumerate(wanted.requirements) if each.declares]
    resolutions = settle(roots, wanted.options)
    names = {name for each in attempts for name in each.looked_up}
    expires = min(each.strategy.expires for each in attempts)
    # An address may hold a token, and is never stored.
    has_address = any(e.url for found in resolutions for e in (*found.chosen, *found.passed_over))
    if has_address or names & releases.unread or time.monotonic() > ends:
        expires = 0
    pages = {name: page_stamp(releases.offers[name].case.facts) for name in names}
    return ResolvedSet(resolutions, pages, expires)


def _end(settings: Settings) -> float:
    return min(
        time.monotonic() + TIMEOUTS_ALLOWED * settings.timeout, settings.deadline or math.inf
    )


class _Attempt(AbstractProvider[_Demand, _Candidate, _Key]):
    """One try at a set, under one strategy. resolvelib calls the methods that it defines."""

    def __init__(
        self,
        wanted: RequirementSet,
        roots: Sequence[int],
        strategy: Strategy,
        releases: Releases,
        ends: float,
        *,
        trusting: bool,
    ) -> None:
        """If `trusting`, what a locked or installed release requires is taken to be there too."""
        self.strategy = strategy
        self.looked_up: set[Name] = set()
        self._wanted, self._releases, self._ends = wanted, releases, ends
        self._met: dict[Name, tuple[int, tuple[Name, ...]]] = {}
        """The root and the chain by which each project was first come upon."""
        self._conditional: set[Name] = set()
        """Those that are needed only for some Pythons."""
        self._lines: dict[Name, list[Requirement]] = {}
        for line in declarations_among(wanted.requirements):
            self._lines.setdefault(line.name, []).append(line)
        demands: list[_Demand] = []
        for at in roots:
            demands += self._demands_for([self._need(wanted.requirements[at])], None, at)
        self._roots = list(dict.fromkeys(demands))
        constraints = (self._need(each) for each in wanted.requirements if not each.declares)
        self._constraints = [e for e in (*constraints, *strategy.constraints) if e.here]
        self._terms: dict[Name, list[_Demand | Need]] = {}
        """What the user says of each project, which holds whoever requires it."""
        terms: list[_Demand | Need] = [*self._roots, *self._constraints]
        for term in terms:
            self._terms.setdefault(term.name, []).append(term)
        self._kept: dict[Name, list[str]] = {}
        for name, version in (*wanted.locked, *wanted.installed):
            self._kept.setdefault(name, []).append(version)
        # An installer fetches what an installed project lacks, if it is asked for that project.
        named = {each.name for each in self._roots} - {name for name, _ in wanted.locked}
        is_moved = any(
            not any(_satisfies(version, each.specifier) for version in self._kept[each.name])
            for each in (*self._constraints, *strategy.overrides)
            if each.name in self._kept
        )
        self._trusted = self._kept.keys() - named if trusting and not is_moved else set()
        self._required = dict.fromkeys(each.name for each in self._roots)
        """The names that the user, or a release that was tried, requires, in that order."""
        self._likeliest: list[_Candidate] = []
        self._tried: dict[_Candidate, None] = {}
        self._metadata: dict[_Candidate, CoreMetadata | None] = {}
        self._demands: dict[_Candidate, list[_Demand]] = {}
        self._doubts: dict[_Candidate, str] = {}
        self._watcher = _PinWatcher()
        self._set_aside: dict[Name, list[_Candidate]] = defaultdict(list)
        self._heeds_firm_holds, self._has_met_firm_hold = True, False

    def run(self) -> Resolution:
        conflicting: list[int] = []
        try:
            if (taken := self._settle_plainly()) is not None:
                return self._described(taken)
            return self._described(self._search())
        except ResolutionImpossible as error:
            if self._heeds_firm_holds and self._has_met_firm_hold:
                # Nothing older will do. With the held release in the result, its finding says why.
                self._heeds_firm_holds = False
                self._set_aside.clear()
                return self.run()
            causes = list(error.causes)
            failure = _conflict(causes, self._constraints)
            involved = (each.name for cause in causes for each in cause if each)
            conflicting = [self._met[name][0] for name in involved if name != _PYTHON]
        except ResolutionTooDeep:
            failure = f"it passed the limit of {MOST_ROUNDS:,} rounds"
        except _OverLimitError as error:
            failure = str(error)
        return self._described(self._guesses())._replace(failure=failure, conflicting=conflicting)

    def identify(self, requirement_or_candidate: _Demand | _Candidate) -> _Key:
        return requirement_or_candidate.name, requirement_or_candidate.extra

    def get_preference(
        self,
        identifier: _Key,
        resolutions: Mapping[_Key, _Candidate],
        candidates: Mapping[_Key, Iterator[_Candidate]],
        information: Mapping[_Key, Iterator[tuple[_Demand, _Candidate | None]]],
        backtrack_causes: Sequence[tuple[_Demand, _Candidate | None]],
    ) -> tuple[bool, bool]:
        """As installers do: pins first, then what has conflicted. Ties go to the first met."""
        is_pinned = any(pinned_version(each.specifier) for each, _ in information[identifier])
        causes = {each.name for cause in backtrack_causes for each in cause if each}
        return not is_pinned, identifier[0] not in causes

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[_Demand]],
        incompatibilities: Mapping[_Key, Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        name, extra = identifier
        demands = [*requirements[identifier], *requirements.get((name, ""), ())]
        ruled_out = set(incompatibilities[identifier])
        return lambda: (e for e in self._candidates(demands, extra) if e not in ruled_out)

    def is_satisfied_by(self, requirement: _Demand, candidate: _Candidate) -> bool:
        if not candidate.version:
            return True
        return not requirement.url and _satisfies(candidate.version, requirement.specifier)

    def get_dependencies(self, candidate: _Candidate) -> list[_Demand]:
        if len({each.version for each in self._tried if each.name == candidate.name}) > 1:
            self._read_older(candidate)
        self._read([candidate])
        self._note_tried(candidate)
        self._look_up(self._demands[candidate])
        return self._demands[candidate] + self._pins_in_the_way(candidate)

    def _note_tried(self, candidate: _Candidate) -> None:
        self._tried[candidate] = None
        self._required |= dict.fromkeys(self._required_by(candidate))

    def _search(self) -> Iterable[_Candidate]:
        while True:
            self._watcher = _PinWatcher()
            with suppress(_StartOverError):
                resolver = Resolver[_Demand, _Candidate, _Key](self, self._watcher)
                return resolver.resolve(self._roots, MOST_ROUNDS).mapping.values()

    def _pins_in_the_way(self, candidate: _Candidate) -> list[_Demand]:
        """pip lowers an earlier pin for a later project, but uv tries that one's other releases.

        uv gives up on that after a few, and then lets the later project go first.
        """
        name, pins = candidate.name, self._watcher.pins
        if self.strategy.installer != "uv" or len(self._set_aside[name]) >= _UV_CONFLICTS:
            return []
        in_the_way = [
            _Demand(each.name, "", f"=={pin.version}")
            for each in self._demands[candidate]
            if each.name != name and (pin := pins.get((each.name, "")))
            if not each.url and not self.is_satisfied_by(each, pin)
        ]
        if in_the_way:
            self._set_aside[name].append(candidate)
            if len(self._set_aside[name]) == _UV_CONFLICTS:
                raise _StartOverError
        return in_the_way

    def _settle_plainly(self) -> list[_Candidate] | None:
        """The likeliest releases, if they agree. That is usual, and spares resolvelib's search.

        Where one rules out another, pip lowers the other, and so does a second pass here.
        """
        first = taken = self.walk([])
        if (unmet := self._unmet(taken)) and self.strategy.installer != "uv":
            taken = self.walk(unmet)
            if not set(unmet) <= set(self._demands_among(taken)):
                return None
        # Whether a pre-release is taken depends on the order in which demands are met.
        is_plain = not any(names_prerelease(e.specifier) for e in self._demands_among(taken))
        if not is_plain or self._unmet(taken):
            return None
        for each in first:
            self._note_tried(each)
        return taken

    def walk(self, known: Sequence[_Demand]) -> list[_Candidate]:
        """Fetches the likeliest releases a level at a time, since resolvelib asks one by one."""
        level = self._roots
        taken: list[_Candidate] = []
        seen: set[_Key] = set()
        while level:
            seen.update(each[:2] for each in level)
            self._look_up(level)
            by_name: dict[Name, list[_Demand]] = {}
            for each in level:
                by_name.setdefault(each.name, []).append(each)
            likeliest = [
                first
                for name, demands in by_name.items()
                for extra in dict.fromkeys(each.extra for each in demands)
                for first in islice(
                    self._candidates([*demands, *(e for e in known if e.name == name)], extra), 1
                )
            ]
            taken += likeliest
            self._likeliest += likeliest  # Kept even if a limit ends the walk.
            self._read(likeliest)
            below = (demand for each in likeliest for demand in self._demands[each])
            level = [each for each in below if each[:2] not in seen]
        return taken

    def _demands_among(self, taken: Iterable[_Candidate]) -> list[_Demand]:
        return [*self._roots, *(demand for each in taken for demand in self._demands[each])]

    def _unmet(self, taken: Sequence[_Candidate]) -> list[_Demand]:
        by_key = {self.identify(each): each for each in taken}
        return [
            each
            for each in self._demands_among(taken)
            if not (found := by_key.get(each[:2]))
            or not self.is_satisfied_by(each, found)
            or each.url not in (None, found.url)
        ]

    def _read_older(self, candidate: _Candidate) -> None:
        """Once the resolver backtracks, it tends to walk down through the versions."""
        if candidate.file and candidate not in self._demands:
            bound = _Demand(candidate.name, "", f"<={version_order(candidate.version).public}")
            self._read(list(islice(self._candidates([bound], candidate.extra), _READ_AHEAD)))

    def _look_up(self, demands: Iterable[_Demand]) -> None:
        if len(self._met.keys() - self._kept.keys()) > MOST_PROJECTS:
            raise _OverLimitError(f"it passed the limit of {MOST_PROJECTS:,} projects")
        # With the specifier, a cached page that lacks the release is asked for again.
        mentions = [
            replace(self._subject(_Candidate(each.name))[0], specifier=each.specifier)
            for each in demands
            if each.name != _PYTHON and not each.url and each.name not in self.looked_up
            if each.extra or self._trusted_version(each.name, each.specifier) is None
        ]
        self._releases.look_up(mentions)
        self.looked_up.update(each.name for each in mentions)

    def _trusted_version(self, name: Name, specifier: str) -> str | None:
        """Empty for a project that is locked to an address."""
        versions = reversed(self._kept.get(name, ()))
        fitting = (
            e for e in versions if not e or (name in self._trusted and _satisfies(e, specifier))
        )
        return next(fitting, None)

    def _candidates(self, demands: Sequence[_Demand], extra: str) -> Iterator[_Candidate]:
        name = demands[0].name
        if name == _PYTHON:
            return
        own_terms = self._terms.get(name, [])
        terms = [*demands, *own_terms]
        specifier = ",".join(each.specifier for each in terms if each.specifier)
        kept = self._trusted_version(name, specifier)
        if url := next((each.url for each in terms if each.url), None):
            yield _Candidate(name, extra, url=url)
        elif kept == "" or (kept and not extra):
            yield _Candidate(name, extra, kept)
        else:
            self._look_up([_Demand(name, extra, specifier)])
            versions = self._releases.offers[name].files
            # A version that the user names and the index lacks has a finding of its own.
            is_offered = versions and all(
                any(_satisfies(version, each.specifier) for version in versions)
                for each in own_terms
                if isinstance(each, _Demand)
            )
            if not is_offered:
                yield _Candidate(name, extra)
            for file in self._files(name, specifier) if is_offered else ():
                yield _Candidate(name, extra, file.version, file)

    def _files(self, name: Name, specifier: str) -> Iterator[Distribution]:
        """A file of each release that will do, in the order in which the installer tries them."""
        strategy = self.strategy
        kept = self._kept.get(name, ())
        is_pinned = any(map(pinned_version, specifier.split(",")))
        mode = strategy.prereleases(name)
        stated = ",".join(each.specifier for each in self._terms.get(name, ()))
        # Under "explicit", uv heeds only the user's own mention of a pre-release.
        is_asked = names_prerelease(stated if mode == "explicit" else specifier)
        takes_any = mode == "allow" or (is_asked and mode != "disallow")

        def usable(*, finals_only: bool) -> Iterator[Distribution]:
            for version in self._in_order(name):
                if finals_only and version_order(version).is_prerelease and version not in kept:
                    continue
                if not _satisfies(version, specifier) or self._is_withheld(name, version, stated):
                    continue
                file = self._best(name, version)
                if file and (is_pinned or version in kept or not file.yanked):
                    yield file

        found = None
        for found in usable(finals_only=not takes_any):
            yield found
        if found is None and mode not in ("disallow", "explicit"):
            yield from usable(finals_only=False)

    def _is_withheld(self, name: Name, version: str, stated: str) -> bool:
        """Whether the gate would hide it even from a dependency's pin. `stated` is the user's."""
        case = self._releases.offers[name].case
        if not (case.project and case.cooldown and version in case.cooldown.firm):
            return False
        asked = chosen_release(case.project, stated, case.cooldown)
        if version in self._kept.get(name, ()) or (asked and asked.version == version):
            return False
        self._has_met_firm_hold = True
        return self._heeds_firm_holds

    def _in_order(self, name: Name) -> list[str]:
        """A version that is kept comes first, and those that the cooldown holds back last."""
        offers, strategy = self._releases.offers[name], self.strategy
        versions = list(offers.files)
        if strategy.prefers_lowest(is_direct=not self._met[name][1]):
            versions.reverse()
        if strategy.prefers_wheels(name):
            versions.sort(key=lambda each: not is_wheel(self._best(name, each)))
        if (cooldown := offers.case.cooldown) and cooldown.releases:
            versions.sort(key=cooldown.releases.__contains__)
        if kept := self._kept.get(name):
            versions.sort(key=lambda each: each not in kept)
        return versions

    def _best(self, name: Name, version: str) -> Distribution | None:
        offers, strategy = self._releases.offers[name], self.strategy
        files = [
            each
            for each in offers.files[version]
            if not strategy.is_too_new(name, each.uploaded or offers.uploaded[version])
        ]
        is_conditional = name in self._conditional
        return strategy.best_file(files, is_conditional=is_conditional) if files else None

    def _read(self, candidates: Sequence[_Candidate]) -> None:
        """Judges the releases, and learns what those that pass require."""
        if time.monotonic() > self._ends:
            raise _OverLimitError(
                "it passed four times the `timeout` setting, or a hook's deadline"
            )
        new = [each for each in candidates if each not in self._demands]
        files = {}
        for each in new:
            if stated := self.strategy.stated_metadata(each.name, each.version):
                self._metadata[each] = stated
            elif each.file and self.strategy.follows_dependencies:
                files[each] = self._subject(each), each.file
        read = self._releases.read(dict(files.values()))
        self._metadata |= {each: read[subject] for each, (subject, _) in files.items()}
        for each in new:
            self._demands[each] = self._demands_of(each)

    def _subject(self, candidate: _Candidate) -> Subject:
        at, chain = self._met[candidate.name]
        root = self._wanted.requirements[at]
        pinned = pinned_mention(candidate.name, candidate.version, root, chain)
        return (pinned,) if chain else (pinned, root)

    def _demands_of(self, candidate: _Candidate) -> list[_Demand]:
        name, metadata = candidate.name, self._metadata.get(candidate)
        is_tied = candidate.extra and candidate.version
        demands = [_Demand(name, "", f"=={candidate.version}")] if is_tied else []
        if metadata is None or not self.strategy.follows_dependencies:
            return demands
        python = metadata.requires_python
        if not self.strategy.allows_python(python, is_conditional=name in self._conditional):
            return [_Demand(_PYTHON, specifier=python)]
        graph = Graph[_Candidate](
            lambda _: {candidate: metadata}, self.strategy.python, universal=True
        )
        needs, self._doubts[candidate] = graph.requires(candidate, [candidate.extra])
        return demands + self._demands_for(needs, candidate, self._met[name][0])

    def _demands_for(
        self, needs: Iterable[Need], requirer: _Candidate | None, root: int
    ) -> list[_Demand]:
        chain = (*self._met[requirer.name][1], requirer.name) if requirer else ()
        demands: list[_Demand] = []
        for need in self.strategy.rewritten(needs, requirer and (requirer.name, requirer.version)):
            if need.name not in self._met:
                self._met[need.name] = root, chain
                if "python" in need.marker or self._conditional.intersection(chain):
                    self._conditional.add(need.name)
            demands += (_Demand(need.name, e, need.specifier, need.url) for e in ("", *need.extras))
        return demands

    def _need(self, written: Requirement) -> Need:
        return Need.of(written)._replace(
            here=marker_holds(written.marker, (), self.strategy.python)
        )

    def _required_by(self, candidate: _Candidate) -> list[Name]:
        return [each.name for each in self._demands.get(candidate, ()) if each.name != _PYTHON]

    def _guesses(self) -> list[_Candidate]:
        """For when there is no solution: the likeliest release of each project that was met."""
        first: dict[Name, str] = {}
        known = dict.fromkeys((*self._likeliest, *self._tried))
        guessed = [e for e in known if first.setdefault(e.name, e.version) == e.version]
        below = dict.fromkeys(name for each in guessed for name in self._required_by(each))
        self._required |= dict.fromkeys(islice(below, MOST_PROJECTS))
        return guessed

    def _described(self, pinned: Iterable[_Candidate]) -> Resolution:
        chosen: dict[Name, Choice] = {}
        for each in (pinned := dict.fromkeys(pinned)):
            choice = self._choice(each)
            if other := chosen.get(each.name):  # The same release, with another extra.
                requires = list(dict.fromkeys([*other.requires, *choice.requires]))
                choice = other._replace(requires=requires, doubt=other.doubt or choice.doubt)
            chosen[each.name] = choice
        # Backtracking must not hide a project that an installer would have fetched on its way.
        tried = (
            self._choice(each) for each in self._tried if not each.extra and each not in pinned
        )
        passed_over = [each for each in tried if each.is_refused and not each.is_kept]
        accounted = {*chosen, *self._kept, *(each.name for each in passed_over)}
        urls = {e.name: e.url for demands in self._demands.values() for e in demands if e.url}
        for name in (each for each in self._required if each not in accounted):
            passed_over.append(Choice(name, "", *self._met[name], url=urls.get(name)))
        return Resolution(list(chosen.values()), passed_over)

    def _choice(self, candidate: _Candidate) -> Choice:
        name, version = candidate.name, candidate.version
        at, chain = self._met[name]
        offers = self._releases.offers[name] if name in self.looked_up else None
        doubt = ""
        if candidate.url:
            doubt = FROM_ADDRESS
        elif self._doubts.get(candidate):
            doubt = f"the release {self._doubts[candidate]}"
        # The tree's own project has a manifest there, and need not be on any index.
        elif offers and (offers.files or name not in self._releases.own):
            doubt = offers.doubt or ("" if version else ELSEWHERE)
        lines = [] if chain else self._lines.get(name, [])
        kept = self._kept.get(name, ())
        alone = (offers.case.candidate_versions(e.specifier) for e in lines if offers and version)
        return Choice(
            *(name, version, at, chain),
            requires=self._required_by(candidate),
            url=None if any(each.url == candidate.url for each in lines) else candidate.url,
            doubt=doubt if self.strategy.follows_dependencies else "",
            is_refused=candidate in self._metadata and self._metadata[candidate] is None,
            is_kept=version in kept or bool(kept and not version and not candidate.url),
            is_other_release=any(version not in each for each in alone),
            must_be_built=self._doubts.get(candidate) == MUST_BE_BUILT,
        )


def _conflict(causes: Iterable[tuple[_Demand, _Candidate | None]], constraints: list[Need]) -> str:
    clauses: dict[str, None] = {}
    names = set()
    for demand, parent in causes:
        who = f"{plain_name(parent.name)} {parent.version}" if parent else "the project"
        what = "Python" if demand.name == _PYTHON else plain_name(demand.name)
        which = demand.specifier if _PLAIN_SPECIFIER.fullmatch(demand.specifier) else "===..."
        clauses[f"{who} requires {what}{which}"] = None
        names.add(demand.name)
    for each in constraints:
        if each.name in names and each.specifier:
            clauses[f"a constraint says {each.name}{each.specifier}"] = None
    return f"no release that can be installed fits: {listed(list(clauses), most=4)}"
