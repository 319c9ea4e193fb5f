"""The requests and replies that pass through the proxy."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

_PAGE_TYPES = ("text/html", "application/vnd.pypi.simple.")

Headers = list[tuple[bytes, bytes]]


class UnreachableError(Exception):
    """The other server could not be asked, or gave no whole reply."""


@dataclass(frozen=True, slots=True)
class ProxyRequest:
    method: str
    url: str = field(repr=False)
    headers: Headers = field(repr=False)
    body: Iterator[bytes]


class ProxyReply(NamedTuple):
    status: int
    reason: bytes
    headers: Headers
    body: Iterable[bytes] = ()
    close: Callable[[], None] = lambda: None
    """Lets go of the connection on which the body arrives."""

    def header(self, name: bytes) -> str:
        value = header(self.headers, name)
        with suppress(UnicodeError):
            return value.decode()
        return value.decode("latin-1")

    @property
    def is_page(self) -> bool:
        content_type = self.header(b"content-type").lower()
        return 200 <= self.status < 300 and content_type.startswith(_PAGE_TYPES)

    def read(self) -> tuple[bytes, bytes]:
        """The body as it was sent, and unpacked."""
        raw = body = b"".join(self.body)
        for coding in reversed(self.header(b"content-encoding").lower().split(",")):
            if coding.strip() in ("gzip", "x-gzip", "deflate"):
                body = _inflated(body)
        return raw, body


def header(headers: Headers, name: bytes) -> bytes:
    return b", ".join(value for key, value in headers if key.lower() == name)


def without(headers: Headers, names: Collection[bytes]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def with_header(headers: Headers, name: bytes, value: bytes) -> Headers:
    """In place of any that has that name."""
    return [*without(headers, [name.lower()]), (name, value)]


def plain_reply(status: int, reason: str, *headers: tuple[bytes, bytes]) -> ProxyReply:
    """Installers show the reason phrase, so the message goes there."""
    phrase = bytes(b if 32 <= b < 127 else 63 for b in reason[:300].encode(errors="replace"))
    fixed = [(b"Cache-Control", b"no-store"), (b"Content-Length", b"0")]
    return ProxyReply(status, phrase, [*fixed, *headers])


def _inflated(body: bytes) -> bytes:
    # Some servers send "deflate" without zlib's framing.
    for framing in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS):
        with suppress(zlib.error):
            return zlib.decompressobj(framing).decompress(body)
    raise UnreachableError("its reply cannot be decompressed")
