"""Runs look-ups side by side in a bounded pool, and each question only once."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Generic, TypeVar

from slopguard.index.replies import BUSY, MAX_IN_FLIGHT, TOO_SLOW, NoAnswer

Key = TypeVar("Key")
Value = TypeVar("Value")

# Lets a look-up that was cut off at the deadline hand in what it had learnt.
_GRACE = 0.5

LIFETIME = 300.0
"""Seconds that a `Memo` keeps an answer. Then the cache on disk decides, or the index is asked."""

MAY_WAIT = ContextVar[Callable[[], bool]]("may_wait")
"""Set by the team server, where only so many threads may wait for an index."""


def may_wait() -> bool:
    """Call it before any wait for an index. If False, act as if that had not answered."""
    return MAY_WAIT.get(lambda: True)()


class Workers:
    """A thread starts when there is work for it, and ends when there is none left.

    The threads are daemons, unlike an executor's: a hanging DNS look-up must not delay the exit.
    """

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
        self,
        keys: Collection[Key],
        look_up: Callable[[Key, float], Value],
        seconds: float,
        ends: float = math.inf,
    ) -> Iterator[tuple[Key, Value | NoAnswer]]:
        """Yields each key once, as it finishes. Each look-up is given its own deadline.

        The batch as a whole is given up only after `seconds` in which nothing was answered, or
        when the monotonic clock reaches `ends`.
        """
        if not may_wait():
            yield from ((key, NoAnswer(BUSY)) for key in keys)
            return
        finished: queue.SimpleQueue[tuple[Key, Value | NoAnswer]] = queue.SimpleQueue()
        abandoned = threading.Event()
        started, ends = time.monotonic(), min(ends, self._ends)

        unasked = deque(keys)

        def attempt_each() -> None:
            with suppress(IndexError):
                while not abandoned.is_set():
                    key = unasked.popleft()
                    finished.put((key, self._attempt(partial(look_up, key), seconds, ends)))

        def patience_left() -> float:
            last = min(max(started, self._answered_at) + seconds, ends)
            return max(0.0, last + _GRACE - time.monotonic())

        unanswered = set(keys)
        try:
            # However large the pool is, one batch does not flood the index.
            for _ in range(min(len(keys), MAX_IN_FLIGHT)):
                self.submit(attempt_each)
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

    def _attempt(
        self, look_up: Callable[[float], Value], seconds: float, ends: float
    ) -> Value | NoAnswer:
        try:
            value = look_up(min(time.monotonic() + seconds, ends))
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


class Memo(Generic[Key, Value]):
    """Answers in memory, shared between threads."""

    def __init__(self, abandoned: Value) -> None:
        """`abandoned` is the answer where the work gave none."""
        self._abandoned = abandoned
        self._slots: dict[tuple[Hashable, Key], _Slot[Value]] = {}
        self._lock = threading.Lock()

    def get(
        self,
        source: Hashable,
        keys: Iterable[Key],
        work: Callable[[list[Key]], Iterable[tuple[Key, Value]]],
        outdated: Callable[[Value], bool] = lambda value: False,
    ) -> dict[Key, Value]:
        """The first thread that wants a key works it out, while the others wait."""
        slots: dict[Key, _Slot[Value]] = {}
        mine: dict[Key, _Slot[Value]] = {}
        wanted = dict.fromkeys(keys)
        with self._lock:
            self._forget_old()
            for key in wanted:
                slot = self._slots.get((source, key))
                if slot is None or (slot.ready.is_set() and outdated(slot.value)):
                    self._slots.pop((source, key), None)  # To keep the oldest first.
                    slot = mine[key] = self._slots[source, key] = _Slot(self._abandoned)
                slots[key] = slot
        try:
            for key, value in work(list(mine)) if mine else ():
                mine[key].value = value
                mine[key].ready.set()
        finally:
            for slot in mine.values():
                slot.ready.set()
        unready = [key for key, slot in slots.items() if not slot.ready.is_set()]
        if unready and not may_wait():
            # The work says what is cached or why it failed, which `abandoned` does not.
            return {key: slot.value for key, slot in slots.items()} | dict(work(unready))
        for key in unready:
            slots[key].ready.wait()
        return {key: slot.value for key, slot in slots.items()}

    def peek(self, source: Hashable, key: Key) -> Value | None:
        """Without working it out, or waiting for it."""
        slot = self._slots.get((source, key))
        return slot.value if slot and time.monotonic() - slot.claimed_at < LIFETIME else None

    def forget(self, is_unwanted: Callable[[Value], bool], older_than: float) -> bool:
        """False if there was no such answer."""
        before = time.monotonic() - older_than
        with self._lock:
            unwanted = [
                key
                for key, slot in self._slots.items()
                if slot.ready.is_set() and slot.claimed_at < before and is_unwanted(slot.value)
            ]
            for key in unwanted:
                del self._slots[key]
        return bool(unwanted)

    def _forget_old(self) -> None:
        expired = time.monotonic() - LIFETIME
        while self._slots and self._slots[oldest := next(iter(self._slots))].claimed_at < expired:
            del self._slots[oldest]


class _Slot(Generic[Value]):
    def __init__(self, value: Value) -> None:
        self.value = value
        self.ready = threading.Event()
        self.claimed_at = time.monotonic()
