"""What a wheel may cost. docs/indexes.md states these."""

MB = 2**20

MAX_MEMBERS = 100_000
MAX_DIRECTORY = 16 * MB
MAX_PATH = 1024
MAX_MEMBER = 16 * MB
"""Of one that is read; others may have any size."""
MAX_READ = 128 * MB
"""Of the members that are read together."""
MAX_DOWNLOAD = 50 * MB
"""Where ranges are refused."""
MAX_METADATA = MB


class UnusableError(Exception):
    """Asking again would not help. The message goes after the file's name."""
