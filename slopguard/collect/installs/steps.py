"""Finds the shell commands that fetch packages, with the files as they will be at that moment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.installs.call import NOWHERE, Call
from slopguard.collect.tree.draft import Draft
from slopguard.collect.tree.files import Files
from slopguard.core.installers import PROGRAMS
from slopguard.readers.shell import invocation, pip
from slopguard.readers.shell.installs import parse_argv
from slopguard.readers.shell.programs import find_installer, program_name
from slopguard.readers.shell.tokens import Token
from slopguard.readers.shell.walker import Command


class InstallStep(NamedTuple):
    call: Call
    is_install: bool
    """False for one that seldom fetches anything, such as a plain `uv run`."""


def find_step(
    command: Command, folder: Path | None, draft: Draft, environ: Mapping[str, str]
) -> InstallStep | None:
    words = _as_installer(command.words)
    if (started := find_installer(words)) is None:
        return None
    name, args = started[0], [word.text for word in started[1]]
    parsed = pip.parse(args) if name == "pip" else invocation.parse(name, args)
    if parsed is None or parsed.has("help"):
        return None
    installer, subcommand = PROGRAMS[name], parsed.subcommand
    is_install = parse_argv(words) is not None or subcommand in installer.whole_project
    if not (is_install or subcommand in installer.may_fetch):
        return None
    call = Call(
        name,
        args,
        folder or NOWHERE,
        {**environ, **{name: value.text for name, value in command.assignments.items()}},
        Files(draft=draft.copy()),
        program=words[0].text,
        is_shell_text=True,
        stdin=lambda: command.stdin.text.encode(errors="replace") if command.stdin else None,
    )
    return InstallStep(call, is_install)


def _as_installer(words: Sequence[Token]) -> Sequence[Token]:
    """`uv pip sync` takes the same files and index options as `pip-sync`."""
    if not words or program_name(words[0].text) != "pip-sync":
        return words
    texts = ["uv", "pip", "sync"]
    if not any(word.text.endswith((".txt", ".in")) for word in words[1:]):
        texts.append("requirements.txt")
    return [*(Token.at(text, words[0].start) for text in texts), *words[1:]]
