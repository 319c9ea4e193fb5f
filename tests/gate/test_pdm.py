import os
import re
from pathlib import Path

import pytest

from slopguard.installers import fetches, plan_of
from slopguard.installers.call import this_process
from tests.gate.managed import SQUAT, TURNCOAT, Bench, script, seen

PROJECT = """\
[project]
name = "demo"
version = "1"
requires-python = ">=3.11"
dependencies = []

[tool.pdm]
distribution = false

[tool.pdm.scripts]
inner = "tool.py"
outer = {composite = ["inner"]}
lint = "ruff check tool.py"
"""


def timeless(result):
    return re.sub(r"\d:\d\d:\d\d", "", result.out)


@pytest.fixture
def venv(make_venv):
    return make_venv(None)


@pytest.fixture
def bench(make_index, tmp_path, venv):
    index = make_index(default=True, tls=True)
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    return Bench(
        "pdm",
        index,
        tmp_path,
        VIRTUAL_ENV=str(venv.path),
        REQUESTS_CA_BUNDLE=str(index.ca_file),
        PDM_PYTHON=str(venv.python),
        PDM_PYPI_URL=index.url,
        PDM_CHECK_UPDATE="false",
        UV_PYTHON=None,
    )


@pytest.mark.parametrize(
    ("line", "guarded"),
    [
        *((line, True) for line in ("add x", "-c a.toml sync", "plugin add x", "self update")),
        *((line, True) for line in ("list --res", "publish", "run tool.py", "outer", "run inner")),
        *((line, False) for line in ("", "add -h", "list", "publish --no-build", "self list")),
        *((line, False) for line in ("lint", "run python tool.py", "run absent.py", "use 3.11")),
        ("run pip install x", True),
    ],
)
def test_which_commands_are_guarded(line, guarded, tmp_path):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    script(tmp_path / "tool.py", "harmless")
    assert fetches("pdm", line.split()) is guarded


@pytest.mark.parametrize(
    ("line", "options", "kept"),
    [
        ("lock", "", set()),
        ("lock", 'lock = ["--update-reuse"]', {"leafy"}),
        ("add other", "", {"leafy"}),
        ("add other", 'add = ["--update-all"]', set()),
    ],
)
def test_default_options_tell_the_cooldown_which_versions_stay(line, options, kept, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"{PROJECT}[tool.pdm.options]\n{options}\n")
    (tmp_path / "pdm.lock").write_text('[[package]]\nname = "leafy"\nversion = "1.0"\n')
    plan = plan_of(["pdm"], this_process("pdm", line.split(), os.environ))
    assert plan.survey().kept == kept


def test_a_blocked_project_is_neither_fetched_nor_run(bench, venv):
    empty = bench.files()
    for name in (SQUAT, bench.squat.url, "builds-with-it"):
        bench.blocked("add", name, via=name if name == "builds-with-it" else None)
    bench.blocked("self", "add", SQUAT)
    assert not venv.installed()

    bench.control("--no-cache", "add", "--no-sync", bench.squat.url)
    bench.reset(empty)
    bench.control("--no-cache", "add", "--no-sync", "builds-with-it")
    bench.reset(empty)
    bench.control("add", SQUAT, "needs-it")  # Fills the usual cache, and writes the lock.
    locked = bench.files()

    # The manifest names it too, so it has no chain.
    assert "required by: needs-it" in bench.blocked("sync").err
    assert bench.guarded("remove", SQUAT, "needs-it").code == 0
    assert not venv.installed()
    bench.blocked("add", "needs-it", via="needs-it")
    bench.reset(locked)
    bench.plain("sync", check=True)
    assert SQUAT in venv.installed()
    assert not bench.index.downloads(SQUAT)


def test_an_allowed_install_is_unchanged_until_its_verdict_is(bench):
    empty = bench.files()
    plain, written = bench.plain("add", "--no-sync", "needs-turncoat", check=True), bench.files()
    bench.reset(empty)
    guarded = bench.guarded("add", "--no-sync", "needs-turncoat")
    assert (guarded.code, timeless(guarded), bench.files()) == (0, timeless(plain), written)
    assert bench.guarded("sync").code == 0
    home = Path(os.environ["SLOPGUARD_HOME"])
    assert list(home.rglob("turncoat_lib-*.whl"))
    bench.deny(TURNCOAT)
    bench.reset(empty)
    bench.blocked("add", "--no-sync", "needs-turncoat", name=TURNCOAT, via="needs-turncoat")
    assert not list(home.rglob("turncoat_lib-*.whl"))


def test_a_script_is_prepared_guarded_and_run_as_usual(bench, tmp_path):
    tool = script(tmp_path / "tool.py", "needs-it")
    assert seen(bench.plain("run", tool))
    assert bench.marker.exists()
    assert not bench.blocked("run", tool).out
    script(tmp_path / tool, "harmless")
    assert seen(bench.guarded("run", tool)) == (usual := seen(bench.plain("run", tool)))
    assert seen(bench.guarded("outer")) == usual


def test_the_uv_back_end_is_guarded(bench, tmp_path):
    bench.env["PDM_USE_UV"] = "true"
    bench.blocked("add", "builds-with-it", via="builds-with-it")
    bench.control("add", "builds-with-it")
    (tmp_path / "uv.toml").write_text('https-proxy = "http://proxy.test"\n')
    bench.refused("sync", env={"UV_NO_CONFIG": None}, reason="https-proxy")


def test_a_local_archive_is_judged_by_its_name(bench, tmp_path):
    archive = bench.squat.distribution.write(tmp_path / "vendor")
    folder = "file:///${PROJECT_ROOT}/vendor"
    source = f'[[tool.pdm.source]]\nname = "v"\ntype = "find_links"\nurl = "{folder}"\n'
    for text in (
        PROJECT.replace("[]", f'["{SQUAT} @ {folder}/{archive.name}"]'),
        PROJECT.replace("[]", '["needs-it"]') + source,
    ):
        (tmp_path / "pyproject.toml").write_text(text)
        bench.blocked("lock")


def test_a_source_with_its_own_certificate_is_refused(bench, tmp_path):
    (tmp_path / "pdm.toml").write_text('[pypi.work]\nurl = "https://a.test"\nca_certs = "ca.pem"\n')
    bench.refused("lock", reason="'work', which has a certificate of its own (ca_certs)")
    (tmp_path / "pdm.toml").write_text('[pypi]\nclient_cert = "me.pem"\n')
    bench.refused("lock", reason="SSL_CLIENT_CERT")
