"""The standing index, over HTTP and with real installers."""

import json
import sys
import time
import tomllib

import pytest

from slopguard.server.database import decisions, events
from tests.support.commands import execute
from tests.support.environments import INSTALLERS
from tests.support.index import SIMPLE_JSON, FakeIndex
from tests.support.server import Response


@pytest.fixture(scope="module")
def own_index(new_database):
    with FakeIndex(html=True, json_api=False, password="secret") as index:
        yield index


@pytest.fixture(scope="module")
def cluster(start_cluster, own_index):
    trusted = {"PIP_EXTRA_INDEX_URL": own_index.url_with_password}
    return start_cluster(policy='private = ["acme-*"]\n', env=trusted)


@pytest.fixture
def install(cluster, make_venv, tmp_path):
    """Gives the result, and what the installer's environment then holds."""
    venv = make_venv()

    def install(installer, *requirements):
        url = cluster.index_url()
        env = venv.env | {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": url, "PIP_INDEX_URL": url}
        if installer == "pip":
            result = venv.pip("install", "--retries=0", *requirements, env=env)
        elif installer == "uv":
            result = execute("uv", "pip", "install", *requirements, env=env)
        else:
            (tmp_path / "pyproject.toml").write_text(
                f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
                f"dependencies = {list(requirements)}\n"
                f'[[tool.poetry.source]]\nname = "team"\nurl = "{cluster.url}/simple/"\n'
            )
            (tmp_path / "poetry.lock").unlink(missing_ok=True)
            env |= {
                "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
                "POETRY_HTTP_BASIC_TEAM_USERNAME": "token",
                "POETRY_HTTP_BASIC_TEAM_PASSWORD": cluster.tokens["developer"],
            }
            result = execute(INSTALLERS / "poetry", "install", "--no-root", env=env)
        return result, venv.installed()

    return install


def get(cluster, path, method="GET", **headers):
    headers = {key.replace("_", "-"): value for key, value in headers.items()}
    return cluster.call(method, f"/simple/{path}", "developer", {"Accept": SIMPLE_JSON} | headers)


def download(cluster, file, suffix="", **options):
    return get(cluster, f"{file.distribution.name}/{file.filename}{suffix}", **options)


def recorded(cluster, name):
    found = events.find(cluster.database, events.Filter(name=name))
    return [(each.version, each.verdict) for each in reversed(found)]


def decide(cluster, kind, name, **terms):
    entry = {"name": name, "reason": "looked at it", **terms}
    return decisions.record(cluster.database, kind, [entry], "reviewer")[0]


def approve(cluster, name):
    body = {"name": name, "reason": "looked at it"}
    assert cluster.call("POST", "/api/v1/approvals", "reviewer", json=body).status_code == 201


@pytest.mark.parametrize("installer", ["pip", "uv", "poetry"])
@pytest.mark.sample(2)
def test_refusal_then_approval_and_the_cooldown(cluster, upstream, install, installer):
    squat, ranged, pinned = (f"{word}-of-{installer}" for word in ("zorblat", "ferns", "mosses"))
    upstream.add(squat, age_days=2)
    for name in (ranged, pinned):
        upstream.add_established(name)
        upstream.add(name, "2.0", age_days=1)

    result, installed = install(installer, squat)
    shown = " ".join((result.out + result.err).replace("│", " ").split())
    assert (bool(result.code), installed) == (True, {}), shown
    for part in (f"slopguard refused {squat} 1.0", "[new-project]", f"/packages/{squat}"):
        assert part in shown
    fetched = [each.path.rpartition(".")[2] for each in upstream.downloads(squat)]
    assert fetched == (["metadata"] if installer == "pip" else [])

    approve(cluster, squat)
    result, installed = install(installer, squat, ranged, f"{pinned}==2.0")
    assert installed == {squat: "1.0", ranged: "1.0", pinned: "2.0"}, str(result)
    assert "cooldown" in result.out + result.err
    assert recorded(cluster, squat) == [("1.0", "block"), ("1.0", "pass")]
    assert recorded(cluster, ranged) == [("1.0", "pass")]
    assert recorded(cluster, pinned) == [("2.0", "warn")]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_missing_name_is_refused_with_the_reason(cluster, install, installer):
    name = f"nowhere-for-{installer}"
    result, _ = install(installer, name)
    assert result.code
    assert "[not-found]" in result.err, str(result)
    assert get(cluster, f"{name}/").status_code == 404
    assert recorded(cluster, name) == [("", "block")]


def test_a_lock_keeps_our_addresses_and_a_cached_file_is_judged_again(cluster, upstream, tmp_path):
    upstream.add_established("lichens")
    file = upstream.add("lichens", "2.0", age_days=1)
    manifest = '[project]\nname = "app"\nversion = "1"\ndependencies = ["lichens==2.0"]\n'
    (tmp_path / "pyproject.toml").write_text(manifest)
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": cluster.index_url(), "UV_PYTHON": sys.executable}
    execute("uv", "lock", env=env, check=True)
    assert recorded(cluster, "lichens") == [("2.0", "warn")]
    locked = tomllib.loads((tmp_path / "uv.lock").read_text())["package"][1]
    index = locked["source"]["registry"].rstrip("/")
    assert env["UV_DEFAULT_INDEX"].endswith(f"@{index.removeprefix('http://')}/")
    assert locked["wheels"][0]["url"] == f"{index}/lichens/{file.filename}"
    execute("uv", "sync", "--locked", env=env, check=True)
    decide(cluster, "deny", "lichens")
    result = execute("uv", "sync", "--frozen", env=env | {"UV_PROJECT_ENVIRONMENT": "other"})
    assert "[denied]" in result.err, str(result)


def test_pages_and_files_keep_what_the_index_says(cluster, upstream):
    file = upstream.add_established("sedges", requires_python=">=3.8")
    upstream.add("sedges", "1.1", age_days=50, yanked="broken <b>")
    *_, entry, yanked = get(cluster, "Sedges/").json()["files"]
    assert entry["hashes"] == {"sha256": file.sha256}
    assert entry["core-metadata"] == {"sha256": file.metadata_sha256}
    assert (entry["upload-time"], entry["requires-python"]) == (file.upload_time, ">=3.8")
    assert (entry["yanked"], yanked["yanked"]) == (False, "broken <b>")
    html = get(cluster, "sedges/", Accept="text/html")
    for part in (f"#sha256={file.sha256}", '"&gt;=3.8"', "broken &lt;b&gt;", file.upload_time):
        assert part in html.text
    again = get(cluster, "sedges/", Accept="text/html", If_None_Match=html.headers["ETag"])
    assert again.status_code == 304
    assert get(cluster, "sedges").headers["Location"] == "sedges/"

    assert download(cluster, file).content == file.data
    assert download(cluster, file, ".metadata").content == file.distribution.metadata
    assert download(cluster, file, method="HEAD").headers["Content-Length"] == str(len(file.data))
    part = download(cluster, file, Range="bytes=-10")
    assert (part.status_code, part.content) == (206, file.data[-10:])
    assert recorded(cluster, "sedges") == [("1.0", "pass")]

    upstream.requests.clear()
    assert get(cluster, "sedges/sedges-9-py3-none-any.whl").status_code == 404
    assert get(cluster, "").json()["projects"] == []
    assert not upstream.downloads("sedges")
    assert "/simple/" not in [request.path for request in upstream.requests]
    assert cluster.call("GET", "/simple/sedges/").status_code == 401


def test_decisions_hold_from_the_next_request(cluster, upstream):
    file = upstream.add_established("rushes")
    upstream.add("rushes", "2.0", age_days=1)

    def on_both(ask):
        return {ask(), ask()}

    def is_held():
        return bool(get(cluster, "rushes/").json()["files"][-1]["yanked"])

    assert on_both(is_held) == {True}
    decide(cluster, "allow", "rushes", versions="==2.0", rules=["fresh-release"])
    assert on_both(is_held) == {False}
    assert on_both(lambda: download(cluster, file).status_code) == {200}
    denial = decide(cluster, "deny", "rushes", reason="no\r\nX-Injected: ✓")
    assert on_both(lambda: download(cluster, file).status_code) == {403}
    assert "X-Injected" not in download(cluster, file).headers
    decisions.revoke(cluster.database, denial.id, "reviewer")
    assert on_both(lambda: download(cluster, file).status_code) == {200}


def test_a_late_wheel_of_an_old_release_is_left_off_the_page(cluster, upstream, tmp_path):
    """uv takes a yanked wheel that stands beside another file of its release."""
    old = upstream.add_established("late-ferns", sdist=True)
    late = upstream.add("late-ferns", age_days=0)
    manifest = '[project]\nname = "app"\nversion = "1"\ndependencies = ["late-ferns"]\n'
    (tmp_path / "pyproject.toml").write_text(manifest)
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": cluster.index_url(), "UV_PYTHON": sys.executable}
    execute("uv", "sync", env=env, check=True)
    lock = (tmp_path / "uv.lock").read_text()
    assert (old.filename in lock, late.filename in lock) == (True, False)
    assert not any(late.filename in each.path for each in upstream.requests)
    assert late.filename not in get(cluster, "late-ferns/", Accept="text/html").text
    # A lock that has it already still gets it, as at the gate.
    assert download(cluster, late).content == late.data
    assert recorded(cluster, "late-ferns") == [("1.0", "pass"), ("1.0", "warn")]


def test_a_project_with_only_fresh_files_stays_listed(cluster, upstream):
    upstream.add("newborn-ferns", age_days=1)
    assert [each["yanked"] for each in get(cluster, "newborn-ferns/").json()["files"]] == [False]


def test_trust_follows_a_chain_in_any_order(cluster, upstream):
    for name in ("httpx", "httpcore", "openai"):
        upstream.add_established(name)
    top = upstream.add("openai", "2.0", age_days=20, requires=["httpx2"])
    middle = upstream.add("httpx2", age_days=40, requires=["httpcore2"])
    bottom = upstream.add("httpcore2", age_days=41)
    statuses = [download(cluster, file).status_code for file in (bottom, top, bottom, middle)]
    assert statuses == [403, 200, 200, 200]
    for _ in cluster.replicas:
        path = f"/simple/httpcore2/{bottom.filename}"
        assert cluster.call("GET", path, "admin").status_code == 200


def test_a_name_seen_missing_is_remembered_by_every_replica(cluster, upstream):
    assert get(cluster, "dreamt-ferns/").status_code == 404
    file = upstream.add("dreamt-ferns", age_days=0)
    for _ in cluster.replicas:
        assert "[was-absent]" in download(cluster, file).reason_phrase


def test_private_names_come_only_from_trusted_indexes(cluster, upstream, own_index):
    own = own_index.add("acme-tools", age_days=0, requires_python=">=3.8")
    public = [upstream.add_established(name, "9.0") for name in ("acme-tools", "acme-other")]
    (entry,) = get(cluster, "acme-tools/").json()["files"]
    assert (entry["hashes"], entry["requires-python"]) == ({"sha256": own.sha256}, ">=3.8")
    assert download(cluster, own).content == own.data
    assert [download(cluster, file).status_code for file in public] == [404, 403]
    assert not {"acme-tools", "acme-other"} & upstream.asked()


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("name", ["ledger-of-reeds", "leafy"])  # The listing has the second.
def test_no_public_namesake_displaces_a_private_project(
    cluster, upstream, own_index, install, installer, name
):
    own_index.add(name, "1.0", modules=["reeds_own"])
    public = upstream.add_established(name, "99.0", age_days=60)
    result, installed = install(installer, name)
    assert (result.code, installed) == (0, {name: "1.0"}), str(result)
    assert download(cluster, public).status_code == 404
    assert "ledger-of-reeds" not in upstream.asked()


def test_an_upstream_without_dates_serves_no_unlisted_project(cluster, upstream, monkeypatch):
    file = upstream.add("undated-reeds", age_days=1)
    monkeypatch.setattr(upstream, "dates", False)
    monkeypatch.setattr(upstream, "json_api", False)
    assert "[age-unknown]" in download(cluster, file).reason_phrase


@pytest.mark.parametrize("part", ["simple", "pypi", "files"])
def test_an_outage_is_a_503_that_ends_with_it(cluster, upstream, monkeypatch, part):
    name = f"reeds-without-{part}"
    file = upstream.add_established(name)

    def fail(request):
        return Response(500) if request.path.startswith(f"/{part}/{name}/") else None

    monkeypatch.setattr(upstream, "handler", fail)
    reply = download(cluster, file)
    assert reply.status_code == 503
    assert "HTTP 500" in reply.reason_phrase
    if part == "simple":
        assert get(cluster, f"{name}/").status_code == 503
    assert ("1.0", "pass") not in recorded(cluster, name)
    upstream.handler = None
    time.sleep(0.5)
    for _ in cluster.replicas:
        assert download(cluster, file).content == file.data


def test_a_quarantine_is_told_although_its_page_lists_nothing(cluster, upstream):
    file = upstream.add_established("bracken")
    upstream.set_status("bracken", "quarantined")
    assert get(cluster, "bracken/").json()["project-status"] == {"status": "quarantined"}
    assert "[quarantined]" in download(cluster, file).reason_phrase
    assert not upstream.downloads("bracken")


def test_a_page_cannot_pass_off_the_file_of_another_project(cluster, upstream, monkeypatch):
    own, other = upstream.add_established("horsetails"), upstream.add("zorblat-kit", age_days=2)

    def swap(request):
        reply = upstream.serve(request)
        if request.path == "/simple/horsetails/":
            page = json.loads(reply.body)
            page["files"][-1]["url"] = other.url
            return Response(200, json.dumps(page), {"Content-Type": SIMPLE_JSON})
        return reply

    monkeypatch.setattr(upstream, "handler", swap)
    assert download(cluster, own).status_code == 404
    assert not upstream.downloads("zorblat-kit")


def test_a_wheel_that_was_read_ahead_is_still_judged(cluster, upstream):
    file = upstream.add_established("liverworts")
    for _ in cluster.replicas:
        assert download(cluster, file, ".metadata", User_Agent="pip/26").status_code == 200
    deadline = time.monotonic() + 20
    while not any(each.path.endswith(".whl") for each in upstream.downloads("liverworts")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    denial = decide(cluster, "deny", "liverworts")
    assert download(cluster, file).status_code == 403
    decisions.revoke(cluster.database, denial.id, "reviewer")
    assert download(cluster, file).content == file.data
