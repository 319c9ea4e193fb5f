"""Edits the copy of a wheel's text that ty reads, where annotations are missing or misleading.

Functions are found by patterns, since parsing whole wheels would take too long.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from slopguard.deep.findings import GETATTR_GIVES_DATA
from slopguard.readers.python.syntax import FUNCTIONS, bound_by, dotted, last_word, parse

MODULE = "_slopguard"
STUB = """\
from typing import Callable, Protocol, Self as Self
class Transparent(Protocol):
    def __call__[T](self, function: T, /) -> T: ...
def transparent(decorator: object) -> Transparent: ...
def makes_transparent[**P](factory: Callable[P, object]) -> Callable[P, Transparent]: ...
"""
"""The text of `MODULE`, which the hints refer to."""

PASSED_ON = f"{MODULE}_"
"""Begins a parameter that stands for a `**kwargs`, so that ty reports what goes into it."""

_RESULTS = {("pandas/core/frame.py", "__getitem__"): "Series | DataFrame"}
# Not `dt`, `cat` or `plot`, whose members are made at run time.
_PANDAS_ACCESSOR = re.compile(r"""\b(str|sparse)( = \w*Accessor\("\1", (\w++)\))""")
# Their functions are declared to give an array, and give a DataFrame when they are given one.
_KEEP_THE_ARGUMENTS_CLASS = re.compile(
    r"numpy/(?:_?core/fromnumeric|lib/_?(?:function_base|shape_base|type_check|ufunclike)\w*)\.pyi"
)

_IN_BRACKETS = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"
_FUNCTION = re.compile(
    rf"\n(?P<indent> {{0,8}}+)def (?P<name>\w++)(?P<parameters>{_IN_BRACKETS})"
    r"(?P<result> ->[^:\n]++)?:"
    r"(?P<body>(?:\r?\n(?:(?:(?P=indent) | *+#)[^\r\n]*+|[ \t]*+(?=[\r\n])))++)"
)
_ANNOTATED = re.compile(rf"(def (\w++)({_IN_BRACKETS})) ->[^:\n]{{1,300}}+(?=:)")
_DEFAULT_FLAG = re.compile(r"\b(\w++): Literal\[(True|False)\] = ")
_RETURNED = re.compile(rf"\breturn\b *+(\w*+)({_IN_BRACKETS})?([^#\r\n]*+)")
_DOCUMENTED = re.compile(r":rtype: *+(?::class:)?`?~?((?:\w++\.)*+[A-Z]\w*+)`?\s*?[\n\"]")
_MORE_KEYWORDS = re.compile(r"\*\*(\w++)(?:: [\w.]++)?(?=,?\s*+\)\Z)")
_LONE_STAR = re.compile(r"(?<!\*)\*(?!\*)")
_STAND_IN = re.compile(rf"(?:\*, )?{PASSED_ON}(\w++)=None")


def with_hints(path: str, data: bytes) -> bytes:
    text = data.decode("latin-1")  # Whatever the encoding is, this gives the same bytes back.
    # numpy's stubs say that whatever has this gives an array, but `np.log(series)` is a Series.
    if not path.startswith("numpy/"):
        text = text.replace("def __array__(", "def __as_array__(")
    if _KEEP_THE_ARGUMENTS_CLASS.fullmatch(path):
        text = _ANNOTATED.sub(r"\1", text)
    text = _hinted_source(path, text) if path.endswith(".py") else _without_doubtful_results(text)
    return text.encode("latin-1")


def _hinted_source(path: str, text: str) -> str:
    if path in GETATTR_GIVES_DATA:  # With it, ty would take any method to be there.
        text = text.replace("def __getattr__(", "def __getdata__(")
    if path.startswith("pandas/") and 'Accessor("' in text:
        text = _PANDAS_ACCESSOR.sub(r'\1: "\3"\2', text)
    if _is_worth_a_look(text):
        text = _FUNCTION.sub(lambda found: _hinted_function(path, found), text)
    if f'-> "{MODULE}' in text:
        top = path.partition("/")[0].removesuffix(".py")
        text += f"\nimport {MODULE}\n"
        text += f"import {top} as {MODULE}_top\n" if f"{MODULE}_top." in text else ""
    return text


def _without_doubtful_results(stub: str) -> str:
    """Where overloads give a flag both defaults, ty takes the first, and may take the wrong one."""
    if "Literal[True] = ..." not in stub:
        return stub
    flags = {
        (name, *flag)
        for _, name, parameters in _ANNOTATED.findall(stub)
        for flag in _DEFAULT_FLAG.findall(parameters)
    }
    doubtful = {name for name, flag, on in flags if on == "True" and (name, flag, "False") in flags}
    return _ANNOTATED.sub(lambda found: found[1 if found[2] in doubtful else 0], stub)


def with_keywords_restored(text: str) -> str:
    return _STAND_IN.sub(r"**\1", text) if PASSED_ON in text else text


def is_marked_transparent(decorator: ast.AST) -> bool:
    return any(dotted(each)[:1] == (MODULE,) for each in getattr(decorator, "decorator_list", ()))


def _is_worth_a_look(text: str) -> bool:
    return "**" in text or "return self" in text or ":rtype:" in text


def _hinted_function(path: str, function: re.Match[str]) -> str:
    indent, name, parameters, result, body = function.groups("")
    if not (_is_worth_a_look(body) or (path, name) in _RESULTS):
        return function[0]
    parts = body.split('"""')
    if len(parts) % 2 == 0:  # A string has lines that are not indented, so the body goes on.
        return function[0]
    code = "".join(parts[::2])
    # After a blank line, so that it has no decorator of its own.
    is_bare = function.string.endswith(("\n", "\n\r"), 0, function.start())
    if "wraps(" in code and is_bare and not (indent or result):
        return _mark_for(function[0]) + function[0]
    if not result and "yield" not in code:
        found = _RESULTS.get((path, name)) or _result_of(path, code, "".join(parts[1:2]) + '"')
        result = f' -> "{found}"' if found else ""
    if not name.startswith("_"):
        parameters = _with_keywords_exposed(parameters, code)
    return f"\n{indent}def {name}{parameters}{result}:{body}"


def _result_of(path: str, code: str, docstring: str) -> str:
    """For `return self`, or for the one class that a Sphinx docstring names."""
    returned = {(word, call, rest.strip()) for word, call, rest in _RETURNED.findall(code)}
    if returned == {("self", "", "")} and "self =" not in code:
        return f"{MODULE}.Self"
    documented = _DOCUMENTED.search(docstring)
    # A docstring is not believed where the code returns an expression, such as a list.
    if not documented or any(not word or rest[:1] not in ("", ".") for word, _, rest in returned):
        return ""
    top, _, inside = documented[1].partition(".")
    return f"{MODULE}_top.{inside}" if inside and path.startswith(f"{top}/") else documented[1]


def _with_keywords_exposed(parameters: str, code: str) -> str:
    """Only if the function does nothing with its `**kwargs` but pass them on."""
    more = _MORE_KEYWORDS.search(parameters)
    if more is None:
        return parameters
    passed = code.count(f"**{more[1]}")
    if not passed or code.count(more[1]) != passed + code.count(f"{more[1]}.setdefault("):
        return parameters
    star = "" if _LONE_STAR.search(parameters) else "*, "
    return f"{parameters[: more.start()]}{star}{PASSED_ON}{more[1]}=None{parameters[more.end() :]}"


def _mark_for(definition: str) -> str:
    """To ty, a decorator without annotations makes a function of which nothing is known."""
    match parse(definition):
        case ast.Module([ast.FunctionDef() as function]):
            if _is_transparent(function):
                return f"\nimport {MODULE}\n@{MODULE}.transparent"
            if (made := _returned_function(function)) and _is_transparent(made):
                return f"\nimport {MODULE}\n@{MODULE}.makes_transparent"
    return ""


def _is_transparent(decorator: ast.FunctionDef) -> bool:
    """Whether its wrapper hands on all arguments as they are, and returns what comes back."""
    wrapper = _returned_function(decorator)
    if wrapper is None or len(decorator.args.args) != 1:
        return False
    wrapped, given = decorator.args.args[0].arg, wrapper.args
    if not (given.vararg and given.kwarg) or given.defaults or given.kwonlyargs:
        return False
    if any(last_word(getattr(each, "func", each)) != "wraps" for each in wrapper.decorator_list):
        return False
    named = [each.arg for each in (*given.posonlyargs, *given.args)]
    unpacked = {given.vararg.arg, given.kwarg.arg}
    nodes = list(ast.walk(decorator))
    mentions = [each for each in nodes if isinstance(each, ast.Name)]
    starred = {each.value for each in nodes if isinstance(each, ast.Starred)}
    starred |= {each.value for each in nodes if isinstance(each, ast.keyword) and not each.arg}
    if any(each.id in unpacked and each not in starred for each in mentions):
        return False
    if any(wrapped in bound_by(each) for each in mentions):
        return False
    call = f"{wrapped}({', '.join([*named, f'*{given.vararg.arg}', f'**{given.kwarg.arg}'])})"
    results = list(_results(wrapper))
    return bool(results) and all(_is_written(each, call) for each in results)


def _is_written(node: ast.expr | None, text: str) -> bool:
    try:
        return isinstance(node, ast.Call) and ast.unparse(node) == text
    except RecursionError:
        return False


def _returned_function(outer: ast.FunctionDef) -> ast.FunctionDef | None:
    """The function in its body that it always returns."""
    names = {dotted(each) if each else () for each in _results(outer)}
    inner = [each for each in outer.body if isinstance(each, ast.FunctionDef)]
    found = next((each for each in inner if names == {(each.name,)}), None)
    is_rebound = found and sum(found.name in bound_by(each) for each in ast.walk(outer)) > 1
    return None if is_rebound else found


def _results(function: ast.FunctionDef) -> Iterator[ast.expr | None]:
    """What it returns or yields, without its inner functions."""
    waiting: list[ast.AST] = list(function.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Return):
            yield node.value
        elif isinstance(node, ast.Yield | ast.YieldFrom):
            yield node
        elif not isinstance(node, FUNCTIONS):
            waiting += ast.iter_child_nodes(node)
