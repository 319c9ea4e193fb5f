import gzip
import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.commands import execute, git
from tests.support.distributions import Distribution
from tests.support.environments import INSTALLERS
from tests.support.images import new_docker, oci, old_docker, record, tar, write

SQUAT = "reqeusts"
CHAIN = ["ledgerkit", "elmroot", SQUAT]
SITE = ".venv/lib/python3.12/site-packages"
PLACE = f"{SITE}/{SQUAT}-1.0.dist-info"
RECORDS = (
    record(SITE, "ledgerkit", requires=["elmroot"])
    | record(SITE, "elmroot", requires=[SQUAT])
    | record(SITE, SQUAT)
)
DENY = 'deny = ["elmroot"]\n'


@pytest.fixture(autouse=True)
def projects(index, tmp_path):
    program = {
        "ledgerkit/__init__.py": "def main(): pass\n",
        "ledgerkit-1.0.dist-info/entry_points.txt": "[console_scripts]\nledger = ledgerkit:main\n",
    }
    index.add_established("requests")
    index.add_established("ledgerkit", requires=["elmroot"], modules=program)
    index.add_established("elmroot", requires=[SQUAT], age_days=1500)
    index.add(SQUAT, age_days=1)


@pytest.fixture
def planted():
    write(".", RECORDS)


def blocked(result):
    assert not result.json["problems"], str(result)
    return {each["name"] for each in result.json["packages"] if each["verdict"] != "pass"}


def places(result, name=SQUAT):
    return sorted(each["path"] for each in result.package(name)["locations"])


def test_a_squat_is_found_wherever_real_installers_put_it(run, index, home, make_venv):
    venv = make_venv()
    venv.pip("install", "--no-compile", "--target", home / "bundle", "ledgerkit", check=True)
    venv.pip("install", "--no-compile", "--prefix", home / "prefix", "ledgerkit", check=True)
    uv = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": sys.executable}
    execute("uv", "tool", "install", "ledgerkit", env=uv, check=True)
    execute("uvx", "--from", "ledgerkit[x]", "--isolated", "ledger", env=uv, check=True)
    pipx = [INSTALLERS / "pipx", "install", "--backend", "uv", "--force", "ledgerkit"]
    execute(*pipx, env=uv, check=True)

    result = run("audit", ".", "--format", "json", cwd=home)
    assert (result.code, blocked(result)) == (1, {SQUAT})
    assert result.package(SQUAT)["chains"] == [CHAIN]
    starts = [".cache/uv/", ".local/share/pipx/", ".local/share/uv/tools/", "bundle/", "prefix/"]
    for place, start in zip(places(result), starts, strict=True):
        assert place.startswith(start) and place.endswith(f"/{SQUAT}-1.0.dist-info")


def test_a_squat_is_found_in_each_kind_of_image_and_in_conda(run):
    layer = tar(RECORDS | record(SITE, "not-on-the-index", installer="conda"))
    write(
        ".", {"old.tar": tar(old_docker(layer)), "new.tgz": gzip.compress(tar(new_docker(layer)))}
    )
    write("oci", oci(layer))
    write("conda", RECORDS | record(SITE, "not-on-the-index", installer="conda"))
    result = run("audit", "old.tar", "new.tgz", "oci", "conda", "--format", "json")
    assert (result.code, blocked(result)) == (1, {SQUAT})
    assert places(result) == [
        f"{each}/{PLACE}" for each in ("conda", "new.tgz:", "oci:", "old.tar:")
    ]
    assert {each["kind"] for each in result.package(SQUAT)["locations"]} == {"installed"}
    assert result.package(SQUAT)["chains"] == [CHAIN]
    assert result.json["summary"]["not_judged"] == {"conda": 4}


def test_nothing_in_the_target_runs(run, make_venv, tmp_path, index):
    marker = tmp_path / "ran"
    touch = f"import pathlib; pathlib.Path({str(marker)!r}).touch()\n"
    venv = make_venv(pip=None)
    sdist = Distribution("my-shop", requires=[SQUAT], marker=marker).write("dist")
    uv = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}
    execute("uv", "pip", "install", "--python", venv.python, sdist, env=uv, check=True)
    marker.unlink()  # The backend ran then, so the marker works.
    with tarfile.open(sdist) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive}
    write(venv.path / "src", files | {"my_shop-1.0/setup.py": touch})
    write(venv.site_packages, {"start.pth": touch, f"{SQUAT}/__init__.py": touch})
    execute(venv.python, "-c", "pass", check=True)
    marker.unlink()
    venv.python.unlink()
    venv.python.write_text(f"#!/bin/sh\ntouch '{marker}'\n")
    venv.python.chmod(0o755)

    result = run("audit", "--format", "json", env=venv.env)
    assert (result.code, blocked(result)) == (1, {SQUAT, "my-shop"})
    assert result.package(SQUAT)["chains"] == [["my-shop", SQUAT]]
    assert result.package("my-shop")["verdict"] == "warn"
    assert not marker.exists()


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_wheels_that_were_installed_from_a_folder_are_judged(run, make_venv, index, installer):
    venv = make_venv()
    index.add_established("pip", venv.pip("--version").out.split()[1])
    venv.pip("wheel", "-w", "w", "ledgerkit", check=True)
    Distribution("my-shop", requires=["ledgerkit"]).write("w")
    command = ["uv", "pip"] if installer == "uv" else ["pip"]
    execute(*command, "install", *Path("w").iterdir(), env=venv.env, check=True)
    lists = [execute(*command, "freeze", env=venv.env).out, venv.pip("inspect").out]
    for target, stdin in ((venv.path, ""), *(("-", each) for each in lists)):
        result = run("audit", target, "--format", "json", stdin=stdin)
        verdicts = {each["name"]: each["verdict"] for each in result.json["packages"]}
        assert (result.code, blocked(result)) == (1, {SQUAT, "my-shop"})
        assert (verdicts["ledgerkit"], verdicts["my-shop"]) == ("pass", "warn")


def test_a_target_folder_that_is_a_package_is_judged(run, make_venv):
    venv = make_venv()
    venv.pip("install", "--target", "app", "requests", check=True)
    venv.pip("install", "--target", "app/vendor", SQUAT, check=True)
    Path("app/vendor/__init__.py").touch()
    assert blocked(run("audit", "app", "--format", "json")) == {SQUAT}


def test_an_environment_whose_records_were_deleted_is_no_pass(run, make_venv):
    venv = make_venv()
    venv.pip("install", SQUAT, check=True)
    shutil.rmtree(venv.site_packages / f"{SQUAT}-1.0.dist-info")
    for options in (["--find", SQUAT], ["--offline"]):
        result = run("audit", venv.path, *options)
        assert result.code == 3
        assert f"which release supplied {SQUAT}" in " ".join(result.out.split())


def test_the_default_target(run):
    assert run("audit").code == 2
    write(".", RECORDS | record("conda/lib/python3.12/site-packages", "requests"))
    assert run("audit").code == 1
    assert run("audit", env={"CONDA_PREFIX": "conda"}).code == 0


def test_a_target_with_nothing_installed_is_no_pass(run):
    write(".", {"code/app.py": "", "empty/pyvenv.cfg": ""})
    assert run("audit", "code").code == 3
    assert "No Python release is installed in empty" in run("audit", "empty").out
    result = run("audit", "shop:latest")
    assert (result.code, "must be saved" in result.err) == (2, True)
    result = run("audit", "-", stdin=tar(oci(tar(RECORDS))))
    assert (result.code, "save it to a file" in result.err) == (2, True)


def test_known_harm_says_that_the_machine_is_exposed(run, planted, index):
    index.set_status(SQUAT, "quarantined")
    out = " ".join(run("audit").out.split())
    assert "it is installed: rebuild without it" in out
    assert " -> ".join(CHAIN) in out


def test_find_asks_no_index(run, planted, index):
    write(".", {"image.tar": tar(oci(tar(RECORDS))), "broken.tar": tar(RECORDS)})
    result = run("audit", "--find", "Reqeusts==1.0.0", ".", ".venv", "image.tar")
    assert result.code == 1
    assert result.out.splitlines()[:2] == [
        f"{start}{PLACE}: {SQUAT} 1.0 (via {' -> '.join(CHAIN)})" for start in ("", "image.tar:/")
    ]
    assert "found in 2 places, among 6 installed releases" in result.out
    (match,) = run("audit", "--find", SQUAT, "--format", "json").json["matches"]
    assert (match["path"], match["version"], match["chain"]) == (PLACE, "1.0", CHAIN)
    assert run("audit", "--find", f"{SQUAT}==2").code == 0
    assert run("audit", "--find", f"{SQUAT}==2", ".venv", "broken.tar").code == 3
    assert run("audit", "--find", "a b").code == 2
    assert not index.requests


def test_a_baseline_accepts_only_what_it_was_written_for(run):
    write(".", {"image.tar": tar(oci(tar(RECORDS))), **RECORDS})
    audit = ("audit", ".venv", "image.tar", "--baseline", "accepted.json")
    assert run(*audit, "--write-baseline").code == 0
    assert run(*audit).code == 0
    write(".", record(SITE, "flaskk"))
    assert blocked(run(*audit, "--format", "json")) == {"flaskk"}


def test_whose_settings_count(run, planted):
    git("init", "--quiet")
    git("commit", "--quiet", "--allow-empty", "--message", "Start")
    write(".", {"slopguard.toml": DENY, ".venv/slopguard.toml": 'deny = ["ledgerkit"]\n'})
    assert blocked(run("audit", "--format", "json")) == {SQUAT, "elmroot"}
    assert blocked(run("audit", "--format", "json", "--no-config")) == {SQUAT}
    assert blocked(run("audit", "--format", "json", "--policy-from", "HEAD")) == {SQUAT}


def test_a_revision_supplies_its_deny_lists_and_baseline(run, planted):
    run("audit", "--write-baseline", check=True)
    write(".", {"slopguard.toml": 'deny-lists = ["deny.txt"]\n', "deny.txt": "elmroot\n"})
    git("init", "--quiet")
    git("add", "slopguard.toml", "deny.txt", "slopguard-baseline.json")
    git("commit", "--quiet", "--message", "Start")
    git("rm", "--quiet", "deny.txt", "slopguard-baseline.json")
    result = run("audit", "--format", "json", "--policy-from", "HEAD")
    assert (blocked(result), result.json["problems"]) == ({"elmroot"}, [])
    assert "(HEAD:deny.txt" in result.out


@pytest.mark.parametrize("format", ["text", "sarif", "github", "markdown", "html"])
def test_each_format_names_the_place(run, format):
    write(".", {"image.tar": tar(oci(tar(RECORDS)))})
    assert run("audit", "image.tar", "--format", format, "--output", "report").code == 1
    report = Path("report").read_text()
    assert f"site-packages/{SQUAT}-1.0.dist-info" in report.replace("\\", "")
    if format == "sarif":
        assert json.loads(report)["runs"][0]["results"]
