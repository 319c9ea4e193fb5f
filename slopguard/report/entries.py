"""A report as one list, what needs action first. Text here is raw: each format escapes it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from slopguard.core.model import Change, Level, Location, Package, Problem, Report
from slopguard.report import wording
from slopguard.report.advice import MEND, advice_for, labelled
from slopguard.report.wording import UNREADABLE_TARGET, WORDS, is_news, is_open

_URGENCY = {change: place for place, change in enumerate((*WORDS, None))}

NO_FILE = ("<command line>", "<stdin>", "")


class Point(NamedTuple):
    level: Level
    rule: str
    message: str
    places: tuple[Location | Problem, ...]
    change: Change | None


class ReportItem(NamedTuple):
    """One package of one target, or one problem. Its level is pass if nothing of it is open."""

    subject: str
    target: str
    change: Change | None
    level: Level
    points: tuple[Point, ...]
    notes: tuple[str, ...] = ()
    guess: str = ""
    advice: tuple[tuple[str, str], ...] = ()
    """Each step with its label."""
    is_package: bool = True

    @property
    def places(self) -> list[Location | Problem]:
        return list(dict.fromkeys(at for point in self.points for at in point.places))

    @property
    def is_whole_target(self) -> bool:
        return any(point.rule == UNREADABLE_TARGET for point in self.points)

    @property
    def status(self) -> str:
        return "resolved" if self.change == "resolved" else self.level.value


def entries(report: Report) -> list[ReportItem]:
    found = [entry for package in report.packages for entry in _of_package(package)]
    found += map(_of_problem, report.problems)
    return sorted(found, key=lambda e: (-e.level.severity, _URGENCY[e.change], e.target, e.subject))


def worth_telling(report: Report, verbose: bool) -> list[ReportItem]:
    """A target that was not read is told on every run: its silence would look like good news."""
    found = entries(report)
    return [each for each in found if verbose or each.change != "unchanged" or each.is_whole_target]


def by_target(ordered: Iterable[ReportItem]) -> dict[str, list[ReportItem]]:
    """Each target stands where its most urgent entry does."""
    groups: dict[str, list[ReportItem]] = defaultdict(list)
    for entry in ordered:
        groups[entry.target].append(entry)
    return groups


def _of_package(package: Package) -> Iterator[ReportItem]:
    target = package.target or ""
    if findings := wording.shown(package):
        points = tuple(
            Point(
                finding.level,
                finding.rule,
                wording.about(package, finding),
                tuple(wording.places(package, finding)),
                finding.change,
            )
            for finding in findings
        )
        change = "unchanged" if package.change == "resolved" else package.change
        guess, advice = wording.guess(package), labelled(advice_for(package, findings))
        code = (line for finding in findings for line in wording.lines_in_question(finding))
        notes = (*code, *(f"via {chain}" for chain in wording.chains(package)), *package.notes)
        yield ReportItem(
            package.name, target, change, points[0].level, points, notes, guess, advice
        )
    elif is_news(package):
        point = Point(Level.PASS, "", f"{package.name} passes", package.locations, package.change)
        yield ReportItem(package.name, target, package.change, Level.PASS, (point,), package.notes)
    if package.resolved:
        points = tuple(
            Point(Level.PASS, gone.rule, f"was: {gone.message}", (), "resolved")
            for gone in package.resolved
        )
        yield ReportItem(package.name, target, "resolved", Level.PASS, points)


def _of_problem(problem: Problem) -> ReportItem:
    level = problem.level if is_open(problem) else Level.PASS
    point = Point(level, problem.rule, problem.message, (problem,), problem.change)
    advice = () if level in (Level.WARN, Level.PASS) else labelled([MEND])
    target = problem.target or ""
    subject = "whole repository" if problem.rule == UNREADABLE_TARGET else problem.path
    return ReportItem(
        subject, target, problem.change, level, (point,), advice=advice, is_package=False
    )


def region(at: Location | Problem) -> tuple[int, int, int]:
    """The line, the first column, and the column after the last."""
    # A notebook's lines count within a cell, which a code host does not know.
    if at.cell or at.line < 1:
        return 1, 1, 2
    column = max(at.column, 1)
    return at.line, column, column + max(at.length if isinstance(at, Location) else 1, 1)


class RepositoryPaths:
    """Turns a scan's paths, which start at the working folder, into the repository's."""

    def __init__(self) -> None:
        self._here = Path(os.path.realpath(os.curdir))
        self._top = _work_tree(self._here)
        self._known: dict[str, str] = {}

    def of(self, path: str) -> str:
        """Absolute only for a file outside both the working folder and any repository."""
        if path in NO_FILE or "\0" in path or "://" in path:
            return path
        if path not in self._known:
            self._known[path] = self._resolved(Path(os.path.realpath(path)))
        return self._known[path]

    def _resolved(self, real: Path) -> str:
        if self._top and real.is_relative_to(self._top):
            return real.relative_to(self._top).as_posix()
        top = _work_tree(real.parent) or self._here
        return (real.relative_to(top) if real.is_relative_to(top) else real).as_posix()


def _work_tree(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if os.path.exists(top / ".git")), None)
