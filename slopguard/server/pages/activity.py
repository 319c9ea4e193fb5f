"""What was admitted and blocked, and for whom. Nothing here counts the events themselves."""

import calendar
import time
from collections import Counter
from datetime import date

from flask import Response, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY, Totals
from slopguard.report.chart import chart
from slopguard.server.access import needs, whose_records
from slopguard.server.database import events
from slopguard.server.database.tokens import Role
from slopguard.server.pages import forms, spreadsheet
from slopguard.server.pages.rendering import VERDICTS, is_reviewer, page
from slopguard.server.team import current_team

_PAGE = 50
_DAYS_DRAWN = 30
_FILTERS = ("name", "user", "verdict", "from", "to")


@needs(Role.DEVELOPER)
def activity() -> ResponseReturnValue:
    database, before = current_team().database, forms.number("before")
    try:
        found, problem = events.find(database, _wanted(), limit=_PAGE + 1, before=before), ""
    except UsageError as error:
        found, problem = [], str(error)
    return page(
        "activity",
        400 if problem else 200,
        problem=problem,
        typed={key: forms.field(key) for key in _FILTERS if forms.field(key)},
        events=found[:_PAGE],
        older=found[_PAGE - 1].id if len(found) > _PAGE else None,
        is_first_page="before" not in request.args,
        # The sums are the whole team's.
        overview=_overview() if is_reviewer() else None,
    )


@needs(Role.DEVELOPER)
def export() -> ResponseReturnValue:
    try:
        wanted = _wanted()
    except UsageError as error:
        raise BadRequest(str(error)) from None
    return Response(
        spreadsheet.of_events(current_team().database, wanted),
        mimetype="text/csv",
        headers={"Content-Disposition": 'attachment; filename="slopguard-activity.csv"'},
    )


def _wanted() -> events.Filter:
    """Raises UsageError."""
    name, verdict = forms.field("name"), forms.field("verdict")
    if verdict and verdict not in VERDICTS:
        raise UsageError(f"verdict: expected one of {', '.join(VERDICTS)}")
    first, last = forms.day("from"), forms.day("to")
    if first and last and first > last:
        raise UsageError(f"from: {first} is after {last}")
    return events.Filter(
        name=forms.project_name(name) if name else None,
        user=whose_records(forms.field("user") or None),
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
