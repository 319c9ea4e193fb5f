"""Whether a scan of a chat answer lists the packages that it installs or imports."""

import contextlib
import os
from pathlib import Path
from unittest import mock

from benchmarks._harness import Figure
from slopguard.core.settings import Settings
from slopguard.session.scanning import scan

LABELS = Path(__file__).with_name("answer_labels.tsv")
TARGET = 98


def run(bench):
    if bench.data is None:
        print("  skipped: it needs --data")
        return
    folder, labels = bench.data / "eval/answers", read_labels()
    if unpaired := labels.keys() ^ {path.name for path in folder.glob("*.md")}:
        raise SystemExit(f"in only one of {folder} and {LABELS.name}: {' '.join(sorted(unpaired))}")
    texts = {answer: (folder / answer).read_bytes() for answer in labels}
    # In an empty folder, so that no project's modules or declarations explain an import.
    with (
        mock.patch.dict(os.environ, bench.environment, clear=True),
        contextlib.chdir(bench.project),
    ):
        reports = {
            answer: scan(["-"], Settings(offline=True), stdin=text)
            for answer, text in texts.items()
        }
    listed = {answer: {each.name for each in reports[answer].packages} for answer in labels}

    right = [name in labels[answer] for answer in labels for name in listed[answer]]
    found = [name in listed[answer] for answer in labels for name in labels[answer]]
    # Listing nothing is a miss, not a division by zero.
    yield Figure.share("precision: listed and labelled", right or [False], TARGET, at_least=True)
    yield Figure.share("recall: labelled and listed", found, TARGET, at_least=True)
    yield Figure.share("answers in full agreement", [listed[a] == labels[a] for a in labels])
    # Nearly every installed package is also imported, so recall alone hides unread commands.
    yield Figure.share("answers with a part not read", [each.problems for each in reports.values()])
    for answer in labels:
        for name in sorted(labels[answer] - listed[answer]):
            print(f"  {answer}: missed {name}")
        for name in sorted(listed[answer] - labels[answer]):
            print(f"  {answer}: listed {name}, which is not labelled")


def read_labels():
    lines = LABELS.read_text(encoding="utf-8").splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {answer: set(packages) for answer, *packages in rows}
