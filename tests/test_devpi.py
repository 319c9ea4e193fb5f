"""A real devpi, set up as its manual says, that mirrors the loopback index."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from slopguard.store.config.files import user_path
from tests.cli.setup.test_doctor import mirror as add_calendars
from tests.support.commands import execute
from tests.support.index import FakeIndex
from tests.support.isolation import use_pip_files

DEVPI = Path(sys.prefix, "devpi", "bin")
SQUAT, REMOVED = "quillwort-ferns", "quillwort-moss"


@pytest.fixture(scope="module")
def public():
    with FakeIndex() as index:
        add_calendars(index)
        index.add_established("requests")
        index.add("requests", "2.0", age_days=1)
        index.add(SQUAT, age_days=20)
        index.add_established(REMOVED)
        yield index


@pytest.fixture(scope="module")
def devpi(public, tmp_path_factory):
    """The short address of the index `root/pypi`."""
    folder = tmp_path_factory.mktemp("devpi") / "server"
    execute(DEVPI / "devpi-init", "--serverdir", folder, "--no-root-pypi", check=True)
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
    command = [DEVPI / "devpi-server", "--serverdir", folder, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            address = f"http://127.0.0.1:{port}/root/pypi"
            create_mirror(address, public.url, server)
            yield f"{address}/"
        finally:
            server.terminate()


def create_mirror(address, upstream, server):
    settings = {"type": "mirror", "mirror_url": upstream}
    while server.poll() is None:
        try:
            reply = httpx.put(address, json=settings, auth=("root", ""), timeout=60)
        except httpx.ConnectError:
            time.sleep(0.2)
        else:
            reply.raise_for_status()
            return
    pytest.fail("devpi-server did not start")


@pytest.fixture
def behind(monkeypatch, make_venv):
    """Points pip at an address, with no setting of slopguard's own."""

    def behind(address):
        monkeypatch.delenv("SLOPGUARD_INDEX_URL", raising=False)
        monkeypatch.setenv("PIP_INDEX_URL", address)
        return make_venv()

    return behind


@pytest.mark.parametrize("suffix", ["", "+simple/"])
@pytest.mark.sample(1)
def test_scan_and_install_without_dates(devpi, behind, run, tmp_path, suffix):
    venv = behind(devpi + suffix)
    (tmp_path / "requirements.txt").write_text(f"requests\n{SQUAT}\nreqeusts\n")
    for options in ([], ["--index-url", devpi + suffix]):
        result = run("scan", "--format", "json", *options)
        found = [result.rules(name) for name in ("requests", SQUAT, "reqeusts")]
        assert found == [set(), {"age-unknown"}, {"not-found"}]
        assert any("For real dates" in note for note in result.json["notes"])
    assert run("pip", "install", "reqeusts", env=venv.env).code == 1
    assert run("pip", "install", SQUAT, env=venv.env).code == 3
    assert run("pip", "install", "requests", env=venv.env).code == 0
    assert venv.installed() == {"requests": "2.0"}


def test_doctor_passes_and_names_the_step(devpi, behind, run, home, monkeypatch):
    venv = behind(devpi)
    use_pip_files(home, monkeypatch)
    programs = os.pathsep.join([str(venv.bin), os.defpath])
    assert run("shims", "install", "--found-only", env=venv.env | {"PATH": programs}).code == 0
    shims = Path(os.environ["SLOPGUARD_HOME"], "shims", "bin")
    result = run("doctor", env=venv.env | {"PATH": f"{shims}{os.pathsep}{programs}"})
    assert result.code == 0, str(result)
    assert "no upload dates" in result.out
    assert "index-url" in result.out


def test_one_setting_brings_real_dates_and_the_cooldown(public, devpi, behind, run):
    venv = behind(devpi)
    venv.pip("download", REMOVED, check=True)
    public.remove(REMOVED)
    user_path().parent.mkdir(parents=True, exist_ok=True)
    user_path().write_text(f'index-url = "{public.url}"\n')
    result = run("check", "--format", "json", "requests", SQUAT, REMOVED)
    assert result.rules("requests") == set()
    assert "new-project" in result.rules(SQUAT)
    assert result.rules(REMOVED) == {"mirror-only"}
    result = run("pip", "install", "requests", env=venv.env)
    assert (result.code, venv.installed()) == (0, {"requests": "1.0"}), str(result)


def test_a_wrong_path_that_is_not_devpis_is_no_proof_of_absence(public, run):
    result = run("check", "requests", SQUAT, "--index-url", f"{public.base}/some/path/")
    assert result.code == 3
    assert "should end in /simple/" in result.out
