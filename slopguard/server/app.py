"""What `slopguard server run` does: runs one replica of the app."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, current_app
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import HTTPException, ServiceUnavailable, Unauthorized

from slopguard.server import access, api, index, inputs, metrics, pages
from slopguard.server.access import needs
from slopguard.server.database import Database, decisions
from slopguard.server.team import ServerOptions, Team, current_team, log_failure
from slopguard.server.transport import Limits, Server
from slopguard.server.upkeep import Upkeep
from slopguard.store.disk import cache_dir, data_dir, served_files_dir

_LEAST_FREE_BYTES = 16 << 20


def run(
    address: str | None, options: ServerOptions, host: str, port: int, say: Callable[[str], None]
) -> None:
    """`address` is the database's."""
    limits = Limits.of_process()
    database = Database(address)
    # A request releases the GIL at every query, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.001)
    with closing(Team(database, options)) as team, closing(Upkeep(team)) as upkeep:

        def on_ready(port: int) -> None:
            url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
            say(f"slopguard is serving on {url} with the database {database.label}")
            upkeep.start()

        root = urlsplit(options.public_url or "").path.rstrip("/")
        asyncio.run(Server(create_app(team), limits, root).run(host, port, on_ready))
    os._exit(0)  # Python would wait for every view that still hangs.


def create_app(team: Team) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["slopguard"] = team
    app.secret_key = team.database.secret("cookies")
    access.add_to(app)
    inputs.add_to(app)
    app.after_request(_protect)
    app.register_error_handler(HTTPException, _problem)
    app.register_error_handler(SQLAlchemyError, _database_failed)
    app.add_url_rule("/healthz", view_func=healthz)
    for part in (index, api, metrics, pages):
        part.add_to(app, team)
    return app


@needs("nobody")
def healthz() -> ResponseReturnValue:
    """For a load balancer: fails if the database does, or a disk that is written to is full."""
    database = current_team().database
    decisions.revision(database)
    folders = {"the cache": cache_dir(), "served files": served_files_dir(), "data": data_dir()}
    if database.is_sqlite:
        folders["the database"] = Path(database.engine.url.database or "")
    for what, folder in folders.items():
        if _free_bytes(folder) < _LEAST_FREE_BYTES:
            raise ServiceUnavailable(f"slopguard's disk for {what} is full")
    return {"status": "ok"}


def _free_bytes(path: Path) -> int:
    """On the disk where it is, or will be made."""
    try:
        return shutil.disk_usage(path).free
    except FileNotFoundError:
        return _free_bytes(path.parent)


def _problem(error: HTTPException) -> ResponseReturnValue:
    """In the format of RFC 9457. Pages have a handler of their own."""
    details = {"title": error.name, "status": error.code, "detail": error.description}
    headers = {**dict(error.get_headers()), "Content-Type": "application/problem+json"}
    return details, error.code or 500, headers


def _database_failed(error: SQLAlchemyError) -> ResponseReturnValue:
    return current_app.handle_http_exception(ServiceUnavailable(log_failure(error)))


def _protect(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers.setdefault("Content-Security-Policy", "default-src 'none'")
    if response.status_code == Unauthorized.code:
        response.headers["WWW-Authenticate"] = 'Basic realm="slopguard"'
    return response
