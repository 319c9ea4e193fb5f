"""The gate reuses index pages for as long as the index allows, and no longer."""

import shutil
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from slopguard.gate.messages import ProxyReply, ProxyRequest
from slopguard.gate.stored_pages import StoredPages


@pytest.fixture
def index(make_index):
    index = make_index(tls=True, default=True)
    index.add_established("elmroot", requires=["leafy", "twiggy"])
    for name in ("leafy", "twiggy"):
        index.add_established(name)
    return index


@pytest.fixture(params=["pip", "uv pip"])
def install(request, run, index, make_venv):
    env = make_venv().env | {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}

    def install(*options):
        shutil.rmtree("site", ignore_errors=True)
        index.requests.clear()
        words = [*request.param.split(), "install", "--target=site", *options, "elmroot==1.0"]
        return run(*words, env=env)

    return install


def pages_asked(index):
    by_installer = (r for r in index.requests if "slopguard" not in r.headers["User-Agent"])
    return [each for each in by_installer if urlsplit(each.path).path.startswith("/simple/")]


def with_headers(index, **headers):
    def handler(request):
        response = index.serve(request)
        if request.path.startswith("/simple/"):
            response.headers.update({k.replace("_", "-"): v for k, v in headers.items()})
        return response

    index.handler = handler


@pytest.mark.sample(1)
def test_a_fresh_page_is_not_asked_for_again_but_is_judged_again(install, index, home):
    assert install().code == 0 and len(pages_asked(index)) == 3
    assert install().code == 0 and not index.requests
    (home / "slopguard/slopguard.toml").write_text('deny = ["leafy"]\n')
    assert install().code == 1


@pytest.mark.sample(1)
def test_a_mirrors_pages_are_stored_too(install, index, make_index, monkeypatch, home):
    reference = make_index(tls=True)
    reference.projects = index.projects
    monkeypatch.setenv("SLOPGUARD_INDEX_URL", reference.url)
    assert install().code == 0 and len(pages_asked(index)) == 3
    assert install().code == 0 and not pages_asked(index)
    (home / "slopguard/slopguard.toml").write_text('deny = ["leafy"]\n')
    assert install().code == 1


def test_pips_next_pages_are_read_ahead(run, index, make_venv):
    """pip asks for one page at a time, so only the gate can have two on their way."""
    both, waited = threading.Barrier(2), []

    def handler(request):
        is_lookup = "slopguard" in request.headers["User-Agent"]
        if request.path in ("/simple/leafy/", "/simple/twiggy/") and not is_lookup:
            waited.append(both.wait(20))

    index.handler = handler
    assert run("pip", "download", "elmroot", env=make_venv().env).code == 0
    assert sorted(waited) == [0, 1]


def test_the_proxy_is_not_loaded_if_uv_asks_for_nothing(run, index, make_venv):
    env = make_venv().env | {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}
    env["PYTHONPROFILEIMPORTTIME"] = "1"

    def loaded(name):
        result = run("uv", "pip", "install", f"--target={name}", name, env=env)
        assert result.code == 0 and Path(name, "leafy-1.0.dist-info").exists(), str(result)
        modules = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
        return modules & {"h11", "httpcore", "slopguard.gate.tracing"}

    assert loaded("elmroot") == {"h11", "httpcore"}
    assert not loaded("leafy")


@pytest.mark.parametrize("headers", [{"Cache_Control": "max-age=0"}, {"Age": "600"}])
@pytest.mark.sample(2)
def test_a_stale_page_is_confirmed_once_and_shows_a_quarantine(install, index, headers):
    with_headers(index, **headers)
    install()
    assert install().code == 0
    assert [bool(each.headers["If-None-Match"]) for each in pages_asked(index)] == [True] * 3
    index.set_status("leafy", "quarantined")
    result = install()
    assert result.code and "quarantined" in result.err


@pytest.mark.parametrize("policy", ["no-store", "private, max-age=600"])
@pytest.mark.sample(2)
def test_a_page_that_may_not_be_kept_is_not_stored(install, index, home, policy):
    with_headers(index, Cache_Control=policy)
    assert install().code == 0
    assert not list(home.rglob("slopguard-pages/*"))


@pytest.mark.sample(1)
def test_no_cache_means_no_stored_page(install, index):
    install()
    assert install("--no-cache-dir").code == 0 and len(pages_asked(index)) == 3


@pytest.mark.sample(1)
def test_a_damaged_page_is_fetched_again(install, index, home):
    install()
    stored = list(home.rglob("slopguard-pages/*"))
    for path in stored:
        path.write_bytes(path.read_bytes()[:-9])
    assert len(stored) == 3 and install().code == 0


@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_a_page_of_this_run_does_not_outlast_a_long_wait_or_a_clock_set_back(
    tmp_path, monkeypatch, seconds
):
    bodies = iter([b"first", b"second"])
    headers = [(b"content-type", b"text/html"), (b"cache-control", b"no-cache")]
    pages = StoredPages(tmp_path, 600, lambda _: ProxyReply(200, b"OK", headers, [next(bodies)]))
    request = ProxyRequest("GET", "http://index.test/simple/leafy/", [], iter(()))
    assert [b"".join(pages.get(request).body) for _ in range(2)] == [b"first"] * 2
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)
    assert b"".join(pages.get(request).body) == b"second"


@pytest.mark.sample(1)
def test_a_cached_release_that_has_left_its_page_is_no_reason_to_refuse(install, index):
    with_headers(index, Cache_Control="max-age=0")
    withdrawn = index.add("leafy", "1.1", age_days=100)
    assert install().code == 0 and Path("site/leafy-1.1.dist-info").exists()
    index.add_empty("leafy").files.remove(withdrawn)
    result = install()
    assert result.code == 0 and Path("site/leafy-1.0.dist-info").exists(), str(result)


@pytest.mark.sample(1)
def test_a_cached_release_that_is_refused_now_stops_only_one_install(install, index, home):
    with_headers(index, Cache_Control="max-age=0")
    cached = index.add("leafy", "1.1", age_days=100)
    assert install().code == 0 and Path("site/leafy-1.1.dist-info").exists()
    cached.vulnerabilities = [{"id": "MAL-2026-1"}]
    index.add("leafy", "1.2", age_days=90)
    (home / "slopguard/slopguard.toml").write_text("cache-hours = 0\n")
    # The installer could take 1.1 without a request, and the user may have installed it before.
    stopped = install()
    assert stopped.code == 1 and stopped.found("block", "malicious"), str(stopped)
    assert "run the command again" in stopped.err and not list(Path().glob("site/leafy*"))
    again = install()
    assert again.code == 0 and Path("site/leafy-1.2.dist-info").exists(), str(again)
    index.requests.clear()
    assert install("leafy==1.1").code == 1 and not index.downloads("leafy")
