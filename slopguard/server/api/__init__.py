"""The JSON API as a whole."""

from flask import Blueprint, Flask

from slopguard.server.api import clients, decisions, events, operations, rollout, tokens, trail
from slopguard.server.team import Team


def add_to(app: Flask, team: Team) -> None:
    api = Blueprint("api", __name__, url_prefix="/api/v1")
    for routes in (
        clients.check_routes,
        clients.data_routes,
        clients.policy_routes,
        decisions.decision_routes,
        decisions.request_routes,
        events.event_routes,
        events.exposure_routes,
        rollout.rollout_routes,
        tokens.token_routes,
        trail.trail_routes,
    ):
        api.register_blueprint(routes)
    app.register_blueprint(api)
    for path in ("/api/v1/openapi.json", "/openapi.json"):
        app.add_url_rule(path, view_func=operations.description)
