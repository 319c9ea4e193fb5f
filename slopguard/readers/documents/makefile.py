"""The recipes of a Makefile, with its plain variables filled in."""

import re
from collections.abc import Mapping

from slopguard.core.installers import PROGRAMS
from slopguard.readers.documents.excerpt import UNKNOWN, Excerpt, Piece, substitute
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.source import Source

_LINE = r"((?:\\\n|[^\n])*+)"
# Spaces for the tab are an error to make, but are what a pasted Makefile has.
_RECIPE = re.compile(rf"^(?:[ \t]++|[\w.-]++:[^;=\n]*+; *+)[@+ -]*+{_LINE}", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:export ++)?(\w++)[ \t]*+[:?]*+=[ \t]*+((?:\\\n|[^\n#])*+)", re.M)
_VARIABLE = re.compile(r"\$\$|\$[({](\w++)[)}]|\$[@<^*]")
_PROGRAMS = {"python": "python", "python3": "python", **{name: name for name in PROGRAMS}}
_MAX_DEPTH = 3
_MAX_GROWTH = 20_000


def read(source: Source, environ: Mapping[str, str]) -> None:
    text = source.text
    if not INSTALLER.search(text.lower()):
        return
    values = {found[1]: (found[2].rstrip(), found.start(2)) for found in _DEFINITION.finditer(text)}
    for recipe in _RECIPE.finditer(text):
        pieces = _expanded((recipe[1], recipe.start(1)), values, 0, [_MAX_GROWTH])
        script = substitute(Excerpt(source, pieces), re.compile(r"\\\n\t?"), lambda _: " ")
        read_script(script)
        source.absorb(script)


def _expanded(
    piece: Piece, values: Mapping[str, Piece], depth: int, room: list[int]
) -> list[Piece]:
    text, start = piece
    pieces: list[Piece] = []
    at = 0
    for found in _VARIABLE.finditer(text):
        pieces.append((text[at : found.start()], start + at))
        at = found.end()
        name = found[1] or ""
        value = values.get(name)
        program = _PROGRAMS.get(name.lower())
        if value and depth < _MAX_DEPTH and room[0] > 0 and not (program and "$" in value[0]):
            room[0] -= len(value[0]) + 1
            pieces += _expanded(value, values, depth + 1, room)
        else:
            other = "$" if found[0] == "$$" else program or UNKNOWN
            pieces.append((other, start + found.start()))
    return [*pieces, (text[at:], start + at)]
