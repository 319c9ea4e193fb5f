"""Build slopguard/evidence/names/english.txt from the lists in Debian's `scowl` package."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from slopguard.evidence.names.targets import WORDS

# SCOWL's levels: 10 and 20 hold the commonest words, and 35 completes a small dictionary.
EVERYDAY_LEVELS = (10, 20)
OTHER_LEVELS = (35,)
WORD = re.compile(r"[a-z]{3,14}")


def line_of(folder: Path, levels: tuple[int, ...]) -> str:
    words = set()
    for level in levels:
        for spelling in ("english", "american"):
            words.update((folder / f"{spelling}-words.{level}").read_text("latin-1").split())
    return " ".join(sorted(filter(WORD.fullmatch, words))) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds english-words.10 and the like")
    folder = parser.parse_args().folder
    try:
        text = line_of(folder, EVERYDAY_LEVELS) + line_of(folder, OTHER_LEVELS)
        WORDS.write_bytes(text.encode())
    except OSError as error:
        sys.exit(f"build_words: {error}")


if __name__ == "__main__":
    main()
