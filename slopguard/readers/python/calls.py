"""What Python source does to its imports by calling: edits of `sys.path`, and imports by string."""

import ast
import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from slopguard.core.model import UNKNOWN_FOLDER
from slopguard.readers.python.syntax import STRING, matches_in_code, parse

_BY_STRING = re.compile(
    r"""(?:import_module|__import__)\(\s*+(?:name\s*+=\s*+)?(["'])([^\W\d][\w.]*+)\1\s*+([,)])"""
)
_RELATIVE = re.compile(r"(?:[^()]|\(\)){0,200}?(?:\blevel\s*+=|,)\s*+[1-9]\s*+\)")
_CALLERS = re.compile(r"(?:(?<![\w.])|(?<=\bimportlib\.)|(?<=\bbuiltins\.))")
_EDIT = re.compile(
    r"sys\.path(?:\.(?:insert|append|extend)(?=\()|(?:\[[\d:]*+\])?[ \t]*+\+?=(?!=)[ \t]*+)"
    r"|site\.addsitedir(?=\()"
)
_ASSIGNMENT = re.compile(r"^[ \t]*+(\w++)[ \t]*+(?::[ \t]*+\w++[ \t]*+)?=(?!=)[ \t]*+", re.M)
_LOOP = re.compile(r"^[ \t]*+for ([\w, ()]{1,100}?) in\b", re.M)
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(rf"{STRING}|#.*+|\\\n|[()\[\]{{}}\n;]")
_MAX_EDITS = 20
_MAX_EXPRESSION = 1000
_MAX_STEPS = 200
_FILE = "__file__"
_UNCHANGED = frozenset(
    {"abspath", "realpath", "normpath", "resolve", "absolute", "as_posix", "str", "fspath"}
)
_JOINS = frozenset({"join", "joinpath", "Path", "PurePath", "getcwd", "cwd"})


def imports_by_string(text: str) -> Iterator[tuple[int, int, int]]:
    """For each literal, absolute one: where the call starts, and the module's span."""
    for call in matches_in_code(_BY_STRING, text):
        start = call.start()
        # Another object's `import_module` may look anywhere.
        if not _CALLERS.match(text, start):
            continue
        if call[3] == ")" or not _RELATIVE.match(text, call.end()):
            yield start, *call.span(2)


def path_edits(text: str) -> list[str]:
    """The folders put on the import path, from the file's own folder.

    `UNKNOWN_FOLDER` is among them if they come from a loop, or a list that is not spelt out.
    """
    edits = list(islice(matches_in_code(_EDIT, text), _MAX_EDITS))
    if not edits:
        return []
    assignments = [(each[1], each.end()) for each in _ASSIGNMENT.finditer(text, 0, edits[-1].end())]
    looped = {
        name for each in _LOOP.findall(text, 0, edits[-1].end()) for name in _WORD.findall(each)
    }
    folders = []
    for edit in edits:
        variables = {name: at for name, at in assignments if at < edit.start()}
        paths = _Paths(text, variables, looped)
        adds_several = not edit[0].endswith(("insert", "append", "addsitedir"))
        for node in _members(_expression(text, edit.end())):
            if (path := paths.of(node)) is not None:
                folders.append(posixpath.normpath(path.replace("\\", "/")))
            elif adds_several or any(map(paths.is_looped, ast.walk(node))):
                folders.append(UNKNOWN_FOLDER)
            if paths.varies:
                folders.append(UNKNOWN_FOLDER)
    return folders


def _expression(text: str, start: int) -> ast.expr | None:
    rest = text[start : start + _MAX_EXPRESSION]
    depth = 0
    for token in _TOKEN.finditer(rest):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth <= 0 and token[0] in ("\n", ";"):
            rest = rest[: token.start()]
            break
    match parse(rest):
        case ast.Module(body=[ast.Expr(value=expression)]):
            return expression
    return None


def _members(node: ast.expr | None) -> Iterator[ast.expr]:
    """Of arguments, of a list, or of `[...] + sys.path`."""
    match node:
        case ast.Tuple(elts=members) | ast.List(elts=members):
            yield from members
        case ast.BinOp(left=ast.List(elts=members)) | ast.BinOp(right=ast.List(elts=members)):
            yield from members
        case ast.expr():
            yield node


class _Paths:
    """Works out a path without running anything. The working folder stands as the file's."""

    def __init__(self, text: str, variables: dict[str, int], looped: set[str]) -> None:
        self._text = text
        self._variables = variables
        self._looped = looped
        self._steps = 0
        self.varies = False
        """Whether a path depends on a loop's variable."""

    def is_looped(self, node: ast.AST | None) -> bool:
        return isinstance(node, ast.Name) and node.id in self._looped

    def of(self, node: ast.expr | None) -> str | None:
        self.varies |= self.is_looped(node)
        self._steps += 1
        if self._steps > _MAX_STEPS:
            return None
        match node:
            case ast.Constant(value=str(path)):
                return path
            case ast.Name(id="__file__"):
                return _FILE
            case ast.Name(id=name) if name in self._variables:
                return self.of(_expression(self._text, self._variables[name]))
            case ast.Attribute(attr="pardir"):
                return ".."
            case ast.Attribute(attr="parent", value=path):
                return self._above(path, 1)
            case ast.Subscript(
                value=ast.Attribute(attr="parents", value=path), slice=ast.Constant(value=int(up))
            ):
                return self._above(path, min(up, 50) + 1)
            case ast.BinOp(op=ast.Div(), left=left, right=right):
                return self._join([left, right])
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                return self._concatenate([left, right])
            case ast.JoinedStr(values=parts):
                return self._concatenate(parts)
            case ast.FormattedValue(value=path):
                return self.of(path)
            case ast.Call(func=ast.Name(id=function), args=arguments):
                return self._call(function, arguments)
            case ast.Call(func=ast.Attribute(attr=function, value=owner), args=arguments):
                is_method = function in ("joinpath", "resolve", "absolute", "as_posix")
                return self._call(function, [owner, *arguments] if is_method else arguments)
        return None

    def _call(self, function: str, arguments: list[ast.expr]) -> str | None:
        if function in _JOINS:
            return self._join(arguments)
        if arguments and function in _UNCHANGED:
            return self.of(arguments[0])
        return self._above(arguments[0], 1) if arguments and function == "dirname" else None

    def _above(self, node: ast.expr, levels: int) -> str | None:
        path = self.of(node)
        return None if path is None else posixpath.join(path, *[".."] * levels)

    def _join(self, nodes: list[ast.expr]) -> str | None:
        parts = [self.of(node) for node in nodes]
        # What follows an unknown base, such as an imported BASE_DIR, may still be found.
        if None in parts[1:] or parts == [None]:
            return None
        return posixpath.join(".", *filter(None, parts))

    def _concatenate(self, nodes: list[ast.expr]) -> str | None:
        parts = [self.of(node) for node in nodes]
        if not parts or None in parts[1:] or parts == [None]:
            return None
        return "".join("." if part is None else part for part in parts)
