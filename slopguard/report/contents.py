"""What a release does unasked, for whoever approves: one list for terminals, JSON and pages."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TextIO

from slopguard.core.behaviour import Act, Behaviour, Effect, ReleaseReading, describe, plain_path
from slopguard.core.text import count, listed
from slopguard.report.wording import BLUE, BOLD, Pen, quotable, write_lines

CAVEAT = (
    "This is no reason to trust it: native code, dependencies, and code that runs only when "
    "called are never read."
)
_MOST_ROWS, _MOST_UNREAD = 100, 20
_LONGEST_PATH, _LONGEST_LINE = 120, 200


class Row(NamedTuple):
    act: Act
    """With its texts as they may be shown."""
    words: str
    is_new: bool


class ContentsList(NamedTuple):
    """Its texts are printable, and not escaped."""

    headline: str
    rows: tuple[Row, ...] = ()
    comparison: str = ""
    read: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()


def list_of(reading: ReleaseReading, *, for_a_person: bool) -> ContentsList:
    """Only a person is given the uploader's source lines, and paths in full."""
    subject = f"{reading.name} {_text(reading.version, 40)}".strip()
    if reading.refusal:
        return ContentsList(f"No file of {subject} was fetched: {reading.refusal}.")
    shown = _whole_path if for_a_person else plain_path
    rows = _rows(reading, shown, for_a_person)
    gaps = list(dict.fromkeys(_gaps(reading.whole, shown)))
    read = tuple(_archive(each, shown) for each in reading.whole if each.is_read)
    if rows:
        headline = f"What {subject} does unasked:"
    elif not read:
        headline = f"{subject} could not be read, so what it does is not known."
    elif gaps:
        headline = f"Part of {subject} could not be read. In the rest, nothing runs unasked."
    else:
        headline = f"In what was read of {subject}, nothing runs unasked."
    if len(gaps) > _MOST_UNREAD:
        gaps[_MOST_UNREAD:] = [f"{len(gaps) - _MOST_UNREAD:,} more that could not be read"]
    unread = (*gaps, *_left_out(reading, shown))
    comparison = _comparison(reading, shown) if read else ""
    return ContentsList(headline, tuple(rows), comparison, read, unread)


def write_contents(reading: ReleaseReading, stream: TextIO) -> None:
    pen = Pen.of(stream)
    write_lines(stream, _lines(list_of(reading, for_a_person=pen.for_a_person), pen))


def _lines(found: ContentsList, pen: Pen) -> Iterator[str]:
    """No line begins with the uploader's text, which a CI runner could take for a command."""

    def line(label: str, text: str, colour: str = BOLD) -> str:
        return f"  {pen.paint(label.rjust(8), colour)}  {text}"

    yield pen.paint(found.headline, BOLD)
    for row in found.rows[:_MOST_ROWS]:
        yield line("new", row.words, "1;31") if row.is_new else line("-", row.words)
        if row.act.text:
            yield line("|", row.act.text, BLUE)
    if found.rows[_MOST_ROWS:]:
        yield line("-", f"and {len(found.rows) - _MOST_ROWS:,} more; `--format json` has them all")
    if found.comparison:
        yield line("compared", found.comparison)
    yield from (line("read", each) for each in found.read)
    yield from (line("not read", each, "1;33") for each in found.unread)
    if found.read:
        yield CAVEAT


def _rows(reading: ReleaseReading, shown: Callable[[str], str], quotes: bool) -> list[Row]:
    """What is new comes first. Files of one release mostly repeat each other."""
    rows: dict[object, Row] = {}
    first = reading.whole[0].filename if reading.whole else ""
    for is_new, archives in ((True, reading.added), (False, reading.whole)):
        for archive in archives:
            elsewhere = "" if archive.filename == first else f", in {_archive(archive, shown)}"
            # Native code that was there before is among what was not read.
            for act in (each for each in archive.acts if is_new or each.trigger):
                # An sdist may keep its modules in a folder that a wheel does not have.
                key = (act.effect, act.trigger, act.path.removeprefix("src/"), act.line, act.text)
                text = _text(act.text.strip(), _LONGEST_LINE) if quotes else ""
                safe = act._replace(path=act.path and shown(act.path), text=text, start="")
                rows.setdefault(key, Row(safe, describe(act, shown) + elsewhere, is_new))
    return list(rows.values())


def _comparison(reading: ReleaseReading, shown: Callable[[str], str]) -> str:
    if not reading.added:
        return "with no other release: none has settled" if reading.is_recent else ""
    since = reading.added[0].since
    other = f"{_text(since, 40)}, the last settled release"
    if since == reading.version:
        other = "the release's settled files"
    if failed := [each for each in reading.added if not each.is_read]:
        return f"with {other}, in vain: {listed(list(_gaps(failed, shown)), most=2)}"
    if any(each.acts for each in reading.added):
        return f"with {other}, which did not do what is marked new"
    if any(each.unread for each in reading.added):
        return f"with {other}: what could not be read may be new"
    return f"with {other}: nothing is new"


def _gaps(archives: Iterable[Behaviour], shown: Callable[[str], str]) -> Iterator[str]:
    for archive in archives:
        for path, why in archive.unread:
            place = shown(path) if path else _archive(archive, shown)
            yield f"{place}: {_text(why, _LONGEST_LINE)}"


def _left_out(reading: ReleaseReading, shown: Callable[[str], str]) -> Iterator[str]:
    acts = (act for each in reading.whole for act in each.acts)
    binaries = (act.path for act in acts if act.effect in (Effect.NATIVE_CODE, Effect.PROGRAM))
    if paths := list(dict.fromkeys(binaries)):
        yield f"native code and bundled programs: {listed(list(map(shown, paths)), most=3)}"
    if reading.other_files:
        yield f"{count(reading.other_files, 'other file')} of this release"
    if reading.newer:
        yield f"{_text(reading.newer, 40)}, which is newer and held by the cooldown"


def _archive(archive: Behaviour, shown: Callable[[str], str]) -> str:
    if shown is _whole_path or plain_path(archive.filename) == archive.filename:
        return shown(archive.filename)
    return "a wheel" if archive.filename.endswith(".whl") else "the sdist"


def _whole_path(path: str) -> str:
    return _text(path if len(path) <= _LONGEST_PATH else f"...{path[3 - _LONGEST_PATH :]}")


def _text(text: str, longest: int = _LONGEST_PATH) -> str:
    return quotable(text if len(text) <= longest else f"{text[: longest - 3]}...")
