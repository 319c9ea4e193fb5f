"""The report as SARIF 2.1.0, within the limits of GitHub's code scanning."""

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
from slopguard.core.text import redact
from slopguard.report import wording
from slopguard.report.advice import MEND, advice_on
from slopguard.report.entries import (
    Point,
    ReportItem,
    RepositoryPaths,
    entries,
    region,
)
from slopguard.report.wording import clean, clipped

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
    advice = "; ".join(advice_on(rule)) if rule in RULES else MEND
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
