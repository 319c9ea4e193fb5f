"""English words, which a name may hold for their meaning and not for any project."""

from functools import cache
from pathlib import Path

from slopguard.evidence.names.words import PLAIN

WORDS = Path(__file__).with_name("english.txt")
"""Two lines, which scripts/build_words.py writes: the everyday words, and the rest."""


def is_word(letters: str) -> bool:
    return is_everyday(letters) or letters in _words_on(1)


def is_everyday(letters: str) -> bool:
    """So common that it is seldom meant as a brand: `color`, but not `azure`."""
    return letters in PLAIN or letters in _words_on(0)


def compound_cuts(letters: str) -> list[int]:
    """Where the letters part into two everyday words, as `author|tools` does."""
    cuts = range(2, len(letters) - 1)
    return [cut for cut in cuts if is_everyday(letters[:cut]) and is_everyday(letters[cut:])]


@cache
def _words_on(line: int) -> frozenset[str]:
    return frozenset(WORDS.read_text(encoding="ascii").splitlines()[line].split())
