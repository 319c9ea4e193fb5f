"""What observe mode has let through, with the form that approves it in bulk."""

from flask import request
from flask.typing import ResponseReturnValue

from slopguard.core.errors import UsageError
from slopguard.core.versions import ReleaseId
from slopguard.server import rollout
from slopguard.server.access import user_name
from slopguard.server.inputs import project_name
from slopguard.server.pages import rendering
from slopguard.server.team import current_team


def observed() -> ResponseReturnValue:
    return _list()


def approve_observed() -> ResponseReturnValue:
    """The answer is a page of its own: what was left out may be too long for a cookie."""
    try:
        # A box holds the versions that were shown, so none that has come since is approved unseen.
        chosen = [
            ReleaseId(project_name(name), version)
            for name, *versions in filter(None, map(str.split, request.form.getlist("project")))
            for version in versions
        ]
        made, left_out = rollout.approve_in_use(
            current_team(),
            user_name(),
            chosen,
            rendering.field("reason"),
            all_versions=bool(rendering.field("all_versions")),
            expires=rendering.day("expires"),
        )
    except UsageError as error:
        return _list(str(error))
    approved = sorted({each.name for each in made})
    return rendering.page("approved_in_bulk", approved=approved, left_out=left_out)


def _list(problem: str = "") -> ResponseReturnValue:
    projects = rollout.observed_projects(current_team())
    ticked: set[str] = {each.name for each in projects if not each.looks_like_a_squat}
    if problem:
        ticked = {each.partition(" ")[0] for each in request.form.getlist("project")}
    return rendering.page(
        "observed",
        400 if problem else 200,
        problem=problem,
        projects=projects,
        people=len({user for each in projects for user in each.users}),
        ticked=ticked,
        typed=request.form,
    )
