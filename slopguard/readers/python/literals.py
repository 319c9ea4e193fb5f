"""The strings that a call is given, told from the text of a file that need not parse."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from slopguard.readers.python.syntax import STRING
from slopguard.readers.source import UNKNOWN, OverLimit, Piece

_TOKEN = re.compile(rf"(?P<gap>[^\S\n]++|#.*+|\\\n)|[rRbBuUfF]{{0,2}}({STRING})|[\w.]++|==|[\s\S]")
_BINDING = (
    r"(?m)^(?:(\w++)=|[ \t]*+(?:(\w++)(?:: [\w\[\], .]{1,100}?)? = |for (\w++) in "
    r"|(?:async )?def \w++\((?P<parameters>[^)]{0,1000}+)))"
)
_ADDITION = r"(?m)^[ \t]*+(\w++)(?:\.(?:append|extend)(?=\()| \+= )"
# Left unknown, which passes for any Python. Its value is often a choice among several.
_INTERPRETER = re.compile(r"(?i)python\d*+(?:_?(?:exe\w*+|bin\w*+|path|cmd))?$")
# A field of an f-string may hold spaces, and so may what is quoted for `shlex`.
_WORD = r"(?:\{[^{}\n]{0,200}+\}|\S)++"
_SHELL_WORD = r"""(?:\{[^{}\n]{0,200}+\}|'[^']*+'|"[^"]*+"|\S)++"""
_QUOTED = r"""(['"])(.*?)\1"""
_MAX_DEPTH = 16
_MAX_STEPS = 100_000


class _Part(NamedTuple):
    """A token, or a pair of brackets with the expressions between them."""

    text: str
    start: int
    is_string: bool = False
    items: "list[Expression] | None" = None


Expression = list[_Part]


class Value(NamedTuple):
    strings: list[list[Piece]]
    """`UNKNOWN` stands for each part that is computed."""
    is_list: bool = False


class Literals:
    def __init__(self, text: str, longest: int) -> None:
        """A call or an assignment is read up to `longest` characters."""
        self._text, self._longest = text, longest
        self._known: dict[int, Value] = {}
        self._steps = 0

    def arguments(self, start: int) -> tuple[list[tuple[str, Expression]], int]:
        """Those after an opening bracket, each with its keyword or "", and where they end."""
        expressions, end = self._parse(start, one_line=False)
        arguments = []
        for parts in filter(None, expressions):
            has_keyword = len(parts) > 1 and parts[1].text == "=" and not parts[1].is_string
            arguments.append((parts[0].text, parts[2:]) if has_keyword else ("", parts))
        return arguments, end

    def _parse(self, start: int, *, one_line: bool) -> tuple[list[Expression], int]:
        """The comma-separated expressions up to a closing bracket, and where that is."""
        stack: list[list[Expression]] = [[[]]]
        end = start
        for token in _TOKEN.finditer(self._text, start, start + self._longest):
            word, end = token[0], token.end()
            if len(stack) == 1 and (word in ")]}" or (one_line and word in "\n:;")):
                break
            if word in ")]}":
                stack.pop()
            elif word in "([{":
                items: list[Expression] = [[]]
                stack[-1][-1].append(_Part(word, token.start(), items=items))
                stack.append(items)
            elif word == ",":
                stack[-1].append([])
            elif token[2]:
                stack[-1][-1].append(_string(token[2], token.start(2)))
            elif not token["gap"] and word != "\n":
                stack[-1][-1].append(_Part(word, token.start()))
        return stack[0], end

    def value(self, parts: Expression, depth: int = 0) -> Value:
        if parts and _is(parts[0], "*"):
            parts = parts[1:]
        if not parts:
            return Value([])
        first = parts[0]
        terms = [list(term) for is_plus, term in groupby(parts, _is_plus) if not is_plus]
        if depth > _MAX_DEPTH or any(term[0].is_string and not _split(term) for term in terms):
            return Value([_as_text(parts)])
        if len(terms) > 1:
            values = [self.value(term, depth + 1) for term in terms]
            if any(each.is_list for each in values):
                return _joined(values, is_list=True)
        elif whole := _split(parts):
            strings = self.value(whole, depth + 1).strings
            words = (_words(each, by_shlex=_is(first, "shlex.split")) for each in strings)
            return Value([[word] for each in words for word in each], is_list=True)
        elif first.items is not None and first.text != "{":
            return self._sequence(first.items, depth, is_list=first.text == "[")
        elif len(parts) == 1 and (value := self._of_name(first, depth)).strings:
            return value
        return Value([_as_text(parts)])

    def _sequence(self, items: list[Expression], depth: int, *, is_list: bool = False) -> Value:
        values = [self.value(item, depth + 1) for item in items]
        return _joined(values, is_list=is_list or len(values) > 1 or values[0].is_list)

    def _of_name(self, name: _Part, depth: int) -> Value:
        """What it was last given, and each string that was added since."""
        values = [self._value_at(start, depth) for start in self._starts_of_values(name)]
        return _joined(values, is_list=bool(values) and values[0].is_list)

    def _value_at(self, start: int, depth: int) -> Value:
        if start not in self._known:
            self._known[start] = Value([])  # It may refer to itself.
            items, end = self._parse(start, one_line=True)
            self._steps += (end - start) // 10
            self._known[start] = self._sequence(items, depth + 1)
        value = self._known[start]
        # Names that hold each other multiply.
        self._steps += 1 + sum(1 + len(text) // 10 for each in value.strings for text, _ in each)
        if self._steps > _MAX_STEPS:
            raise OverLimit(_MAX_STEPS, "steps to read its commands")
        return value

    def _starts_of_values(self, name: _Part) -> list[int]:
        bindings, added = self._bindings[name.text], self._additions[name.text]
        if not bindings or _INTERPRETER.search(name.text):
            return []
        before = bisect_left(bindings, name.start, key=re.Match.end)
        binding = bindings[before - 1]
        # A function may use a constant that stands below it.
        if binding["parameters"] or (not before and binding[0].startswith((" ", "\t"))):
            return []
        start = binding.end()
        return [start, *added[bisect_left(added, start) : bisect_left(added, name.start)]]

    @cached_property
    def _bindings(self) -> dict[str, list[re.Match[str]]]:
        """By name, its assignments, its loops, and the functions whose parameter it is."""
        bindings = defaultdict(list)
        for found in re.finditer(_BINDING, self._text):
            for name in re.findall(r"\w++", found[found.lastindex or 0]):
                bindings[name].append(found)
        return bindings

    @cached_property
    def _additions(self) -> dict[str, list[int]]:
        additions = defaultdict(list)
        for found in re.finditer(_ADDITION, self._text):
            additions[found[1]].append(found.end())
        return additions


def _string(literal: str, start: int) -> _Part:
    """What is between the quotes. An escape keeps its length, so that offsets hold."""
    quotes = 3 if literal[:3] in ('"""', "'''") else 1
    body = literal[quotes:-quotes].replace('\\"', ' "').replace("\\'", " '").replace("\\n", " \n")
    return _Part(body, start + quotes, is_string=True)


def _is(part: _Part, *operators: str) -> bool:
    return part.text in operators and not part.is_string


def _is_plus(part: _Part) -> bool:
    return _is(part, "+")


def _split(term: Expression) -> Expression:
    """The text that the term splits into words. Empty if it does something else."""
    if len(term) < 2 or term[-1].items is None or term[-2].is_string:
        return []
    *before, function, call = term
    argument = call.items[0] if call.items else []
    if function.text == "shlex.split":
        return argument
    if not function.text.endswith(".split") or [each.text for each in argument] not in ([], [" "]):
        return []
    name = function.text.removesuffix(".split")
    return [*before, _Part(name, function.start)] if name else before


def _words(string: list[Piece], *, by_shlex: bool) -> Iterator[Piece]:
    text = "".join(piece for piece, _ in string)
    offsets = [start + at for piece, start in string for at in range(len(piece))]
    for word in re.finditer(_SHELL_WORD if by_shlex else _WORD, text):
        bare = re.sub(_QUOTED, r"\2", word[0]) if by_shlex else word[0]
        is_quoted = bare[:1] != word[0][0]
        yield bare, offsets[word.start()] + is_quoted


def _as_text(parts: Expression) -> list[Piece]:
    pieces: list[Piece] = []
    for part in parts:
        if _is(part, "%", ".format", ".split"):
            break
        if part.is_string:
            pieces.append((part.text, part.start))
        elif not _is_plus(part) and not (pieces and pieces[-1][0] == UNKNOWN):
            pieces.append((UNKNOWN, part.start))
    return pieces or [(UNKNOWN, parts[0].start)]


def _joined(values: list[Value], *, is_list: bool) -> Value:
    return Value([string for value in values for string in value.strings], is_list)
