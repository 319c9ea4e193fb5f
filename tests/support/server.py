"""A threaded HTTP/1.1 server on loopback that records what it is asked."""

import contextlib
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler


@dataclass
class Request:
    method: str
    path: str
    headers: Message = field(repr=False)
    body: bytes = b""
    status: int | None = None
    """What was answered."""


@dataclass
class Response:
    status: int = 200
    body: bytes | str = b""
    headers: dict[str, str] = field(default_factory=dict)
    raw: Callable[[socket.socket], None] | None = None
    """Is given the connection in place of an answer."""


HANG_UP = Response(0)
"""Closes the connection without an answer."""


class Server:
    def __init__(self, respond, *, ca=None, latency=0.0):
        self.requests = []
        self.latency = latency
        self.connections = 0
        self.peak_in_flight = 0
        self._respond = respond
        self._in_flight = 0
        self._sockets = set()
        self._lock = threading.Lock()
        self._tls = None
        if ca:
            self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            ca.issue_cert("127.0.0.1", "localhost").configure_cert(self._tls)
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self.port = self._listener.server_address[1]
        self.base = f"{'https' if ca else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        try:
            time.sleep(self.latency)
            response = self._respond(request)
        finally:
            with self._lock:
                self._in_flight -= 1
        request.status = response.status
        return response


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def finish_request(self, connection, address):
        owner = self.owner
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if owner._tls:
            connection = owner._tls.wrap_socket(connection, server_side=True)
        with owner._lock:
            owner.connections += 1
            owner._sockets.add(connection)
        try:
            super().finish_request(connection, address)
        finally:
            owner._sockets.discard(connection)
            connection.close()

    def handle_error(self, connection, address):
        # Clients hang up and reject certificates; only a fault in a test is worth a traceback.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(connection, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        received = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, received)
        response = self.server.owner._answer(request)
        if response.raw:
            response.raw(self.connection)
        if response is HANG_UP or response.raw:
            self.close_connection = True
            return
        body = response.body.encode() if isinstance(response.body, str) else response.body
        self.send_response(response.status)
        for name, value in {"Content-Length": len(body), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass
