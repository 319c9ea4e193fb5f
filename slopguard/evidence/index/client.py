"""Polite requests: credentials, redirects, retries, and giving up on a service that is down."""

from __future__ import annotations

import base64
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cache

import httpx

from slopguard import __version__
from slopguard.core import log
from slopguard.evidence.index.discovery import Index
from slopguard.evidence.index.network import load_network, netrc_credentials
from slopguard.evidence.index.replies import NoAnswer, Reply, refusal
from slopguard.evidence.index.transport import Interrupted, Transport, origin

ATTEMPTS = 3
FIRST_PAUSE = 0.25
MAX_REDIRECTS = 5
FAILURES_UNTIL_DOWN = 5
DOWN_SECONDS = 15.0

_REDIRECTS = {301, 302, 303, 307, 308}
_HEADERS = {"User-Agent": f"slopguard/{__version__}", "Accept-Encoding": "gzip"}


@dataclass
class _Health:
    reason: str = ""
    failures: int = 0
    """Requests in a row that failed for good."""
    answered_at: float = 0.0
    quiet_until: float = 0.0
    """The end of the pause that the server asked for."""
    down_until: float = 0.0


class Client:
    def __init__(self) -> None:
        self._transport = Transport(load_network())
        self._health: dict[str, _Health] = {}
        self._netrc = cache(netrc_credentials)
        self._closed = threading.Event()

    def request(
        self,
        index: Index,
        base: str,
        path: str,
        headers: Mapping[str, str],
        deadline: float,
        *,
        method: str = "GET",
        stop_at: Callable[[str], bool] = lambda url: False,
        limit: int | None = None,
    ) -> Reply:
        """Raises NoAnswer. A redirect that `stop_at` accepts is returned, not followed.

        Health is kept for each `base`, since one API can be down while the other works.
        """
        health = self._health.setdefault(base, _Health())
        started = time.monotonic()
        resume = 0.0
        for attempt in range(ATTEMPTS):
            self._wait(health, resume, deadline)
            try:
                reply = self._follow(index, method, base + path, headers, deadline, stop_at, limit)
            except Interrupted as error:
                failure = error
            else:
                if reply.status not in (408, 429) and (reply.status < 500 or reply.status == 501):
                    health.failures, health.answered_at = 0, time.monotonic()
                    return reply
                failure = Interrupted(str(refusal(reply.status)))
                if pause := _retry_after(reply.headers.get("retry-after", "")):
                    health.quiet_until = max(health.quiet_until, time.monotonic() + pause)
            health.reason = str(failure)
            if failure.timed_out and health.answered_at < started:
                break
            resume = time.monotonic() + FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
        health.failures += 1
        unreachable = not failure.connected and health.answered_at < started
        if unreachable or health.failures >= FAILURES_UNTIL_DOWN:
            health.down_until = time.monotonic() + DOWN_SECONDS
        raise failure

    def close(self) -> None:
        self._closed.set()
        self._transport.close()

    def _wait(self, health: _Health, resume: float, deadline: float) -> None:
        while not self._closed.is_set():
            now, until = time.monotonic(), max(resume, health.quiet_until)
            if now < health.down_until or until >= deadline:
                raise NoAnswer(health.reason)
            if until <= now:
                return
            self._closed.wait(until - now)
        raise NoAnswer("was not asked: the run had ended")

    def _follow(
        self,
        index: Index,
        method: str,
        address: str,
        headers: Mapping[str, str],
        deadline: float,
        stop_at: Callable[[str], bool],
        limit: int | None,
    ) -> Reply:
        try:
            url = httpx.URL(address)
            for _ in range(MAX_REDIRECTS + 1):
                sent = {**_HEADERS, **headers}
                if credentials := self.credentials(index, url):
                    token = base64.b64encode(":".join(credentials).encode()).decode()
                    sent["Authorization"] = f"Basic {token}"
                reply = self._send(method, url, sent, deadline, limit)
                if reply.status not in _REDIRECTS or "location" not in reply.headers:
                    return reply
                target = url.join(reply.headers["location"]).copy_with(userinfo=b"")
                if stop_at(str(target)):
                    return reply._replace(url=str(target))
                if target.scheme not in ("https", url.scheme):
                    raise NoAnswer("redirected to an insecure address")
                url = target
        except (httpx.InvalidURL, ValueError):
            raise NoAnswer("has, or redirected to, an address that is not valid") from None
        raise NoAnswer("redirected too many times")

    def _send(
        self,
        method: str,
        url: httpx.URL,
        headers: dict[str, str],
        deadline: float,
        limit: int | None,
    ) -> Reply:
        started = time.monotonic()
        try:
            reply = self._transport.send(method, url, headers, deadline, limit)
        except NoAnswer as error:
            log.request(method, url, error, started)
            raise
        log.request(method, url, reply.status, started)
        return reply

    def credentials(self, index: Index, url: httpx.URL) -> tuple[str, str] | None:
        here, home = origin(url), origin(httpx.URL(index.url))
        upgraded = home == ("http", url.host, 80) and here == ("https", url.host, 443)
        if here != home and not upgraded:
            # A netrc entry names no port, so the index's own would leak to its neighbours.
            return None if url.host == home[1] else self._netrc(url.host, or_default=False)
        given = index.credentials
        if given and given[1]:
            return given
        stored = self._netrc(url.host, or_default=not index.is_pypi)
        return stored if stored and (not given or given[0] == stored[0]) else given


def _retry_after(value: str) -> float:
    try:
        date = parsedate_tz(value)
        return max(0.0, mktime_tz(date) - time.time() if date else float(int(value)))
    except (ValueError, OverflowError):
        return 0.0
