"""Real attacks and real adoptions, at the ages and ranks that they had. Owners are simulated."""

import csv
import json
import os
import subprocess
import time
from dataclasses import dataclass, field
from unittest import mock

from benchmarks._harness import Figure
from slopguard.core.model import normalise
from slopguard.store.catalogue import catalogue
from slopguard.store.datasets import RANKS, About, Dataset
from tests.support.environments import Venv
from tests.support.index import FakeIndex
from tests.support.isolation import isolated_environment

LINK = "Source, https://github.com/{}/project"


@dataclass
class Tally:
    """A truth value for each adoption."""

    direct_blocked: list = field(default_factory=list)
    transitive_blocked: list = field(default_factory=list)
    one_command: list = field(default_factory=list)
    direct_unproven: list = field(default_factory=list)
    transitive_unproven: list = field(default_factory=list)


def run(bench):
    if bench.data is None:
        print("  skipped: it needs --data")
        return
    with open(bench.data / "eval/attacks.tsv", encoding="utf-8") as lines:
        attacks = list(csv.DictReader(lines, delimiter="\t"))
    ages = {"new": {}, "hijack": {}}
    for attack in attacks:
        uploads = list(map(float, attack["upload_ages_at_report"].split()))
        ages[attack["kind"]][normalise(attack["name"])] = uploads
    with open(bench.data / "data/makers.tsv", encoding="utf-8") as lines:
        rows = csv.DictReader(lines, delimiter="\t")
        makers = {row["github_account"]: row["projects"].split() for row in rows}
    yield from new_projects(bench, ages["new"], makers)
    yield from hijacks(bench, ages["hijack"])
    yield from adoptions(bench, makers)


def slopguard(*args, environment, folder):
    done = subprocess.run(
        ["slopguard", *args], env=environment, cwd=folder, input="", capture_output=True, text=True
    )
    if done.returncode not in (0, 1):
        raise SystemExit(f"slopguard {args[0]} exited {done.returncode}:\n{done.stderr}")
    return done.stdout


def upload(index, name, ages, requires=(), **options):
    """Every project has an owner of its own. Only the newest release is known to require."""
    for number, age in enumerate(sorted(ages, reverse=True), 1):
        required = requires * (number == len(ages))
        index.add(name, f"1.{number}", age_days=age, requires=required, **options)
    return f"1.{len(ages)}"


def add_maker(index, account, projects):
    for name in projects:
        if name not in index.projects:
            index.add_established(name)
        index.projects[name].organisation = account


def new_projects(bench, ages, makers):
    """Every other one copies a maker's link, and takes the maker's name as its user name."""
    copied = dict(zip(list(ages)[::2], makers, strict=False))
    with FakeIndex() as index:
        for name in ages:
            if account := copied.get(name):
                link = {"Project-URL": LINK.format(account)}
                upload(index, name, ages[name], owners=[account], fields=link)
                add_maker(index, account, makers[account])
            else:
                upload(index, name, ages[name])
        environment = isolated_environment(bench.project / "new", index.url)
        found = slopguard(
            "check", "--format", "json", *ages, environment=environment, folder=bench.project
        )
    verdicts = {each["name"]: each["verdict"] for each in json.loads(found)["packages"]}
    blocked = [verdicts[name] == "block" for name in ages]
    yield Figure.share("new malicious projects: blocked", blocked, 100, at_least=True)
    blocked = [verdicts[name] == "block" for name in copied]
    yield Figure.share("  of those with a copied link", blocked, 100, at_least=True)


def hijacks(bench, ages):
    """Real pip, with empty stand-ins for every release."""
    with FakeIndex() as index:
        for name in ages:
            index.add_established(name, "1.0")
            upload(index, name, ages[name])
        environment = isolated_environment(bench.project / "hijacks", index.url)
        for label, prefix, target in (("guarded", ["slopguard"], 100), ("plain", [], None)):
            with mock.patch.dict(os.environ, environment, clear=True):
                venv = Venv(bench.project / f"venv-{label}", "current")
                active = environment | index.env | venv.env
            command = [*prefix, "pip", "install", *ages]
            subprocess.run(command, env=active, capture_output=True, check=True)
            installed = venv.installed()
            older = [installed[name] == "1.0" for name in ages]
            yield Figure.share(f"hijacks: {label} pip took the older", older, target, at_least=True)


def adoptions(bench, makers):
    tally, with_owners, with_links = Tally(), Tally(), Tally()
    with open(bench.data / "eval/adoptions.jsonl", encoding="utf-8") as lines:
        days = list(map(json.loads, lines))
    for number, day in enumerate(days):
        # The set gives no details of adoptions over a year old, which age does not block.
        for each in (tally, with_owners, with_links):
            each.direct_blocked += [False] * day["old_direct"]
        tally.direct_unproven += [False] * day["old_direct"]
        tally.transitive_blocked += [False] * day["old_transitive"]
        tally.transitive_unproven += [False] * day["old_transitive"]
        if not day["projects"]:
            continue
        replay_day(day, bench.project / f"day{number}", tally)
        accounts = {
            name: account for name in day["direct"] if (account := maker_of(name, day, makers))
        }
        for links, other in enumerate((with_owners, with_links)):
            if accounts:
                made = {name: (each, makers[each]) for name, each in accounts.items()}
                replay_day(day, bench.project / f"day{number}-{links}", other, made, links)
            elif day["direct"]:
                other.direct_blocked += tally.direct_blocked[-len(day["direct"]) :]
    yield Figure.share("transitive, parent passes: blocked", tally.transitive_blocked, 0.5)
    yield Figure.share("direct adoptions: blocked", tally.direct_blocked)
    yield Figure.share("  of those, cleared by one `allow`", tally.one_command, 100, at_least=True)
    yield Figure.share("direct, makers' owners simulated: blocked", with_owners.direct_blocked)
    yield Figure.share("direct, their links too: blocked", with_links.direct_blocked)
    yield Figure.share("direct adoptions: unproven, at least", tally.direct_unproven)
    every = tally.direct_unproven + tally.transitive_unproven
    yield Figure.share("all adoptions: unproven, at least", every)


def maker_of(name, day, makers):
    """The account that the table lists it under, or whose name or repository it is named after."""
    adopter, _, repository = day["repository"].lower().partition("/")
    first_word = name.partition("-")[0]
    listing = (account for account, projects in makers.items() if name in projects)
    account = next(listing, adopter if first_word == repository else first_word)
    return account if account in makers else None


def replay_day(day, folder, tally, made=None, links=False):
    """`made` gives some projects an account, and its projects, with which they share an owner."""
    with FakeIndex() as index:
        pins = []
        for name, each in day["projects"].items():
            link = {"Project-URL": LINK.format(made[name][0])} if links and name in made else {}
            version = upload(index, name, each["upload_ages"], each["requires"], fields=link)
            pins.append(f"{name}=={version}\n")
        for name, (account, projects) in (made or {}).items():
            add_maker(index, account, [name, *projects])
        folder.mkdir()
        scan_day(day, pins, index, folder, tally)


def scan_day(day, pins, index, folder, tally):
    projects = day["projects"]
    (folder / "requirements.txt").write_text("".join(pins))
    (folder / "slopguard.toml").write_text('[rules]\nunproven = "warn"\n')
    environment = isolated_environment(folder.with_name(f"{folder.name}-home"), index.url)
    with mock.patch.dict(os.environ, environment, clear=True):
        store_ranks({name: each["rank"] for name, each in projects.items()})

    def scan():
        found = slopguard("scan", "--format", "json", environment=environment, folder=folder)
        packages = json.loads(found)["packages"]
        blocked = {each["name"] for each in packages if each["verdict"] == "block"}
        rules = {each["name"]: {f["rule"] for f in each["findings"]} for each in packages}
        return blocked, {name for name in rules if "unproven" in rules[name]}

    blocked, unproven = scan()
    tally.direct_blocked += [name in blocked for name in day["direct"]]
    tally.direct_unproven += [name in unproven for name in day["direct"]]
    tally.transitive_unproven += [name in unproven for name in day["transitive"]]
    for name in day["transitive"]:
        parents = {parent for parent, each in projects.items() if name in each["requires"]}
        if not parents or parents - blocked:
            tally.transitive_blocked.append(name in blocked)
    for name in blocked.intersection(day["direct"]):
        command = ("allow", name, "--with-dependencies", "--reason", "Adopted")
        slopguard(*command, environment=environment, folder=folder)
        tally.one_command.append(scan()[0].isdisjoint(with_dependencies(name, projects)))


def with_dependencies(name, projects):
    found = [name]
    for each in found:
        found += [other for other in projects[each]["requires"] if other not in found]
    return found


def store_ranks(that_day):
    """The bundled ranking, with these projects where they stood on that day."""
    names = [name for name in catalogue().ranked() if name not in that_day]
    for rank, name in sorted((rank, name) for name, rank in that_day.items() if rank):
        names.insert(rank - 1, name)
    now = time.time()
    Dataset(RANKS).replace(About("replay", now, now, len(names)), {"": "\n".join(names)})
