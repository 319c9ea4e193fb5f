"""`scan --deep` on real wheels: false alarms, mutants caught, transfer and memory."""

import ast
import io
import json
import random
import re
import string
import subprocess
import sys
import zipfile
from collections import Counter
from keyword import iskeyword
from pathlib import Path
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from benchmarks._harness import Figure
from tests.support.distributions import Distribution
from tests.support.environments import WHEELHOUSE

SEED = 8
MUTANTS = 500
SCAN = [sys.executable, "-m", "slopguard", "scan", "--deep"]
RULES = ("unknown-module", "unknown-name")
# The interpreter is the judge of what exists. It sees the unpacked wheels and nothing else.
ORACLE = """\
import json, sys, warnings
warnings.simplefilter("ignore")
sys.path.insert(0, sys.argv[1])
def outcome(statement):
    try:
        exec(statement, {})
    except Exception as error:
        return f"{type(error).__name__}: {error}"
print(json.dumps([outcome(statement) for statement in json.load(sys.stdin)]))
"""


class Taken(NamedTuple):
    importer: str
    module: str
    name: str

    def __str__(self):
        return f"from {self.module} import {self.name}" if self.name else f"import {self.module}"


def run(bench):
    site = bench.project.parent / "site"
    wheels = serve_wheelhouse(bench.index, site)
    owners = {top_of(path): name for name, (_, paths) in wheels.items() for path in paths}
    pins = "".join(f"{name}=={version}\n" for name, (version, _) in wheels.items())
    bench.write({"requirements.txt": pins})

    # Flat, under new names, so that no wheel's package looks like the project's own.
    taken, origins = set(), {}
    for name, (_, paths) in wheels.items():
        for path in paths:
            text = (site / path).read_text(encoding="utf-8")
            if found := set(imports_from_others(text, name, owners)):
                taken |= found
                copy = f"real/file_{len(origins)}.py"
                origins[copy] = name
                bench.write({copy: text})
    involved = {each.importer for each in taken} | {owners[top_of(t.module)] for t in taken}
    yield Figure("wheels that import or are imported", len(involved), "", 15, at_least=True)
    yield Figure("distinct imports between them", len(taken), "")
    yield from false_alarms(bench, site, sorted(taken), origins)
    yield from mutants_caught(bench, site, sorted(taken))
    yield from repeated_scan(bench)
    yield large_wheel(bench)


def serve_wheelhouse(index, site):
    files = {parse_wheel_filename(path.name)[:2]: path for path in WHEELHOUSE.glob("*.whl")}
    newest = {name: (version, files[name, version]) for name, version in sorted(files)}
    wheels = {}
    for name, (version, path) in newest.items():
        serve(index, name, str(version), path.name, path.read_bytes())
        with zipfile.ZipFile(path) as archive:
            archive.extractall(site)
            sources = [each for each in archive.namelist() if each.endswith(".py")]
        wheels[name] = (version, [each for each in sources if "/_vendor/" not in each])
    return wheels


def serve(index, name, version, filename, data):
    file = index.add_established(name, version)
    file.distribution = type("Built", (Distribution,), {"filename": filename})(name, version)
    file.data = data


def top_of(path):
    return re.split(r"[/.]", path)[0]


def imports_from_others(text, importer, owners):
    for node in ast.walk(ast.parse(text)):
        found = []
        if isinstance(node, ast.Import):
            found = [Taken(importer, each.name, "") for each in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found = [Taken(importer, node.module, each.name.strip("*")) for each in node.names]
        yield from (t for t in found if owners.get(top_of(t.module), importer) != importer)


def outcomes(site, statements):
    command = [sys.executable, "-I", "-S", "-c", ORACLE, site]
    text = json.dumps(list(map(str, statements)))
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def scan(bench, *paths, rules=RULES):
    command = [*SCAN, "--format", "json", *paths]
    done = subprocess.run(
        command, cwd=bench.project, env=bench.environment, capture_output=True, text=True
    )
    if done.returncode not in (0, 1):
        raise SystemExit(f"the scan exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
    report = json.loads(done.stdout)
    findings = [
        (package["name"], finding, location)
        for package in report["packages"]
        for finding in package["findings"]
        for location in finding["locations"]
        if finding["rule"] in rules
    ]
    return findings, report["summary"]["deep"]


def false_alarms(bench, site, taken, origins):
    """On the real files, attribute uses included. A finding is false if Python finds the thing."""
    findings, counts = scan(bench, "real")
    total = counts["present"] + counts["absent"] + counts["cannot_tell"]
    yield Figure("uses in the real files", total, "", detail=f"{len(origins)} files")
    yield Figure("  cannot tell", 100 * counts["cannot_tell"] / total, "%")
    errors = outcomes(site, [claim_of(finding["message"]) for _, finding, _ in findings])
    false = Counter(f["rule"] for (_, f, _), e in zip(findings, errors, strict=True) if not e)
    true = sorted({f["message"] for (_, f, _), e in zip(findings, errors, strict=True) if e})
    yield Figure("  findings that Python confirms", len(true), "", detail=" | ".join(true))
    yield Figure("  false unknown-module", false["unknown-module"], "", 0)
    named = sum(bool(each.name) for each in taken)
    detail = f"{false['unknown-name']}, against {named} names imported"
    yield Figure("  false unknown-name", 100 * false["unknown-name"] / named, "%", 0.2, detail)


def claim_of(message):
    if found := re.search(r"has no module ([\w.]+)", message):
        return f"import {found[1]}"
    name, module = re.search(r"has no (\w+) in ([\w.]+)", message).groups()
    return f"from {module} import {name}"


def mutants_caught(bench, site, taken):
    chance = random.Random(SEED)
    # A top-level name is no matter for --deep, so a bare `import x` has nothing to mutate.
    mutable = [each for each in taken if each.name or "." in each.module]
    working = [t for t, error in zip(mutable, outcomes(site, mutable), strict=True) if not error]
    drawn = list(dict.fromkeys(mutate(chance.choice(working), chance) for _ in range(2 * MUTANTS)))
    errors = dict(zip(drawn, map(str, outcomes(site, drawn)), strict=True))
    failures = ("ImportError", "ModuleNotFoundError")
    absent = [each for each in drawn if errors[each].startswith(failures)][:MUTANTS]
    assert len(absent) == MUTANTS
    bench.write({"mutants.py": "".join(f"{each}\n" for each in absent)})
    # A mutant directly below a namespace is taken for another project's import.
    findings, counts = scan(bench, "mutants.py", rules=(*RULES, "unknown-import"))
    lines = {location["line"] for _, _, location in findings}
    caught = [line in lines for line in range(1, MUTANTS + 1)]
    yield Figure.share("mutants caught", caught, 90, at_least=True)
    escaped = [each for each, hit in zip(absent, caught, strict=True) if not hit]
    missed = Counter(top_of(each.module) for each in escaped)
    detail = ", ".join(f"{top} {count}" for top, count in missed.most_common())
    yield Figure("  missed, by package", missed.total(), "", detail=detail)
    reasons = ", ".join(counts["reasons"])
    # In `from a.mutant import b`, both the module and the name are in doubt.
    owed = sum(1 + bool(m.name and errors[m].startswith("ModuleNotFoundError")) for m in escaped)
    yield Figure("  not counted as cannot tell", owed - counts["cannot_tell"], "", 0, reasons)


def mutate(taken, chance):
    parts = [*taken.module.split("."), *([taken.name] if taken.name else [])]
    position = chance.randrange(1, len(parts))
    word = parts[position]
    at, letter = chance.randrange(len(word)), chance.choice(string.ascii_lowercase)
    parts[position] = chance.choice(
        [
            word[:at] + word[at + 1 :],
            word[:at] + letter + word[at:],
            word[:at] + letter + word[at + 1 :],
            word[:at] + word[at + 1 : at + 2] + word[at] + word[at + 2 :],
            word + chance.choice(["s", "_utils", "2", "Error", "_async"]),
            chance.choice(["get_", "Async", "Base", "create_"]) + word,
        ]
    )
    if not parts[position].isidentifier() or iskeyword(parts[position]):
        return mutate(taken, chance)
    name = parts.pop() if taken.name else ""
    return Taken("", ".".join(parts), name)


def file_requests(index):
    return sum(request.path.startswith("/files/") for request in index.requests)


def repeated_scan(bench):
    scan(bench)
    before = file_requests(bench.index)
    cost = bench.once(SCAN, expect=1)
    yield Figure("repeated scan: file requests", file_requests(bench.index) - before, "", 0)
    yield Figure("repeated scan: memory", cost.megabytes, "MB", 300, f"{cost.seconds:.1f} s")


def large_wheel(bench):
    buffer = io.BytesIO(Distribution("bulky-weights").build())
    chance = random.Random(SEED)
    with zipfile.ZipFile(buffer, "a") as archive:
        for number in range(5000):
            archive.writestr(f"bulky_weights/shards/part_{number}.bin", chance.randbytes(40_000))
    data, index, sent = buffer.getvalue(), bench.index, []
    serve(index, "bulky-weights", "1.0", "bulky_weights-1.0-py3-none-any.whl", data)

    def count(request):
        response = index.serve(request)
        sent.append(len(response.body) if request.method == "GET" else 0)
        return response

    index.handler = count
    bench.write({"big/requirements.txt": "bulky-weights\n", "big/a.py": "import bulky_weights.no"})
    findings, _ = scan(bench, str(Path("big", "a.py")))
    assert [finding["rule"] for _, finding, _ in findings] == ["unknown-module"]
    detail = f"of {len(data) / 1e6:.0f} MB in 5,000 members"
    return Figure("transferred to list a large wheel", sum(sent) / 1e6, "MB", 2, detail)
