"""Runs a function in a forked process, which is cheap enough to kill a few hundred times."""

import itertools
import multiprocessing
import os
import re
import signal
import sqlite3

import pytest

resource = pytest.importorskip("resource", reason="needs fork and process limits")
_ONLY_READS = re.compile(r"\s*(select|pragma|--)[^=]*$|\s*select", re.IGNORECASE)
_FORK = multiprocessing.get_context("fork")


def in_child(work, fault):
    """What `work` returned, or None if the process was killed."""
    return together([lambda: (fault(), work())[1]])[0]


def together(works):
    start = _FORK.Barrier(len(works))

    def child(work, pipe):
        start.wait()
        pipe.send(work())

    running = []
    for work in works:
        ours, theirs = _FORK.Pipe(duplex=False)
        process = _FORK.Process(target=child, args=(work, theirs), daemon=True)
        process.start()
        theirs.close()
        running.append((process, ours))
    results = []
    for process, pipe in running:
        with pipe:
            try:
                results.append(pipe.recv())
            except EOFError:
                results.append(None)
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL, -signal.SIGXFSZ)
    return results


def disk_ends_at(size, *, fatal=False):
    """If fatal, the kernel kills the process inside the write, which may be part of a commit."""

    def fault():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fatal else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return fault


def killed_at(step):
    """Dies before that rename, or SQL statement other than a query."""

    def fault():
        steps = itertools.count()

        def tick(*_):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        def connect(*arguments, real=sqlite3.connect, **options):
            connection = real(*arguments, **options)
            connection.set_trace_callback(lambda sql: _ONLY_READS.match(sql) or tick())
            return connection

        def ticking(real):
            return lambda *arguments: (tick(), real(*arguments))[1]

        sqlite3.connect = connect
        os.rename, os.replace = ticking(os.rename), ticking(os.replace)

    return fault
