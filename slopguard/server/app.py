"""Puts the routes together."""

from flask import Flask, Response, current_app
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import HTTPException, ServiceUnavailable, Unauthorized

from slopguard.server import api, index, limits, pages
from slopguard.server.access import check_access, needs
from slopguard.server.database import decisions
from slopguard.server.limits import MAX_BODY_BYTES
from slopguard.server.team import Team, current_team


def create_app(team: Team) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["slopguard"] = team
    app.secret_key = team.database.secret("cookies")
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES)
    limits.add_to(app)
    app.before_request(check_access)
    app.before_request(limits.check_input)
    app.after_request(_protect)
    app.register_error_handler(HTTPException, _problem)
    app.register_error_handler(SQLAlchemyError, _database_failed)
    app.add_url_rule("/healthz", view_func=healthz)
    for part in (index, api, pages):
        part.add_to(app, team)
    return app


@needs("nobody")
def healthz() -> ResponseReturnValue:
    """For a load balancer: fails if the database does."""
    decisions.revision(current_team().database)
    return {"status": "ok"}


def _problem(error: HTTPException) -> Response:
    """As RFC 9457 has it. Pages have a handler of their own."""
    response = current_app.json.response(
        title=error.name, status=error.code, detail=error.description
    )
    response.status_code = error.code or 500
    response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
    response.content_type = "application/problem+json"
    if isinstance(error, Unauthorized):
        response.headers["WWW-Authenticate"] = 'Basic realm="slopguard"'
    assert isinstance(response, Response)
    return response


def _database_failed(error: SQLAlchemyError) -> Response:
    current_app.logger.error("the database failed: %s", getattr(error, "orig", error))
    return _problem(ServiceUnavailable("slopguard cannot reach its database"))


def _protect(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers.setdefault("Content-Security-Policy", "default-src 'none'")
    return response
