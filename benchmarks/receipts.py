"""What the guard adds to a uv command that is repeated, in starts of a bare Python."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks._harness import PYTHON, Figure
from tests.support.environments import Venv

SIZES = {"small": (5, 0), "large": (300, 30)}
"""Dependencies, and workspace members."""
INSIDE = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def run(bench):
    bench.environment |= {"UV_DEFAULT_INDEX": bench.index.url, "UV_PYTHON_DOWNLOADS": "never"}
    del bench.environment["UV_OFFLINE"]
    bench.once(["slopguard", "shims", "install"])
    shim = str(Path(bench.environment["SLOPGUARD_HOME"], "shims/bin/uv"))
    pip = str(Venv(bench.project.parent / "venv").bin / "pip")
    top = bench.project
    for size, (dependencies, members) in SIZES.items():
        bench.project = top / size
        names = _write_project(bench, size, dependencies, members)
        yield Figure(f"{size} project", dependencies, "needs", detail=f"{members} members")
        for command in (["run", "python", "-c", "pass"], ["sync"]):
            doors = {"shim": [shim, *command], "slopguard uv": ["slopguard", "uv", *command]}
            *costs, python = _added(bench, ["uv", *command], doors.values(), PYTHON)
            for door, added in zip(doors, costs, strict=True):
                yield Figure.ratio(f"  uv {command[0]}, {door}", added, python, 3)
        yield _within_run(bench)
        fresh = ["sh", "-c", 'rm -rf out && exec "$@"', "sh"]
        install = ["pip", "install", "--target", "out", *names]
        plain, guarded = [*fresh, "uv", *install], [*fresh, shim, *install]
        added, version = _added(bench, plain, [guarded], ([pip, "--version"], 0))
        yield Figure.ratio("  uv pip install, against pip --version", added, version, 0.5)


def _within_run(bench):
    """`slopguard run` starts once for a whole job, so its own start is left out."""
    usual = bench.environment
    enclosing = subprocess.Popen(
        ["slopguard", "run", "--", sys.executable, "-c", INSIDE],
        env=usual,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    with enclosing:
        inside = json.loads(enclosing.stdout.readline())
        bench.environment = inside
        command = ["run", "python", "-c", "pass"]
        plain = [shutil.which("uv", path=usual["PATH"]), *command]
        [added, _] = _added(bench, plain, [["uv", *command]], PYTHON)
    bench.environment = usual
    [python] = bench.compare(PYTHON)
    return Figure.ratio("  uv run, within slopguard run", added, python, 3)


def _write_project(bench, size, dependencies, members):
    names = [f"ledgerkit-{size}-{number}" for number in range(dependencies)]
    for name in names:
        bench.index.add_established(name)
    manifest = (
        '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {}\n'
    )
    workspace = '[tool.uv.workspace]\nmembers = ["parts/*"]\n'
    bench.write({"pyproject.toml": manifest.format("app", names) + workspace})
    for number in range(members):
        text = manifest.format(f"part-{number}", names[number::members])
        bench.write({f"parts/{number}/pyproject.toml": text})
    bench.once(["slopguard", "uv", "sync", "--python", sys.executable])
    return names


def _added(bench, plain, guarded, yardstick):
    """The time that each guarded command adds, and the yardstick's."""
    bench.once(plain)
    for command in guarded:
        bench.once(command)  # The untimed run that follows changes nothing, and earns the receipt.
    *costs, alone, measure = bench.compare(*((each, 0) for each in (*guarded, plain)), yardstick)
    return [*(replace(each, seconds=each.seconds - alone.seconds) for each in costs), measure]
