import os
import re
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from slopguard.cli.setup import hooks
from slopguard.cli.setup.checks import State
from slopguard.cli.setup.doctor import check_reference
from slopguard.cli.setup.proof import by_name, prove
from slopguard.core.model import DAY
from slopguard.store.config.loading import load_settings
from slopguard.store.installer_config import pip_user_file
from tests.support.commands import git
from tests.support.environments import INSTALLERS, RUNNERS

RELEASED = {
    ("certifi", "2022.12.7"): (2022, 12, 7),
    ("certifi", "2024.8.30"): (2024, 8, 30),
    ("packaging", "24.2"): (2024, 11, 8),
}


def mirror(index, *, copied=False):
    for (name, version), day in RELEASED.items():
        age = (time.time() - datetime(*day, tzinfo=UTC).timestamp()) / DAY
        index.add(name, version, age_days=3 if copied else age)


@pytest.fixture
def uv(tools):
    for name in ("uv", "uvx"):
        (tools / name).symlink_to(Path(sys.executable).with_name(name))


def test_a_sound_set_up(uv, make_venv, shim_folder, prepend, index, run, home, tmp_path, contents):
    mirror(index)
    venv = make_venv()
    prepend(shim_folder, venv.bin)
    before = contents(home), contents(tmp_path), venv.installed()
    done = run("doctor", env={"VIRTUAL_ENV": venv.path})
    assert done.code == 0, done
    assert done.out.count("blocked the canary, and installed it in the control") == 4
    assert re.search(r"ok +an environment's pip +blocked the canary\n", done.out)
    assert re.search(r"ok +pip from an editor or cron +blocked the canary\n", done.out)
    assert re.search(r"Not guarded\n  warn +uv +when started by its path", done.out)
    assert "known malware goes unseen\n           fix: run `slopguard data update`" in done.out
    assert (contents(home), contents(tmp_path), venv.installed()) == before
    assert set(index.asked()) == {"certifi", "packaging"}


@pytest.mark.parametrize("name", ["poetry", "pdm", "pipenv"])
def test_the_other_installers(name, tools, shim_folder, prepend):
    (tools / name).symlink_to((RUNNERS if name == "pipenv" else INSTALLERS) / name)
    prepend(shim_folder)
    proof = prove(by_name(name))
    assert proof.state is State.OK, proof


def test_pipx_without_uv(tools, shim_folder, prepend, make_venv, monkeypatch):
    monkeypatch.setenv("PIPX_SHARED_LIBS", str(make_venv().path))
    (tools / "pipx").symlink_to(INSTALLERS / "pipx")
    prepend(shim_folder)
    proof = prove(by_name("pipx"))
    assert proof.state is State.OK, proof


def test_a_user_of_an_earlier_release_is_told_to_install_again(
    tools, script, make_venv, shim_folder, prepend, run
):
    pip_user_file().unlink()
    script(tools / "conda", "exit 0")
    prepend(make_venv().bin)
    old = Path(".tox/legacy")
    (old / "lib/python3.8/site-packages/pip-22.0.2.dist-info").mkdir(parents=True)
    script(old / "bin/python", "exit 0")
    prepend(shim_folder)
    done = run("doctor", "--offline", "pip")
    assert (done.code, done.out.count("NOT guarded: it fetched the canary")) == (1, 3), done
    assert "run `slopguard shims install`, even if you have before" in done.out
    assert re.search(r"pip 22.0.2 +in \S+legacy is too old", done.out) and "conda" in done.out


def test_a_setting_that_only_this_shell_has_does_not_count_for_cron(tools, make_venv, prepend, run):
    prepend(make_venv().bin)
    done = run("run", "--", "slopguard", "doctor", "--offline", "pip")
    assert re.search(r"ok +python -m pip +blocked", done.out), done
    assert re.search(r"fault +pip from an editor or cron +NOT guarded", done.out)
    assert done.err.endswith("none refused\n")


def test_a_file_that_hides_the_setting(tools, make_venv, shim_folder, prepend, run):
    prepend(shim_folder, make_venv().bin)
    done = run("doctor", "--offline", "pip", env={"PIP_CONFIG_FILE": os.devnull})
    assert re.search(r"fault +python -m pip +NOT guarded", done.out), done
    assert re.search(r"ok +pip from an editor or cron", done.out)
    assert "PIP_CONFIG_FILE hides your pip configuration" in done.out


def test_an_overtaken_shim(uv, tools, shim_folder, prepend, run):
    prepend(tools, shim_folder)
    done = run("doctor", "--offline", "uv")
    assert done.code == 1
    assert "comes before the shim" in done.out
    assert "NOT guarded: it fetched the canary" in done.out


def test_a_disabled_shim(uv, shim_folder, prepend, monkeypatch):
    prepend(shim_folder)
    monkeypatch.setenv("SLOPGUARD_DISABLE", "1")
    proof = prove(by_name("uv"))
    assert (proof.state, proof.fix) == (State.FAULT, "unset SLOPGUARD_DISABLE")


def test_a_broken_installer_proves_nothing(tools, script, shim_folder, prepend, run):
    script(tools / "pip", "echo broken >&2; exit 1")
    prepend(shim_folder)
    done = run("doctor", "--offline")
    assert done.code == 3
    assert "the control failed (exit 1: broken)" in done.out


@pytest.mark.parametrize(
    ("dates", "copied", "settings", "state", "words"),
    [
        (True, False, "", State.OK, "gives upload dates"),
        (False, False, "", State.WARN, "no upload dates"),
        (True, True, "", State.FAULT, "the day it copied"),
        (True, True, "index-dates = false", State.WARN, "its dates are ignored"),
        (True, False, "index-dates = false", State.WARN, "has true upload dates"),
    ],
)
def test_mirrors(make_index, tmp_path, dates, copied, settings, state, words):
    mirror(make_index(default=True, dates=dates, json_api=dates), copied=copied)
    (tmp_path / "slopguard.toml").write_text(settings)
    found = check_reference(load_settings())
    assert (found.state, words in found.detail) == (state, True), found


def test_an_index_that_is_empty_or_down(index):
    assert check_reference(load_settings()).state is State.FAULT
    index.fail(401)
    assert check_reference(load_settings()).state is State.UNPROVEN


def test_hooks(tmp_path, run):
    git("init", "-q")
    assert hooks.check(tmp_path).fix == "run `slopguard init`"
    run("init", check=True)
    assert hooks.check(tmp_path).state is State.OK
    git("config", "core.hooksPath", "elsewhere")
    assert hooks.check(tmp_path).fix == "run `pre-commit install`"
