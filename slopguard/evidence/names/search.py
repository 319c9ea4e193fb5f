"""Finds ranked projects by what they are called. There are no descriptions to search."""

from __future__ import annotations

import re
from collections import Counter

from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.evidence.names.suggestions import suggest
from slopguard.evidence.names.words import FILLER
from slopguard.evidence.names.wrong_name import find_wrong_name
from slopguard.store.catalogue import catalogue

_GRAMMAR = frozenset({"a", "an", "and", "from", "in", "of", "the", "to", "with"})
_MOST_WORDS = 12
_SHORTEST_PART = 3


def search(query: str, most: int) -> list[Name]:
    """The name itself, what it may be a mistake for, then names with most of its words."""
    words = re.findall(r"[a-z0-9]+", query.lower())[:_MOST_WORDS]
    name = normalise("-".join(words))
    if not is_valid_name(name):
        return []
    ranks = catalogue().ranked()
    found = [name] if name in ranks and not find_wrong_name(name) else list(suggest(name))
    telling = set(words) - _GRAMMAR - FILLER or set(words)
    scores: Counter[Name] = Counter()
    for word in telling:
        for other in (other for other in ranks if word in other):
            whole = word in other.split("-") or other.removeprefix("py") == word
            scores[other] += 3 if whole else 2 if len(word) >= _SHORTEST_PART else 0
    for other in sorted(+scores, key=lambda other: (-scores[other], ranks[other])):
        if len(found) >= most:
            break
        if other not in found and not find_wrong_name(other):
            found.append(other)
    return found[:most]
