"""Tells what a release adds from what the one before it did already."""

import re
from collections import defaultdict
from collections.abc import Iterable

from slopguard.behaviour.run import Sighting
from slopguard.behaviour.values import (
    MARK,
    is_tainted,
)
from slopguard.core.behaviour import Effect

# Not a host's number, nor part of a longer word.
_VERSION = re.compile(
    r"(?<![\d.@])(?<!//)\d+\.\d+(?:\.\d+)?(?:\.?(?:a|b|rc|dev|post)\d+)*(?!\.?\d)"
)
_TELLING = re.compile(
    r"\w+://\S+|digest:\S+|\b(?:environ|__import__|exec|eval|system|subprocess)\b"
)


def new_sightings(new: Iterable[Sighting], old: Iterable[Sighting]) -> list[Sighting]:
    """Those that do something in more places than before."""
    before, found = places_of(old), []
    for meaning, places in places_of(new).items():
        known = before.get(meaning, {}).values()
        if (count := len(places) - len(known)) > 0:
            # Which of several alike is the new one can only be guessed.
            lines = {(each.act.path, each.act.text) for each in known}
            found += sorted(places.values(), key=lambda s: (s.act.path, s.act.text) not in lines)[
                -count:
            ]
    return found


def places_of(sightings: Iterable[Sighting]) -> dict[object, dict[object, Sighting]]:
    places: dict[object, dict[object, Sighting]] = defaultdict(dict)
    for each in sightings:
        if each.act.effect is Effect.COMPUTED_CODE and not is_tainted(each.detail):
            # A template is filled anew for each class or function that uses it.
            words = [each.shape, *sorted(set(_TELLING.findall(each.detail)))]
        else:
            words = words_of(each.detail)
        meaning = each.act.effect, each.act.trigger, tuple(words)
        places[meaning][each.act.path, each.act.line, each.column] = each
    return places


def words_of(text: str) -> list[str]:
    return _VERSION.sub("0", MARK.sub(" ", text)).replace("/", " ").split()
