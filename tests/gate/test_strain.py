"""Slow indexes, large projects and full disks; and installers that python starts."""

import errno
import os
import sys
import time
from pathlib import Path

import pytest

from slopguard.cli import shim
from slopguard.cli.main import run as run_here
from slopguard.cli.output import report_failure
from slopguard.gate.authority import Authority
from slopguard.gate.ledger import Ledger
from slopguard.installers import python
from slopguard.installers.call import this_process
from tests.gate.test_uv import SQUAT, Uv
from tests.support.commands import execute
from tests.support.environments import INSTALLERS

ON_REQUEST = pytest.mark.skipif("FUZZ" not in os.environ, reason="pip takes a minute: set FUZZ=1")
COUNT_THREADS = """
import sys, threading
from slopguard.cli.main import run
start, peak = threading.Thread.start, [0]
def counted(thread):
    start(thread)
    peak[0] = max(peak[0], threading.active_count())
threading.Thread.start = counted
print(run(sys.argv[1:]), peak[0])
"""


@pytest.fixture
def uv(run, index, dead_url):
    return Uv(run, index, dead_url)


def test_a_slow_page_gets_the_time_that_the_installer_would_give(uv):
    Path("slopguard.toml").write_text("timeout = 0.3\n")
    uv.index.handler = lambda request: time.sleep(1 if "/simple/" in request.path else 0)
    uv.passes("uv pip install --target out harmless")
    assert list(Path("out").glob("harmless*"))


def test_a_silent_index_gets_no_more_time_than_that(uv, make_index):
    silent = make_index()
    silent.handler = lambda request: time.sleep(20)
    line = f"uv pip install --target out harmless --index {silent.url}"
    result = uv.guarded(line, env={"UV_HTTP_TIMEOUT": "1"})
    assert result.code and "could not reach 127.0.0.1: timed out" in result.err, str(result)


@pytest.mark.parametrize(
    ("line", "variables", "seconds"),
    [
        ("pip install a", {}, 15),
        ("pip install a --default-timeout 90", {"PIP_TIMEOUT": "5"}, 90),
        ("pip install a", {"PIP_DEFAULT_TIMEOUT": "70"}, 70),
        ("uv pip install a", {}, 30),
        ("uv pip install a", {"UV_HTTP_TIMEOUT": "200"}, 200),
        ("poetry add a", {"POETRY_REQUESTS_TIMEOUT": "80"}, 80),
        ("pdm add a", {"PDM_REQUEST_TIMEOUT": "60"}, 60),
        ("pipx install a --pip-args=--timeout=99", {}, 99),
    ],
)
def test_how_long_each_installer_waits(line, variables, seconds):
    call = this_process("python", ["-m", *line.split()], os.environ | variables)
    assert python.plan_for([sys.executable], call).patience == seconds


@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=ON_REQUEST)])
@pytest.mark.sample(1)
def test_400_dependencies_take_under_150_threads(uv, make_venv, installer):
    names = [f"part{number}-of-wide" for number in range(400)]
    for name in names:
        uv.index.add_established(name)
    uv.index.add_established("wide", requires=names)
    words, env = ["uv", "pip"], uv.env
    if installer == "pip":
        words, env = ["pip"], make_venv().env
    else:
        uv.index.latency = 0.05
    words += ["install", "--dry-run", "-q", "--target", "out", "wide"]
    result = execute(sys.executable, "-Pc", COUNT_THREADS, *words, env=env)
    code, peak = map(int, result.out.split())
    print(f"{installer}: {peak} threads")
    assert code == 0 and peak < 150, str(result)
    assert set(names) <= set(uv.index.asked())


@pytest.mark.parametrize(
    ("number", "owner", "method"),
    [(errno.ENOSPC, Ledger, "add"), (errno.EDQUOT, Authority, "configure")],
)
def test_a_full_disk_is_named(make_index, make_venv, monkeypatch, capfd, number, owner, method):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    make_index(tls=True, default=True).add_established("harmless")
    monkeypatch.setenv("VIRTUAL_ENV", str(make_venv().path))
    monkeypatch.setattr(owner, method, fail)
    assert run_here(["pip", "install", "--retries=0", "harmless"]) == 3
    said = capfd.readouterr().err
    assert os.strerror(number) in said and "bug" not in said


def test_a_read_only_disk_is_named_by_a_shim(monkeypatch, capsys):
    def fail(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), "ledger")

    monkeypatch.setattr(shim, "launch", fail)
    monkeypatch.setattr(sys, "argv", ["shim", "pip"])
    monkeypatch.setattr(os, "_exit", sys.exit)
    with pytest.raises(SystemExit, match=r"^3$"):
        shim.main()
    assert "ledger cannot be written: Read-only" in capsys.readouterr().err
    assert report_failure(OSError(errno.EINVAL, "another fault")) == 70


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_on_a_full_disk(index, run):
    Path("requirements.txt").touch()
    result = run("scan", "--format", "json", "--output", "/dev/full")
    assert result.code == 3 and "No space left" in result.err, str(result)


@pytest.mark.parametrize(
    "line", ["uv pip install a", "poetry add a", "pdm add a", "pipx install a", "pip install a"]
)
@pytest.mark.parametrize("form", ["-m {}", "-m{}", "-Im {}.__main__", "-X dev -W ignore -sum{}"])
def test_every_spelling_of_dash_m_is_guarded(form, line):
    installer, *rest = line.split()
    start = form.format(installer).split()
    assert python.fetches("python", [*start, *rest])
    assert not python.fetches("python", [*start, "--version"])
    assert not python.fetches("python", ["job.py", *start, *rest])


def test_python_m_uv(uv):
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = uv.guarded("python -m uv pip install --target out needs-it", env=env)
    assert (result.code, uv.index.downloads(SQUAT)) == (1, []), str(result)
    uv.passes("python -m uv pip install --target out harmless", env=env)
    assert list(Path("out").glob("harmless*"))


@pytest.mark.parametrize("line", ["poetry add", "pdm add", "pipx install"])
def test_python_m_for_the_others(uv, line):
    Path("pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    env = {"PATH": f"{INSTALLERS}{os.pathsep}{os.environ['PATH']}"}
    result = uv.guarded(f"python -m {line} {SQUAT}", env=env)
    assert result.code == 1 and "no file of a blocked project" in result.err, str(result)


def test_ssl_cert_dir_may_be_a_list(make_index, run, make_venv, ca, tmp_path):
    make_index(tls=True, default=True).add_established("harmless")
    for name in ("empty", "ours"):
        (tmp_path / name).mkdir()
    ca.cert_pem.write_to_path(tmp_path / "ours" / "company.pem")
    env = make_venv().env | {"SSL_CERT_FILE": None, "PIP_CERT": None}
    folders = os.pathsep.join(str(tmp_path / name) for name in ("gone", "empty", "ours"))
    result = run("pip", "install", "harmless", env=env | {"SSL_CERT_DIR": folders})
    assert result.code == 0, str(result)
