import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import slopguard
from tests.support.commands import execute


def verdicts(report):
    return {package.name: package.verdict for package in report.packages}


def test_each_function_returns_the_report(index, run):
    index.add_established("requests")
    Path("app.py").write_text("import requests, reqeusts\n")
    expected = {"requests": "pass", "reqeusts": "block"}
    assert verdicts(slopguard.check(iter(["requests>=1", "reqeusts"]))) == expected
    assert verdicts(slopguard.scan(Path("app.py"))) == verdicts(slopguard.scan()) == expected
    assert verdicts(slopguard.scan_text("pip install requests reqeusts")) == expected
    assert slopguard.to_dict(slopguard.scan(["app.py"])) == run("scan", "--format=json").json


def test_one_string_is_one_requirement_and_no_path_is_no_scan():
    Path("app.py").write_text("import reqeusts\n")
    assert verdicts(slopguard.check("quillwort", offline=True)) == {"quillwort": "unverified"}
    assert slopguard.scan([]).packages == ()
    with pytest.raises(slopguard.UsageError, match="no such file"):
        slopguard.scan("missing.py")


def test_a_coding_line_cannot_garble_text():
    report = slopguard.scan_text("# coding: utf-16\nimport quillwort\n", offline=True)
    assert list(verdicts(report)) == ["quillwort"]


def test_from_threads_and_inside_an_event_loop(index):
    names = [f"quillwort-ferns{number}x" for number in range(16)]
    for name in names[::2]:
        index.add_established(name)

    async def inside(name):
        return slopguard.check(name)

    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda name: asyncio.run(inside(name)), names))
    assert [report.verdict for report in reports] == ["pass", "block"] * 8
    assert not any("cannot be" in note for report in reports for note in report.notes)


def test_every_public_name_loads_and_none_at_import():
    assert all(getattr(slopguard, name).__name__ == name for name in slopguard.__all__)
    code = "import sys, slopguard; print([m for m in sys.modules if 'slopguard' in m])"
    assert execute(sys.executable, "-c", code).out == "['slopguard']\n"
