"""The pages for people. They need no JavaScript, and load nothing."""

import time
from datetime import timedelta

from flask import Blueprint, Flask, flash, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, Unauthorized

from slopguard.server.access import SIGNED_IN, current_user, holder_of, needs
from slopguard.server.database.tokens import Role
from slopguard.server.pages import activity, exposure, home, packages, rendering
from slopguard.server.pages.rendering import page
from slopguard.server.team import Team

_LIFETIME = timedelta(hours=12)
ENDS_AT = "ends_at"


def _end_old_session() -> None:
    """The cookie's own age would not do, since every message for the user renews it."""
    if SIGNED_IN in session and session.get(ENDS_AT, 0) < time.time():
        session.clear()
        if current_user() and request.authorization is None:
            raise Unauthorized("your session has ended; sign in again")


@needs("nobody")
def sign_in_form() -> ResponseReturnValue:
    return page("sign_in", next=_next(), problem="")


@needs("nobody")
def sign_in() -> ResponseReturnValue:
    user = holder_of(rendering.field("token"))
    if user is None:
        problem = "That token is not known here, or has been revoked."
        return page("sign_in", 400, next=_next(), problem=problem)
    session.clear()
    session.permanent = True
    session[SIGNED_IN] = user.token_id
    session[ENDS_AT] = time.time() + _LIFETIME.total_seconds()
    return redirect(_next(), 303)


@needs(Role.DEVELOPER)
def sign_out() -> ResponseReturnValue:
    session.clear()
    flash("You have signed out.", "pass")
    return redirect(url_for(".sign_in_form"), 303)


def _next() -> str:
    return rendering.within_site(rendering.field("next"), url_for(".home"))


_ROUTES = (
    ("GET", "/", home.home),
    ("GET", "/sign-in", sign_in_form),
    ("POST", "/sign-in", sign_in),
    ("POST", "/sign-out", sign_out),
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
        PERMANENT_SESSION_LIFETIME=_LIFETIME,
        WTF_CSRF_TIME_LIMIT=None,  # A form is good for as long as its session.
    )
    blueprint = Blueprint("pages", __name__)
    blueprint.before_request(_end_old_session)
    blueprint.before_request(rendering.check_csrf)
    blueprint.register_error_handler(HTTPException, rendering.refused)
    for method, rule, view in _ROUTES:
        blueprint.add_url_rule(rule, view_func=view, methods=[method])
    app.register_blueprint(blueprint)
