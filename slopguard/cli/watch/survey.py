"""Reads every target, asks about all their names together, and judges each by its own settings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slopguard.cli.watch.changes import Standing
from slopguard.cli.watch.clones import Clones
from slopguard.cli.watch.targets import Target
from slopguard.collect.changes.comments import without_comments
from slopguard.collect.scanning import Inventory, take_inventory
from slopguard.core.errors import UsageError
from slopguard.core.model import Answer, Location, Name, Outcome, Report
from slopguard.core.settings import Settings
from slopguard.core.sources import comes_from_index
from slopguard.engine.check import Engine
from slopguard.engine.sameness import Sources
from slopguard.evidence.index.discovery import Indexes
from slopguard.evidence.index.shared import LookupsView, SharedLookups
from slopguard.session.scanning import judge
from slopguard.store.disk import UnreadableError, cause, display

_FETCHES_AT_ONCE = 8
# The `timeout` setting is for one batch.
_BATCH = 200


class Judged(NamedTuple):
    report: Report
    """Its paths are relative to the target."""
    standings: dict[Name, Standing]


class Configuration(NamedTuple):
    load: Callable[..., Settings]
    """`load_settings`, with the command line's flags."""
    of_targets: bool
    """Whether a target's own settings and ignore comments count."""


class _Read(NamedTuple):
    folder: Path
    settings: Settings
    found: Inventory


class Survey:
    def __init__(
        self,
        settings: Settings,
        indexes: Indexes,
        configuration: Configuration,
        clones: Clones,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        self._offline = settings.offline
        self._indexes = indexes
        self._configuration = configuration
        self._clones = clones
        self._lookups = SharedLookups(settings, progress)

    def run(self, targets: Sequence[Target]) -> Iterator[tuple[Target, Judged | str]]:
        """Each target with its report, or with why it has none."""
        with closing(self._lookups):
            readings = self._read_all(targets)
            self._ask([each for each in readings if isinstance(each, _Read)])
            for target, read in zip(targets, readings, strict=True):
                try:
                    judged = read if isinstance(read, str) else self._judge(read, not target.folder)
                except Exception as error:
                    judged = _fault(error)
                yield target, judged

    def _read_all(self, targets: Sequence[Target]) -> list[_Read | str]:
        readings: list[_Read | str] = []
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

    def _read(self, folder: Path) -> _Read:
        # A volume that is not mounted looks like this, and must not resolve anything.
        if not os.listdir(folder):
            raise UnreadableError("the folder is empty")
        load, trusted = self._configuration
        settings = load(folder, project=trusted)
        found = take_inventory([str(folder)], settings)
        return _Read(folder, settings, found if trusted else without_comments(found))

    def _ask(self, readings: Sequence[_Read], *, settled: bool = False) -> None:
        """Cached answers are confirmed too: a quarantine must not wait for one to expire."""
        public: set[Name] = set()
        private: set[Name] = set()
        for _, settings, found in readings:
            is_private = LookupsView(self._lookups, settings).is_private
            # A declared project's wheel may settle a guess, whose name is then nobody's business.
            named = (each for each in found.references if settled or not each.guessed)
            for name in {each.name for each in named if comes_from_index(each)}:
                (private if is_private(name) else public).add(name)
        trusted = self._indexes.trusted
        for lookups, names, indexes in (
            (self._lookups.public, public, (self._indexes.reference, *trusted)),
            (self._lookups.private, private, trusted),
        ):
            ordered = sorted(names)
            for index in indexes:
                for start in range(0, len(ordered), _BATCH):
                    age = None if self._offline else self._lookups.age
                    lookups.projects(index, ordered[start : start + _BATCH], max_age=age)

    def _judge(self, read: _Read, is_clone: bool) -> Judged:
        folder, settings, found = read
        view = LookupsView(self._lookups, settings)
        with Engine(settings, lookups=view) as engine:
            settled, _ = engine.settle(found.references, found.context, found.own)
            guesses = [each for each in settled if each.guessed]
            self._ask([read._replace(found=Inventory(guesses))], settled=True)
            report = judge(found, engine)
        if is_clone and os.path.lexists(folder / ".gitmodules"):
            note = "Submodules were not fetched: list them as targets."
            report = replace(report, notes=(*report.notes, note))
        sources = Sources(found.references)
        standings = {
            each.name: self._standing(view.heard.get(each.name, {}))._replace(
                extras_unread=each.name in view.undescribed,
                sources=sources.of(each.name, each.findings),
            )
            for each in report.packages
        }
        for name in standings.keys() & {each.name for each in guesses if each.doubt}:
            standings[name] = standings[name]._replace(doubtful=True)
        return Judged(_Rebase(folder).report(report), standings)

    def _standing(self, answers: Mapping[str, Answer]) -> Standing:
        answer = answers.get(self._indexes.reference.url, Answer(Outcome.UNKNOWN))
        project = answer.project
        holders = ""
        if project and project.owners is not None:
            holders = " ".join((f"{project.organisation or ''}:", *project.owners))
        return Standing(
            found=project is not None and not answer.reason,
            missing=answer.outcome is Outcome.ABSENT,
            holders=holders,
            doubtful=any(
                each.reason or (each.project and each.project.details_error)
                for each in answers.values()
            ),
        )


def _fault(error: Exception) -> str:
    """Whatever one target does to slopguard, the others are still watched."""
    if isinstance(error, UnreadableError | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return cause(error)
    return f"slopguard failed on it ({type(error).__name__}); `slopguard scan` there shows more"


class _Rebase:
    """Git dates and approvals need paths from the working folder; a pass reports the target's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spellings = (f"{folder}{os.sep}", f"{display(folder)}/")
        self._paths: dict[str, str] = {}

    def report(self, report: Report) -> Report:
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
        return replace(report, packages=packages, problems=problems)

    def text(self, message: str) -> str:
        for prefix in self._spellings:
            if prefix in message:
                message = re.sub(rf"(?<![^\s(]){re.escape(prefix)}", "", message)
        return message

    def _places(self, locations: Sequence[Location]) -> tuple[Location, ...]:
        return tuple(replace(at, path=self._path(at.path)) for at in locations)

    def _path(self, path: str) -> str:
        if path not in self._paths:
            try:
                self._paths[path] = os.path.relpath(path, self._folder).replace(os.sep, "/")
            except ValueError:  # Another drive.
                self._paths[path] = path
        return self._paths[path]
