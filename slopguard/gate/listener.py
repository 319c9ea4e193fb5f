"""The proxy's port and its threads. It opens before anything that speaks HTTP is loaded."""

from __future__ import annotations

import os
import queue
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from slopguard.index.workers import Workers

# More than the 50 downloads that uv runs at once. It may hold hundreds of connections open.
_MOST_THREADS = 64


class Connection(Protocol):
    socket: socket.socket

    def serve(self) -> bool:
        """Answer what has arrived. True if the connection stays open."""


class Listener:
    """Gives a thread to a connection only while it has a request."""

    def __init__(self, connect: Callable[[socket.socket], Connection]) -> None:
        self.closed = False
        self.failures: list[Exception] = []
        self.password = os.urandom(16).hex()
        self.login = f"slopguard:{self.password}"
        self._connect = connect
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.setblocking(False)
        self.url = f"http://{self.login}@127.0.0.1:{self._socket.getsockname()[1]}"
        self._alarm, self._waker = socket.socketpair()
        self._served: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._workers = Workers(_MOST_THREADS)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self.closed = True
        self._wake()
        self._watcher.join()

    def _wake(self) -> None:
        with suppress(OSError):
            self._waker.send(b"!")

    def _watch(self) -> None:
        with self._socket, self._alarm, self._waker, selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            selector.register(self._alarm, selectors.EVENT_READ)
            try:
                while not self.closed:
                    self._dispatch(selector)
            except Exception as error:
                self.closed = True
                self.failures.append(error)
            for key in selector.get_map().values():
                if key.data:
                    key.data.socket.close()
        while not self._served.empty():
            self._served.get().socket.close()

    def _dispatch(self, selector: selectors.BaseSelector) -> None:
        for key, _ in selector.select():
            if key.fileobj is self._socket:
                with suppress(ConnectionError, BlockingIOError):
                    client, _address = self._socket.accept()
                    client.setblocking(True)
                    self._served.put(self._connect(client))
            elif key.fileobj is self._alarm:
                self._alarm.recv(4096)
            else:
                selector.unregister(key.fileobj)
                self._workers.submit(partial(self._serve, key.data))
        while not self._served.empty():
            idle = self._served.get()
            selector.register(idle.socket, selectors.EVENT_READ, idle)

    def _serve(self, connection: Connection) -> None:
        if connection.serve() and not self.closed:
            self._served.put(connection)
            self._wake()
        else:
            connection.socket.close()
