"""A package index on loopback that answers as PyPI does."""

import base64
import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote, urlsplit

from tests.support import pages
from tests.support.distributions import Distribution, normalise
from tests.support.server import Response, Server

SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"
SIMPLE_HTML = "application/vnd.pypi.simple.v1+html"


class FakeIndex(Server):
    def __init__(
        self,
        *,
        ca=None,
        html=False,
        dates=True,
        json_api=True,
        username="user",
        password=None,
        latency=0.0,
    ):
        self.max_age = 600
        self.html = html
        self.dates = dates
        self.json_api = json_api
        self.username = username
        self.password = password
        self.projects = {}
        self.handler = None
        """Sees each request first; a Response that it returns is sent instead of the usual one."""
        self._failures = []
        super().__init__(self._dispatch, ca=ca, latency=latency)
        self.url = f"{self.base}/simple/"

    @property
    def url_with_password(self):
        return self.url.replace("://", f"://{self.username}:{quote(self.password, safe='')}@")

    @property
    def env(self):
        """The variables that make this the main index of slopguard and of pip."""
        url = self.url_with_password if self.password else self.url
        return {"SLOPGUARD_INDEX_URL": url, "PIP_INDEX_URL": url}

    def add(
        self,
        name,
        version="1.0",
        *,
        age_days=10,
        owners=None,
        maintainers=None,
        organisation=None,
        yanked=False,
        vulnerabilities=(),
        publisher=None,
        **contents,
    ):
        """Uploads one file, attested if `publisher` names a repository.

        `contents` are the fields of Distribution.
        """
        project = self.add_empty(name)
        if owners is not None:
            project.owners = tuple(owners)
        if maintainers is not None:
            project.maintainers = tuple(maintainers)
        if organisation is not None:
            project.organisation = organisation
        uploaded = datetime.now(UTC) - timedelta(days=age_days)
        distribution = Distribution(name, version, **contents)
        file = pages.File(distribution, uploaded, self.base, yanked, vulnerabilities, publisher)
        project.files.append(file)
        return file

    def add_established(self, name, version="1.0", *, age_days=2000, owners=None, **options):
        """Releases 0.0.1, 0.0.2 and `version`, spread over the project's age, with two owners."""
        if owners is None:
            owners = (f"{normalise(name)}-owner", f"{normalise(name)}-co-owner")
        self.add(name, "0.0.1", age_days=age_days, owners=owners)
        self.add(name, "0.0.2", age_days=age_days / 2)
        return self.add(name, version, age_days=age_days / 10, **options)

    def add_empty(self, name):
        name = normalise(name)
        return self.projects.setdefault(name, pages.Project(name, (f"{name}-owner",)))

    def set_status(self, name, status):
        self.projects[normalise(name)].status = status

    def remove(self, name):
        del self.projects[normalise(name)]

    def fail(self, status, *, times=None, path="", retry_after=None, body=b"", headers=None):
        """Answers requests whose path contains `path` with an error, `times` times or for good."""
        headers = dict(headers or {})
        if retry_after is not None:
            headers["Retry-After"] = str(retry_after)
        response = Response(status, body, headers)
        self._failures.append({"path": path, "left": times, "response": response})

    def recover(self):
        self._failures.clear()

    def downloads(self, name):
        """Every request for a file of the project: `.metadata`, HEAD and Range included."""
        prefix = f"/files/{normalise(name)}/"
        return [request for request in self.requests if request.path.startswith(prefix)]

    def asked(self):
        """The names whose Simple or JSON API page was requested."""
        found = (re.match(r"/(?:simple|pypi)/([^/]+)", request.path) for request in self.requests)
        return {normalise(match[1]) for match in found if match}

    def _dispatch(self, request):
        response = (self.handler and self.handler(request)) or self._failure(request)
        if response:
            return response
        if self.password and request.headers["Authorization"] != self._authorization():
            return Response(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        return self.serve(request)

    def _authorization(self):
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()

    def _failure(self, request):
        with self._lock:
            for failure in self._failures:
                if failure["path"] in request.path and failure["left"] != 0:
                    if failure["left"]:
                        failure["left"] -= 1
                    return failure["response"]
        return None

    def serve(self, request):
        """The usual answer, for a handler that wants to alter it."""
        response = None
        match unquote(urlsplit(request.path).path).split("/")[1:]:
            case ["simple", ""]:
                links = "".join(f'<a href="{name}/">{name}</a>\n' for name in self.projects)
                response = _page(request, links, "text/html", 600)
            case ["simple", name, ""] if name == normalise(name):
                response = self._simple(request, self.projects.get(name))
            case ["simple", name] | ["simple", name, ""]:
                response = Response(301, headers={"Location": f"{self.url}{normalise(name)}/"})
            case ["pypi", name, *version, "json"] if self.json_api and len(version) < 2:
                project = self.projects.get(normalise(name))
                page = project and pages.json_api(project, *version)
                response = page and _page(request, json.dumps(page), "application/json", 900)
            case ["integrity", name, _, filename, "provenance"] if name in self.projects:
                page = pages.provenance(self.projects[name], filename)
                response = page and _page(request, json.dumps(page), "application/json", 900)
            case ["files", name, filename] if name in self.projects:
                response = _file(request, self.projects[name], filename)
        return response or Response(404, "404 Not Found", {"Content-Type": "text/plain"})

    def _simple(self, request, project):
        if project is None:
            return None
        offered = ["text/html"] if self.html else ["text/html", SIMPLE_HTML, SIMPLE_JSON]
        kind = _negotiate(request.headers.get("Accept", ""), offered)
        if kind == SIMPLE_JSON:
            body = json.dumps(pages.simple_json(project, dates=self.dates))
        else:
            body = pages.simple_html(project)
        return _page(request, body, kind, self.max_age)


def _negotiate(accept, offered):
    quality = {}
    for item in accept.split(","):
        kind, _, weight = item.replace(" ", "").partition(";q=")
        quality[kind] = float(weight or 1)
    return max(offered, key=lambda kind: quality.get(kind, 0))


def _page(request, body, kind, max_age):
    etag = f'"{hashlib.sha256(body.encode()).hexdigest()[:20]}"'
    headers = {"ETag": etag, "Cache-Control": f"max-age={max_age}, public", "Vary": "Accept"}
    if request.headers["If-None-Match"] == etag:
        return Response(304, headers=headers)
    return Response(200, body, {**headers, "Content-Type": kind})


def _file(request, project, filename):
    for file in project.files:
        if filename == file.filename:
            return _bytes(request, file.data)
        if filename == f"{file.filename}.metadata" and file.metadata_sha256:
            return _bytes(request, file.distribution.metadata)
    return None


def _bytes(request, data):
    size = len(data)
    headers = {
        "Content-Type": "application/octet-stream",
        "Cache-Control": "max-age=365000000, immutable, public",
        "Accept-Ranges": "bytes",
        "ETag": f'"{hashlib.sha256(data[-(2**20) :]).hexdigest()[:20]}"',  # Quick for large files.
    }
    wanted = re.fullmatch(r"bytes=(?!-$)(\d*)-(\d*)", request.headers.get("Range", ""))
    if not wanted:
        return Response(200, data, headers)
    first, last = wanted.groups()
    start = int(first) if first else max(size - int(last), 0)
    end = min(int(last) + 1, size) if first and last else size
    if start >= end:
        return Response(416, headers={"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return Response(206, data[start:end], headers)
