"""What to ask one index over HTTP, and what its replies mean."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from packaging.version import Version

from slopguard.core.model import Advisory, Metadata, Name, Project, Release, normalise
from slopguard.core.settings import Settings
from slopguard.core.versions import (
    chosen_release,
    claims_of,
    file_name,
    is_of_another_project,
    plain_version,
)
from slopguard.index.caching import Record
from slopguard.index.client import Client
from slopguard.index.discovery import Index, canonical, is_pypi_host
from slopguard.index.packed import LARGE_BYTES, PackedPage, turn_to_parse
from slopguard.index.pages import ACCEPT, File, Page
from slopguard.index.replies import BAD_PROVENANCE, NoAnswer, Reply, refusal
from slopguard.readers import entries

_REPOSITORY_LABELS = ("source", "sourcecode", "repository", "code", "github", "homepage")
_PUBLISHER = re.compile(r"\w{1,20} [\w.@/+-]{1,255}", re.ASCII)
# An id is shown to people and to models, so it must be no sentence.
_ADVISORY_ID = re.compile(r"[A-Z]{2,10}(-[A-Za-z0-9]{1,10}){1,4}")
_MAX_TEXT = 512

# The JSON API's project page lists every file again; beyond this, a release's page is asked for.
MANY_RELEASES = 30
# After this many 404s, and never a page, the index is taken to have no JSON API.
_MISSES_UNTIL_NO_API = 3
# Of the pages that were read last. So many files take about 20 MB.
_PAGES_KEPT, _FILES_KEPT, _SECONDS_KEPT = 500, 30_000, 60

_DEVPI_HEADER = "x-devpi-api-version"
_GONE = (404, 410)
_NOT_SERVED = (*_GONE, 405, 501)


class _Details(NamedTuple):
    """What the JSON API adds to a project's page."""

    owners: tuple[str, ...] | None = None
    organisation: str | None = None
    metadata: Metadata | None = None
    uploads: dict[str, str] | None = None
    """By file name, the time of its upload."""


class _Read(NamedTuple):
    at: float
    address: str
    page: Page
    files: int


class Remote:
    def __init__(
        self,
        index: Index,
        client: Client,
        settings: Settings,
        has_json_api: bool | None,
        private: bool,
    ) -> None:
        self.index = index
        self.has_json_api = True if index.is_pypi else has_json_api
        self._client = client
        self._private = private
        self._dates_count = settings.index_dates
        self._json_base = index.url.removesuffix("simple/") + "pypi/"
        if not index.url.endswith("/simple/"):
            self.has_json_api = False
        self._wants_details = settings.json_api or index.is_pypi
        self._pages_base = index.url
        self._json_misses = 0
        self._open_to_all: bool | None = None
        self._probing = threading.Lock()
        self._just_read: dict[Name, _Read] = {}
        self._keeping = threading.Lock()

    def project(
        self, name: Name, old: Record | None, deadline: float, renew: Callable[[], float]
    ) -> Record:
        """`renew` gives the deadline for the next request. Raises NoAnswer."""
        before = old.project if old else None
        known = old.conditions.get("simple", {}) if old else {}
        if before and not before.first_upload and self._has_details:
            known = {}  # The JSON API may date its files, which only the page itself lists.
        reply = self._page(name, known, deadline)
        now = time.time()
        page = Page(name)
        if reply.status == 304 and before and known:
            project, conditions = before, {"simple": known}
        elif reply.status == 200:
            page, project = self._read(name, reply)
            conditions = {"simple": _conditions(reply)}
        elif self._means_absent(name, reply, deadline):
            return Record(None, now, {})
        else:
            raise refusal(reply.status)

        details, error = _Details(), None
        try:
            if project.releases and project.status != "quarantined":
                details = self._details(project, old, conditions, renew())
                self._check_nothing_lost(before, details)
                if details.uploads and not project.first_upload:
                    dated = _with_dates(page.files, details.uploads)
                    project = Page(name, dated, project.status).project()
        except (NoAnswer, ValueError) as failure:
            error = self._details_error(failure)
            # A malware record still counts. The old owners do not, as they could vouch.
            details = _Details(metadata=before.latest if before else None)
            conditions = {"simple": conditions["simple"]}
        had_dates = before is not None and before.first_upload is not None
        if had_dates and self._dates_count and project.releases and not project.first_upload:
            raise NoAnswer(
                "no longer gives upload dates (if for good, run `slopguard cache clear`)"
            )
        project = project._replace(
            owners=details.owners,
            organisation=details.organisation,
            latest=details.metadata,
            details_error=error,
        )
        return Record(project, now, conditions)

    def metadata(self, name: Name, version: str, deadline: float) -> Metadata | None:
        """Raises NoAnswer."""
        if not self._has_details:
            return None
        reply = self._json(name, _release_path(name, version), {}, deadline)
        if reply is None:
            return None
        metadata = _parse_details(name, reply.body).metadata
        if metadata is None or not _same_version(metadata.version, version):
            raise NoAnswer("sent the details of another release")
        return metadata

    def publisher(self, name: Name, release: Release, deadline: float) -> str:
        """Empty if the index does not say. Raises NoAnswer."""
        # Not the address on the page, which could name any host.
        base = self.index.url.removesuffix("simple/") + "integrity/"
        path = "/".join(quote(part, safe="+!") for part in (release.version, release.attested_file))
        headers = {"Accept": "application/vnd.pypi.integrity.v1+json"}
        reply = self._get(base, f"{name}/{path}/provenance", headers, deadline)
        if reply.status == 200:
            return _parse_publisher(reply.body)
        if reply.status in (403, *_NOT_SERVED):  # 403: the index has switched the API off.
            return ""
        raise refusal(reply.status)

    def files(self, name: Name, deadline: float) -> tuple[str, list[File]]:
        """The address of the project's page, and what it lists. Raises NoAnswer."""
        with self._keeping:
            kept = self._just_read.get(name)
        if kept and time.monotonic() - kept.at < _SECONDS_KEPT and (files := kept.page.files):
            return kept.address, files
        reply = self.page(name, deadline)
        if reply.status != 200:
            return reply.url, []
        return reply.url, self._read(name, reply)[0].files

    def dated(self, name: Name, files: list[File], deadline: float) -> list[File]:
        """With the JSON API's dates, if their page gave none. Raises NoAnswer."""
        if any(each.upload_time for each in files) or not self._has_details:
            return files
        reply = self._json(name, f"{name}/json", {}, deadline)
        times = (reply and _parse_details(name, reply.body, with_uploads=True).uploads) or {}
        return _with_dates(files, times)

    def _read(self, name: Name, reply: Reply) -> tuple[Page, Project]:
        """A look-up is mostly followed by `files`, which then needs no second request."""
        with turn_to_parse(reply.body):
            page = page_in(name, reply)
            project = page.project()  # It rejects a login page, or one that is cut off.
            count, page = len(page.files), Page(name, page.files, page.status)
            if len(reply.body) > LARGE_BYTES:
                page = PackedPage.of(page)
        with self._keeping:
            kept = self._just_read
            kept[name] = _Read(time.monotonic(), reply.url, page, count)
            while len(kept) > _PAGES_KEPT or sum(e.files for e in kept.values()) > _FILES_KEPT:
                del kept[next(iter(kept))]
        return page, project

    def page(self, name: Name, deadline: float) -> Reply:
        """Any status but 200 means that the index has no such project. Raises NoAnswer."""
        reply = self._page(name, {}, deadline)
        if reply.status == 200 or self._means_absent(name, reply, deadline):
            return reply
        raise refusal(reply.status)

    def file(self, url: str, headers: Mapping[str, str], deadline: float, **options: Any) -> Reply:
        """Only for an address that `files` gave, with the `options` of `Client.fetch`."""
        parts = urlsplit(url)
        host = f"{parts.scheme}://{parts.netloc}"
        sent = {**headers, "Accept-Encoding": "identity"}
        names = [each.name for each in claims_of(file_name(url))]
        options["stop_at"] = partial(is_of_another_project, names)
        return self._client.request(self.index, host, url[len(host) :], sent, deadline, **options)

    @property
    def _has_details(self) -> bool:
        return self.has_json_api is not False and self._wants_details

    def _page(self, name: Name, known: dict[str, str], deadline: float) -> Reply:
        headers = {"Accept": ACCEPT, **known}
        base = self._pages_base
        reply = self._get(base, f"{name}/", headers, deadline)
        if reply.status not in _GONE or base.endswith("simple/"):
            return reply
        # devpi answers at its short address only to the installers that it knows.
        if _DEVPI_HEADER in reply.headers:
            self._pages_base = f"{self.index.url}+simple/"
            return self._get(self._pages_base, f"{name}/", headers, deadline)
        if self.index.must_be_devpi:  # A wrong path would make every name "not exist".
            raise NoAnswer("has no Simple API at the address given, which should end in /simple/")
        return reply

    def _details_error(self, failure: Exception) -> str:
        cause = failure if isinstance(failure, NoAnswer) else "sent a date that is malformed"
        error = f"{self.index.label} {cause}"
        if not self.index.is_pypi and not self.has_json_api:
            error += "; if it has no JSON API, set `json-api = false` at user level"
        return error

    def _details(
        self,
        project: Project,
        old: Record | None,
        conditions: dict[str, dict[str, str]],
        deadline: float,
    ) -> _Details:
        """Adds the page that it used to `conditions`."""
        if not self._has_details:
            return _Details()
        needs_dates = project.first_upload is None
        paths = [f"{project.name}/json"]
        if len(project.releases) > MANY_RELEASES and not needs_dates:
            latest = chosen_release(project, "") or project.releases[-1]
            paths.insert(0, _release_path(project.name, latest.version))
        for path in paths:
            known = old.conditions.get(path, {}) if old and not needs_dates else {}
            if (reply := self._json(project.name, path, known, deadline)) is None:
                continue
            if reply.status == 304 and old and old.project:
                details = _Details(old.project.owners, old.project.organisation, old.project.latest)
                conditions[path] = known
            else:
                with turn_to_parse(reply.body):
                    details = _parse_details(project.name, reply.body, with_uploads=needs_dates)
                conditions[path] = _conditions(reply)
            self.has_json_api = True
            return details
        if self.index.is_pypi:
            raise NoAnswer("has no details of this project yet")
        self._json_misses += 1
        if self.has_json_api is None and self._json_misses >= _MISSES_UNTIL_NO_API:
            self.has_json_api = False
        return _Details()

    def _check_nothing_lost(self, before: Project | None, details: _Details) -> None:
        if before is None or not self._wants_details:
            return
        if (before.latest and not details.metadata) or (before.owners and details.owners is None):
            raise NoAnswer("no longer gives details (if for good, run `slopguard cache clear`)")

    def _json(self, name: Name, path: str, known: dict[str, str], deadline: float) -> Reply | None:
        headers = {"Accept": "application/json", **known}
        reply = self._get(self._json_base, path, headers, deadline)
        if reply.status == 200 or (reply.status == 304 and known):
            return reply
        if self._is_handed_on(reply.url):
            return None
        if reply.status in _NOT_SERVED:
            if _last_part(reply.url) != "json":
                raise NoAnswer("redirected to a missing page that is not the project's")
            return None
        raise refusal(reply.status)

    def _get(self, base: str, path: str, headers: dict[str, str], deadline: float) -> Reply:
        stop_at = self._is_handed_on
        return self._client.request(self.index, base, path, headers, deadline, stop_at=stop_at)

    def _is_handed_on(self, url: str) -> bool:
        """Private indexes redirect to the public one for what they lack.

        Following would make any public project look private, and give private names away.
        """
        address, reference = canonical(url) or "", self.index.reference_url
        if self.index.is_pypi or address.startswith((self.index.url, self._json_base)):
            return False
        if reference and address.startswith(
            (reference, reference.removesuffix("simple/") + "pypi/")
        ):
            return True
        return bool(reference or self._private) and is_pypi_host(urlsplit(url).hostname or "")

    def _means_absent(self, name: Name, reply: Reply, deadline: float) -> bool:
        if self._is_handed_on(reply.url):
            return True
        if reply.status in _GONE:
            if normalise(_last_part(reply.url)) != name:
                raise NoAnswer("redirected to a missing page that is not the project's")
            return True
        return reply.status == 403 and self._is_open_bucket(reply, deadline)

    def _is_open_bucket(self, reply: Reply, deadline: float) -> bool:
        """Storage buckets, such as PyTorch's index, answer 403 for what they lack.

        It is no refusal of us if we sent no credentials, none are asked for, and the root is open.
        """
        index = self.index
        if (
            index.reference_url is None
            or "www-authenticate" in reply.headers
            or not reply.url.startswith(index.url)
            or self._client.credentials(index, index.url)
        ):
            return False
        with self._probing:
            if self._open_to_all is None:
                root = self._client.request(index, index.url, "", {}, deadline, method="HEAD")
                self._open_to_all = root.status == 200 and root.url.startswith(index.url)
            return self._open_to_all


def page_in(name: Name, reply: Reply) -> Page:
    return Page.parse(name, reply.headers.get("content-type", ""), reply.body)


def _with_dates(files: list[File], times: Mapping[str, str]) -> list[File]:
    return [each._replace(upload_time=times.get(each.filename, "")) for each in files]


def _parse_details(name: Name, body: bytes, *, with_uploads: bool = False) -> _Details:
    try:
        page = _typed(json.loads(body), dict)
        info = _typed(page["info"], dict)
        if normalise(_typed(info["name"], str)) != name:
            raise NoAnswer("sent the details of another project")
        metadata = _metadata(info, _typed(page.get("vulnerabilities") or [], list))
        uploads = _uploads(page) if with_uploads else None
        if page.get("ownership") is None:
            return _Details(metadata=metadata, uploads=uploads)
        ownership = _typed(page["ownership"], dict)
        # A missing field must not read as "nobody", which the history would keep as a change.
        users = {_typed(role["user"], str) for role in _typed(ownership["roles"], list)}
        organisation = _typed(ownership["organization"], str, type(None))
        return _Details(tuple(sorted(users)), organisation or None, metadata, uploads)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise NoAnswer("sent details that are cut off or malformed") from None


def _typed(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(kinds)
    return value


def _uploads(page: dict[str, Any]) -> dict[str, str]:
    releases = _typed(page.get("releases") or {}, dict)
    uploads = {}
    for files in (*releases.values(), page.get("urls") or []):
        for file in _typed(files, list):
            if uploaded := file.get("upload_time_iso_8601") or file.get("upload_time"):
                uploads[_typed(file["filename"], str)] = _typed(uploaded, str)
    return uploads


def _metadata(info: dict[str, Any], advisories: list[Any]) -> Metadata:
    lines = _typed(info.get("requires_dist") or [], list)
    names = filter(None, map(_required_name, lines))
    extras = info.get("provides_extra")
    links = {
        re.sub(r"[^a-z]", "", label.lower()): address
        for label, address in _typed(info.get("project_urls") or {}, dict).items()
    }
    addresses = (*map(links.get, _REPOSITORY_LABELS), info.get("home_page"))
    return Metadata(
        _typed(info["version"], str),
        tuple(dict.fromkeys(names)),
        None if extras is None else tuple(map(normalise, _typed(extras, list))),
        _typed(info.get("summary") or "", str)[:_MAX_TEXT],
        _typed(next(filter(None, addresses), ""), str)[:_MAX_TEXT],
        next(filter(None, map(_malware_record, advisories)), ""),
        tuple(line for line in lines if len(line) <= _MAX_TEXT),
        tuple(filter(None, map(_advisory, advisories))),
    )


def _advisory(record: dict[str, Any]) -> Advisory | None:
    """Its id and its versions, and none of its text."""
    name, fixed_in = str(record.get("id")), record.get("fixed_in")
    if record.get("withdrawn") or not _ADVISORY_ID.fullmatch(name):
        return None
    versions = map(str, fixed_in if isinstance(fixed_in, list) else ())
    return Advisory(name, tuple(filter(None, map(plain_version, versions))))


def _required_name(line: str) -> Name | None:
    try:
        return normalise(entries.parse(_typed(line, str)[:_MAX_TEXT]).name)
    except entries.InvalidEntry:
        # Old releases have lines from before the standard, such as "pytz (>dev)".
        found = entries.recognise_name(line)
        return normalise(found[1]) if found else None


def _parse_publisher(body: bytes) -> str:
    """From an Integrity API page, who published the file: "GitHub acme/widgets", or empty."""
    try:
        bundles = _typed(_typed(json.loads(body), dict)["attestation_bundles"], list)
        publishers = [_typed(bundle["publisher"], dict) for bundle in bundles]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise NoAnswer(BAD_PROVENANCE) from None
    for publisher in publishers:
        source = publisher.get("repository") or publisher.get("email")
        described = f"{publisher.get('kind')} {source}"
        # It is shown to people and to models, so it must be a name and no sentence.
        if source and _PUBLISHER.fullmatch(described):
            return described
    return ""


def _malware_record(advisory: Any) -> str | None:
    if _typed(advisory, dict).get("withdrawn"):
        return None
    names = (advisory.get("id"), *_typed(advisory.get("aliases") or [], list))
    return next((name for name in names if re.fullmatch(r"MAL-[\d-]{1,20}", str(name))), None)


def _last_part(url: str) -> str:
    return urlsplit(url).path.rstrip("/").rpartition("/")[2]


def _conditions(reply: Reply) -> dict[str, str]:
    for given, asked in (("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")):
        value = reply.headers.get(given, "")
        if 0 < len(value) <= 256 and value.isascii() and value.isprintable():
            return {asked: value}
    return {}


def _release_path(name: Name, version: str) -> str:
    return f"{name}/{quote(version, safe='+!')}/json"


def _same_version(one: str, other: str) -> bool:
    try:
        return Version(one) == Version(other)
    except ValueError:
        return one == other
