"""Walks Python's statements and expressions over abstract values. It takes every branch."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any

from slopguard.behaviour.library import LibraryCalls, fill
from slopguard.behaviour.values import (
    ANYTHING,
    DECODED,
    MAX_ENTRIES,
    MIN_HIDDEN,
    UNKNOWN,
    Arguments,
    Box,
    Class,
    External,
    Function,
    FunctionNode,
    Imported,
    Scope,
    Value,
    bag,
    blur,
    concatenate,
    entries_of,
    given,
    in_order,
    is_exact,
    only,
    origins,
    sequence,
    shorten,
    text_of,
    texts,
    union,
)
from slopguard.readers.python.syntax import bound_by, defaults_of

_OPERATORS: dict[type, str] = {
    ast.Div: "truediv",
    ast.Mult: "mul",
    ast.BitOr: "or",
    ast.BitAnd: "and",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
_OTHER_WAYS_TO_RUN = [{(name,)} for name in ("__main__", "__mp_main__", "__channelexec__")]
_TYPE_CHECKING = {"typing.TYPE_CHECKING", "typing_extensions.TYPE_CHECKING"}
_SEARCH_PATH = (External("sys.path"), External("site.addsitedir"))
_MAX_CONSTANT = 64 * 1024
_PERCENT_FIELD = r"%(?:\((\w+)\))?[-#0 +.\d]*[a-z]"


class Interpreter(LibraryCalls):
    call_site: ast.expr | ast.stmt = ast.Pass(lineno=0, col_offset=0)
    rebindings = 0
    raised: Value = ()
    _handlers: dict[type, Callable[[Any, Any], Value | None]] = {}  # noqa: RUF012

    def evaluate(self, node: ast.AST | None) -> Value:
        """Of a statement too."""
        self.steps += 1
        kind = type(node)
        if (handler := self._handlers.get(kind)) is None:
            handler = getattr(Interpreter, f"_{kind.__name__}", Interpreter._other)
            self._handlers[kind] = handler
        return handler(self, node) or ()

    def block(self, nodes: Iterable[ast.AST], *, is_certain: bool = True) -> None:
        scope = self.scope
        scope.branches += not is_certain
        for node in nodes:
            self.spend(0)
            self.evaluate(node)
        scope.branches -= not is_certain

    def _other(self, node: ast.AST | None) -> Value:
        for child in ast.iter_child_nodes(node) if node else ():
            if isinstance(child, ast.expr | ast.stmt):
                self.evaluate(child)
        return ANYTHING if node else ()

    # Names

    def bind(self, name: str, value: Value) -> None:
        scope = self.scope.outer.get(name, self.scope)
        before = scope.names.get(name)
        if before is None or (scope is self.scope and not scope.branches):
            scope.names[name] = value
        elif before != value:
            if scope.loops and value and type(value[0]) is str:
                value = (*value, blur(value[0]))  # More turns of the loop may build on it.
            self.add(scope.names, name, value)
            self.rebindings += any(each not in before for each in only(value, Function, External))

    def _Name(self, node: ast.Name) -> Value:
        scope, name = self.scope, node.id
        while scope.parent and name not in scope.names:
            scope = scope.parent
        if name in scope.names:
            found = self.resolve(scope.names[name])
            # A builtin stays in force if the statement that would hide it does not run.
            may_be_builtin = name in ("exec", "eval") and not scope.parent
            return (*found, External(f"builtins.{name}")) if may_be_builtin else found
        match name:
            case "__name__":
                return (scope.module,)
            case "__package__":
                return (self.package(1),)
            case "__builtins__":
                return (External("builtins"),)
            case "__path__":
                self.has_computed_import = True
                return ANYTHING
            case "__file__":
                return ANYTHING
        return (*self.in_module(scope, name), External(f"builtins.{name}"))

    def package(self, level: int) -> str:
        level -= self.scope.path.endswith("__init__.py")
        words = self.layout.module_of(self.scope.path).split(".")
        return ".".join(words[: len(words) - level])

    def assign(self, target: ast.AST | None, value: Value) -> None:
        match target:
            case ast.Name():
                self.bind(target.id, value)
            case ast.Attribute():
                holder = self.evaluate(target.value)
                self.set_attribute(holder, target.attr, value)
                self.call_special(holder, "__setattr__", (target.attr,), value)
                if target.attr == "__annotations__":
                    self.type_hint(value)
            case ast.Subscript():
                if getattr(target.value, "attr", "") == "__annotations__":
                    self.type_hint(value)
                self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
            case ast.Starred():
                self.assign(target.value, (bag(value),))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                is_even = all(
                    type(b) is not Box or (len(b.entries) == len(parts) and not b.is_mapping)
                    for b in value
                )
                for index, part in enumerate(parts):
                    self.assign(part, self.item(value, (index,)) if is_even else self.items(value))

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        # Many libraries evaluate the hints of a class, so text in one counts at once.
        self._annotation(node.annotation)
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _annotation(self, node: ast.expr | None, *, is_type: bool = True) -> None:
        """Imported names are not looked up, as that would load their modules for nothing."""
        if isinstance(node, ast.Subscript):
            form = getattr(node.value, "id", "") or getattr(node.value, "attr", "")
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            types = {"Literal": 0, "Annotated": 1}.get(form, len(parts))
            for index, part in enumerate([node.value, *parts]):
                self._annotation(part, is_type=is_type and index <= types)
        elif isinstance(node, ast.Attribute):
            self._annotation(node.value, is_type=False)
        elif isinstance(node, ast.Tuple | ast.List | ast.BinOp):
            for part in (node.left, node.right) if isinstance(node, ast.BinOp) else node.elts:
                self._annotation(part, is_type=is_type)
        elif node and (is_type or not isinstance(node, ast.Name | ast.Constant)):
            names = self.scope.top.names
            value = names.get(node.id, ()) if isinstance(node, ast.Name) else self.evaluate(node)
            if is_type and value and type(value[0]) in (str, External):
                self.call_site = node
                self.type_hint(value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        left, right = self.evaluate(node.target), self.evaluate(node.value)
        for box in (each for each in left if isinstance(each, Box)):
            self.add(box.entries, UNKNOWN, self.item(right, ANYTHING))
        self.assign(node.target, self._operate(left, node.op, right))

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        # The rest of the expression may keep it from being reached.
        self.add(self.scope.names, node.target.id, value := self.evaluate(node.value))
        return value

    def _Global(self, node: ast.Global) -> None:
        self.scope.outer.update(dict.fromkeys(node.names, self.scope.top))

    def _Nonlocal(self, node: ast.Nonlocal) -> None:
        for name in node.names:
            scope = self.scope.parent or self.scope
            while scope.parent and name not in scope.names:
                scope = scope.parent
            self.scope.outer[name] = scope

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self.import_module(alias.name), alias.name.partition(".")[0]
            self.bind(alias.asname or top, module if alias.asname else (self.module(top),))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        (module,) = self.import_module(node.module or "", node.level)
        for alias in node.names:
            name = alias.asname or alias.name
            if name == "*":
                top = self.scope.top
                top.stars += (module,)
                self.spend(len(top.stars) + len(top.names))
                for hidden in top.names if isinstance(module, Imported) else ():
                    top.names[hidden] += (Imported(getattr(module, "module", ""), hidden),)
            elif isinstance(module, Imported):
                self.import_module(f"{module.module}.{alias.name}")
                self.bind(name, (imported := Imported(module.module, alias.name),))
                self.imported_names[imported] = None
            else:
                self.bind(name, self.attribute((module,), alias.name))

    # Control

    def _Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _If(self, node: ast.If) -> None:
        rest: list[ast.stmt] = [node]
        while len(rest) == 1 and isinstance(branch := rest[0], ast.If):
            truth = self._truth(branch.test)
            if truth is not False:
                self.block(branch.body, is_certain=False)
            rest = [] if truth else branch.orelse
        self.block(rest, is_certain=False)

    def _truth(self, test: ast.expr) -> bool | None:
        """Known only for literals and the idioms that keep code from running at import."""
        match test:
            case ast.UnaryOp(op=ast.Not()):
                truth = self._truth(test.operand)
                return None if truth is None else not truth
            case ast.BoolOp():
                truths, decisive = [self._truth(v) for v in test.values], type(test.op) is ast.Or
                return decisive if decisive in truths else None
            case ast.Constant():
                return bool(test.value)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() as op], comparators=[right]):
                sides = [test.left, right]
                values = {self.evaluate(side) for side in sides}
                is_idiom = any(type(side) is ast.Name and side.id == "__name__" for side in sides)
                others = values - {(self.scope.module,)}
                if is_idiom and len(values) == 2 and others in _OTHER_WAYS_TO_RUN:
                    return isinstance(op, ast.NotEq)
                return None
        value = self.evaluate(test)
        self.call_special(value, "__bool__")
        if self.has_set_type_checking:
            return None
        is_flag = type(test) is ast.Name and test.id == "TYPE_CHECKING" and value == (False,)
        names = {each.name if isinstance(each, External) else "" for each in value}
        return False if is_flag or (names and names <= _TYPE_CHECKING) else None

    def _For(self, node: ast.For | ast.While) -> None:
        scope = self.scope
        if isinstance(node, ast.While):
            self.evaluate(node.test)
        else:
            items = self.items(self.evaluate(node.iter))
            scope.branches += 1
            self.assign(node.target, items)
            scope.branches -= 1
        scope.loops += 1
        before = self.rebindings
        self.block(node.body, is_certain=False)
        if self.rebindings != before and scope.loops == 1:
            self.block(node.body, is_certain=False)
        scope.loops -= 1
        self.block(node.orelse, is_certain=False)

    _AsyncFor = _While = _For

    def _Try(self, node: ast.Try) -> None:
        before, self.raised = self.raised, ()
        self.block(node.body, is_certain=False)
        # A call that is not followed a second time raises nothing new.
        caught, self.raised = self.raised or before[-2:], (*before, *self.raised)[-MAX_ENTRIES:]
        for handler in node.handlers:
            if handler.name:
                self.add(self.scope.names, handler.name, union([caught, ANYTHING]))
            self.block([*([handler.type] if handler.type else []), *handler.body], is_certain=False)
        self.block([*node.orelse, *node.finalbody], is_certain=False)

    _TryStar = _Try

    def _With(self, node: ast.With | ast.AsyncWith) -> None:
        prefix = "__a" if isinstance(node, ast.AsyncWith) else "__"
        managers = []
        for item in node.items:
            managers.append(manager := self.evaluate(item.context_expr))
            yielded = [self.items((each,)) for each in manager if isinstance(each, Box)]
            entered = self.call_special(manager, f"{prefix}enter__")
            self.assign(item.optional_vars, union([entered, *yielded]) or manager)
        self.block(node.body, is_certain=False)
        self.call_special(union(managers), f"{prefix}exit__")

    _AsyncWith = _With

    def _Match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)
        for case in node.cases:
            for name in (name for each in ast.walk(case.pattern) for name in bound_by(each)):
                self.add(self.scope.names, name, union([subject, self.item(subject, ANYTHING)]))
            self.block([*([case.guard] if case.guard else []), *case.body], is_certain=False)

    def _Raise(self, node: ast.Raise) -> None:
        raised = (*self.evaluate(node.exc), *self.evaluate(node.cause))
        made = self.call(only(raised, Class), Arguments())
        self.raised = (*self.raised, *raised, *made)[-MAX_ENTRIES:]

    def _Return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value)
        self.scope.result = union([self.scope.result, value])

    def _Yield(self, node: ast.Yield | ast.YieldFrom) -> Value:
        value = self.evaluate(node.value)
        scope = self.scope
        if isinstance(node, ast.YieldFrom):
            scope.result += value
            return union([ANYTHING, value])  # With what the other generator returns.
        scope.result += (Box({UNKNOWN: value}, generator=scope),)
        self.raised += scope.sent  # It may have been thrown in.
        return (UNKNOWN, *scope.sent)

    _YieldFrom = _Yield

    # Functions and classes

    def _enclosing(self) -> Scope:
        """A class's body is no scope for what is defined in it."""
        scope = self.scope
        is_class_body = scope.owner and scope.owner.names is scope.names
        return scope.parent if scope.parent and is_class_body else scope

    def _Lambda(self, node: FunctionNode) -> Value:
        defaults = {
            name: self.evaluate(default)
            for name, default in defaults_of(node.args).items()
            if type(default) is not ast.Constant
        }
        scope = self._enclosing()
        is_kept = isinstance(node, ast.Lambda) or scope.parent
        definition = node if is_kept or not node.end_lineno else (node.lineno, node.end_lineno)
        name, owner = getattr(node, "name", ""), self.scope.owner
        return (Function(name, scope, definition, owner, defaults, self._origin(node)),)

    def _origin(self, node: FunctionNode | ast.ClassDef) -> int:
        scope = self._enclosing()
        around = [a for value in scope.names.values() for a in value] if scope.parent else []
        self.spend(len(around) // 4)
        given_functions = frozenset(origins(only(around, Function)))
        return hash((scope.path, node.lineno, node.col_offset, given_functions))

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        for annotation in _annotations(node):
            self._annotation(annotation, is_type=False)
        self.bind(node.name, self._decorate(node.decorator_list, self._Lambda(node)))

    _AsyncFunctionDef = _FunctionDef

    def definition(self, function: Function) -> FunctionNode:
        if isinstance(function.definition, tuple):
            return self.sources.function(function.scope.path, *function.definition)
        return function.definition

    def signature_hints(self, function: Function) -> None:
        saved = self.scope, self.call_site
        self.scope = Scope(function.scope.path, function.scope.module, function.scope)
        try:
            for annotation in _annotations(self.definition(function)):
                self._annotation(annotation)
        finally:
            self.scope, self.call_site = saved

    def _decorate(self, decorators: list[ast.expr], value: Value) -> Value:
        for node in reversed(decorators):
            decorator = self.evaluate(node)
            self.call_site = node
            result = self.call(decorator, given(value))
            known = tuple(each for each in result if not isinstance(each, str | int | External))
            # What cannot be followed is taken to wrap what it was given.
            value = known if known and len(known) == len(result) else union([known, value])
        return value

    def _ClassDef(self, node: ast.ClassDef) -> None:
        bases = only(union([self.evaluate(base) for base in node.bases]), Class, External)
        named = {each.arg or "": self.evaluate(each.value) for each in node.keywords}
        fields = [getattr(s.target, "id", "") for s in node.body if type(s) is ast.AnnAssign]
        outer = self.scope
        body = Scope(outer.path, outer.module, self._enclosing())
        metaclass, origin = named.pop("metaclass", ()), self._origin(node)
        body.owner = made = Class(node.name, bases, metaclass, body.names, origin, tuple(fields))
        self.scope = body
        try:
            self.block(node.body)
        finally:
            self.scope = outer
        self.call(only(made.metaclass, Function), Arguments(rest=ANYTHING))
        self.run_class_hooks(made, tuple(named.items()))
        self.bind(node.name, union([(made,), self._decorate(node.decorator_list, (made,))]))

    def _Call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        positional, rest = self._elements(node.args)
        named: list[tuple[str, Value]] = []
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                named.append((keyword.arg, value))
            else:
                named += entries_of(value)
        self.spend(len(named))
        self.call_site = node
        return self.call(callee, Arguments(tuple(positional), tuple(named), rest))

    def _elements(self, nodes: list[ast.expr]) -> tuple[list[Value], Value]:
        """Those whose places are known, and the rest."""
        placed: list[Value] = []
        rest: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                (rest or placed).append(self.evaluate(node))
                continue
            value = self.evaluate(node.value)
            if not rest and (known := in_order(value)) is not None and len(placed) < MAX_ENTRIES:
                placed += known
            else:
                rest.append(self.items(value))
        return placed, union(rest) if rest else ()

    # Data

    def _Constant(self, node: ast.Constant) -> Value:
        value = node.value
        if isinstance(value, str | bytes):
            text = value if isinstance(value, str) else value.decode("latin-1")
            return (text,) if len(text) <= _MAX_CONSTANT else self._charged((shorten(text),))
        return (value,) if isinstance(value, int) and value < 2**64 else ()

    def _Attribute(self, node: ast.Attribute) -> Value:
        value = self.attribute(self.evaluate(node.value), node.attr)
        self.has_changed_path |= value[0] in _SEARCH_PATH
        return value

    def _Subscript(self, node: ast.Subscript) -> Value:
        value = self.evaluate(node.value)
        if not isinstance(node.slice, ast.Slice):
            return self.item(value, self.evaluate(node.slice))
        parts = map(self.evaluate, (node.slice.lower, node.slice.upper, node.slice.step))
        bounds: list[Any] = [
            part[0] if len(part) == 1 else UNKNOWN if part else None for part in parts
        ]
        is_known = all(each is None or type(each) is int for each in bounds) and bounds[2] != 0
        results: list[Value] = []
        for atom in value:
            text = text_of((atom,))
            self.spend(len(text) // 32)
            if isinstance(atom, Box):
                results.append((bag(self.items((atom,))),))
            elif is_known and is_exact(text) and (len(text) < MIN_HIDDEN or not bounds[2]):
                results.append((text[slice(*bounds)],))
            else:
                is_hidden = bounds[2] == -1 and len(text) >= MIN_HIDDEN
                results.append((DECODED * is_hidden + blur(text),))
        return union(results)

    def _List(self, node: ast.List) -> Value:
        placed, rest = self._elements(node.elts)
        box = sequence(placed)
        if rest:
            self.add(box.entries, UNKNOWN, rest)
        return (box,)

    _Tuple = _Set = _List

    def _Dict(self, node: ast.Dict) -> Value:
        box = Box({}, is_mapping=True)
        pairs = [
            (self.evaluate(key) if key else None, self.evaluate(v))
            for key, v in zip(node.keys, node.values, strict=True)
        ]
        if len(pairs) > MAX_ENTRIES:
            pairs = [(ANYTHING, union(value for _, value in pairs))]
        for keys, value in pairs:
            if keys is None:
                self.call_external(External("<container>.update"), given((box,), value))
            else:
                self.set_item((box,), keys, value)
        return (box,)

    def _ListComp(self, node: ast.ListComp | ast.DictComp) -> Value:
        scope = self.scope
        hidden = {
            n.id: scope.names.get(n.id)
            for g in node.generators
            for n in ast.walk(g.target)
            if type(n) is ast.Name
        }
        for generator in node.generators:
            items = self.items(self.evaluate(generator.iter))
            self.assign(generator.target, items)
            self.block(generator.ifs)
        box = Box({}, is_mapping=isinstance(node, ast.DictComp))
        if isinstance(node, ast.DictComp):
            self.set_item((box,), self.evaluate(node.key), self.evaluate(node.value))
        else:
            box.entries[UNKNOWN] = self.evaluate(node.elt)
        scope.names.update((name, value) for name, value in hidden.items() if value is not None)
        return (box,)

    _SetComp = _GeneratorExp = _DictComp = _ListComp

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        return self._charged(concatenate([self.evaluate(part) for part in node.values]))

    def _FormattedValue(self, node: ast.FormattedValue) -> Value:
        value, style = self.evaluate(node.value), self.evaluate(node.format_spec)
        formatted = self.call_special(value, "__format__", style)
        value = formatted or self.call_special(value, "__str__") or value
        return (DECODED * (style == ("c",)) + blur(text_of(value)),) if style else value

    def _Await(self, node: ast.Await | ast.Starred) -> Value:
        return self.evaluate(node.value)

    def _IfExp(self, node: ast.IfExp) -> Value:
        truth = self._truth(node.test)
        taken = [node.body] * (truth is not False) + [node.orelse] * (not truth)
        return union([self.evaluate(each) for each in taken])

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        return union([self.evaluate(each) for each in node.values])

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        value = self.evaluate(node.operand)
        self.call_special(value, f"__{_OPERATORS.get(type(node.op), 'bool')}__")
        first = value[0] if value else None
        return (-first,) if type(first) is int and type(node.op) is ast.USub else ANYTHING

    def _Compare(self, node: ast.Compare) -> Value:
        left, *others = [self.evaluate(each) for each in (node.left, *node.comparators)]
        self.call_special(left, f"__{type(node.ops[0]).__name__.lower()}__", others[0])
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            self.call_special(others[0], "__contains__", left)
        return ANYTHING

    def _BinOp(self, node: ast.BinOp) -> Value:
        # A long sum is a deep tree.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.evaluate(chain[-1].left)
        for each in reversed(chain):
            value = self._operate(value, each.op, self.evaluate(each.right))
        return value

    def _operate(self, left: Value, operator: ast.operator, right: Value) -> Value:
        kind = type(operator)
        name = _OPERATORS.get(kind) or kind.__name__.lower()
        result = self.call_special(left, f"__{name}__", right)
        if result := result or self.call_special(right, f"__r{name}__", left):
            return result
        if kind is ast.Mod:
            named = tuple(entries_of(right))
            values = Arguments(tuple(in_order(right) or [right]), named)
            filled = (fill(t, _PERCENT_FIELD, values) if "%" in t else blur(t) for t in texts(left))
            return self._charged(tuple(filled))
        if any(type(atom) is Box for atom in (*left, *right)):
            first, second = in_order(left), in_order(right)
            if kind is ast.Add and first is not None:
                self.spend(len(first))
                return (sequence([*first, *([self.items(right)] if second is None else second)]),)
            return (bag(union([self.item(left, ANYTHING), self.item(right, ANYTHING)])),)
        if kind in (ast.Add, ast.Div) and not any(type(atom) is int for atom in (*left, *right)):
            return self._charged(concatenate([left, right], "/" if kind is ast.Div else ""))
        mark = DECODED if kind is ast.BitXor else ""
        return self._charged((mark + blur(text_of(left), text_of(right)),))

    def _charged(self, value: Value) -> Value:
        """Text counts as steps, which thus limit memory too."""
        self.spend(sum(len(atom) for atom in value if isinstance(atom, str)) // 32)
        return value


def _annotations(node: FunctionNode) -> list[ast.expr]:
    args = node.args
    parameters = [*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg, args.kwarg]
    found = [*(each.annotation for each in parameters if each), getattr(node, "returns", None)]
    return [each for each in found if each]
