"""Files and pages on disk, outages, and the routing between indexes, on two replicas."""

import os
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from slopguard.server.database import decisions, events
from slopguard.server.index.store import Store, key_of
from tests.server.test_index import decide, download
from tests.support.index import FakeIndex
from tests.support.server import Response

MB = 10**6


@pytest.fixture(scope="module")
def new_database(new_postgresql):
    return new_postgresql


@pytest.fixture(scope="module")
def own_index():
    with FakeIndex(html=True, json_api=False, password="secret") as index:
        yield index


@pytest.fixture(scope="module")
def cluster(start_cluster, own_index):
    env = {"PIP_EXTRA_INDEX_URL": own_index.url_with_password}
    return start_cluster("--store-gigabytes", "0.02", policy='private = ["acme-*"]\n', env=env)


def large(upstream, name, size=3 * MB):
    file = upstream.add_established(name, modules={"blob.txt": "x" * size})
    assert len(file.data) > size
    return file


def fetches(index, file):
    return sum(is_for_whole(each, file) for each in index.requests)


def is_for_whole(request, file):
    """To judge a large file, the server reads parts of it."""
    return request.path.endswith(file.filename) and "Range" not in request.headers


def stored(replica):
    return {path.name: path.stat().st_size for path in replica.home.glob("served-files/*")}


@contextmanager
def streaming(cluster, replica, file):
    url = f"{replica.url}/simple/{file.distribution.name}/{file.filename}"
    with httpx.stream("GET", url, auth=("token", cluster.tokens["developer"]), timeout=15) as reply:
        yield reply


def whole(cluster, replica, file):
    with streaming(cluster, replica, file) as reply:
        return reply.read()


@contextmanager
def pausing(upstream, file, data=None):
    """The index sends half of the file, and the rest once the event is set."""
    resume, data = threading.Event(), data or file.data

    def send(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(data))
        connection.sendall(data[: len(data) // 2])
        resume.wait(60)
        connection.sendall(data[len(data) // 2 :])

    upstream.handler = lambda r: Response(raw=send) if is_for_whole(r, file) else None
    try:
        yield resume
    finally:
        upstream.handler = None
        resume.set()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_stored_file_costs_no_request_and_is_still_judged(cluster, upstream, own_index):
    file = upstream.add_established("stored-ferns")
    for _ in cluster.replicas:
        assert download(cluster, file).content == file.data
    for _ in cluster.replicas:
        assert download(cluster, file, ".metadata").content == file.distribution.metadata
    upstream.requests.clear()
    for _ in cluster.replicas:
        assert download(cluster, file).content == file.data
        assert download(cluster, file, ".metadata").content == file.distribution.metadata
        part = download(cluster, file, Range="bytes=5-14")
        assert (part.status_code, part.content) == (206, file.data[5:15])
        assert download(cluster, file, Range="bytes=999999-").status_code == 416
        size = download(cluster, file, method="HEAD").headers["Content-Length"]
        assert size == str(len(file.data))
    assert not upstream.requests
    denial = decide(cluster, "deny", "stored-ferns")
    for options in ({}, {}, {"Range": "bytes=0-9"}, {"suffix": ".metadata"}):
        assert download(cluster, file, **options).status_code == 403
    decisions.revoke(cluster.database, denial.id, "reviewer")
    assert cluster.call("GET", f"/simple/stored-ferns/{file.filename}").status_code == 401


def test_a_page_cannot_claim_the_digest_of_a_private_file(cluster, upstream, own_index):
    secret, public = own_index.add("acme-secret"), upstream.add_established("prying-ferns")
    for _ in cluster.replicas:
        assert download(cluster, secret).content == secret.data

    def lie(request):
        reply = upstream.serve(request)
        if isinstance(reply.body, str):
            reply.body = reply.body.replace(public.sha256, secret.sha256)
        return reply

    upstream.handler = lie
    replies = [download(cluster, public) for _ in cluster.replicas]
    upstream.handler = None
    for reply in replies:
        assert (reply.status_code, "lacks the digest" in reply.reason_phrase) == (503, True)


def test_a_large_file_flows_at_once_and_is_fetched_once(cluster, upstream):
    file, replica = large(upstream, "large-ferns"), cluster.replicas[0]
    flowing = threading.Barrier(5)

    def read(_):
        with streaming(cluster, replica, file) as reply:
            chunks = reply.iter_bytes()
            first = next(chunks)
            flowing.wait(30)
            return first + b"".join(chunks)

    with pausing(upstream, file) as resume, ThreadPoolExecutor(4) as pool:
        bodies = pool.map(read, range(4))
        flowing.wait(30)
        resume.set()
        assert list(bodies) == [file.data] * 4
    assert fetches(upstream, file) == 1
    # From the store on one replica, and from the index on the other.
    for _ in cluster.replicas:
        assert download(cluster, file, Range="bytes=-100").content == file.data[-100:]
    assert len(file.data) not in stored(cluster.replicas[1]).values()


def test_a_client_that_stalls_does_not_hold_up_the_fetch(cluster, upstream):
    file, replica = large(upstream, "stalled-ferns", 12 * MB), cluster.replicas[0]
    with streaming(cluster, replica, file):
        until(lambda: len(file.data) in stored(replica).values())


def test_a_large_file_with_the_wrong_digest_is_cut_off_and_not_kept(cluster, upstream):
    file, replica = large(upstream, "tampered-ferns"), cluster.replicas[0]
    before = stored(replica)
    tampered = b"?" + file.data[1:]
    with pausing(upstream, file, tampered) as resume, streaming(cluster, replica, file) as reply:
        resume.set()
        with pytest.raises(httpx.TransportError):
            reply.read()
    until(lambda: stored(replica).keys() <= before.keys())
    assert whole(cluster, replica, file) == file.data


def test_a_crash_keeps_whole_files_and_no_part(cluster, upstream):
    kept, cut = upstream.add_established("kept-ferns"), large(upstream, "cut-ferns")
    replica = cluster.replicas[0]
    assert whole(cluster, replica, kept) == kept.data
    until(lambda: not any(name.startswith("draft") for name in stored(replica)))
    before = stored(replica)
    with pausing(upstream, cut), streaming(cluster, replica, cut):
        replica.kill()
    assert stored(replica) != before
    upstream.requests.clear()
    replica.start()
    replica.wait_until_ready()
    assert stored(replica).items() <= before.items()  # The draft may have pushed one out.
    assert [whole(cluster, replica, each) for each in (kept, cut)] == [kept.data, cut.data]
    assert fetches(upstream, kept) == 0


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits another process")
def test_a_file_passes_through_when_the_disk_fills_up_under_it(cluster, upstream):
    file, replica = large(upstream, "homeless-ferns", 6 * MB), cluster.replicas[0]
    limit = replica.process.pid, resource.RLIMIT_FSIZE
    before = resource.prlimit(*limit)
    resource.prlimit(*limit, (4 * MB, before[1]))
    try:
        with pausing(upstream, file) as resume, streaming(cluster, replica, file) as reply:
            resume.set()
            assert reply.read() == file.data
    finally:
        resource.prlimit(*limit, before)
    assert not any(name.startswith("draft") for name in stored(replica))
    assert f"{file.filename} is passed on without being kept" in replica.log.read_text()


def test_the_store_keeps_to_its_size(cluster, upstream):
    replica = cluster.replicas[0]
    sizes = {"first": 10 * MB, "second": 11 * MB, "oversize": 20 * MB}
    files = [large(upstream, f"{word}-bulky-ferns", size) for word, size in sizes.items()]
    for file in files:
        assert whole(cluster, replica, file) == file.data
        until(lambda: not any(name.startswith("draft") for name in stored(replica)))
    assert [len(file.data) in stored(replica).values() for file in files] == [False, True, False]
    assert sum(stored(replica).values()) <= 20 * MB


def test_a_file_without_a_digest_is_taken_from_the_store_only_in_an_outage(cluster, own_index):
    file = own_index.add("acme-unhashed")
    fragment = f"#sha256={file.sha256}"

    def without_digests(request):
        reply = own_index.serve(request)
        if isinstance(reply.body, str):
            reply.body = reply.body.replace(fragment, "")
        return reply

    own_index.handler = without_digests
    for data in (file.data, b"built again"):
        file.data = data
        assert [download(cluster, file).content for _ in cluster.replicas] == [file.data] * 2
    own_index.handler = lambda r: Response(500) if "/files/" in r.path else without_digests(r)
    replies = [download(cluster, file) for _ in cluster.replicas]
    own_index.handler = None
    for reply in replies:
        assert (reply.content, "HTTP 500" in reply.headers["Slopguard-Stale"]) == (file.data, True)


def test_the_least_recently_used_goes_first_also_after_a_restart(tmp_path):
    first, second, third, fourth = keys = [key_of(number) for number in range(4)]
    store = Store(tmp_path, 30)
    for number, key in enumerate(keys[:3]):
        store.put(key, b"x" * 10)
        os.utime(tmp_path / key, (number, number))
    store.open(first).close()
    store.put(fourth, b"x" * 10)
    assert {path.name for path in tmp_path.iterdir()} == {first, third, fourth}
    with pytest.raises(OSError, match="does not fit"):
        store.put(second, b"x" * 31)
    Store(tmp_path, 20)
    assert {path.name for path in tmp_path.iterdir()} == {first, fourth}


def test_pip_has_the_metadata_of_admitted_dependencies_read_ahead(cluster, upstream):
    denied, admitted = map(upstream.add_established, ("ahead-denied", "ahead-admitted"))
    requirer = upstream.add_established("ahead", requires=["ahead-denied", "ahead-admitted"])
    decide(cluster, "deny", "ahead-denied")

    def was_asked_for(file):
        return any(each.path.endswith(f"{file.filename}.metadata") for each in upstream.requests)

    path = f"/simple/ahead/{requirer.filename}.metadata"
    assert cluster.call("GET", path, "developer", {"User-Agent": "pip/26.0"}).status_code == 200
    until(lambda: was_asked_for(admitted))
    assert not was_asked_for(denied)
    assert events.fetched_versions(cluster.database, "ahead-admitted") == set()
