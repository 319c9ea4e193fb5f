"""Reports for CI and code hosts: GitHub's annotations, Markdown, and SARIF 2.1.0."""

import gzip
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from slopguard import __version__
from slopguard.core.model import Level, Location, Problem, Report
from slopguard.core.rules import RULES
from slopguard.core.text import listed, redact
from slopguard.report import wording
from slopguard.report.entries import (
    NO_FILE,
    Point,
    ReportItem,
    RepositoryPaths,
    by_target,
    entries,
    region,
)
from slopguard.report.wording import WORDS, Pen, advice_on, clean, clipped, is_watch

_COMMANDS = {
    Level.BLOCK: "error",
    Level.UNVERIFIED: "warning",
    Level.WARN: "warning",
    Level.PASS: "notice",
}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})

# A comment on GitHub holds 65,536 characters, a job summary 1 MiB.
_COMMENT_ROOM = 60_000
_NOTES_SHOWN = 20
_WORD = re.compile(r"`(?P<quoted>[^`]{1,200})`(?P<stop>[,;.]?)(?= |$)|[^ ]+")
_PLAIN = re.compile(r"[(\"']?[A-Za-z0-9][A-Za-z0-9,'-]*(?:\.[0-9]+)*[)\"']?[,;:.?]?")
_AUTOLINKED = re.compile(r"\b(?:gh-[0-9]|cve-[0-9]|ghsa-|[0-9a-f]{7})", re.IGNORECASE)

MAX_RESULTS = 25_000
MAX_GZIPPED_BYTES = 10_000_000

_SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_UNREAD = "A file, line or repository could not be read, so its packages were not checked."
_SARIF_LEVELS = {Level.BLOCK: "error", Level.UNVERIFIED: "warning", Level.WARN: "warning"}
_SEVERITIES = {Level.BLOCK: "8.0", Level.UNVERIFIED: "5.0", Level.WARN: "3.0"}
_CRITICAL = ("malicious", "quarantined")
_NOWHERE = Problem("<command line>", 0, "")
# Viewers read a message as Markdown. A word joiner ends a mention, tag or address unseen.
# The advice's "org:NAME" is no address, and is there to be pasted.
_LIVE = re.compile(r"[@<#&]|:(?=[^\w\s])|(?<!\"org):(?=\w)|www(?=\.)", re.IGNORECASE)

Json = dict[str, Any]


def write_annotations(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    paths = RepositoryPaths()
    told = _worth_telling(report, verbose)
    lines = [_annotation(entry, point, paths) for entry in told for point in entry.points]
    lines += [f"note: {clean(note)}" for note in report.notes]
    lines.append(f"slopguard: {wording.summary(report)}")
    wording.write_lines(stream, lines)


def write_markdown(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    title = "watch" if is_watch(report) else report.verdict
    head = [f"## slopguard: {title}\n", f"{_prose(wording.summary(report))}\n"]
    notes = [f"> Note: {_prose(note)}\n" for note in report.notes[:_NOTES_SHOWN]]
    told = _worth_telling(report, verbose)
    room = _COMMENT_ROOM - sum(map(len, head + notes))
    items: dict[ReportItem, str] = {}
    for entry in told:
        item = "\n".join(_item(entry))
        room -= len(item) + len(_heading(entry.target)) + 2
        if room < 0:
            break
        items[entry] = item
    body = []
    for target, group in by_target(items).items():
        body += [_heading(target)] * bool(target)
        body.append("".join(f"{items[entry]}\n" for entry in group))
    if left_out := len(set(told)) - len(items):
        body.append(f"**{left_out} more are left out**; the most urgent are above.\n")
    stream.write(Pen.of(stream).fit("\n".join(head + body + notes)))


def _worth_telling(report: Report, verbose: bool) -> list[ReportItem]:
    """A target that was not read is told on every run: its silence would look like good news."""
    found = entries(report)
    return [each for each in found if verbose or each.change != "unchanged" or each.is_whole_target]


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


def _heading(target: str) -> str:
    return f"### {_code(target)}\n" if target else ""


def _item(entry: ReportItem) -> Iterator[str]:
    change = entry.change if entry.change != "resolved" else None
    yield f"- **{entry.status}** {_code(entry.subject)}" + (f" ({WORDS[change]})" if change else "")
    for point in entry.points:
        level = f" ({point.level})" if point.level not in (entry.level, Level.PASS) else ""
        yield f"  - {_code(point.rule or 'pass')}{level}: {_prose(point.message)}"
    if (places := entry.places) and not entry.is_whole_target:
        more = f" and {len(places) - 3} more" if places[3:] else ""
        yield f"  - At: {', '.join(_code(wording.position(at)) for at in places[:3])}{more}"
    asides = [("Note", note) for note in entry.notes]
    for label, text in (*asides, ("Guess", entry.guess), *entry.advice):
        if text:
            yield f"  - {label.title()}: {_prose(text)}"


def _prose(text: str) -> str:
    """Backslashes stop neither mentions nor automatic links; only a code span does."""
    return _WORD.sub(_word, clipped(text))


def _word(found: re.Match[str]) -> str:
    if found["quoted"]:
        return _code(found["quoted"]) + found["stop"]
    plain = _PLAIN.fullmatch(found[0]) and not _AUTOLINKED.search(found[0])
    return found[0] if plain else _code(found[0])


def _code(text: str) -> str:
    text = clipped(text).strip() or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def write_sarif(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    found = [entry for entry in entries(report) if entry.level is not Level.PASS]
    targets = sorted({entry.target for entry in found if entry.target})
    bases = {target: f"TARGET{number}" for number, target in enumerate(targets, 1)}
    results = sorted(
        _results(found, bases), key=lambda result: -result["properties"]["level"].severity
    )
    kept = min(len(results), MAX_RESULTS)
    while True:
        text = json.dumps(_log(report, results[:kept], len(results) - kept, bases), indent=1)
        if len(text) < MAX_GZIPPED_BYTES or not kept or _gzipped(text) < MAX_GZIPPED_BYTES:
            break
        kept //= 2
    stream.write(text + "\n")


def _gzipped(text: str) -> int:
    return len(gzip.compress(text.encode(), compresslevel=1))


def _log(report: Report, results: Sequence[Json], left_out: int, bases: dict[str, str]) -> Json:
    # Results come worst first, so the first of a rule gives its level.
    levels = {result["ruleId"]: result["properties"]["level"] for result in reversed(results)}
    notes = [("note", note) for note in (wording.summary(report), *report.notes)]
    if left_out:
        notes.append(("warning", f"{left_out} less severe results are left out, to fit the limits"))
    rules = [_rule(rule, level) for rule, level in sorted(levels.items())]
    run = {
        "tool": {"driver": {"name": "slopguard", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "originalUriBaseIds": {
            base: {"description": _message(target)} for target, base in bases.items()
        },
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": [
                    {"level": level, "message": _message(note)} for level, note in notes
                ],
            }
        ],
        "results": results,
    }
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: str, level: Level) -> Json:
    meaning = RULES[rule].meaning if rule in RULES else _UNREAD
    advice = "; ".join(advice_on(rule)) if rule in RULES else wording.MEND
    critical = level is Level.BLOCK and rule in _CRITICAL
    return {
        "id": rule,
        "shortDescription": {"text": meaning},
        "fullDescription": {"text": meaning},
        "help": {"text": f"{meaning} Next: {advice}."},
        "defaultConfiguration": {"level": _SARIF_LEVELS[level]},
        "properties": {
            "tags": ["security", "supply-chain"],
            "security-severity": "9.5" if critical else _SEVERITIES[level],
        },
    }


def _results(found: Sequence[ReportItem], bases: dict[str, str]) -> Iterator[Json]:
    paths = RepositoryPaths()
    seen: Counter[str] = Counter()
    for entry in found:
        for point in entry.points:
            first_in_file: dict[str, Location | Problem] = {}
            for at in point.places or [_NOWHERE]:
                first_in_file.setdefault(at.path, at)
            for at in first_in_file.values():
                uri = _uri(at.path if entry.target else paths.of(at.path))
                # No line, date or count goes in: an alert must survive edits and the passing days.
                subject = entry.subject if entry.is_package else clean(at.text).strip()
                identity = json.dumps([clean(entry.target), uri, point.rule, subject])
                digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
                seen[digest] += 1
                base = {"uriBaseId": bases[entry.target]} if entry.target else {}
                yield _result(entry, point, at, {"uri": uri, **base}, f"{digest}:{seen[digest]}")


def _result(
    entry: ReportItem, point: Point, at: Location | Problem, artifact: Json, fingerprint: str
) -> Json:
    where = [f"in {entry.target}"] * bool(entry.target)
    where += [f"cell {at.cell}, line {at.line}"] * bool(at.cell)
    sentence = point.message + (f" ({', '.join(where)})" if where else "")
    line, column, end = region(at)
    span = {"startLine": line, "startColumn": column, "endLine": line, "endColumn": end}
    details = {
        "package": clean(entry.subject) if entry.is_package else None,
        "target": clean(entry.target),
        "change": point.change or entry.change,
        "cell": at.cell,
    }
    return {
        "ruleId": point.rule,
        "level": _SARIF_LEVELS[point.level],
        "message": _message(sentence, *entry.notes, entry.guess, *map(": ".join, entry.advice)),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": span}}],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
        "properties": {"level": point.level, **{k: v for k, v in details.items() if v}},
    }


def _uri(path: str) -> str:
    if os.path.isabs(path) and Path(path).is_absolute():
        return Path(path).as_uri()
    try:
        return quote(redact(path) or ".", errors="surrogateescape")
    except UnicodeEncodeError:
        return quote(clean(path))


def _message(*lines: str) -> Json:
    text = "\n".join(clipped(line) for line in lines if line)
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", _LIVE.sub("\\g<0>\u2060", text))
    return {"text": text.replace("{", "{{").replace("}", "}}")}
