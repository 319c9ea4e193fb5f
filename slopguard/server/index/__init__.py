"""The standing index: `/simple/` for plain installers, with every file judged as the gate would."""

from http import HTTPStatus

from flask import Blueprint, Flask, Response, request
from werkzeug.exceptions import NotAcceptable, NotFound

from slopguard.core.model import REFUSED, Name
from slopguard.core.versions import ReleaseId
from slopguard.index.pages import HTML, JSON
from slopguard.server.access import needs
from slopguard.server.index.admission import ServerAdmission
from slopguard.server.index.downloads import REVALIDATE, Downloads, note_stale
from slopguard.server.index.offering import REFUSED_FOLDER, version_of_stand_in
from slopguard.server.index.refusals import (
    installer,
    is_outage,
    problem,
    refused,
    shown_by_installer,
    unavailable,
)
from slopguard.server.index.rendered import RenderedPages
from slopguard.server.index.repeating import allow_repeats
from slopguard.server.index.upstream import Outage, UpstreamIndexes
from slopguard.server.inputs import name_in_address
from slopguard.server.team import Team

_FORMS = {
    "text/html": "text/html",
    HTML: HTML,
    JSON: JSON,
    "application/vnd.pypi.simple.latest+html": HTML,
    "application/vnd.pypi.simple.latest+json": JSON,
}


def add_to(app: Flask, team: Team) -> None:
    routes = _Routes(team)
    app.extensions["upstream"] = routes._upstream
    index = Blueprint("index", __name__, url_prefix="/simple")
    index.add_url_rule("/", view_func=routes.root)
    index.add_url_rule("/<name>", view_func=routes.add_slash)
    index.add_url_rule("/<name>/", view_func=routes.project)
    index.add_url_rule("/<name>/<filename>", view_func=routes.file)
    index.add_url_rule(f"/<name>/{REFUSED_FOLDER}/<filename>", view_func=routes.refused_file)
    index.register_error_handler(Outage, lambda error: unavailable(str(error)))
    app.register_blueprint(index)


class _Routes:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._upstream = UpstreamIndexes(team)
        self._downloads = Downloads(team, self._upstream)
        self._pages = RenderedPages(team, self._upstream)

    @needs("installer")
    def root(self) -> Response:
        """Lists nothing: installers do not need the names, and there are very many."""
        media_type = _media_type()
        if media_type == JSON:
            return _page(b'{"meta":{"api-version":"1.0"},"projects":[]}', media_type)
        return _page(b"<!DOCTYPE html>\n<html><title>slopguard</title></html>", media_type)

    @needs("installer")
    def add_slash(self, name: str) -> Response:
        location = {"Location": f"{name_in_address(name)}/"}
        return Response(status=HTTPStatus.MOVED_PERMANENTLY, headers=location)

    @needs("installer")
    def project(self, name: str) -> Response:
        project, media_type = name_in_address(name), _media_type()
        is_unchanged = self._pages.watch(project)
        page = self._pages.current(project, JSON if media_type == JSON else HTML)
        if not page.has_files and (reply := self._without_files(project, page.exists)):
            return reply
        response = _page(page.body, media_type)
        response.headers["Cache-Control"] = REVALIDATE
        response.set_etag(page.etag)
        if page.stale:
            note_stale(response, page.stale)
        if request.if_none_match.contains_weak(page.etag):
            response.status_code = HTTPStatus.NOT_MODIFIED
        # What a page holds back depends on who asks.
        allow_repeats(page.expires if page.has_files and not page.has_holds else 0, is_unchanged)
        return response

    @needs("installer")
    def file(self, name: str, filename: str) -> Response:
        project = name_in_address(name)
        return self._downloads.answer(project, filename, self._pages.watch(project))

    @needs("installer")
    def refused_file(self, name: str, filename: str) -> Response:
        if (version := version_of_stand_in(filename)) is None:
            return self.file(name, filename)
        release = ReleaseId(name_in_address(name), version)
        report = ServerAdmission(self._team, self._upstream).judge_release(release)
        if report is None:
            raise NotFound("no configured index lists this release")
        if report.verdict in REFUSED:
            return refused(release, report)
        detail = f"the verdict on {release.name} {version} has just changed; run the command again"
        return problem(HTTPStatus.CONFLICT, "slopguard no longer refuses it", detail)

    def _without_files(self, name: Name, exists: bool) -> Response | None:
        """The reply that says why, or None if the empty page will do."""
        report = ServerAdmission(self._team, self._upstream).judge_empty(name)
        if report.verdict in REFUSED:
            if installer() and not is_outage(report):
                return shown_by_installer(refused(ReleaseId(name, ""), report, HTTPStatus.GONE))
            if is_outage(report) or not exists:
                return refused(ReleaseId(name, ""), report, HTTPStatus.NOT_FOUND)
        if exists:
            return None
        detail = f"no configured index has {name}"
        return problem(HTTPStatus.NOT_FOUND, "slopguard found nothing", detail)


def _media_type() -> str:
    accepted = request.accept_mimetypes
    if not accepted:
        return "text/html"
    if best := accepted.best_match(_FORMS):
        return _FORMS[best]
    raise NotAcceptable(f"the index has {JSON} and HTML")


def _page(body: bytes, media_type: str) -> Response:
    return Response(body, mimetype=media_type, headers={"Vary": "Accept"})
