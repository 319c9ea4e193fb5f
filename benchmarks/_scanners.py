"""Prints what GuardDog and hexora make of each archive, as a line of JSON.

It is run by the Python that has them, with no network: GuardDog contacts hosts as it is imported.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from guarddog import PypiPackageScanner
from guarddog.utils.archives import safe_extract


def seconds():
    return sum(os.times()[:4])


def hexora(folder, *options):
    command = [Path(sys.executable).with_name("hexora"), "audit", "--output-format", "json"]
    done = subprocess.run([*command, *options, folder], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def scan(archive, guarddog):
    """Both tools need the archive unpacked, so each one's time includes that."""
    with tempfile.TemporaryDirectory() as folder:
        start = seconds()
        safe_extract(archive, folder)
        unpacked = seconds()
        score = guarddog.scan_local(folder)["risk_score"]["score"]
        scored = seconds()
        confidences = {finding["confidence"] for finding in hexora(folder)}
        audited = seconds()
        likely = hexora(folder, "--min-score", "0.5")
    return {
        "file": Path(archive).name,
        "flagged": {
            "GuardDog, score of 5": score >= 5,
            "hexora, any finding": bool(confidences),
            "hexora, high confidence": bool(confidences & {"high", "very_high"}),
            "hexora, score of 0.5": bool(likely),
        },
        "seconds": {"GuardDog": scored - start, "hexora": audited - scored + unpacked - start},
    }


if __name__ == "__main__":
    scanner = PypiPackageScanner()
    for path in sys.argv[1:]:
        print(json.dumps(scan(path, scanner)), flush=True)
