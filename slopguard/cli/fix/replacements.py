"""Which names to replace with which, each checked through the engine first."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from slopguard.core.inventory import Inventory
from slopguard.core.model import Import, Level, Mention, Name, Package, Report, normalise
from slopguard.core.values import value
from slopguard.evidence.names.wrong_name import find_wrong_name
from slopguard.session import Session
from slopguard.store.catalogue import catalogue

LOCKED = "a lock is never edited: mend the manifest, then lock again"
# There the name is also that of the program to start.
_RUNS_IT = re.compile(r"\b(?:uvx|(?:pipx|tool)\s++run)\b|\.jsonc?\n")


@value
class Replacement:
    mention: Mention
    name: Name
    certain: bool


@value
class Left:
    """A name that has a likely replacement, which cannot be made."""

    mention: Mention
    reason: str


def choose(
    report: Report, mentions: Sequence[Mention], session: Session
) -> Iterator[Replacement | Left]:
    packages = {package.name: package for package in report.packages if package.suggestions}
    for mention in mentions:
        package = packages.get(mention.name)
        if package is None or mention.url or not _is_doubted(package, mention):
            continue
        name, certain = _meant(package)
        at = mention.location
        if at.kind == "lock":
            yield Left(mention, LOCKED)
        elif isinstance(mention, Import):
            yield Left(mention, f"an import needs its code rewritten; {name} may be meant")
        elif fault := _fault(replace(mention, name=name, ignores=frozenset()), session):
            yield Left(mention, f"{name} may be meant, but {fault}")
        else:
            runs_it = at.kind == "command" and _RUNS_IT.search(f"{at.path}\n{at.text}")
            yield Replacement(mention, name, certain and not runs_it)


def _is_doubted(package: Package, mention: Mention) -> bool:
    """A project that only gets a warning on its age is no mistake to correct."""
    return any(
        mention.location in finding.locations
        and (finding.level is Level.BLOCK or finding.rule in ("wrong-name", "lookalike"))
        for finding in package.findings
    )


def _meant(package: Package) -> tuple[Name, bool]:
    name, wrong = package.suggestions[0], find_wrong_name(package.name)
    if wrong is None or wrong.meant != name:
        return name, False
    providers = {
        each.project
        for each in catalogue().importable_as(package.name)
        if normalise(each.module) == package.name
    }
    return name, wrong.kind == "mix-up" or (wrong.kind == "import" and providers == {name})


def _fault(mention: Mention, session: Session) -> str | None:
    # A ranked project passes an outage, but with its version unchecked.
    answer = session.answer(mention.name)
    if answer.project is None and answer.reason:
        return f"it could not be checked: {answer.reason}"
    (package,) = session.check(Inventory([mention])).packages
    faults = (
        finding.message
        for finding in package.findings
        if finding.level is not Level.WARN or finding.rule in ("unknown-extra", "yanked")
    )
    return next(faults, None)
