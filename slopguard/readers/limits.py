"""Bounds on the work that one file can cause. Passing one is a problem, never a silent cut."""

MAX_FILE_BYTES = 16 * 1024 * 1024
TOO_LARGE = f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB and was not read"
MAX_SETTINGS_BYTES = 2 * 1024 * 1024

# One requirement, with its continuation lines: room for a thousand hashes.
# Python source has no such limit, since long lines of data cost nothing to skip.
MAX_LINE_LENGTH = 100_000

# Of TOML, YAML and JSON, and of the variables that setup.py goes through.
MAX_DEPTH = 100

# Further problems in the same file are counted. Its requirements are all still read.
MAX_PROBLEMS = 50

# Expressions and strings that are gone through to tell what setup.py requires.
MAX_SETUP_STEPS = 500_000

# Python's parser takes up to 500 bytes of memory for each character.
MAX_SETUP_LENGTH = 512 * 1024

# Of any file but Python source, where lines cost little to skip. Of a notebook, in its cells.
MAX_LINES = 500_000

# Keys, values, brackets and comments of TOML, YAML and JSON.
MAX_TOKENS = 1_000_000

# Requirements, imports, includes and problems in one file. Reading stops there.
MAX_MENTIONS = 50_000

# That apply to one requirement.
MAX_INDEXES = 100
TOO_MANY_INDEXES = f"the indexes named here are over the limit of {MAX_INDEXES}"


class OverLimit(Exception):
    """Ends the reading of a file. It is then unverified, whatever was found until then."""

    def __init__(self, limit: int, what: str) -> None:
        super().__init__(f"this is over the limit of {limit:,} {what}, and was not read to its end")
