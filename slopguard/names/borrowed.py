"""Whether a name is built from a more popular one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from slopguard.model import Name, Resemblance
from slopguard.names.targets import ANY_RANK, DIGITS, Reach, Target, Targets, bundled_targets
from slopguard.names.words import FILLER, PLAIN

# As with look-alikes, short and obscure names turn up inside others by chance.
_FIRST: Reach = {3: ANY_RANK}
_LATER: Reach = {3: 1000, 4: 5000, 5: ANY_RANK}
_RUN_TOGETHER: Reach = {4: 300, 5: 3000, 6: 5000, 7: ANY_RANK}
_RUN_INTO_KNOWN_WORD: Reach = {3: 300, 4: 5000, 5: ANY_RANK}
_FIRST_WORD: Reach = {3: 1000, 4: 5000, 5: ANY_RANK}

_LANGUAGE = ("python", "python2", "python3")
_FAMILY = 3
_LARGE_FAMILY = 5
_SHORTEST_PREFIX = 4
_SHORTEST_REST = 3
_UNMISTAKABLE = 8
_MOST_WORDS = 12
_LONGEST_WORD = 40


class Part(NamedTuple):
    """A popular name within another."""

    target: Target
    before: tuple[str, ...]
    after: tuple[str, ...]


def find_borrowed(name: Name, targets: Targets | None = None) -> Resemblance | None:
    return next(borrowings(name, targets), None)


def borrowings(name: Name, targets: Targets | None = None) -> Iterator[Resemblance]:
    """The more popular projects that this name is built from, the plainest case first."""
    targets = targets or bundled_targets()
    own_rank = targets.ranks.get(name, ANY_RANK)
    words = name.split("-")
    found = parts(name, targets)
    # The first word says most about whose project a name claims to be.
    yield from (_described(part, targets) for part in found if not part.before)
    families = [each for each in _families(words, targets) if each.rank < own_rank]
    leading = [each for each in families if each.target.startswith(f"{words[0]}-")]
    leading = [] if words[0] in PLAIN else leading
    yield from leading
    yield from (_described(part, targets) for part in found if part.before)
    yield from (each for each in families if each not in leading)


def _families(words: list[str], targets: Targets) -> Iterator[Resemblance]:
    """The ranked names that are known by a first word which this name also has."""
    for word, fewest, reach in _prefixes(words, targets):
        family = targets.family(word) if word not in _LANGUAGE else []
        if len(family) < fewest:
            continue
        head = Target(family[0], targets.ranks[family[0]], word)
        if len(family) >= _FAMILY and len(word) >= _SHORTEST_PREFIX:
            how = f"{word} starts {len(family)} ranked names"
            yield Resemblance(head.name, head.rank, how)
        elif word not in PLAIN and head.is_within(reach):
            yield Resemblance(head.name, head.rank, f"its first word, {word}, with others")


def _prefixes(words: list[str], targets: Targets) -> Iterator[tuple[str, int, Reach]]:
    """What may be a family's prefix here, and how many members would make it one."""
    first = words[0][:_LONGEST_WORD]
    if len(words) > 1:
        yield first, 1, _FIRST_WORD
    for position, word in enumerate(words[1:_MOST_WORDS], 1):
        if word not in PLAIN:
            yield word, 1 if FILLER.issuperset(words[:position]) else _LARGE_FAMILY, _FIRST_WORD
    if first in PLAIN:
        return
    for cut in range(len(first) - _SHORTEST_REST, 1, -1):
        left, right = first[:cut], first[cut:]
        if left in FILLER and right not in PLAIN and len(right) >= _SHORTEST_PREFIX:
            yield right, 1, _FIRST_WORD
        is_word = right in PLAIN or bool(targets.spelt(right) or targets.family(right))
        if is_word or (cut > _SHORTEST_PREFIX and left not in PLAIN):
            yield left, _FAMILY, {}


def parts(name: Name, targets: Targets) -> list[Part]:
    """From left to right and the longest first; whole words before runs of letters."""
    words = tuple(name.split("-")[:_MOST_WORDS])
    own_rank = targets.ranks.get(name, ANY_RANK)
    found = [*_whole_words(words, targets), *_run_together(words, targets)]
    return [part for part in found if part.target.rank < own_rank]


def _whole_words(words: tuple[str, ...], targets: Targets) -> Iterator[Part]:
    for start in range(len(words)):
        for end in range(len(words) if start else len(words) - 1, start, -1):
            if PLAIN.issuperset(words[start:end]):
                continue
            target = _distinctive("".join(words[start:end]), targets)
            if target and target.is_within(_LATER if start else _FIRST):
                yield Part(target, words[:start], words[end:])


def _run_together(words: tuple[str, ...], targets: Targets) -> Iterator[Part]:
    for position, word in enumerate(words):
        # A word that is itself known, like `requests`, is not `request` and more.
        if len(word) > _LONGEST_WORD or word in PLAIN or targets.spelt(word):
            continue
        before, after = words[:position], words[position + 1 :]
        for cut in range(len(word) - 1, 0, -1):
            left, right = word[:cut], word[cut:]
            if target := _joined(left, right, targets):
                yield Part(target, before, (right, *after))
            if target := _joined(right, left, targets):
                yield Part(target, (*before, left), after)


def _joined(piece: str, rest: str, targets: Targets) -> Target | None:
    target = _distinctive(piece, targets)
    if target is None:
        return None
    is_word = rest in PLAIN or not rest.strip(DIGITS)
    if is_word or (len(rest) > _SHORTEST_REST and targets.spelt(rest)):
        return target if target.is_within(_RUN_INTO_KNOWN_WORD) else None
    # A few more letters only make another word: `blackest`, `automatic`.
    is_clear = len(rest) > _SHORTEST_REST or len(piece) >= _UNMISTAKABLE
    return target if is_clear and target.is_within(_RUN_TOGETHER) else None


def _distinctive(spelling: str, targets: Targets) -> Target | None:
    return None if spelling in PLAIN else targets.known_as(spelling)


def _described(part: Part, targets: Targets) -> Resemblance:
    target, rest = part.target, (*part.before, *part.after)
    other = _distinctive("".join(rest), targets)
    what = f"its other name {target.spelling}" if target.is_nickname else "that name"
    if other and not FILLER.issuperset(rest) and other.is_within(_LATER):
        how = f"{what} joined to {other.name}"
    else:
        how = f"{what} with other words"
    return Resemblance(target.name, target.rank, how)
