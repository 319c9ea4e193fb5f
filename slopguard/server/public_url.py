"""Makes each request look as if it had come to the public address, so that links are right."""

from collections.abc import Iterable
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask


def add_to(app: Flask, public_url: str) -> None:
    parts = urlsplit(public_url)
    app.config.update(
        SESSION_COOKIE_SECURE=parts.scheme == "https",
        SESSION_COOKIE_PATH=unquote(parts.path) or "/",
    )
    prefix = unquote(parts.path, "latin-1")  # As WSGI spells paths.
    public = {"wsgi.url_scheme": parts.scheme, "HTTP_HOST": parts.netloc, "SCRIPT_NAME": prefix}
    routes, inner = app.url_map.bind(""), app.wsgi_app

    def at_public_url(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        # A proxy may or may not have taken the prefix off. With one such as /packages, which the
        # server's own addresses begin with too, the reading that leads somewhere is taken.
        if prefix and f"{path}/".startswith(f"{prefix}/"):
            rest = path.removeprefix(prefix) or "/"
            if not routes.test(path, method) or routes.test(rest, method):
                path = rest
        environ.update(public, PATH_INFO=path)
        return inner(environ, start)

    vars(app)["wsgi_app"] = at_public_url
