"""Shares a list of jobs with a second process."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn, TypeVar

Item = TypeVar("Item")

# With fewer items, the fork costs more than it saves.
_WORTH_SHARING = 200
_TURNS = 128
_allowed = False


@contextmanager
def allowed() -> Iterator[None]:
    """Lets `share` fork. Only for the command line: a caller of the API may have threads."""
    global _allowed
    _allowed = True
    try:
        yield
    finally:
        _allowed = False


def share(
    items: Sequence[Item],
    here: Callable[[Item], object],
    there: Callable[[Item], str],
    first: Callable[[], object] = lambda: None,
) -> Iterator[tuple[Item, str]]:
    """Do some of the items `here`, and yield the line of text that `there` gave for others.

    `first` is other work, done here while the second process makes a start. Whatever is left,
    perhaps everything, remains the caller's to do.
    """
    if len(items) < _WORTH_SHARING or not _can_fork():
        return
    child = 0
    opened: list[int] = []
    try:
        try:
            opened += os.pipe()
            opened += os.pipe()
            turns, filling, results, sending = opened
            os.write(filling, bytes(range(_TURNS)))
            os.close(opened.pop(1))
            gc.freeze()  # A collection would touch, and so copy, every shared page.
            # Ctrl-C waits until each process stands where it can clean up.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                if not (child := os.fork()):
                    os.close(results)
                    _serve(items, there, turns, sending)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(opened.pop())
        except OSError:
            return
        first()
        for number in _numbers(turns, len(items)):
            here(items[number])
        with open(results, encoding="ascii", closefd=False) as lines:
            for line in lines:
                if line.endswith("\n"):  # Else the process died while writing it.
                    label, _, text = line[:-1].partition(" ")
                    yield items[int(label)], text
    finally:
        if child:
            with suppress(OSError):
                if os.waitpid(child, os.WNOHANG) == (0, 0):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
        for descriptor in opened:
            os.close(descriptor)


def _can_fork() -> bool:
    # On macOS, system libraries may have started threads of their own.
    if sys.platform == "linux":
        return _allowed and threading.active_count() == 1 and len(os.sched_getaffinity(0)) > 1
    return False


def _serve(
    items: Sequence[Item], there: Callable[[Item], str], turns: int, sending: int
) -> NoReturn:
    try:
        parent = os.getppid()
        lines = []
        for number in _numbers(turns, len(items)):
            if os.getppid() != parent:
                break
            with suppress(Exception):  # The first process will meet it again, and report it.
                lines.append(f"{number} {there(items[number])}\n")
        with open(sending, "w", encoding="ascii") as pipe:
            pipe.writelines(lines)
    finally:
        os._exit(0)


def _numbers(turns: int, count: int) -> Iterator[int]:
    """Each byte in the pipe goes to one process, so the less busy one takes more."""
    while turn := os.read(turns, 1):
        yield from range(turn[0], count, _TURNS)
