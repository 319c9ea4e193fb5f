"""The home page: look a package up, and point an installer here."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue

from slopguard.core.errors import UsageError
from slopguard.core.model import Name, normalise
from slopguard.core.versions import chosen_release, pinned_version
from slopguard.readers import entries
from slopguard.server.pages import rendering
from slopguard.server.team import current_team


def home() -> ResponseReturnValue:
    typed, problem = rendering.field("name"), ""
    if typed:
        try:
            return redirect(_page_of(typed), 303)
        except UsageError as error:
            problem = str(error)
    return rendering.page(
        "home",
        400 if problem else 200,
        typed=typed,
        problem=problem,
        netrc=rendering.netrc_line("YOUR_TOKEN"),
        index_url=f"{request.url_root}simple/",
    )


def _page_of(typed: str) -> str:
    """Raises UsageError."""
    parsed = entries.pasted(typed)
    name = normalise(parsed.name)
    return url_for(".package", name=name, version=_version(name, parsed.specifier))


def _version(name: Name, specifier: str) -> str | None:
    """The release to judge, if it is not the one that the bare name would get."""
    if (pin := pinned_version(specifier)) or not specifier:
        return pin
    project = current_team().session().answer(name).project
    if project is None:
        return None
    release = chosen_release(project, specifier)
    if release is None:
        raise UsageError(f"{name} has no release that matches {specifier}")
    return None if release == chosen_release(project, "") else release.version
