"""The order and the sentences that all formats share. Nothing here is escaped."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TextIO

from slopguard.core.model import (
    REFUSED,
    Change,
    Coverage,
    Finding,
    Level,
    Location,
    Package,
    Problem,
    Report,
    gravest_first,
    place_order,
)
from slopguard.core.text import chain_of, count, disarm, listed, printable, redact

BOLD, BLUE = "1", "1;34"
LEVEL_COLOURS = {
    Level.BLOCK: "1;31",
    Level.UNVERIFIED: "1;35",
    Level.WARN: "1;33",
    Level.PASS: "1;32",
}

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

# Coding agents set these for their commands, to which some give a terminal.
_AGENT_VARIABLES = (
    *("AI_AGENT", "AGENT", "CLAUDECODE", "CODEX_THREAD_ID", "CURSOR_AGENT", "GEMINI_CLI"),
    "COPILOT_AGENT_SESSION_ID",
)

_LINES_SHOWN = 6
_CHAINS_SHOWN = 3
_OUTCOMES = {
    Level.BLOCK: "blocked",
    Level.UNVERIFIED: "unverified",
    Level.WARN: "with warnings",
    Level.PASS: "passed",
}


def clean(text: str) -> str:
    return disarm(printable(redact(text)))


def quotable(text: str) -> str:
    """For an uploader's code. It is public, and `token = exec(...)` must not hide behind a mask."""
    return disarm(printable(text))


def clipped(text: str, limit: int = 600) -> str:
    """Cleaned first: half an address is no longer recognised."""
    text = clean(text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


class Pen(NamedTuple):
    colour: bool
    encoding: str
    for_a_person: bool = False
    """Only a person is shown an uploader's code, which may be written to instruct a model."""

    @classmethod
    def of(cls, stream: TextIO) -> Pen:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        is_agent = any(map(os.environ.get, _AGENT_VARIABLES))
        return cls(_wants_colour(stream), encoding, stream.isatty() and not is_agent)

    def fit(self, text: str) -> str:
        """Replace what the stream cannot encode, one character for one."""
        return text.encode(self.encoding, "replace").decode(self.encoding, "replace")

    def paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and text else text


def _wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    # The old Windows console shows escape codes as text.
    capable = os.name != "nt" or "WT_SESSION" in os.environ or "TERM" in os.environ
    return capable and stream.isatty() and os.environ.get("TERM") != "dumb"


def write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    stream.write(Pen.of(stream).fit("".join(f"{line}\n" for line in lines)))


def is_watch(report: Report) -> bool:
    return bool(report.targets or report.passes)


def is_news(item: Package | Problem | Finding) -> bool:
    return item.change not in (None, "unchanged", "resolved")


def is_open(problem: Problem) -> bool:
    return problem.change != "resolved"


def shown(package: Package) -> list[Finding]:
    return gravest_first(each for each in package.findings if each.level is not Level.PASS)


def places(package: Package, finding: Finding) -> list[Location]:
    """Declarations first: that is where a name gets corrected."""
    distinct = dict.fromkeys(finding.locations or package.locations)
    return sorted(distinct, key=lambda at: (at.kind == "import", place_order(at)))


def position(at: Location | Problem) -> str:
    cell = f":cell {at.cell}" if at.cell else ""
    return clean(at.path) + cell + (f":{at.line}:{at.column}" if at.line else "")


def about(package: Package, finding: Finding) -> str:
    words = (word.strip("`'\",:;.()") for word in finding.message.split())
    return finding.message if package.name in words else f"{package.name}: {finding.message}"


def lines_in_question(finding: Finding, *, for_a_person: bool = False) -> list[str]:
    """What the archive does, or hides. Only a person gets its code, and its paths in full."""
    if not finding.readings:
        return []
    from slopguard.core.behaviour import describe, plain_path  # Few reports have any.

    shown: Callable[[str], str] = str if for_a_person else plain_path
    lines = [
        describe(act, shown) + (f": {act.text.strip()}" if act.text and for_a_person else "")
        for each in finding.readings
        for act in each.acts
    ]
    unread = (part for each in finding.readings for part in each.unread)
    lines = lines or [f"{shown(path) if path else 'the archive'}: {why}" for path, why in unread]
    lines = list(dict.fromkeys(map(quotable, lines)))
    more = len(lines) - _LINES_SHOWN
    return lines[:_LINES_SHOWN] + [f"and {more} more"] * (more > 0)


def chains(package: Package) -> list[str]:
    return [chain_of(chain) for chain in package.chains[:_CHAINS_SHOWN]]


def guess(package: Package) -> str:
    return f"did you mean {' or '.join(package.suggestions[:3])}?" if package.suggestions else ""


def nothing_to_do(report: Report) -> str:
    if report.packages or report.problems or report.files or is_watch(report):
        return ""
    if report.not_judged is not None:
        return "nothing to judge: no release from an index is installed there"
    if report.files is None:
        return "nothing to check: no package was named"
    return "nothing to scan: no manifests, Python files, scripts or documents were found"


def summary(report: Report) -> str:
    parts = [_watch_summary(report)] if is_watch(report) else _scan_summary(report)
    if report.deep:
        parts.append(_deep_summary(report.deep))
    if report.approved:
        parts.append(f"{report.approved} approved")
    if report.ignored:
        parts.append(f"{count(report.ignored, 'finding')} ignored by comments")
    if report.baselined:
        parts.append(f"{count(report.baselined, 'finding')} accepted by the baseline")
    if line := observed(report.packages):
        parts.append(line)
    return nothing_to_do(report) or "; ".join(parts)


def _watch_summary(report: Report) -> str:
    changes = Counter(package.change for package in report.packages if is_news(package))
    changes.update(problem.change for problem in report.problems if problem.change)
    changes["resolved"] += sum(bool(package.resolved) for package in report.packages)
    del changes["unchanged"]
    news = ", ".join(f"{changes[key]} {word}" for key, word in WORDS.items() if changes[key])
    verdicts = Counter(package.verdict for package in report.packages)
    counts = {word: verdicts[level] for level, word in _OUTCOMES.items() if level is not Level.PASS}
    counts["could not be read"] = sum(map(is_open, report.problems))
    still_open = ", ".join(f"{number} {word}" for word, number in counts.items() if number)
    scope = "1 repository" if len(report.targets) == 1 else f"{len(report.targets)} repositories"
    if report.not_judged is not None:  # Some are environments, images or lists.
        scope = count(len(report.targets), "target")
    names = count(len({package.name for package in report.packages if package.locations}), "name")
    return f"{scope}, {names}: {news or 'no changes'}; open: {still_open or 'nothing'}"


def _deep_summary(deep: Coverage) -> str:
    unchecked = f", {deep.unchecked} unchecked" if deep.unchecked else ""
    counts = f"{deep.present} present, {deep.absent} absent, {deep.cannot_tell} cannot tell"
    return f"modules and names: {counts}{unchecked}"


def _scan_summary(report: Report) -> list[str]:
    verdicts = Counter(package.verdict for package in report.packages)
    counts = [f"{verdicts[level]} {word}" for level, word in _OUTCOMES.items() if verdicts[level]]
    scope = count(len(report.packages), "package") if counts else "no third-party packages"
    if report.files is not None:
        scope += f" in {count(report.files, 'file')}"
    parts = [f"{scope}: {', '.join(counts)}" if counts else scope]
    if unread := sum(each.rule != "unresolved" for each in report.problems):
        parts.append(f"{count(unread, 'place')} could not be read")
    if unread < len(report.problems):
        parts.append("some dependencies were not checked")
    return parts


def decided_by_project(packages: Iterable[Package]) -> str:
    """One line on what a project's own settings have decided in an install. Empty if nothing."""
    names: dict[tuple[str, bool], dict[str, None]] = {}
    for each in packages:
        if each.decided_by:
            names.setdefault((each.decided_by, each.verdict in REFUSED), {})[each.name] = None
    return "; ".join(
        f"the project's {file} refuses {listed(list(group))}, which your own settings allow"
        if is_refused
        else f"the project's {file} allows {listed(list(group))}, which your own settings refuse"
        for (file, is_refused), group in names.items()
    )


def observed(packages: Iterable[Package]) -> str:
    """One line on what observe mode has let through. Empty if nothing."""
    names: dict[str, dict[str, None]] = {"would-refuse": {}, "would-hold": {}}
    for each in packages:
        rules = [finding.rule for finding in each.findings if finding.observed == each.observed]
        if each.observed in names:
            names[each.observed][f"{each.name} ({rules[0]})"] = None
    clauses = [
        f"{what.replace('-', ' ')} {listed(list(names[what]))}" for what in names if names[what]
    ]
    return f"observe mode: the policy {', and '.join(clauses)}" if clauses else ""
