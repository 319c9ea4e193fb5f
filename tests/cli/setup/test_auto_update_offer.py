import os
import subprocess
import sys

import pytest

from slopguard.store.config.files import user_path
from slopguard.store.config.loading import load_settings

COMMANDS = [("init", "--no-update-data"), ("shims", "install")]
OWN = '\ufeff# Mine.\r\nstrict = true\r\n\r\n# Why.\r\n[rules]\r\nthin   = "warn"'


def write(text):
    user_path().parent.mkdir()
    user_path().write_bytes(text.encode())


@pytest.mark.parametrize("command", COMMANDS)
def test_without_a_terminal_it_is_a_line_or_a_flag(run, command):
    assert "add --auto-update" in run(*command, check=True).out
    assert not user_path().exists()
    run(*command, "--auto-update", check=True)
    assert load_settings().auto_update
    assert "kept auto-update = true" in run(*command, check=True).out


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("typed", "stored"), [("\n", "true"), ("No\n", "false"), ("\x04", None)])
def test_at_a_terminal_it_is_a_question(command, typed, stored):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    os.write(keyboard, typed.encode())
    streams = {"stdin": terminal, "stdout": subprocess.DEVNULL, "stderr": terminal}
    subprocess.run([sys.executable, "-m", "slopguard", *command], timeout=60, check=True, **streams)
    assert b"in the background? [Y/n]" in os.read(keyboard, 65536)
    os.close(keyboard)
    os.close(terminal)
    written = user_path().read_text() if user_path().exists() else None
    assert written == (stored and f"auto-update = {stored}\n")


def test_the_rest_of_the_users_file_is_kept_byte_for_byte(run):
    write(OWN)
    assert "would set" in run("init", "--dry-run", "--auto-update", check=True).out
    assert user_path().read_bytes() == OWN.encode()
    for flag, value in (("--auto-update", "true"), ("--no-auto-update", "false")):
        run("init", "--agent", "claude", flag, check=True)
        assert user_path().read_bytes().decode() == f"\ufeffauto-update = {value}\r\n{OWN[1:]}"


def test_a_broken_file_is_named_and_left(run):
    write("strict = \n")
    for flags, code in (((), 0), (("--auto-update",), 2)):
        done = run("shims", "install", *flags)
        assert (done.code, "slopguard.toml:1: is not valid TOML" in done.err) == (code, True), done
    assert user_path().read_text() == "strict = \n"
