import shutil

import pytest

from tests.support.commands import git
from tests.support.isolation import CHECKOUT


@pytest.fixture(scope="session")
def source_repository(tmp_path_factory):
    """What a user would clone, uncommitted changes included."""
    path = tmp_path_factory.mktemp("source") / "slopguard"
    skipped = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__")
    shutil.copytree(CHECKOUT, path, ignore=skipped)
    git("init", cwd=path)
    git("add", ".", cwd=path)
    git("commit", "-m", "Snapshot", cwd=path)
    return path


class Repository:
    def __init__(self, path):
        self.path = path
        git("init", path)

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text, encoding="utf-8")

    def stage(self, files):
        self.write(files)
        git("--literal-pathspecs", "add", "--", *files, cwd=self.path)

    def commit(self, *options, env=None):
        return git("commit", "-m", "Change", *options, cwd=self.path, env=env, check=False)

    def commit_unchecked(self, files):
        self.stage(files)
        assert self.commit("--no-verify").code == 0


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)
