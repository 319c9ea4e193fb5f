"""Splits Markdown and reStructuredText into code blocks and the prose between them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from slopguard.readers.documents.excerpt import Excerpt, Piece, after, lines_of
from slopguard.readers.source import Source

# Models also open a fence at the end of a sentence, and close one at the end of the code.
_FENCE = re.compile(
    r"((?:[ \t]*+(?:>|[-*+] |\d++[.)] ))*+[ \t]*+|[^`\n]*[:.] ?(?=```))(`{3,}+|~{3,}+)([^`\n]*+)\n"
)
_LABEL = re.compile(r"[\s{.]*+(?:(?:code-block|code-cell|code|sourcecode)\}\s*+)?([\w+#./-]*+)")
_DIRECTIVE = re.compile(r" *+\.\. ++(?:code-block|code|sourcecode|prompt)::[ \t]*+([\w+#-]*+)")
_PYTHON_DIRECTIVE = re.compile(r" *+\.\. ++(?:doctest|testcode|testsetup|ipython|plot)::")
_OPTION = re.compile(r"\s*+:[\w-]++:")
_QUOTE = re.compile(r"(?:[ \t]*+>(?!>> ))++ ?")


class Block(NamedTuple):
    source: Source
    label: str | None
    """In lower case; empty for code of no stated language, None for prose."""
    heading: str = ""
    """The line that introduces it, and what follows the label."""


def markdown_blocks(source: Source) -> Iterator[Block]:
    lines = list(lines_of(source))
    prose: list[Piece] = []
    at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        fence = _FENCE.fullmatch(line[0]) if "```" in line[0] or "~~~" in line[0] else None
        if fence is None or _is_underline(fence, prose):
            quote = _QUOTE.match(line[0])
            prose.append(after(line, quote.end()) if quote else line)
            continue
        prose.append((f"{fence[1]}\n", line[1]))
        yield Block(Excerpt(source, prose), None)
        label = _LABEL.match(fence[3])
        assert label is not None
        heading = f"{_last_words(prose)} {fence[3]}"
        prose = []
        if label[1].lower() in ("markdown", "md") or _is_admonition(fence[3], label[1]):
            # Read as prose, so that the fences inside count; its own end is taken out.
            _drop_closing(lines, at, fence[2])
            continue
        body, at = _fenced(lines, at, fence)
        yield Block(Excerpt(source, _dedented(body)), label[1].lower(), heading)
    yield Block(Excerpt(source, prose), None)


def _is_underline(fence: re.Match[str], prose: list[Piece]) -> bool:
    title = prose[-1][0].strip() if prose else ""
    return fence[2][0] == "~" and not fence[3].strip() and 0 < len(title) <= len(fence[2])


def _is_admonition(info: str, label: str) -> bool:
    return info.startswith("{") and label in (
        "note",
        "tip",
        "warning",
        "tab",
        "tab-item",
        "tab-set",
    )


def _drop_closing(lines: list[Piece], start: int, fence: str) -> None:
    inside = False
    for at in range(start, min(start + 500, len(lines))):
        text = lines[at][0].strip()
        if text.startswith(fence):
            if not inside and not text.strip(fence[0]):
                lines[at] = ("\n", lines[at][1])
                return
            inside = not inside


def _fenced(lines: list[Piece], start: int, fence: re.Match[str]) -> tuple[list[Piece], int]:
    """A block's lines, and the number of the line after it. The last may have been cut off."""
    body: list[Piece] = []
    quoted = fence[1].lstrip().startswith(">")
    for at in range(start, len(lines)):
        line = lines[at]
        if quoted and (quote := _QUOTE.match(line[0])):
            line = after(line, quote.end())
        text = line[0].strip()
        if text.startswith(fence[2]):
            if not text.strip(fence[2][0]):
                return body, at + 1
            if line[0].startswith(fence[2]) and text[len(fence[2]) :].isalnum():
                return body, at  # The next block opens: this one was never closed.
        elif text.endswith(fence[2]) and text.count(fence[2][0]) == len(fence[2]):
            return [*body, (f"{line[0].rstrip()[: -len(fence[2])]}\n", line[1])], at + 1
        body.append(line)
    return body, len(lines)


def rest_blocks(source: Source) -> Iterator[Block]:
    lines = list(lines_of(source))
    prose: list[Piece] = []
    at = 0
    while at < len(lines):
        text = lines[at][0]
        prose.append(lines[at])
        at += 1
        if "::" not in text or (label := _rest_label(text)) is None:
            continue
        start, margin = at, _indent(text)
        while at < len(lines) and (lines[at][0].isspace() or _indent(lines[at][0]) > margin):
            at += 1
        first = start
        while first < at and _OPTION.match(lines[first][0]):
            first += 1
        heading = _last_words(prose[:-1] if text.lstrip().startswith("..") else prose)
        heading += "".join(option for option, _ in lines[start:first])
        # In a list item, the item's own text is indented too, and ends the block.
        body = [number for number in range(first, at) if not lines[number][0].isspace()]
        at = next((n for n in body if _indent(lines[n][0]) < _indent(lines[body[0]][0])), at)
        yield Block(Excerpt(source, prose), None)
        yield Block(Excerpt(source, _dedented(lines[first:at])), label, heading)
        prose = []
    yield Block(Excerpt(source, prose), None)


def _rest_label(line: str) -> str | None:
    if directive := _DIRECTIVE.match(line):
        return directive[1].lower()
    if _PYTHON_DIRECTIVE.match(line):
        return "python"
    return "" if line.rstrip().endswith("::") and not line.lstrip().startswith("..") else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _dedented(lines: list[Piece]) -> list[Piece]:
    margin = min((_indent(text) for text, _ in lines if not text.isspace()), default=0)
    return [line if line[0].isspace() else after(line, margin) for line in lines]


def _last_words(prose: list[Piece]) -> str:
    return next((text.strip()[-300:] for text, _ in reversed(prose) if text.strip(" \t\n>")), "")
