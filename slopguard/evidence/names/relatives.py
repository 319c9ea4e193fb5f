"""The popular projects whose owners, if they also own a name, would explain it."""

from __future__ import annotations

from slopguard.core.model import Name
from slopguard.evidence.names.borrowed import borrowings
from slopguard.evidence.names.lookalike import lookalikes
from slopguard.evidence.names.targets import bundled_targets
from slopguard.evidence.names.wrong_name import find_wrong_name

_MOST = 5
_WORST_RANK = 5000  # Only an established project can vouch.


def relatives(name: Name) -> tuple[Name, ...]:
    targets = bundled_targets()
    wrong = find_wrong_name(name)
    words = name.split("-")
    # The nearest kin first: `acme-sdk-disk` is explained by `acme-sdk-core` before `acme-cli`.
    family = sorted(targets.family(words[0]), key=lambda each: -_shared_words(words, each))
    similar = [each.target for each in lookalikes(name)]
    borrowed = [each.target for each in borrowings(name)]

    def usable(names: list[Name]) -> list[Name]:
        return [
            n for n in names if n != name and targets.ranks.get(n, _WORST_RANK + 1) <= _WORST_RANK
        ]

    meant = [wrong.meant] if wrong and wrong.meant else []
    found = usable(meant) + usable(similar)[:2] + usable(borrowed)[:2] + usable(family)
    return tuple(dict.fromkeys(found))[:_MOST]


def _shared_words(words: list[str], other: Name) -> int:
    pairs = zip(words, other.split("-"), strict=False)
    return next(
        (n for n, (a, b) in enumerate(pairs) if a != b), min(len(words), other.count("-") + 1)
    )
