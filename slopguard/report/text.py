"""The report for people, laid out like a compiler's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from slopguard.model import Finding, Level, Location, Package, Problem, Report
from slopguard.report.advice import next_step
from slopguard.report.excerpt import excerpt
from slopguard.report.style import BLUE, BOLD, LEVEL_COLOURS, Pen, clean, counted

_FOLD_FROM = 3
_PLACES_SHOWN = 3
_NAMES_SHOWN = 12
_OUTCOMES = {
    Level.BLOCK: "blocked",
    Level.UNVERIFIED: "unverified",
    Level.WARN: "with warnings",
    Level.PASS: "passed",
}


def write_text(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    pen = Pen.of(stream)
    for problem in sorted(report.problems, key=lambda p: (p.path, p.cell or 0, p.line, p.column)):
        _write(stream, pen, [*_problem(problem, pen), ""])
    write_findings(report.packages, stream, fold=not verbose)
    if verbose:
        _write(stream, pen, _passes(report.packages, pen))
    _write(stream, pen, [f"{pen.paint('note', BOLD)}: {clean(note)}" for note in report.notes])
    _write(stream, pen, [_summary(report, pen)])


def write_findings(packages: Iterable[Package], stream: TextIO, *, fold: bool = True) -> None:
    pen = Pen.of(stream)
    flagged = sorted((package for package in packages if _shown(package)), key=_order)
    alike: dict[tuple[Level, str], list[Package]] = defaultdict(list)
    for package in flagged:
        first, *rest = _shown(package)
        if fold and first.rule == "unreachable" and not rest and not package.suggestions:
            alike[first.level, _predicate(package, first)].append(package)
    groups = [group for group in alike.values() if len(group) >= _FOLD_FROM]
    folded = {package.name for group in groups for package in group}
    for package in flagged:
        if package.name not in folded:
            _write(stream, pen, [*_package(package, pen), ""])
    for group in groups:
        _write(stream, pen, [*_folded(group, pen), ""])


def _write(stream: TextIO, pen: Pen, lines: Iterable[str]) -> None:
    stream.write(pen.fit("".join(f"{line}\n" for line in lines)))


def _shown(package: Package) -> list[Finding]:
    findings = [finding for finding in package.findings if finding.level is not Level.PASS]
    return sorted(findings, key=lambda finding: -finding.level.severity)


def _places(package: Package, finding: Finding) -> list[Location]:
    """Declarations first: that is where a name gets corrected."""
    places = dict.fromkeys(finding.locations or package.locations)
    return sorted(
        places, key=lambda at: (at.kind == "import", at.path, at.cell or 0, at.line, at.column)
    )


def _order(package: Package) -> tuple[list[tuple[str, int, int, int]], str]:
    first = _places(package, _shown(package)[0])[:1]
    return [(at.path, at.cell or 0, at.line, at.column) for at in first], package.name


def _position(at: Location | Problem) -> str:
    cell = f":cell {at.cell}" if at.cell else ""
    return clean(at.path) + cell + (f":{at.line}:{at.column}" if at.line else "")


def _heading(level: Level, rule: str, message: str, pen: Pen) -> str:
    label = pen.paint(f"{level}[{rule}]", LEVEL_COLOURS[level])
    return f"{label}: {pen.paint(clean(message), BOLD)}"


def _aside(label: str, text: str, margin: str, pen: Pen) -> str:
    return f"{margin} {pen.paint('=', BLUE)} {pen.paint(label, BOLD)}: {clean(text)}"


def _margin(line: int) -> str:
    return " " * max(len(str(line)), 2)


def _source(at: Location | Problem, length: int, level: Level, pen: Pen) -> Iterator[str]:
    margin = _margin(at.line)
    yield f"{margin}{pen.paint('-->', BLUE)} {_position(at)}"
    if at.text.strip():
        shown = excerpt(at.text, at.column, length, pen.fit)
        number = str(at.line or "").rjust(len(margin))
        underline = pen.paint("^" * shown.marked, LEVEL_COLOURS[level])
        yield f"{pen.paint(f'{number} |', BLUE)} {shown.line}"
        yield f"{margin} {pen.paint('|', BLUE)} {' ' * shown.indent}{underline}"


def _problem(problem: Problem, pen: Pen) -> Iterator[str]:
    yield _heading(problem.level, problem.rule, problem.message, pen)
    yield from _source(problem, 1, problem.level, pen)
    if problem.level is not Level.WARN:
        yield _aside("next", "mend this; it was not checked", _margin(problem.line), pen)


def _package(package: Package, pen: Pen) -> Iterator[str]:
    findings = _shown(package)
    # Findings about the same places share one excerpt.
    by_places: dict[tuple[Location, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        by_places[tuple(_places(package, finding))].append(finding)
    margin = _margin(0)
    for places, group in by_places.items():
        for finding in group:
            yield _heading(finding.level, finding.rule, _about(package, finding), pen)
        if places:
            margin = _margin(places[0].line)
            yield from _source(places[0], places[0].length, group[0].level, pen)
        if others := [_position(at) for at in places[1:]]:
            yield _aside("also at", _some(others, _PLACES_SHOWN), margin, pen)
    for note in package.notes:
        yield _aside("note", note, margin, pen)
    if package.suggestions:
        yield _aside("guess", f"did you mean {' or '.join(package.suggestions[:3])}?", margin, pen)
    yield _aside("next", next_step(findings, package.name), margin, pen)


def _about(package: Package, finding: Finding) -> str:
    words = (word.strip("`'\",:;.()") for word in finding.message.split())
    return finding.message if package.name in words else f"{package.name}: {finding.message}"


def _predicate(package: Package, finding: Finding) -> str:
    return finding.message.removeprefix(f"{package.name} ")


def _folded(group: Sequence[Package], pen: Pen) -> Iterator[str]:
    finding = _shown(group[0])[0]
    names = sorted(package.name for package in group)
    margin = _margin(0)
    message = f"{len(names)} packages {_predicate(group[0], finding)}"
    yield _heading(finding.level, finding.rule, message, pen)
    yield _aside("names", _some(names, _NAMES_SHOWN), margin, pen)
    yield _aside("next", next_step([finding], names[0]), margin, pen)


def _some(items: Sequence[str], limit: int) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def _passes(packages: Iterable[Package], pen: Pen) -> Iterator[str]:
    for package in sorted(packages, key=lambda package: package.name):
        if package.verdict is Level.PASS:
            notes = f" ({'; '.join(package.notes)})" if package.notes else ""
            yield f"{pen.paint('pass', LEVEL_COLOURS[Level.PASS])}: {clean(package.name + notes)}"


def _summary(report: Report, pen: Pen) -> str:
    if not report.packages and not report.problems:
        if report.files is None:
            return "nothing to check: no package was named"
        if report.files == 0:
            return "nothing to scan: no manifests, Python files, scripts or documents were found"
    verdicts = Counter(package.verdict for package in report.packages)
    counts = [f"{verdicts[level]} {word}" for level, word in _OUTCOMES.items() if verdicts[level]]
    scope = counted(len(report.packages), "package") if counts else "no third-party packages"
    if report.files is not None:
        scope += f" in {counted(report.files, 'file')}"
    parts = [f"{scope}: {', '.join(counts)}" if counts else scope]
    if report.problems:
        parts.append(f"{counted(len(report.problems), 'place')} could not be read")
    if report.approved:
        parts.append(f"{report.approved} approved")
    if report.ignored:
        parts.append(f"{counted(report.ignored, 'finding')} ignored by comments")
    return f"{pen.paint(report.verdict, LEVEL_COLOURS[report.verdict])}: {'; '.join(parts)}"
