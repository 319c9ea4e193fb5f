"""Splits Markdown and reStructuredText into code blocks and prose, and reads the prose."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from slopguard.core.installers import ANY_PROGRAM, INSTALLERS, Installer
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.python import imports as python
from slopguard.readers.python.transcripts import transcript_in
from slopguard.readers.source import Excerpt, Piece, Source, after, cut, lines_of

# Models also open a fence at the end of a sentence, and close one at the end of the code.
_FENCE = re.compile(
    r"((?:[ \t]*+(?:>|[-*+] |\d++[.)] ))*+[ \t]*+|[^`\n]*[:.] ?(?=```))(`{3,}+|~{3,}+)([^`\n]*+)\n"
)
_LABEL = re.compile(r"[\s{.]*+(?:(?:code-block|code-cell|code|sourcecode)\}\s*+)?([\w+#./-]*+)")
_CODE_DIRECTIVE = re.compile(r" *+\.\. ++(?:code-block|code|sourcecode|prompt)::[ \t]*+([\w+#-]*+)")
_PYTHON_DIRECTIVE = re.compile(r" *+\.\. ++(?:doctest|testcode|testsetup|ipython|plot)::")
_ADMONITIONS = ("note", "tip", "warning", "tab", "tab-item", "tab-set")
_OPTION = re.compile(r"\s*+:[\w-]++:")
_QUOTE = re.compile(r"(?:[ \t]*+>(?!>> ))++ ?")

_INLINE = re.compile(r"(?<!`)(`{1,3}+)(?:[$!%] ?)?((?:[^`\n]|\n(?![ \t]*+\n)){1,1000}+)\1")
_HTML_CODE = re.compile(r"<(code|pre|kbd)>(?:\$ )?([^<]{1,1000}+)</\1>")
# What a command can be made of when no quotes or fence say where it ends.
_REST_OF_COMMAND = re.compile(
    r"""(?:\\\n|(?<=[ =])"[^"\n]{1,200}+"|(?<=[ =])'[^'\n]{1,200}+'|\[[\w, .-]*+\]"""
    r"""|[.,:!](?=[\w=/\[])|(?<= )\.\.?|[\w \t=<>~@/+$&{}-]|(?<=\.)\*|\.(?=\*)|(?<=\S)#){0,2000}+"""
)
_ARTICLE = re.compile(
    r"(?i)\b(?:an?|the|your|every|each|no)"
    r"(?: (?:clear|helpful|friendly|explicit|exact|usual|above|previous|same))? \Z"
)
_LISTED = re.compile(
    r"[ \t]*+(?:[-*] )?([A-Za-z][\w.-]++(?<!\.)(?:\[[\w,-]++\])?((?:==|>=|~=)\d[\w.*,<>=!~]*+)?)"
    r"\s*+(?:#.*+\n)?"
)
_INTRODUCTION = re.compile(r"(?i)requirements[\w-]{0,20}\.txt\W{0,9}\Z")
_DOTTED = r"[^\W\d][\w.]*+"
_ALIASED = rf"{_DOTTED}(?: ++as ++\w++)?"
_WHOLE_IMPORT = re.compile(
    rf"([\s>+]*+)(?:\.\.\. ++)?(?:import ++{_ALIASED}(?:, *+{_ALIASED})*+(?<!\.)"
    rf"|from ++{_DOTTED} ++import *+(?:\*|\(.*+|{_ALIASED}(?:, *+{_ALIASED})*+(?<!\.),? *+\\?))"
    r"\s*+(?:#.*+|; *+\w.*+)?"
)


class Block(NamedTuple):
    source: Source
    label: str | None
    """In lower case; empty for code of no stated language, None for prose."""
    heading: str = ""
    """The line that introduces it, and what follows the label."""


def _naming_commands(installer: Installer) -> str:
    """A pattern for the first two words of the commands that take a package's name."""
    first, *others = installer.installs
    naming = [first, *(each for each in others if each not in installer.whole_project)]
    words = dict.fromkeys(each.split()[0] for each in naming)
    return f"{installer.name} (?:{'|'.join(words)})"


# pip has a pattern of its own: "pip download" and "pip wheel" are common in sentences.
_NAMING_COMMANDS = "|".join(
    _naming_commands(installer) for name, installer in INSTALLERS.items() if name != "pip"
)
_PROGRAM = (
    r"(?:pip[\d.]*+ ++(?:-\S++ ++){0,3}install"
    rf"|(?:python[\d.]*+|py)(?: -[\d.]++)? -m (?:{ANY_PROGRAM})"
    rf"|{_NAMING_COMMANDS})\b"
)
_COMMAND_IN_SENTENCE = re.compile(rf"(?<![\w./-])(?:{_PROGRAM}|(?<=`)uvx )")
_BARE_LINE = re.compile(
    r"^[ \t]*+(?:[-*+\u2022] ++|\d++[.)] ++)?(?:\*\*)?(?:\(\w++\) )?(?:[$%>] ++|[!%])?"
    rf"((?:cd \S++ && )?(?:sudo (?:-\w )?|[A-Z_]++=\S++ )*+"
    rf"(?:{_PROGRAM}|uvx(?= (?:-|\S++ *+$| *+\S++ -))))",
    re.MULTILINE,
)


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


def _last_words(prose: list[Piece]) -> str:
    return next((text.strip()[-300:] for text, _ in reversed(prose) if text.strip(" \t\n>")), "")


def _is_admonition(info: str, label: str) -> bool:
    return info.startswith("{") and label in _ADMONITIONS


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


def _dedented(lines: list[Piece]) -> list[Piece]:
    margin = min((_indent(text) for text, _ in lines if not text.isspace()), default=0)
    return [line if line[0].isspace() else after(line, margin) for line in lines]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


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
    if directive := _CODE_DIRECTIVE.match(line):
        return directive[1].lower()
    if _PYTHON_DIRECTIVE.match(line):
        return "python"
    return "" if line.rstrip().endswith("::") and not line.lstrip().startswith("..") else None


def read_prose(source: Source, *, sentences: bool) -> None:
    """Inline code and lines that are a command; with `sentences`, commands anywhere."""
    text = source.text
    if not INSTALLER.search(text):
        return
    outside = list(text)
    for pattern in (_INLINE, _HTML_CODE):
        for code in pattern.finditer(text):
            outside[code.start() : code.end()] = "`" * len(code[0])
            if INSTALLER.search(code[2]):
                _read(source, (code[2].replace("\n", " "), code.start(2)))
    text = "".join(outside)
    starts = [
        line.start(1) for line in _BARE_LINE.finditer(text) if sentences or _stands_alone(line)
    ]
    if sentences:
        starts += [
            found.start() for found in _COMMAND_IN_SENTENCE.finditer(text) if not _is_noun(found)
        ]
    end = 0
    for start in sorted(starts):
        if start >= end and (rest := _REST_OF_COMMAND.match(text, start)):
            # A second command may follow within the same sentence.
            again = _COMMAND_IN_SENTENCE.search(text, start + 1, rest.end())
            while again and not text.endswith((" or ", " then ", " and "), 0, again.start()):
                again = _COMMAND_IN_SENTENCE.search(text, again.end(), rest.end())
            end = again.start() if again else rest.end()
            _read(source, (text[start:end], start))


def _read(source: Source, piece: Piece) -> None:
    read_script(Excerpt(source, [piece]), prose=True, into=source)


def _stands_alone(line: re.Match[str]) -> bool:
    """False where a wrapped sentence merely happens to start a line with the command."""
    before = line.string[max(line.start() - 200, 0) : line.start()][:-1].rpartition("\n")[2]
    marked = line.start(1) > line.start()
    return marked or not before[-1:].isalpha() or INSTALLER.search(before) is not None


def _is_noun(mention: re.Match[str]) -> bool:
    """As in "it prints a helpful pip install hint"."""
    start = mention.start()
    return _ARTICLE.search(mention.string, max(start - 30, 0), start) is not None


def loose_requirements(source: Source) -> Iterator[Piece]:
    """With no fence: pinned lines, and the list under a line that ends in requirements.txt."""
    introduced = started = False
    for text, start in lines_of(source):
        entry = _LISTED.fullmatch(text)
        if _INTRODUCTION.search(text.rstrip()[-100:]):
            introduced, started = not INSTALLER.search(text), False
        elif entry and (entry[2] or introduced):
            started = True
            yield f"{entry[1]}\n", start + entry.start(1)
        elif started or not text.isspace():
            introduced = False


def read_whole_imports(source: Source, *, indented: bool = False) -> None:
    """Where the language is not known, only a line that is an import and nothing else counts."""
    source.python_parts = source.python_parts or transcript_in(source)
    if "import" not in source.text:
        return
    code = cut(source, 0, len(source.text))
    python.read_python(code)
    for statement in code.imports:
        whole = _WHOLE_IMPORT.fullmatch(statement.location.text)
        if whole and (len(whole[1].expandtabs(4)) >= 4 or not indented):
            source.imports.append(statement)
    source.mentions += code.mentions if not indented else ()
