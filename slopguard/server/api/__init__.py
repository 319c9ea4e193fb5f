"""The JSON API: a module for each kind of record."""

from flask import Blueprint, Flask

from slopguard.server.api import events, policy
from slopguard.server.team import Team


def add_to(app: Flask, team: Team) -> None:
    api = Blueprint("api", __name__, url_prefix="/api/v1")
    for part in (policy, events):
        api.register_blueprint(part.routes)
    app.register_blueprint(api)
