import json
import sys

import pytest

from slopguard.installers import fetches
from slopguard.installers.startup import rerouting_variables
from tests.gate.managed import SQUAT, TURNCOAT, Bench, app, script, seen
from tests.support.environments import INSTALLERS


@pytest.fixture
def bench(make_index, make_venv, tmp_path):
    return Bench(
        "pipx",
        make_index(default=True, tls=True),
        tmp_path,
        PIPX_HOME=str(tmp_path / "pipx"),
        PIPX_SHARED_LIBS=str(make_venv().path),
        PIPX_DISABLE_SHARED_LIBS_AUTO_UPGRADE="1",
        PIPX_DEFAULT_BACKEND="pip",
        PIPX_DEFAULT_PYTHON=sys.executable,
    )


@pytest.mark.parametrize(
    ("line", "guarded"),
    [
        *((line, True) for line in ("install x", "inject a b", "upgrade-all", "reinstall x")),
        *((line, True) for line in ("run x --help", "runpip x install y", "manifest sync a")),
        *((line, False) for line in ("", "list", "run --help", "runpip x list", "uninstall x")),
    ],
)
def test_which_commands_are_guarded(line, guarded):
    assert fetches("pipx", line.split()) is guarded


@pytest.mark.parametrize("backend", ["pip", "uv"])
@pytest.mark.sample(1)
def test_a_blocked_project_is_neither_fetched_nor_run(bench, backend):
    bench.env["PIPX_DEFAULT_BACKEND"] = backend
    bench.blocked("install", SQUAT)
    bench.blocked("install", bench.squat.url)
    bench.control("install", "needs-it")  # Fills the usual cache.
    bench.blocked("reinstall", "needs-it", via="needs-it")
    bench.blocked("install", "builds-with-it", via="builds-with-it")


def test_changes_to_an_environment_are_guarded(bench, tmp_path):
    bench.env["PIPX_DEFAULT_BACKEND"] = "uv"
    plain = bench.plain("install", "harmless", check=True)
    record = tmp_path / "pipx/venvs/harmless/pipx_metadata.json"
    written = record.read_text()
    bench.plain("uninstall", "harmless", check=True)
    guarded = bench.guarded("install", "harmless")
    assert (guarded.code, guarded.out, record.read_text()) == (0, plain.out, written)

    (tmp_path / "frozen.txt").write_text(f"{SQUAT}==1.0\n")
    bench.blocked("inject", "harmless", "-r", "frozen.txt")
    bench.blocked("runpip", "harmless", "install", "needs-it")
    bench.index.add("harmless", "2.0", age_days=100, requires=[SQUAT])
    bench.blocked("upgrade", "harmless", via="harmless")
    uncached = {"UV_NO_CACHE": "1"}
    bench.control("runpip", "harmless", "install", "builds-with-it", env=uncached)
    for wanted in (["-r", "frozen.txt"], [bench.squat.url]):
        bench.control("runpip", "harmless", "install", "--reinstall", *wanted, env=uncached)

    bench.refused("install", "harmless", "--pip-args=--prox=http://a.test", reason="--proxy")
    changed = json.loads(written)
    changed["main_package"]["pip_args"] = ["--isolated"]
    record.write_text(json.dumps(changed))
    bench.refused("upgrade-all", reason="--isolated")


@pytest.mark.parametrize("backend", ["pip", "uv"])
@pytest.mark.sample(1)
def test_run_keeps_the_gate_from_the_program_and_forgets_what_is_blocked(bench, backend):
    bench.env |= {"PIPX_DEFAULT_BACKEND": backend, "NO_PROXY": "*"}
    bench.index.max_age = 0  # Otherwise uv sees the quarantine only when its page expires.
    varying = ("PATH",) if backend == "uv" else ()
    usual = seen(bench.plain("run", "needs-turncoat"), but=varying)
    assert seen(bench.guarded("run", "needs-turncoat"), but=varying) == usual
    bench.forget()
    assert seen(again := bench.guarded("run", "needs-turncoat"))
    assert "could not take" not in again.err
    assert not bench.index.downloads(TURNCOAT)
    bench.quarantine(TURNCOAT)
    result = bench.guarded("run", "needs-turncoat")
    assert (result.code, result.out) == (1, ""), str(result)
    assert not bench.index.downloads(TURNCOAT)


def test_run_keeps_the_rerouting_for_the_program(bench):
    bench.env |= rerouting_variables({})
    assert "PYTHONPATH" in seen(bench.guarded("run", "needs-turncoat"))


def test_an_installer_that_pipx_runs_is_guarded(bench):
    bench.index.add_established("pdm", modules=app("pdm"))
    assert not bench.blocked("run", "pdm", "add", SQUAT).out


def test_a_program_that_ran_behind_the_proxy_is_reported(bench, tmp_path):
    launcher = tmp_path / "programs/pipx"
    launcher.unlink()
    launcher.write_text(f'#!/bin/sh\nexec {INSTALLERS / "python"} -E -m pipx "$@"\n')
    launcher.chmod(0o755)
    result = bench.guarded("run", script(tmp_path / "tool.py"))
    assert "HTTPS_PROXY" in seen(result)
    assert "could not take the program over from this pipx" in result.err


def test_run_prepares_a_script(bench, tmp_path):
    # As pipx writes its own launcher.
    launcher = tmp_path / "programs/pipx"
    body = launcher.read_text().partition("\n")[2]
    launcher.unlink()
    launcher.write_text(f"#!{INSTALLERS / 'python'} -E\n{body}")
    launcher.chmod(0o755)
    tool = script(tmp_path / "tool.py", "harmless")
    assert not [name for name in seen(bench.guarded("run", tool)) if "PROXY" in name]
    piped = bench.guarded("run", "--path", "/dev/stdin", stdin=(tmp_path / tool).read_text())
    assert not [name for name in seen(piped) if "PROXY" in name]
    bench.env["PIPX_DEFAULT_BACKEND"] = "uv"
    assert not [name for name in seen(bench.guarded("run", tool)) if "PROXY" in name]
    bench.blocked("run", script(tmp_path / tool, "needs-it"))
