"""Runs the main jobs, and the tests that need no Unix tool. Arguments go to pytest."""

import sys

import pytest

PORTABLE = (
    *("tests/core", "tests/readers", "tests/collect", "tests/store", "tests/report"),
    "tests/test_api.py",
)

sys.stdout.reconfigure(encoding="utf-8")
options = ["-q", "-ra", "-m", "not external", "--numprocesses", "2", "--dist", "worksteal"]
sys.exit(pytest.main([*options, "tests/windows", *PORTABLE, *sys.argv[1:]]))
