"""The loopback proxy's side towards the installer: password, TLS and HTTP framing."""

from __future__ import annotations

import base64
import hmac
import re
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

import h11

from slopguard.gate.authority import Authority
from slopguard.gate.listener import Connection, Listener
from slopguard.gate.messages import Headers, ProxyReply, ProxyRequest, UnreachableError, plain_reply

_CHUNK = 1 << 16
# A stranger's malformed host must not count as a failure of the gate, which would end the install.
_HOST = re.compile(r"(?:(?:[\w-]{1,63}\.){0,30}[\w-]{1,63}\.?|\[[\da-f:]+\]):\d{1,5}", re.ASCII)


class Proxy:
    def __init__(
        self,
        answer: Callable[[ProxyRequest], AbstractContextManager[ProxyReply]],
        authority: Authority,
        listener: Listener,
    ) -> None:
        self._answer = answer
        self._authority = authority
        self._listener = listener
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._lock = threading.Lock()
        self._password = listener.password.encode()
        self._authorization = b"Basic " + base64.b64encode(listener.login.encode())

    def connect(self, client: socket.socket) -> Connection:
        return _Channel(client, self._serve)

    def _serve(self, channel: _Channel) -> bool:
        try:
            channel.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._exchange(channel):
                if not channel.has_unread():
                    return True
        except (OSError, h11.RemoteProtocolError, UnreachableError):
            pass  # The installer sees the connection drop, as it would without a proxy.
        except Exception as error:
            self._listener.failures.append(error)
        return False

    def _exchange(self, channel: _Channel) -> bool:
        """One request and its reply. True if another may follow."""
        head, origin = channel.next_request(), channel.origin
        if head is None or self._listener.closed:
            return False
        target = head.target.decode("latin-1")
        headers = list(head.headers.raw_items())
        offered = dict(head.headers).get(b"proxy-authorization", b"")
        has_password = self._take_from_user_agent(headers)
        has_password |= channel.has_password or hmac.compare_digest(offered, self._authorization)
        # pip sends its User-Agent only inside the tunnel, which by itself reaches no other host.
        if head.method == b"CONNECT" and not origin and (has_password or _HOST.fullmatch(target)):
            channel.origin = f"https://{target.removesuffix(':443')}"
            channel.has_password = has_password
            channel.start_tls(self._context_for(urlsplit(channel.origin).hostname or ""))
            return True
        if not has_password:
            challenge = (b"Proxy-Authenticate", b'Basic realm="slopguard"')
            channel.send(plain_reply(407, "This proxy serves one install", challenge))
        elif not target.startswith("/" if origin else ("http://", "https://")):
            channel.send(plain_reply(400, "Not a request that a proxy can forward"))
        else:
            request = ProxyRequest(head.method.decode(), origin + target, headers, channel.body())
            with self._answer(request) as reply:
                channel.send(reply, with_body=head.method != b"HEAD")
        return channel.recycle()

    def _take_from_user_agent(self, headers: Headers) -> bool:
        """Whether the password is there, as pip gives it. It is removed: no index may see it."""
        for place, (key, agent) in enumerate(headers):
            if key.lower() == b"user-agent":
                before, mark, rest = agent.partition(b'"user_data":"')
                size = len(self._password)
                if hmac.compare_digest(rest[:size], self._password):
                    agent = before + mark + rest[size:]
                    headers[place] = key, agent.replace(b',"user_data":""', b"")
                    return True
        return False

    def _context_for(self, host: str) -> ssl.SSLContext:
        with self._lock:
            if host not in self._contexts:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                try:
                    self._authority.configure(context, host)
                except OSError as error:  # Such as a full disk, which is no dropped connection.
                    self._listener.failures.append(error)
                    raise
                self._contexts[host] = context
            return self._contexts[host]


class _Channel:
    def __init__(self, client: socket.socket, serve: Callable[[_Channel], bool]) -> None:
        self.socket = client
        self.origin = ""
        """Where its tunnel leads, once it has one."""
        self.has_password = False
        """Whether the tunnel was opened with the password."""
        self._serve = serve
        self._http = h11.Connection(h11.SERVER)

    def serve(self) -> bool:
        return self._serve(self)

    def has_unread(self) -> bool:
        """Whether bytes have left the socket already, so that waiting on it would miss them."""
        decrypted = isinstance(self.socket, ssl.SSLSocket) and self.socket.pending()
        return bool(decrypted or self._http.trailing_data[0])

    def next_request(self) -> h11.Request | None:
        event = self._next_event()
        return event if isinstance(event, h11.Request) else None

    def body(self) -> Iterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            self._write(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := self._next_event(), h11.Data):
            yield bytes(event.data)

    def send(self, reply: ProxyReply, *, with_body: bool = True) -> None:
        head = h11.Response(status_code=reply.status, reason=reply.reason, headers=reply.headers)
        self._write(head)
        for chunk in reply.body:
            if chunk and with_body:
                self._write(h11.Data(chunk))
        self._write(h11.EndOfMessage())

    def start_tls(self, context: ssl.SSLContext) -> None:
        self.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self._http = h11.Connection(h11.SERVER)

    def recycle(self) -> bool:
        while self._http.their_state is h11.SEND_BODY:
            self._next_event()
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        return True

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self.socket.recv(_CHUNK))
        return event

    def _write(self, event: h11.Event) -> None:
        if data := self._http.send(event):
            self.socket.sendall(data)
