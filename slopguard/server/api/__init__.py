"""The JSON API as a whole."""

from flask import Flask

# Importing a module adds its routes.
from slopguard.server.api import clients, decisions, events, rollout, tokens, trail  # noqa: F401
from slopguard.server.api.openapi import description
from slopguard.server.api.operations import routes
from slopguard.server.team import Team


def add_to(app: Flask, team: Team) -> None:
    app.register_blueprint(routes)
    for path in ("/api/v1/openapi.json", "/openapi.json"):
        app.add_url_rule(path, view_func=description)
