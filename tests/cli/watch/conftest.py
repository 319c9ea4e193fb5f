import os
import time

import pytest

from slopguard.cli.main import run
from tests.support.commands import Result, git
from tests.support.server import Response, Server


class Repository:
    def __init__(self, path):
        self.path = path
        self.address = path.as_uri()
        git("init", "-q", "-b", "main", path)

    def git(self, *arguments, **options):
        return git(*arguments, cwd=self.path, **options)

    def commit(self, files, *options, days_ago=0):
        write(self.path, files)
        when = f"{int(time.time()) - days_ago * 86_400} +0000"
        self.git("add", "-A")
        self.git("commit", "-qm", "Change", *options, env={"GIT_AUTHOR_DATE": when})
        return self


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return os.path.relpath(folder)


@pytest.fixture
def repository(tmp_path):
    return lambda name: Repository(tmp_path / name)


@pytest.fixture
def folder(tmp_path):
    def make(name, requirements, **more):
        files = {f"{key}.toml": text for key, text in more.items()}
        return write(tmp_path / name, {"requirements.txt": requirements, **files})

    return make


class Pass(Result):
    @property
    def changes(self):
        packages = self.json["packages"]
        return {each["name"]: each["change"] for each in packages if each["change"] != "unchanged"}


@pytest.fixture
def watch(index, capsys):
    """A run in this process, which spares the start-up of hundreds."""

    def one_pass(*arguments, format="json"):
        code = run(["watch", "--format", format, *map(str, arguments)])
        return Pass(code, *capsys.readouterr())

    return one_pass


@pytest.fixture
def chat():
    with Server(lambda request: server.answer(request)) as server:
        server.answer = lambda request: Response(200, "ok")
        server.address = f"{server.base}/services/hush-hush"
        yield server
