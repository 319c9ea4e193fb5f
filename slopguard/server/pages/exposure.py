"""Who fetched a given release, and the alerts about releases that have proved harmful."""

import time

from flask import redirect, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from slopguard.core.errors import UsageError
from slopguard.core.text import ago
from slopguard.server.access import user_name
from slopguard.server.database import alerts, events
from slopguard.server.inputs import MAX_TEXT, project_name
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import page
from slopguard.server.team import current_team

_PAGE = 50
_ALERTS = 20
_STATES = {"open": "Open", "dismissed": "Dismissed", "revoked": "Denial revoked"}


def exposure() -> ResponseReturnValue:
    team = current_team()
    database, sources = team.database, team.sources.status()
    name, version = rendering.field("name"), rendering.field("version")
    start, skipped = rendering.number("start") or 0, rendering.number("skipped") or 0
    if (state := rendering.field("state") or "open") not in _STATES:
        raise BadRequest(f"state: expected one of {', '.join(_STATES)}.")
    fetches, problem = [], ""
    try:
        if name:
            project = project_name(name)
            versions = events.versions_meant(database, project, version)
            fetches = events.who_fetched(database, project, versions, limit=_PAGE + 1, offset=start)
    except UsageError as error:
        problem = str(error)
    raised = alerts.find(
        database, state=state, limit=_ALERTS + 1, offset=skipped, gravest_first=True
    )
    return page(
        "exposure",
        400 if problem else 200,
        problem=problem,
        sources=sources,
        records_age=sources.records_dated and ago(sources.records_dated, time.time()),
        name=name,
        version=version,
        fetches=fetches[:_PAGE],
        next_start=start + _PAGE if len(fetches) > _PAGE else None,
        state=state,
        states=_STATES,
        counts=alerts.counts_by_state(database),
        alerts=[
            (alert, events.who_fetched(database, alert.name, [alert.version]))
            for alert in raised[:_ALERTS]
        ],
        next_skipped=skipped + _ALERTS if len(raised) > _ALERTS else None,
    )


def dismiss() -> ResponseReturnValue:
    name, version, rule, reason = map(rendering.field, ("name", "version", "rule", "reason"))
    if len(reason) > MAX_TEXT:
        raise BadRequest(f"reason: expected at most {MAX_TEXT:,} characters.")
    if alerts.dismiss(current_team().database, name, version, rule, user_name(), reason):
        rendering.tell(f"Dismissed the alert on {f'{name} {version}'.strip()}.")
    else:
        rendering.tell("That alert is no longer open.", "warn")
    return redirect(url_for(".exposure"), 303)
