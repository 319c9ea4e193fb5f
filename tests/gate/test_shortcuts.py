"""Requests that the gate saves or makes early, and what must still hold."""

import time

import pytest

from slopguard.core.model import Purpose
from slopguard.evidence.gathering import Evidence
from slopguard.gate import caching
from slopguard.gate.messages import ProxyRequest
from slopguard.session import Session
from slopguard.store.config.loading import load_settings
from tests.gate.in_process import relay_for

SQUAT = "zorblat-kit"
IMMUTABLE = "max-age=1000, immutable"
MODIFIED = "Sat, 01 Jan 2000 00:00:00 GMT"


@pytest.fixture
def get(tmp_path):
    (tmp_path / "slopguard.toml").write_text('private = ["acme-*"]')
    with Session(load_settings(), Purpose.INSTALL) as session:
        relay = relay_for(session, [], accepts_changed_etag=True)

        def get(url, headers=()):
            sent = [(b"Host", url.split("/")[2].encode()), *headers]
            with relay.answer(ProxyRequest("GET", url, sent, iter(()))) as reply:
                return reply.status, dict(reply.headers), b"".join(reply.body)

        yield get


def serve_files_with(index, extra):
    def handler(request):
        response = index.serve(request)
        if request.path.startswith("/files/"):
            headers = response.headers | {"Cache-Control": IMMUTABLE, **extra}
            response.headers.clear()
            response.headers.update({name: value for name, value in headers.items() if value})
        return response

    index.handler = handler


@pytest.mark.parametrize(("release", "tls"), [("old", False), ("current", False), ("old", True)])
@pytest.mark.usefixtures("no_whole_readings")
@pytest.mark.sample(1)
def test_pips_cached_file_is_judged_but_not_fetched(
    make_index, make_venv, run, tmp_path, release, tls
):
    index, env = make_index(default=True, tls=tls), make_venv(release).env
    if not tls:  # As a mirror on a private network may be: its files have no ETag.
        serve_files_with(index, {"ETag": None, "Cache-Control": "max-age=1000"})
        env |= {"PIP_TRUSTED_HOST": "127.0.0.1"}
    index.add(SQUAT, age_days=2)
    index.add_established("needs-it", requires=[SQUAT])
    assert run("allow", SQUAT, "--reason", "ours").code == 0

    def download(folder):
        index.requests.clear()
        result = run("pip", "download", "-d", folder, "needs-it", env=env)
        got = bool(list(tmp_path.glob(f"{folder}/zorblat*")))
        return result.code, got, sum(r.path.endswith(".whl") for r in index.requests)

    assert download("cold") == (0, True, 3)  # The fresh release is also fetched to be read.
    assert download("warm") == download("again") == (0, True, 0)
    assert release == "old" or not index.requests  # An old pip confirms every page.
    (tmp_path / "slopguard.toml").unlink()
    assert download("blocked") == (1, False, 0)


@pytest.mark.parametrize(
    ("from_index", "from_installer", "later", "asked"),
    [
        ({}, [], 900, False),
        ({}, [], 1100, True),
        ({"Age": "500"}, [], 900, True),
        ({"Age": "soon"}, [], 0, True),
        ({"Cache-Control": "max-age=1000"}, [], 900, False),
        ({"Cache-Control": "public"}, [], 0, True),
        ({"Cache-Control": "public", "Expires": "Wed, 01 Jan 2200 00:00:00 GMT"}, [], 0, False),
        ({"Cache-Control": "public", "Expires": "Sat, 01 Jan 2000 00:00:00 GMT"}, [], 0, True),
        ({"Cache-Control": "public", "Expires": "0"}, [], 0, True),
        ({"Cache-Control": IMMUTABLE + ", no-cache"}, [], 0, True),
        ({"Content-Disposition": "attachment; filename=harmless-1.0.zip"}, [], 0, True),
        ({}, [(b"Cache-Control", b"max-age=0")], 0, True),
    ],
)
def test_when_the_index_is_asked_again(
    index, get, monkeypatch, from_index, from_installer, later, asked
):
    url = index.add_established("harmless").url
    serve_files_with(index, from_index)
    tag, then = get(url)[1][b"ETag"], time.time() + later
    monkeypatch.setattr(caching, "time", type("Clock", (), {"time": lambda: then}))
    index.requests.clear()
    status = get(url, [(b"If-None-Match", tag), *from_installer])[0]
    sent = [request.headers["If-None-Match"] for request in index.downloads("harmless")]
    assert (status == 304, len(sent)) == (not asked, asked)
    assert "slopguard" not in "".join(sent)


def test_a_stamp_unlocks_nothing(index, get):
    tag = get(index.add_established("harmless").url)[1][b"ETag"]
    assert get(index.add(SQUAT, age_days=2).url, [(b"If-None-Match", tag)])[0] == 403


@pytest.mark.parametrize(
    ("from_index", "if_range", "if_none_match"),
    [
        ({"ETag": '"abc"'}, '"abc"', '"abc"'),
        ({"ETag": 'W/"abc"'}, 'W/"abc"', 'W/"abc"'),
        ({"ETag": "unquoted"}, "unquoted", "unquoted"),
        ({"ETag": None, "Last-Modified": MODIFIED}, MODIFIED, None),
        ({"ETag": None}, None, None),
    ],
)
def test_the_index_gets_only_its_own_validators(index, get, from_index, if_range, if_none_match):
    url = index.add_established("harmless").url
    serve_files_with(index, from_index)
    tag = get(url)[1][b"ETag"]
    assert get(url, [(b"If-None-Match", tag)])[0] == 304
    assert get(url, [(b"Range", b"bytes=5-"), (b"If-Range", tag)])[0] == 206
    assert index.requests[-1].headers["If-Range"] == if_range
    get(url, [(b"If-None-Match", tag), (b"Cache-Control", b"max-age=0")])
    assert index.requests[-1].headers["If-None-Match"] == if_none_match


def test_which_dependencies_are_looked_up_early(index, make_index, get, monkeypatch):
    early, other = [], make_index()
    monkeypatch.setattr(Evidence, "prefetch", lambda self, names, *_, **__: early.extend(names))
    needs = ["Plain_One>=1", "acme-secret", 'optional; extra == "x"', "far @ https://a.test/f.zip"]
    index.add_established("elsewhere")
    for source, name, requires in (index, "here", needs), (other, "elsewhere", ["unpublished"]):
        file = source.add_established(name, requires=requires)
        get(f"{source.url}{name}/")
        assert get(file.url + ".metadata")[::2] == (200, file.distribution.metadata)
    assert set(early) - {"here", "elsewhere"} == {"plain-one"}
