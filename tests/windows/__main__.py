"""Runs the main jobs, and the tests that need no Unix tool. Arguments go to pytest."""

import sys

import pytest

PORTABLE = (
    *("tests/core", "tests/readers", "tests/collect", "tests/store", "tests/report"),
    "tests/test_api.py",
)

sys.stdout.reconfigure(encoding="utf-8")
# One test at a time, or a single worker would get all the slow ones, which come first.
options = ["-q", "-ra", "-m", "not external", "--numprocesses=3", "--maxschedchunk=1"]
sys.exit(pytest.main([*options, "tests/windows", *PORTABLE, *sys.argv[1:]]))
