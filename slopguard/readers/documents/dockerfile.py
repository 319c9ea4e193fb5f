"""The RUN, CMD and ENTRYPOINT instructions of a Dockerfile or Containerfile."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from slopguard.readers.documents.excerpt import Excerpt, Piece, command_line, cut, lines_of
from slopguard.readers.documents.install_lines import INDEX_VARIABLE, INSTALLER, read_script
from slopguard.readers.source import Source

_ESCAPE = re.compile(r"^# *+escape *+= *+`", re.IGNORECASE | re.MULTILINE)
_INSTRUCTION = re.compile(r"\s*+(?:onbuild\s++)?([a-z]++)\s++(?:--[a-z]++(?:=\S++)?\s++)*+", re.I)
_HERE = re.compile(r"""(?<!<)<<-?(["']?)([A-Za-z_]\w*+)\1""")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_EXEC_FORM = re.compile(r'\[\s*+"')
_SETTING = re.compile(r"""(?<!\S)(\w++)(?:=| ++)("[^"]*+"|'[^']*+'|\S*+)""")
_WHOLE_WORD_VARIABLE = re.compile(r'(?<![^\s"])\$\{?(\w++)\}?(?![^\s"])')
_MAX_VALUE = 2_000
_FED_TO_SHELL = re.compile(r"\s*+(?:(?:/\S*/)?(?:ba|z)?sh(?: -\w++)*+)?\s*+")


def read(source: Source, environ: Mapping[str, str]) -> None:
    if not INSTALLER.search(source.text):
        return
    folder = ""
    indexes: dict[str, str] = {}
    stages: dict[str, tuple[str, dict[str, str]]] = {}
    stage = ""
    variables: dict[str, list[Piece]] = {}
    for name, arguments in _instructions(source):
        if name == "from":
            stages[stage] = folder, indexes
            words = arguments.text.lower().split() or [""]
            folder, inherited = stages.get(words[0], ("", {}))
            stage, indexes = words[-1], dict(inherited)
        elif name == "workdir":
            folder = posixpath.join(folder, arguments.text.strip().strip('"'))
        elif name in ("env", "arg"):
            for setting in _SETTING.finditer(arguments.text):
                key, value = setting.groups()
                written = _pieces(source, arguments, *setting.span(2))[:_MAX_VALUE]
                variables[key] = [(f"{key}=", 0), *written, ("\n", 0)]
                if INDEX_VARIABLE.fullmatch(key):
                    indexes[key] = value.strip("\"'")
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
            read_script(script, indexes=" ".join(indexes.values()).split(), folder=folder)
            source.absorb(script)


def _pieces(source: Source, part: Excerpt, start: int, end: int) -> list[Piece]:
    return [(part.text[at], part.offset_in(source, at)) for at in range(start, end)]


def _instructions(source: Source) -> Iterator[tuple[str, Excerpt]]:
    escape = "`" if _ESCAPE.search(source.text, 0, 200) else "\\"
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
