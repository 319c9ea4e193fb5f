"""One question has one answer at every front door, under the default settings.

A difference that is meant follows from the `Purpose` of the door, and stands in the table.
"""

import json
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from werkzeug.serving import make_server

import slopguard
from slopguard.agents.mcp_server import check_packages
from slopguard.cli.main import run as run_here
from slopguard.core.model import Level, Purpose, worst
from slopguard.core.rules import RULES
from slopguard.server.database import alerts, events
from slopguard.server.rejudging import ask_index_and_rejudge
from tests.agents.hooking import shell, tool, write
from tests.evidence.feeds.feeds import archive, record
from tests.server.in_process import running_site
from tests.support import commands, images
from tests.support.commands import execute, git

NAME, RANKED, PARENT = "zq-quillwort", "requests", "flask"
SCAN, INSTALL, AGENT = Purpose.SCAN, Purpose.INSTALL, Purpose.AGENT
UNATTENDED, PRESENT, SERVED = Purpose.UNATTENDED, Purpose.PRESENT, Purpose.SERVED
BEFORE_GATE, UNGUARDED = Purpose.BEFORE_GATE, Purpose.UNGUARDED
STARTS_A_PROCESS = {"tool/__init__.py": "import os\nos.system('echo harmless')\n"}


class World:
    """An empty repository, an index, and the user's settings."""

    def __init__(self, make_index, home):
        self.make_index = make_index
        self.index = make_index(default=True)
        self.home = home / "slopguard"
        self.home.mkdir()
        self.extra_index = self.policy = None
        git("init", "-q")

    def settings(self, text):
        with (self.home / "slopguard.toml").open("a") as file:
            file.write(f"{text}\n")

    def approve(self, name, *options):
        assert run_here(["allow", name, "--user", "--reason", "looked at", *options]) == 0

    def report_as_malware(self, name, version):
        (source := self.home.parent / "all.zip").write_bytes(
            archive(record(name, versions=[version]))
        )
        assert run_here(["data", "update", "malware", "--malware-url", str(source)]) == 0


def established(world):
    world.index.add_established(RANKED)


def unranked_and_old(world):
    world.index.add_established(NAME)


def young(world):
    world.index.add_established(NAME, age_days=200)


def new(world):
    world.index.add_established(NAME, age_days=60)


def absent(world):
    established(world)


def denied(world):
    established(world)
    world.settings(f'deny = ["{RANKED}"]')


def malicious(world):
    established(world)
    world.report_as_malware(RANKED, "1.0")


def malicious_in_another_release(world):
    established(world)
    world.report_as_malware(RANKED, "0.0.2")


def quarantined(world):
    established(world)
    world.index.set_status(RANKED, "quarantined")


def approved(world):
    new(world)
    world.approve(NAME)


def approved_before_new_owners(world):
    approved(world)
    world.index.projects[NAME].owners += ("newcomer",)
    assert run_here(["cache", "clear"]) == 0


def approved_until_last_year(world):
    new(world)
    world.settings(f'[[allow]]\nname = "{NAME}"\nreason = "a trial"\nexpires = 2020-01-01')


def approved_before_a_malware_record(world):
    approved(world)
    world.report_as_malware(NAME, "1.0")


def approved_as_malware(world):
    malicious(world)
    world.approve(RANKED, "--rule", "malicious")


def fresh_release(world):
    established(world)
    world.index.add(RANKED, "2.0", age_days=1)


def fresh_malware(world):
    fresh_release(world)
    world.report_as_malware(RANKED, "2.0")


def late_wheel(world):
    world.index.add_established(RANKED, sdist=True)
    world.index.add(RANKED, "1.0", age_days=1, modules={"late.py": ""})


def hijacked(world):
    established(world)
    world.index.add(RANKED, "2.0", age_days=5, modules=STARTS_A_PROCESS)


def hijacked_and_approved(world):
    hijacked(world)
    world.approve(RANKED, "--versions", "==2.0", "--rule", "new-behaviour")


def hijacked_dependency(world):
    hijacked(world)
    world.approve(RANKED)
    world.index.add_established(PARENT)
    world.index.add(PARENT, "2.0", age_days=300, requires=[f"{RANKED}==2.0"])


def unreadable_release(world):
    established(world)
    world.index.add(RANKED, "2.0", age_days=5, modules={"requests/__init__.py": "exec(("})


def patient_squat(world):
    world.index.add_established(NAME, age_days=200, modules=STARTS_A_PROCESS)


def security_fix(world):
    world.index.add_established(RANKED, vulnerabilities=[{"id": "PYSEC-1", "fixed_in": ["2.0"]}])
    world.index.add(RANKED, "2.0", age_days=1)


def lost_provenance(world):
    world.index.add_established(RANKED, publisher="acme/requests")
    world.index.add(RANKED, "2.0", age_days=5)


def makers_new_project(world):
    world.index.add_established("pydantic", owners=["ann"])
    link = {"Project-URL": "Source, https://github.com/pydantic/quillwort"}
    world.index.add(NAME, age_days=20, owners=["ann"], fields=link)


def yanked(world):
    established(world)
    world.index.add(RANKED, "2.0", age_days=100, yanked=True)


def outage(world):
    unranked_and_old(world)
    world.index.fail(503)


def private(world):
    world.extra_index = world.make_index()
    world.extra_index.add(NAME, age_days=1)
    world.settings(f'private = ["zq-*"]\ntrusted-indexes = ["{world.extra_index.url}"]')


def private_but_only_public(world):
    private(world)
    world.extra_index.remove(NAME)
    world.index.add(NAME, age_days=5)


def blocked_dependency(world):
    new(world)
    world.index.add_established(PARENT)
    world.index.add(PARENT, "2.0", age_days=300, requires=[NAME])


def fresh_dependency(world):
    fresh_release(world)
    world.index.add_established(PARENT)
    world.index.add(PARENT, "2.0", age_days=300, requires=[RANKED])


def vouched_dependency(world):
    world.index.add_established(NAME, age_days=200)
    world.index.add_established(PARENT)
    world.index.add(PARENT, "2.0", age_days=100, requires=[NAME])


def observing(prepare):
    def under_the_policy(world):
        prepare(world)
        world.policy = world.home.parent / "policy.toml"
        world.policy.write_text('mode = "observe"')

    under_the_policy.__name__ = f"{prepare.__name__}, observed"
    return under_the_policy


class Answer(NamedTuple):
    verdict: str
    rule: str = ""
    observed: str = ""
    """What the policy would have done, if it only observes."""


PASS = Answer("pass")
# An agent may have invented the name, so a project that nobody vouches for goes to the user.
UNPROVEN = {AGENT: Answer("warn", "unproven"), UNATTENDED: Answer("block", "unproven")}
# With no gate to leave a fresh file out, the installer would take it.
HELD = {UNGUARDED: Answer("block", "fresh-release")}
NEW_BEHAVIOUR = Answer("block", "new-behaviour")
WOULD_HOLD = Answer("warn", "fresh-release", "would-hold")


def would_refuse(rule):
    return Answer("warn", rule, "would-refuse")


def harm(rule):
    """Nothing else stops a program from starting, or raises an alert on what was served."""
    return dict.fromkeys((PRESENT, SERVED), Answer("block", rule))


class Situation(NamedTuple):
    prepare: Callable[[World], None]
    requirement: str
    answer: Answer
    differences: Mapping[Purpose, Answer] = {}
    """By a purpose that the door has. The last that applies counts."""
    installed: tuple[str, ...] = ()
    """What an installer takes, if that is not the project's release 1.0."""

    @property
    def name(self):
        return self.requirement.partition("==")[0]

    @property
    def is_pinned(self):
        return self.requirement != self.name

    @property
    def releases(self):
        return [each.split("==") for each in self.installed or [f"{self.name}==1.0"]]

    def expected(self, purpose):
        answer = PASS if purpose & (PRESENT | SERVED) else self.answer
        for part, different in self.differences.items():
            if part in purpose and not (part is AGENT and PRESENT in purpose):
                answer = different
        return answer


WITH_DEPENDENCY = (f"{PARENT}==2.0", f"{NAME}==1.0")
SITUATIONS = [
    Situation(established, RANKED, PASS),
    Situation(unranked_and_old, NAME, PASS, UNPROVEN),
    Situation(young, NAME, Answer("warn", "young-project"), {UNATTENDED: UNPROVEN[UNATTENDED]}),
    Situation(new, NAME, Answer("block", "new-project")),
    # If it was served, it has been deleted since.
    Situation(absent, NAME, Answer("block", "not-found"), {SERVED: Answer("block", "removed")}),
    Situation(denied, RANKED, Answer("block", "denied"), harm("denied")),
    Situation(malicious, RANKED, Answer("block", "malicious"), harm("malicious")),
    Situation(malicious_in_another_release, RANKED, PASS),
    Situation(quarantined, RANKED, Answer("block", "quarantined"), harm("quarantined")),
    Situation(approved, NAME, PASS),
    Situation(approved_before_new_owners, NAME, Answer("block", "new-project")),
    Situation(approved_until_last_year, NAME, Answer("block", "new-project")),
    Situation(
        approved_before_a_malware_record, NAME, Answer("block", "malicious"), harm("malicious")
    ),
    # An approval lets a release in, but makes nobody less exposed.
    Situation(approved_as_malware, RANKED, PASS, {SERVED: Answer("block", "malicious")}),
    # The cooldown leaves a fresh file out, unless a pin asks for its release.
    Situation(fresh_release, RANKED, PASS, HELD),
    Situation(
        fresh_release, f"{RANKED}==2.0", Answer("warn", "fresh-release"), {}, (f"{RANKED}==2.0",)
    ),
    Situation(late_wheel, RANKED, PASS, HELD),
    Situation(late_wheel, f"{RANKED}==1.0", Answer("warn", "fresh-release")),
    Situation(hijacked, RANKED, PASS, {UNGUARDED: NEW_BEHAVIOUR}),
    Situation(hijacked, f"{RANKED}==2.0", NEW_BEHAVIOUR, {}, (f"{RANKED}==2.0",)),
    Situation(hijacked_and_approved, RANKED, PASS, {}, (f"{RANKED}==2.0",)),
    Situation(hijacked_dependency, PARENT, NEW_BEHAVIOUR, {}, (f"{PARENT}==2.0", f"{RANKED}==2.0")),
    Situation(
        unreadable_release,
        RANKED,
        Answer("warn", "unread-code"),
        {BEFORE_GATE: PASS},
        (f"{RANKED}==2.0",),
    ),
    Situation(patient_squat, NAME, Answer("block", "unasked-code")),
    Situation(security_fix, RANKED, PASS, {}, (f"{RANKED}==2.0",)),
    Situation(lost_provenance, RANKED, PASS, {UNGUARDED: Answer("block", "provenance-lost")}),
    Situation(makers_new_project, NAME, PASS),
    Situation(yanked, f"{RANKED}==2.0", Answer("warn", "yanked"), {}, (f"{RANKED}==2.0",)),
    Situation(outage, NAME, Answer("unverified", "unreachable")),
    Situation(private, NAME, PASS),
    Situation(private_but_only_public, NAME, Answer("block", "not-found")),
    Situation(blocked_dependency, PARENT, Answer("block", "new-project"), {}, WITH_DEPENDENCY),
    Situation(fresh_dependency, PARENT, PASS, HELD, (f"{PARENT}==2.0", f"{RANKED}==1.0")),
    Situation(vouched_dependency, PARENT, PASS, {}, WITH_DEPENDENCY),
    # In observe mode the installer takes the newest release, and only known harm stops it.
    Situation(
        observing(blocked_dependency), PARENT, would_refuse("new-project"), {}, WITH_DEPENDENCY
    ),
    Situation(
        observing(fresh_dependency), PARENT, WOULD_HOLD, {}, (f"{PARENT}==2.0", f"{RANKED}==2.0")
    ),
    Situation(observing(hijacked), RANKED, would_refuse("new-behaviour"), {}, (f"{RANKED}==2.0",)),
    Situation(observing(denied), RANKED, Answer("block", "denied"), harm("denied")),
    Situation(
        observing(fresh_malware),
        RANKED,
        Answer("block", "malicious"),
        harm("malicious"),
        (f"{RANKED}==2.0",),
    ),
]


class Said(NamedTuple):
    verdict: str
    text: str
    """Names the rules."""


class Doors:
    """Each method puts the situation's question at one door."""

    def __init__(self, world, situation, capsys):
        self.world, self.situation, self.capsys = world, situation, capsys
        self.requirement = situation.requirement
        self.site_packages = Path(".venv/lib/python3.11/site-packages")
        self.folder = Path(os.environ["SLOPGUARD_HOME"]).parent

    def check(self):
        return self._command("check", self.requirement)

    def scan(self):
        write({"requirements.txt": self.requirement})
        return self._command("scan")

    def scan_since(self):
        git("commit", "-q", "--allow-empty", "-m", "Start")
        write({"requirements.txt": self.requirement})
        return self._command("scan", "--since", "HEAD")

    def mcp(self):
        return said_in(check_packages([self.requirement]).model_dump())

    def watch(self):
        write({"requirements.txt": self.requirement})
        return self._command("watch", ".")

    def api(self):
        return said_in(slopguard.to_dict(slopguard.check(self.requirement)))

    def audit(self):
        self._install_stand_ins()
        return self._command("audit", ".venv")

    def gate(self):
        extra = ["--index", self.world.extra_index.url] if self.world.extra_index else []
        result = commands.slopguard(*self._uv_install(self.world.index.url), *extra)
        assert self._fetched() == (self.situation.releases if result.code == 0 else []), str(result)
        warns = result.found("warn") or "observe mode" in result.err
        verdict = {0: "warn" if warns else "pass", 1: "block", 3: "unverified"}
        return Said(verdict.get(result.code, result.code), result.err)

    def hook(self):
        return shell(f"uv pip install {self.requirement}")

    def unattended_hook(self):
        return shell(f"uv pip install {self.requirement}", "codex")

    def guarded_hook(self):
        return shell(f"slopguard uv pip install {self.requirement}")

    def edit_hook(self):
        return tool("Write", file_path="requirements.txt", content=self.requirement)

    def run_hook(self):
        self.audit()  # Before a program starts, only what this machine has heard counts.
        write({"pyproject.toml": '[project]\nname = "app"\nversion = "1"\n'})
        return shell("uv run --no-sync python -V")

    def server_api(self):
        with self._server() as site:
            body = {"requirements": [self.requirement]}
            return said_in(site.call("POST", "/api/v1/check", "developer", json=body).json)

    def server_page(self):
        with self._server() as site:
            page = site.call("GET", f"/packages/{self.situation.name}", "developer").text
        verdict = re.search(r'id="verdict">\s*<span class="badge (\w+)', page)[1]
        rules = re.findall(r'<code class="rule \w+">([\w-]+)', page)
        return Said(verdict, " ".join(rules + re.findall(r"would (?:refuse|hold)", page)))

    def server_index(self):
        with self._server() as site, served(site) as address:
            result = execute(*self._uv_install(address))
            seen = events.find(site.database, events.Filter())
        assert self._fetched() == (self.situation.releases if result.code == 0 else []), str(result)
        if result.code and not seen:  # An outage is not recorded.
            return Said("unverified" if "503" in result.err else str(result), "unreachable")
        verdict = worst(Level(each.verdict) for each in seen)
        assert (result.code == 0) == (verdict in ("pass", "warn")), str(result)
        return Said(verdict.value, " ".join(rule for each in seen for rule in each.rules))

    def server_alerts(self):
        with self._server() as site:
            for name, version in self.situation.releases:
                fetch = events.EventRow(name, time.time(), "ann", name, version, "pass")
                events.record(site.database, [fetch])
            ask_index_and_rejudge(site.app.extensions["slopguard"])
            raised = alerts.find(site.database)
        return Said("block" if raised else "pass", " ".join(each.rule for each in raised))

    def _command(self, *arguments):
        self.capsys.readouterr()
        run_here([*arguments, "--format", "json"])
        return said_in(json.loads(self.capsys.readouterr().out))

    def _server(self):
        return running_site(f"sqlite:///{self.folder}/server.db")

    def _uv_install(self, index):
        options = ["--target", "target", "--python", sys.executable, "--default-index", index]
        return ["uv", "pip", "install", *options, self.requirement]

    def _fetched(self):
        if self.situation.prepare is late_wheel:
            assert Path("target/late.py").exists() == self.situation.is_pinned
        found = (each.stem.split("-") for each in sorted(Path("target").glob("*.dist-info")))
        return [[name.replace("_", "-"), version] for name, version in found]

    def _install_stand_ins(self):
        write({".venv/pyvenv.cfg": "version = 3.11\n"})
        for name, version in self.situation.releases:
            images.write(".", images.record(self.site_packages, name, version))


def said_in(report):
    findings = [each for package in report["packages"] for each in package["findings"]]
    rules = [f"{each['rule']} {each.get('observed', '')}" for each in findings]
    return Said(report["verdict"], " ".join(rules))


@contextmanager
def served(site):
    server = make_server("127.0.0.1", 0, site.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://token:{site.tokens['developer']}@127.0.0.1:{server.port}/simple/"
    finally:
        server.shutdown()


DOORS = {
    Doors.check: SCAN,
    Doors.scan: SCAN,
    Doors.scan_since: SCAN,
    Doors.mcp: SCAN,
    Doors.watch: SCAN,
    Doors.api: SCAN,
    Doors.audit: SCAN,
    Doors.gate: INSTALL,
    Doors.hook: AGENT | INSTALL | UNGUARDED,
    Doors.unattended_hook: AGENT | INSTALL | UNGUARDED | UNATTENDED,
    Doors.guarded_hook: AGENT | INSTALL | BEFORE_GATE,
    Doors.edit_hook: AGENT,
    Doors.run_hook: AGENT | PRESENT,
    Doors.server_api: SCAN,
    Doors.server_page: SCAN,
    Doors.server_index: INSTALL,
    Doors.server_alerts: SERVED,
}
# What a hook tells its agent to do on each verdict.
ASKING = {"pass": "neutral", "warn": "ask", "unverified": "ask", "block": "deny"}
UNASKING = {"pass": "neutral", "warn": "note", "unverified": "deny", "block": "deny"}


def can_ask(door, situation):
    if door is Doors.server_page:  # It is of a project, and of no one release.
        return not situation.is_pinned
    if door is Doors.audit and situation.prepare is late_wheel:  # Either file may be installed.
        return situation.is_pinned
    if door is Doors.audit and situation.answer is WOULD_HOLD:  # No hold applies to what is there.
        return False
    if door is Doors.server_index and situation.prepare is late_wheel:  # It sees no pin.
        return not situation.is_pinned
    return True


def agrees(said, answer, purpose):
    verdict, text = said
    if AGENT not in purpose:
        is_told = answer.observed in text.replace("would ", "would-")
        return verdict == answer.verdict and answer.rule in text and is_told
    decisions = UNASKING if UNATTENDED in purpose else ASKING
    charge = RULES[answer.rule].for_models if answer.rule else ""
    if answer.observed:
        return verdict == "note" and charge in text and "only observes" in text
    if "skips the cooldown" in text:
        return (verdict, answer.verdict) == ("note", "pass")
    return verdict == decisions[answer.verdict] and charge in text


@pytest.mark.external
@pytest.mark.parametrize(
    "situation", SITUATIONS, ids=lambda s: f"{s.prepare.__name__}: {s.requirement}"
)
@pytest.mark.sample(13)
def test_the_front_doors_agree(situation, make_index, home, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setattr("slopguard.index.client.FIRST_PAUSE", 0)
    world = World(make_index, home)
    situation.prepare(world)
    if world.policy:
        monkeypatch.setenv("SLOPGUARD_POLICY", str(world.policy))
    wrong = {}
    for door, purpose in DOORS.items():
        if not can_ask(door, situation):
            continue
        # With a home and a repository of its own, no door lives on what another has learnt.
        place = home / door.__name__
        monkeypatch.setenv("SLOPGUARD_HOME", str(shutil.copytree(world.home, place / "home")))
        monkeypatch.setenv("UV_CACHE_DIR", str(place / "uv"))
        monkeypatch.chdir(shutil.copytree(tmp_path, place / "project"))
        said, expected = door(Doors(world, situation, capsys)), situation.expected(purpose)
        if not agrees(said, expected, purpose):
            wrong[door.__name__] = said
    assert not wrong, "\n".join(f"{door}: {said}" for door, said in wrong.items())
