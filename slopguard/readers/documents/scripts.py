"""Files of shell commands: scripts, terminal sessions, Makefiles, justfiles and Dockerfiles."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Literal

from slopguard.core.installers import ANY_PROGRAM, PROGRAMS
from slopguard.readers.documents.install_lines import (
    INDEX_VARIABLE,
    INSTALLER,
    read_script,
    read_shebang,
)
from slopguard.readers.source import (
    UNKNOWN,
    Excerpt,
    Piece,
    Source,
    after,
    command_line,
    cut,
    lines_of,
    substitute,
)

_PROMPT = re.compile(
    r"[ \t]*+(?:\([\w. -]++\) *+)?(?:(?:\[[^\]\n]*+\]|[\w.-]++@[^\s$#]++|~[^\s$]*+ ?)[$#%] "
    r"|[$%\u276f\u279c] |(?:PS ?)?(?:[A-Za-z]:|\.\.\.)\\[^>\n]*+>|PS> ?|> (?=\w++ ))[ \t]*+"
)
_ROOT_PROMPT = re.compile(rf"# (?=(?:{ANY_PROGRAM}|python)[\d.]*+ )")
_NOTEBOOK_MARK = re.compile(r"[ \t]*+[!%](?=\w)")
_DIALECTS: dict[str, Literal["powershell", "cmd"]] = {
    **dict.fromkeys(("ps1", "psm1", "powershell", "pwsh", "ps", "ps1con"), "powershell"),
    **dict.fromkeys(("bat", "batch", "cmd", "dos", "doscon", "winbatch"), "cmd"),
}

_MAKE_LINE = r"((?:\\\n|[^\n])*+)"
# Spaces for the tab are an error to make, but are what a pasted Makefile has.
_MAKE_RECIPE = re.compile(rf"^(?:[ \t]++|[\w.-]++:[^;=\n]*+; *+)[@+ -]*+{_MAKE_LINE}", re.MULTILINE)
_MAKE_DEFINITION = re.compile(
    r"^(?:export ++)?(\w++)[ \t]*+[:?]*+=[ \t]*+((?:\\\n|[^\n#])*+)", re.M
)
_MAKE_VARIABLE = re.compile(r"\$\$|\$[({](\w++)[)}]|\$[@<^*]")
_MAKE_CONTINUATION = re.compile(r"\\\n\t?")
_PROGRAMS = {"python": "python", "python3": "python", **{name: name for name in PROGRAMS}}
_MAX_DEPTH = 3
_MAX_GROWTH = 20_000

_JUST_BODY = re.compile(r"^[ \t].*+(?:\n++[ \t].*+)*+", re.MULTILINE)
_JUST_LINE = re.compile(r"^[ \t]*+[@-]{0,2}+((?:\\\n|[^\n])++)", re.MULTILINE)
_JUST_ASSIGNMENT = re.compile(r"^(?:export ++)?([\w-]++) *+:= *+(.*+)", re.MULTILINE)
_JUST_STRING = re.compile(r"""(["'])((?:(?!\1).)*+)\1\s*+(?:#.*+)?""")
_BACKTICKS = re.compile(r"`([^`\n]++)`")
_JUST_FIELD = re.compile(r"\{\{ *+([^{}\n]*+)\}\}")
_MAX_JUST_VALUE = 500

_DOCKER_ESCAPE = re.compile(r"^# *+escape *+= *+`", re.IGNORECASE | re.MULTILINE)
_INSTRUCTION = re.compile(r"\s*+(?:onbuild\s++)?([a-z]++)\s++(?:--[a-z]++(?:=\S++)?\s++)*+", re.I)
_HERE = re.compile(r"""(?<!<)<<-?(["']?)([A-Za-z_]\w*+)\1""")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_EXEC_FORM = re.compile(r'\[\s*+"')
_DOCKER_VARIABLE = re.compile(r"""(?<!\S)(\w++)(?:=| ++)("[^"]*+"|'[^']*+'|\S*+)""")
_WHOLE_WORD_VARIABLE = re.compile(r'(?<![^\s"])\$\{?(\w++)\}?(?![^\s"])')
_MAX_DOCKER_VALUE = 2_000
_FED_TO_SHELL = re.compile(r"\s*+(?:(?:/\S*/)?(?:ba|z)?sh(?: -\w++)*+)?\s*+")


def read_shell(source: Source) -> None:
    read_shebang(source)
    read_script(source, dialect_of(source.path.lower().rpartition(".")[2]))


def dialect_of(name: str) -> Literal["posix", "powershell", "cmd"]:
    """From a file's suffix, a fence's label or a shell's name."""
    return _DIALECTS.get(name, "posix")


def without_prompts(source: Source, *, root_prompts: bool = False) -> Excerpt:
    """What was typed. Where any line has a prompt, the lines without one are output."""
    lines = list(lines_of(source))
    prompts = [_PROMPT.match(text) for text, _ in lines]
    if root_prompts and not any(prompts):
        prompts = [_ROOT_PROMPT.match(text) for text, _ in lines]
    session = any(prompts)
    typed: list[Piece] = []
    continued = False
    for line, prompt in zip(lines, prompts, strict=True):
        if continued:
            typed.append(after(line, 2) if line[0].startswith("> ") else line)
        elif marker := prompt or _NOTEBOOK_MARK.match(line[0]):
            typed.append(after(line, marker.end()))
        elif session:
            continue
        else:
            typed.append(line)
        continued = line[0].endswith(("\\\n", " `\n", " ^\n"))
    return Excerpt(source, typed)


def read_makefile(source: Source) -> None:
    text = source.text
    if not INSTALLER.search(text.lower()):
        return
    values = {
        found[1]: (found[2].rstrip(), found.start(2)) for found in _MAKE_DEFINITION.finditer(text)
    }
    for recipe in _MAKE_RECIPE.finditer(text):
        pieces = _expand_make((recipe[1], recipe.start(1)), values, 0, [_MAX_GROWTH])
        script = substitute(Excerpt(source, pieces), _MAKE_CONTINUATION, " ")
        read_script(script, into=source)


def _expand_make(
    piece: Piece, values: Mapping[str, Piece], depth: int, room: list[int]
) -> list[Piece]:
    text, start = piece
    pieces: list[Piece] = []
    at = 0
    for found in _MAKE_VARIABLE.finditer(text):
        pieces.append((text[at : found.start()], start + at))
        at = found.end()
        name = found[1] or ""
        value = values.get(name)
        program = _PROGRAMS.get(name.lower())
        if value and depth < _MAX_DEPTH and room[0] > 0 and not (program and "$" in value[0]):
            room[0] -= len(value[0]) + 1
            pieces += _expand_make(value, values, depth + 1, room)
        else:
            other = "$" if found[0] == "$$" else program or UNKNOWN
            pieces.append((other, start + found.start()))
    return [*pieces, (text[at:], start + at)]


def read_justfile(source: Source) -> None:
    if not INSTALLER.search(source.text.lower()):
        return
    values: dict[str, Piece] = {}
    for assignment in _JUST_ASSIGNMENT.finditer(source.text):
        string = _JUST_STRING.fullmatch(source.text, *assignment.span(2))
        if string and len(string[2]) <= _MAX_JUST_VALUE:
            values[assignment[1]] = (string[2], string.start(2))

    def fill(field: re.Match[str]) -> Piece:
        name = field[1].strip()
        is_program = name.lower() in _PROGRAMS
        return values.get(name) or (name.lower() if is_program else UNKNOWN, field.start())

    filled = substitute(source, _JUST_FIELD, fill)
    for span in _just_commands(filled.text):
        read_script(cut(filled, *span), into=source)


def _just_commands(text: str) -> Iterator[tuple[int, int]]:
    for assignment in _JUST_ASSIGNMENT.finditer(text):
        yield from (each.span(1) for each in _BACKTICKS.finditer(text, *assignment.span(2)))
    for body in _JUST_BODY.finditer(text):
        if body[0].lstrip().startswith("#!"):  # One script. Other recipes run line by line.
            yield body.span()
        else:
            yield from (line.span(1) for line in _JUST_LINE.finditer(text, *body.span()))


def read_dockerfile(source: Source) -> None:
    if not INSTALLER.search(source.text):
        return
    folder = ""
    environ: dict[str, str] = {}
    stages: dict[str, tuple[str, dict[str, str]]] = {}
    stage = ""
    variables: dict[str, list[Piece]] = {}
    for name, arguments in _instructions(source):
        if name == "from":
            stages[stage] = folder, environ
            words = arguments.text.lower().split() or [""]
            folder, inherited = stages.get(words[0], ("", {}))
            stage, environ = words[-1], dict(inherited)
        elif name == "workdir":
            folder = posixpath.join(folder, arguments.text.strip().strip('"'))
        elif name in ("env", "arg"):
            for setting in _DOCKER_VARIABLE.finditer(arguments.text):
                key, value = setting.groups()
                written = _pieces(source, arguments, *setting.span(2))[:_MAX_DOCKER_VALUE]
                variables[key] = [(f"{key}=", 0), *written, ("\n", 0)]
                if key.startswith(("PIP_", "UV_", "PDM_", "POETRY_")):
                    environ[key] = value.strip("\"'")
        elif name in ("run", "cmd", "entrypoint"):
            script = arguments
            if _EXEC_FORM.match(arguments.text):
                strings = _STRING.finditer(arguments.text)
                script = Excerpt(arguments, command_line((s[1], s.start(1)) for s in strings))
            elif INSTALLER.search(script.text):
                used = dict.fromkeys(_WHOLE_WORD_VARIABLE.findall(script.text))
                if settings := [piece for key in used for piece in variables.get(key, ())]:
                    script = Excerpt(
                        source, settings + _pieces(source, script, 0, len(script.text))
                    )
            values = (value for key, value in environ.items() if INDEX_VARIABLE.fullmatch(key))
            indexes = " ".join(values).split()
            read_script(
                script, indexes=indexes, variables=environ.items(), folder=folder, into=source
            )


def _instructions(source: Source) -> Iterator[tuple[str, Excerpt]]:
    escape = "`" if _DOCKER_ESCAPE.search(source.text, 0, 200) else "\\"
    lines = lines_of(source)
    pieces: list[Piece] = []
    for text, start in lines:
        if text.isspace() or text.lstrip().startswith("#"):
            continue
        continued = text.rstrip().endswith(escape)
        pieces.append((text.rstrip()[:-1] if continued else text, start))
        if not continued:
            yield from _instruction(source, pieces, lines)
            pieces = []
    yield from _instruction(source, pieces, lines)


def _instruction(
    source: Source, pieces: list[Piece], lines: Iterator[Piece]
) -> Iterator[tuple[str, Excerpt]]:
    """Takes the instruction's here-documents from `lines`."""
    text = "".join(text for text, _ in pieces)
    if (head := _INSTRUCTION.match(text)) is None:
        return
    name = head[1].lower()
    markers = list(_HERE.finditer(text)) if name in ("run", "copy", "add") else []
    body: list[Piece] = []
    for marker in markers:
        for line in lines:
            body.append(line)
            if line[0].strip() == marker[2]:
                break
    if markers and _FED_TO_SHELL.fullmatch(_HERE.sub("", text[head.end() :])):
        yield name, Excerpt(source, body)
    else:
        whole = Excerpt(source, pieces + body)
        yield name, cut(whole, head.end(), len(whole.text))


def _pieces(source: Source, part: Excerpt, start: int, end: int) -> list[Piece]:
    return [(part.text[at], part.offset_in(source, at)) for at in range(start, end)]
