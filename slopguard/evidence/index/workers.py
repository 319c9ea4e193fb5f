"""A bounded pool of threads.

They are daemons, unlike an executor's: a resolver that hangs must not delay the exit.
"""

from __future__ import annotations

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

    def __init__(self, size: int = MAX_IN_FLIGHT) -> None:
        self._size = size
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
        self, keys: Collection[Key], look_up: Callable[[Key], Value], deadline: float
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        """Yields each key once, as it finishes or when the deadline has passed."""
        finished: queue.SimpleQueue[tuple[Key, Value | NoAnswer]] = queue.SimpleQueue()
        abandoned = threading.Event()

        def attempt(key: Key) -> None:
            if abandoned.is_set():
                return
            try:
                finished.put((key, look_up(key)))
            except NoAnswer as failure:
                finished.put((key, failure))
            except Exception as error:  # One strange reply must not lose the other answers.
                finished.put((key, NoAnswer(f"could not be read ({type(error).__name__})")))

        unanswered = set(keys)
        try:
            for key in keys:
                self.submit(partial(attempt, key))
            with suppress(queue.Empty):
                while unanswered:
                    key, result = finished.get(timeout=max(0, deadline + _GRACE - time.monotonic()))
                    unanswered.remove(key)
                    yield key, result
        finally:
            abandoned.set()
        for key in unanswered:
            yield key, NoAnswer(TOO_SLOW)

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
