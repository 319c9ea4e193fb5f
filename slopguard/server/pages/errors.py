"""What a page says when it cannot be given."""

from urllib.parse import quote, urlsplit

from flask import Response, current_app, redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import HTTPException, ServiceUnavailable, Unauthorized

from slopguard.server.pages.rendering import page


def refused(error: HTTPException) -> ResponseReturnValue:
    # Browsers name HTML. Other clients send */*, and could do nothing with a sign-in page.
    is_browser = "text/html" in request.accept_mimetypes.values()
    status = error.code or 500
    if is_browser and isinstance(error, Unauthorized) and request.authorization is None:
        return redirect(url_for(".sign_in_form", next=_way_back()), 303)
    if is_browser:
        response = page("error", status, title=error.name, message=error.description)
    else:
        response = Response(f"{error.description}\n", status, mimetype="text/plain")
    response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
    if isinstance(error, Unauthorized):
        response.headers["WWW-Authenticate"] = 'Basic realm="slopguard"'
    return response


def database_failed(error: SQLAlchemyError) -> ResponseReturnValue:
    return refused(ServiceUnavailable(logged(error)))


def logged(error: SQLAlchemyError) -> str:
    """The cause goes to the log, and the user gets the sentence that is returned."""
    current_app.logger.error("the database failed: %s", getattr(error, "orig", error))
    return "slopguard cannot reach its database. Try again in a moment."


def _way_back() -> str:
    """A form cannot be sent again by a redirect, so that leads to the page that held it."""
    if request.method == "POST":
        held_by = (request.referrer or "").partition("://")[2]
        return "/" + held_by.partition("/")[2]
    query = urlsplit(request.url).query
    path = quote(request.script_root + request.path)
    return f"{path}?{quote(query, safe='%&=+')}" if query else path
