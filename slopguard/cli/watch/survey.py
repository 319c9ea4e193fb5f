"""Reads every target, asks about all their names together, and judges each by its own settings."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slopguard.audit import count_not_judged, inventory_of, read_targets
from slopguard.cli.watch.changes import IndexState
from slopguard.cli.watch.clones import Clones
from slopguard.cli.watch.targets import WatchTarget
from slopguard.collect.self_approval import without_comments
from slopguard.core import model
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory, comes_from_index
from slopguard.core.settings import Settings
from slopguard.engine.baseline import Baseline, foreign_sources
from slopguard.engine.policy import Policy
from slopguard.evidence.gathering import Evidence
from slopguard.evidence.scope import Scope
from slopguard.session import Session
from slopguard.session.scanning import ScanOptions, baseline_for, inventory_to_scan
from slopguard.store.disk import UnreadableError, cause, display

_FETCHES_AT_ONCE = 8


class TargetResult(NamedTuple):
    report: model.Report
    """Its paths are relative to the target."""
    index_states: dict[model.Name, IndexState]
    policy: Policy


class _ReadTarget(NamedTuple):
    folder: Path
    settings: Settings
    found: Inventory
    baseline: Baseline
    not_judged: tuple[tuple[str, int], ...] | None = None
    """As in a report: None for a repository."""


class TargetScanner:
    def __init__(
        self,
        settings: Settings,
        load: Callable[..., Settings],
        clones: Clones,
        progress: model.Progress | None,
        *,
        no_config: bool,
    ) -> None:
        """`load` is `load_settings`, with the command line's flags."""
        self._settings = settings
        self._load = load
        self._no_config = no_config
        self._clones = clones
        self._started = time.time()
        # How an index is asked follows the user's settings, and no target's.
        self._evidence = Evidence(
            replace(settings, index_dates=True, cache_miss_minutes=0), progress
        )

    def run(
        self, targets: Sequence[WatchTarget]
    ) -> Iterator[tuple[WatchTarget, TargetResult | str]]:
        """Each target with its report, or with why it has none."""
        with closing(self._evidence):
            readings = self._read_all(targets)
            self._confirm_declared([each for each in readings if isinstance(each, _ReadTarget)])
            for target, read in zip(targets, readings, strict=True):
                if isinstance(read, str):
                    yield target, read
                    continue
                result: TargetResult | str
                try:
                    result = self._judge(read, is_clone=bool(target.address))
                except Exception as error:
                    result = _fault(error)
                yield target, result

    def _read_all(self, targets: Sequence[WatchTarget]) -> list[_ReadTarget | str]:
        readings: list[_ReadTarget | str] = []
        pool = ThreadPoolExecutor(_FETCHES_AT_ONCE)
        try:
            fetches = {
                each.key: pool.submit(self._clones.refresh, each.key, each.address)
                for each in targets
                if each.address
            }
            for target in targets:
                folder = None
                try:
                    if target.fault:
                        raise UnreadableError(target.fault)
                    if path := target.installed:
                        folder = path if os.path.isdir(path) else path.parent
                        readings.append(self._read_installed(path, folder))
                    else:
                        folder = target.folder or fetches[target.key].result()
                        readings.append(self._read(folder))
                except Exception as error:
                    fault = _fault(error)
                    readings.append(_Rebase(folder).text(fault) if folder else fault)
        finally:
            self._clones.stop()
            pool.shutdown(cancel_futures=True)
        self._clones.sweep()
        return readings

    def _read(self, folder: Path) -> _ReadTarget:
        # A volume that is not mounted looks like this, and must not resolve anything.
        if not os.listdir(folder):
            raise UnreadableError("the folder is empty")
        settings = self._load(folder, project=not self._no_config)
        found = inventory_to_scan([str(folder)], settings)
        baseline = baseline_for(settings, ScanOptions(no_config=self._no_config))
        return _ReadTarget(
            folder, settings, without_comments(found) if self._no_config else found, baseline
        )

    def _read_installed(self, path: Path, folder: Path) -> _ReadTarget:
        """Under the user's settings: any inside the target cannot be trusted."""
        installed = read_targets([str(path)])
        if installed.problems and not installed.releases:
            first = installed.problems[0]
            line = f"line {first.line}: " if first.line else ""
            raise UnreadableError(line + first.message)
        baseline = baseline_for(self._settings, ScanOptions(no_config=True))
        found = inventory_of(installed)
        return _ReadTarget(folder, self._settings, found, baseline, count_not_judged(installed))

    def _confirm_declared(self, readings: Sequence[_ReadTarget]) -> None:
        """All targets' names together. Guessed imports wait: a wheel may provide them."""
        groups: dict[tuple[str, ...], tuple[Settings, list[model.Mention]]] = {}
        for read in readings:
            _, mentions = groups.setdefault(read.settings.private, (read.settings, []))
            mentions += (each for each in read.found.mentions if not model.is_guess(each))
        for settings, mentions in groups.values():
            self._confirm(mentions, Scope(settings))

    def _confirm(self, mentions: Sequence[model.Mention], scope: Scope) -> None:
        """Cached answers are confirmed too: a quarantine must not wait for one to expire."""
        names = sorted({each.name for each in mentions if comes_from_index(each)})
        public = [name for name in names if not scope.is_private(name)]
        indexes = self._evidence.indexes
        asked = [*((index, names) for index in indexes.trusted), (indexes.reference, public)]
        for index, wanted in asked:
            age = None if self._settings.offline else time.time() - self._started
            self._evidence.answers(index, wanted, scope, max_age=age)

    def _judge(self, read: _ReadTarget, is_clone: bool) -> TargetResult:
        folder, settings, found, baseline, not_judged = read
        session = Session(settings, baseline=baseline, evidence=self._evidence)
        session.scope.started = self._started  # What this run has heard need not be asked again.
        guesses = model.guesses_among(session.resolve_imports(found).mentions)
        self._confirm([each for each in guesses if not each.confidential], session.scope)
        report, judged = session.check_in_full(found)
        # Dependencies are known only now, and a fresh answer on one may lead to others.
        confirmed = {each.name for each in found.mentions}
        while new := {each.name for each in report.packages if each.chains} - confirmed:
            self._confirm([judged[name].case.mentions[0] for name in new], session.scope)
            confirmed |= new
            report, judged = session.check_in_full(found)
        if is_clone and os.path.lexists(folder / ".gitmodules"):
            note = "Submodules were not fetched: list them as targets."
            report = replace(report, notes=(*report.notes, note))
        accepted_missing = {each.name for each in baseline.entries if each.absent}
        index_states = {
            each.name: self._index_state(judged[each.name].case.facts)._replace(
                sources=tuple(sorted(foreign_sources(judged[each.name].case, each.findings))),
                accepted_missing=each.name in accepted_missing,
            )
            for each in report.packages
        }
        for name in index_states.keys() & {each.name for each in guesses if each.doubt}:
            index_states[name] = index_states[name]._replace(doubtful=True)
        report = replace(report, not_judged=not_judged)
        return TargetResult(_Rebase(folder).report(report), index_states, session.judge.policy)

    def _index_state(self, facts: model.Facts) -> IndexState:
        answer = facts.answer or model.Answer(model.Outcome.UNKNOWN)
        project = answer.project
        holders = ""
        if project and project.owners is not None:
            holders = " ".join((f"{project.organisation or ''}:", *project.owners))
        return IndexState(
            found=project is not None and not answer.reason,
            missing=answer.outcome is model.Outcome.ABSENT,
            holders=holders,
            doubtful=any(
                each.reason or (each.project and each.project.details_error)
                for each in filter(None, (facts.answer, facts.trusted_answer))
            ),
            extras_unread=None in facts.metadata.values(),
        )


def _fault(error: Exception) -> str:
    """Whatever one target does to slopguard, the others are still watched."""
    if isinstance(error, UnreadableError | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return cause(error)
    return f"slopguard failed on it ({type(error).__name__}); `scan` or `audit` there shows more"


class _Rebase:
    """Makes a report's paths relative to the target. Judging needs them from the working folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spellings = (f"{folder}{os.sep}", f"{display(folder)}/")
        self._paths: dict[str, str] = {}

    def report(self, report: model.Report) -> model.Report:
        packages = tuple(
            replace(
                package,
                locations=self._places(package.locations),
                findings=tuple(
                    replace(f, message=self.text(f.message), locations=self._places(f.locations))
                    for f in package.findings
                ),
            )
            for package in report.packages
        )
        problems = tuple(
            replace(each, path=self._path(each.path), message=self.text(each.message))
            for each in report.problems
        )
        notes = tuple(map(self.text, report.notes))
        return replace(report, packages=packages, problems=problems, notes=notes)

    def text(self, message: str) -> str:
        for prefix in self._spellings:
            if prefix in message:
                message = re.sub(rf"(?<![^\s(]){re.escape(prefix)}", "", message)
        return message

    def _places(self, locations: Sequence[model.Location]) -> tuple[model.Location, ...]:
        return tuple(replace(at, path=self._path(at.path)) for at in locations)

    def _path(self, path: str) -> str:
        if path not in self._paths:
            try:
                self._paths[path] = os.path.relpath(path, self._folder).replace(os.sep, "/")
            except ValueError:  # Another drive.
                self._paths[path] = path
        return self._paths[path]
