import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import slopguard
from slopguard.core.model import DAY
from slopguard.core.settings import ROOT_VARIABLE
from slopguard.evidence import auto_update
from slopguard.store.datasets import MALWARE, RANKS, About, Dataset
from slopguard.store.sqlite import holding
from tests.agents.hooking import event_for, reply_in
from tests.agents.test_mcp import converse
from tests.evidence.feeds.feeds import archive, ranks, record
from tests.support.server import Response

GOOD = {"/ranks": ranks("requests"), "/malware": archive(record("stand-in"))}
HOUR = 3600


@pytest.fixture(autouse=True)
def by_default(index, source, user_file, monkeypatch):
    monkeypatch.delenv("SLOPGUARD_AUTO_UPDATE")
    source.files = dict(GOOD)
    index.add_established("requests")
    index.add_established("stand-in")


@pytest.fixture
def release(source):
    """Half of the records come at once, and the rest when this is set."""
    event = threading.Event()

    def answer_late(connection):
        body = GOOD["/malware"]
        head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
        connection.sendall(head + body[:100])
        event.wait(120)
        connection.sendall(body[100:])

    source.files["/malware"] = Response(raw=answer_late)
    yield event
    event.set()
    wait_for_the_update()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_for_the_update():
    assert auto_update.path().exists(), "no update was started"
    wait_until(lambda: all(each.fault for each in auto_update.pending().values()))
    with holding(auto_update.path(), 60, alone=True):
        pass


def asked(source):
    return sorted(request.path for request in source.requests)


def move_attempts_back(seconds):
    stored = json.loads(auto_update.path().read_text())
    moved = {kind: [started_at - seconds, *rest] for kind, (started_at, *rest) in stored.items()}
    auto_update.path().write_text(json.dumps(moved))


def store(kind, days_ago):
    then = time.time() - days_ago * DAY
    Dataset(kind).replace(About("earlier", then, then, 1), {"": "requests"})


def hook(run, command, **options):
    event = json.dumps(event_for("Bash", {"command": command}))
    answer = run("hook", "claude", stdin=event, check=True, **options).out
    return reply_in(json.loads(answer) if answer else None)


@pytest.mark.parametrize("door", ["scan", "check", "api", "gate", "hook", "audit", "watch", "mcp"])
@pytest.mark.sample(3)
def test_the_very_first_run_knows_of_malware(door, source, run, make_venv):
    source.latency = 0.5
    Path("project").mkdir()
    Path("project/requirements.txt").write_text("stand-in\n")
    Path("targets.txt").write_text("project\n")
    Path("site/stand_in-1.0.dist-info").mkdir(parents=True)
    Path("site/stand_in-1.0.dist-info/METADATA").write_text("Name: stand-in\nVersion: 1.0\n")
    said = {
        "scan": lambda: run("scan", "project"),
        "check": lambda: run("check", "stand-in"),
        "api": lambda: slopguard.check("stand-in"),
        "gate": lambda: run("pip", "install", "stand-in", env=make_venv().env),
        "hook": lambda: hook(run, "pip install stand-in", env={"SLOPGUARD_HOOK_TIMEOUT": 90}),
        "audit": lambda: run("audit", "site"),
        "watch": lambda: run("watch", "targets.txt"),
        "mcp": lambda: converse(("check_packages", {"requirements": ["stand-in"]}))[1],
    }[door]()
    assert re.search("(reported|recorded) as malware", str(said)), str(said)
    wait_for_the_update()
    assert (asked(source), auto_update.pending()) == (["/malware", "/ranks"], {})


def test_the_first_run_goes_by_the_new_ranks(index, source, run):
    index.add("harbor-light", age_days=60)
    source.files["/ranks"] = ranks("harbor-light")
    Path("requirements.txt").write_text("harbor-light\n")
    assert run("scan").code == 0


def test_first_runs_share_one_download(source, run):
    source.latency = 1
    with ThreadPoolExecutor(4) as pool:
        codes = list(pool.map(lambda _: run("check", "stand-in").code, range(4)))
    assert (codes, asked(source)) == ([1] * 4, ["/malware", "/ranks"])


def test_a_download_that_outlasts_the_wait_goes_on(source, run, release, user_file):
    user_file.write_text("timeout = 2\n")
    # `run` reads its pipes to their end, so it would wait for any process that held them.
    first = run("check", "stand-in")
    assert (first.code, first.err) == (0, ""), first
    assert "Malware records are still being fetched" in first.out
    wait_until(lambda: "/malware" in asked(source))
    assert "an update was started" in run("data", "info").out
    move_attempts_back(2 * HOUR)  # Only the lock now stands in a second update's way.
    user_file.write_text("timeout = 3600\n")
    assert run("check", "stand-in", timeout=60).code == 0
    release.set()
    wait_for_the_update()
    assert run("check", "--format", "json", "stand-in").rules("stand-in") == {"malicious"}
    assert asked(source).count("/malware") == 1


def test_a_hook_keeps_time_for_its_own_answer(run, release):
    reply = hook(run, "pip install ghostlib", env={"SLOPGUARD_HOOK_TIMEOUT": 8})
    assert reply.decision == "deny" and "ghostlib" in reply.reason, reply


def test_a_terminal_sees_how_far_the_download_is(release):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "slopguard", "check", "stand-in"]
    variables = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=variables) as check:
        os.close(terminal)
        screen = b""
        while f"100/{len(GOOD['/malware'])} bytes".encode() not in screen:
            screen += os.read(keyboard, 65536)
        release.set()
        with suppress(OSError):
            while os.read(keyboard, 65536):
                pass
        report = check.stdout.read()
    os.close(keyboard)
    assert b"Fetching malware records" in screen
    assert (check.returncode, b"Fetching" in report) == (1, False)


def test_a_later_refresh_holds_nobody_up(source, run, release, user_file):
    user_file.write_text("timeout = 3600\n")
    store(MALWARE, 1.5)
    done = run("check", "stand-in", timeout=60)
    assert (done.code, "Malware records" in done.out) == (0, False), done
    release.set()
    wait_for_the_update()
    assert run("check", "stand-in").code == 1


def test_what_starts_none(source, run, tmp_path, user_file):
    hook(run, "ls")
    run("check", "--offline", "requests")
    for env in ({"SLOPGUARD_OFFLINE": 1}, {"SLOPGUARD_AUTO_UPDATE": 0}, {ROOT_VARIABLE: tmp_path}):
        run("check", "requests", env=env)
    for setting in ("auto-update = false", "offline = true"):
        user_file.write_text(setting)
        run("check", "requests")
    assert "idle" in run("data", "info").out
    assert not auto_update.path().exists() and not source.requests


def test_a_project_that_is_offline_does_not_keep_the_records_away(index, source, run):
    Path("slopguard.toml").write_text("offline = true\n")
    assert run("check", "--format", "json", "stand-in").code == 1
    run("data", "update", "malware", check=True)
    assert (asked(source).count("/malware"), index.requests) == (2, [])


def test_a_projects_short_timeout_neither_fails_nor_skips_the_download(source, run):
    source.latency = 1
    Path("slopguard.toml").write_text("timeout = 0.1\n")
    done = run("check", "stand-in")
    assert "MAL-0000-1" in done.out, done
    wait_for_the_update()
    assert auto_update.pending() == {}


def test_without_the_source_the_index_speaks_for_the_chosen_release(index, source, run, dead_url):
    index.add("stand-in", "0.5", age_days=500, vulnerabilities=[{"id": "MAL-2026-7"}])
    done = run("check", "stand-in==0.5", env={"SLOPGUARD_MALWARE_URL": dead_url})
    assert (done.code, "MAL-2026-7" in done.out) == (1, True), done
    [line] = [each for each in done.out.splitlines() if "alware records" in each]
    assert "could not be reached" in line and "the index's own advisories" in line
    reply = hook(run, "pip install requests")
    assert reply.decision == "note" and "alware records" in reply.reason, reply
    assert "/malware" not in asked(source)


@pytest.mark.parametrize(
    ("days_ago", "due"),
    [(0.5, []), (2, [MALWARE]), (8, [RANKS, MALWARE]), (-30, [RANKS, MALWARE])],
)
def test_what_is_due(days_ago, due):
    store(RANKS, days_ago)
    store(MALWARE, days_ago)
    assert auto_update.due() == due


def test_a_failure_is_shown_and_tried_again_ever_later(source, run, monkeypatch):
    address = source.base.replace("//", "//ann:secret@")
    monkeypatch.setenv("SLOPGUARD_MALWARE_URL", f"{address}/malware")
    source.files["/malware"] = Response(503)
    assert run("check", "requests", check=True).err == ""
    wait_for_the_update()
    failure = f"{source.base}/malware answered HTTP 503; next attempt in about 1 hour"
    assert failure in run("data", "info", check=True).out
    assert failure in run("doctor", env={"PATH": os.devnull}).out
    assert "secret" not in auto_update.path().read_text()

    assert auto_update.due() == []
    move_attempts_back(1.5 * HOUR)
    run("check", "requests", check=True)
    wait_for_the_update()
    assert asked(source) == ["/malware", "/malware", "/ranks"]
    move_attempts_back(1.5 * HOUR)
    assert auto_update.due() == []

    source.files = GOOD
    run("data", "update", check=True)
    assert run("data", "info").out.endswith("auto-update is on\n")


def test_an_update_that_was_killed_is_a_failure(data):
    auto_update.record_start([MALWARE])
    move_attempts_back(2 * HOUR)
    assert "did not finish; next attempt with the next command" in data("info")[1]


def test_an_update_that_was_killed_is_soon_tried_again(run):
    auto_update.record_start([RANKS, MALWARE])
    move_attempts_back(60)
    assert run("check", "stand-in").code == 1


def test_an_update_that_cannot_run_is_a_failure(monkeypatch, user_file):
    user_file.write_text("timeout = 3600\n")
    monkeypatch.setenv("PYTHONHOME", os.devnull)
    assert "the update ended with exit code" in slopguard.check("requests").notes[0]


def test_damaged_records_are_replaced_before_the_run_goes_on(run):
    store(MALWARE, 0)
    Dataset(MALWARE).path.write_bytes(b"damaged")
    assert run("check", "--format", "json", "stand-in").rules("stand-in") == {"malicious"}


@pytest.mark.parametrize("text", ["", "[]", '{"malware": 1}', '{"malware": ["a", 1, ""]}'])
def test_a_damaged_record_does_not_stop_updates(text):
    auto_update.path().parent.mkdir()
    auto_update.path().write_text(text)
    assert auto_update.due() == [RANKS, MALWARE]


def test_a_store_that_cannot_be_written_fails_no_command(source, run):
    auto_update.path().parent.write_text("a file in the folder's place")
    done = run("check", "requests")
    assert (done.code, done.err, source.requests) == (0, "", []), done
    assert "Malware records cannot be stored" in done.out


def test_doctor_fetches_nothing_and_asks_for_nothing(source, run):
    done = run("doctor", env={"PATH": os.devnull})
    assert "will be fetched by the first check" in done.out and "data update" not in done.out
    assert not source.requests


def test_a_deny_list_keeps_itself_current(source, user_file, monkeypatch):
    source.files["/deny"] = b"# Nothing yet\n"
    user_file.write_text(f'deny-lists = ["{source.base}/deny"]\n')
    assert slopguard.check("requests").verdict == "pass"
    wait_for_the_update()
    source.files["/deny"] = b"requests\n"
    assert slopguard.check("requests").verdict == "pass"
    monkeypatch.setattr(auto_update, "_DENY_LIST_DUE_AFTER", 0)
    slopguard.check("requests")
    wait_for_the_update()
    monkeypatch.setattr(auto_update, "_DENY_LIST_DUE_AFTER", HOUR)
    assert slopguard.check("requests").verdict == "block"
    assert asked(source).count("/deny") == 2
