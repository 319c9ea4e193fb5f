"""Runs the benchmarks against an index on loopback. Exits 1 if a target is missed."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
import tempfile
from pathlib import Path

import benchmarks
from benchmarks._harness import Bench
from tests.support.index import FakeIndex


def main():
    modules = pkgutil.iter_modules(benchmarks.__path__)
    known = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=15, help="timed runs of each command")
    parser.add_argument("--rows", nargs="+", default=(), help="only these parts of a benchmark")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="see docs/figures.md")
    parser.add_argument("--checkouts", type=Path, metavar="FOLDER", help="real projects")
    parser.add_argument("--source", type=Path, metavar="FOLDER", help="Django 5.2.20's source")
    parser.add_argument("--clones", type=Path, metavar="FOLDER", help="git repositories with tags")
    parser.add_argument("--archives", type=Path, metavar="FOLDER", help="where those are packed")
    parser.add_argument("--scanners", type=Path, metavar="PYTHON", help="has GuardDog and hexora")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.data and not (options.data / "eval").is_dir():
        parser.error(f"{options.data} has no folder eval")
    for name in ("replay", "verdicts"):
        if name in options.names and not options.data:
            parser.error(f"{name} needs --data")

    print(
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; medians of {options.rounds} runs"
    )
    missed = False
    for name in options.names or known:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder, FakeIndex() as index:
            bench = Bench(Path(folder), index, options.rounds, options.data)
            bench.checkouts, bench.source = options.checkouts, options.source
            bench.clones, bench.archives = options.clones, options.archives
            bench.rows, bench.scanners = options.rows, options.scanners
            for figure in module.run(bench):
                print(f"  {figure}", flush=True)
                missed |= figure.missed
    return int(missed)


sys.exit(main())
