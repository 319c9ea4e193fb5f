import json
import select
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from passlib.apache import HtpasswdFile

from slopguard.core.model import Outcome
from slopguard.core.settings import Settings
from slopguard.index import client
from slopguard.index.discovery import discover
from slopguard.index.distributions import Distributions, PageState
from slopguard.index.lookups import Lookups
from slopguard.store.cache import cache_info
from tests.support.distributions import Distribution
from tests.support.server import Response, Server

JSON = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
HTML = {"Content-Type": "text/html"}
NAMES = [f"name{number}" for number in range(100)]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)


def ask_all(url, names, *, trusted=False, **options):
    where = {"trusted_indexes": (url,)} if trusted else {"index_url": url}
    settings = Settings(**where, **options)
    indexes = discover(settings)
    with closing(Lookups(settings)) as lookups:
        return lookups.projects(indexes.trusted[-1] if trusted else indexes.reference, names)


def ask(url, name="alpha", **options):
    return ask_all(url, [name], **options)[name]


def page(name="alpha", **file):
    return json.dumps({"name": name, "files": [{"filename": f"{name}-1.tar.gz", **file}]})


@pytest.mark.parametrize("options", [{}, {"html": True}, {"tls": True}])
def test_found_absent_empty_and_quarantined(make_index, options):
    index = make_index(default=True, **options)
    index.add_established("alpha", owners=["bo", "al"], requires=["Be_ta>1"])
    index.add("held")
    index.set_status("held", "quarantined")
    index.add_empty("empty")
    answers = ask_all(index.url, ["alpha", "held", "empty", "missing", "../x"])
    project = answers["alpha"].project
    assert [release.version for release in project.releases] == ["0.0.1", "0.0.2", "1.0"]
    assert (project.owners, project.latest.requires) == (("al", "bo"), ("be-ta",))
    assert project.upload_weeks == 3
    assert answers["held"].project.status == "quarantined"
    assert answers["empty"].project.releases == ()
    assert answers["missing"].outcome == answers["../x"].outcome == Outcome.ABSENT
    assert index.asked() == {"alpha", "held", "empty", "missing"}
    index.requests.clear()
    assert ask(index.url) == answers["alpha"]
    assert not index.requests


def test_a_placeholder_date_gives_no_age(index):
    body = page(yanked=None, **{"upload-time": "1970-01-02T00:00:00Z"})
    index.fail(200, path="simple", body=body, headers=JSON)
    assert ask(index.url).project.first_upload is None


def test_threads_share_sixteen_requests_and_each_answer(make_index):
    index = make_index(latency=0.03)
    settings = Settings(index_url=index.url)
    reference = discover(settings).reference
    with closing(Lookups(settings)) as lookups, ThreadPoolExecutor() as pool:
        list(pool.map(lambda at: lookups.projects(reference, NAMES[at:]), (70, 40, 0)))
    assert sorted(each.method for each in index.requests) == ["GET"] * 100
    assert 1 < index.peak_in_flight <= 16
    assert index.requests[0].headers["User-Agent"].startswith("slopguard/")


def test_retries_and_gives_up(index):
    index.fail(503, times=2)
    assert ask(index.url).outcome == Outcome.ABSENT
    index.requests.clear()
    index.fail(429, times=1, retry_after=3600)
    assert "429" in ask(index.url, "beta").reason
    assert len(index.requests) == 1
    index.fail(503)
    assert {answer.outcome for answer in ask_all(index.url, NAMES).values()} == {Outcome.UNKNOWN}
    assert len(index.requests) < 100


def test_the_deadline_cuts_off_dripping_headers():
    def drip():
        with listener.accept()[0] as connection, pytest.raises(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nSlow: ")
            for _ in range(1000):
                connection.sendall(b"x")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        dripping = pool.submit(drip)
        assert "in time" in ask(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=1).reason
        dripping.result()


def test_expired_entries_are_revalidated_or_stand_in(index):
    index.add("alpha")
    first = ask_all(index.url, ["alpha", "missing"])
    index.requests.clear()
    assert ask(index.url, cache_hours=0).project == first["alpha"].project
    assert [request.status for request in index.requests] == [304, 304]
    index.stop()
    for offline in (False, True):
        old = ask_all(index.url, ["alpha", "missing", "new"], cache_hours=0, offline=offline)
        assert [answer.outcome for answer in old.values()] == ["found", "absent", "unknown"]
        assert all(answer.reason for answer in old.values())
        assert old["missing"].checked_at == first["missing"].checked_at


def test_max_age_and_release_metadata(index):
    index.add("alpha", requires=["beta"])
    settings = Settings(index_url=index.url)
    reference = discover(settings).reference
    with closing(Lookups(settings)) as lookups:
        lookups.projects(reference, ["alpha"])
        index.add("alpha", "2.0")
        answer = lookups.projects(reference, ["alpha"], max_age=0)["alpha"]
        old, missing = lookups.metadata(reference, [("alpha", "1.0"), ("alpha", "9")]).values()
    assert len(answer.project.releases) == 2
    assert (old.requires, missing) == (("beta",), None)


def test_failed_details_are_asked_for_again_from_the_small_page(index):
    for minor in range(31):
        index.add("alpha", f"1.{minor}")
    index.fail(500, path="/pypi/")
    assert "500" in ask(index.url).project.details_error
    index.recover()
    assert ask(index.url).project.owners == ("alpha-owner",)
    assert index.requests[-1].path == "/pypi/alpha/1.30/json"


def test_a_missing_json_api_is_remembered(make_index):
    index = make_index(json_api=False)
    for name in NAMES[:4]:
        index.add(name)
    ask_all(index.url, NAMES[:3])
    index.requests.clear()
    assert ask(index.url, "name3").project.details_error is None
    assert len(index.requests) == 1


def test_403_is_absence_only_on_an_open_trusted_index(make_index):
    bucket, closed = make_index(), make_index()
    bucket.fail(403, path="alpha")
    closed.fail(403)
    assert ask(closed.url, trusted=True).outcome == Outcome.UNKNOWN
    assert ask(bucket.url).outcome == Outcome.UNKNOWN
    assert ask(bucket.url, trusted=True).outcome == Outcome.ABSENT


def test_credentials_stay_with_their_index(index, make_index):
    index.add("alpha")
    private = make_index(password="s3cret")
    private.fail(302, path="/simple/", headers={"Location": f"{index.url}alpha/"})
    assert ask(private.url_with_password, trusted=True).outcome == Outcome.ABSENT
    assert not index.requests
    assert ask(private.url_with_password, cache_hours=0).outcome == Outcome.FOUND
    assert private.requests[0].headers["Authorization"]
    assert not index.requests[0].headers["Authorization"]
    assert b"s3cret" not in cache_info().path.read_bytes()


def test_netrc_and_tls_settings(make_index, home, monkeypatch):
    index = make_index(tls=True, password="s3cret")
    assert "certificate" in ask(index.url).reason
    monkeypatch.setenv("PIP_TRUSTED_HOST", f"127.0.0.1:{index.port}")
    assert "401" in ask(index.url).reason
    (home / ".netrc").write_text("machine 127.0.0.1 login user password s3cret")
    assert ask(index.url).outcome == Outcome.ABSENT


def test_proxy_and_no_proxy(index, monkeypatch):
    index.add("alpha")
    with Server(lambda request: Response(404)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.base)
        monkeypatch.setenv("no_proxy", "other.test")
        assert ask(index.url).outcome == Outcome.ABSENT
        assert proxy.requests[0].path == f"{index.url}alpha/"
        monkeypatch.setenv("no_proxy", "127.0.0.0/8")
        assert ask(index.url, cache_hours=0).outcome == Outcome.FOUND


def test_a_folder_in_pips_configuration_is_a_trusted_index(tmp_path, monkeypatch):
    (tmp_path / "alpha").mkdir()
    (tmp_path / "alpha/index.html").write_text('<a href="alpha-1.zip">alpha-1.zip</a>')
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", tmp_path.as_uri())
    settings = Settings(offline=True)
    answers = Lookups(settings).projects(discover(settings).trusted[0], ["alpha", "beta"])
    assert [answer.outcome for answer in answers.values()] == ["found", "absent"]


def test_a_cached_answer_loads_no_heavy_library(index):
    index.add("alpha")
    ask(index.url)
    script = """import sys
from slopguard.index import discovery, lookups
settings = lookups.Settings()
answer = lookups.Lookups(settings).projects(discovery.discover(settings).reference, ["alpha"])
print(answer["alpha"].outcome, *{"httpx", "sqlite_utils", "pypi_simple"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "found"


def test_pypiserver_with_a_password(index, tmp_path):
    Distribution("alpha", "1.0").write(tmp_path)
    passwords = HtpasswdFile("passwords", new=True)
    passwords.set_password("user", "s3cret")
    passwords.save()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"run -i 127.0.0.1 -p {port} -P passwords -a list,download --fallback-url {index.url}"
    server = subprocess.Popen([sys.executable, "-m", "pypiserver", *options.split(), "."])
    try:
        url = f"http://user:wrong@127.0.0.1:{port}/simple/"
        while "reached" in (refused := ask(url, trusted=True)).reason and server.poll() is None:
            time.sleep(0.1)
        assert "refused" in refused.reason
        index.add("public")
        answers = ask_all(url.replace("wrong", "s3cret"), ["alpha", "public"], trusted=True)
    finally:
        server.kill()
        server.wait()
    assert [answer.outcome for answer in answers.values()] == ["found", "absent"]
    assert answers["alpha"].project.details_error is None


def test_tls_through_a_tunnelling_proxy(make_index, monkeypatch):
    index = make_index(tls=True, default=True, password="s3cret")
    index.add("alpha")

    def tunnel():
        with (
            listener.accept()[0] as near,
            socket.create_connection(("127.0.0.1", index.port)) as far,
        ):
            opening = near.recv(4096)
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with suppress(OSError):
                while ready := select.select([near, far], [], [], 20)[0]:
                    if not (data := ready[0].recv(65536)):
                        break
                    (far if ready[0] is near else near).sendall(data)
        return opening

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        monkeypatch.setenv("PIP_PROXY", f"127.0.0.1:{listener.getsockname()[1]}")
        opening = pool.submit(tunnel)
        assert ask(index.url_with_password).project.owners == ("alpha-owner",)
        assert opening.result().startswith(b"CONNECT 127.0.0.1:")
        assert b"authorization" not in opening.result().lower()


def test_answers_need_no_cache(index, tmp_path, monkeypatch):
    index.add("alpha")
    (tmp_path / "file").touch()
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("SLOPGUARD_HOME", str(tmp_path / "file"))
    assert ask(index.url).outcome == Outcome.FOUND


def test_offline_a_folders_links_to_a_host_are_not_followed(index, tmp_path, monkeypatch):
    file = index.add("alpha")
    (tmp_path / "alpha").mkdir()
    link = f'<a href="{index.base}/files/alpha/{file.filename}">{file.filename}</a>'
    (tmp_path / "alpha/index.html").write_text(link)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", tmp_path.as_uri())

    def doubt(settings):
        folder = discover(settings).trusted[0]
        with closing(Lookups(settings)) as lookups:
            page = PageState.of(folder, lookups.projects(folder, ["alpha"])["alpha"].project, False)
            distributions = Distributions(lookups)
            [metadata] = distributions.declared(distributions.files([page])[page]).values()
        return metadata.doubt

    assert "offline" in doubt(Settings(offline=True))
    assert index.requests == []
    assert doubt(Settings()) == ""
