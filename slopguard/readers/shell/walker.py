"""Follows shell text to the simple commands that it may run, on any branch."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from slopguard.readers.shell import wrappers
from slopguard.readers.shell.installs import VARIABLES, is_unknown, program_name
from slopguard.readers.shell.lexer import (
    MAX_DEPTH,
    Dialect,
    Item,
    Redirect,
    ShellLexer,
    Token,
    WordPart,
    join,
)
from slopguard.readers.shell.variables import Value, Variables, split_assignment

_OPENERS = ("if", "while", "until", "{", "case", "for", "select")
_CLOSERS = ("fi", "done", "esac", "}")
_KEYWORDS = (*_OPENERS, *_CLOSERS, "then", "elif", "else", "do", "!", "coproc")
DECLARERS = ("export", "local", "declare", "readonly", "typeset", "set")
_LONGEST_PATH = 1024


class Command(NamedTuple):
    words: Sequence[Token]
    """Empty for a bare assignment or redirection."""
    assignments: Mapping[str, Token]
    """Its own and its wrappers', and the installers' variables that the text set earlier."""
    redirections: Sequence[tuple[str, Token]] = ()
    folder: str | None = ""
    stdin: Token | None = None
    """What it is fed, if the text says."""
    too_complex: bool = False
    """Stands for text at `words[0]` that is nested too deeply to read."""
    output: Token | None = None
    """What it prints, if the text says."""
    wrappers: tuple[Sequence[Token], ...] = ()
    """The own words of each program that it is started through, the outermost first."""


def enter(folder: str | None, target: str | None) -> str | None:
    """The folder after `cd target`. "" is where the text starts, and None is not known."""
    if target is None or target == "-" or is_unknown(target):
        return None
    if not target.startswith(("/", "~")) and target[1:2] != ":":
        if folder is None:
            return None
        target = posixpath.join(folder, target)
    target = posixpath.normpath(target.replace("\\", "/"))
    if len(target) > _LONGEST_PATH:
        return None
    return "" if target == "." else target


class Walker:
    def __init__(self, size: int, prose: bool = False) -> None:
        self.commands: list[Command] = []
        self._prose = prose
        self._variables = Variables(budget=50_000 + 4 * size)
        self._dialect: Dialect = "posix"
        self._folder: str | None = ""
        self._pushed: list[str | None] = []
        self._inherited: Mapping[str, Token] = {}
        self._wrappers: tuple[Sequence[Token], ...] = ()
        self._depth = 0
        self._branches = 0
        """How many conditions enclose the command. Under one, an assignment may not happen."""

    def read(self, script: Token, dialect: Dialect) -> None:
        outer, self._dialect = self._dialect, dialect
        lexer = ShellLexer(script, dialect, self._prose)
        self._walk(lexer.read())
        self._dialect = outer
        if lexer.too_deep:
            self.commands.append(Command([lexer.too_deep], {}, too_complex=True))

    def _walk(self, items: list[Item]) -> Token | None:
        """Returns what the last command prints, if that is known."""
        folders: list[str | None] = []
        output, before = None, ""
        for words, redirects, after in _statements(items):
            if words or redirects:
                piped = output if before in ("|", "|&") else None
                conditional = before in ("&&", "||") or bool(folders)
                self._branches += conditional
                output = self._statement(words, redirects, piped)
                self._branches = max(0, self._branches - conditional)
            if after == "(":
                folders.append(self._folder)
            elif after == ")" and folders:
                self._folder = folders.pop()
            if words or after not in ("\n", ")"):
                before = after
        return output

    def _statement(
        self, words: list[list[WordPart]], redirects: list[Redirect], stdin: Token | None
    ) -> Token | None:
        words = [self._substitute(word) for word in words]
        redirections = []
        for operator, target in redirects:
            value = join(self._variables.expand([self._substitute(target)], split=False)[0], " ")
            redirections.append((operator, value))
            if operator.startswith("<"):
                stdin = value if operator.startswith("<<") else None
        words = self._skip_keywords(words)
        if self._assign_whole(words):
            return None
        count = next((i for i, w in enumerate(words) if not _is_assignment(w)), len(words))
        declares = bool(words) and _plain(words[0]).lower() in DECLARERS
        assignments = dict(self._inherited)
        for word in words if declares else words[:count]:
            assignments |= self._assign(word, lasting=declares or count == len(words))
        for name in VARIABLES:
            if known := [value for value in self._variables.get(name) if value]:
                assignments.setdefault(name, known[-1][0])
        output = None
        alternatives = self._variables.expand(words[count:])
        for expanded in alternatives:
            if expanded or assignments or redirections:
                command = Command(expanded, assignments, redirections, self._folder, stdin)
                output = self.run(command._replace(wrappers=self._wrappers))
        return output if len(alternatives) == 1 else None

    def _substitute(self, word: list[WordPart]) -> list[WordPart]:
        """Follow each `$(...)`. Where its output is known, a made-up variable holds it."""
        parts = []
        for part in word:
            if part.items is not None:
                folder, branches = self._folder, self._branches
                self._branches += 1
                output = self._walk(part.items)
                self._folder, self._branches = folder, branches
                alone = not any(isinstance(item, str) and item not in "\n|" for item in part.items)
                if output and alone and part.written.text[0] in "$`":
                    name = f"({part.written.start}"
                    self._variables.set(name, [(output,)])
                    part = part._replace(variable=name)
            parts.append(part)
        return parts

    def _skip_keywords(self, words: list[list[WordPart]]) -> list[list[WordPart]]:
        start = 0
        while start < len(words):
            keyword = _plain(words[start])
            if keyword == "function":
                start += 2
                continue
            if keyword == "time":  # Before a plain command, it is a wrapper.
                following = [_plain(word) for word in words[start + 1 : start + 3]]
                length = 1
                if following[:1] == ["-p"]:
                    following, length = following[1:], 2
                if following and following[0] in (*_KEYWORDS, "function"):
                    start += length
                    continue
            if keyword not in _KEYWORDS:
                break
            if keyword in _OPENERS:
                self._branches += 1
            elif keyword in _CLOSERS and self._branches:
                self._branches -= 1
            if keyword in ("for", "select") and len(words) > start + 1:
                lists = self._variables.expand(words[start + 3 :])
                values: list[Value] = [(word,) for each in lists for word in each]
                self._variables.set(_plain(words[start + 1]), values or [None])
            if keyword in ("for", "select", "case"):
                return []
            start += 1
        return words[start:]

    def _assign_whole(self, words: list[list[WordPart]]) -> bool:
        """An array, or PowerShell's `$name = value`."""
        if len(words) < 3 or not words[0] or _plain(words[1]) not in ("=", "+="):
            return False
        name = words[0][0].variable
        if not name:
            return False
        if self._dialect == "powershell" and not words[2][0].quoted:
            self._variables.set(name, [None])
            del words[:2]  # the value is a command's output
            return False
        values: list[Value] = [tuple(each) for each in self._variables.expand(words[2:])]
        certain = not self._branches and _plain(words[1]) == "="
        self._variables.set(name, values, certain)
        return True

    def _assign(self, word: list[WordPart], lasting: bool) -> dict[str, Token]:
        alternatives = self._variables.expand([word], split=False)
        found = [split_assignment(join(each, " ")) for each in alternatives]
        if found[0] is None:
            return {}
        name, appends, first = found[0]
        if lasting:
            # Splitting `$(a b c)` at its blanks would make false names.
            values: list[Value] = [
                (each.value,) if each and not _has_substitution(each.value) else None
                for each in found
            ]
            if appends and len(values) > 1:
                values = [None]
            elif appends:
                values = [self._appended(old, values[0]) for old in self._variables.get(name)]
            self._variables.set(name, values, certain=not self._branches)
        return {name: first}

    def _appended(self, old: Value, new: Value) -> Value:
        if old and len(old) == 1 and new and self._variables.spend(len(old[0].text)):
            return (join([*old, *new]),)
        return None

    def run(self, command: Command) -> Token | None:
        """Returns what it prints, if that is known."""
        if not command.words:
            self.commands.append(command)
            return None
        if self._depth >= MAX_DEPTH:
            self.commands.append(command._replace(too_complex=True))
            return None
        self._depth += 1
        name = program_name(command.words[0].text)
        output = None
        if inner := wrappers.unwrap(name, command.words):
            output = self._run_inner(command, inner, name)
        elif script := wrappers.script_of(name, command.words, command.stdin, self._dialect):
            self._run_script(command, *script, same_shell=name == "eval")
        else:
            output = self._builtin(name, command)
            self.commands.append(command._replace(output=output) if output else command)
            inner = wrappers.run_by(command.words)
            if inner := inner or wrappers.command_within(name, command.words, self._prose):
                self._run_inner(command, inner, name)
        self._depth -= 1
        return output

    def _run_inner(self, command: Command, inner: wrappers.Inner, name: str) -> Token | None:
        assignments, count = dict(command.assignments), 0
        for word in inner.words:
            assignment = split_assignment(word)
            if assignment is None:
                break
            assignments[assignment.name] = assignment.value
            count += 1
        words = list(inner.words[count:])
        own = command.words[: max(1, len(command.words) - len(inner.words))]
        command = command._replace(wrappers=(*command.wrappers, own))
        if name == "xargs" and words:
            fed = command.stdin or Token("$STDIN", [command.words[0].start] * 6)
            words = _feed(command.words[: -len(words)], words, fed)
        folder = enter(command.folder, inner.folder.text) if inner.folder else command.folder
        return self.run(command._replace(words=words, assignments=assignments, folder=folder))

    def _run_script(
        self, command: Command, text: Token, dialect: Dialect, same_shell: bool
    ) -> None:
        if not self._variables.spend(len(text.text)):
            self.commands.append(command._replace(too_complex=True))
            return
        if command.redirections or command.assignments:
            self.commands.append(command._replace(words=()))
        folder, inherited, branches = self._folder, self._inherited, self._branches
        self._folder = command.folder
        if not same_shell:
            self._branches += 1
        self._inherited = {k: v for k, v in command.assignments.items() if k in VARIABLES}
        outer, self._wrappers = self._wrappers, (*command.wrappers, command.words)
        self.read(text, dialect)
        self._inherited, self._branches, self._wrappers = inherited, branches, outer
        if not same_shell:
            self._folder = folder

    def _builtin(self, name: str, command: Command) -> Token | None:
        args = command.words[1:]
        start = next((i for i, a in enumerate(args) if not _is_switch(a.text)), len(args))
        args = args[start:]
        if name in ("cd", "chdir", "pushd", "set-location", "push-location"):
            if name.startswith("push"):
                self._pushed.append(self._folder)
            self._folder = enter(self._folder, args[0].text if args else "~")
        elif name in ("popd", "pop-location"):
            self._folder = self._pushed.pop() if self._pushed else None
        elif name in ("read", "unset", "mapfile", "readarray"):
            for arg in args:
                self._variables.set(arg.text, [None])
        elif name in ("echo", "write-output"):
            return _with_newlines(join(args, " "))
        elif name == "printf" and args:
            if args[0].text in ("%s", "%s\\n", "%s "):
                return join(args[1:], " " if args[0].text == "%s " else "\n")
            return None if "%" in args[0].text else _with_newlines(args[0])
        elif name == "tee" or (name == "cat" and not args):
            return command.stdin
        return None


def _statements(items: list[Item]) -> Iterator[tuple[list[list[WordPart]], list[Redirect], str]]:
    """Each one's words, its redirections and the operator that ends it."""
    words: list[list[WordPart]] = []
    redirects: list[Redirect] = []
    in_array = False
    for item in items:
        if isinstance(item, Redirect):
            redirects.append(item)
        elif not isinstance(item, str):
            words.append(item)
        elif item == "(" and words and (array := _array_start(words[-1])):
            words, in_array = array, True
        elif not (in_array and item == "\n"):
            yield words, redirects, ";" if in_array else item
            words, redirects, in_array = [], [], False
    yield words, redirects, ""


def _array_start(word: list[WordPart]) -> list[list[WordPart]]:
    """Rewrites the `name=` of `name=(a b)` as `$name =`."""
    found = split_assignment(word[0].written) if len(word) == 1 else None
    if found is None or found.value.text:
        return []
    written = word[0].written
    return [[WordPart(written, variable=found.name)], [WordPart(written.cut(len(found.name)))]]


def _is_assignment(word: list[WordPart]) -> bool:
    return bool(word) and not word[0].quoted and split_assignment(word[0].written) is not None


def _plain(word: list[WordPart]) -> str:
    return word[0].written.text if len(word) == 1 and not word[0].quoted else ""


def _has_substitution(value: Token) -> bool:
    return any(mark in value.text for mark in ("$(", "`", "{{", ":-"))


def _feed(xargs: Sequence[Token], words: list[Token], fed: Token) -> list[Token]:
    """The command that xargs runs: with its input at the end, or in place of the `-I` mark."""
    mark = ""
    for position, word in enumerate(xargs):
        if word.text.startswith("-I"):
            mark = word.text[2:] or "".join(w.text for w in xargs[position + 1 : position + 2])
    if not mark:
        return words + fed.split()
    place = next((i for i, word in enumerate(words) if word.text == mark), None)
    return words if place is None else [*words[:place], *fed.split(), *words[place + 1 :]]


def _is_switch(text: str) -> bool:
    is_option = text.startswith("-") and text != "-" and len(text.split()) == 1
    return is_option or text.lower() == "/d"


def _with_newlines(text: Token) -> Token:
    return Token(text.text.replace("\\n", " \n"), text.offsets)
