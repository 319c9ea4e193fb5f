"""A scan of a commit's five files with every answer cached, against `deptry --version`."""

import subprocess

from benchmarks._harness import DEPTRY_VERSION, PYTHON, Figure
from benchmarks._inputs import BODY, publish, uv_lock

RANKED = ["requests", "numpy", "pandas", "flask", "click", "pyyaml", "pillow", "pytest"]
UNRANKED = ["ledgerkit", "tidewater-sync"]
SOURCE = "import os\nimport flask, numpy, requests, yaml\nfrom PIL import Image\nimport shop\n"
COMMIT = {
    "pyproject.toml": (
        '[build-system]\nrequires = ["hatchling"]\n'
        f'[project]\nname = "shop"\ndependencies = {RANKED[:6]}\n'
    ),
    "requirements.txt": "".join(f"{name}>=1.0\n" for name in RANKED + UNRANKED),
    **{f"shop/{name}.py": SOURCE + BODY for name in ("__init__", "orders", "views")},
}
SLIPPED = {**COMMIT, "requirements.txt": COMMIT["requirements.txt"] + "reqeusts\n"}
LOCKED = 500


def run(bench):
    locked = publish(bench.index, LOCKED)
    for name in {*RANKED, *UNRANKED, "hatchling"}.difference(locked):
        bench.index.add_established(name)
    yield from _measure(bench, "nothing to report", COMMIT, 0)
    yield from _measure(bench, "one block", SLIPPED, 1)

    bench.write({"uv.lock": uv_lock(locked, bench.index)})
    yield from _measure(bench, f"beside a lock of {LOCKED}", COMMIT, 0)
    (bench.project / "uv.lock").unlink()

    if bench.copy_django():
        # With a file ignored, git has to be asked whether it is tracked all the same.
        bench.write({".gitignore": "__pycache__/\n*.pot\n/local.py\n", "local.py": ""})
        for command in ["git", "init", "--quiet"], ["git", "add", "--all"]:
            subprocess.run(command, cwd=bench.project, env=bench.environment, check=True)
        yield from _measure(bench, "inside Django", COMMIT, 0)
        # A doubted name might be a sibling project, so the whole tree is searched for manifests.
        yield from _measure(bench, "inside Django, one block", SLIPPED, 1)


def _measure(bench, label, files, code):
    bench.write(files)
    bench.settle()
    command = ["slopguard", "scan", *files]
    bench.once(command, code)
    bench.index.requests.clear()
    # A commit's files have just changed, so their own readings are never in the cache.
    scan, deptry, python = bench.compare(
        (command, code), DEPTRY_VERSION, PYTHON, before=lambda: bench.write(files)
    )
    yield Figure.ratio(f"{label}: against deptry", scan, deptry, limit=1.5)
    yield Figure.ratio(f"{label}: against bare Python", scan, python)
    yield Figure(f"{label}: peak memory", scan.megabytes, "MB", limit=100)
    yield Figure(f"{label}: requests", len(bench.index.requests), "", limit=0)
