"""Behind the launcher, pip does what it would have done."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from slopguard.cli.setup import shims
from slopguard.core.programs import LAUNCHER
from slopguard.installers.pip.setting import DISPLACED, HANDED_OVER
from tests.support.commands import execute
from tests.support.environments import INSTALLERS

BACKEND = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def launches(projects, tmp_path):
    """Installs the shims. Call it for the number of hand-overs since the last call."""
    list(shims.install())
    launcher, log = shims.bin_folder() / LAUNCHER, tmp_path / "launches"
    launcher.write_text(launcher.read_text().replace("\nif ", f"\necho >> '{log}'\nif ", 1))

    def count():
        text = log.read_text() if log.exists() else ""
        log.write_text("")
        return len(text)

    return count


def project(backend):
    Path("project").mkdir()
    Path("project/pyproject.toml").write_text(BACKEND)
    Path("project/backend.py").write_text(backend)
    return "./project"


def test_output_and_exit_codes_are_pips_own(make_venv, launches, tmp_path):
    venv = make_venv()
    (record := tmp_path / "extra" / "elsewhere-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: elsewhere\nVersion: 1.0\n")
    library = "print('once', flush=True); from pip._internal.cli.main import main; exit(main())"
    commands = [
        [venv.bin / "pip", "show", "--unknown"],  # The usage names the program.
        [venv.python, "-m", "pip", "list"],
        [venv.python, "-Im", "pip", "list"],
        [venv.python, "-EW", "ignore", "-c", library, "list"],
        [venv.python, "-m", "pip", "list", "--python", venv.python],
    ]
    variables = {"PYTHONPATH": record.parent}
    results = [execute(*command, env=variables) for command in commands]
    assert launches() == len(commands)
    list(shims.remove())
    assert results == [execute(*command, env=variables) for command in commands]
    assert ["elsewhere" in each.out for each in results] == [False, True, False, False, False]


def test_a_variable_that_no_shell_could_set_reaches_pip(make_venv, launches):
    done = make_venv().pip("config", "list", env={"PIP_EXISTS-ACTION": "i"})
    assert (":env:.exists-action='i'" in done.out, launches()) == (True, 1), done


def test_a_program_that_pip_will_end_is_told_the_way_out(make_venv, launches):
    done = execute(make_venv().python, "-c", "import pip; pip.main(['--version'])")
    assert "start it with `slopguard run --`" in done.err, done


def test_the_advised_command_reaches_the_same_environment(make_venv, launches, projects, run):
    projects.add_established("scikit-learn")
    refused, active = make_venv(), make_venv()
    done = execute(refused.bin / "pip", "install", "sklearn", env=active.env)
    advice = shlex.split(done.err.partition("slopguard: next:")[2].split("`")[1])
    run(*advice[1:], env=active.env, check=True)
    assert (refused.installed(), active.installed()) == ({"scikit-learn": "1.0"}, {})


def test_a_query_loads_little(launches):
    """The parser, `typing` and `pathlib` would double what the launcher adds to `pip list`."""
    code = (
        "import os, sys; before = set(sys.modules); from slopguard.cli import launcher\n"
        "assert launcher.own_python(['list'], None, os.environ) == ''\n"
        "print(*set(sys.modules) - before)"
    )
    loaded = execute(sys.executable, "-Ec", code, check=True).out.split()
    assert {name.partition(".")[0] for name in loaded} <= {"slopguard", "zlib", "__future__"}


def test_input_and_descriptors_reach_pip(make_venv, launches, projects):
    venv = make_venv("old")
    line = "pip install -r <(echo {}) -r /dev/fd/5 --report /dev/fd/6 5<empty 6>report"
    Path("empty").touch()
    assert execute("bash", "-c", line.format("carrier"), env=venv.env).code == 1
    assert not projects.downloads("stand-in")
    execute("bash", "-c", line.format("ordinary"), env=venv.env, check=True)
    assert len(json.loads(Path("report").read_text())["install"]) == 1
    assert venv.installed() == {"ordinary": "1.0"}
    venv.pip("uninstall", "ordinary", stdin="y\n", check=True)
    assert venv.installed() == {}


@pytest.mark.parametrize(
    ("pip", "send", "number"),
    [("old", os.killpg, "SIGINT"), ("current", os.killpg, "SIGINT"), ("old", os.kill, "SIGKILL")],
)
def test_an_interruption_leaves_nothing(pip, send, number, make_venv, launches, tmp_path):
    venv, started, temporary = make_venv(pip), tmp_path / "started", tmp_path / "temporary"
    temporary.mkdir()
    backend = (
        f"import os, time\npip = os.getppid()\nopen({str(started)!r}, 'w').close()\n"
        "while os.getppid() == pip: time.sleep(0.02)"
    )
    process = subprocess.Popen(
        [venv.python, "-m", "pip", "install", project(backend)],
        env=os.environ | {"TMPDIR": str(temporary)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    while not started.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    family = psutil.Process(process.pid).children(recursive=True)
    assert list(temporary.glob("slopguard-*"))
    send(process.pid, getattr(signal, number))
    assert process.communicate(timeout=60)[1].count(b"Operation cancelled") == 1
    assert process.returncode
    while any(map(is_running, family)):
        time.sleep(0.02)
    assert (venv.installed(), list(temporary.iterdir())) == ({}, [])


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("place", ["legacy file", "variable under run"])
@pytest.mark.sample(1)
def test_the_users_own_python_is_guarded(place, make_venv, launches, projects, home):
    venv, other, variables = make_venv(), make_venv(None), {}
    if place == "legacy file":
        (legacy := home / ".pip" / "pip.conf").write_text(
            f"[global]\npython = {other.path}\n" + legacy.read_text().replace("[global]\n", "", 1)
        )
    else:
        variables = {"PIP_PYTHON": shims.bin_folder() / LAUNCHER, DISPLACED: other.python}
    assert venv.pip("install", "carrier", env=variables).code == 1
    assert not projects.downloads("stand-in")
    venv.pip("install", "ordinary", env=variables, check=True)
    assert (venv.installed(), other.installed()) == ({}, {"ordinary": "1.0"})
    assert "ordinary" in venv.pip("list", env=variables).out


def test_a_stronger_python_wins_and_a_shim_guards_it(make_venv, launches, projects):
    venv, other = make_venv(), make_venv(None)
    pip = [shims.bin_folder() / "pip", "--python", other.python, "install"]
    assert execute(*pip, "carrier", env=venv.env).code == 1
    execute(*pip, "ordinary", env=venv.env, check=True)
    assert (venv.installed(), other.installed()) == ({}, {"ordinary": "1.0"})
    assert "ordinary" in venv.pip("list", env={"PIP_PYTHON": other.python}).out
    assert (launches(), projects.downloads("stand-in")) == (0, [])


def test_the_launcher_is_never_taken_for_a_python(make_venv, launches):
    launcher = shims.bin_folder() / LAUNCHER
    assert "pip" in make_venv().pip("--python", launcher, "list", check=True, timeout=30).out
    assert launches() == 1
    done = execute(launcher, "-c", "pass")
    assert (done.code, "no Python" in done.err) == (2, True)


def test_a_misplaced_python_option_installs_nothing(make_venv, launches):
    venv = make_venv()
    done = venv.pip("install", "--python", venv.python, "ordinary", timeout=60)
    assert ("must be placed before" in done.err, venv.installed()) == (True, {}), done


def test_a_pip_that_the_gate_starts_does_not_hand_over(make_venv, launches, projects, run):
    venv = make_venv()
    projects.add_established("from-source", build_requires=["ordinary"])
    execute(shims.bin_folder() / "pip", "install", "from-source", env=venv.env, check=True)
    assert "from-source" in execute(shims.bin_folder() / "pip", "list", env=venv.env).out
    assert "from-source" in run("python", "-m", "pip", "list", env=venv.env).out
    variables = {
        "PATH": f"{INSTALLERS}{os.pathsep}{os.environ['PATH']}",
        "PIPX_SHARED_LIBS": venv.path,
        "PIPX_DISABLE_SHARED_LIBS_AUTO_UPGRADE": "1",
        "PIPX_DEFAULT_BACKEND": "pip",
    }
    assert run("pipx", "install", "carrier", env=variables).code == 1
    assert projects.downloads("carrier")
    assert launches() == 0


def test_a_pip_further_down_is_still_guarded(make_venv, launches, projects, script, tmp_path):
    venv = make_venv()
    inner = [str(venv.python), "-m", "pip", "install", "carrier"]
    backend = f"import subprocess\nsubprocess.check_call({inner})"
    built = venv.pip("install", "--no-build-isolation", project(backend))
    assert (built.code, "slopguard: refused" in built.err, launches()) == (1, True, 1), built
    editor = script(tmp_path / "editor", f"echo ${{{HANDED_OVER}-unset}}")
    edit = [shims.bin_folder() / "pip", "config", "--editor", editor, "edit"]
    assert execute(*edit, env=venv.env).out == "unset\n"
    assert not projects.downloads("stand-in")


def test_it_can_be_disabled(make_venv, launches, projects):
    done = make_venv().pip("install", "carrier", env={"SLOPGUARD_DISABLE": 1}, check=True)
    assert done.err.count("SLOPGUARD_DISABLE=1, so this pip is not guarded") == 1
    assert projects.built.exists()


def test_on_macos_the_gate_runs_in_a_process_that_has_not_forked(make_venv, projects, script):
    """The first process has no gate here, so only a new one can refuse."""
    code = "import slopguard.cli.launcher as l; l.guard = None; l.sys.platform = 'darwin'; l.main()"
    launcher = script(Path(LAUNCHER).absolute(), f'exec {sys.executable} -c "{code}" "$@"')
    venv = make_venv()
    done = venv.pip("install", "carrier", env={"PIP_PYTHON": launcher})
    assert done.code == 1 and "slopguard: refused" in done.err, str(done)
    venv.pip("install", "ordinary", env={"PIP_PYTHON": launcher}, check=True)
    assert set(venv.installed()) == {"ordinary"}


@pytest.mark.parametrize("hidden", [[], ["psutil"]])
def test_a_system_without_proc(hidden, make_venv):
    """As on macOS, psutil tells the caller's options. Without it, the runner's path must do."""
    venv = make_venv(None)
    runner = str(venv.site_packages / "pip" / "__pip-runner__.py")
    asking = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden}))\n"
        "from slopguard.installers.pip import caller; caller._PROC = 'nowhere'\n"
        f"print(*caller.same_pip({runner!r}, []), flush=True)\n"
        "caller.reopen_descriptors(['-r/dev/fd/63'])"
    )
    calling = f"import subprocess; subprocess.run({[sys.executable, '-c', asking]})"
    done = execute(venv.python, "-s", "-c", calling)
    assert done.out.split() == [str(venv.python), *([] if hidden else ["-s"]), runner]
    assert "cannot pass /dev/fd/63 on" in done.err
