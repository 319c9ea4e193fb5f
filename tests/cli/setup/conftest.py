import os
import shutil
import sys
from pathlib import Path

import pytest

from slopguard.cli.setup import shims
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
