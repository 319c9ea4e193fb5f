"""Refusals that installers show: pip and Poetry print the reason phrase, and uv the details too."""

import json
from http import HTTPStatus
from textwrap import shorten

from flask import Response, request

from slopguard.core.safety import printable
from slopguard.server.index.admission import Verdict
from slopguard.server.team import current_team

_LONGEST_REASON = 600


def refused(verdict: Verdict, status: HTTPStatus = HTTPStatus.FORBIDDEN) -> Response:
    if verdict.is_outage:
        return unavailable(verdict.reason)
    name, version = verdict.release
    root = current_team().options.public_url or request.url_root
    title = f"slopguard refused {name} {version}".strip()
    reason = shorten(verdict.reason, _LONGEST_REASON, placeholder=" ...").rstrip(".")
    page = f"{root.rstrip('/')}/packages/{name}"
    return problem(status, title, f"{reason}. See why, or ask for approval, at {page}")


def unavailable(reason: str) -> Response:
    return problem(HTTPStatus.SERVICE_UNAVAILABLE, "slopguard has no answer now", reason)


def problem(status: HTTPStatus, title: str, detail: str) -> Response:
    detail = printable(" ".join(detail.split()))
    body = json.dumps({"title": title, "status": status.value, "detail": detail})
    phrase = f"{title}: {detail}".encode("ascii", "replace").decode()
    return Response(body, f"{status.value} {phrase}", content_type="application/problem+json")
