"""Repeats the index's replies from the event loop, at a fraction of the cost of a view.

A view says on what terms its reply may be repeated. Decisions and tokens can change on any
replica, so the database is still asked after each request has come, once for all that wait.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import IO, NamedTuple

from aiohttp import web
from cachetools import LRUCache

from slopguard.server.transport.wsgi import Call, Reply

TERMS = "slopguard.terms"
"""The key of `Terms` in a request's WSGI environment."""

_MOST_CALLERS = 2000
_MOST_BYTES = 16 << 20
_LARGEST_BODY = 2 << 20
_BYTES_PER_REPLY = 2000


class Caller(NamedTuple):
    """What a view has learnt from a request's headers, and so holds for others with the same."""

    user: str
    variant: Hashable
    """Callers of one variant get the same pages."""
    until: float
    admit: Callable[[], bool]
    """Counts a request. False if it is one too many."""


class Terms(NamedTuple):
    """The functions run in the event loop, and must not wait."""

    caller: Caller
    until: float
    holds: Callable[[], bool]
    measure: Callable[[int, float], None]
    """Takes the status and the seconds of a repeat."""
    open_file: Callable[[], IO[bytes] | None] | None
    """For a file, which is repeated to this user alone. A page is repeated to everybody."""


class _Kept(NamedTuple):
    stamp: object
    terms: Terms
    reply: Reply


class Repeats:
    def __init__(self, read_stamp: Callable[[], Awaitable[object]]) -> None:
        self._read_stamp = read_stamp
        self.stamp: object = None
        """The latest that was read. A view that starts now sees that state, or a later one."""
        self._callers = LRUCache[Hashable, tuple[object, Caller]](_MOST_CALLERS)
        self._replies = LRUCache[Hashable, _Kept](
            _MOST_BYTES, lambda kept: len(kept.reply.content or b"") + _BYTES_PER_REPLY
        )
        self._next_reading: asyncio.Task[object] | None = None
        self._reading = asyncio.Lock()

    def keep(self, request: web.BaseRequest, call: Call, stamp: object) -> None:
        """`stamp` is from before the call started."""
        terms: Terms | None = call.environ.get(TERMS)
        if terms is None or not _is_plain(request):
            return
        self._callers[_caller_key(request)] = (stamp, terms.caller)
        is_at_hand = terms.open_file if call.content is None else len(call.content) < _LARGEST_BODY
        if is_at_hand and time.time() < terms.until:
            key = _reply_key(request, terms.caller, is_personal=bool(terms.open_file))
            self._replies[key] = _Kept(stamp, terms, Reply(call.status, call.headers, call.content))

    async def find(self, request: web.BaseRequest) -> Reply | None:
        """The caller closes its file. Raises what `read_stamp` does."""
        started = time.perf_counter()
        if not _is_plain(request) or not (known := self._callers.get(_caller_key(request))):
            return None
        checked, caller = known
        keys = (_reply_key(request, caller, is_personal) for is_personal in (False, True))
        kept = next(filter(None, map(self._replies.get, keys)), None)
        if kept is None or time.time() >= min(caller.until, kept.terms.until):
            return None
        stamp, terms, reply = kept
        if not (await self._fresh_stamp() == stamp == checked and terms.holds() and caller.admit()):
            return None
        if reply.content is None:
            if not (file := terms.open_file and terms.open_file()):
                return None
            reply = Reply(reply.status, reply.headers, file=file)
        terms.measure(int(reply.status[:3]), time.perf_counter() - started)
        return reply

    async def _fresh_stamp(self) -> object:
        """A reading that is under way may have begun before a decision, so it will not do."""
        if self._next_reading is None:
            self._next_reading = asyncio.create_task(self._read())
        return await asyncio.shield(self._next_reading)

    async def _read(self) -> object:
        async with self._reading:
            self._next_reading = None
            self.stamp = await self._read_stamp()
            return self.stamp


def _is_plain(request: web.BaseRequest) -> bool:
    """Its headers become keys, so they have to be small."""
    if request.method != "GET" or request.body_exists or "Range" in request.headers:
        return False
    return sum(len(name) + len(value) for name, value in request.raw_headers) < _BYTES_PER_REPLY


def _caller_key(request: web.BaseRequest) -> Hashable:
    headers = (each for each in request.raw_headers if each[0].lower() != b"if-none-match")
    return request.remote, *headers


def _reply_key(request: web.BaseRequest, caller: Caller, is_personal: bool) -> Hashable:
    tags = tuple(request.headers.getall("If-None-Match", ()))
    return request.raw_path, tags, caller.variant, caller.user if is_personal else None
