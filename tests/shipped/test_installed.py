"""slopguard as users get it: installed, with its dependencies alone, far from the checkout."""

import sys
import zipfile

import pytest

from tests.support.commands import execute, git
from tests.support.environments import FROM_WHEELHOUSE


@pytest.fixture(scope="module")
def wheel(source_repository, tmp_path_factory):
    """Built by way of the sdist, which must therefore be complete too."""
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder]
    execute(*build, cwd=source_repository, check=True)
    [path] = folder.glob("*.whl")
    return path


def test_the_wheel_holds_the_package_and_the_allowlists(wheel, source_repository):
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    package = git("ls-files", "slopguard", cwd=source_repository).out.split()
    lists = git("ls-files", "allowlists/*.toml", cwd=source_repository).out.split()
    assert lists
    assert {*package, *(f"slopguard/{path}" for path in lists)} <= shipped
    assert all(path.startswith("slopguard") for path in shipped)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_scans_and_guards(origin, wheel, source_repository, make_venv, index, tmp_path):
    tool, project = make_venv("old" if origin == "wheel" else "current"), make_venv()
    source = wheel if origin == "wheel" else f"git+{source_repository.as_uri()}"
    tool.pip("install", "--no-compile", source, env=FROM_WHEELHOUSE, check=True)

    def slopguard(*arguments):
        return execute(tool.bin / "slopguard", *arguments, env=project.env)

    index.add_established("PyYAML")
    index.add_established("requests")
    index.add("reqeusts", age_days=3, marker=tmp_path / "ran")
    (tmp_path / "slopguard.toml").write_text('allowlists = ["blender"]\n')
    (tmp_path / "requirements.txt").write_text("reqeusts\n")
    (tmp_path / "app.py").write_text("import bpy_extras, yaml\n")

    scan = slopguard("scan", "--format", "json")
    assert scan.code == 1, scan
    verdicts = {package["name"]: package["verdict"] for package in scan.json["packages"]}
    assert verdicts == {"pyyaml": "pass", "reqeusts": "block"}
    assert scan.package("reqeusts")["suggestions"][0] == "requests"

    index.add_established("ledgerkit", requires=["reqeusts"])
    refused = slopguard("pip", "install", "ledgerkit==1.0")
    assert refused.code == 1, refused
    assert "new-project" in refused.err
    assert not index.downloads("reqeusts")
    assert not (tmp_path / "ran").exists()

    allowed = slopguard("pip", "install", "pyyaml")
    assert allowed.code == 0, allowed
    assert project.installed() == {"pyyaml": "1.0"}
