"""Reads what a browser sends."""

import re
from datetime import date

from flask import request
from flask_wtf.csrf import ValidationError, validate_csrf  # type: ignore[import-untyped]
from werkzeug.exceptions import BadRequest

from slopguard.core.errors import UsageError
from slopguard.core.model import Name, is_valid_name, normalise

# Browsers read "//host" and "/\host" as other sites, and drop tabs and line breaks first.
_WITHIN_SITE = re.compile(r"/(?!/)[!-\[\]-~]*")


def check_csrf() -> None:
    """Runs before every page. Other routes take no cookie, and so need no such check."""
    if request.method == "POST":
        try:
            validate_csrf(request.form.get("csrf_token"))
        except ValidationError:
            raise BadRequest(
                "This form is out of date or came from another site, so nothing was changed. "
                "Go back, reload the page and send it again. Cookies must be allowed."
            ) from None


def field(key: str) -> str:
    """On one line, without the spaces that pasting brings."""
    return " ".join(request.values.get(key, "").split())


def project_name(spelling: str) -> Name:
    """Raises UsageError."""
    if not is_valid_name(spelling):
        raise UsageError(
            f"“{spelling}” is not a project's name, which has only letters, digits and . _ -"
        )
    return normalise(spelling)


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
    return address if _WITHIN_SITE.fullmatch(address) else otherwise
