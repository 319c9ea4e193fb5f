"""The home page: look a package up, and point an installer here."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue

from slopguard.core.errors import UsageError
from slopguard.server.access import needs
from slopguard.server.database.tokens import Role
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import page
from slopguard.server.team import current_team


@needs(Role.DEVELOPER)
def home() -> ResponseReturnValue:
    options = current_team().options
    typed, problem = rendering.field("name"), ""
    if typed:
        try:
            return redirect(url_for(".package", name=rendering.project_name(typed)), 303)
        except UsageError as error:
            problem = str(error)
    scheme, _, rest = (options.public_url or request.url_root).rstrip("/").partition("://")
    index_url = f"{scheme}://token:YOUR_TOKEN@{rest}/simple/"
    return page(
        "home",
        400 if problem else 200,
        typed=typed,
        problem=problem,
        index_url=index_url,
        plain_url=f"{scheme}://{rest}/simple/",
    )
