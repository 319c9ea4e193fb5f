"""Finds the commands and the installs in shell text. Positions are offsets into that text."""

import re

from slopguard.readers.shell.installs import STANDARD_INPUT, Install, parse_argv, program_name
from slopguard.readers.shell.lexer import MAX_LENGTH, Dialect, Token
from slopguard.readers.shell.walker import Command, Walker, enter

# A shell's prompt, or the mark of a notebook's `!pip` or `%pip`.
_PROMPT = (
    r"(?m)^[ \t]*+(?:\([\w .-]{1,40}\) ?)?"
    r"(?:[\w.-]{1,40}@[\w.:~/ -]{1,100}[$#] |(?:PS ?)?[A-Z]:\\[^>\n]{0,100}>"
    r"|PS>|>{1,3} |[$%\u276f] )"
    r"|(?:^|(?<=[;&|]))[ \t]*+[!%](?=\S)(?!\w++%)"
)


def find_commands(text: str, dialect: Dialect = "posix", *, prose: bool = False) -> list[Command]:
    """Every simple command that may run, without its wrappers."""
    if len(text) > MAX_LENGTH:
        return [Command([Token.at(text[0])], {}, too_complex=True)]
    if prose:
        text = re.sub(_PROMPT, lambda prompt: " " * len(prompt[0]), text)  # So that offsets hold.
    walker = Walker(len(text), prose)
    walker.read(Token.at(text), dialect)
    return walker.commands


def find_installs(text: str, dialect: Dialect = "posix", *, prose: bool = False) -> list[Install]:
    """`prose` is for documents. It overlooks some commands, so never use it on what will be run."""
    installs = []
    written = _WrittenFiles()
    for command in find_commands(text, dialect, prose=prose):
        written.note(command)
        if command.too_complex:
            word = command.words[0]
            installs.append(Install("", "", word, unknown=(word,), too_complex=True))
        elif install := parse_argv(command.words, command.assignments):
            install = install._replace(folder=enter(command.folder, install.folder))
            installs.append(written.read_into(install, command.stdin))
    return installs


class _WrittenFiles:
    """The requirements files that the text itself writes."""

    def __init__(self) -> None:
        self._texts: dict[str, list[Token]] = {}

    def note(self, command: Command) -> None:
        """Nothing is forgotten when a file is overwritten, since that may be on another branch."""
        if command.output is None:
            return
        targets = [target for operator, target in command.redirections if ">" in operator]
        if program_name(command.words[0].text) == "tee":
            targets += command.words[1:]
        for target in targets:
            self._texts.setdefault(_path(command.folder, target), []).append(command.output)

    def read_into(self, install: Install, stdin: Token | None) -> Install:
        """Adds the lines of its files. Each text is taken once, which also ends a cycle."""
        files = [*install.requirement_files, *install.constraint_files, *install.unknown]
        files += install.doubtful_files
        texts = [stdin] if stdin and any(file.text in STANDARD_INPUT for file in files) else []
        words: list[Token] = []
        while files or texts:
            if not texts:
                texts = self._texts.pop(_path(install.folder, files.pop()), [])
                continue
            arguments = [word for text in texts for word in _as_arguments(text)]
            words, texts = words + arguments, []
            if nested := parse_argv(["pip", "install", *arguments]):
                files += nested.requirement_files
        listed = parse_argv(["pip", "install", *words]) if words else None
        if listed is None:
            return install
        return install._replace(
            requirements=install.requirements + listed.requirements,
            doubtful=install.doubtful + listed.doubtful,
            editables=install.editables + listed.editables,
            requirement_files=install.requirement_files + listed.requirement_files,
            indexes=install.indexes + listed.indexes,
            no_index=install.no_index or listed.no_index,
        )


def _path(folder: str | None, file: Token) -> str:
    """A name such as `$TMP/r.txt` is matched as it is written."""
    return enter(folder, file.text) or file.text


def _as_arguments(text: Token) -> list[Token]:
    """The lines of a requirements file, as pip's command line would give them."""
    arguments: list[Token] = []
    for line in text.split("\n"):
        content = f" {line.text}".partition(" #")[0][1:].rstrip(" \t\\")
        if content.lstrip().startswith("-"):
            words = line.cut(0, len(content)).split()
            arguments += [] if words[0].text.startswith("--hash") else words
        elif content := content.partition(" --")[0].rstrip():
            arguments.append(line.cut(len(content) - len(content.lstrip()), len(content)))
    return arguments
