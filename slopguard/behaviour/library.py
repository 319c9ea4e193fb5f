"""Models calls to code outside the archive: what they return, and what they call back."""

from __future__ import annotations

import re
from abc import abstractmethod
from contextlib import suppress

from slopguard.behaviour import effects
from slopguard.behaviour.acts import ActFinder
from slopguard.behaviour.layout import Layout
from slopguard.behaviour.objects import COMPUTED, exception_attributes, is_namespace, partial_call
from slopguard.behaviour.sources import SourceFiles
from slopguard.behaviour.values import (
    ANYTHING,
    DECODED,
    MAX_TEXT,
    MIN_HIDDEN,
    UNKNOWN,
    Arguments,
    Bound,
    Box,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Scope,
    Value,
    bag,
    blur,
    concatenate,
    entries_of,
    given,
    in_order,
    is_exact,
    is_tainted,
    leaves,
    only,
    sequence,
    shorten,
    text_of,
    texts,
    union,
)

_UNCHANGED = re.compile(
    "str|fspath|fsdecode|abspath|realpath|normpath|expanduser|expandvars|resolve|absolute|as_posix"
    "|encode|decode|compile|dedent|quote|open|fdopen|Request|BytesIO|StringIO|getvalue|closing"
)
_FOLDED = re.compile("lower|upper|[lr]?strip|replace|split|remove(pre|suf)fix")
_COLLECTS = re.compile(r"list|tuple|set|frozenset|sorted|iter|deque|chain|filter|\w*map")
_PLAIN_ENCODING = re.compile(rf"utf.?8.*|ascii|latin.?1|iso.8859.*|cp12\d+|.*{UNKNOWN}.*", re.I)
_FIELDS = ("field_names", "fields")
_TAKES_ARGUMENT_LIST = ("Timer", "Thread", "start_new_thread", "apply", "apply_async")
# The settings of a logging file that are evaluated.
_LOGGING_CODE = re.compile(r"^(?:class|args|kwargs|defaults) *[=:](.*(?:\n[ \t].*)*)", re.MULTILINE)
# An installer never asks for these commands of a setup.py.
_MAKERS_COMMAND = re.compile(r".*(test|upload|publish|release|clean|doc|sphinx|lint|sdist|cover).*")
_ALIAS = re.compile(r"^(?:\w+_info|\w+_wheel|build\w*|install\w*) *[=:](.*)", re.MULTILINE)


class LibraryCalls(ActFinder):
    def __init__(self, sources: SourceFiles, layout: Layout) -> None:
        super().__init__(sources, layout)
        self._waiting: dict[str, list[tuple[Value, Arguments]]] = {}
        """By module, the calls that it will make when it parses arguments or runs tests."""
        self._driven: set[Class] = set()

    @abstractmethod
    def signature_hints(self, function: Function) -> None: ...

    @abstractmethod
    def resume(self, generator: Scope, sent: Value) -> None: ...

    def call_external(self, callee: External, arguments: Arguments) -> Value:
        name, word = callee.name, callee.name.rpartition(".")[2]
        if name.startswith("<container>."):
            return self._container(word, arguments)
        if name.startswith("<instance>."):
            return self._inherited(word, arguments)
        if word in ("namedtuple", "NamedTuple", "make_dataclass") and arguments.get(1, *_FIELDS):
            return self._record_class(word, arguments)
        self._use_arguments(name, word, arguments)
        if name.startswith(("builtins.", "functools.", "operator.", "types.", "collections.")):
            known = self._reflection(word, arguments) or self._builtin(word, arguments)
            if known:
                return known
        inputs = [text_of(value) for value in arguments.values()]
        self.spend(4 + (sum(map(len, inputs)) + len(callee.text)) // 32)
        kind = "computed" if name == COMPUTED else effects.kind_of(name)
        if not kind and effects.is_fetch(name, callee.text, *inputs[:1]):
            kind = "network"
        if name.startswith("process()") and word in ("write", "communicate"):
            if sent := arguments.get(0, "input"):
                self._process(callee, (f"{callee.text} {text_of(sent)}",), Arguments())
        elif name in ("os.getenv", "os.environ.get"):
            preset = self.item((External("os.environ"),), arguments.get(0))
            inputs += [each for each in preset if isinstance(each, str) and is_exact(each)]
        elif word == "__getattribute__":
            return self.named((External(name.rpartition(".")[0]),), arguments.get(0))
        if result := kind and self._effect(kind, callee, arguments, blur(callee.text, *inputs)):
            return result
        if word == "get" and is_namespace(name[:-4]):
            return self.item((External(name[:-4]),), arguments.get(0))
        if result := self._file(callee, word, arguments) or self._text(callee, word, arguments):
            return result
        return self._unknown(callee, word, arguments, inputs)

    def _unknown(
        self, callee: External, word: str, arguments: Arguments, inputs: list[str]
    ) -> Value:
        functions = _callables(arguments.get(0, "default_factory", "factory"))
        results: Value = ()
        if effects.calls_back(callee.name) or _callables(arguments.get(-1, "target")):
            results = self._call_back(callee.name, word, arguments)
            functions = ()
        elif callee.wrapped and not functions and word.endswith("()"):
            results = self.call(callee.wrapped.entries[UNKNOWN], arguments)
        if word in ("cast", "copy", "deepcopy", "update_wrapper", "module_from_spec"):
            return arguments.get(word == "cast") or ANYTHING
        if word == "getmembers":
            return (bag((sequence([ANYTHING, self.named(arguments.get(0), ANYTHING)]),)),)
        if word in ("choice", "next", "min", "max"):
            return self.items(arguments.get(0))
        if _COLLECTS.fullmatch(word):
            return (bag(union([results, *map(self.items, arguments.positional[word == "map" :])])),)
        if callee.name.startswith("tempfile."):
            inputs = ["temporary", *inputs]
        text = blur(callee.text, *inputs, text_of(results))
        if _UNCHANGED.fullmatch(word) and (word != "str" or len(inputs) < 2):
            text = callee.text or (inputs[0] if inputs else text)
        made = External(f"{callee.name}()", text, bag(functions) if functions else None)
        if effects.is_exception(callee.name) and any(map(_holds_code, arguments.values())):
            return made, Instance(Class(word, (), (), {}, 0), exception_attributes(arguments))
        return (made,)

    # Return values

    def _record_class(self, word: str, arguments: Arguments) -> Value:
        fields: list[str] = []
        for atom in arguments.get(1, *_FIELDS)[:1]:
            for field in atom.entries.values() if isinstance(atom, Box) else [(atom,)]:
                name = self.item(field, (0,)) if field and type(field[0]) is Box else field
                fields += text_of(name).replace(",", " ").split()
        defaults = self.items(arguments.get(-1, "defaults"))
        bases = () if word == "make_dataclass" else (External("builtins.tuple"),)
        names = dict.fromkeys(fields, defaults) if _holds_code(defaults) else {}
        return (Class(text_of(arguments.get(0)), bases, (), names, 0, tuple(fields)),)

    def _inherited(self, word: str, arguments: Arguments) -> Value:
        receiver, rest = arguments.get(0), arguments.after_first()
        instances = [atom for atom in receiver if isinstance(atom, Instance)]
        classes = (*only(receiver, Class), *(each.of for each in instances))
        match word:
            case "__init__":
                self.set_attribute(receiver, "args", exception_attributes(rest)["args"])
            case "_make":
                return self.call(classes, Arguments(rest=self.items(rest.get(0))))
            case "_replace":
                return self.call(classes, rest._replace(rest=self.items(receiver)))
            case "_asdict":
                return tuple(Box(each.names, is_mapping=True) for each in instances)
            case "run":
                self._call_methods(instances)
        return ()

    def _text(self, callee: External, word: str, arguments: Arguments) -> Value:
        name, text, first = callee.name, callee.text, arguments.get(0)
        if word == "joinpath" or name.endswith(("path.join", "Path")):
            return concatenate([*([(text,)] if text else []), *arguments.values()], "/")
        if word in ("spec_from_file_location", "SourceFileLoader", "SourcelessFileLoader"):
            way = "__main__." * ("__main__" in first) + name
            return (External(f"{way}()", text_of(arguments.get(1, "location", "path"))),)
        if word == "translate" and len(text) >= MIN_HIDDEN and is_exact(text):
            return (DECODED + blur(text),)
        if name == "codecs.decode" or (text and word == "decode"):
            encoding = text_of(arguments.get(name == "codecs.decode", "encoding"))
            if not _PLAIN_ENCODING.fullmatch(encoding):
                return (DECODED + blur(text, text_of(first)),)
            return (text,) if text else first
        if name == "shlex.split":
            return first
        if not name.startswith(("?.", "<empty>.")) or not (text or name[0] == "<"):
            return ()
        if word == "join":
            parts = in_order(first)
            return (blur(text_of(first)),) if parts is None else concatenate(parts, text)
        if word == "format":
            return (fill(text, r"\{(\w*)[^{}]*\}", arguments),)
        given_texts = [text_of(value) for value in arguments.values()]
        if _FOLDED.fullmatch(word) and len(text) < MAX_TEXT and all(map(is_exact, given_texts)):
            with suppress(TypeError, ValueError):
                result = getattr(text, word)(*(each[:64] for each in given_texts))
                return (sequence([(e,) for e in result]) if word == "split" else shorten(result),)
        return ()

    def _reflection(self, word: str, arguments: Arguments) -> Value:
        first, second = arguments.get(0), arguments.get(1)
        match word:
            case "getattr" | "__getattribute__" if len(arguments.values()) > 1 or arguments.rest:
                return union([self.named(first, second), arguments.get(2)])
            case "setattr" | "__setattr__":
                for name in texts(second):
                    self.set_attribute(first, name, arguments.get(2))
                return ANYTHING
            case "attrgetter" | "methodcaller":
                others = sequence(list(arguments.positional[1:]))
                return partial_call(f"operator.{word}()", first, (others,))
            case "attrgetter()":
                return self.named(arguments.get(2), first)
            case "methodcaller()":
                method = self.named(arguments.get(2), first)
                return self.call(method, Arguments(rest=self.items(second)))
            case "vars" if first:
                return self.attribute(first, "__dict__")
            case "globals" | "locals" | "vars":
                scope = self.scope.top if word == "globals" else self.scope
                return (Box(scope.names, is_mapping=True),)
            case "super" if self.scope.owner:
                return (Instance(self.scope.owner, {"self": self.scope.receiver}, is_super=True),)
            case "type" if len(arguments.positional) == 3:
                names = next((b.entries for b in arguments.get(2) if isinstance(b, Box)), {})
                made = Class(text_of(first), self.items(second), (), dict(names), 0)
                self.run_class_hooks(made, ())
                return (made,)
            case "type":
                return tuple(each.of for each in first if isinstance(each, Instance))
        return ()

    def _builtin(self, word: str, arguments: Arguments) -> Value:
        first = arguments.get(0)
        match word:
            case "partial" | "MethodType" | "singledispatch":
                return (Bound(first, arguments.after_first()),)
            case "register" if first and isinstance(dispatcher := first[0], Bound):
                added = _callables(union(arguments.positional[1:]))
                dispatcher.callee += added
                self._type_hints(added)
                return added or self.attribute(first, "register")
            case "staticmethod" | "classmethod":
                return (Descriptor(word, first),)
            case "property" | "cached_property":
                return (Descriptor("property", union(arguments.values()[:2])),)
            case "chr":
                code = first[0] if len(first) == 1 and isinstance(first[0], int) else -1
                is_layout = 0 <= code < 128 and not chr(code).isalpha()
                return (chr(code) if is_layout else DECODED + text_of(first),)
            case "bytes" | "bytearray":
                if any(type(each) is Box for each in first):
                    return (DECODED + text_of(first),)
                return first if word == "bytes" else (bag(first),)
            case "reversed":
                is_text = any(is_exact(t) and len(t) >= MIN_HIDDEN for t in first if type(t) is str)
                return (bag((DECODED + text_of(first),) if is_text else self.items(first)),)
            case "defaultdict":
                return (Box({UNKNOWN: self.call(first, Arguments())}, is_mapping=True),)
            case "dict" | "OrderedDict" | "SimpleNamespace":
                box = Box({}, is_mapping=True)
                self._container("update", arguments.with_first(box))
                return (box,)
            case "zip" | "enumerate":
                columns = [ANYTHING] if word == "enumerate" else []
                columns += map(self.items, arguments.positional)
                return (bag((sequence(columns),)),)
            case "isinstance" | "issubclass" | "hasattr" | "callable" | "id" | "wraps":
                return (External("?"),)
            case "str" | "repr" | "len" | "bool" | "hash" | "print":
                result = self.call_special(first, "__str__" if word == "print" else f"__{word}__")
                return result or (() if word in ("str", "repr") else ANYTHING)
        return ()

    def _container(self, word: str, arguments: Arguments) -> Value:
        holder, first = arguments.get(0), arguments.get(1)
        box = holder[0]
        assert isinstance(box, Box)
        self.spend(len(box.entries) // 8)
        if word in ("append", "add", "insert", "extend", "appendleft"):
            added = self.items(first) if word == "extend" else arguments.values()[-1]
            self.add(box.entries, UNKNOWN, added)
        elif word == "update":
            for other in first:
                if isinstance(other, Box) and other.is_mapping:
                    self.spend(len(other.entries))
                    for key, value in list(other.entries.items()):
                        self.add(box.entries, key, value)
                else:
                    self.add(box.entries, UNKNOWN, self.items(self.items((other,))))
            for key, value in arguments.named:
                self.add(box.entries, key, value)
        elif word in ("get", "pop", "setdefault", "__getitem__") and box.is_mapping:
            if word == "setdefault":
                self.set_item(holder, first, arguments.get(2))
            return union([self.item(holder, first), arguments.get(2)])
        elif word in ("send", "asend", "throw", "athrow") and box.generator:
            self.resume(box.generator, first)
            return self.items(only(box.generator.result, Box))
        elif word in ("values", "items", "popitem"):
            values = self.item(holder, ANYTHING)
            return (bag(values if word == "values" else (sequence([self.items(holder), values]),)),)
        elif word in ("reverse", "sort", "remove", "pop", "popleft"):
            box.entries = {UNKNOWN: self.items(holder)}
            self._call_back("builtins.sort", word, arguments)
            return box.entries[UNKNOWN]
        elif word == "copy" and box.entries is self.scope.top.names:
            # Other copies stand for their originals, as to tell them apart takes too many steps.
            return (Box(dict(box.entries), box.is_mapping),)
        return holder if word in ("copy", "keys") else (blur(text_of(holder)),)

    # Callbacks

    def _use_arguments(self, name: str, word: str, arguments: Arguments) -> None:
        if name.startswith(("argparse.", "optparse.", "unittest.")):
            self._defer(name, word, arguments)
        elif name.startswith("logging.config."):
            self._configure_logging(word, arguments.get(0, "config", "fname"))
        elif word == "get_type_hints" or arguments.get(-1, "eval_str") == (True,):
            self._type_hints(arguments.get(0, "obj"))
        elif word == "ForwardRef":
            self.type_hint(arguments.get(0, "arg"))
        elif word == "setup" and name.startswith(("setuptools", "distutils", "skbuild", "numpy")):
            self._setup(arguments)

    def _call_back(self, name: str, word: str, arguments: Arguments) -> Value:
        extra = [value for _, value in entries_of(arguments.get(-1, "args"))]
        named = entries_of(arguments.get(-1, "kwargs"))
        results = []
        for index, value in enumerate(arguments.values()):
            if name.startswith("sys.meta_path") or word == "addHandler":
                value = self.attribute(value, "emit" if word == "addHandler" else "find_spec")
            if callback := _callables(value):
                rest = arguments.positional[index + 1 :]
                if "map" in word or word in ("filter", "reduce"):
                    rest = tuple(map(self.items, rest))
                elif word in _TAKES_ARGUMENT_LIST and rest:
                    rest = (self.items(rest[0]),)
                passed = Arguments((*rest, *extra), (*named, *arguments.named))
                results.append(self.call(callback, passed))
                if not name.startswith("builtins."):
                    # By the time that it runs, the module may have defined more.
                    self.later.append((only(callback, Function, Bound, Instance), passed))
        return union(results)

    def _call_methods(self, instances: list[Instance]) -> None:
        # They may call the inherited method again, and so lead back here.
        new = tuple(each for each in instances if each.of not in self._driven)
        self._driven.update(each.of for each in new)
        try:
            self.call_all(new)
        finally:
            self._driven.difference_update(each.of for each in new)

    def _defer(self, name: str, word: str, arguments: Arguments) -> None:
        waiting = self._waiting.setdefault(name.partition(".")[0], [])
        if not name.startswith("unittest."):
            passed = given(arguments.get(-1, "default") or ANYTHING)
            kept = [v for n, v in arguments.named if n in ("type", "action", "callback")]
            kept += arguments.positional[2:] if word == "register" else ()
            waiting += [(value, passed) for value in kept if word != "set_defaults"]
        elif word in ("main", "TestProgram", "loadTestsFromModule"):
            modules = self.attribute(arguments.get(0, "module"), "__dict__")
            names = entries_of(modules) or list(self.scope.top.names.items())
            waiting += [self._tests(value) for _, value in names]
        elif word == "FunctionTestCase":
            waiting += [(value, Arguments()) for value in arguments.values()]
        elif not name.startswith("unittest.mock."):
            waiting += [self._tests(tuple(leaves(value))) for value in arguments.values()]
        while waiting and effects.STARTS_CALLBACKS.fullmatch(name):
            # An action is a class, and so is a test case: it is the instance that is called.
            made = self.call(*waiting.pop())
            self.call(only(made, Instance), Arguments(rest=ANYTHING))

    def _tests(self, value: Value) -> tuple[Value, Arguments]:
        cases = (
            atom
            for atom in value
            if isinstance(atom, Class | Instance)
            and any("TestCase" in base.name for base in self._bases(atom))
        )
        return tuple(cases), Arguments()

    def _configure_logging(self, word: str, settings: Value) -> None:
        if word == "fileConfig":
            name = text_of(settings)
            text = "\n".join([name, *map(self.sources.text, self._files_named(name))])
            self.type_hint(tuple(_LOGGING_CODE.findall(text)))
        for table in leaves(settings, MAX_TEXT):
            entries = dict(table.entries) if isinstance(table, Box) else {}
            if factory := entries.pop("()", ()) or entries.pop("class", ()):
                names = (each.removeprefix("ext://") for each in factory if isinstance(each, str))
                found = [self._import("resolve_name", name, Arguments()) for name in names]
                self.call(union([factory, *found]), Arguments((), tuple(entries.items())))

    def _type_hints(self, value: Value) -> None:
        self.type_hint(self.attribute(value, "__annotations__"))
        for atom in (*value, *(a for each in value if type(each) is Bound for a in each.callee)):
            if isinstance(atom, Function):
                self.signature_hints(atom)

    def type_hint(self, value: Value) -> None:
        """Evaluates a hint that is text, if it holds a call or is hidden."""
        for atom in leaves(value):
            text = atom.text if isinstance(atom, External) and atom.name[0] == "?" else atom
            if isinstance(text, str) and is_tainted(text):
                self._code(text, self.scope)
            elif isinstance(text, str) and "(" in text and is_exact(text):
                self.run_text(f"({text}\n)", self.scope)

    def _setup(self, arguments: Arguments) -> None:
        loaded = [path for path in self.modules if path not in self.unread]
        source = "\n".join(map(self.sources.text, loaded))
        starts_others = re.search("run_command|sub_commands|script_args", source)
        aliased = " ".join(_ALIAS.findall(self.layout.manifests)).split()
        for name, value in (*arguments.named, ("cmdclass", arguments.rest)):
            if name == "cffi_modules":
                for script in texts(self.items(value)):
                    self._code(self._content(script.partition(":")[0]), Scope(self.scope.path, ""))
            tables = [each.entries for each in leaves(value) if isinstance(each, Box)]
            packages = [value] if name == "command_packages" else []
            packages += [table.get("command_packages", ()) for table in tables]
            for reference in self.layout.commands([text_of(union(packages))]):
                self.call_all(self._import("resolve_name", reference, Arguments()))
            for command, classes in [("", value), *(e for table in tables for e in table.items())]:
                is_started = command in aliased or (
                    starts_others and len(re.findall(f"['\"]{re.escape(command)}['\"]", source)) > 1
                )
                if is_started or not _MAKERS_COMMAND.fullmatch(command):
                    self.call_all(only(classes, Class, Function))


def _callables(value: Value) -> Value:
    return tuple(
        atom
        for atom in value
        if isinstance(atom, Function | Bound)
        or (isinstance(atom, Instance) and "__call__" in atom.of.names)
        or (
            isinstance(atom, External)
            and (effects.kind_of(atom.name) or atom.name in (COMPUTED, "builtins.chr"))
        )
    )


def fill(template: str, field: str, arguments: Arguments) -> str:
    """Formats text. The first group of `field` is the field's name or number."""
    count = iter(range(MAX_TEXT))

    def value(found: re.Match[str]) -> str:
        key = found[1] or ""
        # Only the plainest field gives its value as it is.
        is_plain = found[0] in ("%s", "%d", f"%({key})s", f"{{{key}}}")
        mark = "" if is_plain else DECODED if found[0].endswith(("%c", ":c}")) else UNKNOWN
        index = int(key[:4]) if key.isdecimal() else -1 if key else next(count)
        return mark + shorten(text_of(arguments.get(index, key)))

    filled, fields = re.subn(field, value, shorten(template), count=32)
    # Where the template is not known, the values are in it all the same.
    lost = blur(*map(text_of, arguments.values())) if fields == 32 or not is_exact(template) else ""
    return shorten(filled + lost)


def _holds_code(value: Value) -> bool:
    return any(type(a) not in (str, int, External) or text_of((a,)) == UNKNOWN != a for a in value)
