"""Which statements of a Python module give a variable its value at a given place."""

import ast
from collections.abc import Callable
from typing import NamedTuple

Function = ast.FunctionDef | ast.Lambda
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ADDING = ("append", "extend", "insert", "add", "update")


class Binding(NamedTuple):
    statement: ast.stmt | ast.expr
    value: ast.expr | ast.FunctionDef
    keys: tuple[ast.expr, ...] = ()
    """`variable[key] = value`."""
    adds: bool = False


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


class Scopes:
    def __init__(self, tree: ast.Module, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.AST, ast.AST] = {tree: tree}
        self._bindings: dict[tuple[ast.AST, str], list[Binding]] = {}
        self.results: dict[ast.AST, list[ast.expr]] = {}
        """What each function returns or yields."""
        for node in ast.walk(tree):
            scope = node if isinstance(node, Function) else self._scopes[node]
            for child in ast.iter_child_nodes(node):
                self._parents[child], self._scopes[child] = node, scope
            self._note(node)
        for bindings in self._bindings.values():
            bindings.sort(key=lambda binding: _end(binding.statement))

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._bind(target, Binding(node, value))
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                self._bind(target, Binding(node, value))
            case ast.AugAssign(target, _, value):
                self._bind(target, Binding(node, value, adds=True))
            case ast.FunctionDef(name):
                self._bind(ast.Name(name), Binding(node, node))
            case ast.Call(ast.Attribute(target, method), arguments) if method in _ADDING:
                for value in arguments[-1:]:
                    self._bind(target, Binding(node, value, adds=True))
                for each in node.keywords:
                    keys = (ast.Constant(each.arg),) if each.arg else ()
                    self._bind(target, Binding(node, each.value, keys, adds=True))
            case ast.Call(ast.Attribute(target, "setdefault"), [key, value]):
                self._bind(target, Binding(node, value, (key,), adds=True))
            case ast.Return(result) | ast.Yield(result) | ast.YieldFrom(result) if result:
                self.results.setdefault(self._scopes[node], []).append(result)
            case ast.Lambda(_, body):
                self.results[node] = [body]

    def _bind(self, target: ast.expr, binding: Binding) -> None:
        match target:
            case ast.Name(name):
                scope = self._scopes[binding.statement]
                self._bindings.setdefault((scope, name), []).append(binding)
            case ast.Tuple(targets) if isinstance(binding.value, ast.Tuple):
                for each, value in zip(targets, binding.value.elts, strict=False):
                    self._bind(each, binding._replace(value=value))
            case _:
                keys: list[ast.expr] = []
                while step := _step(target):
                    target, key = step
                    keys.append(key)
                if keys and isinstance(target, ast.Name):
                    path = (*reversed(keys), *binding.keys)
                    self._bind(target, binding._replace(keys=path, adds=True))

    def find(self, use: ast.Name) -> tuple[list[Binding], Function | None]:
        """The bindings that may reach this use, and the function whose parameter it may be."""
        found: list[Binding] = []
        node: ast.AST = use
        while parent := self._parents.get(node):
            scope = self._scopes[parent] if not isinstance(parent, Function) else parent
            bindings = self._bindings.get((scope, use.id), [])
            self._spend(len(bindings))
            if (header := _header(parent, node, use)) is not None:
                inside = [
                    each
                    for each in bindings
                    if _end(header) < _end(each.statement) <= (use.lineno, use.col_offset)
                ]
                return [Binding(header, header), *inside], None
            if parent is scope:
                found = self._reaching(bindings, use) if scope is self._scopes[use] else bindings
                if isinstance(scope, Function) and use.id in parameters(scope):
                    return found, scope
                if any(not binding.adds for binding in found):
                    break
            node = parent
        return found, None

    def _reaching(self, bindings: list[Binding], use: ast.Name) -> list[Binding]:
        """Those before the use, back to the last assignment that is sure to have run."""
        around: set[ast.AST] = set()
        node: ast.AST | None = use
        while node := self._parents.get(node) if node else None:
            around.add(node)
        reaching = []
        for binding in reversed(bindings):
            if _end(binding.statement) <= (use.lineno, use.col_offset):
                reaching.append(binding)
                block = self._parents[binding.statement]
                while isinstance(block, ast.With) and block not in around:
                    block = self._parents[block]
                if not binding.adds and block in around and not isinstance(block, ast.If | ast.Try):
                    break
        return reaching[::-1]


def parameters(function: Function) -> list[str]:
    arguments = function.args
    listed = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [each.arg for each in (*listed, arguments.kwarg) if each]


def _step(target: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    match target:
        case ast.Subscript(table, key) | ast.Call(ast.Attribute(table, "setdefault"), [key, _]):
            return table, key
    return None


def _header(parent: ast.AST, child: ast.AST, use: ast.Name) -> ast.expr | None:
    """What a `with`, a loop or a comprehension around the use takes the variable from."""
    pairs: list[tuple[ast.AST, ast.expr | None, ast.expr]] = []
    if isinstance(parent, ast.With):
        pairs = [(each, each.optional_vars, each.context_expr) for each in parent.items]
    elif isinstance(parent, ast.For):
        pairs = [(parent.iter, parent.target, parent.iter)]
    elif isinstance(parent, _COMPREHENSIONS):
        pairs = [(each, each.target, each.iter) for each in parent.generators]
    header = None
    for clause, target, value in pairs:
        if clause is child:
            break
        if target and any(getattr(each, "id", None) == use.id for each in ast.walk(target)):
            header = value
    return header


def _end(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
