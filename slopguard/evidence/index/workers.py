"""A bounded pool of threads.

They are daemons, unlike an executor's: a resolver that hangs must not delay the exit.
"""

from __future__ import annotations

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from slopguard.evidence.index.replies import MAX_IN_FLIGHT, TOO_SLOW, NoAnswer

Key = TypeVar("Key")
Value = TypeVar("Value")

# Lets a look-up that was cut off at the deadline hand in what it had learnt.
_GRACE = 0.5


class Workers:
    """A thread starts when there is work for it, and ends when there is none left."""

    def __init__(self, size: int = MAX_IN_FLIGHT, *, ends: float | None = None) -> None:
        """No look-up goes on past `ends`, a time of the monotonic clock."""
        self._size = size
        self._ends = math.inf if ends is None else ends
        self._answered_at = 0.0
        self._running = 0
        self._waiting: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()

    def submit(self, task: Callable[[], object]) -> None:
        with self._lock:
            self._waiting.append(task)
            if self._running == self._size:
                return
            self._running += 1
        threading.Thread(target=self._work, name="slopguard-worker", daemon=True).start()

    def run(
        self, keys: Collection[Key], look_up: Callable[[Key, float], Value], seconds: float
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        """Yields each key once, as it finishes. Each look-up is given its own deadline.

        The batch as a whole is given up only after `seconds` in which nothing was answered.
        """
        finished: queue.SimpleQueue[tuple[Key, Value | NoAnswer]] = queue.SimpleQueue()
        abandoned = threading.Event()
        started = time.monotonic()

        def attempt(key: Key) -> None:
            if not abandoned.is_set():
                finished.put((key, self._attempt(partial(look_up, key), seconds)))

        def patience_left() -> float:
            ends = min(max(started, self._answered_at) + seconds, self._ends)
            return max(0.0, ends + _GRACE - time.monotonic())

        unanswered = set(keys)
        try:
            for key in keys:
                self.submit(partial(attempt, key))
            while unanswered and ((left := patience_left()) or not finished.empty()):
                with suppress(queue.Empty):
                    key, result = finished.get(timeout=left)
                    unanswered.remove(key)
                    yield key, result
        finally:
            abandoned.set()
        for key in unanswered:
            yield key, NoAnswer(TOO_SLOW)

    def renew(self, seconds: float) -> float:
        """The deadline for a look-up's next request, now that its last has been answered."""
        self._answered_at = time.monotonic()
        return min(self._answered_at + seconds, self._ends)

    def _attempt(self, look_up: Callable[[float], Value], seconds: float) -> Value | NoAnswer:
        try:
            value = look_up(min(time.monotonic() + seconds, self._ends))
        except NoAnswer as failure:
            return failure
        except Exception as error:  # One strange reply must not lose the other answers.
            return NoAnswer(f"could not be read ({type(error).__name__})")
        self._answered_at = time.monotonic()
        return value

    def _work(self) -> None:
        while task := self._next():
            # Whoever needs a task's result meets the same fault again, and reports it.
            with suppress(Exception):
                task()

    def _next(self) -> Callable[[], object] | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._running -= 1
            return None
