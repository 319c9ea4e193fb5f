"""Text whose file name says nothing of its format: standard input, mostly."""

import re
from collections.abc import Iterator, Mapping

from slopguard.readers import pyproject, python, requirements
from slopguard.readers.forms import FORMS, reader_for
from slopguard.readers.python_lexer import Lexer
from slopguard.readers.source import Source

_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[ \t]*+([\w+-]*+)[^`\n]*+$", re.MULTILINE)
_INSTALL_COMMAND = re.compile(r"\b(?:(?:pip[3x]?|conda) install|(?:uv|poetry|pdm) add)\b")
_UNTELLING_LABELS = ("", "text", "txt", "plaintext", "plain", "pip")
_UNKNOWN = "cannot tell whether this is Python, requirements or pyproject.toml; it was not checked"


def read_unknown(source: Source, environ: Mapping[str, str]) -> None:
    text = source.text
    if not text.strip():
        source.problem(None, "there is nothing to check: the input is empty")
    elif "\0" in text:
        source.problem(None, "this is binary data, not text; it was not checked")
    elif _is_fenced(text):
        _read_blocks(source, environ)
        _report_commands(source)
    elif form := _sniff(text):
        reader_for(form).read(source, environ)
        if form == "python":
            _report_commands(source, Lexer(text))
    else:
        source.problem(None, _UNKNOWN)


def _sniff(text: str) -> str | None:
    readers = {"pyproject": pyproject, "python": python, "requirements": requirements}
    return next((form for form, reader in readers.items() if reader.recognises(text)), None)


def _is_fenced(text: str) -> bool:
    """Fences inside a docstring make no Markdown, nor does a heading underlined with tildes."""
    lexer = Lexer(text)
    return any(
        (fence[1][0] == "`" or fence[2]) and lexer.in_code(fence.start())
        for fence in _FENCE.finditer(text)
    )


def _blocks(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each opening fence, and where its block ends. The last may have been cut off."""
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2]:
            yield opening, fence.start()
            opening = None
    if opening:
        yield opening, len(text)


def _read_blocks(source: Source, environ: Mapping[str, str]) -> None:
    any_read = False
    for fence, end in _blocks(source.text):
        block = source.part(min(fence.end() + 1, end), end)
        if not block.text.strip():
            continue
        label = fence[2].lower()
        form = next((name for name in FORMS if label in FORMS[name].fence_labels), None)
        if form is None and label not in _UNTELLING_LABELS:
            continue  # Another language.
        if form != "python" and form != "requirements":
            form = _sniff(block.text)
        if form:
            reader_for(form).read(block, environ)
            source.absorb(block)
            any_read = True
        elif not _INSTALL_COMMAND.search(block.text):
            source.problem(fence.start(1), _UNKNOWN)
    if not any_read and not source.problems:
        source.problem(None, "no fenced block holds Python, requirements or pyproject.toml")


def _report_commands(source: Source, lexer: Lexer | None = None) -> None:
    message = "install commands are not read; give these packages to 'slopguard check'"
    for command in _INSTALL_COMMAND.finditer(source.text):
        if lexer is None or lexer.in_code(command.start()):
            source.problem(command.start(), message)
