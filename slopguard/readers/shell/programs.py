"""Tells which program a command starts, however it is spelt."""

import re
from collections.abc import Sequence

from slopguard.core.installers import ANY_PROGRAM, PROGRAMS
from slopguard.readers.shell.tokens import Token

_VERSIONED = re.compile(r"(pip|python|pypy|py)w?-?(?:[23][\d.]{0,6}[tx]?)?")
# pip${PY}, python3.$MINOR, uv$(EXE), pip%VERSION%
_VARIABLE_SUFFIX = re.compile(rf"({ANY_PROGRAM}|python)-?[\d.]{{0,6}}(?:[$%`]|\{{[{{\w]).*")
# $PIP, ${UV_BIN}, $(VENV_PIP), $(which pip3), %PYTHON%
_NAMED_VARIABLE = re.compile(
    rf"[$%{{`](?:.*[^a-z])?({ANY_PROGRAM}|sudo)[\d.]{{0,5}}"
    r"(?:_?(?:bin|cmd|command|exe|executable|path))?[ )}%`]{0,3}"
)


def program_name(text: str) -> str:
    """`pip` for `/usr/bin/pip3.12`, `Scripts\\PIP.EXE` and `$PIP`."""
    name = text[-200:].lstrip("@").lower().replace("\\", "/").rpartition("/")[2]
    if name.endswith((".exe", ".cmd", ".bat", ".pyz")):
        name = name[:-4]
    match = _VERSIONED.fullmatch(name) or _NAMED_VARIABLE.fullmatch(name)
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
