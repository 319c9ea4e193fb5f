"""What a wheel may cost. docs/reference/indexes.md states these."""

MIB = 2**20

MAX_MEMBERS = 100_000
MAX_DIRECTORY = 16 * MIB
MAX_PATH = 1024
MAX_MEMBER = 16 * MIB
"""Of one that is read; others may have any size."""
MAX_READ = 128 * MIB
"""Of the members that are read together."""
MAX_DOWNLOAD = 50 * MIB
"""Where ranges are refused."""
MAX_METADATA = MIB


class UnusableError(Exception):
    """Asking again would not help. The message goes after the file's name."""
