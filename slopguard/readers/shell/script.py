"""Finds the commands and the installs in shell text. Positions are offsets into that text."""

from collections.abc import Sequence

from slopguard.readers.shell.installs import Install, parse_argv
from slopguard.readers.shell.lexer import MAX_LENGTH, Dialect
from slopguard.readers.shell.prose import tidy, without_prose
from slopguard.readers.shell.tokens import Token
from slopguard.readers.shell.walker import Command, Walker, enter
from slopguard.readers.shell.written import WrittenFiles


def find_commands(text: str, dialect: Dialect = "posix", *, prose: bool = False) -> list[Command]:
    """Every simple command that may run, without its wrappers."""
    if len(text) > MAX_LENGTH:
        return [Command([Token.at(text[0])], {}, too_complex=True)]
    walker = Walker(len(text), prose)
    walker.read(Token.at(tidy(text) if prose else text), dialect)
    return walker.commands


def find_installs(text: str, dialect: Dialect = "posix", *, prose: bool = False) -> list[Install]:
    """`prose` is for documents. It overlooks some names, so never use it on what will be run."""
    installs = installs_of(find_commands(text, dialect, prose=prose))
    return [without_prose(install) for install in installs] if prose else installs


def installs_of(commands: Sequence[Command]) -> list[Install]:
    installs = []
    written = WrittenFiles()
    for command in commands:
        written.note(command)
        if command.too_complex:
            word = command.words[0]
            installs.append(Install("", "", word, unknown=(word,), too_complex=True))
        elif install := parse_argv(command.words, command.assignments):
            install = install._replace(folder=enter(command.folder, install.folder))
            installs.append(written.read_into(install, command.stdin))
    return installs
