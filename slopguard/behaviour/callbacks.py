"""What the standard library and setuptools call or evaluate, of the things that they are given."""

from __future__ import annotations

import re
from abc import abstractmethod

from slopguard.behaviour import effects
from slopguard.behaviour.acts import Acts
from slopguard.behaviour.layout import Layout
from slopguard.behaviour.objects import COMPUTED
from slopguard.behaviour.sources import Sources
from slopguard.behaviour.values import (
    ANYTHING,
    MAX_TEXT,
    Arguments,
    Bound,
    Box,
    Class,
    Function,
    Instance,
    Outside,
    Scope,
    Value,
    entries_of,
    given,
    is_exact,
    is_tainted,
    leaves,
    text_of,
    texts,
    union,
)

# The settings of a logging file that are evaluated.
_LOGGING_CODE = re.compile(r"^(?:class|args|kwargs|defaults) *[=:](.*(?:\n[ \t].*)*)", re.MULTILINE)
# An installer never asks for these commands of a setup.py.
_MAKERS_COMMAND = re.compile(r".*(test|upload|publish|release|clean|doc|sphinx|lint|sdist|cover).*")
_ALIAS = re.compile(r"^(?:\w+_info|\w+_wheel|build\w*|install\w*) *[=:](.*)", re.MULTILINE)


class Callbacks(Acts):
    def __init__(self, sources: Sources, layout: Layout) -> None:
        super().__init__(sources, layout)
        self._waiting: dict[str, list[tuple[Value, Arguments]]] = {}
        """By module, the calls that it will make when it parses arguments or runs tests."""
        self._driven: set[Class] = set()

    @abstractmethod
    def signature_hints(self, function: Function) -> None: ...

    @abstractmethod
    def loaded_files(self) -> list[str]: ...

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
            if callback := callables(value):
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
        while waiting and effects.starts_callbacks(name):
            # An action is a class, and so is a test case: it is the instance that is called.
            made = self.call(*waiting.pop())
            self.call(tuple(a for a in made if type(a) is Instance), Arguments(rest=ANYTHING))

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
            text = atom.text if isinstance(atom, Outside) and atom.name[0] == "?" else atom
            if isinstance(text, str) and is_tainted(text):
                self._code(text, self.scope)
            elif isinstance(text, str) and "(" in text and is_exact(text):
                self.run_text(f"({text}\n)", self.scope)

    def _setup(self, arguments: Arguments) -> None:
        source = "\n".join(map(self.sources.text, self.loaded_files()))
        starts_others = re.search("run_command|sub_commands|script_args", source)
        aliased = " ".join(_ALIAS.findall(self.layout.manifests)).split()
        for name, value in (*arguments.named, ("cmdclass", arguments.rest)):
            if name == "cffi_modules":
                for script in texts(self.items(value)):
                    self._code(self._content(script.partition(":")[0]), Scope(self.scope.path, ""))
            tables = [each.entries for each in leaves(value) if isinstance(each, Box)]
            packages = [value] if name == "command_packages" else []
            packages += [table.get("command_packages", ()) for table in tables]
            for reference in self.layout.commands(text_of(union(packages))):
                self.call_all(self._import("resolve_name", reference, Arguments()))
            for command, classes in [("", value), *(e for table in tables for e in table.items())]:
                is_started = command in aliased or (
                    starts_others and len(re.findall(f"['\"]{re.escape(command)}['\"]", source)) > 1
                )
                if is_started or not _MAKERS_COMMAND.fullmatch(command):
                    self.call_all(tuple(c for c in classes if isinstance(c, Class | Function)))


def callables(value: Value) -> Value:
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
