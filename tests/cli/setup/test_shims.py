import json
import shutil
import sys
from pathlib import PureWindowsPath
from unittest import mock

import pytest

from slopguard.cli.setup import shim_programs, shims
from slopguard.core.programs import is_shim, script_of
from slopguard.installers import python
from slopguard.installers.call import this_process
from tests.support.commands import execute

# As pyenv does for its "system" version: it takes itself off PATH for one search.
SEARCHING_WRAPPER = 'exec "$(PATH={path} command -v pip)" "$@"'


@pytest.fixture
def venv(make_venv, shim_folder, prepend):
    made = make_venv()
    prepend(shim_folder, made.bin)
    return made


@pytest.fixture
def blocked(index):
    """`carrier` is fine, and requires a project that is not."""
    index.add_established("carrier", requires=["stand-in"])
    index.add("stand-in", age_days=1)
    return index


def test_a_script_is_guarded_unless_disabled(venv, blocked):
    refused = execute("bash", "-c", "pip install carrier")
    assert (refused.code, venv.installed()) == (1, {}), refused
    assert not blocked.downloads("stand-in")

    allowed = execute("bash", "-c", "SLOPGUARD_DISABLE=1 pip install carrier", check=True)
    assert "stand-in" in venv.installed()
    assert "SLOPGUARD_DISABLE=1, so this pip is not guarded" in allowed.err
    assert "SLOPGUARD" not in allowed.out


def test_a_query_is_untouched(venv):
    listed = execute("pip", "list", "--format", "json", check=True)
    assert [each["name"] for each in json.loads(listed.out)] == ["pip"]
    assert listed.err == ""


@pytest.mark.parametrize("name", ["pip", "pip3", "pip3.12", "uv", "poetry", "pdm", "pipx"])
def test_it_runs_what_path_would(name, shim_folder, prepend, script, tmp_path):
    script(tmp_path / "first" / name, 'printf "[%s]" "$@"; read -r line; echo "$line"; exit 7')
    script(tmp_path / "active" / "pip", "echo wrong")
    prepend(shim_folder, tmp_path / "first", tmp_path / "active")
    done = execute(name, "--version", "a b", "", "$x", stdin="in\n", env={"VIRTUAL_ENV": tmp_path})
    assert (done.code, done.out, done.err) == (7, "[--version][a b][][$x]in\n", "")


def test_copies_of_shims_are_skipped(venv, shim_folder, prepend, tmp_path):
    prepend(shutil.copytree(shim_folder, tmp_path / "copy"))
    assert str(venv.path) in execute("pip", "--version", check=True).out


def test_a_wrapper_that_finds_the_shim_again(
    make_venv, shim_folder, prepend, script, blocked, home
):
    venv = make_venv()
    wrapper = SEARCHING_WRAPPER.format(path=f'"{shim_folder}:{venv.bin}"')
    prepend(shim_folder, script(home / "pyenv" / "pip", wrapper).parent, venv.bin)
    blocked.add_established("ordinary")
    assert str(venv.path) in execute("pip", "--version", check=True).out
    execute("pip", "install", "ordinary", check=True)
    assert execute("pip", "install", "carrier").code == 1
    assert list(venv.installed()) == ["ordinary"]
    assert not blocked.downloads("stand-in")


@pytest.mark.parametrize(("name", "fetched"), [("ordinary", True), ("stand-in", False)])
def test_a_call_from_inside_a_guarded_build(venv, blocked, tmp_path, name, fetched):
    blocked.add_established("ordinary")
    project = tmp_path / "project"
    project.mkdir()
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (project / "backend.py").write_text(
        "import subprocess\n"
        f"code = subprocess.call(['pip', 'download', '{name}'])\n"
        "raise SystemExit(f'the inner pip gave {code}')\n"
    )
    done = execute("pip", "install", "--no-build-isolation", "./project")
    assert f"the inner pip gave {0 if fetched else 1}" in done.err, done
    assert bool(list(project.glob("*.whl"))) == bool(blocked.downloads(name)) == fetched


def test_an_endless_loop_is_cut(shim_folder, prepend, script, tmp_path):
    prepend(shim_folder, script(tmp_path / "loop" / "pip", 'exec pip "$@" -q').parent)
    done = execute("pip", "--version")
    assert done.code == 2
    assert "keeps calling itself" in done.err


def test_a_missing_program(shim_folder, prepend):
    prepend(shim_folder)
    done = execute("poetry", "add", "anything")
    assert (done.code, done.out) == (127, "")
    assert "poetry is not installed" in done.err


@pytest.mark.parametrize("lost", ["sys.executable", "slopguard.cli.setup.shim_programs.__file__"])
def test_a_missing_slopguard_runs_nothing(lost, prepend, script, tmp_path, monkeypatch):
    monkeypatch.setattr(lost, str(tmp_path / "gone" / "away"))
    list(shims.install())
    prepend(shims.bin_folder(), script(tmp_path / "real" / "pip", "echo ran").parent)
    done = execute("pip", "install", "anything")
    assert (done.code, done.out) == (127, "")
    assert "slopguard is no longer where" in done.err


def test_the_project_cannot_stand_in_for_slopguard(venv, tmp_path):
    (tmp_path / "slopguard.py").write_text("raise SystemExit('impostor')")
    execute("pip", "--version", env={"PYTHONPATH": tmp_path}, check=True)


@pytest.mark.parametrize("bashrc", [None, b"", b"a=1", b"a=1\r\n", b"# \xff\n"])
def test_removal_restores_everything(bashrc, tools, home, contents):
    if bashrc is not None:
        (home / "dotfile").write_bytes(bashrc)
        (home / ".bashrc").symlink_to(home / "dotfile")
    before = contents(home)
    list(shims.install(["bash", "zsh", "fish", "powershell"]))
    once = contents(home)
    list(shims.install(["bash", "fish"]))
    assert contents(home) == once != before
    assert (home / ".bashrc").is_symlink() == (bashrc is not None)
    list(shims.remove())
    assert contents(home) == before


def test_removal_keeps_what_was_written_since(tools, home, run):
    bashrc = home / ".bashrc"
    bashrc.write_text("a=1")
    run("shims", "install", "--shell", "bash", check=True)
    bashrc.write_text(bashrc.read_text() + "b=2\n")
    (shims.bin_folder() / "mine").write_text("mine")
    run("shims", "remove", check=True)
    assert bashrc.read_text() == "a=1\nb=2\n"
    assert [path.name for path in shims.bin_folder().iterdir()] == ["mine"]


def test_a_foreign_file_is_not_overwritten(shim_folder, run):
    (shim_folder / "uv").write_text("mine")
    assert run("shims", "install").code == 2
    assert (shim_folder / "uv").read_text() == "mine"


def test_found_only(shim_folder, prepend, script, tmp_path):
    prepend(shim_folder, script(tmp_path / "real" / "pip3.13t", "").parent)
    list(shims.install(found_only=True))
    assert {path.name for path in shim_folder.iterdir()} == {"pip3.13t", "pip-launcher"}


def test_status(shim_folder, prepend, script, tmp_path, run):
    real = script(tmp_path / "real" / "pip", "").parent
    for first, code, words in [
        (real, 1, "the shim is not on PATH"),
        (shim_folder, 0, f"shim, then {real}"),
        (real, 1, "comes before the shim"),
    ]:
        prepend(first)
        shown = run("shims", "status")
        assert (shown.code, words in shown.out) == (code, True), shown


def test_a_windows_shim_names_its_python_and_runs_as_a_zip_file(tmp_path, script, prepend):
    python, shim = "C:\\Users\\José Łukasz\\python.exe", tmp_path / "pip.exe"
    with (
        mock.patch.multiple(sys, platform="win32", executable=python),
        mock.patch("sysconfig.get_platform", return_value="win-amd64"),
    ):
        shim.write_bytes(shim_programs.shim("pip"))
    assert is_shim(shim)
    assert not is_shim(sys.executable)
    assert script_of(shim).startswith(f'#!"{python}" -EP\n'.encode())
    prepend(script(tmp_path / "real/pip", 'echo "real $1"').parent)
    assert execute(sys.executable, "-EP", shim, "--version").out == "real --version\n"


def test_git_bash_gets_a_folder_without_a_colon():
    text = shims.SHELLS["bash"].script(PureWindowsPath("C:/Users/José N/shims"))
    shown = execute("bash", "-c", text + 'echo "${PATH%%:*}"', check=True)
    assert shown.out == "/c/Users/José N/shims\n"


@pytest.mark.parametrize(
    ("command", "guarded"),
    [
        ("-m pip install x", True),
        ("-mpip install x", True),
        ("-Im pip install x", True),
        ("-W ignore -Xdev -u -m pip.__main__ download x", True),
        ("--check-hash-based-pycs never -m pip install x", True),
        ("-m pip list", False),
        ("-c pass -m pip install x", False),
        ("tool.py -m pip install x", False),
        ("- -m pip install x", False),
        ("-m venv pip install", False),
        ("-W -m pip install x", False),
        ("-m", False),
        ("", False),
    ],
)
def test_which_uses_of_python_are_guarded(command, guarded):
    assert python.fetches("python", command.split()) is guarded


def test_python(venv, blocked, run):
    assert run("python", "-I", "-m", "pip", "install", "carrier").code == 1
    assert not blocked.downloads("stand-in")
    blocked.add_established("ordinary")
    run("python", "-m", "pip", "install", "ordinary", check=True)
    other = run("python", "-c", "import ordinary, sys; print(sys.prefix); sys.exit(5)")
    assert (other.code, other.out, other.err) == (5, f"{venv.path}\n", "")


def test_a_correction_lands_on_the_name():
    args = ["-I", "-m", "pip", "install", "-q", "stand-in"]
    plan = python.plan_for([sys.executable], this_process("python", args, {}))
    assert plan.request.arguments == {"stand-in": [5]}
