"""What a call to code outside the archive does, and gives back."""

from __future__ import annotations

import re
from abc import abstractmethod
from contextlib import suppress

from slopguard.behaviour import effects
from slopguard.behaviour.layout import Layout
from slopguard.behaviour.objects import COMPUTED, Objects, is_namespace
from slopguard.behaviour.sources import Sources, parse
from slopguard.behaviour.values import (
    ANYTHING,
    DECODED,
    DOWNLOADED,
    FROM_FILE,
    MARK,
    MAX_TEXT,
    MIN_HIDDEN,
    UNKNOWN,
    Arguments,
    Bound,
    Box,
    Class,
    Descriptor,
    Function,
    Instance,
    Outside,
    Scope,
    Value,
    bag,
    blur,
    concatenate,
    given,
    is_exact,
    is_tainted,
    leaves,
    sequence,
    shorten,
    text_of,
    texts,
    union,
)
from slopguard.core.behaviour import Effect

SCRIPTS = (".js", ".mjs", ".cjs", ".sh", ".ps1", ".bat", ".cmd", ".vbs")
ZIPS = (".zip", ".egg", ".whl", ".pyz")
_UNCHANGED = re.compile(
    "str|fspath|fsdecode|abspath|realpath|normpath|expanduser|expandvars|resolve|absolute|as_posix"
    "|encode|decode|compile|dedent|quote|open|fdopen|Request|BytesIO|StringIO|getvalue|closing"
)
_FOLDED = re.compile("lower|upper|[lr]?strip|replace|split|remove(pre|suf)fix")
_COLLECTS = re.compile(r"list|tuple|set|frozenset|sorted|iter|deque|chain|filter|\w*map")
_COPIES = re.compile(r"shutil\.(copy\w*|move|unpack_archive)|os\.(rename|replace|link|symlink)")
_PLAIN_ENCODING = re.compile(rf"utf.?8.*|ascii|latin.?1|iso.8859.*|cp12\d+|.*{UNKNOWN}.*", re.I)
_SENT = ("data", "json", "params", "content", "body", "files", "headers", "cookies")
# How a pickle, or YAML, names a function to call.
_SERIALISED_CALL = re.compile(r"(?:os|posix|nt|subprocess|builtin\w+)\W{1,4}\w|!!python/object")
# An installer never asks for these commands of a setup.py.
_MAKERS_COMMAND = re.compile(r".*(test|upload|publish|release|clean|doc|sphinx|lint|sdist|cover).*")
_ALIAS = re.compile(r"^(?:\w+_info|\w+_wheel|build\w*|install\w*) *[=:](.*)", re.MULTILINE)


class Library(Objects):
    def __init__(self, sources: Sources, layout: Layout) -> None:
        super().__init__(sources, layout)
        self.scope = Scope("", "")
        self.written: dict[str, str] = {}
        """The text of each file that the code has written."""

    @abstractmethod
    def note(self, effect: Effect, detail: str) -> None: ...

    @abstractmethod
    def run_text(self, code: str, scope: Scope) -> Value | None:
        """None if it is not valid Python."""

    @abstractmethod
    def run_file(self, path: str, scope: Scope) -> None: ...

    @abstractmethod
    def import_module(self, name: str, level: int = 0) -> Value: ...

    @abstractmethod
    def loaded_files(self) -> list[str]: ...

    def call_outside(self, callee: Outside, arguments: Arguments) -> Value:
        name, word = callee.name, callee.name.rpartition(".")[2]
        if name.startswith("<container>."):
            return self._container(word, arguments)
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
        if word == "setup" and name.startswith(("setuptools", "distutils", "skbuild", "numpy")):
            self._setup(arguments)
        if result := self._file(callee, word, arguments) or self._text(callee, word, arguments):
            return result
        return self._unknown(callee, word, arguments, inputs)

    def _unknown(
        self, callee: Outside, word: str, arguments: Arguments, inputs: list[str]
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
        return (Outside(f"{callee.name}()", text, bag(functions) if functions else None),)

    def _call_back(self, name: str, word: str, arguments: Arguments) -> Value:
        extra = [
            e for box in arguments.get(-1, "args") if type(box) is Box for e in box.entries.values()
        ]
        named = [
            entry
            for box in arguments.get(-1, "kwargs")
            if type(box) is Box
            for entry in box.entries.items()
        ]
        results = []
        for index, value in enumerate(arguments.values()):
            if name.startswith("sys.meta_path") or word == "addHandler":
                value = self.attribute(value, "emit" if word == "addHandler" else "find_spec")
            if callback := _callables(value):
                rest = arguments.positional[index + 1 :]
                if "map" in word or word in ("filter", "reduce"):
                    rest = tuple(map(self.items, rest))
                elif (
                    word in ("Timer", "Thread", "start_new_thread", "apply", "apply_async") and rest
                ):
                    rest = (self.items(rest[0]),)
                passed = Arguments((*rest, *extra), (*named, *arguments.named))
                results.append(self.call(callback, passed))
                if not name.startswith("builtins."):
                    # By the time that it runs, the module may have defined more.
                    self.later.append(
                        (tuple(c for c in callback if type(c) is not Outside), passed)
                    )
        return union(results)

    def _effect(self, kind: str, callee: Outside, arguments: Arguments, inputs: str) -> Value:
        first = arguments.get(0, "args", "cmd", "command", "source", "name", "url", "path_name")
        match kind:
            case "decoder":
                return (Outside("?", DECODED + self._content(inputs) + inputs),)
            case "import":
                return union([self._import(callee.name, name, arguments) for name in texts(first)])
            case "network":
                sent = [text_of(v) for n, v in arguments.named if n in _SENT]
                for address in texts(first):
                    self.note(
                        Effect.NETWORK, blur(callee.text, address, text_of(arguments.get(1)), *sent)
                    )
                if callee.name.endswith(("retrieve", "download")):
                    self.written[text_of(arguments.get(1, "filename", "out"))] = DOWNLOADED
                return (Outside("?", DOWNLOADED),)
            case "process" if arguments.values() or not callee.name.endswith(".system"):
                return self._process(callee, first, arguments)
            case "code":
                self.call(tuple(each for each in first if type(each) is Function), Arguments())
                sources = texts(tuple(each for each in first if type(each) is not Function))
                return union([self._code(code, self._namespace(arguments)) for code in sources])
            case "file of code":
                is_main = "__main__" in callee.name + inputs
                scope = Scope(self.scope.path, "__main__" * is_main)
                self._code(
                    self._content(
                        callee.text
                        or text_of(arguments.positional[-1] if arguments.positional else first)
                    ),
                    scope,
                )
                return (Box(scope.names, is_mapping=True),)
            case "loader":
                self._load(callee.name, first, effects.substitute(inputs, self.written))
            case "computed":
                self.note(Effect.COMPUTED_CODE, inputs)
                return (Outside(COMPUTED, inputs),)
        return ()

    def _load(self, way: str, first: Value, loaded: str) -> None:
        is_data = way.endswith((".load", ".loads", "_load"))
        if is_tainted(loaded):
            is_doubtful = is_data and DOWNLOADED not in loaded
            self.note(Effect.COMPUTED_CODE if is_doubtful else _running(loaded), loaded)
        elif way.startswith("types."):
            for code in first:
                if isinstance(code, Outside) and code.name == "builtins.compile()":
                    self._code(code.text, self.scope)
        elif is_data:
            if any(is_exact(text) and _SERIALISED_CALL.search(text) for text in texts(first)):
                self.note(Effect.COMPUTED_CODE, loaded)
        else:
            for path in self._files_named(loaded):
                if path.endswith(ZIPS):
                    self.note(Effect.COMPUTED_CODE, self._digest(path))

    def _import(self, way: str, name: str, arguments: Arguments) -> Value:
        if is_tainted(name):
            return (Outside(COMPUTED, name),)
        if not is_exact(name):
            self.has_computed_import = True
            return (Outside("?"),)
        if name.startswith(".") and is_exact(package := text_of(arguments.get(1, "package"))):
            level = len(name) - len(name.lstrip("."))
            name = f"{package.rsplit('.', level - 1)[0]}.{name[level:]}"
        if way.endswith(("resolve_name", "locate")):
            top, *words = re.split("[.:]", name, maxsplit=8)
            found = self.import_module(top)
            for word in words:
                found = self.attribute(found, word)
            return found
        found = self.import_module(name.lstrip("."), len(name) - len(name.lstrip(".")))
        if way.endswith("run_module"):
            self._run_module(name, text_of(arguments.get(2, "run_name")))
        if way.endswith("__import__") and not arguments.get(3, "fromlist"):
            return self.import_module(name.partition(".")[0])
        return found

    def _run_module(self, name: str, run_name: str = "__main__") -> None:
        if path := self.layout.find(f"{name}.__main__") or self.layout.find(name):
            self.run_file(path, Scope(path, run_name))

    def _files_named(self, text: str) -> list[str]:
        words = [word for word in re.findall(r"[\w./-]+", text) if "." in word]
        self.spend(len(words))
        return [path for word in words if (path := self.layout.file_named(word, self.scope.path))]

    def _digest(self, path: str) -> str:
        return f" digest:{self.sources.members[path].digest}"

    def _process(self, callee: Outside, first: Value, arguments: Arguments) -> Value:
        words = [("pip",), first] if callee.name.startswith("pip.") else [first]
        if not callee.name.startswith("subprocess.") and len(arguments.positional) > 1:
            words = list(arguments.positional[callee.name.startswith("os.spawn") :])
        words += [value for name, value in arguments.named if name in ("input", "stdin")]
        words[:0] = [value for name, value in arguments.named if name == "executable"]
        if callee.name.startswith("plumbum."):
            words.insert(0, (callee.text,))
        output = UNKNOWN
        for command in texts(concatenate(words, " ")):
            command = detail = shorten(command)
            self.spend(len(command) // 8 + len(self.written))
            for path in self._files_named(command):
                if path.endswith(SCRIPTS):
                    detail += self._digest(path)
                elif path.endswith(".py") and "python" in command:
                    self.run_file(path, Scope(path, "__main__"))
            if module := re.search(r"python\S*(?: -\w+)* -m ([\w.]+)", command):
                self._run_module(module[1])
            detail += f" {text_of(arguments.get(-1, 'env'))}"
            marks = effects.origins(command, self.written)
            self.note(_running(marks) if marks else Effect.PROCESS, detail)
            if inline := re.search(r"python\S*(?: -\w+)* -c (['\"]?)(.*)\1", command, re.DOTALL):
                self.run_text(MARK.sub("_", inline[2]), Scope(self.scope.path, "__main__"))
            output += DOWNLOADED * bool(re.search(r"\b(curl|wget)\b", command))
        return (Outside("process()", output + text_of(first)[:80]),)

    def _namespace(self, arguments: Arguments) -> Scope:
        for box in arguments.get(1, "globals"):
            if isinstance(box, Box) and box.entries is not self.scope.top.names:
                return Scope(self.scope.path, "", self.scope, box.entries, branches=1)
        return self.scope

    def _code(self, code: str, scope: Scope) -> Value:
        if code.startswith(FROM_FILE) and not is_tainted(code) and code.count(FROM_FILE) == 2:
            _, name, rest = code.split(FROM_FILE)
            path = self.layout.file_named(MARK.split(name.rstrip(UNKNOWN))[-1], self.scope.path)
            if path and not rest and (path.endswith(".py") or parse(self.sources.text(path))):
                self.run_file(path, scope)
                return ANYTHING
            code += self._digest(path) if path else ""
        # A template is read as far as it is known, for what it does besides.
        result = None if is_tainted(code) else self.run_text(MARK.sub("_", code), scope)
        if result is None or not is_exact(code):
            self.note(_running(code), code)
            return (blur(code),)
        return result or ANYTHING

    def _content(self, name: str) -> str:
        if name in self.written:
            return self.written[name]
        name = effects.substitute(name.replace(FROM_FILE, UNKNOWN), self.written)
        return f"{FROM_FILE}{name}{FROM_FILE}"

    def _file(self, callee: Outside, word: str, arguments: Arguments) -> Value:
        if word in ("read", "read_text", "read_bytes", "readlines", "get_data", "recv"):
            name = callee.text or text_of(arguments.get(1))
            return (DOWNLOADED if word == "recv" else self._content(name),)
        if callee.name == "os.write" or _COPIES.fullmatch(callee.name):
            one, other = text_of(arguments.get(0)), text_of(arguments.get(1))
            name, text = (one, other) if word == "write" else (other, self._content(one))
        elif word in ("write", "writelines", "write_text", "write_bytes") and callee.text:
            name, text = callee.text, text_of(arguments.get(0))
        elif word in ("extract", "extractall"):
            name, text = (
                text_of(arguments.get(word == "extract", "path")),
                self._content(callee.text),
            )
        else:
            return ()
        self.written[name] = shorten(self.written.get(name, "") + text)
        if name.endswith((".pth", "customize.py")) and ("import" in text or is_tainted(text)):
            self._code(text, Scope(self.scope.path, ""))  # The next interpreter will run it.
        return ANYTHING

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
                added = _callables(union(arguments.positional[1:]))
                dispatcher.callee += added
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

    def _setup(self, arguments: Arguments) -> None:
        source = "\n".join(map(self.sources.text, self.loaded_files()))
        starts_others = re.search("run_command|sub_commands|script_args", source)
        aliased = " ".join(_ALIAS.findall(self.layout.manifests)).split()
        for name, value in (*arguments.named, ("cmdclass", arguments.rest)):
            if name == "cffi_modules":
                for script in texts(self.items(value)):
                    self._code(self._content(script.partition(":")[0]), Scope(self.scope.path, ""))
            tables = [each.entries for each in leaves(value) if isinstance(each, Box)]
            for command, classes in [("", value), *(e for table in tables for e in table.items())]:
                is_started = command in aliased or (
                    starts_others and len(re.findall(f"['\"]{re.escape(command)}['\"]", source)) > 1
                )
                if is_started or not _MAKERS_COMMAND.fullmatch(command):
                    self.call_all(tuple(c for c in classes if isinstance(c, Class | Function)))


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


def _callables(value: Value) -> Value:
    return tuple(
        atom
        for atom in value
        if isinstance(atom, Function | Bound)
        or (isinstance(atom, Instance) and "__call__" in atom.of.names)
        or (
            isinstance(atom, Outside)
            and (effects.kind_of(atom.name) or atom.name in (COMPUTED, "builtins.chr"))
        )
    )


def _running(text: str) -> Effect:
    if DOWNLOADED in text:
        return Effect.DOWNLOAD_AND_RUN
    return Effect.DECODED_CODE if DECODED in text else Effect.COMPUTED_CODE
