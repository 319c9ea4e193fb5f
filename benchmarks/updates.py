"""False alarms on the consecutive releases of honest projects, beside GuardDog's and hexora's."""

import itertools
import json
import random
import resource
import subprocess
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from benchmarks import _tags
from benchmarks._harness import Figure
from tests.support import pages
from tests.support.distributions import Distribution, normalise
from tests.support.index import FakeIndex

KINDS = ("wheels", "sdists")
SAMPLE = 150


class Update(NamedTuple):
    old: Path
    new: Path


def run(bench):
    if not (bench.clones and bench.archives):
        print("  skipped: it needs --clones and --archives")
        return
    projects = {
        group: [
            _tags.pack(each, bench.clones / each.project, bench.archives / each.project)
            for each in listed
        ]
        for group, listed in _tags.sets().items()
    }
    for group, (number, kind) in itertools.product(_tags.SETS, enumerate(KINDS)):
        if not bench.rows or f"{group}-{kind}" in bench.rows:
            archives = [[pair[number] for pair in each] for each in projects[group]]
            yield from false_alarms(bench, f"{group} {kind}", archives)
    for kind, updates in sample(projects).items():
        if bench.scanners and (not bench.rows or f"sampled-{kind}" in bench.rows):
            yield from beside_scanners(bench, kind, updates)


def false_alarms(bench, label, projects):
    updates = [Update(*pair) for archives in projects for pair in itertools.pairwise(archives)]
    yield Figure.share(f"{label}: updates held", held(bench, updates), 1)
    latest = [archives[-1] for archives in projects]
    yield Figure.share(f"{label}: old, unvouched, blocked", unvouched(bench, latest, 2000), 1)
    yield Figure.share(f"{label}: young, unvouched, blocked", unvouched(bench, latest, 300))


def held(bench, updates):
    """Whether each is refused when pinned. An index shows one update of each project at a time."""
    queues = defaultdict(list)
    for update in updates:
        queues[update.new.parent].append(update)
    found = []
    for turn in itertools.zip_longest(*queues.values()):
        with FakeIndex() as index:
            pins = {}
            for old, new in filter(None, turn):
                upload(index, old, age_days=400)
                pins[upload(index, new, age_days=1)] = new
            found += refused(bench, index, pins)
    return found


def unvouched(bench, archives, age_days):
    """Each under a name that has no rank and resembles none, after five earlier releases."""
    with FakeIndex() as index:
        pins = {}
        for number, archive in enumerate(archives):
            name = f"ledgerkit-part{number}"
            for earlier in range(5):
                index.add(name, f"0.0.0.{earlier}", age_days=age_days * (1 - earlier / 6))
            pins[upload(index, archive, age_days=30, name=name)] = archive
        return refused(bench, index, pins)


def upload(index, archive, age_days, name=None):
    """Gives the requirement that pins it."""
    own_name, version, *_ = archive.name.removesuffix(".tar.gz").split("-")
    name = name or normalise(own_name)
    distribution = Distribution(name, version, sdist=archive.suffix != ".whl")
    file = pages.File(distribution, datetime.now(UTC) - timedelta(days=age_days), index.base)
    file.data = archive.read_bytes()
    index.add_empty(name).files.append(file)
    return f"{name}=={version}"


def refused(bench, index, pins):
    """Asks with an empty cache, and prints the reasons for each refusal."""
    bench.forget()
    done = subprocess.run(
        ["slopguard", "check", "--format", "json", *pins],
        cwd=bench.project,
        env=bench.environment | index.env,
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1, 3):
        raise SystemExit(f"slopguard exited {done.returncode}:\n{done.stderr}")
    packages = {each["name"]: each for each in json.loads(done.stdout)["packages"]}
    found = []
    for pin, archive in pins.items():
        name = pin.partition("==")[0]
        found.append(packages[name]["verdict"] in ("block", "unverified"))
        if not found[-1] and not index.downloads(name):
            raise SystemExit(f"{archive.name} passed without being opened")
        for finding in packages[name]["findings"]:
            if finding["level"] in ("block", "unverified"):
                lines = finding.get("code") or [finding["message"]]
                print(f"      {archive.name}: {finding['rule']}", *lines, sep="\n        ")
    return found


def sample(projects):
    """The same random updates of both sets, for each kind. GuardDog is too slow for all."""
    releases = itertools.chain.from_iterable(projects.values())
    steps = [step for each in releases for step in itertools.pairwise(each)]
    chosen = random.Random(0).sample(steps, SAMPLE)
    return {
        kind: [Update(old[number], new[number]) for old, new in chosen]
        for number, kind in enumerate(KINDS)
    }


def beside_scanners(bench, kind, updates):
    results = scanned(bench.scanners, bench.archives / "scanners.jsonl", updates)
    start = childrens_seconds()
    ours = held(bench, updates)
    seconds = childrens_seconds() - start
    yield Figure.share(f"sampled {kind}: held", ours)
    for check in results[updates[0].new.name]["flagged"]:
        flags = [[results[each.name]["flagged"][check] for each in update] for update in updates]
        yield Figure.share(f"  {check}: flagged", [new for _, new in flags])
        yield Figure.share(f"  {check}: newly flagged", [new and not old for old, new in flags])
    # The scanners are charged for the new release alone, and not for starting.
    for tool, limit in (("GuardDog", 0.5), ("hexora", None)):
        theirs = sum(results[update.new.name]["seconds"][tool] for update in updates)
        detail = f"{seconds:.0f} s against {theirs:.0f} s"
        yield Figure(f"  processor time, against {tool}", seconds / theirs, "times", limit, detail)


def scanned(python, record, updates):
    """By filename. The record keeps the results, since they take long and never change."""

    def recorded():
        return {each["file"]: each for each in map(json.loads, record.read_text().splitlines())}

    with record.open("a") as output:
        known = recorded()
        wanted = dict.fromkeys(each for pair in updates for each in pair if each.name not in known)
        if wanted:
            script = Path(__file__).with_name("_scanners.py")
            command = ["unshare", "--map-root-user", "--net", python, "-I", script, *wanted]
            subprocess.run(command, stdout=output, check=True)
    return recorded()


def childrens_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
