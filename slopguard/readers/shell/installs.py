"""Which installer a command starts, and what it installs."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from slopguard.core.installers import (
    ANY_PROGRAM,
    CONSTRAINT_FILES,
    DOUBTFUL,
    DOUBTFUL_FILES,
    EDITABLES,
    INDEXES,
    INSTALLERS,
    PROGRAMS,
    REQUIREMENT_FILES,
    REQUIREMENTS,
    RESOLVER_OPTIONS,
    RESOLVER_VARIABLES,
    SOURCES,
    UNKNOWN,
    options_in_variables,
)
from slopguard.readers import manifests
from slopguard.readers.shell import invocation
from slopguard.readers.shell.invocation import GRAMMARS, Invocation, Word
from slopguard.readers.shell.lexer import Token

_VERSIONED_PROGRAM = re.compile(r"(pip|python|pypy|py)w?-?(?:[23][\d.]{0,6}[tx]?)?")
# pip${PY}, python3.$MINOR, uv$(EXE), pip%VERSION%
_VARIABLE_SUFFIX = re.compile(rf"({ANY_PROGRAM}|python)-?[\d.]{{0,6}}(?:[$%`]|\{{[{{\w]).*")
# $PIP, ${UV_BIN}, $(VENV_PIP), $(which pip3), %PYTHON%
_NAMED_VARIABLE = re.compile(
    rf"[$%{{`](?:.*[^a-z])?({ANY_PROGRAM}|sudo)[\d.]{{0,5}}"
    r"(?:_?(?:bin|cmd|command|exe|executable|path))?[ )}%`]{0,3}"
)

_UNKNOWN_PART = re.compile(
    r"[$`{}…]|\.\.\.|%[A-Za-z_]\w{0,80}%|%%?[a-z]$|<[A-Za-z.]|^[\[<]|^[\w.-]*\*"
)
_NAMED = re.compile(r"[A-Za-z0-9][\w.-]*+(?:\[[\w,. -]*+\])?")
_CARET_OR_TILDE = re.compile(r"[\^~]\d{1,9}(?:\.\d{1,9}){0,5}")
_VERSION = re.compile(r"v?\d[\w.*+!-]*")
_ARCHIVE = re.compile(r"\.(?:whl|zip|tar|tgz)\b")
_LIST_FILE = re.compile(r"\.(?:txt|in|pip|lock)$")
_SETTING = re.compile(
    r"\d[\d._-]*+[a-z]{0,2}$|[\w.-]++=(?!=)|.*\.(?:log|pem|crt|key|ini|cfg|toml)$"
)
_SECRET_OPTION = re.compile(r"--(?!no-).*(?:token|key|secret|password|auth|credentials?)")

VARIABLES = tuple(
    dict.fromkeys(
        variable
        for grammar in GRAMMARS.values()
        for variable in (*grammar.variables, *grammar.project_variables, *RESOLVER_VARIABLES)
    )
)
"""The environment variables that bear on what a command installs."""

_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*(?:@.*)?")
_INDEX_NAME = re.compile(r"[\w.-]+=")
# A variable is read again for every command after it, so a huge one is cut short.
_MAX_SETTING, _MAX_VALUES = 4096, 32
STANDARD_INPUT = ("-", "/dev/stdin")
_PIP_ROLES = {*GRAMMARS["pip"].values.values(), REQUIREMENTS, UNKNOWN, DOUBTFUL, DOUBTFUL_FILES}

_Found = list[tuple[str, Token]]
"""Words, each with the field of `Install` that it belongs in."""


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
    doubtful: tuple[Token, ...] = ()
    """Requirements, unless they are the values of options that we do not know."""
    doubtful_files: tuple[Token, ...] = ()
    needs_doubtful: bool = False
    """Without its one doubtful word, the command would have nothing to install."""
    no_index: bool = False
    options: tuple[str, ...] = ()
    """Its installer, and the resolver's options among its variables and flags."""
    folder: str | None = ""
    """Where it runs, from where the text starts. None if that cannot be told."""
    too_complex: bool = False
    """Stands for text at `program` that is nested too deeply to read."""


def parse_argv(
    words: Sequence[str | Token], environment: Mapping[str, Token] | None = None
) -> Install | None:
    """One command without wrappers. Plain strings are placed as if joined by spaces."""
    tokens = as_tokens(words)
    started = find_installer(tokens)
    if started is None:
        return None
    name, args = started
    ways = invocation.readings(name, [arg.text for arg in args])
    commands = filter(None, (invocation.parse_any(name, each) for each in ways))
    read = [(each, named) for each in commands if (named := _words_of(each, args)) is not None]
    if not read:
        return None
    command, found = read[0]
    installer = PROGRAMS[name]
    if len(read) > 1 or command.doubtful:
        found = _merge_readings([named for _, named in read], args)
    if command.subcommand == "run" and not found:
        return None
    found += _variable_values(installer.name, environment or {})
    no_index = all(each.has("no-index") for each, _ in read)
    install = Install(installer.name, command.subcommand, tokens[0], no_index=no_index)
    variables = {name: value.text for name, value in (environment or {}).items()}
    install = install._replace(options=resolver_options(installer.name, command, variables))
    if folders := command.values("directory"):
        folder = folders[-1].text
        install = install._replace(folder=None if is_unknown(folder) else folder)
    roles = [role for role, _ in found if role not in (INDEXES, SOURCES, CONSTRAINT_FILES)]
    takes_all = command.subcommand in installer.whole_project or command.has("all", "group")
    return _filled(install._replace(needs_doubtful=roles == [DOUBTFUL] and not takes_all), found)


def _words_of(command: Invocation, args: Sequence[Token]) -> _Found | None:
    """None if the command installs nothing."""
    installer = command.installer
    required = GRAMMARS[installer].required_option
    if command.has("help") or (command.has("version") and installer != "pipx"):
        return None
    if command.subcommand not in INSTALLERS[installer].installs:
        return None
    if required and not command.has(required):
        return None
    doubtful = [(DOUBTFUL, token_of(word, args)) for word in command.doubtful]
    return _operands(command, args) + _option_values(command, args) + doubtful


def _operands(command: Invocation, args: Sequence[Token]) -> _Found:
    role = GRAMMARS[command.installer].operands.get(command.subcommand, "")
    words = command.operands if role else ()
    if command.subcommand == "inject":  # The first names the environment.
        words = words[1:]
    if command.has(*GRAMMARS[command.installer].not_from_index):
        return []
    if command.program and (command.installer == "pipx" or command.subcommand == "tool run"):
        text = command.program.text
        if not _INTERPRETER.fullmatch(text) and not text.endswith(".py"):
            role, words = REQUIREMENTS, (command.program,)
    return [(role, token_of(word, args)) for word in words]


def _option_values(command: Invocation, args: Sequence[Token]) -> _Found:
    installer = command.installer
    found: _Found = []
    for option in command.options:
        if option.value is None:
            continue
        value = token_of(option.value, args)
        if option.name in ("pip-args", "extra-pip-args"):
            if inner := parse_argv(["pip", "install", *value.split()]):
                for role in _PIP_ROLES:
                    found += [(role, token) for token in getattr(inner, role)]
        elif role := GRAMMARS[installer].values.get(option.name, ""):
            if installer == "uv" and option.name.startswith("with"):
                found += [(role, part) for part in _split_list(value)]
            else:
                found.append((role, value))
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


def _merge_readings(readings: list[_Found], args: Sequence[Token]) -> _Found:
    """What all readings of the unknown options agree on, and the rest as doubtful."""
    keyed = [{(role, word.start, word.text): word for role, word in each} for each in readings]
    options = {after.start: before.text for before, after in pairwise(args)}
    merged: dict[tuple[str, int, str], Token] = {}
    for key, word in {key: word for each in keyed for key, word in each.items()}.items():
        role, start, text = key
        if role != DOUBTFUL and all(key in each for each in keyed):
            merged[key] = word
        elif role in (REQUIREMENT_FILES, DOUBTFUL_FILES):
            merged[DOUBTFUL_FILES, start, text] = word
        elif role in (REQUIREMENTS, DOUBTFUL, UNKNOWN) or (role == EDITABLES and start in options):
            merged[role_by_look(text, options.get(start, "")), start, text] = word
    return [(role, word) for (role, _, text), word in merged.items() if role and text]


def _variable_values(installer: str, environment: Mapping[str, Token]) -> _Found:
    found: _Found = []
    for variable, role in GRAMMARS[installer].variables.items():
        if variable in environment:
            words = environment[variable].cut(0, _MAX_SETTING).split()
            found += [(role, word) for word in words[:_MAX_VALUES]]
    return found


def _filled(install: Install, found: _Found) -> Install:
    fields: dict[str, list[Token]] = {}
    after_operator = False
    for role, word in found:
        # The pieces of an unquoted `name >= 1.0`.
        is_version = word.text.lstrip("<")[:1] in ("", ">", "=", "!")
        if after_operator and word.text[:1].isdigit():
            is_version = True
        after_operator = word.text in ("==", ">=", "<=", "~=", "!=")
        if role == REQUIREMENTS and (is_version or after_operator):
            continue
        if word.text:
            role, word = _classify(install.installer, role, word)
            fields.setdefault(role, []).append(word)
    filled = {role: tuple(words) for role, words in fields.items()}
    return install._replace(**filled)  # type: ignore[arg-type]


def _classify(installer: str, role: str, word: Token) -> tuple[str, Token]:
    if role == INDEXES:
        if installer == "pipenv" and "/" not in word.text:
            return SOURCES, word
        named = _INDEX_NAME.match(word.text)
        return role, word.cut(named.end()) if named else word
    if role in (REQUIREMENTS, DOUBTFUL):
        requirement = _as_requirement(word, installer)
        return (role, requirement) if requirement else (UNKNOWN, word)
    if role != SOURCES and (is_unknown(word.text) or word.text in STANDARD_INPUT):
        return UNKNOWN, word
    return role, word


def _as_requirement(word: Token, installer: str) -> Token | None:
    """None if the name cannot be told. The name keeps its place; a rewritten version does not."""
    named = _NAMED.match(word.text)
    if named is None:
        return None if is_unknown(word.text) else word
    name, rest = word.cut(0, named.end()), word.text[named.end() :].strip()
    if is_unknown(word.text):
        only_version = rest.startswith(("==", ">", "<=", "~=", "!=", "[", ";", "^"))
        if installer != "pip" and rest.startswith("@$"):
            only_version = True
        return name if only_version and not name.text.endswith("...") else None
    marks = GRAMMARS[installer].version_marks
    if not rest.startswith(marks) or rest.startswith(("==", "~=")) or "/" in rest or "\\" in rest:
        return word
    specifier = _specifier(rest.lstrip("@:= "))
    return Token(name.text + specifier, [*name.offsets, *[word.end - 1] * len(specifier)])


def _specifier(constraint: str) -> str:
    """A constraint such as Poetry's `^1.2` as pip would write it. Empty if it cannot be."""
    if "|" in constraint:
        return ""
    if constraint.startswith((">", "<", "!=", "~=")):
        return constraint
    if _CARET_OR_TILDE.fullmatch(constraint):
        return manifests.poetry.to_specifier(constraint)
    return f"=={constraint}" if _VERSION.fullmatch(constraint) else ""


def program_name(text: str) -> str:
    """`pip` for `/usr/bin/pip3.12`, `Scripts\\PIP.EXE` and `$PIP`."""
    name = text[-200:].lstrip("@").lower().replace("\\", "/").rpartition("/")[2]
    if name.endswith((".exe", ".cmd", ".bat", ".pyz")):
        name = name[:-4]
    match = _VERSIONED_PROGRAM.fullmatch(name) or _NAMED_VARIABLE.fullmatch(name)
    if match := match or _VARIABLE_SUFFIX.fullmatch(name):
        return "python" if match[1] in ("py", "pypy") else match[1]
    return name


def find_installer(words: Sequence[Token]) -> tuple[str, Sequence[Token]] | None:
    """The installer that these words start, and its arguments."""
    if not words:
        return None
    name = program_name(words[0].text)
    if name in PROGRAMS:
        return name, words[1:]
    if (
        name in ("python", "ipython")
        or name.startswith(("$", "{", "%", "`", "<"))
        or name.endswith(("}", ")"))
    ):
        return _find_module(words)
    return None


def _find_module(words: Sequence[Token]) -> tuple[str, Sequence[Token]] | None:
    """The installer that Python runs, with `-m` or as a script."""
    position = 1
    while position < len(words):
        text = words[position].text
        position += 1
        if not text.startswith("-"):
            name = program_name(text)
            is_script = name in PROGRAMS and (name != text or "/" in text)
            return (name, words[position:]) if is_script else None
        option = text[1:].lstrip("bBdEiIOPqRsSuvx")
        if option.startswith("m"):
            module = option[1:]
            if not module and position < len(words):
                module, position = words[position].text, position + 1
            module = program_name(module.removesuffix(".__main__").removesuffix("._internal"))
            return (module, words[position:]) if module in PROGRAMS else None
        if option.startswith("c") or text == "-":
            return None
        if option in ("W", "X", "-check-hash-based-pycs"):  # These take a value.
            position += 1
    return None


def arguments_to(program: str, words: Sequence[Token]) -> Sequence[Token] | None:
    """Its arguments, if the words start this Python program by name or with `-m`."""
    name = program_name(words[0].text) if words else ""
    if name.replace("_", "-") == program:
        return words[1:]
    if name == "python" or name.startswith(("$", "`")):
        for position, word in enumerate(words[1:6], 1):
            module = word.text.removeprefix("-m").removesuffix(".__main__")
            is_run = word.text.startswith("-m") or words[position - 1].text.endswith("m")
            if program_name(module).replace("_", "-") == program and (is_run or "/" in module):
                return words[position + 1 :]
    return None


def without_slopguard(words: Sequence[Token]) -> Sequence[Token]:
    """`pip install x` for `slopguard pip install x`."""
    inner = arguments_to("slopguard", words)
    return inner if inner and find_installer(inner) else words


def role_by_look(text: str, option: str) -> str:
    """What the word after an unknown option is, if it is not that option's value.

    Empty if it can be no package. A secret must not be looked up as a name.
    """
    if _SECRET_OPTION.fullmatch(option) or is_unknown(text):
        return UNKNOWN
    if text.startswith(("http://", "https://")) and not _ARCHIVE.search(text):
        return UNKNOWN
    if _LIST_FILE.search(text):
        return DOUBTFUL_FILES
    return "" if _SETTING.match(text) else DOUBTFUL


def is_unknown(text: str) -> bool:
    """Whether it holds a variable, a substitution, a pattern or a placeholder."""
    return _UNKNOWN_PART.search(text) is not None


def resolver_options(
    installer: str,
    command: Invocation,
    variables: dict[str, str],
) -> tuple[str, ...]:
    options = [f"installer={installer}", *options_in_variables(installer, variables)]
    if command.subcommand.startswith(("pip ", "tool ")):
        options.append(f"subcommand={command.subcommand}")
    for option in command.options:
        value = option.value.text if option.value else ""
        if option.name == "pip-args":
            if inner := invocation.parse_pip(["install", *value.split()]):
                options += resolver_options("pip", inner, {})[1:]
        elif option.name == "allow-prereleases":
            named = (_NAMED.match(word.text) for word in command.operands)  # Only for these.
            options += (f"all-releases={each[0].partition('[')[0]}" for each in named if each)
        elif option.name in RESOLVER_OPTIONS and not is_unknown(value):
            options.append(f"{option.name}={value}")
    return tuple(options)


def as_tokens(words: Sequence[str | Token]) -> list[Token]:
    tokens, start = [], 0
    for word in words:
        tokens.append(Token.at(word, start) if isinstance(word, str) else word)
        start += len(tokens[-1].text) + 1
    return tokens


def token_of(word: Word, args: Sequence[Token]) -> Token:
    return args[word.position].cut(word.offset)
