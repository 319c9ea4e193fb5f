"""Sends a listed file, or its metadata, once its release is admitted."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import BinaryIO

from cachetools import TTLCache
from flask import Response, request
from werkzeug.exceptions import RequestedRangeNotSatisfiable
from werkzeug.wsgi import wrap_file

from slopguard.core.model import REFUSED, Level, Name, Problem
from slopguard.core.versions import ReleaseId, claim_for
from slopguard.gate.caching import LONGEST_REUSE, SharedCache
from slopguard.index.pages import File
from slopguard.index.workers import Workers, may_wait
from slopguard.readers.manifests.metadata import CoreMetadata, core_metadata
from slopguard.server.index.admission import ServerAdmission
from slopguard.server.index.arrivals import Arrivals, Wanted, checked, digest_in
from slopguard.server.index.refusals import installer, problem, refused
from slopguard.server.index.repeating import allow_repeats
from slopguard.server.index.store import Store, key_of, size_of
from slopguard.server.index.upstream import PAGES_SHARE, Outage, UpstreamIndexes, UpstreamPage
from slopguard.server.team import Team
from slopguard.store.disk import served_files_dir

REVALIDATE = "private, max-age=0, must-revalidate"
"""Installers may keep a copy, but must ask before each use, so that it is judged again."""
STALE = "Slopguard-Stale"
_PASSED_ON = ("Content-Length", "Content-Range", "Content-Encoding", "Accept-Ranges")
# A small file is fetched whole before any of it is sent, and may be fetched before it is asked for.
_SMALL_BYTES = 1 << 20
_BLOCK_BYTES = 256 << 10
_READERS = 4
_MOST_NOTED = 10_000
_REPEAT_SECONDS = 30


class Downloads:
    def __init__(self, team: Team, upstream: UpstreamIndexes) -> None:
        self._team, self._upstream = team, upstream
        self._store = Store(served_files_dir(), int(team.options.store_bytes * (1 - PAGES_SHARE)))
        self._arrivals = Arrivals(self._store, team.policy().settings.timeout)
        self._readers = Workers(_READERS)
        self._noted = SharedCache[frozenset[Name]](TTLCache(_MOST_NOTED, LONGEST_REUSE))
        """By release, the requirements that are in the database already."""

    def answer(self, name: Name, wanted: str, is_unchanged: Callable[[], bool]) -> Response:
        """Raises Outage."""
        filename = wanted.removesuffix(".metadata")
        is_metadata = filename != wanted
        admission = ServerAdmission(self._team, self._upstream)
        is_private = admission.session.is_private(name)
        listing = self._upstream.listing(name, is_private, partial(_lists, filename))
        if not listing.files and (report := admission.judge_empty(name)).verdict in REFUSED:
            return refused(claim_for(name, filename) or ReleaseId(name, ""), report)
        file = listing.files.get(filename)
        if file is None and listing.stale:
            raise Outage(listing.stale)
        if file is None or (is_metadata and not file.has_metadata):
            detail = f"no configured index lists it among the files of {name}"
            return problem(HTTPStatus.NOT_FOUND, "slopguard has no such file", detail)
        stale, listing = listing.stale, listing.source_of(filename)
        release, report = ReleaseId(name, file.version), admission.judge_file(listing, file)
        if report.verdict in REFUSED:
            return refused(release, report)
        response = self._send(listing, file, is_metadata)
        if not report.packages:
            return response  # The verdict is put off, so nothing is recorded or fetched ahead.
        if stale := stale or response.headers.get(STALE, ""):
            note_stale(response, stale)
            outage = Problem("", 0, stale, Level.PASS, rule="unreachable")
            report = replace(report, problems=(*report.problems, outage))
        try:
            if not listing.private:
                self._learn(admission, release, response, is_metadata)
            admission.record(release, report)
        except BaseException:
            response.close()
            raise
        # pip asks for the file next. uv downloads side by side, and locks from the metadata alone.
        if is_metadata and installer() == "pip" and _is_small(file):
            self._read_ahead(self._wanted(listing, file, is_metadata=False))
        is_clear = report.verdict is Level.PASS and not (stale or admission.follows_install)
        if is_clear and digest_in(file.hashes) and response.status_code in (200, 304):
            key, size = self._wanted(listing, file, is_metadata).key, response.content_length
            until = min(time.time() + _REPEAT_SECONDS, listing.fetched_at + LONGEST_REUSE)
            # For this user alone, since another's fetch has to be recorded.
            allow_repeats(until, is_unchanged, partial(self._open_whole, key, size))
        return response

    def _open_whole(self, key: str, size: int | None) -> BinaryIO | None:
        stored = self._store.open(key)
        if stored and size_of(stored) != size:
            stored.close()
            return None
        return stored

    def _send(self, listing: UpstreamPage, file: File, is_metadata: bool) -> Response:
        response = Response(content_type="application/octet-stream")
        response.automatically_set_content_length = False
        del response.headers["Content-Length"]
        response.headers["Cache-Control"] = REVALIDATE
        if file.sha256.isascii() and file.sha256.isalnum():
            response.set_etag(file.sha256)
            if request.if_none_match.contains_weak(file.sha256):
                response.status_code = HTTPStatus.NOT_MODIFIED
                return response
        wanted = self._wanted(listing, file, is_metadata)
        # Without a digest, nothing shows that the index still has what was stored.
        is_fixed = digest_in(file.hashes) is not None
        if (is_fixed or listing.stale) and (stored := self._store.open(wanted.key)):
            if is_metadata or file.size in (None, size_of(stored)):
                return _from_disk(response, stored, is_metadata)
            stored.close()  # It has been damaged.
        try:
            return self._fetch(response, wanted, file, is_metadata)
        except Outage as outage:
            if not is_fixed and (stored := self._store.open(wanted.key)):
                note_stale(response, str(outage))
                return _from_disk(response, stored, is_metadata)
            raise

    def _fetch(self, response: Response, wanted: Wanted, file: File, is_metadata: bool) -> Response:
        asked = {}
        if request.range and request.headers.get("If-Range") in (None, f'"{file.sha256}"'):
            asked["Range"] = request.range.to_header()
        is_whole = request.method == "GET" and not asked
        # An installer that only looks into a large wheel must not have all of it fetched.
        if is_whole or is_metadata or _is_small(file):
            arrival = self._arrivals.of(wanted)
            if arrived := arrival.open(whole_up_to=_SMALL_BYTES):
                if arrival.is_whole:
                    return _from_disk(response, arrived, is_metadata)
                response.response = arrival.chunks(arrived)
                response.call_on_close(arrived.close)
                response.accept_ranges = "bytes"
                if arrival.size:
                    response.content_length = arrival.size
                return response
        source = wanted.open(request.method, asked)
        response.status_code = source.status
        response.headers.update({k: source.headers[k] for k in _PASSED_ON if k in source.headers})
        response.response = checked(source, wanted)
        response.call_on_close(source.close)
        return response

    def _wanted(self, listing: UpstreamPage, file: File, is_metadata: bool) -> Wanted:
        url, filename, digest = file.url, file.filename, digest_in(file.hashes)
        # A digest alone would let a page claim that of a private file, or of a refused one.
        key = key_of(listing.index and listing.index.url, filename, digest, is_metadata)
        if is_metadata:
            path, mark, query = url.partition("?")
            url, filename = f"{path}.metadata{mark}{query}", f"{filename}.metadata"
            digest = digest_in(file.metadata_hashes)
        return Wanted(key, filename, digest, partial(self._upstream.open, listing, url))

    def _read_ahead(self, wanted: Wanted) -> None:
        """Only for a release that has been admitted."""
        if wanted.digest and wanted.key not in self._store and may_wait():
            self._arrivals.of(wanted)

    def _read_metadata_ahead(
        self, admission: ServerAdmission, requirer: ReleaseId, name: Name
    ) -> None:
        listing = self._upstream.listing(name, private=False)
        wheel = admission.likely_wheel(listing, requirer)
        if wheel and wheel.has_metadata:
            self._read_ahead(
                self._wanted(listing.source_of(wheel.filename), wheel, is_metadata=True)
            )

    def _learn(
        self, admission: ServerAdmission, release: ReleaseId, response: Response, is_metadata: bool
    ) -> None:
        """Before the reply, since the installer may ask another replica for a dependency next."""
        served = None
        is_whole = request.method == "GET" and response.status_code == HTTPStatus.OK
        if is_metadata and is_whole and 0 < (response.content_length or 0) <= _SMALL_BYTES:
            served = core_metadata(response.get_data()) or CoreMetadata()
            required: Iterable[Name] = served.required_names
        else:
            session = admission.session
            project = session.answer(release.name).project
            projects = {release.name: project} if project else {}
            found = session.evidence.metadata(projects, [release] if project else [])
            required = metadata.requires if (metadata := found.get(release)) else ()

        def note(noted: frozenset[Name] | None) -> frozenset[Name]:
            admission.note_requirements(release, required)
            for name in admission.expect(served.always_required_names) if served else ():
                self._upstream.read_ahead(name)
                if installer() == "pip":  # It asks for one dependency after the other.
                    self._readers.submit(
                        partial(self._read_metadata_ahead, admission, release, name)
                    )
            return frozenset(required).union(noted or ())

        self._noted.get(release, note, frozenset(required).issubset)


def note_stale(response: Response, reason: str) -> None:
    """Says that the reply rests on what was known before an outage."""
    response.headers[STALE] = ascii(reason).strip("'\"")


def _from_disk(response: Response, file: BinaryIO, is_metadata: bool) -> Response:
    """As `send_file` does, which would want the path of a file that may be gone by then."""
    response.content_length = size = size_of(file)
    if is_metadata and size <= _SMALL_BYTES:
        with file:
            response.set_data(file.read())
    else:
        response.response = wrap_file(request.environ, file, _BLOCK_BYTES)
        response.direct_passthrough = True
    response.accept_ranges = "bytes"
    if not request.range:
        return response
    try:
        response.make_conditional(request, accept_ranges=True, complete_length=size)
    except RequestedRangeNotSatisfiable:
        file.close()
        raise
    return response


def _is_small(file: File) -> bool:
    return 0 < (file.size or 0) <= _SMALL_BYTES


def _lists(filename: str, listing: UpstreamPage) -> bool:
    """The installer may have the file's address from another replica's newer page."""
    if listing.stale:
        return listing.is_fresh()
    return filename in listing.files and time.time() - listing.fetched_at < LONGEST_REUSE
