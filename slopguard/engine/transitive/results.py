"""What resolving a set gave, in plain values that are cached for as long as its inputs hold."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from slopguard.core.inventory import RequirementSet
from slopguard.core.model import REFUSED, Facts, Name, Purpose, Requirement
from slopguard.core.rules import RULES
from slopguard.engine.judging import Judge, Judged
from slopguard.store.cache import CacheEntry, code_version

ELSEWHERE = "no configured index has it"
FROM_ADDRESS = "it comes from an address, which is never contacted"
# As a line's `ignores`, it leaves only known harm. Unlike any comment, it covers dependencies too.
ALL_BUT_HARM = frozenset({*RULES, "<dependencies>"})

_SCOPE = "resolution"
_CODE_THAT_RESOLVES = ("engine/transitive", "index/graph.py", "readers/manifests/metadata.py")


class Choice(NamedTuple):
    """A project that the resolver met, with the release that it took."""

    name: Name
    version: str
    """Empty if there was none to take."""
    root: int
    """The position, among the set's requirements, of the one that first led to it."""
    chain: Sequence[Name]
    requires: Sequence[Name] = ()
    url: str | None = None
    doubt: str = ""
    """Why it may require more than is known."""
    is_refused: bool = False
    """Its verdict forbade reading what it requires."""
    is_kept: bool = False
    """It is locked or installed already."""
    is_other_release: bool = False
    """Judging the user's line alone would look at another release."""
    must_be_built: bool = False
    """The doubt is that only building its sdist would tell what it requires."""


class Resolution(NamedTuple):
    chosen: Sequence[Choice]
    """After a failure, the first release that was tried of each project."""
    passed_over: Sequence[Choice] = ()
    """What was required on the way, was refused or could not be had, and is not in the result."""
    failure: str = ""
    conflicting: Sequence[int] = ()
    """If the failure is a conflict, the positions of the requirements that lead to it."""


class ResolvedSet(NamedTuple):
    resolutions: Sequence[Resolution]
    """Several if the set holds separate installs, or if pip and uv would differ."""
    pages: Mapping[Name, str]
    """The `page_stamp` of each project whose releases were looked at."""
    expires: float
    """0 if it is not to be cached."""

    def holds(self, wanted: RequirementSet, judged: Mapping[Name, Judged], judge: Judge) -> bool:
        """Whether the pages and the verdicts that led to it are still the same."""
        chosen = [each for found in self.resolutions for each in found.chosen]
        if any(
            each.is_refused != (judged[each.name].decision.verdict_without_holds in REFUSED)
            for each in chosen
            if each.version and not each.is_kept and each.name in judged
        ):
            return False
        at = wanted.requirements[0].location
        others = {name: (Requirement(name, at),) for name in self.pages.keys() - judged.keys()}
        cases = judge.cases(others) if others else {}
        return all(
            stamp == page_stamp((cases.get(name) or judged[name].case).facts)
            for name, stamp in self.pages.items()
        )


def page_stamp(facts: Facts) -> str:
    """Changes whenever an index is asked again, and when the cooldown lets a release through."""
    answers = (facts.answer, facts.trusted_answer)
    asked = [each and (each.outcome.value, each.checked_at) for each in answers]
    return repr((asked, sorted(facts.cooldown.releases) if facts.cooldown else []))


def outage_in(facts: Facts) -> str:
    answers = (facts.trusted_answer, facts.answer)
    return next((each.reason for each in answers if each and each.reason), "")


def pinned_mention(
    name: Name, version: str, root: Requirement, chain: Sequence[Name], url: str | None = None
) -> Requirement:
    """A release as the rules see it: at the user's line, whose comment speaks only of that line."""
    specifier = version and f"=={version}"
    return Requirement(
        name,
        replace(root.location, leads_to=f"{name}{specifier}"),
        specifier,
        url,
        indexes=root.indexes,
        ignores=frozenset() if chain and root.ignores != ALL_BUT_HARM else root.ignores,
        declares=False,
        cooled=True,
        chain=tuple(chain),
    )


def key_of(wanted: RequirementSet, own: Sequence[Name], judge: Judge) -> str:
    indexes = judge.evidence.indexes
    inputs = (
        (
            wanted.terms,
            wanted._replace(requirements=(), compiled=frozenset(), is_all_new=False),
        ),
        (own, judge.settings.index_dates, indexes.reference.url, indexes.find_links),
        [each.url for each in indexes.trusted],
        bool(judge.policy.purpose & Purpose.UNCOOLED),
        (sys.platform, os.uname().machine if hasattr(os, "uname") else ""),
        code_version(*_CODE_THAT_RESOLVES),
    )
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()


def load(keys: Sequence[str], judge: Judge) -> dict[str, ResolvedSet]:
    entries = judge.evidence.lookups.cache.get(_SCOPE, keys)
    results = {key: _decoded(*json.loads(entry.value)) for key, entry in entries.items()}
    return {key: each for key, each in results.items() if each.expires > time.time()}


def save(results: Mapping[str, ResolvedSet], judge: Judge) -> None:
    judge.evidence.lookups.cache.put(
        (_SCOPE, key, CacheEntry(json.dumps(each).encode(), time.time()))
        for key, each in results.items()
        if each.expires
    )


def _decoded(rows: list[Any], pages: dict[Name, str], expires: float) -> ResolvedSet:
    resolutions = [
        Resolution([*map(Choice._make, chosen)], [*map(Choice._make, passed_over)], *rest)
        for chosen, passed_over, *rest in rows
    ]
    return ResolvedSet(resolutions, pages, expires)
