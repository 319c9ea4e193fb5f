"""The check of calls on real wheels: errors caught, false alarms, and time against ty's."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

from benchmarks._harness import Figure
from benchmarks._wheels import download, serve, unpack
from slopguard.core.rules import Trait, rules_with

SCAN = ["slopguard", "scan", "--deep"]
# For each checker: its command, and how it words the faults that slopguard's rules cover.
CHECKERS = {
    "ty": (
        "ty check --config-file /dev/null --output-format concise --python {environment} .",
        r"missing-(?:attribute|argument|import|module)|unknown-argument|too-many-positional"
        r"|import-not-found|unresolved-import|no-matching-overload",
    ),
    "pyrefly": (
        "pyrefly check --preset default --output-format min-text --site-package-path {site} .",
        r"missing-(?:attribute|argument|import|module-attribute)|unexpected-keyword"
        r"|bad-argument-count|no-matching-overload",
    ),
    "mypy": (
        "mypy --config-file /dev/null --follow-untyped-imports --check-untyped-defs"
        " --explicit-package-bases --cache-dir /dev/null"
        " --python-executable {environment}/bin/python .",
        r"attr-defined|call-arg|call-overload|import-not-found",
    ),
}


def run(bench):
    if bench.data:
        yield from _cases(bench)
    for checkout in sorted(bench.checkouts.glob("*/requirements.txt")) if bench.checkouts else ():
        yield from _checkout(bench, checkout.parent)
    if not (bench.data or bench.checkouts):
        print("  skipped: it needs --data or --checkouts")


def _prepare(bench, name, pins, python):
    """Serves the pins alone, and unpacks them into an environment for the type checkers."""
    wheels = download([re.sub(r"\[.*\]", "", pin) for pin in pins], python)
    bench.index.projects.clear()
    bench.forget()
    serve(bench.index, wheels)
    environment = bench.project.parent / f"environment-{name}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    site = next(environment.glob("lib/*/site-packages"))
    unpack(wheels, site)
    shutil.rmtree(bench.project)
    bench.project.mkdir()
    return {"environment": environment, "site": site}


def _output(bench, command):
    options = {"cwd": bench.project, "env": bench.environment, "text": True}
    return subprocess.run(command, capture_output=True, **options).stdout


def _findings(bench):
    report = json.loads(_output(bench, [*SCAN, "--format", "json"]))
    if not report["summary"]["deep"]["calls_checked"]:
        raise SystemExit("the calls were not checked")
    return [
        (at["path"], at["line"], finding["message"])
        for package in report["packages"]
        for finding in package["findings"]
        for at in finding["locations"]
        if finding["rule"] in rules_with(Trait.DEEP)
    ]


def _complaints(bench, places):
    """Of each checker that is on the path: its name, the files of its complaints, its time."""
    for name, (command, kinds) in CHECKERS.items():
        if shutil.which(name, path=bench.environment["PATH"]):
            started = time.perf_counter()
            lines = _output(bench, command.format(**places).split()).splitlines()
            found = (re.search(rf"(\S+\.py):\d+.*\[(?:{kinds})", line) for line in lines)
            yield name, [each[1] for each in found if each], time.perf_counter() - started


def _cases(bench):
    rows = (bench.data / "eval/calls.jsonl").read_text().splitlines()
    cases = {f"case{number}.py": json.loads(row) for number, row in enumerate(rows)}
    flagged = {}
    for name, pins in json.loads((bench.data / "eval/calls-pins.json").read_text()).items():
        places = _prepare(bench, name, pins, "3.10")
        bench.write({path: case["code"] for path, case in cases.items() if case["pins"] == name})
        bench.write({"requirements.txt": "\n".join(pins)})
        flagged.setdefault("slopguard", set()).update(path for path, _, _ in _findings(bench))
        for checker, paths, _ in _complaints(bench, places):
            flagged.setdefault(checker, set()).update(paths)
    for checker, paths in flagged.items():
        caught = [path in paths for path, case in cases.items() if case["wrong"]]
        wronged = [path in paths for path, case in cases.items() if not case["wrong"]]
        least, most = (80, 0) if checker == "slopguard" else (None, None)
        yield Figure.share(f"{checker}: wrong cases caught", caught, least, at_least=True)
        yield Figure.share(f"{checker}: correct cases flagged", wronged, most)


def _checkout(bench, folder):
    """Every finding is printed, and counts as a false alarm."""
    pins = (folder / "requirements.txt").read_text().split()
    places = _prepare(bench, folder.name, pins, (folder / ".python-version").read_text().strip())
    shutil.copytree(folder, bench.project, dirs_exist_ok=True)
    files = sorted(bench.project.rglob("*.py"))
    lines = sum(path.read_bytes().count(b"\n") for path in files)
    found = _findings(bench)
    for path, line, message in found:
        print(f"  {path}:{line}: {message}")
    label = f"{folder.name}, in 1,000 lines:"
    yield Figure(label, 1000 * len(found) / lines, "", 0.1, f"{len(found)} in {lines:,} lines")
    for checker, paths, seconds in _complaints(bench, places):
        detail = f"{len(paths):,} in {seconds:.1f} s"
        yield Figure(f"  {checker}, same kinds", 1000 * len(paths) / lines, "", None, detail)

    def edit():
        with files[-1].open("a") as file:
            file.write(os.linesep)

    bench.settle()
    bench.rounds = min(bench.rounds, 5)
    options = {"cwd": bench.project, "env": bench.environment, "capture_output": True}
    code = subprocess.run(SCAN, **options).returncode  # Names without a wheel are missing.
    commands = [(SCAN, code), (CHECKERS["ty"][0].format(**places).split(), 1)]
    yield Figure.ratio("  cold, against ty", *bench.compare(*commands, before=bench.forget), 4)
    bench.once(*commands[0])
    yield Figure.ratio("  warm", *bench.compare(*commands), 2)
    yield Figure.ratio("  warm, after an edit", *bench.compare(*commands, before=edit), 2)
