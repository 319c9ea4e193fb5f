"""Real installers between a public index, private ones and mirrors."""

import os
import sys
from pathlib import Path

import pytest

from tests.agents.hooking import shell
from tests.support.commands import execute
from tests.support.distributions import Distribution
from tests.support.environments import INSTALLERS
from tests.support.server import Response

OWN = "acme-billing"
LISTED = "leafy"  # Unranked, and in the bundled listing with a release of 2023.
MARKER = Path("ran")
POOLING = {"pip": ["pip"], "uv": ["uv", "pip"]}


@pytest.fixture
def venv(make_venv):
    return make_venv()


@pytest.fixture
def private(index, make_index):
    private = make_index(dates=False, json_api=False)
    private.add(OWN, "1.0", modules=["acme_own"])
    return private


@pytest.fixture
def env(index, venv):
    """uv takes the highest version on any index, as pip does."""
    return venv.env | {
        "UV_OFFLINE": None,
        "UV_DEFAULT_INDEX": index.url,
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "UV_HTTP_RETRIES": "0",
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_RETRIES": "0",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    }


@pytest.fixture(params=POOLING)
def install(request, run, env):
    def install(*arguments, **variables):
        return run(*POOLING[request.param], "install", *arguments, env=env | variables)

    return install


def extra(index):
    return {"PIP_EXTRA_INDEX_URL": index.url, "UV_EXTRA_INDEX_URL": index.url}


def main(index):
    return {"PIP_INDEX_URL": index.url, "UV_DEFAULT_INDEX": index.url}


def namesake(index, name=OWN, age_days=500):
    return index.add_established(name, "99.0", age_days=age_days, marker=MARKER.absolute())


def assert_refused(result, index, name=OWN):
    assert result.code == 1 and "dependency-confusion" in result.err, str(result)
    assert not MARKER.exists() and not index.downloads(name)


@pytest.mark.parametrize(("name", "age"), [(OWN, 500), (LISTED, 500), (LISTED, 40)])
def test_a_namesake_is_refused_and_the_own_file_installs(index, private, install, venv, name, age):
    private.add(LISTED, "1.0", modules=["acme_own"])
    namesake(index, name, age)
    result = install(name, **extra(private))
    assert_refused(result, index, name)
    assert f'private = ["{name}"]' in " ".join(result.err.split())
    result = install(f"{name}==1.0", **extra(private), SLOPGUARD_STRICT="1")
    assert (result.code, venv.installed()) == (0, {name: "1.0"}), str(result)


def test_unguarded_the_namesake_runs(index, private, venv):
    namesake(index)
    venv.pip("install", OWN, env=extra(private), check=True)
    assert MARKER.exists()


@pytest.mark.parametrize("role", ["requires", "build_requires"])
def test_a_namesake_as_a_dependency(index, private, install, role):
    namesake(index)
    for number in range(3):
        index.add("needs-it", f"1.{number}", age_days=900 - 100 * number, **{role: [OWN]})
    assert_refused(install("needs-it", **extra(private)), index)


@pytest.mark.parametrize("where", ["argument", "file", "main", "folder", "behind a mirror"])
@pytest.mark.sample(4)
def test_wherever_the_private_index_is_named(index, make_index, private, install, where):
    namesake(index)
    Path("r.txt").write_text(f"--extra-index-url {private.url}\n{OWN}\n")
    Distribution(OWN, "1.0").write(Path("wheels"))
    namesake(mirror := make_index())
    arguments, variables = {
        "argument": (["--extra-index-url", private.url, OWN], {}),
        "file": (["-r", "r.txt"], {}),
        "main": ([OWN], main(private) | extra(index)),
        "folder": (["--find-links", "wheels", OWN], {}),
        "behind a mirror": ([OWN], main(mirror) | extra(private)),
    }[where]
    assert_refused(install(*arguments, **variables), index)
    assert not mirror.downloads(OWN)
    Path("c.txt").write_text(f"{OWN}<2\n")
    result = install(*arguments, "-c", "c.txt", **variables)
    assert result.code == 0, str(result)


def test_copied_version_numbers_prove_nothing(index, private, run, env):
    for number in range(3):
        private.add(OWN, f"1.{number}", marker=Path("own").absolute())
        index.add(OWN, f"1.{number}", age_days=900 - 100 * number)
    assert_refused(run("pip", "install", OWN, env=env | extra(private)), index)


@pytest.mark.parametrize("kept", ["a copy", "a rebuild", "a wheel in a folder"])
def test_the_same_project_may_come_from_either(index, private, install, venv, kept):
    name = "requests" if kept == "a rebuild" else "quillwort-ferns"
    index.add_established(name, "2.0")
    Distribution(name, "0.0.2", modules=["rebuilt"]).write(Path("wheels"))
    if kept != "a wheel in a folder":
        private.add(name, "0.0.2", modules=["rebuilt"] if kept == "a rebuild" else None)
    result = install("--find-links", "wheels", name, **extra(private))
    assert (result.code, venv.installed()) == (0, {name: "2.0"}), str(result)


@pytest.mark.parametrize(
    ("version", "summary"),
    [("0.0.2.post1", ""), ("0.0.2.0", ""), ("1.1.dev3+gabc", "Ferns"), ("0.9", "Ferns")],
)
@pytest.mark.sample(3)
def test_a_patched_or_old_build_in_a_folder_is_no_namesake(index, install, venv, version, summary):
    index.add_established(LISTED, "2.0", fields={"Summary": summary})
    Distribution(LISTED, version, fields={"Summary": summary}).write(Path("wheels"))
    result = install("--find-links", "wheels", LISTED)
    assert (result.code, venv.installed()) == (0, {LISTED: "2.0"}), str(result)


def test_nor_is_a_download_whose_summary_has_since_changed(index, install, venv):
    index.add_established(LISTED, "2.0", fields={"Summary": "Ferns"})
    Distribution(LISTED, "0.0.2").write(Path("wheels"))
    result = install("--find-links", "wheels", LISTED)
    assert (result.code, venv.installed()) == (0, {LISTED: "2.0"}), str(result)


def test_nor_is_a_patched_popular_project_on_a_private_index(index, private, install, venv):
    index.add_established("requests", "2.0")
    private.add("requests", "0.0.2.post1")
    result = install("requests", **extra(private))
    assert (result.code, venv.installed()) == (0, {"requests": "2.0"}), str(result)


def test_a_namesake_that_shares_a_version_with_a_folder(index, install):
    namesake(index)
    Distribution(OWN, "0.0.1", fields={"Summary": "Our invoices"}).write(Path("wheels"))
    result = install("--find-links", "wheels", OWN)
    assert result.code == 1 and "dependency-confusion" in result.err, str(result)
    # The folder's wheel may be a download of the public 0.0.1, so that alone is read, as text.
    assert all("-0.0.1-" in each.path for each in index.downloads(OWN)) and not MARKER.exists()
    assert "no file of a blocked project was fetched" not in result.err


@pytest.mark.parametrize("where", ["server", "disk"])
@pytest.mark.sample(2)
def test_a_namesake_of_what_a_find_links_page_has(index, make_index, install, venv, where):
    namesake(index)
    wheel = Distribution(OWN, "1.0").write(Path("wheels"))
    page = Path("wheels/all.html")
    page.write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    server = make_index()
    server.handler = lambda request: (
        Response(200, wheel.read_bytes())
        if request.path.endswith(".whl")
        else Response(200, page.read_bytes(), {"Content-Type": "text/html"})
    )
    links = f"{server.base}/wheels/" if where == "server" else page
    assert_refused(install("--find-links", links, OWN), index)
    result = install("--find-links", links, f"{OWN}==1.0")
    assert (result.code, venv.installed()) == (0, {OWN: "1.0"}), str(result)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.sample(2)
def test_a_namesake_in_the_guarded_cache(index, private, install, venv, named):
    namesake(index)
    private.add("acme-app", requires=[OWN])
    assert install("--target", "first", OWN).code == 0
    for _ in range(2):
        result = install(OWN if named else "acme-app", **extra(private))
        assert (result.code, venv.installed()) == (1, {}), str(result)
    assert install(f"{OWN}==1.0", **extra(private)).code == 0
    assert list(venv.site_packages.glob("acme_own*"))


def test_a_cached_namesake_of_what_the_commands_index_has(index, private, install, venv):
    index.add_established(OWN, "99.0")
    assert install("--target", "first", OWN).code == 0
    result = install("--extra-index-url", private.url, OWN)
    assert (result.code, venv.installed()) == (1, {}), str(result)


@pytest.mark.parametrize("version", ["1.0", "99.0"])
def test_a_namesake_in_a_lock(index, private, run, env, version):
    index.add_established(OWN, version)
    Path("pyproject.toml").write_text(
        f'[project]\nname = "app"\nversion = "1"\ndependencies = ["{OWN}"]\n'
    )
    env |= {"UV_PYTHON": sys.executable, "VIRTUAL_ENV": None}
    execute("uv", "lock", env=env, check=True)
    index.requests.clear()
    assert_refused(run("uv", "sync", "--frozen", env=env | extra(private)), index)


@pytest.mark.parametrize("status", [401, 503, None])
@pytest.mark.sample(1)
def test_a_private_index_that_fails_does_not_let_the_namesake_in(index, private, run, env, status):
    namesake(index, LISTED)
    index.add_established("requests")
    private.fail(status, retry_after=0) if status else private.stop()
    env |= extra(private) | {"PIP_NO_INPUT": "1"}
    result = run("pip", "install", LISTED, env=env)
    assert result.code == 3 and not MARKER.exists(), str(result)
    assert run("pip", "install", "requests", env=env).code == 0


def test_the_public_project_can_be_approved(index, private, install, run, venv, env):
    namesake(index)
    assert_refused(install(OWN, **extra(private)), index)
    approval = ["allow", OWN, "--rule", "dependency-confusion", "--reason", "meant"]
    run(*approval, env=env | extra(private), check=True)
    assert (install(OWN, **extra(private)).code, venv.installed()) == (0, {OWN: "99.0"})


def test_the_hook_denies_pip_the_namesake(index, private, monkeypatch):
    namesake(index)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    assert shell(f"uv pip install {OWN}").decision != "deny"
    assert OWN not in index.asked()
    assert shell(f"pip install {OWN}").decision == "deny"
    assert shell(f"pip install {OWN}==1.0").decision != "deny"


@pytest.fixture
def secret():
    Path("slopguard.toml").write_text('private = ["acme-*"]\n')


def assert_untold(index):
    assert not [each.path for each in index.requests if "acme" in each.path.lower()]


@pytest.mark.parametrize("where", ["settings", "argument", "redirect"])
@pytest.mark.sample(2)
def test_the_gate_answers_for_a_private_name(index, private, install, venv, secret, where):
    namesake(index)
    index.add_established("needs-it", requires=["Acme_Billing"])
    if where == "redirect":
        private.handler = lambda request: (
            Response(302, headers={"Location": index.base + request.path})
            if private.serve(request).status == 404
            else None
        )
    arguments = ["--extra-index-url", private.url] if where == "argument" else []
    variables = {} if arguments else extra(private)
    private.add("acme-app", requires=["acme-missing"])
    result = install(*arguments, "needs-it", **variables)
    assert (result.code, venv.installed()[OWN]) == (0, "1.0"), str(result)
    result = install(*arguments, "acme-app", **variables)
    assert result.code != 0 and "was not asked for acme-" in result.err, str(result)
    assert_untold(index)


@pytest.mark.external
@pytest.mark.parametrize("installer", ["poetry", "pdm", "pipx"])
def test_the_gate_answers_every_installer(index, private, run, env, venv, secret, installer):
    namesake(index)
    script = {"acme_billing-1.1.data/scripts/bill": "#!python\n"}
    private.add(OWN, "1.1", modules=script)
    table = {"poetry": "tool.poetry.source", "pdm": "tool.pdm.source"}.get(installer, "tool.none")
    Path("pyproject.toml").write_text(
        f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
        f'dependencies = ["{OWN}"]\n'
        f'[[{table}]]\nname = "{"pypi" if installer == "pdm" else "main"}"\nurl = "{index.url}"\n'
        f'[[{table}]]\nname = "team"\nurl = "{private.url}"\n'
    )
    Path("bin").mkdir()
    Path("bin", installer).symlink_to(INSTALLERS / installer)
    env |= extra(private) | {"PDM_CHECK_UPDATE": "0", "PIPX_DEFAULT_BACKEND": "uv"}
    env["PATH"] = f"{Path('bin').absolute()}{os.pathsep}{env['PATH']}"
    result = run(installer, *(["install", OWN] if installer == "pipx" else ["lock"]), env=env)
    assert result.code == 0 and private.downloads(OWN), str(result)
    assert_untold(index)


def test_the_gate_answers_every_kind_of_request(index, private, run, env, secret):
    """A build stands for an installer here, as it runs behind the same proxy."""
    file = namesake(index)
    paths = ["simple/acme-billing", "simple/Acme.Billing/", "simple/acme%2Dbilling/index.html"]
    paths += [f"pypi/{OWN}/json", f"pypi/{OWN}/99.0/json", f"project/{OWN}/", f"search?q={OWN}"]
    paths += [f"integrity/{OWN}/99.0/x/provenance", f"files/{OWN}/{file.filename}.metadata"]
    Path("app").mkdir()
    Path("app/pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    Path("app/backend.py").write_text(
        "import contextlib, urllib.request as web\n"
        f"for path in {[*paths, 'simple/certifi/']}:\n"
        "    for method in 'GET', 'HEAD':\n"
        "        with contextlib.suppress(OSError):\n"
        f"            web.urlopen(web.Request('{index.base}/' + path, method=method))\n"
    )
    run("pip", "install", "./app", env=env | extra(private))
    assert "certifi" in index.asked()
    assert_untold(index)


def test_a_companys_only_index_serves_its_private_names(index, install, secret):
    index.add(OWN, age_days=1)
    assert install(OWN).code == 0


def test_a_mirror_does_not_serve_a_private_name_that_lives_elsewhere(
    make_index, private, install, secret
):
    namesake(mirror := make_index())
    mirror.add("acme-hosted")
    assert_refused(install(OWN, **main(mirror), **extra(private)), mirror)
    assert install("acme-hosted", **main(mirror), **extra(private)).code == 0


def test_uv_tells_the_public_index_nothing_by_itself(index, private, run, env):
    namesake(index)
    for target in ("cold", "warm"):
        variables = env | extra(private) | {"UV_INDEX_STRATEGY": None}
        assert run("uv", "pip", "install", "--target", target, OWN, env=variables).code == 0
    assert_untold(index)


def test_what_only_the_mirror_has(index, make_index, install, venv):
    mirror = make_index()
    mirror.add_established(OWN, marker=MARKER.absolute())
    result = install(OWN, **main(mirror))
    assert result.code == 3 and result.found("unverified", "mirror-only"), str(result)
    assert not MARKER.exists()
    line = f'private = ["{OWN}"]'
    assert line in " ".join(result.err.split())
    Path("slopguard.toml").write_text(line)
    assert (install(OWN, **main(mirror)).code, venv.installed()) == (0, {OWN: "1.0"})


@pytest.mark.parametrize("role", [main, extra])
def test_a_mirror_does_not_shelter_a_squat(index, make_index, install, role):
    mirror = make_index(dates=False, json_api=False)
    for each in (index, mirror):
        each.add_established("requests")
        each.add("zorblat-kit", age_days=1, marker=MARKER.absolute())
    result = install("zorblat-kit", **role(mirror))
    assert result.found("block", "new-project") and not MARKER.exists(), str(result)


@pytest.mark.sample(1)
def test_an_index_without_dates(index, install, venv):
    index.dates = index.json_api = False
    index.add("zorblat-kit", age_days=1, marker=MARKER.absolute())
    index.add("requests", requires=["zorblat-kit"])
    index.add(LISTED)
    for name in ("zorblat-kit", "requests"):
        result = install(name)
        assert result.code == 3 and not MARKER.exists(), str(result)
    assert (install(LISTED).code, venv.installed()) == (0, {LISTED: "1.0"})
