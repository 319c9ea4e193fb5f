"""Install commands and imports among sentences, comments and messages."""

import re
from collections.abc import Iterator

from slopguard.core.installers import ANY_PROGRAM, INSTALLERS, Installer
from slopguard.readers.documents.excerpt import Excerpt, Piece, cut, lines_of
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.python import imports as python
from slopguard.readers.source import Source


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
_MENTION = re.compile(rf"(?<![\w./-])(?:{_PROGRAM}|(?<=`)uvx )")
_BARE_LINE = re.compile(
    r"^[ \t]*+(?:[-*+\u2022] ++|\d++[.)] ++)?(?:\*\*)?(?:\(\w++\) )?(?:[$%>] ++|[!%])?"
    rf"((?:cd \S++ && )?(?:sudo (?:-\w )?|[A-Z_]++=\S++ )*+"
    rf"(?:{_PROGRAM}|uvx(?= (?:-|\S++ *+$| *+\S++ -))))",
    re.MULTILINE,
)
_INLINE = re.compile(r"(?<!`)(`{1,3}+)(?:[$!%] ?)?((?:[^`\n]|\n(?![ \t]*+\n)){1,1000}+)\1")
_HTML_CODE = re.compile(r"<(code|pre|kbd)>(?:\$ )?([^<]{1,1000}+)</\1>")
# What a command can be made of when no quotes or fence say where it ends.
_REST = re.compile(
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
    starts = [line.start(1) for line in _BARE_LINE.finditer(text) if sentences or _apart(line)]
    if sentences:
        starts += [found.start() for found in _MENTION.finditer(text) if not _is_noun(found)]
    end = 0
    for start in sorted(starts):
        if start >= end and (rest := _REST.match(text, start)):
            # A second command may follow within the same sentence.
            again = _MENTION.search(text, start + 1, rest.end())
            while again and not text.endswith((" or ", " then ", " and "), 0, again.start()):
                again = _MENTION.search(text, again.end(), rest.end())
            end = again.start() if again else rest.end()
            _read(source, (text[start:end], start))


def _is_noun(mention: re.Match[str]) -> bool:
    """As in "it prints a helpful pip install hint"."""
    start = mention.start()
    return _ARTICLE.search(mention.string, max(start - 30, 0), start) is not None


def _apart(line: re.Match[str]) -> bool:
    """False where a wrapped sentence merely happens to start a line with the command."""
    before = line.string[max(line.start() - 200, 0) : line.start()][:-1].rpartition("\n")[2]
    marked = line.start(1) > line.start()
    return marked or not before[-1:].isalpha() or INSTALLER.search(before) is not None


def _read(source: Source, piece: Piece) -> None:
    command = Excerpt(source, [piece])
    read_script(command, prose=True)
    source.absorb(command)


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
    if "import" not in source.text:
        return
    code = cut(source, 0, len(source.text))
    python.read(code, {})
    for statement in code.imports:
        whole = _WHOLE_IMPORT.fullmatch(statement.location.text)
        if whole and (len(whole[1].expandtabs(4)) >= 4 or not indented):
            source.imports.append(statement)
    source.mentions += code.mentions if not indented else ()
