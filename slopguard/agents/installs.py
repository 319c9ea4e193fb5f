"""Finds the commands that fetch packages, with the files as they will be at that moment."""

from pathlib import Path
from typing import NamedTuple

from slopguard.agents.draft import Draft, locate
from slopguard.agents.guarded_commands import without_slopguard
from slopguard.commands import invocation, pip
from slopguard.commands.installs import Install, parse_argv
from slopguard.commands.operands import is_unknown
from slopguard.commands.programs import find_installer
from slopguard.commands.walker import Command

_PROJECT_WIDE = {
    "uv": ("sync", "lock"),
    "poetry": ("install", "sync", "update", "lock"),
    "pdm": ("install", "sync", "update", "lock"),
    "pipenv": ("install", "sync", "update", "lock"),
}


class Step(NamedTuple):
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


def find_step(command: Command, folder: Path | None, draft: Draft) -> Step | None:
    words = without_slopguard(command.words)
    if (started := find_installer(words)) is None:
        return None
    name, args = started[0], [word.text for word in started[1]]
    parsed = pip.parse(args) if name == "pip" else invocation.parse(name, args)
    if parsed is None or parsed.has("help"):
        return None
    for word in parsed.values("directory")[-1:]:
        folder = None if folder is None or is_unknown(word.text) else locate(folder, word.text)
    install = parse_argv(words, command.assignments)
    step = Step(install or Install(name, parsed.subcommand, words[0]), parsed, folder, draft.copy())
    return step if install or step.takes_project or step.is_uv_run else None
