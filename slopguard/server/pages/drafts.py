"""Checks that a form is its session's own, and keeps one whose session has ended.

A kept form is never sent by itself: whoever signs in sees it first, and presses a button.
"""

from urllib.parse import urlsplit

from flask import Response, flash, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import ValidationError, validate_csrf  # type: ignore[import-untyped]
from werkzeug.exceptions import BadRequest, HTTPException, NotFound, Unauthorized
from werkzeug.urls import iri_to_uri

from slopguard.server.access import admit_draft, current_user
from slopguard.server.database import people
from slopguard.server.pages import rendering
from slopguard.server.team import current_team

DRAFTS = "drafts"
"""The key, in the cookie, of this browser's kept forms. A link to one is no use in another."""
_MOST_KEPT = 10
_MAX_BYTES = 128 << 10
_NOT_KEPT = ("csrf_token", "draft")


def check_csrf() -> ResponseReturnValue | None:
    """Runs before every page. Other routes take no cookie, and so need no such check."""
    if request.method != "POST":
        return None
    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        # The page is of an earlier session, and its user has since signed in in another tab.
        if current_user() and (draft := _keep()):
            return redirect(draft, 303)
        raise BadRequest(
            "This form is out of date or came from another site, so nothing was changed. "
            "Go back, reload the page and send it again. Cookies must be allowed."
        ) from None
    return None


def refused(error: HTTPException) -> ResponseReturnValue:
    """Sends a browser that has no session to sign in, and then back."""
    if not (isinstance(error, Unauthorized) and rendering.is_browser()) or request.authorization:
        return rendering.error_page(error)
    try:
        return redirect(url_for(".sign_in_form", next=_way_back()), 303)
    except HTTPException as another:  # Flask would answer 500 to one that a handler raises.
        return rendering.error_page(another)


def draft(key: str) -> ResponseReturnValue:
    found = key in session.get(DRAFTS, ()) and people.find_draft(current_team().database, key)
    if not found:
        raise NotFound("That form has been sent, or is no longer kept.")
    shown = [(name, value) for name, value in found.fields if value and name != "next"]
    return rendering.page("draft", key=key, draft=found, shown=shown)


def drop_when_sent(response: Response) -> Response:
    if request.method == "POST" and response.status_code < 400 and DRAFTS in session:
        key = request.form.get("draft", "")
        if key in session[DRAFTS]:
            people.drop_draft(current_team().database, key)
    return response


def _way_back() -> str:
    if request.method != "POST":
        return _path_of(request.url)
    if request.endpoint != "pages.sign_out" and (draft := _keep()):
        flash("Your session has ended. What you typed is kept: sign in to send it.", "warn")
        return draft
    return _came_from()


def _keep() -> str | None:
    """The kept form's address. None if it did not come from one of these pages."""
    # Browsers set both headers, and no page can change them.
    is_ours = request.headers.get("Sec-Fetch-Site") == "same-origin"
    if not (is_ours or f"{request.origin}/" == request.host_url):
        return None
    if not 0 < (request.content_length or 0) <= _MAX_BYTES or request.endpoint == "pages.sign_in":
        return None
    admit_draft()
    fields = [
        (name, " ".join(value.split()))
        for name, value in request.form.items(multi=True)
        if name not in _NOT_KEPT
    ]
    kept = people.Draft(_path_of(request.url), _came_from(), fields)
    key = people.keep_draft(current_team().database, kept)
    session[DRAFTS] = [*session.get(DRAFTS, ()), key][-_MOST_KEPT:]
    return url_for(".draft", key=key)


def _came_from() -> str:
    path = "/" + (request.referrer or "").partition("://")[2].partition("/")[2]
    return rendering.within_site(path, url_for(".home"))


def _path_of(url: str) -> str:
    return urlsplit(iri_to_uri(url))._replace(scheme="", netloc="").geturl()
