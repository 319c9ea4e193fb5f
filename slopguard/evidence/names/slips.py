"""The single keystrokes that turn one spelling into another."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum

_KEYBOARD = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEYS = {
    key: (row, column) for row, keys in enumerate(_KEYBOARD) for column, key in enumerate(keys)
}
_SOUND_ALIKE = ("aeiouy", "ck", "cs", "sz", "gq", "uv", "vw", "ij", "yz")  # y, z: QWERTZ keyboards


class Slip(StrEnum):
    SWAPPED = "two letters swapped"
    DOUBLED = "a letter doubled"
    UNDOUBLED = "a double letter made single"
    OMITTED = "a letter left out"
    ADDED = "a letter added"
    NEIGHBOUR = "a neighbouring key"
    SIMILAR = "a similar letter"
    CHANGED = "a letter changed"


def slips_between(meant: str, typed: str, most: int) -> Iterator[tuple[Slip, ...]]:
    """Every account of `typed` as `meant` with at most that many slips."""
    if meant == typed:
        yield ()
        return
    if most == 0 or abs(len(meant) - len(typed)) > most:
        return
    shared = 0
    while meant[shared : shared + 1] == typed[shared : shared + 1]:
        shared += 1
    previous = meant[shared - 1 : shared] if shared else ""
    for slip, rest_meant, rest_typed in _first_slips(previous, meant[shared:], typed[shared:]):
        for later in slips_between(rest_meant, rest_typed, most - 1):
            yield (slip, *later)


def _first_slips(previous: str, meant: str, typed: str) -> Iterator[tuple[Slip, str, str]]:
    if len(meant) > 1 and meant[1::-1] == typed[:2]:
        yield Slip.SWAPPED, meant[2:], typed[2:]
    if typed:
        yield (Slip.DOUBLED if typed[0] == previous else Slip.ADDED), meant, typed[1:]
    if meant:
        yield (Slip.UNDOUBLED if meant[0] == previous else Slip.OMITTED), meant[1:], typed
    if meant and typed:
        yield _substitution(meant[0], typed[0]), meant[1:], typed[1:]


def _substitution(meant: str, typed: str) -> Slip:
    if meant in _KEYS and typed in _KEYS:
        (upper, above), (lower, below) = sorted((_KEYS[meant], _KEYS[typed]))
        # Each row sits half a key to the right of the one above it.
        if (lower - upper, below - above) in ((0, 1), (1, 0), (1, -1)):
            return Slip.NEIGHBOUR
    if any(meant in group and typed in group for group in _SOUND_ALIKE):
        return Slip.SIMILAR
    return Slip.CHANGED
