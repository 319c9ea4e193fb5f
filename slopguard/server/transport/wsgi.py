"""Calls the Flask app for one of aiohttp's requests, a step at a time and in any thread."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from contextvars import Context
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

from aiohttp import web
from flask import Flask, Response, request
from werkzeug.wsgi import FileWrapper

from slopguard.server.database import POOL
from slopguard.server.transport.shares import Share

PIECE_BYTES = 64 << 10
_IS_IN_MEMORY = "slopguard.is_in_memory"


def add_to(app: Flask) -> None:
    @app.after_request
    def note(response: Response) -> Response:
        # WSGI does not tell such a body from one that is still arriving.
        request.environ[_IS_IN_MEMORY] = response.is_sequence
        return response


@dataclass
class Reply:
    status: str = ""
    headers: Sequence[tuple[str, str]] = ()
    content: bytes | None = None
    file: IO[bytes] | None = None

    @property
    def size(self) -> int | None:
        return next((int(v) for k, v in self.headers if k.lower() == "content-length"), None)


class Call(Reply):
    """After `start`, the body is in `content`, in `file`, or comes from `next_piece`."""

    def __init__(self, app: Flask, environ: dict[str, Any], share: Share) -> None:
        self._app, self.environ, self._share = app, environ, share
        self.is_closed = False
        self._body: Iterable[bytes] = ()
        self._pieces: Iterator[bytes] = iter(())
        # Flask keeps its request in context variables, and a streamed body may need it.
        self._context = Context()
        self._lock = threading.Lock()

    def start(self) -> None:
        self._step(self._start)

    def next_piece(self) -> bytes:
        """Empty at the end."""
        with self._lock:
            return self._context.run(next, self._pieces, b"")

    def close(self) -> None:
        """Waits for a step that has been given up."""
        self._step(self._close)

    def _step(self, step: Callable[[], None]) -> None:
        with self._lock:
            if not self.is_closed:
                self._context.run(step)

    def _start(self) -> None:
        POOL.set(self._share.name)
        with ExitStack() as cleanup:
            self._share.limit_waits(cleanup)
            body = self._body = self._app(self.environ, self._start_response)
        self._pieces = filter(None, body)
        is_whole = self.environ.get(_IS_IN_MEMORY) or self.environ["REQUEST_METHOD"] == "HEAD"
        if isinstance(body, FileWrapper):
            self.file = body.file
            is_whole = self.size is not None and self.size <= PIECE_BYTES
        if is_whole or self.status.startswith("304"):
            self.content = b"".join(self._pieces)
            self._close()

    def _start_response(self, status: str, headers: list[tuple[str, str]], *_: object) -> Any:
        self.status, self.headers = status, headers

    def _close(self) -> None:
        self.is_closed = True
        self.environ["wsgi.input"].close()
        if hasattr(self._body, "close"):
            self._body.close()


def environ_of(asked: web.BaseRequest, body: IO[bytes], size: int) -> dict[str, Any]:
    here = asked.protocol.sockname or ("localhost", 80)
    environ: dict[str, Any] = {}
    for raw_name, raw_value in asked.raw_headers:
        if b"_" not in raw_name:  # It would pass for the header with hyphens.
            name = "HTTP_" + raw_name.decode("latin-1").upper().replace("-", "_")
            value = raw_value.decode("latin-1").strip(" \t")
            environ[name] = f"{environ[name]}, {value}" if name in environ else value
    environ.pop("HTTP_TRANSFER_ENCODING", None)  # The body has been read.
    return environ | {
        "REQUEST_METHOD": asked.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": "/" + unquote(_as_sent(asked.rel_url.raw_path), "latin-1").lstrip("/"),
        "QUERY_STRING": _as_sent(asked.rel_url.raw_query_string),
        "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(size),
        "SERVER_NAME": here[0],
        "SERVER_PORT": str(here[1]),
        "SERVER_PROTOCOL": "HTTP/{}.{}".format(*asked.version),
        "REMOTE_ADDR": asked.remote,
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": body,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
        "wsgi.file_wrapper": lambda file, _size: FileWrapper(file, PIECE_BYTES),
    }


def _as_sent(text: str) -> str:
    """WSGI gives each byte as one character."""
    return text.encode(errors="surrogateescape").decode("latin-1")
