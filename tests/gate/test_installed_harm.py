"""A program is not started where known harm is installed or locked."""

import os
from pathlib import Path

import pytest

from tests.agents.hooking import shell
from tests.evidence.feeds.feeds import archive, record
from tests.gate.managed import Bench
from tests.gate.test_uv import Uv, project, script
from tests.support.commands import slopguard
from tests.support.server import Response, Server

NAME = "harmless"
SHOW = ("python", "-c", "print('started')")


def report(name=NAME, **details):
    with Server(lambda request: Response(body=archive(record(name, **details)))) as server:
        env = {"SLOPGUARD_MALWARE_URL": server.base}
        slopguard("data", "update", "malware", env=env, check=True)


def deny(name=NAME):
    home = Path(os.environ["SLOPGUARD_HOME"])
    home.mkdir(exist_ok=True)
    (home / "slopguard.toml").write_text(f'deny = ["{name}"]')


def stopped(index, start, line, *more, **options):
    """By the gate and by the hook, neither of which asks the index."""
    index.requests.clear()
    result = start(*line.split(), *more, **options)
    assert (result.code, result.out) == (1, ""), str(result)
    assert result.found("block") == 1 and NAME in result.err
    assert not index.requests
    for agent in ("claude", "codex"):
        reply = shell(" ".join([line, *more[:1]]), agent)
        assert (reply.decision, f"`{NAME}`" in reply.reason) == ("deny", True), reply


@pytest.fixture
def uv(run, index, dead_url):
    uv = Uv(run, index, dead_url)
    uv.start = lambda *words, **options: run(*words, env=uv.env, **options)
    return uv


@pytest.mark.parametrize("harm", ["malicious", "denied", "quarantined"])
@pytest.mark.sample(1)
def test_uv_run(uv, index, run, harm):
    project("reporter")
    uv.plain("uv sync", check=True)
    Path("app.py").write_text("print('started')")
    assert uv.passes("uv run app.py").out == "started\n"
    if harm == "quarantined":
        index.set_status(NAME, "quarantined")
        run("cache", "clear", check=True)
        assert run("check", NAME).code == 1
    else:
        {"malicious": report, "denied": deny}[harm]()
    uv.env["UV_PYTHON"] = None
    for options in ("", "--frozen", "--no-sync", "--no-project", "--isolated", "--with pytest"):
        stopped(index, uv.start, f"uv run {options} app.py")
    logged = run("log", "--format=json").out
    assert harm in logged


def test_the_environment_or_the_lock_alone(uv, index):
    project("reporter")
    uv.plain("uv lock", check=True)
    report()
    stopped(index, uv.start, "uv run --no-sync", *SHOW)
    uv.plain("uv sync", check=True)
    project()
    uv.plain("uv lock", check=True)
    stopped(index, uv.start, "uv run", *SHOW)
    stopped(index, uv.start, "python -m uv run", *SHOW)
    Path("job.py").write_text(script())
    uv.passes("uv run job.py")
    uv.passes("uv sync")
    assert uv.passes("uv run", *SHOW).out == "started\n"


def test_another_version_an_own_project_and_lesser_findings_stop_nothing(uv, index):
    project(NAME, "zorblat-kit")
    uv.plain("uv sync", check=True)
    report(versions=["0.0.1"])
    assert uv.passes("uv run --no-sync", *SHOW).err == ""
    assert shell("uv run pytest").decision == "neutral"
    (own := next(Path(".venv").glob("lib/*/site-packages")) / "app-1.dist-info").mkdir()
    (own / "direct_url.json").write_text('{"url": "file:///app", "dir_info": {}}')
    report("app")
    assert uv.passes("uv run --no-sync", *SHOW).err == ""


def test_a_first_run_waits_for_the_records(uv):
    project(NAME)
    uv.plain("uv sync", check=True)
    with Server(lambda request: Response(body=archive(record(NAME)))) as server:
        env = {"SLOPGUARD_MALWARE_URL": server.base, "SLOPGUARD_AUTO_UPDATE": None}
        result = uv.guarded("uv run", *SHOW, env=env)
    assert (result.found("block", "malicious"), result.out) == (1, ""), str(result)


def test_a_locked_script(uv, index):
    Path("job.py").write_text(script("reporter"))
    uv.plain("uv lock --script job.py", check=True)
    report()
    stopped(index, uv.start, "uv run --frozen job.py")


def test_an_installed_tool(uv, index):
    uv.plain("uv tool install reporter", check=True)
    report()
    for line in ("uvx reporter", "uv tool run reporter@1.0", "uvx --from reporter python"):
        stopped(index, uv.start, line)
    assert f"`{NAME}`" in shell("pipx run reporter").reason
    assert f"`{NAME}`" not in shell("uvx reporter@0.0.2").reason


@pytest.mark.parametrize("installer", ["poetry", "pdm"])
def test_poetry_and_pdm(index, tmp_path, installer):
    bench = Bench(installer, index, tmp_path, PDM_PYPI_URL=index.url, PDM_CHECK_UPDATE="false")
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{index.url}"\n'
    tables = "[tool.poetry]\npackage-mode = false\n[tool.pdm.scripts]\ntask = 'python -V'\n"
    project(NAME, more=tables + source + "[tool.pdm]\ndistribution = false\n")
    bench.plain("install", check=True)
    assert bench.guarded("run", *SHOW).out == "started\n"
    assert shell(f"{installer} run pytest").decision == "neutral"
    report()

    def start(_, *words):
        return bench.guarded(*words)

    stopped(index, start, f"{installer} run", *SHOW)
    Path(f"{installer}.lock").unlink()
    stopped(index, start, "pdm task" if installer == "pdm" else "poetry run python")


def test_pipx_run(index, tmp_path):
    bench = Bench("pipx", index, tmp_path, PIPX_DEFAULT_BACKEND="uv")
    assert bench.plain("install", "needs-turncoat").code == 0
    assert bench.guarded("run", "needs-turncoat").code == 7
    report("turncoat-lib")
    result = bench.guarded("run", "needs-turncoat")
    assert (result.code, result.found("block", "malicious")) == (1, 1), str(result)
