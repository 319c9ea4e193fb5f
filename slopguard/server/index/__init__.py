"""The standing index: `/simple/` for plain installers, with every file judged as the gate would."""

from flask import Blueprint, Flask

from slopguard.server.index import refusals
from slopguard.server.index.routes import Routes
from slopguard.server.index.upstream import Outage
from slopguard.server.team import Team


def add_to(app: Flask, team: Team) -> None:
    routes = Routes(team)
    index = Blueprint("index", __name__, url_prefix="/simple")
    index.add_url_rule("/", view_func=routes.root)
    index.add_url_rule("/<name>", view_func=routes.add_slash)
    index.add_url_rule("/<name>/", view_func=routes.project)
    index.add_url_rule("/<name>/<filename>", view_func=routes.file)
    index.register_error_handler(Outage, lambda error: refusals.unavailable(str(error)))
    app.register_blueprint(index)
