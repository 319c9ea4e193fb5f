"""What stalls, hangs or freezes has a deadline, and leaves the rest of the server its capacity."""

import http.client
import os
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from sqlalchemy import text

from tests.server.running import Cluster
from tests.support.index import FakeIndex

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and rlimits")

PAGE = "/simple/ledgerkit/"
FILE = f"{PAGE}ledgerkit-1.0-py3-none-any.whl"
# Python runs this as a server starts. 1,024 files make 256 connections and 32 waits for upstream.
SMALL_LIMITS = """\
import os, resource, shutil
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))
from slopguard.server import database, transport
database.QUERY_SECONDS, database._CONNECT_SECONDS = 2, 2
transport.STOP_SECONDS = 3
transport.connections.CLIENT_SECONDS = 4
usage = shutil.disk_usage
shutil.disk_usage = lambda p: usage(p)._replace(free=0) if os.path.exists("full") else usage(p)
"""


@pytest.fixture(scope="module")
def index():
    with FakeIndex() as index:
        index.add_established("ledgerkit", modules={"blob.txt": "x" * 5_000_000})
        yield index


@pytest.fixture(scope="module")
def team(new_postgresql, index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    (folder / "sitecustomize.py").write_text(SMALL_LIMITS)
    env = index.env | {"PYTHONPATH": str(folder)}
    (policy := folder / "policy.toml").write_text("timeout = 4")
    with closing(Cluster(new_postgresql(), folder, "--policy", policy, env=env)) as cluster:
        assert len(answer(send(cluster, FILE)).read()) > 5_000_000
        yield cluster


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack.enter_context


def connect(team):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", urlsplit(team.replicas[0].url).port))
    return connection


def send(team, path, method="GET", rest="\r\n"):
    connection = connect(team)
    token = f"Authorization: Bearer {team.tokens['developer']}"
    connection.sendall(f"{method} {path} HTTP/1.1\r\nHost: team.test\r\n{token}\r\n{rest}".encode())
    return connection


def answer(connection):
    with connection:
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        return reply


def statuses(team, *paths):
    return [answer(send(team, path)).status for path in paths]


def wait_until(is_so):
    deadline = time.monotonic() + 20
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def open_connections(team):
    port = urlsplit(team.replicas[0].url).port
    sockets = psutil.Process(team.replicas[0].process.pid).net_connections()
    return sum(bool(each.raddr) and each.laddr.port == port for each in sockets)


def test_slow_clients_of_every_kind_stop_nobody_and_are_cut_off(team, held):
    # Together they are more than the connections, and each kind more than the threads.
    for _ in range(70):
        held(connect(team))
        held(send(team, PAGE, rest="Accept: "))
        held(send(team, "/api/v1/events", "POST", "Content-Length: 100\r\n\r\n{"))
    downloads = [held(answer(send(team, FILE))) for _ in range(70)]
    assert {each.status for each in downloads} == {200}
    assert statuses(team, "/healthz", PAGE, "/api/v1/policy") == [200] * 3
    assert len(answer(send(team, FILE)).read()) > 5_000_000
    assert 0 < open_connections(team) <= 256
    wait_until(lambda: not open_connections(team))
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        downloads[-1].read()
    assert "Traceback" not in team.replicas[0].log.read_text()


def test_a_body_may_come_in_chunks_and_may_not_be_too_large(team):
    json = "Content-Type: application/json\r\n"
    chunked = f"{json}Transfer-Encoding: chunked\r\n\r\n"
    for rest, status in [
        (f'{chunked}e\r\n{{"events": []}}\r\n0\r\n\r\n', 200),
        (f"{chunked}100001\r\n{' ' * 0x100001}\r\n0\r\n\r\n", 413),
        (f"{json}Content-Length: 9999999999\r\n\r\n", 413),
    ]:
        assert answer(send(team, "/api/v1/events", "POST", rest)).status == status


@contextmanager
def hanging(index):
    ended = threading.Event()
    index.handler = lambda request: "hang" in request.path and ended.wait() and None
    try:
        yield
    finally:
        ended.set()


def test_hanging_names_stop_no_other_name_and_have_a_deadline(team, index, held):
    for name in ("ferns", "mosses"):
        index.add_established(name)
    held(hanging(index))
    names = [f"hangs{number}" for number in range(20)]
    waiting = [held(send(team, f"/simple/{name}/")) for name in names]
    wait_until(lambda: index.asked() >= set(names))
    for _ in range(60):
        held(send(team, "/simple/hangs0/"))
    fresh = "/simple/ferns/ferns-1.0-py3-none-any.whl"
    assert statuses(team, "/healthz", PAGE, FILE, "/simple/ferns/", fresh) == [200] * 5
    waiting[0].setblocking(False)
    with pytest.raises(BlockingIOError):
        waiting[0].recv(1)
    waiting[0].settimeout(30)
    for reply in map(answer, waiting):
        assert reply.status == 503
        assert "did not answer in time" in reply.reason
    assert statuses(team, "/simple/mosses/") == [200]


def test_more_hanging_names_than_may_wait_leave_what_is_cached(team, index, held):
    held(hanging(index))
    waiting = [held(send(team, f"/simple/hangs-too{number}/")) for number in range(80)]
    assert "too many requests are waiting" in answer(waiting[-1]).reason
    assert statuses(team, "/healthz", PAGE, FILE, "/api/v1/policy") == [200] * 4


@contextmanager
def frozen(team):
    folder = team.database.read(text("SHOW data_directory"))[0][0]
    server = psutil.Process(int(Path(folder, "postmaster.pid").read_text().split()[0]))
    assert server.ppid() == os.getpid()
    server.suspend()
    children = server.children()
    try:
        for each in children:
            with suppress(psutil.NoSuchProcess):
                each.suspend()
        yield
    finally:
        for each in (*children, server):
            with suppress(psutil.NoSuchProcess):
                each.resume()


def test_a_frozen_database_is_an_outage_that_ends_with_it(team):
    with frozen(team):
        paths = [PAGE, *(f"/simple/frozen{n}/" for n in range(12)), "/api/v1/policy", "/healthz"]
        waiting = [send(team, path) for path in paths]
        assert {answer(each).status for each in waiting} == {503}
    wait_until(lambda: statuses(team, "/healthz", PAGE, "/api/v1/policy") == [200] * 3)


def test_connections_that_the_database_has_dropped_fail_no_request(team):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    assert team.database.read(text(f"SELECT pg_terminate_backend(pid) {others}"))
    assert statuses(team, "/healthz", PAGE, "/api/v1/policy") == [200] * 3


def test_a_full_disk_fails_the_health_check(team):
    (full := team.replicas[0].home / "full").touch()
    reply = answer(send(team, "/healthz"))
    full.unlink()
    assert reply.status == 503
    assert b"is full" in reply.read()
    assert statuses(team, "/healthz") == [200]


def test_sigterm_lets_a_download_finish_and_does_not_wait_for_a_stalled_one(team, held):
    replica = team.replicas[0]
    download, stalled = (held(answer(send(team, FILE))) for _ in range(2))
    idle = held(connect(team))
    assert statuses(team, "/healthz") == [200]
    logged = len(replica.log.read_text())
    replica.process.send_signal(signal.SIGTERM)
    assert idle.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        connect(team)
    assert len(download.read()) > 5_000_000
    assert replica.process.wait(20) == 0
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        stalled.read()
    assert "Traceback" not in replica.log.read_text()[logged:]
    replica.start()
    replica.wait_until_ready()
