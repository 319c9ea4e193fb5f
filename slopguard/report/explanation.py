"""All the evidence on one project, for people."""

from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from slopguard.core.model import Explanation, Level, Outcome, Project, gravest_first
from slopguard.core.text import ago, day_of
from slopguard.report.advice import advice_for
from slopguard.report.contents import write_contents
from slopguard.report.wording import Pen, clean, guess, lines_in_question

_STYLES = {
    Level.BLOCK: "bold red",
    Level.UNVERIFIED: "bold magenta",
    Level.WARN: "bold yellow",
    Level.PASS: "bold green",
}
_RELEASES_SHOWN = 8
_BAR_CELLS = 30
_MAX_CELL = 200


def write_explanation(explanation: Explanation, stream: TextIO) -> None:
    pen = Pen.of(stream)
    console = Console(file=stream, color_system="standard" if pen.colour else None)
    with console.capture() as capture:
        for part in _parts(explanation):
            console.print(part)
    stream.write(pen.fit("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())))
    if explanation.contents:
        stream.write("\n")
        write_contents(explanation.contents, stream)


def _plain(text: str, style: str = "") -> Text:
    """Never a bare string, which rich would read as markup."""
    return Text(clean(text), style)


def _parts(explanation: Explanation) -> Iterator[RenderableType]:
    package, answer = explanation.package, explanation.answer
    yield Text.assemble(
        _plain(package.name, "bold"), ": ", _plain(package.verdict, _STYLES[package.verdict])
    )
    state = {Outcome.FOUND: "found on", Outcome.ABSENT: "not on", Outcome.UNKNOWN: "no answer from"}
    reason = f" ({answer.reason})" if answer.reason else ""
    yield _plain(f"{state[answer.outcome]} {explanation.index}{reason}", "dim")
    yield ""

    findings = gravest_first(package.findings)
    rows = [(f"{f.level}[{f.rule}]", _STYLES[f.level], f.message) for f in findings]
    if explanation.contents is None:
        lines = (line for each in findings for line in lines_in_question(each))
        rows += [("code", "bold", line) for line in lines]
    rows += [("for", "green", line) for line in explanation.evidence_for or ("nothing",)]
    said = {finding.message for finding in findings}
    against = explanation.evidence_against or (() if findings else ("nothing",))
    rows += [("against", "red", line) for line in against if line not in said]
    rows += [("note", "bold", note) for note in package.notes]
    if package.suggestions:
        rows.append(("guess", "bold", guess(package)))
    if findings:
        step, *others = advice_for(package, findings, explained=explanation.contents is not None)
        rows.append(("next", "bold", step))
        rows += [("help", "bold", each) for each in others]
    evidence = Table.grid(padding=(0, 2))
    evidence.add_column(no_wrap=True)
    evidence.add_column(overflow="fold")
    for label, style, text in rows:
        evidence.add_row(_plain(label, style), _plain(text))
    yield evidence

    if answer.project or explanation.resembled:
        yield ""
        yield _comparison(explanation)
    if answer.project and answer.project.releases:
        yield ""
        yield from _timeline(answer.project, explanation.now)


def _comparison(explanation: Explanation) -> Table:
    name, now = explanation.package.name, explanation.now
    columns = {str(name): facts_of(explanation.answer.project, explanation.rank, now)}
    if resembles := explanation.resembles:
        title = f"{resembles.target} ({resembles.how})"
        columns[title] = facts_of(explanation.resembled, resembles.rank, now)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(style="dim", no_wrap=True)
    for title in columns:
        table.add_column(_plain(title), overflow="fold")
    for label in max(columns.values(), key=len):
        cells = (_plain(facts.get(label) or "-")[:_MAX_CELL] for facts in columns.values())
        table.add_row(label, *cells)
    return table


def facts_of(project: Project | None, rank: int | None, now: float) -> dict[str, str]:
    facts = {"download rank": f"{rank:,}" if rank else "unranked"}
    if project is None:
        return facts
    latest = project.latest
    return facts | {
        "first upload": date_and_age(project.first_upload, now),
        "last upload": date_and_age(project.last_upload, now),
        "releases": str(len(project.releases)),
        "owners": "unknown" if project.owners is None else ", ".join(project.owners),
        "organisation": project.organisation or "",
        "status": project.status,
        "claimed summary": latest.summary if latest else "",
        "claimed repository": latest.repository if latest else "",
    }


def date_and_age(seconds: float | None, now: float) -> str:
    return "unknown" if seconds is None else f"{day_of(seconds)} ({ago(seconds, now)})"


def _timeline(project: Project, now: float) -> Iterator[RenderableType]:
    yield Text("Releases", "bold")
    table = Table.grid(padding=(0, 2))
    releases = project.releases
    hidden = len(releases) - _RELEASES_SHOWN
    shown = releases if hidden <= 0 else (releases[0], *releases[hidden + 1 :])
    for place, release in enumerate(shown):
        marks = ["yanked"] * release.yanked + ["no wheel"] * (not release.has_wheel)
        version = _plain(release.version)[:40]
        uploaded = date_and_age(release.first_upload, now)
        table.add_row(version, uploaded, Text(", ".join(marks), "yellow"))
        if place == 0 and hidden > 0:
            table.add_row("...", Text(f"{hidden} more", "dim"))
    yield table

    dates = [release.first_upload for release in releases if release.first_upload is not None]
    years = Counter(day_of(seconds).year for seconds in dates)
    if hidden > 0 and len(years) > 1:
        yield ""
        yield Text("Releases a year", "bold")
        scale = min(_BAR_CELLS / max(years.values()), 1)
        for year in range(max(min(years), max(years) - 29), max(years) + 1):
            bar = "#" * max(round(years[year] * scale), years[year] > 0)
            yield Text.assemble(f"{year} {years[year]:>4} ", (bar, "cyan"))
