"""YAML and JSON as a tree whose nodes know where they stand. Every scalar is a string.

A broken text gives one positioned problem, and the tree as far as it could be built.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from slopguard.core.model import Kind
from slopguard.readers.entries import Entry, odd_character
from slopguard.readers.source import (
    MAX_DEPTH,
    MAX_TOKENS,
    OverLimit,
    Source,
    as_clause,
    ignores_after,
)

_TOO_DEEP = f"it is nested over the limit of {MAX_DEPTH} levels"
_TAB = "it holds a tab; indent with spaces"
_PROPERTIES = re.compile(r"(?:[&!]\S*+\s++)*+")
_JSON_TOKEN = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*+|/\*[\s\S]*?(?:\*/|\Z)|[\[\]{}]|[\w.+-]++')
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


@dataclass(slots=True, eq=False)
class Node:
    """An alias is the very node of its anchor, so a walk must not visit one twice."""

    shape: Literal["scalar", "list", "map"]
    start: int = 0
    """Of a scalar, this is its opening quote or its `|`, if it has one."""
    end: int = 0
    text: str = ""
    items: list["Node"] = field(default_factory=list)
    """Of a list only."""
    pairs: list[tuple["Node", "Node"]] = field(default_factory=list)
    """Of a map only; `<<` merges are left to `get`."""

    def get(self, key: str) -> "Node":
        """The value; if there is none, an empty scalar."""
        pending, seen = [self], {self}
        for node in pending:
            for name, value in reversed(node.pairs):
                if name.text == key:
                    return value
                if name.text == "<<" and len(seen) < MAX_DEPTH:
                    merged = [each for each in value.items or [value] if each not in seen]
                    seen.update(merged)
                    pending += merged
        return Node("scalar", self.start, self.start)

    def entry(self, source: Source, kind: Kind = "requirement") -> Entry:
        start = self.start + source.text.startswith(("'", '"'), self.start)
        if source.text.startswith(("|", ">"), self.start):
            start = source.text.find("\n", start, self.end) + 1 or start
        entry = Entry.aligned(source, self.text, start, self.end)
        return entry._replace(kind=kind, ignores=ignores_after(source, self.end))


@contextmanager
def open_tree(source: Source, load: Callable[[Source], Node]) -> Iterator[Node]:
    """In a broken file, whatever else looks wrong may only follow from the first mistake."""
    known = len(source.problems)
    root = load(source)
    is_broken = len(source.problems) > known
    yield root
    if is_broken:
        del source.problems[known + 1 :]


def load_yaml(source: Source) -> Node:
    import yaml  # Slow to load, and JSON does without it.

    builder = _Builder()
    anchors: dict[str, Node] = {}
    text = _CONTROL.sub("?", source.text)
    at = 0
    event: Any
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            at, end = event.start_mark.index, event.end_mark.index
            if isinstance(event, yaml.AliasEvent):
                builder.add(anchors.get(event.anchor or "") or Node("scalar", at, at))
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.close(end)
            elif isinstance(event, yaml.NodeEvent):
                if isinstance(event, yaml.ScalarEvent):
                    properties = _PROPERTIES.match(text, at, end)
                    node = Node("scalar", properties.end() if properties else at, end, event.value)
                else:
                    is_map = isinstance(event, yaml.MappingStartEvent)
                    node = Node("map" if is_map else "list", at, end)
                builder.add(node, opens=node.shape != "scalar")
                anchors[event.anchor or ""] = node
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else at
        _report(source, "YAML", at, error.problem or "")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        _report(source, "YAML", at, str(error))
    return builder.result()


class _Builder:
    def __init__(self) -> None:
        self.root = Node("list")
        self._open = [self.root]
        self._key: Node | None = None
        self._keys: list[Node | None] = []
        self._count = 0

    def add(self, node: Node, *, opens: bool = False) -> None:
        self._count += 1
        if self._count > MAX_TOKENS:
            raise OverLimit(MAX_TOKENS, "tokens")
        parent = self._open[-1]
        if parent.shape == "list":
            parent.items.append(node)
        elif self._key is None:
            self._key = node
        else:
            parent.pairs.append((self._key, node))
            self._key = None
        if opens:
            if len(self._open) > MAX_DEPTH:
                raise RecursionError(_TOO_DEEP)
            self._open.append(node)
            self._keys.append(self._key)
            self._key = None

    def close(self, end: int) -> None:
        if self._keys:
            self._open.pop().end = end
            self._key = self._keys.pop()

    def result(self) -> Node:
        """Several documents come as one list."""
        return self.root.items[0] if len(self.root.items) == 1 else self.root


def _report(source: Source, language: str, at: int, reason: str) -> None:
    at = min(at, len(source.text.rstrip()))
    # A no-break space after a key only trips the parser on the next line.
    before = "".join(source.text[max(at - 200, 0) : at].split("\n")[-2:])
    character = "\xa0" if "\xa0" in before else source.text[at : at + 1].strip("\n")
    odd = _TAB if character == "\t" else odd_character(character)
    shown = odd or as_clause(reason)
    source.problem(at, f"invalid {language}, so some entries may be unchecked: {shown}")


def load_json(source: Source) -> Node:
    """Comments and trailing commas are a problem, but are read past."""
    builder = _Builder()
    at = 0
    try:
        for token in _JSON_TOKEN.finditer(source.text):
            word, (at, end) = token[0], token.span()
            if word in ("{", "["):
                builder.add(Node("map" if word == "{" else "list", at, end), opens=True)
            elif word in ("}", "]"):
                builder.close(end)
            elif word[0] != "/":
                builder.add(Node("scalar", at, end, _json_scalar(word)))
        json.loads(source.text, parse_int=str)
    except json.JSONDecodeError as error:
        _report(source, "JSON", error.pos, error.msg.removesuffix(" at"))
    except RecursionError:
        _report(source, "JSON", at, _TOO_DEEP)
    return builder.result()


def _json_scalar(word: str) -> str:
    """A string that was cut off is empty, as half a name would be a false alarm."""
    if word[0] != '"':
        return word
    if "\\" not in word:
        return word[1:-1] if word.endswith('"') else ""
    try:
        return str(json.loads(word, strict=False))
    except ValueError:
        return ""


def is_requirement(source: Source, item: Node) -> bool:
    """For an item of a list of requirements. One that is no string is a problem."""
    if item.shape != "scalar":
        source.problem(item.start, "this should be a requirement; it was not checked")
    return item.shape == "scalar"
