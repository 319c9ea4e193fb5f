"""What observe mode has let through, and approving it in bulk."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from slopguard.core.versions import ReleaseId
from slopguard.server import rollout
from slopguard.server.access import user_name
from slopguard.server.api.decisions import ApprovalBody, ApprovalList
from slopguard.server.api.operations import Input, ProjectName, Reason, Version, operation
from slopguard.server.database.tokens import Role
from slopguard.server.team import current_team

_MOST_RELEASES = 10_000


class Observed(BaseModel):
    mode: Literal["enforce", "observe"]
    projects: list[rollout.ObservedProject]


class ChosenRelease(Input):
    name: ProjectName
    version: Version


class BulkApproval(Input):
    releases: list[ChosenRelease] = Field(min_length=1, max_length=_MOST_RELEASES)
    reason: Reason
    all_versions: bool = Field(False, description="The cooldown still holds later releases")
    expires: date | None = Field(None, description="The last day on which they hold")


class BulkResult(ApprovalList):
    left_out: list[rollout.NotApproved]


@operation("GET", "/observed", Role.REVIEWER)
def list_observed() -> Observed:
    """What observe mode has let through, and today's policy would refuse or hold."""
    team = current_team()
    return Observed(mode=team.mode, projects=rollout.observed_projects(team))


@operation("POST", "/observed/approvals", Role.REVIEWER)
def approve_observed(body: BulkApproval) -> BulkResult:
    """Approve those of the releases that are in use. Known harm is always left out."""
    made, left_out = rollout.approve_in_use(
        current_team(),
        user_name(),
        (ReleaseId(each.name, each.version) for each in body.releases),
        body.reason,
        all_versions=body.all_versions,
        expires=body.expires,
    )
    return BulkResult(approvals=[ApprovalBody(**each.flat) for each in made], left_out=left_out)
