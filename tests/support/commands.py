"""Runs real programs and holds what they printed."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from tests.support.tools import require


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    def __str__(self):
        return f"exit {self.code}\n--- stdout\n{self.out}--- stderr\n{self.err}"

    def found(self, level, rule=None):
        """How many headlines of this level are shown, with this rule if one is given."""
        entries = re.split(r"(?m)^(?=(?:block|warn|unverified)[\[:])", self.out + "\n" + self.err)
        entries = [each for each in entries if each.startswith((f"{level}[", f"{level}:"))]
        marks = (f"{level}[{rule}]", f"= {rule}: ")
        return sum(rule is None or any(mark in each for mark in marks) for each in entries)

    @property
    def json(self):
        assert self.out.startswith(("{", "[")), str(self)
        return json.loads(self.out)

    def package(self, name):
        packages = {package["name"]: package for package in self.json["packages"]}
        assert name in packages, str(self)
        return packages[name]

    def rules(self, name):
        return {finding["rule"] for finding in self.package(name)["findings"]}


def execute(*command, stdin="", cwd=None, env=None, check=False, timeout=180):
    """`env` is laid over the test's environment; None as a value removes the variable."""
    merged = {**os.environ, **(env or {})}
    done = subprocess.run(
        list(map(str, command)),
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        cwd=cwd,
        env={key: str(value) for key, value in merged.items() if value is not None},
        capture_output=True,
        timeout=timeout,
    )
    result = Result(done.returncode, _text(done.stdout), _text(done.stderr))
    assert not (check and result.code), str(result)
    return result


def slopguard(*arguments, **options):
    # -P leaves the working folder off sys.path, as the installed script does.
    return execute(sys.executable, "-P", "-m", "slopguard", *arguments, **options)


def at_terminal(*arguments, typed="", env=None):
    """The exit code, and all that the terminal showed."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    command = [sys.executable, "-P", "-m", "slopguard", *arguments]
    environ = os.environ | {key: str(value) for key, value in (env or {}).items()}
    shown = b""
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environ
    ) as child:
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # How Linux says that the other side has closed.
            pass
    os.close(ours)
    return child.returncode, shown.decode()


def git(*arguments, check=True, **options):
    return execute(require("git"), *arguments, check=check, **options)


def _text(data):
    return data.decode(errors="replace").replace(os.linesep, "\n")
