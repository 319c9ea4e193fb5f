"""The pages for people. They need no JavaScript, and load nothing."""

from flask import Blueprint, Flask
from werkzeug.exceptions import HTTPException

from slopguard.server.database.people import SESSION_SECONDS
from slopguard.server.pages import activity, exposure, home, packages, rendering, signing_in
from slopguard.server.team import Team

_ROUTES = (
    ("GET", "/", home.home),
    ("GET", "/sign-in", signing_in.sign_in_form),
    ("POST", "/sign-in", signing_in.sign_in),
    ("POST", "/sign-out", signing_in.sign_out),
    ("GET", "/packages/<name>", packages.package),
    ("POST", "/packages/<name>/requests", packages.ask),
    ("POST", "/packages/<name>/contents", packages.read),
    ("POST", "/packages/<name>/decisions", packages.decide),
    ("POST", "/decisions/<int:decision_id>/revoke", packages.revoke),
    ("GET", "/queue", packages.queue),
    ("GET", "/activity", activity.activity),
    ("GET", "/activity.csv", activity.export),
    ("GET", "/exposure", exposure.exposure),
)


def add_to(app: Flask, team: Team) -> None:
    app.config.update(
        SESSION_COOKIE_NAME="slopguard",
        SESSION_COOKIE_HTTPONLY=True,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=(team.options.public_url or "").lower().startswith("https:"),
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=SESSION_SECONDS,
        WTF_CSRF_TIME_LIMIT=None,  # A form is good for as long as its session.
    )
    blueprint = Blueprint("pages", __name__)
    blueprint.before_request(rendering.check_csrf)
    blueprint.register_error_handler(HTTPException, rendering.refused)
    for method, rule, view in _ROUTES:
        blueprint.add_url_rule(rule, view_func=view, methods=[method])
    app.register_blueprint(blueprint)
