import json
import re

import pytest

import slopguard
from slopguard.core import log
from tests.agents.hooking import reply_in

DEBUG = {"SLOPGUARD_LOG": "debug"}
PASSWORD = "hunter2/@x"


@pytest.fixture
def index(make_index):
    index = make_index(default=True, password=PASSWORD)
    index.add_established("flask")
    return index


@pytest.fixture
def switched_on(monkeypatch):
    monkeypatch.setenv("SLOPGUARD_LOG", "debug")
    yield
    monkeypatch.delenv("SLOPGUARD_LOG")
    log.start()


def test_requests_cache_hits_and_decisions(run, index):
    arguments = ["check", "flask", "reqeusts", "--format", "json"]
    first, second = run(*arguments, env=DEBUG), run(*arguments, env=DEBUG)

    assert re.search(rf"request GET {index.url}reqeusts/: 404 in \d+ ms", first.err)
    assert first.err.count(" request ") == len(index.requests)
    assert "cache hit" not in first.err
    assert f"cache hit: project flask on {index.url}" in second.err
    for result in first, second:
        assert result.json["verdict"] == "block"
        assert "decision on flask: pass (unpinned set aside)" in result.err
        assert "decision on reqeusts: block (not-found" in result.err
        assert "hunter2" not in result.err
    assert run(*arguments).err == ""


def test_a_request_that_fails_says_why(run):
    assert re.search(
        r"request GET \S+: could not be reached", run("check", "zq-one", env=DEBUG).err
    )


def test_the_gate_logs_what_it_admits_and_refuses(run, index, make_venv):
    index.add("zq-fresh")
    index.add_established("topmost", requires=["zq-fresh"])
    result = run("pip", "install", "topmost", env=DEBUG | make_venv().env)
    assert result.code == 1
    assert re.search(r"gate admits \S+/topmost-1.0", result.err)
    assert re.search(r"request GET \S+/topmost-1.0\S+: 200 in", result.err)
    assert re.search(r"gate refuses \S+zq.fresh", result.err)
    assert "hunter2" not in result.err


def test_the_api_logs_too(index, switched_on, capsys):
    slopguard.check("flask")
    assert "decision on flask" in capsys.readouterr().err


def test_credentials_and_control_codes_never_reach_the_log(switched_on, capsys):
    log.start()
    log.debug("asked %s", "https://me:hunter2@index.test/a?token=hunter3&page=2 \x1b[2J\n##[error]")
    (line,) = capsys.readouterr().err.splitlines()
    assert "https://****@index.test/a?token=****&page=2" in line
    assert not re.search(r"\x1b|##\[", line)


def test_a_bad_value_is_an_error(run, monkeypatch):
    monkeypatch.setenv("SLOPGUARD_LOG", "verbose")
    result = run("check", "flask")
    assert result.code == 2
    assert "SLOPGUARD_LOG: expected debug or nothing, found 'verbose'" in result.err
    with pytest.raises(slopguard.UsageError, match="SLOPGUARD_LOG"):
        slopguard.check("flask")


@pytest.mark.parametrize(
    ("value", "said"), [("debug", "decision on reqeusts"), ("1", "SLOPGUARD_LOG: expected")]
)
def test_the_hook_answers_whatever_the_value(run, index, value, said):
    event = {"tool_name": "Bash", "tool_input": {"command": "pip install reqeusts"}}
    result = run("hook", "claude", stdin=json.dumps(event), env={"SLOPGUARD_LOG": value})
    assert result.code == 0
    assert reply_in(result.json).decision == "deny"
    assert said in result.err
