"""What a call to code outside the archive gives back."""

from __future__ import annotations

import re
from abc import abstractmethod
from contextlib import suppress

from slopguard.behaviour import effects
from slopguard.behaviour.callbacks import Callbacks, callables
from slopguard.behaviour.objects import COMPUTED, exception_attributes, is_namespace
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
    Instance,
    Outside,
    Scope,
    Value,
    bag,
    blur,
    concatenate,
    given,
    is_exact,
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


class Library(Callbacks):
    @abstractmethod
    def resume(self, generator: Scope, sent: Value) -> None: ...

    def call_outside(self, callee: Outside, arguments: Arguments) -> Value:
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
            preset = self.item((Outside("os.environ"),), arguments.get(0))
            inputs += [each for each in preset if isinstance(each, str) and is_exact(each)]
        elif word == "__getattribute__":
            return self.named((Outside(name.rpartition(".")[0]),), arguments.get(0))
        if result := kind and self._effect(kind, callee, arguments, blur(callee.text, *inputs)):
            return result
        if word == "get" and is_namespace(name[:-4]):
            return self.item((Outside(name[:-4]),), arguments.get(0))
        if result := self._file(callee, word, arguments) or self._text(callee, word, arguments):
            return result
        return self._unknown(callee, word, arguments, inputs)

    def _unknown(
        self, callee: Outside, word: str, arguments: Arguments, inputs: list[str]
    ) -> Value:
        functions = callables(arguments.get(0, "default_factory", "factory"))
        results: Value = ()
        if effects.calls_back(callee.name) or callables(arguments.get(-1, "target")):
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
        made = Outside(f"{callee.name}()", text, bag(functions) if functions else None)
        if effects.is_exception(callee.name) and any(map(_holds_code, arguments.values())):
            return made, Instance(Class(word, (), (), {}, 0), exception_attributes(arguments))
        return (made,)

    def _record_class(self, word: str, arguments: Arguments) -> Value:
        fields: list[str] = []
        for atom in arguments.get(1, *_FIELDS)[:1]:
            for field in atom.entries.values() if isinstance(atom, Box) else [(atom,)]:
                name = self.item(field, (0,)) if field and type(field[0]) is Box else field
                fields += text_of(name).replace(",", " ").split()
        defaults = self.items(arguments.get(-1, "defaults"))
        bases = () if word == "make_dataclass" else (Outside("builtins.tuple"),)
        names = dict.fromkeys(fields, defaults) if _holds_code(defaults) else {}
        return (Class(text_of(arguments.get(0)), bases, (), names, 0, tuple(fields)),)

    def _inherited(self, word: str, arguments: Arguments) -> Value:
        receiver, rest = arguments.get(0), arguments._replace(positional=arguments.positional[1:])
        instances = [atom for atom in receiver if isinstance(atom, Instance)]
        classes = (*(a for a in receiver if type(a) is Class), *(a.of for a in instances))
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

    def _text(self, callee: Outside, word: str, arguments: Arguments) -> Value:
        name, text, first = callee.name, callee.text, arguments.get(0)
        if word == "joinpath" or name.endswith(("path.join", "Path")):
            return concatenate([*([(text,)] if text else []), *arguments.values()], "/")
        if word in ("spec_from_file_location", "SourceFileLoader", "SourcelessFileLoader"):
            way = "__main__." * ("__main__" in first) + name
            return (Outside(f"{way}()", text_of(arguments.get(1, "location", "path"))),)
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
            boxes = [each for each in first if type(each) is Box and UNKNOWN not in each.entries]
            is_known = len(boxes) == len(first) == 1 and not boxes[0].is_mapping
            return (
                concatenate(boxes[0].entries.values(), text)
                if is_known
                else (blur(text_of(first)),)
            )
        if word == "format":
            return (fill(text, r"\{(\w*)[^{}]*\}", arguments),)
        given_texts = [text_of(value) for value in arguments.values()]
        if _FOLDED.fullmatch(word) and len(text) < MAX_TEXT and all(map(is_exact, given_texts)):
            with suppress(TypeError, ValueError):
                result = getattr(text, word)(*(each[:64] for each in given_texts))
                parts = [(each,) for each in result] if word == "split" else None
                return (shorten(result) if parts is None else sequence([*parts]),)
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
                return (
                    Bound(
                        (Outside(f"operator.{word}()"),),
                        given(first, (sequence(list(arguments.positional[1:])),)),
                    ),
                )
            case "attrgetter()":
                return self.named(arguments.get(2), first)
            case "methodcaller()":
                return self.call(
                    self.named(arguments.get(2), first), Arguments(rest=self.items(second))
                )
            case "vars" if first:
                return self.attribute(first, "__dict__")
            case "globals" | "locals" | "vars":
                scope = self.scope.top if word == "globals" else self.scope
                return (Box(scope.names, is_mapping=True),)
            case "super" if self.scope.owner:
                return (Instance(self.scope.owner, {"self": self.scope.receiver}, is_super=True),)
            case "type" if len(arguments.positional) == 3:
                names = [b.entries for b in arguments.get(2) if isinstance(b, Box)]
                made = Class(
                    text_of(first), self.items(second), (), dict(names[0] if names else {}), 0
                )
                self.announce(made, ())
                return (made,)
            case "type":
                return tuple(each.of for each in first if isinstance(each, Instance))
        return ()

    def _builtin(self, word: str, arguments: Arguments) -> Value:
        first = arguments.get(0)
        match word:
            case "partial" | "MethodType" | "singledispatch":
                return (Bound(first, arguments._replace(positional=arguments.positional[1:])),)
            case "register" if first and isinstance(dispatcher := first[0], Bound):
                added = callables(union(arguments.positional[1:]))
                dispatcher.callee += added
                self._type_hints(added)
                return added or self.attribute(first, "register")
            case "staticmethod" | "classmethod":
                return (Descriptor(word, first),)
            case "property" | "cached_property":
                return (Descriptor("property", union(arguments.values()[:2])),)
            case "chr":
                code = first[0] if len(first) == 1 else None
                is_layout = isinstance(code, int) and 0 <= code < 128 and not chr(code).isalpha()
                return (
                    chr(code) if isinstance(code, int) and is_layout else DECODED + text_of(first),
                )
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
                self._container(
                    "update", arguments._replace(positional=((box,), *arguments.positional))
                )
                return (box,)
            case "zip" | "enumerate":
                columns = [ANYTHING] * (word == "enumerate") + [
                    *map(self.items, arguments.positional)
                ]
                return (bag((sequence(columns),)),)
            case "isinstance" | "issubclass" | "hasattr" | "callable" | "id" | "wraps":
                return (Outside("?"),)
            case "str" | "repr" | "len" | "bool" | "hash" | "print":
                result = self.special(first, "__str__" if word == "print" else f"__{word}__")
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
                is_mapping = isinstance(other, Box) and other.is_mapping
                entries = (
                    list(other.entries.items()) if isinstance(other, Box) and is_mapping else []
                )
                self.spend(len(entries))
                for key, value in (
                    entries if is_mapping else [(UNKNOWN, self.items(self.items((other,))))]
                ):
                    self.add(box.entries, key, value)
            for key, value in arguments.named:
                self.add(box.entries, key, value)
        elif word in ("get", "pop", "setdefault", "__getitem__") and box.is_mapping:
            if word == "setdefault":
                self.set_item(holder, first, arguments.get(2))
            return union([self.item(holder, first), arguments.get(2)])
        elif word in ("send", "asend", "throw", "athrow") and box.generator:
            self.resume(box.generator, first)
            return self.items(tuple(e for e in box.generator.result if type(e) is Box))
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
    return any(type(a) not in (str, int, Outside) or text_of((a,)) == UNKNOWN != a for a in value)
