"""`--output` loses no input and no earlier report."""

import json
import os
import sys
from pathlib import Path

import pytest

from slopguard.cli.main import run as main
from slopguard.report import REPORT_FORMATS
from tests.collect.tree.layout import repository
from tests.support.commands import execute

FILES = {
    "requirements.txt": "ghostlib\n-r more/extra.list\n",
    "more/extra.list": "phantomlib\n",
    "app.py": "import ghostlib\n",
    "pkg/__init__.py": "",
    "README.md": "Run `pip install ghostlib`.\n",
    "shared/linked": '[project]\ndependencies = ["ghostlib"]\n',
    "slopguard.toml": 'deny-lists = ["denied"]\n',
    "denied": "evil-ghost\n",
    "slopguard-baseline.json": '{"version": 1, "accepted": []}',
    "pasted": "ghostlib\n",
    "list.json": '[{"name": "ghostlib", "version": "1.0"}]',
    "targets": "pkg\n--audit list.json\n",
    "env/site-packages/a-1.dist-info/METADATA": "Name: a\nVersion: 1\n",
}
SLOPGUARD = f"{sys.executable} -P -m slopguard"


@pytest.fixture(autouse=True)
def project(index):
    repository(FILES)
    Path("link.txt").symlink_to("requirements.txt")
    Path("pyproject.toml").symlink_to("shared/linked")


def assert_nothing_lost():
    assert {name: Path(name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize(
    "command",
    [
        *(f"scan -o {name}" for name in list(FILES)[:9]),
        "scan -o link.txt",
        "scan -o pyproject.toml",
        "scan -o more/../requirements.txt",
        "scan app.py -o requirements.txt",
        "scan pasted -o ./pasted",
        "scan - -o pasted < pasted",
        "scan --write-baseline --baseline new.json -o new.json",
        "check - -o pasted < pasted",
        "check ghostlib -o requirements.txt",
        "explain ghostlib -o requirements.txt",
        "audit list.json -o list.json",
        "audit list.json --find ghostlib -o list.json",
        "audit env -o env/site-packages/a-1.dist-info/METADATA",
        "watch targets -o targets",
        "watch targets -o list.json",
        "watch . -o README.md",
    ],
)
@pytest.mark.sample(9)
def test_an_input_is_not_overwritten(command, index):
    result = execute("sh", "-c", f"{SLOPGUARD} {command}")
    assert (result.code, "will not write a report over it" in result.err) == (2, True), result
    assert not index.requests
    assert_nothing_lost()


@pytest.mark.parametrize("name", ["requirements.txt", "link.txt", "list.json"])
def test_a_baseline_replaces_no_other_file(run, name):
    assert run("scan", "--write-baseline", "--baseline", name).code == 2
    assert run("audit", "list.json", "--write-baseline", "--baseline", name).code == 2
    assert_nothing_lost()


def test_a_hard_link_keeps_its_other_name(run):
    os.link("more/extra.list", "out")
    assert run("scan", "-o", "out").code == 1
    assert_nothing_lost()


@pytest.mark.parametrize("command", [["scan"], ["watch", "."]])
@pytest.mark.sample(1)
def test_earlier_reports_are_replaced_whatever_their_name(run, command):
    for format in (*REPORT_FORMATS, "text"):
        result = run(*command, "--format", format, "-o", "report.md")
        assert (result.code in (0, 1), result.err) == (True, ""), format


def test_another_file_is_replaced_through_its_link_and_keeps_its_mode(run):
    Path("old").write_text("old")
    Path("old").chmod(0o640)
    Path("latest").symlink_to("old")
    assert run("scan", "--format", "json", "-o", "latest").code == 1
    assert json.loads(Path("old").read_text())["verdict"] == "block"
    assert (Path("latest").is_symlink(), Path("old").stat().st_mode & 0o777) == (True, 0o640)


def test_a_report_that_fails_leaves_the_earlier_one(monkeypatch):
    def fail(report, stream, **_):
        stream.write("half")
        raise RuntimeError

    Path("out").write_text("earlier")
    monkeypatch.setattr("slopguard.report.html.write_html", fail)
    assert main(["scan", "--format", "html", "-o", "out"]) == 70
    assert Path("out").read_text() == "earlier"


def test_a_full_disk_leaves_the_earlier_report():
    Path("out").write_text("earlier")
    before = set(os.listdir())
    result = execute("sh", "-c", f"ulimit -f 2; {SLOPGUARD} scan --format html -o out")
    assert (result.code, "out: cannot be written" in result.err) == (3, True), result
    assert (Path("out").read_text(), set(os.listdir())) == ("earlier", before)


@pytest.mark.parametrize(
    "script",
    [
        "{} -o /dev/stdout",
        "echo first > log; {} -o /dev/stdout >> log; grep -q first log && tail -n +2 log",
        "{} -o /dev/fd/3 3> log; cat log",
        "{} -o >(cat)",
        "mkfifo pipe; cat pipe & {} -o pipe; wait",
    ],
)
def test_streams_are_written_to(script):
    result = execute("bash", "-c", script.format(f"{SLOPGUARD} scan --format json"))
    assert result.json["verdict"] == "block"
