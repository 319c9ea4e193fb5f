"""The recipes and backticks of a justfile, with its plain variables filled in."""

import re
from collections.abc import Iterator, Mapping

from slopguard.core.installers import PROGRAMS
from slopguard.readers.documents.excerpt import UNKNOWN, Piece, cut, substitute
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.source import Source

_BODY = re.compile(r"^[ \t].*+(?:\n++[ \t].*+)*+", re.MULTILINE)
_LINE = re.compile(r"^[ \t]*+[@-]{0,2}+((?:\\\n|[^\n])++)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(?:export ++)?([\w-]++) *+:= *+(.*+)", re.MULTILINE)
_STRING = re.compile(r"""(["'])((?:(?!\1).)*+)\1\s*+(?:#.*+)?""")
_BACKTICKS = re.compile(r"`([^`\n]++)`")
_FIELD = re.compile(r"\{\{ *+([^{}\n]*+)\}\}")
_MAX_VALUE = 500


def read(source: Source, environ: Mapping[str, str]) -> None:
    if not INSTALLER.search(source.text.lower()):
        return
    values: dict[str, Piece] = {}
    for assignment in _ASSIGNMENT.finditer(source.text):
        string = _STRING.fullmatch(source.text, *assignment.span(2))
        if string and len(string[2]) <= _MAX_VALUE:
            values[assignment[1]] = (string[2], string.start(2))

    def fill(field: re.Match[str], start: int) -> Piece:
        name = field[1].strip()
        is_program = name.lower() in (*PROGRAMS, "python", "python3")
        return values.get(name) or (name.lower() if is_program else UNKNOWN, start)

    filled = substitute(source, _FIELD, lambda field: fill(field, field.start()))
    for span in _commands(filled.text):
        script = cut(filled, *span)
        read_script(script)
        source.absorb(script)


def _commands(text: str) -> Iterator[tuple[int, int]]:
    for assignment in _ASSIGNMENT.finditer(text):
        yield from (each.span(1) for each in _BACKTICKS.finditer(text, *assignment.span(2)))
    for body in _BODY.finditer(text):
        if body[0].lstrip().startswith("#!"):  # One script. Other recipes run line by line.
            yield body.span()
        else:
            yield from (line.span(1) for line in _LINE.finditer(text, *body.span()))
