"""The team server's index: against devpi, under strain, cold installs, and 100 at once."""

import os
import re
import resource
import shutil
import socket
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count, product, takewhile
from pathlib import Path
from unittest import mock
from urllib.parse import urljoin, urlsplit

import httpx

from benchmarks._harness import Cost, Figure
from tests.server.running import Cluster
from tests.support.environments import Venv
from tests.support.index import SIMPLE_JSON, FakeIndex
from tests.test_devpi import DEVPI, create_mirror

LATENCY = 0.025
NAMES = [f"ledgerkit-part{number}" for number in range(30)]
LARGE = "ledgerkit-large"
LARGE_BYTES = 5_000_000
RELEASES_PER_PAGE = 100
LONG_PAGE = "/simple/ledgerkit-long/"
FILE_BYTES = 100_000
ASKED = {"Accept": SIMPLE_JSON, "User-Agent": "pip/26.0"}
CLIENTS = 8
STALLED = 1000
HANGING = 100
INSTALLS = 100
MANY_FILES = 20_000
_numbers = count()


def run(bench):
    venv = Venv(bench.project.parent / "venv")
    bench.environment.pop("UV_OFFLINE")
    # The servers inherit this process's variables, and must not find the machine's indexes there.
    isolated = mock.patch.dict(os.environ, bench.environment, clear=True)
    with isolated, FakeIndex(latency=LATENCY) as index:
        pip = [venv.bin / "pip", *_publish(index), "--no-cache-dir"]
        rows = {
            "devpi": _against_devpi(bench, index),
            "strain": _under_strain(bench, index),
            "cold": _cold_installs(bench, index, pip),
            "many": _installs_at_once(bench, index, venv),
            "large": _large_projects(bench, index),
        }
        if unknown := ", ".join(sorted(set(bench.rows) - set(rows))):
            raise SystemExit(f"no such row: {unknown}; there are {', '.join(rows)}")
        for row in bench.rows or rows:
            yield from rows[row]


def _publish(index):
    """Ten are named, and each requires two of the others. Gives pip's arguments."""
    for number, name in enumerate(NAMES):
        index.add_established(name, requires=NAMES[10 + number :: 10] if number < 10 else ())
    index.add_established(LARGE, modules={"blob.txt": "x" * LARGE_BYTES})
    for number in range(RELEASES_PER_PAGE):
        blob = {"blob.txt": "x" * FILE_BYTES} if number == 0 else {}
        index.add("ledgerkit-long", f"1.{number}", age_days=2000 - 10 * number, modules=blob)
    return ["install", "--target", "out", *NAMES[:10]]


def _against_devpi(bench, index):
    with _server(bench, index) as cluster, _devpi(bench, index) as devpi:
        pages = [cluster.url + LONG_PAGE, f"{devpi}/+simple/ledgerkit-long/"]
        headers = [_token(cluster), {}]
        files = []
        for page, sent in zip(pages, headers, strict=True):
            listed = httpx.get(page, headers=sent | ASKED).json()["files"]
            assert len(listed) == RELEASES_PER_PAGE
            (file,) = (each for each in listed if "-1.0-" in each["filename"])
            files.append(urljoin(page, file["url"]))
        for what, urls, target in (("pages", pages, 7), ("files of 100 kB", files, 2)):
            rates = [list(map(_rate, urls, headers)) for _ in range(bench.rounds)]
            ours, theirs = map(statistics.median, zip(*rates, strict=True))
            label, detail = f"cached {what}, against devpi", f"{ours:.0f} against {theirs:.0f}/s"
            yield Figure(label, ours / theirs, "times", target, detail, at_least=True)


def _token(cluster):
    return {"Authorization": f"Bearer {cluster.tokens['developer']}"}


class _Client:
    """http.client would take a third of the processor that the servers need."""

    def __init__(self, url, headers):
        address = urlsplit(url)
        lines = (f"{k}: {v}\r\n" for k, v in ({"Host": address.netloc} | ASKED | headers).items())
        self._request = f"GET {address.path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()
        self._address = (address.hostname, address.port)
        self._connect()

    def _connect(self):
        self._socket = socket.create_connection(self._address, timeout=60)
        self._replies = self._socket.makefile("rb")

    def send(self):
        self._socket.sendall(self._request)

    def read_head(self):
        """Gives the size of the body, or None if it comes in chunks."""
        head = b"".join(takewhile(bytes.strip, self._replies))
        if head.split()[1:2] != [b"200"]:
            raise SystemExit(f"{self._request.split()[1]} was answered with {head}")
        self._is_last = b"connection: close" in head.lower()
        stated = re.search(rb"(?i)content-length: (\d+)", head)
        return stated and int(stated[1])

    def get(self):
        """Gives the seconds that it took."""
        started = time.perf_counter()
        self.send()
        if size := self.read_head():
            assert len(self._replies.read(size)) == size
        else:
            while size := int(self._replies.readline(), 16):
                self._replies.read(size + 2)
            self._replies.readline()
        if self._is_last:
            self.close()
            self._connect()
        return time.perf_counter() - started

    def close(self):
        self._replies.close()
        self._socket.close()


def _times(url, headers, requests):
    with closing(_Client(url, headers)) as client:
        return [client.get() for _ in range(requests)]


def _rate(url, headers, requests_each=200):
    _times(url, headers, 4)  # Alone, to fill the server's cache.
    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda _: _times(url, headers, requests_each), range(CLIENTS)))
    return CLIENTS * requests_each / (time.perf_counter() - started)


def _under_strain(bench, index):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    ended, names = threading.Event(), {f"hangs{number}" for number in range(HANGING)}
    index.handler = lambda request: "/hangs" in request.path and ended.wait() and None
    with _server(bench, index) as cluster, ExitStack() as stack:
        stack.callback(ended.set)
        url, token = cluster.url, _token(cluster)
        large = f"{url}/simple/{LARGE}/ledgerkit_large-1.0-py3-none-any.whl"

        def costs():
            times = (_times(url + path, token, 500) for path in ("/healthz", LONG_PAGE))
            return [statistics.median(each) for each in times]

        def begin(address):
            client = stack.enter_context(closing(_Client(address, token)))
            client.send()
            return client

        _times(large, token, 1)
        idle = costs()
        for client in [begin(large) for _ in range(STALLED)]:
            client.read_head()
        for name in names:
            begin(f"{url}/simple/{name}/")
        deadline = time.monotonic() + 10
        while not index.asked() >= names:
            assert time.monotonic() < deadline, "not every name has reached the index"
            time.sleep(0.1)
        label = f"{STALLED:,} stalled, {HANGING} hanging"
        for what, now, before in zip(("/healthz", "a cached page"), costs(), idle, strict=True):
            detail = f"{now * 1000:.2f} ms against {before * 1000:.2f} ms"
            yield Figure(f"{label}: {what}", now / before, "times", 3, detail)
        yield Figure(f"{label}: the peak", _peak_megabytes(cluster), "MB", 300)


def _peak_megabytes(cluster):
    status = Path(f"/proc/{cluster.replicas[0].process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _cold_installs(bench, index, command):
    """Each round has a new server, with an empty database and empty caches. pip has no cache."""

    def seconds(url):
        shutil.rmtree(bench.project / "out", ignore_errors=True)
        return bench.once([*command, "--index-url", url]).seconds

    rounds = []
    for _ in range(bench.rounds):
        with _server(bench, index) as cluster:
            urls = (cluster.index_url(), cluster.index_url("reviewer"), index.url)
            rounds.append(list(map(seconds, urls)))
    first, second, direct = (Cost(statistics.median(each), 0) for each in zip(*rounds, strict=True))
    yield Figure.ratio("pip, 30 wheels, cold server", first, direct, limit=1.15)
    yield Figure.ratio("pip, 30 wheels, a second user", second, direct, limit=0.6)


def _installs_at_once(bench, index, venv):
    """With uv, which opens many connections: 100 pips would wait for the processor instead."""
    wanted = [LARGE, *NAMES[:3]]
    with _server(bench, index) as cluster:
        command = ["uv", "pip", "install", "--quiet", "--no-cache", "--python", venv.python]
        command += ["--default-index", cluster.index_url(), *wanted]
        targets = [bench.project / f"many{number}" for number in range(INSTALLS)]
        started = time.perf_counter()
        installs = [
            subprocess.Popen([*command, "--target", target], env=bench.environment)
            for target in targets
        ]
        failures = sum(install.wait() != 0 for install in installs)
        detail = f"10 wheels each, one of 5 MB; {time.perf_counter() - started:.0f} s in all"
        peak = _peak_megabytes(cluster)
    yield Figure(f"{INSTALLS} installs at once: failures", failures, "", 0, detail)
    yield Figure(f"{INSTALLS} installs at once: the server's peak", peak, "MB", 300)


def _large_projects(bench, index):
    """All at once, as JSON and as HTML, and then a file of each."""
    names = [f"ledgerkit-wide{number}" for number in range(3)]
    for name, number in product(names, range(MANY_FILES)):
        release, build = divmod(number, 50)
        tag = f"cp3{build}-cp3{build}-manylinux_2_17_x86_64.manylinux2014_x86_64"
        file = index.add(name, f"1.{release}", age_days=2000 - 4 * release, tag=tag)
        assert file.sha256  # Built now, or the first page would time out.
    with _server(bench, index) as cluster:

        def fetch(name, form):
            address, headers = f"{cluster.url}/simple/{name}/", _token(cluster) | {"Accept": form}
            page = httpx.get(address, headers=headers, timeout=120).raise_for_status()
            assert page.text.count(".whl") >= MANY_FILES
            _times(address + index.projects[name].files[-1].filename, headers, 1)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda each: fetch(*each), product(names, (SIMPLE_JSON, "text/html"))))
        peak = _peak_megabytes(cluster)
    yield Figure(f"three projects of {MANY_FILES:,} files: the peak", peak, "MB", 300)


def _server(bench, index):
    folder = bench.project / f"server{next(_numbers)}"
    folder.mkdir()
    return closing(Cluster(f"sqlite:///{folder}/server.db", folder, env=index.env))


@contextmanager
def _devpi(bench, index):
    folder = ["--serverdir", bench.project / "devpi"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": bench.environment}
    subprocess.run([DEVPI / "devpi-init", *folder, "--no-root-pypi"], check=True, **quiet)
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
    command = [DEVPI / "devpi-server", *folder, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, **quiet) as server:
        try:
            address = f"http://127.0.0.1:{port}/root/pypi"
            create_mirror(address, index.url, server)
            yield address
        finally:
            server.terminate()
