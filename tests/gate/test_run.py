"""`slopguard run`, with real installers and task runners, each beside an unguarded control."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from slopguard.cli.setup import shims
from slopguard.core.installers import GUARDED
from slopguard.core.programs import RUN_PREFIX, SHIM_CODE
from slopguard.installers.startup import slopguard_rerouting
from tests.support.commands import execute
from tests.support.distributions import Distribution
from tests.support.environments import RUNNERS

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")

UV = Path(sys.executable).with_name("uv")
RUN = [sys.executable, "-Pm", "slopguard", "run", "--"]
UNTIL_GO = "until [ -f go ]; do sleep 0.05; done"
PROJECT = '[project]\nname = "app"\nversion = "1"\n'
TOX = "[tox]\nskipsdist = true\n[testenv]\nrunner = {runner}\ndeps = {name}\n"
NOX = 'import nox\n@nox.session(venv_backend="uv")\ndef a(session): session.install("{name}")\n'
HATCH = '[envs.default]\ndetached = true\ninstaller = "uv"\ndependencies = ["{name}"]\n'
PIPFILE = '[[source]]\nname = "pypi"\nurl = "{url}"\nverify_ssl = true\n'
BY_PATH = '[packages]\nacme-squat = {{file = "{file}"}}\n'
LOCAL_SOURCE = '[[source]]\nname = "local"\nurl = "{local}"\nverify_ssl = true\n'
BY_SOURCE = '[packages]\nacme-squat = {{version = "*", index = "local"}}\n'
BUILD = '[build-system]\nrequires = ["{name}"]\nbuild-backend = "absent"\n'
START = f"import os, subprocess, sys\ncommand = ['{UV}', *sys.argv[1:]]\n"
EXEC = START + "os.execv(command[0], command)"
OWN_VARIABLES = START + (
    "kept = [each for each in os.environ.items() if each[0].startswith(('UV_', 'VIRT', 'HOME'))]\n"
    "subprocess.run(command, env=dict(kept))"
)

# Each has a command and its files. `{name}` is the project to install.
WAYS = {
    "make": ("make", {"Makefile": "a:\n\t. {bin}/activate && pip --isolated install {pip}\n"}),
    "pip --python": ("{own} -m pip --python {bin}/python install {name}", {}),
    "UV in a Makefile": ("uv run make", {"Makefile": "UV ?= uv\na:\n\t$(UV) pip install {name}\n"}),
    "bash activates": ("bash -c '. {bin}/activate && uv pip install {name}'", {}),
    "python -m uv": ("{own} -m uv pip install --python {bin}/python {name}", {}),
    "os.execv": ("{own} start.py pip install {name}", {"start.py": EXEC}),
    "own variables": ("{own} start.py pip install {name}", {"start.py": OWN_VARIABLES}),
    "tox-uv": ("{tools}/tox", {"tox.ini": TOX.replace("{runner}", "uv-venv-runner")}),
    "nox": ("{tools}/nox", {"noxfile.py": NOX}),
    "hatch": ("{tools}/hatch run true", {"hatch.toml": HATCH, "pyproject.toml": PROJECT}),
    "build": ("{own} -m build -w --installer uv", {"pyproject.toml": BUILD}),
}


@pytest.fixture(autouse=True)
def projects(index, monkeypatch, tmp_path_factory):
    index.add("acme-squat", age_days=2, marker=tmp_path_factory.mktemp("marker") / "built")
    index.add_established("acme-carrier", requires=["acme-squat"])
    index.add_established("acme-steady")
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("temp")))


@pytest.fixture
def venv(make_venv, monkeypatch):
    made = make_venv()
    monkeypatch.setenv("VIRTUAL_ENV", str(made.path))
    return made


def leftovers():
    return [path.name for path in Path(os.environ["TMPDIR"]).glob("slopguard*")]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def lay_out(way, name, venv, index):
    """The command, once its files are written."""
    words = {"name": name, "bin": venv.bin, "own": sys.executable, "tools": RUNNERS}
    words["pip"] = f"-i {index.url} --disable-pip-version-check {name}"
    command, files = WAYS[way]
    for file, text in files.items():
        Path(file).write_text(text.format(**words))
    return command.format(**words)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.sample(4)
def test_a_swallowed_refusal_fails_the_run(way, venv, index, run):
    if way == "bash activates":
        (venv.bin / "uv").symlink_to(UV)
    script = f"{lay_out(way, 'acme-carrier', venv, index)} || true"
    done = run("run", "--", "sh", "-c", script)
    assert done.code == 1, done
    assert "1 refused\n" in done.err and done.err.endswith("(acme-squat)\n"), done
    assert (index.downloads("acme-squat"), leftovers()) == ([], [])

    control = execute("sh", "-c", script)
    assert index.downloads("acme-squat"), control


def test_tox_with_pip(index, run):
    Path("tox.ini").write_text(TOX.format(runner="virtualenv", name="acme-carrier"))
    done = run("run", "--", RUNNERS / "tox")
    assert (done.code, done.found("block"), index.downloads("acme-squat")) == (1, 1, []), done
    assert execute(RUNNERS / "tox").code == 0 and index.downloads("acme-squat")


def test_parallel_and_nested_installs_beside_installed_shims(venv, index, run):
    list(shims.install())
    script = (
        f"{venv.bin}/pip install acme-steady & uv pip install -q --target t acme-steady & wait\n"
        f"PATH={shims.bin_folder()}:$PATH slopguard run -- uv pip install acme-carrier; true"
    )
    done = run("run", "sh", "-c", script)
    summaries = [line for line in done.err.splitlines() if " guarded, " in line]
    assert summaries == [
        "slopguard: 1 installer command guarded, 1 refused",
        "slopguard: 3 installer commands guarded, 1 refused",
    ], done
    assert (done.code, venv.installed()) == (1, {"acme-steady": "1.0"})
    assert Path("t/acme_steady-1.0.dist-info").is_dir() and leftovers() == []


def test_the_users_own_pip_python_is_kept(venv, make_venv, run):
    other = make_venv(pip=None)
    command = ["env", venv.python, "-Im", "pip", "install", "acme-steady"]
    done = run("run", "--", *command, env={"PIP_PYTHON": other.python})
    assert done.err.endswith("slopguard: 1 installer command guarded, none refused\n"), done
    assert (done.code, other.installed(), venv.installed()) == (0, {"acme-steady": "1.0"}, {})


def test_a_lock_is_the_same_as_without_slopguard(run):
    Path("pyproject.toml").write_text(f'{PROJECT}dependencies = ["acme-steady"]\n')
    command = [sys.executable, "-c", f"import subprocess; subprocess.run(['{UV}', 'lock'])"]
    assert "1 installer command guarded" in run("run", "--", *command).err
    guarded = Path("uv.lock").rename("guarded.lock").read_text()
    execute(*command)
    assert Path("uv.lock").read_text() == guarded and "acme-steady" in guarded


def test_the_command_may_be_an_installer_by_its_path(venv, index, run):
    done = run("run", "--", UV, "pip", "install", "acme-carrier")
    assert (done.code, index.downloads("acme-squat")) == (1, []), done


def test_a_script_that_is_not_known_for_the_installer_is_rerouted_once(venv, run):
    pip = venv.bin / "pip"
    pip.write_text(f"#!{venv.python}\nimport runpy; runpy.run_module('pip', run_name='__main__')\n")
    done = run("run", "--", "pip", "--version", env=venv.env)
    assert done.out.startswith("pip "), done


def test_hooks_and_scans_read_the_command(run):
    Path("ci.sh").write_text("slopguard run -- pip install acme-squat\n")
    assert run("scan", "ci.sh", "--format", "json").package("acme-squat")["verdict"] == "block"
    for command in ("pip install acme-squat", "slopguard allow acme-squat --reason x"):
        event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "cwd": os.getcwd()}
        event["tool_input"] = {"command": f"slopguard run -- {command}"}
        answer = run("hook", "claude", stdin=json.dumps(event)).json["hookSpecificOutput"]
        assert answer["permissionDecision"] in ("deny", "ask"), answer


def test_outcomes_other_than_a_block(venv, run, dead_url):
    down = f"SLOPGUARD_INDEX_URL={dead_url} uv pip install acme-steady"
    for code, words, script in [
        (3, "1 could not be checked", f"{down}; true"),
        (3, "--cache-dir", "uv pip install --cache-dir c acme-steady 2>/dev/null; true"),
        (0, "none refused", "uv pip install --no-index acme-steady; true"),
        (7, "1 refused", "uv pip install acme-squat; exit 7"),
        (0, "1 not guarded", "SLOPGUARD_DISABLE=1 uv pip install acme-steady"),
    ]:
        done = run("run", "--", "sh", "-c", script)
        assert (done.code, words in done.err) == (code, True), done


def test_a_background_child_stays_guarded(venv, index):
    script = f"({UNTIL_GO}; uv pip install acme-carrier; echo $? >code) &"
    with open("log", "w") as log:
        assert subprocess.run([*RUN, "sh", "-c", script], stdout=log, stderr=log).returncode == 0
    assert "left programs running" in Path("log").read_text()
    Path("go").touch()
    eventually(lambda: not leftovers())
    assert (Path("code").read_text(), index.downloads("acme-squat")) == ("1\n", [])


def test_the_command_keeps_its_input_arguments_and_surroundings(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own start-up')")
    code = "import os, sys; print(input(), sys.argv[1:], *sorted(os.environ)); sys.exit(9)"
    command, env = [sys.executable, "-c", code, "--help", "--"], {"PYTHONPATH": tmp_path}
    guarded = execute(sys.executable, "-Im", *RUN[2:], *command, stdin="typed\n", env=env)
    plain = execute(*command, stdin="typed\n", env=env)
    assert guarded.out.startswith("own start-up\ntyped ['--help', '--'] ") and guarded.code == 9
    added = set(guarded.out.split()) - set(plain.out.split())
    assert added == {"BASH_ENV", "PIP_PYTHON", "SLOPGUARD_REROUTE"}
    assert (run("run", "--", "acme-absent").code, run("run").code, leftovers()) == (127, 2, [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_reaches_the_command_and_nothing_is_left(number):
    command = [*RUN, "sh", "-c", f"trap 'exit 5' TERM; touch up; {UNTIL_GO}"]
    with subprocess.Popen(command, start_new_session=True) as child:
        eventually(Path("up").exists)
        child.send_signal(number)
        assert child.wait() == (5 if number == signal.SIGTERM else -number)
    Path("go").touch()
    eventually(lambda: not leftovers())


def test_ctrl_c_at_a_terminal_comes_once():
    code = (
        "import os, signal, sys, time\nseen = []\n"
        "signal.signal(2, lambda *_: seen.append(1))\nopen('up', 'w')\n"
        "while not seen: time.sleep(0.01)\n"
        "time.sleep(0.3)\nsys.exit(10 * os.isatty(0) + len(seen))"
    )
    keyboard, terminal = pty.openpty()
    command = [*RUN, sys.executable, "-c", code]
    with subprocess.Popen(command, preexec_fn=lambda: os.login_tty(terminal)) as child:
        eventually(Path("up").exists)
        os.write(keyboard, b"\x03")
        assert child.wait() == 11
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("way", ["hatch", "tox-uv"])
def test_installed_shims_reach_a_task_runners_own_uv(way, venv, index, monkeypatch, tmp_path):
    program, _, args = lay_out(way, "acme-carrier", venv, index).partition(" ")
    (tmp_path / "bin").mkdir()
    script = tmp_path / "bin" / Path(program).name
    script.write_text(Path(program).read_text().replace("\n", " -E\n", 1))  # As pipx writes it.
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shims.bin_folder()}:{tmp_path / 'bin'}:{os.defpath}")
    list(shims.install())
    done = execute(Path(program).name, *args.split())
    assert done.code and "acme-squat" in done.out + done.err, done
    assert index.downloads("acme-squat") == []
    lay_out(way, "acme-steady", venv, index)
    done = execute(Path(program).name, *args.split())
    assert (done.code, bool(index.downloads("acme-steady"))) == (0, True), done


def test_pipenv_builds_nothing_while_it_locks(venv, index, run):
    pipenv, pipfile = RUNNERS / "pipenv", Path("Pipfile")
    pipfile.write_text(before := PIPFILE.format(url=index.url))
    done = run("run", "--", pipenv, "install", "acme-carrier")
    assert (done.code, done.found("block"), index.downloads("acme-squat")) == (1, 1, []), done
    assert (pipfile.read_text(), Path("Pipfile.lock").exists()) == (before, False)

    done = run("run", "--", pipenv, "install", "acme-steady")
    assert (done.code, venv.installed()) == (0, {"acme-steady": "1.0"}), done
    guarded = Path("Pipfile.lock").rename("guarded.lock").read_text()
    execute(pipenv, "lock", check=True)
    assert Path("Pipfile.lock").read_text() == guarded

    done = run("run", "--", pipenv, "run", "env")
    assert "PIP_PYTHON=" in done.out and "proxy=" not in done.out.lower(), done
    Path(".env").write_text("HTTP_PROXY=http://proxy.test\n")
    assert "round the guard" in run("run", "--", pipenv, "sync").err
    execute(pipenv, "upgrade", "acme-carrier", env={"PIPENV_DONT_LOAD_ENV": "1"})
    assert index.downloads("acme-squat")


@pytest.mark.parametrize(
    ("line", "name", "text"),
    [
        ("pipenv install acme-steady", "Pipfile", PIPFILE + BY_PATH),
        ("env PIPENV_PIPFILE=sub/Pipfile pipenv lock", "sub/Pipfile", PIPFILE + BY_PATH),
        ("pipenv install", "Pipfile", PIPFILE + LOCAL_SOURCE + BY_SOURCE),
        ("pip-compile", "pyproject.toml", PROJECT + 'dependencies = ["acme-squat @ {file}"]'),
    ],
    ids=["beside another", "PIPENV_PIPFILE", "file source", "pip-compile"],
)
def test_a_local_archive_that_no_proxy_sees(venv, index, run, monkeypatch, line, name, text):
    built, local = Path("built").absolute(), Path("local").absolute()
    archive = Distribution("acme-squat", "2.0", marker=built).write(local / "acme-squat")
    (archive.parent / "index.html").write_text(f'<a href="{archive.name}">{archive.name}</a>')
    Path("sub").mkdir()
    Path(name).write_text(text.format(url=index.url, file=archive.as_uri(), local=local.as_uri()))
    monkeypatch.setenv("PATH", f"{RUNNERS}:{os.defpath}")
    done = run("run", "--", *line.split())
    assert (done.code, done.found("block"), built.exists()) == (1, 1, False), done


def test_pip_compile_builds_nothing_and_writes_the_same(index, run, monkeypatch, tmp_path):
    program, source, output = RUNNERS / "pip-compile", Path("a.in"), Path("a.txt")
    source.write_text("acme-steady\n")
    execute(program, "--generate-hashes", source, check=True)
    plain = output.rename("plain.txt").read_text()
    run("run", "--", "env", program, "--generate-hashes", source, check=True)
    assert output.read_text() == plain

    source.write_text("acme-carrier\n")
    done = run("run", "--", "env", RUNNERS / "python", "-m", "piptools", "compile", source)
    assert (done.code, done.found("block"), index.downloads("acme-squat")) == (1, 1, []), done
    execute(program, "-o-", source)  # It fills the usual cache too.
    fetched = index.downloads("acme-squat")
    monkeypatch.setenv("PATH", f"{shims.bin_folder()}:{RUNNERS}:{os.defpath}")
    list(shims.install())
    done = execute("pip-compile", source)
    assert (done.code, done.found("block"), output.read_text()) == (1, 1, plain), done
    assert fetched and index.downloads("acme-squat") == fetched
    Path(".pip-tools.toml").write_text('[tool.pip-tools]\npip_args = "--proxy=proxy.test"\n')
    assert "cannot guard an install with --proxy" in execute("pip-compile", source).err
    assert "the cache of pip-tools" in run("uninstall", "--dry-run").out


def test_the_shim_of_build_guards_what_a_build_requires(index, monkeypatch):
    Path("pyproject.toml").write_text(BUILD.format(name="acme-carrier"))
    monkeypatch.setenv("PATH", f"{shims.bin_folder()}:{RUNNERS}:{os.defpath}")
    list(shims.install())
    done = execute("pyproject-build", "-w")
    assert done.code and "acme-squat" in done.out + done.err, done
    assert index.downloads("acme-squat") == []


def test_a_program_that_calls_pip_main_carries_on(make_venv, index, run):
    venv = make_venv("old")
    code = "import pip\nfor a in 'list', 'install acme-carrier': print('got', pip.main(a.split()))"
    done = run("run", "--", venv.python, "-c", code)
    assert "got 0\n" in done.out and "got 1\n" in done.out, done
    assert index.downloads("acme-squat") == [] and "in its own process" not in done.err


def test_pipenvs_builds_install_where_they_ask_to(venv, make_venv, index, run):
    """Its copy of `build` gives pip --python, and must not fill Pipenv's own environment."""
    other, stand_in = make_venv(pip=None), Path("pipenv").absolute()
    pip = f"{venv.python} -m pip --python {other.python}"
    stand_in.write_text(f"#!/bin/sh\n{pip} install acme-steady\n")
    stand_in.chmod(0o755)
    Path("Pipfile").write_text(PIPFILE.format(url=index.url))
    done = run("run", "--", stand_in, "install")
    assert (other.installed(), venv.installed()) == ({"acme-steady": "1.0"}, {}), done


def test_the_rerouting_knows_what_the_gate_does():
    assert slopguard_rerouting.RUN_PREFIX == RUN_PREFIX
    programs = {name for each in GUARDED for name in each.programs}
    assert set(slopguard_rerouting.INSTALLERS) == {*programs, "pip-compile"}
    assert slopguard_rerouting.SHIM_CODE == SHIM_CODE
