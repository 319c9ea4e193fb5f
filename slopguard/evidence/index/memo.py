"""Answers kept in memory, so that a run asks each question once, however many threads want it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

LIFETIME = 300.0
"""Seconds. After this the cache on disk decides, and a failure is tried again."""


class _Slot(Generic[Value]):
    def __init__(self, value: Value) -> None:
        self.value = value
        self.ready = threading.Event()
        self.claimed_at = time.monotonic()


class Memo(Generic[Key, Value]):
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
        for slot in slots.values():
            slot.ready.wait()
        return {key: slot.value for key, slot in slots.items()}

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
