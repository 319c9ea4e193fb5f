"""The pages for people. They need no JavaScript, and load nothing."""

from flask import Blueprint, Flask
from werkzeug.exceptions import HTTPException

from slopguard.server import public_url
from slopguard.server.database.people import SESSION_SECONDS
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

_ROUTES = (
    ("GET", "/", home.home),
    ("GET", "/sign-in", signing_in.sign_in_form),
    ("POST", "/sign-in", signing_in.sign_in),
    ("GET", "/sign-in/provider", signing_in.to_provider),
    ("GET", "/sign-in/callback", signing_in.from_provider),
    ("POST", "/sign-out", signing_in.sign_out),
    ("GET", "/drafts/<key>", drafts.draft),
    ("GET", "/tokens", tokens.token_list),
    ("POST", "/tokens", tokens.add_token),
    ("POST", "/tokens/own", tokens.add_own_token),
    ("POST", "/tokens/<int:token_id>/rotate", tokens.rotate_token),
    ("POST", "/tokens/<int:token_id>/revoke", tokens.revoke_token),
    ("GET", "/packages/<name>", packages.package),
    ("POST", "/packages/<name>/requests", decisions.ask),
    ("POST", "/packages/<name>/contents", contents.read),
    ("POST", "/packages/<name>/decisions", decisions.decide),
    ("POST", "/decisions/<int:decision_id>/revoke", decisions.revoke),
    ("GET", "/observed", observed.observed),
    ("POST", "/observed", observed.approve_observed),
    ("GET", "/queue", queue.queue),
    ("GET", "/activity", activity.activity),
    ("GET", "/activity.csv", activity.export),
    ("GET", "/exposure", exposure.exposure),
    ("POST", "/exposure/dismiss", exposure.dismiss),
    ("GET", "/trail", trail.trail),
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
    for method, rule, view in _ROUTES:
        blueprint.add_url_rule(rule, view_func=view, methods=[method])
    app.register_blueprint(blueprint)
