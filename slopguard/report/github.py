"""Workflow commands, which GitHub Actions shows as annotations."""

from typing import TextIO

from slopguard.core.model import Level, Report
from slopguard.core.text import listed
from slopguard.report import wording
from slopguard.report.entries import (
    NO_FILE,
    Point,
    ReportItem,
    RepositoryPaths,
    region,
    worth_telling,
)
from slopguard.report.wording import WORDS, clean, clipped

_COMMANDS = {
    Level.BLOCK: "error",
    Level.UNVERIFIED: "warning",
    Level.WARN: "warning",
    Level.PASS: "notice",
}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def write_annotations(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    paths = RepositoryPaths()
    told = worth_telling(report, verbose)
    lines = [_annotation(entry, point, paths) for entry in told for point in entry.points]
    lines += [f"note: {clean(note)}" for note in report.notes]
    lines.append(f"slopguard: {wording.summary(report)}")
    wording.write_lines(stream, lines)


def _annotation(entry: ReportItem, point: Point, paths: RepositoryPaths) -> str:
    properties: dict[str, object] = {}
    # A target's files are not those of the repository whose workflow this is.
    if point.places and not entry.target and (at := point.places[0]).path not in NO_FILE:
        line, column, end = region(at)
        properties = {"file": paths.of(at.path), "line": line, "col": column, "endColumn": end - 1}
    rule = f"[{point.rule}]" if point.rule else ""
    status = entry.status if point.level is Level.PASS else point.level
    properties["title"] = f"slopguard {status}{rule}"
    lines = {
        "repository": entry.target,
        "change": WORDS[entry.change] if entry.change else "",
        "at": listed([wording.position(at) for at in point.places], 3),
        "note": "; ".join(entry.notes),
        "guess": entry.guess,
        **dict(entry.advice),
    }
    message = [point.message if point.places else _named(entry, point)]
    message += [f"{label}: {text}" for label, text in lines.items() if text]
    settings = ",".join(
        f"{key}={clean(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items()
    )
    text = "\n".join(map(clipped, message)).translate(_IN_MESSAGE)
    return f"::{_COMMANDS[point.level]} {settings}::{text}"


def _named(entry: ReportItem, point: Point) -> str:
    return point.message if entry.subject in point.message else f"{entry.subject}: {point.message}"
