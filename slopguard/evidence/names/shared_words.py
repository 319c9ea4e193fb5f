"""The ranked projects that say what a name says, in nearly the same words."""

from __future__ import annotations

from slopguard.core.model import Name
from slopguard.evidence.names.borrowed import parts
from slopguard.evidence.names.targets import Reach, Targets, bundled_targets
from slopguard.evidence.names.words import FILLER, PLAIN

_HOST_OF_PLUG_INS = 4  # With so many ranked add-ons, `x-anything` means an add-on and not `x`.
_PADDING = FILLER | {"asyncio"}
_SHORTEST_WORD = 4
_UNMISTAKABLE: Reach = {8: 5000}


def by_shared_words(name: Name, targets: Targets | None = None) -> list[Name]:
    targets = targets or bundled_targets()
    found = parts(name, targets)
    padded = [part.target.name for part in found if _PADDING.issuperset(part.before + part.after)]
    # Words are often added for what is really a feature or an extra: `dramatiq-redis`.
    extended = [
        part.target.name
        for part in found[:1]
        if not part.before
        and name.startswith(f"{part.target.name}-")
        and len(part.after) == 1
        and len(part.target.name) > _SHORTEST_WORD
        and targets.family_size(f"{part.target.name}-") < _HOST_OF_PLUG_INS
    ]
    # Too long a name to turn up inside a word by chance.
    embedded = [
        part.target.name
        for part in found[:1]
        if "-" not in name and part.target.is_within(_UNMISTAKABLE)
    ]
    return _reworded(name, targets) or padded[:1] or extended or embedded


def _reworded(name: Name, targets: Targets) -> list[Name]:
    """Those with all the name's telling words, and at most one more."""
    words = set(name.split("-"))
    telling = words - FILLER
    longest = max(sorted(telling - PLAIN), key=len, default="")
    if len(longest) < _SHORTEST_WORD:
        return []
    spare = 1 if len(telling) > 1 else 0
    matches = []
    for other in targets.containing(longest):
        theirs = set(other.split("-"))
        more = theirs - FILLER - telling
        if other != name and telling <= theirs and len(more) <= spare:
            matches.append(((len(more), -len(words & theirs)), other))
    best = min((closeness for closeness, _ in matches), default=None)
    return [other for closeness, other in matches if closeness == best][:1]
