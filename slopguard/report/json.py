"""The report for programs. Schema 1 may gain keys and never loses one."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TextIO

from slopguard.core import model
from slopguard.report.wording import Pen, clean, is_watch, lines_in_question

if TYPE_CHECKING:
    from slopguard.core.behaviour import ReleaseReading

SCHEMA = 1


def write_json(report: model.Report, stream: TextIO, *, verbose: bool = False) -> None:
    verdicts = [package.verdict for package in report.packages]
    problems = sorted(
        report.problems, key=lambda p: (p.target or "", model.place_order(p), p.message)
    )
    packages = sorted(report.packages, key=lambda p: (p.target or "", p.name))
    document: dict[str, Any] = {
        "verdict": report.verdict,
        "packages": [_package(p) for p in packages],
        "problems": [
            {
                "path": p.path,
                **_cell(p.cell),
                "line": p.line,
                "column": p.column,
                "level": p.level,
                "rule": p.rule,
                "message": p.message,
                **({"observed": p.observed} if p.observed else {}),
                **_watch_keys(p),
            }
            for p in problems
        ],
        "notes": report.notes,
        "summary": {
            "files": report.files,
            "packages": len(verdicts),
            **{level.value: verdicts.count(level) for level in model.Level},
            "problems": len(problems),
            "ignored": report.ignored,
            "approved": report.approved,
            "baselined": report.baselined,
        },
    }
    if deep := report.deep:
        document["summary"]["deep"] = {
            "present": deep.present,
            "absent": deep.absent,
            "cannot_tell": deep.cannot_tell,
            "unchecked": deep.unchecked,
            "reasons": dict(deep.doubts),
            "calls_checked": deep.calls_checked,
        }
    if report.not_judged is not None:
        document["summary"]["not_judged"] = dict(report.not_judged)
    if is_watch(report):
        document["targets"] = report.targets
        document["passes"] = [one._asdict() | {"time": iso_time(one.time)} for one in report.passes]
    write_document(document, stream)


def write_explanation_json(explanation: model.Explanation, stream: TextIO) -> None:
    answer, resembles = explanation.answer, explanation.resembles
    document = {
        **_package(explanation.package),
        "index": explanation.index,
        "outcome": answer.outcome,
        "checked_at": iso_time(answer.checked_at),
        "reason": answer.reason,
        "rank": explanation.rank,
        "evidence_for": explanation.evidence_for,
        "evidence_against": explanation.evidence_against,
        "project": _project(answer.project),
        "resembles": resembles
        and {
            "name": resembles.target,
            "rank": resembles.rank,
            "how": resembles.how,
            "project": _project(explanation.resembled),
        },
    }
    if explanation.contents:
        document["contents"] = _contents(explanation.contents, Pen.of(stream).for_a_person)
    write_document(document, stream)


def _contents(reading: ReleaseReading, for_a_person: bool) -> dict[str, Any]:
    from slopguard.report.contents import CAVEAT, list_of

    found = list_of(reading, for_a_person=for_a_person)
    return {
        "version": reading.version or None,
        "summary": found.headline.removesuffix(":"),
        "acts": [
            {
                "path": act.path,
                "line": act.line or None,
                "trigger": act.trigger,
                "effect": act.effect.name.lower().replace("_", "-"),
                "new": is_new,
                "message": words,
                "text": act.text or None,
            }
            for act, words, is_new in found.rows
        ],
        "since": reading.added[0].since if reading.added else None,
        "compared": found.comparison or None,
        "read": found.read,
        "not_read": found.unread,
        "caveat": CAVEAT,
    }


def write_document(document: dict[str, Any], stream: TextIO) -> None:
    stream.write(json.dumps({"schema": SCHEMA, **_cleaned(document)}, indent=2) + "\n")


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return clean(value) if isinstance(value, str) else value


def _package(package: model.Package) -> dict[str, Any]:
    return {
        "name": package.name,
        "verdict": package.verdict,
        **_watch_keys(package),
        "suggestions": package.suggestions,
        "findings": _findings(package.findings),
        **({"resolved": _findings(package.resolved)} if package.target else {}),
        "locations": _locations(package.locations),
        **({"chains": package.chains} if package.chains else {}),
        "notes": package.notes,
    }


def _watch_keys(item: model.Package | model.Problem) -> dict[str, str | None]:
    return {"target": item.target, "change": item.change} if item.target or item.change else {}


def _findings(findings: Iterable[model.Finding]) -> list[dict[str, Any]]:
    return [
        {
            "rule": f.rule,
            "level": f.level,
            "message": f.message,
            **({"observed": f.observed} if f.observed else {}),
            **({"symbol": f.symbol} if f.symbol else {}),
            **({"code": lines_in_question(f)} if f.readings else {}),
            **({"change": f.change} if f.change else {}),
            "locations": _locations(f.locations),
        }
        for f in sorted(findings, key=lambda f: (-f.level.severity, f.rule, f.message))
    ]


def _locations(locations: Iterable[model.Location]) -> list[dict[str, Any]]:
    places = sorted({(*model.place_order(at), at.kind) for at in locations})
    return [
        {"path": path, **_cell(cell), "line": line, "column": column, "kind": kind}
        for path, cell, line, column, kind in places
    ]


def _cell(number: int | None) -> dict[str, int]:
    return {"cell": number} if number else {}


def _project(project: model.Project | None) -> dict[str, Any] | None:
    if project is None:
        return None
    return {
        "status": project.status,
        "first_upload": iso_time(project.first_upload),
        "last_upload": iso_time(project.last_upload),
        "upload_weeks": project.upload_weeks,
        "owners": project.owners,
        "organisation": project.organisation,
        "summary": project.latest and project.latest.summary,
        "repository": project.latest and project.latest.repository,
        "releases": [
            {
                "version": release.version,
                "uploaded": iso_time(release.first_upload),
                "yanked": release.yanked,
                "has_wheel": release.has_wheel,
            }
            for release in project.releases
        ],
    }


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
