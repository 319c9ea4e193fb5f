"""The pages for people. They need no JavaScript, and load nothing."""

from collections.abc import Callable

from flask import Blueprint, Flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException

from slopguard.core.errors import UsageError
from slopguard.server import public_url
from slopguard.server.access import Need, needs
from slopguard.server.database.people import SESSION_SECONDS
from slopguard.server.database.tokens import Role
from slopguard.server.pages import (
    activity,
    contents,
    decisions,
    drafts,
    exposure,
    home,
    observed,
    packages,
    queue,
    rendering,
    signing_in,
    tokens,
    trail,
)
from slopguard.server.team import Team

_ROUTES: tuple[tuple[str, str, Need, Callable[..., ResponseReturnValue]], ...] = (
    ("GET", "/", Role.DEVELOPER, home.home),
    ("GET", "/sign-in", "nobody", signing_in.sign_in_form),
    ("POST", "/sign-in", "nobody", signing_in.sign_in),
    ("GET", "/sign-in/provider", "nobody", signing_in.to_provider),
    ("GET", "/sign-in/callback", "nobody", signing_in.from_provider),
    ("POST", "/sign-out", Role.DEVELOPER, signing_in.sign_out),
    ("GET", "/drafts/<key>", Role.DEVELOPER, drafts.draft),
    ("GET", "/tokens", Role.DEVELOPER, tokens.token_list),
    ("POST", "/tokens", Role.ADMIN, tokens.add_token),
    ("POST", "/tokens/own", Role.DEVELOPER, tokens.add_own_token),
    ("POST", "/tokens/<int:token_id>/rotate", Role.DEVELOPER, tokens.rotate_token),
    ("POST", "/tokens/<int:token_id>/revoke", Role.DEVELOPER, tokens.revoke_token),
    ("GET", "/packages/<name>", Role.DEVELOPER, packages.package),
    ("POST", "/packages/<name>/requests", Role.DEVELOPER, decisions.ask),
    ("POST", "/packages/<name>/contents", Role.DEVELOPER, contents.read),
    ("POST", "/packages/<name>/decisions", Role.REVIEWER, decisions.decide),
    ("POST", "/decisions/<int:decision_id>/revoke", Role.REVIEWER, decisions.revoke),
    ("GET", "/observed", Role.REVIEWER, observed.observed),
    ("POST", "/observed", Role.REVIEWER, observed.approve_observed),
    ("GET", "/queue", Role.DEVELOPER, queue.queue),
    ("GET", "/activity", Role.DEVELOPER, activity.activity),
    ("GET", "/activity.csv", Role.DEVELOPER, activity.export),
    ("GET", "/exposure", Role.REVIEWER, exposure.exposure),
    ("POST", "/exposure/dismiss", Role.REVIEWER, exposure.dismiss),
    ("GET", "/trail", Role.REVIEWER, trail.trail),
)


def add_to(app: Flask, team: Team) -> None:
    app.config.update(
        SESSION_COOKIE_NAME="slopguard",
        SESSION_COOKIE_HTTPONLY=True,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=SESSION_SECONDS,
        WTF_CSRF_TIME_LIMIT=None,  # A form is good for as long as its session.
    )
    if team.options.public_url:
        public_url.add_to(app, team.options.public_url)
    app.before_request(rendering.wrong_address)
    blueprint = Blueprint("pages", __name__)
    blueprint.before_request(drafts.check_csrf)
    blueprint.after_request(drafts.drop_when_sent)
    blueprint.register_error_handler(HTTPException, drafts.refused)
    blueprint.register_error_handler(UsageError, lambda e: rendering.error_page(BadRequest(str(e))))
    for method, rule, role, view in _ROUTES:
        blueprint.add_url_rule(rule, view_func=needs(role)(view), methods=[method])
    app.register_blueprint(blueprint)
