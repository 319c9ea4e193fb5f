"""The standing index: `/simple/` for plain installers, with every file judged as the gate would."""

import hashlib
import time
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from cachetools import LRUCache
from flask import Blueprint, Flask, Response, request
from werkzeug.exceptions import NotAcceptable, NotFound

from slopguard.core.model import REFUSED, Name, is_valid_name, normalise
from slopguard.core.versions import ReleaseId
from slopguard.gate.admission import Holds
from slopguard.gate.caching import SharedCache
from slopguard.index.pages import HTML, JSON, File, Page
from slopguard.server.access import needs
from slopguard.server.index.admission import (
    ServerAdmission,
    is_outage,
    problem,
    refused,
    unavailable,
)
from slopguard.server.index.downloads import REVALIDATE, Downloads
from slopguard.server.index.upstream import Outage, UpstreamIndexes
from slopguard.server.team import Team

_FORMS = {
    "text/html": "text/html",
    HTML: HTML,
    JSON: JSON,
    "application/vnd.pypi.simple.latest+html": HTML,
    "application/vnd.pypi.simple.latest+json": JSON,
}
_TAKE_STAND_INS = ("pip/", "uv/")
_STAND_IN_VERSION = "0.dev0+slopguard.refused"
_MOST_BYTES = 32 << 20
_BYTES_PER_PAGE = 600


def add_to(app: Flask, team: Team) -> None:
    routes = _Routes(team)
    app.extensions["upstream"] = routes._upstream
    index = Blueprint("index", __name__, url_prefix="/simple")
    index.add_url_rule("/", view_func=routes.root)
    index.add_url_rule("/<name>", view_func=routes.add_slash)
    index.add_url_rule("/<name>/", view_func=routes.project)
    index.add_url_rule("/<name>/<filename>", view_func=routes.file)
    index.register_error_handler(Outage, lambda error: unavailable(str(error)))
    app.register_blueprint(index)


class _Rendered(NamedTuple):
    body: bytes
    etag: str
    expires: float
    revision: str | None
    """Of the policy; None if no file is recent, so that no decision can change the page."""
    exists: bool
    has_files: bool

    def is_fresh(self) -> bool:
        return time.time() < self.expires


class _Routes:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._upstream = UpstreamIndexes(team.evidence.indexes, team.policy().settings)
        self._downloads = Downloads(team, self._upstream)
        store = LRUCache[object, _Rendered](_MOST_BYTES, lambda p: len(p.body) + _BYTES_PER_PAGE)
        self._rendered = SharedCache[_Rendered](store)

    @needs("installer")
    def root(self) -> Response:
        """Lists nothing: installers do not need the names, and there are very many."""
        media_type = _media_type()
        if media_type == JSON:
            return _page(b'{"meta":{"api-version":"1.0"},"projects":[]}', media_type)
        return _page(b"<!DOCTYPE html>\n<html><title>slopguard</title></html>", media_type)

    @needs("installer")
    def add_slash(self, name: str) -> Response:
        location = {"Location": f"{_name(name)}/"}
        return Response(status=HTTPStatus.MOVED_PERMANENTLY, headers=location)

    @needs("installer")
    def project(self, name: str) -> Response:
        project, media_type = _name(name), _media_type()
        page = self._current(project, JSON if media_type == JSON else HTML)
        if not page.has_files and (reply := self._without_files(project, media_type, page.exists)):
            return reply
        response = _page(page.body, media_type)
        response.headers["Cache-Control"] = REVALIDATE
        response.set_etag(page.etag)
        if request.if_none_match.contains_weak(page.etag):
            response.status_code = HTTPStatus.NOT_MODIFIED
        return response

    @needs("installer")
    def file(self, name: str, filename: str) -> Response:
        return self._downloads.answer(_name(name), filename)

    def _current(self, name: Name, form: str) -> _Rendered:
        """Raises Outage."""

        def render(_: object) -> _Rendered:
            return self._render(name, form)

        page = self._rendered.get((name, form), render, _Rendered.is_fresh)
        if page.revision is None or page.revision == (revision := self._team.policy().revision):
            return page
        return self._rendered.get((name, form, revision), render, _Rendered.is_fresh)

    def _render(self, name: Name, form: str) -> _Rendered:
        revision = self._team.policy().revision
        admission = ServerAdmission(self._team, self._upstream)
        admission.session.prefetch([name])  # A request for a file will follow.
        listing = self._upstream.listing(name, admission.session.is_private(name))
        holds = admission.holds(listing)
        body = _as_served(listing.page, holds).render(form)
        return _Rendered(
            body,
            hashlib.sha256(body).hexdigest()[:32],
            expires=min([listing.expires, *holds.until.values()]),
            revision=revision if holds.recent else None,
            exists=listing.index is not None,
            has_files=bool(listing.files),
        )

    def _without_files(self, name: Name, media_type: str, exists: bool) -> Response | None:
        """The reply that says why, or None if the empty page will do."""
        report = ServerAdmission(self._team, self._upstream).judge_empty(name)
        if report.verdict in REFUSED:
            if not is_outage(report) and request.user_agent.string.startswith(_TAKE_STAND_INS):
                return _page(_stand_in(name).render(media_type), media_type)
            if is_outage(report) or not exists:
                return refused(ReleaseId(name, ""), report, HTTPStatus.NOT_FOUND)
        if exists:
            return None
        detail = f"no configured index has {name}"
        return problem(HTTPStatus.NOT_FOUND, "slopguard found nothing", detail)


def _as_served(page: Page, holds: Holds) -> Page:
    """The server cannot tell a pin from a range, so it lists a held release as yanked.

    Installers pass over it, unless a pin or a lock asks for it. That does not work for a new file
    of an old release, which uv would take though it is yanked, so such a file is left out.
    """
    hidden = set(filter(holds.hides, holds.versions()))
    files = []
    for file in page.files:
        if file.filename in holds.withheld and file.version not in hidden:
            continue
        # Relative to the page, so that it keeps the client's credentials and name for this server.
        served = file._replace(url=quote(file.filename))
        if file.version in hidden and not file.yanked:
            why = f"slopguard's cooldown holds this new file back {holds.terms_of(file)}"
            served = served._replace(yanked=True, yank_reason=why)
        files.append(served)
    return Page(page.name, files, page.status)


def _stand_in(name: Name) -> Page:
    """Installers show no reason for a missing page, but do for a file: this lists one to refuse.

    Its version is the lowest there is, so any real release from elsewhere comes first.
    """
    filename = f"{name.replace('-', '_')}-{_STAND_IN_VERSION}-py3-none-any.whl"
    return Page(name, [File(filename, filename, _STAND_IN_VERSION, has_metadata=True)])


def _name(spelling: str) -> Name:
    if not is_valid_name(spelling):
        raise NotFound("no project can have this name")
    return normalise(spelling)


def _media_type() -> str:
    accepted = request.accept_mimetypes
    if not accepted:
        return "text/html"
    if best := accepted.best_match(_FORMS):
        return _FORMS[best]
    raise NotAcceptable(f"the index has {JSON} and HTML")


def _page(body: bytes, media_type: str) -> Response:
    return Response(body, mimetype=media_type, headers={"Vary": "Accept"})
