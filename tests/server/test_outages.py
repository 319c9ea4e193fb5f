"""Outages of either index, and the routing between the two, on two replicas."""

import threading

import pytest

from slopguard.server.database import events
from tests.evidence.feeds.feeds import archive, record
from tests.server import test_index
from tests.server.test_index import decide, download, get
from tests.server.test_store import until
from tests.support.index import FakeIndex
from tests.support.server import HANG_UP

install = test_index.install
STALE = "Slopguard-Stale"
INSTALLERS = ["pip", "uv", "poetry"]


@pytest.fixture(scope="module")
def new_database(new_postgresql):
    return new_postgresql


@pytest.fixture(scope="module")
def own_index():
    with FakeIndex(html=True, json_api=False, password="secret") as index:
        index.max_age = 0
        yield index


@pytest.fixture(scope="module")
def cluster(start_cluster, upstream, own_index):
    """Nothing that it has learnt stays fresh, so each request meets the outage."""
    upstream.max_age = 0
    env = {"PIP_EXTRA_INDEX_URL": own_index.url_with_password}
    return start_cluster(policy='private = ["acme-*"]\ncache-hours = 0\n', env=env)


@pytest.fixture
def hang(upstream, own_index):
    """Makes an index accept requests and answer none, until the test ends."""
    ended = threading.Event()

    def hang(index):
        index.handler = lambda request: ended.wait() and None

    yield hang
    upstream.handler = own_index.handler = None
    ended.set()


def serve(cluster, *files):
    for file in files:
        for _ in cluster.replicas:
            assert download(cluster, file).content == file.data
        for _ in cluster.replicas:
            download(cluster, file, ".metadata")


def restart(cluster):
    for replica in cluster.replicas:
        replica.kill()
        replica.start()
    for replica in cluster.replicas:
        replica.wait_until_ready()


def listed(cluster, name):
    return {each["filename"] for each in get(cluster, f"{name}/").json()["files"]}


def test_a_private_indexs_old_copy_does_not_hide_the_public_project(
    cluster, upstream, own_index, install
):
    upstream.add_established("six", "1.10")
    newest = upstream.add("six", "1.17", age_days=100)
    patched = own_index.add("six", "1.10+acme")
    rebuilt = own_index.add("six", "1.10", modules=["rebuilt"])
    for installer in INSTALLERS:
        result, installed = install(installer, "six>=1.11")
        assert (result.code, installed) == (0, {"six": "1.17"}), str(result)
    serve(cluster, newest, patched, rebuilt)  # Locks that hold the team's builds still work.


def test_a_namesake_is_served_only_once_its_confusion_is_approved(cluster, upstream, own_index):
    own, public = own_index.add("leafy", "0.5"), upstream.add_established("leafy", "99.0")
    assert [listed(cluster, "leafy") for _ in cluster.replicas] == [{own.filename}] * 2
    decide(cluster, "allow", "leafy", rules=["dependency-confusion"])
    serve(cluster, public)


def test_a_private_index_that_hangs_takes_no_public_project_down(
    cluster, upstream, own_index, install, hang
):
    public = [upstream.add_established(f"open-ferns-{each}") for each in INSTALLERS]
    served, unserved = own_index.add("acme-served"), own_index.add("acme-unserved")
    unpatterned = own_index.add("ledger-of-reeds")
    for file in (served, unserved, unpatterned):
        upstream.add_established(file.distribution.name, "99.0")
    serve(cluster, served)
    assert download(cluster, unpatterned).content == unpatterned.data  # On one replica alone.

    hang(own_index)
    for installer, file in zip(INSTALLERS, public, strict=True):
        result, installed = install(installer, file.distribution.name, "acme-served")
        assert installed.items() >= {(file.distribution.name, "1.0"), ("acme-served", "1.0")}, str(
            result
        )
    replies = sorted((get(cluster, "ledger-of-reeds/") for _ in cluster.replicas), key=str)
    assert [each.status_code for each in replies] == [200, 503]
    assert "99.0" not in replies[0].text
    own_index.handler = lambda request: HANG_UP
    assert get(cluster, "acme-unserved/").status_code == 503
    assert not {"acme-served", "acme-unserved", "ledger-of-reeds"} & upstream.asked()


def test_a_machine_keeps_no_record_of_a_private_index_so_it_passes_only_public_names(
    upstream, make_venv, run, tmp_path
):
    names = ("idna", "acme-sedges", "ledger-of-rushes")  # Ranked, private, and unheard of.
    for name in names:
        upstream.add_established(name)
    (policy := tmp_path / "policy.toml").write_text('private = ["acme-*"]\n')
    venv = make_venv()
    with FakeIndex() as failed:
        failed.fail(401)
        env = venv.env | upstream.env | {"PIP_EXTRA_INDEX_URL": failed.url, "PIP_NO_INPUT": "1"}
        env |= {"SLOPGUARD_POLICY": policy}
        for command in (["check"], ["run", "pip", "install"]):
            results = [run(*command, name, env=env) for name in names]
            assert [each.code == 0 for each in results] == [True, False, False], results
    assert not upstream.asked() & set(names[1:])


def test_without_patterns_only_a_trusted_project_passes_a_failed_private_index(
    start_cluster, upstream
):
    with FakeIndex() as failed:
        failed.fail(401)
        cluster = start_cluster(env={"PIP_EXTRA_INDEX_URL": failed.url})
        names = ("attrs", "leafy", "ledger-of-sedges")  # Ranked, listed, and unheard of.
        files = [upstream.add_established(name, "77.0") for name in names]
        assert [download(cluster, file).status_code for file in files] == [200, 503, 503]
    assert "ledger-of-sedges" not in upstream.asked()


def test_what_was_served_is_served_in_an_outage_after_a_restart(
    cluster, upstream, install, hang, run, tmp_path
):
    restart(cluster)  # It forgets the private index's outage above.
    names = [f"hardy-ferns-{each}" for each in INSTALLERS]
    files = [upstream.add_established(name, requires=["hardy-roots"]) for name in names]
    roots, denied, gone = map(upstream.add_established, ("hardy-roots", "banned-moss", "gone-moss"))
    reported = upstream.add_established("reported-moss")
    serve(cluster, *files, roots, denied, gone, reported)
    upstream.remove("gone-moss")
    assert {get(cluster, "gone-moss/").status_code for _ in cluster.replicas} == {404}

    hang(upstream)
    restart(cluster)
    decide(cluster, "deny", "banned-moss")
    (source := tmp_path / "all.zip").write_bytes(archive(record("reported-moss", versions=["1.0"])))
    for replica in cluster.replicas:
        home = {"SLOPGUARD_HOME": replica.home}
        run("data", "update", "malware", "--malware-url", source, env=home, check=True)
    # pip gives up after 15 seconds of silence, and the server would wait for 30.
    for installer, name in zip(INSTALLERS, names, strict=True):
        result, installed = install(installer, name)
        assert installed.items() >= {(name, "1.0"), ("hardy-roots", "1.0")}, str(result)
        (event,) = events.find(cluster.database, events.Filter(name=name), limit=1)
        assert (event.verdict, list(event.rules)) == ("pass", ["unreachable"])
    for _ in cluster.replicas:
        assert "did not answer in time" in get(cluster, "hardy-roots/").headers[STALE]
        assert "did not answer in time" in download(cluster, roots).headers[STALE]
        assert "[denied]" in download(cluster, denied).reason_phrase
    for _ in cluster.replicas:
        assert "[malicious]" in download(cluster, reported).reason_phrase
    for replica in cluster.replicas:
        assert "is served on what was known before" in replica.log.read_text()

    upstream.handler = lambda request: HANG_UP
    older = upstream.projects["hardy-roots"].files[0]
    for path in ("never-moss/", "gone-moss/", f"gone-moss/{gone.filename}", "hardy-roots/a-2.zip"):
        assert get(cluster, path).status_code == 503, path
    assert download(cluster, older).status_code == 503


def test_the_end_of_an_outage_is_noticed(cluster, upstream):
    restart(cluster)  # It would leave the index alone for a while, after the failures above.
    serve(cluster, upstream.add_established("waking-ferns"))
    upstream.fail(403, path="/waking-ferns/")
    assert all(STALE in get(cluster, "waking-ferns/").headers for _ in cluster.replicas)
    upstream.recover()
    newer = upstream.add("waking-ferns", "1.1", age_days=50)
    until(lambda: all(newer.filename in listed(cluster, "waking-ferns") for _ in range(2)))
    assert STALE not in download(cluster, newer).headers
