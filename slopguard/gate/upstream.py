"""The proxy's side towards the network, with the user's own proxy and certificates."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from slopguard.index.network import Network

if TYPE_CHECKING:
    import httpx  # Loaded while the installer starts.

# The installer's own time limits apply to reading: it hangs up when it has waited enough.
_TIMEOUTS = {"connect": 30}


class Upstream:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._lock = threading.Lock()
        self._transports: dict[tuple[str, str, int], httpx.HTTPTransport] = {}

    def send(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        origin = (url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80))
        with self._lock:
            if origin not in self._transports:
                self._transports[origin] = self._transport(*origin)
        request.extensions["timeout"] = _TIMEOUTS
        return self._transports[origin].handle_request(request)

    def _transport(self, scheme: str, host: str, port: int) -> httpx.HTTPTransport:
        import httpx

        address = self._network.proxy_for(scheme, host, port)
        try:
            proxy = httpx.Proxy(address) if address else None
            if proxy and proxy.url.scheme == "https":
                proxy.ssl_context = self._network.ssl_context(proxy.url.host, proxy.url.port or 443)
            verify = self._network.ssl_context(host, port) if scheme == "https" else False
            return httpx.HTTPTransport(verify=verify, proxy=proxy)
        except (ValueError, ImportError) as error:
            raise httpx.ProxyError(f"the proxy setting cannot be used: {error}") from None
