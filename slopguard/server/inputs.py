"""What every route checks of what it is sent."""

import json
import re
from collections.abc import Iterator

from flask import Flask, request
from werkzeug.exceptions import BadRequest, NotFound, RequestURITooLarge
from werkzeug.routing import IntegerConverter

from slopguard.core.errors import UsageError
from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.report.wording import clipped

MAX_BODY_BYTES = 1 << 20
MAX_ADDRESS = 2048
"""Characters in a request's path and query."""
MAX_TEXT = 2000
MAX_VERSION = 256
MAX_EVENTS = 500
MAX_REQUIREMENTS = 100
MAX_PAGE = 1000
MAX_ID = 2**63 - 1

_DEEPEST = 10
# PostgreSQL stores no NUL, and UTF-8 has no lone surrogates.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Python refuses to read a number of thousands of digits, as in a version.
_ENDLESS_NUMBER = re.compile(rf"(?<!\d)\d{{{MAX_TEXT + 1}}}")


class _Id(IntegerConverter):
    regex = "[0-9]{1,18}"  # What a database's integer holds.


def add_to(app: Flask) -> None:
    """Call it before any route is added."""
    app.url_map.converters["int"] = _Id
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES)
    app.before_request(_check_input)


def project_name(spelling: str) -> Name:
    """Raises UsageError."""
    if not is_valid_name(spelling):
        raise UsageError(
            f"“{spelling}” is not a project's name, which has only letters, digits and . _ -"
        )
    return normalise(spelling)


def name_in_address(spelling: str) -> Name:
    try:
        return project_name(spelling)
    except UsageError as error:
        raise NotFound(str(error)) from None


def _check_input() -> None:
    """Runs before every request, so that no route meets a value that a database cannot take."""
    if len(request.path) + len(request.query_string) > MAX_ADDRESS:
        raise RequestURITooLarge(f"an address is up to {MAX_ADDRESS:,} characters")
    _check_text("path", request.path)
    for field, value in (*request.args.items(multi=True), *request.form.items(multi=True)):
        _check_text(field, field + value)
        if _is_huge_number(value):
            raise BadRequest(f"{clipped(field, 100)}: the number is too large")
    if request.is_json and (data := request.get_data()):
        try:
            for field, value in _texts(json.loads(data), ()):
                _check_text(field, value)
        except RecursionError:
            raise BadRequest("body: is nested too deeply") from None
        except ValueError as error:
            raise BadRequest(f"body: is not JSON: {error}") from None


def _check_text(field: str, text: str) -> None:
    if found := _UNSTORABLE.search(text):
        fault = f"holds U+{ord(found[0]):04X}, which is not text"
    elif _ENDLESS_NUMBER.search(text):
        fault = "the number is too large"
    else:
        return
    raise BadRequest(f"{clipped(field, 100)}: {fault}")


def _is_huge_number(value: str) -> bool:
    try:
        return abs(int(value)) > MAX_ID
    except ValueError:
        return False


def _texts(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Every text of a JSON document, with its place."""
    if len(path) > _DEEPEST:
        raise BadRequest("body: is nested too deeply")
    if isinstance(value, str):
        yield ".".join(path) or "body", value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*path, str(key)[:100]))
