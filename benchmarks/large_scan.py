"""Offline scans of Django's source, first and cached, against deptry on the same files."""

from benchmarks._harness import PYTHON, Figure

SCAN = (["slopguard", "scan", "--offline"], 3)
# deptry cannot parse these two.
DEPTRY = (["deptry", ".", "--exclude", r".*/(flush|migrate)\.py"], 1)


def run(bench):
    if not bench.copy_django():
        return
    bench.settle()  # So that the first scan pays for filling the cache.
    scan, deptry, python = bench.compare(SCAN, DEPTRY, PYTHON, before=bench.forget)
    yield Figure.ratio("first scan, against deptry", scan, deptry, limit=0.9)
    yield Figure("first scan: processor time, against deptry", scan.busy / deptry.busy, "times", 1)
    yield Figure.ratio("first scan, against bare Python", scan, python)
    # The system reports only the larger of the two processes.
    yield Figure("first scan: memory of both processes", 2 * scan.megabytes, "MB", 150, "at most")

    scan, deptry, python = bench.compare(SCAN, DEPTRY, PYTHON)
    yield Figure.ratio("cached, against deptry", scan, deptry, limit=0.5)
    yield Figure.ratio("cached, against bare Python", scan, python)
    yield Figure("cached: peak memory", scan.megabytes, "MB", limit=150)
