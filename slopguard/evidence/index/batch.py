"""Runs look-ups side by side until a deadline."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import TypeVar

from slopguard.evidence.index.replies import MAX_IN_FLIGHT, TOO_SLOW, NoAnswer

Key = TypeVar("Key")
Value = TypeVar("Value")

# Lets a look-up that was cut off at the deadline hand in what it had learnt.
_GRACE = 0.5


def run_batch(
    keys: Collection[Key], look_up: Callable[[Key], Value], deadline: float
) -> Iterator[tuple[Key, Value | NoAnswer]]:
    """Yields each key once, as it finishes.

    The threads are daemons, unlike an executor's: a hung resolver must not delay the exit.
    """
    waiting = deque(keys)
    finished: queue.SimpleQueue[tuple[Key, Value | NoAnswer]] = queue.SimpleQueue()

    def attempt(key: Key) -> Value | NoAnswer:
        try:
            return look_up(key)
        except NoAnswer as failure:
            return failure
        except Exception as error:  # One strange reply must not lose the other names' answers.
            return NoAnswer(f"could not be read ({type(error).__name__})")

    def work() -> None:
        with suppress(IndexError):
            while True:
                key = waiting.popleft()
                finished.put((key, attempt(key)))

    for _ in range(min(len(keys), MAX_IN_FLIGHT)):
        threading.Thread(target=work, name="slopguard-lookup", daemon=True).start()
    unanswered = set(keys)
    try:
        with suppress(queue.Empty):
            while unanswered:
                key, result = finished.get(timeout=max(0, deadline + _GRACE - time.monotonic()))
                unanswered.remove(key)
                yield key, result
    finally:
        waiting.clear()
    for key in unanswered:
        yield key, NoAnswer(TOO_SLOW)
