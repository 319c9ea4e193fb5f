"""What one command installs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slopguard.readers.shell import invocation, pip
from slopguard.readers.shell.operands import as_requirement, is_unknown
from slopguard.readers.shell.options import Word
from slopguard.readers.shell.programs import find_installer
from slopguard.readers.shell.tokens import Token


class Install(NamedTuple):
    installer: str
    subcommand: str
    program: Token
    """The command's first word."""
    requirements: tuple[Token, ...] = ()
    """Requirements, paths and addresses, as pip would be given them."""
    editables: tuple[Token, ...] = ()
    requirement_files: tuple[Token, ...] = ()
    constraint_files: tuple[Token, ...] = ()
    indexes: tuple[Token, ...] = ()
    """Addresses, `--find-links` among them. They may hold variables."""
    sources: tuple[Token, ...] = ()
    """Indexes given by the name that they have in the project's settings."""
    unknown: tuple[Token, ...] = ()
    """Words that may name a package or a file, but which one cannot be told."""
    no_index: bool = False
    folder: str | None = ""
    """Where it runs, from where the text starts. None if that cannot be told."""
    too_complex: bool = False
    """Stands for text at `program` that is nested too deeply to read."""


_PIP_ROLES = {
    "requirement": "requirement_files",
    "requirements-from-script": "requirement_files",
    "constraint": "constraint_files",
    "build-constraint": "constraint_files",
    "editable": "editables",
} | dict.fromkeys(pip.INDEX_OPTIONS, "indexes")
_ROLES = {
    "pip": _PIP_ROLES,
    "uv": {
        **dict.fromkeys(("with", "from", "with-executables-from"), "requirements"),
        **dict.fromkeys(("editable", "with-editable"), "editables"),
        **dict.fromkeys(("requirements", "with-requirements"), "requirement_files"),
        **dict.fromkeys(("constraints", "build-constraints", "overrides"), "constraint_files"),
        **dict.fromkeys((*pip.INDEX_OPTIONS, "index", "default-index"), "indexes"),
    },
    "pipx": {
        **dict.fromkeys(("spec", "preinstall", "with"), "requirements"),
        "requirement": "requirement_files",
        "index-url": "indexes",
    },
    "poetry": {"source": "sources"},
    "pdm": {"editable": "editables", "override": "constraint_files"},
    "pipenv": {
        **dict.fromkeys(("index", "extra-index-url", "pypi-mirror"), "indexes"),
        "requirements": "requirement_files",
        "editable": "editables",
    },
}
# The subcommands that install, and what their operands are. "" is for those that name nothing new.
_NAMES, _FILES = "requirements", "requirement_files"
_OPERANDS = {
    "uv": {
        **dict.fromkeys(("pip install", "add", "tool install", "tool upgrade"), _NAMES),
        **dict.fromkeys(("pip sync", "pip compile"), _FILES),
        **dict.fromkeys(("run", "tool run", "sync", "lock"), ""),
    },
    "pipx": {"install": _NAMES, "inject": _NAMES, "run": ""},
    "poetry": {"add": _NAMES, "self add": _NAMES, "install": "", "sync": "", "update": ""},
    "pdm": {"add": _NAMES, "self add": _NAMES, "install": "", "sync": "", "update": ""},
    "pipenv": {"install": _NAMES},
}
_PIP_VARIABLES = {
    **dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"), "indexes"),
    "PIP_REQUIREMENT": "requirement_files",
    "PIP_CONSTRAINT": "constraint_files",
}
_UV_VARIABLES = dict.fromkeys(
    ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
    "indexes",
) | {"UV_CONSTRAINT": "constraint_files"}
_VARIABLES = {"pip": _PIP_VARIABLES, "pipx": _PIP_VARIABLES, "uv": _UV_VARIABLES}
VARIABLES = (*_PIP_VARIABLES, *_UV_VARIABLES)

_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*(?:@.*)?")
_INDEX_NAME = re.compile(r"[\w.-]+=")
# One long setting is read again for every command after it.
_MAX_SETTING, _MAX_VALUES = 4096, 32
_STANDARD_INPUT = ("-", "/dev/stdin")

_Found = list[tuple[str, Token]]


def parse_argv(
    words: Sequence[str | Token], environment: Mapping[str, Token] | None = None
) -> Install | None:
    """One command without wrappers. Plain strings are placed as if joined by spaces."""
    tokens = as_tokens(words)
    started = find_installer(tokens)
    if started is None:
        return None
    installer, args = started
    texts = [arg.text for arg in args]
    command = pip.parse(texts) if installer == "pip" else invocation.parse(installer, texts)
    if command is None or command.has("help") or (command.has("version") and installer != "pipx"):
        return None
    if isinstance(command, pip.PipCommand):
        found = [(_NAMES, _token(args, word)) for word in command.requirements]
    elif command.subcommand in _OPERANDS[installer := command.installer]:
        found = _operands(command, args)
    else:
        return None
    found += _option_values(installer, command, args)
    found += [("unknown", _token(args, word)) for word in command.doubtful]
    if command.subcommand == "run" and not found:
        return None
    for variable, role in _VARIABLES.get(installer, {}).items():
        if environment and variable in environment:
            found += [
                (role, value)
                for value in environment[variable].cut(0, _MAX_SETTING).split()[:_MAX_VALUES]
            ]
    folders = command.values("directory")
    folder = folders[-1].text if folders else ""
    install = Install(installer, command.subcommand, tokens[0], no_index=command.has("no-index"))
    return _filled(install._replace(folder=None if is_unknown(folder) else folder), found)


def as_tokens(words: Sequence[str | Token]) -> list[Token]:
    tokens, start = [], 0
    for word in words:
        tokens.append(Token.at(word, start) if isinstance(word, str) else word)
        start += len(tokens[-1].text) + 1
    return tokens


def _token(args: Sequence[Token], word: Word) -> Token:
    return args[word.position].cut(word.offset)


def _operands(command: invocation.Invocation, args: Sequence[Token]) -> _Found:
    role = _OPERANDS[command.installer][command.subcommand]
    words = command.operands[command.subcommand == "inject" :] if role else ()
    if command.has("from", "spec", "path"):
        return []
    if command.program and (command.installer == "pipx" or command.subcommand == "tool run"):
        text = command.program.text
        if not _INTERPRETER.fullmatch(text) and not text.endswith(".py"):
            role, words = _NAMES, (command.program,)
    return [(role, _token(args, word)) for word in words]


def _option_values(
    installer: str, command: pip.PipCommand | invocation.Invocation, args: Sequence[Token]
) -> _Found:
    found: _Found = []
    for option in command.options:
        if option.value is None:
            continue
        value = _token(args, option.value)
        if option.name in ("pip-args", "extra-pip-args"):
            if inner := parse_argv(["pip", "install", *value.split()]):
                for role in {*_PIP_ROLES.values(), _NAMES, "unknown"}:
                    found += [(role, token) for token in getattr(inner, role)]
        elif role := _ROLES[installer].get(option.name, ""):
            listed = installer == "uv" and option.name.startswith("with")
            found += [(role, part) for part in (_split_list(value) if listed else [value])]
    return found


def _split_list(value: Token) -> list[Token]:
    """`a,b[x,y]>=1,<2` is two requirements."""
    parts, start, in_extras = [], 0, False
    for mark in re.finditer(r"[\[\]]|,(?= ?[\w$.])", value.text):
        if mark[0] != ",":
            in_extras = mark[0] == "["
        elif not in_extras:
            parts.append(value.cut(start, mark.start()))
            start = mark.end() + value.text.startswith(" ", mark.end())
    return [*parts, value.cut(start)]


def _filled(install: Install, found: _Found) -> Install:
    fields: dict[str, list[Token]] = {}
    after_operator = False
    for role, word in found:
        # The pieces of an unquoted `name >= 1.0`.
        is_version = word.text.lstrip("<")[:1] in ("", ">", "=", "!")
        is_version |= after_operator and word.text[:1].isdigit()
        after_operator = word.text in ("==", ">=", "<=", "~=", "!=")
        if role == _NAMES and (is_version or after_operator):
            continue
        if word.text:
            role, word = _classify(install.installer, role, word)
            fields.setdefault(role, []).append(word)
    filled = {role: tuple(words) for role, words in fields.items()}
    return install._replace(**filled)  # type: ignore[arg-type]


def _classify(installer: str, role: str, word: Token) -> tuple[str, Token]:
    if role == "indexes":
        if installer == "pipenv" and "/" not in word.text:
            return "sources", word
        named = _INDEX_NAME.match(word.text)
        return role, word.cut(named.end()) if named else word
    if role == _NAMES:
        requirement = as_requirement(word, installer)
        return (role, requirement) if requirement else ("unknown", word)
    if role != "sources" and (is_unknown(word.text) or word.text in _STANDARD_INPUT):
        return "unknown", word
    return role, word
