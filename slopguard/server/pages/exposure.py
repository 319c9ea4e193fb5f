"""Who fetched a given release, and the alerts about releases that have proved harmful."""

from flask.typing import ResponseReturnValue

from slopguard.core.errors import UsageError
from slopguard.server.access import needs
from slopguard.server.database import events
from slopguard.server.database.tokens import Role
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import page
from slopguard.server.team import current_team

_PAGE = 50

_ALERTS = 20


@needs(Role.REVIEWER)
def exposure() -> ResponseReturnValue:
    database = current_team().database
    name, version = rendering.field("name"), rendering.field("version").removeprefix("==")
    start, skipped = rendering.number("start") or 0, rendering.number("skipped") or 0
    fetches, problem = [], ""
    try:
        if name:
            fetches = events.who_fetched(
                database,
                rendering.project_name(name),
                version or None,
                limit=_PAGE + 1,
                offset=start,
            )
    except UsageError as error:
        problem = str(error)
    raised = events.find_alerts(database, limit=skipped + _ALERTS + 1)[skipped:]
    return page(
        "exposure",
        400 if problem else 200,
        problem=problem,
        name=name,
        version=version,
        fetches=fetches[:_PAGE],
        next_start=start + _PAGE if len(fetches) > _PAGE else None,
        alerts=[
            (alert, events.who_fetched(database, alert.name, alert.version))
            for alert in raised[:_ALERTS]
        ],
        next_skipped=skipped + _ALERTS if len(raised) > _ALERTS else None,
    )
