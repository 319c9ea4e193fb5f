"""HTTP. An event loop does all the waiting for clients, and threads run the app's views."""

import asyncio
import json
import logging
import signal
import time
from collections.abc import Callable
from contextlib import nullcontext
from http import HTTPStatus
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError
from flask import Flask
from sqlalchemy.exc import SQLAlchemyError

from slopguard.core.errors import UsageError
from slopguard.index.network import allow_open_files
from slopguard.server.database import POOL, decisions
from slopguard.server.inputs import MAX_BODY_BYTES
from slopguard.server.team import current_team, log_failure
from slopguard.server.transport import wsgi
from slopguard.server.transport.connections import Connections
from slopguard.server.transport.repeats import Repeats
from slopguard.server.transport.shares import Busy, Share
from slopguard.server.transport.wsgi import PIECE_BYTES, Call, Reply

STOP_SECONDS = 25.0
"""Kubernetes kills a process 30 seconds after it has asked it to stop."""
ANSWER_SECONDS = 120.0
HEALTH_SECONDS = 3.0

_OPEN_FILES = 16_384
_FILE_SLICE_BYTES = 1 << 20
_TICK_SECONDS = 0.1
_log = logging.getLogger(__name__)
# A malformed request is the client's fault, and the error would quote its token.
_log.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError)))


class Limits(NamedTuple):
    connections: int
    """Each may have a file open too, so they take up to half of the open files."""
    waits: int
    """Requests to the index that wait for upstream. Each may have a few connections to it."""

    @classmethod
    def of_process(cls) -> "Limits":
        """Raises the limit on open files, as far as it may and needs to."""
        files = allow_open_files(_OPEN_FILES)
        return cls(connections=files // 4, waits=files // 32)


class Server:
    def __init__(self, app: Flask, limits: Limits, root: str) -> None:
        """`root` is the path of the public address, which a proxy may leave in requests."""
        self._app, self._limits, self._root = app, limits, root
        wsgi.add_to(app)
        # Together they queue too few requests to hold every connection.
        waits, queue, seconds = limits.waits, limits.connections // 16, ANSWER_SECONDS
        self._index = Share("index", threads=32, waits=waits, queue=6 * queue, seconds=seconds)
        self._site = Share("site", threads=16, waits=waits // 4, queue=2 * queue, seconds=seconds)
        self._bodies = Share("bodies", threads=waits, waits=0, queue=3 * queue, seconds=seconds)
        self._health = Share("health", threads=2, waits=0, queue=queue, seconds=HEALTH_SECONDS)
        self._stamps = Share("stamps", threads=1, waits=0, queue=1, seconds=seconds)
        self._repeats = Repeats(lambda: self._stamps.run(self._read_stamp))
        self._stop_at: float | None = None

    async def run(self, host: str, port: int, on_ready: Callable[[int], None]) -> None:
        """Until a signal comes and the requests in hand have ended. `on_ready` gets the port."""
        connections = self._connections = Connections(
            self._limits.connections,
            self._answer,
            logger=_log,
            access_log=None,
            auto_decompress=False,
            max_line_size=32 << 10,
            max_headers=64,
            read_bufsize=PIECE_BYTES,
        )
        try:
            listener = await asyncio.get_running_loop().create_server(
                connections, host, port, backlog=self._limits.connections // 4
            )
        except (OSError, OverflowError, ValueError) as error:
            raise UsageError(f"cannot listen on {host}:{port}: {error}") from None
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        on_ready(listener.sockets[0].getsockname()[1])
        while self._stop_at is None or time.monotonic() < self._stop_at:
            connections.cut_overdue()
            if self._stop_at is not None:
                listener.close()
                if connections.close_idle():
                    return
            await asyncio.sleep(_TICK_SECONDS)

    def _stop(self, *_: object) -> None:
        """A second signal stops it at once."""
        self._stop_at = time.monotonic() + (STOP_SECONDS if self._stop_at is None else 0)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        with self._connections.answering(request.protocol):
            try:
                response = await self._call_app(request)
            except Busy as error:
                return _unavailable(str(error))
            except ConnectionError:  # The client has gone, or has been cut off.
                return _broken_off(request)
            if self._stop_at is not None:
                response.force_close()
            return response

    async def _call_app(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path.removeprefix(self._root)
        share = self._index if path.startswith("/simple/") else self._site
        share = self._health if path == "/healthz" else share
        with self._connections.waiting_for_app(request.protocol):
            repeat = await self._repeats.find(request) if share is self._index else None
        if repeat:
            with repeat.file or nullcontext():
                return await self._send(request, repeat)
        call = Call(self._app, wsgi.environ_of(request, *await _body_of(request)), share)
        try:
            stamp = self._repeats.stamp
            with self._connections.waiting_for_app(request.protocol):
                await share.run(call.start, path if share is self._index else None)
            self._repeats.keep(request, call, stamp)
            return await self._send(request, call)
        finally:
            if not call.is_closed:
                self._bodies.later(call.close)

    def _read_stamp(self) -> object:
        POOL.set(self._stamps.name)
        with self._app.app_context():
            try:
                return decisions.stamp(current_team().database)
            except SQLAlchemyError as error:
                raise Busy(log_failure(error)) from None

    async def _send(self, request: web.BaseRequest, call: Reply) -> web.StreamResponse:
        status, _, reason = call.status.partition(" ")
        head: dict[str, Any] = {"status": int(status), "reason": reason}
        headers = [("Server", "slopguard"), *call.headers]
        if call.content is not None and len(call.content) <= PIECE_BYTES:
            return web.Response(body=call.content or None, headers=headers, **head)
        response = web.StreamResponse(headers=headers, **head)
        await response.prepare(request)
        try:
            if call.content is not None:
                await self._write(request, response, call.content)
            elif call.file and call.size:
                await self._send_file(request, call.file, call.size)
            elif isinstance(call, Call):
                while piece := await self._next_piece(request, call):
                    await self._write(request, response, piece)
        except Exception as error:
            if request.transport and not isinstance(error, ConnectionError):
                _log.warning("slopguard: the answer to %r broke off: %r", request.path, error)
            return _broken_off(request)
        return response

    async def _next_piece(self, request: web.BaseRequest, call: Call) -> bytes:
        with self._connections.waiting_for_app(request.protocol):
            return await self._bodies.run(call.next_piece, request.path)

    async def _write(self, request: web.BaseRequest, to: web.StreamResponse, data: bytes) -> None:
        """In pieces, since the loop copies what a client does not take at once."""
        for start in range(0, len(data), PIECE_BYTES):
            await to.write(memoryview(data)[start : start + PIECE_BYTES])
            await request.writer.drain()
            self._connections.wait_for_client(request.protocol)

    async def _send_file(self, request: web.BaseRequest, file: IO[bytes], size: int) -> None:
        loop, first = asyncio.get_running_loop(), file.tell()
        for start in range(0, size, _FILE_SLICE_BYTES):
            if request.transport is None or request.transport.is_closing():
                raise ConnectionResetError
            count = min(_FILE_SLICE_BYTES, size - start)
            if await loop.sendfile(request.transport, file, first + start, count) < count:
                raise EOFError("the file is shorter than it was")
            self._connections.wait_for_client(request.protocol)


async def _body_of(request: web.BaseRequest) -> tuple[IO[bytes], int]:
    """With its size. One that is too large is not read whole, and the app refuses it."""
    if not request.body_exists or (request.content_length or 0) > MAX_BODY_BYTES:
        return BytesIO(), request.content_length or 0
    expects = request.headers.get("Expect", "").lower() == "100-continue"
    if expects and request.version == HttpVersion11 and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = SpooledTemporaryFile(PIECE_BYTES)  # noqa: SIM115 - `Call` closes it.
    while body.tell() <= MAX_BODY_BYTES and (piece := await request.content.readany()):
        body.write(piece)
    size = body.tell()
    body.seek(0)
    return body, size


def _unavailable(detail: str) -> web.Response:
    status, title = HTTPStatus.SERVICE_UNAVAILABLE, "slopguard has no answer now"
    return web.Response(
        status=status,
        reason=f"{title}: {detail}",
        text=json.dumps({"title": title, "status": status, "detail": detail}),
        content_type="application/problem+json",
        headers={"Server": "slopguard", "Retry-After": "1", "Cache-Control": "no-store"},
    )


def _broken_off(request: web.BaseRequest) -> web.Response:
    """Ends the connection, so that no part of a body passes for the whole."""
    if request.transport:
        request.transport.abort()
    return web.Response()
