"""The proxy's side towards the network, with the user's own proxy and certificates.

Not through httpx, which a warm run would load for this alone. httpcore loads on first use: a
run whose pages are all stored needs none.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from slopguard.core import log
from slopguard.gate.messages import ProxyReply, ProxyRequest, UnreachableError, header
from slopguard.index.network import Network

if TYPE_CHECKING:
    import httpcore

_CONNECT_SECONDS = 30
_INSTALLERS = (b"pip/", b"uv/", b"poetry/", b"pdm/")
_PORTS = {"http": 80, "https": 443}


class Upstream:
    def __init__(self, network: Network, patience: float | None = None) -> None:
        """`patience` is the silence that the installer would allow, were it unguarded."""
        self._network, self._patience = network, patience
        self._lock = threading.Lock()
        self._pools: dict[tuple[str, str, int], httpcore.ConnectionPool] = {}

    def send(self, request: ProxyRequest) -> ProxyReply:
        import httpcore

        try:
            parts = urlsplit(request.url)
            scheme, host = parts.scheme, parts.hostname or ""
            origin = (scheme, host, parts.port or _PORTS[scheme])
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            url = httpcore.URL(scheme=scheme, host=host, port=parts.port, target=target)
        except (ValueError, TypeError):
            raise UnreachableError("the address is not valid") from None
        with self._lock:
            if origin not in self._pools:
                self._pools[origin] = self._pool(*origin)
        headers = request.headers
        if not header(headers, b"host"):
            headers = [(b"Host", parts.netloc.rpartition("@")[2].encode()), *headers]
        has_body = header(headers, b"content-length") or header(headers, b"transfer-encoding")
        outgoing = httpcore.Request(
            request.method,
            url,
            headers=headers,
            content=request.body if has_body else None,
            extensions={"timeout": self._timeouts(request)},
        )
        started = time.monotonic()
        try:
            with _network_faults():
                reply = self._pools[origin].handle_request(outgoing)
        except UnreachableError as error:
            log.request(request.method, request.url, error, started)
            raise
        log.request(request.method, request.url, reply.status, started)
        reason = reply.extensions.get("reason_phrase", b"")
        return ProxyReply(reply.status, reason, reply.headers, _body(reply), reply.close)

    def _timeouts(self, request: ProxyRequest) -> dict[str, float | None]:
        # An upload, or a build's own download, keeps its own limit: it hangs up when it is time.
        by_installer = header(request.headers, b"user-agent").lower().startswith(_INSTALLERS)
        limited = by_installer and request.method in ("GET", "HEAD")
        return {
            "connect": max(_CONNECT_SECONDS, self._patience or 0),
            "read": self._patience if limited else None,
        }

    def _pool(self, scheme: str, host: str, port: int) -> httpcore.ConnectionPool:
        import httpcore

        address = self._network.proxy_for(scheme, host, port)
        try:
            proxy = self._proxy(address) if address else None
        except (ValueError, TypeError) as error:
            raise UnreachableError(f"the proxy setting cannot be used: {error}") from None
        return httpcore.ConnectionPool(
            ssl_context=self._network.ssl_context(host, port) if scheme == "https" else None,
            proxy=proxy,
            max_connections=100,
            max_keepalive_connections=20,
            keepalive_expiry=5,
        )

    def _proxy(self, address: str) -> httpcore.Proxy:
        import httpcore

        parts = urlsplit(address)
        if parts.scheme in ("socks5", "socks5h"):
            if find_spec("socksio") is None:
                raise ValueError("a SOCKS proxy needs httpx[socks] installed")
        elif parts.scheme not in _PORTS:
            raise ValueError("its scheme is none of http, https and socks5")
        try:
            host, port = parts.hostname or "", parts.port
        except ValueError:  # Its message may quote a part of the password.
            raise ValueError("its port is not valid") from None
        login = unquote(parts.username or "").encode(), unquote(parts.password or "").encode()
        secure = parts.scheme == "https"
        return httpcore.Proxy(
            httpcore.URL(scheme=parts.scheme, host=host.encode("idna"), port=port, target="/"),
            auth=login if any(login) else None,
            ssl_context=self._network.ssl_context(host, port or 443) if secure else None,
        )


def _body(response: httpcore.Response) -> Iterator[bytes]:
    with _network_faults():
        yield from response.iter_stream()
    response.close()


@contextmanager
def _network_faults() -> Iterator[None]:
    from httpcore import NetworkError, ProtocolError, ProxyError, TimeoutException

    try:
        yield
    except (NetworkError, ProtocolError, ProxyError, TimeoutException) as error:
        raise UnreachableError(str(error) or type(error).__name__) from error
