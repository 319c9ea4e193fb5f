"""Untrusted Python source as a syntax tree, or as code apart from its strings and comments."""

import ast
import gc
import re
import threading
import warnings
from collections.abc import Iterator
from itertools import accumulate, islice

MAX_PARSED = 512 * 1024
# A tree can take 2 kB for each of these.
MAX_TOKENS = 100_000
_TOKEN = re.compile(rb"[\w\x80-\xff]+|\S")
_MAX_WORDS = 24
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
_ONE_AT_A_TIME = threading.RLock()

_TRIPLE = (
    r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"""''' + r"""|'''(?:[^'\\]++|\\[\s\S]|'(?!''))*+'''"""
)
_SINGLE = r'''"(?!"")(?:[^"\\\n]++|\\[\s\S])*+"''' + r"""|'(?!'')(?:[^'\\\n]++|\\[\s\S])*+'"""
_UNCLOSED = r"""(?:"{3}|'{3})[\s\S]*+|["'](?:[^\\\n]++|\\[\s\S]?)*+"""
STRING = f"{_TRIPLE}|{_SINGLE}|{_UNCLOSED}"

# Since 3.12 a replacement field may hold any quote. An f-string with no quote, comment or
# nesting in its fields ends where a plain string would; the others are left to _formatted_end.
_TAME = "|".join(
    rf"""{quote}(?!{quote * 2})(?:[^{quote}{{\\\n]++|\\[^{{]|\{{[^{{}}"'#\n]*+\}})*+{quote}"""
    for quote in "\"'"
)
_CODE = re.compile(
    rf"""[^"'#]*+(?:(?:#.*+\n|(?<![fFtT])(?<![fFtT][rR])(?:{_SINGLE}|{_TRIPLE})|{_TAME})"""
    r"""[^"'#]*+)*+"""
)
_STRING_OR_COMMENT = re.compile(rf"#.*+|{_TRIPLE}|{_SINGLE}|({_UNCLOSED})")
_FORMATTED = re.compile(r"(?:(?<=\b[ft])|(?<=\b(?:r[ft]|[ft]r)))(\"{3}|'{3}|[\"'])", re.IGNORECASE)
_IN_TEXT = re.compile(r"""\\[^{}]|[{}"'\n]""")
_IN_FIELD = re.compile(r"""[{}()\[\]"'#:]""")
_MAX_NESTING = 100


def syntax_tree(text: str | bytes) -> ast.Module:
    """The only caller of `ast.parse`, which is not thread-safe. Raises one of PARSE_ERRORS."""
    # Python 3.11 has one depth counter for all parses, those of libraries too. Another can start
    # in the middle of this one only if the garbage collector runs a finaliser, so it is paused.
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(text)
        finally:
            if was_collecting:
                gc.enable()


def parse(text: str | bytes) -> ast.Module | None:
    if len(text) > MAX_PARSED:
        return None
    if len(text) > MAX_TOKENS:
        data = text if isinstance(text, bytes) else text.encode(errors="replace")
        if any(islice(_TOKEN.finditer(data), MAX_TOKENS, None)):
            return None
    try:
        return syntax_tree(text)
    except PARSE_ERRORS:
        return None


def without_docstrings(text: str) -> str:
    """Every string in triple quotes is emptied. Lines keep their numbers."""
    return _STRING_OR_COMMENT.sub(_emptied, text)


def _emptied(found: re.Match[str]) -> str:
    is_long = found[0].startswith(('"""', "'''"))
    return '"""' + "\n" * found[0].count("\n") + '"""' if is_long else found[0]


def dotted(node: ast.AST) -> tuple[str, ...]:
    """The words of `a.b.c`; none for any other expression, or an absurdly long one."""
    words: list[str] = []
    while isinstance(node, ast.Attribute) and len(words) < _MAX_WORDS:
        words.append(node.attr)
        node = node.value
    return (node.id, *reversed(words)) if isinstance(node, ast.Name) else ()


def last_word(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def defaults_of(parameters: ast.arguments) -> dict[str, ast.expr]:
    positional = reversed([*parameters.posonlyargs, *parameters.args])
    pairs = [
        *zip(positional, reversed(parameters.defaults), strict=False),
        *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
            return [name]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return [each.asname or each.name.partition(".")[0] for each in names]
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return [node.name] if node.name else []
        case ast.MatchMapping(rest=str(name)):
            return [name]
    return []


def matches_in_code(pattern: str | re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Those that start outside strings and comments."""
    lexer = PythonLexer(text)
    return (found for found in re.finditer(pattern, text) if lexer.in_code(found.start()))


class PythonLexer:
    """Answers for offsets in rising order, and reads no further than it was asked."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.position = 0
        self.last_token = (0, 0)
        """The string or comment that held the last offset found not to be code."""
        self.ended_in_string = False
        self._follow_fields = True

    def in_code(self, offset: int) -> bool:
        while self.position < offset:
            code = _CODE.match(self._text, self.position, offset)
            assert code is not None
            self.position = start = code.end()
            if start < offset:
                self.position = self._token_end(start)
                self.last_token = (start, self.position)
        return self.position == offset

    def _token_end(self, start: int) -> int:
        if self._follow_fields and (opening := _FORMATTED.match(self._text, start)):
            try:
                return self._formatted_end(opening.end(), opening[1], 0)
            except SyntaxError:
                self._follow_fields = False  # Each further failure could cost a whole pass.
        token = _STRING_OR_COMMENT.match(self._text, start)
        assert token is not None
        if token.lastindex and self._text.startswith(('"""', "'''"), start):
            self.ended_in_string = True
        return token.end()

    def _formatted_end(self, at: int, closer: str, depth: int) -> int:
        """The end of an f-string's text or, with "}" as the closer, of a format specification."""
        text = self._text
        while depth < _MAX_NESTING and (found := _IN_TEXT.search(text, at)):
            at = found.end()
            if text.startswith(closer, found.start()):
                return found.start() + len(closer)
            if found[0] == "\n" and closer in ("'", '"'):
                break
            if found[0] == "{":
                doubled = closer != "}" and text.startswith("{", at)
                at = at + 1 if doubled else self._field_end(at, depth + 1)
        raise SyntaxError

    def _field_end(self, at: int, depth: int) -> int:
        text = self._text
        brackets = 0
        while found := _IN_FIELD.search(text, at):
            character, at = found[0], found.end()
            if character in "([{":
                brackets += 1
            elif character in ")]}" and brackets:
                brackets -= 1
            elif character == "}":
                return at
            elif character == ":" and not brackets:
                return self._formatted_end(at, "}", depth + 1)
            elif opening := _FORMATTED.match(text, found.start()):
                at = self._formatted_end(opening.end(), opening[1], depth + 1)
            elif token := _STRING_OR_COMMENT.match(text, found.start()):
                if token.lastindex:
                    break
                at = token.end()
        raise SyntaxError


class NodeOffsets:
    """Turns the parser's lines and columns, which count UTF-8 bytes, into offsets in the text."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._columns: dict[int, list[int]] = {}

    def of(self, number: int, byte: int) -> int:
        line = self._lines[number - 1]
        if line.isascii():
            return self._starts[number - 1] + byte
        if number not in self._columns:
            encoded = enumerate(each.encode(errors="replace") for each in f"{line}\n")
            self._columns[number] = [at for at, character in encoded for _ in character]
        columns = self._columns[number]
        return self._starts[number - 1] + columns[min(byte, len(columns) - 1)]
