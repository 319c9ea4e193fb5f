"""Bounds on the work that one file can cause. Passing one is a problem, never a silent cut."""

MAX_FILE_BYTES = 16 * 1024 * 1024

# One requirement, with its continuation lines: room for a thousand hashes.
# Python source has no such limit, since long lines of data cost nothing to skip.
MAX_LINE_LENGTH = 100_000

# Of TOML, YAML and JSON, and of the variables that setup.py goes through.
MAX_DEPTH = 100

# Further problems in the same file are counted. Its references are all still read.
MAX_PROBLEMS = 50

# Expressions and strings that are gone through to tell what setup.py requires.
MAX_SETUP_STEPS = 500_000
