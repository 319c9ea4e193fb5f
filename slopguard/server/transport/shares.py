"""Each kind of request has threads of its own, so that one that hangs stops no other kind."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import TypeVar
from weakref import WeakValueDictionary

from slopguard.index.workers import MAY_WAIT

Result = TypeVar("Result")

# Everybody may be asking for the one name that hangs.
_THREADS_PER_ADDRESS = 4


class Busy(Exception):
    """The queue is full, or the deadline has passed."""


class Share:
    def __init__(self, name: str, *, threads: int, waits: int, queue: int, seconds: float) -> None:
        """`waits` more threads may wait for upstream, and `queue` more calls for a thread."""
        self.name = name
        self._threads, self._queue, self._seconds = threads + waits, queue, seconds
        self._pool = ThreadPoolExecutor(self._threads, f"slopguard-{name}")
        self._waits = threading.Semaphore(waits)
        self._turns = WeakValueDictionary[object, asyncio.Semaphore]()
        self._in_hand = self._submitted = 0

    async def run(self, call: Callable[[], Result], address: str | None = None) -> Result:
        """Raises Busy. Calls for one `address` take turns, and hold no thread meanwhile."""
        turn = self._turns.setdefault(address or call, asyncio.Semaphore(_THREADS_PER_ADDRESS))
        must_queue = turn.locked() or self._submitted >= self._threads
        if must_queue and self._in_hand - min(self._submitted, self._threads) >= self._queue:
            raise Busy("too many requests are waiting")
        self._in_hand += 1
        try:
            async with asyncio.timeout(self._seconds), turn:
                self._submitted += 1
                try:
                    return await asyncio.get_running_loop().run_in_executor(self._pool, call)
                finally:
                    self._submitted -= 1
        except TimeoutError:
            raise Busy(f"the request took more than {self._seconds:g} seconds") from None
        finally:
            self._in_hand -= 1

    def limit_waits(self, cleanup: ExitStack) -> None:
        """From its first wait for upstream until `cleanup`, this context counts as waiting."""

        @cache
        def may_wait() -> bool:
            if has_room := self._waits.acquire(blocking=False):
                cleanup.callback(self._waits.release)
            return has_room

        cleanup.callback(MAY_WAIT.reset, MAY_WAIT.set(may_wait))

    def later(self, call: Callable[[], object]) -> None:
        self._pool.submit(call)
