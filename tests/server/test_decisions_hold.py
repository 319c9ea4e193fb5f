"""A verdict holds for real installers: with warm caches, for a second user, on two replicas."""

import sys
import time
from contextlib import closing
from itertools import count

import httpx
import pytest
from flask import has_request_context
from sqlalchemy import event

from slopguard.core.model import DAY
from slopguard.core.text import day_of
from slopguard.server.database import decisions, events
from slopguard.server.index.admission import ServerAdmission
from slopguard.server.rejudging import ask_index_and_rejudge
from tests.evidence.feeds.feeds import archive, record
from tests.server import running
from tests.server.in_process import running_site
from tests.support import hijacks
from tests.support.commands import execute, slopguard
from tests.support.environments import INSTALLERS, Venv
from tests.support.index import FakeIndex
from tests.test_front_doors import served

EVERY_INSTALLER = pytest.mark.parametrize("installer", ["pip", "uv", "poetry"])


@pytest.fixture(scope="module")
def upstream():
    with FakeIndex() as index:
        yield index


@pytest.fixture(scope="module")
def cluster(new_postgresql, upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with closing(running.Cluster(new_postgresql(), folder, env=upstream.env)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def python_with_pip(tmp_path_factory):
    return Venv(tmp_path_factory.mktemp("pip") / "venv").python


class Machine:
    """One user's caches. Each install is into an empty environment."""

    def __init__(self, folder, python, url, token):
        self.folder, self._python, self._url, self._numbers = folder, python, url, count()
        folder.mkdir()
        (folder / "netrc").write_text(f"machine 127.0.0.1 login token password {token}\n")
        self._env = {
            "NETRC": str(folder / "netrc"),
            "UV_OFFLINE": None,
            "UV_DEFAULT_INDEX": url,
            "PIP_INDEX_URL": url,
            "PIP_TRUSTED_HOST": "127.0.0.1",  # Else pip caches nothing from plain HTTP.
            "PIP_NO_CACHE_DIR": None,
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            **{f"{each}_CACHE_DIR": str(folder / each) for each in ("UV", "PIP", "POETRY")},
        }

    def install(self, command, *requirements, locked=False):
        """What was said, and what is installed. With `locked`, the last lock is kept."""
        venv = Venv(self.folder / f"venv{next(self._numbers)}", pip=None)
        (self.folder / "r.txt").write_text("\n".join(requirements))
        program, *words = command.split()
        declared = [] if words == ["add"] else list(requirements)
        (self.folder / "pyproject.toml").write_text(
            f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
            f"dependencies = {declared}\n"
            f'[[tool.poetry.source]]\nname = "team"\nurl = "{self._url}"\n'
        )
        for lock in () if locked else self.folder.glob("*.lock"):
            lock.unlink()
        if program == "pip":
            target = ["--target", venv.site_packages, "--disable-pip-version-check"]
            line = [self._python, "-m", "pip", "install", *target, *words, "-r", "r.txt"]
        elif program == "poetry":
            line = [INSTALLERS / "poetry", "install", "--no-root"]
        elif words[:1] in (["add"], ["sync"]):
            line = ["uv", *words, "--active", *(() if declared else requirements)]
        elif words == ["pip", "sync"]:
            line = ["uv", *words, "r.txt"]
        else:
            line = ["uv", "pip", "install", *words, "-r", "r.txt"]
        result = execute(*line, env=venv.env | self._env, cwd=self.folder)
        said = " ".join((result.out + result.err).replace("│", " ").split())
        assert "slopguard.refused" not in said
        assert bool(result.code) != bool(venv.installed()), said
        return said, venv.installed()


@pytest.fixture
def machines(cluster, python_with_pip, tmp_path):
    """Two users, each behind another replica."""
    users = zip(cluster.replicas, ("developer", "admin"), strict=True)
    return [
        Machine(tmp_path / user, python_with_pip, f"{replica.url}/simple/", cluster.tokens[user])
        for replica, user in users
    ]


def decide(site, kind, name, **terms):
    entry = {"name": name, "reason": "looked at it", **terms}
    return decisions.record(site.database, kind, [entry], "reviewer")[0]


def approve(site, name, **terms):
    body = {"name": name, "reason": "looked at it", **terms}
    assert site.call("POST", "/api/v1/approvals", "reviewer", json=body).status_code == 201


def refusals(site, name):
    found = events.find(site.database, events.Filter(name=name, verdict="block"))
    return {(each.user, each.version) for each in found}


def assert_refused(outcome, name, version, rule):
    said, installed = outcome
    assert not installed, said
    link = f"/packages/{name}" + (version and f"?version={version}")
    assert f"[{rule}]" in said and link in said, said


@pytest.mark.parametrize(
    ("command", "sdist", "form"),
    [
        ("uv pip sync", False, "{name}==1.0"),
        ("uv pip sync", True, "{name}==1.0 --hash=sha256:{digest}"),
        ("uv --no-deps --exclude-newer=2999-01-01", False, "{name}>=1"),
        ("uv --no-deps --no-binary=:all:", True, "{name}"),
        ("uv sync --refresh", False, "{name}"),
        ("pip", True, "{name}"),
        ("poetry", False, "{name}"),
    ],
)
@pytest.mark.sample(3)
def test_a_revocation_holds_with_a_warm_cache(cluster, upstream, machines, command, sdist, form):
    name = f"zorblat-of-{len(upstream.projects)}"
    file = upstream.add(name, age_days=20, sdist=sdist)
    requirement = form.format(name=name, digest=file.sha256)
    approval = decide(cluster, "allow", name)
    for machine in machines:
        assert machine.install(command, requirement)[1] == {name: "1.0"}
    decisions.revoke(cluster.database, approval.id, "reviewer")
    for machine in machines:
        outcome = machine.install(command, requirement, locked=True)
        assert_refused(outcome, name, "1.0", "new-project")
    assert refusals(cluster, name) == {("developer", "1.0"), ("admin", "1.0")}
    decide(cluster, "allow", name)
    assert machines[0].install(command, requirement, locked=True)[1] == {name: "1.0"}


def test_a_denial_or_a_record_holds_for_a_project_or_a_version(cluster, upstream, machines):
    rules = {"all-denied": "denied", "one-denied": "denied"}
    rules |= {"all-reported": "malicious", "one-reported": "malicious"}
    for name in rules:
        upstream.add_established(name)
    for machine in machines:
        for version in ("0.0.2", "1.0"):
            assert machine.install("uv pip sync", *(f"{name}=={version}" for name in rules))[1]
    decide(cluster, "deny", "all-denied")
    decide(cluster, "deny", "one-denied", versions="==1.0")
    whole = record("all-reported", "MAL-0000-2", events=[("introduced", "0")])
    records = archive(whole, record("one-reported", versions=["1.0"]))
    (source := machines[0].folder / "all.zip").write_bytes(records)
    for replica in cluster.replicas:
        home = {"SLOPGUARD_HOME": replica.home}
        slopguard("data", "update", "malware", "--malware-url", source, env=home)
    for machine in machines:
        for name, rule in rules.items():
            assert_refused(machine.install("uv pip sync", f"{name}==1.0"), name, "1.0", rule)
            older = machine.install("uv pip sync", f"{name}==0.0.2")[1]
            assert older == ({name: "0.0.2"} if name.startswith("one") else {})
    assert refusals(cluster, "one-reported") == {("developer", "1.0"), ("admin", "1.0")}


def test_a_replica_that_missed_an_approval_heeds_its_revocation(cluster, upstream):
    file = upstream.add("passing-zorblat", age_days=20)
    idle, busy = (f"{replica.url}/simple/passing-zorblat/" for replica in cluster.replicas)
    with httpx.Client(auth=("token", cluster.tokens["developer"])) as client:
        before = client.get(idle).headers["ETag"]
        approval = decide(cluster, "allow", "passing-zorblat")
        assert client.get(busy + file.filename).content == file.data
        decisions.revoke(cluster.database, approval.id, "reviewer")
        assert client.get(idle).headers["ETag"] != before


@pytest.mark.parametrize("lapse", ["expiry", "new owner", "denied requirer"])
def test_a_lapse_holds_with_a_warm_cache(index, tmp_path, monkeypatch, lapse):
    clock, midnight = time.time, (time.time() // DAY + 1) * DAY
    shift = midnight - 60 - clock()
    monkeypatch.setattr(time, "time", lambda: clock() + shift)
    index.add_established("zorblat", age_days=60)
    index.add_established("flask")
    with running_site(f"sqlite:///{tmp_path}/server.db") as site, served(site) as address:
        machine = Machine(tmp_path / "ann", sys.executable, address, "")
        if lapse == "denied requirer":
            index.add("flask", "2.0", age_days=40, requires=["zorblat"])
            assert machine.install("uv", "flask")[1]
        else:
            approve(site, "zorblat", expires=str(day_of(time.time())))
        decide(site, "deny", "unrelated")
        assert machine.install("uv pip sync", "zorblat")[1] == {"zorblat": "1.0"}
        if lapse == "expiry":
            shift += 60
        elif lapse == "new owner":
            index.projects["zorblat"].owners += ("newcomer",)
            ask_index_and_rejudge(site.app.extensions["slopguard"])
        else:
            decide(site, "deny", "flask")
        assert_refused(machine.install("uv pip sync", "zorblat"), "zorblat", "1.0", "new-project")


def test_a_page_is_judged_again_only_if_its_own_inputs_change(index, tmp_path, monkeypatch):
    judged, refusals_of = [], ServerAdmission.refusals

    def spy(admission, listing, *others):
        judged.append(listing.page.name)
        return refusals_of(admission, listing, *others)

    monkeypatch.setattr(ServerAdmission, "refusals", spy)
    with running_site(f"sqlite:///{tmp_path}/server.db") as site:

        def tags():
            paths = ("/simple/ferns/", "/simple/mosses/")
            return [site.call("GET", path, "developer").headers["ETag"] for path in paths]

        index.add_established("ferns"), index.add_established("mosses")
        index.add("ferns", "2.0", age_days=1)
        before, queries = tags(), []

        @event.listens_for(site.database.engine, "before_cursor_execute")
        @event.listens_for(site.database._readers["site"], "before_cursor_execute")
        def note(_connection, _cursor, statement, *_):
            if has_request_context() and "FROM tokens" not in statement:
                queries.append(statement)

        assert (tags(), len(queries)) == (before, 2)  # The revision, once for each page.
        decide(site, "deny", "mosses")
        ferns, mosses = tags()
    assert (ferns == before[0], mosses == before[1]) == (True, False)
    assert judged == ["ferns", "mosses", "mosses"]


@pytest.mark.parametrize("command", ["pip", "uv sync", "poetry"])
def test_a_late_wheel_is_not_installed(upstream, machines, command):
    name = f"late-for-{command.split()[0]}"
    upstream.add_established(name, sdist=True)
    late = upstream.add(name, age_days=0)
    assert machines[0].install(command, f"{name}==1.0")[1] == {name: "1.0"}
    assert not any(late.filename in lock.read_text() for lock in machines[0].folder.glob("*.lock"))
    assert late.filename not in [each.path.rpartition("/")[2] for each in upstream.requests]


@pytest.mark.parametrize(
    ("command", "need"), [("uv add", "==2.0"), ("pip", ">=2"), ("poetry", "==2.0")]
)
@pytest.mark.sample(1)
def test_a_fresh_release_brings_the_fresh_one_that_it_needs(upstream, machines, command, need):
    name = f"leafy-for-{command.split()[0]}"
    for each, requires in {name: [f"{name}-core{need}"], f"{name}-core": []}.items():
        upstream.add_established(each)
        upstream.add(each, "2.0", age_days=1, requires=requires)
    machine, other = machines
    assert other.install("uv", f"{name}-core")[1] == {f"{name}-core": "1.0"}
    said, installed = machine.install(command, f"{name}==2.0")
    assert installed == {name: "2.0", f"{name}-core": "2.0"}, said
    if command == "uv add":  # Again with a warm cache.
        assert machine.install(command, f"{name}==2.0")[1] == installed
    else:
        assert machine.install(command, f"{name}-core")[1] == {f"{name}-core": "1.0"}
    assert other.install("uv", f"{name}-core")[1] == {f"{name}-core": "1.0"}


@pytest.mark.parametrize(
    ("command", "requirer"),
    [("pip", "rich"), ("uv", "typer"), ("uv pip sync", "tqdm"), ("poetry", "jinja2")],
)
def test_a_young_dependency_may_come_before_its_requirer(upstream, machines, command, requirer):
    young = f"aardwort-of-{len(upstream.projects)}"
    upstream.add(young, age_days=41)
    upstream.add_established(requirer)
    upstream.add(requirer, "2.0", age_days=40, requires=[young])
    if command != "poetry":  # The newest release then tells nothing of the pinned one's needs.
        upstream.add(requirer, "3.0", age_days=35)
    said, installed = machines[0].install(command, f"{young}==1.0", f"{requirer}==2.0")
    assert installed == {young: "1.0", requirer: "2.0"}, said


def test_a_retry_succeeds_if_uv_read_the_dependencys_page_first(upstream, machines):
    for name, requires in {"frond": ["frond-core==2.0"], "frond-core": []}.items():
        upstream.add_established(name)
        upstream.add(name, "2.0", age_days=1, requires=requires)
    for _ in range(2):
        said, installed = machines[0].install("uv add", "frond==2.0", "frond-core")
    assert installed == {"frond": "2.0", "frond-core": "2.0"}, said


def test_the_requirers_own_page_vouches_where_pip_cannot_wait(cluster, upstream, machines):
    young = upstream.add("aardwort-hashed", age_days=41)
    upstream.add_established("httpx")
    requirer = upstream.add("httpx", "2.0", age_days=40, requires=["aardwort-hashed"])
    pins = {"aardwort-hashed==1.0": young, "httpx==2.0": requirer}
    lines = [f"{pin} --hash=sha256:{file.sha256}" for pin, file in pins.items()]
    assert_refused(machines[0].install("pip", *lines), "aardwort-hashed", "1.0", "new-project")
    assert cluster.call("GET", "/packages/httpx", "developer").status_code == 200
    assert len(machines[0].install("pip", *lines)[1]) == 2


def test_a_locked_file_of_a_deleted_project_is_refused_by_version(cluster):
    reply = cluster.call("GET", "/simple/gone-ferns/gone_ferns-1.2-py3-none-any.whl", "developer")
    assert reply.reason_phrase.endswith("/packages/gone-ferns?version=1.2")


@EVERY_INSTALLER
def test_the_reason_reaches_the_user_for_a_missing_name(cluster, upstream, machines, installer):
    name, parent = f"nowhere-for-{installer}", f"parent-for-{installer}"
    upstream.add_established(parent, requires=[f"{name}==1.0"])
    command = "uv --exclude-newer=2999-01-01" if installer == "uv" else installer
    for requirement in (f"{name}>=4", f"{parent}==1.0"):
        assert_refused(machines[0].install(command, requirement), name, "", "not-found")
    assert refusals(cluster, name) == {("developer", "")}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_new_behaviour_is_shown_however_the_release_is_asked_for(upstream, machines, installer):
    name, parent = f"seized-for-{installer}", f"user-for-{installer}"
    hijacks.publish(upstream, name, "process at build", marker := machines[0].folder / "ran")
    upstream.add_established(parent, requires=[f"{name}==2.0"])
    for requirement in (f"{name}>=2", f"{parent}==1.0", f"{name}==2.0"):
        outcome = machines[0].install(installer, requirement)
        assert_refused(outcome, name, "2.0", "new-behaviour")
        assert "setup.py:" in outcome[0]
    assert not marker.exists()


@EVERY_INSTALLER
@pytest.mark.sample(1)
def test_a_long_hold_yields_to_the_users_pin_alone(upstream, machines, installer):
    name, parent = f"unsigned-for-{installer}", f"pinner-for-{installer}"
    upstream.add_established(name, publisher="acme/ferns")
    upstream.add(name, "2.0", age_days=5)
    upstream.add_established(parent, requires=[f"{name}==2.0"])
    for _ in ("cold", "warm"):
        said, installed = machines[0].install(installer, f"{parent}==1.0")
        assert not installed and "has no attestation" in said, said
        assert f"/packages/{name}?version=2.0" in said
    # Poetry does not show whether it is reading the requirer from its cache.
    for machine in machines[installer == "poetry" :]:
        assert machine.install(installer, f"{name}==2.0")[1] == {name: "2.0"}


def test_running_replicas_heed_a_denial_after_a_restore(cluster, upstream, machines):
    def postgres(program, *options):
        execute(running.POSTGRES / program, "--dbname", cluster.address, *options, check=True)

    postgres("pg_dump", "--format=custom", "--file=team.dump")
    lost, denied = upstream.add_established("lost-ferns"), "restored-ferns"
    upstream.add_established(denied)
    decide(cluster, "deny", "lost-ferns")
    for replica, machine in zip(cluster.replicas, machines, strict=True):
        assert machine.install("uv pip sync", denied)[1] == {denied: "1.0"}
        address = f"{replica.url}/simple/lost-ferns/{lost.filename}"
        assert httpx.get(address, auth=("token", cluster.tokens["admin"])).status_code == 403
    postgres("pg_restore", "--clean", "team.dump")
    decide(cluster, "deny", denied)  # As many decisions as before, under the same id.
    for machine in machines:
        assert_refused(machine.install("uv pip sync", denied), denied, "1.0", "denied")
        assert machine.install("uv pip sync", "lost-ferns")[1] == {"lost-ferns": "1.0"}
