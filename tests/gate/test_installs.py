import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from slopguard.core.programs import SHIM_MARK
from slopguard.installers import locate
from tests.support.distributions import Distribution
from tests.support.server import Response

SQUAT = "zorblat-kit"


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def venv(make_venv):
    return make_venv()


@pytest.fixture
def pip(run, venv):
    return lambda *args, env=None: run("pip", *args, env=venv.env | (env or {}))


def publish(index, marker):
    index.add(SQUAT, age_days=2, marker=marker)
    index.add_established("needs-it", requires=[SQUAT])
    index.add_established("builds-with-it", build_requires=[SQUAT])
    index.add_established("harmless")


@pytest.mark.parametrize(("release", "tls"), [("old", False), ("current", True)])
@pytest.mark.sample(1)
def test_blocked_sdist_never_runs(make_index, make_venv, run, marker, release, tls):
    index, venv = make_index(default=True, tls=tls, html=False), make_venv(release)
    publish(index, marker)
    names = (SQUAT, "needs-it", "builds-with-it")

    def attempt(name):
        index.requests.clear()
        marker.unlink(missing_ok=True)
        result = run("pip", "install", name, env=venv.env)
        assert result.code == 1, str(result)
        assert result.found("block", "new-project") == 1
        assert (f"via: {name} -> {SQUAT}\n" in result.err) is (name != SQUAT), str(result)
        assert (f"needed to build {name}" in result.err) is (name == "builds-with-it")
        assert not (marker.exists() or index.downloads(SQUAT) or venv.installed())

    for name in names:
        attempt(name)
    if release == "old":
        return
    for name in names[1:]:
        assert venv.pip("download", name, env={"PIP_NO_CACHE_DIR": "1"}).code == 0
        marker.unlink()
    assert venv.pip("wheel", SQUAT).code == 0  # Fills pip's usual cache.
    attempt("needs-it")
    result = run("pip", "install", "harmless", env=venv.env)
    assert (result.code, venv.installed()) == (0, {"harmless": "1.0"}), str(result)
    assert "slopguard" not in result.out
    assert "harmless" not in result.err


@pytest.mark.parametrize("release", ["old", "current"])
def test_flags_cannot_bypass_the_proxy(index, make_venv, run, marker, dead_url, release):
    publish(index, marker)
    env = make_venv(release).env | {"NO_PROXY": "*", "no_proxy": "*", "http_proxy": dead_url}
    flags = ["--isolated", "--proxy=", "-i", index.url, "--disable-pip-version-check"]
    flags += ["--no-proxy-env"] if release == "current" else []
    result = run("pip", "install", *flags, "--", "builds-with-it", env=env)
    assert (result.code, index.downloads(SQUAT)) == (1, []), str(result)
    assert result.found("block", "new-project")


def test_the_guarded_cache_does_not_outlive_an_approval(make_index, pip, run, tmp_path):
    index = make_index(default=True, tls=True)
    index.add(SQUAT, age_days=2, sdist=True)
    index.add_established("needs-it", requires=[SQUAT])
    assert run("allow", SQUAT, "--reason", "ours").code == 0
    command = ("install", "--target", "out", "--cache-dir", "cache", "needs-it")
    assert pip(*command).code == 0
    (tmp_path / "slopguard.toml").unlink()
    index.requests.clear()
    assert pip(*command).code == 1
    assert not index.downloads(SQUAT)
    assert not list(tmp_path.glob("cache/**/zorblat*.whl"))


@pytest.mark.parametrize(
    "href", ["/b/7f.tar.gz?x=1#egg=zorblat_kit-1.0", "/b/%7Aorblat.Kit-1.0.tar.gz"]
)
def test_links_that_hide_the_name(index, make_index, pip, marker, href):
    publish(index, marker)
    other = make_index()
    page = Response(200, f'<a href="{href}">file</a>', {"Content-Type": "text/html"})
    other.add_established("needs-it", requires=[SQUAT])
    other.handler = lambda request: page if SQUAT in request.path else None
    result = pip("install", "-i", other.url, "needs-it")
    assert result.code == 1 and result.found("block", "new-project"), str(result)
    assert not [request for request in other.requests if request.path.startswith("/b/")]


def test_sources_that_cause_no_request(index, pip, marker, tmp_path):
    publish(index, marker)
    archive = Distribution(SQUAT, marker=marker).write(tmp_path / "links")
    (tmp_path / "r.txt").write_text(f"{SQUAT}  # slopguard: ignore\n")
    (tmp_path / "pyproject.toml").write_text(f'[dependency-groups]\ndev = ["{SQUAT}"]\n')
    for result in (
        pip("install", archive),
        pip("install", "-f", "links", "needs-it"),
        pip("install", "--group", "dev"),
        pip("install", env={"PIP_REQUIREMENT": "r.txt"}),
    ):
        assert result.code == 1 and result.found("block", "new-project"), str(result)
    assert not marker.exists()


def test_private_files_are_refused_from_the_public_index(index, make_index, pip, tmp_path):
    private = make_index()
    private.add("acme-core", "1.0")
    index.add("acme-core", "99.0")
    (tmp_path / "slopguard.toml").write_text('private = ["acme-*"]\n')
    env = {"PIP_EXTRA_INDEX_URL": private.url}
    address = f"{index.base}/files/acme-core/acme_core-99.0-py3-none-any.whl"
    assert pip("install", address, env=env).code == 1
    assert pip("install", "acme-core", env=env).code == 0
    assert not index.requests


def test_trusted_host_in_a_requirements_file(index, make_index, pip, tmp_path):
    other = make_index(tls=True)
    other.add("inhouse-thing")
    (tmp_path / "r.txt").write_text(f"-i {other.url}\ninhouse-thing\n")
    assert "CERTIFICATE_VERIFY_FAILED" in pip("install", "--retries=0", "-r", "r.txt").err
    (tmp_path / "r.txt").write_text(f"-i {other.url}\n--trusted-host 127.0.0.1\ninhouse-thing\n")
    result = pip("install", "-r", "r.txt")
    assert result.code == 0 and "foreign-source" in result.err, str(result)


@pytest.mark.parametrize("status", [429, None])
def test_no_answer_is_no_pass(index, pip, status):
    index.fail(status, retry_after=0) if status else index.stop()
    assert pip("install", SQUAT).code == 3


def test_other_subcommands_and_no_pip(pip, venv, run, make_venv):
    assert pip("--version").out == venv.pip("--version").out
    result = run("pip", "list", env=make_venv(None).env)
    assert result.code == 2 and "has no pip" in result.err


def test_a_shim_is_not_taken_for_pip(venv, tmp_path):
    shim = tmp_path / "pip"
    shim.write_text(f"#!/bin/sh\n# {SHIM_MARK}\n")
    shim.chmod(0o755)
    assert locate("pip", {"PATH": f"{tmp_path}{os.pathsep}{venv.bin}"}) == [str(venv.bin / "pip")]


def start(venv, *args, **options):
    command = [sys.executable, "-m", "slopguard", "pip", "install", *args]
    return subprocess.Popen(command, env=os.environ | venv.env, **options)


@pytest.mark.parametrize(
    ("name", "typed", "installed"),
    [
        ("reqeusts", "u\n", {"requests"}),
        ("needs-it", "a\nwe wrote it\n", {"needs-it", SQUAT}),
        (SQUAT, "\n", set()),
        ("lonely-thing", "n\n", set()),
        ("lonely-thing", "y\n", {"lonely-thing"}),
    ],
)
@pytest.mark.sample(2)
def test_at_a_terminal(index, venv, name, typed, installed):
    publish(index, None)
    index.add_established("requests")
    index.add("lonely-thing", age_days=900)
    keyboard, terminal = pytest.importorskip("pty").openpty()
    os.write(keyboard, typed.encode())
    code = start(venv, name, stdin=terminal, stderr=terminal).wait(60)
    if name == "needs-it":
        shown = b""
        while select.select([keyboard], [], [], 0)[0]:
            shown += os.read(keyboard, 4096)
        assert f"{SQUAT} (needs-it -> {SQUAT}) is blocked: ".encode() in shown
    os.close(keyboard)
    os.close(terminal)
    assert (code, set(venv.installed())) == (0 if installed else 1, installed)


def test_ctrl_c_leaves_nothing(index, venv, tmp_path, monkeypatch):
    index.add_established("harmless")
    asked, done = threading.Event(), threading.Event()

    def stall(request):
        if request.path.startswith("/files/"):
            asked.set()
            done.wait(60)

    index.handler = stall
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    gate = start(venv, "harmless", start_new_session=True)
    assert asked.wait(60)
    os.killpg(gate.pid, signal.SIGINT)
    assert gate.wait(60) == 130
    done.set()
    with pytest.raises(ProcessLookupError):
        os.killpg(gate.pid, 0)
    assert not list(tmp_path.glob("slopguard-*"))


def test_local_projects_scripts_and_file_indexes(index, pip, marker, tmp_path):
    publish(index, marker)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/pyproject.toml").write_text(
        f'[project]\nname = "app"\nversion = "1"\noptional-dependencies.more = ["{SQUAT}"]\n'
    )
    (tmp_path / "tool.py").write_text(f'# /// script\n# dependencies = ["{SQUAT}"]\n# ///\n')
    archive = Distribution(SQUAT, marker=marker).write(tmp_path / "simple" / SQUAT)
    archive.with_name("index.html").write_text(f'<a href="{archive.name}">file</a>')
    for args in (
        ["-e", "./app[more]"],
        ["--requirements-from-script", "tool.py"],
        ["--extra-index-url", (tmp_path / "simple").as_uri(), "needs-it"],
    ):
        result = pip("install", *args)
        assert (result.code, marker.exists()) == (1, False), str(result)
        assert result.found("block", "new-project")


def test_a_nameless_archive_is_a_foreign_source(index, pip):
    data = Distribution("inhouse-thing", sdist=True).build()
    index.handler = lambda request: Response(200, data) if "main" in request.path else None
    address = f"{index.base}/main.tar.gz"
    assert pip("install", address, env={"SLOPGUARD_STRICT": "1"}).code == 1
    result = pip("install", "--no-build-isolation", address)
    assert (result.code, result.found("warn", "foreign-source")) == (0, 1), str(result)
