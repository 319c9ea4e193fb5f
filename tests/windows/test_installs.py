import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.commands import execute


@pytest.fixture
def guards(index, environment):
    """Checks that `install(name)` refuses the stand-in, and installs the good project."""

    def installed():
        records = environment.glob("Lib/site-packages/zq*.dist-info")
        return [each.name.partition("-")[0] for each in records]

    def check(install):
        refused = install("zq-carrier")
        assert (refused.code, installed()) == (1, []), refused
        assert refused.found("block") == 1 and "zq-stand-in" in refused.err, refused
        assert not [each for each in index.downloads("zq-stand-in") if each.path.endswith(".whl")]
        allowed = install("zq-good")
        assert (allowed.code, installed()) == (0, ["zq_good"]), allowed
        return refused, allowed

    return check


def batch(*lines):
    Path("steps.bat").write_text("\n".join(["@echo off", *lines, ""]), encoding="ascii")
    return execute(os.environ["COMSPEC"], "/d", "/c", "steps.bat")


def test_guarded_pip_with_a_crlf_file(slopguard, guards):
    def install(name):
        Path("requêtes.txt").write_bytes(f"# ours\r\n{name} \\\r\n  >=1\r\n".encode())
        return slopguard("pip", "install", "-r", "requêtes.txt")

    guards(install)


def test_guarded_uv(slopguard, guards):
    guards(lambda name: slopguard("uv", "pip", "install", name))


def test_a_uv_project_is_locked_and_run(slopguard, index, environment):
    manifest = b'[project]\r\nname = "shop"\r\nversion = "1"\r\ndependencies = []\r\n'
    Path("pyproject.toml").write_bytes(manifest)
    outside = {"VIRTUAL_ENV": None}
    refused = slopguard("uv", "add", "zq-carrier", env=outside)
    assert (refused.code, refused.found("block")) == (1, 1), refused
    assert Path("pyproject.toml").read_bytes() == manifest
    slopguard("uv", "add", "zq-good", env=outside, check=True)
    done = slopguard("uv", "run", "python", "-c", "import zq_good; exit(7)", env=outside)
    assert done.code == 7, done


@pytest.mark.parametrize("start", [["python.exe", "-m", "pip"], ["pip.exe"]], ids=["module", "exe"])
def test_pip_hands_over(start, shims, guards, environment):
    program = environment / "Scripts" / start[0]
    guards(lambda name: execute(program, *start[1:], "install", name))


def test_a_borrowed_pip_installs_where_it_was_started(shims, index, environment):
    venv.create("own")
    borrowed = {"PYTHONPATH": environment / "Lib/site-packages"}
    execute(
        Path("own/Scripts/python.exe").absolute(),
        "-m",
        "pip",
        "install",
        "zq-good",
        env=borrowed,
        check=True,
    )
    assert list(Path("own").glob("Lib/site-packages/zq_good-*"))


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_a_batch_file_goes_through_the_shims_and_on(installer, shims, guards, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)  # So that pip does not hand over.
    steps = "set code=%errorlevel%", "echo went on", "exit %code%"
    results = guards(lambda name: batch(f'{installer} install "{name}>0.5"', *steps))
    assert all("went on" in each.out for each in results)


def test_a_program_that_starts_uv_by_name_meets_the_shim(shims, guards):
    guards(lambda name: execute("uv", "pip", "install", name))


def test_a_query_passes_through_a_shim_with_its_exit_code(shims):
    listed = execute(shims / "pip.exe", "list", "--format", "json", check=True)
    assert ([each["name"] for each in json.loads(listed.out)], listed.err) == (["pip"], "")
    assert execute(shims / "uv.exe", "pip", "show", "zq-absent").code == 1


def test_shims_are_installed_again_while_one_runs(shims, slopguard, index):
    command = [shims / "uv.exe", "run", "--no-project", "python", "-uc", "print(1); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline().strip() == b"1"
        slopguard("shims", "install", check=True)
        running.communicate(b"\n")


START_UV = """\
import shutil, subprocess, sys, os
uv = shutil.which("uv", path=os.environ["PATH"].partition(";")[2])
sys.exit(subprocess.call([uv, "pip", "install", sys.argv[1]]))
"""


@pytest.mark.parametrize(
    "command",
    [["uv", "pip", "install"], ["python", "-m", "pip", "install"], ["python", "-c", START_UV]],
    ids=["name", "module", "path"],
)
def test_run(command, slopguard, guards, home, monkeypatch):
    (temp := home / "Temp").mkdir()
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(temp))
    refused, allowed = guards(lambda name: slopguard("run", "--", *command, name))
    assert "1 installer command guarded, 1 refused" in refused.err
    assert "left programs running" not in allowed.err
    assert not list(temp.glob("slopguard-*"))


def test_run_keeps_the_shims_of_a_program_that_outlives_it(slopguard, tmp_path):
    import psutil

    start = (
        "import subprocess as s, sys; print(s.Popen([sys._base_executable, '-c', "
        "'import time; time.sleep(180)'], stdin=-3, stdout=-3, stderr=-3).pid)"
    )
    temp = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), tmp_path)
    done = slopguard("run", "--", sys.executable, "-c", start, env=temp, check=True)
    psutil.Process(int(done.out)).kill()
    assert "left programs running" in done.err
    assert list(tmp_path.glob("slopguard-run-*/bin/uv.exe"))


def test_doctor_proves_each_way(shims, slopguard, index):
    from slopguard.evidence.mirror_dates import CALENDARS

    for name in CALENDARS:
        index.add_established(name)
    examined = slopguard("doctor", "pip", "uv")
    attempts = examined.out.partition("Install attempts\n")[2].partition("Not guarded")[0]
    assert [line.split()[0] for line in attempts.splitlines()] == ["ok"] * 5, attempts
    assert examined.code == 0, examined


def test_uninstall_leaves_the_users_files_as_they_were(slopguard, guards, environment, home):
    settings = "# José's\r\n[global]\r\nretries = 1\r\n"
    own = {
        home / "AppData/Roaming/pip/pip.ini": settings.encode("cp1252"),
        home / "Documents/PowerShell/profile.ps1": b"Set-Alias g git\r\n",
    }
    for path, data in own.items():
        path.parent.mkdir(parents=True)
        path.write_bytes(data)
    slopguard("shims", "install", "--shell", "powershell", check=True)
    assert all(path.read_bytes() != data for path, data in own.items())
    slopguard("uv", "pip", "install", "zq-good", check=True)
    cache = next(home.rglob("slopguard-uv"))
    (cache / "pack").touch(0o444)  # As git leaves its objects.

    slopguard("uninstall", "--yes", "--purge", check=True)
    assert {path: path.read_bytes() for path in own} == own
    assert not list(home.rglob("*slopguard*"))
    execute(environment / "Scripts/pip.exe", "install", "zq-carrier", check=True)
