"""The wheel that a reference stands for, if its project may be fetched from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import PurePath

from slopguard.core.model import Level, Name, Outcome, Reference
from slopguard.core.sources import group_by_name
from slopguard.core.versions import chosen_release, pinned_version
from slopguard.core.wheel import NoWheelError, Wheel, WheelError
from slopguard.engine.rules.case import Case
from slopguard.evidence.gatherer import Gatherer
from slopguard.evidence.index.wheels.cache import Wanted

Judge = Callable[[Mapping[Name, tuple[Reference, ...]]], Mapping[Name, tuple[Case, Level]]]


class Provisions:
    def __init__(self, gatherer: Gatherer, judge: Judge, run: Iterable[Reference]) -> None:
        self._gatherer = gatherer
        self._judge = judge
        self._mentions = group_by_name((r for r in run if r.location.kind != "import"), ())

    def wheels(
        self, references: Collection[Reference], seconds: float
    ) -> dict[Reference, Wheel | WheelError]:
        undeclared = group_by_name((r for r in references if r.name not in self._mentions), ())
        groups = {r.name: undeclared.get(r.name) or self._mentions[r.name] for r in references}
        judged = self._judge(groups)
        plans: dict[tuple[Name, str], Wanted | WheelError] = {}
        for each in references:
            if (key := (each.name, each.location.path)) not in plans:
                plans[key] = self._plan(_governing(each, groups[each.name]), *judged[each.name])
        wanted = {plan for plan in plans.values() if isinstance(plan, Wanted)}
        found = self._gatherer.wheels(wanted, seconds)
        results = {key: found[p] if isinstance(p, Wanted) else p for key, p in plans.items()}
        return {each: results[each.name, each.location.path] for each in references}

    def _plan(self, mention: Reference, case: Case, verdict: Level) -> Wanted | WheelError:
        facts, name = case.facts, mention.name
        if verdict is Level.BLOCK:
            return WheelError(f"{name} is blocked")
        if mention.url:
            return NoWheelError(f"{name} comes from an address, not from an index")
        offers = [
            Wanted(index, name, release)
            for index, project, cooldown in (
                (self._gatherer.trusted_source(name), facts.trusted_project, None),
                (self._gatherer.indexes.reference, case.project, facts.cooldown),
            )
            if index and project
            if (release := chosen_release(project, mention.specifier, cooldown))
        ]
        if offers and verdict is not Level.UNVERIFIED:
            best = _highest(offers)
            if best.release.has_wheel:
                return best
            return NoWheelError(f"{name} {best.release.version} has no wheel")
        for answer in (facts.answer, facts.trusted_answer):
            if answer and answer.reason and answer.outcome is not Outcome.ABSENT:
                return WheelError(f"{name} could not be checked: {answer.reason}", passing=True)
        if offers:
            return WheelError(f"{name} is unverified")
        return NoWheelError(f"no configured index has that release of {name}")


def _highest(offers: Sequence[Wanted]) -> Wanted:
    if len(offers) == 1:
        return offers[0]
    from packaging.version import Version

    return max(offers, key=lambda each: Version(each.release.version))


def _governing(reference: Reference, mentions: Sequence[Reference]) -> Reference:
    """The file's own declaration, else a pin or lock above it, else the nearest."""
    here = PurePath(reference.location.path)

    def nearness(mention: Reference) -> tuple[int, ...]:
        there = PurePath(mention.location.path)
        exact = bool(mention.url or pinned_version(mention.specifier))
        shared = len(set(here.parents).intersection(there.parents))
        is_above = there.parent in here.parents
        is_manifest = mention.location.kind != "command"
        return (
            there == here,
            is_manifest,
            exact and is_above,
            shared,
            exact,
            bool(mention.specifier),
        )

    return max(mentions, key=nearness)
