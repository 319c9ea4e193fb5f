"""Seeded mutation. FUZZ=N makes every property test N times as long, from a fresh seed."""

import os
import random
import re

SCALE = int(os.environ.get("FUZZ") or 1)
SEED = int(os.environ.get("FUZZ_SEED") or (random.randrange(10**6) if SCALE > 1 else 0))

PIECES = [
    *"\n\n\r\f\v\t \\'\"`#[]{}()<>,;:=.@-*&|!$%/?~^+_0a\0\x1c\x85\xa0\u2028\ufeffé\u0130\u0661",
    *("\\\n", '"""', "${", "$(", "{{", "{%", "\\u0000", "\\ud800", "://", "://[", "9" * 5000),
    *("[]", "{}", '""', "1", "true", "null", "1979-05-27"),
]


def chance_for(name):
    print(f"FUZZ_SEED={SEED}")  # Shown with a failure.
    return random.Random(f"{name}{SEED}")


def mutants(name, seeds, count, pieces=()):
    """Seeds with a few of their words, strings or lines dropped, repeated, moved or replaced."""
    chance = chance_for(name)
    for _ in range(count * SCALE):
        text = chance.choice(seeds)
        for _ in range(chance.choice([1, 1, 2, 3, 6])):
            cut = chance.choice([r"\w+|\W", r"\w+|\W", r'"[^"\n]*"|\[[^][]*\]|\w+|\W', r".*\n|.+"])
            parts = re.findall(cut, text) or [""]
            at, other = chance.randrange(len(parts)), chance.choice(parts)
            piece = chance.choice(pieces if pieces and chance.random() < 0.6 else PIECES)
            parts[at] = chance.choice(
                ["", parts[at] * 2, other, piece, piece + parts[at], other + parts[at]]
            )
            text = "".join(parts[: at + 1] if chance.random() < 0.03 else parts)
        yield text
