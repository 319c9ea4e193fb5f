import json

import pytest

from slopguard.cli.main import run
from tests.support.commands import Result, git


class Repository:
    def __init__(self, folder):
        self.folder = folder
        git("init", "-q", "-b", "main", cwd=folder)

    def write(self, files):
        """None as content removes the file."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files):
        self.write(files)
        git("add", "--all", "--force", cwd=self.folder)
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.test")
        git(*identity, "commit", "-q", "--allow-empty", "-m", "Change", cwd=self.folder)

    def branch_from(self, files):
        self.commit(files)
        git("checkout", "-q", "-b", "change", cwd=self.folder)


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


class Scan(Result):
    @property
    def flagged(self):
        return {each["name"] for each in self.json["packages"] if each["findings"]}

    @property
    def said(self):
        return json.dumps(self.json)


@pytest.fixture
def scan(index, capsys):
    """In this process, which saves an interpreter's start for each of many scans."""

    def scan(*arguments, format="json"):
        code = run(["scan", "--format", format, *map(str, arguments)])
        return Scan(code, *capsys.readouterr())

    return scan
