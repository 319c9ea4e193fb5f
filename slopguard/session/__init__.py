"""Wires the parts together. Every front door asks its questions through a `Session`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from slopguard.core.inventory import Inventory
from slopguard.core.model import Answer, Explanation, Home, Name, Progress, Purpose, Report
from slopguard.core.settings import Settings
from slopguard.engine import check as stages
from slopguard.engine.baseline import Baseline
from slopguard.engine.judging import Judge
from slopguard.engine.policy import Policy
from slopguard.engine.reporting import explanation_of
from slopguard.evidence.gathering import Evidence
from slopguard.evidence.scope import Scope
from slopguard.index.discovery import Index

if TYPE_CHECKING:
    from slopguard.core.behaviour import ReleaseReading


class Session:
    """One run under one project's settings. Safe to share between threads."""

    def __init__(
        self,
        settings: Settings,
        purpose: Purpose = Purpose.SCAN,
        *,
        baseline: Baseline | None = None,
        evidence: Evidence | None = None,
        progress: Progress | None = None,
    ) -> None:
        """An `evidence` that is given is shared with other sessions, and outlives this one."""
        self.settings = settings
        self.evidence = evidence or Evidence(settings, progress)
        self.indexes = self.evidence.indexes
        self.scope = Scope(settings, purpose)
        self.judge = Judge(self.evidence, self.scope, Policy(settings, purpose, baseline))
        self._owns_evidence = evidence is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owns_evidence:
            self.evidence.close()

    def check(self, inventory: Inventory) -> Report:
        return self.check_in_full(inventory).report

    def check_in_full(self, inventory: Inventory) -> stages.Result:
        """The report, with the facts and the decision behind each of its packages."""
        if not inventory.programs:
            return stages.check(inventory, self.judge)
        from slopguard.deep import examine_contents  # Slow to load, and seldom wanted.

        return stages.check(inventory, self.judge, examine_contents)

    def resolve_imports(self, inventory: Inventory) -> Inventory:
        """The stage of `check` that asks the declared projects' wheels about unknown imports."""
        return stages.resolve_imports(inventory, self.judge)

    def explain(self, name: Name, specifier: str = "", *, contents: bool = False) -> Explanation:
        reading = self.contents(name, specifier) if contents else None
        return replace(explanation_of(name, specifier, self.judge), contents=reading)

    def contents(
        self, name: Name, specifier: str = "", filenames: tuple[str, ...] = ()
    ) -> ReleaseReading:
        """Only at a person's request: it fetches the files of a project that may be blocked."""
        from slopguard.engine.contents import contents_of

        self.refresh(name)  # It may have been quarantined since.
        return contents_of(name, specifier, self.judge, filenames=filenames)

    def answer(self, name: Name) -> Answer:
        """The reference index's word on the name. A private name is not asked about."""
        return self.judge.answer(name)

    def is_private(self, name: Name) -> bool:
        return self.scope.is_private(name)

    def homes(self, name: Name) -> tuple[Home, ...]:
        """The trusted indexes that have the name, other than mirrors."""
        return self.evidence.homes(name, self.scope)

    def is_mirror(self, index: Index) -> bool:
        """Whether the index serves public projects. The reference index does."""
        return self.evidence.disclosure.is_mirror(index)

    def prefetch(self, names: Iterable[Name]) -> None:
        """Start looking the names up, so that a later `check` waits less."""
        self.evidence.prefetch(names, self.scope)

    def required_by(self, names: Iterable[Name]) -> set[Name]:
        """What the newest releases of these public projects require, under any marker."""
        projects = (each.project for each in self.evidence.current(names, self.scope).values())
        return {name for each in projects if each and each.latest for name in each.latest.requires}

    def refresh(self, name: Name) -> None:
        """Drop the cached answer, on a sign that the project has changed."""
        if not self.is_private(name):
            self.evidence.refresh(self.indexes.reference, [name], self.scope)

    def is_unchanged(self, name: Name) -> bool:
        return self.evidence.is_unchanged(name, self.scope)
