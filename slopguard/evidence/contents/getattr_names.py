"""Which names a module's `__getattr__` can give, where its text shows that."""

import ast
from collections.abc import Callable, Sequence

from slopguard.readers.python.syntax import bound_by, dotted

Strings = Callable[[ast.expr], list[str] | None]
"""Gives the strings in a literal collection, or in a variable that holds one."""


def names_given_by(function: ast.FunctionDef, strings: Strings) -> list[str] | None:
    """None unless every `return` stands under a test of the name against literals."""
    parameters = [*function.args.posonlyargs, *function.args.args]
    if function.decorator_list or len(parameters) != 1 or not _ends(function.body):
        return None
    name = parameters[0].arg
    if any(name in bound_by(node) for each in function.body for node in ast.walk(each)):
        return None
    names: list[str] = []
    waiting: list[ast.AST] = list(function.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.If) and (tested := _tested(node.test, name, strings)) is not None:
            if not _only_raises(node.body):
                names += tested
            waiting += node.orelse
        elif isinstance(node, ast.Return) and not _is_own_global(node.value, name):
            return None
        else:
            waiting += ast.iter_child_nodes(node)
    return names


def _tested(test: ast.expr, name: str, strings: Strings) -> list[str] | None:
    match test:
        case ast.Compare(ast.Name(left), [ast.Eq()], [ast.Constant(str(word))]) if left == name:
            return [word]
        case ast.Compare(ast.Name(left), [ast.In()], [collection]) if left == name:
            return strings(collection)
    return None


def _only_raises(body: Sequence[ast.stmt]) -> bool:
    return not any(isinstance(node, ast.Return) for each in body for node in ast.walk(each))


def _ends(body: Sequence[ast.stmt]) -> bool:
    """A function that runs off its end gives None for any name."""
    waiting = [body]
    while waiting:
        match waiting.pop()[-1:]:
            case [ast.If(body=one, orelse=other)]:
                waiting += [one, other]
            case [ast.Try(body=one, handlers=handlers)]:
                waiting += [one, *(each.body for each in handlers)]
            case [ast.Raise() | ast.Return()]:
                continue
            case _:
                return False
    return True


def _is_own_global(value: ast.expr | None, name: str) -> bool:
    match value:
        case ast.Subscript(ast.Call(function), ast.Name(key)):
            return key == name and dotted(function) == ("globals",)
    return False
