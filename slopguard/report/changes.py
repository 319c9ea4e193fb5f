"""What a run of `watch` found different from the last one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from slopguard.core.model import Change, Finding, Level, Package, Problem, Report
from slopguard.core.phrases import count

UNREADABLE_TARGET = "unreadable-target"

# The most urgent first.
WORDS: Mapping[Change, str] = {
    "registered": "now registered",
    "quarantined": "now quarantined",
    "new-owners": "new owners",
    "new": "new",
    "unchanged": "unchanged",
    "resolved": "resolved",
}


def is_pass(report: Report) -> bool:
    return bool(report.targets or report.passes)


def is_news(item: Package | Problem | Finding) -> bool:
    return item.change not in (None, "unchanged", "resolved")


def is_open(problem: Problem) -> bool:
    return problem.change != "resolved"


def summarise_pass(report: Report) -> str:
    changes = Counter(package.change for package in report.packages if is_news(package))
    changes.update(problem.change for problem in report.problems if problem.change)
    changes["resolved"] += sum(bool(package.resolved) for package in report.packages)
    del changes["unchanged"]
    news = ", ".join(f"{changes[key]} {word}" for key, word in WORDS.items() if changes[key])
    verdicts = Counter(package.verdict for package in report.packages)
    counts = {
        "blocked": verdicts[Level.BLOCK],
        "unverified": verdicts[Level.UNVERIFIED],
        "with warnings": verdicts[Level.WARN],
        "could not be read": sum(map(is_open, report.problems)),
    }
    standing = ", ".join(f"{number} {word}" for word, number in counts.items() if number)
    scope = "1 repository" if len(report.targets) == 1 else f"{len(report.targets)} repositories"
    if report.not_judged is not None:  # Some are environments, images or lists.
        scope = count(len(report.targets), "target")
    names = count(len({package.name for package in report.packages if package.locations}), "name")
    return f"{scope}, {names}: {news or 'no changes'}; open: {standing or 'nothing'}"
