import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from slopguard.store.history import History
from slopguard.store.install_log import InstallLog
from tests.agents.hooking import event_for, reply_in, shell, stock, tool
from tests.support.server import Response, Server


@pytest.fixture(autouse=True)
def stocked(index):
    stock(index)


def logged():
    return [(e.name, e.version, e.verdict, e.source) for e in InstallLog(History()).find(90)]


def test_commands_and_edits_are_logged():
    shell("ls")
    assert not History().path.exists()
    shell("API_TOKEN=hunter2 pip install flask")
    shell("pip install flask ghostlib")
    tool("Write", file_path="requirements.txt", content="tidewater-sync\n")
    assert logged() == [
        ("tidewater-sync", "1.0", "block", "hook"),
        ("ghostlib", "", "block", "hook"),
        ("flask", "1.0", "pass", "hook"),
    ]
    commands = [each.command for each in InstallLog(History()).find(90)]
    assert commands == ["edit requirements.txt", "pip install flask ghostlib", "pip install flask"]


def test_a_command_that_only_runs_is_logged_once_a_day():
    Path("pyproject.toml").write_text('[project]\nname="a"\nversion="1"\ndependencies=["flask"]\n')
    shell("uv run pytest")
    shell("uv run pytest -x")
    assert logged() == [("flask", "1.0", "pass", "hook")]
    shell("uv sync")
    assert len(logged()) == 2


def test_a_log_that_cannot_be_written_changes_no_answer(capfd):
    shell("pip install flask")
    with closing(sqlite3.connect(History().path)) as db:
        db.execute("CREATE TRIGGER t BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'full'); END")
    assert shell("pip install flask").decision == "neutral"
    assert "this run is not in the log" in capfd.readouterr().err


def test_a_server_that_takes_no_events_in_time_costs_no_answer(run):
    def respond(request):
        if request.method == "POST":
            time.sleep(30)
        return Response(200, '{"policy": {}}', {"Content-Type": "application/json"})

    event = json.dumps(event_for("Bash", {"command": "pip install ghostlib"}))
    with Server(respond) as server:
        env = {"SLOPGUARD_SERVER_URL": server.base, "SLOPGUARD_TOKEN": "t"}
        result = run("hook", "claude", stdin=event, env=env)
    assert "ghostlib" in reply_in(result.json).reason
    assert "did not answer in time; 1 event will be sent later" in result.err


@pytest.mark.parametrize("rest", ["create me --role admin", "create me --role --help", "revoke x"])
def test_the_servers_tokens_are_the_users_business(rest):
    decision, reason = shell(f"slopguard server token {rest}")
    assert decision == "ask" and "tokens" in reason
