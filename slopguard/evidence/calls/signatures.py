"""A callable's parameters by name alone, and whether a call fits them."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from slopguard.evidence.contents.hints import is_plain

_PARAMETER = re.compile(r"(\*{0,2})(\w+)")
_MOST_SHOWN = 60


class Faults(NamedTuple):
    unknown: tuple[str, ...]
    missing: tuple[str, ...]
    extra: int

    @property
    def number(self) -> int:
        return len(self.unknown) + len(self.missing) + self.extra


class Signature(NamedTuple):
    positional: tuple[str, ...] = ()
    keyword_only: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    more_positional: str = ""
    more_keywords: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.positional, *self.keyword_only)

    def faults(self, call: ast.Call) -> Faults:
        keywords = [each.arg for each in call.keywords]
        is_counted = not any(isinstance(each, ast.Starred) for each in call.args)
        unknown = [each for each in keywords if each and each not in self.names]
        given = {*self.positional[: len(call.args)], *keywords, *self.optional}
        missing = [each for each in self.names if each not in given]
        extra = max(len(call.args) - len(self.positional), 0)
        return Faults(
            () if self.more_keywords else tuple(unknown),
            tuple(missing) if is_counted and None not in keywords else (),
            extra if is_counted and not self.more_positional else 0,
        )

    def __str__(self) -> str:
        """No default and no annotation: a wheel's author could write anything there."""
        parts = [self._shown(each) for each in self.positional]
        if self.more_positional or self.keyword_only:
            parts.append(f"*{self.more_positional}")
        parts += [self._shown(each) for each in self.keyword_only]
        if self.more_keywords:
            parts.append(f"**{self.more_keywords}")
        plain = [each for each in parts if each == "*" or is_plain([each.strip("*=.")])]
        shown = plain[:_MOST_SHOWN] + ["..."] * (len(parts) > len(plain[:_MOST_SHOWN]))
        return f"({', '.join(shown)})"

    def _shown(self, name: str) -> str:
        return f"{name}=..." if name in self.optional else name


def signature_of(function: ast.FunctionDef | ast.AsyncFunctionDef, *, bound: bool) -> Signature:
    arguments = function.args
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    keyword_only = [each.arg for each in arguments.kwonlyargs]
    optional = positional[len(positional) - len(arguments.defaults) :]
    defaults = zip(keyword_only, arguments.kw_defaults, strict=True)
    optional += [name for name, default in defaults if default]
    return Signature(
        tuple(positional[bound:]),
        tuple(keyword_only),
        frozenset(optional),
        arguments.vararg.arg if arguments.vararg else "",
        arguments.kwarg.arg if arguments.kwarg else "",
    )


def signature_in(help: Mapping[str, Any]) -> Signature:
    """From a language server's help: a label, and where in it each parameter stands."""
    label = help["label"]
    kinds: dict[str, list[str]] = {"positional": [], "keyword": [], "*": [], "**": []}
    optional, kind, end = set(), "positional", 0
    for parameter in help.get("parameters", ()):
        gap = label[end : parameter["label"][0]]
        text, end = label[slice(*parameter["label"])], parameter["label"][1]
        found = _PARAMETER.match(text)
        stars, name = found.groups() if found else ("", "_")
        if gap.rstrip(", ").endswith("*") or stars:
            kind = "keyword"
        kinds[stars or kind].append(name)
        if "=" in text:
            optional.add(name)
    if not any(kinds.values()) and "(...)" in label:
        return Signature(more_positional="args", more_keywords="kwargs")
    positional, keyword_only, more_positional, more_keywords = kinds.values()
    return Signature(
        tuple(positional),
        tuple(keyword_only),
        frozenset(optional),
        "".join(more_positional),
        "".join(more_keywords),
    )
