"""The agent hook: no install against `python -c pass`, a cached one against `deptry --version`."""

import json
import subprocess
import sys

from benchmarks._harness import Figure

HEAVY = {"typer", "rich", "httpx", "sqlite_utils"}
# The label, the command, the yardstick, the target, and what the answer must hold.
CASES = [
    ("no install", "git status && pytest -q tests 2>&1 | tail -5", "python", 3, ""),
    ("no install, mentions pip", "pip list | grep flask", "python", 3, ""),
    ("no install, writes a file", "rm -rf build && pytest > log.txt", "python", 3, ""),
    ("no install, but parsed", 'pytest > "$(date +%s).txt"', "python", 3, ""),
    ("cached install, passed", "pip install requests flask", "deptry", 1.5, ""),
    ("cached install, -r file", "cd app && pip install -r reqs.txt", "deptry", 1.5, ""),
    ("cached install, denied", "pip install reqeusts", "deptry", 1.5, '"deny"'),
    ("cached install, held", "pip install requests rich", "deptry", 1.5, "gate instead"),
    ("cached install, guarded", "slopguard pip install requests rich", "deptry", 1.5, ""),
]


def fed(*command):
    """The yardsticks pay for the same shell."""
    return ["sh", "-c", 'exec "$@" < event.json', "sh", *command], 0


def run(bench):
    for name in ("requests", "flask", "rich"):
        bench.index.add_established(name)
    bench.index.add("rich", "2.0", age_days=1)
    yardsticks = {"python": fed(sys.executable, "-c", "pass"), "deptry": fed("deptry", "--version")}
    hook = fed("slopguard", "hook", "claude")
    for label, command, yardstick, limit, expected in CASES:
        event = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(bench.project)}
        bench.write({"event.json": json.dumps(event), "app/reqs.txt": "requests\nflask>=1\n"})
        bench.once(*hook)
        traced = subprocess.run(
            hook[0],
            cwd=bench.project,
            env=bench.environment | {"PYTHONPROFILEIMPORTTIME": "1"},
            capture_output=True,
            text=True,
        )
        if expected not in traced.stdout or bool(traced.stdout) != bool(expected):
            raise SystemExit(f"{command}: unexpected answer {traced.stdout!r}")
        loaded = {line.rpartition("|")[2].strip() for line in traced.stderr.splitlines()}
        yield Figure.ratio(f"{label}: time", *bench.compare(hook, yardsticks[yardstick]), limit)
        yield Figure(f"{label}: heavy libraries", len(HEAVY & loaded), "", limit=0)
