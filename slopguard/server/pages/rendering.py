"""What the pages share: templates in which every value is text, forms, and error pages."""

import re
import secrets
from datetime import date
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlsplit

import jinja2
from flask import Response, flash, g, get_flashed_messages, request, url_for
from flask_wtf.csrf import generate_csrf  # type: ignore[import-untyped]
from packaging.version import InvalidVersion, Version
from werkzeug.exceptions import BadRequest, HTTPException, MethodNotAllowed, NotFound

from slopguard.core.errors import UsageError
from slopguard.core.text import count, moment, printable
from slopguard.report.contents import CAVEAT
from slopguard.report.wording import clipped
from slopguard.server.access import current_user, has_role, user_of_cookie
from slopguard.server.database.tokens import Role
from slopguard.server.team import current_team

LONGEST_VERSION = 100
VERDICTS = {"block": "Blocked", "unverified": "Unverified", "warn": "Warning", "pass": "Passed"}
_STYLE = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
_POLICY = (
    "default-src 'none'; style-src 'nonce-{}'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
# Browsers read "//host" and "/\host" as other sites, and drop tabs and line breaks first.
_WITHIN_SITE = re.compile(r"/(?!/)[!-\[\]-~]*")


def _url_for(view: str, **values: Any) -> str:
    """Flask's own knows what ".home" means only while it serves one of the pages' routes."""
    return url_for(f"pages{view}" if view.startswith(".") else view, **values)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    # Escaping leaves the characters that hide or reorder text.
    finalize=lambda value: printable(value) if type(value) is str else value,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(moment=moment, clipped=clipped, counted=count, number="{:,}".format)
_templates.globals.update(url_for=_url_for, csrf_token=generate_csrf, verdicts=VERDICTS)
_templates.globals.update(caveat=CAVEAT)
_templates.globals.update(today=lambda: date.today().isoformat())


def is_reviewer() -> bool:
    return has_role(Role.REVIEWER)


def page(template: str, status: int = 200, **values: object) -> Response:
    nonce = secrets.token_urlsafe(16)
    text = _templates.get_template(f"{template}.html").render(
        style=_STYLE,
        nonce=nonce,
        user=current_user(),
        is_reviewer=is_reviewer(),
        is_observing=current_team().mode == "observe",
        endpoint=request.endpoint,
        messages=get_flashed_messages(with_categories=True),
        **values,
    )
    headers = {"Content-Security-Policy": _POLICY.format(nonce), "Referrer-Policy": "same-origin"}
    return Response(text, status, headers, mimetype="text/html")


def field(key: str) -> str:
    """On one line, without the spaces that pasting brings."""
    return " ".join(request.values.get(key, "").split())


def version() -> str:
    text = field("version").removeprefix("==")
    if len(text) > LONGEST_VERSION:
        raise UsageError(f"version: is longer than {LONGEST_VERSION} characters")
    try:
        return str(Version(text)) if text else ""
    except InvalidVersion:
        raise UsageError(f"version: “{text}” is not a version, such as 1.2.0") from None


def tell(message: str, tone: str = "pass") -> None:
    """Short, since it travels in the cookie."""
    flash(clipped(message, 400), tone)


def day(key: str) -> date | None:
    """Raises UsageError."""
    text = field(key)
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise UsageError(f"{key}: “{text}” is not a date; write it as YYYY-MM-DD") from None


def number(key: str) -> int | None:
    text = field(key)
    if text and not re.fullmatch(r"[0-9]{1,18}", text):
        raise BadRequest(f"{key}: “{text}” is not a whole number.")
    return int(text) if text else None


def within_site(address: str, otherwise: str) -> str:
    is_ours = _WITHIN_SITE.fullmatch(address) and address.startswith(quote(request.script_root))
    return address if is_ours else otherwise


def netrc_line(secret: str) -> str:
    return f"machine {urlsplit(request.host_url).hostname} login token password {secret}"


def is_browser() -> bool:
    """Browsers name HTML. Other clients send */*, and could do nothing with a page."""
    return "text/html" in request.accept_mimetypes.values()


def error_page(error: HTTPException) -> Response:
    status = error.code or 500
    if is_browser():
        response = page("error", status, title=error.name, message=error.description)
    else:
        response = Response(f"{error.description}\n", status, mimetype="text/plain")
    response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
    return response


def wrong_address() -> Response | None:
    """Runs before every request, since one that matches no route reaches no page's handler."""
    error = request.routing_exception
    if not (isinstance(error, NotFound | MethodNotAllowed) and is_browser()):
        return None
    g.user = user_of_cookie()
    error.description = "There is no page at this address."
    return error_page(error)
