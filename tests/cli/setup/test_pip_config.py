"""The line that `shims install` adds to pip's configuration."""

import json
import shutil
import sys

import pytest

from slopguard.cli.setup import pip_config, shims
from slopguard.cli.setup.checks import State
from slopguard.core.errors import UsageError
from slopguard.core.programs import LAUNCHER
from slopguard.installers.pip.setting import own_python
from slopguard.store.installer_config import pip_options
from tests.support.commands import execute
from tests.support.isolation import use_pip_files


@pytest.fixture
def file(tools, home, monkeypatch):
    use_pip_files(home, monkeypatch)
    return home / ".config" / "pip" / "pip.conf"


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def status():
    return next(each for each in shims.status() if each.subject == pip_config.SUBJECT)


@pytest.mark.parametrize(
    "before",
    [
        None,
        b"",
        b"# only a comment",
        b"[global]",
        b"[global]\ntimeout = 5",
        b"; mine\r\n[global]\r\ntimeout: 5\r\n\r\n# next\r\n[install]\r\nuser = no\r\n",
        b"\xef\xbb\xbf[global]\ntimeout = 5\n",
        b"[install]\nfind-links =\n    /a\n\n    /b\n",
        b"[global]\nfind-links =\n    /a\n# between\n\n    /b\n[list]\nformat = json\n",
        b"[global]\n  timeout = 5\n  [install]\n  user = no\n",
        b"[global]\n# caf\xe9\nPython = /opt/mine/bin/python\ntimeout = 5\n",
        b"[global]\n\n[install]\n",
    ],
)
def test_one_line_is_added_and_taken_out(before, file, home, contents):
    if before is not None:
        put(home / "dotfile", before)
        file.parent.mkdir(parents=True)
        file.symlink_to(home / "dotfile")
    original, options = contents(home), pip_options()
    launcher = str(shims.bin_folder() / LAUNCHER)

    assert f"python = {launcher}" in list(shims.install())[-1]
    aside = {"slopguard-python": options["python"]} if "python" in options else {}
    assert pip_options() == options | aside | {"python": launcher}
    assert own_python([], None, {}) == options.get("python", "")
    assert status().state is State.OK
    after = file.read_bytes()
    kept = [row for row in after.splitlines() if launcher.encode() not in row]
    kept = [row.removeprefix(b"slopguard-") for row in kept]
    assert kept in ((rows := (before or b"").splitlines()), [*rows, b"[global]"])
    assert after.count(b"\r\n") in (0, after.count(b"\n"))
    assert file.is_symlink() == (before is not None)

    assert "already has" in list(shims.install())[-1]
    assert file.read_bytes() == after
    list(shims.remove())
    assert contents(home) == original


def test_what_pip_has_written_since_stays(file, make_venv, run):
    venv = make_venv()
    list(shims.install())
    venv.pip("config", "set", "--user", "global.timeout", "7", check=True)
    run("uninstall", "--yes", check=True)
    assert file.read_text().split() == ["[global]", "timeout", "=", "7"]


@pytest.mark.parametrize("pip", ["old", "current"])
def test_pip_works_with_a_python_of_the_users_and_can_change_it(pip, file, make_venv):
    venv, first, second = make_venv(pip), make_venv(None), make_venv(None)
    put(file, f"[global]\npython = {first.python}\n".encode())
    list(shims.install())
    assert own_python([], None, {}) == str(first.python)
    venv.pip("config", "set", "--user", "global.python", second.python, check=True)
    list(shims.install())
    assert (status().state, own_python([], None, {})) == (State.OK, str(second.python))
    list(shims.remove())
    assert file.read_text().strip() == f"[global]\npython = {second.python}"


def test_a_later_setting_of_the_users_is_kept_behind_the_line(file):
    list(shims.install())
    file.write_text("[global]\npython = /opt/mine\n")  # As `pip config set` leaves it.
    assert status().state is State.FAULT
    list(shims.install())
    assert (status().state, own_python([], None, {})) == (State.OK, "/opt/mine")
    list(shims.remove())
    assert file.read_text() == "[global]\npython = /opt/mine\n"


def test_a_process_without_the_shells_variables_hands_over_too(file, home, contents, monkeypatch):
    before = contents(home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "elsewhere"))
    list(shims.install())
    assert status().state is State.OK
    monkeypatch.delenv("XDG_CONFIG_HOME")
    assert status().state is State.OK
    list(shims.remove())
    assert contents(home) == before


def test_a_broken_file_is_named_and_left(file):
    put(file, b"[global]\ntimeout\n")
    with pytest.raises(UsageError, match=r"pip\.conf:2: "):
        list(shims.install())
    assert file.read_bytes() == b"[global]\ntimeout\n"


def test_an_earlier_release_is_told_to_install_again(file, home, run):
    shims.write_shims(shims.bin_folder()).unlink()
    added = shims.SHELLS["bash"].line(shims.folder()) + "  # slopguard\n"
    (home / ".bashrc").write_text(f"a=1\n{added}")
    (shims.folder() / "edits.json").write_text(json.dumps([[str(home / ".bashrc"), added, []]]))
    shown = run("shims", "status")
    assert (shown.code, "fix: run `slopguard shims install`" in shown.out) == (1, True), shown
    list(shims.install())
    assert status().state is State.OK
    list(shims.remove())
    assert ((home / ".bashrc").read_text(), file.exists()) == ("a=1\n", False)


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("PIP_PYTHON", "setting in PIP_PYTHON overrides"),
        ("PIP_CONFIG_FILE", "PIP_CONFIG_FILE hides"),
        ("VIRTUAL_ENV", "pip.conf overrides"),
    ],
)
def test_status_names_what_overrides_the_line(variable, words, file, tmp_path, monkeypatch):
    list(shims.install())
    put(tmp_path / "pip.conf", b"[global]\npython = /opt/mine\n")
    put(tmp_path / "empty", b"")
    monkeypatch.setenv(variable, str(tmp_path / "empty" if "FILE" in variable else tmp_path))
    assert (status().state, words in status().detail) == (State.FAULT, True)


def test_the_line_goes_even_if_the_record_is_lost(file, run):
    put(file, b"[global]\ntimeout = 5\n")
    list(shims.install())
    shutil.rmtree(shims.folder())
    assert "every pip fails" in status().detail
    run("uninstall", "--yes", check=True)
    assert file.read_bytes() == b"[global]\ntimeout = 5\n"


def test_pip_names_the_line_once_slopguard_has_gone(file, make_venv, tmp_path, monkeypatch):
    venv = make_venv()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "gone"))
        list(shims.install())
    assert status().state is State.WARN
    done = execute(venv.bin / "pip", "list")
    assert (done.code, done.out) == (127, "")
    assert f"delete the line `{file.read_text().splitlines()[-1]}` from {file}" in done.err
