"""Turns a template into a response, in which every value is text."""

import secrets
from datetime import date
from importlib.resources import files

import jinja2
from flask import Response, get_flashed_messages, request, url_for
from flask_wtf.csrf import generate_csrf  # type: ignore[import-untyped]

from slopguard.core.phrases import count
from slopguard.core.safety import printable
from slopguard.report.chart import moment
from slopguard.report.style import clipped
from slopguard.server.access import current_user
from slopguard.server.database.tokens import Role

VERDICTS = {"block": "Blocked", "unverified": "Unverified", "warn": "Warning", "pass": "Passed"}
_STYLE = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
_POLICY = (
    "default-src 'none'; style-src 'nonce-{}'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)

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
_templates.globals.update(url_for=url_for, csrf_token=generate_csrf, verdicts=VERDICTS)
_templates.globals.update(today=lambda: date.today().isoformat())


def is_reviewer() -> bool:
    user = current_user()
    return user is not None and user.role.includes(Role.REVIEWER)


def page(template: str, status: int = 200, **values: object) -> Response:
    nonce = secrets.token_urlsafe(16)
    text = _templates.get_template(f"{template}.html").render(
        style=_STYLE,
        nonce=nonce,
        user=current_user(),
        is_reviewer=is_reviewer(),
        endpoint=request.endpoint,
        messages=get_flashed_messages(with_categories=True),
        **values,
    )
    headers = {"Content-Security-Policy": _POLICY.format(nonce), "Referrer-Policy": "same-origin"}
    return Response(text, status, headers, mimetype="text/html")
