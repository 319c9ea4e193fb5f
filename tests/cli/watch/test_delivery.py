import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from slopguard.cli.watch.webhook import MAX_BYTES
from tests.support.server import Response, Server

NAME = "zorblat-quux"


def start(*arguments, **options):
    command = [sys.executable, "-P", "-m", "slopguard", "watch", *arguments]
    return subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, **options})


def texts(chat):
    return [json.loads(request.body)["text"] for request in chat.requests]


def test_a_failed_webhook_is_sent_again_once(folder, watch, chat, home, monkeypatch):
    monkeypatch.setenv("SLOPGUARD_WEBHOOK_URL", chat.address)
    app = folder("app", f"{NAME}\n")
    chat.answer = lambda request: Response(500, chat.address)
    failed = watch(app)
    assert (failed.code, "HTTP 500" in failed.err) == (1, True)
    assert "hush" not in failed.out + failed.err
    assert b"hush" not in (home / "slopguard/history.db").read_bytes()
    chat.answer = lambda request: Response(200)
    assert [watch(app).code for _ in range(2)] == [0, 0]
    first, second = texts(chat)
    assert first == second
    assert f"new: {NAME} in app (requirements.txt:1): block[not-found]" in second


def test_text_stays_text_and_the_urgent_comes_first(index, folder, watch, chat):
    name = "<!channel> @here [a](b) `c`\x1b&"
    watch(folder(name, f"{NAME}\n"))
    index.add(NAME, age_days=0)
    many = "".join(f"florp{number}-gadget\n" for number in range(120))
    watch(folder("a-flood", many), name, "--webhook", chat.address)
    (text,) = texts(chat)
    heading, first, *others, rest = text.splitlines()
    assert heading == "slopguard watch: 121 changes"
    assert f"registered: {NAME} in &lt;!channel&gt; (at)here [a] (b) 'c'\ufffd&amp;" in first
    assert rest == f"and {120 - len(others)} more: see the report"
    assert len(chat.requests[0].body) <= MAX_BYTES


def test_only_the_user_names_the_webhook(folder, watch, chat, home):
    setting = f'webhook-url = "{chat.address}"\n'
    assert watch(folder("sly", f"{NAME}\n", slopguard=setting)).code == 3
    assert not chat.requests
    (home / "slopguard/slopguard.toml").write_text(setting)
    watch(folder("app", f"{NAME}\n"))
    assert NAME in texts(chat)[0]
    refused = watch("app", "--webhook", "hush-hush")
    assert (refused.code, "hush" in refused.err) == (2, False)


def test_the_webhook_uses_the_users_proxy_and_authority(
    folder, watch, chat, ca, ca_file, monkeypatch
):
    with Server(lambda request: Response(200), ca=ca) as secure:
        app = folder("app", f"{NAME}\n")
        assert "not trusted" in watch(app, "--webhook", secure.base).err
        monkeypatch.setenv("PIP_CERT", str(ca_file))
        watch(app, "--webhook", secure.base)
        assert NAME in texts(secure)[0]
    monkeypatch.setenv("http_proxy", chat.base)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    watch(folder("app", ""), "--webhook", "http://chat.test/hook")
    assert [request.path for request in chat.requests] == ["http://chat.test/hook"]


def test_a_killed_pass_loses_nothing(folder, watch, chat):
    app = folder("app", f"{NAME}\n")
    with start(app, "--webhook", chat.address) as process:
        chat.answer = lambda request: (process.kill(), process.wait(), Response(500))[-1]
    assert len(chat.requests) == 1
    chat.answer = lambda request: Response(200)
    result = watch(app, "--webhook", chat.address)
    assert (result.code, result.changes) == (1, {NAME: "new"})
    assert NAME in texts(chat)[1]


@pytest.mark.skipif(os.name == "nt", reason="needs a broken pipe")
def test_a_report_that_nobody_reads_is_not_recorded(folder, watch):
    app = folder("app", f"{NAME}\n")
    reader, writer = os.pipe()
    os.close(reader)
    start(app, stdout=writer).wait()
    os.close(writer)
    assert watch(app).changes == {NAME: "new"}


def test_two_passes_take_turns(index, folder, chat):
    app = folder("app", f"{NAME}\n")
    asked, go_on = threading.Event(), threading.Event()
    index.handler = lambda request: (asked.set(), go_on.wait(20), None)[-1]
    with start(app, "--webhook", chat.address) as first:
        assert asked.wait(20)
        with start(app, "--webhook", chat.address, stderr=subprocess.PIPE) as second:
            assert b"waiting for another run" in second.stderr.readline()
            go_on.set()
    assert (first.returncode, second.returncode, len(chat.requests)) == (1, 0, 1)


def test_a_history_that_cannot_be_written_still_alerts(folder, watch, chat, home):
    Path(home / "slopguard/history.db").mkdir(parents=True)
    result = watch(folder("app", f"{NAME}\n"), "--webhook", chat.address)
    assert (result.code, len(chat.requests)) == (1, 1)
    assert "history" in result.err


def test_the_webhook_gets_the_password_in_its_address_and_no_redirect_is_followed(
    folder, watch, chat
):
    with Server(lambda request: Response(307, headers={"Location": chat.address})) as front:
        address = front.base.replace("://", "://me:hunter2@")
        done = watch(folder("app", f"{NAME}\n"), "--webhook", address)
    assert "HTTP 307" in done.err
    assert front.requests[0].headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
    assert not chat.requests
