"""Finds the commands that fetch packages, with the files as they will be at that moment."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.tree.draft import Draft, locate
from slopguard.readers.shell import invocation, pip
from slopguard.readers.shell.installs import Install, parse_argv
from slopguard.readers.shell.operands import is_unknown
from slopguard.readers.shell.programs import find_installer, program_name, without_slopguard
from slopguard.readers.shell.tokens import Token
from slopguard.readers.shell.walker import Command

_PROJECT_WIDE = {
    "uv": ("sync", "lock"),
    "poetry": ("install", "sync", "update", "lock"),
    "pdm": ("install", "sync", "update", "lock"),
    "pipenv": ("install", "sync", "update", "lock"),
}


class InstallStep(NamedTuple):
    install: Install
    parsed: pip.PipCommand | invocation.Invocation
    folder: Path | None
    draft: Draft

    @property
    def names_something(self) -> bool:
        install = self.install
        return bool(install.requirements or install.requirement_files or install.editables)

    @property
    def takes_project(self) -> bool:
        wide = _PROJECT_WIDE.get(self.install.installer, ())
        return self.install.subcommand in wide and not self.names_something

    @property
    def is_uv_run(self) -> bool:
        return (self.install.installer, self.install.subcommand) == ("uv", "run")

    def values(self, *options: str) -> list[str]:
        return [word.text for word in self.parsed.values(*options)]


def _as_installer(words: Sequence[Token]) -> Sequence[Token]:
    """`uv pip sync` takes the same files and index options as `pip-sync`."""
    if not words or program_name(words[0].text) != "pip-sync":
        return words
    named = any(word.text.endswith((".txt", ".in")) for word in words[1:])
    texts = ["uv", "pip", "sync"] + ["requirements.txt"] * (not named)
    return [*(Token.at(text, words[0].start) for text in texts), *words[1:]]


def find_step(command: Command, folder: Path | None, draft: Draft) -> InstallStep | None:
    words = _as_installer(without_slopguard(command.words))
    if (started := find_installer(words)) is None:
        return None
    name, args = started[0], [word.text for word in started[1]]
    parsed = pip.parse(args) if name == "pip" else invocation.parse(name, args)
    if parsed is None or parsed.has("help"):
        return None
    for word in parsed.values("directory")[-1:]:
        folder = None if folder is None or is_unknown(word.text) else locate(folder, word.text)
    install = parse_argv(words, command.assignments)
    step = InstallStep(
        install or Install(name, parsed.subcommand, words[0]), parsed, folder, draft.copy()
    )
    return step if install or step.takes_project or step.is_uv_run else None
