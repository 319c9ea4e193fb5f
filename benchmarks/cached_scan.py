"""A scan of five files with every answer cached, against `deptry --version`."""

from benchmarks._harness import Figure

RANKED = ["requests", "numpy", "pandas", "flask", "click", "pyyaml", "pillow", "pytest"]
UNRANKED = ["ledgerkit", "tidewater-sync"]
SOURCE = "import os\nimport flask, numpy, requests, yaml\nfrom PIL import Image\nimport shop\n"
BODY = "\n\ndef handle(order):\n    return [line.total for line in order if line.total > 0]\n" * 50


def run(bench):
    for name in [*RANKED, *UNRANKED, "hatchling"]:
        bench.index.add_established(name)
    clean = {
        "pyproject.toml": (
            '[build-system]\nrequires = ["hatchling"]\n'
            f'[project]\nname = "shop"\ndependencies = {RANKED[:6]}\n'
        ),
        "requirements.txt": "".join(f"{name}>=1.0\n" for name in RANKED + UNRANKED),
        **{f"shop/{name}.py": SOURCE + BODY for name in ("__init__", "orders", "views")},
    }
    slipped = {**clean, "requirements.txt": clean["requirements.txt"] + "reqeusts\n"}
    for label, files, code in ("nothing to report", clean, 0), ("one block", slipped, 1):
        bench.write(files)
        command = ["slopguard", "scan", *files]
        bench.once(command, code)
        bench.index.requests.clear()
        scan, yardstick = bench.compare((command, code), (["deptry", "--version"], 0))
        yield Figure.ratio(f"{label}: time", scan, yardstick, limit=2)
        yield Figure(f"{label}: peak memory", scan.megabytes, "MB", limit=100)
        yield Figure(f"{label}: requests to the index", len(bench.index.requests), "", limit=0)
