"""How long the team server waits for an index, so that one that hangs holds few requests up."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from slopguard.index.discovery import Index
from slopguard.index.replies import BUSY, TOO_SLOW, NoAnswer
from slopguard.index.workers import may_wait

Value = TypeVar("Value")

SHORT_WAIT = 4.0
_GLANCE = 0.2
_REMEMBERED_SECONDS = 120


@dataclass
class _Silence:
    """Of one index, by the monotonic clock. Any answer ends it."""

    answered_at: float = 0.0
    slow_until: float = 0.0
    """It has let a short wait pass."""
    dead_until: float = 0.0
    """It has let a whole request time out."""


class Patience:
    """A request that is no longer waited for goes on, so its answer is there for the next."""

    def __init__(self) -> None:
        self._silences: defaultdict[str, _Silence] = defaultdict(_Silence)
        self._under_way: dict[Hashable, tuple[float, Future[Any]]] = {}
        self._lock = threading.Lock()

    def ask(
        self, index: Index, key: Hashable, request: Callable[[], Value], *, can_do_without: bool
    ) -> Value:
        """`request` must itself store what it learns. Raises NoAnswer."""
        if not may_wait():
            raise NoAnswer(BUSY)
        key, silence, now = (index.url, key), self._silences[index.url], time.monotonic()
        with self._lock:
            is_first = key not in self._under_way
            started, outcome = self._under_way.setdefault(key, (now, Future()))
        if is_first:
            arguments = (key, silence, request)
            threading.Thread(target=self._run, args=arguments, daemon=True).start()
        if can_do_without:
            seconds = _GLANCE if now < silence.slow_until else SHORT_WAIT
        else:
            seconds = SHORT_WAIT if self.is_dead(index) else math.inf
        if not wait([outcome], None if seconds == math.inf else started + seconds - now).done:
            if silence.answered_at < started:
                silence.slow_until = now + _REMEMBERED_SECONDS
            raise NoAnswer(TOO_SLOW)
        value: Value = outcome.result()
        return value

    def is_dead(self, index: Index) -> bool:
        return time.monotonic() < self._silences[index.url].dead_until

    def _run(self, key: Hashable, silence: _Silence, request: Callable[[], object]) -> None:
        started, outcome = self._under_way[key]
        try:
            value = request()
        except BaseException as error:
            if str(error) == TOO_SLOW and silence.answered_at < started:
                silence.slow_until = silence.dead_until = time.monotonic() + _REMEMBERED_SECONDS
            del self._under_way[key]
            outcome.set_exception(error)
        else:
            silence.answered_at, silence.slow_until, silence.dead_until = time.monotonic(), 0, 0
            del self._under_way[key]
            outcome.set_result(value)
