"""A user whose name has a space and accents, with a project on another drive if there is one."""

import os
import shutil
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from tests.support.commands import execute
from tests.support.isolation import CHECKOUT, SITE, home_variables

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture(autouse=True)
def home(isolated_session, tmp_path_factory, monkeypatch):
    """Neither of Western Europe's code pages has the last letter."""
    folder = tmp_path_factory.mktemp("user") / "José Nuñeź"
    folder.mkdir()
    for name, value in home_variables(folder).items():
        monkeypatch.setenv(name, value)
    for name in ("SLOPGUARD_HOME", "PIP_CONFIG_FILE", "UV_OFFLINE"):
        monkeypatch.delenv(name)
    return folder


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    is_apart = CHECKOUT.drive.lower() != tmp_path.drive.lower()
    folder = Path(tempfile.mkdtemp(prefix="café ", dir=CHECKOUT.anchor if is_apart else tmp_path))
    monkeypatch.chdir(folder)
    yield folder
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def index(index, monkeypatch):
    """`good` is fine. So is `carrier`, but it requires a new project: only the proxy sees that."""
    index.add_established("zq-good")
    index.add_established("zq-carrier", requires=["zq-stand-in"])
    index.add("zq-stand-in", age_days=1)
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    return index


@pytest.fixture(scope="session")
def slopguard():
    """The installed program, as a user starts it."""
    program = Path(sysconfig.get_path("scripts"), "slopguard.exe")
    return lambda *arguments, **options: execute(program, *arguments, **options)


@pytest.fixture(scope="session")
def shared_environment(tmp_path_factory):
    """With a copy of this Python's pip, since ensurepip's is older and slow to install."""
    import pip
    from distlib.scripts import ScriptMaker

    path = tmp_path_factory.mktemp("venv") / "Zoë's env"
    venv.create(path)
    site, source = path / "Lib/site-packages", Path(pip.__file__).parent
    for folder in (source, *source.parent.glob("pip-*.dist-info")):
        shutil.copytree(folder, site / folder.name)
    (site / "loopback_only.pth").write_text(
        f"import sys; sys.path.append({str(SITE)!a}); import loopback_only\n"
    )
    maker = ScriptMaker(None, str(path / "Scripts"))
    maker.executable = f'"{path}\\Scripts\\python.exe"'
    maker.variants = {""}
    maker.make("pip = pip._internal.cli.main:main")
    return path


@pytest.fixture
def environment(shared_environment, monkeypatch):
    """An active environment that holds only pip."""
    scripts = shared_environment / "Scripts"
    monkeypatch.setenv("VIRTUAL_ENV", str(shared_environment))
    monkeypatch.setenv("PATH", str(scripts), prepend=os.pathsep)
    yield shared_environment
    for path in shared_environment.glob("Lib/site-packages/zq*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def shims(slopguard, environment, home, monkeypatch):
    slopguard("shims", "install", check=True)
    folder = home / "AppData/Local/slopguard/shims/bin"
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return folder
