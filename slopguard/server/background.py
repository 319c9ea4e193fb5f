"""Works out what pages show in other threads, so that a slow upstream holds no page up."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from cachetools import TTLCache
from flask import current_app

from slopguard.server.team import current_team

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_PATIENCE = 1.5
_LONGEST_WAIT = 4.0
_MOST_RUNNING = 200

_for_lists = ThreadPoolExecutor(16)
# One package does not wait for its turn behind a list's rows.
_for_one = ThreadPoolExecutor(32)
_running: dict[Hashable, Future[Any]] = {}
# Results that came too late for their page. Without them, a long list might never be whole.
_unshown = TTLCache[Hashable, Future[Any]](_MOST_RUNNING, 30)
_lock = threading.Lock()


def without_waiting(
    work: Callable[[Key], Value], keys: Iterable[Key], patience: float = _PATIENCE
) -> dict[Key, Value]:
    return collect(begin(work, keys), patience)


def promptly(work: Callable[[Key], Value], key: Key, seconds: float) -> Value | None:
    """None if it takes longer."""
    future = _start(_for_one, work, key, current_team().policy().revision)
    return collect({key: future}, seconds).get(key) if future else None


def begin(work: Callable[[Key], Value], keys: Iterable[Key]) -> dict[Key, Future[Value]]:
    """Leaves keys out if too much is under way."""
    revision = current_team().policy().revision
    started = {key: _start(_for_lists, work, key, revision) for key in dict.fromkeys(keys)}
    return {key: future for key, future in started.items() if future}


def collect(futures: Mapping[Key, Future[Value]], patience: float = _PATIENCE) -> dict[Key, Value]:
    """Waits until no result has come for `patience` seconds. What is left out goes on running."""
    ends, waiting = time.monotonic() + max(patience, _LONGEST_WAIT), set(futures.values())
    while waiting and (left := ends - time.monotonic()) > 0:
        done, waiting = wait(waiting, min(left, patience), FIRST_COMPLETED)
        if not done:
            break
    ready = {future for future in futures.values() if future.done()}
    with _lock:
        for task in [task for task in _unshown if _unshown.get(task) in ready]:
            _unshown.pop(task, None)
    return {key: future.result() for key, future in futures.items() if future in ready}


def _start(
    pool: Executor, work: Callable[[Key], Value], key: Key, revision: str
) -> Future[Value] | None:
    """Reloads share the work that is under way, so that an outage does not pile it up."""
    task, context = (current_team(), pool, work, key, revision), current_app.app_context()

    def run() -> Value:
        try:
            with context:
                return work(key)
        finally:
            with _lock:
                _unshown[task] = _running.pop(task)

    with _lock:
        if late := _unshown.pop(task, None):
            return late
        if task not in _running and len(_running) < _MOST_RUNNING:
            _running[task] = pool.submit(run)
        return _running.get(task)
