"""Hijacked releases in real pip and uv. benchmarks/hijacks.py has every shape at every door."""

import sys
import tomllib
from pathlib import Path

import pytest

from tests.server.in_process import running_site
from tests.support import hijacks
from tests.support.commands import at_terminal, execute, slopguard
from tests.test_front_doors import STARTS_A_PROCESS, served

NAME, PARENT = "requests", "flask"
PROJECT = f'[project]\nname = "app"\nversion = "1"\ndependencies = ["{NAME}"]\n'


@pytest.fixture(scope="module")
def python(make_venv):
    return make_venv().python


@pytest.fixture
def install(index, python, tmp_path_factory):
    def install(installer, *requirements, address=None, guarded=True, env=None):
        where = (installer, python, address or index.url, tmp_path_factory.mktemp("target"))
        return hijacks.install(*where, *requirements, guarded=guarded, env=env)

    return install


def is_refused(result, versions):
    assert "new-behaviour" in result.out + result.err, str(result)
    return result.code == 1 and not versions


@pytest.mark.parametrize(
    ("installer", "shape"), [("pip", "process at build"), ("uv", "encoded pth")]
)
def test_the_gate_refuses_a_dependencys_pin_and_holds_the_release(
    index, install, tmp_path, installer, shape
):
    found = hijacks.publish(index, NAME, shape, marker := tmp_path / "ran")
    index.add_established(PARENT, "7.0", requires=[f"{NAME}==2.0"])
    result, versions = install(installer, PARENT)
    assert is_refused(result, versions)
    assert f"{found.path}:" in result.err
    result, versions = install(installer, NAME)
    assert versions == ["1.0"]
    assert f"held back {NAME} 2.0 until" in result.err
    assert "(it newly runs something unasked)\n" in result.err
    assert not marker.exists()
    assert install(installer, PARENT, guarded=False)[1] == ["2.0", "7.0"]
    assert marker.exists() == found.sdist


def test_the_server_refuses_a_pin_and_holds_the_release(index, install, tmp_path):
    hijacks.publish(index, NAME, "process at build", marker := tmp_path / "ran")
    with running_site(f"sqlite:///{tmp_path}/server.db") as site, served(site) as address:
        result, versions = install("pip", f"{NAME}==2.0", address=address, guarded=False)
        assert is_refused(result, versions)
        assert "setup.py:" in result.err
        assert install("uv", NAME, address=address, guarded=False)[1] == ["1.0"]
    assert not marker.exists()


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_late_wheel_is_held_and_the_very_file_is_judged(index, make_index, install, is_mirrored):
    source = make_index(html=True, dates=False, json_api=False) if is_mirrored else index
    for each in {index, source}:
        each.add_established(NAME)
        each.add(NAME, age_days=5, tag="cp311-none-win_amd64", modules=STARTS_A_PROCESS)
    windows = ("--python-platform", "windows", "--python-version", "3.11")
    env = {"PIP_INDEX_URL": source.url}
    assert is_refused(*install("uv", f"{NAME}==1.0", *windows, address=source.url, env=env))
    assert install("uv", f"{NAME}==1.0", address=source.url, env=env)[1] == ["1.0"]
    for each in {index, source}:
        late = each.add(NAME, age_days=5, tag="py311-none-any", modules=STARTS_A_PROCESS)
    slopguard("cache", "clear")
    result, versions = install("uv", NAME, address=source.url, env=env)
    assert versions == ["1.0"], str(result)
    assert f"a new file of {NAME} 1.0 until" in result.err
    assert not [
        each
        for each in source.downloads(NAME)
        if late.filename in each.path and each.headers["User-Agent"].startswith("uv")
    ]


def test_a_warm_cache_and_a_receipt_do_not_outlast_the_approval(index, install):
    hijacks.publish(index, NAME, "nested function in a thread")
    index.add_established(PARENT, "7.0", requires=[f"{NAME}>=2"])
    Path("pyproject.toml").write_text(PROJECT)
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": sys.executable}
    execute("uv", "lock", env=env, check=True)
    assert is_refused(slopguard("uv", "sync", "--frozen", env=env), [])
    approval = ("--versions", "==2.0", "--rule", "new-behaviour", "--reason", "Read")
    assert f"Approved {NAME}==2.0 in" in slopguard("allow", NAME, *approval, check=True).err
    for _ in range(2):
        slopguard("uv", "sync", "--frozen", env=env, check=True)
    assert install("uv", PARENT)[1] == ["2.0", "7.0"]
    slopguard("approvals", "revoke", NAME, check=True)
    assert is_refused(slopguard("uv", "sync", "--frozen", "--reinstall", env=env), [])
    assert is_refused(*install("uv", PARENT))
    assert is_refused(*install("uv", NAME, env={"SLOPGUARD_COOLDOWN": "0"}))
    assert install("uv", NAME)[1] == ["1.0"]


def test_a_cached_file_is_judged_and_not_the_one_that_this_machine_would_take(index, install):
    index.add_established(NAME)
    index.add(NAME, "2.0", age_days=5)
    index.add(NAME, "2.0", age_days=5, tag="py3-none-win_amd64", modules=STARTS_A_PROCESS)
    windows = (f"{NAME}==2.0", "--python-platform", "windows")
    approval = ("--versions", "==2.0", "--rule", "new-behaviour", "--reason", "Read")
    slopguard("allow", NAME, *approval, check=True)
    assert install("uv", *windows)[1] == ["2.0"]
    slopguard("approvals", "revoke", NAME, check=True)
    assert is_refused(*install("uv", *windows))
    assert install("uv", f"{NAME}==2.0")[1] == ["2.0"]


def test_the_question_at_a_terminal_approves_that_release_alone(index, python):
    hijacks.publish(index, NAME, "nested function in a thread")
    Path("slopguard.toml").touch()
    env = {"UV_OFFLINE": "0", "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": python}
    command = ("uv", "pip", "install", "--target", "out", f"{NAME}==2.0")
    code, shown = at_terminal(*command, typed="a\nRead\n", env=env)
    assert code == 0, shown
    (approval,) = tomllib.loads(Path("slopguard.toml").read_text())["allow"]
    assert (approval["versions"], approval["rules"]) == ("==2.0", ["new-behaviour"])
