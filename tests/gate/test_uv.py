"""The real uv, guarded and not, against a loopback index."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from slopguard.installers import fetches
from tests.support.commands import execute
from tests.support.distributions import Distribution
from tests.support.server import Response, Server

SQUAT = "zorblat-kit"
REPORT = """\
import json, os, sys
print(json.dumps({"env": dict(os.environ), "args": sys.argv[1:], "input": sys.stdin.read()}))
sys.exit(7)
"""


class Uv:
    def __init__(self, run, index, dead_url):
        self.run, self.index = run, index
        self.marker = Path("ran").absolute()
        self.env = {
            "UV_OFFLINE": None,
            "UV_DEFAULT_INDEX": index.url,
            "UV_PYTHON_DOWNLOADS": "never",
            # `uv pip` would install into this interpreter itself: always give it --target.
            "UV_PYTHON": os.path.realpath(sys.executable),
            "UV_HTTP_RETRIES": "0",
            # uv is beyond the tests' network guard. Guarded, these are a bypass to be defeated.
            "HTTPS_PROXY": dead_url.removesuffix("/simple/"),
            "https_proxy": dead_url.removesuffix("/simple/"),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.squat = index.add(SQUAT, age_days=2, marker=self.marker)
        index.add_established("needs-it", requires=[SQUAT])
        index.add_established("builds-with-it", build_requires=[SQUAT])
        index.add_established("harmless")
        script = {"reporter-1.0.data/scripts/reporter": "#!python\nimport harmless\n" + REPORT}
        index.add_established("reporter", requires=["harmless"], modules=script)

    def guarded(self, line, *more, env=None, **options):
        return self.run(*line.split(), *more, env=self.env | (env or {}), **options)

    def plain(self, line, *more, env=None, **options):
        return execute(*line.split(), *more, env=self.env | (env or {}), **options)

    def passes(self, line, *more, **options):
        result = self.guarded(line, *more, **options)
        assert result.code == 0, str(result)
        return result

    def refuses(self, line, *more, **options):
        self.index.requests.clear()
        self.marker.unlink(missing_ok=True)
        before = project_files()
        result = self.guarded(line, *more, **options)
        assert result.code == 1, str(result)
        assert result.found("block"), str(result)
        assert not self.marker.exists()
        assert not self.index.downloads(SQUAT)
        assert project_files() == before
        return result

    def refuses_what_runs_unguarded(self, line, *more, **options):
        self.refuses(line, *more, **options)
        control = self.plain(line, *more, **options)
        assert self.marker.exists(), str(control)


@pytest.fixture
def uv(run, index, dead_url):
    return Uv(run, index, dead_url)


def project(*dependencies, folder=".", name="app", more=""):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "pyproject.toml").write_text(
        f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\n'
        f"dependencies = {list(dependencies)}\n{more}"
    )


def script(*dependencies, body="", more=""):
    return f"# /// script\n# dependencies = {list(dependencies)}\n{more}# ///\n{body}"


def project_files(folder="."):
    patterns = ("**/pyproject.toml", "*.lock", "*.py", "*.txt")
    files = (path for pattern in patterns for path in Path(folder).glob(pattern))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "line",
    [
        *("pip install x", "-q pip sync r", "pip compile r", "add x", "remove x", "sync", "lock"),
        *("export", "tree", "version 2", "version --bump minor", "version --bump=minor", "build"),
        *("run x --help", "run --new x --help", "venv --seed", "tool install x", "tool run x -h"),
        *("tool upgrade x", "check", "audit", "workspace metadata", "new", "pip new", "tool new"),
        *("--new cache sync", "--new sync", "pip --new list install", "--directory cache sync"),
    ],
)
def test_guarded_subcommands(line):
    assert fetches("uv", line.split())


@pytest.mark.parametrize(
    "line",
    [
        *("", "--version", "add --help", "help add", "venv", "version", "version --short", "init"),
        *("pip list", "pip uninstall x", "tool list", "cache clean", "python install", "publish"),
        *("workspace list", "self update", "init --name x", "cache prune --ci x"),
    ],
)
def test_subcommands_that_pass_through(line):
    assert not fetches("uv", line.split())


@pytest.mark.parametrize(
    "line",
    [
        f"uv pip install --target site {SQUAT}",
        "uv pip install --target site builds-with-it",
        "uv pip install --target site --no-cache --refresh needs-it",
        "uv pip compile wanted.in -o wanted.txt",
        "uv add needs-it",
        "uv add --script empty.py needs-it",
        "uv run --with needs-it python -V",
        "uv run --env-file bypass.env --with needs-it python -V",
        "uv run needing.py",
        "uv run --with needs-it empty.py",
        "uv tool install needs-it",
        "uvx needs-it@latest",
        "uv build built",
    ],
)
@pytest.mark.sample(5)
def test_blocked_project_is_neither_fetched_nor_run(uv, line):
    project()
    project(folder="built", more='[build-system]\nrequires = ["needs-it"]\nbuild-backend = "x"')
    Path("wanted.in").write_text("builds-with-it\n")
    Path("bypass.env").write_text("NO_PROXY=*\nno_proxy=*\n")
    Path("empty.py").write_text(script())
    Path("empty.py.lock").write_text('version = 1\nrequires-python = ">=3.11"\n')
    Path("needing.py").write_text(script("needs-it"))
    uv.refuses_what_runs_unguarded(line)


def test_seed_packages_are_judged(uv):
    for name in ("pip", "setuptools", "wheel"):
        uv.index.add_established(name)
    Path("slopguard.toml").write_text('deny = ["pip"]')
    uv.refuses("uv venv --seed")
    assert not uv.index.downloads("pip")
    uv.plain("uv venv --seed --clear", check=True)
    assert uv.index.downloads("pip")


def test_by_address_and_over_tls(run, make_index, dead_url):
    uv = Uv(run, make_index(default=True, tls=True, html=False), dead_url)
    uv.refuses("uv pip install --target site builds-with-it")
    uv.refuses_what_runs_unguarded("uv pip install --target site", uv.squat.url)


def test_frozen_lock_and_usual_cache(uv):
    project("needs-it", "builds-with-it", folder="app")
    uv.plain("uv lock --project app", check=True)
    uv.refuses("uv sync --frozen --directory app")
    uv.refuses_what_runs_unguarded("uv sync --frozen --no-cache --project app")
    uv.plain("uv pip install --target first needs-it", check=True)
    uv.refuses("uv pip install --target site needs-it")
    uv.plain("uv pip install --offline --target site needs-it", check=True)
    assert Path("site/zorblat_kit").exists()


@pytest.mark.parametrize("line", ["uv run job.py", "uvx --from reporter python -V"])
def test_guarded_cache_from_before_the_verdict_changed(uv, home, line):
    Path("job.py").write_text(script("reporter", body="import harmless"))
    uv.passes(line)
    cache = next(home.rglob("slopguard-uv"))
    uv.plain(line, env={"UV_CACHE_DIR": cache, "UV_OFFLINE": "1"}, check=True)
    Path("slopguard.toml").write_text('deny = ["harmless"]')
    uv.refuses(line)
    assert not uv.index.downloads("harmless")


@pytest.mark.parametrize(
    "line", ["uv sync", "uv pip install --target site -r pylock.toml", "uv run job.py"]
)
def test_a_quarantine_reaches_what_uv_takes_from_its_cache_unasked(uv, line):
    uv.index.add_established("outer", requires=["harmless; sys_platform != 'emscripten'"])
    project("outer")
    Path("job.py").write_text(script("outer==1.0", body="open('ran', 'w')"))
    uv.plain("uv export -o pylock.toml", check=True)
    uv.passes(line)
    for folder in (".venv", "site"):
        shutil.rmtree(folder, ignore_errors=True)
    uv.index.set_status("harmless", "quarantined")
    Path("slopguard.toml").write_text("cache-hours = 0")
    Path("ran").unlink(missing_ok=True)
    result = uv.guarded(line)
    assert "quarantined" in result.err, str(result)
    assert not list(Path().rglob("harmless"))
    assert not Path("ran").exists()


def test_a_warm_cache_serves_offline_and_a_quarantine_is_told(uv):
    uv.index.max_age = 0  # Otherwise it is seen when the page expires.
    uv.passes("uv pip install --target first reporter")
    uv.passes("uv pip install --offline --target second reporter")
    uv.index.set_status("harmless", "quarantined")
    result = uv.passes("uv pip install --target third reporter")  # An older one, without it.
    assert "asked for harmless, which the index has quarantined" in result.err
    assert not Path("third/harmless").exists()


def test_a_reused_page_of_a_ranked_project_lets_no_refused_file_by(uv):
    uv.index.add_established("flask", requires=["click"])
    uv.index.add_established("click")
    uv.passes("uv pip install --target first flask")
    uv.index.requests.clear()
    uv.passes("uv pip install --target second flask")
    assert uv.index.requests == []
    # One version that is not in the cache yet, and one that is.
    for denied, wanted in (("click<1", "--resolution lowest flask==1.0"), ("click", "flask==1.0")):
        Path("slopguard.toml").write_text(f'deny = ["{denied}"]')
        assert uv.guarded(f"uv pip install --target third {wanted}").code == 1
        assert not Path("third/click").exists()
    assert not uv.index.downloads("click")


def test_removing_one_of_two_blocked_projects_names_the_cure(uv):
    uv.index.add("zorblat-two", age_days=2)
    project(SQUAT, "zorblat-two")
    assert "in one command, or add --frozen" in uv.refuses("uv remove zorblat-two").err
    uv.passes(f"uv remove zorblat-two {SQUAT}")


@pytest.mark.parametrize("line", ["uv run pip install", "uv run -m pip install"])
def test_an_installer_that_uv_runs_is_guarded(uv, make_venv, line):
    project()
    uv.env["UV_PROJECT_ENVIRONMENT"] = make_venv().path
    uv.plain("uv lock", check=True)
    uv.refuses_what_runs_unguarded(line, SQUAT)


def test_an_installer_run_as_a_tool_is_guarded(uv):
    stand_in = {"pdm-1.0.data/scripts/pdm": "#!python\n" + REPORT}
    uv.index.add_established("pdm", modules=stand_in)
    uv.env["PDM_PYPI_URL"] = uv.index.url
    uv.refuses(f"uvx pdm@1.0 add {SQUAT}")
    result = uv.guarded("uvx pdm add harmless")
    assert json.loads(result.out)["args"] == ["add", "harmless"], str(result)
    assert "warning" not in result.err


def test_only_what_the_command_installs_is_refused(uv):
    groups = f'[dependency-groups]\ndev = ["needs-it"]\nodd = ["{SQUAT}"]\n'
    project("harmless", more=groups)
    uv.plain("uv lock", check=True)
    uv.marker.unlink(missing_ok=True)
    uv.refuses("uv sync")
    uv.passes("uv sync --no-dev")
    uv.passes("uv run --no-sync python -V")
    assert SQUAT in uv.passes("uv tree").out
    uv.passes("uv remove --frozen --dev needs-it")
    uv.passes(f"uv remove --group odd {SQUAT}")
    assert SQUAT not in Path("uv.lock").read_text()
    assert not uv.marker.exists()


def test_workspace(uv):
    sources = "[tool.uv.sources]\nmy-part = {workspace = true}\n"
    project("my-part", more=f'[tool.uv.workspace]\nmembers = ["parts/*"]\n{sources}')
    project("harmless", folder="parts/a", name="my-part", more="[tool.uv]\npackage = false")
    uv.passes("uv sync")
    uv.refuses_what_runs_unguarded("uv add needs-it", cwd="parts/a")


@pytest.mark.parametrize(
    "how", ["find-links", "flat index", "path source", "frozen lock", "standard input"]
)
def test_local_files_are_judged_by_name(uv, how):
    archive = Distribution(SQUAT, marker=uv.marker).write("files")
    flat = '[[tool.uv.index]]\nname = "flat"\nurl = "../files"\nformat = "flat"\n'
    source = f'[tool.uv.sources]\n{SQUAT} = {{path = "../{archive.as_posix()}"}}\n'
    if how == "path source":
        project(SQUAT, folder="app", more=source)
    else:
        project("needs-it", folder="app", more=flat if how == "flat index" else "")
    if how == "frozen lock":
        uv.plain("uv lock --directory app -f ../files --no-cache", check=True)
    line = {
        "find-links": "sync -f ../files",
        "frozen lock": "sync --frozen",
        "standard input": "pip install --target site -r -",
    }.get(how, "sync")
    env = {"UV_NO_CONFIG": None}
    uv.refuses_what_runs_unguarded(f"uv --directory app {line}", stdin=f"../{archive}", env=env)


def test_nothing_differs_when_nothing_is_blocked(uv):
    lines = [
        *("uv add reporter", "uv version --bump major", "uv export", "uv tree"),
        *("uv pip compile pyproject.toml -o out.txt", "uv remove reporter", "uv sync --no-such"),
    ]
    outcomes = {}
    for folder, call in (("plain", uv.plain), ("guarded", uv.guarded)):
        project(folder=folder)
        results = ((call(line, cwd=folder), project_files(folder)) for line in lines)
        outcomes[folder] = [(result.code, result.out, files) for result, files in results]
    assert outcomes["guarded"] == outcomes["plain"]
    assert [code for code, _, _ in outcomes["plain"]] == [0] * 6 + [2]


@pytest.mark.parametrize(
    "line",
    [
        "uvx reporter@latest",
        "uv -q tool run --no-cache --from reporter==1.0 reporter",
        "uv run -qU --refresh --with reporter -- reporter",
        "uv run other/report.py",
        "uv run --python-preference system --with reporter inline.py",
    ],
)
def test_program_runs_as_if_unguarded(uv, line):
    project()
    project("harmless", folder="other")
    Path("other/report.py").write_text("import harmless\n" + REPORT)
    Path("inline.py").write_text(script("harmless", body="import harmless\n" + REPORT))
    seen = []
    for call in (uv.guarded, uv.plain):
        result = call(line, "--offline", "a b", stdin="typed")
        assert result.code == 7, str(result)
        seen.append(report := json.loads(result.out))
        for place in ("PATH", "VIRTUAL_ENV"):  # Environments may lie in the cache.
            report["env"][place] = place in report["env"]
    assert seen[0] == seen[1]
    assert (seen[0]["args"], seen[0]["input"]) == (["--offline", "a b"], "typed")


def test_script_on_standard_input(uv):
    source = script("harmless", body="import harmless; print('once')")
    assert uv.passes("uv run -", stdin=source, env={"UV_NO_CACHE": "1"}).out == "once\n"
    uv.refuses_what_runs_unguarded("uv run -", stdin=script("needs-it"))


def test_second_step_makes_no_request(uv):
    body = "open('started', 'x')"
    Path("job.py").write_text(script("harmless", body=body))
    late = []
    uv.index.handler = lambda request: late.append(Path("started").exists())
    uv.passes("uv run --reinstall --refresh job.py")
    assert late
    assert not any(late)


def test_option_unknown_to_slopguard_does_not_hide_the_program(uv):
    Path("job.py").write_text("import os; open('runs', 'a').write(os.getenv('HTTP_PROXY', '-'))")
    uv.passes("uv run --no-exact job.py argument")
    assert Path("runs").read_text() == "-"


@pytest.mark.parametrize(
    ("setting", "line", "advice"),
    [
        ('https-proxy = "{proxy}"', "uv add needs-it", "HTTPS_PROXY"),
        ('http-proxy = "{proxy}"', "uv pip install --target site needs-it", "HTTP_PROXY"),
        ("no-cache = true", "uv run python -V", "--no-cache"),
        ("", "uv --cache-dir mine add needs-it", "UV_CACHE_DIR"),
        ("", "uv run {proxy}/job.py", "download it"),
    ],
)
def test_what_cannot_be_guarded_is_refused(uv, setting, line, advice):
    proxy = uv.env["HTTPS_PROXY"]
    project(more="[tool.uv]\n" + setting.format(proxy=proxy))
    result = uv.guarded(line.format(proxy=proxy), env={"UV_NO_CONFIG": None})
    assert (result.code, uv.index.requests) == (2, []), str(result)
    assert advice in result.err


def test_configured_cache_and_proxy_exemptions_are_no_bypass(uv):
    project(more='[tool.uv]\ncache-dir = "mine"\nno-proxy = ["127.0.0.1"]')
    env = {"UV_NO_CONFIG": None}
    uv.plain("uv pip install --target first needs-it", env=env, check=True)
    uv.refuses("uv pip install --target site needs-it", env=env)
    uv.refuses("uv pip install --target site needs-it", env=env | {"UV_CACHE_DIR": "mine"})


def test_own_tls_settings_apply_upstream(run, make_index, dead_url, monkeypatch):
    index = make_index(default=True, tls=True)
    uv = Uv(run, index, dead_url)
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("PIP_CERT")
    line = "uv pip install --no-cache --reinstall --target site harmless"
    assert uv.guarded(line).code != 0
    uv.passes(line, "--cert", index.ca_file)
    for store in ("--system-certs", "--tls-ca-store=system", "--tls-ca-store=bundled"):
        uv.passes(line, store, env={"SSL_CERT_FILE": index.ca_file})
    Path("own.toml").write_text('allow-insecure-host = ["127.0.0.1"]')
    uv.passes(line, "--config-file=own.toml")
    assert uv.guarded(line).code != 0


def test_download_of_python_is_not_taken_for_a_package(uv):
    asked = []

    def respond(request):
        asked.append(request.path)
        return Response(404, b"")

    with Server(respond) as mirror:
        env = {"UV_PYTHON_DOWNLOADS": "automatic", "UV_PYTHON_INSTALL_MIRROR": mirror.base}
        result = uv.guarded("uv run --managed-python --python 3.12 python -V", env=env)
    assert any("cpython-3.12" in path for path in asked), str(result)
    assert "cpython" not in uv.index.asked()


def start(uv, line, **options):
    env = {k: v for k, v in (os.environ | uv.env).items() if v is not None}
    argv = [sys.executable, "-P", "-m", "slopguard", *line.split()]
    return subprocess.Popen(argv, env=env, start_new_session=True, **options)


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.usefixtures("no_whole_readings")
def test_ctrl_c_restores_manifest_and_lock(uv):
    project()
    before = project_files()
    downloading, finished = threading.Event(), threading.Event()

    def stall(request):
        if request.path.endswith((".whl", ".metadata")):
            downloading.set()
            finished.wait(30)

    uv.index.handler = stall
    with start(uv, "uv add harmless") as process:
        assert downloading.wait(30)
        assert project_files() != before
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    finished.set()
    assert project_files() == before


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
def test_signals_reach_the_program(uv):
    Path("job.py").write_text(
        "import signal, sys, time\nsignal.signal(signal.SIGTERM, lambda *_: sys.exit(9))\n"
        "print(flush=True)\ntime.sleep(30)"
    )
    with start(uv, "uv run job.py", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 9
