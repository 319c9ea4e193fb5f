import os
import shutil
import sys
from pathlib import Path

import pytest

from slopguard.cli.setup import shims
from slopguard.store.config.files import user_path
from slopguard.store.installer_config import pip_user_file
from tests.support.isolation import use_pip_files


@pytest.fixture
def tools(tmp_path_factory, monkeypatch):
    """The only folder on PATH: a few system programs, and no installer."""
    folder = tmp_path_factory.mktemp("tools")
    for name in ("git", "sh", "bash", "env", "uname", "basename", "dirname", "realpath", "sed"):
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    (folder / "slopguard").symlink_to(Path(sys.executable).with_name("slopguard"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def prepend(tools, monkeypatch):
    def put(*folders):
        monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))

    return put


@pytest.fixture
def shim_folder(tools, home, monkeypatch):
    monkeypatch.setenv("SLOPGUARD_HOME", str(home / "it's a [folder]"))
    use_pip_files(home, monkeypatch)
    list(shims.install())
    return shims.bin_folder()


@pytest.fixture(scope="session")
def script():
    def write(path, body):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture(scope="session")
def contents():
    return lambda top: {path: path.is_file() and path.read_bytes() for path in top.rglob("*")}


@pytest.fixture
def projects(index, home, tmp_path, monkeypatch):
    """`ordinary` is sound. So is `carrier`, but it requires a blocked sdist, which writes `built`.

    The settings are in the home folder, for programs that pass on few variables.
    """
    index.add_established("ordinary")
    index.add_established("carrier", requires=["stand-in"])
    index.built = tmp_path / "built"
    index.add("stand-in", age_days=1, marker=index.built)
    monkeypatch.delenv("SLOPGUARD_HOME")
    use_pip_files(home, monkeypatch)
    for path, text in {
        user_path(): f'index-url = "{index.url}"\nauto-update = false\n',
        pip_user_file(): f"[global]\nindex-url = {index.url}\ndisable-pip-version-check = 1\n",
    }.items():
        path.parent.mkdir(parents=True)
        path.write_text(text)
    return index
