"""What surrounds the installer: the first check, local folders, the ledger, and faults."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from slopguard.cli.main import run as run_here
from slopguard.core.errors import EXIT_BUG
from slopguard.gate.backup import Backup
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.installers.arguments import requested
from slopguard.installers.call import this_process
from slopguard.installers.local_files import LocalFiles
from slopguard.installers.pip.plan import PipPlan
from tests.support.distributions import Distribution
from tests.support.server import Response

SQUAT = "zorblat-kit"


@pytest.fixture
def venv(make_venv):
    return make_venv()


@pytest.fixture
def pip(index, run, venv):
    index.add(SQUAT, age_days=2)
    index.add_established("needs-it", requires=[SQUAT])
    index.add_established("harmless")
    return lambda *args, env=None: run("pip", *args, env=venv.env | (env or {}))


@pytest.fixture
def pip_here(pip, venv, monkeypatch):
    """In this process, so that a fault can be put into the gate."""
    monkeypatch.setenv("VIRTUAL_ENV", str(venv.path))
    return lambda *args: run_here(["pip", *args])


@pytest.mark.parametrize(
    ("requirement", "certain", "checked_by_the_hook"),
    [
        ("a", True, True),
        (f"a; sys_platform == '{sys.platform}'", True, True),
        (f"a>1 ; sys_platform != '{sys.platform}'", False, False),
        ("a; python_version >= '3'", False, True),
        ("a @ git+https://code.test/a;b ; python_version >= '3'", True, True),
        ("a @ git+https://code.test/a ; os_name == 'none'", False, False),
    ],
)
def test_what_a_marker_makes_of_a_requirement(requirement, certain, checked_by_the_hook):
    request = requested(this_process("pip", ["install", requirement], os.environ))
    assert bool(request.certain.mentions) is certain
    assert bool(request.inventory.mentions) is checked_by_the_hook


def test_a_marker_leaves_the_requirement_to_the_proxy(index, pip, tmp_path):
    (tmp_path / "r.txt").write_text("harmless\nonly-elsewhere; sys_platform == 'other'\n")
    assert pip("install", "-r", "r.txt").code == 0
    result = pip("install", f"{SQUAT}; python_version >= '3'")
    assert (result.code, index.downloads(SQUAT)) == (1, [])
    assert "no file of a blocked project was fetched" in result.err


def test_an_unneeded_local_file_stops_nothing(index, pip, venv, tmp_path):
    links = tmp_path / "links"
    Distribution("acme-core", requires=["acme-base", "harmless"]).write(links)
    Distribution("acme-base").write(links)
    Distribution(SQUAT, "2.0").write(links)
    env = {"PIP_FIND_LINKS": links}
    result = pip("install", "acme-core", env=env)
    assert (result.code, len(venv.installed())) == (0, 3), str(result)
    assert SQUAT not in index.asked() and not result.found("warn")


def test_a_local_file_is_reached_through_an_installed_project(pip, venv, tmp_path):
    Distribution(SQUAT).write(tmp_path / "links")
    assert venv.pip("install", "--no-deps", "needs-it").code == 0
    result = pip("install", "-f", "links", "needs-it")
    assert (result.code, set(venv.installed())) == (1, {"needs-it"}), str(result)


def test_an_sdist_may_reach_any_local_file(tmp_path):
    Distribution("a", requires=["B.b; extra == 'x'"]).write(tmp_path)
    Distribution("b-b", requires=["a", "remote"]).write(tmp_path)
    Distribution("c", sdist=True).write(tmp_path)

    def reached(name, *extras):
        local_files = LocalFiles()
        local_files.add(tmp_path)
        local_files.want(name, "", extras, likely=True)
        return {each.name for each in local_files.pending()}

    assert (reached("a"), reached("a", "x")) == ({"a"}, {"a", "b-b"})
    assert reached("c") == {"a", "b-b", "c"}


@pytest.mark.parametrize("subcommand", ["download", "wheel", "lock"])
@pytest.mark.sample(1)
def test_other_subcommands_that_fetch(index, pip, venv, tmp_path, subcommand):
    assert (pip(subcommand, "needs-it").code, index.downloads(SQUAT)) == (1, [])
    assert pip(subcommand, "harmless").code == 0
    (written,) = tmp_path.iterdir()
    guarded = written.read_bytes()
    if subcommand == "lock":
        assert venv.pip("lock", "harmless").code == 0
        assert written.read_bytes() == guarded
    else:
        assert guarded == Distribution("harmless").build()


def test_two_at_once(pip, tmp_path):
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda n: pip("install", "--target", n, n), ["harmless", "needs-it"])
        assert [result.code for result in results] == [0, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["harmless"]


def test_a_guarded_call_inside_a_build(make_index, run, venv, tmp_path):
    index = make_index(default=True, tls=True)
    index.add(SQUAT, age_days=2)
    assert run("allow", SQUAT, "--reason", "ours").code == 0
    inner = [sys.executable, "-m", "slopguard", "pip", "download", "-d", str(tmp_path), SQUAT]
    wheel = Distribution("app").write(tmp_path / "app")
    (tmp_path / "app/pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (tmp_path / "app/backend.py").write_text(
        "import shutil, subprocess\n"
        "def build_wheel(folder, *_):\n"
        f"    subprocess.run({inner!r}, check=True, cwd=folder)\n"
        f"    shutil.copy({wheel.name!r}, folder)\n"
        f"    return {wheel.name!r}\n"
    )
    result = run("pip", "install", "--no-build-isolation", "./app", env=venv.env)
    assert (result.code, venv.installed()) == (0, {"app": "1.0"}), str(result)
    assert list(tmp_path.glob("zorblat*.whl"))


@pytest.mark.usefixtures("no_whole_readings")
def test_if_the_gate_fails_the_install_fails(index, pip_here, venv, monkeypatch):
    monkeypatch.setattr(ProxyAdmission, "refusal", lambda *_: 1 / 0)
    assert pip_here("install", "harmless") == EXIT_BUG
    assert not (venv.installed() or index.downloads("harmless"))


def test_a_failed_eviction_refuses(pip_here, home, monkeypatch, capfd):
    ledger = PipPlan(["pip"], this_process("pip", ["install"], os.environ)).cache.with_suffix(
        ".ledger"
    )
    ledger.mkdir(parents=True)
    (ledger / f"{SQUAT}@1.0@public").touch()
    monkeypatch.setattr(PipPlan, "evict", lambda *_: os.rmdir(home))
    assert pip_here("install", "harmless") == 3
    assert "cannot tidy the guarded cache" in capfd.readouterr().err


def test_a_project_quarantined_since_it_was_cached(index, pip):
    index.add_established("needs-built", requires=["built"])
    index.add_established("built", sdist=True)
    assert pip("wheel", "--no-build-isolation", "needs-built").code == 0
    usual = index.serve

    def quarantined(request):
        """With its files still listed, as on a mirror that lags."""
        response = usual(request)
        if request.path == "/simple/built/" and response.status == 200:
            response.body = response.body.replace('"active"', '"quarantined"')
        return response

    index.add("built", "0.0.3")  # Changes the page's ETag.
    index.handler = quarantined
    result = pip("wheel", "needs-built")
    assert result.code == 1 and result.found("block", "quarantined"), str(result)


def test_the_last_word_does_not_claim_too_much(index, pip):
    name = {"Content-Disposition": "attachment; filename=zorblat_kit-1.0.tar.gz"}
    index.handler = lambda request: Response(200, "x", name) if request.path == "/blob" else None
    result = pip("install", f"{index.base}/blob")
    assert result.code == 1 and "refused: the blocked files were withheld" in result.err


def test_files_are_put_back_after_an_interruption(tmp_path):
    manifest, lock = tmp_path / "pyproject.toml", tmp_path / "uv.lock"
    manifest.write_text("before")
    with pytest.raises(KeyboardInterrupt), Backup([manifest, lock], print):
        manifest.write_text("after")
        lock.write_text("new")
        raise KeyboardInterrupt
    assert (manifest.read_text(), lock.exists()) == ("before", False)
