"""Whether a name is built from a more popular one."""

from __future__ import annotations

from collections.abc import Iterator

from slopguard.model import Name, Resemblance
from slopguard.names.targets import Targets, bundled_targets
from slopguard.names.words import PLAIN


def find_borrowed(name: Name, targets: Targets | None = None) -> Resemblance | None:
    return next(iter(borrowings(name, targets)), None)


def borrowings(name: Name, targets: Targets | None = None) -> list[Resemblance]:
    targets = targets or bundled_targets()
    own_rank = targets.ranks.get(name, 1_000_000)
    return [each for each in _parts(name.split("-")[:12], targets) if each.rank < own_rank]


def _parts(words: list[str], targets: Targets) -> Iterator[Resemblance]:
    for start in range(len(words)):
        for end in range(len(words), start, -1):
            part = "".join(words[start:end])
            is_part = end - start < len(words) and len(part) > 3 and part not in PLAIN
            if is_part and (target := targets.spelt(part)):
                yield Resemblance(target.name, target.rank, "with other words")
    family = targets.family(words[0])
    if len(words) > 1 and len(words[0]) > 3 and words[0] not in PLAIN and len(family) > 2:
        yield Resemblance(family[0], targets.ranks[family[0]], "its family's prefix")
