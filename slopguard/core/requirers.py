"""Who requires whom: the way from what the user asked for to each dependency."""

from collections import deque
from collections.abc import Iterable, Mapping

from slopguard.core.model import Name

_LONGEST = 50  # A lock file could chain thousands of entries.


def requirer_chains(
    requires: Mapping[Name, Iterable[Name]], asked_for: Iterable[Name] = ()
) -> dict[Name, tuple[Name, ...]]:
    """For each name, the shortest chain of its requirers, the topmost first.

    Chains start at `asked_for`, and then at whatever nothing requires.
    """
    edges = {name: sorted(set(needed) - {name}) for name, needed in requires.items()}
    required = {name for needed in edges.values() for name in needed}
    chains: dict[Name, tuple[Name, ...]] = {}
    # The last of these reaches a circle that nothing outside requires.
    for starts in (sorted(asked_for), sorted(edges.keys() - required), *([n] for n in edges)):
        waiting = deque(name for name in starts if name not in chains)
        chains.update(dict.fromkeys(waiting, ()))
        while waiting:
            parent = waiting.popleft()
            for child in edges.get(parent, ()):
                if child not in chains:
                    chains[child] = (*chains[parent][: _LONGEST - 1], parent)
                    waiting.append(child)
    return chains
