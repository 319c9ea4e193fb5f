"""The gate, the hook and a scan agree on what a command installs, and on whose settings apply."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pytest

import slopguard
from tests.agents.hooking import shell, write
from tests.support.commands import execute, git
from tests.support.distributions import Distribution
from tests.support.environments import INSTALLERS

BLOCK, PASS = "block", "pass"
DENY = '[tool.slopguard]\ndeny = ["victim"]\n'
APPROVAL = '[[allow]]\nname = "newcomer"\nreason = "ours"\n'
UNPROVEN = (
    r"slopguard:( `[\w-]+` is a little-used project that nobody vouches for\."
    r"( It is required through [^.]+\.)?)+ The user can approve it .*"
)
# Builds with no requirements, and leaves a trace of having run.
BACKEND = """\
import pathlib, shutil
pathlib.Path({trace!r}).touch()
def build_wheel(folder, *_, **__):
    shutil.copy({wheel!r}, folder)
    return {wheel!r}
build_editable = build_wheel
"""


class World:
    """A repository, an index and an empty environment."""

    def __init__(self, index, venv, monkeypatch):
        self.index, self.venv = index, venv
        self.trace = Path("ran").absolute()
        index.add_established("harmless")
        index.add_established("backend")  # Also the name of a folder.
        index.add_established("victim", marker=self.trace)
        index.add("newcomer", age_days=5)
        index.add_established("leafy", "1.2")
        index.add("leafy", "1.3", age_days=1)
        git("init", "-q")
        variables = {
            "PATH": os.pathsep.join([str(venv.bin), os.environ["PATH"], str(INSTALLERS)]),
            "VIRTUAL_ENV": str(venv.path),
            "UV_DEFAULT_INDEX": index.url,
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_PYTHON": str(venv.python),
            "PDM_PYPI_URL": index.url,
            "PDM_CHECK_UPDATE": "false",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("UV_OFFLINE")

    def project(self, folder, *dependencies, more="", name="app"):
        header = f'[project]\nname = "{name}"\nversion = "1.0"\nrequires-python = ">=3.11"\n'
        write({f"{folder}/pyproject.toml": f"{header}dependencies = {list(dependencies)}\n{more}"})

    def package(self, folder, *dependencies, name="app", extras="", build_requires=()):
        """A project that can be built."""
        system = f"[build-system]\nrequires = {list(build_requires)}\n"
        system += 'build-backend = "builder"\nbackend-path = ["."]\n'
        self.project(folder, *dependencies, name=name, more=extras + system)
        wheel = Distribution(name, requires=dependencies).write(folder)
        write({f"{folder}/builder.py": BACKEND.format(trace=str(self.trace), wheel=wheel.name)})

    def unguarded(self, line):
        execute(*line.split(), check=True)
        self.trace.unlink(missing_ok=True)
        self.index.requests.clear()

    def deny_at_the_root(self):
        write({"slopguard.toml": 'deny = ["victim"]\n'})


def denied_in_svc(world):
    source = f'[[tool.poetry.source]]\nname = "main"\nurl = "{world.index.url}"\n'
    world.project("svc", "victim", more=DENY + source)


def denied_in_a_built_svc(world):
    world.package("svc", "victim", extras=DENY)


def approved_at_the_root(world):
    write({"slopguard.toml": APPROVAL})
    world.project("svc", "newcomer", more='[tool.slopguard]\ndeny = ["victim"]\n')


def denied_at_the_root(world):
    world.deny_at_the_root()
    world.project("svc", "victim", more="[tool.slopguard]\ntimeout = 20\n")


def folder_with_no_namesake(world):
    world.package("svc", "harmless")


def folder_with_a_namesake(world):
    world.deny_at_the_root()
    world.package("backend", "victim")


def installed_sibling(world):
    world.package("core", name="acme-core")
    world.package("svc", "acme-core>=1")
    world.unguarded("pip install ./core")


def sibling_too_old(world):
    installed_sibling(world)
    world.package("svc", "acme-core>=2")


def extra_of_a_folder(world):
    world.deny_at_the_root()
    world.package("svc", extras='optional-dependencies.web = ["victim"]\n')
    write({"plain.txt": "-e svc\n", "web.txt": "-e svc[web]\n"})


def in_a_default_group(world):
    world.deny_at_the_root()
    groups = '[dependency-groups]\nlint = ["victim"]\n[tool.uv]\ndefault-groups = ["lint"]\n'
    world.project(".", more=groups)


def in_a_member(world):
    world.deny_at_the_root()
    sources = "[tool.uv.sources]\npart = {workspace = true}\n"
    world.project(".", "part", more=f'[tool.uv.workspace]\nmembers = ["libs/*"]\n{sources}')
    world.package("libs/part", "victim", name="part")


def in_the_build(world):
    world.deny_at_the_root()
    world.package(".", build_requires=["victim"])


def in_the_manifest(world):
    world.deny_at_the_root()
    world.project(".", "victim")


def in_a_script(world):
    world.deny_at_the_root()
    write({"job.py": '# /// script\n# dependencies = ["victim"]\n# ///\n'})


def in_an_extra(world):
    world.deny_at_the_root()
    world.project(".", "harmless", more='optional-dependencies.web = ["victim"]\n')


def in_a_locked_extra(world):
    in_an_extra(world)
    world.unguarded("uv lock")


def beside_a_marker_that_never_holds(world):
    extra = 'optional-dependencies.web = ["victim"]\n'
    world.deny_at_the_root()
    world.project(".", "harmless; python_version < '3'", more=extra)
    world.unguarded("uv lock")


def in_a_path_dependency_since_locking(world):
    world.deny_at_the_root()
    world.package("lib", name="lib")
    world.project(".", "lib", more='[tool.uv.sources]\nlib = {path = "lib"}\n')
    world.unguarded("uv lock")
    world.package("lib", "victim", name="lib")


def synced_already(world):
    address = world.index.add_established("linked").url
    world.package(".", "newcomer", f"linked @ {address}", build_requires=["newcomer"])
    world.unguarded("uv sync")


def locked_before_a_fresh_release(world):
    world.project(".", "leafy>=1.2")
    world.unguarded("uv lock --upgrade-package leafy==1.2")
    write({"slopguard.toml": 'cooldown = false\n[rules]\nfresh-release = "block"\n'})


def locked_at_a_denied_version(world):
    locked_before_a_fresh_release(world)
    write({"slopguard.toml": 'deny = ["leafy==1.2"]\n'})


def lock_that_the_manifest_has_left(world):
    locked_at_a_denied_version(world)
    world.project(".", "leafy<1")


class Case(NamedTuple):
    prepare: Callable[[World], None]
    install: str
    verdict: str
    scanned: str | None = "."
    """Where a scan asks the same question. None if it asks a wider one, of all that is declared."""
    stdin: str | None = None
    """A file whose text the command is fed."""


CASES = [
    # The settings of the project that the command works on apply.
    Case(denied_in_svc, "uv --directory svc sync", BLOCK, "svc"),
    Case(denied_in_svc, "uv sync --project svc", BLOCK, "svc"),
    Case(denied_in_svc, "uv run --project svc python -V", BLOCK, "svc"),
    Case(denied_in_svc, "UV_PROJECT=svc uv sync", BLOCK, "svc"),
    Case(denied_in_svc, "UV_WORKING_DIR=svc uv sync", BLOCK, "svc"),
    Case(denied_in_svc, "poetry -C svc install", BLOCK, "svc"),
    Case(denied_in_svc, "poetry --proj svc install", BLOCK, "svc"),
    Case(denied_in_svc, "pdm install -p svc", BLOCK, "svc"),
    Case(denied_in_svc, "PDM_PROJECT=svc pdm install", BLOCK, "svc"),
    Case(denied_in_a_built_svc, "pip install ./svc", BLOCK, "svc"),
    Case(denied_in_a_built_svc, "pipx install ./svc", BLOCK, "svc"),
    Case(denied_in_a_built_svc, "uv tool install ./svc", BLOCK, "svc"),
    # They merge from the repository's root down.
    Case(approved_at_the_root, "uv sync --project svc", PASS, "svc"),
    Case(denied_at_the_root, "uv sync --project svc", BLOCK, "svc"),
    # What is editable is a folder.
    Case(folder_with_no_namesake, "pip install -e svc", PASS),
    Case(folder_with_no_namesake, "uv pip install -e svc", PASS),
    Case(folder_with_a_namesake, "pip install -e backend", BLOCK),
    Case(folder_with_a_namesake, "uv pip install -e backend", BLOCK),
    Case(folder_with_a_namesake, "uv tool install -e backend", BLOCK),
    Case(folder_with_a_namesake, "uv run --with-editable backend python -V", BLOCK),
    Case(folder_with_a_namesake, "pip install backend", PASS, None),
    # Nothing is fetched for what is installed.
    Case(installed_sibling, "pip install -e ./svc", PASS, None),
    Case(installed_sibling, "uv pip install -e ./svc", PASS, None),
    Case(installed_sibling, "pip install --force-reinstall -e ./svc", BLOCK, None),
    Case(sibling_too_old, "pip install -e ./svc", BLOCK, None),
    Case(synced_already, "uv run python -V", PASS, None),
    # uv locks and syncs before it does anything else.
    Case(in_a_default_group, "uv run python -V", BLOCK),
    Case(in_a_member, "uv run python -V", BLOCK),
    Case(in_the_build, "uv run python -V", BLOCK),
    Case(in_the_manifest, "uv add harmless", BLOCK),
    Case(in_the_manifest, "uv export", BLOCK),
    Case(in_the_manifest, "uv remove victim", PASS, None),
    Case(in_a_path_dependency_since_locking, "uv sync", BLOCK),
    Case(in_a_script, "uv run -", BLOCK, stdin="job.py"),
    # An extra that is not selected is not installed, but locking looks at it.
    Case(in_a_locked_extra, "uv sync", PASS, None),
    Case(in_a_locked_extra, "uv sync --extra web", BLOCK),
    Case(beside_a_marker_that_never_holds, "uv sync", PASS, None),
    Case(in_an_extra, "uv sync", BLOCK),
    Case(extra_of_a_folder, "pip install -r plain.txt", PASS, None),
    Case(extra_of_a_folder, "pip install -r web.txt", BLOCK),
    # The locked version is the one that is judged.
    Case(locked_before_a_fresh_release, "uv sync --locked", PASS),
    Case(locked_before_a_fresh_release, "uv sync --upgrade", BLOCK, None),
    Case(locked_at_a_denied_version, "uv sync --locked", BLOCK),
    Case(lock_that_the_manifest_has_left, "uv sync", PASS, None),
]


@pytest.fixture
def world(index, make_venv, monkeypatch):
    return World(index, make_venv(), monkeypatch)


def verdict_of(result):
    if result.code == 1 and result.found("block"):
        return BLOCK
    return PASS if result.code == 0 else str(result)


def ask_hook(command):
    reply = shell(command)
    # The hook alone asks about unranked projects, as the table in test_front_doors.py shows.
    if reply.decision == "ask" and re.fullmatch(UNPROVEN, reply.reason):
        return PASS
    return {"deny": BLOCK, "neutral": PASS, "note": PASS}.get(reply.decision, reply)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.prepare.__name__}: {case.install}")
@pytest.mark.sample(15)
def test_they_read_a_command_alike(case, world, run):
    case.prepare(world)
    fed = Path(case.stdin).read_text() if case.stdin else ""
    answers = {"hook": ask_hook(f"{case.install} <<'EOF'\n{fed}EOF" if fed else case.install)}
    if case.scanned:
        answers["command"] = verdict_of(run("scan", cwd=case.scanned))
        with chdir(case.scanned):
            answers["API"] = slopguard.scan().verdict.value
    words = shlex.split(case.install)
    variables = dict([words.pop(0).split("=")]) if "=" in words[0] else {}
    answers["gate"] = verdict_of(run(*words, env=variables, stdin=fed))
    assert answers == dict.fromkeys(answers, case.verdict)
    assert not world.index.downloads("victim")
    if case.verdict == BLOCK:
        assert not world.trace.exists()


def test_a_repository_elsewhere_can_deny_in_the_hook_but_not_approve(world, tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    write({f"{clone}/slopguard.toml": f'deny = ["victim"]\n{APPROVAL}'})
    for dependency, verdict in (("harmless", PASS), ("victim", BLOCK), ("newcomer", BLOCK)):
        world.project(clone, dependency)
        for line in ("uv sync --project {}", "export UV_PROJECT={}; uv sync", "cd {} && uv sync"):
            assert ask_hook(line.format(clone)) == verdict, (dependency, line)


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
def test_the_hook_starts_no_installer_and_expands_no_variable(world, monkeypatch):
    for name in ("pip", "uv", "poetry", "pdm", "pipx"):
        write({f"programs/{name}": f"#!/bin/sh\ntouch {world.trace}\n"})
        os.chmod(f"programs/{name}", 0o755)
    monkeypatch.setenv("PATH", f"{Path('programs').absolute()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SECRET", "hunter-two")
    world.project("svc", "harmless")
    write({"svc/job.py": "", "names.txt": "${SECRET}\n"})
    for line in ("uv run svc/job.py", "uv tool upgrade harmless", "poetry -C svc install"):
        assert ask_hook(line) == PASS, line
    for line in ("pip install -r names.txt", "uv pip sync names.txt", "pipx install $SECRET"):
        assert shell(line).decision == "ask", line
    assert not world.trace.exists()
    assert world.index.asked() == {"harmless"}
