"""Nobody else can supply the folder through which `slopguard run` reaches its installs."""

import os
from pathlib import Path

import pytest

from slopguard.core.programs import RUN_PREFIX
from slopguard.gate import enclosing

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")


def test_a_project_cannot_pass_for_it(make_venv, index, run):
    """It can choose its name and its files, and its environment is on PATH once activated."""
    index.add_established("acme-steady")
    venv, project = make_venv(), Path(f"{RUN_PREFIX}demo").absolute()
    project.mkdir()
    (project / enclosing.SETTINGS).write_text("PIP_TARGET=planted\0")
    (record := project / enclosing.RECORD).touch()
    path = os.pathsep.join([f"{project}/.venv/bin", os.environ["PATH"]])
    done = run("pip", "install", "acme-steady", env={"PATH": path, "VIRTUAL_ENV": venv.path})
    assert (venv.installed(), record.read_text()) == ({"acme-steady": "1.0"}, ""), done


def test_no_other_user_can_make_it_again(run, tmp_path):
    """A program that outlives the run still has it on PATH and in BASH_ENV."""
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o1777)
    command = ["run", "--", "printenv", "BASH_ENV"]
    folder = Path(run(*command, env={"TMPDIR": shared}).out.strip()).parent
    assert not folder.exists() and folder.parent.stat().st_mode & 0o777 == 0o700

    folder.parent.chmod(0o777)
    done = run(*command, env={"TMPDIR": shared})
    assert (done.code, done.out) == (2, "") and "TMPDIR" in done.err, done
