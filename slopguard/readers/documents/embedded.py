"""Files that shell commands write, and code that they hand to Python."""

import re
from collections.abc import Iterator

from slopguard.readers.documents.excerpt import Excerpt, Piece, cut, lines_of, substitute
from slopguard.readers.formats import format_of, is_manifest
from slopguard.readers.source import Source

_HERE = re.compile(r"""(?<!<)<<-? ?(["']?)([A-Za-z_]\w*+)\1""")
_TARGET = re.compile(r"""(?:>|\btee (?:-a )?) *+["']?([\w./-]++)""")
_PYTHON = re.compile(r"\bpython[\d.]*+ ")
_INLINE_CODE = re.compile(r"""\bpython[\d.]*+ -c (?:"([^"]*+)"|'([^']*+)')""")
_ECHO = re.compile(r"""\b(?:echo(?: -e)?|printf) (?:"([^"]*+)"|'([^']*+)'|([\w.=-]++)) *+>?(?=>)""")
_ESCAPED_LINE_END = re.compile(r"\\n")


def embedded_files(source: Source) -> Iterator[tuple[str, Source]]:
    """Each with its format."""
    for code in _INLINE_CODE.finditer(source.text):
        yield "python", cut(source, *code.span(code.lastindex or 0))
    for echo in _ECHO.finditer(source.text):
        target = _TARGET.match(source.text, echo.end())
        if target and format_of(target[1]) == "requirements" and "$" not in echo[0]:
            written = cut(source, *echo.span(echo.lastindex or 0))
            yield "requirements", substitute(written, _ESCAPED_LINE_END, lambda _: "\n")
    lines = lines_of(source)
    for line, _ in lines:
        if marker := _HERE.search(line):
            body = Excerpt(source, _until(lines, marker[2]))
            target = _TARGET.search(line)
            format = "python" if _PYTHON.search(line) else target and format_of(target[1])
            if format and (is_manifest(format) or format in ("python", "dockerfile", "shell")):
                yield format, body


def _until(lines: Iterator[Piece], marker: str) -> Iterator[Piece]:
    for line in lines:
        if line[0].strip() == marker:
            return
        yield line
