"""Forwards what is admitted, and keeps the installer's cache from going round it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

from slopguard.core import log
from slopguard.core.text import printable, redact
from slopguard.core.versions import claims_of, file_name, is_archive, release_of
from slopguard.gate import caching
from slopguard.gate.admission import Holds
from slopguard.gate.messages import (
    Headers,
    ProxyReply,
    ProxyRequest,
    UnreachableError,
    header,
    plain_reply,
    with_header,
    without,
)
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.gate.stored_pages import StoredPages
from slopguard.gate.upstream import Upstream
from slopguard.index.pages import Page, index_of, project_of
from slopguard.readers.manifests.metadata import core_metadata

_SHORT_METADATA = 1 << 20
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect"}
_HOP_BY_HOP |= {b"proxy-authorization", b"proxy-authenticate", b"proxy-connection"}
_CONDITIONS = {b"if-none-match", b"if-modified-since"}
_IDENTIFYING = (b"host", b"authorization", b"user-agent")
_OF_THE_BODY = {b"content-length", b"content-encoding", b"etag", b"last-modified"}
_DATED_FORMS = b"application/vnd.pypi.simple.v1+json, application/json"
_ARCHIVE_TYPES = ("application/zip", "application/x-gzip", "application/gzip", "application/x-tar")
_FAILED = plain_reply(403, "slopguard failed, so nothing may pass")


class Relay:
    def __init__(self, admission: ProxyAdmission, failures: list[Exception]) -> None:
        """A fault is added to `failures`, and after one nothing passes."""
        self._admission, self._failures = admission, failures
        self._plan = plan = admission.plan
        self._upstream = Upstream(plan.network, plan.patience or None)
        cache_seconds = admission.session.settings.cache_hours * 3600
        self._page_seconds = int(min(caching.LONGEST_REUSE, cache_seconds))
        self._pages = StoredPages(plan.cache / "slopguard-pages", self._page_seconds, self._send)
        self._first_page = threading.Lock()

    @contextmanager
    def answer(self, request: ProxyRequest) -> Iterator[ProxyReply]:
        admission, host = self._admission, urlsplit(request.url).hostname or ""
        with ExitStack() as opened:
            try:
                reply = self._reply(request, opened)
            except UnreachableError as error:
                why = admission.traffic.unreachable[host] = printable(redact(str(error)))
                admission.private_indexes.saw_reply(request.url, "could not be reached")
                reply = plain_reply(502, f"slopguard cannot reach {host}: {why}")
            except Exception as error:  # No verdict means refusal.
                self._failures.append(error)
                reply = _FAILED
            yield reply
            admission.addresses.read_pages()  # While the installer reads them too.

    def _reply(self, request: ProxyRequest, opened: ExitStack) -> ProxyReply:
        if self._failures:
            return _FAILED
        url = request.url
        self._admission.traffic.saw_request(url, header(request.headers, b"authorization"))
        is_file = self._admission.addresses.is_file(url)
        if is_file and (reason := self._admission.refusal(url)):
            return _refused(url, reason)
        if self._admission.keeps_secret(url):
            log.debug("gate answers for %s", url)
            return plain_reply(404, "slopguard does not ask a public index for a private name")
        if is_file and (reason := self._local_refusal(request)):
            return _refused(url, reason)
        if is_file:
            log.debug("gate admits %s", url)
            self._admission.traffic.saw_file(url)
        if is_file and self._plan.accepts_changed_etag and (known := caching.not_modified(request)):
            return known
        request = replace(request, headers=caching.unstamped(request.headers))
        if not is_file:
            self._admission.expect_page(url)
        if not is_file or release_of(url):
            # A stored page must pass in full, or its links would be unknown and none be held.
            request = replace(request, headers=without(request.headers, _CONDITIONS))
        response = self._send(request) if is_file else self._page(request)
        opened.callback(response.close)
        if not is_file:
            self._note_status(request, response.status)
            lifetime = caching.lifetime(response.header(b"cache-control"))
            age = caching.age_in(response.header(b"age"))
            self._admission.ledger.note_page(min(lifetime, self._page_seconds) - age)
        return self._passed_on(request, response, is_file)

    def _page(self, request: ProxyRequest) -> ProxyReply:
        admission, pages, url = self._admission, self._pages, request.url
        if not (admission.may_store(url) and self._plan.reuses_page(url)):
            return self._send(request)
        if not self._first_page.acquire(blocking=False):
            return pages.get(request)
        # The first shows how the installer asks.
        pages.renew_ahead(request, admission.likely_pages(index := index_of(url)))
        response = pages.get(request)
        if self._plan.asks_for_every_page:
            pages.read_ahead(admission.named_pages(index))
        return response

    def _note_status(self, request: ProxyRequest, status: int) -> None:
        """An installer that gets no answer from a private index goes on to the public one."""
        # Storage buckets answer 403 for what they lack.
        is_bucket = status == 403 and not header(request.headers, b"authorization")
        if status >= 400 and status not in (404, 410) and not is_bucket:
            self._admission.private_indexes.saw_reply(request.url, f"answered HTTP {status}")
        else:
            self._admission.private_indexes.forget(request.url)

    def _passed_on(self, request: ProxyRequest, response: ProxyReply, is_file: bool) -> ProxyReply:
        url = request.url
        if location := response.header(b"location"):
            self._admission.addresses.saw_redirect(url, location)
        served_as = _served_as(response)
        if served_as or (not is_file and _has_archive_type(response)):
            if reason := self._refusal_by_reply(url, served_as, was_judged=is_file):
                return _refused(url, reason)
            is_file = True
        keeps = self._plan.evicts_downloads and is_file and self._admission.addresses.is_listed(url)
        headers = _reply_headers(response, is_file, keeps, self._plan.resolves_offline)
        passed = response._replace(headers=headers)
        if request.method == "GET" and _is_read_whole(url, response, is_file):
            raw, text = response.read()
            passed = passed._replace(body=[raw])
            if release_of(url) or not is_file:
                return self._page_reply(request, response, text, passed)
            if metadata := core_metadata(text):
                needed = self._admission.expect_needs(url, metadata.always_required_names)
                if self._plan.asks_for_every_page:
                    self._pages.read_ahead(needed)
            self._admission.traffic.saw_file(url, text)
        # A name that only the reply gives is judged from the reply, so that must come again.
        if is_file and self._plan.accepts_changed_etag and not served_as:
            return passed._replace(headers=caching.stamped(headers, response))
        return passed

    def _refusal_by_reply(self, url: str, served_as: str, *, was_judged: bool) -> str | None:
        """For a file that only its reply shows to be one, or gives another name."""
        if reason := self._admission.refusal(url, served_as):
            self._admission.asked_too_early = True
            return reason
        if not was_judged and not (reason := self._admission.local_refusal((), None)):
            log.debug("gate admits %s", url)
        return reason

    def _page_reply(
        self, request: ProxyRequest, response: ProxyReply, text: bytes, passed: ProxyReply
    ) -> ProxyReply:
        """`passed` is the page as the index sent it. It goes on so, unless a file is withheld."""
        url, admission, release = request.url, self._admission, release_of(request.url)
        name = release.name if release else project_of(url)
        page = Page.parse(name, response.header(b"content-type"), text)
        is_projects = not release and admission.saw_page(url, page)

        def fetch(address: str) -> bytes:
            return self._get_beside(request, urljoin(url, address), _DATED_FORMS) or b""

        holds = admission.cool(url, page, fetch) if release or is_projects else Holds()
        if is_projects and (reason := admission.page_refusal(page)):
            # After a 403, uv goes on to a public page and a file that it has in its cache.
            return _refused(url, reason, 403 if admission.is_public_page(url) else 409)
        if holds.withheld:
            body = page.without(holds.withheld)
            length = (b"Content-Length", b"%d" % len(body))
            headers = [*without(passed.headers, _OF_THE_BODY), length]
            return passed._replace(headers=headers, body=[body])
        if self._plan.evicts_downloads and not holds.recent and admission.may_reuse(url):
            headers = caching.briefly_fresh(passed.headers, response, self._page_seconds)
            return passed._replace(headers=headers)
        return passed

    def _get_beside(self, request: ProxyRequest, url: str, accept: bytes = b"*/*") -> bytes | None:
        """Another document of the same host, asked for in the installer's name."""
        headers = [(k, v) for k, v in request.headers if k.lower() in _IDENTIFYING]
        asked = ProxyRequest("GET", url, [*headers, (b"Accept", accept)], iter(()))
        with closing(self._send(asked)) as response:
            return response.read()[1] if response.status == 200 else None

    def _local_refusal(self, request: ProxyRequest) -> str | None:
        if not self._plan.request.local_files:
            return None
        metadata = None
        parts = urlsplit(request.url)
        if (path := parts.path.removesuffix(".metadata")).endswith(".whl"):
            url = parts._replace(path=path + ".metadata").geturl()
            if text := self._get_beside(request, url):
                metadata = core_metadata(text)
        return self._admission.local_refusal(claims_of(file_name(request.url)), metadata)

    def _send(self, request: ProxyRequest) -> ProxyReply:
        headers = without(request.headers, _HOP_BY_HOP)
        accepted = header(headers, b"accept-encoding").replace(b",", b" ").split()
        if set(accepted) - {b"identity", b"deflate"}:  # Only gzip can be unpacked here besides.
            headers = with_header(headers, b"Accept-Encoding", b"gzip")
        return self._upstream.send(replace(request, headers=headers))


def _refused(url: str, reason: str, status: int = 403) -> ProxyReply:
    log.debug("gate refuses %s: %s", url, reason)
    return plain_reply(status, reason)


def _reply_headers(response: ProxyReply, is_file: bool, keeps: bool, stores_all: bool) -> Headers:
    """A file may be cached, but unless it `keeps`, each use must ask. Pages must pass in full."""
    storable = (
        is_file
        and response.status in (200, 304)
        and "no-store" not in response.header(b"cache-control")
    )
    dropped = _HOP_BY_HOP | {b"cache-control", b"expires", b"transfer-encoding"}
    if response.header(b"transfer-encoding"):
        dropped |= {b"content-length"}
    if storable and keeps:
        return without(response.headers, dropped - {b"cache-control", b"expires"})
    storable |= stores_all and response.status in (200, 304)
    policy = caching.REVALIDATE if storable else b"no-store"
    return [*without(response.headers, dropped), (b"Cache-Control", policy)]


def _served_as(response: ProxyReply) -> str:
    if not (disposition := response.header(b"content-disposition")):
        return ""
    from email.message import Message

    message = Message()
    message["content-disposition"] = disposition
    name = (message.get_filename() or "").replace("\\", "/").rpartition("/")[2]
    return name if is_archive(name) else ""


def _has_archive_type(response: ProxyReply) -> bool:
    return response.header(b"content-type").lower().startswith(_ARCHIVE_TYPES)


def _is_read_whole(url: str, response: ProxyReply, is_file: bool) -> bool:
    """A page's links must be known before the installer can ask for one."""
    if release_of(url):
        return response.status == 200
    return _is_short_metadata(url, response) if is_file else response.is_page


def _is_short_metadata(url: str, response: ProxyReply) -> bool:
    size = response.header(b"content-length")
    short = size.isdecimal() and int(size) <= _SHORT_METADATA
    return short and response.status == 200 and urlsplit(url).path.endswith(".metadata")
