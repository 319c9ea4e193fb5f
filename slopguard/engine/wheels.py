"""The wheel that a mention stands for, if its project may be fetched from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import PurePath

from slopguard.core.model import Level, Mention, Name, Outcome, is_guess, requirements_among
from slopguard.core.sources import group_by_name
from slopguard.core.versions import chosen_release, pinned_version
from slopguard.core.wheel import NoWheelError, Wheel, WheelError
from slopguard.engine.judging import Judge, Judged
from slopguard.evidence.index.wheels.cache import WheelRequest


class Wheels:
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
                request = _governing(each, groups[each.name])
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
                (self._evidence.indexes.reference, case.project, facts.cooldown),
            )
            if project
            if (release := chosen_release(project, candidate.specifier, cooldown))
        ]
        if offers and verdict is not Level.UNVERIFIED:
            best = _highest(offers)
            if best.release.has_wheel:
                return best
            return NoWheelError(f"{name} {best.release.version} has no wheel")
        for answer in (facts.answer, facts.trusted_answer):
            if answer and answer.reason and answer.outcome is not Outcome.ABSENT:
                return WheelError(f"{name} could not be checked: {answer.reason}", transient=True)
        if offers:
            return WheelError(f"{name} is unverified")
        return NoWheelError(f"no configured index has that release of {name}")


def _highest(offers: Sequence[WheelRequest]) -> WheelRequest:
    if len(offers) == 1:
        return offers[0]
    from packaging.version import Version

    return max(offers, key=lambda each: Version(each.release.version))


@lru_cache(maxsize=4096)
def _folders_above(path: str) -> frozenset[str]:
    return frozenset(map(str, PurePath(path).parents))


def _governing(mention: Mention, candidates: Sequence[Mention]) -> Mention:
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
