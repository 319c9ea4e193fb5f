"""One headline for a name, advice that leads somewhere, and the gate's last words."""

import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def projects(index):
    for name in ("requests", "scikit-learn"):
        index.add_established(name)
    index.add("reqeusts", age_days=5, owners=["mallory"])


def test_one_name_has_one_headline_and_json_has_every_finding(run, index):
    index.add("elmroot", age_days=800, requires=["reqeusts"], owners=["ann", "bob"])
    text = run("check", "reqeusts", "elmroot").out
    loud = [line for line in text.splitlines() if line.startswith(("block", "warn"))]
    assert loud[:-1] == ["block: reqeusts is 5 days old and looks like requests"]
    for line in (
        "lookalike: ",
        "new-project: ",
        "thin: ",
        "owners: mallory",
        "required by: elmroot",
    ):
        assert f"   = {line}" in text
    assert f"= page: {index.url}reqeusts/" in text
    rules = run("check", "reqeusts", "--format", "json").rules("reqeusts")
    assert rules == {"lookalike", "new-project", "thin"}


def test_a_finding_at_another_place_says_where(run, index):
    index.add("requests", "0.9", age_days=300, yanked=True)
    Path("requirements.txt").write_text("requests==9\nrequests==0.9\n")
    assert "(at requirements.txt:2:1)" in run("scan").out


def test_the_advised_command_mends_the_file(run):
    Path("deps").mkdir()
    Path("deps/requirements.txt").write_text("sklearn\n")
    advice = next(line for line in run("scan").out.splitlines() if "= next" in line)
    run(*advice.split("`")[1].split()[1:], "--yes", check=True)
    assert Path("deps/requirements.txt").read_text() == "scikit-learn\n"


def test_a_refusal_ends_with_what_was_refused_and_the_command_to_run(run, make_venv):
    result = run("pip", "install", "-U", "sklearn>=1", env=make_venv().env)
    assert result.err.splitlines()[-2:] == [
        "slopguard: refused: no file of a blocked project was fetched (sklearn)",
        "slopguard: next: run `slopguard pip install -U 'scikit-learn>=1'`",
    ]


def test_a_refusal_has_one_next_step_and_says_nothing_twice(run, index):
    index.add("zq-young")
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": sys.executable}
    said = run("uv", "pip", "install", "--target=out", "reqeusts", "zq-young", env=env).err
    assert said.splitlines()[-2:] == [
        "slopguard: next: if you meant requests, run "
        "`slopguard uv pip install --target=out requests zq-young`",
        'slopguard: help: if you do mean reqeusts, run `slopguard allow reqeusts --reason "..."`',
    ]
    assert [said.count(each) for each in ("next:", "allow reqeusts", "explain zq-young")] == [1] * 3


def test_the_gate_speaks_of_old_data_once_a_day(run, make_venv, home):
    venv = make_venv()

    def remarks():
        return "data update" in run("pip", "install", "requests", env=venv.env, check=True).err

    assert [remarks(), remarks()] == [True, False]
    assert "data update" in run("check", "requests").out
    os.utime(home / "slopguard/remarked", (0, 0))
    assert remarks()
