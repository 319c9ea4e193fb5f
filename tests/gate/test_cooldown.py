"""The cooldown in real pip, uv, Poetry, PDM and pipx, each beside an unguarded control."""

import os
import re
import shlex
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

from tests.gate import test_pdm, test_poetry
from tests.support.commands import execute, slopguard
from tests.support.distributions import normalise
from tests.support.environments import INSTALLERS
from tests.support.isolation import SITE

OFF = {"SLOPGUARD_COOLDOWN": "0"}
ALL = ["pip", "uv", "poetry", "pdm", "pipx"]
UV_PROJECT = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.11"\n'


class Driver:
    """One installer. `install` starts from an empty environment and keeps the caches."""

    def __init__(self, installer, index, folder, make_venv):
        self.installer, self.index, self.folder = installer, index, folder
        self.make_venv = make_venv
        self.shared = make_venv() if installer == "pipx" else None
        (programs := folder / "programs").mkdir()
        for name in ("poetry", "pdm", "pipx"):
            (programs / name).symlink_to(INSTALLERS / name)
        self.manifest = {
            "uv": UV_PROJECT,
            "poetry": test_poetry.PROJECT + test_poetry.SOURCE.format(index.url),
            "pdm": test_pdm.PROJECT,
        }.get(installer)
        self.env = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "REQUESTS_CA_BUNDLE": index.ca_file,
            "UV_OFFLINE": None,
            "UV_DEFAULT_INDEX": index.url,
            "UV_PYTHON_DOWNLOADS": "never",
            "PDM_PYPI_URL": index.url,
            "PDM_CHECK_UPDATE": "false",
            "PIPX_SHARED_LIBS": self.shared and self.shared.path,
            "PIPX_DISABLE_SHARED_LIBS_AUTO_UPGRADE": "1",
            "PIPX_DEFAULT_BACKEND": "pip",
            "PIPX_DEFAULT_PYTHON": sys.executable,
        }
        self.reset()

    def reset(self):
        self.venv = self.make_venv("current" if self.installer == "pip" else None)
        self.env |= {
            "VIRTUAL_ENV": self.venv.path,
            "UV_PROJECT_ENVIRONMENT": self.venv.path,
            "PDM_PYTHON": self.venv.python,
            "PIPX_HOME": self.venv.path / "pipx",
            "PIPX_BIN_DIR": self.venv.path / "apps",
        }
        for lock in self.folder.glob("*.lock"):
            lock.unlink()
        if self.manifest:
            (self.folder / "pyproject.toml").write_text(self.manifest)

    def run(self, *args, guarded=True, env=None, code=0, **options):
        self.index.requests.clear()
        program = self.installer
        if program == "pip" and not guarded:
            program = self.venv.bin / "pip"
        start = slopguard if guarded else execute
        result = start(program, *args, env=self.env | (env or {}), **options)
        assert result.code == code, str(result)
        return result

    def install(self, *args, **options):
        self.reset()
        return self.run("add" if self.manifest else "install", *args, **options)

    def installed(self):
        folders = [self.venv.site_packages, *self.venv.path.glob("pipx/venvs/*/lib/*/site-*")]
        found = distributions(path=list(map(str, folders)))
        return {normalise(each.name): each.version for each in found if each.name != "pip"}

    def fetched(self, file):
        return any(file.filename in request.path for request in self.index.requests)


@pytest.fixture
def drive(make_index, tmp_path, make_venv):
    def drive(installer, **options):
        index = make_index(default=True, tls=True, **options)
        return Driver(installer, index, tmp_path, make_venv)

    return drive


def app(name, version="1.0"):
    entry_points = f"[console_scripts]\n{name} = {name}:main\n"
    return {f"{name}.py": "", f"{name}-{version}.dist-info/entry_points.txt": entry_points}


def with_fresh(index, name, older=None, **fresh):
    """A settled 1.0, and a 2.0 of an hour ago."""
    index.add_established(name, **(older or {}))
    return index.add(name, "2.0", age_days=1 / 24, **fresh)


def held_back(result):
    lines = [line for line in result.err.splitlines() if line.startswith("slopguard: held back")]
    assert len(lines) <= 1, str(result)
    return set(
        re.findall(r"(?:back|,) ([^,]+) until \d{4}-\d\d-\d\d \d\d:\d\d UTC", "".join(lines))
    )


def warned(result, rule="fresh-release"):
    return set(re.findall(rf"^warn\[{rule}\]: (\S+)", result.err, re.MULTILINE))


def lift_the_hold(result, name):
    """With the command that the failure gives."""
    (command,) = re.findall(r"^slopguard: held back .* run `slopguard (.*)`", result.err, re.M)
    assert command.startswith(f"allow {name} "), str(result)
    assert slopguard(*shlex.split(command), "--user").code == 0


def configure(text):
    home = Path(os.environ["SLOPGUARD_HOME"])
    home.mkdir(exist_ok=True)
    (home / "slopguard.toml").write_text(text)


@pytest.mark.parametrize("installer", ALL)
@pytest.mark.sample(1)
def test_the_release_before_is_taken_unless_only_a_fresh_one_will_do(drive, installer):
    tool = drive(installer)
    index = tool.index
    needs = ["leafy", "ranged", "middle", "backported-lib", "capped<2", "buildable"]
    contents = {"requires": needs, "modules": app("topmost")}
    hijacked = [
        with_fresh(index, "topmost", contents, requires=needs, modules=app("topmost", "2.0")),
        with_fresh(index, "leafy"),
        with_fresh(index, "toolish"),
    ]
    index.add_established("buildable", build_requires=["toolish"])
    # The range is met only after the page of `ranged` has been read.
    index.add_established("middle", requires=["ranged>=2", 'leafy>=2; extra == "unused"'])
    with_fresh(index, "ranged", requires=["deeper==2.0"])
    with_fresh(index, "deeper")
    with_fresh(index, "capped")
    for version, age_days in ("0.9", 2000), ("1.0", 900):
        index.add("backported-lib", version, age_days=age_days, requires_python=">=3.99")
    index.add("backported-lib", "2.0", age_days=1)
    expected = dict.fromkeys(["topmost", "leafy", "middle", "capped", "buildable"], "1.0")
    expected |= dict.fromkeys(["ranged", "deeper", "backported-lib"], "2.0")
    unguarded = expected | {"topmost": "2.0", "leafy": "2.0"}

    tool.install("topmost", guarded=False)
    assert tool.installed() == unguarded
    assert all(map(tool.fetched, hijacked))

    cold = tool.install("topmost")
    assert tool.installed() == expected
    assert not any(map(tool.fetched, hijacked))
    assert held_back(cold) == {"topmost 2.0", "leafy 2.0", "toolish 2.0"}
    assert warned(cold) == {"ranged", "deeper", "backported-lib"}

    # This finds no filtered page in the guarded cache, and leaves fresh releases there.
    assert not held_back(tool.install("topmost", env=OFF))
    assert tool.installed() == unguarded

    warm = tool.install("topmost")
    assert tool.installed() == expected
    assert held_back(warm) - {"toolish 2.0"} == {"topmost 2.0", "leafy 2.0"}
    assert warned(warm) == {"ranged", "deeper", "backported-lib"}


UPGRADES = {
    "pip": [["install", "-U", "--force-reinstall", "topmost"]],
    "uv": [["add", "other"], ["sync", "--upgrade"]],
    "poetry": [["update"]],
    "pdm": [["update", "--update-all"]],
    "pipx": [["reinstall", "topmost"]],
}
LOCK_CHECKS = {"uv": ["lock", "--check"], "poetry": ["check", "--lock"], "pdm": ["lock", "--check"]}


@pytest.mark.parametrize("installer", ALL)
@pytest.mark.sample(1)
def test_nothing_installed_or_locked_is_downgraded(drive, installer):
    tool = drive(installer)
    tool.index.add_established("topmost", requires=["leafy"], modules=app("topmost"))
    tool.index.add_established("other")
    with_fresh(tool.index, "leafy")
    tool.install("topmost", guarded=False)
    tool.index.add("leafy", "2.1", age_days=0)
    for args in UPGRADES[installer]:
        result = tool.run(*args)
        assert tool.installed()["leafy"] == "2.0"
        assert held_back(result) == (set() if "other" in args else {"leafy 2.1"})
    if installer in LOCK_CHECKS:
        tool.run(*LOCK_CHECKS[installer], guarded=False)
    # The installer's own cache would hide the upload for some minutes.
    uncached = {"XDG_CACHE_HOME": tool.folder / "empty"}
    tool.run(*UPGRADES[installer][-1], guarded=False, env=uncached)
    assert tool.installed()["leafy"] == "2.1"


@pytest.mark.parametrize("installer", ["uv", "poetry", "pdm", "pipx"])
@pytest.mark.sample(2)
def test_a_range_that_only_a_build_reveals_fails_once_and_names_its_hold(drive, installer):
    tool = drive(installer)
    contents = {"requires": ["leafy"], "modules": app("topmost")}
    tool.index.add_established("topmost", build_requires=["toolish>=2"], **contents)
    hijacked = with_fresh(tool.index, "leafy")
    with_fresh(tool.index, "toolish")
    result = tool.install("topmost==1.0", code=1)
    lift_the_hold(result, "toolish")
    tool.install("topmost==1.0")
    assert tool.installed() == {"topmost": "1.0", "leafy": "1.0"}
    assert not tool.fetched(hijacked)


def test_a_failure_of_another_kind_lifts_nothing(drive):
    uv = drive("uv")
    hijacked = with_fresh(uv.index, "leafy")
    uv.index.add_established("other", requires=["leafy", "third>=9"])
    uv.index.add_established("third")
    result = uv.run("pip", "install", "leafy", "other==1.0", code=1)
    assert not uv.fetched(hijacked)
    assert result.err.count("No solution") == 1
    assert result.err.count("`slopguard allow") == 1 and ", or " not in result.err


def test_the_advice_on_a_hold_keeps_to_the_policy(drive, tmp_path, monkeypatch):
    uv = drive("uv")
    with_fresh(uv.index, "leafy")
    uv.index.add_established("other", requires=["leafy", "third>=9"])
    uv.index.add_established("third")
    monkeypatch.setenv("SLOPGUARD_POLICY", str(policy := tmp_path / "policy.toml"))
    for text, may_allow in ("cooldown = true", True), ("local-approvals = false", False):
        policy.write_text(text)
        said = uv.run("pip", "install", "leafy", "other==1.0", code=1).err
        assert "held back leafy" in said and "COOLDOWN=0" not in said
        assert ("slopguard allow" in said, "ask whoever" in said) == (may_allow, not may_allow)


def test_pins_constraints_and_the_users_level(drive, tmp_path):
    uv = drive("uv")
    fresh = with_fresh(uv.index, "leafy")
    uv.index.add_established("topmost", requires=["leafy"])
    uv.index.add_established("strict", requires=["leafy>=2"])
    (tmp_path / "c.txt").write_text("leafy==2.0")
    for args, version in [
        (["leafy==2.0"], "2.0"),
        (["leafy"], "1.0"),
        (["leafy>1"], "2.0"),
        (["topmost", "-c", "c.txt"], "2.0"),
    ]:
        uv.reset()
        result = uv.run("pip", "install", *args)
        assert uv.installed()["leafy"] == version
        assert bool(warned(result)) == (version == "2.0") != bool(held_back(result))
    configure('[rules]\nfresh-release = "block"')
    uv.reset()
    assert "block[fresh-release]" in uv.run("pip", "install", "strict", code=1).err
    assert not uv.fetched(fresh)
    uv.run("pip", "install", "topmost")
    assert uv.installed()["leafy"] == "1.0"


def test_uvs_other_commands_keep_what_is_there(drive, tmp_path):
    uv = drive("uv")
    with_fresh(uv.index, "leafy", {"modules": app("leafy")}, modules=app("leafy", "2.0"))
    (tmp_path / "r.in").write_text("leafy")
    compiling = ["pip", "compile", "r.in", "-o", "r.txt"]
    for args in compiling, ["pip", "install", "leafy"], ["tool", "install", "leafy"]:
        uv.run(*args, guarded=False)
    assert "leafy==2.0" in uv.run(*compiling, "--upgrade").out
    uv.run("pip", "install", "--upgrade", "--reinstall", "leafy")
    assert uv.installed() == {"leafy": "2.0"}
    uv.run("tool", "upgrade", "leafy")
    assert "leafy v2.0" in uv.run("tool", "list").out
    # The program runs offline, from the page that its preparation stored.
    uv.reset()
    code = "import importlib.metadata as m; print(m.version('leafy'))"
    assert uv.run("run", "--no-project", "--with", "leafy", "python", "-c", code).out == "1.0\n"


@pytest.mark.parametrize("html", [False, True])
@pytest.mark.sample(1)
def test_uploads_since_the_last_look_and_new_files_of_old_releases(drive, html):
    pip = drive("pip")

    def only_html_for_pip(request):
        if (
            html
            and request.headers["User-Agent"].startswith("pip")
            and "html" in request.headers.get("Accept", "")
        ):
            request.headers.replace_header("Accept", "text/html")

    pip.index.handler = only_html_for_pip
    pip.index.add_established("leafy")
    pip.index.add_established("sourced", sdist=True)
    assert slopguard("check", "leafy", "sourced").code == 0
    added = [pip.index.add("leafy", "2.0", age_days=0), pip.index.add("sourced", age_days=0)]
    result = pip.install("leafy", "sourced")
    assert pip.installed() == {"leafy": "1.0", "sourced": "1.0"}
    assert not any(map(pip.fetched, added))
    assert held_back(result) == {"leafy 2.0", "a new file of sourced 1.0"}
    assert not warned(result)
    pip.install("leafy", "sourced", guarded=False)
    assert all(map(pip.fetched, added))


def test_poetry_on_pypi_locks_no_held_file(drive, tmp_path):
    poetry = drive("poetry")
    poetry.manifest = test_poetry.PROJECT
    pypi = test_poetry.AS_PYPI.format(poetry.index.base + "/")
    (tmp_path / "programs/sitecustomize.py").write_text(pypi)
    poetry.env["PYTHONPATH"] = f"{tmp_path / 'programs'}{os.pathsep}{SITE}"
    poetry.index.add_established("sourced", sdist=True, requires=["leafy"])
    wheel = poetry.index.add("sourced", age_days=0, requires=["leafy"])
    added = [with_fresh(poetry.index, "leafy"), wheel]
    for env, locked in ({}, False), (OFF, True):
        poetry.install("--lock", "sourced", env=env)
        lock = (tmp_path / "poetry.lock").read_text()
        assert [file.filename in lock for file in added] == [locked, locked]


def test_what_is_exempt_and_what_is_held_for_longer(drive, make_index):
    uv, private = drive("uv"), make_index()
    index = uv.index
    with_fresh(private, "acme-core")
    with_fresh(index, "approved")
    index.add("zorblat-kit", age_days=1)
    index.add_established("attested", publisher="acme/attested")
    index.add("attested", "2.0", age_days=10)
    index.add_established("settled")
    index.add("settled", "2.0", age_days=10)
    configure('private = ["acme-*"]')
    uv.env["UV_INDEX"] = private.url
    assert slopguard("allow", "approved", "--rule=fresh-release", "--reason=ours").code == 0
    assert slopguard("allow", "zorblat-kit", "--reason=ours").code == 0
    expected = {"acme-core": "2.0", "approved": "2.0", "zorblat-kit": "1.0"}
    expected |= {"attested": "1.0", "settled": "2.0"}
    result = uv.run("pip", "install", *expected)
    assert uv.installed() == expected
    assert held_back(result) == {"attested 2.0"}


def test_undated_files_are_not_held(drive):
    uv = drive("uv", dates=False, json_api=False)
    with_fresh(uv.index, "requests")
    assert not held_back(uv.run("pip", "install", "requests"))
    assert uv.installed() == {"requests": "2.0"}


def test_uv_reuses_no_page_that_another_run_would_filter_otherwise(drive):
    """A ranked project's page is the kind that uv may keep."""
    uv = drive("uv")
    with_fresh(uv.index, "requests")
    for env, version in (OFF, "2.0"), ({}, "1.0"), (OFF, "2.0"):
        uv.reset()
        uv.run("pip", "install", "requests", env=env)
        assert uv.installed() == {"requests": version}


def test_a_lock_takes_no_fresh_file_for_this_platform_that_only_another_needs(drive, tmp_path):
    uv = drive("uv")
    uv.index.add_established("topmost", requires=['elsewhere; python_version >= "3.99"'])
    for version, age_days in ("0.9", 2000), ("1.0", 900):
        uv.index.add("elsewhere", version, age_days=age_days, requires_python=">=3.99")
    fresh = uv.index.add("elsewhere", "2.0", age_days=1)
    uv.install("topmost", guarded=False)
    assert fresh.filename in (tmp_path / "uv.lock").read_text()
    uv.install("topmost==1.0")
    assert "elsewhere-1.0" in (tmp_path / "uv.lock").read_text()
    assert not uv.fetched(fresh)


def test_a_failure_names_a_held_backport(drive):
    pip = drive("pip")
    pip.index.add_established("leafy")
    pip.index.add("leafy", "2.0", age_days=100)
    pip.index.add("leafy", "1.1", age_days=0)
    lift_the_hold(pip.install("-r", "/dev/stdin", stdin="leafy==1.1", code=1), "leafy")
    pip.install("-r", "/dev/stdin", stdin="leafy==1.1")
    assert pip.installed() == {"leafy": "1.1"}


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("obstacle", ["python", "cap"])
@pytest.mark.sample(2)
def test_a_parent_release_that_is_ruled_out_lifts_no_hold(drive, installer, obstacle):
    driver = drive(installer)
    with_fresh(driver.index, "click")
    driver.index.add_established("flask", requires=["click"])
    python = ">=3.99" if obstacle == "python" else None
    driver.index.add("flask", "2.0", age_days=20, requires=["click>=2"], requires_python=python)
    driver.index.add_established("requests", requires=["flask<2"] * (obstacle == "cap"))
    driver.reset()
    driver.run(*["pip"] * (installer == "uv"), "install", "flask", "requests")
    assert driver.installed() == {"click": "1.0", "flask": "1.0", "requests": "1.0"}


def test_a_locked_file_whose_name_ends_alike_lifts_no_hold(drive):
    driver = drive("uv")
    with_fresh(driver.index, "mock")
    driver.index.add_established("pytest-mock", "2.0")
    driver.install("pytest-mock")
    driver.run("add", "mock")
    assert driver.installed()["mock"] == "1.0"
