"""Build slopguard/store/public_names.db. build_data.py describes the input."""

import argparse
import csv
import gzip
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from rapidfuzz.distance import Prefix

from slopguard.core.model import is_valid_name, normalise
from slopguard.store.catalogue import FIRST_YEAR, LONGEST_PREFIX, PUBLIC_NAMES

PAGE_NAMES = 1000


def read_listing(path: Path) -> dict[str, int]:
    """By name, the months from the start of FIRST_YEAR to the end of its last release's month."""
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if is_valid_name(row["name"])]
    # Of a project with no date, all that is known is that it was there when the listing was made.
    newest = max(row["last_release"] for row in rows)
    months = {}
    for row in rows:
        year, month = map(int, (row["last_release"] or newest).split("-"))
        months[normalise(row["name"])] = (year - FIRST_YEAR) * 12 + month
    return months


def pages(months: dict[str, int]) -> Iterator[tuple[str, bytes, bytes]]:
    names = sorted(months)
    for start in range(0, len(names), PAGE_NAMES):
        page = names[start : start + PAGE_NAMES]
        entries = []
        for before, name in pairwise(["", *page]):
            shared = min(Prefix.similarity(before, name), LONGEST_PREFIX, len(name) - 1)
            entries.append(chr(shared) + name[shared:])
        dates = "".join(chr(months[name]) for name in page)
        yield page[0], *(zlib.compress(text.encode(), 9) for text in ("".join(entries), dates))


def build(listing: Path, output: Path) -> None:
    rows = list(pages(read_listing(listing)))
    output.unlink(missing_ok=True)
    with closing(sqlite3.connect(output, isolation_level=None)) as database:
        database.execute("PRAGMA page_size = 512")  # Larger ones are left partly empty.
        database.execute("CREATE TABLE pages (first TEXT PRIMARY KEY, names BLOB, months BLOB)")
        database.executemany("INSERT INTO pages VALUES (?, ?, ?)", rows)
        database.execute("VACUUM")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path, help="projects.tsv.gz")
    parser.add_argument("--output", type=Path, default=PUBLIC_NAMES)
    options = parser.parse_args()
    build(options.listing, options.output)
