"""What was admitted and blocked, and for whom."""

import calendar
import csv
import io
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime

from flask import Response, request
from flask.typing import ResponseReturnValue

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY, Totals
from slopguard.core.text import printable
from slopguard.report.html import chart
from slopguard.server.access import whose_records
from slopguard.server.database import Database, events
from slopguard.server.inputs import project_name
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import VERDICTS, is_reviewer, page
from slopguard.server.team import current_team

BATCH = 1000
_PAGE = 50
_DAYS_DRAWN = 30
_FILTERS = ("name", "user", "verdict", "from", "to")
_PLAIN_COLUMNS = ("user", "name", "version", "verdict", "source", "command", "folder", "approval")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_BEFORE_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def activity() -> ResponseReturnValue:
    database, before = current_team().database, rendering.number("before")
    try:
        found, problem = events.find(database, _wanted(), limit=_PAGE + 1, before=before), ""
    except UsageError as error:
        found, problem = [], str(error)
    return page(
        "activity",
        400 if problem else 200,
        problem=problem,
        typed={key: rendering.field(key) for key in _FILTERS if rendering.field(key)},
        events=found[:_PAGE],
        older=found[_PAGE - 1].id if len(found) > _PAGE else None,
        kept_days=current_team().options.keep_events_days,
        is_first_page="before" not in request.args,
        # The sums are the whole team's.
        overview=_overview() if is_reviewer() else None,
    )


def export() -> ResponseReturnValue:
    return Response(
        _as_csv(current_team().database, _wanted()),
        mimetype="text/csv",
        headers={"Content-Disposition": 'attachment; filename="slopguard-activity.csv"'},
    )


def _as_csv(database: Database, wanted: events.Filter) -> Iterator[str]:
    """A batch at a time, so that neither memory nor a connection is held for a slow reader."""
    # Without the byte order mark, Excel does not read UTF-8.
    yield "\ufeff" + _lines([("time", *_PLAIN_COLUMNS, "rules", "metadata_only")])
    before = None
    while batch := events.find(database, wanted, limit=BATCH, before=before):
        yield _lines(map(_row, batch))
        before = batch[-1].id


def _row(event: events.EventRow) -> list[str]:
    when = datetime.fromtimestamp(event.time, UTC).isoformat(timespec="seconds")
    cells = [*(getattr(event, column) for column in _PLAIN_COLUMNS), " ".join(event.rules)]
    cells.append("yes" if event.metadata_only else "")
    return [when, *(_BEFORE_FORMULA.sub(r"\1'", printable(cell)) for cell in cells)]


def _lines(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _wanted() -> events.Filter:
    """Raises UsageError."""
    name, verdict = rendering.field("name"), rendering.field("verdict")
    if verdict and verdict not in VERDICTS:
        raise UsageError(f"verdict: expected one of {', '.join(VERDICTS)}")
    first, last = rendering.day("from"), rendering.day("to")
    if first and last and first > last:
        raise UsageError(f"from: {first} is after {last}")
    return events.Filter(
        name=project_name(name) if name else None,
        user=whose_records(rendering.field("user") or None),
        verdict=verdict or None,
        since=_start_of(first) if first else None,
        until=_start_of(last) + DAY if last else None,
    )


def _start_of(day: date) -> float:
    return calendar.timegm(day.timetuple())


def _overview() -> dict[str, object]:
    today = int(time.time() // DAY)
    days = range(today - _DAYS_DRAWN + 1, today + 1)
    counts = events.counts_by_day(current_team().database, days[0] * DAY)
    sums: Counter[str] = Counter()
    bars = []
    for day in days:
        of_day = Counter(counts.get(day, {}))
        sums.update(of_day)
        bars.append(Totals(day * DAY, of_day["block"], of_day["unverified"], of_day["warn"]))
    return {"days": _DAYS_DRAWN, "sums": sums, "chart": chart(bars)}
