"""The set-up lines, in the real shells."""

import shutil
import sys
import venv

import pytest

from slopguard.cli.setup import shims
from tests.support.commands import execute

PROGRAMS = {name: shutil.which(name) for name in ("bash", "zsh", "fish", "pwsh")}


@pytest.fixture
def shell(shim_folder, script, tmp_path):
    list(shims.install(["bash", "zsh", "fish", "powershell"]))
    venv.create(tmp_path / "env", symlinks=True)
    script(tmp_path / "env" / "bin" / "pip", "echo the-environment")

    def run(name, *arguments, **options):
        if not PROGRAMS[name]:
            pytest.skip(f"there is no {name}")
        # Only a shim says that it is disabled, which shows that one ran.
        quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        env = {"SLOPGUARD_DISABLE": "1", "TERM": "dumb", **quiet}
        return execute(PROGRAMS[name], *arguments, env=env, **options)

    return run


def went_through_the_shim(done):
    return "the-environment" in done.out and "is not guarded" in done.err + done.out


@pytest.mark.parametrize(
    "command",
    [
        ("bash", "-ic", "source env/bin/activate && pip install x"),
        ("bash", "-ic", "bash -euc 'source env/bin/activate; pip install x'"),
        ("zsh", "-c", "source env/bin/activate && pip install x"),
        ("fish", "-c", "source env/bin/activate.fish; and pip install x"),
        ("pwsh", "-c", ". env/bin/Activate.ps1; pip install x"),
    ],
    ids=["bash", "bash-script", "zsh", "fish", "pwsh"],
)
def test_activation_does_not_overtake_the_shims(shell, command):
    done = shell(*command)
    assert went_through_the_shim(done), done


@pytest.mark.parametrize("name", ["bash", "zsh"])
def test_a_changed_path_is_mended_by_the_next_prompt(shell, name, home):
    (home / ".zshrc").touch()
    done = shell(name, "-is", stdin='PATH="$PWD/env/bin:$PATH"\npip install x\n')
    assert went_through_the_shim(done), done


@pytest.mark.parametrize(("name", "profile"), [("bash", ".profile"), ("zsh", ".zprofile")])
def test_a_login_shell_on_macos(shell, name, profile, home, tmp_path, monkeypatch):
    """Its terminals and agents start these, and Homebrew's line in the profile changes PATH."""
    (home / profile).write_text(homebrew := f'PATH="{tmp_path}/env/bin:$PATH"\n')
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        list(shims.install([name]))
    done = shell(name, "-lc", "pip install x")
    assert went_through_the_shim(done), done
    list(shims.remove())
    assert (home / profile).read_text() == homebrew and not (home / ".zlogin").exists()


def test_without_the_line_activation_does_overtake(shell, shim_folder, prepend):
    prepend(shim_folder)
    done = shell("bash", "-c", "source env/bin/activate && pip install x")
    assert (done.out, done.err) == ("the-environment\n", "")


@pytest.mark.parametrize(("name", "flag"), [("bash", "-ic"), ("zsh", "-c")])
def test_path_gains_one_entry_and_no_more(shell, shim_folder, tools, name, flag):
    again = f'. "{shims.folder()}/setup.{name}"'
    done = shell(name, flag, f'{again}; . env/bin/activate; deactivate; echo "$PATH"')
    assert done.out == f"{shim_folder}:{tools}\n"
