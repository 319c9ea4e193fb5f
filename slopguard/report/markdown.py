"""The report as Markdown, for a comment or a job summary."""

import re
from collections.abc import Iterator
from typing import TextIO

from slopguard.core.model import Level, Report
from slopguard.report import wording
from slopguard.report.entries import ReportItem, by_target, worth_telling
from slopguard.report.wording import WORDS, Pen, clipped, is_watch

# A comment on GitHub holds 65,536 characters, a job summary 1 MiB.
_COMMENT_ROOM = 60_000
_NOTES_SHOWN = 20
_WORD = re.compile(r"`(?P<quoted>[^`]{1,200})`(?P<stop>[,;.]?)(?= |$)|[^ ]+")
_PLAIN = re.compile(r"[(\"']?[A-Za-z0-9][A-Za-z0-9,'-]*(?:\.[0-9]+)*[)\"']?[,;:.?]?")
_AUTOLINKED = re.compile(r"\b(?:gh-[0-9]|cve-[0-9]|ghsa-|[0-9a-f]{7})", re.IGNORECASE)


def write_markdown(report: Report, stream: TextIO, *, verbose: bool = False) -> None:
    title = "watch" if is_watch(report) else report.verdict
    head = [f"## slopguard: {title}\n", f"{_prose(wording.summary(report))}\n"]
    notes = [f"> Note: {_prose(note)}\n" for note in report.notes[:_NOTES_SHOWN]]
    told = worth_telling(report, verbose)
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
