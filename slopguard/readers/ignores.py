"""The `# slopguard: ignore[rule, rule]` comment."""

import re

from slopguard.core.model import Level
from slopguard.core.rules import RULES
from slopguard.readers.limits import MAX_PROBLEMS
from slopguard.readers.source import Source, quoted

NO_IGNORES: frozenset[str] = frozenset()

_DIRECTIVE = re.compile(r"#[ \t]*+slopguard:[ \t]*+ignore(?![\w-])(?:[ \t]*+\[([^\]\n]*+)(\])?)?")
_RULE = re.compile(r"[^\s,]+")


def read_ignores(source: Source, start: int, end: int) -> frozenset[str]:
    """The rules that the comment between two offsets quiets. A mistake in it quiets nothing."""
    directive = _DIRECTIVE.search(source.text, start, end)
    if directive is None:
        return NO_IGNORES
    if directive[1] is None:
        return frozenset("*")
    rules = list(_RULE.finditer(source.text, *directive.span(1)))
    if not directive[2] or not rules:
        message = "this comment quiets nothing; write it as '# slopguard: ignore[rule, rule]'"
        source.problem(directive.start(), message, Level.WARN)
        return NO_IGNORES
    known = frozenset(rule[0] for rule in rules if rule[0] in RULES or rule[0] == "*")
    for rule in rules:
        if rule[0] not in known:
            message = f"no rule is called {quoted(rule[0])}"
            if len(source.problems) < MAX_PROBLEMS:
                message += f"; the nearest is '{_nearest(rule[0])}'"
            source.problem(rule.start(), message, Level.WARN)
    return known


def _nearest(rule: str) -> str:
    from difflib import get_close_matches

    return get_close_matches(rule[:40].lower(), RULES, n=1, cutoff=0)[0]


def ignores_after(source: Source, offset: int) -> frozenset[str]:
    """Those of a `#` comment that ends the line, not far after `offset`."""
    rest = source.text[offset : offset + 1000].partition("\n")[0]
    if "slopguard" in rest and (comment := re.search(r"(?:^|[\s,\])}])#", rest)):
        return read_ignores(source, offset + comment.end() - 1, offset + len(rest))
    return NO_IGNORES
