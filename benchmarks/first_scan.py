"""A first, offline scan of Django's source, against deptry on the same files."""

import shutil

from benchmarks._harness import Figure

# deptry cannot parse these two.
DEPTRY = ["deptry", ".", "--exclude", r".*/(flush|migrate)\.py"]


def run(bench):
    if not bench.source:
        print("  skipped: it needs --source")
        return
    shutil.copytree(bench.source, bench.project, symlinks=True, dirs_exist_ok=True)
    # Offline, nothing enters the cache, so every round is a first scan.
    scan, yardstick = bench.compare((["slopguard", "scan", "--offline"], 3), (DEPTRY, 1))
    yield Figure.ratio("time", scan, yardstick, limit=2)
    yield Figure("peak memory", scan.megabytes, "MB", limit=200)
