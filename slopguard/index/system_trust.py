"""TLS that macOS or Windows verifies, as in pip, so that a company's CA in their stores counts."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import certifi
import truststore


class SystemTrust(ssl.SSLContext):
    """Lends each handshake a context of its own.

    truststore locks a context for a whole handshake, so with a shared one they would take turns,
    and a silent host would hold up all others.
    """

    def __new__(cls, configure: Callable[[ssl.SSLContext], None]) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_CLIENT)

    def __init__(self, configure: Callable[[ssl.SSLContext], None]) -> None:
        self._configure = configure
        self._idle = [self._new_context()]

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        with self._lent() as context:
            return context.wrap_socket(*args, **options)

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        """For TLS inside a proxy's TLS. Its handshake comes later, so its context is not reused."""
        return self._new_context().wrap_bio(*args, **options)

    @contextmanager
    def _lent(self) -> Iterator[ssl.SSLContext]:
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context()
        try:
            yield context
        finally:
            self._idle.append(context)

    def _new_context(self) -> ssl.SSLContext:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(ssl.get_default_verify_paths().cafile or certifi.where())
        self._configure(context)
        return context
