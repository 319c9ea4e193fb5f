"""The record of installs: clients add to it, and people search it for who fetched a release."""

import time
from typing import Literal

from pydantic import BaseModel, Field
from werkzeug.exceptions import NotFound

from slopguard.core.model import Level
from slopguard.server.access import user_name, whose_records
from slopguard.server.api.operations import (
    Input,
    Paging,
    ProjectName,
    Rules,
    Text,
    Time,
    Version,
    next_page,
    operation,
)
from slopguard.server.database import alerts, events
from slopguard.server.database.alerts import Alert, State
from slopguard.server.database.events import EventRow, Fetch
from slopguard.server.database.tokens import Role
from slopguard.server.inputs import MAX_EVENTS, MAX_ID, MAX_PAGE
from slopguard.server.sources import SourceStatus
from slopguard.server.team import current_team


class NewEvent(BaseModel):
    """Other keys are ignored, so that a newer client can report to an older server."""

    key: str = Field(min_length=1, max_length=64, description="A repeated key is stored once")
    time: Time
    name: ProjectName
    version: Version | None = None
    verdict: Level
    rules: Rules = []
    source: Literal["gate", "hook"]
    command: Text | None = None
    folder: Text | None = None
    approval: Text | None = None


class NewEvents(BaseModel):
    events: list[NewEvent] = Field(max_length=MAX_EVENTS)


class StoredCount(BaseModel):
    stored: int = Field(description="How many were not known yet")


class EventFilter(Paging):
    name: ProjectName | None = None
    version: Version | None = None
    user: Text | None = None
    verdict: Level | None = None
    source: Literal["index", "gate", "hook"] | None = None
    since: Time | None = None
    until: Time | None = None


class Events(BaseModel):
    events: list[EventRow]
    next: int | None


class ReleaseQuery(Input):
    name: ProjectName
    version: Version | None = Field(None, description="A version, or a specifier such as >=1.4")


class Fetches(BaseModel):
    fetches: list[Fetch]


class AlertFilter(Input):
    name: ProjectName | None = None
    state: State = "open"
    limit: int = Field(MAX_PAGE, ge=1, le=MAX_PAGE)
    offset: int = Field(0, ge=0, le=MAX_ID)


class Alerts(BaseModel):
    alerts: list[Alert]
    sources: SourceStatus


class Dismissal(Input):
    name: ProjectName
    version: Version
    rule: Text
    reason: Text = ""


@operation("POST", "/events", Role.DEVELOPER)
def add_events(body: NewEvents) -> StoredCount:
    """Record what a client's gate and hooks admitted and refused, under the token's name."""
    user, now = user_name(), time.time()
    new = [
        EventRow(
            # No name holds a slash, so nobody can use up another's keys.
            key=f"client/{user}/{each.key}",
            # A client whose clock is wrong loses no events, and none stays on top of the list.
            time=min(max(each.time.timestamp(), 0), now),
            user=user,
            **each.model_dump(mode="json", exclude={"key", "time", "version"}, exclude_none=True),
            version=each.version or "",
        )
        for each in body.events
    ]
    return StoredCount(stored=events.record(current_team().database, new))


@operation("GET", "/events", Role.DEVELOPER)
def list_events(query: EventFilter) -> Events:
    """Newest first. A developer sees only their own."""
    wanted = events.Filter(
        name=query.name,
        version=query.version,
        user=whose_records(query.user),
        verdict=query.verdict.value if query.verdict else None,
        source=query.source,
        since=query.since.timestamp() if query.since else None,
        until=query.until.timestamp() if query.until else None,
    )
    found = events.find(current_team().database, wanted, limit=query.limit + 1, before=query.before)
    return Events(events=found[: query.limit], next=next_page(found, query.limit))


@operation("GET", "/exposure", Role.REVIEWER)
def list_fetches(query: ReleaseQuery) -> Fetches:
    """Who fetched a project or some of its releases, and when."""
    database, typed = current_team().database, (query.version or "").strip()
    versions = events.versions_meant(database, query.name, typed)
    return Fetches(fetches=events.who_fetched(database, query.name, versions))


@operation("GET", "/alerts", Role.REVIEWER)
def list_alerts(query: AlertFilter) -> Alerts:
    """Releases that were fetched and have since proved harmful or been deleted, newest first."""
    team = current_team()
    found = alerts.find(team.database, **query.model_dump(exclude_none=True))
    return Alerts(alerts=found, sources=team.sources.status())


@operation("POST", "/alerts/dismiss", Role.REVIEWER, 204, errors=(404,))
def dismiss_alert(body: Dismissal) -> None:
    """Close an alert that has been dealt with. The trail says who did."""
    if not alerts.dismiss(current_team().database, user=user_name(), **body.model_dump()):
        raise NotFound("no open alert has that name, version and rule")
