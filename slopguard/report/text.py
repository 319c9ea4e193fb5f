"""The report for people, laid out like a compiler's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TextIO

from slopguard.core.installers import ANY_PROGRAM
from slopguard.core.model import Finding, Level, Location, Package, Problem, Report, place_order
from slopguard.core.text import disarm, listed, printable, redact, redact_variables
from slopguard.report import wording
from slopguard.report.advice import MEND, advice_for, labelled
from slopguard.report.wording import BLUE, BOLD, LEVEL_COLOURS, Pen, clean, write_lines

_MAX_CHARACTERS = 100
_MAX_MARKED = 60
_CUT = "..."
_INSTALLER = rf"\b(?:{ANY_PROGRAM})[\d.]*[ \"']"
_SEPARATOR = r"&&|\|\|| \| |; (?!(?:python|sys|os|platform|implementation)_)"

_FOLD_FROM = 3
_PLACES_SHOWN = 3
_NAMES_SHOWN = 12


def write_text(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    write_lines(stream, _report(report, Pen.of(stream), verbose))


def write_findings(report: Report, stream: TextIO, closing: str | None = None) -> None:
    """With no summary. The caller ends with the advice on the package named `closing`."""
    pen = Pen.of(stream)
    write_lines(stream, _problems(report.problems, pen, closing))
    write_lines(stream, _packages(report.packages, pen, True, closing))


def _report(report: Report, pen: Pen, verbose: bool) -> Iterator[str]:
    if wording.is_watch(report):
        yield from _changes(report, pen, verbose)
    else:
        yield from _problems(report.problems, pen)
        yield from _packages(report.packages, pen, fold=not verbose)
        if verbose:
            yield from _passes(report.packages, pen)
    yield from (f"{pen.paint('note', BOLD)}: {clean(note)}" for note in report.notes)
    summary = wording.summary(report)
    if not wording.nothing_to_do(report) and not wording.is_watch(report):
        summary = f"{pen.paint(report.verdict, LEVEL_COLOURS[report.verdict])}: {summary}"
    yield summary


def _changes(report: Report, pen: Pen, verbose: bool) -> Iterator[str]:
    """A target that was not read is shown every time: its silence would look like good news."""
    packages: dict[str, list[Package]] = defaultdict(list)
    problems: dict[str, list[Problem]] = defaultdict(list)
    for package in report.packages:
        if wording.is_news(package) or package.resolved or (verbose and wording.shown(package)):
            packages[package.target or ""].append(package)
    for problem in report.problems:
        if problem.change != "unchanged" or problem.rule == wording.UNREADABLE_TARGET or verbose:
            problems[problem.target or ""].append(problem)
    for target in sorted(packages.keys() | problems.keys()):
        if target:
            yield from (pen.paint(f"== {clean(target)}", BOLD), "")
        yield from _problems(filter(wording.is_open, problems[target]), pen)
        flagged = (package for package in packages[target] if verbose or wording.is_news(package))
        yield from _packages(flagged, pen, fold=not verbose)
        if lines := list(_without_findings(packages[target], problems[target], pen)):
            yield from (*lines, "")


def _without_findings(
    packages: Iterable[Package], problems: Iterable[Problem], pen: Pen
) -> Iterator[str]:
    resolved = pen.paint("resolved", LEVEL_COLOURS[Level.PASS])
    for package in sorted(packages, key=lambda package: package.name):
        if package.change and wording.is_news(package) and not wording.shown(package):
            change = pen.paint(wording.WORDS[package.change], BOLD)
            yield f"{change}: {clean(package.name)}, which passes"
        if rules := ", ".join(sorted({finding.rule for finding in package.resolved})):
            yield f"{resolved}: {clean(f'{package.name} ({rules})')}"
    for problem in problems:
        if not wording.is_open(problem):
            yield f"{resolved}: {wording.position(problem)} ({clean(problem.rule)})"


def _problems(problems: Iterable[Problem], pen: Pen, closing: str | None = None) -> Iterator[str]:
    for problem in sorted(problems, key=place_order):
        yield _heading(problem.level, problem.rule, problem.message, pen)
        yield from _source(problem, 1, problem.level, pen)
        if problem.level is not Level.WARN:
            yield from _advice([MEND], _margin(problem.line), pen, closing)
        yield ""


def _packages(
    packages: Iterable[Package], pen: Pen, fold: bool, closing: str | None = None
) -> Iterator[str]:
    flagged = sorted((package for package in packages if wording.shown(package)), key=_order)
    alike: dict[tuple[Level, str], list[Package]] = defaultdict(list)
    for package in flagged:
        first, *rest = wording.shown(package)
        if fold and first.rule == "unreachable" and not rest and not package.suggestions:
            alike[first.level, _predicate(package, first)].append(package)
    groups = [group for group in alike.values() if len(group) >= _FOLD_FROM]
    folded = {package.name for group in groups for package in group}
    for package in flagged:
        if package.name not in folded:
            yield from (*_package(package, pen, closing), "")
    for group in groups:
        yield from (*_folded(group, pen, closing), "")


def _order(package: Package) -> tuple[list[tuple[str, int, int, int]], str]:
    return _positions(package, wording.shown(package)[0])[:1], package.name


def _positions(package: Package, finding: Finding) -> list[tuple[str, int, int, int]]:
    return [place_order(at) for at in wording.places(package, finding)]


def _heading(level: Level, rule: str, message: str, pen: Pen) -> str:
    label = pen.paint(f"{level}[{rule}]" if rule else level, LEVEL_COLOURS[level])
    return f"{label}: {pen.paint(clean(message), BOLD)}"


def _aside(label: str, text: str, margin: str, pen: Pen) -> str:
    return f"{margin} {pen.paint('=', BLUE)} {pen.paint(label, BOLD)}: {clean(text)}"


def _margin(line: int) -> str:
    return " " * max(len(str(line)), 2)


def _source(at: Location | Problem, length: int, level: Level, pen: Pen) -> Iterator[str]:
    margin = _margin(at.line)
    yield f"{margin}{pen.paint('-->', BLUE)} {wording.position(at)}"
    if at.text.strip():
        shown = excerpt(at.text, at.column, length, pen.fit)
        number = str(at.line or "").rjust(len(margin))
        underline = pen.paint("^" * shown.marked, LEVEL_COLOURS[level])
        yield f"{pen.paint(f'{number} |', BLUE)} {shown.line}"
        yield f"{margin} {pen.paint('|', BLUE)} {' ' * shown.indent}{underline}"


def _package(package: Package, pen: Pen, closing: str | None) -> Iterator[str]:
    """One headline for the name. Each symbol that its wheel lacks is a matter of its own."""
    findings = wording.shown(package)
    on_name = [each for each in findings if not each.symbol]
    symbols = sorted(
        (each for each in findings if each.symbol),
        key=lambda each: (-each.level.severity, _positions(package, each)),
    )
    groups = [on_name] * bool(on_name) + [[each] for each in symbols]
    for group in groups:
        places = wording.places(package, group[0])
        margin = _margin(places[0].line if places else 0)
        yield from _findings(package, group, places, pen)
        if group is on_name:
            yield from (_aside(label, text, margin, pen) for label, text in package.background)
        if group is groups[0]:
            yield from _asides(package, margin, pen)
        if package.name != closing:
            yield from _advice(advice_for(package, group), margin, pen, closing)


def _advice(steps: Sequence[str], margin: str, pen: Pen, closing: str | None) -> Iterator[str]:
    """A refusal has one next step, at its end."""
    for label, step in [("help", steps[0])] if closing else labelled(steps):
        yield _aside(label, step, margin, pen)


def _asides(package: Package, margin: str, pen: Pen) -> Iterator[str]:
    if package.change:
        yield _aside("change", wording.WORDS[package.change], margin, pen)
    for chain in wording.chains(package):
        yield _aside("via", chain, margin, pen)
    for note in package.notes:
        yield _aside("note", note, margin, pen)
    if package.suggestions:
        yield _aside("guess", wording.guess(package), margin, pen)


def _findings(
    package: Package, group: Sequence[Finding], places: Sequence[Location], pen: Pen
) -> Iterator[str]:
    gravest, margin = group[0], _margin(places[0].line if places else 0)
    is_summed_up = bool(package.headline and group[1:])
    if is_summed_up:
        yield _heading(gravest.level, "", package.headline, pen)
    else:
        yield _heading(gravest.level, gravest.rule, wording.about(package, gravest), pen)
    if places:
        yield from _source(places[0], places[0].length, gravest.level, pen)
    if others := [wording.position(at) for at in places[1:]]:
        yield _aside("also at", listed(others, _PLACES_SHOWN), margin, pen)
    for finding in group if is_summed_up else group[1:]:
        evidence = _predicate(package, finding)
        if (own := wording.places(package, finding)) != list(places):
            evidence += f" (at {listed(list(map(wording.position, own)), _PLACES_SHOWN)})"
        milder = "" if finding.level is gravest.level else f" ({finding.level})"
        yield _aside(finding.rule + milder, evidence, margin, pen)
    for finding in group:
        lines = wording.lines_in_question(finding, for_a_person=pen.for_a_person)
        yield from (_aside("code", "", margin, pen) + line for line in lines)


def _predicate(package: Package, finding: Finding) -> str:
    return finding.message.removeprefix(f"{package.name} ")


def _folded(group: Sequence[Package], pen: Pen, closing: str | None) -> Iterator[str]:
    finding = wording.shown(group[0])[0]
    names = sorted(package.name for package in group)
    margin = _margin(0)
    message = f"{len(names)} packages {_predicate(group[0], finding)}"
    yield _heading(finding.level, finding.rule, message, pen)
    yield _aside("names", listed(names, _NAMES_SHOWN), margin, pen)
    if closing not in names:
        yield from _advice(advice_for(group[0], [finding]), margin, pen, closing)


def _passes(packages: Iterable[Package], pen: Pen) -> Iterator[str]:
    for package in sorted(packages, key=lambda package: package.name):
        if package.verdict is Level.PASS:
            notes = f" ({'; '.join(package.notes)})" if package.notes else ""
            yield f"{pen.paint('pass', LEVEL_COLOURS[Level.PASS])}: {clean(package.name + notes)}"


class QuotedLine(NamedTuple):
    line: str
    indent: int
    marked: int
    """Like `indent`, in terminal cells."""
    parts: tuple[str, str, str]
    """The line before, at and after the mark."""


def excerpt(text: str, column: int, length: int, fit: Callable[[str], str] = str) -> QuotedLine:
    # Redact before clipping: half an address is no longer recognised.
    with_values, line = (fit(each).rstrip() for each in _harmless(text))
    start = min(max(column - 1, 0), len(line))
    end = start + min(length, _MAX_MARKED)
    if line[start:end] != with_values[start:end]:  # A variable holds the package's name.
        line = with_values
    before, name, after = line[:start].lstrip(), line[start:end], line[end:]
    before, after = _one_command(before, after)
    room = _MAX_CHARACTERS - len(name)
    keep = max(room // 2, room - len(after))
    if len(before) > keep:
        before = _CUT + before[len(_CUT) - keep :]
    keep = room - len(before)
    if len(after) > keep:
        after = after[: keep - len(_CUT)] + _CUT
    return QuotedLine(
        before + name + after, _cells(before), max(_cells(name), 1), (before, name, after)
    )


def _one_command(before: str, after: str) -> tuple[str, str]:
    """Leave out the commands around an installer's: no pattern knows all of their secrets."""
    *earlier, head = re.split(_SEPARATOR, before[-_MAX_CHARACTERS * 2 :])
    tail, *later = re.split(_SEPARATOR, after[: _MAX_CHARACTERS * 2])
    if not re.search(_INSTALLER, head + tail):
        return before, after
    return _CUT + head if earlier else before, tail + _CUT if later else after


@lru_cache(maxsize=256)  # One long line may hold thousands of names.
def _harmless(text: str) -> tuple[str, str]:
    """The line with the values of its variables, and without them."""
    line = disarm(printable(redact(text.rstrip("\r\n"), keep_width=True)))
    return line, redact_variables(line)


def _cells(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
