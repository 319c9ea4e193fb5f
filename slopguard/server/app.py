"""What `slopguard server run` does: runs one replica of the app."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import closing

from flask import Flask, Response, current_app
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, ServiceUnavailable, Unauthorized

from slopguard.core.errors import UsageError
from slopguard.server import access, api, index, metrics, pages
from slopguard.server.access import MAX_BODY_BYTES, needs
from slopguard.server.database import Database, decisions
from slopguard.server.team import ServerOptions, Team, current_team, log_failure
from slopguard.server.upkeep import Upkeep

# A download holds a thread for as long as its client takes.
_THREADS = 64
_MAX_CONNECTIONS = 1000
# Waitress keeps up to this much of each reply in memory, even what it has sent already.
_OUTPUT_BUFFER_BYTES = 256 << 10


def run(
    address: str | None, options: ServerOptions, host: str, port: int, say: Callable[[str], None]
) -> None:
    """`address` is the database's."""
    database = Database(address)
    # Waitress warns of every request that waits for a thread, as is usual in a burst of installs.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # A request releases the GIL at every query, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.001)
    with closing(Team(database, options)) as team:
        try:
            server = create_server(
                create_app(team),
                host=host,
                port=port,
                threads=_THREADS,
                connection_limit=_MAX_CONNECTIONS,
                outbuf_high_watermark=_OUTPUT_BUFFER_BYTES,
                asyncore_use_poll=True,
                max_request_body_size=MAX_BODY_BYTES,
                ident="slopguard",
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot listen on {host}:{port}: {error}") from None
        # A name such as localhost may stand for several addresses.
        listening = getattr(server, "effective_listen", None)
        port = listening[0][1] if listening else vars(server)["effective_port"]
        shown = f"[{host}]" if ":" in host else host
        say(f"slopguard is serving on http://{shown}:{port}/ with the database {database.label}")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with closing(Upkeep(team)) as upkeep:
            upkeep.start()
            server.run()  # Returns on an interrupt, once the requests in hand have ended.


def create_app(team: Team) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["slopguard"] = team
    app.secret_key = team.database.secret("cookies")
    access.add_to(app)
    app.after_request(_protect)
    app.register_error_handler(HTTPException, _problem)
    app.register_error_handler(SQLAlchemyError, _database_failed)
    app.add_url_rule("/healthz", view_func=healthz)
    for part in (index, api, metrics, pages):
        part.add_to(app, team)
    return app


@needs("nobody")
def healthz() -> ResponseReturnValue:
    """For a load balancer: fails if the database does."""
    decisions.revision(current_team().database)
    return {"status": "ok"}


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
