import base64
import os
import threading
from pathlib import Path

import pytest

from slopguard.cli.watch.targets import find_targets
from tests.support.commands import git
from tests.support.server import Response, Server

NAME, OTHER = "zorblat-quux", "florp-gadget"


def test_a_clone_follows_whatever_happens_upstream(repository, watch, home):
    app = repository("app").commit({"requirements.txt": f"{NAME}\n"})
    watch(app.address)
    (clone,) = (home / "slopguard/clones").iterdir()
    (clone / ".git/kept").touch()

    app.commit({"requirements.txt": f"{OTHER}\n"}, "--amend")
    assert watch(app.address).changes == {NAME: "resolved", OTHER: "new"}
    app.git("switch", "-qc", "trunk")
    app.commit({"requirements.txt": f"{NAME}\n"})
    assert watch(app.address).changes == {NAME: "new", OTHER: "resolved"}

    app.path.rename("away")
    result = watch(app.address)
    assert (result.code, result.changes) == (3, {})
    os.rename("away", app.path)
    assert (clone / ".git/kept").exists()

    # What a killed git leaves.
    (clone / ".git/index.lock").touch()
    (clone / "requirements.txt").unlink()
    left = clone.with_name("killed.partial")
    left.mkdir()
    os.utime(left, (0, 0))
    result = watch(app.address)
    assert (result.code, result.changes, result.rules(NAME)) == (0, {}, {"not-found"})
    assert list(clone.parent.iterdir()) == [clone]


def test_a_bare_repository_is_cloned(repository, watch):
    git("clone", "-q", "--bare", repository("app").commit({"requirements.txt": NAME}).path, "bare")
    assert watch("bare").changes == {NAME: "new"}


@pytest.mark.skipif(os.name == "nt", reason="needs sh and symlinks")
def test_nothing_in_a_clone_runs_or_leads_out(index, repository, watch, home, tmp_path):
    ran, outside = tmp_path / "ran", tmp_path / "outside.txt"
    outside.write_text("outside-secret\n")
    library = repository("library").commit({"requirements.txt": f"{OTHER}\n"})
    app = repository("app")
    app.git("submodule", "add", "-q", library.address)
    (app.path / "requirements-dev.txt").symlink_to(outside)
    app.commit({"requirements.txt": f"{NAME}\n", ".gitattributes": "* filter=lfs\n"})
    hooks = home / "hooks"
    hooks.mkdir()
    for name in ("post-checkout", "reference-transaction", "post-index-change", "smudge"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {ran}\ncat\n")
        (hooks / name).chmod(0o755)
    (home / ".gitconfig").write_text(
        f"[core]\nhooksPath = {hooks}\n[submodule]\nrecurse = true\n"
        f'[filter "lfs"]\nsmudge = {hooks}/smudge\nclean = {hooks}/smudge\n'
    )
    for _ in range(2):
        result = watch(app.address)
    assert (ran.exists(), index.asked()) == (False, {NAME})
    assert "leads outside" in result.json["problems"][0]["message"]
    assert "Submodules were not fetched" in result.out
    git("clone", "-q", app.address, "by-hand")
    assert ran.exists()


@pytest.mark.parametrize(
    "word",
    [
        "ext::sh -c touch% ran",
        "fd::7",
        "helper://git.test/app",
        "-oProxyCommand=x:app",
        "-u@git.test:app",
        "git.test:-app",
        "ssh://-oProxyCommand=x/app",
        "ssh://%2doProxyCommand=x@git.test/app",
        "ssh://me:hush@git.test/app",
        "https://git.test/app\nhost=other.test",
        "https://me:hush/hush@git.test/app",
        "https://hush/hush@git.test/app",
        "https://git.test/app?x=hush",
        "me:hush@git.test:app",
        "file://git.test/app",
    ],
)
def test_addresses_that_never_reach_git(word):
    (target,) = find_targets([word])
    assert (target.address, target.folder, bool(target.fault)) == (None, None, True)
    assert "hush" not in target.label


def test_one_repository_by_many_addresses():
    words = [
        "https://me:hush@git.test/team/app.git",
        "https://GIT.test:443/team/app/",
        "git@git.test:team/app.git",
        "ssh://git@git.test/team/app",
        "https://git.test/team/other",
    ]
    labels = [target.label for target in find_targets(words)]
    assert labels == ["https://git.test/team/app.git", "https://git.test/team/other"]


@pytest.fixture
def forge(repository, monkeypatch):
    """Serves a repository over plain HTTP, to whoever has the password."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    app = repository("app").commit({"requirements.txt": f"{NAME}\n"})
    app.git("update-server-info")

    def respond(request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'me:hush1').decode()}":
            return Response(401, "not hush2", {"WWW-Authenticate": 'Basic realm="git"'})
        path = app.path / ".git" / request.path.partition("?")[0].removeprefix("/app/")
        return Response(200, path.read_bytes()) if path.is_file() else Response(404)

    with Server(respond) as server:
        yield server


def test_credentials_are_used_and_kept_nowhere(forge, watch, chat, home):
    for password, code in (("hush1", 1), ("hush2", 3), ("hush1", 0)):
        address = f"http://me:{password}@127.0.0.1:{forge.port}/app"
        result = watch(address, "--webhook", chat.address)
        assert (result.code, result.json["targets"]) == (code, [f"{forge.base}/app"])
        stored = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
        seen = [*stored, chat.requests[-1].body, str(result).encode()]
        assert not [each for each in seen if b"hush" in each]


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
def test_git_never_asks(forge, watch, tmp_path, monkeypatch):
    Path("ask").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    Path("ask").chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(tmp_path / "ask"))
    result = watch(f"{forge.base}/app")
    assert (result.code, Path("asked").exists()) == (3, False)
    assert "prompts disabled" in result.json["problems"][0]["message"]


def test_git_has_a_time_limit(forge, folder, watch):
    done = threading.Event()
    with Server(lambda request: (done.wait(30), Response(500))[-1]) as silent:
        result = watch(f"{silent.base}/app", folder("here", NAME), "--git-timeout", 1)
        done.set()
    assert result.changes == {NAME: "new"}
    assert "more than 1 s" in result.json["problems"][0]["message"]


def test_offline_fetches_nothing(forge, watch):
    assert (watch(f"{forge.base}/app", "--offline").code, forge.requests) == (3, [])
