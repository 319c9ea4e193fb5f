"""An archive's Python text: taken from it and parsed only when it is needed."""

import ast
import re
import zlib
from collections.abc import Collection, Iterator
from functools import lru_cache
from importlib.util import decode_source
from itertools import islice

from slopguard.core.behaviour import Contents
from slopguard.readers.python.syntax import PARSE_ERRORS, STRING, syntax_tree

MAX_FILE = 8 * 2**20
MAX_TOTAL = 128 * 2**20
MAX_PUNCTUATION = 150_000
# Each node of a tree needs one of these, which prose and encoded blobs have few of.
_PUNCTUATION = re.compile(r"[^\w ]|\b(?:and|or|not|if|in|is|lambda|await)\b")
_PIECE = 64 * 1024
_STATEMENT = re.compile(r"\n(?=(?:class|def|async def) |@|\w+ = )")
# A function whose signature holds no call, with its body; or else a string or comment to pass.
_FUNCTION = re.compile(
    r"(\n([ \t]*+)(?:async )?def \w++\()[^()\"'#]*+(?:(?:\"[^\"\n]*+\"|'[^'\n]*+')[^()\"'#]*+)*+\)"
    rf"(?:[^\"'#\n]++|\n(?=\2[ \t]|[ \t]*+[\n#)\]}}])|#.*+|{STRING})*+|#.*+|{STRING}"
)
_PROSE = re.compile(rf"#.*+|{STRING}")
_TEMPLATE = re.compile(r"\b(?:r?[ft]|[ft]r)\"", re.IGNORECASE)
# No Python 3 compiles these. Each string has become "".
_PYTHON_2 = re.compile(
    r'`|\bur""|^[ \t]*+(?:print|exec) +(?!(?:and|or|not|i[fns]|else|for|as\w*|from|import)\b)[\w"]',
    re.M,
)
# Python 2 has this, and so has Python 3.14.
_BARE_EXCEPTIONS = re.compile(r"^([ \t]*+except )([\w., ()]{1,200}, *+\w++):", re.MULTILINE)


class Unreadable(Exception):
    """Its message says why."""


def is_parsable_size(text: str) -> bool:
    return len(text) <= MAX_PUNCTUATION or not any(
        islice(_PUNCTUATION.finditer(text), MAX_PUNCTUATION, None)
    )


def parse(text: str, lines_before: int = 0) -> ast.Module | None:
    try:
        return syntax_tree("\n" * lines_before + text) if is_parsable_size(text) else None
    except PARSE_ERRORS:
        bracketed = _BARE_EXCEPTIONS.sub(r"\1(\2):", text)
        return parse(bracketed, lines_before) if bracketed != text else None


class SourceFiles:
    def __init__(self, contents: Contents, settled: Collection[str] = ()) -> None:
        """The `settled` files were in a release that is trusted, so they may be skimmed."""
        self.members = contents.members
        self._contents = contents
        self._settled = settled
        self._counted: set[str] = set()
        self._total = 0
        self.text = lru_cache(1)(self._text)
        self.lines = lru_cache(16)(self._lines)
        self.function = lru_cache(96)(self._function)

    def forget(self) -> None:
        self.lines.cache_clear()
        self.function.cache_clear()

    def data(self, path: str) -> bytes:
        if (size := self.members[path].size) > MAX_FILE:
            raise Unreadable(f"it is over the limit of {MAX_FILE >> 20} MB")
        if path not in self._counted:
            if self._total + size > MAX_TOTAL:
                raise Unreadable(f"the archive's Python is over the limit of {MAX_TOTAL >> 20} MB")
            self._counted.add(path)
            self._total += size
        if (data := self._contents.read([path]).get(path)) is None:
            raise Unreadable("it could not be taken from the archive")
        return data

    def _text(self, path: str) -> str:
        # Python ends lines at a lone CR before it looks for the declared encoding.
        data = self.data(path).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            text = decode_source(data) if data.count(b"coding", 0, _PIECE) else None
            return data.decode("utf-8-sig", "replace") if text is None else text
        except (SyntaxError, ValueError, LookupError, TypeError, OSError, zlib.error):
            raise Unreadable("it is not in the encoding that it declares") from None

    def statements(self, path: str, skips_python_2: bool = False) -> Iterator[ast.stmt]:
        """A large file is parsed piece by piece, since a tree is far larger than its text."""
        text = self.text(path)
        if path in self._settled and (tree := parse(_FUNCTION.sub(_emptied, text))):
            yield from tree.body
            return
        start, line, size = 0, 0, _PIECE
        while start < len(text):
            found = _STATEMENT.search(text, start + size)
            end = found.end() if found else len(text)
            # A piece that was cut in a string, in brackets or after a decorator does not parse.
            piece = text[start:end]
            if tree := parse(piece, line):
                yield from tree.body
                start, line, size = end, line + text.count("\n", start, end), _PIECE
            elif not is_parsable_size(piece):
                raise Unreadable("it holds a statement that is too large, or is not valid Python")
            elif found:
                size = (end - start) * 3 // 2
            elif skips_python_2 and _is_python_2(text):
                return
            else:
                raise Unreadable("it does not parse in this version of Python")

    def _lines(self, path: str) -> list[str]:
        return self.text(path).split("\n")

    def _function(self, path: str, first: int, last: int) -> ast.FunctionDef | ast.AsyncFunctionDef:
        text = "\n".join(self.lines(path)[first - 1 : last])
        opening = "if 1:\n" if text[:1].isspace() and first > 1 else ""
        tree = parse(f"{opening}{text}\n", first - 1 - bool(opening))
        node = tree.body[0] if tree and tree.body else None
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            raise Unreadable(f"the function at line {first} could not be parsed")
        return node


def _is_python_2(text: str) -> bool:
    """Versions of Python 3 differ in where an f-string ends, so one leaves the matter in doubt."""
    code = _PROSE.sub(_blanked, text)
    return bool(_PYTHON_2.search(code)) and not _TEMPLATE.search(code)


def _blanked(found: re.Match[str]) -> str:
    return "" if found[0].startswith("#") else '""'


def _emptied(found: re.Match[str]) -> str:
    return found[1] + "\n" * (found[0].count("\n") - 1) + "):0" if found[1] else found[0]
