"""The trail of decisions, tokens and dismissals."""

from pydantic import BaseModel, Field

from slopguard.server.api.operations import Paging, Text, next_page, operation
from slopguard.server.database import trail
from slopguard.server.database.tokens import Role
from slopguard.server.database.trail import Action, TrailEntry
from slopguard.server.team import current_team


class TrailFilter(Paging):
    action: Action | None = None
    user: Text | None = Field(None, description="Who did it")
    name: Text | None = Field(None, description="A project, or a token's holder")


class Trail(BaseModel):
    entries: list[TrailEntry]
    next: int | None


@operation("GET", "/trail", Role.REVIEWER)
def list_trail(query: TrailFilter) -> Trail:
    """Every approval, denial, revocation, token and dismissal, newest first."""
    wanted = query.model_dump(exclude={"limit"})
    found = trail.find(current_team().database, **wanted, limit=query.limit + 1)
    return Trail(entries=found[: query.limit], next=next_page(found, query.limit))
