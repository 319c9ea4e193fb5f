"""One HTTP exchange, bounded in time and size. At most 16 run at once."""

from __future__ import annotations

import queue
import socket
import ssl
import threading
import time
import weakref
import zlib
from contextlib import closing, suppress
from typing import Any

import httpx

from slopguard.core.errors import UsageError
from slopguard.evidence.index.network import Network
from slopguard.evidence.index.replies import MAX_IN_FLIGHT, TOO_SLOW, NoAnswer, Reply, TooLarge

MAX_BYTES = 64 * 2**20
CONNECT_SECONDS = 5.0


class Interrupted(NoAnswer):
    """A failure that may not recur."""

    def __init__(self, reason: str, *, connected: bool = True, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.connected = connected
        self.timed_out = timed_out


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


class Transport:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._setup = threading.Lock()
        self._closed = False
        self._lanes = [_Lane() for _ in range(MAX_IN_FLIGHT)]
        self._idle: queue.LifoQueue[_Lane] = queue.LifoQueue()
        for lane in self._lanes:
            self._idle.put(lane)

    def send(
        self,
        method: str,
        url: httpx.URL,
        headers: dict[str, str],
        deadline: float,
        limit: int | None = None,
        body: bytes | None = None,
    ) -> Reply:
        try:
            lane = self._idle.get(timeout=_left(deadline))
        except queue.Empty:
            raise NoAnswer(TOO_SLOW) from None
        timer = threading.Timer(deadline - time.monotonic(), lane.cut)
        timer.daemon = True
        try:
            timer.start()
            request = httpx.Request(method, url, headers=headers, content=body)
            return self._exchange(lane, request, deadline, limit or MAX_BYTES)
        except httpx.TransportError as error:
            _left(deadline)
            raise failure(error) from None
        finally:
            timer.cancel()
            if self._closed:
                _release(lane)
            self._idle.put(lane)

    def close(self) -> None:
        self._closed = True
        for lane in self._lanes:
            lane.cut()
        with suppress(queue.Empty):
            while True:
                _release(self._idle.get_nowait())

    def _exchange(self, lane: _Lane, request: httpx.Request, deadline: float, limit: int) -> Reply:
        transport = self._route(lane, request.url)
        left = _left(deadline)
        timeout = httpx.Timeout(left, connect=min(CONNECT_SECONDS, left))
        request.extensions = {"timeout": timeout.as_dict(), "trace": lane.trace}
        with closing(transport.handle_request(request)) as response:
            served = (200, 206) if "range" in request.headers else (200,)
            wanted = response.status_code in served and request.method != "HEAD"
            stated = response.headers.get("content-length", "")
            if wanted and stated.isdecimal():
                _check_size(int(stated[:20]), limit)
            body = bytearray()
            for chunk in response.iter_raw():
                body += chunk
                _check_size(len(body), limit if wanted else MAX_BYTES)
        _left(deadline)  # A reply that ends when the connection does may have been cut.
        encoding = response.headers.get("content-encoding", "")
        content = _decoded(body, encoding, limit) if wanted else b""
        return Reply(response.status_code, str(request.url), response.headers, content)

    def _route(self, lane: _Lane, url: httpx.URL) -> httpx.HTTPTransport:
        key = origin(url)
        if key not in lane.transports:
            with self._setup:
                lane.transports[key] = transport_for(self._network, url)
        return lane.transports[key]


def origin(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def _release(lane: _Lane) -> None:
    while lane.transports:
        lane.transports.popitem()[1].close()


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise NoAnswer(TOO_SLOW)
    return left


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"sent a reply of more than {limit // 2**20} MB")


def _decoded(body: bytearray, encoding: str, limit: int) -> bytes:
    if encoding.lower() in ("", "identity"):
        return bytes(body)
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        content = inflater.decompress(body, limit + 1)
        _check_size(len(content), limit)
        if inflater.eof and not inflater.unused_data:
            return content
    raise NoAnswer("sent a reply that cannot be decompressed")


def transport_for(network: Network, url: httpx.URL) -> httpx.HTTPTransport:
    """With the user's proxy and authorities for that host. Raises NoAnswer."""
    scheme, host, port = origin(url)
    try:
        # Loading the authorities is slow, and plain HTTP has no use for them.
        plain = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context = network.ssl_context(host, port) if scheme == "https" else plain
        proxy = None
        if address := network.proxy_for(scheme, host, port):
            via = origin(httpx.URL(address))
            tls = network.ssl_context(*via[1:]) if via[0] == "https" else None
            proxy = httpx.Proxy(address, ssl_context=tls)
        return httpx.HTTPTransport(verify=context, proxy=proxy)
    except UsageError as error:
        raise NoAnswer(f"was not asked: {error}") from None
    except ImportError:
        raise NoAnswer("was not asked: a SOCKS proxy needs httpx[socks] installed") from None
    except (ValueError, httpx.InvalidURL):
        raise NoAnswer("was not asked: the proxy's address is not valid") from None


def failure(error: httpx.TransportError) -> NoAnswer:
    """In our own words: the library's may quote what the server sent."""
    if isinstance(error, httpx.TimeoutException):
        connected = not isinstance(error, httpx.ConnectTimeout)
        return Interrupted(TOO_SLOW, connected=connected, timed_out=True)
    if isinstance(error, httpx.ProxyError):
        status = str(error)[:3]
        detail = f" (HTTP {status})" if status.isdigit() else ""
        return Interrupted(f"could not be reached: the proxy refused{detail}", connected=False)
    if not isinstance(error, httpx.ConnectError):
        return Interrupted("broke off its reply")
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return NoAnswer(
            f"has a certificate that is not trusted ({cause.verify_message}); "
            "name its CA certificate in PIP_CERT or SSL_CERT_FILE"
        )
    detail = f" ({cause.strerror})" if isinstance(cause, OSError) and cause.strerror else ""
    return Interrupted(f"could not be reached{detail}", connected=False)
