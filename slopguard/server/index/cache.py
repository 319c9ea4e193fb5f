"""Values in memory, up to a size. Those used least recently go first."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class BoundedCache(Generic[Value]):
    def __init__(self, most_bytes: int, size_of: Callable[[Value], int]) -> None:
        self._most_bytes, self._size_of = most_bytes, size_of
        self._bytes = 0
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._pending: dict[Hashable, Future[Value]] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Hashable, make: Callable[[], Value], is_usable: Callable[[Value], bool]
    ) -> Value:
        """The first thread that wants a value makes it. The others share its result or failure."""
        with self._lock:
            if key in self._values and is_usable(self._values[key]):
                self._values.move_to_end(key)
                return self._values[key]
            is_first = key not in self._pending
            pending = self._pending.setdefault(key, Future())
        if not is_first:
            return pending.result()
        try:
            value = make()
            self._keep(key, value)
            pending.set_result(value)
        except BaseException as error:
            pending.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._pending[key]
        return value

    def pop(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._values:
                return None
            self._bytes -= self._size_of(self._values[key])
            return self._values.pop(key)

    def _keep(self, key: Hashable, value: Value) -> None:
        with self._lock:
            if key in self._values:
                self._bytes -= self._size_of(self._values.pop(key))
            self._values[key] = value
            self._bytes += self._size_of(value)
            while self._bytes > self._most_bytes:
                self._bytes -= self._size_of(self._values.popitem(last=False)[1])
