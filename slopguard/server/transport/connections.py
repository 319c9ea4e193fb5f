"""Keeps clients that are idle, or slow to send or to read, from using up the connections."""

import asyncio
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiohttp import web

CLIENT_SECONDS = 75.0
"""Longer than the minute for which proxies keep an idle connection, so that they close it first."""
# Else the kernel takes megabytes for each stalled download.
_UNSENT_BYTES = 256 << 10


class Connections(web.Server):
    """aiohttp's server, with a limit on connections and a deadline for each wait for a client."""

    def __init__(self, most: int, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, keepalive_timeout=2 * CLIENT_SECONDS, **options)
        self._most = most
        self._sockets: dict[web.RequestHandler, socket.socket] = {}
        self._waiting: dict[web.RequestHandler, float] = {}
        """Since when each has waited for its client, the longest first."""
        self._in_use: set[web.RequestHandler] = set()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        transport.set_write_buffer_limits(0)
        connection = self._sockets[handler] = transport.get_extra_info("socket")
        with suppress(AttributeError, OSError):  # Windows has no such option.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        self.wait_for_client(handler)
        if len(self._sockets) > self._most:
            # An idle one costs its client least, unless it is new and a request is on its way.
            before = time.monotonic() - 1
            idle = (e for e, at in self._waiting.items() if at < before and e not in self._in_use)
            self._cut(next(idle, None) or next(iter(self._waiting)))

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._sockets.pop(handler, None)
        self._waiting.pop(handler, None)

    @contextmanager
    def answering(self, handler: web.RequestHandler) -> Iterator[None]:
        self._in_use.add(handler)
        self.wait_for_client(handler)
        try:
            yield
        finally:
            self._in_use.discard(handler)
            self.wait_for_client(handler)

    def wait_for_client(self, handler: web.RequestHandler) -> None:
        """Starts its deadline anew."""
        self._waiting.pop(handler, None)
        if handler in self._sockets:
            self._waiting[handler] = time.monotonic()

    @contextmanager
    def waiting_for_app(self, handler: web.RequestHandler) -> Iterator[None]:
        """Meanwhile the client has no deadline."""
        self._waiting.pop(handler, None)
        try:
            yield
        finally:
            self.wait_for_client(handler)

    def cut_overdue(self) -> None:
        before = time.monotonic() - CLIENT_SECONDS
        while self._waiting and self._waiting[oldest := next(iter(self._waiting))] < before:
            self._cut(oldest)

    def close_idle(self) -> bool:
        """False while any connection is left."""
        for handler in self._sockets.keys() - self._in_use:
            handler.force_close()
        return not self._sockets

    def _cut(self, handler: web.RequestHandler) -> None:
        # Closing the transport would wait for what is unsent. This makes reads and writes fail.
        del self._waiting[handler]
        with suppress(OSError):
            self._sockets.pop(handler).shutdown(socket.SHUT_RDWR)
