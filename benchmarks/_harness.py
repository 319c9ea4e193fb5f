"""Times whole commands in an isolated environment."""

import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

from slopguard.collect.memory import SETTLING_NS
from tests.support.isolation import isolated_environment

# A child's peak memory starts from its parent's, so a tiny process does the launching.
LAUNCHER = """\
import os, sys, time
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as record:
    print(seconds, usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=record)
sys.exit(os.waitstatus_to_exitcode(status))
"""
PYTHON = ([sys.executable, "-c", "pass"], 0)
DEPTRY_VERSION = (["deptry", "--version"], 0)
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    busy: float = 0.0
    """Seconds of processor time, those of its children included."""


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str
    limit: float | None = None
    detail: str = ""
    at_least: bool = False

    @classmethod
    def share(cls, label, hits, limit=None, *, at_least=False):
        hits = [bool(hit) for hit in hits]
        detail = f"{sum(hits):,} of {len(hits):,}"
        return cls(label, 100 * sum(hits) / len(hits), "%", limit, detail, at_least)

    @classmethod
    def ratio(cls, label, cost, yardstick, limit=None):
        detail = f"{cost.seconds * 1000:.0f} ms against {yardstick.seconds * 1000:.0f} ms"
        return cls(label, cost.seconds / yardstick.seconds, "times", limit, detail)

    @property
    def missed(self):
        if self.limit is None:
            return False
        return self.value < self.limit if self.at_least else self.value > self.limit

    def __str__(self):
        outcome = "MISSED" if self.missed else "met"
        target = "" if self.limit is None else f"target {self.limit:g}: {outcome}"
        return (
            f"{self.label:<44}{self.value:>8.2f} {self.unit:<6} {target:<20}{self.detail}".rstrip()
        )


class Bench:
    def __init__(self, folder, index, rounds, data=None):
        self.data = data
        self.checkouts = self.source = None
        self.clones = self.archives = self.scanners = None
        self.rows = ()
        self.index = index
        self.rounds = rounds
        self.project = folder / "project"
        self.project.mkdir()
        self.environment = isolated_environment(folder / "home", index.url)
        self._record = folder / "cost"

    def write(self, files):
        for name, text in files.items():
            path = self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    def once(self, command, expect=0):
        launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, self._record, *command]
        done = subprocess.run(
            launch, cwd=self.project, env=self.environment, input="", capture_output=True, text=True
        )
        if done.returncode != expect:
            raise SystemExit(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        seconds, peak, busy = map(float, self._record.read_text().split())
        return Cost(seconds, peak * MAXRSS_BYTES / 1e6, busy)

    def forget(self):
        shutil.rmtree(self.environment["SLOPGUARD_HOME"], ignore_errors=True)

    def settle(self):
        """Results are not cached for files that were written a moment ago."""
        time.sleep(SETTLING_NS / 1e9 + 0.1)

    def copy_django(self):
        """False if the source is not at hand."""
        if not self.source:
            print("  Django's source: skipped, as it needs --source, which `make bench` supplies")
            return False
        shutil.copytree(self.source, self.project, symlinks=True, dirs_exist_ok=True)
        return True

    def compare(self, *cases, before=lambda: None, rounds=None):
        """Median time and greatest memory of each (command, exit code), after one untimed run.

        The commands take turns, so that a change in the machine's load falls on all of them.
        """
        results = []
        for _ in range((rounds or self.rounds) + 1):
            results.append([])
            for case in cases:
                before()
                results[-1].append(self.once(*case))
        return [
            Cost(
                statistics.median(c.seconds for c in costs),
                max(c.megabytes for c in costs),
                statistics.median(c.busy for c in costs),
            )
            for costs in zip(*results[1:], strict=True)
        ]
