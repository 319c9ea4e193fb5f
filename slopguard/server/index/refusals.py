"""The replies that refuse, each in a form that the installer shows to its user."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from textwrap import shorten
from typing import Literal
from urllib.parse import quote

from flask import Response, request

from slopguard.core.model import REFUSED, Finding, Problem, Report
from slopguard.core.text import printable
from slopguard.core.versions import ReleaseId
from slopguard.report.wording import lines_in_question
from slopguard.server.team import current_team

_LONGEST_REASON = 600

Installer = Literal["pip", "uv", "poetry", ""]


def installer() -> Installer:
    """Each needs a refusal in another form."""
    known: tuple[Installer, ...] = ("pip", "uv", "poetry")
    program = request.headers.get("User-Agent", "").partition("/")[0].lower()
    return next((each for each in known if each == program), "")


def is_outage(report: Report) -> bool:
    return {each.rule for each in refusals_in(report)} == {"unreachable"}


def refused(
    release: ReleaseId, report: Report, status: HTTPStatus = HTTPStatus.FORBIDDEN
) -> Response:
    reason = reason_of(refusals_in(report))
    if is_outage(report):
        return unavailable(reason)
    title = f"slopguard refused {release.name} {release.version}".strip()
    return problem(status, title, with_link(release, reason))


def shown_by_installer(refusal: Response) -> Response:
    """uv and Poetry quote a page's status, unless it is 401, 403 or 404.

    pip quotes none, but warns of a media type that it cannot read, and quotes that.
    """
    if installer() == "pip":
        reason = refusal.status.partition(" ")[2].replace('"', "'")
        return Response(reason, content_type=f'text/plain; reason="{reason} "')
    return refusal


def reason_of(refusals: Iterable[Finding | Problem]) -> str:
    return "; ".join(f"[{each.rule}] {each.message}{_first_line(each)}" for each in refusals)


def with_link(release: ReleaseId, reason: str) -> str:
    reason = printable(shorten(reason, _LONGEST_REASON, placeholder=" ...")).rstrip(".")
    query = release.version and f"?version={quote(release.version)}"
    return f"{reason}. See why, or ask for approval, at {site()}/packages/{release.name}{query}"


def site() -> str:
    return (current_team().options.public_url or request.url_root).rstrip("/")


def unavailable(reason: str) -> Response:
    return problem(HTTPStatus.SERVICE_UNAVAILABLE, "slopguard has no answer now", reason)


def problem(status: HTTPStatus, title: str, detail: str) -> Response:
    """Installers show the reason phrase, and uv the body too."""
    detail = printable(" ".join(detail.split()))
    body = json.dumps({"title": title, "status": status.value, "detail": detail})
    phrase = f"{title}: {detail}".encode("ascii", "replace").decode()
    return Response(body, f"{status.value} {phrase}", content_type="application/problem+json")


def _first_line(finding: Finding | Problem) -> str:
    lines = lines_in_question(finding) if isinstance(finding, Finding) else []
    return f" ({lines[0]})" if lines else ""


def refusals_in(report: Report) -> list[Finding | Problem]:
    return [each for each in findings_in(report) if each.level in REFUSED]


def findings_in(report: Report) -> list[Finding | Problem]:
    return [*(each for package in report.packages for each in package.findings), *report.problems]
