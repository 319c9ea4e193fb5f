"""The HTTP client: credentials, redirects, retries, deadlines and limits on size.

Every failure is a `NoAnswer`. Deadlines are times of the monotonic clock.
"""

from __future__ import annotations

import base64
import math
import random
import socket
import ssl
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import httpx

from slopguard import __version__
from slopguard.core import log
from slopguard.core.errors import UsageError
from slopguard.index.discovery import Index
from slopguard.index.network import Network, load_network, netrc_credentials
from slopguard.index.replies import (
    BUSY,
    MAX_IN_FLIGHT,
    TOO_SLOW,
    NoAnswer,
    Reply,
    TooLarge,
    refusal,
)
from slopguard.index.workers import may_wait

MAX_BYTES = 64 * 2**20
MAX_REDIRECTS = 5
CONNECT_SECONDS = 5.0
ATTEMPTS = 3
FIRST_PAUSE = 0.25
FAILURES_UNTIL_DOWN = 5
DOWN_SECONDS = 15.0

_HEADERS = {"User-Agent": f"slopguard/{__version__}", "Accept-Encoding": "identity"}
_ENDED = "was not asked: the run had ended"


class Client:
    """Thread-safe. `open` streams a reply, `fetch` reads it whole, and `request` also retries."""

    def __init__(self, network: Network | None = None, *, shared: bool = False) -> None:
        """If it is `shared` between users, what hangs for one holds back nothing of another's."""
        self._shared = shared
        self._lanes = _Lanes(network or load_network())
        self._in_flight = threading.Semaphore(sys.maxsize if shared else MAX_IN_FLIGHT)
        self._health: dict[str, _Health] = {}
        self._netrc = cache(netrc_credentials)

    def open(
        self,
        address: str,
        headers: Mapping[str, str],
        deadline: float = math.inf,
        *,
        index: Index | None = None,
        method: str = "GET",
        body: bytes | None = None,
        stop_at: Callable[[str], bool] = lambda url: False,
        silence: float | None = None,
        label: str = "",
    ) -> Stream:
        """The reply, as far as its headers. The caller closes it.

        Each host gets the credentials that `index` has for it, and an Authorization header goes
        to the first host only. A redirect that `stop_at` accepts is returned, with its target as
        `url`. `silence` is the longest wait for any one step; give that or a deadline. `label`
        stands in the log for an address that is a secret.
        """
        if not may_wait():
            raise NoAnswer(BUSY)
        try:
            url = _without_login(httpx.URL(address))
            home = _origin(url)
            for _ in range(MAX_REDIRECTS + 1):
                sent = {**_HEADERS, **headers}
                if _origin(url) != home:
                    sent = {key: sent[key] for key in sent if key.lower() != "authorization"}
                if index:
                    sent |= basic_auth(self.credentials(index, url))
                request = httpx.Request(method, url, headers=sent, content=body)
                stream = Stream(self._lanes, request, deadline, silence, label)
                if stream.location is None or body is not None:
                    return stream
                stream.discard()
                target = _without_login(url.join(stream.location))
                if stop_at(str(target)):
                    stream.url = str(target)
                    return stream
                if target.scheme not in ("https", url.scheme):
                    raise NoAnswer("redirected to an insecure address")
                url = target
        except (httpx.InvalidURL, ValueError):
            raise NoAnswer("has, or redirected to, an address that is not valid") from None
        raise NoAnswer("redirected too many times")

    def fetch(
        self,
        address: str,
        headers: Mapping[str, str],
        deadline: float,
        *,
        limit: int | None = None,
        into: IO[bytes] | None = None,
        **options: Any,
    ) -> Reply:
        """With the `options` of `open`. The body is empty unless it is what was asked for.

        With `into`, the body becomes that file's content instead, just as it was sent.
        """
        if not self._in_flight.acquire(timeout=_left(deadline)):
            raise NoAnswer(TOO_SLOW)
        try:
            stream = self.open(address, {"Accept-Encoding": "gzip", **headers}, deadline, **options)
            content = b""
            if stream.has_content and into is not None:
                stream.save(into, limit or MAX_BYTES)
            elif stream.has_content:
                content = stream.read(limit or MAX_BYTES)
            stream.discard()
        finally:
            self._in_flight.release()
        return Reply(stream.status, stream.url, stream.headers, content)

    def request(
        self,
        index: Index,
        base: str,
        path: str,
        headers: Mapping[str, str],
        deadline: float,
        **options: Any,
    ) -> Reply:
        """Asks an index, with the `options` of `fetch`, and again after a passing failure.

        Health is kept for each `base`, since one API can be down while the other works.
        """
        health = self._health.setdefault(base, _Health())
        started = time.monotonic()
        resume = 0.0
        for attempt in range(ATTEMPTS):
            self._wait(health, resume, deadline)
            try:
                reply = self.fetch(base + path, headers, deadline, index=index, **options)
            except _Interrupted as error:
                failure = error
            else:
                if reply.status not in (408, 429) and (reply.status < 500 or reply.status == 501):
                    health.failures, health.answered_at = 0, time.monotonic()
                    return reply
                failure = _Interrupted(str(refusal(reply.status)))
                if pause := _retry_after(reply.headers.get("retry-after", "")):
                    health.quiet_until = max(health.quiet_until, time.monotonic() + pause)
            health.reason = str(failure)
            if failure.timed_out and health.answered_at < started:
                break
            resume = time.monotonic() + FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
        # A few names that hang do not show that the index is down for the others.
        if not (self._shared and failure.timed_out):
            health.failures += 1
        unreachable = not failure.connected and health.answered_at < started
        if unreachable or health.failures >= FAILURES_UNTIL_DOWN:
            health.down_until = time.monotonic() + DOWN_SECONDS
        raise failure

    def credentials(self, index: Index, address: str | httpx.URL) -> tuple[str, str] | None:
        """The user and password for an address that a request to the index has led to."""
        url = httpx.URL(address)
        here, home = _origin(url), _origin(httpx.URL(index.url))
        upgraded = home == ("http", url.host, 80) and here == ("https", url.host, 443)
        if here != home and not upgraded:
            # A netrc entry names no port, so the index's own would leak to its neighbours.
            return None if url.host == home[1] else self._netrc(url.host, or_default=False)
        given = index.credentials
        if given and given[1]:
            return given
        stored = self._netrc(url.host, or_default=not index.is_pypi)
        return stored if stored and (not given or given[0] == stored[0]) else given

    def close(self) -> None:
        """Cuts off whatever is under way."""
        self._lanes.close()

    def _wait(self, health: _Health, resume: float, deadline: float) -> None:
        while not self._lanes.closed.is_set():
            now, until = time.monotonic(), max(resume, health.quiet_until)
            if now < health.down_until or until >= deadline:
                raise NoAnswer(health.reason)
            if until <= now:
                return
            if not may_wait():
                raise NoAnswer(BUSY)
            self._lanes.closed.wait(until - now)
        raise NoAnswer(_ENDED)


class Stream:
    """One request and its reply, whose body is yet to be read. Reading it closes it."""

    def __init__(
        self,
        lanes: _Lanes,
        request: httpx.Request,
        deadline: float,
        silence: float | None,
        label: str,
    ) -> None:
        self.url = str(request.url)
        self.status = 0
        self._lanes, self._deadline = lanes, deadline
        self._failure: NoAnswer | None = None
        self._cleanup = ExitStack()
        self._cleanup.callback(self._log, request.method, label or self.url, time.monotonic())
        with self._closed_on_failure():
            left = min(_left(deadline), silence or math.inf)
            timeout = httpx.Timeout(left, connect=min(silence or CONNECT_SECONDS, left))
            lane = self._cleanup.enter_context(lanes.borrow(deadline))
            request.extensions = {"timeout": timeout.as_dict(), "trace": lane.trace}
            response = lanes.transport(lane, request.url).handle_request(request)
        self._response = self._cleanup.enter_context(closing(response))
        self.status, self.headers = response.status_code, response.headers
        self.location = response.headers["location"] if response.has_redirect_location else None
        served = (200, 206) if "range" in request.headers else (200,)
        self.has_content = self.status in served and request.method != "HEAD"
        """The body is what was asked for, and not the page of an error or a redirect."""
        stated = self.headers.get("content-length", "")
        self.size = int(stated[:20]) if self.has_content and stated.isdecimal() else 0
        """Of the content as it is sent; 0 if the server does not say."""

    def chunks(self, limit: float = math.inf) -> Iterator[bytes]:
        """The body as it was sent, compressed or not. Raises NoAnswer unless it ends whole."""
        with self._closed_on_failure():
            _check_size(self.size, limit)
            for chunk in self._response.iter_raw():
                _check_size(self._response.num_bytes_downloaded, limit)
                yield chunk
            # A reply that ends when the connection does may have been cut off.
            _left(self._deadline)
            if self._lanes.closed.is_set():
                raise NoAnswer(_ENDED)
        self.close()

    def read(self, limit: int) -> bytes:
        """The body, decompressed. `limit` holds both before and after."""
        body = b"".join(self.chunks(limit))
        if self.headers.get("content-encoding", "").lower() in ("", "identity"):
            return body
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        with suppress(zlib.error):
            content = inflater.decompress(body, limit + 1)
            _check_size(len(content), limit)
            if inflater.eof and not inflater.unused_data:
                return content
        raise NoAnswer("sent a reply that cannot be decompressed")

    def save(self, file: IO[bytes], limit: int) -> None:
        with closing(self):
            file.seek(0)
            file.truncate()  # An earlier attempt may have broken off.
            for chunk in self.chunks(limit):
                file.write(chunk)

    def discard(self) -> None:
        """Reads past a body that nobody needs, so that the connection can be used again."""
        if not self._response.is_closed:
            for _ in self.chunks(MAX_BYTES):
                pass

    def close(self) -> None:
        self._cleanup.close()

    def _log(self, method: str, address: str, started: float) -> None:
        log.request(method, address, self._failure or self.status, started)

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if isinstance(error, httpx.TransportError):
                is_late = time.monotonic() >= self._deadline
                self._failure = NoAnswer(TOO_SLOW) if is_late else _describe(error)
            elif isinstance(error, NoAnswer):
                self._failure = error
            self.close()
            if self._failure:
                raise self._failure from None
            raise


def basic_auth(credentials: tuple[str, str] | None) -> dict[str, str]:
    """The header that sends a user and a password."""
    if credentials is None:
        return {}
    return {"Authorization": f"Basic {base64.b64encode(':'.join(credentials).encode()).decode()}"}


def credentials_in(address: str) -> tuple[str, str] | None:
    parts = urlsplit(address)
    if parts.username or parts.password:
        return unquote(parts.username or ""), unquote(parts.password or "")
    return None


class _Interrupted(NoAnswer):
    """A failure that may not recur."""

    def __init__(self, reason: str, *, connected: bool = True, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.connected = connected
        self.timed_out = timed_out


@dataclass
class _Health:
    reason: str = ""
    failures: int = 0
    """Requests in a row that failed for good."""
    answered_at: float = 0.0
    quiet_until: float = 0.0
    """The end of the pause that the server asked for."""
    down_until: float = 0.0


class _Lane:
    """The connections of one request at a time, so that a timer can cut them off.

    httpx's time-outs apply to each read, which a server that drips bytes never trips.
    """

    def __init__(self) -> None:
        self.transports: dict[tuple[str, str, int], httpx.HTTPTransport] = {}
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(info["return_value"].get_extra_info("socket"))

    def cut(self) -> None:
        with self._lock:
            for connection in self._sockets:
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Lanes:
    """Lends a lane to each request, and keeps its connections open for the next."""

    def __init__(self, network: Network) -> None:
        self.closed = threading.Event()
        self._network = network
        self._all: list[_Lane] = []
        self._idle: list[_Lane] = []
        self._connecting = threading.Lock()

    @contextmanager
    def borrow(self, deadline: float) -> Iterator[_Lane]:
        try:
            lane = self._idle.pop()
        except IndexError:
            lane = _Lane()
            self._all.append(lane)
        timer = threading.Timer(deadline - time.monotonic(), lane.cut)
        timer.daemon = True
        try:
            if deadline < math.inf:
                timer.start()
            yield lane
        finally:
            timer.cancel()
            self._idle.append(lane)
            if self.closed.is_set():
                self._disconnect_idle()

    def transport(self, lane: _Lane, url: httpx.URL) -> httpx.HTTPTransport:
        if self.closed.is_set():
            raise NoAnswer(_ENDED)
        origin = _origin(url)
        if origin not in lane.transports:
            with self._connecting:  # So that the certificates are loaded only once.
                lane.transports[origin] = _new_transport(self._network, *origin)
        return lane.transports[origin]

    def close(self) -> None:
        self.closed.set()
        for lane in self._all:
            lane.cut()
        self._disconnect_idle()

    def _disconnect_idle(self) -> None:
        with suppress(IndexError):
            while True:
                for transport in self._idle.pop().transports.values():
                    transport.close()


def _new_transport(network: Network, scheme: str, host: str, port: int) -> httpx.HTTPTransport:
    """With the user's proxy and authorities for that host."""
    try:
        # Loading the authorities is slow, and plain HTTP has no use for them.
        plain = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context = network.ssl_context(host, port) if scheme == "https" else plain
        proxy = None
        if address := network.proxy_for(scheme, host, port):
            via = _origin(httpx.URL(address))
            tls = network.ssl_context(*via[1:]) if via[0] == "https" else None
            proxy = httpx.Proxy(address, ssl_context=tls)
        return httpx.HTTPTransport(verify=context, proxy=proxy)
    except UsageError as error:
        raise NoAnswer(f"was not asked: {error}") from None
    except ImportError:
        raise NoAnswer("was not asked: a SOCKS proxy needs httpx[socks] installed") from None
    except (ValueError, httpx.InvalidURL):
        raise NoAnswer("was not asked: the proxy's address is not valid") from None


def _describe(error: httpx.TransportError) -> NoAnswer:
    """In our own words: the library's may quote what the server sent."""
    if isinstance(error, httpx.TimeoutException):
        connected = not isinstance(error, httpx.ConnectTimeout)
        return _Interrupted(TOO_SLOW, connected=connected, timed_out=True)
    if isinstance(error, httpx.ProxyError):
        status = str(error)[:3]
        detail = f" (HTTP {status})" if status.isdigit() else ""
        return _Interrupted(f"could not be reached: the proxy refused{detail}", connected=False)
    if not isinstance(error, httpx.ConnectError):
        return _Interrupted("broke off its reply")
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return NoAnswer(
            f"has a certificate that is not trusted ({cause.verify_message}); "
            "name its CA certificate in PIP_CERT or SSL_CERT_FILE"
        )
    detail = f" ({cause.strerror})" if isinstance(cause, OSError) and cause.strerror else ""
    return _Interrupted(f"could not be reached{detail}", connected=False)


def _origin(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def _without_login(url: httpx.URL) -> httpx.URL:
    return url.copy_with(userinfo=b"") if url.userinfo else url  # A copy is slow to make.


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise NoAnswer(TOO_SLOW)
    return left


def _check_size(size: int, limit: float) -> None:
    if size > limit:
        raise TooLarge(f"sent a reply of more than {limit // 2**20} MB")


def _retry_after(value: str) -> float:
    try:
        date = parsedate_tz(value)
        return max(0.0, mktime_tz(date) - time.time() if date else float(int(value)))
    except (ValueError, OverflowError):
        return 0.0
