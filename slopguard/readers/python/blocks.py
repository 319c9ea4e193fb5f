"""The blocks around an import, which may make it optional: `try`, `if TYPE_CHECKING` and others."""

from __future__ import annotations

import re
from collections.abc import Sequence

from slopguard.readers.python.imports import OPTIONAL, PLATFORM_ONLY, TYPING_ONLY
from slopguard.readers.python.syntax import STRING

# Brackets are not followed: lines inside them are indented further than their statement, or
# start with the closing bracket, so they leave the open blocks as they are.
_LINE = re.compile(
    r"(?:[^\S\n]*+(?:#.*+)?\n)*+([^\S\n]*+)"
    r"(?:(try|except|finally|if|elif|else|with|def|async[ \t]++def|for|while)\b|([)\]}]))?"
    rf"""(?:[^"'#\\\n]++|\\[\s\S]?|#.*+|{STRING})*+\n?"""
)
_HEADER = re.compile(rf"""(?:[^:"'#\[]++|\[[^\]]*+\]|#.*+|{STRING})*+""")
_MAX_HEADER = 1000
_LINE_COMMENT = re.compile(r"#.*")
_CATCHES = re.compile(r"\b(?:ImportError|ModuleNotFoundError|Exception|BaseException)\b|^\s*+$")
_TYPE_CHECKING = re.compile(r"(\bnot[\s(]++(?:\w++\.)?)?\b(?:TYPE_CHECKING|MYPY)\b")
_PLATFORM = re.compile(
    r"\b_?(?:sys\.(?:platform|version|hexversion|implementation)|os\.name|platform\.\w++\()"
    r"|\bversion_info\b|\bplatform\b\s*+(?:[=!]=|in\b|\.startswith)"
    r"|(?i:\b_?(?:is_?|on_)(?:win(?:dows|32)?|linux|mac(?:os)?|osx|darwin|posix|pypy|py\d++)\b)"
    r"|\b_?(?:WIN(?:DOWS|32)?|LINUX|MACOS|OSX|DARWIN|POSIX|PYPY|JYTHON|PY_?\d\w*+)\b"
)
_CLAUSES = ("except", "finally", "elif", "else")


def excuses(text: str, start: int, offsets: Sequence[int]) -> list[str | None]:
    """One for each import at `offsets`, which rise. A top-level statement begins at `start`."""
    found: list[_EnclosingBlock | None] = []
    own: dict[_EnclosingBlock, str] = {}
    block: _EnclosingBlock | None = None
    for line in _LINE.finditer(text, start):
        margin, keyword, closing_bracket = line.groups()
        if not closing_bracket:
            indent = (
                len(margin.rpartition("\f")[2].expandtabs()) if margin.strip(" ") else len(margin)
            )
            sibling = None
            while block and block.indent >= indent:
                sibling, block = block, block.parent
            if keyword:
                block = _EnclosingBlock(keyword, line.end(2), indent, block)
                if keyword in _CLAUSES and sibling and sibling.indent == indent:
                    block.first = sibling.first
                if excuse := _enter(text, block):
                    own[block] = excuse
        while len(found) < len(offsets) and offsets[len(found)] < line.end():
            found.append(block)
        if len(found) == len(offsets) and not (block and block.within_try):
            break
    return [_excuse(block, own) for block in found]


class _EnclosingBlock:
    __slots__ = ("first", "header_at", "indent", "keyword", "parent", "state", "within_try")

    def __init__(
        self, keyword: str, header_at: int, indent: int, parent: _EnclosingBlock | None
    ) -> None:
        self.keyword = keyword
        self.header_at = header_at
        self.indent = indent
        self.parent = parent
        self.within_try: bool = keyword in ("try", "except") or bool(parent and parent.within_try)
        self.first = self
        """The clause that opens this one's statement."""
        self.state: str | None = None
        """What the clauses so far mean for an `else`, and for the body of a `try`."""


def _enter(text: str, block: _EnclosingBlock) -> str | None:
    """The excuse that a clause gives its own body."""
    keyword, first = block.keyword, block.first
    if keyword == "else":
        return first.state
    if keyword not in ("if", "elif", "except", "with"):
        return None
    match = _HEADER.match(text, block.header_at, block.header_at + _MAX_HEADER)
    header = _LINE_COMMENT.sub("", match[0]) if match else ""
    if keyword == "with":
        caught = header.partition("suppress(")[2]
        return OPTIONAL if caught and _CATCHES.search(caught) else None
    if keyword == "except":
        if not _CATCHES.search(header):
            return None
        first.state = OPTIONAL
        return OPTIONAL
    earlier = first.state
    if typing := _TYPE_CHECKING.search(header):
        if not typing[1]:
            return TYPING_ONLY
        first.state = TYPING_ONLY
    elif _PLATFORM.search(header):
        first.state = PLATFORM_ONLY
        return PLATFORM_ONLY
    return earlier


def _excuse(block: _EnclosingBlock | None, own: dict[_EnclosingBlock, str]) -> str | None:
    deferred = False  # A function's body runs after the `try` around its definition has ended.
    for _ in range(100):  # Python's own limit on indentation.
        if block is None:
            break
        excuse = block.state if block.keyword == "try" else own.get(block)
        if excuse and not (deferred and excuse == OPTIONAL and block.keyword in ("try", "with")):
            return excuse
        deferred = deferred or block.keyword.endswith("def")
        block = block.parent
    return None
