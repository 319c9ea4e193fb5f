"""Notes the calls that start a process, use the network or run code, and follows what they run."""

from __future__ import annotations

import re
from abc import abstractmethod

from slopguard.behaviour import effects
from slopguard.behaviour.objects import COMPUTED, ObjectModel
from slopguard.behaviour.sources import parse
from slopguard.behaviour.values import (
    ANYTHING,
    DECODED,
    DOWNLOADED,
    FROM_FILE,
    MARK,
    UNKNOWN,
    Arguments,
    Box,
    External,
    Function,
    Scope,
    Value,
    blur,
    concatenate,
    is_exact,
    is_tainted,
    only,
    shorten,
    text_of,
    texts,
    union,
)
from slopguard.core.behaviour import Effect

SCRIPTS = (".js", ".mjs", ".cjs", ".sh", ".ps1", ".bat", ".cmd", ".vbs")
ZIPS = (".zip", ".egg", ".whl", ".pyz")
_COPIES = re.compile(r"shutil\.(copy\w*|move|unpack_archive)|os\.(rename|replace|link|symlink)")
_SENT = ("data", "json", "params", "content", "body", "files", "headers", "cookies")
# How a pickle, or YAML, names a function to call.
_SERIALISED_CALL = re.compile(r"(?:os|posix|nt|subprocess|builtin\w+)\W{1,4}\w|!!python/object")


class ActFinder(ObjectModel):
    @abstractmethod
    def note(self, effect: Effect, detail: str) -> None: ...

    @abstractmethod
    def run_text(self, code: str, scope: Scope) -> Value | None:
        """None if it is not valid Python."""

    @abstractmethod
    def run_file(self, path: str, scope: Scope) -> None: ...

    @abstractmethod
    def import_module(self, name: str, level: int = 0) -> Value: ...

    def _effect(self, kind: str, callee: External, arguments: Arguments, inputs: str) -> Value:
        first = arguments.get(0, "args", "cmd", "command", "source", "name", "url", "path_name")
        match kind:
            case "decoder":
                return (External("?", DECODED + self._content(inputs) + inputs),)
            case "import":
                return union([self._import(callee.name, name, arguments) for name in texts(first)])
            case "network":
                sent = [text_of(v) for n, v in arguments.named if n in _SENT]
                second = text_of(arguments.get(1))
                for address in texts(first):
                    self.note(Effect.NETWORK, blur(callee.text, address, second, *sent))
                if callee.name.endswith(("retrieve", "download")):
                    self.written[text_of(arguments.get(1, "filename", "out"))] = DOWNLOADED
                return (External("?", DOWNLOADED),)
            case "process" if arguments.values() or not callee.name.endswith(".system"):
                return self._process(callee, first, arguments)
            case "code":
                self.call(only(first, Function), Arguments())
                sources = texts(tuple(each for each in first if type(each) is not Function))
                return union([self._code(code, self._namespace(arguments)) for code in sources])
            case "file of code":
                is_main = "__main__" in callee.name + inputs
                scope = Scope(self.scope.path, "__main__" * is_main)
                last = arguments.positional[-1] if arguments.positional else first
                self._code(self._content(callee.text or text_of(last)), scope)
                return (Box(scope.names, is_mapping=True),)
            case "loader":
                self._load(callee.name, first, effects.substitute(inputs, self.written))
            case "computed":
                self.note(Effect.COMPUTED_CODE, inputs)
                return (External(COMPUTED, inputs),)
        return ()

    def _load(self, way: str, first: Value, loaded: str) -> None:
        is_data = way.endswith((".load", ".loads", "_load"))
        if is_tainted(loaded):
            is_doubtful = is_data and DOWNLOADED not in loaded
            self.note(Effect.COMPUTED_CODE if is_doubtful else _running(loaded), loaded)
        elif way.startswith("types."):
            for code in first:
                if isinstance(code, External) and code.name == "builtins.compile()":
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
            return (External(COMPUTED, name),)
        if not is_exact(name):
            self.has_computed_import = True
            return (External("?"),)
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

    def _process(self, callee: External, first: Value, arguments: Arguments) -> Value:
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
            # On its own line, so that it cannot pass for an argument.
            detail += f"\n{text_of(arguments.get(-1, 'env'))}"
            marks = effects.origins(command, self.written)
            self.note(_running(marks) if marks else Effect.PROCESS, detail)
            if inline := re.search(r"python\S*(?: -\w+)* -c (['\"]?)(.*)\1", command, re.DOTALL):
                self.run_text(MARK.sub("_", inline[2]), Scope(self.scope.path, "__main__"))
            output += DOWNLOADED * bool(re.search(r"\b(curl|wget)\b", command))
        return (External("process()", output + text_of(first)[:80]),)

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

    def _file(self, callee: External, word: str, arguments: Arguments) -> Value:
        if word in ("read", "read_text", "read_bytes", "readlines", "get_data", "recv"):
            name = callee.text or text_of(arguments.get(1))
            return (DOWNLOADED if word == "recv" else self._content(name),)
        if callee.name == "os.write" or _COPIES.fullmatch(callee.name):
            one, other = text_of(arguments.get(0)), text_of(arguments.get(1))
            name, text = (one, other) if word == "write" else (other, self._content(one))
        elif word in ("write", "writelines", "write_text", "write_bytes") and callee.text:
            name, text = callee.text, text_of(arguments.get(0))
        elif word in ("extract", "extractall"):
            name = text_of(arguments.get(word == "extract", "path"))
            text = self._content(callee.text)
        else:
            return ()
        self.written[name] = shorten(self.written.get(name, "") + text)
        if name.endswith((".pth", "customize.py")) and ("import" in text or is_tainted(text)):
            self._code(text, Scope(self.scope.path, ""))  # The next interpreter will run it.
        return ANYTHING


def _running(text: str) -> Effect:
    if DOWNLOADED in text:
        return Effect.DOWNLOAD_AND_RUN
    return Effect.DECODED_CODE if DECODED in text else Effect.COMPUTED_CODE
