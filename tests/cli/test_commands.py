import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from slopguard.cli import main
from slopguard.session import scanning
from slopguard.store.disk import cache_dir


def test_allow_unblocks_a_new_project(run, index):
    index.add("zq-widget")
    assert run("check", "-", stdin="# wanted\nzq-widget\n").code == 1
    assert run("allow", "zq-widget", "--reason", "ours").code == 0
    assert run("check", "zq-widget", "--format", "json", "--output", "out.json").code == 0
    assert json.loads(Path("out.json").read_text())["summary"]["approved"] == 1
    assert "1 found" in run("cache", "info").out
    run("cache", "clear")
    assert "0 found" in run("cache", "info").out


@pytest.mark.skipif(os.name == "nt", reason="needs a broken pipe")
@pytest.mark.parametrize("option", ["--help", "--version"])
def test_a_closed_pipe_does_not_read_as_a_block(option):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-P", "-m", "slopguard", option]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_allow_writes_nothing_without_an_answer(run):
    result = run("allow", "zq-widget", "--reason", "ours", env={"SLOPGUARD_OFFLINE": "1"})
    assert result.code == 3
    assert not Path("slopguard.toml").exists()


def test_a_cached_scan_to_an_ascii_pipe_names_the_list_and_loads_no_rich(run, index):
    Path("addon.py").write_text("import sublime_plugin  # 漢\n", encoding="utf-8")
    run("scan")
    result = run("scan", env={"PYTHONIOENCODING": "ascii", "PYTHONPROFILEIMPORTTIME": "1"})
    assert (result.code, result.found("warn", "unknown-import")) == (0, 1)
    assert 'allowlists = ["sublime"]' in result.out
    loaded = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "slopguard.engine.check" in loaded
    assert not loaded & {"rich", "httpx", "tomlkit", "sqlite_utils"}


def test_a_redirected_report_is_utf_8_in_a_legacy_locale(run, index):
    Path("Łódź.py").write_text("import zq_nowhere\n")
    assert "Łódź.py" in run("scan", env={"PYTHONIOENCODING": "cp1252"}).out


def test_explain_sets_the_suspect_beside_its_target(run, index):
    index.add_established("requests")
    index.add("reqeusts", owners=["[/bold]"])
    result = run("explain", "reqeusts")
    assert result.code == 1
    assert "[/bold]" in result.out
    assert run("explain", "reqeusts", "--format", "json").json["resembles"]["name"] == "requests"


def test_errors_become_exit_codes(monkeypatch, capsys):
    def fail(*_args, **_options):
        raise error

    monkeypatch.setattr(scanning, "scan", fail)
    assert main.run(["scan", "--format", "yaml"]) == 2
    error = KeyboardInterrupt()
    assert main.run(["scan"]) == 130
    error = RuntimeError("https://u:hunter2@x.test/")
    assert main.run(["scan"]) == 70
    log = (cache_dir() / "crash.log").read_text()
    assert "RuntimeError" in log
    assert "hunter2" not in log + capsys.readouterr().err


def test_names_that_share_one_outage_are_reported_once(run):
    result = run("check", "--offline", "zq-one", "zq-two", "zq-three")
    assert result.code == 3
    assert result.out.count("[unreachable]") == 1
    assert "zq-one, zq-three, zq-two" in result.out
